"""Looks for a model with real products, and makes it small: sizes first, then rounds, data and threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import floor, isfinite

from warplens_rules.model.types import FloatType
from warplens_rules.solve.algebra.atoms import Test
from warplens_rules.solve.algebra.polynomials import Poly, add, number, scale
from warplens_rules.solve.algebra.query import Query
from warplens_rules.solve.answers import IMPOSSIBLE, OPEN, NoModel
from warplens_rules.solve.encoding import is_whole
from warplens_rules.solve.engine import Session
from warplens_rules.solve.symbols import Symbols
from warplens_rules.solve.views import View
from warplens_rules.values.terms import Term

# Products are solved much sooner within bounds.
_BOUNDS = (4, 70, 1100, 1 << 17, None)
_STEPS, _STEPS_TO_SHRINK, _MOST_CHECKS, _MOST_OPEN = 300_000, 60_000, 60, 2


def float_hints(symbols: Symbols, query: Query) -> list[Test]:
    """Makes simple comparisons of floats come out as they would for whole numbers."""
    a, hints = symbols.algebra, []
    for index in [*query.atoms]:
        source = a.atoms[index].source
        if isinstance(source, tuple) and source[0].op in ("<", "<=", ">", ">=", "=="):
            left, right = (_doubled(symbols, each, source[1]) for each in source[0].operands)
            if left is not None and right is not None:
                op, holds = source[0].op, a.equal((((index,), 1),), number(1))
                left, right = (left, right) if op[0] == "<" else (right, left)
                test = (a.equal if op == "==" else a.at_most if len(op) == 2 else a.less)(left, right)
                hints += [a.any_of([-holds, test]), a.any_of([holds, -test])]
    return hints


def _doubled(symbols: Symbols, value: Term, view: View) -> Poly | None:
    """Twice the value, so that a fraction can lie between two whole numbers."""
    if is_whole(value) or value.op in ("load", "parameter", "common"):
        return scale(symbols.value(value, view), 2)
    if value.op == "number" and isfinite(real := float(value.label)):
        return number(2 * floor(real) + (real != floor(real)))
    parts = [_doubled(symbols, each, view) for each in value.operands if isinstance(value.type, FloatType)]
    if not parts or parts[0] is None or parts[-1] is None:
        return None
    if value.op in ("+", "-"):
        return add(parts[0], parts[-1], 1 if value.op == "+" else -1)
    return parts[0] if value.op == "cast" else None


class Search:
    def __init__(self, symbols: Symbols, query: Query, pause: Callable[[], None]) -> None:
        self._query, self._pause = query, pause
        hints = "".join(f"(assert {query.test(each)})" for each in float_hints(symbols, query))
        query.require([])
        self._text, self._hints = query.exactness(), hints
        self._checks = self._open = 0
        self._values: dict[str, int] = {}
        self._kinds: dict[str, list[str]] = {}
        for index, name in query.atoms.items():
            source = symbols.algebra.atoms[index].source
            if isinstance(source, Term):
                self._kinds.setdefault(source.label[:-2] if source.op == "size" else source.op, []).append(
                    name
                )

        # z3 is lost in a product until one of its factors has a value.
        factors = {query.atoms[each] for monomial in query.products for each in monomial}
        for name in (each for each in self._names("parameter") if each in factors):
            values = " ".join(f"(= {name} {each})" for each in range(_BOUNDS[1] + 1))
            self._text += f"(assert (or {values} (< {name} 0) (> {name} {_BOUNDS[1]})))"

    def _names(self, *kinds: str) -> list[str]:
        return [name for kind in kinds for name in self._kinds.get(kind, ())]

    def run(self) -> dict[int, int] | NoModel:
        self._session = Session()
        try:
            self._session.tell(self._text)
            found = self._first()
            if found:
                self._shrink()
        finally:
            self._session.close()
        if not found:
            return OPEN if found is None else IMPOSSIBLE
        return {index: self._values[name] for index, name in self._query.atoms.items()}

    def _try(self, text: str, steps: int, *, keep: bool = True) -> bool | None:
        self._pause()
        self._checks += 1
        names = [*self._query.atoms.values()]
        found = self._session.check(text, steps, names)
        self._open += found is None
        if not isinstance(found, list):
            return found
        self._values = dict(zip(names, found, strict=True))
        if keep:
            self._session.tell(text)
        return True

    def _first(self) -> bool | None:
        found: bool | None = None
        sizes = self._names("parameter", "load", "round", "block")
        for hints in dict.fromkeys((self._hints, "")):
            for bound in _BOUNDS:
                if self._open >= _MOST_OPEN:
                    return None
                if found := self._try(hints + (_within(sizes, bound) if bound else ""), _STEPS):
                    return found
        return found

    def _shrink(self) -> None:
        self._open = 0
        for name in self._names("parameter"):
            # Sizes of 1 are more telling than those of 0.
            for least in (1, 0):
                if self._holds(f"(assert (>= {name} {least}))", self._values[name] >= least):
                    break
            else:
                least = 1
            self._descend([name], least)
        for name in self._names("gridDim", "blockDim"):
            self._descend([name], 1)
        loads = self._names("load")
        self._holds("".join(f"(assert (>= {x} 0))" for x in loads), all(self._values[x] >= 0 for x in loads))
        for kinds in (("block",), ("round",), ("load",), ("thread",)):
            self._descend(self._names(*kinds), 0)

    def _holds(self, text: str, already: bool) -> bool:
        if already:
            self._session.tell(text)
            return True
        is_spent = self._checks >= _MOST_CHECKS or self._open >= _MOST_OPEN
        return not is_spent and bool(self._try(text, _STEPS_TO_SHRINK))

    def _descend(self, names: Sequence[str], low: int) -> None:
        """Makes the largest of them as small as it can be."""
        first = True
        while (high := max((abs(self._values[each]) for each in names), default=0)) > low:
            middle = low if first else (low + high) // 2
            if not self._holds(_within(names, middle), already=False):
                low = middle + 1
            first = False
        self._session.tell(_within(names, high))


def _within(names: Sequence[str], bound: int) -> str:
    return "".join(f"(assert (<= (- {bound}) {name} {bound}))" for name in names)
