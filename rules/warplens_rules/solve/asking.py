"""Decides whether tests can hold, by the cheapest means that does. Only the last has to be thorough."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from warplens_rules.solve import engine
from warplens_rules.solve.algebra.atoms import FALSE, TRUE, Algebra, Test
from warplens_rules.solve.algebra.digits import contradict
from warplens_rules.solve.algebra.lemmas import Lemmas
from warplens_rules.solve.algebra.query import Query
from warplens_rules.values.terms import Term

_FEW_PRODUCTS, _SMALL = 6, 8


class Reply(NamedTuple):
    """`cost` is in about a millisecond, and does not depend on what was cached."""

    can_hold: bool | None
    cost: float
    # The hash of the text that decided it.
    text: int = 0


class _Footprint(NamedTuple):
    atoms: frozenset[int]
    # Its products, and its atoms that stand for data.
    burden: frozenset[object]


class Asking:
    def __init__(self, algebra: Algebra, premises: Sequence[Test], pause: Callable[[], None]) -> None:
        self._a, self._pause = algebra, pause
        self.premises = [each for each in premises if each != TRUE]
        self.lemmas = Lemmas(algebra)
        self._footprints: dict[Test, _Footprint] = {}
        self._replies: dict[tuple[tuple[Test, ...], tuple[Test, ...]], Reply] = {}

    def ask(self, core: Sequence[Test], rest: Sequence[Test]) -> Reply:
        """`core` is what mostly decides, such as that two addresses are equal."""
        key = (self._parts(core), self._parts(rest))
        if key not in self._replies:
            self._replies[key] = self._ask(*key)
        return self._replies[key]

    def _parts(self, tests: Sequence[Test]) -> tuple[Test, ...]:
        return tuple(dict.fromkeys(self._a.conjuncts(tests)))

    def _ask(self, core: tuple[Test, ...], rest: tuple[Test, ...]) -> Reply:
        everything, cost = (*core, *rest), 0.1
        if FALSE in everything or contradict(self._a, everything):
            return Reply(False, cost)
        carried = frozenset().union(*(self._footprint(each).burden for each in core))
        light = [each for each in rest if self._footprint(each).burden <= carried]
        if core and len(light) < len(rest):
            query = self._query([*core, *light], functions=False)
            if len(query.products) <= _FEW_PRODUCTS:
                query.add_lemmas(self.lemmas)
                reply = self._solve(query.take_text(), thoroughly=False)
                if reply.can_hold is False:
                    return reply
                cost += reply.cost
        query = self._query(everything, functions=True)
        text = query.take_text()
        if len(query.products) > _FEW_PRODUCTS:
            # Lemmas are many, and can only refute. What can hold mostly does for small sizes.
            sources = ((self._a.atoms[index].source, name) for index, name in query.atoms.items())
            sizes = (name for x, name in sources if isinstance(x, Term) and x.op in ("parameter", "size"))
            small = "".join(f"(assert (<= (- {_SMALL}) {name} {_SMALL}))" for name in sizes)
            reply = self._solve(text + small + query.exactness(bits=False), thoroughly=False)
            cost += reply.cost
            if reply.can_hold and not query.bitwise:
                return reply._replace(cost=cost)
        query.add_lemmas(self.lemmas)
        reply = self._solve(text + query.take_text(), thoroughly=True)
        return reply._replace(cost=cost + reply.cost)

    def _solve(self, text: str, *, thoroughly: bool) -> Reply:
        self._pause()
        can_hold, steps = engine.can_hold(text, thoroughly=thoroughly)
        return Reply(can_hold, 1 + len(text) / 1000 + steps / 2000, hash(text))

    def _query(self, tests: Sequence[Test], *, functions: bool) -> Query:
        """With the premises that share an atom with it: no other can decide it."""
        query, left = Query(self._a, functions=functions), self.premises
        query.require(tests)
        while related := [x for x in left if not self._footprint(x).atoms.isdisjoint(query.atoms)]:
            query.require(related)
            left = [each for each in left if each not in related]
        return query

    def _footprint(self, test: Test) -> _Footprint:
        found = self._footprints.get(abs(test))
        if found is None:
            query = Query(self._a, functions=False)
            query.require([test])
            data = (each for each in query.atoms if self._a.atoms[each].is_data)
            found = _Footprint(frozenset(query.atoms), frozenset([*query.products, *data]))
            self._footprints[abs(test)] = found
        return found
