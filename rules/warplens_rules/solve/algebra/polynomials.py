"""Polynomials over atoms, which are known by their numbers. Plain tuples make them cheap to compare."""

from __future__ import annotations

from collections.abc import Mapping
from math import gcd
from typing import TypeAlias

Monomial: TypeAlias = tuple[int, ...]
# Sorted, so the constant comes first. No coefficient is 0.
Poly: TypeAlias = tuple[tuple[Monomial, int], ...]


def poly(parts: Mapping[Monomial, int]) -> Poly:
    return tuple(sorted([pair for pair in parts.items() if pair[1]]))


def number(value: int) -> Poly:
    return (((), value),) if value else ()


def variable(atom: int) -> Poly:
    return (((atom,), 1),)


def as_number(p: Poly) -> int | None:
    return 0 if not p else p[0][1] if len(p) == 1 and not p[0][0] else None


def split(p: Poly) -> tuple[int, Poly]:
    """The constant, and the rest."""
    return (p[0][1], p[1:]) if p and not p[0][0] else (0, p)


def add(p: Poly, q: Poly, times: int = 1) -> Poly:
    if not q:
        return p
    parts = dict(p)
    for monomial, coefficient in q:
        parts[monomial] = parts.get(monomial, 0) + times * coefficient
    return poly(parts)


def subtract(p: Poly, q: Poly) -> Poly:
    return add(p, q, -1)


def shift(p: Poly, by: int) -> Poly:
    constant, rest = split(p)
    return number(constant + by) + rest


def scale(p: Poly, by: int) -> Poly:
    return tuple([(monomial, coefficient * by) for monomial, coefficient in p]) if by else ()


def divided(p: Poly, by: int) -> Poly:
    """All coefficients must be multiples."""
    return tuple([(monomial, coefficient // by) for monomial, coefficient in p])


def multiply(p: Poly, q: Poly) -> Poly:
    parts: dict[Monomial, int] = {}
    for one, first in p:
        for other, second in q:
            monomial = tuple(sorted(one + other)) if one and other else one or other
            parts[monomial] = parts.get(monomial, 0) + first * second
    return poly(parts)


def content(p: Poly) -> int:
    return gcd(*[coefficient for _, coefficient in p])


def without(monomial: Monomial, atom: int) -> Monomial:
    at = monomial.index(atom)
    return monomial[:at] + monomial[at + 1 :]
