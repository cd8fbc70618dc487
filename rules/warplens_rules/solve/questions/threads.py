"""Tests on the threads of a question."""

from __future__ import annotations

from typing import Any

from warplens_rules.modes.symbolic.summary import RANK, Tile
from warplens_rules.solve.algebra.atoms import TRUE, Test
from warplens_rules.solve.algebra.operators import floor_division
from warplens_rules.solve.symbols import Symbols
from warplens_rules.solve.views import View
from warplens_rules.values.terms import built_in


def differ(s: Symbols, variable: str, second: View) -> Test:
    """In `threadIdx`, or in `blockIdx`."""
    indices = [built_in(variable, axis) for axis in "xyz"]
    return s.algebra.any_of(-s.algebra.equal(s.value(x, s.first), s.value(x, second)) for x in indices)


def together(s: Symbols, named: Any) -> Test:
    """Whether two threads of a block are in one tile, if a barrier is only for those."""
    if not isinstance(named, Tile):
        return TRUE
    one, other = (floor_division(s.algebra, s.value(RANK, x), named.size)[0] for x in (s.first, s.near))
    return s.algebra.equal(one, other)


def histories(s: Symbols, *views: View | None) -> list[Test]:
    """What it took each thread to get to its rounds."""
    found = []
    for view in views:
        while view is not None and view.parent is not None:
            found += s.history(s.loops[view.rounds[-1]], view.parent, view.numbers[-1])
            view = view.parent
    return found


def beside(second: View, first: View, depth: int) -> View:
    """The second thread, in the same rounds as the first of that many loops."""
    for round_, number in zip(first.rounds[:depth], first.numbers, strict=False):
        second = second.at(round_, number)
    return second
