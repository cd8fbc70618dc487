"""Preprocessed text, with the way back to where each part of it was written."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

from warplens_rules.syntax.cached import cached_property
from warplens_rules.syntax.preprocessing.expansion import Expanded, ExpansionLimit, Token, Use, expand
from warplens_rules.syntax.preprocessing.packing import PACK_OPERATOR
from warplens_rules.syntax.span import Span

_START = attrgetter("start")


class Piece(NamedTuple):
    """The expansion of the text that starts at `offset` in `path`.

    The blank that is left of a `#pragma pack` has its arguments in `pack`.
    """

    path: str
    offset: int
    expanded: Expanded
    pack: str | None = None


class Passage:
    """The output between two includes."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = pieces
        self.path = pieces[0].path
        self.from_one_file = all(piece.path == self.path for piece in pieces)
        self.text = "".join(piece.expanded.text for piece in pieces)
        # What others work out from this text, kept here so that it lives exactly as long.
        self.derived: dict[Any, Any] = {}
        self._excerpts: dict[int, Excerpt] = {}
        self._spans: dict[tuple[int, int], Span] = {}
        self._starts = [0, *accumulate(len(piece.expanded.text) for piece in pieces[:-1])]

    @cached_property
    def code(self) -> str:
        return "".join(piece.expanded.code for piece in self.pieces)

    @cached_property
    def open_braces(self) -> int:
        return self.code.count("{") - self.code.count("}")

    @cached_property
    def packs(self) -> list[tuple[int, str]]:
        """The offset and the arguments of each `#pragma pack`, in either spelling."""
        placed = zip(self._starts, self.pieces, strict=True)
        found = [(start, piece.pack) for start, piece in placed if piece.pack is not None]
        if "_Pragma" in self.code or "__pragma" in self.code:
            matches = PACK_OPERATOR.finditer(self.text)
            found += [(match.start(), match[1]) for match in matches if self.code[match.start()] == "_"]
        return sorted(found)

    def deferred_in(self, start: int, end: int) -> list[Expanded]:
        pieces = self.pieces[bisect_right(self._starts, start) - 1 : bisect_left(self._starts, end)]
        return [piece.expanded for piece in pieces if piece.expanded.deferred]

    def excerpt(self, start: int, end: int) -> Excerpt:
        if start not in self._excerpts:
            first, last = bisect_right(self._starts, start) - 1, bisect_left(self._starts, end)
            tail = self._starts[last - 1] + len(self.pieces[last - 1].expanded.text) - end
            self._excerpts[start] = Excerpt(self.pieces[first:last], start - self._starts[first], tail)
        return self._excerpts[start]

    def span(self, start: int, end: int) -> Span:
        found = self._spans.get((start, end))
        if found is None:
            found = self._spans[start, end] = self._span(start, end)
        return found

    def _span(self, start: int, end: int) -> Span:
        first = bisect_right(self._starts, start) - 1
        last = max(bisect_left(self._starts, end) - 1, first)
        path = self.pieces[first].path
        # A declaration may have an include inside it; its span stays in the file where it starts.
        while self.pieces[last].path != path:
            last -= 1
            end = self._starts[last + 1]
        tokens = list(self._edge(first, start, start, end))
        if end > start:
            tokens += self._edge(last, end - 1, start, end)
        low = min(token[2] for token in tokens)
        high = max(token[3] for token in tokens) if end > start else low
        supplied = [token for token in tokens if token[4] and (token[2] <= low or token[3] >= high)]
        if not supplied:
            return Span(path, low, high)
        return Span(path, low, high, True, _definition(tokens, supplied, low, high))

    def _edge(self, index: int, at: int, start: int, end: int) -> Iterator[Token]:
        """What stands at `at`: one written character, or the tokens of a macro use that lie in the range."""
        _, offset, expanded, _ = self.pieces[index]
        base = self._starts[index]
        at, start, end = at - base, start - base, end - base
        number = bisect_right(expanded.uses, at, key=_START) - 1
        use: Use | None = expanded.uses[number] if number >= 0 else None
        if use is None or at >= use.end or not use.tokens:
            written = offset + (at if use is None else use.input_end + max(at - use.end, 0))
            yield ("", "", written, written + 1, None, -1, False)
            return
        low = max(bisect_right(use.offsets, start) - 1, 0)
        for position in range(low, max(bisect_left(use.offsets, end), low + 1)):
            text, gap, origin, origin_end, macro, in_body, _ = use.tokens[position]
            if macro is None:
                # The range may cut a token in two, as when `>>` closes two template argument lists.
                cut = use.offsets[position]
                origin, origin_end = (
                    origin + min(max(start - cut, 0), len(text)),
                    origin + min(max(end - cut, 0), len(text)),
                )
            yield (text, gap, offset + origin, offset + origin_end, macro, in_body, False)


@dataclass
class Excerpt:
    """A range of a passage: `pieces`, less `lead` characters at the start and `tail` at the end."""

    pieces: list[Piece]
    lead: int
    tail: int

    @cached_property
    def completed(self) -> tuple[Passage, int, int]:
        """A passage in which the deferred bodies are expanded too, and the range there."""
        passage = Passage([_complete(piece) for piece in self.pieces])
        return passage, self.lead, len(passage.text) - self.tail


def _complete(piece: Piece) -> Piece:
    written = piece.expanded
    if not written.deferred:
        return piece
    try:
        return piece._replace(expanded=expand(written.text, written.macros, written.code))
    except ExpansionLimit:
        return piece._replace(expanded=expand("{@".ljust(len(written.text) - 1) + "}", {}))


def _definition(tokens: list[Token], supplied: list[Token], low: int, high: int) -> Span | None:
    """Where the text stands in the body of the one macro that supplied all of it but its arguments."""
    macro = supplied[0][4]
    if (
        not macro
        or not macro.span
        or any(token[4] is not macro or token[2:4] != (low, high) for token in supplied)
    ):
        return None
    placed = [token for token in tokens if token[4] is macro and token[5] >= 0]
    if not placed:
        return None
    start = min(token[5] for token in placed)
    end = max(token[5] + len(token[0]) for token in placed)
    # An argument at either end stands for its parameter, which is the neighbouring token of the body.
    body = macro.tokens
    if tokens[0][4] is not macro:
        start = max((at for _, _, at in body if at < start), default=start)
    if tokens[-1][4] is not macro:
        end = min((at + len(text) for text, _, at in body if at >= end), default=end)
    return Span(macro.span.path, macro.body_start + start, macro.body_start + end)
