"""Moves through a launch, forwards and backwards. Going back is running again up to an earlier tick."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from math import prod
from typing import Literal, NamedTuple

from warplens_rules.judge import facts
from warplens_rules.model import ir
from warplens_rules.modes.exact.grid import LANES_AT_ONCE
from warplens_rules.modes.exact.stops import Halt
from warplens_rules.modes.stepping import searches
from warplens_rules.modes.stepping.breakpoints import Breakpoints, Hit, nearest
from warplens_rules.modes.stepping.execution import Execution, Recording, Replanned
from warplens_rules.modes.stepping.inspector import CannotShow
from warplens_rules.modes.stepping.machine import Write
from warplens_rules.modes.stepping.positions import Position
from warplens_rules.modes.stepping.searches import Attend, Cell, Moment, Visit, settled, ticks
from warplens_rules.values.events import Arrive, Event, Reach
from warplens_rules.values.threads import Thread
from warplens_rules.values.value import at_lane

# The look ahead takes this many ticks times lanes, which is a fraction of a second.
_SCOUTED_WORK, _LANES_LIKE_A_TICK = 8_000_000, 2000
_AGAIN = "Threads wait for each other, so the launch starts again with those running apart."

Goal = Callable[[Position], bool]


class Failure(NamedTuple):
    kind: str
    message: str


class Stop(NamedTuple):
    """Where a move has led. At the `end` there is nothing left to look at."""

    reason: Literal["entry", "step", "breakpoint", "exception", "pause", "goto", "end"]
    failure: Failure | None = None
    breakpoint: int | None = None


class Debugger:
    """`attend` is called at each tick. If it raises, the debugger stays somewhere that it can go on from."""

    def __init__(self, recording: Recording, attend: Attend, tell: Callable[[str], None]) -> None:
        self._attend, self._tell = attend, tell
        self.breakpoints = Breakpoints()
        self.focus = Thread((0, 0, 0), recording.blocks[0] if recording.blocks else (0, 0, 0))
        self.run = Execution(recording)
        # These three hold for the ticks of the run's recording.
        self._failures: dict[int, tuple[Thread, Failure]] = {}
        self._halted_at: int | None = None
        self._trails: dict[Thread, tuple[int, list[Visit]]] = {}
        # Whether the failure at this tick has been told, so that the next move goes on into it.
        self._is_at_fault = False
        # The statements that have met a barrier.
        self._barriers: set[ir.Node] = set()

    @property
    def recording(self) -> Recording:
        return self.run.recording

    @property
    def sees_fault_ahead(self) -> bool:
        return self._halted_at is not None

    def scout(self, *, whole: bool = False) -> Halt | None:
        """Looks a little ahead, so that a change of plan goes unseen and a race stops in time.

        Gives what stops the run, or else the first read of unwritten shared memory, which it goes past.
        """
        limit = _SCOUTED_WORK // (
            min(prod(map(prod, self.recording.shape)), LANES_AT_ONCE) + _LANES_LIKE_A_TICK
        )

        def listen(event: Event | Write) -> None:
            if _is_barrier(event):
                self._barriers.add(run.here.node)

        while True:
            try:
                with closing(Execution(self.recording, listen)) as run:
                    while run.step() and (whole or run.tick < limit):
                        self._attend()
            except Replanned as change:
                self._adopt(Execution(change.recording))
            else:
                if run.halt and (moment := searches.before_halt(run, self.focus, self._attend)):
                    self._note_halt(run.halt, moment)
                return run.halt or run.device.unwritten_read

    def close(self) -> None:
        self.run.close()

    # Forwards

    def enter(self) -> Stop:
        """To the focus's first statement."""
        stop = self._forward(lambda here: True, heeds=False)
        return Stop("entry") if stop.reason == "step" else stop

    def resume(self, *, heeds_breakpoints: bool = True) -> Stop:
        return self._forward(None, heeds_breakpoints)

    def step_in(self) -> Stop:
        start = self.run.position_of(self.focus)
        entries = {each.entry for each in start.stack()} if start else set()
        return self._forward(lambda here: here.entry not in entries)

    def step_over(self) -> Stop:
        return self._step_within(0)

    def step_out(self) -> Stop:
        return self._step_within(1)

    def _step_within(self, skipped: int) -> Stop:
        start = self.run.position_of(self.focus)
        stack = [*start.stack()][skipped:] if start else []
        entries = {each.frame: None if skipped else each.entry for each in stack}
        return self._forward(
            lambda here: not start or here.is_end or entries.get(here.frame, here.entry) != here.entry
        )

    def to_barrier(self) -> Stop:
        """A barrier shows only once it is reached, so the first time at each takes a step back."""
        start, thread, passed = self.run.position_of(self.focus), self.focus, list[Moment]()

        def listen(event: Event | Write) -> None:
            if _is_barrier(event) and isinstance(event, Arrive):
                run, lane = self.run, self.run.lane_of(thread)
                if lane is not None and at_lane(event.guard, lane) and (own := run.position_of(thread)):
                    self._barriers.add(own.node)
                    if own.tick > (start.tick if start else 0):
                        passed.append(Moment(run.recording, own.tick, thread, own.location))

        self.run.listener = listen
        try:
            stop = self._forward(lambda here: bool(passed) or here.is_end or here.node in self._barriers)
        finally:
            self.run.listener = None
        if passed and passed[0].recording is self.recording:
            return self.travel(passed[0], "step")
        if stop.reason == "step" and self.run.here.is_end:
            self._tell("The thread meets no further barrier.")
        return stop

    def _forward(self, goal: Goal | None, heeds: bool = True) -> Stop:
        """While the focus steps towards a goal, other threads pass breakpoints. Its end ends the goal."""
        if self.run.tick in self._failures and not self._is_at_fault:
            return self._fault()
        self._is_at_fault = False
        position = self.run.position_of(self.focus) if self.run.tick else None
        goal = None if position and position.is_end else goal
        while True:
            try:
                if not self.run.step():
                    return self._ended()
            except Replanned as change:
                self._tell(_AGAIN)
                self._adopt(Execution(change.recording, self.run.listener))
                if goal and position:
                    goal = _back_at(position.node)
                continue
            run = self.run
            if heeds and (hit := self.breakpoints.hit(run, self.focus, goal is not None, self._tell)):
                return self._at_breakpoint(hit)
            if goal and run.is_active(self.focus) and goal(run.here):
                return Stop("step")
            if run.tick in self._failures:
                return self._fault()
            self._attend()

    def paused(self) -> Stop:
        """After a move was interrupted."""
        if not self.run.tick:
            self.run.step()
        if self.run.has_ended:
            return self._ended()
        self.focus = nearest(self.run, self.run.machine.active, self.focus)
        return Stop("pause")

    def _ended(self) -> Stop:
        """A fault takes the run back to just before it, unless it has stopped there already."""
        if (halt := self.run.halt) is None:
            if read := self.run.device.unwritten_read:
                self._tell(f"On {self.recording.where(read.node)}: {read.message}")
            return Stop("end")
        if self._halted_at is None and (moment := searches.before_halt(self.run, self.focus, self._attend)):
            is_known = moment.tick in self._failures
            self._note_halt(halt, moment)
            if not is_known:
                self.travel(moment)
                return self._fault()
        return Stop("end", Failure(halt.kind, halt.message))

    def _note_halt(self, halt: Halt, moment: Moment) -> None:
        self._halted_at = moment.tick
        self._failures.setdefault(moment.tick, (moment.thread, Failure(halt.kind, halt.message)))

    def _at_breakpoint(self, hit: Hit) -> Stop:
        self.focus = hit.thread
        if hit.trouble:
            self._tell(hit.trouble)
        return Stop("breakpoint", breakpoint=hit.id)

    # Backwards

    def step_back(self) -> Stop:
        """To the line that the focus ran before, over calls."""
        run, thread, now = self.run, self.focus, self.run.position_of(self.focus)
        if now is None:
            return Stop("step")
        if self._trails.get(thread, (0,))[0] < run.tick:
            self._trails = {thread: (run.tick, searches.trail(run.recording, thread, run.tick, self._attend))}
        visits = [
            each for each in self._trails[thread][1] if each.tick <= run.tick and each.depth <= now.depth
        ]
        # A thread that waits has run its statement, and goes back to before it.
        earlier = [each for each in visits if each.entry != now.entry or not run.is_active(thread)]
        if not earlier:
            return Stop("entry")
        tick = next(each.tick for each in earlier if each.entry == earlier[-1].entry)
        return self.travel(Moment(run.recording, tick, thread, None), "step")

    def reverse(self) -> Stop:
        """To the last breakpoint that was passed, or else to the focus's start."""
        recording, until = self.recording, self.run.tick
        last: tuple[int, Hit] | None = None
        first = None
        with closing(Execution(recording)) as run:
            for _ in ticks(run, self._attend):
                if first is None and run.is_active(self.focus):
                    first = run.tick
                if run.tick >= until:
                    break
                if hit := self.breakpoints.hit(run, self.focus, False, None):
                    last = run.tick, hit
        if last is None:
            return self.travel(Moment(recording, first or until, self.focus, None), "entry")
        self.travel(Moment(recording, last[0], last[1].thread, None))
        return self._at_breakpoint(last[1])

    # Anywhere

    def travel(self, moment: Moment, reason: Literal["entry", "step", "goto"] = "goto") -> Stop:
        run = self.run
        if moment.recording is not run.recording or moment.tick < run.tick or run.has_ended:
            run = Execution(moment.recording)
        try:
            while run.tick < max(moment.tick, 1) and run.step():
                self._attend()
        except BaseException:
            if run is not self.run:
                run.close()
            raise
        self._adopt(run)
        self.focus, self._is_at_fault = moment.thread, False
        # A breakpoint on this line counts as met.
        self.breakpoints.hit(run, self.focus, False, None)
        return Stop(reason)

    def _fault(self) -> Stop:
        (self.focus, failure), self._is_at_fault = self._failures[self.run.tick], True
        return Stop("exception", failure)

    def _adopt(self, run: Execution) -> None:
        if run.recording is not self.recording:
            self._failures, self._halted_at, self._trails = {}, None, {}
        if run is not self.run:
            self.run.close()
        self.run = run

    def check(self, thread: Thread) -> None:
        """Raises `CannotShow` for a thread that is never run."""
        for name, index, shape in zip(("block", "thread"), thread[::-1], self.recording.shape, strict=True):
            if any(not 0 <= at < size for at, size in zip(index, shape, strict=True)):
                sizes = " x ".join(map(str, shape))
                raise CannotShow(f"There is no {name} ({','.join(map(str, index))}): there are {sizes}.")
        if self.recording.blocks and thread.block not in self.recording.blocks:
            raise CannotShow("That block is not among those that this session runs.")

    def choose(self, thread: Thread) -> Stop:
        """A thread whose block is not running is met at the focus's statement, or else at its start."""
        self.check(thread)
        if self.run.position_of(thread):
            self.focus = thread
            return Stop("goto")
        node = (self.run.position_of(self.focus) or self.run.here).node
        return self.visit(thread, lambda run: run.here.node is node)

    def visit(self, thread: Thread, is_wanted: Callable[[Execution], bool]) -> Stop:
        moment = settled(self.recording, lambda x: searches.first_visit(x, thread, is_wanted, self._attend))
        if moment is None:
            raise CannotShow("The run stops at a fault before that thread starts.")
        return self.travel(moment)

    def writer(self, cell: Cell) -> Moment | None:
        """So far; after the end, in the whole run."""
        until = None if self.run.has_ended or not self.run.tick else self.run.tick
        return settled(self.recording, lambda x: searches.last_write(x, cell, until, self._attend))

    def before(self, fault: facts.Fault) -> Moment | None:
        return settled(self.recording, lambda x: searches.before_fault(x, fault, self._attend))

    def blame(self, failure: Failure) -> Stop:
        """The focus is about to cause it. From now on the run stops here."""
        self._failures[self.run.tick] = self.focus, failure
        return self._fault()


def _is_barrier(event: Event | Write) -> bool:
    return isinstance(event, Arrive) and event.scope >= Reach.BLOCK


def _back_at(node: ir.Node) -> Goal:
    return lambda here: here.node is node or here.is_end
