"""C++ values, each either one for all lanes or an array with one entry per lane."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from warplens_rules.model.ir import Node
from warplens_rules.model.types import CONST, CV, INT, UNKNOWN, VOID, IntType, Type, pointer_to
from warplens_rules.values.terms import Term, applied, constant, term

Array = np.ndarray
# The lanes that take part: True for all, False for none, else a boolean array with at least one set.
Mask: TypeAlias = Any

# The offset that stands for null in the lanes of a pointer whose other lanes point somewhere.
NULL_OFFSET = -(1 << 61)
# More bits of a value's `cv`: it is no lvalue; it is reached through a declared `&`; through an `&&`.
RVALUE, BY_REFERENCE, BY_RVALUE_REFERENCE = 8, 16, 32
_MOST_SOURCES = 6
_new = object.__new__


class Wrap(NamedTuple):
    """What the value would be had `node`, computed in `type`, not wrapped around."""

    exact: Any
    node: Node
    type: IntType


class Garbage(NamedTuple):
    """The lanes whose value stems from memory that nothing wrote, and the fact to report if it is kept."""

    lanes: Mask
    fact: Any


class Value:
    """`data` is None when unknown.

    Integers are Python ints or int64 arrays, whatever their width. A pointer is `memory` and a byte offset.
    A struct or array is a dict of its scalars by offset. Library objects and functions are Python objects.
    """

    __slots__ = (
        "data",
        "fill",
        "garbage",
        "high",
        "low",
        "memory",
        "origin",
        "sources",
        "taint",
        "term",
        "type",
        "wrap",
    )
    cv = RVALUE

    def __init__(self, type_: Type, data: Any, taint: int = 0) -> None:
        self.type = type_
        self.data = data
        self.taint = taint
        # A `Memory`, which holds values and so can't be named here.
        self.memory: Any | None = None
        # Bounds on an integer array. They spare most operations a pass over the lanes.
        self.low = self.high = 0
        self.wrap: Wrap | None = None
        self.garbage: Garbage | None = None
        # Arrays that decide an unknown value: lanes that agree in all of them hold the same value.
        self.sources: tuple[Any, ...] = ()
        # What the offsets missing from an aggregate hold.
        self.fill: Value | None = None
        # Where the value came from. Copies and conversions keep it; arithmetic does not.
        self.origin: Any = None
        # What the value is, where the mode has named the unknowns or the sampled inputs that it comes from.
        self.term: Term | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.type}, {self.memory or ''}{self.data})"

    def retyped(self, type_: Type, taint: int = 0) -> Value:
        """A copy of the value, or the address that a `Ref` stands for, under another type."""
        copy = _new(Value)
        copy.type, copy.data, copy.taint = type_, self.data, self.taint | taint
        copy.memory, copy.low, copy.high = self.memory, self.low, self.high
        copy.wrap, copy.garbage, copy.sources = self.wrap, self.garbage, self.sources
        copy.fill, copy.origin, copy.term = self.fill, self.origin, self.term
        return copy


class Ref(Value):
    """The object of `type` at offset `data` in `memory`: an lvalue, unless `cv` says that it is expiring."""

    __slots__ = ("cv", "slots", "subscript")

    def __init__(self, type_: Type, data: Any, taint: int = 0) -> None:
        # CPython specialises code for one class at a time, so sharing `Value`'s would slow both.
        self.type, self.data, self.taint = type_, data, taint
        self.memory = self.wrap = self.garbage = self.fill = self.origin = self.term = None
        self.low = self.high = 0
        self.sources = ()
        # The memory's slots, when this names a whole private variable: the short cut for reading it.
        self.slots: dict[int, Value] | None = None
        # For an element of an array inside a struct: the index, the array's type, and where it is named.
        self.subscript: tuple[Value, Type, Node] | None = None
        self.cv = 0

    @property
    def const(self) -> bool:
        return bool(self.cv & CONST)

    def address(self) -> Value:
        return self.retyped(pointer_to(self.type, self.cv & CV))

    def seen_as(self, cv: int) -> Ref:
        """The same object under other qualifiers."""
        ref = ref_at(self, self.type, cv)
        ref.subscript, ref.origin = self.subscript, self.origin
        if self.memory is None or self.slots is self.memory.slots:
            ref.slots = self.slots
        return ref


def ref_at(pointer: Value, type_: Type, cv: int = 0) -> Ref:
    """The object of `type_` where `pointer`, or another `Ref`, points."""
    ref = Ref(type_, pointer.data, pointer.taint)
    ref.memory, ref.cv, ref.garbage = pointer.memory, cv, pointer.garbage
    if pointer.data.__class__ is Array:
        ref.low, ref.high = pointer.low, pointer.high
    elif pointer.data is None:
        ref.sources, ref.term = pointer.sources, pointer.term
    if pointer.wrap is not None:
        ref.wrap = pointer.wrap
    return ref


def lanes_value(type_: Type, data: Any, taint: int) -> Value:
    """An integer or offset, with its bounds measured if it is an array."""
    value = Value(type_, data, taint)
    if data.__class__ is Array:
        value.low, value.high = int(data.min()), int(data.max())
        if value.low < 0 and isinstance(type_, IntType) and not type_.signed:
            value.low, value.high = 0, type_.highest
        elif value.low == value.high:
            value.data = value.low
    return value


def bounds(value: Value) -> tuple[int, int]:
    data = value.data
    return (value.low, value.high) if data.__class__ is Array else (data, data)


def unknown_from(type_: Type, *operands: Value) -> Value:
    """An unknown value computed from `operands`."""
    result = Value(type_, None)
    sources: tuple[Any, ...] = ()
    for operand in operands:
        result.taint |= operand.taint
        data = operand.data
        if data is None:
            sources += operand.sources
        elif data.__class__ is Array:
            sources += (data,)
        elif data.__class__ is dict:
            operand = unknown_from(type_, *data.values(), *filter(None, [operand.fill]))
            result.taint |= operand.taint
            sources += operand.sources
        else:
            sources += operand.sources
        if operand.garbage is not None:
            earlier = result.garbage
            result.garbage = (
                operand.garbage
                if earlier is None
                else Garbage(either(earlier.lanes, operand.garbage.lanes), earlier.fact)
            )
    if sources:
        result.sources = sources[:_MOST_SOURCES]
    return result


def term_of(value: Value) -> Term | None:
    data = value.data
    if data is None:
        return value.term
    if data.__class__ is float:
        return term("number", value.type, label=repr(data))
    return constant(data) if data.__class__ is int else None


def symbolic(type_: Type, standing_for: Term | None) -> Value:
    value = Value(type_, None)
    value.term = standing_for
    return value


def derived(result: Value, op: str, type_: Type | None, *operands: Value) -> Value:
    """Gives an unknown result its term. Of an address, the term would be the offset alone."""
    if not any(operand.memory for operand in operands):
        result.term = applied(op, type_, *map(term_of, operands))
    return result


def number(value: Value | None) -> Any:
    """The value as one Python number, or None if it is unknown, differs between lanes or is no number."""
    if value is None or value.memory is not None:
        return None
    return value.data if isinstance(value.data, (int, float)) else None


def at_lane(data: Any, lane: int) -> Any:
    return data[lane].item() if data.__class__ is Array else data


def first_lane(mask: Mask) -> int:
    return int(mask.argmax()) if mask.__class__ is Array else 0


def both(first: Mask, second: Any) -> Mask:
    """The lanes of `first` where `second` holds; `first` itself when that is all of them."""
    if first is False or second.__class__ is not Array:
        return first if second is not False and (second.__class__ is Array or second) else False
    result = second if first is True else first & second
    count = np.count_nonzero(result)
    if not count:
        return False
    return first if count == (result.size if first is True else np.count_nonzero(first)) else result


def either(first: Mask, second: Mask) -> Mask:
    if first is False or second is True or first is second:
        return second
    if second is False or first is True:
        return first
    result = first | second
    return True if np.count_nonzero(result) == result.size else result


def without(first: Mask, second: Mask) -> Mask:
    if second is False:
        return first
    return False if second is True or second is first else both(first, ~second)


NOTHING = Value(VOID, None)
ZERO = Value(INT, 0)
# The literal, which converts to any pointer.
WRITTEN_ZERO = Value(INT, 0)
UNKNOWN_VALUE = Value(UNKNOWN, None)
