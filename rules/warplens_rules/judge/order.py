"""Happens-before among the threads of a launch.

Barriers are counted, which settles nearly every pair of accesses. The rest are looked up in a timeline of
fences, signals and barriers that hold for only some threads. So locks and flags need no recogniser.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from warplens_rules.judge.precedence.purposes import Purposes
from warplens_rules.judge.precedence.search import Answer, Search
from warplens_rules.judge.precedence.timeline import Timeline
from warplens_rules.judge.precedence.trail import Trail
from warplens_rules.values.events import (
    RELEASING,
    SEEN,
    Access,
    Acquire,
    Arrive,
    Event,
    Fence,
    Gap,
    Reach,
    Release,
    Wait,
)
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import SIGNALLED
from warplens_rules.values.threads import FULL_WARP
from warplens_rules.values.value import Array, Mask, both

# The reach of each of an event's `epochs`.
LEVELS = (Reach.WARP, Reach.BLOCK, Reach.GRID)
NEVER = 1 << 62
_SERIAL = attrgetter("serial")


class Order:
    """An `exact` log is one real interleaving. Any other has no values, so it shows only what may pair up."""

    def __init__(
        self, line: Timeline, purposes: Purposes, accesses: Mapping[Any, Sequence[Access]], exact: bool
    ) -> None:
        self.line, self.purposes, self.exact = line, purposes, exact
        self.threads = line.threads
        self.epochs = (0, 0, 0)
        self.fences: list[Fence] = []
        self.has_released = False
        # The last time that threads went on because of a signal; that they met; and that they only traded.
        self.last_wait = self.last_meeting = self.last_exchange = 0
        # The last time that they released or acquired an object, or met as a cluster.
        self.last_edge = 0
        # From this time on, threads may have waited for each other unseen.
        self.lost_at = NEVER
        # The memory that atomics and `volatile` accesses reach.
        self.signals: dict[Memory, None] = {}
        self.search = Search(line)
        self._accesses = accesses
        # An access and the steps after it, with a source for each lane that is known to come before it.
        self._last_asked: tuple[Any, Any, Any] = (None, None, None)
        # By block epoch, the barrier that came last.
        self._barriers: list[Any] = [None]
        self._last_cluster_barrier = 0
        # When each level's counter moved for certain, and the barriers that may not hold for all threads.
        self._sure: tuple[list[int], ...] = ([], [], [])
        self._unsure: list[Arrive] = []

    # Listening

    def access(self, access: Access) -> None:
        line, memory = self.line, access.address.memory
        access.heads = line.heads
        if memory is None or (access.order == "plain" and not self.signals):
            return
        if access.order != "plain":
            self.signals[memory] = None
            self.has_released = self.has_released or access.order in RELEASING
            self.purposes.access(access, self._accesses[memory])
        if not self.exact:
            return
        if access.address.taint & SIGNALLED:
            self._heed(access)
        if access.kind != "read" and memory in self.signals:
            line.signals.store(access, line)
        if access.order != "plain" and not access.stores and access.operation != "Store":
            line.observe(access)

    def fence(self, fence: Fence) -> None:
        self.has_released = True
        if self.exact:
            self.line.fence(fence)
        else:
            self.fences.append(fence)

    def release(self, release: Release) -> None:
        self._use_object(release)
        self.line.release(release)

    def acquire(self, acquire: Acquire) -> None:
        self._use_object(acquire)
        self.line.acquire(acquire)

    def _use_object(self, event: Event) -> None:
        self.last_edge = self.last_meeting = event.serial

    def _heed(self, event: Event) -> None:
        self.line.heed(event.serial, event.guard)
        self.search.forget()

    def wait(self, wait: Wait) -> None:
        if wait.on is SEEN:
            self.last_wait = wait.serial
            self.purposes.decide(wait.site.node, wait.repeats)
            if self.exact:
                self._heed(wait)
        elif isinstance(arrival := wait.on, Arrive):
            self.last_meeting = wait.serial
            if not arrival.orders:
                self.last_exchange = wait.serial
                self.line.meet(wait.serial, Reach.WARP, True, self.threads.warp_of, orders=False)
            elif self.exact:
                self._meet(arrival, wait.serial)
            else:
                self._may_meet(arrival, wait.serial)

    def _meet(self, barrier: Arrive, serial: int) -> None:
        """A thread that is missing counts as there: `Barriers` reports it."""
        threads, scope, named = self.threads, barrier.scope, barrier.named
        members = True if barrier.guard is True else both(True, threads.whole(scope, barrier.guard))
        if named is not None and not np.all(named == FULL_WARP):
            members = barrier.guard if named.__class__ is Array else members
            members = both(members, named >> threads.lane_in_warp & 1 != 0)
            if members is not False:
                self.line.meet(serial, scope, members, threads.warp_of << 32 | named)
        elif members is True:
            self._advance(scope, serial, barrier)
        else:
            self.line.meet(serial, scope, members, threads.groups(scope))
            self.last_edge = serial if scope > Reach.BLOCK else self.last_edge

    def _may_meet(self, barrier: Arrive, serial: int) -> None:
        sure = not barrier.doubts
        if barrier.scope == Reach.WARP:
            named = FULL_WARP if barrier.named is None else barrier.named
            sure = sure and barrier.guard is True and named.__class__ is int and named == FULL_WARP
        self._advance(barrier.scope, serial, barrier, sure)
        if not sure:
            self._unsure.append(barrier)

    def gap(self, gap: Gap) -> None:
        """The counters tell which pairs can be a witness, so they move. Nothing is sure to be ordered."""
        if gap.may_order > Reach.THREAD:
            self._advance(gap.may_order, gap.serial, sure=False)
            if gap.for_values:
                self.lost_at = min(self.lost_at, gap.serial)

    def rounds_left_out(self, epochs: tuple[int, int, int], since: int, serial: int) -> None:
        """The rounds of a loop that are not run have the barriers of those that were run `since` then."""
        moved = [reach for reach, old, new in zip(LEVELS, epochs, self.epochs, strict=True) if old != new]
        if self._last_cluster_barrier > since:
            self._advance(Reach.CLUSTER, serial)
        if moved:
            self._advance(moved[-1], serial)
        if self.last_edge > since and self.last_edge != self._last_cluster_barrier:
            self.lost_at = min(self.lost_at, serial)

    def _advance(self, reach: Reach, serial: int, barrier: Arrive | None = None, sure: bool = True) -> None:
        warp, block, grid = self.epochs
        self.epochs = (warp + 1, block + (reach > Reach.WARP), grid + (reach > Reach.CLUSTER))
        self.last_meeting = serial
        self.line.meet(serial, reach, True, self.threads.groups(reach))
        if reach == Reach.CLUSTER:
            self._last_cluster_barrier = self.last_edge = serial
        if reach > Reach.WARP:
            self._barriers.append(barrier.site.node if barrier else self._barriers[-1])
        if sure and not self.exact:
            for times, level in zip(self._sure, LEVELS, strict=True):
                if level <= reach:
                    times.append(serial)

    # The timeline

    def between(self, first: Access, sources: Any, second: Access, targets: Any) -> Answer:
        """Whether each source's access comes before its target's. See `Search.ask` for their numbers."""
        asked, heads, known = self._last_asked
        if asked is not first or heads is not second.heads:
            known = np.full(self.threads.count, -1)
            self._last_asked = first, second.heads, known
        # A tile that one copy wrote is read many times over, with no step of the timeline in between.
        if not self.signals and (known[targets] == sources).all():
            answer = Answer(len(sources))
            answer.ordered[:] = True
            return answer
        is_read = first.kind == "read"
        answer = self.search.ask(sources, first.serial, targets, second.heads, second.serial, is_read)
        known[targets[answer.ordered]] = sources[answer.ordered]
        return answer

    def precedes(self, sources: Any, serials: Any, targets: Any) -> Any:
        """Whether what each source lane did at its serial comes before what its target does next."""
        line = self.line
        return self.search.ask(sources + line.first, serials, targets, line.heads, NEVER, False).ordered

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
            fits = barrier.scope >= reach and doubts.issuperset(barrier.doubts)
            if fits and start < barrier.serial < end:
                there = threads.spread(barrier.guard if barrier.scope == Reach.WARP else True)
                named = threads.spread(FULL_WARP if barrier.named is None else barrier.named)
                parted |= (
                    there[lanes] & there[others] & (named[lanes] >> threads.lane_in_warp[others] & 1 != 0)
                )
        return bool(parted.all())

    # Signals, in a log that has no values

    def awaits_signal(self, access: Access) -> bool:
        return bool(self.signals) and (self.last_wait > 0 or hangs_on_signal(access))

    def may_hand_over(self, first: Access, source: int, second: Access, lane: int) -> bool:
        """Whether signals may put one lane's access before another's."""
        if not self.awaits_signal(second):
            return False
        events: list[Event] = sorted({first, second, *self.fences, *self._to_signals()}, key=_SERIAL)
        # A signal that nothing waits for may as well be read before it is stored.
        heeded_until = second.serial if hangs_on_signal(second) else self.last_wait
        return Trail(self.threads, first, source, second, lane, heeded_until).may_arrive(events)

    def _to_signals(self) -> Iterator[Access]:
        return (access for memory in self.signals for access in self._accesses.get(memory, ()))

    def left_behind(self, store: Access, read: Access) -> tuple[Access, Mask] | None:
        """The atomic that admits threads to `read`, and the warps that may not have made `store` by then."""
        atomics = (each for each in self._to_signals() if each.kind == "atomic" and each.serial < read.serial)
        atomic = max(atomics, key=_SERIAL, default=None)
        if atomic is None or atomic is store or atomic.doubts or atomic.epochs[1] != store.epochs[1]:
            return None
        behind = both(store.guard, ~self.threads.whole_warps(atomic.guard))
        fenced = any(store.serial < fence.serial < atomic.serial for fence in self.fences)
        return (atomic, behind) if fenced and behind is not False else None


def is_under_signal(event: Event) -> bool:
    return any(doubt.condition.taint & SIGNALLED for doubt in event.doubts)


def hangs_on_signal(access: Access) -> bool:
    return bool(access.address.taint & SIGNALLED) or is_under_signal(access)
