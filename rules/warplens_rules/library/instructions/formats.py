"""The types of PTX, and a register's bits seen as one of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from warplens_rules.model import types
from warplens_rules.model.types import BOOL, VECTORS, Field, FloatType, IntType, StructType, Type, extent
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import as_int64, convert, reinterpret, spoiled_by, wrapped
from warplens_rules.values.value import Value, lanes_value, unknown_from

# By their size in bytes.
UNSIGNED_OF = {1: types.UNSIGNED_CHAR, 2: types.UNSIGNED_SHORT, 4: types.UNSIGNED, 8: types.UNSIGNED_LONG}
SIGNED_OF = {1: types.SIGNED_CHAR, 2: types.SHORT, 4: types.INT, 8: types.LONG}
TYPES: dict[str, Type] = {
    **{f"{letter}{8 * size}": type_ for letter in "bu" for size, type_ in UNSIGNED_OF.items()},
    **{f"s{8 * size}": type_ for size, type_ in SIGNED_OF.items()},
    "b128": VECTORS["ulong2"],
    "pred": BOOL,
    "f16": types.HALF,
    "bf16": types.BFLOAT16,
    "f32": types.FLOAT,
    "f64": types.DOUBLE,
    "f16x2": types.HALF2,
    "bf16x2": types.BFLOAT162,
    "f32x2": VECTORS["float2"],
    "s16x2": VECTORS["short2"],
    "u16x2": VECTORS["ushort2"],
}


@cache
def vector_type(element: Type, count: int) -> StructType:
    """So many elements that are accessed at once, and so are aligned to their whole size."""
    size = extent(element)
    for known in (*VECTORS.values(), types.HALF2, types.BFLOAT162):
        if known.size == known.alignment == size * count and known.fields["x"].type is element:
            return known
    vector = StructType(f"{element.name}[{count}]")
    vector.fields = {str(index): Field(str(index), element, index * size) for index in range(count)}
    vector.size = vector.extent = vector.alignment = size * count
    return vector


def vector(items: Sequence[Value], type_: Type | None = None) -> Value:
    size = extent(items[0].type)
    whole = type_ or vector_type(items[0].type, len(items))
    return Value(whole, {index * size: item for index, item in enumerate(items)})


def element_type(type_: Type) -> Type:
    return next(iter(type_.fields.values())).type if isinstance(type_, StructType) else type_


def unpacked(value: Value, part: Type) -> list[Value]:
    """The value's bits in pieces of that type, the lowest first."""
    size, whole = extent(part), extent(value.type)
    if isinstance(value.type, StructType):
        own = element_type(value.type)
        held = value.data if value.data.__class__ is dict else {}
        rest = value.fill if held and value.fill else value
        items = [held.get(at) or unknown_from(own, rest) for at in range(0, whole, extent(own))]
        if (step := size // extent(own)) > 1:
            return [packed(items[at : at + step], part) for at in range(0, len(items), step)]
        return [piece for item in items for piece in unpacked(item, part)]
    if size >= whole:
        return [as_type(value, part)]
    bits = as_type(value, UNSIGNED_OF[whole])
    shifted = (binary(">>", bits, Value(types.INT, 8 * at)) if at else bits for at in range(0, whole, size))
    return [spoiled_by(as_type(item, part), value) for item in shifted]


def packed(parts: Sequence[Value], type_: Type) -> Value:
    """The reverse of `unpacked`."""
    size = extent(parts[0].type)
    if isinstance(type_, StructType):
        return vector(unpacked(vector(parts), element_type(type_)), type_)
    word = UNSIGNED_OF[max(extent(type_), 4)]
    total = convert(as_type(parts[0], UNSIGNED_OF[size]), word)
    for index, part in enumerate(parts[1:], 1):
        bits = convert(as_type(part, UNSIGNED_OF[size]), word)
        total = binary("|", total, binary("<<", bits, Value(types.INT, 8 * size * index)))
    return spoiled_by(as_type(total, type_), *parts)


def as_type(value: Value, type_: Type) -> Value:
    """The same bits. Those that a narrower type has no room for are dropped."""
    source = value.type
    if source is type_:
        return value
    if source.__class__ is IntType is type_.__class__ or type_ is BOOL:
        return convert(value, type_)
    if value.data is None and (source.size != type_.size or source.is_aggregate or type_.is_aggregate):
        return value.retyped(type_) if value.term is None else unknown_from(type_, value)
    if isinstance(type_, StructType):
        bits = value if source.size == type_.size else as_type(value, UNSIGNED_OF[extent(type_)])
        return vector(unpacked(bits, element_type(type_)), type_)
    if isinstance(source, StructType):
        return unpacked(value, type_)[0]
    if not isinstance(source, FloatType) and not isinstance(type_, FloatType):
        return convert(value, type_)
    if source.size != type_.size:
        value = convert(as_type(value, UNSIGNED_OF[extent(source)]), UNSIGNED_OF[extent(type_)])
    return reinterpret(value, type_)


def of_integers(result: Type, apply: Callable[..., Any], *given: Value) -> Value:
    """`apply` sees int64 arrays, in which an unsigned number of 64 bits stands as its two's complement."""
    assert isinstance(result, IntType)
    taint = 0
    for item in given:
        if item.data is None or item.memory is not None:
            return unknown_from(result, *given)
        taint |= item.taint
    data = apply(*(np.asarray(as_int64(item.data), np.int64) for item in given))
    data = data.astype(np.int64, copy=False) if np.ndim(data) else int(data)
    return lanes_value(result, wrapped(data, result), taint)
