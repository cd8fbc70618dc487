"""Division, shifts and bitwise operators on polynomials, with no bound on the numbers."""

from __future__ import annotations

from collections.abc import Callable
from math import gcd

from warplens_rules.solve.algebra.atoms import Algebra, Atom, Range, Test, meet
from warplens_rules.solve.algebra.polynomials import (
    Poly,
    add,
    as_number,
    content,
    divided,
    multiply,
    number,
    scale,
    shift,
    split,
    subtract,
)

_MOST_MONOMIALS, _HIGHEST_DEGREE = 48, 6


def product(a: Algebra, p: Poly, q: Poly) -> Poly:
    if as_number(p) is None and as_number(q) is None:
        degree = max(len(each) for each, _ in p) + max(len(each) for each, _ in q)
        if len(p) * len(q) > _MOST_MONOMIALS or degree > _HIGHEST_DEGREE:
            p, q = a.named(p), a.named(q)
    return multiply(p, q)


def by_values(a: Algebra, p: Poly, values: list[int], make: Callable[[int], Poly]) -> Poly:
    return a.cases((a.equal(p, number(each)), make(each)) for each in values)


def floor_division(a: Algebra, p: Poly, by: int) -> tuple[Poly, Poly]:
    """The quotient and the remainder. `by` is positive."""
    constant, varying = split(p)
    whole = shift(divided(tuple([x for x in varying if not x[1] % by]), by), constant // by)
    rest, constant = tuple([x for x in varying if x[1] % by]), constant % by
    unit = gcd(content(rest), by)
    rest, by, spare = shift(divided(rest, unit), constant // unit), by // unit, constant % unit
    low, high = a.real(rest)
    if low // by == high // by:
        quotient, remainder = number(low // by), shift(rest, -(low // by) * by)
    elif values := a.values(rest):
        quotient = by_values(a, rest, values, lambda x: number(x // by))
        remainder = by_values(a, rest, values, lambda x: number(x % by))
    else:
        quotient, remainder = _floor_atoms(a, rest, by)
    return add(whole, quotient), shift(scale(remainder, unit), spare)


def _floor_atoms(a: Algebra, p: Poly, by: int) -> tuple[Poly, Poly]:
    quotient, remainder = a.find(("floor", p, by)), a.find(("modulo", p, by))
    if quotient is None or remainder is None:
        (low, high), (least, most), operands = a.real(p), a.usual(p), (p, number(by))
        small = (least % by, most % by) if least // by == most // by else (0, by - 1)
        real, usual = (low // by, high // by), (least // by, most // by)
        one = Atom("quotient", "floor", operands, real, usual, a.has_data(p))
        other = Atom("remainder", "floor", operands, (0, by - 1), small, a.has_data(p))
        quotient, remainder = a.enter(("floor", p, by), one), a.enter(("modulo", p, by), other)
        one.facts = other.facts = [a.equal(p, add(remainder, quotient, by))]
    return quotient, remainder


def division(a: Algebra, p: Poly, q: Poly) -> tuple[Poly, Poly]:
    """As C++ divides. By 0 the quotient is 0."""
    by = as_number(q)
    if by == 0:
        return (), p
    if by is not None and by < 0:
        quotient, remainder = division(a, p, number(-by))
        return scale(quotient, -1), remainder
    if by is not None and (a.real(p)[0] >= 0 or not content(p) % by):
        return floor_division(a, p, by)
    if by is not None and a.real(p)[1] <= 0:
        quotient, remainder = floor_division(a, scale(p, -1), by)
        return scale(quotient, -1), scale(remainder, -1)
    if by is None and (values := a.values(q)) and (as_number(p) is not None or len(values) < 13):
        parts = {each: division(a, p, number(each)) for each in values}
        return by_values(a, q, values, lambda x: parts[x][0]), by_values(a, q, values, lambda x: parts[x][1])
    return a.find(("/", p, q)) or _division_atoms(a, p, q), a.find(("%", p, q)) or ()


def _division_ranges(p: Range, q: Range) -> tuple[Range, Range]:
    largest, least = max(map(abs, p)), max(q[0], 1)
    quotient = (min(-(-p[0] // least), 0), max(p[1] // least, 0)) if q[0] >= 0 else (-largest, largest)
    most = largest if q[0] <= 0 <= q[1] else max(map(abs, q)) - 1
    return quotient, (max(min(p[0], 0), -most), min(max(p[1], 0), most))


def _division_atoms(a: Algebra, p: Poly, q: Poly) -> Poly:
    real, usual = _division_ranges(a.real(p), a.real(q)), _division_ranges(a.usual(p), a.usual(q))
    one = Atom("quotient", "/", (p, q), real[0], meet(usual[0], real[0]), a.has_data(p, q))
    other = Atom("remainder", "/", (p, q), real[1], meet(usual[1], real[1]), a.has_data(p, q))
    quotient, remainder = a.enter(("/", p, q), one), a.enter(("%", p, q), other)
    opposite = scale(q, -1)
    one.facts = other.facts = [
        a.equal(p, add(multiply(q, quotient), remainder)),
        a.any_of([-a.equal(q, ()), a.equal(quotient, ())]),
        a.any_of([a.at_most(q, ()), a.all_of([a.less(opposite, remainder), a.less(remainder, q)])]),
        a.any_of([a.at_most((), q), a.all_of([a.less(q, remainder), a.less(remainder, opposite)])]),
        a.any_of([a.less(p, ()), a.at_most((), remainder)]),
        a.any_of([a.less((), p), a.at_most(remainder, ())]),
    ]
    return quotient


def by_count(a: Algebra, count: Poly, most: int, make: Callable[[int], Poly]) -> Poly:
    """What a shift gives. The GPU takes a count that is negative or above `most` for `most`."""
    low, high = a.real(count)
    inside = [(a.equal(count, number(each)), each) for each in range(max(low, 0), min(high + 1, most))]
    cases = [*inside, (-a.within(count, 0, most - 1), most)]
    before = len(a.atoms)
    found = a.cases((test, make(each)) for test, each in cases if test != -1)
    if len(a.atoms) > before and found == (((len(a.atoms) - 1,), 1),) and a.atoms[-1].kind == "cases":
        ends = [min(max(each, 0), most) for each in a.usual(count)]
        ranges = [a.usual(make(each)) for each in ends]
        a.atoms[found[0][0][0]].usual = min(x[0] for x in ranges), max(x[1] for x in ranges)
    return found


def masked(a: Algebra, p: Poly, mask: int) -> Poly:
    """A negative mask keeps all the high bits."""
    total: Poly = ()
    while mask:
        low = mask & -mask
        above = mask + low
        part = floor_division(a, p, low)[0] if low > 1 else p
        if above:
            part = floor_division(a, part, (above & -above) // low)[1]
        total, mask = add(total, part, low), mask & above
    return total


def both_bits(a: Algebra, p: Poly, q: Poly) -> Poly:
    """`p & q`, in two's complement."""
    for one, other in ((p, q), (q, p)):
        if (mask := as_number(other)) is not None:
            return masked(a, one, mask)
        low, high = a.real(other)
        if low >= 0 and high < content(one) & -content(one):
            return ()
    if p == q:
        return p
    for one, other in ((p, q), (q, p)):
        if values := a.values(other):
            return by_values(a, other, values, lambda mask, one=one: masked(a, one, mask))  # type: ignore[misc]
    p, q = sorted((p, q))
    return a.find(("&", p, q)) or _and_atom(a, p, q)


def _and_range(p: Range, q: Range) -> Range:
    natural = [high for low, high in (p, q) if low >= 0]
    return (0, min(natural)) if natural else (-1 << min(p[0], q[0]).bit_length(), max(p[1], q[1]))


def _and_atom(a: Algebra, p: Poly, q: Poly) -> Poly:
    real = _and_range(a.real(p), a.real(q))
    atom = Atom("and", None, (p, q), real, meet(_and_range(a.usual(p), a.usual(q)), real), a.has_data(p, q))
    own = a.enter(("&", p, q), atom)
    for one, other in ((p, q), (q, p)):
        atom.facts.append(a.any_of([a.less(one, ()), a.all_of([a.at_most((), own), a.at_most(own, one)])]))
        if as_number(subtract(one, other)) == 1:
            is_zero, is_power = a.equal(own, ()), is_power_of_two(a, one)
            atom.facts += [a.any_of([-is_power, is_zero]), a.any_of([a.at_most(one, ()), -is_zero, is_power])]
    atom.facts.append(a.any_of([a.at_most((), p), a.at_most((), q), a.less(own, ())]))
    return own


def is_power_of_two(a: Algebra, p: Poly) -> Test:
    return a.any_of(a.equal(p, number(1 << bit)) for bit in range(max(a.real(p)[1], 0).bit_length()))


def extreme(a: Algebra, name: str, p: Poly, q: Poly) -> Poly:
    pick, (one, other) = min if name == "min" else max, (a.real(p), a.real(q))
    test = a.at_most(p, q) if name == "min" else a.at_most(q, p)
    return a.cases([(test, p), (-test, q)], (pick(one[0], other[0]), pick(one[1], other[1])))
