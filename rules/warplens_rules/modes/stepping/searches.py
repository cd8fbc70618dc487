"""Questions about a run, each answered by running it again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warplens_rules.judge import facts
from warplens_rules.model import ir
from warplens_rules.modes.stepping.execution import Execution, Recording, Replanned
from warplens_rules.modes.stepping.inspector import CannotShow
from warplens_rules.modes.stepping.machine import Write
from warplens_rules.modes.stepping.positions import Location, covers
from warplens_rules.values.events import Access, Arrive, Event
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.threads import Thread
from warplens_rules.values.value import at_lane, first_lane

# Called at each tick. It may raise to end the search.
Attend = Callable[[], None]


class Moment(NamedTuple):
    """`thread` is about to run the statement at `location`. Tick 0 is the launch itself."""

    recording: Recording
    tick: int
    thread: Thread
    location: Location | None


class Cell(NamedTuple):
    """Some bytes. Shared and private memory is that of `owner`."""

    memory: Memory
    offset: int
    size: int
    owner: Thread | None = None


class Visit(NamedTuple):
    tick: int
    entry: int
    depth: int
    node: ir.Node


def identity(memory: Memory) -> object:
    """The same in all runs of a recording."""
    return (memory.symbol or memory) if isinstance(memory, Buffer) else (memory.space, memory.node)


def ticks(run: Execution, attend: Attend) -> Iterator[Execution]:
    while run.step():
        attend()
        yield run


def moment_of(run: Execution, thread: Thread) -> Moment:
    here = run.machine.here
    return Moment(run.recording, here.tick if here else 0, thread, here.location if here else None)


def settled(recording: Recording, search: Callable[[Recording], Moment | None]) -> Moment | None:
    """For a search that goes where no run has been."""
    while True:
        try:
            return search(recording)
        except Replanned as change:
            recording = change.recording


def trail(recording: Recording, thread: Thread, until: int, attend: Attend) -> list[Visit]:
    """The statements that the thread has come to, up to that tick."""
    visits = []
    with closing(Execution(recording)) as run:
        for _ in ticks(run, attend):
            if run.is_active(thread):
                visits.append(Visit(run.tick, run.here.entry, run.here.depth, run.here.node))
            if run.tick >= until:
                break
    return visits


def first_visit(
    recording: Recording, thread: Thread, is_wanted: Callable[[Execution], bool], attend: Attend
) -> Moment | None:
    """Or the thread's very first, if none is wanted. None if the run stops before the thread starts."""
    first = None
    with closing(Execution(recording)) as run:
        for _ in ticks(run, attend):
            if run.is_active(thread):
                if is_wanted(run):
                    return moment_of(run, thread)
                first = first or moment_of(run, thread)
                if run.here.is_end:
                    break
    return first


def last_write(recording: Recording, cell: Cell, until: int | None, attend: Attend) -> Moment | None:
    """Before that tick, or in the whole run. Raises `CannotShow` if the run stops earlier."""
    found: Moment | None = None
    key = identity(cell.memory)

    def listen(write: Event | Write) -> None:
        nonlocal found
        if not isinstance(write, Write) or identity(write.memory) != key:
            return
        threads, offsets = run.threads, write.offsets
        hits = threads.spread(write.lanes) & (offsets < cell.offset + cell.size)
        hits &= offsets + write.size > cell.offset
        if cell.owner and cell.memory.space in ("local", "shared"):
            if (lane := run.lane_of(cell.owner)) is None:
                return
            homes = threads.block_of if write.homes is None else write.homes
            hits &= threads.lanes == lane if cell.memory.space == "local" else homes == threads.block_of[lane]
        if hits.any():
            # Of several lanes, the last one's value stays.
            found = moment_of(run, threads.thread(int(np.flatnonzero(hits)[-1])))

    with closing(Execution(recording, listen)) as run:
        for _ in ticks(run, attend):
            if run.tick == until:
                break
    if run.halt:
        raise CannotShow(run.halt.message)
    return found


@dataclass
class _Finder:
    """Listens for the event that a fault is about. It may come from another run of a like launch."""

    fault: facts.Fault
    run: Execution
    exact: Moment | None = None
    # An access by the right thread at the right place, in case none is at fault here.
    likely: Moment | None = None
    # For a race: how many block and grid barriers came before the other thread's last access.
    _rival: tuple[int, ...] | None = None

    @property
    def thread(self) -> Thread:
        return self.fault.second.thread if isinstance(self.fault, facts.Race) else self.fault.thread

    def listen(self, event: Event | Write) -> None:
        fault = self.fault
        if self.exact or isinstance(event, Write):
            return
        if isinstance(fault, facts.Race) and isinstance(event, Access):
            self._race(fault, event)
        elif isinstance(fault, facts.Wrapped) and isinstance(event, Access):
            offset = fault.actual * event.size
            self._note(event, fault.use.node, self._reaches(event, fault.use.node, fault.thread, offset))
        elif isinstance(fault, facts.Access) and isinstance(event, Access):
            self._note(
                event, fault.site.node, self._reaches(event, fault.site.node, fault.thread, fault.offset)
            )
        elif isinstance(fault, facts.DivergentBarrier) and isinstance(event, Arrive):
            self._note(event, fault.site.node, not self._takes_part(event, fault.site.node, fault.absent))

    def _race(self, race: facts.Race, access: Access) -> None:
        first, second = race.first, race.second
        if self._reaches(access, first.site.node, first.thread, race.offset):
            self._rival = access.epochs[1:]
        is_open = self._rival == access.epochs[1:] or (
            self._rival is not None
            and (first.thread.block != second.thread.block or race.hand_off is not None)
        )
        if self._reaches(access, second.site.node, second.thread, race.offset):
            self._note(access, second.site.node, is_open)

    def _note(self, event: Event, node: ir.Node, is_exact: bool) -> None:
        if self._takes_part(event, node, self.thread):
            self.likely = self.likely or moment_of(self.run, self.thread)
            self.exact = moment_of(self.run, self.thread) if is_exact else None

    def _takes_part(self, event: Event, node: ir.Node, thread: Thread) -> bool:
        lane = self.run.lane_of(thread) if event.site.node is node else None
        return lane is not None and bool(at_lane(event.guard, lane))

    def _reaches(self, access: Access, node: ir.Node, thread: Thread, offset: int | None) -> bool:
        if not self._takes_part(access, node, thread):
            return False
        lane = self.run.lane_of(thread) or 0
        return offset is None or (access.offsets is not None and at_lane(access.offsets, lane) == offset)


def before_fault(recording: Recording, fault: facts.Fault, attend: Attend) -> Moment | None:
    """Races and barriers are judged long after the fact. None if the witness never gets there."""
    visited = None
    with closing(Execution(recording)) as run:
        finder = _Finder(fault, run)
        run.listener, thread = finder.listen, finder.thread
        for _ in ticks(run, attend):
            if finder.exact or (run.here.is_end and run.is_active(thread)):
                break
            if visited is None and covers(run.here.node, fault.site.node) and run.is_active(thread):
                visited = moment_of(run, thread)
        if finder.exact is None and run.halt and (visited or finder.likely):
            # A private array's index, an assertion and the like leave no event, but stop the run at once.
            stopped = run.position_of(thread)
            if stopped and covers(stopped.node, fault.site.node):
                return Moment(recording, stopped.tick, thread, stopped.location)
    return finder.exact or finder.likely or visited


def before_halt(run: Execution, focus: Thread | None, attend: Attend) -> Moment | None:
    """The statement at which a run went wrong. None if it never started."""
    assert run.halt is not None
    fault = run.halt.fault
    if not run.tick:
        return None
    if isinstance(fault, facts.Race | facts.DivergentBarrier | facts.RemoteAccess) and (
        found := before_fault(run.recording, fault, attend)
    ):
        return found
    thread = fault.thread if fault else focus if focus and run.position_of(focus) is run.here else None
    if thread is None or (position := run.position_of(thread)) is None:
        thread, position = run.threads.thread(first_lane(run.machine.last == run.here)), run.here
    return Moment(run.recording, position.tick, thread, position.location)
