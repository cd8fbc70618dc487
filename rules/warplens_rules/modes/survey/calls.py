"""The survey's calls of the program's own functions: which it follows, and what is running."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.machine import Machine
from warplens_rules.judge.streams import Schedule
from warplens_rules.library.host.host import Host
from warplens_rules.model import ir
from warplens_rules.model.types import DIM3, PointerType, is_size_type
from warplens_rules.modes.survey.asides import Aside, as_aside, ignores_success, is_plain_data
from warplens_rules.modes.survey.kernels import Surroundings
from warplens_rules.modes.survey.memory import Accesses
from warplens_rules.semantics.entities import Instance, Overloads
from warplens_rules.semantics.resolve import resolve_type
from warplens_rules.semantics.signatures import result_type
from warplens_rules.syntax.text import words
from warplens_rules.values.host_records import Allocation, LostAllocation
from warplens_rules.values.value import NOTHING, ZERO, Ref, Value

_LONG_RECURSION, _LONG_SET_UP = 400, 1_500

_FREES = re.compile(r"(?:::)?(?:cudaFree\w*|free)")


class Entry(NamedTuple):
    """A call, with the operations and the GPU activity before it."""

    frame: Frame
    ops: int
    activity: int


class Calls:
    def __init__(self, h: Host, accesses: Accesses, linker: Surroundings, schedule: Schedule) -> None:
        self.m, self.log, self.heap, self.accesses = h.m, h.log, h.heap, accesses
        self.trace, self.linker, self.schedule = accesses.paths.trace, linker, schedule
        self.root, self.replay = self.trace.root, accesses.replay
        self.last: dict[ir.Function, Entry] = {}
        self.is_setting_up = False
        self._running: list[Entry] = []
        self._into_parameters: list[tuple[Allocation, LostAllocation]] = []

    @property
    def frame(self) -> Frame:
        return self._running[-1].frame

    @property
    def is_in_loop(self) -> bool:
        return any(entry.frame.continues is not None for entry in self._running)

    def run_body(self, function: ir.Function, f: Frame, outer: Any = None) -> Value:
        self.trace.executed.add(function)
        entry = self.last[function] = Entry(f, self.m.ops, self.log.activity)
        self._running.append(entry)
        result = Machine.run_body(self.m, function, f, outer)
        self._running.pop()
        while self._into_parameters and self._into_parameters[-1][1].function is function:
            memory, event = self._into_parameters.pop()
            if memory.freed is None and not memory.shared and not _escapes(event.parameter, function):
                self.log.emit(event, event.parameter)
        return result

    def allocated_into(self, variable: Ref, memory: Allocation, node: ir.Node) -> None:
        holder = variable.memory and variable.memory.node
        functions = (entry.frame.function for entry in reversed(self._running))
        function = next((x for x in functions if x and holder in x.parameters), None)
        if function and isinstance(holder, ir.Variable) and not isinstance(holder.type, ir.ReferenceTo):
            self._into_parameters.append((memory, LostAllocation(self.m.site(node), holder, function)))

    def elsewhere(self, prototype: Instance, given: list[Value]) -> Instance | None:
        """Reading another unit pays for a function that may allocate, use the GPU or work out a size."""
        if self.is_setting_up or (self.linker.is_thorough and _works_on_sizes(prototype, given)):
            return self.linker.definition(prototype)
        for item in given:
            variable = item.memory if isinstance(item, Ref) and isinstance(item.data, int) else None
            memory = (variable.slots.get(item.data, item) if variable else item).memory
            if isinstance(memory, Allocation) and memory.allocator.startswith("cuda"):
                return self.linker.definition(prototype)
        return None

    def call_named(
        self, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame, this: Ref | None
    ) -> Value:
        """A third of a program's calls only check the status of a call that has succeeded."""
        if given and given[0] is ZERO and all(map(ignores_success, overloads.functions)):
            self.trace.executed.update(overloads.functions)
            self.m.ops += 4
            return NOTHING
        return Machine.call_named(self.m, overloads, given, node, f, this)

    def stand_in_for(self, instance: Instance, given: list[Value], node: ir.Node) -> Value | None:
        function = instance.function
        if self.is_setting_up and self._is_too_late_for(function):
            # What it may change is not relied on, as with any function that has not run.
            return Value(result_type(instance).type, None)
        aside = as_aside(function, instance.scope.world) if self.m.calls else None
        if aside is Aside.COMPUTATION and self.replay and self.replay.has_time:
            return None
        if aside is Aside.OUTSIDE_INPUT or self._recurses_at_length(function):
            return self.m.opaque_call(f"`{function.name}`", given, node, instance)
        if (
            not aside
            or self.schedule.in_flight
            or not all(is_plain_data(x, self.heap.short_copies) for x in given)
        ):
            return None
        for memory in self.m.writable(given, instance):
            self.m.forget(memory, 0)
        assert function.result is not None
        type_ = resolve_type(function.result, instance.scope)
        is_pointer = isinstance(type_, PointerType)
        return self.accesses.free_value(f"{function.name}(...)", type_) if is_pointer else Value(type_, None)

    def _is_too_late_for(self, function: ir.Function) -> bool:
        """A long set-up mostly reads files and fills tables."""
        is_new = self.m.ops > _LONG_SET_UP and function not in self.trace.executed and self.m.depth > 0
        return (
            is_new and function.result is not None and not words(function.text).isdisjoint(("for", "while"))
        )

    def _recurses_at_length(self, function: ir.Function) -> bool:
        """Whether it is running already, and has taken long with no use of the GPU."""
        for frame, ops, activity in self._running:
            if frame.function is function:
                return self.m.ops - ops > _LONG_RECURSION and self.log.activity == activity
        return False


def _works_on_sizes(prototype: Instance, given: list[Value]) -> bool:
    result = result_type(prototype).type
    gives_size = is_size_type(result) or result is DIM3
    return gives_size and bool(given) and all(is_size_type(item.type) for item in given)


def _escapes(parameter: ir.Variable, function: ir.Function) -> bool:
    """Whether the pointer is returned, kept in another variable or freed on some path."""
    for node in function.walk():
        value = node.value if isinstance(node, (ir.Assign, ir.Return)) else getattr(node, "initial", None)
        if isinstance(node, ir.Call) and node.arguments and _FREES.fullmatch(node.callee.text):
            value = node.arguments[0]
        for each in value.items if isinstance(value, ir.Braces) else (value,):
            while isinstance(each, ir.Cast):
                each = each.operand
            if isinstance(each, ir.Name) and each.identifier == parameter.name:
                return True
    return False
