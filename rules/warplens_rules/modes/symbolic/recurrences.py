"""Closed forms for what a loop does to its variables."""

from __future__ import annotations

from collections.abc import Mapping

from warplens_rules.model.types import LONG, IntType
from warplens_rules.values.formulas import value_of
from warplens_rules.values.sums import conjuncts, minus, normal, products
from warplens_rules.values.terms import ZERO, Term, constant, substitution, term

_LONGEST_PERIOD = 8


def added(after: Term, before: Term, type_: IntType) -> Term | None:
    """What a chain of sums adds, where none of them is narrower than the variable."""
    if after is before:
        return ZERO
    if (
        after.op not in ("+", "-", "cast")
        or not isinstance(after.type, IntType)
        or after.type.size < type_.size
    ):
        return None
    if after.op == "cast":
        return added(after.operands[0], before, type_)
    left, right = after.operands[::-1] if after.op == "+" and after.operands[1] is before else after.operands
    earlier = added(left, before, type_)
    return earlier and term(after.op, type_, earlier, right)


def shifted(after: Term, before: Term, type_: IntType, goes_on: Term) -> Term | None:
    """Of a variable that each round multiplies or divides by a power of two."""
    if after.type is not type_ or after.op not in ("<<", ">>", "*", "/"):
        return None
    left, right = after.operands[::-1] if after.op == "*" and after.operands[1] is before else after.operands
    amount, (start, round_) = right.number, before.operands
    is_shift = after.op in ("<<", ">>")
    if left is not before or not amount or amount < 0 or (not is_shift and amount & amount - 1):
        return None
    if after.op in ("<<", "*") and before in goes_on.parts and not _has_limit(before, goes_on):
        # The loop may be meant to end when the bits have been shifted out.
        return None
    count = term("*", None, round_, constant(amount if is_shift else amount.bit_length() - 1))
    if after.op != "/" or not type_.signed:
        return term("<<" if after.op in ("<<", "*") else ">>", type_, start, count)
    towards_zero = term("-", None, ZERO, term(">>", LONG, term("-", None, ZERO, start), count))
    return term("?", None, term("<", None, start, ZERO), towards_zero, term(">>", type_, start, count))


def _has_limit(counter: Term, goes_on: Term) -> bool:
    tests = (each for each in conjuncts(goes_on) if each.op in ("<", "<=", ">", ">="))
    return any(counter in each.operands[each.op[0] == ">"].parts for each in tests)


def periodic(before: Term, afters: Mapping[Term, Term]) -> Term | None:
    """Of a variable that runs through a few constants, as the index of a double buffer does."""
    involved = [before]
    for each in involved:
        if each not in afters or each.operands[0].number is None:
            return None
        involved += [x for x in afters[each].parts if x.op == "carried" and x not in involved]
    first = state = {each: each.operands[0] for each in involved}
    values = []
    for _ in range(_LONGEST_PERIOD):
        values.append(state[before])
        replaced = substitution(state)
        numbers = {each: value_of(replaced(afters[each]), {}) for each in involved}
        state = {each: constant(number) for each, number in numbers.items() if number is not None}
        if len(state) < len(involved):
            return None
        if all(state[each].number == first[each].number for each in involved):
            place, found = term("%", None, before.operands[1], constant(len(values))), values[0]
            for index, value in enumerate(values[1:], 1):
                found = term("?", None, term("==", None, place, constant(index)), value, found)
            return found
    return None


def count_of(goes_on: Term, round_: Term) -> int | None:
    """The number of whole rounds, where constants decide it."""
    if goes_on.op not in ("<", "<=", ">", ">=", "!=") or goes_on.coordinates != {round_}:
        return None
    distance = products(minus(*map(normal, goes_on.operands)))
    if not distance.get((round_,)) or distance.keys() - {(), (round_,)}:
        return None
    near = max(-distance.get((), 0) // distance[round_,], 0)

    def holds(number: int) -> int | None:
        known = {round_.label: number}
        sides = [term("cast", goes_on.type, each) for each in goes_on.operands]
        is_plain = all(value_of(x, known) == value_of(x, known, wraps=False) for x in sides)
        return value_of(goes_on, known) if is_plain else None

    if holds(0) != 1:
        return 0 if holds(0) == 0 else None
    return next((n for n in (near, near + 1) if n and holds(n - 1) == 1 and holds(n) == 0), None)
