"""Sums up how a launch uses each buffer, and how one warp's addresses lie at each access."""

from __future__ import annotations

import numpy as np

from warplens_rules.interpret.flow import Flow
from warplens_rules.judge import facts
from warplens_rules.values.events import Access
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.threads import WARP, Threads
from warplens_rules.values.transfers import Share
from warplens_rules.values.value import Array, bounds, first_lane


class Usage:
    def __init__(self, flow: Flow, threads: Threads, run: facts.KernelRun) -> None:
        self.flow, self.threads, self.run = flow, threads, run

    def access(self, access: Access) -> None:
        memory, key = access.address.memory, (access.site, access.kind == "read")
        assert memory is not None
        if isinstance(memory, Buffer):
            self._note_use(memory, access)
        if self.flow.library_call and memory.space == "shared":
            # A library lays out its storage otherwise than its model does.
            return
        if access.address.type.__class__ is Share:
            return
        if access.offsets is not None and not access.doubts and key not in self.run.patterns:
            self.run.patterns[key] = self._pattern(access, memory)

    def _pattern(self, access: Access, memory: Memory) -> facts.Pattern:
        threads, first = self.threads, first_lane(access.guard)
        start = first - first % threads.per_block % WARP
        end = min(start + WARP, start - start % threads.per_block + threads.per_block)
        offsets = (
            access.offsets[start:end].tolist()
            if access.offsets.__class__ is Array
            else [access.offsets] * (end - start)
        )
        active = (
            range(end - start) if access.guard is True else np.flatnonzero(access.guard[start:end]).tolist()
        )
        by_lane = {lane: offsets[lane] for lane in active}
        return facts.Pattern(
            access.site, memory, access.address.type, access.kind != "read", by_lane, access.address.taint
        )

    def _note_use(self, buffer: Buffer, access: Access) -> None:
        use, offsets = self.run.use(buffer), access.offsets
        use.reads = use.reads or access.kind != "write"
        use.taint |= access.address.taint
        use.type = use.type or access.address.type
        if access.kind != "read":
            use.writes, use.first_write = True, use.first_write or access.site
        if offsets is None:
            use.vague = True
            return
        low, high = bounds(access.address)
        grows = use.low is None or use.high is None or low < use.low or high + access.size > use.high
        if offsets.__class__ is Array and (
            grows or (access.kind != "read" and high + access.size > use.written_end)
        ):
            active = offsets if access.guard is True else offsets[access.guard]
            low, high = int(active.min()), int(active.max())
        if grows:
            use.low = low if use.low is None else min(low, use.low)
            use.high = max(high + access.size, use.high or 0)
        if access.kind != "read":
            use.written_end = max(use.written_end, high + access.size)
