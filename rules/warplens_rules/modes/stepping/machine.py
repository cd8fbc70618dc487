"""The exact machine, which hands control back before each statement of the user's code."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from warplens_rules.interpret.compile.code import Code, Locals
from warplens_rules.interpret.compile.statements import make_steppable
from warplens_rules.interpret.frames import Frame
from warplens_rules.model import ir
from warplens_rules.model.types import Type, extent
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.machine import ExactMachine
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.stepping.positions import Location, Position
from warplens_rules.values.events import Access, Arrive, Event
from warplens_rules.values.memory import Memory
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Mask, Ref, Value, without


class Write(NamedTuple):
    """To any memory, a thread's own variables too."""

    memory: Memory
    offsets: Any
    size: int
    lanes: Mask
    # As in `Access`.
    homes: Any = None


class Driver(Protocol):
    tick: int

    def locate(self, node: ir.Node) -> Location | None: ...
    def wait(self) -> None: ...
    def note(self, event: Event | Write) -> None: ...


@dataclass(slots=True)
class _Call:
    """The innermost one of a strand."""

    caller: Position | None = None
    here: Position | None = None


class SteppingMachine(ExactMachine):
    def __init__(self, launch: Launch, threads: Threads, device: Device, driver: Driver) -> None:
        super().__init__(launch, threads, device)
        self._driver = driver
        self._innermost: dict[object, _Call] = defaultdict(_Call)
        self._is_muted = False
        # Each lane's last position, and the lanes at the newest.
        self.last: Any = np.full(threads.count, None, object)
        self.active: Mask = False
        self.lanes.judge.listeners[Access].append(self._accessed)
        self.lanes.judge.listeners[Arrive].append(driver.note)
        make_steppable(launch.kernel)

    @property
    def here(self) -> Position | None:
        """The statement that is running, or about to."""
        call = self._innermost[self.lanes.strands.current]
        return call.here or call.caller

    def reach(self, node: ir.Node, names: Locals, f: Frame) -> None:
        strand, driver = self.lanes.strands.current, self._driver
        # Threads that have returned early meet the others at the closing brace.
        lanes = strand.lanes if isinstance(node, ir.Function) else self.mask
        if self.quiet or self._is_muted or self.library_call or lanes is False:
            return
        if (location := driver.locate(node)) is None:
            return
        # Some faults are only noted as they happen, and must stop the run at their own statement.
        self.lanes.stops.at_fault()
        call, tick = self._innermost[strand], driver.tick + 1
        before, depth = call.here, call.caller.depth + 1 if call.caller else 0
        goes_on = before and before.location[:2] == location[:2] and before.node.at.start < node.at.start
        entry = before.entry if before and goes_on else tick
        call.here = Position(node, location, names, f, call.caller, depth, tick, entry)
        self.last[lanes], self.active, driver.tick = call.here, lanes, tick
        driver.wait()

    def run_body(self, function: ir.Function, f: Frame, outer: Any = None) -> Value:
        make_steppable(function, outer)
        strand, entered = self.lanes.strands.current, self.mask
        around, caller = self._innermost[strand], self.here
        self._innermost[strand] = _Call(caller)
        result = super().run_body(function, f, outer)
        # A run that stops inside the call keeps its stack.
        self._innermost[strand] = around
        if not (self.quiet or self._is_muted):
            self.last[without(entered, self.lanes.exit.mask)] = caller
        return result

    def static_local(self, variable: ir.Variable, type_: Type, initial: Code | None, f: Frame) -> Ref:
        """A variable in device memory has its value before the launch, whatever code computes it."""
        was_muted, self._is_muted = self._is_muted, True
        try:
            return super().static_local(variable, type_, initial, f)
        finally:
            self._is_muted = was_muted

    # Writes

    def _accessed(self, access: Access) -> None:
        self._driver.note(access)
        if access.kind != "read" and access.offsets is not None and (memory := access.address.memory):
            self._driver.note(Write(memory, access.offsets, access.size, access.guard, access.homes))

    def allocate(self, name: str, type_: Type, node: ir.Node | None) -> Ref:
        ref = super().allocate(name, type_, node)
        if ref.memory is not None and isinstance(node, ir.Variable):
            self._driver.note(Write(ref.memory, 0, extent(type_), self.mask))
        return ref

    def overwrites(self, ref: Ref, value: Value) -> bool:
        """Without the short cut, `_put` sees every store to a variable."""
        return False

    def _put(self, memory: Memory, offset: int, value: Value, lanes: Mask) -> None:
        self._driver.note(Write(memory, offset, extent(value.type), lanes))
        super()._put(memory, offset, value, lanes)
