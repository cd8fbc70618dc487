"""The atoms of polynomials, their ranges, and tests. What the ranges decide never reaches the solver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal, TypeAlias

from warplens_rules.solve.algebra.polynomials import (
    Poly,
    add,
    as_number,
    content,
    divided,
    number,
    scale,
    shift,
    split,
    subtract,
    variable,
)

# The number of a node, negative for its opposite.
Test: TypeAlias = int
TRUE, FALSE = 1, -1
Range: TypeAlias = tuple[int, int]
Kind: TypeAlias = Literal["free", "cases", "quotient", "remainder", "and"]
_FEW_VALUES = 4
# Of a choice between choices, such as a step that some threads double at each level of a tree.
_MOST_NESTED_VALUES = 12


@dataclass(eq=False, slots=True)
class Atom:
    """A `free` one is an uninterpreted function of its operands. The others are what their `facts` say."""

    kind: Kind
    name: Any
    operands: tuple[Poly, ...]
    real: Range
    # Its range while all free sizes are small.
    usual: Range
    is_data: bool = False
    facts: list[Test] = field(default_factory=list)
    # For `cases`: when it is each of its operands.
    tests: tuple[Test, ...] = ()
    # All that it can be, where those are few.
    values: tuple[int, ...] = ()
    source: Any = None


class Algebra:
    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        # `<=` and `==` compare a polynomial with 0.
        self.nodes: list[tuple[str, Any]] = [("", None), ("and", ())]
        self._atoms: dict[Any, int] = {}
        self._nodes: dict[tuple[str, Any], Test] = {}
        self._real: dict[Poly, Range] = {}

    # Atoms

    def find(self, key: Any) -> Poly | None:
        index = self._atoms.get(key)
        return None if index is None else variable(index)

    def enter(self, key: Any, atom: Atom) -> Poly:
        low, high = atom.real
        if not atom.values and high - low < _FEW_VALUES:
            atom.values = tuple(range(low, high + 1))
        self._atoms[key] = len(self.atoms)
        self.atoms.append(atom)
        return variable(len(self.atoms) - 1)

    def real(self, p: Poly) -> Range:
        found = self._real.get(p)
        if found is None:
            found = self._real[p] = self._range(p, usual=False)
        return found

    def usual(self, p: Poly) -> Range:
        return self._range(p, usual=True)

    def _range(self, p: Poly, *, usual: bool) -> Range:
        least = most = 0
        for monomial, coefficient in p:
            low = high = coefficient
            for index in monomial:
                a, b = self.atoms[index].usual if usual else self.atoms[index].real
                corners = (low * a, low * b, high * a, high * b)
                low, high = min(corners), max(corners)
            least, most = least + low, most + high
        return least, most

    def has_data(self, *polys: Poly) -> bool:
        return any(self.atoms[index].is_data for p in polys for monomial, _ in p for index in monomial)

    def values(self, p: Poly) -> list[int]:
        """All that it can be, if it follows from one atom with few values."""
        constant, rest = split(p)
        if len(rest) != 1 or len(rest[0][0]) != 1:
            return []
        return [constant + rest[0][1] * each for each in self.atoms[rest[0][0][0]].values]

    def cases(self, cases: Iterable[tuple[Test, Poly]], real: Range | None = None) -> Poly:
        """Just one of the tests holds."""
        kept = tuple([pair for pair in cases if pair[0] != FALSE])
        if len({p for _, p in kept}) < 2:
            return kept[0][1] if kept else ()
        return self.find(kept) or self._named(kept, real)

    def named(self, p: Poly) -> Poly:
        """An atom that equals it."""
        return self.find(((TRUE, p),)) or self._named(((TRUE, p),), None)

    def _named(self, cases: tuple[tuple[Test, Poly], ...], real: Range | None) -> Poly:
        tests, polys = zip(*cases, strict=True)
        real = real or hull(map(self.real, polys))
        usual = meet(hull(map(self.usual, polys)), real)
        atom = Atom("cases", None, polys, real, usual, self.has_data(*polys), tests=tests)
        options = [self.values(p) if (only := as_number(p)) is None else [only] for p in polys]
        numbers = {each for values in options for each in values}
        is_few = len(numbers) <= max(len(polys), _MOST_NESTED_VALUES)
        atom.values = tuple(sorted(numbers)) if all(options) and is_few else ()
        own = self.enter(cases, atom)
        atom.facts += [self.any_of([-test, self.equal(own, p)]) for test, p in cases]
        return own

    def flag(self, test: Test) -> Poly:
        if test < 0:
            return subtract(number(1), self.flag(-test))
        return self.cases([(test, number(1)), (-test, ())])

    def choice(self, test: Test, one: Poly, other: Poly) -> Poly:
        if test in (TRUE, FALSE):
            return one if test == TRUE else other
        distance = as_number(subtract(one, other))
        if distance is not None:
            return add(other, self.flag(test), distance)
        both = tuple([pair for pair in one if pair in other])
        return add(both, self.cases([(test, subtract(one, both)), (-test, subtract(other, both))]))

    # Tests

    def _node(self, op: str, operand: Any) -> Test:
        found = self._nodes.get((op, operand))
        if found is None:
            found = self._nodes[op, operand] = len(self.nodes)
            self.nodes.append((op, operand))
        return found

    def at_most(self, p: Poly, q: Poly) -> Test:
        constant, rest = split(subtract(p, q))
        low, high = self.real(rest)
        if high + constant <= 0 or low + constant > 0:
            return TRUE if high + constant <= 0 else FALSE
        unit = content(rest)
        rest, constant = divided(rest, unit), -(-constant // unit)
        if rest[0][1] > 0:
            return self._node("<=", number(constant) + rest)
        return -self._node("<=", number(1 - constant) + scale(rest, -1))

    def less(self, p: Poly, q: Poly) -> Test:
        return -self.at_most(q, p)

    def equal(self, p: Poly, q: Poly) -> Test:
        constant, rest = split(subtract(p, q))
        low, high = self.real(rest)
        if not low <= -constant <= high or low == high:
            return TRUE if low == -constant == high else FALSE
        unit = content(rest) * (1 if rest[0][1] > 0 else -1)
        return FALSE if constant % unit else self._node("==", divided(number(constant) + rest, unit))

    def within(self, p: Poly, low: int, high: int) -> Test:
        constant, rest = split(p)
        unit = content(rest) or 1
        first, last = -((constant - low) // unit), (high - constant) // unit
        if first >= last:
            return self.equal(rest, number(first * unit)) if first == last else FALSE
        return self.all_of([self.at_most(number(low), p), self.at_most(shift(p, -high), ())])

    def all_of(self, tests: Iterable[Test]) -> Test:
        kept: dict[Test, None] = {}
        for test in tests:
            if test == FALSE or -test in kept:
                return FALSE
            if test != TRUE:
                kept[test] = None
        return self._node("and", tuple(kept)) if len(kept) > 1 else next(iter(kept), TRUE)

    def any_of(self, tests: Iterable[Test]) -> Test:
        return -self.all_of(-test for test in tests)

    def conjuncts(self, tests: Iterable[Test]) -> Iterator[Test]:
        for test in tests:
            if test > 0 and self.nodes[test][0] == "and":
                yield from self.conjuncts(self.nodes[test][1])
            else:
                yield test


class Evaluation:
    """The values that follow from those of some atoms. A free atom with none is as near 0 as can be."""

    def __init__(self, algebra: Algebra, known: dict[int, int]) -> None:
        self._algebra, self.known = algebra, known

    def value(self, p: Poly) -> int:
        return sum(coefficient * prod(map(self._atom, monomial)) for monomial, coefficient in p)

    def holds(self, test: Test) -> bool:
        op, operand = self._algebra.nodes[abs(test)]
        if op == "and":
            return all(map(self.holds, operand)) == (test > 0)
        return (self.value(operand) <= 0 if op == "<=" else self.value(operand) == 0) == (test > 0)

    def _atom(self, index: int) -> int:
        if index not in self.known:
            atom = self._algebra.atoms[index]
            self.known[index] = self._computed(atom, [self.value(each) for each in atom.operands])
        return self.known[index]

    def _computed(self, atom: Atom, operands: Sequence[int]) -> int:
        if atom.kind == "cases":
            return next((x for test, x in zip(atom.tests, operands, strict=True) if self.holds(test)), 0)
        if atom.kind == "free":
            twins = (x for x in list(self.known) if self._algebra.atoms[x].name == atom.name)
            same = (x for x in twins if [*map(self.value, self._algebra.atoms[x].operands)] == operands)
            return next((self.known[x] for x in same), min(max(0, atom.real[0]), atom.real[1]))
        left, right = operands
        if atom.kind == "and":
            return left & right
        rounds_down = atom.name == "floor" or (left < 0) == (right < 0)
        quotient = 0 if not right else left // right if rounds_down else -(-left // right)
        return quotient if atom.kind == "quotient" else left - quotient * right


def hull(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges, strict=True)
    return min(lows), max(highs)


def meet(one: Range, other: Range) -> Range:
    """The part of `one` in `other`; where there is none, the nearest end of `other`."""
    return min(max(one[0], other[0]), other[1]), max(min(one[1], other[1]), other[0])
