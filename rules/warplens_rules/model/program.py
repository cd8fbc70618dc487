"""One translation unit, as the evaluators and rules see it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from warplens_rules.model import ir
from warplens_rules.model.chunk import SourceChunk
from warplens_rules.model.unit import Unit
from warplens_rules.syntax.build_options import BuildOptions
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.lines import LineIndex
from warplens_rules.syntax.preprocessing.expansion import ExpansionLimit, expand
from warplens_rules.syntax.preprocessing.macros import Macro
from warplens_rules.syntax.preprocessing.preprocessor import Include, Reading
from warplens_rules.syntax.preprocessing.source import Comment, Source
from warplens_rules.syntax.span import Span

__all__ = ["BuildOptions", "Program"]

_USING_DIRECTIVE = re.compile(r"using\s+namespace\b")


class Program:
    """`path` is the file that was asked for, and `root` the unit's main file.

    `device=True` selects the reading with `__CUDA_ARCH__`. The two readings share the nodes of equal text.
    """

    def __init__(
        self,
        path: str,
        root: str,
        build: BuildOptions,
        readings: tuple[Reading, Reading],
        units: tuple[Unit, Unit],
        given: Mapping[str, Macro],
    ) -> None:
        self.path = path
        self.root = root
        self.build = build
        self.readings = readings
        self.units = units
        self.given = given
        self._sources = readings[0].sources | readings[1].sources
        self.files: Sequence[str] = tuple(self._sources)
        # Once set, the only ones of its own file that `functions` lists: all that another target changes.
        self.only: set[ir.Function] | None = None
        self._dependencies: dict[tuple[ir.Chunk, bool], tuple[ir.Chunk, ...]] = {}

    @cached_property
    def macros(self) -> Mapping[str, Macro]:
        """The last definition of each macro, with those of the build and the compiler, which have no span."""
        return {**self.given, **self.readings[0].definitions, **self.readings[1].definitions}

    @property
    def streams_per_thread(self) -> bool:
        """Whether each host thread has a default stream of its own."""
        name = "CUDA_API_PER_THREAD_DEFAULT_STREAM"
        return name in self.given or name in self.readings[0].definitions

    @cached_property
    def includes(self) -> Sequence[Include]:
        """Those that either reading follows, the device's first."""
        return tuple(dict.fromkeys(self.readings[1].includes + self.readings[0].includes))

    def expand(self, text: str) -> str:
        try:
            return expand(text, self.macros).text
        except ExpansionLimit as limit:
            raise Refusal(str(limit)) from None

    def text(self, path: str) -> str:
        return self._sources[path].text

    def source(self, path: str) -> Source:
        return self._sources[path]

    def lines(self, path: str) -> LineIndex:
        return self._sources[path].lines

    def comments(self, path: str) -> Sequence[Comment]:
        return self._sources[path].comments

    def chunks(self, device: bool = False) -> Sequence[SourceChunk]:
        """In source order. Listing them parses nothing."""
        return self.units[device].chunks

    def using_directives(self, device: bool = False) -> Sequence[SourceChunk]:
        return [chunk for chunk in self.chunks(device) if _USING_DIRECTIVE.match(chunk.head)]

    def declarations(self, name: str, device: bool = False) -> Sequence[ir.Declaration]:
        """Those at namespace scope, in any namespace, whose last identifier is `name`."""
        return self.units[device].declarations(name)

    def heads(self, name: str) -> Sequence[str]:
        """The text before the body, for each declaration that may be of `name`. It parses nothing."""
        return [chunk.head for chunk in self.units[0].candidates(name)]

    def all_declarations(self, device: bool = False, path: str | None = None) -> Sequence[ir.Declaration]:
        """In source order. Without `path` this parses every header, which is slow."""
        chunks = [chunk for chunk in self.chunks(device) if path in (None, chunk.path)]
        return [declaration for chunk in chunks for declaration in chunk.declarations]

    def functions(
        self, device: bool = False, path: str | None = None, mentioning: str = ""
    ) -> Sequence[ir.Function]:
        """Those with a body, methods too. `path` and the text `mentioning` spare parsing the rest."""
        return [
            function
            for chunk in self.units[device].with_code(path)
            if chunk.mentions(mentioning)
            for function in defined_functions(chunk.declarations)
            if mentioning in function.text
            and (self.only is None or path != self.path or function in self.only)
        ]

    @cached_property
    def kernels(self) -> Sequence[ir.Function]:
        chunks = (
            chunk for chunk in self.chunks(True) if "__global__" in chunk.head or "_GLOBAL" in chunk.head
        )
        return [
            function
            for chunk in chunks
            for function in defined_functions(chunk.declarations)
            if function.is_kernel
        ]

    def owns(self, node: ir.Node | ir.Place) -> bool:
        chunk = _place(node).chunk
        return chunk in self.units[0] or chunk in self.units[1]

    def span(self, node: ir.Node | ir.Place) -> Span:
        place = _place(node)
        return self.units[place.chunk in self.units[1]].span(place)

    def dependencies(self, declaration: ir.Declaration, device: bool = True) -> tuple[ir.Chunk, ...]:
        """Its own chunk and all that it names, directly or not, in source order."""
        key = (declaration.at.chunk, device)
        if key not in self._dependencies:
            needed = self.units[device].closure(declaration.at.chunk)
            ordered = tuple(filter(needed.__contains__, self.chunks(device)))
            self._dependencies[key] = ordered if key[0] in ordered else (*ordered, key[0])
        return self._dependencies[key]


def _place(node: ir.Node | ir.Place) -> ir.Place:
    return node if isinstance(node, ir.Place) else node.at


def defined_functions(declarations: Iterable[ir.Declaration]) -> Iterator[ir.Function]:
    for declaration in declarations:
        if isinstance(declaration, ir.Function) and declaration.lower_body:
            yield declaration
        elif isinstance(declaration, ir.Struct):
            yield from defined_functions(declaration.members)
