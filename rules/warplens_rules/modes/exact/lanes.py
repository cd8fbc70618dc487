"""The lanes of the exact mode: their memory is real bytes, and some may wait for others."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from warplens_rules.interpret.flow import OutOfBudget
from warplens_rules.interpret.machine import Machine
from warplens_rules.judge.facts import Waiting
from warplens_rules.model import ir
from warplens_rules.model.types import IntType
from warplens_rules.modes.exact.atomics import apply_atomic
from warplens_rules.modes.exact.data_memory import Unmodelled, gather, scatter
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.meetings import Arrival, Meetings
from warplens_rules.modes.exact.printf import printed
from warplens_rules.modes.exact.stops import Halt, Stops
from warplens_rules.modes.exact.strands import Again, Pause, Strands, Stuck
from warplens_rules.modes.exact.waits import Waits
from warplens_rules.modes.lanes import DeviceLanes
from warplens_rules.modes.launch import Launch
from warplens_rules.values.events import THREADS, Access, AccessKind, Agent, Reach
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import CHOSEN, LOADED
from warplens_rules.values.threads import FULL_WARP, Threads
from warplens_rules.values.value import NOTHING, Mask, Ref, Value, unknown_from, without

_MOST_OUTPUT = 1 << 17
# About as many as the largest GPUs hold at once.
_MOST_RESIDENT_THREADS = 1 << 18
_MOST_SIGNALS_HEARD = 16
# An atomic costs an operation for each so many lanes.
_LANES_AN_OPERATION = 32


def _chosen(value: Value) -> Value:
    marked = value.retyped(value.type, CHOSEN)
    if isinstance(value.data, dict):
        marked.data = {at: _chosen(item) for at, item in value.data.items()}
    return marked


class ExactLanes(DeviceLanes):
    def __init__(self, m: Machine, launch: Launch, threads: Threads, device: Device) -> None:
        super().__init__(m, launch, threads, device.batches)
        self.device = device
        self.stops = Stops(m, self.run, device.where, device.passed)
        self.stops.goes_past_races = device.goes_past_races
        self.strands = Strands(m, threads, self.exit, device.plan)
        self.waits = Waits(self.judge, self.exit)
        # How often shared or global memory has changed.
        self.changes = 0
        self._holding_made_up: set[Memory] = set()
        # The last atomic that drew tickets from a counter, and those.
        self.drawn: tuple[Access, Value] | None = None
        self._meetings = Meetings(self.strands, threads, self.run, self.exit, self.record)
        self.shared_data: dict[Memory, Any] = {}
        # The last signals that were read with their values, and the last test of an object that failed.
        self._heard: deque[tuple[Access, Value]] = deque(maxlen=_MOST_SIGNALS_HEARD)
        self._polled: Callable[[int], Waiting] | None = None

    # Waiting

    def run_strands(self, body: Callable[[], object]) -> None:
        try:
            self.strands.run(body)
        except Again as again:
            # In lockstep, lanes contend as they never will again.
            if again.is_sound:
                self.judge.find_races()
                self.stops.at_fault()
            raise
        except OutOfBudget:
            raise Halt("limit", self.launch.kernel, "It takes more operations than the run allows.") from None
        except Stuck as stuck:
            self.judge.find_races()
            self.stops.at_fault()
            fault = self.waits.deadlock(stuck.pauses)
            if any(each.memory and each.memory.space != "shared" for each in fault.waits):
                self._run_all_blocks(fault.site.node, "a wait for other blocks")
            self.run.report(fault)
            self.stops.at_fault()

    def _run_all_blocks(self, node: ir.Node, what: str) -> None:
        """Starts again, unless they are all running already."""
        total, plan = prod(self.threads.grid), self.device.plan
        if len(self.threads.blocks) == total:
            return
        if self.device.block_count < total or total * self.threads.per_block > _MOST_RESIDENT_THREADS:
            self.stops.refuse(node, f"{what} among this many threads")
        plan.blocks_at_once, plan.is_whole, plan.labels = total, True, None
        plan.cuts.clear()
        raise Again

    def wait_until(
        self, node: ir.Node, ready: Callable[[], Mask], why: Callable[[int], str], about: object = None
    ) -> bool:
        if not self.m.quiet and self.m.mask is not False:
            self.strands.wait(Pause(self.m.site(node), self.m.mask, ready, self._described(node, why, about)))
        return True

    def _described(self, node: ir.Node, why: Callable[[int], str], about: object) -> Callable[[int], Waiting]:
        site = self.m.site(node)
        return lambda lane: Waiting(site, self.threads.thread(lane), 1, why(lane), about)

    def poll(self, node: ir.Node, failed: Mask, why: Callable[[int], str], about: object = None) -> None:
        self._polled = None if failed is False else self._described(node, why, about)

    def release(self, node: ir.Node, key: object, which: Any) -> None:
        self.strands.progress += 1
        super().release(node, key, which)

    def needs_values(self, node: ir.Node, reason: str) -> None:
        self.m.unmodelled(node, reason)

    def heed_signal(self, node: ir.Node, repeats: bool) -> None:
        super().heed_signal(node, repeats)
        strand, spread = self.strands.current, self.threads.spread
        strand.heard += 1
        for read, value in self._heard:
            columns = (
                (read.offsets, *(x.data for x in value.data.values()))
                if isinstance(value.data, dict)
                else (read.offsets, value.data)
            )
            strand.heard += hash(
                tuple(spread(x)[spread(read.guard)].tobytes() for x in columns if x is not None)
            )
        if self._heard or self._polled:
            strand.last_heard = self._polled or list(self._heard)
        self._heard.clear()
        self._polled = None

    def next_round(
        self, key: object, node: ir.Node, registers: Callable[[], list[Any]], counts: bool = False
    ) -> None:
        """The loop that `key` stands for comes round. `registers` gives all that a round may change."""
        strand, site = self.strands.current, self.m.site(node)

        def describe(lane: int) -> Waiting:
            heard = strand.last_heard
            return heard(lane) if callable(heard) else self.waits.spin(site, heard or (), lane)

        self.strands.next_round(key, site, registers, describe, counts)

    # Meeting

    def _meet(self, node: ir.Node, scope: Reach, named: Any = None, orders: bool = True) -> None:
        self._pooled(node, scope, named, orders, NOTHING)

    def _pooled(
        self, node: ir.Node, scope: Reach, named: Any, orders: bool, value: Value
    ) -> tuple[Value, Mask]:
        mask = self.m.mask
        if self.m.quiet or mask is False or not self._meetings.is_split(scope, mask):
            if scope == Reach.WARP and mask is not False and not self.m.quiet:
                self._meetings.mind_other_side(mask, named)
            super()._meet(node, scope, named, orders)
            return value, mask
        if named is None:
            named = self.threads.ballot(mask) if scope == Reach.WARP and orders else FULL_WARP
        arrival = Arrival(
            self.m.site(node), scope, orders, named, None if value is NOTHING else value, mask, mask
        )
        self._meetings.join(arrival)
        return arrival.value or value, arrival.present

    def warp_exchange(self, node: ir.Node, named: Any = None, value: Value = NOTHING) -> tuple[Value, Mask]:
        pooled, present = self._pooled(node, Reach.WARP, named, False, value)
        if value is NOTHING and without(present, self.m.mask) is not False:
            self.stops.refuse(node, "this among lanes of a warp that have waited for each other")
        return pooled, present

    def block_exchange(self, node: ir.Node, value: Value) -> tuple[Value, Mask]:
        return self._pooled(node, Reach.BLOCK, None, True, value)

    def await_other_side(self, node: ir.Node) -> None:
        self.strands.part(self.m.mask)

    def grid_barrier(self, node: ir.Node) -> None:
        self._run_all_blocks(node, "a grid-wide sync")
        super().grid_barrier(node)

    # Memory

    def _place(self, ref: Value, node: ir.Node, writes: bool = True, homes: Any = None) -> tuple[Any, Any]:
        """The bytes, and each lane's offset in them."""
        memory = ref.memory
        self.stops.at_fault()
        if memory is not None and memory.size is None:
            self.stops.refuse(node, f"the type `{memory.type.name}`")
        if memory is None or ref.data is None or memory.size is None:
            self.stops.lacks(ref, node, "the address")
        if memory.space != "shared":
            return self.device.to_change(memory) if writes else self.device.bytes[memory], ref.data
        if memory not in self.shared_data:
            size = memory.size * len(self.threads.blocks)
            self.shared_data[memory] = np.full(size, self.device.unset_byte, np.uint8)
        several = len(self.threads.blocks) > 1
        homes = self.threads.block_of if homes is None else homes
        return self.shared_data[memory], ref.data + homes * memory.size if several else ref.data

    def bytes_at(self, ref: Ref, node: ir.Node) -> tuple[Any, Any] | None:
        return None if self.m.quiet or self.m.mask is False else self._place(ref, node)

    def access(
        self, ref: Ref, node: ir.Node, kind: AccessKind, *how: Any, agent: Agent = THREADS
    ) -> Access | None:
        # Whether an index wrapped around on its way matters less than where it ends up.
        ref.wrap = None
        if not self.m.quiet and self.m.mask is not False and ref.data is None:
            self.stops.lacks(ref, node, "the address")
        access = super().access(ref, node, kind, *how, agent=agent)
        if access and access.value is not None and access.value.data is not None:
            # Two stores race if their values differ, wherever those came from.
            access.value = access.value.retyped(access.value.type)
            access.value.taint = 0
        self.stops.at_fault()
        if access and self.device.watcher:
            self.device.watcher.access(access, self)
        return access

    def contents(self, access: Access) -> Value:
        ref: Any = access.address
        node = access.site.node
        if ref.memory.space != "shared":
            self.judge.among_batches(access, differs=False)
        elif self.device.unwritten_read is None:
            # Such a read is harmless when its value is dropped, so the run goes on.
            lanes, earlier = self.judge.freshness.unwritten(ref, access.guard)
            if lanes is not False and earlier is None:
                self.device.unwritten_read = self.stops.halt_for(self.unset(ref, node, lanes))
        value = gather(*self._place(ref, node, False, access.homes), ref.type, ref.taint | LOADED)
        if ref.memory in self._holding_made_up or (
            access.order == "plain" and ref.memory in self.device.made_up
        ):
            value = _chosen(value)
        elif ref.memory in self.device.made_up:
            # A counter that starts elsewhere would lead other ways, but to the same meetings.
            self.device.path |= CHOSEN
        if access.order != "plain":
            self._heard.append((access, value))
        return value

    def keep(self, access: Access, value: Value) -> None:
        ref: Any = access.address
        node = access.site.node
        try:
            differs = scatter(
                *self._place(ref, node, True, access.homes), value, self.m.mask, self.threads.count
            )
        except Unmodelled as error:
            if error.value.memory is not None:
                self.stops.refuse(node, "a pointer that is stored in shared or global memory")
            self.stops.lacks(error.value, node, "the value stored")
        self._note_change(differs)
        if value.taint & CHOSEN:
            self._holding_made_up.add(ref.memory)
        if ref.memory.space == "shared":
            undefined = (
                value.garbage
                and getattr(getattr(value.garbage.fact, "memory", None), "space", "") != "shared"
            )
            self.judge.freshness.write(ref, self.m.mask, value if undefined else None)
        else:
            self.stops.if_undefined(value)
            self.judge.among_batches(access, differs)

    def _note_change(self, differs: bool) -> None:
        self.changes += differs
        self.strands.progress += differs

    def apply(self, atomic: Access, operands: list[Value]) -> Value:
        ref, node, threads = atomic.address, atomic.site.node, self.threads
        if atomic.operation == "Load":
            return self.contents(atomic)
        data, offsets = self._place(ref, node, True, atomic.homes)
        assert ref.memory is not None
        for operand in operands:
            self.stops.if_undefined(operand)
        is_store, changed = atomic.operation == "Store", np.zeros(threads.count, bool)
        operation, mask = "Exch" if is_store else atomic.operation, self.m.mask
        old = apply_atomic(
            operation, data, offsets, ref.type, operands, threads, mask, ref.memory.space, changed
        )
        if old is None:
            self.stops.lacks(unknown_from(ref.type, *operands), node, "the operand")
        self.m.ops += int(np.count_nonzero(threads.spread(mask))) // _LANES_AN_OPERATION
        self._note_change(bool(changed.any()))
        if not is_store:
            atomic.changed = changed
            self._heard.append((atomic, old))
        is_counter = atomic.offsets.__class__ is int and isinstance(ref.type, IntType)
        if operation in ("Add", "Inc") and is_counter and ref.memory.space != "shared" and changed.any():
            self.drawn = atomic, old
        if ref.memory.space != "shared":
            self.judge.among_batches(atomic, differs=True)
        return old

    def approximate(self, node: ir.Node, what: str, only_computes: bool = False) -> None:
        self.stops.refuse(node, what)

    def print(self, given: list[Value], node: ir.Node) -> None:
        if self.m.quiet:
            return
        if not given or not isinstance(form := given[0].origin, ir.String):
            self.stops.refuse(node, "a `printf` whose format is not a literal")
        for argument in given[1:]:
            self.stops.if_undefined(argument)
        lines, room = [], _MOST_OUTPUT - len(self.device.output)
        try:
            for lane in np.flatnonzero(self.threads.spread(self.m.mask)).tolist():
                if room > 0:
                    lines.append(printed(form.value, given[1:], lane))
                    room -= len(lines[-1])
        except Unmodelled as error:
            self.stops.lacks(error.value, node, "a value printed")
        except ValueError as error:
            self.stops.refuse(node, str(error))
        self.device.output += "".join(lines)
