"""Addresses as plain numbers, and the way back from one to its allocation.

Allocations lie far apart, so that an index which leaves one still belongs to it, and not to its neighbour.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from warplens_rules.values.memory import Memory
from warplens_rules.values.threads import CLUSTER_SHIFT

# Below this, an address is one of shared memory. Its bits from `SHARED_SPAN` up name a block of the cluster.
SHARED_END, SHARED_SPAN = 1 << 32, 1 << CLUSTER_SHIFT
# What the descriptors of `wgmma` can reach.
NARROW_SHARED_SPAN = 1 << 18
# No object lies below this. Swizzles and descriptors take shared memory to be aligned to it.
LOWEST = 1024
# From here on lie the threads' own memory, the parameters and the functions. No host has such addresses.
PRIVATE_START = 1 << 60
_GLOBAL_START, _REACH = 1 << 56, 1 << 37


class Windows:
    """Each allocation owns the addresses that are nearer to it than to any other, within reach."""

    def __init__(self, start: int = _GLOBAL_START) -> None:
        self._next = start
        self._placed: dict[Memory, int] = {}
        self._sorted: tuple[list[int], list[tuple[Memory, int] | None]] | None = None

    def place(self, memory: Memory, address: int | None = None) -> int:
        if address is None:
            address = self._next = self._next + 4 * _REACH
        self._placed[memory], self._sorted = address, None
        return address

    def remove(self, memory: Memory) -> None:
        del self._placed[memory]
        self._sorted = None

    def address_of(self, memory: Memory) -> int:
        return self._placed[memory]

    def _table(self) -> tuple[list[int], list[tuple[Memory, int] | None]]:
        """The edges of the windows, and the owner of what lies before each and after the last."""
        if self._sorted is None:
            edges: list[int] = []
            owners: list[tuple[Memory, int] | None] = [None]
            for memory, start in sorted(self._placed.items(), key=lambda item: item[1]):
                if edges and edges[-1] > start - _REACH:
                    # The allocation before it ended `_REACH` before its window did.
                    edges[-1] = (edges[-1] - _REACH + start + 1) // 2
                    owners.pop()
                else:
                    edges.append(start - _REACH)
                edges.append(start + (memory.size or 0) + _REACH)
                owners += [(memory, start), None]
            self._sorted = edges, owners
        return self._sorted

    def owner(self, low: int, high: int) -> tuple[Memory, int] | None:
        """The allocation that owns both addresses, and where it starts."""
        edges, owners = self._sorted or self._table()
        index = bisect_right(edges, low)
        return owners[index] if index < len(edges) and high < edges[index] else None

    def indices(self, addresses: Any) -> Any:
        """Equal for addresses with one owner."""
        return np.searchsorted(self._table()[0], addresses, "right")


def shared_windows(memories: Sequence[Memory], span: int) -> Windows:
    windows, address = Windows(), 0
    sizes = [-(-(memory.size or 1) // LOWEST) * LOWEST for memory in memories]
    gap = max((span - sum(sizes)) // (len(sizes) + 1) // LOWEST, 0) * LOWEST
    for memory, size in zip(memories, sizes, strict=True):
        address = windows.place(memory, max(address + gap, LOWEST)) + size
    return windows
