"""A normal form for integer terms, in which spelling does not matter and nothing wraps around.

Sums and products are multiplied out into one `sum`, whose label pairs each product with its coefficient.
Shifts and masks are the arithmetic that they stand for, and `>` is `<` turned round.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from operator import attrgetter

from warplens_rules.model.types import FloatType
from warplens_rules.values.terms import COORDINATES, ONE, ZERO, Term, constant, term

_MOST_PRODUCTS, _MOST_FACTORS, _LARGEST_COEFFICIENT = 48, 12, 1 << 64
_BY_AGE = attrgetter("serial")


def products(total: Term) -> dict[tuple[Term, ...], int]:
    if total.op == "sum":
        return dict(total.label)
    return {(total,): 1} if total.number is None else {(): total.number} if total.number else {}


def factors(total: Term) -> tuple[Term, ...]:
    return total.operands if total.op == "sum" else (total,) * (total.number is None)


def _sum(found: Mapping[tuple[Term, ...], int]) -> Term:
    kept = [pair for pair in found.items() if pair[1]]
    match kept:
        case [] | [((), _)]:
            return constant(found.get((), 0))
        case [((only,), 1)]:
            return only
    inside = sorted({factor for product, _ in kept for factor in product}, key=_BY_AGE)
    return term("sum", None, *inside, label=frozenset(kept))


def plus(left: Term, right: Term, sign: int = 1) -> Term:
    found = products(left)
    for product, coefficient in products(right).items():
        found[product] = found.get(product, 0) + sign * coefficient
    return _sum(found)


def minus(left: Term, right: Term) -> Term:
    return plus(left, right, -1)


def times(left: Term, right: Term) -> Term:
    found: Counter[tuple[Term, ...]] = Counter()
    pairs = [(one, other) for one in products(left).items() for other in products(right).items()]
    for (one, first), (other, second) in pairs:
        too_large = len(one + other) > _MOST_FACTORS or abs(first * second) > _LARGEST_COEFFICIENT
        if too_large or len(pairs) > _MOST_PRODUCTS:
            return term("*", None, left, right)
        found[tuple(sorted(one + other, key=_BY_AGE))] += first * second
    return _sum(found)


def in_units(total: Term, unit: int) -> Term | None:
    """The quotient, rounded down. None unless the remainder is a constant."""
    found = products(total)
    is_even = not any(coefficient % unit for product, coefficient in found.items() if product)
    return _sum({product: coefficient // unit for product, coefficient in found.items()}) if is_even else None


def stride(total: Term, factor: Term) -> Term:
    """What multiplies the factor."""
    holding = ((each, each.index(factor), n) for each, n in products(total).items() if factor in each)
    return _sum({each[:at] + each[at + 1 :]: coefficient for each, at, coefficient in holding})


def without(total: Term, dropped: Iterable[Term]) -> Term:
    """The products that have none of these factors."""
    unwanted = frozenset(dropped)
    return _sum({each: n for each, n in products(total).items() if unwanted.isdisjoint(each)})


def origin(total: Term) -> Term:
    """Of a linear term, the value where all coordinates are 0."""
    return without(total, total.coordinates)


def is_linear(total: Term) -> bool:
    """Whether each coordinate comes only as a multiple by a uniform stride."""
    varying = ([each for each in product if not each.is_uniform] for product in products(total))
    return all(not each or (len(each) == 1 and each[0].op in COORDINATES) for each in varying)


def normal(raw: Term) -> Term:
    found: Term | None = vars(raw).get("normal") if raw.operands else raw
    if found is None:
        found = vars(raw)["normal"] = _normalised(raw, *map(normal, raw.operands))
    return found


def _normalised(raw: Term, *operands: Term) -> Term:
    op, left, right = raw.op, operands[0], operands[-1]
    if op in (">", ">="):
        op, operands = op.replace(">", "<"), operands[::-1]
    if isinstance(raw.type, FloatType) or isinstance(left.type, FloatType):
        return term("call", raw.type, *operands, label=raw.label or op) if op[0] in "+-*/<c" else raw
    if op == "cast":
        return left
    amount = right.number
    if op in ("<<", ">>") and amount is not None and 0 <= amount < 64:
        op, right = "*" if op == "<<" else "/", constant(1 << amount)
    elif op == "&" and amount is not None and amount > 0 and amount & amount + 1 == 0:
        op, right = "%", constant(amount + 1)
    if op in ("+", "-", "*"):
        return times(left, right) if op == "*" else plus(left, right, 1 if op == "+" else -1)
    return term(op, None, *((left, right) if op in ("/", "%") else operands), label=raw.label)


def conjuncts(test: Term) -> list[Term]:
    """The parts that must all hold."""
    if test.op == "&&":
        return [part for operand in test.operands for part in conjuncts(operand)]
    return [] if test.number else [test]


def upper_bound(test: Term) -> tuple[Term, Term] | None:
    """The two sides of `varying < uniform`."""
    if test.op in ("<", "<=") and test.operands[0].coordinates and test.operands[1].is_uniform:
        return test.operands[0], plus(test.operands[1], ONE if test.op == "<=" else ZERO)
    return None
