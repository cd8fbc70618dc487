"""Lets some lanes of an exact run wait while others go on.

Lanes run in lockstep for as long as that leads anywhere, since a warp at a time costs 70 times as much. A
running call can't be copied, so when waiting lanes hold back others, the launch starts again with its lanes
cut into strands. Each is a greenlet that runs the kernel from its start, for its own lanes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.interpret.flow import Target
from warplens_rules.judge.facts import Waiting
from warplens_rules.values.events import Reach, Site
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Mask, both, either, without

# What a machine holds of the code that it is running.
_CONTEXT = ("mask", "path", "calls", "library_call", "written", "depth", "temporaries", "quiet")
# So many rounds that see the same signals are taken for a wait: in any loop, and in one that counts.
_PATIENCE = {False: 48, True: 2048}
# How often a loop that reads no signal is asked whether it still changes anything.
_NOW_AND_THEN = 64
# At one place, lanes are cut in two this often. After that each waits for each, as at a lock.
_MOST_HALVINGS = 2
_LANES_FOR_MANY_STRANDS = 2048


@dataclass
class Plan:
    """How a launch is run. Lanes of a batch with equal `labels` form a strand."""

    blocks_at_once: int = 0
    labels: Any = None
    # Whether the last strand runs first.
    backwards: bool = False
    # Whether all blocks have to run together.
    is_whole: bool = False
    cuts: Counter[Any] = field(default_factory=Counter)

    def cut(self, by: Any) -> bool:
        """Parts the lanes that differ in `by`. False if they all run apart already."""
        old = np.zeros(len(by), np.int64) if self.labels is None else np.resize(self.labels, len(by))
        self.labels = np.unique(old << 32 | by, return_inverse=True)[1]
        return bool(self.labels.max() >= len(np.unique(old)))


class Again(Exception):
    """The plan has changed, and the launch has to start again. `is_sound` if its log so far is a real one."""

    def __init__(self, is_sound: bool = True) -> None:
        self.is_sound = is_sound


class Pause(NamedTuple):
    """Why the lanes of `mask` do not go on. Unless it `is_certain`, they may yet do so by themselves."""

    site: Site
    mask: Mask
    ready: Callable[[], Mask]
    describe: Callable[[int], Waiting]
    is_certain: bool = True
    # Whether it is a loop, and whether a barrier.
    spins: bool = False
    meets: bool = False


class Stuck(Exception):
    def __init__(self, pauses: list[Pause]) -> None:
        self.pauses = pauses


@dataclass(slots=True)
class _Round:
    """How a loop stood at the start of its last round."""

    heard: int
    count: int = 0
    news: int = 0
    mask: Mask = True
    alike: int = 0
    progress: int = -1
    registers: list[Any] | None = None


class Strand:
    def __init__(self, lanes: Mask) -> None:
        self.lanes = lanes
        self.pause: Pause | None = None
        self.greenlet: Any = None
        # A sum over the signals that have steered it, and the last of them.
        self.heard = 0
        self.last_heard: Any = None
        self.rounds: dict[object, _Round] = {}


class Strands:
    """Threads that have left wait at `exit_`."""

    def __init__(self, m: Any, threads: Threads, exit_: Target, plan: Plan) -> None:
        self._m, self._threads, self._exit, self._plan = m, threads, exit_, plan
        self.labels = None if plan.labels is None else np.resize(plan.labels, threads.count)
        self.current = Strand(True)
        self._live = [self.current]
        # Moves whenever something has happened that a waiting lane might see.
        self.progress = 0

    def run(self, body: Callable[[], object]) -> None:
        if self.labels is None:
            body()
            return
        from greenlet import greenlet

        start = [getattr(self._m, name) for name in _CONTEXT]

        def from_start() -> None:
            self._restore([each.copy() if isinstance(each, list | set) else each for each in start])
            self._m.mask = self.current.lanes
            with np.errstate(all="ignore"):
                body()
            self._exit.mask = either(self._exit.mask, self.current.lanes)

        labels = np.unique(self.labels)[:: -1 if self._plan.backwards else 1]
        self._live = [Strand(both(True, self.labels == label)) for label in labels]
        for strand in self._live:
            strand.greenlet = greenlet(from_start)
        try:
            self._take_turns()
        finally:
            for strand in self._live:
                if strand.greenlet:
                    strand.greenlet.throw()

    def _take_turns(self) -> None:
        while self._live:
            before, has_run = self.progress, False
            for strand in self._live:
                if strand.pause is None or not strand.pause.is_certain or self._is_over(strand.pause):
                    self.current, strand.pause = strand, None
                    strand.greenlet.switch()
                    self.progress += strand.greenlet.dead
                    has_run = has_run or strand.pause is None or not strand.pause.spins
            self._live = [strand for strand in self._live if not strand.greenlet.dead]
            if self._live and not has_run:
                self._unblock(is_still=self.progress == before)

    @staticmethod
    def _is_over(pause: Pause) -> bool:
        return both(pause.mask, pause.ready()) is pause.mask

    def _restore(self, context: list[Any]) -> None:
        for name, value in zip(_CONTEXT, context, strict=True):
            setattr(self._m, name, value)

    def wait(self, pause: Pause) -> None:
        while not self._is_over(pause):
            self.progress += 1
            self._give_way(pause)

    def _give_way(self, pause: Pause | None) -> None:
        strand = self.current
        strand.pause = pause
        if strand.greenlet is None:
            if pause is not None:
                self._unblock(is_still=True)
            return
        context = [getattr(self._m, name) for name in _CONTEXT]
        strand.greenlet.parent.switch()
        self._restore(context)

    def next_round(
        self,
        key: object,
        site: Site,
        registers: Callable[[], list[Any]],
        describe: Callable[[int], Waiting],
        counts: bool,
    ) -> None:
        """A loop comes round. It waits if it sees the same signals again, for certain if nothing changes."""
        strand, mask = self.current, self._m.mask
        last = strand.rounds.get(key) or strand.rounds.setdefault(key, _Round(0))
        news, last.heard = strand.heard - last.heard, strand.heard
        last.count += 1
        if not news and (counts or last.count < _NOW_AND_THEN or last.count % _NOW_AND_THEN > 1):
            last.registers = None
            return
        is_alike = news == last.news and (mask is last.mask or np.array_equal(mask, last.mask))
        last.news, last.mask, last.alike = news, mask, (last.alike + 1) * is_alike
        held, last.registers = last.registers, registers() if is_alike or not news else None
        is_idle = held is not None and last.registers is not None and _are_equal(held, last.registers)
        seen = self.progress
        if is_alike and is_idle and last.progress == seen:
            # It may have only seemed idle now and then, so its very next round is looked at too.
            last.count -= not news
            self._give_way(Pause(site, mask, lambda: self.progress != seen, describe, spins=True))
        else:
            self.progress += 1
            is_waiting = bool(news) and last.alike >= _PATIENCE[counts]
            self._give_way(Pause(site, mask, lambda: False, describe, False, True) if is_waiting else None)
        last.progress = self.progress

    # When nothing moves

    def _unblock(self, is_still: bool) -> None:
        """All strands wait. Lanes that only lockstep holds back get a strand of their own."""
        pauses = [strand.pause for strand in self._live if strand.pause]
        if len(pauses) < len(self._live) or any(each.is_certain and self._is_over(each) for each in pauses):
            return
        threads, blocked = self._threads, [without(each.mask, both(True, each.ready())) for each in pauses]
        for scope in (Reach.BLOCK, Reach.WARP, Reach.THREAD):
            for strand, pause, lanes in zip(self._live, pauses, blocked, strict=True):
                held = threads.whole(scope, lanes)
                if without(without(strand.lanes, self._exit.mask), held) is not False:
                    self._cut(scope, pause, held & strand.lanes)
        if is_still and all(each.is_certain for each in pauses):
            raise Stuck([each._replace(mask=lanes) for each, lanes in zip(pauses, blocked, strict=True)])

    def _cut(self, scope: Reach, pause: Pause, held: Any) -> None:
        plan, threads = self._plan, self._threads
        plan.cuts[scope, pause.site] += 1
        if plan.cuts[scope, pause.site] <= _MOST_HALVINGS:
            plan.cut(held)
            raise Again
        plan.cut((threads.groups(scope) + 1) * (held if scope == Reach.THREAD else 1))
        if scope < Reach.BLOCK and not plan.is_whole:
            plan.blocks_at_once = min(
                plan.blocks_at_once, max(_LANES_FOR_MANY_STRANDS // threads.per_block, 1)
            )
        raise Again

    def part(self, lanes: Mask) -> None:
        """These lanes have gone past a meeting with others of their strand, which were yet to come."""
        if self._plan.cut(self._threads.spread(lanes)):
            raise Again(is_sound=False)


def _are_equal(one: list[Any], other: list[Any]) -> bool:
    return len(one) == len(other) and all(
        a is b or np.array_equal(a, b) for a, b in zip(one, other, strict=True)
    )
