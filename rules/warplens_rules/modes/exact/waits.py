"""Says who waits for what, in an exact run whose threads can't go on."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from warplens_rules.interpret.flow import Target
from warplens_rules.judge import wording
from warplens_rules.judge.facts import Deadlock, Waiting
from warplens_rules.judge.judge import Judge
from warplens_rules.judge.races import party
from warplens_rules.model import ir
from warplens_rules.modes.exact.strands import Pause
from warplens_rules.values.events import Access, Site
from warplens_rules.values.value import Mask, Value, at_lane, first_lane

_MOST_DEPARTURES = 256


class Waits:
    def __init__(self, judge: Judge, exit_: Target) -> None:
        self._judge, self._threads, self._exit = judge, judge.threads, exit_
        # The lanes that did not come out of a branch, and when that was.
        self._departures: deque[tuple[int, Mask, ir.Node]] = deque(maxlen=_MOST_DEPARTURES)

    def depart(self, lanes: Mask, branch: ir.Node) -> None:
        self._departures.append((self._judge.mark().serial, lanes, branch))

    def spin(self, site: Site, heard: Sequence[tuple[Access, Value]], lane: int) -> Waiting:
        """`heard` are the reads that last steered the loop."""
        threads, line = self._threads, self._judge.order.line
        own = [each for each in heard if at_lane(each[0].guard, lane)] or heard
        if not own:
            return Waiting(site, threads.thread(lane), 1, "a change that no thread makes")
        read, value = own[-1]
        reader, memory = lane if at_lane(read.guard, lane) else first_lane(read.guard), read.address.memory
        assert memory is not None
        place = wording.element(memory, int(at_lane(read.offsets, reader)), read.address.type)
        held = "" if isinstance(value.data, dict) else f" from {at_lane(value.data, reader)}"
        wait = Waiting(site, threads.thread(lane), 1, f"{place} to change{held}", memory=memory)
        history, seen = line.signals.before(read, reader, threads)
        if not seen:
            return wait
        serial, giver, store, its_line = history[seen - 1]
        has_ended = its_line is not line or bool(at_lane(self._exit.mask, giver))
        ways = (
            node
            for when, lanes, branch in (self._departures if its_line is line else ())
            if when >= serial and at_lane(lanes, giver)
            for node in branch.walk()
            if isinstance(node, ir.Return)
        )
        stored = party(store, its_line.threads.thread(giver))
        return wait._replace(
            stored=stored, has_ended=has_ended, way_out=next(ways, None), is_taken=store.site == read.site
        )

    def deadlock(self, pauses: Sequence[Pause]) -> Deadlock:
        """Those at a barrier only wait for the others."""
        waits: dict[Site, Waiting] = {}
        for pause in sorted(pauses, key=lambda each: (each.meets, first_lane(each.mask))):
            wait = waits.get(pause.site) or pause.describe(first_lane(pause.mask))._replace(threads=0)
            count = int(np.count_nonzero(self._threads.spread(pause.mask)))
            waits[pause.site] = wait._replace(threads=wait.threads + count)
        first = next(iter(waits.values()))
        return Deadlock(first.site, first.thread, 0, tuple(waits.values()))
