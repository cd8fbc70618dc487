"""Finds kernels and launches in text with no parser, so that what the parser misses can be named."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from warplens_rules.syntax.text import closing, occurrences

LAUNCH_FUNCTION = re.compile(r"cu(?:da)?Launch(?:Cooperative)?Kernel(?:ExC?)?")
_LAUNCH_CALL = re.compile(rf"({LAUNCH_FUNCTION.pattern})\s*\(")
_KERNEL_ARGUMENT = re.compile(r"(?:\s*(?:\([\w\s]*\*\s*\)|\w+_cast\s*<[^<>]*>|[&(]))*\s*([^\W\d][\w:]*)")
_CHEVRONS = re.compile(r"<\s*<\s*<")
_CALLEE = re.compile(r"([^\W\d]\w*+(?:::\w++)*+)[\s)]*+(?:\[[^\[\]]*\]\s*)?$")
_HEAD_PART = re.compile(r"\b([^\W\d]\w*+)\s*+(?:<[^(){};]*>\s*)?\)?\s*(\()|[{;]")
_NO_NAME = re.compile(r"__\w+__|void|decltype|sizeof|noexcept|requires|throw|alignas|\w*LAUNCH_BOUNDS\w*")
_REACH = 4000
_UNNAMED = "?"


class Written(NamedTuple):
    """`start` and `end` are those of the name, and `mark` is where the `__global__` or `<<<` stands."""

    name: str
    start: int
    end: int
    mark: int


@lru_cache(maxsize=256)
def kernels_in(code: str) -> tuple[Written, ...]:
    """The definitions, not the prototypes. `code` has no comments or literals."""
    return tuple(filter(None, (_kernel(code, mark) for mark in occurrences(code, "__global__"))))


def _kernel(code: str, mark: int) -> Written | None:
    position = mark + len("__global__")
    found = Written(_UNNAMED, mark, position, mark)
    while part := _HEAD_PART.search(code, position, mark + _REACH):
        if not part[1]:
            return found if part[0] == "{" else None
        if found.name == _UNNAMED and not _NO_NAME.fullmatch(part[1]):
            found = Written(part[1], *part.span(1), mark)
        position = max(closing(code, part.start(2), mark + _REACH), part.end())
    return None


@lru_cache(maxsize=256)
def launches_in(code: str) -> tuple[Written, ...]:
    """In either spelling: with `<<<`, or through a function of the runtime or the driver."""
    found = []
    for match in _CHEVRONS.finditer(code):
        start = max(match.start() - 400, 0)
        name = _CALLEE.search(code, start, _before_arguments(code, start, match.start()))
        if not name:
            found.append(Written(_UNNAMED, *match.span(), match.start()))
        elif name[1] != "operator":
            found.append(Written(name[1], *name.span(1), match.start()))
    for match in _LAUNCH_CALL.finditer(code) if "Launch" in code else ():
        # The configuration comes first in those that end in `Ex`.
        name = _KERNEL_ARGUMENT.match(
            code, code.find(",", match.end()) + 1 if "Ex" in match[1] else match.end()
        )
        if not code[match.start() - 1 : match.start()].isidentifier():
            found.append(Written(name[1] if name else _UNNAMED, *match.span(1), match.start()))
    return tuple(found)


def _before_arguments(code: str, start: int, end: int) -> int:
    """Where the template arguments start that end at `end`, or `end`."""
    if not code[start:end].rstrip().endswith(">"):
        return end
    depth = 0
    for at in reversed(range(start, end)):
        depth += (code[at] == ">") - (code[at] == "<")
        if not depth and code[at] == "<":
            return at
    return end
