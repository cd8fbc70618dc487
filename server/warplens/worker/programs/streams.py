"""Streams and events. Work is done at once, and then held to the order that a GPU would have promised.

Memory that the host can reach is shut off from it while work on that may still be running.
"""

from __future__ import annotations

import mmap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from warplens.worker.programs.errors import Code, Failed
from warplens.worker.programs.memory import pages
from warplens.worker.programs.process import Process, Verb
from warplens_rules.analysis.programs.memory import Allocation, Touch

_MOST_IN_FLIGHT = 32
_LEGACY, _PER_THREAD = 1, 2


class Operation(NamedTuple):
    """`name` is as a message gives it, and `run` does the work."""

    name: str
    frames: Sequence[int]
    run: Callable[[], Sequence[Touch]]


@dataclass(eq=False)
class Stream:
    flags: int = 0
    priority: int = 0
    # For each stream, how much of its work comes before what this one is given next.
    clock: dict[Stream, int] = field(default_factory=dict)
    # While it is being captured, what goes into the graph.
    captured: list[Operation] | None = None

    @property
    def is_blocking(self) -> bool:
        return not self.flags & 1


class Work(NamedTuple):
    operation: Operation
    stream: Stream
    number: int
    touches: Sequence[Touch]


class Unordered(Exception):
    """Something meets `earlier` work at a byte of its `touch`."""

    def __init__(self, earlier: Work, touch: Touch, offset: int, writes: bool) -> None:
        self.earlier, self.touch, self.offset, self.writes = earlier, touch, offset, writes


def _join(clock: dict[Stream, int], other: dict[Stream, int]) -> None:
    clock.update({stream: count for stream, count in other.items() if count > clock.get(stream, 0)})


class Streams:
    process: Process

    def __init__(self) -> None:
        self._legacy = Stream()
        self.by_handle: dict[int, Stream] = {0: self._legacy, _LEGACY: self._legacy}
        self._all = [self._legacy]
        self._host: dict[Stream, int] = {}
        self._in_flight: list[Work] = []
        # The memory that is shut off, and the pages of it that may be read again.
        self._shut: dict[Allocation, set[int]] = {}
        self._guarded: list[Touch] = []
        # What comes before the operation that is being done.
        self.running: dict[Stream, int] = {}
        # In seconds. It only has to pass, and to grow with the work.
        self.time = 0.0

    @property
    def are_several(self) -> bool:
        return len(self._all) > 1

    def create(self, handle: int, flags: int, priority: int) -> None:
        self._all.append(stream := Stream(flags, priority))
        self.by_handle[handle] = stream

    def of(self, handle: int) -> Stream:
        if handle == _PER_THREAD and handle not in self.by_handle:
            self.create(handle, 0, 0)
        if handle not in self.by_handle:
            raise Failed(Code.INVALID_HANDLE, "its stream was never created, or has been destroyed")
        return self.by_handle[handle]

    def before(self, stream: Stream) -> dict[Stream, int]:
        """What comes before the stream's next work. The default stream and the blocking ones take turns."""
        _join(stream.clock, self._host)
        if stream.is_blocking:
            for other in self._all if stream is self._legacy else [self._legacy]:
                _join(stream.clock, other.clock if other.is_blocking else {})
        return stream.clock

    def issue(self, stream: Stream, operation: Operation) -> None:
        """Raises `Unordered`."""
        if stream.captured is not None:
            stream.captured.append(operation)
            return
        clock = self.running = self.before(stream)
        touches = operation.run()
        clock[stream] = clock.get(stream, 0) + 1
        self.time += 2e-6
        for work in self._in_flight:
            if clock.get(work.stream, 0) < work.number:
                for touch in touches:
                    _mind(work, touch)
        if touches := [each for each in touches if self.are_several or each.allocation.is_on_host]:
            self._in_flight = [
                *self._in_flight[1 - _MOST_IN_FLIGHT :],
                Work(operation, stream, clock[stream], touches),
            ]

    def follow(self, stream: Stream, clock: dict[Stream, int]) -> None:
        _join(stream.clock, clock)

    def wait(self, clock: dict[Stream, int] | None) -> None:
        """The host does, for that work or for all."""
        for each in [stream.clock for stream in self._all] if clock is None else [clock]:
            _join(self._host, each)
        self._in_flight = [work for work in self._in_flight if self._host.get(work.stream, 0) < work.number]

    def end_capture(self, operations: list[Operation]) -> None:
        for stream in self._all:
            if stream.captured is operations:
                stream.captured = None

    # The host's accesses

    def guard(self) -> None:
        """Before the host goes on: shuts off the pages that work in flight uses, and opens the others."""
        touches = [
            x
            for work in self._in_flight
            for x in work.touches
            if x.allocation.is_on_host and not x.allocation.freed
        ]
        if [*map(id, self._guarded)] == [*map(id, touches)]:
            return
        orders = [(x.base, pages(x.data.size), mmap.PROT_READ | mmap.PROT_WRITE) for x in self._shut]
        for touch in sorted(touches, key=lambda touch: touch.writes):
            start = touch.start & -mmap.PAGESIZE
            orders.append(
                (
                    touch.allocation.base + start,
                    pages(touch.end - start),
                    0 if touch.writes else mmap.PROT_READ,
                )
            )
        self.process.orders(Verb.PROTECT, [order for order in orders if order[1]])
        self._shut = {touch.allocation: set() for touch in touches}
        self._guarded = touches

    def admit(self, allocation: Allocation, offset: int) -> bool:
        """The host has faulted at that byte. Gives whether it may try again, or raises `Unordered`."""
        page = offset & -mmap.PAGESIZE
        if allocation not in self._shut or not 0 <= page < allocation.data.size:
            return False
        # A fault does not say whether it was a write. One on a page that may be read was.
        writes = page in self._shut[allocation]
        for work in self._in_flight:
            _mind(work, Touch(allocation, writes, offset, offset + 1))
        self._shut[allocation].add(page)
        self.process.order(
            Verb.PROTECT, allocation.base + page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE * writes
        )
        return True


def _mind(work: Work, touch: Touch) -> None:
    for earlier in work.touches:
        if (earlier.writes or touch.writes) and (offset := earlier.first_in(touch)) is not None:
            raise Unordered(work, earlier, offset, touch.writes)
