"""What the rounds of a loop that are left out may do to vectors, and to what its helpers can reach."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.interpret.loops import Pace, Progress
from warplens_rules.library.host.containers import Vector
from warplens_rules.model import ir
from warplens_rules.model.types import BUILT_IN_TYPES, UNSIGNED_LONG, IntType
from warplens_rules.modes.sampler import Sampler
from warplens_rules.modes.survey.launches import HostLaunches, Linker
from warplens_rules.modes.survey.trace import Allocation, Trace
from warplens_rules.semantics.entities import Frame
from warplens_rules.syntax.text import words
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import NOT_FROM_SOURCE, UNMODELLED
from warplens_rules.values.value import ZERO, Ref, Value, number

_BRANCHES = re.compile(r"\b(if|while|switch|continue|break)\b|\?")
_USES_GPU = re.compile(r"<<\s*<|cuda(Mem|Launch|\w*Synchronize)")
_APPENDS = re.compile(r"\b(push_back|emplace_back|insert)\b")


def _branches(function: ir.Function) -> bool:
    return kept_on(function, "_branches", lambda: _BRANCHES.search(function.text) is not None)


class HostGrowth(HostLaunches):
    def __init__(self, trace: Trace, sampler: Sampler, linker: Linker, budget: int) -> None:
        super().__init__(trace, sampler, linker, budget)
        # How many elements have been appended to each vector: now, and after each round of each loop.
        self.appended: dict[Allocation, int] = {}
        self._histories: dict[int, list[dict[Allocation, int]]] = {}
        self._skipped: dict[Allocation, Value] = {}
        self._paced: Progress | None = None
        # When each function was last called, with its frame.
        self._last_calls: dict[ir.Function, tuple[int, Frame]] = {}

    def run_body(self, function: ir.Function, f: Frame, outer: Any = None) -> Value:
        self._last_calls[function] = (self.ops, f)
        return super().run_body(function, f, outer)

    def pace(self, progress: Progress) -> Pace:
        pace, self._paced, self._skipped = super().pace(progress), progress, {}
        if progress.rounds == 1:
            self._histories[id(progress)] = []
        history = self._histories.setdefault(id(progress), [])
        history.append(dict(self.appended))
        body = progress.code.node.body.text if self.appended else ""
        if "_back" not in body or _BRANCHES.search(body):
            return pace
        if len(history) < 3:
            return Pace.GO_ON
        return Pace.SKIP if pace is Pace.GIVE_UP and progress.code.limits else pace

    def skipped(self, mark: Any) -> None:
        """A branch that no round has taken yet may fill what is still empty."""
        super().skipped(mark)
        if self._paced is None:
            return
        loop, called = self._paced.code.node.body.text, self._branching_calls(self._paced.ops)
        texts = [loop] * bool(_BRANCHES.search(loop)) + [function.text for function, _ in called]
        if any(map(_USES_GPU.search, texts)):
            self.lose_track()
        elif texts:
            named = set(words(loop))
            for memory in self.allocations:
                memory.filled = None if memory.name in named else memory.filled
        if any(map(_APPENDS.search, texts)):
            for memory in self.allocations:
                if "vector" in memory.allocator and (not memory.size or memory in self.appended):
                    memory.size, memory.grows_unseen, memory.reserved = None, True, True
        for function, frame in called:
            for variable in self._reachable(function, frame):
                self._forget_zeros(variable, function)

    def _branching_calls(self, since: int) -> list[tuple[ir.Function, Frame]]:
        recent = ((function, f) for function, (ops, f) in self._last_calls.items() if ops > since)
        return [(function, f) for function, f in recent if _branches(function)]

    def _reachable(self, function: ir.Function, f: Frame) -> list[Memory]:
        """The variables outside a function that it can set."""
        refs = [f.this] if f.this and "const" not in function.specifiers else []
        refs += [x for d, x in f.locals.items() if isinstance(x, Ref) and x.memory and x.memory.node is not d]
        named = function.at.chunk.identifiers
        refs += [ref for ref in self.statics.values() if ref.memory and ref.memory.name in named]
        return [ref.memory for ref in refs if ref.memory and ref.memory.space == "host"]

    def _forget_zeros(self, memory: Memory, function: ir.Function) -> None:
        """A mode that the function does not set stays, since the object's pointers go with it."""
        self.remember(memory)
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
        rounds = super().rounds_to_skip(rounds, progress)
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
                    self._skipped[memory] = Value(UNSIGNED_LONG, (now - second) * rounds, taint)
        return rounds

    def forget(self, memory: Memory, taint: int = UNMODELLED) -> None:
        """A vector stays a vector, in the same kind of memory."""
        vectors = {at: item for at, item in memory.slots.items() if item.data.__class__ is Vector}
        super().forget(memory, taint)
        for at, item in () if memory.foreign else vectors.items():
            memory.slots[at] = Value(item.type, self._changed(item.data))

    def _changed(self, vector: Vector) -> Vector:
        old, added = vector.memory, self._skipped.pop(vector.memory, None)
        if added is not None:
            self.appended[old] += added.data
            self.forget(old, 0)
            return replace(vector, count=binary("+", vector.count, added)).measured()
        memory = Allocation(old.name, old.space, None, old.type, old.node)
        memory.allocator, memory.site, memory.born = old.allocator, old.site, self.clock
        memory.fill, memory.grows_unseen, memory.shared = Value(old.type, None), True, True
        return Vector(memory.start(), Value(UNSIGNED_LONG, None), memory)
