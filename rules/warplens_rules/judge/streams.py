"""Happens-before for the host and its streams: which work may still be running, and what meets it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from warplens_rules.values.events import HOST, Access, Complete, Event, Gap, Issue, Wait
from warplens_rules.values.host_records import DEFAULT_STREAM, DEVICE, Marker, Record, Stream, Work, is_within
from warplens_rules.values.memory import Memory

_MOST_IN_FLIGHT = 12
# What a kernel uses when it means to share memory while it runs: with the host, and with another kernel.
_SYSTEM_WIDE = re.compile(r"volatile|(?:atomic[A-Z]\w+|thread_scope)_system")
_DEVICE_WIDE = re.compile(
    r"volatile|atomic(?:_ref|(?:Add|Sub|Exch|Min|Max|Inc|Dec|CAS|And|Or|Xor)(?:_system)?)?"
)


@dataclass(eq=False)
class EarlyAccess(Record):
    """The host touches memory that `work` may be using."""

    memory: Memory
    offset: int | None
    writes: bool
    work: Work

    @property
    def may_be_signalled(self) -> bool:
        return _mentions(self.work, _SYSTEM_WIDE)


@dataclass(eq=False)
class Unordered(Record):
    first: Work
    second: Work

    @property
    def may_be_signalled(self) -> bool:
        return _mentions(self.first, _DEVICE_WIDE) and _mentions(self.second, _DEVICE_WIDE)


class Schedule:
    """Keeps only the work that is certainly unordered with the host, since no other can be a witness.

    An agent or a marker that is None is unknown, and so may be any.
    """

    def __init__(self) -> None:
        # Each piece of work, with the streams whose later work waits for it.
        self.in_flight: dict[Work, set[object]] = {}
        # The work that came before each marker's last record.
        self._covered: dict[object, list[Work]] = {}
        self._early: set[object] = set()

    def record(self, event: Event) -> list[Record]:
        """Gives the pairs that it makes with work that nothing orders before it."""
        match event:
            case Gap():
                self.in_flight.clear()
            case Access():
                return self._accessed(event)
            case Issue(work=Work() as work):
                return self._issued(work)
            case Complete(agent=stream, signal=marker):
                # A record in an undecided branch may not have replaced the one before.
                earlier = self._covered.get(marker, []) if event.doubts else []
                self._covered[marker] = self._follow(stream, self._before(stream)) + earlier
            case Wait(agent=agent, on=on) if agent is HOST:
                for work in self._before(on):
                    del self.in_flight[work]
            case Wait(agent=stream, on=marker):
                self._follow(stream, self._before(stream) + self._before(marker))
        return []

    def _before(self, awaited: object) -> list[Work]:
        """The work that may have to end before a marker is reached, or what a stream is given now."""
        if isinstance(awaited, Marker):
            return [work for work in self._covered.get(awaited, ()) if work in self.in_flight]
        return [work for work, followers in self.in_flight.items() if _is_behind(awaited, followers)]

    def _follow(self, stream: object, works: list[Work]) -> list[Work]:
        for work in works:
            self.in_flight[work].add(stream)
        return works

    def _issued(self, work: Work) -> list[Record]:
        ordered = self._follow(work.stream, self._before(work.stream))
        found: list[Record] = [
            Unordered(work.site, other, work)
            for other in self.in_flight
            if other not in ordered and is_within(work.context, other.context)
            if not set(other.memories).isdisjoint(work.memories)
        ]
        if len(self.in_flight) > _MOST_IN_FLIGHT:
            del self.in_flight[next(iter(self.in_flight))]
        self.in_flight[work] = {work.stream}
        return found

    def _accessed(self, access: Access) -> list[Record]:
        memory, found = access.address.memory, list[Record]()
        for work in self.in_flight:
            key = (access.site, work, access.stores, access.offsets)
            is_new = key not in self._early and is_within(access.doubts, work.context)
            if is_new and memory is not None and memory in work.memories:
                self._early.add(key)
                found.append(EarlyAccess(access.site, memory, access.offsets, access.stores, work))
        return found


def _is_behind(stream: object, followers: set[object]) -> bool:
    """The default stream and the blocking ones wait for each other."""
    if stream in (None, DEVICE) or None in followers or stream in followers:
        return True
    if stream is DEFAULT_STREAM:
        return any(map(_is_blocking, followers))
    return _is_blocking(stream) and DEFAULT_STREAM in followers


def _mentions(work: Work, words: re.Pattern[str]) -> bool:
    if work.launch is None:
        return False
    kernel, program = work.launch.kernel, work.launch.instance.scope.world.program
    chunks = program.dependencies(kernel) if program.owns(kernel) else (kernel.at.chunk,)
    return any(words.fullmatch(identifier) for chunk in chunks for identifier in chunk.identifiers)


def _is_blocking(stream: object) -> bool:
    return isinstance(stream, Stream) and stream.blocking
