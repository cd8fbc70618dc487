"""The steps by which lanes come to be after others, and the signals that they store.

Each lane has a chain of steps, newest first, and lanes share the steps that they take together. `heads` names
each lane's newest: as one index for all, or an array. Step 0 is the start of the launch.
"""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.values.events import Access, Acquire, Fence, Reach, Release
from warplens_rules.values.memory import Memory
from warplens_rules.values.threads import GROUP_STRIDE, Threads
from warplens_rules.values.value import Array, Mask, at_lane, without

# A batch that stores more signals than this, and neither fences nor heeds any, only counts with them.
_MOST_IDLE_SIGNALS = 1 << 16


@dataclass(slots=True)
class Step:
    serial: int
    before: Any


@dataclass(slots=True)
class Meeting(Step):
    """The `members` with equal `groups` meet. Without `orders` they only trade registers."""

    scope: Reach
    members: Mask
    groups: Any
    orders: bool


@dataclass(slots=True)
class Fenced(Step):
    fence: Fence


@dataclass(slots=True)
class Acquired(Step):
    acquire: Acquire


@dataclass(slots=True)
class Observed(Step):
    """Atomic or `volatile` reads in a row, by the same lanes."""

    reads: list[Access]


class Stored(NamedTuple):
    """One lane's store to a signal."""

    serial: int
    lane: int
    access: Access
    timeline: Timeline


def place_of(access: Access, threads: Threads) -> Any:
    """Each lane's offset, kept apart from those in other blocks' shared memory."""
    memory = access.address.memory
    if memory is None or memory.space != "shared":
        return access.offsets
    return access.offsets + (threads.block_of if access.homes is None else access.homes) * GROUP_STRIDE


@dataclass
class Signals:
    """What lasts for a whole launch: the stores to memory that atomics or `volatile` accesses reach."""

    _unsorted: dict[Memory, list[tuple[Access, Timeline]]] = field(default_factory=lambda: defaultdict(list))
    _by_place: dict[tuple[Memory, int], list[Stored]] = field(default_factory=lambda: defaultdict(list))

    def store(self, access: Access, timeline: Timeline) -> None:
        assert access.address.memory is not None
        self._unsorted[access.address.memory].append((access, timeline))

    def history(self, memory: Memory, place: int) -> list[Stored]:
        """Oldest first. An atomic that changes nothing is no store."""
        for access, timeline in self._unsorted.pop(memory, ()):
            threads = timeline.threads
            lanes = np.flatnonzero(threads.spread(access.guard) & access.changed)
            places = threads.spread(place_of(access, threads))[lanes]
            for lane, at in zip(lanes.tolist(), places.tolist(), strict=True):
                self._by_place[memory, at].append(Stored(access.serial, lane, access, timeline))
        return self._by_place.get((memory, place), [])

    def before(self, read: Access, lane: int, threads: Threads) -> tuple[list[Stored], int]:
        """The history of the place that a lane reads, and how much of it came before that."""
        assert read.address.memory is not None
        history = self.history(read.address.memory, at_lane(place_of(read, threads), lane))
        return history, bisect(history, (read.serial, lane))

    def end_batch(self, timeline: Timeline) -> None:
        for memory, stores in self._unsorted.items() if timeline.is_idle else ():
            others = [each for each in stores if each[1] is not timeline]
            own = stores[len(others) :]
            if sum(np.count_nonzero(timeline.threads.spread(x.guard)) for x, _ in own) > _MOST_IDLE_SIGNALS:
                self._unsorted[memory] = others


class Timeline:
    """One batch of blocks. `first` is the number of its first lane among all those of the launch."""

    def __init__(self, threads: Threads, signals: Signals, first: int) -> None:
        self.threads, self.signals, self.first = threads, signals, first
        self.steps: list[Step] = [Step(0, 0)]
        self.heads: Any = 0
        # For each object and phase: who has released it, and after which steps.
        self.releases: dict[tuple[object, int], list[tuple[int, Any, Any]]] = defaultdict(list)
        # For each block, the last time that what it did hung on a signal.
        self.heeded = np.zeros(len(threads.blocks), np.int64)
        self.is_idle = True
        self._reading: Observed | None = None

    def _take(self, step: Step, lanes: Mask) -> None:
        self.heads = (
            len(self.steps) if lanes is True else np.where(lanes, np.int32(len(self.steps)), self.heads)
        )
        self.steps.append(step)
        self._reading = None

    def meet(self, serial: int, scope: Reach, members: Mask, groups: Any, orders: bool = True) -> None:
        before, last = self.heads, self.steps[-1]
        is_wider = isinstance(last, Meeting) and last.scope <= scope and last.orders <= orders
        if is_wider and members is True and groups is self.threads.groups(scope) and before.__class__ is int:
            # It tells all that the last one told.
            before = last.before
        self._take(Meeting(serial, before, scope, members, groups, orders), members)

    def fence(self, fence: Fence) -> None:
        self.is_idle = False
        self._take(Fenced(fence.serial, self.heads, fence), fence.guard)

    def acquire(self, acquire: Acquire) -> None:
        self._take(Acquired(acquire.serial, self.heads, acquire), acquire.guard)

    def release(self, release: Release) -> None:
        lanes = np.flatnonzero(self.threads.spread(release.guard))
        for which, some in grouped(release.which, lanes):
            self.releases[release.key, which].append((release.serial, lanes[some], self.heads))

    def observe(self, read: Access) -> None:
        step, last = self._reading, self.steps[-1]
        if isinstance(last, Observed) and len(last.reads) == 1 and _repeats(read, last.reads[0]):
            # What a spin saw in its earlier rounds was not what it waited for.
            self._take(step := Observed(read.serial, last.before, []), read.guard)
        elif step is None or step.reads[-1].guard is not read.guard:
            self._take(step := Observed(read.serial, self.heads, []), read.guard)
        step.reads.append(read)
        step.serial, self._reading = read.serial, step

    def heed(self, serial: int, lanes: Mask) -> None:
        self.heeded[self.threads.block_of[self.threads.spread(lanes)]] = serial
        self.is_idle, self._reading = False, None

    def reach(self, lane: int, other: Timeline, its_lane: int) -> Reach:
        """The narrowest scope that holds both lanes."""
        threads = self.threads
        if other is not self or threads.cluster_of[lane] != threads.cluster_of[its_lane]:
            return Reach.GRID
        return Reach.BLOCK if lane // threads.per_block == its_lane // threads.per_block else Reach.CLUSTER


def _repeats(read: Access, earlier: Access) -> bool:
    return (
        read.site == earlier.site
        and read.address.memory is earlier.address.memory
        and without(read.guard, earlier.guard) is False
        and np.array_equal(read.offsets, earlier.offsets)
        and np.array_equal(read.homes, earlier.homes)
    )


def grouped(keys: Any, lanes: Any) -> list[tuple[int, Any]]:
    """Each key that these lanes have, with the positions in `lanes` of those that have it."""
    own = keys[lanes] if keys.__class__ is Array else None
    if own is None or not own.size or (own == own[0]).all():
        return [(int(keys if own is None else own[0]), slice(None))] if len(lanes) else []
    order = own.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(own[order])) + 1
    return [(int(own[some[0]]), some) for some in np.split(order, starts)]
