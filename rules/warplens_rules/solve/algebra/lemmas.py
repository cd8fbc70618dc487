"""What a linear solver has to be told of products, each of which is only a variable to it.

The main lemma splits `row * width + column`: a multiple of `width` is 0, or at least a `width` away from it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations

from warplens_rules.solve.algebra.atoms import Algebra, Test
from warplens_rules.solve.algebra.operators import division, floor_division, is_power_of_two
from warplens_rules.solve.algebra.polynomials import (
    Monomial,
    Poly,
    add,
    as_number,
    content,
    divided,
    multiply,
    number,
    poly,
    scale,
    shift,
    split,
    subtract,
    variable,
    without,
)

_MOST_SPLITS, _MOST_PAIRS, _MOST_TIES = 40, 40, 3


class Lemmas:
    """They are kept for all the queries of one algebra."""

    def __init__(self, algebra: Algebra) -> None:
        self._a = algebra
        self._splits: dict[Poly, list[tuple[Poly, Poly]]] = {}
        self._known: dict[object, list[Test]] = {}

    def of_products(self, compared: Iterable[Poly], products: Sequence[Monomial]) -> list[Test]:
        pairs = dict.fromkeys(pair for p in compared for pair in self._split(split(p)[1]))
        found = [test for pair in [*pairs][:_MOST_SPLITS] for test in self._signs(*pair)]
        sharing = (pair for one, other in combinations(products, 2) if (pair := _shared(one, other)))
        for pair in [each for each in sharing if each not in pairs][:_MOST_PAIRS]:
            found += self._signs(*pair)
        return found

    def of_monomial(self, monomial: Monomial) -> list[Test]:
        """Exact, if one of its atoms has few values."""
        if monomial not in self._known:
            a, own = self._a, ((monomial, 1),)
            few = [each for each in monomial if a.atoms[each].values]
            first = min(few, key=lambda each: len(a.atoms[each].values), default=monomial[0])
            factor, rest = variable(first), ((without(monomial, first), 1),)
            self._known[monomial] = [
                a.any_of([-a.equal(factor, number(value)), a.equal(own, scale(rest, value))])
                for value in a.atoms[first].values
            ] or [*self._signs(factor, rest), self._signs(rest, factor)[-1]]
        return self._known[monomial]

    def _split(self, p: Poly) -> list[tuple[Poly, Poly]]:
        """The atom that most products share, with what it multiplies; and so on, within that and the rest."""
        if p not in self._splits:
            found: dict[tuple[Poly, Poly], None] = {}
            counts = Counter(atom for monomial, _ in p for atom in dict.fromkeys(monomial))
            most = max(*counts.values(), 2, 2)
            for atom in [each for each, count in counts.items() if count == most][:_MOST_TIES]:
                constant, times = split(poly({without(m, atom): c for m, c in p if atom in m}))
                unit = content(times) * (1 if times[0][1] > 0 else -1)
                times = divided(times, unit)
                found[variable(atom), shift(times, constant // unit)] = None
                if len(found) < _MOST_SPLITS:
                    rest = tuple([pair for pair in p if atom not in pair[0]])
                    found |= dict.fromkeys([*self._split(times), *self._split(rest)])
            self._splits[p] = [*found]
        return self._splits[p]

    def _signs(self, width: Poly, rows: Poly) -> list[Test]:
        if (width, rows) not in self._known:
            a, whole, one = self._a, multiply(width, rows), number(1)
            is_narrow, is_zero = a.less(width, one), a.equal(whole, ())
            self._known[width, rows] = [
                a.any_of([-a.equal(rows, ()), is_zero]),
                a.any_of([-a.equal(width, ()), is_zero]),
                a.any_of([-a.equal(rows, one), a.equal(whole, width)]),
                a.any_of([-a.equal(width, one), a.equal(whole, rows)]),
                a.any_of([is_narrow, a.less(rows, one), a.at_most(shift(add(width, rows), -1), whole)]),
                a.any_of([is_narrow, a.at_most((), rows), a.at_most(whole, shift(subtract(rows, width), 1))]),
            ]
        return self._known[width, rows]

    def of_bits(self, atoms: Sequence[int]) -> list[Test]:
        """For the atoms of `x & y`: `^ y` undoes itself, and a mask of low bits is a remainder."""
        a, found = self._a, []
        for index in atoms:
            found += self._masks(index)
        for one, other in combinations(atoms[:8], 2):
            first, second = a.atoms[one].operands, a.atoms[other].operands
            for y in (each for each in first if each in second):
                x1, x2 = (pair[pair[0] == y] for pair in (first, second))
                flipped1, flipped2 = add(add(x1, y), variable(one), -2), add(add(x2, y), variable(other), -2)
                for left, right in (
                    (a.equal(flipped1, x2), a.equal(flipped2, x1)),
                    (a.equal(flipped1, flipped2), a.equal(x1, x2)),
                ):
                    found += [a.any_of([-left, right]), a.any_of([left, -right])]
        return found

    def _masks(self, index: int) -> list[Test]:
        a, own, found = self._a, variable(index), []
        p, q = a.atoms[index].operands
        if as_number(subtract(p, q)) is None:
            # The operand that fewer threads' indices go into is the mask.
            x, y = sorted((p, q), key=lambda each: -self._varying(each))
            remainder, bit = division(a, x, shift(y, 1))[1], floor_division(a, division(a, x, y)[0], 2)[1]
            found.append(a.any_of([a.less(x, ()), -is_power_of_two(a, shift(y, 1)), a.equal(own, remainder)]))
            found.append(a.any_of([a.less(x, ()), -is_power_of_two(a, y), a.equal(own, multiply(y, bit))]))
        return found

    def _varying(self, p: Poly) -> int:
        atoms = (self._a.atoms[index] for monomial, _ in p for index in monomial)
        return sum(
            getattr(each.source, "op", "") in ("thread", "block")
            or sum(map(self._varying, each.operands[:2]))
            for each in atoms
        )


def _shared(one: Monomial, other: Monomial) -> tuple[Poly, Poly] | None:
    common: Monomial = ()
    for atom in one:
        if atom in other:
            common, one, other = (*common, atom), without(one, atom), without(other, atom)
    if not common or len(one) > 1 or len(other) > 1:
        return None
    return ((common, 1),), poly({min(one, other): 1, max(one, other): -1})
