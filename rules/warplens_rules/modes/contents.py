"""The bytes of an array of numbers, for arrays too long to keep as one value each."""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.model.types import extent
from warplens_rules.values.conversions import to_bits
from warplens_rules.values.host_records import DEFAULTED
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import CHOSEN, LOST, UNMODELLED
from warplens_rules.values.value import Array, Value

MOST_BYTES = 1 << 26


class Contents(Value):
    """Serves as a memory's `fill`. To all else it is an unknown value, so whatever forgets that forgets this.

    Past the end of its arrays all bytes are zero, or else unknown.
    """

    __slots__ = ("bytes", "context", "known", "owner", "rest_is_zero")

    def __init__(self, owner: Memory, context: object, *, zero: bool) -> None:
        super().__init__(owner.type, None)
        self.owner = owner
        # The undecided branches that it was made in. Others may be undone, so they change a copy.
        self.context = context
        self.rest_is_zero = zero
        self.bytes: Any = np.zeros(0, np.uint8)
        self.known: Any = np.zeros(0, bool)

    def reach(self, end: int) -> bool:
        """Makes room up to `end`, unless that is past the limit."""
        have = len(self.bytes)
        if have < end <= MOST_BYTES:
            more = min(max(end, 2 * have), MOST_BYTES) - have
            self.bytes = np.concatenate([self.bytes, np.zeros(more, np.uint8)])
            self.known = np.concatenate([self.known, np.full(more, self.rest_is_zero)])
        self.rest_is_zero &= end <= MOST_BYTES
        return end <= MOST_BYTES

    def write(self, offsets: Any, value: Value) -> None:
        """One scalar at one offset, or in each lane at that lane's."""
        size, bits = (
            extent(value.type),
            None if value.taint & (CHOSEN | LOST | UNMODELLED) else to_bits(value),
        )
        if np.min(offsets) < 0 or not self.reach(int(np.max(offsets)) + size):
            self.known[:] = self.rest_is_zero = False
            return
        for byte in range(size):
            self.known[offsets + byte] = bits is not None
            if bits is not None:
                self.bytes[offsets + byte] = bits >> 8 * byte & 0xFF

    def bits(self, offsets: Any, size: int) -> Any:
        """The scalar at an offset, or at each lane's; None unless all is known."""
        if np.min(offsets) < 0 or not self.reach(int(np.max(offsets)) + size):
            return None
        if not all(np.all(self.known[offsets + byte]) for byte in range(size)):
            return None
        if offsets.__class__ is Array:
            return sum(self.bytes[offsets + byte].astype(np.int64) << 8 * byte for byte in range(size))
        return int.from_bytes(self.bytes[offsets : offsets + size].tobytes(), "little")

    def copy_from(self, source: Contents, start: int, target: int, count: int) -> None:
        if min(start, target) >= 0 and source.reach(start + count) and self.reach(target + count):
            self.bytes[target : target + count] = source.bytes[start : start + count]
            self.known[target : target + count] = source.known[start : start + count]
        else:
            self.known[:] = self.rest_is_zero = False

    def take_slots(self, memory: Memory) -> None:
        for at, item in memory.slots.items():
            self.write(at, item)

    def between(self, start: int, end: int, needed: list[bool]) -> bytes | None:
        """Without the zeros at the end. `needed` marks an element's bytes that are no padding."""
        known = self.known[start:end]
        if start < 0 or (len(known) < end - start and not self.rest_is_zero):
            return None
        if not known.all() and not (known | ~np.resize(needed, len(known))).all():
            return None
        data: bytes = self.bytes[start:end].tobytes()
        return data.rstrip(b"\0")


def own_contents(memory: Memory) -> Contents | None:
    """A copy of a struct takes its memory's `fill` along, where that means nothing."""
    fill = memory.fill
    return fill if isinstance(fill, Contents) and fill.owner is memory else None


def contents_of(memory: Memory, context: object = None) -> Contents:
    """A copy of all that is known of the memory's numbers."""
    fill, earlier = memory.fill, own_contents(memory)
    contents = Contents(
        memory, context, zero=fill is DEFAULTED or (fill is not None and fill.data is not None)
    )
    if earlier:
        contents.bytes, contents.known = earlier.bytes.copy(), earlier.known.copy()
        contents.rest_is_zero = earlier.rest_is_zero
    contents.take_slots(memory)
    return contents
