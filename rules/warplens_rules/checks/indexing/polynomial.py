"""Integer expressions as polynomials over the built-in variables, so that their spelling does not matter."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

from warplens_rules.syntax.cached import cached_property

_COORDINATES = ("thread", "block", "counter")


class Atom(NamedTuple):
    """One factor of a term.

    `thread`, `block` and `size` are the built-ins. A `constant` is known at compile time, and a `parameter`
    is any other value that all threads share. A `counter` numbers the rounds of a loop from 0. An `operator`
    depends on its operands alone, and an `unknown` may differ between any two threads.
    """

    kind: Literal["thread", "block", "size", "constant", "parameter", "counter", "operator", "unknown"]
    name: str
    operands: tuple[Polynomial, ...] = ()

    @property
    def is_coordinate(self) -> bool:
        return self.kind in _COORDINATES

    @property
    def axis(self) -> str:
        return self.name[-1]


Term: TypeAlias = tuple[Atom, ...]

# No index is larger than this, while `s = s * s` doubles in size each time.
_MOST_TERMS = 256
_HIGHEST_DEGREE = 12


class Polynomial:
    """`terms` maps each product of atoms to its coefficient."""

    def __init__(self, terms: Mapping[Term, int]) -> None:
        self.terms = (
            {term: each for term, each in terms.items() if each} if 0 in terms.values() else dict(terms)
        )
        self._hash = hash(frozenset(self.terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self._hash == other._hash and self.terms == other.terms

    def __add__(self, other: Polynomial) -> Polynomial:
        terms = dict(self.terms)
        for term, coefficient in other.terms.items():
            terms[term] = terms.get(term, 0) + coefficient
        return Polynomial(terms)

    def __neg__(self) -> Polynomial:
        return Polynomial({term: -coefficient for term, coefficient in self.terms.items()})

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial) -> Polynomial:
        terms: dict[Term, int] = defaultdict(int)
        for left, first in self.terms.items():
            for right, second in other.terms.items():
                terms[tuple(sorted(left + right, key=hash))] += first * second
        return Polynomial(terms)

    @cached_property
    def factors(self) -> frozenset[Atom]:
        return frozenset().union(*self.terms)

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        """The factors and all that their operands hold."""
        return self.factors.union(*[operand.atoms for atom in self.factors for operand in atom.operands])

    @cached_property
    def size(self) -> int:
        """How many atoms it has when written out. Operands are shared, so this can double at each step."""
        size = 0
        for term in self.terms:
            for atom in term:
                size += 1
                for operand in atom.operands:
                    size += operand.size
        return size

    @cached_property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @cached_property
    def coordinates(self) -> frozenset[Atom]:
        return frozenset([atom for atom in self.atoms if atom.kind in _COORDINATES])

    @cached_property
    def kinds(self) -> frozenset[str]:
        return frozenset([atom.kind for atom in self.atoms])

    @property
    def is_uniform(self) -> bool:
        return not self.coordinates and "unknown" not in self.kinds

    @property
    def number(self) -> int | None:
        return None if self.factors else self.terms.get((), 0)

    @property
    def atom(self) -> Atom | None:
        """The atom that is the whole polynomial, if there is one."""
        match list(self.terms.items()):
            case [((atom,), 1)]:
                return atom
        return None

    def stride(self, atom: Atom) -> Polynomial:
        """What multiplies the atom."""
        holding = ((term, term.index(atom)) for term in self.terms if atom in term)
        return Polynomial({term[:at] + term[at + 1 :]: self.terms[term] for term, at in holding})

    def without(self, atoms: Iterable[Atom]) -> Polynomial:
        """The terms that have none of these factors."""
        dropped = frozenset(atoms)
        return Polynomial({term: each for term, each in self.terms.items() if dropped.isdisjoint(term)})

    @cached_property
    def is_linear(self) -> bool:
        """Whether each coordinate comes only as a multiple by a uniform stride."""
        others = (atom for atom in self.factors if not atom.is_coordinate)
        return all(single(atom).is_uniform for atom in others) and all(
            sum(atom.is_coordinate for atom in term) <= 1 for term in self.terms
        )

    def evaluate(self, value_of: Callable[[Atom], Any]) -> Any:
        """Takes and gives integers, or arrays of them."""
        total = 0
        for term, product in self.terms.items():
            for atom in term:
                product = product * value_of(atom)
            total = total + product
        return total


@lru_cache(maxsize=1024)
def number(value: int) -> Polynomial:
    return Polynomial({(): value})


@lru_cache(maxsize=1024)
def single(atom: Atom) -> Polynomial:
    return Polynomial({(atom,): 1})


ZERO, ONE = number(0), number(1)

# These agree with C++ for operands that are not negative.
INTEGER_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "/": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
}


def applied(name: str, *operands: Polynomial) -> Polynomial:
    return single(Atom("operator", name, operands))


def _can_expand(left: Polynomial, right: Polynomial) -> bool:
    return (
        len(left.terms) * len(right.terms) <= _MOST_TERMS
        and left.degree + right.degree <= _HIGHEST_DEGREE
        and all(abs(each) <= 1 << 64 for side in (left, right) for each in side.terms.values())
    )


@lru_cache(maxsize=1024)
def combined(symbol: str, left: Polynomial, right: Polynomial) -> Polynomial:
    """The result of a binary operator. Shifts and masks become the arithmetic that they stand for."""
    first, second = left.number, right.number
    if symbol in ("+", "-"):
        return left + right if symbol == "+" else left - right
    if symbol == "*" and _can_expand(left, right):
        return left * right
    if symbol in ("<<", ">>") and second is not None and 0 <= second < 64:
        return combined("*" if symbol == "<<" else "/", left, number(1 << second))
    if symbol == "&" and second is not None and second > 0 and second & second + 1 == 0:
        return combined("%", left, number(second + 1))
    if symbol in (">", ">="):
        return combined(symbol.replace(">", "<"), right, left)
    if symbol in INTEGER_OPERATORS and first is not None and second is not None and first >= 0 < second:
        return number(int(INTEGER_OPERATORS[symbol](first, second)))
    return applied(symbol, left, right)


def negated(condition: Polynomial) -> Polynomial:
    match condition.atom:
        case Atom("operator", "<" | "<=" as symbol, (left, right)):
            return applied("<=" if symbol == "<" else "<", right, left)
        case Atom("operator", "==" | "!=" as symbol, (left, right)):
            return applied("!=" if symbol == "==" else "==", left, right)
        case Atom("operator", "&&" | "||" as symbol, operands):
            return applied("||" if symbol == "&&" else "&&", *map(negated, operands))
    return applied("==", condition, ZERO) if condition.factors else number(condition == ZERO)


def conjuncts(condition: Polynomial) -> tuple[Polynomial, ...]:
    """The parts that must all hold."""
    match condition.atom:
        case Atom("operator", "&&", operands):
            return tuple(part for operand in operands for part in conjuncts(operand))
    return () if condition.number else (condition,)


def upper_bound(guard: Polynomial) -> tuple[Polynomial, Polynomial] | None:
    """The two sides of `varying < uniform`."""
    match guard.atom:
        case Atom("operator", "<" | "<=" as symbol, (left, right)) if right.is_uniform and left.coordinates:
            return left, right + number(symbol == "<=")
    return None


def built_in(variable: str, axis: str) -> Atom:
    if variable == "threadIdx":
        return Atom("thread", f"{variable}.{axis}")
    return Atom("block" if variable == "blockIdx" else "size", f"{variable}.{axis}")


def extent_of(coordinate: Atom) -> Atom:
    return built_in("blockDim" if coordinate.kind == "thread" else "gridDim", coordinate.axis)
