"""Races between the batches of blocks in which an exact run takes a large grid."""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.judge import wording
from warplens_rules.judge.facts import KernelRun
from warplens_rules.judge.order import Order
from warplens_rules.model.types import extent
from warplens_rules.semantics.layout import scalars
from warplens_rules.values.events import Access
from warplens_rules.values.memory import Memory


class _Ledger:
    """Which block last read and wrote each element of a buffer."""

    def __init__(self, size: int, grain: int) -> None:
        self.grain = grain
        self.readers = np.full(size // grain + 1, -1, np.int32)
        self.writers = np.full(size // grain + 1, -1, np.int32)

    def enter(
        self, offsets: Any, blocks: Any, first_block: int, writes: bool, differs: bool
    ) -> tuple[int, int, str] | None:
        """The first clash with a block before `first_block`: its place in `offsets`, the block, its deed.

        A write that changes nothing does not clash.
        """
        cells = offsets // self.grain
        rivals = [(self.writers, "wrote"), (self.readers, "read")][: 2 * differs if writes else 1]
        for earlier, verb in rivals:
            others = earlier[cells]
            if (clashes := (others >= 0) & (others < first_block)).any():
                return int(clashes.argmax()), int(others[clashes.argmax()]), verb
        (self.writers if writes else self.readers)[cells] = blocks
        return None


class Batches:
    def __init__(self) -> None:
        self.blocks_done = 0
        self._ledgers: dict[Memory, _Ledger] = {}
        self._released = False

    def finish(self, order: Order) -> None:
        self.blocks_done += len(order.threads.blocks)
        self._released = self._released or order.has_released

    def clash(self, access: Access, differs: bool, order: Order, run: KernelRun) -> str | None:
        """Enters an access to global memory, and describes its race with an earlier batch, if it has one."""
        ref, threads, writes = access.address, order.threads, access.stores
        memory, (x, y, z) = ref.memory, threads.grid
        if memory is None or len(threads.blocks) == x * y * z or not (writes or memory in self._ledgers):
            return None
        if memory not in self._ledgers:
            grain = min((extent(part) for _, part in scalars(ref.type)), default=1)
            self._ledgers[memory] = _Ledger(memory.size or 0, min(grain, memory.type.alignment))
        lanes = threads.lanes if access.guard is True else threads.lanes[access.guard]
        offsets, blocks = threads.spread(ref.data)[lanes], self.blocks_done + threads.block_of[lanes]
        clash = self._ledgers[memory].enter(offsets, blocks, self.blocks_done, writes, differs)
        # The logs of earlier batches are gone, so any wait here is taken to pair with any release there.
        if clash is None or (self._released and (access.order != "plain" or order.awaits_signal(access))):
            return None
        at, block, verb = clash
        who = wording.thread(threads.thread(int(lanes[at])), run)
        place = wording.element(memory, int(offsets[at]), ref.type)
        other = wording.triple((block % x, block // x % y, block // (x * y)))
        return wording.sentence(
            f"{who} {'writes' if writes else 'reads'} {place}, which block {other} {verb}"
        )
