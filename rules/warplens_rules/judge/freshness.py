"""Tracks which shared and global bytes hold data, so that values read from the rest can be followed."""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.model.types import extent, innermost
from warplens_rules.values.events import SEEN, Gap, Reach, Wait
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Garbage, Mask, Ref, Value, both, bounds, first_lane

_UNWRITTEN, _GOOD, _SPOILED = 0, 1, 2
_WIDEST_ACCESS = 64
# More than any GPU gives a block. Only a sampled size, or a launch that fails, goes past it.
_LARGEST_SHARED = 512 << 10


class _Cells:
    """The state of one shared array in each block."""

    def __init__(self, memory: Memory, blocks: int) -> None:
        self.grain = min(extent(innermost(memory.type)), 4)
        self.per_block = (memory.size or 0) // self.grain
        self.state = np.zeros(blocks * self.per_block + 1, np.int8)
        # The read that the spoiled cells stem from.
        self.fact: Any = None


class Freshness:
    def __init__(self, threads: Threads, exact: bool) -> None:
        self.threads = threads
        self._exact, self._trusts_all = exact, False
        self._shared: dict[Memory, _Cells] = {}
        # Memory of which nothing is claimed any more.
        self._trusted: set[Memory] = set()
        # The memory that was given good data, in order.
        self.filled: list[Memory] = []

    def declare(self, memory: Memory) -> None:
        if 0 < (memory.size or 0) <= _LARGEST_SHARED:
            self._shared[memory] = _Cells(memory, len(self.threads.blocks))

    def trust(self, memory: Memory) -> None:
        self._shared.pop(memory, None)
        self._trusted.add(memory)

    def trust_shared(self) -> None:
        self._shared.clear()

    def wait(self, wait: Wait) -> None:
        """What the threads waited for may be written by others that the lanes have yet to run."""
        if wait.on is SEEN and not self._exact:
            self.trust_shared()
            self._trusts_all = True

    def gap(self, gap: Gap) -> None:
        if gap.unfollowed and gap.may_order > Reach.THREAD:
            self.trust_shared()

    def _index(self, ref: Ref, cells: _Cells) -> Any:
        first = self.threads.spread(ref.data) // cells.grain
        low, high = bounds(ref)
        index = first + self.threads.block_of * cells.per_block
        if low < 0 or (high + extent(ref.type)) // cells.grain > cells.per_block:
            inside = (first >= 0) & (first + extent(ref.type) // cells.grain <= cells.per_block)
            return np.where(inside, index, -1)
        return index

    def unwritten(self, ref: Ref, mask: Mask) -> tuple[Mask, Any]:
        """The lanes that read no data at `ref`, and the earlier read to blame if there is one."""
        memory = ref.memory
        if isinstance(memory, Buffer):
            if memory.filled is None or memory in self._trusted or self._trusts_all:
                return False, None
            return (
                both(mask, ref.data >= memory.filled)
                if ref.data is not None
                else mask
                if not memory.filled
                else False
            ), None
        cells = self._shared.get(memory)  # type: ignore[arg-type]
        if cells is None:
            return False, None
        if ref.data is None:
            return (False if cells.state[:-1].any() else mask), None
        cells.state[-1] = _GOOD
        state = cells.state[self._index(ref, cells)]
        bad = both(mask, state != _GOOD)
        return bad, cells.fact if bad is not False and state[first_lane(bad)] == _SPOILED else None

    def write(self, ref: Ref, mask: Mask, value: Value | None) -> None:
        memory = ref.memory
        assert memory is not None
        garbage: Garbage | None = value.garbage if value else None
        if garbage is None:
            self.filled.append(memory)
        cells = self._shared.get(memory)
        if cells is None or ref.data is None or extent(ref.type) > _WIDEST_ACCESS * cells.grain:
            if garbage is None:
                self.trust(memory)
            return
        index = self._index(ref, cells)
        state = np.where(self.threads.spread(garbage.lanes), _SPOILED, _GOOD) if garbage else _GOOD
        if garbage:
            cells.fact = cells.fact or garbage.fact
        if mask is not True:
            index, state = index[mask], state[mask] if garbage else state  # type: ignore[index]
        for step in range(max(extent(ref.type) // cells.grain, 1)):
            cells.state[np.where(index < 0, -1, index + step) if step else index] = state
        if garbage is None and not (cells.state[:-1] != _GOOD).any():
            self.trust(memory)
