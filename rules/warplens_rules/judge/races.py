"""Finds conflicting accesses among those that no barrier orders."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import gcd, prod
from typing import Any, Literal, NamedTuple

import numpy as np

from warplens_rules.interpret.flow import Possible
from warplens_rules.judge.facts import Party, Race
from warplens_rules.model import ir
from warplens_rules.model.types import Type
from warplens_rules.values.events import Doubt, Site
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import CLAMPED, EXCHANGED, LOADED, UNMODELLED, VARYING
from warplens_rules.values.threads import WARP, Threads
from warplens_rules.values.value import Array, Mask, Value, at_lane, first_lane, unknown_from

Level = Literal["warp", "block", "grid"]
_MOST_CELLS_PER_ACCESS = 16
_MOST_PAIRS = 24
_LARGEST_TABLE = 1 << 18
# Keeps the cells of different blocks or warps apart in one key.
_GROUP_STRIDE = 1 << 44


class LoadedAt(NamedTuple):
    """Among a value's sources: the offsets that it was loaded from."""

    offsets: Any


@dataclass(eq=False, slots=True)
class Touch:
    """One access by all active lanes. `offsets` is None when unknown."""

    order: int
    site: Site
    kind: Literal["read", "write", "update", "atomic"]
    address: Value
    offsets: Any
    type: Type
    size: int
    mask: Mask
    value: Value | None
    doubts: tuple[Doubt, ...]
    # The warp, block and grid barriers passed before it.
    epochs: tuple[int, int, int]
    after: ir.Node | None
    # For an atomic: whether a plain read beside it sees a sum that is not finished.
    accumulates: bool = False

    @property
    def stores(self) -> bool:
        return self.kind in ("write", "update")


class RaceFinder:
    def __init__(self, threads: Threads, memory: Memory) -> None:
        self.threads = threads
        self.memory = memory
        self._shared = memory.space == "shared"
        self._grain = 1
        self._cells: dict[Touch, tuple[Any, Any]] = {}
        self._touches: Sequence[Touch] = ()

    def find(self, touches: Sequence[Touch]) -> Iterator[Race]:
        self._touches = touches
        yield from self._guarded_updates(touches)
        yield from self._loaded_indices(touches)
        known = [
            t
            for t in touches
            if t.offsets is not None
            and (
                self._certain(t, self.threads.in_block)
                or self._compares_data(t)
                or _data_leads_to_a_scalar(t)
            )
        ]
        if not self._shared:
            known = [t for t in known if t.kind != "read" or not t.address.taint & CLAMPED]
        if not any(t.kind != "read" for t in known):
            return
        self._grain = gcd(*(t.size for t in known)) or 1
        threads = self.threads
        for outer in _by_epoch(known, 1 if self._shared else 2):
            # Most intervals have no two threads at one address at all.
            if not self._may_meet(outer):
                continue
            if not self._shared and len(threads.blocks) > 1:
                across = [t for t in outer if self._certain(t, threads.in_grid) or _data_leads_to_a_scalar(t)]
                yield from self._races(across, 0, threads.block_of, "grid")
            for interval in _by_epoch(outer, 1):
                yield from self._races(interval, threads.block_of, threads.warp_of, "block")
                for stretch in _by_epoch(interval, 0):
                    yield from self._races(stretch, threads.warp_of, threads.lanes, "warp")

    def after_hand_off(self, store: Touch, atomic: ir.Node, touches: Sequence[Touch]) -> Iterator[Race]:
        """Whichever block comes last reads what the others stored, so the test for that hides nothing."""
        later = (t for t in touches if t.epochs[2] == store.epochs[2] + 1 and t.offsets is not None)
        reads = [t for t in later if t.kind == "read" and t.doubts]
        self._grain, self._cells = gcd(*(t.size for t in (store, *reads))) or 1, {}
        for _, lanes, read, readers in self._against([store], reads, 0, self.threads.block_of, False):
            race = self._race(store, int(lanes[0]), read, int(readers[0]), "grid")
            race.hand_off = atomic
            yield race
            return

    @staticmethod
    def _certain(touch: Touch, varying: int) -> bool:
        """Whether the threads in question all make the access, or none does."""
        return not any(doubt.condition.taint & (varying | UNMODELLED) for doubt in touch.doubts)

    def _compares_data(self, touch: Touch) -> bool:
        """A store to shared memory that only a comparison of data decides on, as in a sorting network."""
        tests = [
            doubt for doubt in touch.doubts if doubt.condition.taint & (self.threads.in_block | UNMODELLED)
        ]
        return (
            self._shared
            and touch.stores
            and len(tests) == 1
            and _is_plain_test(tests[0])
            and _purely_loaded(tests[0].condition, _has_direction(tests[0].node))
        )

    def _cells_of(self, touch: Touch) -> tuple[Any, Any]:
        found = self._cells.get(touch)
        if found is None:
            lanes, cells = self.threads.lanes, self.threads.spread(touch.offsets)
            if touch.mask is not True:
                lanes, cells = lanes[touch.mask], cells[touch.mask]
            cells = cells // self._grain
            width = min(touch.size // self._grain, _MOST_CELLS_PER_ACCESS)
            if width > 1:
                lanes, cells = np.repeat(lanes, width), (cells[:, None] + np.arange(width)).ravel()
            found = self._cells[touch] = (lanes, cells)
        return found

    def _may_meet(self, touches: Sequence[Touch]) -> bool:
        threads = self.threads
        if not self._shared or not 0 < (self.memory.size or 0) <= _LARGEST_TABLE:
            if self._each_has_its_own(touches):
                return False
            group = threads.block_of if self._shared else 0
            return next(self._conflicts(touches, group, threads.lanes), None) is not None
        # Shared memory is small enough for a table of each cell's writer, which needs no sorting.
        per_block = (self.memory.size or 0) // self._grain + 1
        writes = [self._cells_of(t) for t in touches if t.stores or t.accumulates]
        reads = [self._cells_of(t) for t in touches if not (t.stores or t.accumulates)]
        lanes, cells = map(np.concatenate, zip(*writes, *reads, strict=True))
        keys = cells.clip(0, per_block - 1) + threads.block_of[lanes] * per_block
        written = sum(len(piece) for piece, _ in writes)
        writers = np.full(per_block * len(threads.blocks), -1, np.int32)
        writers[keys[:written]] = lanes[:written]
        found = writers[keys]
        return bool(((found != lanes) & (found >= 0)).any())

    @staticmethod
    def _each_has_its_own(touches: Sequence[Touch]) -> bool:
        """Whether all are of one element for each lane, as in `y[i] += x[i]`."""
        offsets, size = touches[0].offsets, touches[0].size
        return (
            offsets.__class__ is Array
            and all(
                t.size == size and (t.offsets is offsets or np.array_equal(t.offsets, offsets))
                for t in touches
            )
            and bool((offsets[1:] - offsets[:-1] >= size).all())
        )

    def _keys(self, touch: Touch, group: Any) -> tuple[Any, Any]:
        lanes, cells = self._cells_of(touch)
        return lanes, cells + group[lanes] * _GROUP_STRIDE if isinstance(group, Array) else cells

    def _conflicts(
        self, touches: Sequence[Touch], group: Any, owner: Any
    ) -> Iterator[tuple[Touch, Any, Touch, Any]]:
        """Pairs of accesses, with the lanes of each at which different owners in a group meet at one cell."""
        stores = [t for t in touches if t.stores]
        others = [t for t in touches if not t.stores]
        yield from self._against(stores, others, group, owner, True)
        sums = [t for t in touches if t.accumulates]
        yield from self._against(sums, [t for t in others if t.kind == "read"], group, owner, False)

    def _against(
        self,
        writers: Sequence[Touch],
        readers: Sequence[Touch],
        group: Any,
        owner: Any,
        among_themselves: bool,
    ) -> Iterator[tuple[Touch, Any, Touch, Any]]:
        if not writers or not (readers or among_themselves):
            return
        pieces = [self._keys(t, group) for t in writers]
        lanes, keys = (np.concatenate(column) for column in zip(*pieces, strict=True))
        which = np.repeat(np.arange(len(writers)), [len(piece[0]) for piece in pieces])
        order = keys.argsort(kind="stable")
        repeated = keys[order[1:]] == keys[order[:-1]]
        if repeated.any():
            order = np.lexsort((owner[lanes], keys))
        lanes, keys, which = lanes[order], keys[order], which[order]
        owners = owner[lanes]
        if among_themselves:
            hits = np.flatnonzero(repeated & (owners[1:] != owners[:-1]))
            pairs = which[hits] * len(writers) + which[hits + 1]
            for pair in np.unique(pairs)[:_MOST_PAIRS].tolist() if hits.size else ():
                at = hits[pairs == pair]
                yield writers[pair // len(writers)], lanes[at], writers[pair % len(writers)], lanes[at + 1]
        for reader in readers:
            alike = reader.offsets is writers[0].offsets and reader.mask is writers[0].mask
            if len(writers) == 1 and alike and reader.size == writers[0].size and not repeated.any():
                continue
            reading, wanted = self._keys(reader, group)
            start = np.minimum(keys.searchsorted(wanted), keys.size - 1)
            found = (keys[start] == wanted).nonzero()[0]
            if not found.size:
                continue
            reading, start = reading[found], start[found]
            end = keys.searchsorted(wanted[found], "right") - 1
            at = np.where(owners[start] != owner[reading], start, end)
            clash = owners[at] != owner[reading]
            at, reading = at[clash], reading[clash]
            for index in np.unique(which[at])[:_MOST_PAIRS].tolist() if at.size else ():
                chosen = which[at] == index
                yield writers[index], lanes[at[chosen]], reader, reading[chosen]

    def _races(self, touches: Sequence[Touch], group: Any, owner: Any, level: Level) -> Iterator[Race]:
        seen = set()
        for one, lanes, other, other_lanes in self._conflicts(touches, group, owner):
            pair = frozenset((one.site, other.site))
            if pair in seen or not (
                set(one.doubts) <= set(other.doubts) or set(other.doubts) <= set(one.doubts)
            ):
                continue
            guarded = [t for t in (one, other) if not self._certain(t, self.threads.in_block)]
            if len(guarded) > 1:
                continue
            at = 0
            if one.kind == "write" and other.kind == "write":
                differing = _differing(one, lanes, other, other_lanes)
                if differing is None:
                    continue
                at = differing
            seen.add(pair)
            race = self._race(one, int(lanes[at]), other, int(other_lanes[at]), level)
            race.condition = guarded[0].doubts[-1].node if guarded else None
            race.writes_back = self._writes_back(one, int(lanes[at]), other, int(other_lanes[at]))
            if self._shared and other.kind == "read" and one.order < other.order:
                race.overwrites = self._unread_before(one, int(lanes[at]))
            yield race

    def _writes_back(self, store: Touch, lane: int, read: Touch, reader: int) -> bool:
        if read.kind != "read" or read.order > store.order or store.value is None:
            return False
        place, stores = self.threads.spread(store.offsets), self.threads.spread(store.mask)
        several = np.count_nonzero(stores & (place == place[lane]) & self._in_block_of(lane)) > 1
        loaded = (each.offsets for each in store.value.sources if isinstance(each, LoadedAt))
        return bool(several) and any(at_lane(each, reader) == place[lane] for each in loaded)

    def _in_block_of(self, lane: int) -> Any:
        return self.threads.block_of == self.threads.block_of[lane]

    def _unread_before(self, store: Touch, lane: int) -> ir.Node | None:
        """The store of loaded data that was the last access to this place, if a barrier has published it."""
        spread, offset = self.threads.spread, at_lane(store.offsets, lane)
        for touch in reversed(self._touches) if store.kind == "write" and not store.doubts else ():
            if touch.order >= store.order:
                continue
            if touch.offsets is None:
                return None
            inside = spread(touch.offsets) - offset
            here = (
                spread(touch.mask) & self._in_block_of(lane) & (-touch.size < inside) & (inside < store.size)
            )
            if here.any():
                published = (
                    touch.site != store.site and not touch.doubts and touch.epochs[1] < store.epochs[1]
                )
                holds_data = touch.kind == "write" and touch.value is not None and touch.value.data is None
                return (*touch.site.calls, touch.site.node)[0] if published and holds_data else None
        return None

    def _race(self, one: Touch, lane: int, other: Touch, other_lane: int, level: Level) -> Race:
        if (other.order, other_lane) < (one.order, lane):
            one, lane, other, other_lane = other, other_lane, one, lane
        first, second = (
            Party(t.site, self.threads.thread(at), t.kind) for t, at in ((one, lane), (other, other_lane))
        )
        offsets = [
            int(self.threads.spread(t.offsets)[at])
            for t, at in ((one, lane), (other, other_lane))
            if t.offsets is not None
        ]
        taint = one.address.taint | other.address.taint
        offset = max(offsets) if len(offsets) == 2 else None
        race = Race(second.site, second.thread, taint, self.memory, offset, other.type, first, second, level)
        race.interval = other.after
        return race

    def _guarded_updates(self, touches: Sequence[Touch]) -> Iterator[Race]:
        """`if (data[i] > 0) count[0]++`: nothing in such a test keeps two threads from passing it."""
        for touch in touches:
            if not touch.stores or touch.offsets.__class__ is not int or not touch.doubts:
                continue
            if touch.kind == "write" and not _checks_then_acts(touch, touches):
                continue
            tests = [doubt for doubt in touch.doubts if doubt.condition.taint & self.threads.in_block]
            lanes = np.flatnonzero(self.threads.spread(touch.mask)[: self.threads.per_block])
            if tests and lanes.size > 1 and all(_is_plain_test(doubt) for doubt in tests):
                race = self._race(touch, int(lanes[0]), touch, int(lanes[1]), "block")
                race.condition = tests[0].node
                yield race

    def _loaded_indices(self, touches: Sequence[Touch]) -> Iterator[Race]:
        """Races that hold for every index that loaded data could give."""
        size, threads = self.memory.size, self.threads
        for touch in touches:
            if touch.offsets is not None or not size or touch.doubts or not _purely_loaded(touch.address):
                continue
            lanes = np.flatnonzero(threads.spread(touch.mask)[: threads.per_block])
            if not lanes.size or not touch.address.taint & threads.in_block:
                continue
            competing = lanes.size * (1 if self._shared else prod(threads.grid))
            if touch.kind == "update" and lanes.size > 1 and competing > size // touch.size:
                yield self._race(touch, int(lanes[0]), touch, int(lanes[1]), "block")
            elif self._shared and lanes[-1] // WARP != lanes[0] // WARP:
                yield from self._beside_whole_pass(touch, lanes, touches)

    def _beside_whole_pass(self, touch: Touch, lanes: Any, touches: Sequence[Touch]) -> Iterator[Race]:
        """An access at any index conflicts with a pass over the whole array in the same interval."""
        per_block = self.threads.per_block
        for stores in (True, False) if touch.kind != "read" else (True,):
            rivals = [
                t
                for t in touches
                if t.offsets is not None and not t.doubts and t.epochs[1] == touch.epochs[1]
                if t.stores == stores and t.kind != "atomic"
            ]
            reached = set()
            for rival in rivals:
                active = self.threads.spread(rival.mask)[:per_block]
                reached |= set(self.threads.spread(rival.offsets)[:per_block][active].tolist())
            if rivals and len(reached) * rivals[0].size >= (self.memory.size or 0):
                lane = first_lane(rivals[0].mask)
                other = next(int(at) for at in lanes if at // WARP != lane // WARP)
                yield self._race(rivals[0], lane, touch, other, "block")


def _by_epoch(touches: Sequence[Touch], level: int) -> Iterator[list[Touch]]:
    for _, run in groupby(touches, key=lambda touch: touch.epochs[level]):
        group = list(run)
        if any(touch.kind != "read" for touch in group):
            yield group


def _purely_loaded(value: Value, but_for_a_flag: bool = False) -> bool:
    pure = all(isinstance(source, LoadedAt) for source in value.sources[: 2 if but_for_a_flag else None])
    return (
        pure and bool(value.sources) and value.taint & (LOADED | VARYING | UNMODELLED | EXCHANGED) == LOADED
    )


def _data_leads_to_a_scalar(touch: Touch) -> bool:
    """A read or an atomic at one address, by each thread whose own element of some array passes a test."""
    if touch.stores or touch.offsets.__class__ is not int:
        return False
    conditions = [doubt.condition for doubt in touch.doubts]
    own = (
        isinstance(source, LoadedAt) and isinstance(source.offsets, Array)
        for condition in conditions
        for source in condition.sources
    )
    return any(own) and not any(each.taint & (VARYING | UNMODELLED | EXCHANGED) for each in conditions)


def _has_direction(node: ir.Node) -> bool:
    """`(a > b) == ascending`, which data can pass whichever way the flag stands."""
    return isinstance(node, ir.If) and getattr(node.condition, "operator", "") == "=="


def _checks_then_acts(store: Touch, touches: Sequence[Touch]) -> bool:
    """`if (v > *best) *best = v`: the store depends on a read of the same place, and on the thread."""
    branch = store.doubts[-1].node.at
    earlier = (t for t in touches if t.kind == "read" and t.order < store.order and t.epochs == store.epochs)
    same = (t.site.node.at for t in earlier if t.offsets.__class__ is int and t.offsets == store.offsets)
    read = any(at.chunk is branch.chunk and branch.start <= at.start < branch.end for at in same)
    return read and store.value is not None and store.value.data is None and not store.value.taint & EXCHANGED


def _is_plain_test(doubt: Doubt) -> bool:
    node = doubt.node
    if not isinstance(node, ir.If) or doubt.condition.taint & (VARYING | UNMODELLED | EXCHANGED):
        return False
    # A flag or an equality may single out one thread; a threshold can't.
    test = node.condition
    if isinstance(test, ir.Binary) and test.operator == "&&" and isinstance(doubt.condition.origin, Possible):
        # `i < n && a[i] > b`
        test = test.right
    if isinstance(test, ir.Binary) and test.operator == "==":
        # `(a > b) == ascending`
        test = test.left
    return isinstance(test, ir.Binary) and test.operator in ("<", "<=", ">", ">=")


def _differing(one: Touch, lanes: Any, other: Touch, other_lanes: Any) -> int | None:
    """The first of the pairs of lanes that store different values; None if no pair is known to."""
    assert one.value is not None and other.value is not None
    first, second = (
        v if isinstance(v.data, (int, float, Array)) else unknown_from(v.type, v)
        for v in (one.value, other.value)
    )
    if (first.taint | second.taint) & (EXCHANGED | UNMODELLED):
        return None
    if (first.data is None) != (second.data is None) or (first.taint | second.taint) & VARYING:
        return 0
    columns = (
        [(first.data, second.data)]
        if first.data is not None
        else zip(first.sources, second.sources, strict=False)
    )
    differs = np.zeros(len(lanes), bool)
    for mine, theirs in columns:
        mine, theirs = (getattr(x, "offsets", x) for x in (mine, theirs))
        differs |= (mine[lanes] if isinstance(mine, Array) else mine) != (
            theirs[other_lanes] if isinstance(theirs, Array) else theirs
        )
    return int(differs.argmax()) if differs.any() else None
