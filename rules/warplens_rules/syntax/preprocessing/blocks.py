"""Cuts text into blocks that are expanded by themselves, and puts off the bodies of functions in headers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import accumulate

from warplens_rules.syntax.preprocessing.expansion import Expanded, defined_among
from warplens_rules.syntax.preprocessing.macros import Macro
from warplens_rules.syntax.text import closing, words

_FUNCTION_END = re.compile(r"\n\}[^\n]*+(?!\s*\()")
_BODY = re.compile(r"\)\s*(?:const\s*)?\{")
_DEEP_CALLS = re.compile(r"\((?:\w++\(){6}")
_MAX_BLOCKS_IN_ARGUMENTS = 50
_MIN_DEFERRED_LENGTH = 200
_MAX_DEFERRED_MACRO_SIZE = 2000


def blocks(code: str) -> Iterator[tuple[int, int]]:
    """Cuts after each function, so that an edit expands only its own, and an open `MACRO(` ends with it."""
    ends = [*(match.end() for match in _FUNCTION_END.finditer(code)), len(code)]
    starts = [0, *ends[:-1]]
    balances = [code.count("(", *block) - code.count(")", *block) for block in zip(starts, ends, strict=True)]
    is_sound = not sum(balances) and min(accumulate(balances)) >= 0
    index, reach = 0, len(ends) if is_sound else _MAX_BLOCKS_IN_ARGUMENTS
    while index < len(ends):
        last, balance = index, balances[index]
        # Whole functions may be a macro's arguments; then a later block closes the parenthesis.
        while balance > 0 and last + 1 < min(len(ends), index + reach):
            last += 1
            balance += balances[last]
        if balance > 0:
            last = index
        yield starts[index], ends[last]
        index = last + 1


def heads_and_bodies(code: str, start: int, end: int) -> Iterator[tuple[int, int, bool]]:
    """The parts of a block, each with whether it is a function's body of some length."""
    position = start
    while match := _BODY.search(code, position, end):
        body, position = match.end() - 1, closing(code, match.end() - 1, end)
        if position < 0 or code.count("(", start, body) != code.count(")", start, body):
            break
        if position - body >= _MIN_DEFERRED_LENGTH:
            yield start, body, False
            yield body, position, True
            start = position
    if start < end:
        yield start, end, False


def deferred(body: str, code: str, macros: Mapping[str, Macro]) -> Expanded | None:
    """The body as written, with the macros that it can reach. None if its expansion cannot wait.

    It cannot when a macro makes up names or opens a brace, or when the result could be past the limits.
    """
    names = words(code)
    reached = defined_among(names, macros)
    if not reached:
        return Expanded(body, code, [], names, {}, 0)
    sizes: dict[str, int] = {}

    def size(macro: Macro, depth: int) -> int:
        if macro.name not in sizes:
            sizes[macro.name] = _MAX_DEFERRED_MACRO_SIZE
            if macro.is_contained and depth < 8:
                inner = (macros[name] for name in macro.names if name in macros)
                parts = sum(macro.body.count(each.name) * size(each, depth + 1) for each in inner)
                sizes[macro.name] = len(macro.body) // 4 + 1 + parts
        return sizes[macro.name]

    if max(size(macro, 0) for macro in reached.values()) >= _MAX_DEFERRED_MACRO_SIZE or _DEEP_CALLS.search(
        body
    ):
        return None
    names = names.union(*(macros[name].names for name in sizes))
    return Expanded(body, code, [], names, {name: macros[name] for name in sizes}, 0, deferred=True)
