"""Judges the conflicts in one memory: each is ordered, is a race with a witness, or leaves a gap."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from warplens_rules.judge.conflicts import Conflicts, LoadedAt, Pair, differing
from warplens_rules.judge.data_races import (
    compares_data,
    data_leads_to_a_scalar,
    guarded_updates,
    loaded_indices,
)
from warplens_rules.judge.facts import KernelRun, Level, Party, Race
from warplens_rules.judge.order import LEVELS, Order, hangs_on_signal
from warplens_rules.judge.wording import name_of
from warplens_rules.model import ir
from warplens_rules.values.events import Access, Reach
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import CLAMPED, UNMODELLED
from warplens_rules.values.value import at_lane

_NAMES: tuple[Level, ...] = ("warp", "block", "grid")
# For two places in the code, this many pairs of threads are followed through the signals between them.
_MOST_TRAILS = 8
_UNPAIRED = "only real values would show whether a lock or a flag orders the accesses to {}"


def _certain(access: Access, varying: int) -> bool:
    """Whether the threads in question all make the access, or none does."""
    return not any(doubt.condition.taint & (varying | UNMODELLED) for doubt in access.doubts)


class Races:
    def __init__(self, run: KernelRun, order: Order, memory: Memory, accesses: Sequence[Access]) -> None:
        self.run, self.order, self.memory, self.accesses = run, order, memory, accesses
        self.threads = threads = order.threads
        self._shared = memory.space == "shared"
        # For each level: the threads that are looked at together, and what has to differ between two of them.
        self._parties = (
            (threads.warp_of, threads.lanes),
            (threads.block_of, threads.warp_of),
            (0, threads.block_of),
        )
        self._trails: Counter[Any] = Counter()
        self._met = False

    def judge(self) -> None:
        located = [each for each in self.accesses if each.offsets is not None]
        known = [each for each in located if self._can_witness(each)]
        found = [*self._on_data(), *self._among(known), *self._told_early(located)]
        self.run.faults += found
        if found or self.order.exact or self.run.gaps:
            return
        # The second search is spared where it would only go over stretches that are known to be clean.
        is_same = len(known) == len(located) and not any(each.kind == "atomic" for each in located)
        if self._met or not is_same or self.order.is_unsure(Reach.BLOCK):
            for pair in islice(self._open_conflicts(located), 1):
                signalled = hangs_on_signal(pair.one) or hangs_on_signal(pair.other)
                self._leave_open(
                    pair, _UNPAIRED if signalled else "it is not known whether threads race on {}"
                )

    def _can_witness(self, access: Access) -> bool:
        if not self._shared and access.kind == "read" and access.address.taint & CLAMPED:
            return False
        return (
            _certain(access, self.threads.in_block)
            or (self._shared and compares_data(self.threads, access))
            or data_leads_to_a_scalar(access)
        )

    def _leave_open(self, pair: Pair, reason: str) -> None:
        later = max(pair.one, pair.other, key=lambda access: access.serial)
        self.run.leave_open(later.site, reason.format(name_of(self.memory)))

    def _stretches(
        self, conflicts: Conflicts, accesses: Sequence[Access], sure: bool = False
    ) -> Iterator[tuple[int, list[Access]]]:
        """The accesses that no barrier of a level lies between, with that level."""
        order = self.order
        for outer in order.stretches(accesses, 1 if self._shared else 2, sure):
            # Most have no two threads at one address at all.
            if not conflicts.may_meet(outer):
                continue
            self._met = True
            if not self._shared and len(self.threads.blocks) > 1:
                yield 2, outer
            for interval in order.stretches(outer, 1, sure):
                yield 1, interval
                yield from ((0, stretch) for stretch in order.stretches(interval, 0, sure))

    def _open_conflicts(self, accesses: Sequence[Access]) -> Iterator[Pair]:
        """Those that had no witness, and that nothing is sure to order or to make harmless."""
        conflicts = Conflicts(self.threads, self.memory, accesses, thorough=True)
        for level, stretch in self._stretches(conflicts, accesses, sure=True):
            for pair in conflicts.pairs(stretch, *self._parties[level]):
                differs = differing(pair)
                if (differs is None or differs.any()) and not self.order.barriers_part(*pair, LEVELS[level]):
                    yield pair

    def _unordered(self, pair: Pair, candidates: Any) -> int | None:
        """The first of these places in the pair whose two lanes no signal may order."""
        order, (one, lanes, other, others) = self.order, pair
        if not order.is_poll(other, one) and not order.is_poll(one, other):
            if not (order.awaits_signal(one) or order.awaits_signal(other)):
                return int(candidates[0])
            key, spaced = (one.site, other.site), candidates[:: -(-len(candidates) // _MOST_TRAILS)].tolist()
            for at in spaced[: max(_MOST_TRAILS - self._trails[key], 0)]:
                self._trails[key] += 1
                mine, theirs = (one, int(lanes[at])), (other, int(others[at]))
                if not (order.hand_over(*mine, *theirs) or order.hand_over(*theirs, *mine)):
                    del self._trails[key]
                    return int(at)
        if not order.exact:
            self._leave_open(pair, _UNPAIRED)
        return None

    def _on_data(self) -> Iterator[Race]:
        indexed = ((pair, None) for pair in loaded_indices(self.threads, self.memory, self.accesses))
        for pair, condition in (*guarded_updates(self.threads, self.accesses), *indexed):
            if self._unordered(pair, np.arange(1)) is not None:
                race = self._race(pair, 0, "block")
                race.condition = condition
                yield race

    def _among(self, accesses: Sequence[Access]) -> Iterator[Race]:
        threads, conflicts = self.threads, Conflicts(self.threads, self.memory, accesses)
        for level, stretch in self._stretches(conflicts, accesses):
            if level == 2:
                stretch = [x for x in stretch if _certain(x, threads.in_grid) or data_leads_to_a_scalar(x)]
            seen = set()
            for pair in conflicts.pairs(stretch, *self._parties[level]):
                sites = frozenset((pair.one.site, pair.other.site))
                if sites not in seen and (race := self._witness(pair, _NAMES[level])):
                    seen.add(sites)
                    yield race

    def _witness(self, pair: Pair, level: Level) -> Race | None:
        one, lanes, other, others = pair
        nested = set(one.doubts) <= set(other.doubts) or set(other.doubts) <= set(one.doubts)
        guarded = [each for each in (one, other) if not _certain(each, self.threads.in_block)]
        differs = differing(pair) if nested and len(guarded) < 2 else None
        if differs is None or not differs.any():
            return None
        at = self._unordered(pair, np.flatnonzero(differs))
        if at is None:
            return None
        race = self._race(pair, at, level)
        race.condition = guarded[0].doubts[-1].node if guarded else None
        race.writes_back = self._writes_back(one, int(lanes[at]), other, int(others[at]))
        if self._shared and other.kind == "read" and one.serial < other.serial:
            race.overwrites = self._unread_before(one, int(lanes[at]))
        return race

    def _told_early(self, accesses: Sequence[Access]) -> Iterator[Race]:
        """Whichever block comes last reads what the others stored, so the test for that hides nothing."""
        if self._shared or not self.order.fences:
            return
        reads = [each for each in accesses if each.kind == "read" and each.doubts and hangs_on_signal(each)]
        conflicts = Conflicts(self.threads, self.memory, accesses)
        for store in (each for each in accesses if each.stores):
            for read in (each for each in reads if each.epochs[2] == store.epochs[2]):
                if (early := self.order.left_behind(store, read)) is None:
                    continue
                behind = replace(store, guard=early[1])
                if pair := next(conflicts.against([behind], [read], 0, self.threads.block_of, False), None):
                    race = self._race(pair._replace(one=store), 0, "grid")
                    race.hand_off = early[0].site.node
                    yield race
                    break

    def _writes_back(self, store: Access, lane: int, read: Access, reader: int) -> bool:
        if read.kind != "read" or read.serial > store.serial or store.value is None:
            return False
        place, stores = self.threads.spread(store.offsets), self.threads.spread(store.guard)
        several = np.count_nonzero(stores & (place == place[lane]) & self._in_block_of(lane)) > 1
        loaded = (each.offsets for each in store.value.sources if isinstance(each, LoadedAt))
        return bool(several) and any(at_lane(each, reader) == place[lane] for each in loaded)

    def _in_block_of(self, lane: int) -> Any:
        return self.threads.block_of == self.threads.block_of[lane]

    def _unread_before(self, store: Access, lane: int) -> ir.Node | None:
        """The store of loaded data that was the last access to this place, if a barrier has published it."""
        spread, offset = self.threads.spread, at_lane(store.offsets, lane)
        for access in reversed(self.accesses) if store.kind == "write" and not store.doubts else ():
            if access.serial >= store.serial:
                continue
            if access.offsets is None:
                return None
            inside = spread(access.offsets) - offset
            here = (
                spread(access.guard)
                & self._in_block_of(lane)
                & (-access.size < inside)
                & (inside < store.size)
            )
            if here.any():
                published = (
                    access.site != store.site and not access.doubts and access.epochs[1] < store.epochs[1]
                )
                holds_data = access.kind == "write" and access.value is not None and access.value.data is None
                return (*access.site.calls, access.site.node)[0] if published and holds_data else None
        return None

    def _race(self, pair: Pair, at: int, level: Level) -> Race:
        threads, sides = self.threads, ((pair.one, int(pair.lanes[at])), (pair.other, int(pair.others[at])))
        (one, _), (other, _) = in_turn = sorted(sides, key=lambda side: (side[0].serial, side[1]))
        first, second = (
            Party(x.site, threads.thread(lane), x.kind, x.order == "volatile") for x, lane in in_turn
        )
        offsets = [int(at_lane(x.offsets, lane)) for x, lane in in_turn if x.offsets is not None]
        offset = max(offsets) if len(offsets) == 2 else None
        taint, type_ = one.address.taint | other.address.taint, other.address.type
        race = Race(second.site, second.thread, taint, self.memory, offset, type_, first, second, level)
        race.interval = self.order.barrier_before(other)
        return race
