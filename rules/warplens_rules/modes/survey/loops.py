"""When the survey leaves out rounds of a loop, and what they may have done to vectors and variables."""

from __future__ import annotations

import re
from typing import Any

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.loops import Pace, Progress
from warplens_rules.interpret.machine import Machine
from warplens_rules.library.host.host import Host
from warplens_rules.model import ir
from warplens_rules.model.types import BUILT_IN_TYPES, UNSIGNED_LONG, IntType
from warplens_rules.modes.survey.calls import Calls
from warplens_rules.modes.survey.memory import Accesses
from warplens_rules.modes.survey.replay import Replay
from warplens_rules.syntax.text import words
from warplens_rules.values.host_records import Allocation
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import NOT_FROM_SOURCE
from warplens_rules.values.value import ZERO, Ref, Value, number

# The operations that a loop may take before its remaining rounds are skipped.
_QUIET_LOOP, _COSTLY_ROUND, _BUSY_LOOP = 40, 60, 1500
_MOST_BUSY_ROUNDS = 8
_BRANCHES = re.compile(r"\b(if|while|switch|continue|break)\b|\?")
_USES_GPU = re.compile(r"<<\s*<|cuda(Mem|Launch|\w*Synchronize)")
_APPENDS = re.compile(r"\b(push_back|emplace_back|insert)\b")


class Loops:
    def __init__(self, h: Host, accesses: Accesses, calls: Calls, replay: Replay | None) -> None:
        self.m, self.log, self.heap = h.m, h.log, h.heap
        self.accesses, self.calls, self.replay = accesses, calls, replay
        # How many elements had been appended to each vector after each round of each loop.
        self._histories: dict[int, list[dict[Allocation, int]]] = {}
        self._paced: Progress | None = None

    def loop_mark(self) -> Any:
        return self.log.activity

    def pace(self, progress: Progress) -> Pace:
        if self.replay and self.replay.goes_on(progress, self.calls.frame):
            return Pace.GO_ON
        pace, self._paced, self.accesses.growth = self._usual_pace(progress), progress, {}
        if progress.rounds == 1:
            self._histories[id(progress)] = []
        history = self._histories.setdefault(id(progress), [])
        history.append(dict(self.heap.appended))
        body = progress.code.node.body.text if self.heap.appended else ""
        if "_back" not in body or _BRANCHES.search(body):
            return pace
        if len(history) < 3:
            return Pace.GO_ON
        return Pace.SKIP if pace is Pace.GIVE_UP and progress.code.limits else pace

    def _usual_pace(self, progress: Progress) -> Pace:
        spent = self.m.ops - progress.ops
        if progress.mark == self.log.activity:
            if spent > _COSTLY_ROUND * progress.rounds and not progress.skips:
                return Pace.GIVE_UP
            is_long = spent > _QUIET_LOOP or (progress.code.node, self.m.calls) in self.m.cut_short
            return Pace.SKIP if is_long else Pace.GO_ON
        # A benchmark's nested loops would otherwise use up the budget before the rest of the program runs.
        hurried = self.m.ops > self.m.budget // 8 and (progress.code.node, self.m.calls) in self.m.cut_short
        many = hurried or (progress.rounds >= 2 and spent > _BUSY_LOOP)
        if progress.code.test is None or not progress.code.limits:
            return Pace.GIVE_UP if many or progress.rounds >= _MOST_BUSY_ROUNDS else Pace.GO_ON
        if progress.rounds == 2 and not many:
            return Pace.SKIP_IF_MANY
        return Pace.SKIP if many or progress.rounds >= _MOST_BUSY_ROUNDS else Pace.GO_ON

    def skipped(self, mark: Any) -> None:
        """A branch that no round has taken yet may fill what is still empty."""
        if mark != self.log.activity:
            self._lose_track()
        if self._paced is None:
            return
        loop, called = self._paced.code.node.body.text, self._branching_calls(self._paced.ops)
        texts = [loop] * bool(_BRANCHES.search(loop)) + [function.text for function, _ in called]
        if any(map(_USES_GPU.search, texts)):
            self._lose_track()
        elif texts:
            named = set(words(loop))
            for memory in self.heap.allocations:
                memory.filled = None if memory.name in named else memory.filled
        if any(map(_APPENDS.search, texts)):
            for memory in self.heap.allocations:
                if "vector" in memory.allocator and (not memory.size or memory in self.heap.appended):
                    memory.size, memory.grows_unseen, memory.reserved = None, True, True
        for function, frame in called:
            for variable in self._reachable(function, frame):
                self._forget_zeros(variable, function)

    def _lose_track(self) -> None:
        """The rounds that were left out may have filled or waited for anything."""
        self.log.gap(
            self._paced.code.node if self._paced else self.calls.root, "rounds of a loop were left out"
        )
        self.heap.short_copies.clear()
        for allocation in self.heap.allocations:
            allocation.filled = None

    def _branching_calls(self, since: int) -> list[tuple[ir.Function, Frame]]:
        recent = ((function, f) for function, (f, ops, _) in self.calls.last.items() if ops > since)
        return [(function, f) for function, f in recent if _BRANCHES.search(function.text)]

    def _reachable(self, function: ir.Function, f: Frame) -> list[Memory]:
        """The variables outside a function that it can set."""
        refs = [f.this] if f.this and "const" not in function.specifiers else []
        refs += [x for d, x in f.locals.items() if isinstance(x, Ref) and x.memory and x.memory.node is not d]
        named = function.at.chunk.identifiers
        refs += [ref for ref in self.m.statics.values() if ref.memory and ref.memory.name in named]
        return [ref.memory for ref in refs if ref.memory and ref.memory.space == "host"]

    def _forget_zeros(self, memory: Memory, function: ir.Function) -> None:
        """A mode that the function does not set stays, since the object's pointers go with it."""
        self.accesses.paths.remember(memory)
        modes = {
            field.offset
            for field in getattr(memory.type, "fields", {}).values()
            if isinstance(field.type, IntType) and field.type.name not in BUILT_IN_TYPES
            if not re.search(rf"\b{field.name}\s*[|^]?=(?!=)", function.text)
        }
        zeros = [at for at, x in memory.slots.items() if number(x) == 0 and at not in modes]
        memory.slots.update({at: Value(memory.slots[at].type, None) for at in zeros})
        if memory.fill is ZERO:
            memory.fill = Value(memory.type, None)

    def rounds_to_skip(self, rounds: Any, progress: Progress) -> Any:
        """A vector that the last two rounds grew alike is taken to go on so."""
        rounds = Machine.rounds_to_skip(self.m, rounds, progress)
        history = self._histories.get(id(progress), [])[-3:]
        if (
            len(history) == 3
            and isinstance(rounds, int)
            and not _BRANCHES.search(progress.code.node.body.text)
        ):
            taint = sum({value.taint & NOT_FROM_SOURCE for value in progress.before.values() if value})
            for memory, now in history[2].items():
                first, second = (each.get(memory, 0) for each in history[:2])
                if now - second == second - first > 0:
                    self.accesses.growth[memory] = Value(UNSIGNED_LONG, (now - second) * rounds, taint)
        return rounds
