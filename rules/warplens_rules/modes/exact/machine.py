"""The exact mode: real data, and no guesses. It stops at a fault, and at what it does not know."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from warplens_rules.interpret.compile.code import Code
from warplens_rules.interpret.compile.expressions import standalone
from warplens_rules.interpret.flow import Action
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.loops import Pace, Progress
from warplens_rules.interpret.machine import Machine
from warplens_rules.judge import wording
from warplens_rules.model import ir
from warplens_rules.model.types import IntType, Type, extent
from warplens_rules.modes import lane_hooks
from warplens_rules.modes.exact.data_memory import Unmodelled, scatter
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.lanes import ExactLanes
from warplens_rules.modes.exact.stops import Halt, excerpt
from warplens_rules.modes.exact.tickets import note_test
from warplens_rules.modes.launch import Launch
from warplens_rules.semantics.entities import Foreign
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import spoiled_by, truth
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import SIGNALLED, UNMODELLED
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Mask, Ref, Value, both, first_lane, ref_at, without


class ExactMachine(Machine):
    side = "device"
    guesses = False
    most_private_indices = 4096
    lanes: ExactLanes

    may_call = lane_hooks.may_call
    built_in = lane_hooks.built_in
    static = lane_hooks.static
    load = lane_hooks.load
    store = lane_hooks.store
    update = lane_hooks.update
    uninitialised = lane_hooks.uninitialised
    set_in_part = lane_hooks.set_in_part
    opaque_call = lane_hooks.opaque_call
    abort = lane_hooks.abort

    def __init__(self, launch: Launch, threads: Threads, device: Device) -> None:
        super().__init__(device.budget)
        self.cancelled = device.cancelled
        self.lanes = ExactLanes(self, launch, threads, device)
        self._device, self._stops = device, self.lanes.stops
        self._longest: Progress | None = None

    def execute(self) -> None:
        self.lanes.execute()
        self._stops.at_fault()
        self.lanes.judge.finish_batch()

    def unmodelled(self, node: ir.Node, what: str) -> None:
        if not self.quiet:
            self._stops.at_fault()
            raise Halt("unsupported", node, f"The simulation stops here: {what}.")

    def decided_by(self, condition: Value, node: ir.Node) -> None:
        if truth(condition) is None and not self.quiet:
            self._stops.lacks(condition, getattr(node, "condition", None) or node, "the condition")
        self._stops.if_undefined(condition)
        self._device.path |= condition.taint
        if condition.data.__class__ is np.ndarray and not self.library_call:
            self.lanes.diverged = node
        if condition.taint & SIGNALLED:
            self.lanes.heed_signal(node, repeats=isinstance(node, ir.Loop))

    def fork(
        self, condition: Value, node: ir.Node, then: Action | None, otherwise: Action | None, f: Frame
    ) -> None:
        entered = self.mask
        super().fork(condition, node, then, otherwise, f)
        if self.mask is not entered and self.lanes.judge.order.signals:
            self.lanes.waits.depart(without(entered, self.mask), node)

    def loop_mark(self) -> tuple[int, int]:
        return self.clock, self.lanes.judge.log.count

    def _held(self, since: int) -> list[Any]:
        """What the variables hold that are older than a loop, and that it has written."""
        older = sorted((each for each in self.written if each.born < since), key=id)
        return [value.data for memory in older for value in memory.slots.values()]

    def pace(self, progress: Progress) -> Pace:
        (since, accesses), code, strand = progress.mark, progress.code, self.lanes.strands.current
        counts = bool(code.limits and code.counters)
        if strand.heard or not (counts or accesses == self.lanes.judge.log.count):
            if progress.rounds == 1:
                strand.rounds.pop((code.node, self.depth), None)
            self.lanes.next_round((code.node, self.depth), code.node, lambda: self._held(since), counts)
        if self._longest is None or progress.rounds > self._longest.rounds:
            self._longest = progress
        self.lanes.judge.make_room()
        self._stops.at_fault()
        if time.monotonic() > self._device.deadline:
            who = wording.thread(self.lanes.threads.thread(first_lane(self.mask)), self.lanes.run)
            message = wording.sentence(
                f"{who} was still running, after {self._longest.rounds} rounds of this loop"
            )
            raise Halt("limit", self._longest.code.node, message)
        return Pace.GO_ON

    # What is not modelled

    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        return self._stops.noted(super().foreign_call(name, given, node, f), given, node, name.path)

    def foreign_method(
        self, base: Value, name: str, explicit: tuple[Any, ...], given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        result = super().foreign_method(base, name, explicit, given, node, f)
        return self._stops.noted(
            result, given, node, f"{getattr(base.type, 'identifier', base.type.name)}::{name}"
        )

    def foreign_value(self, name: Foreign, node: ir.Node) -> Value:
        return self._stops.noted(lane_hooks.foreign_value(self, name, node), [], node, name.path)

    def forget(self, memory: Memory, taint: int = UNMODELLED) -> None:
        if memory.space != "local":
            self._stops.refuse(
                memory.node or self.lanes.launch.kernel, f"what a library call writes to `{memory.name}`"
            )
        super().forget(memory, taint)

    def arithmetic(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        by_zero = symbol in ("/", "%") and isinstance(left.type, IntType) and isinstance(right.type, IntType)
        if (
            by_zero
            and right.data is not None
            and not self.quiet
            and both(self.mask, right.data == 0) is not False
        ):
            self._stops.refuse(node, "an integer division by zero, whose result is undefined")
        result = self.compare(symbol, left, right, node)
        if (
            result.garbage
            and result.data is not None
            and symbol in "*&"
            and not (left.garbage and right.garbage)
        ):
            # A zero masks what is undefined.
            lanes = both(result.garbage.lanes, (right if left.garbage else left).data != 0)
            result.garbage = None if lanes is False else result.garbage._replace(lanes=lanes)
        return result

    def element(self, first: Value, index: Value, node: ir.Node, f: Frame) -> Ref:
        self._stops.if_undefined(index)
        return super().element(first, index, node, f)

    def compare(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        drawn, tickets = self.lanes.drawn, self._device.tickets
        if drawn and tickets is not None and symbol == "==" and (left.taint | right.taint) & SIGNALLED:
            note_test(tickets, self.site(node), (left, right), drawn, self.lanes.threads, self.mask)
        # Guards are of interest to the rules only.
        result = spoiled_by(binary(symbol, left, right, node), left, right)
        if result.data is None and left.data is not None and right.data is not None:
            return self._stops.noted(result, [left, right], node, excerpt(node))
        return result

    def operate(self, symbol: str, left: Value, right: Value, node: ir.Node, f: Frame) -> Value:
        result = super().operate(symbol, left, right, node, f)
        return (
            self._stops.noted(result, [left, right], node, excerpt(node))
            if left.type.is_aggregate
            else result
        )

    # Memory

    def static_local(self, variable: ir.Variable, type_: Type, initial: Code | None, f: Frame) -> Ref:
        if "__shared__" in variable.specifiers:
            return self.lanes.shared_variable(variable, type_, f)
        device = self._device
        if variable not in device.variables:
            device.variables[variable] = self._initialised(variable, type_, f)
        return ref_at(device.variables[variable].whole(), type_)

    def _initialised(self, variable: ir.Variable, type_: Type, f: Frame) -> Memory:
        """A variable in device memory: its initial value, and over that whatever the launch gives it."""
        mask, self.mask = self.mask, True
        start = variable.initial and self.declare_object(
            variable, type_, standalone(variable.initial), None, Frame(f.scope)
        )
        if variable.arguments is not None:
            start = self.initialised_static(variable, f.scope)
        self.mask, type_ = mask, start.type if start else type_
        if type_.size is None:
            self._stops.refuse(variable, f"the variable `{variable.name}`")
        data = np.zeros(type_.size, np.uint8)
        if start:
            assert start.memory is not None
            try:
                scatter(data, 0, start.memory.get(0, type_) or Value(type_, None), True, 1)
            except Unmodelled:
                self._stops.refuse(variable, f"the initial value of `{variable.name}`")
        memory = Buffer(variable.name, "global", type_.size, type_, variable)
        memory.index, memory.symbol = -1 - len(self._device.variables), variable.qualified_name
        given = next(
            (self._device.bytes[b] for b in self.lanes.launch.buffers if b.symbol == memory.symbol), data[:0]
        )
        data[: given.size] = given
        self._device.bytes[memory] = data
        if memory.symbol in self._device.made_up:
            self._device.made_up.add(memory)
        return memory

    def _put(self, memory: Memory, offset: int, value: Value, lanes: Mask) -> None:
        """A struct that only some lanes assign goes in by scalars: the others' may be cut differently."""
        pieces = (
            value.data
            if value.data.__class__ is dict and lanes is not True and lanes is not memory.mask
            else {}
        )
        if pieces and sum(extent(piece.type) for piece in pieces.values()) == value.type.size:
            for at, piece in pieces.items():
                super()._put(memory, offset + at, piece, lanes)
        else:
            super()._put(memory, offset, value, lanes)
