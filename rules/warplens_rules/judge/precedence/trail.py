"""Whether signals may order two accesses, in a log that has no values.

One access is followed through the log: to the threads that meet its own at a barrier, to the signals that any
of those store, and on to the threads that read such a signal and act on it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warplens_rules.values.events import RELEASING, Access, Event, Fence, Reach, Site
from warplens_rules.values.memory import Memory
from warplens_rules.values.threads import Threads


class _Release(NamedTuple):
    memory: Memory | None
    site: Site
    fenced: bool


class Trail:
    """What may come after one lane's access. Signals that are read after `heeded_until` change nothing."""

    def __init__(
        self, threads: Threads, first: Access, source: int, second: Access, lane: int, heeded_until: int
    ) -> None:
        self.threads, self.heeded_until = threads, heeded_until
        self.first, self.source, self.second, self.lane = first, source, second, lane
        self.needed = Reach.BLOCK if threads.block_of[source] == threads.block_of[lane] else Reach.GRID
        # The blocks whose threads have made each.
        self.releases: dict[_Release, set[int]] = {}

    def may_arrive(self, events: Sequence[Event]) -> bool:
        # Lanes run one side of a branch at a time, so a wait may stand in the log before its signal.
        known = -1
        while known < len(self.releases):
            known = len(self.releases)
            if self._follow(events):
                return True
        return False

    def _follow(self, events: Sequence[Event]) -> bool:
        threads, epochs = self.threads, events[0].epochs
        # The lanes that come after the access, and those that come after a fence after it.
        after, fenced = np.zeros((2, threads.count), bool)
        for event in events:
            if event.epochs != epochs:
                widen = threads.whole_blocks if event.epochs[1] != epochs[1] else threads.whole_warps
                after, fenced, epochs = widen(after), widen(fenced), event.epochs
            if event is self.second and after[self.lane]:
                return True
            if isinstance(event, Fence):
                fenced |= after & event.guard & (event.scope >= self.needed)
            elif isinstance(event, Access):
                after[self.source] |= event is self.first
                self._exchange(event, after, fenced)
        return False

    def _exchange(self, access: Access, after: np.ndarray, fenced: np.ndarray) -> None:
        """The access reads the signals stored so far, and then stores its own.

        A thread that was not run may pass a signal on to any part of the same memory.
        """
        memory, block_of = access.address.memory, self.threads.block_of
        is_local = memory is not None and memory.space == "shared" and access.homes is None
        heeded = access.order != "plain" and not access.stores and access.serial <= self.heeded_until
        for release, blocks in self.releases.items() if heeded else ():
            # With no fence, an atomic that sees other threads' runs of itself is a counter or a retry.
            if release.memory is memory and (release.fenced or release.site != access.site):
                got = (np.isin(block_of, list(blocks)) | (not is_local)) & access.guard
                after |= got
                fenced |= got & release.fenced
        if access.kind == "read" or (access is self.first and access.order == "plain"):
            return
        # All threads see the accesses to one signal in one order.
        own = memory is self.first.address.memory and self.first.order != "plain"
        releases = own or (access.order in RELEASING and access.scope >= self.needed)
        senders = after & access.guard
        if senders.any():
            key = _Release(memory, access.site, bool(releases or (fenced & access.guard).any()))
            reached = block_of[senders] if is_local else block_of
            self.releases.setdefault(key, set()).update(reached.tolist())
