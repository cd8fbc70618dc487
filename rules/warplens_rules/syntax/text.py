"""Small scans of C++ text. What they blank keeps its length, so offsets stay valid."""

from __future__ import annotations

import re
from collections.abc import Iterator

IDENTIFIER = re.compile(r"[^\W\d]\w*")
# Every branch starts with a plain character, which lets the regex engine skip ahead to it.
LITERAL = (
    r'"(?<=R")(?P<fence>[^\s()\\"]{0,16})\((?s:(?!R"(?P=fence)\().)*?\)(?P=fence)"'
    r'|"(?:[^"\\\n]++|\\(?s:.))*+"?'
    r"|'(?:(?<!\w')|(?<=\b[LuU]')|(?<=\bu8'))(?:[^'\\\n]|\\.){1,10}'"
)
_LITERAL = re.compile(LITERAL)
_WORD_CHARACTER = re.compile(r"\w")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_WORD_BREAKS = {code: " " for code in range(128) if not (chr(code).isalnum() or chr(code) == "_")}


def words(text: str) -> frozenset[str]:
    """The identifiers in `text`, along with its numbers: much faster than a regular expression."""
    return frozenset(text.translate(_WORD_BREAKS).split())


def occurrences(text: str, word: str) -> Iterator[int]:
    """Where `word` stands by itself. A regular expression for each word would take longer to compile."""
    at = text.find(word)
    while at >= 0:
        if not _WORD_CHARACTER.search(text[at - 1 : at] + text[at + len(word) : at + len(word) + 1]):
            yield at
        at = text.find(word, at + 1)


def blank(text: str) -> str:
    """White space of the same length and with as many line ends."""
    lines = text.count("\n")
    return " " * (len(text) - lines) + "\n" * lines


def emptied(literal: str) -> str:
    """A string or character with dots in it; a stray `@` for a string that is not closed."""
    if len(literal) < 2 or literal[-1] != literal[0]:
        return "@".ljust(len(literal))
    return literal[0] + "." * (len(literal) - 2) + literal[0]


def without_literals(text: str) -> str:
    return (
        _LITERAL.sub(lambda literal: emptied(literal.group()), text) if '"' in text or "'" in text else text
    )


def closing(code: str, opening: int, limit: int | None = None) -> int:
    """The offset after the bracket that closes the one at `opening`, or -1."""
    bracket, depth, position = code[opening], 0, opening
    closer = _CLOSERS[bracket]
    while end := code.find(closer, position, limit) + 1:
        depth += code.count(bracket, position, end) - 1
        if not depth:
            return end
        position = end
    return -1
