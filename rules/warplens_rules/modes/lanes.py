"""The threads of one launch as numpy lanes: the part of a device mode that turns what they do into events."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from warplens_rules.interpret.compile.statements import compile_function
from warplens_rules.interpret.flow import OutOfBudget, Target
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.machine import Machine
from warplens_rules.judge import facts
from warplens_rules.judge.batches import Batches
from warplens_rules.judge.judge import Judge
from warplens_rules.judge.order import NEVER
from warplens_rules.judge.wraps import below_zero
from warplens_rules.library.lanes import Lanes
from warplens_rules.model import ir
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import UNSIGNED, VOLATILE, PointerType, Type, extent
from warplens_rules.modes.launch import Launch
from warplens_rules.values import events
from warplens_rules.values import taint as taints
from warplens_rules.values.events import THREADS, Access, AccessKind, Agent, MemoryOrder, Reach
from warplens_rules.values.memory import Memory
from warplens_rules.values.threads import CLUSTER_SHIFT, Threads
from warplens_rules.values.value import (
    Garbage,
    Mask,
    Ref,
    Value,
    at_lane,
    both,
    bounds,
    first_lane,
    lanes_value,
    number,
    ref_at,
)


class DeviceLanes(Lanes):
    """Each mode adds what memory holds."""

    def __init__(self, m: Machine, launch: Launch, threads: Threads, batches: Batches | None = None) -> None:
        exit_, threads.cluster = Target(m), launch.cluster_shape
        self.judge = Judge(m, threads, exit_, batches)
        super().__init__(m, exit_, self.judge.record)
        self.launch, self.threads, self.run = launch, threads, self.judge.run
        is_plain = launch.site is not None and isinstance(launch.site.node, ir.KernelCall)
        self.knows_cluster = is_plain or bool(launch.kernel.cluster_dims or launch.origin == "comment")
        self.pipelines = self.judge.transfers.state
        # Whether the running load and store are the two halves of `x += 1`.
        self.updating = False
        # How many whole numbers have been stored into private arrays.
        self.table_entries = 0
        # The memory through which threads have passed on what they learned from a signal.
        self._relays: set[Memory | None] = set()
        self._built_ins: dict[tuple[str, int], Value] = {}

    @abstractmethod
    def contents(self, access: Access) -> Value:
        """What a read gives."""

    @abstractmethod
    def keep(self, access: Access, value: Value) -> None:
        """The value reaches memory that other threads see."""

    @abstractmethod
    def apply(self, atomic: Access, operands: list[Value]) -> Value:
        """Carries out an atomic, and gives the old value."""

    def execute(self, body: Callable[[], object] | None = None) -> facts.KernelRun:
        """`body` runs the lanes of the machine's mask to their end. By default it is the kernel's source."""
        try:
            with np.errstate(all="ignore"):
                self.run_strands(body or self._run_kernel)
            self.run.faults += self.judge.barriers.faults()
            self.judge.clusters.finish()
        except (OutOfBudget, RecursionError):
            self.m.unmodelled(self.launch.kernel, "it takes more operations than the analysis allows")
        # Very large sizes are there to show overflows.
        if self.launch.sample != "huge":
            self.judge.find_races()
        self.run.ops = self.m.ops
        return self.run

    def run_strands(self, body: Callable[[], object]) -> None:
        body()

    def _run_kernel(self) -> None:
        m, instance, given = self.m, self.launch.instance, self.launch.arguments
        kernel, f = instance.function, Frame(instance.scope)
        f.function, f.returns = kernel, self.exit
        self.run.functions[kernel] = None
        # A reference parameter was handed the address of what it names.
        arguments = [
            ref_at(value, value.type.target)
            if isinstance(parameter.type, ir.ReferenceTo) and isinstance(value.type, PointerType)
            else value
            for parameter, value in zip(kernel.parameters, given, strict=False)
        ]
        m.bind_parameters(kernel, instance, arguments + given[len(arguments) :], kernel, f)
        compile_function(kernel).body(m, f)

    def built_in(self, name: str, axis: int, node: ir.Node) -> Value:
        value = self._built_ins.get((name, axis))
        if value is None:
            threads, shape_taint = self.threads, self.launch.block[axis].taint & taints.NOT_FROM_SOURCE
            grid_taint = self.launch.grid[axis].taint & taints.NOT_FROM_SOURCE
            if name == "threadIdx":
                value = lanes_value(
                    UNSIGNED, threads.thread_index(axis), taints.THREAD_AXES[axis] | shape_taint
                )
            elif name == "blockIdx":
                value = lanes_value(UNSIGNED, threads.block_index(axis), taints.BLOCK_AXES[axis])
            elif name == "blockDim":
                value = Value(UNSIGNED, threads.block[axis], shape_taint)
            else:
                value = Value(UNSIGNED, threads.grid[axis], taints.GRID_SIZE_AXES[axis] | grid_taint)
            self._built_ins[name, axis] = value
            self.run.built_ins.setdefault(value.taint & ~taints.NOT_FROM_SOURCE, self.m.site(node))
        return value

    def shared_variable(self, variable: ir.Variable, type_: Type, f: Frame) -> Ref:
        dynamic, statics, given = "extern" in variable.specifiers, self.m.statics, self.launch.shared
        key = "dynamic" if dynamic else (variable, type_.name, id(f.scope))
        if key not in statics:
            memory = Memory(
                variable.name, "shared", number(given) if dynamic else type_.size, type_, variable
            )
            memory.size_taint = given.taint if dynamic else 0
            self.run.shared.append(memory)
            self.window.place(memory, dynamic)
            self.judge.freshness.declare(memory)
            statics[key] = memory.whole()
        return ref_at(statics[key], type_)

    def expect_block(self, shape: Shape) -> None:
        self.run.expected_block = self.run.expected_block or shape

    # Events

    @property
    def has_lost_order(self) -> bool:
        return self.judge.order.lost_at != NEVER

    def heed_signal(self, node: ir.Node, repeats: bool) -> None:
        """What the lanes do from here on hangs on a value that another thread may have stored."""
        self.write(events.Wait, node, events.SEEN, 0, repeats)

    def unknown_write(self, node: ir.Node) -> None:
        super().unknown_write(node)
        self.judge.freshness.trust_shared()

    # Memory

    def access(
        self, ref: Ref, node: ir.Node, kind: AccessKind, *how: Any, agent: Agent = THREADS
    ) -> Access | None:
        """Records an access beyond the thread's own variables. None if it reaches no memory that is known."""
        m, memory = self.m, ref.memory
        if m.quiet or m.mask is False:
            return None
        if ref.garbage and not m.doubts and both(m.mask, ref.garbage.lanes) is not False:
            self.run.report(ref.garbage.fact)
        if (
            ref.taint & taints.UNMODELLED
            and ref.type.size is not None
            and (memory is None or ref.data is None)
        ):
            m.unmodelled(node, "an address depends on code that is out of sight")
        if memory is None or memory.space in ("proxy", "host"):
            self._reach_nothing(ref, node, kind != "read")
            return None
        m.ops += 2
        homes = None
        if memory.space == "shared" and self.threads.cluster != (1, 1, 1):
            ref, homes = self._at_home(ref, node, kind != "read")
        offsets = ref.data if ref.type.size is not None else None
        access = Access(m.site(node), agent, m.mask, m.doubts, kind, ref, offsets, extent(ref.type), *how)
        if ref.cv & VOLATILE and access.order == "plain":
            access.scope, access.order = Reach.SYSTEM, "volatile"
        access.homes = homes
        self.record(access)
        if homes is not None:
            self.judge.clusters.access(access)
        return access

    def _at_home(self, ref: Ref, node: ir.Node, writes: bool) -> tuple[Ref, Any]:
        """An address in a cluster's shared memory as its own block sees it, and the blocks if they differ."""
        if ref.data is None or bounds(ref)[1] >> CLUSTER_SHIFT <= 0:
            return ref, None
        assert ref.memory is not None
        self.judge.freshness.trust(ref.memory)
        (homes, offsets), rank = self.home_of(ref), (ref.data >> CLUSTER_SHIFT) - 1
        address = lanes_value(ref.type, offsets, ref.taint)
        address.memory = ref.memory
        local, lanes = (
            ref_at(address, ref.type, ref.cv),
            both(self.m.mask, rank >= prod(self.threads.cluster)),
        )
        if lanes is not False:
            details = (
                *self._witnessed(local, node, writes, lanes)[3:],
                "rank",
                at_lane(rank, first_lane(lanes)),
            )
            self.fault_here(facts.RemoteAccess, node, lanes, ref.taint, *details)
            homes = np.where(lanes, -1 - self.threads.lanes, homes)
        return local, homes

    def _reach_nothing(self, ref: Ref, node: ir.Node, writes: bool) -> None:
        m, memory = self.m, ref.memory
        if memory is None and ref.data is not None:
            self.fault_here(facts.NullAccess, node, True, ref.taint)
        elif memory is None:
            self.gap(node, "it is not known what a pointer points to")
            if writes and ref.taint & (taints.LOADED | taints.LOST) != taints.LOADED:
                self.judge.freshness.trust_shared()
        elif memory.space == "proxy":
            m.unmodelled(node, "an address is one of two objects")
        elif not any(doubt.condition.taint & taints.UNMODELLED for doubt in m.doubts):
            self.run.report(facts.HostAccess(*self._witnessed(ref, node, writes, m.mask)))

    def load(self, ref: Ref, node: ir.Node) -> Value:
        read = self.access(ref, node, "read")
        if read is None:
            value = Value(ref.type, None, ref.taint | taints.LOADED)
            value.taint |= taints.SIGNALLED * bool(ref.cv & VOLATILE)
            # Lanes that load from different places may store different values.
            value.sources = ref.sources
            return value
        value = self.contents(read)
        if read.order != "plain" or ref.memory in self._relays:
            value.taint |= taints.SIGNALLED
        lanes, earlier = self.judge.freshness.unwritten(ref, read.guard)
        if lanes is not False and read.doubts:
            self.gap(node, f"memory that nothing wrote may be read, {facts.UNDECIDED}")
        elif lanes is not False:
            value.garbage = Garbage(lanes, earlier or self.unset(ref, node, lanes))
            self.judge.guards.read_unwritten(node, lanes)
        return value

    def store(self, ref: Ref, value: Value, node: ir.Node) -> None:
        if write := self.access(ref, node, "update" if self.updating else "write", value):
            if value.taint & taints.SIGNALLED:
                self._relays.add(ref.memory)
            self.keep(write, value)

    def atomic(
        self,
        name: str,
        ref: Ref,
        operands: list[Value],
        node: ir.Node,
        scope: Reach,
        order: MemoryOrder = "relaxed",
    ) -> Value:
        m, freshness = self.m, self.judge.freshness
        if order == "volatile" and name == "Load":
            return self.load(ref_at(ref, ref.type, VOLATILE), node)
        if order == "volatile" and name == "Store":
            self.store(ref_at(ref, ref.type, VOLATILE), operands[0], node)
            return operands[0]
        access = self.access(ref, node, "read" if name == "Load" else "atomic", None, scope, order, name)
        if access is None:
            if ref.memory is None and ref.data is None and self.judge.order.has_released:
                self.gap(node, "the address of an atomic is not known", Reach.GRID)
            return Value(ref.type, None, ref.taint | taints.LOADED | taints.VARYING | taints.SIGNALLED)
        lanes, earlier = freshness.unwritten(ref, m.mask)
        is_certain = not any(doubt.condition.taint & taints.VARYING for doubt in m.doubts)
        if lanes is not False and name not in ("Exch", "Store", "Load") and is_certain:
            fact = earlier or self.unset(ref, node, lanes)
            fact.accumulates, fact.untouched = True, ref.memory not in freshness.filled
            self.run.report(fact)
        garbage = operands[0].garbage if operands and not m.doubts else None
        if garbage and both(m.mask, garbage.lanes) is not False:
            self.run.report(garbage.fact)
        if name != "Load":
            freshness.write(ref, m.mask, None)
        old = self.apply(access, operands)
        return old.retyped(old.type, taints.SIGNALLED)

    # Faults

    def _witnessed(self, ref: Value, node: ir.Node, writes: bool, lanes: Mask) -> facts.Witnessed:
        return facts.witnessed(self.threads, self.m.site(node), ref, writes, first_lane(lanes))

    def unset(self, ref: Ref, node: ir.Node, lanes: Mask) -> facts.Uninitialised:
        fact = facts.Uninitialised(*self._witnessed(ref, node, False, lanes))
        fact.accumulates = self.updating
        fact.untouched = not fact.memory.slots and fact.memory not in self.judge.freshness.filled
        return fact

    def fault_here(
        self, make: Callable[..., facts.Fault], node: ir.Node, lanes: Any, taint: int, *details: Any
    ) -> None:
        """Reports a fault of the first active lane in `lanes`, if that lane is certain to get here."""
        m = self.m
        bad = both(m.mask, lanes)
        if bad is False or m.quiet:
            return
        if m.doubts:
            self.gap(node, f"a thread may go wrong, {facts.UNDECIDED}")
        else:
            self.run.report(make(m.site(node), self.threads.thread(first_lane(bad)), taint, *details))

    def mask_fault(self, node: ir.Node, lanes: Mask, taint: int, *details: Any) -> None:
        self.fault_here(facts.BadWarpMask, node, lanes, taint, *details)

    def absent_source(self, node: ir.Node, lane: int, named: int, source: int) -> facts.BadWarpMask:
        site, taint = self.m.site(node), self.m.path | taints.THREAD
        return facts.BadWarpMask(site, self.threads.thread(lane), taint, "source", named, source)

    def clamped(self, value: Value, node: ir.Node) -> None:
        below_zero(self.judge.bounds, value, node, "max")
