"""Happens-before among the threads of a launch.

Barriers are counted, which settles nearly every pair of accesses. For the rest, one access is followed
through the log: to the threads that meet its own at a barrier, to the signals that any of those store, and on
to the threads that wait for such a signal. So a lock, a flag or a ticket needs no recogniser.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.values.events import SEEN, Access, Arrive, Event, Fence, Gap, Reach, Site, Wait
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import SIGNALLED
from warplens_rules.values.threads import FULL_WARP, GROUP_STRIDE, Threads
from warplens_rules.values.value import Mask, both

# The reach of each of an event's `epochs`.
LEVELS = (Reach.WARP, Reach.BLOCK, Reach.GRID)
_RELEASING = ("release", "acq_rel", "seq_cst")
_SERIAL = attrgetter("serial")


class Order:
    """An `exact` log is one real interleaving. Any other has no values, so it shows only what may pair up."""

    def __init__(self, threads: Threads, accesses: Mapping[Any, Sequence[Access]], exact: bool) -> None:
        self.threads = threads
        self.exact = exact
        self.epochs = (0, 0, 0)
        self.fences: list[Fence] = []
        self.has_released = False
        # The last time that threads went on because of a signal.
        self.last_wait = 0
        # The memory that atomics and `volatile` accesses reach, and that part of it which a loop waits for.
        self.signals: dict[Memory, None] = {}
        self._polled: set[Memory] = set()
        self._just_read: list[Memory] = []
        self._accesses = accesses
        # By block epoch, the barrier that came last.
        self._barriers: list[Any] = [None]
        # When each level's counter moved for certain, and the barriers that may not hold for all threads.
        self._sure: tuple[list[int], ...] = ([], [], [])
        self._unsure: list[Arrive] = []

    # Listening

    def access(self, access: Access) -> None:
        if self._just_read and access.stores:
            self._just_read.clear()
        memory = access.address.memory
        if access.order == "plain" or memory is None:
            return
        if not access.stores and memory not in self._just_read:
            self._just_read.append(memory)
        self.signals[memory] = None
        self.has_released = self.has_released or access.order in _RELEASING

    def fence(self, fence: Fence) -> None:
        self.has_released = True
        self.fences.append(fence)

    def wait(self, wait: Wait) -> None:
        if wait.on is SEEN:
            self.last_wait = wait.serial
            self._polled.update(self._just_read if wait.repeats else ())
        elif isinstance(arrival := wait.on, Arrive):
            sure = arrival.orders and not arrival.doubts
            if arrival.scope == Reach.WARP:
                named = FULL_WARP if arrival.named is None else arrival.named
                sure = sure and arrival.guard is True and named.__class__ is int and named == FULL_WARP
            self._advance(arrival.scope, wait.serial if sure else None, arrival)
            if not (sure or self.exact):
                self._unsure.append(arrival)

    def gap(self, gap: Gap) -> None:
        """The counters tell which pairs can be a witness, so they move. Nothing is sure to be ordered."""
        if gap.may_order > Reach.THREAD:
            self._advance(gap.may_order, None)

    def rounds_left_out(self, epochs: tuple[int, int, int], serial: int) -> None:
        """The rounds of a loop that are not run have the barriers of those that were run since `epochs`."""
        moved = [reach for reach, old, new in zip(LEVELS, epochs, self.epochs, strict=True) if old != new]
        if moved:
            self._advance(moved[-1], serial)

    def _advance(self, reach: Reach, sure_at: int | None, barrier: Arrive | None = None) -> None:
        warp, block, grid = self.epochs
        self.epochs = (warp + 1, block + (reach > Reach.WARP), grid + (reach > Reach.BLOCK))
        if reach > Reach.WARP:
            self._barriers.append(barrier.site.node if barrier else self._barriers[-1])
            self._just_read.clear()
        if sure_at is not None and not self.exact:
            for times, level in zip(self._sure, LEVELS, strict=True):
                if level <= reach:
                    times.append(sure_at)

    # Barriers

    def has_met(self, since: tuple[int, int, int], reach: Reach) -> bool:
        """Whether a barrier of at least a warp's, or a block's, reach has come since those `epochs`."""
        return since[reach > Reach.WARP] != self.epochs[reach > Reach.WARP]

    def barrier_before(self, access: Access) -> Any:
        return self._barriers[access.epochs[1]]

    def is_unsure(self, reach: Reach) -> bool:
        """Whether a barrier of that reach was counted that some threads may not have passed."""
        return any(barrier.scope >= reach for barrier in self._unsure)

    def stretches(self, accesses: Sequence[Access], level: int, sure: bool = False) -> Iterator[list[Access]]:
        """The runs between two barriers of a level, but for those that only read."""
        times = self._sure[level]
        for _, run in groupby(accesses, lambda x: bisect(times, x.serial) if sure else x.epochs[level]):
            stretch = list(run)
            if any(access.kind != "read" for access in stretch):
                yield stretch

    def barriers_part(self, one: Access, lanes: Any, other: Access, others: Any, reach: Reach) -> bool:
        """Whether each pair of lanes that makes both accesses has passed an unsure barrier between them."""
        start, end = sorted((one.serial, other.serial))
        doubts, threads = {*one.doubts, *other.doubts}, self.threads
        parted = np.zeros(len(lanes), bool)
        for barrier in self._unsure:
            fits = barrier.orders and barrier.scope >= reach and doubts.issuperset(barrier.doubts)
            if fits and start < barrier.serial < end:
                there = threads.spread(barrier.guard if barrier.scope == Reach.WARP else True)
                named = threads.spread(FULL_WARP if barrier.named is None else barrier.named)
                parted |= (
                    there[lanes] & there[others] & (named[lanes] >> threads.lane_in_warp[others] & 1 != 0)
                )
        return bool(parted.all())

    # Signals

    def is_poll(self, read: Access, store: Access) -> bool:
        """Whether the read is meant to meet the store: it is repeated until it sees another thread's."""
        waits = not read.stores and read.order != "plain" and read.address.memory in self._polled
        return waits and (store.order != "plain" or not self.exact)

    def may_hand_over(self, memory: Memory) -> bool:
        return memory in self.signals and self.has_released

    def awaits_signal(self, access: Access) -> bool:
        return bool(self.signals) and (self.last_wait > 0 or hangs_on_signal(access))

    def hand_over(self, first: Access, source: int, second: Access, lane: int) -> bool:
        """Whether signals put one lane's access before another's; if not exact, whether they may."""
        if not self.awaits_signal(second) or (self.exact and second.serial < first.serial):
            return False
        events: list[Event] = sorted({first, second, *self.fences, *self._to_signals()}, key=_SERIAL)
        if self.exact:
            events = events[events.index(first) : events.index(second) + 1]
        trail = _Trail(self, first, source, second, lane)
        # Lanes run one side of a branch at a time, so a wait may stand in the log before its signal.
        known = -1
        while known < len(trail.releases):
            known = len(trail.releases)
            if (found := trail.follow(events)) or self.exact:
                return found
        return False

    def _to_signals(self) -> Iterator[Access]:
        return (access for memory in self.signals for access in self._accesses.get(memory, ()))

    def left_behind(self, store: Access, read: Access) -> tuple[Access, Mask] | None:
        """The atomic that admits threads to `read`, and the warps that may not have made `store` by then."""
        atomics = (each for each in self._to_signals() if each.kind == "atomic" and each.serial < read.serial)
        atomic = max(atomics, key=_SERIAL, default=None)
        if atomic is None or atomic.doubts or atomic.epochs[1] != store.epochs[1]:
            return None
        behind = both(store.guard, ~self.threads.whole_warps(atomic.guard))
        fenced = any(store.serial < fence.serial < atomic.serial for fence in self.fences)
        return (atomic, behind) if fenced and behind is not False else None


def hangs_on_signal(access: Access) -> bool:
    taints = (access.address.taint, *(doubt.condition.taint for doubt in access.doubts))
    return any(taint & SIGNALLED for taint in taints)


class _Release(NamedTuple):
    memory: Memory | None
    site: Site
    fenced: bool


class _Trail:
    """What comes after one lane's access: other lanes, and the signals that they have stored."""

    def __init__(self, order: Order, first: Access, source: int, second: Access, lane: int) -> None:
        self.threads, self.exact = order.threads, order.exact
        self.first, self.source, self.second, self.lane = first, source, second, lane
        block_of = self.threads.block_of
        self.needed = Reach.BLOCK if block_of[source] == block_of[lane] else Reach.GRID
        # A signal that nothing waits for may as well be read before it is stored.
        self.heeded_until = second.serial if hangs_on_signal(second) else order.last_wait
        # The places that each has reached.
        self.releases: dict[_Release, Any] = {}

    def follow(self, events: Sequence[Event]) -> bool:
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

    def _exchange(self, access: Access, after: Any, fenced: Any) -> None:
        """The access reads the signals stored so far, and then stores its own."""
        memory, threads = access.address.memory, self.threads
        # Without values, a thread that was not run may pass a signal on to any part of the same memory.
        places = threads.spread(access.offsets if self.exact else 0)
        if memory is not None and memory.space == "shared":
            places = places + threads.block_of * GROUP_STRIDE
        heeded = access.order != "plain" and not access.stores and access.serial <= self.heeded_until
        for release, reached in self.releases.items() if heeded else ():
            # With no fence, an atomic that sees other threads' runs of itself is a counter or a retry.
            if release.memory is memory and (release.fenced or release.site != access.site):
                got = np.isin(places, reached) & access.guard
                after |= got
                fenced |= got & release.fenced
        if access.kind == "read" or (access is self.first and access.order == "plain"):
            return
        # All threads see the accesses to one signal in one order.
        own = memory is self.first.address.memory and self.first.order != "plain"
        releases = own or (access.order in _RELEASING and access.scope >= self.needed)
        sure = (after if releases else fenced) & access.guard
        senders = np.flatnonzero(sure if self.exact else after & access.guard)
        if not senders.size:
            return
        key = _Release(memory, access.site, bool(sure.any()))
        self.releases[key] = np.union1d(self.releases.get(key, places[:0]), places[senders])
        if heeded and self.exact:
            # The lanes of one atomic take their turns in order.
            later = np.isin(places, places[senders]) & access.guard & (threads.lanes > senders[0])
            after |= later
            fenced |= later
