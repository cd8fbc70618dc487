"""One run of a launch, advanced a statement at a time. Runs of one `Recording` are alike, tick for tick."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from greenlet import getcurrent, greenlet

from warplens_rules.interpret.flow import Cancelled
from warplens_rules.interpret.stack import with_deep_stack
from warplens_rules.judge.wording import Where
from warplens_rules.model import ir
from warplens_rules.model.run_request import Shape
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.grid import run_grid
from warplens_rules.modes.exact.stops import Halt
from warplens_rules.modes.exact.strands import Plan
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.stepping.machine import SteppingMachine, Write
from warplens_rules.modes.stepping.positions import Location, Position
from warplens_rules.values.events import Event
from warplens_rules.values.memory import Memory
from warplens_rules.values.threads import Thread, Threads
from warplens_rules.values.value import at_lane


@dataclass(frozen=True, eq=False)
class Recording:
    """All that a run rests on."""

    launch: Launch
    # What each buffer starts with. The rest of it, up to its size, is zeros.
    contents: dict[Memory, Any]
    locate: Callable[[ir.Node], Location | None]
    where: Where
    # The buffers whose contents only mark what is unwritten.
    blank: frozenset[Memory] = frozenset()
    # Those to run, if not all.
    blocks: Sequence[Shape] | None = None
    plan: Plan = field(default_factory=Plan)

    @property
    def shape(self) -> tuple[Shape, Shape]:
        grid, block = self.launch.grid_shape, self.launch.block_shape
        assert grid is not None and block is not None
        return grid, block


class Replanned(Exception):
    """Threads wait for each other, so the launch has to start again with another plan, and other ticks."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording


class _Restart(Exception):
    pass


class _Device(Device):
    """A run starts again from the recording, so it needs no copy of what it changes."""

    def to_change(self, memory: Memory) -> Any:
        return self.bytes[memory]

    def roll_back(self) -> None:
        raise _Restart


class Execution:
    """`listener` hears the accesses, barriers and writes between two ticks."""

    machine: SteppingMachine

    def __init__(self, recording: Recording, listener: Callable[[Event | Write], None] | None = None) -> None:
        self.recording, self.listener, self.locate = recording, listener, recording.locate
        plan = replace(recording.plan, cuts=recording.plan.cuts.copy())
        self.device = _Device(recording.where, math.inf, plan=plan)
        for memory, start in recording.contents.items():
            size = start.size if getattr(memory, "symbol", None) else memory.size or 0
            # The pages of zeros cost nothing until they are touched.
            self.device.bytes[memory] = data = np.zeros(size, np.uint8)
            data[: start.size] = start
        self.tick = 0
        self.halt: Halt | None = None
        self.has_ended = False
        self._blocks: dict[Shape, int] = {}
        # The greenlet that waits at the tick, and the one that waits for the next.
        self._inside: Any = greenlet(self._run)
        self._outside: Any = None

    def step(self) -> bool:
        """Goes on to the next tick. False at the end, where `halt` says what went wrong, if anything."""
        if not self.has_ended:
            self._outside = getcurrent()
            try:
                self._inside.switch()
            except _Restart:
                raise Replanned(replace(self.recording, plan=self.device.plan)) from None
        return not self.has_ended

    def close(self) -> None:
        if self._inside and not self.has_ended:
            self._inside.throw(Cancelled)

    @property
    def here(self) -> Position:
        position = self.machine.here
        assert position is not None
        return position

    @property
    def threads(self) -> Threads:
        return self.machine.lanes.threads

    def lane_of(self, thread: Thread) -> int | None:
        """None unless its block is among those that are running."""
        if (index := self._blocks.get(thread.block)) is None:
            return None
        (x, y, z), (width, height, depth) = thread.position, self.recording.shape[1]
        return ((index * depth + z) * height + y) * width + x

    def is_active(self, thread: Thread) -> bool:
        lane = self.lane_of(thread)
        return lane is not None and bool(at_lane(self.machine.active, lane))

    def position_of(self, thread: Thread) -> Position | None:
        """The statement that it is at, or else the last that it ran."""
        lane = self.lane_of(thread)
        return None if lane is None else self.machine.last[lane]

    # For the machine

    def wait(self) -> None:
        self._inside = getcurrent()
        self._outside.switch()

    def note(self, event: Event | Write) -> None:
        if self.listener is not None:
            self.listener(event)

    def _machine(self, launch: Launch, threads: Threads, device: Device) -> SteppingMachine:
        self._blocks = {block: index for index, block in enumerate(threads.blocks)}
        self.machine = SteppingMachine(launch, threads, device, self)
        return self.machine

    def _run(self) -> None:
        recording = self.recording
        try:
            with_deep_stack(lambda: run_grid(recording.launch, self.device, self._machine, recording.blocks))
        except Halt as halt:
            self.halt = halt
        except Cancelled:
            pass
        finally:
            self.has_ended = True
