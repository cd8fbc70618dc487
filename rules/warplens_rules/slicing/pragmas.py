"""The pragmas that a slice has to repeat, since they stand outside its declarations."""

from __future__ import annotations

import re
from collections import deque

from warplens_rules.model.program import Program

_DIAGNOSTIC = re.compile(r"(nv_)?diag_(suppress|warning|error|default|once)\b|nv_diagnostic\b")
_OPERATOR = re.compile(r'\b_Pragma\s*\(\s*"\s*([^"\\\n]*)"')


class Pragmas:
    """Is asked about a slice's lines in order."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._includes = {each.path: each.span for each in reversed(program.readings[True].includes)}
        reading = program.readings[True]
        found = [*reading.pragmas]
        for passage in (passage for passage in reading.passages if "_Pragma" in passage.code):
            found += ((match[1], passage.span(*match.span())) for match in _OPERATOR.finditer(passage.text))
        placed = [
            (self._order(span.path, self._line(span.path, span.start)), " ".join(text.split()))
            for text, span in found
            if _DIAGNOSTIC.match(text)
        ]
        self._pending = deque(sorted(placed, key=lambda pragma: pragma[0]))
        self._pack: int | None = None

    def before(self, path: str, line: int, pack: int | None) -> str:
        """The lines that bring the compiler to the state that it has there."""
        texts = []
        while self._pending and self._pending[0][0] <= (order := self._order(path, line)):
            at, text = self._pending.popleft()
            # An operator on the line itself is in the slice already.
            if at < order:
                texts.append(text)
        if pack != self._pack:
            self._pack = pack
            texts.append(f"pack({pack or ''})")
        return "".join(f"#pragma {text}\n" for text in texts)

    def _line(self, path: str, offset: int) -> int:
        return self._program.lines(path).position(offset)[0] + 1

    def _order(self, path: str, line: int) -> tuple[int, ...]:
        """The lines of the includes that lead to a line, and then its own."""
        order, seen = [line], {path}
        while path != self._program.root:
            span = self._includes.get(path)
            if span is None or span.path in seen:
                # A header that the build puts before the first line.
                return (0, self._program.files.index(path), *order)
            path = span.path
            seen.add(path)
            order.insert(0, self._line(path, span.start))
        return tuple(order)
