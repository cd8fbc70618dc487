"""Shared memory as numbers, for code that packs an address into a descriptor or swizzles its bits."""

from __future__ import annotations

from warplens_rules.model.types import LONG
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import Array, Mask, Value, lanes_value

# A descriptor has 18 bits for an address, and the widest swizzle repeats after 1024 bytes.
_SIZE, _ALIGNMENT = 1 << 18, 1024


class Window:
    """The dynamic part grows up from the start and the variables down from the end, as any order is legal."""

    def __init__(self) -> None:
        self._placed: list[Memory] = []
        self._end = _SIZE

    def place(self, memory: Memory, dynamic: bool) -> None:
        if not dynamic:
            self._end = (self._end - (memory.size or _SIZE)) & -_ALIGNMENT
        if dynamic or self._end > _ALIGNMENT:
            memory.address = _ALIGNMENT if dynamic else self._end
            self._placed.append(memory)

    def pointer(self, address: Value, lanes: Mask) -> Value:
        """The variable and the offset that a number stands for. Any other value stays as it is."""
        data = address.data
        if address.memory is not None or not isinstance(data, (int, Array)):
            return address
        least = data if isinstance(data, int) else int((data if lanes is True else data[lanes]).min())
        below = (each for each in self._placed if (each.address or 0) <= least < _SIZE)
        memory = max(below, key=lambda each: each.address or 0, default=None)
        if memory is None:
            return address
        result = lanes_value(LONG, data - (memory.address or 0), address.taint)
        result.memory = memory
        return result
