"""Splits a compiler's PTX into kernels, and follows its `.loc` directives back to the source."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property

from warplens.compile.listing import Line, Listing, SourceLine
from warplens_rules.syntax.line_directive import read_path

_HEAD = re.compile(r"^(?:\.\w+ +)*?\.(entry|func)\s+(?:\.attribute\(.*?\) *)?(?:\([^)]*\)\s*)?([\w$]+)", re.M)
_VARIABLE = re.compile(
    r"^(?:\.\w+ )?\.(?:global|const|shared) [^\n=]*? ([\w$]+)(?:\[\d*\])?(?: =.*)?;$", re.M
)
_FILE = re.compile(r'^\s*\.file\s+(\d+) "(.*)"', re.M)
_LOCATION = re.compile(r"\s*\.loc\s+(\d+) (\d+) (\d+)(?:.*inlined_at (\d+) (\d+) (\d+))?")
_LOCAL_ACCESS = re.compile(r"\b(ld|st)\.local\b")
_LONGEST_DECLARATION = 160


class PtxModule:
    def __init__(self, text: str) -> None:
        self._text = text = text.replace("\r\n", "\n")
        self._files = {number: os.path.normpath(read_path(name)) for number, name in _FILE.findall(text)}
        self._functions: dict[str, slice] = {}
        # Mangled, in the compiler's order.
        self.kernels: list[str] = []
        heads = list(_HEAD.finditer(text))
        for head, limit in zip(heads, [*(head.start() for head in heads[1:]), len(text)], strict=False):
            # The last, since inline assembly may put a brace in the first column too.
            end = text.rfind("\n}\n", head.start(), limit)
            if end >= 0:
                self._functions[head[2]] = slice(head.start(), end + 2)
                if head[1] == "entry":
                    self.kernels.append(head[2])

    def origin(self, kernel: str) -> SourceLine | None:
        """The line where a kernel is defined."""
        body = self._functions[kernel]
        location = _LOCATION.search(self._text, body.start, body.stop)
        return SourceLine(self._files.get(location[1], ""), int(location[2])) if location else None

    def listing(self, kernel: str, rename: Callable[[str], str]) -> Listing:
        """The kernel, after the variables that it uses and before the functions that it calls."""
        functions, used = [kernel], set[str]()
        for name in functions:
            words = dict.fromkeys(re.findall(r"[\w$]+", self._text[self._functions[name]]))
            functions += (word for word in words if word in self._functions and word not in functions)
            used.update(words)
        head = re.findall(r"^\.(?:version|target|address_size) .*", self._text, re.M)
        head += (_shortened(line) for name, line in self._variables.items() if name in used)
        lines = [Line(rename(text)) for text in head]
        for name in functions:
            lines += (Line(""), *self._lines(rename(self._text[self._functions[name]])))
        return Listing.of("ptx", lines)

    @cached_property
    def _variables(self) -> dict[str, str]:
        return {match[1]: match[0] for match in _VARIABLE.finditer(self._text)}

    def _lines(self, function: str) -> Iterator[Line]:
        chains: dict[tuple[str, ...], tuple[SourceLine, ...]] = {}
        origins: tuple[SourceLine, ...] = ()
        # A call spreads over several lines.
        function = re.sub(
            r"^\s*(@\S+\s+)?call\b[^;]*;", lambda call: "\t" + " ".join(call[0].split()), function, flags=re.M
        )
        for raw in function.split("\n"):
            if location := _LOCATION.match(raw):
                origins = self._source_line(*location.group(1, 2))
                if location[4]:
                    origins += chains.get(location.group(4, 5, 6)) or self._source_line(*location.group(4, 5))
                chains[location.group(1, 2, 3)] = origins
            elif text := re.sub(r"\s+", " ", raw.partition("//")[0]).strip():
                is_instruction = bool(re.match(r"[{ ]*[@a-z].*;", text))
                indent = "    " if raw[0].isspace() or is_instruction else ""
                yield Line(indent + text, origins if is_instruction else (), is_instruction)

    def _source_line(self, file: str, number: str) -> tuple[SourceLine, ...]:
        """Line 0 marks code that belongs to no one line."""
        return (SourceLine(self._files[file], int(number)),) if file in self._files and int(number) else ()


def local_memory_lines(listing: Listing) -> set[SourceLine]:
    """The source lines that read or write local memory."""
    return {
        origin for line in listing.instructions if _LOCAL_ACCESS.search(line.text) for origin in line.origins
    }


def _shortened(declaration: str) -> str:
    """A table's values can run to megabytes."""
    return (
        declaration if len(declaration) < _LONGEST_DECLARATION else re.sub(r"= \{.*", "= {...};", declaration)
    )
