"""How a file is laid out, so that what a fix inserts looks like the text around it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

_BLANKS = re.compile(r"[ \t]*")
_INDENTED_BODY = re.compile(
    r"^([ \t]*)[^\s/*#][^\r\n]*(?<=\{)[ \t]*\r?\n\1([ \t]+)\w|^\{\r?\n([ \t]+)\w", re.M
)
_REST_OF_LINE = re.compile(r"(?:[ \t\f]|/\*(?:(?!\*/)[^\r\n])*\*/)*(?://[^\r\n]*)?(?=[\r\n]|\Z)")
_CONDITIONAL = re.compile(r"[\r\n][ \t]*#[ \t]*(if|el|endif)")
_PREAMBLE = re.compile(
    r"\s*(?:(?P<comment>//[^\r\n]*|/\*.*?\*/)"
    r"|#[ \t]*(?P<directive>\w*)(?P<rest>(?:\\\r?\n|/\*.*?\*/|[^\r\n])*))",
    re.S,
)


def line_start(text: str, offset: int) -> int:
    start = text.rfind("\n", 0, offset) + 1
    start = max(start, text.rfind("\r", start, offset) + 1)
    return 1 if start == 0 < offset and text.startswith("\ufeff") else start


def indentation(text: str, offset: int) -> str:
    """That of the line that holds `offset`."""
    blanks = _BLANKS.match(text, line_start(text, offset))
    return blanks[0] if blanks else ""


def starts_line(text: str, offset: int) -> bool:
    return not text[line_start(text, offset) : offset].strip()


def line_end_after(text: str, offset: int) -> int | None:
    """The end of the line, if only blanks and comments follow `offset` on it."""
    rest = _REST_OF_LINE.match(text, offset)
    return rest.end() if rest else None


def indented(text: str, lines: Sequence[str], indent: str) -> list[str]:
    """Puts `indent` before each line, and the file's own step in place of each tab."""
    step = _step(text)
    # A file may mix styles, and then the place itself knows better.
    if indent.replace(step, ""):
        step = "\t" if indent[0] == "\t" else indent if len(indent) < len(step) else step
    return [indent + line.replace("\t", step) for line in lines]


@lru_cache(maxsize=1)
def _step(text: str) -> str:
    body = _INDENTED_BODY.search(text)
    return body[2] or body[3] if body else "    "


def on_one_line(lines: Sequence[str]) -> str:
    return " ".join(line.strip() for line in lines)


def has_unpaired_conditional(code: str) -> bool:
    """Whether the code starts and ends in different branches of an `#if`. No brackets can enclose it."""
    depth = 0
    for keyword in _CONDITIONAL.findall(code):
        if keyword != "if" and not depth:
            return True
        depth += {"if": 1, "endif": -1}.get(keyword, 0)
    return depth != 0


def above_pragmas(text: str, offset: int) -> int:
    """The start of the line at `offset`, or of the `#pragma` lines that apply to it."""
    start = line_start(text, offset)
    while start > 1:
        previous = line_start(text, start - (2 if text.endswith("\r\n", 0, start) else 1))
        if not re.match(r"\s*#\s*pragma\b", text[previous:start]):
            break
        start = previous
    return start


def include_place(text: str) -> tuple[int, set[str]]:
    """The line end after which a new `#include` belongs, or the file's start; and the headers before it.

    That is after the last unconditional include above the code, else after the include guard or the licence.
    """
    place = position = int(text.startswith("\ufeff"))
    headers: set[str] = set()
    depth, directives, tested = 0, 0, ""
    while item := _PREAMBLE.match(text, position):
        position, directive = item.end(), item["directive"]
        if item["comment"]:
            # A comment that touches the next line belongs to it.
            if not directives and re.match(
                r"[ \t]*(?:\r\n|\r(?!\n)|\n)[ \t]*[\r\n]", text[position : position + 99]
            ):
                place = position
            continue
        directives += 1
        words = re.findall(r"[\w./+-]+", item["rest"])[:2] or [""]
        if directive.startswith("if"):
            depth, tested = depth + 1, words[0] if directive == "ifndef" and directives == 1 else ""
        elif directive == "endif":
            depth = max(depth - 1, 0)
        elif directive == "define" and directives == 2 and words == [tested] and _ends_with_endif(text):
            depth, place = 0, position
        elif depth == 0 and (directive == "include" or (directive, words[0]) == ("pragma", "once")):
            place = position
            headers.add(words[0])
    return place, headers


def _ends_with_endif(text: str) -> bool:
    return text.rstrip().rpartition("#")[2].lstrip().startswith("endif")
