"""What the lanes do when a primitive asks."""

from __future__ import annotations

import re
from typing import Any

from warplens_rules.judge.facts import BadWarpMask, Party, Race, Uninitialised
from warplens_rules.judge.spin_waits import arrivals
from warplens_rules.judge.wraps import below_zero
from warplens_rules.library.lanes import Lanes
from warplens_rules.model import ir
from warplens_rules.model.types import UNKNOWN, Type
from warplens_rules.modes.sampled.lane_pacing import PacedMachine
from warplens_rules.semantics.entities import Foreign, Frame
from warplens_rules.values.events import MemoryOrder, Reach
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import EXCHANGED, LOADED, THREAD, VARYING
from warplens_rules.values.threads import WARP
from warplens_rules.values.value import Mask, Ref, Value, both

_CUB_COLLECTIVE = re.compile(r"(Block|Warp)[A-Z]\w+")


class DeviceMachine(PacedMachine):
    side = "device"

    @property
    def lanes(self) -> Lanes:
        return self

    def approximate(self, node: ir.Node, what: str) -> None:
        pass

    def warp_exchange(self, node: ir.Node, named: Any = None) -> None:
        self.warp_barrier(node, named)

    def tile_barrier(self, node: ir.Node, size: int) -> None:
        self.watcher.cut("block")

    def mask_fault(self, node: ir.Node, lanes: Mask, taint: int, *details: Any) -> None:
        self.fault_here(BadWarpMask, node, lanes, taint, *details)

    def absent_source(self, node: ir.Node, lane: int, named: int, source: int) -> Any:
        return BadWarpMask(
            self.site(node), self.threads.thread(lane), self.path | THREAD, "source", named, source
        )

    def _arrives(self, node: ir.Node) -> bool:
        return any(node in arrivals(x) for x in self.facts.functions if x.at.chunk is node.at.chunk)

    def fence(self, node: ir.Node, scope: Reach) -> None:
        self.fenced = True
        if self._arrives(node):
            self.watcher.cut("grid")

    def atomic(
        self,
        operation: str,
        ref: Ref,
        operands: list[Value],
        node: ir.Node,
        scope: Reach,
        order: MemoryOrder = "relaxed",
    ) -> Value:
        arrives = isinstance(node, ir.Asm) or (not self.fenced and self._arrives(node))
        if arrives:
            self.watcher.cut("grid")
        if self.access(ref, node, "atomic"):
            assert ref.memory is not None
            touches = self.watcher.touches[ref.memory]
            if touches and touches[-1].order == self.watcher.count:
                touches[-1].accumulates = operation in ("Add", "Sub") and not self.fenced
            lanes, earlier = self.freshness.unwritten(ref, self.mask)
            if (
                lanes is not False
                and operation != "Exch"
                and not any(d.condition.taint & ~LOADED & VARYING for d in self.doubts)
            ):
                fact = earlier or self.watcher.access_fault(Uninitialised, ref, node, False, lanes)
                fact.accumulates = True
                fact.untouched = ref.memory not in self.freshness.filled
                self.watcher.report(fact)
            if (
                operands
                and operands[0].garbage
                and not self.doubts
                and both(self.mask, operands[0].garbage.lanes) is not False
            ):
                self.watcher.report(operands[0].garbage.fact)
            self.freshness.write(ref, self.mask, None)
        if arrives or operation in ("CAS", "Exch") or (self.fenced and (self.doubts or not ref.memory)):
            # A lock, or a hand-off that can't be placed.
            self.watcher.cut("grid")
        elif self.fenced:
            self.watcher.hand_off(node)
        return Value(ref.type, None, ref.taint | LOADED | VARYING)

    def issue_copy(self, target: Ref, node: ir.Node) -> None:
        watcher = self.watcher
        self.store(target, Value(target.type, None, EXCHANGED), node)
        touches = watcher.touches.get(target.memory) if target.memory else None
        if touches and touches[-1].order == watcher.count:
            watcher.async_steps += 1
            watcher.in_flight = watcher.in_flight or [[]]
            watcher.in_flight[-1].append(touches[-1])

    def commit_copies(self, node: ir.Node) -> None:
        """The last group of `in_flight` is the one not yet committed."""
        self.watcher.async_steps += 1
        self.watcher.in_flight += [[]] if self.watcher.in_flight else [[], []]

    def wait_for_copies(self, node: ir.Node, newest_kept: int | None) -> None:
        self.watcher.async_steps += 1
        self.watcher.in_flight.clear() if newest_kept is None else self.watcher.land(newest_kept)

    def unknown_order(self, node: ir.Node, what: str, among: Reach = Reach.GRID) -> None:
        self.watcher.cut("block" if among is Reach.BLOCK else "grid")
        self.freshness.trust_shared()
        self.unmodelled(node, what)

    def unknown_write(self, node: ir.Node) -> None:
        self.freshness.trust_shared()

    def clamped(self, value: Value, node: ir.Node) -> None:
        below_zero(self.watcher, value, node, "max")

    def print(self, given: list[Value], node: ir.Node) -> None:
        pass

    def end_threads(self) -> None:
        self.leave(self.exit)

    # CUB

    def unknown_function(
        self, name: Foreign, as_type_: Type, given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        if _CUB_COLLECTIVE.fullmatch(name.identifier) and name.arguments and len(given) < 2:
            self.approximate(node, f"`{name.path}`")
            return _with_storage(Value(as_type_, None), given)
        if name.path.startswith("cub::") and not given and not name.identifier.isupper():
            return Value(as_type_, None)
        return super().unknown_function(name, as_type_, given, node, f)

    def construct(self, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
        if _CUB_COLLECTIVE.fullmatch(getattr(ref.type, "identifier", "")):
            self.store(ref, _with_storage(Value(ref.type, None), given or []), node)
        else:
            super().construct(ref, given, node, f)

    def foreign_method(
        self, base: Value, name: str, explicit: tuple[Any, ...], given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        identifier = getattr(base.type, "identifier", "")
        if not _CUB_COLLECTIVE.fullmatch(identifier):
            return super().foreign_method(base, name, explicit, given, node, f)
        if identifier in ("BlockReduce", "BlockScan"):
            _block_collective(self, self.read(base, node).origin, node)
        self.watcher.cut("block" if identifier.startswith("Block") else "warp")
        taint = LOADED | EXCHANGED | THREAD
        reduces = identifier.endswith("Reduce")
        for memory in () if reduces else self.writable(given, None):
            self.forget(memory, taint)
        return Value(given[0].type if reduces and given and given[0].type.size else UNKNOWN, None, taint)


def _with_storage(collective: Value, given: list[Value]) -> Value:
    """A CUB object remembers the shared memory that it was given."""
    if (
        len(given) == 1
        and given[0].data.__class__ is int
        and getattr(given[0].memory, "space", "") == "shared"
    ):
        collective.origin = given[0].memory
    return collective


def _block_collective(m: DeviceMachine, storage: Any, node: ir.Node) -> None:
    """The whole block has to call it, and a barrier has to come between two uses of its storage."""
    site, threads = m.site(node), m.threads
    m.barriers.block(site, m.mask, m.exit.mask, m.path, not m.doubts)
    if not isinstance(storage, Memory) or m.doubts or threads.per_block <= WARP:
        return
    earlier, barriers = m.collectives.get(storage, (site, -1))
    m.collectives[storage] = (site, m.barrier_count)
    if barriers == m.barrier_count and m.facts.stopped is None:
        first, second = Party(earlier, threads.thread(0), "read"), Party(site, threads.thread(WARP), "write")
        m.watcher.report(Race(site, second.thread, 0, storage, None, storage.type, first, second, "block"))
