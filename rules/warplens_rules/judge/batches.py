"""What lasts between the batches of blocks in which an exact run takes a large grid."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.judge.precedence.purposes import Purposes
from warplens_rules.judge.precedence.timeline import Signals, Timeline, grouped
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import extent
from warplens_rules.semantics.layout import scalars
from warplens_rules.values.events import Access, Reach
from warplens_rules.values.memory import Memory
from warplens_rules.values.threads import Thread, Threads
from warplens_rules.values.value import Value

_LANE_BITS = 36


class Clash(NamedTuple):
    """Each of the `targets` meets a lane of an earlier batch. `sources` count from the launch's start."""

    first: Access
    sources: Any
    second: Access
    targets: Any


class _Ledger:
    """For each element of a buffer and each kind of access: the last one, and the lane that made it."""

    def __init__(self, size: int, grain: int) -> None:
        self.grain, self.cells = grain, size // grain + 1
        self.last: dict[str, Any] = {}
        self.has_narrow_atomics = False

    def rivals(self, kind: str) -> list[Any]:
        alike = kind == "write" or (kind == "atomic" and self.has_narrow_atomics)
        return [table for other, table in self.last.items() if other != kind or alike]


class Batches:
    def __init__(self) -> None:
        self.signals, self.purposes = Signals(), Purposes()
        # The serial of the last event so far.
        self.serial = 0
        self._blocks: list[Shape] = []
        self._threads: Threads | None = None
        self._ledgers: dict[Memory, _Ledger] = {}
        self._accesses: list[Any] = [None]

    @property
    def blocks_done(self) -> int:
        return len(self._blocks)

    def start(self, threads: Threads) -> Timeline:
        self._threads = threads
        return Timeline(threads, self.signals, self.blocks_done * threads.per_block)

    def finish(self, line: Timeline, serial: int) -> None:
        self._blocks += line.threads.blocks
        self.serial = serial
        self.signals.end_batch(line)

    def thread(self, lane: int) -> Thread:
        assert self._threads is not None
        block, rank = divmod(lane, self._threads.per_block)
        return self._threads.thread(rank)._replace(block=self._blocks[block])

    def clashes(self, access: Access, differs: bool, line: Timeline) -> Iterator[Clash]:
        """Enters an access to global memory. A write that changes nothing does not clash."""
        ref, threads, kind = access.address, line.threads, "write" if access.stores else access.kind
        memory = ref.memory
        if memory is None or len(threads.blocks) == prod(threads.grid):
            return
        if memory not in self._ledgers:
            if kind == "read":
                return
            grain = min((extent(part) for _, part in scalars(ref.type)), default=1)
            self._ledgers[memory] = _Ledger(memory.size or 0, min(grain, memory.type.alignment))
        ledger, lanes = (
            self._ledgers[memory],
            threads.lanes if access.guard is True else threads.lanes[access.guard],
        )
        ledger.has_narrow_atomics |= kind == "atomic" and access.scope < Reach.GRID
        cells = threads.spread(access.offsets)[lanes] // ledger.grain
        for table in ledger.rivals(kind) if differs or kind != "write" else ():
            entries = table[cells]
            sources = entries & (1 << _LANE_BITS) - 1
            met = np.flatnonzero((entries != 0) & (sources < line.first))
            for index, some in grouped(entries >> _LANE_BITS, met) if met.size else ():
                yield Clash(self._accesses[index], sources[met[some]], access, lanes[met[some]])
        if kind not in ledger.last:
            ledger.last[kind] = np.zeros(ledger.cells, np.int64)
        ledger.last[kind][cells] = lanes + (line.first | len(self._accesses) << _LANE_BITS)
        self._accesses.append(_without_lanes(access))


def _without_lanes(access: Access) -> Access:
    address = Value(access.address.type, None)
    address.memory = access.address.memory
    kept = replace(access, guard=True, address=address, offsets=None, value=None)
    kept.serial = access.serial
    return kept
