"""How the host evaluator gets past what it can't decide.

It follows one way through the program, so that its values agree with each other. At an undecided branch it
runs both sides, keeps what the two did to the GPU, and goes on with the variables of one of them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from warplens_rules.interpret.flow import Action, Target
from warplens_rules.interpret.loops import Pace, Progress
from warplens_rules.judge.streams import Context
from warplens_rules.model import ir
from warplens_rules.model.types import BOOL, IntType, PointerType
from warplens_rules.modes.sampler import Sampler, Symbol
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.modes.survey.values import AllOf, Default, HostValues, Limit, Test
from warplens_rules.semantics.entities import Frame
from warplens_rules.values.conversions import same, truth
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import CHOSEN, NOT_FROM_SOURCE, SAMPLED, UNMODELLED
from warplens_rules.values.value import NOTHING, Ref, Value, number

_State = tuple[dict[int, Value], Value | None, int]
# The operations that a loop may take before its remaining rounds are skipped.
_QUIET_LOOP, _COSTLY_ROUND, _BUSY_LOOP = 40, 60, 1500
_MOST_BUSY_ROUNDS = 8


@dataclass(slots=True)
class _Side:
    exit: tuple[Target | None, Value | None] | None
    activity: int
    assumed: dict[Any, Any]
    states: dict[Memory, _State]

    def rank(self) -> tuple[int, int]:
        """The side that gets furthest is followed, and of two such the one that does more with the GPU."""
        if self.exit is None:
            return (1 << 62, self.activity)
        target = self.exit[0]
        return (-1 if target is None else target.born, self.activity)


class HostPaths(HostValues):
    __slots__ = ("_exit", "_journal", "activity", "context")

    def __init__(self, trace: Trace, sampler: Sampler, budget: int) -> None:
        super().__init__(trace, sampler, budget)
        self.context: Context = ()
        # How much has been done with the GPU.
        self.activity = 0
        # Where control is heading, with the value returned; no target means that the program ends.
        self._exit: tuple[Target | None, Value | None] | None = None
        self._journal: tuple[int, dict[Memory, _State]] | None = None

    # Branches

    def fork(
        self, condition: Value, node: ir.Node, then: Action | None, otherwise: Action | None, f: Frame
    ) -> None:
        holds = truth(condition)
        if holds is None or (self.trace.forced and condition.taint & NOT_FROM_SOURCE):
            self.fork_unknown(condition, node, then, otherwise, f)
            return
        action = then if holds else otherwise
        if action is None:
            return
        path, activity = self.path, self.activity
        self.path |= condition.taint & NOT_FROM_SOURCE
        rejections = len(self.trace.rejections)
        action(self, f)
        self.path = path
        ends = self._exit is not None and self._exit[0] is None
        if (
            ends
            and condition.taint & SAMPLED
            and activity == self.activity
            and rejections == len(self.trace.rejections)
        ):
            self.trace.rejections.append(condition.taint & SAMPLED)

    def fork_unknown(
        self, condition: Value, node: ir.Node, then: Action | None, otherwise: Action | None, f: Frame
    ) -> None:
        before: dict[Memory, _State] = {}
        other = self._excursion(condition, True, then, before, f)
        kept = self._excursion(condition, False, otherwise, before, f)
        if other.rank() > kept.rank():
            kept, other = other, kept
        rejoins = other.exit is None
        if not rejoins:
            self._assumed = kept.assumed
        for memory, state in before.items():
            self.remember(memory)
            self._restore(memory, kept.states.get(memory, state))
            if rejoins:
                self._mark_choices(memory, other.states.get(memory, state), condition.origin)
        self._exit = kept.exit
        self.mask = kept.exit is None
        if kept.exit and other.exit and kept.exit[0] is other.exit[0] and kept.exit[1] and other.exit[1]:
            self._exit = (kept.exit[0], self._chosen(kept.exit[1], other.exit[1]))
        elif other.exit and other.exit[0] is not None and other.exit[1] is not None:
            # A later `return` is then only one of the function's possible results.
            other.exit[0].value = other.exit[1]

    def _excursion(
        self, condition: Value, outcome: bool, action: Action | None, before: dict[Memory, _State], f: Frame
    ) -> _Side:
        if action is None and not isinstance(condition.origin, (Test, AllOf)):
            return _Side(self._exit, 0, self._assumed, {})
        outer = (self._journal, self._assumed, self.context, self.activity)
        self.clock += 1
        saved: dict[Memory, _State] = {}
        self._journal, self._assumed, self.context = (
            (self.clock, saved),
            self._assumed.copy(),
            (*self.context, object()),
        )
        self._assume(condition.origin, outcome)
        try:
            if action is not None:
                action(self, f)
            side = _Side(self._exit, self.activity - outer[3], self._assumed, {})
        finally:
            self._journal, self._assumed, self.context, _ = outer
        for memory, state in saved.items():
            side.states[memory] = (dict(memory.slots), memory.fill, memory.grain)
            before.setdefault(memory, state)
            self._restore(memory, state)
        self._exit, self.mask = None, True
        return side

    @staticmethod
    def _restore(memory: Memory, state: _State) -> None:
        memory.slots.clear()
        memory.slots.update(state[0])
        memory.fill, memory.grain = state[1:]

    def _mark_choices(self, memory: Memory, other: _State, decider: object) -> None:
        slots, fill, _ = other
        for at, value in list(memory.slots.items()):
            if not same(value, slots.get(at, NOTHING)):
                capped = isinstance(decider, Limit) and decider.caps(value) and number(slots.get(at)) is None
                memory.slots[at] = Value(value.type, None) if capped else self._chosen(value, slots.get(at))
        if memory.fill is None and (fill is not None or slots.keys() - memory.slots.keys()):
            memory.fill = Value(memory.type, None)

    @staticmethod
    def _chosen(kept: Value, other: Value | None) -> Value:
        """A flag that an undecided branch sets stays undecided; any other value is one of its choices."""
        if other is not None and same(kept, other):
            return kept
        flags = (
            other is not None
            and {number(kept), number(other)} <= {0, 1, -1}
            and isinstance(kept.type, IntType)
        )
        if kept.type is BOOL or flags:
            flag = Value(kept.type, None)
            flag.origin = Symbol("a flag", sampled=False)
            return flag
        choice = kept.retyped(kept.type, CHOSEN)
        if other is not None and other.data is None and choice.origin is None:
            choice.origin = Default()
        return choice

    def remember(self, memory: Memory) -> None:
        """Saves what a branch is about to change."""
        if self._journal is not None and memory.born < self._journal[0] and memory not in self._journal[1]:
            self._journal[1][memory] = (dict(memory.slots), memory.fill, memory.grain)

    def store(self, ref: Ref, value: Value, node: ir.Node) -> None:
        if ref.memory is not None and self.mask:
            self.remember(ref.memory)
            super().store(ref, value, node)

    def forget(self, memory: Memory, taint: int = UNMODELLED) -> None:
        self.remember(memory)
        super().forget(memory, taint)

    def leave(self, target: Target, value: Value | None = None) -> None:
        self._exit, self.mask = (target, value), False

    def resume(self, target: Target) -> None:
        if self._exit is not None and self._exit[0] is target:
            value = self._exit[1]
            if value and target.value and isinstance(value.type, PointerType) and number(value) == 0:
                # Null is the failure, after which callers give up: the other result leads further.
                value, target.value = target.value, value
            target.value = self._chosen(value, target.value) if value and target.value else value
            self._exit, self.mask = None, True

    def abort(self, node: ir.Node) -> Value:
        self._exit, self.mask = (None, None), False
        return NOTHING

    @property
    def aborted(self) -> bool:
        return self._exit is not None and self._exit[0] is None

    def require(self, condition: Value, node: ir.Node, f: Frame) -> None:
        self.fork(self.as_condition(condition, node, f), node, None, lambda m, f: self.abort(node), f)

    # Loops

    def loop_mark(self) -> Any:
        return self.activity

    def pace(self, progress: Progress) -> Pace:
        spent = self.ops - progress.ops
        if progress.mark == self.activity:
            if spent > _COSTLY_ROUND * progress.rounds and not progress.skips:
                return Pace.GIVE_UP
            is_long = spent > _QUIET_LOOP or (progress.code.node, self.calls) in self.cut_short
            return Pace.SKIP if is_long else Pace.GO_ON
        # A benchmark's nested loops would otherwise use up the budget before the rest of the program runs.
        hurried = self.ops > self.budget // 8 and (progress.code.node, self.calls) in self.cut_short
        many = hurried or (progress.rounds >= 2 and spent > _BUSY_LOOP)
        if progress.code.test is None or not progress.code.limits:
            return Pace.GIVE_UP if many or progress.rounds >= _MOST_BUSY_ROUNDS else Pace.GO_ON
        if progress.rounds == 2 and not many:
            return Pace.SKIP_IF_MANY
        return Pace.SKIP if many or progress.rounds >= _MOST_BUSY_ROUNDS else Pace.GO_ON

    def doubt_rest(self, condition: Value, node: ir.Node, until: Target) -> None:
        """A skipped round may have left the loop, but the source still admits the last round."""

    def repeat_unknown(self, condition: Value, node: ir.Node, round_: Action, f: Frame) -> None:
        self.fork_unknown(condition, node, round_, None, f)
