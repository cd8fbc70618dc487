"""What the functions on numbers are made of."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from warplens_rules.interpret.flow import Flow
from warplens_rules.library.table import Call, Run, define
from warplens_rules.model.ir import Node
from warplens_rules.model.types import DOUBLE, FloatType, IntType, StructType, Type
from warplens_rules.values.conversions import computed, convert, spoiled_by, whole_number
from warplens_rules.values.rounding import directed
from warplens_rules.values.value import Value, unknown_from

# One that is given the wrong number of arguments raises TypeError, ValueError or IndexError.
Function: TypeAlias = Callable[[Flow, list[Value], Node], Value]


def operands(call: Call) -> list[Value]:
    values, explicit = [call.m.known(item) for item in call.values()], call.explicit_type()
    return [convert(item, explicit, call.node) for item in values] if explicit else values


def applied(function: Function, call: Call, given: list[Value]) -> Value | None:
    try:
        return spoiled_by(function(call.m, given, call.node), *given)
    except (TypeError, ValueError, IndexError):
        # Half-typed calls have the wrong number of arguments.
        return None


def define_pure(functions: Mapping[str, Function], **traits: bool) -> None:
    def entry(function: Function) -> Run:
        return lambda call: applied(function, call, operands(call))

    define(
        {name: entry(function) for name, function in functions.items()},
        takes=1,
        pure=True,
        **{"overloads": True, **traits},
    )


def components(m: Flow, vector: Value, node: Node) -> list[Value]:
    if not isinstance(vector.type, StructType):
        raise TypeError(f"{vector.type} is no vector")
    memory = m.temporary(vector, node).memory
    assert memory is not None
    return [memory.get(x.offset, x.type) or Value(x.type, None) for x in vector.type.fields.values()]


def vector_of(type_: Type, items: list[Value]) -> Value:
    assert isinstance(type_, StructType)
    if len(items) != len(type_.fields):
        return unknown_from(type_, *items)
    fields = type_.fields.values()
    return Value(type_, {x.offset: convert(item, x.type) for x, item in zip(fields, items, strict=True)})


def then(first: Function, last: Function) -> Function:
    return lambda m, given, node: last(m, [first(m, given, node)], node)


def cast(type_: Type) -> Function:
    return lambda m, given, node: convert(*given, type_)  # type: ignore[call-arg, arg-type]


def taking(type_: Type, function: Function) -> Function:
    """`function`, with parameters of that type."""
    return lambda m, given, node: function(m, [convert(item, type_) for item in given], node)


def of_doubles(apply: Callable[..., Any] | None, result: Type, given: list[Value], mode: str = "rn") -> Value:
    """`apply` sees the values as doubles. With none, the result is not computed."""
    unknown = unknown_from(result, *given)
    wide = [convert(item, DOUBLE).data for item in given]
    if apply is None or any(data is None for data in wide):
        return unknown
    if len(wide) != getattr(apply, "nin", len(wide)):
        raise TypeError("numpy would write to the extra argument")
    data = directed(apply, [np.asarray(data) for data in wide], result, mode)
    data = data if np.ndim(data) else float(data)
    if isinstance(result, IntType):
        return whole_number(Value(DOUBLE, data * 1.0, unknown.taint), result)
    return Value(result, computed(data, result), unknown.taint)


def real(apply: Callable[..., Any] | None, type_: FloatType, result: Type | None = None) -> Function:
    """A function whose parameters are all of `type_`."""
    return taking(type_, lambda m, given, node: of_doubles(apply, result or type_, given))


def least(a: Any, b: Any) -> Any:
    """A NaN counts as missing, and -0 as less than 0."""
    return np.where(a == b, np.where(np.signbit(a), a, b), np.fmin(a, b))


def greatest(a: Any, b: Any) -> Any:
    return -least(-a, -b)


def saturated(x: Any) -> Any:
    return np.where(x > 0, np.minimum(x, 1), 0.0)


def reciprocal(x: Any) -> Any:
    return 1 / x
