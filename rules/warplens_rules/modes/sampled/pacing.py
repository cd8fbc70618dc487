"""How many rounds of a loop the lanes run before they skip to its last."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warplens_rules.interpret.loops import Pace, Progress
from warplens_rules.judge.judge import Mark
from warplens_rules.model.types import IntType
from warplens_rules.modes.lanes import DeviceLanes
from warplens_rules.values.events import Doubt, Reach
from warplens_rules.values.taint import SAMPLED
from warplens_rules.values.value import Array, lanes_value, number

# The operations that a loop may take before its remaining rounds are skipped, by what it does.
_REGISTER_LOOP, _MEMORY_LOOP, _BARRIER_LOOP = 12, 90, 260
# By then each loop of a deep nest has had its rounds, and a sweep goes on at the pace of a keystroke.
_LONG_RUN = 2_500
# For loops that can't be skipped. One that halves a size takes fewer operations than this.
_LONG_COMPUTATION, _BLIND_ROUNDS = 400, 3
_MOST_PHASES = 17
# The patience that skips no round, for as long as the budget allows.
EVERY_ROUND = 3


class LoopMark(NamedTuple):
    """How things stood when a loop began."""

    log: Mark
    table_entries: int
    doubts: tuple[Doubt, ...]


class Pacing:
    def __init__(self, lanes: DeviceLanes, patience: int) -> None:
        self._lanes, self._patience = lanes, patience
        self._fills_pipelines = patience > 1
        self._log, self._order, self._run = lanes.judge.log, lanes.judge.order, lanes.run

    def pace(self, progress: Progress) -> Pace:
        m, log, (then, table_entries, _) = self._lanes.m, self._log, progress.mark
        if progress.rounds == 1 and self._run.path & SAMPLED:
            self._note_step(progress)
        if self._patience == EVERY_ROUND and m.ops < m.budget // 2:
            return Pace.GO_ON
        if m.ops > _LONG_RUN:
            self._patience = 1
        if not (progress.code.limits and progress.code.counters) and self._shows_nothing(progress):
            return Pace.GIVE_UP
        if stages := self._stages(progress.mark, is_draining=bool(progress.skips)):
            # No phase of a barrier is known after a skip, so such a loop is run whole unless it is long.
            has_phases = then.pipeline_steps[1] != self._lanes.pipelines.barrier_steps
            is_whole = has_phases and not self._lanes.pipelines.adrift and progress.rounds < _MOST_PHASES
            if is_whole or progress.skips or progress.rounds <= stages:
                return Pace.GO_ON
        pipelines = self._lanes.pipelines
        is_young = then.pipeline_steps != pipelines.steps and progress.rounds <= 2 * pipelines.stages
        if is_young and not progress.skips and m.ops < m.budget // 2 and progress.may_come_round:
            return Pace.GO_ON
        has_barrier = self._order.has_met(then.epochs, Reach.BLOCK)
        if has_barrier:
            allowed, least = _BARRIER_LOOP * self._patience, 1 + self._patience
        elif then.shared_reads != log.shared_reads and then.shared_stores != log.shared_stores:
            # It exchanges data, so one round may race with the next.
            allowed, least = _MEMORY_LOOP * self._patience, 1 + self._patience
        elif table_entries != self._lanes.table_entries:
            allowed, least = _BARRIER_LOOP * 2 * self._patience, 2
        elif then.accesses != log.count:
            allowed, least = _MEMORY_LOOP * self._patience, 1
        else:
            allowed, least = _REGISTER_LOOP, 1
        if m.cut_short.get((progress.code.node, m.calls), 0) >= self._patience and not has_barrier:
            # Its later rounds have had their turn, and what they compute is lost anyway.
            allowed = 0
        if m.ops > m.budget // 2:
            allowed, least = 0, 1
        return Pace.SKIP if m.ops - progress.ops > allowed and progress.rounds >= least else Pace.GO_ON

    def _stages(self, mark: LoopMark, is_draining: bool = False) -> int:
        """A pipeline goes wrong as it fills or drains, so that many more of its end rounds are run."""
        m, pipelines = self._lanes.m, self._lanes.pipelines
        is_pipelined = self._fills_pipelines and mark.log.pipeline_steps != pipelines.steps
        return pipelines.stages if is_pipelined and m.ops < m.budget // (2 if is_draining else 4) else 0

    def _shows_nothing(self, progress: Progress) -> bool:
        """Whether a loop only computes at length, or reads where loaded data leads, as a search does."""
        log, (then, table_entries, _) = self._log, progress.mark
        if self.rounds_may_meet(progress.mark) or table_entries != self._lanes.table_entries:
            return False
        if then.accesses == log.count:
            return self._lanes.m.ops - progress.ops > _LONG_COMPUTATION
        first_round_only = (log.located - then.located) * progress.rounds <= log.count - then.accesses
        return progress.rounds >= _BLIND_ROUNDS and first_round_only

    def rounds_may_meet(self, mark: LoopMark) -> bool:
        return self._order.last_meeting > mark.log.serial or mark.log.stores != self._log.stores

    def has_done_anything(self, mark: LoopMark) -> bool:
        """Whether a loop has done more than compute."""
        return self.rounds_may_meet(mark) or mark.log.accesses != self._log.count

    def in_step(self, rounds: Any, mark: LoopMark) -> Any:
        """Threads that meet in a loop have to stay in the same round."""
        if stages := self._stages(mark):
            rounds = rounds - np.clip(rounds, 0, stages)
        if not (rounds.__class__ is Array and rounds.ndim and self._order.last_meeting > mark.log.serial):
            return rounds
        threads = self._lanes.threads
        by_block = np.where(rounds < 0, np.iinfo(np.int64).max, rounds).reshape(-1, threads.per_block)
        return np.where(rounds < 0, 0, by_block.min(axis=1)[threads.block_of])

    def _note_step(self, progress: Progress) -> None:
        for memory, before in progress.before.items():
            now = memory.slots.get(0)
            if before and now and isinstance(now.type, IntType) and memory.name in progress.code.tested:
                step = (
                    number(lanes_value(now.type, now.data - before.data, 0)) if now.data is not None else None
                )
                if step:
                    self._run.divisors.add((self._run.path & SAMPLED, abs(step)))
