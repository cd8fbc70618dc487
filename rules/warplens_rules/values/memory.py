"""Allocations, and the contents of those whose values the evaluators keep."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

from warplens_rules.model.ir import Node
from warplens_rules.model.types import UNSIGNED_CHAR, Type, extent
from warplens_rules.values.conversions import from_bits, reinterpret, to_bits
from warplens_rules.values.value import Array, Ref, Value, unknown_from

# `local` is a thread's own, `host` is pageable, `literal` is readable anywhere, `unknown` came from a caller.
# A `proxy` stands for other memory.
Space: TypeAlias = Literal[
    "local", "shared", "global", "constant", "managed", "pinned", "host", "literal", "unknown", "proxy"
]

_WIDEST_SCALAR = 8


class Memory:
    """One allocation or variable. `slots` holds its scalars by byte offset, and `fill` whatever is not there.

    `fill` is None while the rest is uninitialised.
    """

    # Supplied by a caller out of sight, so it may be the same as another such.
    foreign = False
    may_be_null = False
    # Its object was handed on, so its destructor has nothing left to release.
    moved = False
    # For the offset of each part that has virtual functions: its whole object's type and offset.
    dynamic_types: Mapping[int, tuple[Type, int]] = MappingProxyType({})
    # What the size depends on.
    size_taint = 0
    # Where it holds the buffers of a table of pointers: how far apart they start.
    entry_pitch = 0
    # Of shared memory: the number that its start has for code that takes an address apart.
    address: int | None = None

    def __init__(self, name: str, space: Space, size: int | None, type_: Type, node: Node | None) -> None:
        self.name = name
        self.space = space
        self.size = size
        self.type = type_
        self.node = node
        self.slots: dict[int, Value] = {}
        self.fill: Value | None = None
        # The lanes, and the time, at which a variable was declared.
        self.mask: Any = True
        self.born = 0
        # The size of every slot while they are all alike; then -1.
        self.grain = 0

    def __repr__(self) -> str:
        return f"<{self.space} {self.name}>"

    def whole(self) -> Ref:
        ref = Ref(self.type, 0)
        ref.memory = self
        return ref

    def forget(self, taint: int = 0) -> None:
        """Makes the contents unknown."""
        for value in self.slots.values():
            taint |= value.taint
        self.fill = Value(self.type, None, taint | (self.fill.taint if self.fill else 0))
        self.slots.clear()

    def get(self, offset: int, type_: Type) -> Value | None:
        """The value of `type_` at `offset`, or None if nothing was ever written there."""
        if type_.is_aggregate:
            return self._get_aggregate(offset, type_)
        value = self.slots.get(offset)
        if value is not None:
            if value.type is type_ or type_.size is None:
                return value
            if value.type.size == type_.size:
                return reinterpret(value, type_)
            if value.type.size is None:
                return unknown_from(type_, value)
        if self.slots and type_.size is not None and self.grain != type_.size:
            pieces = self._overlapping(offset, type_.size)
            if pieces:
                return self._assemble(offset, type_, pieces)
        fill = self.fill
        if fill is None:
            return None
        return fill.retyped(type_) if fill.data is None else from_bits(0, type_)

    def _get_aggregate(self, offset: int, type_: Type) -> Value:
        end = offset + extent(type_)
        if self.grain < 0 or (self.grain and (offset % self.grain or end % self.grain)):
            self._split_at(offset)
            self._split_at(end)
        result = Value(type_, {at - offset: item for at, item in self.slots.items() if offset <= at < end})
        result.fill = self.fill
        return result

    def put(self, offset: int, value: Value, size: int) -> None:
        slots = self.slots
        if value.type.is_aggregate:
            self._put_aggregate(offset, value, size)
            return
        if self.grain != size:
            self.grain = -1 if self.grain else size
            old = slots.get(offset)
            if self.grain < 0 and (old is None or old.type.size != size):
                self.clear(offset, size)
        slots[offset] = value

    def _put_aggregate(self, offset: int, value: Value, size: int) -> None:
        self.clear(offset, size)
        items = value.data if value.data.__class__ is dict else {}
        rest = value.fill if value.data.__class__ is dict else value
        covered = 0
        for at, item in items.items():
            width = item.type.size or _WIDEST_SCALAR
            covered += width
            if self.grain != width:
                self.grain = -1 if self.grain else width
            self.slots[offset + at] = item
        if covered >= size or rest is None or rest is self.fill:
            return
        if offset == 0 and size >= extent(self.type) and not self.foreign and self.size in (None, size):
            self.fill = rest
        elif rest.data is None or self.fill is None or self.fill.data is None:
            if rest.data is None:
                self.fill = unknown_from(self.type, rest, *filter(None, [self.fill]))
            else:
                self._zero_gaps(offset, size)

    def _zero_gaps(self, offset: int, size: int) -> None:
        """Zeroes the bytes of a range that no slot holds."""
        if size > 1024:
            self.fill = Value(self.type, None)
            return
        at, self.grain = offset, -1
        while at < offset + size:
            item = self.slots.setdefault(at, Value(UNSIGNED_CHAR, 0))
            at += item.type.size or _WIDEST_SCALAR

    def clear(self, offset: int, size: int) -> None:
        """Drops the slots in a range, so that it reads as `fill`."""
        slots, end = self.slots, offset + size
        if not slots:
            return
        self._split_at(offset)
        self._split_at(end)
        for at in [at for at in (range(offset, end) if size < len(slots) else slots) if offset <= at < end]:
            slots.pop(at, None)

    def _split_at(self, edge: int) -> None:
        """Turns a slot that lies across `edge` into its bytes."""
        if self.grain > 0 and not edge % self.grain:
            return
        for at, item in self._overlapping(edge, 0):
            bits, self.grain = to_bits(item), -1
            for i in range(item.type.size or 0):
                self.slots[at + i] = (
                    unknown_from(UNSIGNED_CHAR, item)
                    if bits is None
                    else from_bits(bits >> 8 * i, UNSIGNED_CHAR, item.taint)
                )

    def _overlapping(self, offset: int, size: int) -> list[tuple[int, Value]]:
        slots = self.slots
        return [
            (at, slots[at])
            for at in range(offset - _WIDEST_SCALAR + 1, offset + size)
            if at in slots and at + (slots[at].type.size or 1) > offset
        ]

    def _assemble(self, offset: int, type_: Type, pieces: list[tuple[int, Value]]) -> Value:
        size = extent(type_)
        total: Any = 0
        covered = taint = 0
        for at, item in pieces:
            bits = to_bits(item)
            if bits is None:
                return unknown_from(type_, *(item for _, item in pieces))
            part = bits << 8 * (at - offset) if at >= offset else bits >> 8 * (offset - at)
            if part.__class__ is int and part >> 63 and total.__class__ is Array:
                part -= 1 << 64
            total = total | part
            covered += min(at + extent(item.type), offset + size) - max(at, offset)
            taint |= item.taint
        if covered < size and self.fill is not None and self.fill.data is None:
            return Value(type_, None, taint | self.fill.taint)
        return from_bits(total if size == 8 else total & ((1 << 8 * size) - 1), type_, taint)


class Buffer(Memory):
    """An allocation as it was at a launch. `index` is its place in `Launch.buffers`."""

    index = 0
    # How many bytes from its start hold data; None when that is all of them, or unknown.
    filled: int | None = None
    # The `Site` of the launch that alone may have written to it since its allocation.
    only_writer: Any = None
    freed = False
    # For a `__device__` or `__constant__` variable, its name.
    symbol: str | None = None
    # The `Contents` that the host wrote there. Only the evaluation for a run keeps it.
    contents: Any = None
