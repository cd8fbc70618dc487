"""The terms that known numbers keep on the host: how each follows from the inputs that were sampled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from warplens_rules.model.types import IntType
from warplens_rules.syntax.c_expression import OPERATORS, quotient
from warplens_rules.values.taint import SAMPLED
from warplens_rules.values.terms import OPPOSITES, Term, applied, constant, term
from warplens_rules.values.value import Value


class InputName(NamedTuple):
    """The label of an input's symbol, which keeps it apart from a kernel's parameter of that name."""

    name: str

    def __str__(self) -> str:
        return self.name


def input_symbol(name: str, type_: IntType) -> Term:
    return term("parameter", type_, label=InputName(name))


def symbols_in(formula: Term) -> dict[str, Term]:
    """Its inputs, parameters and sizes, by name."""
    found = (part for part in formula.parts if part.op in ("parameter", "size"))
    return {str(part.label): part for part in sorted(found, key=lambda each: str(each.label))}


def formula_of(value: Value) -> Term | None:
    """None where the number is unknown, or came from an input in a way that was not followed."""
    if value.data.__class__ is not int or value.memory is not None:
        return None
    return value.term or (None if value.taint & SAMPLED else constant(value.data))


def with_formula(result: Value, op: str, type_: Any, *operands: Value) -> Value:
    """`result` must be a new value."""
    is_whole = result.data.__class__ is int and result.memory is None and isinstance(type_, IntType)
    result.term = applied(op, type_, *map(formula_of, operands)) if is_whole else None
    return result


def without_formula(value: Value) -> Value:
    if value.term is None:
        return value
    bare = value.retyped(value.type)
    bare.term = None
    return bare


_OPERATORS: dict[str, Callable[..., int]] = {
    **OPERATORS,
    "/": quotient,
    "%": lambda left, right: left - quotient(left, right) * right,
    "<<": lambda left, count: left << min(count, 64),
    "min": min,
    "max": max,
    "cast": int,
}


def value_of(formula: Term, inputs: Mapping[str, int], *, wraps: bool = True) -> int | None:
    """None where a symbol has no value, or an operation no result."""

    def fit(number: int, type_: Any) -> int:
        if not (wraps and isinstance(type_, IntType)):
            return number
        return int(((number - type_.lowest) & ((1 << type_.bits) - 1)) + type_.lowest)

    def compute(part: Term) -> int:
        op = part.op
        if not part.operands:
            return inputs[str(part.label)] if part.number is None else part.number
        if op in ("&&", "||"):
            return int((all if op == "&&" else any)(map(compute, part.operands)))
        if op == "?":
            return compute(part.operands[1 if compute(part.operands[0]) else 2])
        operands = [fit(compute(each), part.type) for each in part.operands]
        result = _OPERATORS[op](*operands)
        return int(result) if op in OPPOSITES else fit(result, part.type)

    try:
        return compute(formula)
    except (KeyError, ZeroDivisionError, ValueError):
        return None
