"""Offsets to lines and columns and back, in the three encodings that editors count in."""

from __future__ import annotations

import re
from bisect import bisect_right

_LINE_END = re.compile(r"\r\n?|\n")


def _width(character: str, encoding: str) -> int:
    code = ord(character)
    if encoding == "utf-16":
        return 2 if code > 0xFFFF else 1
    # A byte that is not UTF-8 stands in the text as one escaped surrogate.
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:
        return 1
    return 2 if code < 0x800 else 3 if code < 0x10000 else 4


class LineIndex:
    """Lines and columns count from 0. Only `\\n`, `\\r\\n` and `\\r` end a line."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._starts = [0, *map(re.Match.end, _LINE_END.finditer(text))]
        first = _LINE_END.search(text)
        self.newline = first.group() if first else "\n"
        self.line_count = len(self._starts)

    def line_start(self, line: int) -> int:
        return self._starts[max(line, 0)] if line < self.line_count else len(self._text)

    def line_text(self, line: int) -> str:
        """The line without its end."""
        return self._text[self.line_start(line) : self.line_start(line + 1)].rstrip("\r\n")

    def position(self, offset: int, encoding: str = "utf-32") -> tuple[int, int]:
        offset = min(max(offset, 0), len(self._text))
        line = bisect_right(self._starts, offset) - 1
        before = self._text[self._starts[line] : offset]
        if encoding == "utf-32" or before.isascii():
            return line, len(before)
        return line, sum(_width(character, encoding) for character in before)

    def offset(self, line: int, column: int, encoding: str = "utf-32") -> int:
        """A column past the line's end means its end; one inside a character means its start."""
        start, text = self.line_start(line), self.line_text(line)
        if encoding == "utf-32" or text.isascii():
            return start + min(max(column, 0), len(text))
        for index, character in enumerate(text):
            column -= _width(character, encoding)
            if column < 0:
                return start + index
        return start + len(text)
