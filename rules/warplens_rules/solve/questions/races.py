"""Whether two threads can meet at an address, one of them storing, with no barrier between."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import combinations_with_replacement, product

from warplens_rules.solve.algebra.atoms import FALSE, TRUE, Test
from warplens_rules.solve.algebra.digits import within
from warplens_rules.solve.algebra.polynomials import Poly, split, subtract
from warplens_rules.solve.questions.phases import Phase, Phases
from warplens_rules.solve.questions.question import Judge, Placed, Question
from warplens_rules.solve.questions.threads import differ, histories
from warplens_rules.solve.questions.tickets import Tickets
from warplens_rules.solve.symbols import Symbols
from warplens_rules.values.events import Access, Arrive, Reach
from warplens_rules.values.memory import Memory
from warplens_rules.values.terms import Term
from warplens_rules.values.value import Value, term_of

# Accesses that differ only by a constant, each with its distance from the first.
_Group = list[tuple[Placed[Access], int]]


class Races:
    def __init__(
        self, symbols: Symbols, barriers: list[Placed[Arrive]], tickets: Tickets, may: Judge
    ) -> None:
        self._s, self._tickets, self._may = symbols, tickets, may
        self._near = Phases(symbols, barriers, symbols.near)
        self._far = Phases(symbols, [x for x in barriers if x.event.scope >= Reach.GRID], symbols.far)
        # Whether some stores are no race only because they store the same.
        self.has_equal_stores = False

    def on(self, memory: Memory, accesses: list[Placed[Access]]) -> Iterator[Question]:
        s, a = self._s, self._s.algebra
        other_block = FALSE if memory.space == "shared" else differ(s, "blockIdx", s.far)
        other_thread = differ(s, "threadIdx", s.near)
        for one, other in combinations_with_replacement(self._groups(accesses), 2):
            first, second = one[0][0], other[0][0]
            levels = [(Reach.BLOCK, self._near, other_thread), (Reach.GRID, self._far, other_block)]
            levels = [x for x in levels if x[2] != FALSE and _conflict(first.event, second.event, x[0])]
            if len(levels) == 2:
                # Most arrays in global memory have one owner for each element throughout.
                anyone = a.any_of([other_block, differ(s, "threadIdx", s.far)])
                ever = Phase(s.inside(s.first, first.rounds), s.inside(s.far, second.rounds), anyone)
                if not self._may(self._question(one, other, Reach.GRID, ever, refined=False)):
                    continue
            for reach, phases, distinct in levels:
                for phase in phases.of(first, second):
                    phase = phase._replace(unordered=a.all_of([distinct, phase.unordered]))
                    yield from self._among(one, other, reach, phase)

    def _groups(self, accesses: list[Placed[Access]]) -> list[_Group]:
        s = self._s
        groups: dict[object, dict[tuple[int, int, object], Placed[Access]]] = {}
        for each in accesses:
            event, view = each.event, s.inside(s.first, each.rounds)
            if s.truth(event.guard, view) != FALSE:
                constant, rest = split(s.address(event.offsets, view))
                how = (event.kind, event.scope, self._near.count_before(each.position))
                group = groups.setdefault((event.guard, each.rounds, rest, how), {})
                group.setdefault((constant, event.size, event.stores and each), each)
        return [[(x, key[0] - next(iter(group))[0]) for key, x in group.items()] for group in groups.values()]

    def _among(self, one: _Group, other: _Group, reach: Reach, phase: Phase) -> Iterator[Question]:
        is_single = len(one) == len(other) == 1
        if is_single or self._may(self._question(one, other, reach, phase, refined=False)):
            for (first, _), (second, _) in product(one, other):
                question = self._question([(first, 0)], [(second, 0)], reach, phase, refined=True)
                if self._may(question):
                    yield question

    def _question(self, one: _Group, other: _Group, reach: Reach, phase: Phase, *, refined: bool) -> Question:
        s, first, second = self._s, one[0][0].event, other[0][0].event
        distance = subtract(s.address(first.offsets, phase.first), s.address(second.offsets, phase.second))
        meeting = {(b - a - x.event.size + 1, b - a + y.event.size - 1) for x, a in one for y, b in other}
        tests = [self._overlap(distance, sorted(meeting)), phase.unordered]
        if tests[0] != FALSE:
            tests += [s.truth(first.guard, phase.first), s.truth(second.guard, phase.second)]
        question = Question("race", (first, second), phase[:2], tests, reach, core=2)
        if refined:
            question.refinements = partial(self._refinements, first, second, distance, phase, reach)
        return question

    def _overlap(self, distance: Poly, ranges: list[tuple[int, int]]) -> Test:
        merged = [ranges[0]]
        for low, high in ranges[1:]:
            if low <= merged[-1][1] + 1:
                merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
            else:
                merged.append((low, high))
        return self._s.algebra.any_of(within(self._s.algebra, distance, *each) for each in merged)

    def _refinements(
        self, first: Access, second: Access, distance: Poly, phase: Phase, reach: Reach
    ) -> list[Test]:
        s, a = self._s, self._s.algebra
        found, ours, theirs = histories(s, *phase[:2]), _stored(first), _stored(second)
        if ours and theirs and ours.keys() == theirs.keys() and first.address.type is second.address.type:
            same = (
                a.equal(s.value(x, phase.first), s.value(theirs[at], phase.second)) for at, x in ours.items()
            )
            found.append(-a.all_of([a.equal(distance, ()), *same]))
            self.has_equal_stores |= found[-1] != TRUE
        return [*found, *self._tickets.facts(first, second, phase, reach)]


def _conflict(one: Access, other: Access, reach: Reach) -> bool:
    if one.kind == other.kind == "atomic":
        return min(one.scope, other.scope) < reach
    return not (one.kind == other.kind == "read")


def _stored(access: Access) -> dict[int, Term]:
    """The numbers that a plain store writes, by their offsets; none unless they are all of it."""
    value: Value | None = access.value if access.kind == "write" else None
    parts = {} if value is None else value.data if value.data.__class__ is dict else {0: value}
    terms = {at: found for at, x in parts.items() if x.memory is None and (found := term_of(x))}
    is_all = sum(parts[at].type.size or 0 for at in terms) == access.size
    return terms if is_all else {}
