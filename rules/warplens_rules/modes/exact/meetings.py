"""Barriers and warp operations among lanes that run in different strands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from warplens_rules.interpret.flow import Target
from warplens_rules.judge import wording
from warplens_rules.judge.facts import KernelRun, Waiting
from warplens_rules.modes.exact.strands import Pause, Strands
from warplens_rules.values.conversions import select
from warplens_rules.values.events import THREADS, Arrive, Event, Reach, Site, Wait
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Mask, Value, at_lane, both, either, first_lane, without


@dataclass(eq=False)
class Arrival:
    """`value` and `present` grow by those of the lanes that are met. `left` are those that still wait."""

    site: Site
    scope: Reach
    orders: bool
    named: Any
    value: Value | None
    present: Mask
    left: Mask


class Meetings:
    def __init__(
        self,
        strands: Strands,
        threads: Threads,
        run: KernelRun,
        exit_: Target,
        record: Callable[[Event], None],
    ) -> None:
        self._strands, self._threads, self._run, self._exit, self._record = (
            strands,
            threads,
            run,
            exit_,
            record,
        )
        self._waiting: list[Arrival] = []
        self._split: dict[Reach, Any] = {}
        self._exited: Mask = False
        # The last lanes to pass a warp operation without others that it names, and those others.
        self._early: tuple[Mask, Mask] = (False, False)

    def is_split(self, scope: Reach, lanes: Mask) -> bool:
        """Whether another strand has lanes that share that scope with these."""
        return self._strands.labels is not None and both(lanes, self._split_lanes(scope)) is not False

    def _split_lanes(self, scope: Reach) -> Any:
        if scope not in self._split:
            threads, labels = self._threads, self._threads.spread(self._strands.labels)
            groups, any_label = threads.spread(threads.groups(scope)), np.zeros(threads.count, np.int64)
            any_label[groups] = labels
            self._split[scope] = threads.whole(scope, any_label[groups] != labels)
        return self._split[scope]

    def mind_other_side(self, lanes: Mask, named: Any) -> None:
        """Warp operations on the two sides of a branch meet each other, so the sides have to run apart."""
        if lanes is True or named is None:
            self._early = (False, False)
            return
        threads, (early, awaited) = self._threads, self._early
        wanted = threads.union_in_warp(threads.spread(named) * lanes) >> threads.lane_in_warp & 1 != 0
        if (
            both(awaited, lanes) is not False
            and both(early, lanes) is False
            and both(early, wanted) is not False
        ):
            self._strands.part(early)
        self._early = (lanes, without(without(both(True, wanted), lanes), self._exit.mask))

    def join(self, arrival: Arrival) -> None:
        """Returns once all that the lanes have to meet have arrived or ended."""
        lanes = arrival.left
        self._waiting.append(arrival)
        self._settle(arrival.scope, arrival.orders)

        def ready() -> Mask:
            if self._exited is not self._exit.mask:
                self._exited = self._exit.mask
                for kind in {(each.scope, each.orders) for each in self._waiting}:
                    self._settle(*kind)
            return without(True, arrival.left)

        def describe(lane: int) -> Waiting:
            threads = self._threads
            missing = self._missing(arrival.scope, arrival.orders) & threads.whole(
                arrival.scope, threads.lanes == lane
            )
            missing &= at_lane(arrival.named, lane) >> threads.lane_in_warp & 1 != 0
            absent = wording.thread(threads.thread(first_lane(missing)), self._run)
            return Waiting(arrival.site, threads.thread(lane), 1, f"{absent} to get there too")

        self._strands.wait(Pause(arrival.site, lanes, ready, describe, meets=True))

    def _alike(self, scope: Reach, orders: bool) -> list[Arrival]:
        return [each for each in self._waiting if each.scope == scope and each.orders == orders]

    def _missing(self, scope: Reach, orders: bool) -> Any:
        """In lockstep a lane that is elsewhere counts as there, and `Barriers` says whether it should be."""
        missing = self._split_lanes(scope) & ~self._threads.spread(self._exit.mask)
        for each in self._alike(scope, orders):
            missing &= ~self._threads.spread(each.left)
        return missing

    def _settle(self, scope: Reach, orders: bool) -> None:
        threads, arrivals, missing = self._threads, self._alike(scope, orders), self._missing(scope, orders)
        held = threads.ballot(missing) if scope == Reach.WARP else threads.whole(scope, missing)
        met = [(each, both(each.left, held & each.named == 0)) for each in arrivals]
        met = [(each, lanes) for each, lanes in met if lanes is not False]
        by_site: dict[Site, tuple[Mask, Any]] = {}
        present, pool = False, None
        for each, lanes in met:
            others, named = by_site.get(each.site, (False, each.named))
            is_same = named.__class__ is int and each.named.__class__ is int and named == each.named
            by_site[each.site] = (
                either(others, lanes),
                named if is_same else np.where(lanes, each.named, named),
            )
            present = either(present, lanes)
            pool = select(lanes, each.value, pool, 0) if pool and each.value else pool or each.value
        for each, lanes in met:
            each.value = select(present, pool, each.value, 0) if pool and each.value else None
            each.left, each.present = without(each.left, lanes), either(each.present, present)
        self._waiting = [each for each in self._waiting if each.left is not False]
        for site, (lanes, named) in by_site.items():
            self._record(
                arrive := Arrive(
                    site, THREADS, lanes, (), scope, named if scope == Reach.WARP else None, orders
                )
            )
            self._record(Wait(site, THREADS, lanes, (), arrive))
