"""The ways in which two threads can be at two events with no barrier between them.

It takes for granted that all threads that are still running pass the same barriers. So one that either thread
passes between the two moments orders them. Leaving a barrier out only makes a question easier to satisfy.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from warplens_rules.modes.symbolic.summary import Loop
from warplens_rules.solve.algebra.atoms import FALSE, TRUE, Test
from warplens_rules.solve.algebra.polynomials import shift
from warplens_rules.solve.questions.question import Placed
from warplens_rules.solve.questions.threads import beside, together
from warplens_rules.solve.symbols import Symbols
from warplens_rules.solve.views import View
from warplens_rules.values.events import Arrive, Event
from warplens_rules.values.sums import conjuncts

_MOST_BARRIERS = 24


class Phase(NamedTuple):
    first: View
    second: View
    unordered: Test


class Phases:
    """`second` is the other thread outside all loops."""

    def __init__(self, symbols: Symbols, barriers: list[Placed[Arrive]], second: View) -> None:
        self._s, self._barriers, self._second = symbols, barriers, second
        self._positions = [each.position for each in barriers]
        self._loops = {round_ for each in barriers for round_ in each.rounds}
        self._steady = {each for each in barriers if each.rounds and self._is_steady(each)}

    def _is_steady(self, barrier: Placed[Arrive]) -> bool:
        """Whether every round that goes on passes it."""
        loop = self._s.loops[barrier.rounds[-1]]
        return barrier.given <= {*conjuncts(loop.entered), *conjuncts(loop.goes_on)}

    def count_before(self, position: int) -> int:
        return bisect_left(self._positions, position)

    def _between(self, start: int, end: int) -> list[Placed[Arrive]]:
        return self._barriers[self.count_before(start) : self.count_before(end)]

    def of(self, one: Placed[Event], other: Placed[Event]) -> Iterator[Phase]:
        """`one` does not come after `other` in the summary."""
        s, a = self._s, self._s.algebra
        pairs = zip(one.rounds, other.rounds, strict=False)
        depth = sum(x is y and x in self._loops for x, y in pairs)
        between = self._between(one.position, other.position)[::-1]
        first = s.inside(s.first, one.rounds)
        if not any(_is_passed_by(x, other) and x.event.named is None for x in between[:_MOST_BARRIERS]):
            second = s.inside(beside(self._second, first, depth), other.rounds)
            passed = ((x, self._either(x, depth, one, first, other, second)) for x in between)
            yield from _if_possible(first, second, self._none_of(passed))
        for level in range(depth):
            second = s.inside(beside(self._second, first, level), other.rounds)
            loop, sides = s.loops[one.rounds[level]], [(one, first), (other, second)]
            for early, late in [sides] if one is other else [sides, sides[::-1]]:
                in_turn = a.less(early[1].numbers[level], late[1].numbers[level])
                unordered = self._none_of(self._across(loop, *early, *late))
                yield from _if_possible(first, second, a.all_of([in_turn, unordered]))

    def _none_of(self, passed: Iterable[tuple[Placed[Arrive], Test]]) -> Test:
        s, a = self._s, self._s.algebra
        kept = islice(passed, _MOST_BARRIERS)
        return a.all_of(-a.all_of([test, together(s, each.event.named)]) for each, test in kept)

    def _either(
        self,
        barrier: Placed[Arrive],
        depth: int,
        one: Placed[Event],
        first: View,
        other: Placed[Event],
        second: View,
    ) -> Test:
        """In a loop that only the earlier event is in, only its own round is sure to come after it."""
        by_first = self._passes(barrier, one, first)
        if len(first.within(barrier.rounds).rounds) > depth:
            return by_first
        return self._s.algebra.any_of([by_first, self._passes(barrier, other, second)])

    def _passes(self, barrier: Placed[Arrive], event: Placed[Event] | None, view: View) -> Test:
        """In the rounds of the view, and in the first of any other loop."""
        if event is not None and _is_passed_by(barrier, event):
            return TRUE
        view = view.within(barrier.rounds)
        for round_ in barrier.rounds[len(view.rounds) :]:
            view = view.at(round_, ())
        return self._s.truth(barrier.event.guard, view)

    def _across(
        self, loop: Loop, early: Placed[Event], behind: View, late: Placed[Event], ahead: View
    ) -> Iterator[tuple[Placed[Arrive], Test]]:
        """The barriers in the rest of the early round, in the late one so far, and in a round between."""
        level, rest = len(loop.rounds) - 1, self._between(early.position, loop.events.stop)
        yield from ((x, TRUE) for x in rest[::-1] if x in self._steady and x.rounds == loop.rounds)
        for each in self._between(loop.events.start, late.position)[::-1]:
            yield each, self._passes(each, late, ahead)
        yield from ((each, self._passes(each, early, behind)) for each in rest)
        following = shift(behind.numbers[level], 1)
        is_between = self._s.algebra.less(following, ahead.numbers[level])
        view = ahead.within(loop.rounds[:-1]).at(loop.rounds[-1], following)
        for each in self._between(max(late.position, loop.events.start), early.position):
            passes = (
                TRUE
                if each in self._steady and each.rounds == loop.rounds
                else self._passes(each, None, view)
            )
            yield each, self._s.algebra.all_of([is_between, passes])


def _is_passed_by(barrier: Placed[Arrive], event: Placed[Event]) -> bool:
    return barrier.given <= event.given and barrier.rounds == event.rounds[: len(barrier.rounds)]


def _if_possible(first: View, second: View, unordered: Test) -> Iterator[Phase]:
    if unordered != FALSE:
        yield Phase(first, second, unordered)
