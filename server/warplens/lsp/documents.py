"""Open documents, and what the analysis found in them. Both are immutable."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lsprotocol import types

from warplens.project.build import Build
from warplens.project.cuda_text import holds_cuda
from warplens.project.files import CUDA_SUFFIXES, SOURCE_SUFFIXES, read_text
from warplens.project.projects import Project
from warplens_rules.checks.finding import Report
from warplens_rules.checks.ignores import Ignores
from warplens_rules.model.ir import Function
from warplens_rules.model.program import Program
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.lines import LineIndex
from warplens_rules.syntax.span import Span

_CUDA_LANGUAGES = ("cuda", "cuda-cpp")
_CUDA_NAME = re.compile(r"\b(?:cuda[A-Z_.]|cu[A-Z]|threadIdx|__shared__|__constant__)")


def text_range(lines: LineIndex, start: int, end: int, encoding: str) -> types.Range:
    first, last = lines.position(start, encoding), lines.position(end, encoding)
    return types.Range(
        start=types.Position(line=first[0], character=first[1]),
        end=types.Position(line=last[0], character=last[1]),
    )


@dataclass(frozen=True, eq=False)
class Document:
    """One version of an open file. Offsets count code points; positions are in the client's encoding."""

    uri: str
    path: str
    version: int
    text: str
    language: str
    encoding: str
    project: Project

    @property
    def is_source(self) -> bool:
        """False for views, such as PTX, which are not analysed."""
        return self.language in _CUDA_LANGUAGES or Path(self.path).suffix in SOURCE_SUFFIXES

    @cached_property
    def is_cuda(self) -> bool:
        """Editors send plain C++ too, since CUDA may include it. That is left to other tools."""
        if self.language in _CUDA_LANGUAGES or self.path.endswith(CUDA_SUFFIXES):
            return True
        return self.is_source and (holds_cuda(self.text) or _CUDA_NAME.search(self.text) is not None)

    def is_saved(self) -> bool:
        return (self.on_disk() or "").removeprefix("\ufeff") == self.text

    def on_disk(self) -> str | None:
        try:
            return read_text(self.path)
        except Refusal:
            return None

    @cached_property
    def lines(self) -> LineIndex:
        return LineIndex(self.text)

    def offset(self, position: types.Position) -> int:
        return self.lines.offset(position.line, position.character, self.encoding)

    def range(self, start: int, end: int) -> types.Range:
        return text_range(self.lines, start, end, self.encoding)

    def line(self, offset: int) -> int:
        """Counts from 0."""
        return self.lines.position(offset)[0]

    def shares_a_line(self, span: Span, start: int, end: int) -> bool:
        return self.line(span.start) <= self.line(end) and self.line(start) <= self.line(span.end)


@dataclass(frozen=True)
class Kernel:
    """`span` covers the whole definition."""

    function: Function
    name_span: Span
    span: Span

    @property
    def name(self) -> str:
        return self.function.name


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A finished analysis of `document`, which the user may have edited since.

    Of `program`, the event loop may use `files`, `root`, `readings`, `text`, `lines` and `span`. The rest
    parses lazily, and so belongs in `Server.query`.
    """

    document: Document
    program: Program
    report: Report
    kernels: tuple[Kernel, ...]
    ignores: Ignores
    # All that the findings rest on, other units that launch these kernels included.
    texts: Mapping[str, str]
    build: Build

    def rests_on_the_same(self, other: Snapshot) -> bool:
        return (self.program, self.build, self.texts) == (other.program, other.build, other.texts)

    @property
    def surroundings(self) -> tuple[Build, dict[str, str]]:
        """All that a compiler reads beside the document itself."""
        others = (path for path in self.program.files if path != self.document.path)
        return self.build, {path: self.texts[path] for path in others}

    def kernel_at(self, offset: int) -> Kernel | None:
        """The kernel whose lines hold `offset`, or the `// warplens:` comments right above them."""
        line = _past_directives(self.document.lines, self.document.line(offset))
        for kernel in self.kernels:
            if kernel.span.start <= offset < kernel.span.end:
                return kernel
        for kernel in self.kernels:
            if self.document.line(kernel.span.start) <= line <= self.document.line(kernel.span.end):
                return kernel
        return None


def _past_directives(lines: LineIndex, line: int) -> int:
    """From a `// warplens:` comment, or the `//` lines that it may go on over, the line after them all."""

    def starts(number: int, mark: str) -> bool:
        return lines.line_text(number).lstrip().startswith(mark)

    first = line
    while first > 0 and starts(first, "//") and not starts(first, "// warplens:"):
        first -= 1
    if starts(first, "// warplens:"):
        while starts(line, "//"):
            line += 1
    return line
