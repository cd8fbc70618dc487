"""Checks that the threads that a barrier or a warp operation waits for do reach it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from warplens_rules.interpret.flow import Flow, Target
from warplens_rules.judge.facts import BadWarpMask, DivergentBarrier, Fault, KernelRun
from warplens_rules.values.events import Arrive, Reach, Site
from warplens_rules.values.threads import WARP, Threads
from warplens_rules.values.value import Array, Mask, at_lane, both, either, first_lane, without


@dataclass
class _Wait:
    """Lanes run one side of a branch at a time, so what the absent ones do is known only later."""

    site: Site
    arrived: Mask
    absent: Mask
    taint: int
    named: Any = None
    elsewhere: Mask = False
    other: Site | None = None


class Barriers:
    """`exit` holds the lanes that left by `return`, which count as arrived."""

    def __init__(self, flow: Flow, threads: Threads, run: KernelRun, exit_: Target) -> None:
        self.flow, self.threads, self.run, self.exit = flow, threads, run, exit_
        self._block: dict[Site, _Wait] = {}
        self._warp: dict[Site, _Wait] = {}

    def arrive(self, arrival: Arrive) -> None:
        site, mask, certain = arrival.site, arrival.guard, not arrival.doubts
        if arrival.scope == Reach.WARP and arrival.named is None:
            return
        if arrival.scope == Reach.WARP:
            self._in_warp(site, mask, arrival.named, self.exit.mask, self.flow.path, certain)
        elif arrival.scope == Reach.BLOCK:
            self.run.barriers.add(site.node)
            self._in_block(site, mask, self.exit.mask, self.flow.path, certain)
        if certain and arrival.named.__class__ is Array and (fault := self._disagreement(arrival)):
            self.run.report(fault)
        elif not self._is_judged(arrival):
            self.run.leave_open(site, "it is not known whether all the threads that have to meet here do")

    def _is_judged(self, arrival: Arrive) -> bool:
        threads, named = self.threads, arrival.named
        varying = threads.in_block if arrival.scope <= Reach.BLOCK else threads.in_grid
        if any(doubt.condition.taint & varying for doubt in arrival.doubts):
            return False
        if arrival.guard is not True and (arrival.doubts or arrival.scope > Reach.BLOCK):
            return False
        return named.__class__ is not Array or self._masks_agree(named, threads.spread(arrival.guard))

    def _disagreement(self, arrival: Arrive) -> BadWarpMask | None:
        """A lane names another that is there too, with another mask."""
        threads, named, active = self.threads, arrival.named, self.threads.spread(arrival.guard)
        if self._masks_agree(named, active):
            return None
        for position in range(WARP):
            peers = np.minimum(threads.lanes - threads.lane_in_warp + position, threads.count - 1)
            is_named = active & active[peers] & (threads.warp_of[peers] == threads.warp_of)
            is_named &= (named >> position) & (named >> threads.lane_in_warp) & 1 != 0
            if (bad := is_named & (named[peers] != named)).any():
                lane = int(bad.argmax())
                details = (int(named[lane]), position, None, int(named[peers[lane]]))
                return BadWarpMask(arrival.site, threads.thread(lane), self.flow.path, "differs", *details)
        return None

    def _masks_agree(self, named: Any, active: Any) -> bool:
        """Masks that all their lanes agree on can't overlap, so they add up to their union."""
        threads = self.threads
        leads = active & (named & threads.ballot(active) & (1 << threads.lane_in_warp) - 1 == 0)
        total = np.add.reduceat(named * leads, threads.warp_starts)[threads.warp_of]
        return bool(np.array_equal(total, threads.union_in_warp(named * active)))

    def _in_block(self, site: Site, mask: Mask, exited: Mask, taint: int, certain: bool) -> None:
        for wait in (*self._block.values(), *self._warp.values()):
            met = both(wait.absent, mask)
            if met is not False and wait.elsewhere is False and certain:
                wait.elsewhere, wait.other = met, site
        if mask is not True and certain and site not in self._block:
            absent = without(without(both(True, self.threads.whole_blocks(mask)), mask), exited)
            if absent is not False:
                self._block[site] = _Wait(site, mask, absent, taint)

    def _in_warp(self, site: Site, mask: Mask, named: Any, exited: Mask, taint: int, certain: bool) -> None:
        """`named` is each lane's mask operand."""
        threads = self.threads
        for wait in self._warp.values():
            # Warp operations on the two sides of a branch pair up.
            if both(wait.arrived, mask) is False:
                exited = exited if both(wait.absent, mask) is False else either(exited, wait.arrived)
                wait.absent = without(wait.absent, mask)
        if mask is True or not certain or site in self._warp:
            return
        asked = threads.spread(named) * mask
        wanted = threads.union_in_warp(asked) >> threads.lane_in_warp & 1
        absent = without(without(both(True, wanted != 0), mask), exited)
        if absent is not False:
            self._warp[site] = _Wait(site, mask, absent, taint, named)

    def faults(self) -> list[Fault]:
        threads, exited = self.threads, self.exit.mask
        found: list[Fault] = []
        for wait in (*self._block.values(), *self._warp.values()):
            missing = either(both(wait.absent, wait.elsewhere), without(wait.absent, exited))
            if missing is False:
                continue
            lane = first_lane(
                both(missing, wait.elsewhere) if both(missing, wait.elsewhere) is not False else missing
            )
            peers = threads.block_of if wait.named is None else threads.warp_of
            arrived = first_lane(both(wait.arrived, peers == peers[lane]))
            thread = threads.thread(arrived)
            if wait.named is None:
                found.append(
                    DivergentBarrier(wait.site, thread, wait.taint, threads.thread(lane), wait.other)
                )
            else:
                named, position = at_lane(wait.named, arrived), int(threads.lane_in_warp[lane])
                found.append(BadWarpMask(wait.site, thread, wait.taint, "absent", named, position))
        return found
