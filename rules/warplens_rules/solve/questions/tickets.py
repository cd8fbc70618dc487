"""Threads that add to one counter get ranges of numbers that do not overlap."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import product

from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.solve.algebra.atoms import Test
from warplens_rules.solve.algebra.polynomials import add
from warplens_rules.solve.questions.phases import Phase
from warplens_rules.solve.questions.question import Placed
from warplens_rules.solve.symbols import Symbols
from warplens_rules.values.events import Access, Reach
from warplens_rules.values.terms import ZERO, Term
from warplens_rules.values.value import term_of


class Tickets:
    def __init__(self, symbols: Symbols, summary: Summary, accesses: list[Placed[Access]]) -> None:
        self._s, self._summary, self._accesses = symbols, summary, accesses

    @cached_property
    def _sound(self) -> dict[Term, Access]:
        return {ticket: x for ticket, x in self._summary.tickets.items() if self._only_rises(x)}

    def _only_rises(self, addition: Access) -> bool:
        """Once it has been set, nothing but such additions changes the counter's memory."""
        memory = addition.address.memory
        changes = [x for x in self._accesses if x.event.address.memory is memory and x.event.kind != "read"]
        atomics = [each for each in changes if each.event.kind == "atomic"]
        if not atomics or not all(self._adds(each, addition) for each in atomics):
            return False
        first = atomics[0]
        stores = (each for each in changes if each.event.kind != "atomic")
        return all(x.position < first.position and not set(x.rounds) & set(first.rounds) for x in stores)

    def _adds(self, atomic: Placed[Access], like: Access) -> bool:
        s, event = self._s, atomic.event
        amount = term_of(event.value) if event.value else None
        if event.operation != "Add" or amount is None or event.address.type is not like.address.type:
            return False
        return s.algebra.real(s.value(amount, s.inside(s.first, atomic.rounds)))[0] >= 0

    def facts(self, first: Access, second: Access, phase: Phase, reach: Reach) -> Iterator[Test]:
        s, a = self._s, self._s.algebra
        ours, theirs = ([x for x in self._sound if x in each.offsets.parts] for each in (first, second))
        for pair in product(ours, theirs):
            one, other = (self._sound[each] for each in pair)
            memory = one.address.memory
            if memory is not other.address.memory or (
                memory and memory.space == "shared" and reach > Reach.BLOCK
            ):
                continue
            sides = [*zip(pair, (one, other), phase[:2], strict=True)]
            starts = [s.value(ticket, view) for ticket, _, view in sides]
            amounts = [s.value((x.value and term_of(x.value)) or ZERO, view) for _, x, view in sides]
            drawn = [s.truth(x.guard, view) for _, x, view in sides]
            same = a.equal(*(s.value(x.offsets, view) for _, x, view in sides))
            apart = (a.at_most(add(starts[at], amounts[at]), starts[1 - at]) for at in (0, 1))
            s.assumed.setdefault(pair[0], one.address.type)  # type: ignore[arg-type]
            yield a.any_of([-a.all_of([same, *drawn]), *apart])
