"""What the functions on numbers are made of."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from warplens_rules.library.table import Call, define
from warplens_rules.model.types import DOUBLE, IntType, StructType, Type, extent
from warplens_rules.values.conversions import computed, convert, spoiled_by, whole_number
from warplens_rules.values.memory import Memory
from warplens_rules.values.rounding import directed
from warplens_rules.values.value import Value, unknown_from

# It takes values. Given the wrong number of them, it raises TypeError, ValueError or IndexError.
Function: TypeAlias = Callable[..., Value]


def operands(call: Call) -> list[Value]:
    values, explicit = [call.m.known(item) for item in call.values()], call.explicit_type()
    return [convert(item, explicit, call.node) for item in values] if explicit else values


def _apply(function: Function, call: Call) -> Value | None:
    given = operands(call)
    try:
        return spoiled_by(function(*given), *given)
    except (TypeError, ValueError, IndexError):
        # Half-typed calls have the wrong number of arguments.
        return None


def define_pure(functions: Mapping[str, Function], generic: bool = False, overloads: bool = True) -> None:
    entries = {name: partial(_apply, function) for name, function in functions.items()}
    define(entries, takes=1, pure=True, generic=generic, overloads=overloads)


def part_of(vector: Value, offset: int, type_: Type) -> Value:
    memory = Memory("a vector", "local", vector.type.size, vector.type, None)
    memory.put(0, vector, extent(vector.type))
    return memory.get(offset, type_) or Value(type_, None)


def components(vector: Value) -> list[Value]:
    if not isinstance(vector.type, StructType):
        raise TypeError(f"{vector.type} is no vector")
    return [part_of(vector, field.offset, field.type) for field in vector.type.fields.values()]


def vector_of(type_: Type, *items: Value) -> Value:
    assert isinstance(type_, StructType)
    if len(items) != len(type_.fields):
        return unknown_from(type_, *items)
    fields = type_.fields.values()
    return Value(type_, {x.offset: convert(item, x.type) for x, item in zip(fields, items, strict=True)})


def taking(type_: Type, function: Function) -> Function:
    """`function`, with parameters of that type."""
    return lambda *given: function(*(convert(item, type_) for item in given))


def of_doubles(
    apply: Callable[..., Any] | None, result: Type, given: Sequence[Value], mode: str = "rn"
) -> Value:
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


def real(
    apply: Callable[..., Any] | None, type_: Type, result: Type | None = None, mode: str = "rn"
) -> Function:
    """A function whose parameters are all of `type_`."""
    return taking(type_, lambda *given: of_doubles(apply, result or type_, given, mode))


def least(a: Any, b: Any) -> Any:
    """A NaN counts as missing, and -0 as less than 0."""
    return np.where(a == b, np.where(np.signbit(a), a, b), np.fmin(a, b))


def greatest(a: Any, b: Any) -> Any:
    return -least(-a, -b)


def saturated(x: Any) -> Any:
    return np.where(x > 0, np.minimum(x, 1), 0.0)
