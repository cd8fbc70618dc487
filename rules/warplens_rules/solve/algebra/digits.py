"""Settles equations of addresses as one compares two numbers: digit by digit."""

from __future__ import annotations

from collections.abc import Iterable
from math import gcd

from warplens_rules.solve.algebra.atoms import FALSE, TRUE, Algebra, Test
from warplens_rules.solve.algebra.polynomials import Poly, add, content, number, split, subtract


def within(a: Algebra, p: Poly, low: int, high: int) -> Test:
    """As `Algebra.within`, with the parts apart that are too small to make up for the others."""
    constant, rest = split(_in_digits(a, p))
    low, high, tests = low - constant, high - constant, []
    parts = sorted(rest, key=lambda each: -abs(each[1]))
    start = 0
    for end in range(1, len(parts)):
        upper, lower = tuple(sorted(parts[start:end])), tuple(sorted(parts[end:]))
        unit, (least, most) = content(upper), a.real(lower)
        first, last = -((most - low) // unit), (high - least) // unit
        if first > last:
            return FALSE
        if first == last and gcd(unit, content(lower)) < unit:
            tests.append(a.equal(upper, number(first * unit)))
            low, high, start = low - first * unit, high - first * unit, end
    return a.all_of([*tests, a.within(tuple(sorted(parts[start:])), low, high)])


def _in_digits(a: Algebra, p: Poly) -> Poly:
    """An atom that comes along with its own quotient or remainder is written in terms of those."""
    for monomial, _ in p:
        atom = a.atoms[monomial[0]] if len(monomial) == 1 else None
        if atom is not None and atom.name == "floor":
            whole, by = atom.operands[0], atom.operands[1][0][1]
            own, own_times = whole[-1]
            times = dict(p).get(own, 0)
            if times and own_times == 1:
                digits = add(a.find(("modulo", whole, by)) or (), a.find(("floor", whole, by)) or (), by)
                p = add(p, subtract(digits, whole), times)
    return p


def contradict(a: Algebra, tests: Iterable[Test]) -> bool:
    """Whether some of them, put into the others, make one false."""
    known = set(tests)

    def truth(test: Test, depth: int) -> Test:
        if depth and (test in known or -test in known):
            return TRUE if test in known else FALSE
        op, parts = a.nodes[abs(test)]
        if op != "and" or depth > 2:
            return test
        values = [truth(each, depth + 1) for each in parts]
        whole = FALSE if FALSE in values else TRUE if all(each == TRUE for each in values) else abs(test)
        return whole if test > 0 else -whole

    return any(-each in known or truth(each, 0) == FALSE for each in known)
