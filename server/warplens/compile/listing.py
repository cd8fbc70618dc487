"""A kernel's PTX or SASS, with the source lines that each instruction came from."""

from __future__ import annotations

import zlib
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple


class SourceLine(NamedTuple):
    """`number` counts from 1."""

    path: str
    number: int


class Line(NamedTuple):
    """`origins` has the instruction's own source line, then each call that it was inlined at."""

    text: str
    origins: tuple[SourceLine, ...] = ()
    is_instruction: bool = False


@dataclass(frozen=True)
class Listing:
    """Packed, since the server holds one for every kernel of every open file, and few are ever looked at."""

    language: Literal["ptx", "sass"]
    instruction_count: int
    _packed_text: bytes
    # Each distinct `origins`, and for each line its place among them: -1 for what is no instruction.
    _chains: tuple[tuple[SourceLine, ...], ...]
    _chain_of_line: Sequence[int]

    @classmethod
    def of(cls, language: Literal["ptx", "sass"], lines: Iterable[Line]) -> Listing:
        texts, numbers = [], array("i")
        chains: dict[tuple[SourceLine, ...], int] = {}
        for line in lines:
            texts.append(line.text)
            numbers.append(chains.setdefault(line.origins, len(chains)) if line.is_instruction else -1)
        packed = zlib.compress("\n".join(texts).encode("utf-8", "surrogateescape"), 1)
        return cls(language, len(numbers) - numbers.count(-1), packed, tuple(chains), numbers)

    @property
    def text(self) -> str:
        return zlib.decompress(self._packed_text).decode("utf-8", "surrogateescape")

    @property
    def lines(self) -> list[Line]:
        pairs = zip(self.text.split("\n"), self._chain_of_line, strict=True)
        return [Line(text) if chain < 0 else Line(text, self._chains[chain], True) for text, chain in pairs]

    @property
    def instructions(self) -> list[Line]:
        return [line for line in self.lines if line.is_instruction]

    def made_by(self, source: SourceLine) -> list[Line]:
        """The line's instructions, those of the functions inlined at it included."""
        wanted = {number for number, chain in enumerate(self._chains) if source in chain}
        pairs = zip(self.text.split("\n"), self._chain_of_line, strict=True) if wanted else ()
        return [Line(text, self._chains[chain], True) for text, chain in pairs if chain in wanted]

    def moved(self, moves: Mapping[SourceLine, SourceLine]) -> Listing:
        chains = tuple(tuple(moves.get(origin, origin) for origin in chain) for chain in self._chains)
        return replace(self, _chains=chains)
