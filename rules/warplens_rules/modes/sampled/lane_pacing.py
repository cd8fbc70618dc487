"""How many rounds of a loop the lanes run before they skip to its last."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.interpret.compile.loop_code import LoopCode
from warplens_rules.interpret.flow import Action
from warplens_rules.interpret.loops import Pace, Progress
from warplens_rules.model import ir
from warplens_rules.model.types import BOOL, IntType
from warplens_rules.modes.sampled.lane_machine import LaneMachine
from warplens_rules.semantics.entities import Frame
from warplens_rules.values.taint import (
    SAMPLED,
    VARYING,
)
from warplens_rules.values.value import (
    Array,
    Value,
    lanes_value,
    number,
)

_LOCKING = re.compile(r"atomic(CAS|Exch)")
# The operations that a loop may take before its remaining rounds are skipped, by what it does.
_REGISTER_LOOP, _MEMORY_LOOP, _BARRIER_LOOP = 12, 90, 260
# By then each loop of a deep nest has had its rounds, and a sweep goes on at the pace of a keystroke.
_LONG_RUN = 2_500
# For loops that can't be skipped. One that halves a size takes fewer operations than this.
_LONG_COMPUTATION, _BLIND_ROUNDS = 400, 3


class LoopMark(NamedTuple):
    """The machine's counts when a loop began."""

    touches: int
    epochs: tuple[int, int, int]
    tables: int
    filled: int
    shared_reads: int
    shared_stores: int
    async_steps: int
    stores: int
    located: int


class PacedMachine(LaneMachine):
    def loop_mark(self) -> LoopMark:
        watcher = self.watcher
        return LoopMark(
            watcher.count,
            watcher.epochs,
            self._tables,
            len(self.freshness.filled),
            watcher.shared_reads,
            watcher.shared_stores,
            watcher.async_steps,
            watcher.stores,
            watcher.located,
        )

    def pace(self, progress: Progress) -> Pace:
        touches, epochs, tables, _, reads, stores, *_ = progress.mark
        spent = self.ops - progress.ops
        if progress.rounds == 1 and self.facts.path & SAMPLED:
            self._note_step(progress)
        if self.ops > _LONG_RUN:
            self._patience = 1
        if not (progress.code.limits and progress.code.counters) and self._shows_nothing(progress):
            return Pace.GIVE_UP
        if epochs[1] != self.watcher.epochs[1]:
            allowed, least = _BARRIER_LOOP * self._patience, 1 + self._patience
        elif reads != self.watcher.shared_reads and stores != self.watcher.shared_stores:
            # It exchanges data, so one round may race with the next.
            allowed, least = _MEMORY_LOOP * self._patience, 1 + self._patience
        elif tables != self._tables:
            allowed, least = _BARRIER_LOOP * 2 * self._patience, 2
        elif touches != self.watcher.count:
            allowed, least = _MEMORY_LOOP * self._patience, 1
        else:
            allowed, least = _REGISTER_LOOP, 1
        repeats = self.cut_short.get((progress.code.node, self.calls), 0)
        if repeats >= self._patience and epochs[1] == self.watcher.epochs[1]:
            # Its later rounds have had their turn, and what they compute is lost anyway.
            allowed = 0
        if self.ops > self.budget // 2:
            allowed, least = 0, 1
        return Pace.SKIP if spent > allowed and progress.rounds >= least else Pace.GO_ON

    def _shows_nothing(self, progress: Progress) -> bool:
        """Whether a loop only computes at length, or reads where loaded data leads, as a search does."""
        mark, watcher = progress.mark, self.watcher
        if self.rounds_may_meet(mark) or mark.tables != self._tables:
            return False
        if mark.touches == watcher.count:
            return self.ops - progress.ops > _LONG_COMPUTATION
        first_round_only = (watcher.located - mark.located) * progress.rounds <= watcher.count - mark.touches
        return progress.rounds >= _BLIND_ROUNDS and first_round_only

    def repeat_unknown(self, condition: Value, node: ir.Node, round_: Action, f: Frame) -> None:
        super().repeat_unknown(condition, node, round_, f)
        if isinstance(node, ir.Loop) and node.condition and _LOCKING.search(node.condition.text):
            # Threads leave a spin lock one at a time.
            self.doubt_rest(Value(BOOL, None, VARYING), node, self.exit)

    def rounds_may_meet(self, mark: LoopMark) -> bool:
        watcher = self.watcher
        return mark.epochs != watcher.epochs or mark.stores != watcher.stores

    def rounds_to_skip(self, rounds: Any, progress: Progress) -> Any:
        if rounds.__class__ is Array and rounds.ndim and progress.mark.epochs != self.watcher.epochs:
            # Threads that meet in the loop have to stay in the same round.
            by_block = np.where(rounds < 0, np.iinfo(np.int64).max, rounds).reshape(
                -1, self.threads.per_block
            )
            rounds = np.where(rounds < 0, 0, by_block.min(axis=1)[self.threads.block_of])
        return super().rounds_to_skip(rounds, progress)

    def landed(self, loop: LoopCode, f: Frame) -> None:
        """The loop's guard has yet to see the last round's indices."""
        if loop.test is not None:
            loop.test(self, f)

    def _note_step(self, progress: Progress) -> None:
        for memory, before in progress.before.items():
            now = memory.slots.get(0)
            if before and now and isinstance(now.type, IntType) and memory.name in progress.code.tested:
                step = (
                    number(lanes_value(now.type, now.data - before.data, 0)) if now.data is not None else None
                )
                if step:
                    self.facts.divisors.add((self.facts.path & SAMPLED, abs(step)))

    def skipped(self, mark: Any) -> None:
        epochs, filled = mark.epochs, mark.filled
        if epochs == self.watcher.epochs:
            self.watcher.skipped_reads(mark.touches)
        if mark.async_steps != self.watcher.async_steps:
            self.watcher.in_flight.clear()
        for level, before, now in zip(("warp", "block", "grid"), epochs, self.watcher.epochs, strict=True):
            if before != now:
                self.watcher.cut(level)  # type: ignore[arg-type]
        for memory in set(self.freshness.filled[filled:]):
            self.freshness.trust(memory)
