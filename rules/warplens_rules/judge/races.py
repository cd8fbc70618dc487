"""Judges the conflicts in one memory: each is ordered, is a race with a witness, or leaves a gap."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from warplens_rules.judge.bounds import is_about_bounds
from warplens_rules.judge.conflicts import Conflicts, LoadedAt, Pair, differing, is_per_block
from warplens_rules.judge.data_races import (
    compares_data,
    data_leads_to_a_scalar,
    guarded_updates,
    loaded_indices,
)
from warplens_rules.judge.facts import Flaw, KernelRun, Level, Party, Race
from warplens_rules.judge.order import LEVELS, Order, hangs_on_signal, is_under_signal
from warplens_rules.judge.wording import name_of
from warplens_rules.model import ir
from warplens_rules.values.events import Access, Reach
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import CLAMPED, EXCHANGED, LOADED, SIGNALLED, UNMODELLED, VARYING
from warplens_rules.values.threads import Thread, ascending
from warplens_rules.values.value import at_lane, first_lane, number

_NAMES: tuple[Level, ...] = ("warp", "block", "grid")
# For two places in the code, this many pairs of threads are followed through the signals between them.
_MOST_TRAILS = 8
_UNPAIRED = "only real values would show whether a lock or a flag orders the accesses to {}"


def _certain(access: Access, varying: int) -> bool:
    """Whether the threads in question all make the access, or none does."""
    return not any(doubt.condition.taint & (varying | UNMODELLED) for doubt in access.doubts)


def _hangs_on_own_data(access: Access) -> bool:
    """Whether all that is undecided on the way to it are tests of what each thread has loaded for itself."""
    conditions = [doubt.condition for doubt in access.doubts]
    loaded = (x for each in conditions for x in each.sources if isinstance(x, LoadedAt))
    return (
        any(isinstance(each.offsets, np.ndarray) for each in loaded)
        and not any(
            each.taint & (VARYING | UNMODELLED | EXCHANGED) or not each.taint & LOADED
            for each in conditions[-1:]
        )
        and not is_under_signal(access)
    )


def party(access: Access, thread: Thread) -> Party:
    return Party(access.site, thread, access.kind, access.order == "volatile")


def too_narrow(race: Race, first: Access, second: Access, needed: Reach) -> Flaw | None:
    """The flaw of a race between two accesses that would be atomic, but for a scope."""
    narrow = min(first, second, key=lambda access: access.scope)
    if "plain" in (first.order, second.order) or narrow.scope >= needed:
        return None
    return Flaw("scope", needed, race.memory, race.first, race.second, narrow.site, narrow.scope)


class Races:
    """For a log that has no values."""

    def __init__(self, run: KernelRun, order: Order, memory: Memory, accesses: Sequence[Access]) -> None:
        self.run, self.order, self.memory, self.accesses = run, order, memory, accesses
        self.threads = threads = order.threads
        self._shared = is_per_block(memory, accesses)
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
        found += self._out_of_scope(located) if self.memory in self.order.signals else ()
        found += () if found else (*self._cleared_late(located), *self._beside_scattered_atomics(known))
        self.run.faults += found
        self.run.wants_values = self.run.wants_values or self._wants_values()
        if found or not all(map(is_about_bounds, self.run.lasting_gaps.values())):
            return
        if len(located) < len(self.accesses) and any(each.kind != "atomic" for each in self.accesses):
            blind = next(each for each in self.accesses if each.offsets is None)
            self.run.gaps.pop((blind.site.node, False), None)
            reason = f"an index into {name_of(self.memory)} is not known, nor whether threads meet there"
            self.run.leave_open(blind.site, reason)
            return
        # The second search is spared where it would only go over stretches that are known to be clean.
        is_same = len(known) == len(located) and not any(each.kind == "atomic" for each in located)
        if self._met or not is_same or self.order.is_unsure(Reach.BLOCK):
            for pair in islice(self._open_conflicts(located), 1):
                is_lost = max(pair.one.serial, pair.other.serial) > self.order.lost_at
                if is_lost or self.order.awaits_signal(pair.one) or self.order.awaits_signal(pair.other):
                    self._leave_open(pair, _UNPAIRED)
                else:
                    self._leave_open(pair, "it is not known whether threads race on {}")

    def _wants_values(self) -> bool:
        """Whether a signal may hand this memory over, or an atomic at an unknown place leave its scope."""
        accesses = self.accesses
        if not self.order.signals:
            return False
        narrow = [] if self._shared else [x for x in accesses if x.operation and x.scope < Reach.GRID]
        self.run.has_narrow_atomics = self.run.has_narrow_atomics or bool(narrow)
        if any(each.offsets is None for each in narrow):
            return True
        chosen = [each for each in accesses if not each.operation and is_under_signal(each)]
        is_common = any(each.stores and each.offsets.__class__ is int for each in chosen)
        return bool(chosen) and (is_common or len(chosen) < len(accesses) or self.order.has_released)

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
        self.run.leave_open(later.site, reason.format(name_of(self.memory)), reason is _UNPAIRED)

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

    def _pairs(self, conflicts: Conflicts, stretch: Sequence[Access], level: int) -> Iterator[Pair]:
        """Where objects order some of the stores to a place, no one of those stands for the others."""
        yield from conflicts.pairs(stretch, *self._parties[level])
        if not stretch or self.order.last_edge < stretch[0].serial:
            return
        group, owner = (self.threads.spread(each) for each in self._parties[level])
        for one, lanes, other, others in conflicts.in_turn([x for x in stretch if x.stores], stretch):
            fits = (group[lanes] == group[others]) & (owner[lanes] != owner[others])
            if fits.any():
                yield Pair(one, lanes[fits], other, others[fits])

    def _open_conflicts(self, accesses: Sequence[Access]) -> Iterator[Pair]:
        """Those that had no witness, and that nothing is sure to order or to make harmless."""
        conflicts = Conflicts(self.threads, self.memory, accesses, thorough=True)
        for level, stretch in self._stretches(conflicts, accesses, sure=True):
            for pair in self._pairs(conflicts, stretch, level):
                differs = differing(pair)
                if (differs is not None and not differs.any()) or self._may_meet(pair):
                    continue
                if not self.order.barriers_part(*pair, LEVELS[level]) and self._off_the_timeline(pair).any():
                    yield pair

    def _may_meet(self, pair: Pair) -> bool:
        purposes, sides = self.order.purposes, (pair.one, pair.other)
        # After a wait it may be data that a lock guards, which only real values would show.
        return purposes.are_meant(*sides) or (
            not self.order.last_wait and purposes.is_flag(*sides, self.threads)
        )

    def _off_the_timeline(self, pair: Pair) -> Any:
        """For each two lanes, whether they stay unordered by objects, clusters and traded registers."""
        order, sides = self.order, sorted((pair[:2], pair[2:]), key=lambda side: side[0].serial)
        (first, sources), (second, targets) = sides
        if order.last_edge > first.serial or (first.kind == "read" and order.last_exchange > first.serial):
            return ~order.between(first, sources, second, targets).ordered
        return np.ones(len(sources), bool)

    def _unordered(self, pair: Pair, candidates: Any) -> int | None:
        """The first of these places in the pair whose two lanes no signal may order."""
        order, (one, lanes, other, others) = self.order, pair
        candidates = candidates[self._off_the_timeline(pair)[candidates]]
        if not candidates.size:
            return None
        if max(one.serial, other.serial) < order.lost_at:
            if not (order.awaits_signal(one) or order.awaits_signal(other)):
                return int(candidates[0])
            key, spaced = (one.site, other.site), candidates[:: -(-len(candidates) // _MOST_TRAILS)].tolist()
            is_polled = not order.purposes.polls.isdisjoint(key) and "plain" in (one.order, other.order)
            for at in spaced[: 0 if is_polled else max(_MOST_TRAILS - self._trails[key], 0)]:
                self._trails[key] += 1
                mine, theirs = (one, int(lanes[at])), (other, int(others[at]))
                if not (order.may_hand_over(*mine, *theirs) or order.may_hand_over(*theirs, *mine)):
                    del self._trails[key]
                    return int(at)
        self._leave_open(pair, _UNPAIRED)
        return None

    def _out_of_scope(self, accesses: Sequence[Access]) -> Iterator[Race]:
        threads, seen = self.threads, set()
        for stretch in self.order.stretches(accesses, 1 if self._shared else 2):
            for pair in Conflicts(threads, self.memory, stretch).out_of_scope(stretch):
                if (sites := frozenset((pair.one.site, pair.other.site))) in seen:
                    continue
                if not all(_certain(x, threads.in_grid) or _hangs_on_own_data(x) for x in pair[::2]):
                    self._leave_open(pair, _UNPAIRED)
                elif (at := self._unordered(pair, np.arange(len(pair.lanes)))) is not None:
                    seen.add(sites)
                    race = self._race(pair, at, self._level(int(pair.lanes[at]), int(pair.others[at])))
                    needed = self.order.line.reach(int(pair.lanes[at]), self.order.line, int(pair.others[at]))
                    race.flaw = too_narrow(race, pair.one, pair.other, needed)
                    race.condition = next((x.doubts[-1].node for x in pair[::2] if x.doubts), None)
                    yield race

    def _level(self, lane: int, other: int) -> Level:
        threads = self.threads
        return _NAMES[sum(bool(of[lane] != of[other]) for of in (threads.warp_of, threads.block_of))]

    def _cleared_late(self, accesses: Sequence[Access]) -> Iterator[Race]:
        """One block gives a flag its first value, while the data of any other may already have set it."""
        if self._shared:
            return
        flags = [x for x in accesses if x.kind == "write" and x.offsets.__class__ is int]
        flags = [x for x in flags if number(x.value) is not None]
        for clear in (x for x in flags if x.guard is not True and _certain(x, self.threads.in_grid)):
            for raised in (x for x in flags if x.epochs[2] == clear.epochs[2] and _hangs_on_own_data(x)):
                conflicts = Conflicts(self.threads, self.memory, (clear, raised))
                pair = next(conflicts.against([clear], [raised], 0, self.threads.block_of, False), None)
                is_other = number(clear.value) != number(raised.value)
                self.run.wants_blocks = self.run.wants_blocks or (is_other and pair is None)
                if (
                    pair
                    and is_other
                    and (at := self._unordered(pair, np.arange(len(pair.lanes)))) is not None
                ):
                    race = self._race(pair, at, "grid")
                    race.condition = raised.doubts[-1].node
                    yield race
                    return

    def _beside_scattered_atomics(self, known: Sequence[Access]) -> Iterator[Race]:
        """Lanes use atomics because data sends them to each other's elements, as in a histogram.

        So a plain pass over that array needs a barrier, if only a warp's.
        """
        threads, size = self.threads, self.memory.size
        scattered = (x for x in self.accesses if x.kind == "atomic" and x.offsets is None)
        for atomic in scattered if self._shared and size else ():
            taints = (atomic.address.taint, *(doubt.condition.taint for doubt in atomic.doubts))
            if any(taint & (UNMODELLED | SIGNALLED) for taint in taints) or not taints[0] & LOADED:
                continue
            lanes = np.flatnonzero(threads.spread(atomic.guard)[: threads.per_block])
            rivals = [x for x in known if x.stores and x.epochs == atomic.epochs and x.serial < atomic.serial]
            reached = sum(
                ascending(threads.spread(x.offsets)[threads.spread(x.guard)]).size * x.size for x in rivals
            )
            if lanes.size > 1 and taints[0] & threads.in_block and size and reached >= size:
                lane = first_lane(rivals[0].guard) % threads.per_block
                pair = Pair(rivals[0], np.array([lane]), atomic, lanes[lanes != lane][-1:])
                yield self._race(pair, 0, self._level(lane, int(pair.others[0])))
                return

    def _on_data(self) -> Iterator[Race]:
        indexed = ((pair, None) for pair in loaded_indices(self.threads, self.memory, self.accesses))
        for pair, condition in (*guarded_updates(self.threads, self.accesses), *indexed):
            if not self._may_meet(pair) and self._unordered(pair, np.arange(1)) is not None:
                race = self._race(pair, 0, "block")
                race.condition = condition
                yield race

    def _among(self, accesses: Sequence[Access]) -> Iterator[Race]:
        threads, conflicts = self.threads, Conflicts(self.threads, self.memory, accesses)
        for level, stretch in self._stretches(conflicts, accesses):
            if level == 2:
                stretch = [x for x in stretch if _certain(x, threads.in_grid) or data_leads_to_a_scalar(x)]
            seen = set()
            for pair in self._pairs(conflicts, stretch, level):
                sites = frozenset((pair.one.site, pair.other.site))
                if sites not in seen and (race := self._witness(pair, _NAMES[level])):
                    seen.add(sites)
                    yield race

    def _witness(self, pair: Pair, level: Level) -> Race | None:
        one, other = pair.one, pair.other
        nested = set(one.doubts) <= set(other.doubts) or set(other.doubts) <= set(one.doubts)
        guarded = [each for each in (one, other) if not _certain(each, self.threads.in_block)]
        differs = differing(pair) if nested and len(guarded) < 2 else None
        if differs is None or not differs.any() or self._may_meet(pair):
            return None
        at = self._unordered(pair, np.flatnonzero(differs))
        if at is None:
            return None
        race = self._race(pair, at, level)
        race.condition = guarded[0].doubts[-1].node if guarded else None
        return self._explained(race, pair, at)

    def _explained(self, race: Race, pair: Pair, at: int) -> Race:
        one, lanes, other, others = pair
        race.writes_back = self._writes_back(one, int(lanes[at]), other, int(others[at]))
        if self._shared and other.kind == "read" and one.serial < other.serial:
            race.overwrites = self._unread_before(one, int(lanes[at]))
        return race

    def _told_early(self, accesses: Sequence[Access]) -> Iterator[Race]:
        """Whichever block comes last reads what the others stored, so the test for that hides nothing."""
        if self._shared or not self.order.fences:
            return
        reads = [each for each in accesses if not each.stores and each.doubts and hangs_on_signal(each)]
        conflicts = Conflicts(self.threads, self.memory, accesses)
        for store in (each for each in accesses if each.kind != "read"):
            for read in (each for each in reads if each.epochs[2] == store.epochs[2]):
                # Atomics of one kind give the same in any order.
                if read.kind == "atomic" and store.operation in ("", read.operation):
                    continue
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
        first, second = (party(x, threads.thread(lane)) for x, lane in in_turn)
        offsets = [int(at_lane(x.offsets, lane)) for x, lane in in_turn if x.offsets is not None]
        offset = max(offsets) if len(offsets) == 2 else None
        taint, type_ = one.address.taint | other.address.taint, other.address.type
        race = Race(second.site, second.thread, taint, self.memory, offset, type_, first, second, level)
        race.interval = self.order.barrier_before(other)
        return race
