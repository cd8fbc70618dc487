"""Checks that the threads that a barrier or a warp operation waits for do reach it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from warplens_rules.judge.facts import BadWarpMask, DivergentBarrier, Fault
from warplens_rules.values.events import Site
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Mask, at_lane, both, either, first_lane, without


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
    def __init__(self, threads: Threads) -> None:
        self.threads = threads
        self._block: dict[Site, _Wait] = {}
        self._warp: dict[Site, _Wait] = {}

    def block(self, site: Site, mask: Mask, exited: Mask, taint: int, certain: bool) -> None:
        for wait in (*self._block.values(), *self._warp.values()):
            met = both(wait.absent, mask)
            if met is not False and wait.elsewhere is False and certain:
                wait.elsewhere, wait.other = met, site
        if mask is not True and certain and site not in self._block:
            absent = without(without(both(True, self.threads.whole_blocks(mask)), mask), exited)
            if absent is not False:
                self._block[site] = _Wait(site, mask, absent, taint)

    def warp(self, site: Site, mask: Mask, named: Any, exited: Mask, taint: int, certain: bool) -> None:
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

    def faults(self, exited: Mask) -> list[Fault]:
        """`exited` holds the lanes that left by `return`, which count as arrived."""
        threads = self.threads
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
