"""Watches the lanes' accesses to memory that threads share, and checks each against its allocation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from warplens_rules.interpret.flow import Flow
from warplens_rules.judge import facts
from warplens_rules.judge.races import RaceFinder, Touch
from warplens_rules.judge.reductions import left_out
from warplens_rules.model import ir
from warplens_rules.model.types import PACKED, StructType, extent, innermost
from warplens_rules.values.arithmetic import displace
from warplens_rules.values.conversions import as_int64
from warplens_rules.values.events import Site
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import POSITION, UNMODELLED
from warplens_rules.values.threads import WARP, Threads
from warplens_rules.values.value import (
    NULL_OFFSET,
    Array,
    Mask,
    Ref,
    Value,
    at_lane,
    both,
    bounds,
    first_lane,
)

Kind = Literal["read", "write", "update", "atomic"]


class Watcher:
    def __init__(self, flow: Flow, threads: Threads, run: facts.KernelRun) -> None:
        self.flow = flow
        self.threads = threads
        self.run = run
        self.touches: dict[Memory, list[Touch]] = defaultdict(list)
        self.epochs = (0, 0, 0)
        self.last_barrier: ir.Node | None = None
        self.shared_reads = self.shared_stores = 0
        # Asynchronous copies that have not been waited for, in their groups.
        self.in_flight: list[list[Touch]] = []
        # How many of them were started, committed or waited for.
        self.async_steps = 0
        # The accesses so far, how many of them were more than reads, and how many had a known address.
        self.count = self.stores = self.located = 0
        # For each guard, the index that it last compared and the lanes that it admitted.
        self._admitted: dict[facts.Guard, tuple[Value, Mask]] = {}
        # For an inclusive guard, a later one that keeps the same index from the same bound.
        self._stricter: dict[facts.Guard, list[facts.Guard]] = {}
        # Stores that other blocks were told of too early, each with the atomic that told them.
        self._unpublished: dict[Memory, list[tuple[Touch, ir.Node]]] = defaultdict(list)
        self._reported: set[Any] = set()
        # For each memory, the last access after which rounds that were left out may have read any part of it.
        self._read_unseen: dict[Memory, int] = {}

    def cut(self, level: Literal["warp", "block", "grid"]) -> None:
        """Orders everything so far before everything to come, among the threads of that level."""
        warp, block, grid = self.epochs
        self.epochs = (warp + 1, block + (level != "warp"), grid + (level == "grid"))

    def report(self, fault: facts.Fault) -> None:
        key = (type(fault), fault.site, getattr(fault, "kind", None))
        if key not in self._reported:
            self._reported.add(key)
            self.run.faults.append(fault)

    def guard(self, node: ir.Node, index: Value, bound: Value, inclusive: bool, passes: Any) -> None:
        mask, site = self.flow.mask, self.flow.site(node)
        active: Any = index.data[mask] if index.data.__class__ is Array and mask is not True else index.data
        low, high = (
            (int(active.min()), int(active.max())) if isinstance(active, Array) else (int(active),) * 2
        )
        guard = self.run.guards.get(site)
        if guard is None or guard.bound != bound.data:
            guard = facts.Guard(site, bound.data, inclusive, index.taint, bound.taint, low, high)
            self._admitted.pop(self.run.guards.get(site), None)  # type: ignore[arg-type]
            self.run.guards[site] = guard
        guard.lowest, guard.highest = min(low, guard.lowest), max(high, guard.highest)
        guard.rejects = guard.rejects or high >= guard.limit
        self._admitted[guard] = (index, both(mask, passes))
        for other, (tested, _) in () if inclusive else self._admitted.items():
            if other.inclusive and other.bound == guard.bound and tested.data is index.data:
                self._stricter[other] = [guard]
        if inclusive and not guard.accesses and index.data.__class__ is Array:
            self._note_earlier_load(guard, index.data)

    def _note_earlier_load(self, guard: facts.Guard, index: Any) -> None:
        """In `v = a[i]; sum += i < n ? v : 0` the guard comes after the load that it is about."""
        for memory, touches in self.touches.items():
            load = touches[-1] if touches and isinstance(memory, Buffer) else None
            if load is None or load.kind != "read" or load.offsets.__class__ is not Array:
                continue
            mask = both(self.flow.mask, load.mask)
            if _holds_element(load.address, index, mask):
                edge = both(mask, index == guard.bound)
                details = self._access(
                    load.address, load.site.node, False, first_lane(mask if edge is False else edge)
                )
                guard.accesses[load.site] = facts.UnderGuard(
                    load.site, *details[1:], True, edge is not False, selected=True, in_row=True
                )

    def _guards_over(self, ref: Value, guards: Iterable[facts.Guard]) -> list[facts.Guard]:
        """The guards on this address that every active lane has passed."""
        mask = self.flow.mask
        return [
            guard
            for guard in guards
            if guard.index_taint & POSITION & ref.taint
            and guard in self._admitted
            and (admitted := self._admitted[guard][1]) is not False
            if admitted is True or admitted is mask or (mask is not True and both(mask, admitted) is mask)
        ]

    def check(self, ref: Ref, node: ir.Node, writes: bool) -> bool:
        """Reports an access that is misaligned, or that leaves its allocation and so gives False."""
        memory, offsets, flow = ref.memory, ref.data, self.flow
        assert memory is not None
        if offsets is None or ref.type.size is None:
            if memory.size == 0 and memory.space == "shared":
                self.report(facts.OutOfBounds(*self._access(ref, node, writes, first_lane(flow.mask)), 0, ()))
            return True
        if ref.subscript is not None and not flow.doubts:
            self._check_field(ref, node, writes)
        low, high = (offsets, offsets) if offsets.__class__ is int else (ref.low, ref.high)
        outside = memory.size is not None and (low < 0 or high + ref.type.size > memory.size)
        if memory.space == "local" and not (outside or ref.wrap) and low >= 0:
            return True
        if ref.taint & UNMODELLED and memory.space != "local":
            # It has stepped over elements of unknown size.
            return True
        alignment = ref.type.alignment
        own = innermost(memory.type)
        punned = alignment > own.alignment or memory.type.size is None
        punned = punned or (ref.type is not own and alignment > 1 and not isinstance(own, StructType))
        # A flag may also have decided how large the host made a buffer.
        unsure = bool(flow.doubts) if isinstance(memory, Buffer) and memory.size is not None else flow.unsure
        if unsure or not (outside or punned or ref.wrap or low < NULL_OFFSET // 2):
            return True
        if ref.wrap is not None and self._wrapped(ref, node):
            return False
        if low < NULL_OFFSET // 2:
            null = both(flow.mask, offsets < NULL_OFFSET // 2)
            if null is not False:
                self.report(
                    facts.NullAccess(flow.site(node), self.threads.thread(first_lane(null)), ref.taint)
                )
                return False
        if outside:
            assert memory.size is not None
            bad = both(flow.mask, (offsets < 0) | (offsets > memory.size - ref.type.size))
            if bad is not False:
                furthest = int(self.threads.spread(offsets)[self.threads.spread(bad)].max())
                details = self._access(ref, node, writes, first_lane(bad))
                self.report(
                    facts.OutOfBounds(*details, furthest, tuple(self._guards_over(ref, self._admitted)))
                )
                return False
        if punned and memory.space != "local" and not ref.cv & PACKED:
            bad = both(flow.mask, offsets & (alignment - 1) != 0)
            if bad is not False:
                self.report(facts.Misaligned(*self._access(ref, node, writes, first_lane(bad))))
        return True

    def _check_field(self, ref: Ref, node: ir.Node, writes: bool) -> None:
        """An index past the end of an array inside a struct lands in the next field."""
        assert ref.subscript is not None and ref.memory is not None
        index, array, named = ref.subscript
        low, high = bounds(index)
        if low < 0 or high * extent(ref.type) >= extent(array):
            element = Ref(ref.type, None)
            field = Memory(" ".join(named.text.split()), "local", array.size, array, None)
            displace(field.whole(), element, index, extent(ref.type))
            self.check(element, node, writes)

    def _access(
        self, ref: Value, node: ir.Node, writes: bool, lane: int
    ) -> tuple[Site, Any, int, Any, int, Any, bool]:
        offset = at_lane(ref.data, lane) or 0
        return (
            self.flow.site(node),
            self.threads.thread(lane),
            ref.taint,
            ref.memory,
            offset,
            ref.type,
            writes,
        )

    def access_fault(
        self, kind: type[facts.Access], ref: Value, node: ir.Node, writes: bool, lanes: Mask
    ) -> Any:
        return kind(*self._access(ref, node, writes, first_lane(lanes)))

    def _wrapped(self, ref: Ref, node: ir.Node) -> bool:
        assert ref.wrap is not None
        bad = both(self.flow.mask, as_int64(ref.wrap.exact) != ref.data)
        if bad is False:
            return False
        lane, step, wrap = first_lane(bad), extent(ref.type), ref.wrap
        exact, actual = (at_lane(data, lane) // step for data in (wrap.exact, ref.data))
        site = Site(wrap.node, self.flow.calls)
        use = self.flow.site(node)
        self.report(
            facts.Wrapped(
                site,
                self.threads.thread(lane),
                ref.taint,
                wrap.type,
                exact,
                actual,
                use,
                "address",
                ref.memory,
            )
        )
        return True

    def touch(self, ref: Ref, node: ir.Node, kind: Kind, value: Value | None = None) -> Touch:
        memory, flow = ref.memory, self.flow
        assert memory is not None
        valid = self.check(ref, node, kind != "read")
        self.count += 1
        self.stores += kind != "read"
        site = flow.site(node)
        offsets = ref.data if ref.type.size is not None else None
        self.located += offsets is not None
        touch = Touch(
            self.count,
            site,
            kind,
            ref,
            offsets,
            ref.type,
            extent(ref.type),
            flow.mask,
            value,
            flow.doubts,
            self.epochs,
            self.last_barrier,
        )
        # Indices that wrap around meet others, which says nothing of the threads.
        if valid or (memory.space != "shared" and ref.wrap is None):
            self.touches[memory].append(touch)
        if isinstance(memory, Buffer):
            self._note_use(memory, touch)
        elif kind == "read":
            self.shared_reads += 1
        else:
            self.shared_stores += 1
        key = (site, kind == "read")
        first = key not in self.run.patterns
        if offsets is not None and not flow.doubts and first:
            self.run.patterns[key] = self._pattern(touch, memory)
        if self._admitted:
            self._under_guards(ref, node, kind, first and isinstance(memory, Buffer))
        return touch

    def skipped_reads(self, since: int) -> None:
        """Rounds were left out of a loop that has made the accesses after the first `since`."""
        for memory, touches in self.touches.items():
            if touches and touches[-1].order > since:
                self._read_unseen[memory] = self.count

    def hand_off(self, atomic: ir.Node) -> None:
        """The running lanes tell other blocks that theirs is done. Only their own stores are sure to be."""
        others = both(True, ~self.threads.whole_warps(self.flow.mask))
        for memory, touches in self.touches.items() if others is not False else ():
            for touch in reversed(touches if memory.space != "shared" else ()):
                if touch.epochs[1] != self.epochs[1]:
                    break
                behind = both(touch.mask, others)
                if touch.stores and touch.offsets is not None and behind is not False:
                    self._unpublished[memory].append((replace(touch, mask=behind), atomic))
        self.cut("grid")

    def land(self, newest_kept: int) -> None:
        """Waits for asynchronous copies. Until now their writes may not have happened."""
        landed = max(len(self.in_flight) - 1 - newest_kept, 0)
        for touch in (touch for group in self.in_flight[:landed] for touch in group):
            assert touch.address.memory is not None
            self.count += 1
            if touch.epochs[1] != self.epochs[1]:
                later = replace(touch, order=self.count, epochs=self.epochs, after=self.last_barrier)
                self.touches[touch.address.memory].append(later)
        del self.in_flight[:landed]

    def _under_guards(self, ref: Ref, node: ir.Node, kind: Kind, first: bool) -> None:
        assert ref.memory is not None
        pending = [g for g in self._admitted if g.inclusive or (first and ref.memory not in g.covers)]
        for guard in self._guards_over(ref, pending):
            if ref.data is not None and not self.flow.doubts:
                guard.covers.add(ref.memory)
            site = self.flow.site(node)
            if not guard.inclusive or self._guards_over(ref, self._stricter.get(guard, ())):
                continue
            if not (site in guard.accesses and guard.accesses[site].at_bound):
                index, mask = self._admitted[guard][0].data, self.flow.mask
                edge = both(mask, index == guard.bound)
                direct = _holds_element(ref, index, mask)
                lane = first_lane(mask if edge is False else edge)
                in_row = direct or _holds_element_at(ref, index, lane)
                details = self._access(ref, node, kind != "read", lane)
                guard.accesses[site] = facts.UnderGuard(*details, direct, edge is not False, in_row=in_row)

    def read_unwritten(self, node: ir.Node, lanes: Mask) -> None:
        """Blames an inclusive guard if these are just the lanes at its bound."""
        site = self.flow.site(node)
        for guard, (index, _) in self._admitted.items():
            if site in guard.accesses and both(lanes, index.data != guard.bound) is False:
                guard.accesses[site].unwritten = guard.accesses[site].at_bound

    def _pattern(self, touch: Touch, memory: Memory) -> facts.Pattern:
        threads, first = self.threads, first_lane(touch.mask)
        start = first - first % threads.per_block % WARP
        end = min(start + WARP, start - start % threads.per_block + threads.per_block)
        offsets = (
            touch.offsets[start:end].tolist()
            if touch.offsets.__class__ is Array
            else [touch.offsets] * (end - start)
        )
        active = range(end - start) if touch.mask is True else np.flatnonzero(touch.mask[start:end]).tolist()
        by_lane = {lane: offsets[lane] for lane in active}
        return facts.Pattern(
            touch.site, memory, touch.type, touch.kind != "read", by_lane, touch.address.taint
        )

    def use(self, buffer: Buffer) -> facts.Use:
        return self.run.uses.get(buffer.index) or self.run.uses.setdefault(buffer.index, facts.Use())

    def _note_use(self, buffer: Buffer, touch: Touch) -> None:
        use, offsets = self.use(buffer), touch.offsets
        use.reads = use.reads or touch.kind != "write"
        use.taint |= touch.address.taint
        use.type = use.type or touch.type
        if touch.kind != "read":
            use.writes, use.first_write = True, use.first_write or touch.site
        if offsets is None:
            use.vague = True
            return
        low, high = bounds(touch.address)
        grows = use.low is None or use.high is None or low < use.low or high + touch.size > use.high
        if offsets.__class__ is Array and (
            grows or (touch.kind != "read" and high + touch.size > use.written_end)
        ):
            active = offsets if touch.mask is True else offsets[touch.mask]
            low, high = int(active.min()), int(active.max())
        if grows:
            use.low = low if use.low is None else min(low, use.low)
            use.high = max(high + touch.size, use.high or 0)
        if touch.kind != "read":
            use.written_end = max(use.written_end, high + touch.size)

    def find_races(self) -> None:
        for memory, touches in self.touches.items():
            if any(touch.kind != "read" for touch in touches):
                finder = RaceFinder(self.threads, memory)
                self.run.faults += finder.find(touches)
                for store, atomic in self._unpublished.get(memory, ()):
                    self.run.faults += finder.after_hand_off(store, atomic, touches)
                if memory.space == "shared":
                    self.run.faults += left_out(
                        self.threads, memory, touches, self._read_unseen.get(memory, 0)
                    )
                    if memory.node and self.threads.per_block <= 2 * WARP and _is_half_used(memory, touches):
                        self.run.half_used.add(memory.node)


def _is_half_used(memory: Memory, touches: Iterable[Touch]) -> bool:
    half = (memory.size or 0) // 2
    return all(touch.offsets is not None and bounds(touch.address)[1] < half for touch in touches)


def _holds_element_at(ref: Value, index: Any, lane: int) -> bool:
    """Whether that lane accesses element `index` of the memory, alone or as part of a vector."""
    if ref.data is None or ref.memory is None:
        return False
    size = extent(ref.type)
    steps = (size, min(innermost(ref.memory.type).size or size, size))
    return any(0 <= at_lane(index, lane) * step - at_lane(ref.data, lane) < size for step in steps)


def _holds_element(ref: Value, index: Any, mask: Mask) -> bool:
    """Whether each lane accesses element `index`, alone or as part of a vector."""
    if ref.data is None or mask is False:
        return False
    if mask is not True and np.count_nonzero(mask) == 1:
        # One lane fits some size of element by chance.
        return _holds_element_at(ref, index, first_lane(mask))
    size = extent(ref.type)
    inside = (index * step - ref.data for step in (1, 2, 4, 8, 16) if step <= size)
    return any(both(mask, (within < 0) | (within >= size)) is False for within in inside)
