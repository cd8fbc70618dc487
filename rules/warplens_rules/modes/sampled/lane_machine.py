"""The lane evaluator: runs a launch with one numpy lane per thread, and notes what goes wrong."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from warplens_rules.interpret.compile.code import Code
from warplens_rules.interpret.compile.leaves import BUILT_IN_INDICES
from warplens_rules.interpret.compile.statements import compile_function
from warplens_rules.interpret.flow import OutOfBudget, Target
from warplens_rules.interpret.machine import DEVICE_STORAGE, Machine
from warplens_rules.judge import facts, wraps
from warplens_rules.judge.barriers import Barriers
from warplens_rules.judge.freshness import Freshness
from warplens_rules.judge.races import LoadedAt
from warplens_rules.judge.watcher import Kind, Watcher
from warplens_rules.model import ir
from warplens_rules.model.types import DIM3, UNSIGNED, FloatType, IntType, PointerType, Type
from warplens_rules.modes.launch import Launch
from warplens_rules.semantics.entities import Foreign, Frame, Instance, Static
from warplens_rules.semantics.resolve import resolve_type
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import truth
from warplens_rules.values.events import Site
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import (
    BLOCK_AXES,
    GRID_SIZE_AXES,
    LOADED,
    LOST,
    NOT_FROM_SOURCE,
    POSITION,
    THREAD_AXES,
    UNMODELLED,
)
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import (
    Array,
    Garbage,
    Mask,
    Ref,
    Value,
    both,
    first_lane,
    lanes_value,
    number,
    ref_at,
    unknown_from,
    without,
)

_FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class LaneMachine(Machine):
    # Whether values that can steer nothing may be left unknown.
    skips_data = True

    def __init__(self, launch: Launch, threads: Threads, budget: int, patience: int = 1) -> None:
        super().__init__(budget)
        self.guesses = self.skips_data
        self.given = launch
        self.threads = threads
        self.facts = facts.KernelRun(threads.grid, threads.block)
        self.watcher = Watcher(self, threads, self.facts)
        self.freshness = Freshness(threads)
        self.barriers = Barriers(threads)
        self.exit = Target(self)
        # The last condition at which the lanes of a warp may have parted.
        self.diverged: ir.Node | None = None
        self.fenced = False
        self.barrier_count = 0
        # For each piece of CUB storage, where it was last used and the barriers before that.
        self.collectives: dict[Memory, tuple[Site, int]] = {}
        self._patience = patience
        self._built_ins: dict[tuple[str, int], Value] = {}
        self._last_results: dict[ir.Node, tuple[Value, Value, str, Value]] = {}
        self._tables = 0
        self._updating = False

    def execute(self) -> facts.KernelRun:
        instance = self.given.instance
        kernel = instance.function
        f = Frame(instance.scope)
        f.function, f.returns = kernel, self.exit
        self.facts.functions[kernel] = None
        try:
            with np.errstate(all="ignore"):
                self.bind_parameters(kernel, instance, self._arguments(), kernel, f)
                compile_function(kernel).body(self, f)
            self.facts.faults += self.barriers.faults(self.exit.mask)
        except (OutOfBudget, RecursionError):
            self.unmodelled(kernel, "it takes more operations than the analysis allows")
        # Very large sizes are there to show overflows.
        if self.given.sample != "huge":
            self.watcher.find_races()
        self.facts.ops = self.ops
        return self.facts

    def _arguments(self) -> list[Value]:
        """A reference parameter was handed the address of what it names."""
        return [
            ref_at(given, given.type.target)
            if isinstance(parameter.type, ir.ReferenceTo) and isinstance(given.type, PointerType)
            else given
            for parameter, given in zip(self.given.kernel.parameters, self.given.arguments, strict=False)
        ] + self.given.arguments[len(self.given.kernel.parameters) :]

    def unmodelled(self, node: ir.Node, what: str) -> None:
        if self.facts.stopped is None and not self.quiet:
            self.facts.stopped = (node, what)

    def decided_by(self, condition: Value, node: ir.Node) -> None:
        self.facts.path |= condition.taint
        self.facts.branches[node] = self.facts.branches.get(node, 0) | condition.taint
        fact = condition.garbage.fact if condition.garbage and not self.doubts else None
        if isinstance(fact, facts.Uninitialised) and fact.untouched and fact.memory.space == "local":
            self.watcher.report(fact)
        if condition.data is None and condition.taint & UNMODELLED:
            self.unmodelled(node, "a condition depends on code that is out of sight")
        if condition.data.__class__ is Array or (
            condition.data is None and condition.taint & self.threads.in_block
        ):
            self.diverged = node
            self.facts.divergent.add(node)

    def run_body(self, function: ir.Function, f: Frame, outer: Any = None) -> Value:
        self.facts.functions[function] = None
        return super().run_body(function, f, outer)

    def may_call(self, function: ir.Function) -> bool:
        return (
            function.runs_on_device or "constexpr" in function.specifiers or not function.name.isidentifier()
        )

    def fault_here(
        self, make: Callable[..., facts.Fault], node: ir.Node, lanes: Any, taint: int, *details: Any
    ) -> None:
        """Reports a fault of the first active lane in `lanes`, if that lane is certain to get here."""
        bad = both(self.mask, lanes)
        if bad is not False and not self.doubts and not self.quiet:
            self.watcher.report(make(self.site(node), self.threads.thread(first_lane(bad)), taint, *details))

    # Built-in indices

    def built_in(self, name: str, axis: int, node: ir.Node) -> Value:
        value = self._built_ins.get((name, axis))
        if value is None:
            threads, shape_taint = self.threads, self.given.block[axis].taint & NOT_FROM_SOURCE
            grid_taint = self.given.grid[axis].taint & NOT_FROM_SOURCE
            if name == "threadIdx":
                value = lanes_value(UNSIGNED, threads.thread_index(axis), THREAD_AXES[axis] | shape_taint)
            elif name == "blockIdx":
                value = lanes_value(UNSIGNED, threads.block_index(axis), BLOCK_AXES[axis])
            elif name == "blockDim":
                value = Value(UNSIGNED, threads.block[axis], shape_taint)
            else:
                value = Value(UNSIGNED, threads.grid[axis], GRID_SIZE_AXES[axis] | grid_taint)
            self._built_ins[name, axis] = value
            self.facts.built_ins.setdefault(value.taint & ~NOT_FROM_SOURCE, self.site(node))
        return value

    # Operators

    def arithmetic(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        """Most of a loop's index arithmetic is the same in each round."""
        last = self._last_results.get(node)
        if last is None or last[0] is not left or last[1] is not right or last[2] != symbol:
            last = self._last_results[node] = (left, right, symbol, binary(symbol, left, right, node))
        return last[3]

    def compare(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        result = binary(symbol, left, right, node)
        if symbol not in _FLIPPED or result.data is None or self.quiet:
            return result
        if right.data.__class__ is not int or right.taint & POSITION:
            symbol, left, right = _FLIPPED[symbol], right, left
        if right.data.__class__ is not int or right.taint & POSITION or left.type.__class__ is not IntType:
            return result
        if left.wrap is not None and right.data == 0 and not right.taint and symbol in ("<", ">="):
            wraps.below_zero(self.watcher, left, node, "sign")
        if left.wrap is not None and not self.doubts and left.taint & POSITION and right.data > 0:
            wraps.under_bound(self.watcher, left, right.data, node)
        if left.taint & POSITION and not left.wrap:
            holds = truth(result)
            passes = (
                holds
                if symbol[0] == "<"
                else np.logical_not(holds)
                if holds.__class__ is Array
                else not holds
            )
            self.watcher.guard(node, left, right, symbol in ("<=", ">"), passes)
        return result

    def wrapped_operand(self, symbol: str, left: Value, right: Value, node: ir.Node) -> None:
        wraps.as_operand(self.watcher, symbol, left, right, node)

    def coerce(self, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
        if given.wrap is not None and given.taint & POSITION and isinstance(type_, FloatType):
            wraps.below_zero(self.watcher, given, node, "float")
        return super().coerce(given, type_, node, f)

    # Memory

    def static(self, static: Static) -> Ref:
        variable, scope = static
        return self.static_local(variable, resolve_type(variable.type, scope), None, Frame(scope))

    def static_local(self, variable: ir.Variable, type_: Type, initial: Code | None, f: Frame) -> Ref:
        dynamic = {"extern", "__shared__"} <= variable.specifiers
        key = "dynamic" if dynamic else (variable, type_.name, id(f.scope))
        found = self.statics.get(key)
        if found is None:
            found = self.statics[key] = self._new_static(variable, type_, dynamic).whole()
        return ref_at(found, type_)

    def _new_static(self, variable: ir.Variable, type_: Type, dynamic: bool) -> Memory:
        if "__shared__" in variable.specifiers:
            memory = Memory(
                variable.name, "shared", number(self.given.shared) if dynamic else type_.size, type_, variable
            )
            memory.size_taint = self.given.shared.taint if dynamic else 0
            self.facts.shared.append(memory)
            self.freshness.declare(memory)
            return memory
        for buffer in self.given.buffers:
            if buffer.symbol == variable.qualified_name:
                return buffer
        space: Any = "constant" if "__constant__" in variable.specifiers else "global"
        return Memory(
            variable.name,
            space if variable.specifiers & DEVICE_STORAGE else "unknown",
            type_.size,
            type_,
            variable,
        )

    def load(self, ref: Ref, node: ir.Node) -> Value:
        memory = ref.memory
        if memory is not None and memory.space in ("local", "literal"):
            if ref.slots is None and not self.quiet and not self.watcher.check(ref, node, False):
                return unknown_from(ref.type, ref)
            if ref.data.__class__ is Array and ref.type.__class__ is not IntType and self.skips_data:
                return unknown_from(ref.type, ref, *list(memory.slots.values())[:1])
            return super().load(ref, node)
        if memory is not None and memory.space == "proxy":
            return super().load(ref, node)
        if not self.access(ref, node, "read"):
            return self.loaded(ref)
        assert memory is not None
        value = self.contents(ref, node)
        if not self.doubts:
            lanes, earlier = self.freshness.unwritten(ref, self.mask)
            if lanes is not False:
                value.garbage = Garbage(lanes, earlier or self._uninitialised(ref, node, lanes))
                self.watcher.read_unwritten(node, lanes)
        return value

    def loaded(self, ref: Ref) -> Value:
        value = Value(ref.type, None, ref.taint | LOADED)
        value.sources = ref.sources if ref.data is None else (LoadedAt(ref.data),)
        if ref.memory is not None and ref.memory.space == "shared" and len(self.threads.blocks) > 1:
            value.taint |= self.threads.in_grid & ~self.threads.in_block
        return value

    def contents(self, ref: Ref, node: ir.Node) -> Value:
        """What the host is known to have put in a buffer; otherwise an unknown value."""
        memory = ref.memory
        if not isinstance(memory, Buffer) or not memory.slots or self.watcher.use(memory).writes:
            return self.loaded(ref)
        if ref.data.__class__ is int:
            found = memory.get(ref.data, ref.type)
            if found is not None and ref.type.is_aggregate:
                found.fill = self.loaded(ref)
            return found.retyped(ref.type) if found else self.loaded(ref)
        value = self.loaded(ref)
        targets = [item.memory for item in memory.slots.values() if item.type.name == ref.type.name]
        if targets and all(target is not None and target.space == "host" for target in targets):
            value.memory = targets[0]
        return value

    def _uninitialised(self, ref: Ref, node: ir.Node, lanes: Any) -> facts.Uninitialised:
        fact: facts.Uninitialised = self.watcher.access_fault(facts.Uninitialised, ref, node, False, lanes)
        fact.accumulates = self._updating
        fact.untouched = not fact.memory.slots and fact.memory not in self.freshness.filled
        return fact

    def uninitialised(self, ref: Ref, node: ir.Node) -> Value:
        value = Value(ref.type, None)
        if not self.doubts and not self.quiet and ref.type.size is not None:
            value.garbage = Garbage(self.mask, self._uninitialised(ref, node, self.mask))
        return value

    def set_in_part(self, memory: Memory, offset: int, value: Value, lanes: Mask) -> Value:
        if memory.node is None or self.quiet or self.doubts or value.garbage or value.type.is_aggregate:
            return value
        unset, ref = without(memory.mask, lanes), memory.whole()
        if unset is False:
            return value
        ref.type, ref.data, ref.taint = value.type, offset, self.path
        marked = value.retyped(value.type)
        fact = self.watcher.access_fault(facts.Uninitialised, ref, memory.node, False, unset)
        marked.garbage = Garbage(unset, fact)
        return marked

    def access(self, ref: Ref, node: ir.Node, kind: Kind, value: Value | None = None) -> bool:
        """Notes an access beyond the thread's own variables. False if it reaches no known memory."""
        memory = ref.memory
        if self.quiet or self.mask is False:
            return False
        if ref.taint & UNMODELLED and ref.type.size is not None and (memory is None or ref.data is None):
            self.unmodelled(node, "an address depends on code that is out of sight")
        if memory is None:
            if ref.data is not None:
                self.fault_here(facts.NullAccess, node, True, ref.taint)
            elif kind != "read" and ref.taint & (LOADED | LOST) != LOADED:
                self.freshness.trust_shared()
            return False
        if memory.space == "proxy":
            self.unmodelled(node, "an address is one of two objects")
            return False
        if memory.space == "host":
            if not self.doubts or all(not doubt.condition.taint & UNMODELLED for doubt in self.doubts):
                self.watcher.report(
                    self.watcher.access_fault(facts.HostAccess, ref, node, kind != "read", self.mask)
                )
            return False
        self.ops += 2
        self.watcher.touch(ref, node, kind, value)
        return True

    def store(self, ref: Ref, value: Value, node: ir.Node) -> None:
        memory = ref.memory
        if memory is not None and memory.space in ("local", "literal"):
            if ref.slots is None:
                if not self.quiet and not self.watcher.check(ref, node, True):
                    return
                self._tables += value.data is not None and value.type.__class__ is not FloatType
            if memory.space == "local" and not self.overwrites(ref, value):
                super().store(ref, value, node)
        elif memory is not None and memory.space == "proxy":
            super().store(ref, value, node)
        elif self.access(ref, node, "update" if self._updating else "write", value):
            self.keep(ref, value, node)

    def keep(self, ref: Ref, value: Value, node: ir.Node) -> None:
        """The value reaches memory that other threads see."""
        assert ref.memory is not None
        if value.data.__class__ is dict:
            value = unknown_from(value.type, value)
        garbage = value.garbage
        if garbage is not None and (self.doubts or both(self.mask, garbage.lanes) is False):
            value, garbage = Value(value.type, None), None
        if garbage is not None and ref.memory.space != "shared":
            self.watcher.report(garbage.fact)
        self.freshness.write(ref, self.mask, value)

    def update(self, ref: Value, symbol: str, given: Value, node: ir.Node, f: Frame) -> tuple[Value, Value]:
        self._updating = True
        try:
            return super().update(ref, symbol, given, node, f)
        finally:
            self._updating = False

    def forget(self, memory: Memory, taint: int = UNMODELLED) -> None:
        if memory.space == "local":
            super().forget(memory, taint)
            return
        self.freshness.trust(memory)
        if isinstance(memory, Buffer):
            use = self.watcher.use(memory)
            use.reads = use.writes = use.vague = True

    def opaque_call(
        self, what: str, given: list[Value], node: ir.Node, callee: Instance | None = None
    ) -> Value:
        if not self.quiet:
            self.unmodelled(node, f"{what} can't be followed")
            self.watcher.cut("grid")
            self.freshness.trust_shared()
        return super().opaque_call(what, given, node, callee)

    def foreign_value(self, name: Foreign, node: ir.Node) -> Value:
        if name.identifier in BUILT_IN_INDICES:
            return Value(DIM3, {4 * axis: self.built_in(name.identifier, axis, node) for axis in range(3)})
        return super().foreign_value(name, node)

    # Barriers

    def block_barrier(self, node: ir.Node) -> None:
        if not self.quiet:
            self.watcher.cut("block")
            self.watcher.last_barrier = node
            self.barrier_count += 1
            self.facts.barriers.add(node)
            self.barriers.block(self.site(node), self.mask, self.exit.mask, self.path, not self.doubts)

    def grid_barrier(self, node: ir.Node) -> None:
        self.watcher.cut("grid")

    def warp_barrier(self, node: ir.Node, named: Any = None) -> None:
        """`named` is the operation's mask, where it has one that is known."""
        self.watcher.cut("warp")
        if named is not None:
            self.barriers.warp(self.site(node), self.mask, named, self.exit.mask, self.path, not self.doubts)

    def abort(self, node: ir.Node) -> Value:
        self.fault_here(facts.FailedAssertion, node, True, self.path | self.facts.path)
        self.leave(self.exit)
        return super().abort(node)
