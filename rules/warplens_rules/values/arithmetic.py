"""C++ operators on scalars and pointers: promotion, wrap-around and truncating division."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from warplens_rules.model.ir import Node
from warplens_rules.model.types import (
    BOOL,
    INT,
    LONG,
    LONG_LONG,
    NO_RANK,
    UNKNOWN,
    UNSIGNED_LONG_LONG,
    VOID,
    FloatType,
    IntType,
    PointerType,
    Type,
    extent,
)
from warplens_rules.values.conversions import (
    as_int64,
    boolean,
    computed,
    convert,
    integer,
    spoiled_by,
    truth,
    wrapped,
)
from warplens_rules.values.formulas import with_formula, without_formula
from warplens_rules.values.taint import UNMODELLED
from warplens_rules.values.terms import applied, constant, negated
from warplens_rules.values.value import (
    NULL_OFFSET,
    Array,
    Value,
    Wrap,
    bounds,
    derived,
    lanes_value,
    symbolic,
    term_of,
    unknown_from,
)

Operator = Callable[[Any, Any], Any]
COMPARISONS: dict[str, Operator] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_RING: dict[str, Operator] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE: dict[str, Operator] = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
# Those that Python and C++ agree on for positive operands.
_NATURAL: dict[str, Operator] = {**_RING, **_BITWISE, "/": operator.floordiv, "%": operator.mod}
_INT64_LIMIT = 1 << 63
_INT_MAX = INT.highest
_LONG_LONGS = (LONG_LONG, UNSIGNED_LONG_LONG)
# Any allocation may start at a multiple of this, so code that aligns an address has to work there too.
_ALIGNMENT = 1024


def promoted(type_: Type) -> Type:
    return INT if isinstance(type_, IntType) and type_.size < 4 else type_


def common_type(left: Type, right: Type) -> Type:
    """The usual arithmetic conversions; UNKNOWN unless both are numbers."""
    type_ = left if left.rank >= right.rank else right
    if type_.rank == INT.rank:
        return type_ if type_ is INT else promoted(type_)
    if type_.__class__ is IntType and (left in _LONG_LONGS or right in _LONG_LONGS):
        return _LONG_LONGS[not type_.signed]
    return UNKNOWN if type_.rank == NO_RANK else type_


def binary(symbol: str, left: Value, right: Value, node: Node | None = None) -> Value:
    type_, one, two = left.type, left.data, right.data
    if (left.term or right.term) and one is not None and two is not None:
        result = binary(symbol, without_formula(left), without_formula(right), node)
        type_ = common_type(type_, right.type) if symbol in COMPARISONS else result.type
        return with_formula(result, symbol, type_, left, right)
    if (
        one.__class__ is int is two.__class__
        and type_.__class__ is IntType is right.type.__class__
        and 0 <= one <= _INT_MAX
        and 0 <= two <= _INT_MAX
        and not (left.wrap or right.wrap or left.memory or right.memory)
    ):
        # Most operations are on small numbers that all lanes share, which no conversion changes.
        if compare := COMPARISONS.get(symbol):
            return Value(BOOL, int(compare(one, two)), left.taint | right.taint)
        apply = _NATURAL.get(symbol) if two else _RING.get(symbol)
        if apply and 0 <= (data := apply(one, two)) <= _INT_MAX:
            type_ = INT if type_ is INT is right.type else common_type(type_, right.type)
            return Value(type_, data, left.taint | right.taint)
    if type_ is not INT or right.type is not INT:
        if type_.__class__ is PointerType or right.type.__class__ is PointerType:
            return _pointer_operation(symbol, left, right)
        if (left.memory or right.memory) and not _follows_from_offsets(symbol, left, right):
            only: Any = None if left.memory and right.memory else left.memory or right.memory
            if only is not None and only.address is not None:
                return binary(symbol, _in_window(left), _in_window(right), node)
            return unknown_from(
                BOOL if symbol in COMPARISONS else common_type(type_, right.type), left, right
            )
        if symbol in ("<<", ">>"):
            return _shift(symbol, left, right, node)
        if type_ is not right.type or type_.__class__ is not FloatType:
            type_ = common_type(type_, right.type)
        if one is not None and two is not None:
            left = left if left.type is type_ else _operand(left, type_, node)
            right = right if right.type is type_ else _operand(right, type_, node)
    one, two = left.data, right.data
    if one is None or two is None:
        result = unknown_from(BOOL if symbol in COMPARISONS else type_, left, right)
        if symbol in ("+", "-"):
            result.memory = left.memory
        return derived(result, symbol, type_, left, right) if left.term or right.term else result
    if symbol in COMPARISONS:
        return _compare(symbol, left, right)
    if not isinstance(type_, IntType):
        return _float_operation(symbol, left, right)
    ring = _RING.get(symbol)
    if ring is not None:
        result = _ring_operation(symbol, ring, left, right, type_, node)
    elif symbol in _BITWISE:
        result = _bitwise(symbol, left, right, type_)
    elif symbol in ("/", "%"):
        result = _divide(symbol, left, right, type_)
        if left.wrap is not None and type_.signed and symbol == "/" and two.__class__ is int and two > 0:
            exact = np.where(left.wrap.exact > type_.highest, left.wrap.exact // two, result.data)
            result.wrap = left.wrap._replace(exact=exact if exact.ndim else int(exact))
        return result
    else:
        return _shift(symbol, left, right, node)
    # An address held in an integer stays one through offsets and rounding up.
    if left.memory is not right.memory and (
        symbol in ("+", "-") or (symbol == "&" and bounds(right)[1] >> 30)
    ):
        result.memory = left.memory or right.memory
    return result


def _in_window(value: Value) -> Value:
    """An address in shared memory as a plain number."""
    if value.memory is None:
        return value
    return lanes_value(value.type, value.data + value.memory.address, value.taint)


def _follows_from_offsets(symbol: str, left: Value, right: Value) -> bool:
    """Of an address held in an integer, only the offset into its allocation is known."""
    if left.data is None or right.data is None:
        return True
    if left.memory and right.memory:
        return left.memory is right.memory and (symbol == "-" or symbol in COMPARISONS)
    if symbol == "+" or (symbol == "-" and left.memory):
        return True
    low, high = bounds(right if left.memory else left)
    if symbol == "%" and left.memory:
        return low == high > 0 and _ALIGNMENT % low == 0
    return symbol == "&" and (0 <= low <= high < _ALIGNMENT or bool(high >> 30))


def _operand(value: Value, type_: Type, node: Node | None) -> Value:
    """Skips the copy for an integer that already fits, as most do. Its type is then not to be relied on."""
    if isinstance(type_, IntType) and value.type.__class__ is IntType:
        data = value.data
        if data.__class__ is int and type_.lowest <= data <= type_.highest:
            return value
        if data.__class__ is Array and type_.lowest <= value.low and value.high <= type_.highest:
            return value
    return convert(value, type_, node)


def _ring_operation(
    symbol: str, apply: Operator, left: Value, right: Value, type_: IntType, node: Node | None
) -> Value:
    one, two, taint = left.data, right.data, left.taint | right.taint
    cause = left.wrap or right.wrap
    if one.__class__ is int and two.__class__ is int:
        low = high = data = apply(one, two)
    else:
        a, b = (one, one) if one.__class__ is int else (left.low, left.high)
        c, d = (two, two) if two.__class__ is int else (right.low, right.high)
        if symbol != "*":
            low, high = (a + c, b + d) if symbol == "+" else (a - d, b - c)
        elif a >= 0 <= c:
            low, high = a * c, b * d
        else:
            corners = (a * c, a * d, b * c, b * d)
            low, high = min(corners), max(corners)
        data = apply(one, two) if b < _INT64_LIMIT > d else apply(as_int64(one), as_int64(two))
    if cause is None and type_.lowest <= low and high <= type_.highest:
        result = Value(type_, data, taint)
        if data.__class__ is Array:
            result.low, result.high = low, high
        return result
    exact = data
    if cause is not None:
        exact = apply(*(wrapped(v.wrap.exact if v.wrap else v.data, LONG) for v in (left, right)))
    return integer(type_, data, taint, exact, node, cause)


def _unsigned64(value: Value) -> Any:
    return value.data.view(np.uint64) if value.data.__class__ is Array else np.uint64(value.data)


def _compare(symbol: str, left: Value, right: Value) -> Value:
    apply, one, two = COMPARISONS[symbol], left.data, right.data
    if one.__class__ is not Array and two.__class__ is not Array:
        if not isinstance(one, (int, float)) or not isinstance(two, (int, float)):
            return unknown_from(BOOL, left, right)
        return Value(BOOL, int(apply(one, two)), left.taint | right.taint)
    if left.type.__class__ is not FloatType:
        (a, b), (c, d) = bounds(left), bounds(right)
        if b < c or d < a or (symbol not in ("==", "!=") and apply(a, d) == apply(b, c)):
            return Value(BOOL, int(apply(a, d)), left.taint | right.taint)
        if max(b, d) >= _INT64_LIMIT:
            one, two = _unsigned64(left), _unsigned64(right)
    return boolean(apply(one, two), left, right)


def _bitwise(symbol: str, left: Value, right: Value, type_: IntType) -> Value:
    one, two, taint = left.data, right.data, left.taint | right.taint
    if one.__class__ is int and two.__class__ is int:
        return Value(type_, _BITWISE[symbol](one, two), taint)
    data = _BITWISE[symbol](as_int64(one), as_int64(two))
    (a, b), (c, d) = bounds(left), bounds(right)
    if a < 0 or c < 0 or max(b, d) >= _INT64_LIMIT:
        return lanes_value(type_, data, taint)
    result = Value(type_, data, taint)
    result.high = min(b, d) if symbol == "&" else (1 << max(b, d).bit_length()) - 1
    return result


def _divide(symbol: str, left: Value, right: Value, type_: IntType) -> Value:
    one, two, taint = left.data, right.data, left.taint | right.taint
    if two.__class__ is int:
        if two == 0:
            return unknown_from(type_, left, right)
        if one.__class__ is int:
            quotient = abs(one) // abs(two) * (1 if (one < 0) == (two < 0) else -1)
            return Value(type_, wrapped(quotient if symbol == "/" else one - quotient * two, type_), taint)
        if 0 < two < _INT64_LIMIT and left.low >= 0 and left.high < _INT64_LIMIT:
            low, high = left.low // two, left.high // two
            if low == high:
                return (
                    Value(type_, low, taint) if symbol == "/" else lanes_value(type_, one - low * two, taint)
                )
            # numpy divides by a scalar several times faster than it takes the remainder.
            data = one // two
            result = Value(type_, data if symbol == "/" else one - data * two, taint)
            result.low, result.high = (low, high) if symbol == "/" else (0, two - 1)
            return result
    if not type_.signed and type_.size == 8:
        one, two = _unsigned64(left), _unsigned64(right)
    # Inactive lanes may hold a zero divisor.
    two = np.where(two == 0, np.ones_like(two), two)
    remainder = np.fmod(one, two)
    data = remainder if symbol == "%" else (one - remainder) // two
    return lanes_value(type_, wrapped(data.astype(np.int64), type_), taint)


def _shift(symbol: str, left: Value, right: Value, node: Node | None) -> Value:
    type_, one, count = promoted(left.type), left.data, right.data
    if one is None or count is None or not isinstance(type_, IntType) or right.type.__class__ is not IntType:
        result = unknown_from(type_ if isinstance(type_, IntType) else UNKNOWN, left, right)
        return derived(result, symbol, type_, left, right) if left.term or right.term else result
    taint = left.taint | right.taint
    # The GPU clamps the count where C++ leaves the result undefined.
    if count.__class__ is int:
        count = min(count & 0xFFFFFFFF, type_.bits)
        if symbol == "<<" and count < type_.bits:
            return _ring_operation(
                "*", operator.mul, left, Value(type_, 1 << count, right.taint), type_, node
            )
        if one.__class__ is int:
            return Value(type_, 0 if symbol == "<<" else one >> count, taint)
    else:
        count = np.minimum(count & 0xFFFFFFFF, type_.bits)
    if symbol == "<<":
        return lanes_value(type_, wrapped(as_int64(one) << count, type_), taint)
    if bounds(left)[1] >= _INT64_LIMIT:
        return lanes_value(type_, (_unsigned64(left) >> np.asarray(count, np.uint64)).view(np.int64), taint)
    result = Value(type_, one >> count, taint)
    if count.__class__ is not int:
        return lanes_value(type_, result.data, taint)
    result.low, result.high = left.low >> count, left.high >> count
    return result


def _float_operation(symbol: str, left: Value, right: Value) -> Value:
    apply = np.divide if symbol == "/" else _RING.get(symbol)
    if apply is None or left.type.__class__ is not FloatType:
        return unknown_from(left.type, left, right)
    return Value(left.type, computed(apply(left.data, right.data), left.type), left.taint | right.taint)


def displace(base: Value, result: Value, index: Value, scale: int) -> None:
    """Points `result` at `index * scale` bytes past where `base` points."""
    result.memory = base.memory
    result.taint = base.taint | index.taint
    result.garbage = index.garbage or base.garbage
    start, steps = base.data, index.data
    if base.memory is None or start is None or steps is None or index.type.__class__ is not IntType:
        # An element behind a null pointer stays null, so that its use shows.
        null = base.memory is None and start.__class__ is int and not start and result.__class__ is not Value
        result.data = 0 if null else None
        result.sources = unknown_from(LONG, base, index).sources
        if (base.term or index.term) and base.memory is not None:
            result.term = applied(
                "+", LONG, term_of(base), applied("*", LONG, term_of(index), constant(scale))
            )
        return
    if start.__class__ is int and steps.__class__ is int:
        offset = start + steps * scale
        result.data = offset if -_INT64_LIMIT <= offset < _INT64_LIMIT else wrapped(offset, LONG)
    else:
        a, b = (start, start) if start.__class__ is int else (base.low, base.high)
        if steps.__class__ is int:
            c = d = as_int64(steps)
            shift = wrapped(c * scale, LONG)
        else:
            c, d, shift = index.low, index.high, steps * scale
        data = result.data = shift if start.__class__ is int and not start else start + shift
        low, high = (a + c * scale, b + d * scale) if scale >= 0 else (a + d * scale, b + c * scale)
        fits = low > -_INT64_LIMIT and high < _INT64_LIMIT
        result.low, result.high = (low, high) if fits else (int(data.min()), int(data.max()))
    cause = index.wrap or base.wrap
    if cause is not None:
        exact_start, exact_steps = (wrapped(v.wrap.exact if v.wrap else v.data, LONG) for v in (base, index))
        exact = wrapped(exact_start + wrapped(exact_steps * scale, LONG), LONG)
        result.wrap = Wrap(exact, cause.node, cause.type)


def _pointer_operation(symbol: str, left: Value, right: Value) -> Value:
    if symbol in ("+", "-") and right.type.__class__ is not left.type.__class__:
        pointer, index = (left, right) if left.type.__class__ is PointerType else (right, left)
        assert isinstance(pointer.type, PointerType)
        result = Value(pointer.type, None)
        displace(pointer, result, index, extent(pointer.type.target) * (1 if symbol == "+" else -1))
        if pointer.type.target.size is None and pointer.type.target is not VOID:
            result.taint |= UNMODELLED
        return result
    if left.memory is right.memory and left.data is not None and right.data is not None:
        one, two = left.retyped(LONG), right.retyped(LONG)
        if symbol in COMPARISONS:
            return _compare(symbol, one, two)
        if symbol == "-" and isinstance(left.type, PointerType):
            return binary("/", binary("-", one, two), Value(LONG, extent(left.type.target) or 1))
    if symbol in ("==", "!="):
        for pointer, other in ((left, right), (right, left)):
            if other.memory is None and other.data.__class__ is int and other.data == 0:
                return convert(pointer, BOOL) if symbol == "!=" else unary("!", pointer)
        if left.memory and right.memory and not (left.memory.foreign and right.memory.foreign):
            if any(p.data.__class__ is Array and p.low < NULL_OFFSET // 2 for p in (left, right)):
                # In some lanes both may be null.
                differ = binary("|", convert(left, BOOL), convert(right, BOOL))
                return convert(differ, BOOL) if symbol == "!=" else unary("!", differ)
            return Value(BOOL, int(symbol == "!="), left.taint | right.taint)
    return unknown_from(BOOL if symbol in COMPARISONS else LONG, left, right)


def unary(symbol: str, operand: Value, node: Node | None = None) -> Value:
    if symbol == "!":
        holds = truth(operand)
        if holds is None and operand.term and operand.memory is None:
            return symbolic(BOOL, negated(operand.term))
        result = boolean(
            holds if holds is None else ~holds if holds.__class__ is Array else not holds, operand
        )
        result.term = operand.term and negated(operand.term) if operand.memory is None else None
        return result
    type_ = promoted(operand.type)
    if symbol == "+":
        return convert(operand, type_)
    if operand.data is None or operand.memory or not isinstance(type_, (IntType, FloatType)):
        result = unknown_from(type_, operand)
        return derived(result, "-", type_, Value(INT, -(symbol == "~")), operand) if operand.term else result
    if isinstance(type_, FloatType):
        result = Value(type_, computed(-operand.data, type_), operand.taint)
    elif symbol == "-" or operand.term:
        result = binary("-", Value(type_, wrapped(-(symbol == "~"), type_)), operand, node)
    else:
        result = lanes_value(type_, wrapped(~operand.data, type_), operand.taint)
    return spoiled_by(result, operand)
