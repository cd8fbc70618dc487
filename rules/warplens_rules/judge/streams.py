"""Which work on the GPU may still be running, and what is ordered after it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from warplens_rules.modes.launch import Launch
from warplens_rules.values.events import Site
from warplens_rules.values.memory import Memory

# The sides taken at the undecided branches around a statement.
Context = tuple[object, ...]
_MOST_IN_FLIGHT = 12


@dataclass(eq=False)
class Stream:
    blocking: bool = True
    destroyed: tuple[Site, Context] | None = None


DEFAULT_STREAM = Stream()
NAMED_STREAMS = {"cudaStreamLegacy": DEFAULT_STREAM, "cudaStreamPerThread": Stream()}


class Range(NamedTuple):
    memory: Memory
    start: int
    end: int
    writes: bool


@dataclass(eq=False)
class Work:
    """A launch, a copy or a fill. `stream` is None when unknown."""

    site: Site
    stream: Stream | None
    context: Context
    launch: Launch | None = None
    # What a copy or a fill touches.
    ranges: list[Range] = field(default_factory=list)
    # The streams whose later work waits for it; None stands for any stream.
    followers: set[Stream | None] = field(default_factory=set)

    @property
    def memories(self) -> list[Memory]:
        return self.launch.allocations if self.launch else [each.memory for each in self.ranges]

    def precedes(self, stream: Stream | None) -> bool:
        """Whether what is put in `stream` now may be bound to wait for this work."""
        if stream is None or None in self.followers or stream in self.followers:
            return True
        if stream is DEFAULT_STREAM:
            return any(each and each.blocking for each in self.followers)
        return stream.blocking and DEFAULT_STREAM in self.followers


@dataclass(eq=False)
class Marker:
    """A `cudaEvent_t`, with the work that came before its last record."""

    covers: list[Work] = field(default_factory=list)


class Schedule:
    """Whatever is unknown counts as ordering, so that what remains unordered certainly is."""

    def __init__(self) -> None:
        self.in_flight: list[Work] = []
        self.capturing = False

    def start(self, work: Work) -> list[Work]:
        """Gives the earlier work that nothing orders before it."""
        if self.capturing:
            return []
        ordered = self._enqueue(work.stream)
        others = [each for each in self.in_flight if each not in ordered]
        work.followers.add(work.stream)
        self.in_flight = [*self.in_flight[-_MOST_IN_FLIGHT:], work]
        return others

    def _enqueue(self, stream: Stream | None) -> list[Work]:
        ordered = [each for each in self.in_flight if each.precedes(stream)]
        for each in ordered:
            each.followers.add(stream)
        return ordered

    def record(self, marker: Marker, stream: Stream | None, certain: bool) -> None:
        marker.covers = self._enqueue(stream) + ([] if certain else marker.covers)

    def make_wait(self, stream: Stream | None, marker: Marker | None) -> None:
        self._enqueue(stream)
        for each in marker.covers if marker else self.in_flight:
            each.followers.add(stream)

    def wait(self, stream: Stream | None = None) -> None:
        """The host waits for one stream, or with None for what may be any."""
        self.in_flight = [each for each in self.in_flight if not each.precedes(stream)]

    def wait_for(self, marker: Marker | None) -> None:
        self.in_flight = [each for each in self.in_flight if marker and each not in marker.covers]
