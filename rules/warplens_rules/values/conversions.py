"""C++ conversions between scalar types, reinterpretation of bits, and the merging of lanes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from warplens_rules.model.formats.small_floats import nearest_small_float, small_float_bits, small_floats
from warplens_rules.model.ir import Node, Number, Variable
from warplens_rules.model.types import (
    BFLOAT16,
    BOOL,
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    LONG,
    NO_RANK,
    SHORT,
    SMALL_FLOATS,
    UNSIGNED,
    FloatType,
    IntType,
    PointerType,
    Type,
    extent,
)
from warplens_rules.values.formulas import with_formula, without_formula
from warplens_rules.values.rounding import MODES, fitted, fitted_integer
from warplens_rules.values.taint import POSITION
from warplens_rules.values.terms import applied
from warplens_rules.values.value import (
    NULL_OFFSET,
    ZERO,
    Array,
    Garbage,
    Mask,
    Value,
    Wrap,
    both,
    bounds,
    derived,
    either,
    lanes_value,
    unknown_from,
    without,
)

_STORAGE: dict[Type, Any] = {HALF: np.float16, BFLOAT16: np.float32, FLOAT: np.float32, DOUBLE: np.float64}
_STORAGE |= dict.fromkeys(SMALL_FLOATS, np.float32)
# The one NaN that a GPU computes in each type narrower than `double`: all bits but the sign.
_NANS: dict[Type, Any] = {
    HALF: np.uint16(0x7FFF).view(np.float16),
    BFLOAT16: np.uint32(0x7FFF0000).view(np.float32),
    FLOAT: np.uint32(0x7FFFFFFF).view(np.float32),
    **dict.fromkeys(SMALL_FLOATS, np.uint32(0x7FE00000).view(np.float32)),
}
_DOUBLE_DIGITS = 52


def as_int64(data: Any) -> Any:
    """numpy takes no Python int above 2^63, so those stand as their two's complement, as in arrays."""
    return data - (1 << 64) if data.__class__ is int and data >> 63 > 0 else data


def wrapped(data: Any, type_: IntType) -> Any:
    if type_.bits == 64 and data.__class__ is Array:
        return data
    return ((data - type_.lowest) & ((1 << type_.bits) - 1)) + type_.lowest


def integer(
    type_: IntType, data: Any, taint: int, exact: Any, node: Node | None, cause: Wrap | None
) -> Value:
    """`data` brought into the range of `type_`, remembering `exact` where that is not what remains."""
    fitted = wrapped(data, type_)
    result = lanes_value(type_, fitted, taint)
    # Bytes and explicit casts to narrow types are mostly meant to wrap.
    if (
        node is not None
        and exact is not None
        and (type_.size >= 4 or (type_ is SHORT and isinstance(node, Variable)))
    ):
        differs = exact != fitted if fitted.__class__ is int else as_int64(exact) != fitted
        if differs.any() if differs.__class__ is Array else differs:
            result.wrap = Wrap(exact, cause.node, cause.type) if cause else Wrap(exact, node, type_)
    return result


def rounded(data: Any, type_: Type) -> Any:
    """A float, or an array of floats, as `type_` holds it. None for formats that are not modelled."""
    storage = _STORAGE.get(type_)
    if storage is None:
        return None
    if type_ is BFLOAT16:
        nearest = fitted(np.asarray(data, np.float64), type_)
        data = nearest if data.__class__ is Array else float(nearest)
    elif type_.size == 1:
        nearest = small_floats(SMALL_FLOATS[type_])[nearest_small_float(data, SMALL_FLOATS[type_])]
        data = nearest if data.__class__ is Array else float(nearest)
    if data.__class__ is Array:
        return data.astype(storage, copy=False)
    return float(data) if type_ is DOUBLE else float(storage(data))


def computed(data: Any, type_: Type) -> Any:
    """The result of an operation on floats, which keeps neither the sign nor the payload of a NaN."""
    data = rounded(data, type_)
    if data.__class__ is not Array:
        return data if data == data or type_ is DOUBLE else float(_NANS[type_])
    if type_ is DOUBLE or not (missing := np.isnan(data)).any():
        return data
    return np.where(missing, _NANS[type_], data)


def spoiled_by(result: Value, *operands: Value) -> Value:
    """A result is garbage in the lanes where an operand is, also if the other lanes' values are known."""
    for operand in operands:
        if operand.garbage is not None and result.data is not None:
            result = result.retyped(result.type)
            result.garbage = unknown_from(result.type, *operands).garbage
            break
    return result


def truth(value: Value) -> Any:
    """True, False, a boolean array, or None when unknown."""
    data = value.data
    if value.memory is None:
        if data.__class__ is int:
            return data != 0
    elif value.type.__class__ is PointerType or (value.type.__class__ is IntType and data is not None):
        if value.memory.may_be_null:
            return None
        return data > NULL_OFFSET // 2 if data.__class__ is Array and value.low < NULL_OFFSET // 2 else True
    if data.__class__ is Array:
        return data if data.dtype == np.bool_ else data != 0
    if data is None or data.__class__ is dict:
        return None
    return bool(data) if isinstance(data, (int, float)) else True


def boolean(holds: Any, *operands: Value) -> Value:
    if holds is None:
        return unknown_from(BOOL, *operands)
    result = Value(BOOL, holds.astype(np.int64) if holds.__class__ is Array else int(holds))
    result.high = 1
    for operand in operands:
        result.taint |= operand.taint
    if len(operands) == 1:
        result.garbage = operands[0].garbage
    return result


def convert(value: Value, type_: Type, node: Node | None = None) -> Value:
    """The implicit or explicit conversion of a scalar. `node` is blamed if the value does not fit."""
    if value.type is type_:
        return value
    data, kind = value.data, type_.__class__
    if value.term and data is not None:
        return _with_its_formula(convert(without_formula(value), type_, node), value)
    if type_ is BOOL:
        result = boolean(truth(value), value)
        result.origin = value.origin
        return derived(result, "!=", value.type, value, ZERO) if value.term else result
    if data is None:
        return _cast(value, type_) if value.term else value.retyped(type_)
    source = value.type
    if kind is PointerType:
        return (
            value.retyped(type_)
            if value.memory or not isinstance(data, (int, Array))
            else _to_pointer(value, type_)
        )
    if not isinstance(data, (int, float, Array)):
        return unknown_from(type_, value)
    if isinstance(type_, IntType):
        if source.__class__ is FloatType:
            result = whole_number(value, type_)
        else:
            low, high = bounds(value)
            if value.memory is not None and low < NULL_OFFSET // 2:
                return unknown_from(type_, value)
            if type_.lowest <= low and high <= type_.highest:
                return value.retyped(type_)
            cause = value.wrap
            blamed = None if _is_bit_pattern(value, node) else node
            result = integer(type_, data, value.taint, cause.exact if cause else data, blamed, cause)
            result.memory = value.memory
    elif kind is FloatType and type_ in _STORAGE and value.memory is None:
        if source.__class__ is FloatType:
            keeps_nan = DOUBLE in (source, type_) or (source is BFLOAT16 and type_ is FLOAT)
            result = Value(type_, (rounded if keeps_nan else computed)(data, type_), value.taint)
        elif type_.size in (2, 4) and max(map(abs, bounds(value))) >> _DOUBLE_DIGITS:
            result = rounded_by(value, type_, "rn")
        else:
            result = Value(type_, rounded(exact_integers(value), type_), value.taint)
    else:
        return unknown_from(type_, value)
    result.origin, result.garbage = value.origin, value.garbage
    return result


def _with_its_formula(result: Value, value: Value) -> Value:
    type_, source = result.type, value.type
    if type_ is BOOL:
        return with_formula(result, "!=", source, value, ZERO)
    is_whole = isinstance(source, IntType) and isinstance(type_, IntType)
    if is_whole and type_.lowest <= source.lowest and source.highest <= type_.highest:  # type: ignore[attr-defined]
        result.term = value.term
        return result
    return with_formula(result, "cast", type_, value)


def _cast(value: Value, type_: Type) -> Value:
    result, source = value.retyped(type_), value.type
    if isinstance(source, IntType) and isinstance(type_, IntType):
        changes = source.lowest < type_.lowest or source.highest > type_.highest
    else:
        changes = type_.rank != NO_RANK
    return derived(result, "cast", type_, value) if changes else result


def exact_integers(value: Value) -> Any:
    return (
        value.data.view(np.uint64) if value.data.__class__ is Array and value.high >> 63 > 0 else value.data
    )


def rounded_by(value: Value, type_: Type, mode: str) -> Value:
    """A conversion from or to a float, in one of the four rounding modes."""
    if not isinstance(value.data, (int, float, Array)) or value.memory is not None:
        return unknown_from(type_, value)
    if isinstance(type_, IntType):
        return whole_number(value, type_, mode)
    if isinstance(value.type, IntType):
        data = fitted_integer(exact_integers(value), type_, mode)
    else:
        data = fitted(np.asarray(value.data, np.float64), type_, mode)
    return Value(type_, computed(data if np.ndim(data) else float(data), type_), value.taint)


def _is_bit_pattern(value: Value, node: Node | None) -> bool:
    """An `unsigned` that is no index and no product, such as a mask, is meant to go into an `int`."""
    if value.type is not UNSIGNED or value.wrap or value.taint & POSITION or node is None:
        return False
    return isinstance(value.origin, Number) or "*" not in node.text


def _to_pointer(value: Value, type_: Type) -> Value:
    null = value.data.__class__ is int and value.data == 0
    return Value(type_, 0 if null else None, value.taint)


def whole_number(value: Value, type_: IntType, mode: str = "rz") -> Value:
    """The GPU saturates: from `float` and `double` in at least 32 bits, whose lower ones it then keeps."""
    source, data = value.type, value.data
    through = type_ if type_.size >= 4 or source.size == 2 else INT if type_.signed else UNSIGNED
    low, high = through.lowest, through.highest
    for_nan = 1 << through.bits - 1 if 8 in (source.size, type_.size) else 0
    if data.__class__ is not Array:
        whole = for_nan if math.isnan(data) else min(int(MODES[mode](min(max(data, low), high + 1.0))), high)
        return Value(type_, wrapped(whole, type_), value.taint)
    data = MODES[mode](data.astype(np.float64))
    inside = np.clip(data, low, math.nextafter(high + 1, 0)).astype(np.int64 if type_.signed else np.uint64)
    inside = np.where(data >= high + 1.0, as_int64(high), inside.view(np.int64))
    return lanes_value(
        type_, wrapped(np.where(np.isnan(data), as_int64(for_nan), inside), type_), value.taint
    )


def _stored(data: Any, type_: Type) -> Any:
    """A float in its own format. A cast would set a bit of some NaNs, which may be other data on a ride."""
    storage = np.dtype(_STORAGE[type_])
    if data.__class__ is Array or data == data or type_ is DOUBLE:
        return np.asarray(data, storage)
    wide, digits, sign = (
        int(np.float64(data).view(np.uint64)),
        np.finfo(storage).nmant,
        8 * storage.itemsize - 1,
    )
    bits = wide >> 63 << sign | (wide >> _DOUBLE_DIGITS - digits) % (1 << sign)
    return np.asarray(bits, f"u{storage.itemsize}").view(storage)


def _widened(stored: Any) -> float:
    """The reverse of `_stored`."""
    if stored == stored or stored.itemsize == 8:
        return float(stored)
    bits, digits = int(stored.view(f"u{stored.itemsize}")), np.finfo(stored.dtype).nmant
    wide = (
        bits >> 8 * stored.itemsize - 1 << 63
        | (-1 << digits | bits) % (1 << 11 + digits) << _DOUBLE_DIGITS - digits
    )
    return float(np.uint64(wide).view(np.float64))


def to_bits(value: Value) -> Any:
    """The value's bytes as a little-endian unsigned number, or None."""
    data, type_ = value.data, value.type
    if value.memory is not None or not isinstance(data, (int, float, Array)) or type_.size is None:
        return None
    if type_.__class__ is not FloatType:
        return data if type_.size == 8 else value.data & ((1 << 8 * type_.size) - 1)
    if type_ not in _STORAGE:
        return None
    if type_.size == 1:
        bits = small_float_bits(data, SMALL_FLOATS[type_])
        return bits if data.__class__ is Array else int(bits)
    stored = _stored(data, type_)
    bits = stored.view(f"u{stored.itemsize}")
    bits = bits >> 16 if type_ is BFLOAT16 else bits
    return bits.astype(np.int64) if data.__class__ is Array else int(bits)


def from_bits(bits: Any, type_: Type, taint: int = 0) -> Value:
    if isinstance(type_, IntType) and bits is not None:
        return lanes_value(type_, wrapped(bits, type_), taint)
    if type_.__class__ is PointerType and bits.__class__ is int and bits == 0:
        return Value(type_, 0, taint)
    if bits is None or type_ not in _STORAGE:
        return Value(type_, None, taint)
    if type_.size == 1:
        data = small_floats(SMALL_FLOATS[type_])[bits & 0xFF]
        return Value(type_, data if bits.__class__ is Array else _widened(data), taint)
    storage = np.dtype(_STORAGE[type_])
    whole = np.asarray(as_int64(bits << 16 if type_ is BFLOAT16 else bits), np.int64)
    data = whole.astype(f"u{storage.itemsize}").view(storage)
    return Value(type_, data if bits.__class__ is Array else _widened(data), taint)


def reinterpret(value: Value, type_: Type) -> Value:
    """The same bytes read as another scalar type of the same size."""
    if value.data is None or value.memory is not None or not isinstance(value.data, (int, float, Array)):
        result = value.retyped(type_)
        if value.term and value.memory is None:
            result.term = applied("call", type_, value.term, label=f"bit_cast<{type_.name}>")
        return result
    return spoiled_by(from_bits(to_bits(value), type_, value.taint), value)


def same(first: Value, second: Value) -> bool:
    if first is second:
        return True
    one, other = first.data, second.data
    if first.memory is not second.memory or one is None:
        return False
    if one is other or not isinstance(one, (int, float)) or not isinstance(other, (int, float)):
        return one is other
    return one == other and (one != 0 or math.copysign(1, one) == math.copysign(1, other))


def join(first: Value, second: Value, taint: int) -> Value:
    """One of two values, where nobody knows which."""
    if same(first, second):
        return first
    result = Value(first.type, None, first.taint | second.taint | taint)
    if first.memory is second.memory:
        result.memory = first.memory
    return result


def _padded(aggregate: Value, other: dict[int, Value]) -> Any:
    """Adds the scalars that only `other` has. Where the aggregate is uninitialised, any value will do."""
    own, fill = aggregate.data, aggregate.fill
    missing = {at: item for at, item in other.items() if at not in own}
    if not missing:
        return own
    held = {byte for at, item in own.items() for byte in range(at, at + extent(item.type))}
    if any(not held.isdisjoint(range(at, at + extent(item.type))) for at, item in missing.items()):
        return own
    if fill is None:
        return missing | own
    bits = None if fill.data is None else 0
    return {at: from_bits(bits, item.type, fill.taint) for at, item in missing.items()} | own


def _cut_alike(one: dict[int, Value], two: dict[int, Value]) -> bool:
    return one.keys() == two.keys() and all(item.type.size == two[at].type.size for at, item in one.items())


def _selected_garbage(mask: Mask, taken: Value, other: Value, fact: Any) -> Garbage | None:
    lanes = either(
        both(mask, taken.garbage.lanes) if taken.garbage else False,
        without(other.garbage.lanes, mask) if other.garbage else False,
    )
    return None if lanes is False else Garbage(lanes, fact)


def select(mask: Mask, taken: Value, other: Value, taint: int) -> Value:
    """`taken` in the lanes of `mask`, `other` elsewhere. `taint` is that of the condition."""
    if mask is True or (taken.garbage is other.garbage and same(taken, other)):
        return taken
    if mask is False:
        return other
    type_, one, two = taken.type, taken.data, other.data
    taint |= taken.taint | other.taint
    if one.__class__ is dict and two.__class__ is dict:
        one, two = _padded(taken, two), _padded(other, one)
    if one.__class__ is dict and two.__class__ is dict and _cut_alike(one, two):
        result = Value(type_, {at: select(mask, item, two[at], taint) for at, item in one.items()}, taint)
        result.fill = taken.fill and other.fill and select(mask, taken.fill, other.fill, taint)
        return result
    if (
        type_ is not other.type
        and type_.size == other.type.size
        and NO_RANK not in (type_.rank, other.type.rank)
    ):
        # Members of a union.
        other = reinterpret(other, type_)
        two = other.data
    memory = taken.memory or other.memory
    if taken.memory is not other.memory:
        if other.memory is None and two.__class__ is int and two == 0:
            two, other = NULL_OFFSET, Value(LONG, NULL_OFFSET)
        elif taken.memory is None and one.__class__ is int and one == 0:
            one, taken = NULL_OFFSET, Value(LONG, NULL_OFFSET)
        else:
            memory = one = None
    if not isinstance(one, (int, float, Array)) or not isinstance(two, (int, float, Array)):
        result = unknown_from(type_, taken, other)
        result.sources = (mask, *result.sources)
        result.taint, result.memory = taint, memory
        result.garbage = result.garbage and _selected_garbage(mask, taken, other, result.garbage.fact)
        return result
    garbage = taken.garbage or other.garbage
    garbage = garbage and _selected_garbage(mask, taken, other, garbage.fact)
    if type_.__class__ is FloatType:
        result = Value(type_, np.where(mask, _stored(one, type_), _stored(two, type_)), taint)
        result.garbage = garbage
        return result
    result = Value(type_, np.where(mask, as_int64(one), as_int64(two)), taint)
    (low, high), (other_low, other_high) = bounds(taken), bounds(other)
    result.low, result.high, result.memory = min(low, other_low), max(high, other_high), memory
    result.garbage = garbage
    cause = taken.wrap or other.wrap
    if cause is not None:
        exact = [as_int64(wrapped(v.wrap.exact, LONG) if v.wrap else v.data) for v in (taken, other)]
        result.wrap = Wrap(np.where(mask, *exact), cause.node, cause.type)
    return result
