"""Whether one thread can wait at a barrier that another, still running, does not come to.

Up to the first time that this happens, all threads have passed the same barriers. So it is enough to ask for
each barrier in any one round, and for each loop around one whether it can end sooner for some threads.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from warplens_rules.modes.symbolic.summary import Exit, Summary, Tile
from warplens_rules.solve.algebra.atoms import Test
from warplens_rules.solve.questions.question import Judge, Placed, Question
from warplens_rules.solve.questions.threads import beside, histories, together
from warplens_rules.solve.symbols import Symbols
from warplens_rules.solve.views import View
from warplens_rules.values.events import Arrive, Reach
from warplens_rules.values.terms import Term, term


class Barriers:
    def __init__(self, symbols: Symbols, summary: Summary, meetings: list[Placed[Arrive]]) -> None:
        self._s, self._exits, self._end = symbols, summary.exits, len(summary.events)
        self._positions = [each.position for each in meetings]
        # Whether some thread is excused because it has left the kernel.
        self.counts_exits = False

    def among(self, barriers: list[Placed[Arrive]], may: Judge) -> Iterator[Question]:
        asked: set[object] = set()
        for barrier in barriers:
            event = barrier.event
            following = next((each for each in self._positions if each > barrier.position), self._end)
            ways = [(event.guard, barrier.rounds, following)]
            for loop in (self._s.loops[each] for each in barrier.rounds):
                ways.append((term("&&", None, loop.entered, loop.goes_on), loop.rounds, loop.events.stop))
            for index, (test, rounds, until) in enumerate(ways):
                reach = Reach.GRID if event.scope >= Reach.GRID else Reach.BLOCK
                key = (test, rounds, event.named, reach)
                if key in asked or self._s.levels.of(test, rounds) >= reach:
                    continue
                asked.add(key)
                question = self._question(event, reach, test, rounds, is_loop=index > 0)
                if question.tests and (exits := self._left(until, rounds, question.views[1])):
                    self.counts_exits = True
                    question.tests += exits
                if may(question):
                    yield question

    def _question(
        self, event: Arrive, reach: Reach, test: Term, rounds: tuple[Term, ...], *, is_loop: bool
    ) -> Question:
        s = self._s
        first = s.inside(s.first, rounds)
        second = beside(s.far if reach == Reach.GRID else s.near, first, len(rounds))
        tests = [s.truth(test, first), -s.truth(test, second), together(s, event.named)]
        if is_loop:
            # One that never came to the loop is found at the barrier itself.
            tests.append(s.truth(test.operands[0], second))
        kind = "shuffle" if isinstance(event.named, Tile) and not event.orders else "barrier"
        return Question(kind, (event,), (first, second), tests, reach, partial(histories, s, first, second))  # type: ignore[arg-type]

    def _left(self, until: int, rounds: tuple[Term, ...], view: View) -> list[Test]:
        """The thread takes none of the exits that come before it could wait anywhere else."""
        exits = [
            each for each in self._exits if each.position <= until and self._is_timely(each, until, rounds)
        ]
        return [-self._s.truth(each.guard, view) for each in exits]

    def _is_timely(self, exit_: Exit, until: int, rounds: tuple[Term, ...]) -> bool:
        """Not one that other rounds with barriers come before."""
        ends = (self._s.loops[each] for each in rounds if each not in exit_.rounds)
        own = (self._s.loops[each] for each in exit_.rounds if each not in rounds)
        return all(exit_.position <= x.events.start for x in ends) and all(
            x.events.stop <= until for x in own
        )
