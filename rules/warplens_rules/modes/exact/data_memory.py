"""Memory with real bytes, for the CPU run."""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.model.types import DOUBLE, FLOAT, HALF, IntType, Type, extent
from warplens_rules.semantics.layout import scalars
from warplens_rules.values.conversions import as_int64, from_bits, to_bits
from warplens_rules.values.value import Array, Mask, Value, lanes_value

# The floats that numpy has.
_NATIVE = (FLOAT, DOUBLE, HALF)


class Unmodelled(Exception):
    """A value that the simulation does not have would have to be stored."""

    def __init__(self, value: Value) -> None:
        self.value = value


def _words(data: Any, size: int) -> Any:
    """The word that starts at each byte, so that an offset is an index, aligned or not."""
    return np.ndarray((data.size - size + 1,), f"<u{size}", data, 0, (1,))


def _aligned(data: Any, offsets: Any, type_: Type, taint: int) -> Value:
    """Nearly every load, at a third of the cost."""
    size = extent(type_)
    kind = "f" if type_ in _NATIVE else "i" if getattr(type_, "signed", False) or size == 8 else "u"
    items = (
        data[: data.size & -size].view(f"<{kind}{size}").take(offsets >> size.bit_length() - 1, mode="clip")
    )
    return Value(type_, items, taint) if kind == "f" else lanes_value(type_, items.astype(np.int64), taint)


def gather(data: Any, offsets: Any, type_: Type, taint: int) -> Value:
    """The value at each lane's byte offset. Lanes that take no part may point anywhere."""
    if type_.is_aggregate:
        pieces = {at: gather(data, offsets + at, part, taint) for at, part in scalars(type_)}
        return Value(type_, pieces, taint)
    size = extent(type_)
    is_plain = offsets.__class__ is Array and (type_ in _NATIVE or type_.__class__ is IntType)
    if is_plain and size <= min(data.size, 8) and not np.bitwise_or.reduce(offsets) & size - 1:
        return _aligned(data, offsets, type_, taint)
    if size not in (1, 2, 4, 8) or data.size < size:
        return Value(type_, None, taint)
    if offsets.__class__ is not Array:
        return from_bits(int(_words(data, size)[min(max(offsets, 0), data.size - size)]), type_, taint)
    inside = np.minimum(np.maximum(offsets, 0), data.size - size)
    return from_bits(_words(data, size)[inside].astype(np.int64), type_, taint)


def _missing(aggregate: Value) -> list[tuple[int, Type]]:
    """The scalars that no piece covers. One may cover several, where memory was read as another type."""
    held = {at + byte for at, piece in aggregate.data.items() for byte in range(extent(piece.type))}
    return [(at, part) for at, part in scalars(aggregate.type) if at not in held]


def scatter(data: Any, offsets: Any, value: Value, mask: Mask, count: int) -> bool:
    """Returns whether that changed anything."""
    if value.data.__class__ is dict:
        pieces = dict(value.data)
        if value.fill is not None and value.fill.data is not None:
            pieces = {at: from_bits(0, part) for at, part in _missing(value)} | pieces
        elif value.fill is not None and _missing(value):
            raise Unmodelled(value)
        return sum(scatter(data, offsets + at, item, mask, count) for at, item in pieces.items()) > 0
    bits = to_bits(value)
    if bits is None:
        raise Unmodelled(value)
    words = _words(data, extent(value.type))
    where, what = (np.broadcast_to(column, count) for column in (offsets, np.int64(as_int64(bits))))
    if mask is not True:
        where, what = where[mask], what[mask]
    what = what.astype(words.dtype)
    changed = bool((words[where] != what).any())
    words[where] = what
    return changed
