"""Follows a timeline back from one access, to find whether others come before it, or what that lacks.

A thread that reads a signal comes after the threads that stored it, and after those whose stores atomics have
built on. For their earlier accesses to come along, it takes a release before the store and an acquire after
the read, and all four with a scope that holds both threads. Either fence may stand in another thread that a
barrier joins to the first. A way that lacks something is still followed, so that the flaw can be named.
"""

from __future__ import annotations

from heapq import heappop, heappush
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np

from warplens_rules.interpret.flow import Flow
from warplens_rules.judge.precedence.timeline import (
    Acquired,
    Fenced,
    Meeting,
    Observed,
    Step,
    Stored,
    Timeline,
    grouped,
    place_of,
)
from warplens_rules.values.events import ACQUIRING, RELEASING, Access, Fence, Reach

_MOST_KEPT = 4096
# Lanes share the search for so many of their last steps. From there on each has one for all the rest.
_SHARED_STEPS = 4
# Of several flawed ways, the one that is nearest to being right is shown.
_COSTS = {"acquire": 1, "release": 2, "scope": 3}


class Hop(NamedTuple):
    """A lane's `read` sees the store at `position` in the `history` of a signal."""

    history: list[Stored]
    position: int
    read: Access
    lane: int
    timeline: Timeline
    reach: Reach

    @property
    def store(self) -> Stored:
        return self.history[self.position]


class Lack(NamedTuple):
    """What keeps `hop` from ordering an access. `fence` is one that is there, but too narrow."""

    kind: Literal["acquire", "release", "scope"]
    hop: Hop
    fence: Fence | None = None


class Fences(NamedTuple):
    """The widest scope at which the way has acquired since some point, and the fence that did it."""

    scope: Reach = Reach.THREAD
    fence: Fence | None = None

    def after(self, step: Step) -> Fences:
        if isinstance(step, Fenced) and step.fence.order in ACQUIRING and step.fence.scope > self.scope:
            return Fences(step.fence.scope, step.fence)
        is_barrier = isinstance(step, Acquired) or (isinstance(step, Meeting) and step.orders)
        return Fences(Reach.BLOCK) if is_barrier and self.scope < Reach.BLOCK else self


class _Way(NamedTuple):
    """From some lanes to the access that is asked about. `owed` is the release that it has yet to find."""

    acquired: Fences
    owed: Lack | None = None
    lack: Lack | None = None

    @property
    def worst(self) -> Lack | None:
        return self.lack if self.owed is None or (self.lack and self.lack.kind == "scope") else self.owed

    @property
    def key(self) -> tuple[Any, ...]:
        owed = self.owed and (self.owed.hop.reach, self.owed.fence is None)
        return self.acquired.scope, owed, self.lack and self.lack.kind

    def released(self, scope: Reach) -> _Way:
        return self._replace(owed=None) if self.owed and scope >= self.owed.hop.reach else self


class _Past:
    """All that comes before one step of some lanes. It is worked out only as far back as it is asked about.

    A load is over once its value has been used, so `for_reads` a shuffle or a vote counts as a barrier.
    """

    def __init__(self, for_reads: bool, flow: Flow | None) -> None:
        self._for_reads, self._flow = for_reads, flow
        self._pending: list[tuple[int, int, Any, tuple[Any, ...]]] = []
        self._ties = count()
        self._seen: set[Any] = set()
        # By block: for each thread the time up to which it is ordered, and the flawed ways that go further.
        self._ordered: dict[int, Any] = {}
        self._flawed: dict[int, list[tuple[Any, int, Lack]]] = {}

    def _later(self, serial: int, work: Any, *arguments: Any) -> None:
        heappush(self._pending, (-serial, next(self._ties), work, arguments))

    def _is_new(self, *key: Any) -> bool:
        return key not in self._seen and not self._seen.add(key)  # type: ignore[func-returns-value]

    def _reach(self, line: Timeline, lanes: Any, heads: Any, serial: int, way: _Way) -> None:
        """What these lanes did before `serial` leads to the access."""
        per_block, lack = line.threads.per_block, way.worst
        for block, some in grouped(line.threads.block_of, lanes):
            key, ranks = line.first // per_block + block, lanes[some] - block * per_block
            if lack is not None:
                self._flawed.setdefault(key, []).append((ranks, serial, lack))
            else:
                if key not in self._ordered:
                    self._ordered[key] = np.zeros(per_block, np.int64)
                self._ordered[key][ranks] = np.maximum(self._ordered[key][ranks], serial)
        self.go_back(line, lanes, heads, serial, way)

    def go_back(self, line: Timeline, lanes: Any, heads: Any, serial: int, way: _Way) -> None:
        for head, some in grouped(heads, lanes):
            if head and self._is_new(line, head, lanes[some].tobytes(), way.key):
                self._later(
                    min(line.steps[head].serial, serial), self._cross, line, head, lanes[some], serial, way
                )

    def _cross(self, line: Timeline, head: int, lanes: Any, serial: int, way: _Way) -> None:
        step = line.steps[head]
        way = way._replace(acquired=way.acquired.after(step))
        if isinstance(step, Fenced) and way.owed and step.fence.order in RELEASING:
            narrow = way.owed._replace(fence=way.owed.fence or step.fence)
            self._reach(
                line, lanes, step.before, step.serial, way._replace(owed=narrow).released(step.fence.scope)
            )
            return
        self.enter(line, step, lanes, serial, way)
        if not (isinstance(step, Meeting) and (step.orders or self._for_reads)):
            self.go_back(line, lanes, step.before, serial, way)

    def enter(self, line: Timeline, step: Step, lanes: Any, serial: int, way: _Way) -> None:
        """Goes on to the other lanes that a step puts before these."""
        threads = line.threads
        if isinstance(step, Meeting) and (step.orders or self._for_reads):
            way = way.released(max(step.scope, Reach.BLOCK)) if step.orders else way
            for group, _ in grouped(step.groups, lanes):
                if self._is_new(line, step.serial, group, way.key):
                    members = np.flatnonzero(threads.spread(step.groups == group) & step.members)
                    self._reach(line, members, step.before, step.serial, way)
        elif isinstance(step, Acquired):
            for which, _ in grouped(step.acquire.which, lanes):
                for when, givers, heads in line.releases.get((step.acquire.key, which), ()):
                    if when < step.serial and self._is_new(line, "release", when, which, way.key):
                        self._later(when, self._reach, line, givers, heads, when, way.released(Reach.BLOCK))
        elif isinstance(step, Observed):
            for read in step.reads:
                heeding = lanes[line.heeded[threads.block_of[lanes]] > read.serial]
                for _, some in grouped(_views(read, line), heeding) if read.serial < serial else ():
                    lane = int(heeding[some][0])
                    history, seen = line.signals.before(read, lane, threads)
                    self._look(history, seen - 1, read, lane, line, way)

    def _look(
        self, history: list[Stored], at: int, read: Access, lane: int, line: Timeline, way: _Way
    ) -> None:
        reader = (line, lane // line.threads.per_block, read.scope, read.order)
        if at >= 0 and self._is_new(id(history), at, reader, way.key):
            hop = Hop(history, at, read, lane, line, line.reach(lane, history[at].timeline, history[at].lane))
            self._later(history[at].serial + 1, self._hop, hop, way)

    def _hop(self, hop: Hop, way: _Way) -> None:
        read, (serial, lane, store, line) = hop.read, hop.store
        if store.kind == "atomic" and store.operation != "Store":
            self._look(hop.history, hop.position - 1, read, hop.lane, hop.timeline, way)
        if read.order in ACQUIRING and read.scope > way.acquired.scope:
            way = way._replace(acquired=Fences(read.scope))
        if read.scope < hop.reach or (store.scope < hop.reach and store.order != "plain"):
            way = way._replace(lack=Lack("scope", hop))
        elif way.acquired.scope < hop.reach and way.lack is None:
            way = way._replace(lack=Lack("acquire", hop, way.acquired.fence))
        if way.owed is None or way.owed.hop.reach <= hop.reach:
            way = way._replace(owed=Lack("release", hop))
        way = way.released(store.scope) if store.order in RELEASING else way
        self._reach(line, np.array([lane]), store.heads, serial + 1, way)

    def tell(self, sources: Any, serials: Any, per_block: int, asked: Any, answer: Answer) -> None:
        """Enters what it knows of these moments at the positions `asked` of the answer."""
        sources, serials = sources[asked], serials[asked]
        oldest = int(serials.min())
        while self._pending and -self._pending[0][0] >= oldest:
            _, _, work, arguments = heappop(self._pending)
            work(*arguments)
            if self._flow is not None:
                self._flow.ops += 1
                self._flow.check_budget()
        for block, some in grouped(sources // per_block, np.arange(len(asked))):
            ranks, times, at = sources[some] - block * per_block, serials[some], asked[some]
            if block in self._ordered:
                answer.ordered[at] |= self._ordered[block][ranks] > times
            for reached, serial, lack in () if answer.ordered[at].all() else self._flawed.get(block, ()):
                if serial > oldest:
                    answer.note(at[np.isin(ranks, reached) & (times < serial)], lack)


def _views(read: Access, line: Timeline) -> Any:
    """Equal for lanes that see the same stores, from the same distance."""
    threads = line.threads
    if read.kind == "atomic":
        return threads.lanes
    is_one_place = read.homes is None and isinstance(read.offsets, int)
    return (
        threads.block_of if is_one_place else place_of(read, threads) * len(threads.blocks) + threads.block_of
    )


class Answer:
    """For each pair of lanes: whether it is ordered, and if not, the least that a way between lacks."""

    def __init__(self, size: int) -> None:
        self.ordered = np.zeros(size, bool)
        self.lacks: dict[int, Lack] = {}

    def note(self, positions: Any, lack: Lack) -> None:
        for at in positions.tolist():
            known = self.lacks.get(at)
            if known is None or _cost(lack) < _cost(known):
                self.lacks[at] = lack


def _cost(lack: Lack) -> tuple[int, bool]:
    return _COSTS[lack.kind], lack.fence is None


class Search:
    # The machine whose budget pays for it.
    flow: Flow | None = None

    def __init__(self, line: Timeline) -> None:
        self._line = line
        self._pasts: dict[Any, _Past] = {}

    def forget(self) -> None:
        """Signals that were read have come to matter."""
        self._pasts.clear()

    def ask(
        self, sources: Any, serials: Any, targets: Any, heads: Any, serial: int, for_reads: bool
    ) -> Answer:
        """Whether each source, at its serial, comes before its target, which is at `heads` at `serial`.

        Sources are numbered among all lanes of the launch, and targets among those of this timeline.
        """
        line, answer = self._line, Answer(len(sources))
        serials = np.broadcast_to(serials, len(sources))
        answer.ordered |= sources == targets + line.first
        pending = [(np.flatnonzero(~answer.ordered), heads, Fences(), 0)]
        while pending:
            asked, heads, acquired, depth = pending.pop()
            for head, some in grouped(heads, targets[asked]):
                step = line.steps[head]
                left, way = asked[some][serials[asked[some]] <= step.serial], _Way(acquired.after(step))
                is_met = isinstance(step, Meeting) and (step.orders or for_reads)
                if isinstance(step, Meeting) and is_met:
                    answer.ordered[left] = self._together(step, sources[left] - line.first, targets[left])
                    left = left[~answer.ordered[left]]
                is_last = depth >= _SHARED_STEPS and not is_met
                kinds = self._kinds(step, targets[left], is_met, is_last)
                for kind, few in kinds:
                    key = (head, kind, min(serial, step.serial + 1), is_last, way.acquired.scope, for_reads)
                    if (past := self._pasts.get(key)) is None:
                        past, lane = self._start(key, for_reads), targets[left[few]][:1]
                        if is_last:
                            past.go_back(line, lane, head, serial, way)
                        else:
                            past.enter(line, step, lane, serial, way)
                    past.tell(sources, serials, line.threads.per_block, left[few], answer)
                if left.size and not (is_met or is_last):
                    pending.append(
                        (left[~answer.ordered[left]], step.before, way.acquired, depth + bool(kinds))
                    )
        return answer

    def _start(self, key: object, for_reads: bool) -> _Past:
        if len(self._pasts) > _MOST_KEPT:
            self._pasts.clear()
        return self._pasts.setdefault(key, _Past(for_reads, self.flow))

    def _together(self, meeting: Meeting, sources: Any, targets: Any) -> Any:
        spread, inside = self._line.threads.spread, sources.clip(0)
        groups = spread(meeting.groups)
        return (sources >= 0) & spread(meeting.members)[inside] & (groups[inside] == groups[targets])

    def _kinds(self, step: Step, lanes: Any, is_met: bool, each_alone: bool) -> list[tuple[int, Any]]:
        """The lanes for which a step leads to the same others."""
        line = self._line
        if each_alone:
            return grouped(line.threads.lanes, lanes)
        if isinstance(step, Meeting):
            return grouped(step.groups, lanes) if is_met else []
        if isinstance(step, Acquired):
            return grouped(step.acquire.which, lanes)
        if not isinstance(step, Observed) or line.heeded.max() <= step.reads[0].serial:
            return []
        return grouped(_views(step.reads[0], line) if len(step.reads) == 1 else line.threads.lanes, lanes)
