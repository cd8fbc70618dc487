"""How the survey gets past what it can't decide.

It follows one way through the program, so that its values agree with each other. At an undecided branch it
runs both sides, keeps what the two did to the GPU, and goes on with the variables of one of them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from warplens_rules.interpret.flow import Action, Target
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.machine import Machine
from warplens_rules.library.host.host import Host
from warplens_rules.model import ir
from warplens_rules.model.types import BOOL, NO_RANK, IntType, PointerType
from warplens_rules.modes.survey.inputs import AllOf, Default, Inputs, Limit, Test
from warplens_rules.modes.survey.replay import Replay
from warplens_rules.values.conversions import same, truth
from warplens_rules.values.events import Doubt
from warplens_rules.values.memory import Memory
from warplens_rules.values.origins import Symbol
from warplens_rules.values.taint import CHOSEN, LOST, NOT_FROM_SOURCE, SAMPLED
from warplens_rules.values.value import NOTHING, Ref, Value, number

_State = tuple[dict[int, Value], Value | None, int]
_States = dict[Memory, _State]


@dataclass(slots=True)
class _Side:
    exit: tuple[Target | None, Value | None] | None
    activity: int
    assumed: dict[Any, Any]
    states: _States

    def rank(self) -> tuple[int, int]:
        """The side that gets furthest is followed, and of two such the one that does more with the GPU."""
        if self.exit is None:
            return (1 << 62, self.activity)
        target = self.exit[0]
        return (-1 if target is None else target.born, self.activity)


class Paths:
    def __init__(self, h: Host, inputs: Inputs, replay: Replay | None) -> None:
        self.m, self.log, self.inputs, self.trace, self.replay = h.m, h.log, inputs, inputs.trace, replay
        # Where control is heading, with the value returned; no target means that the program ends.
        self._exit: tuple[Target | None, Value | None] | None = None
        self._journal: tuple[int, _States] | None = None

    def fork(
        self, condition: Value, node: ir.Node, then: Action | None, otherwise: Action | None, f: Frame
    ) -> None:
        holds = truth(condition)
        if holds is None or (self.trace.forced and condition.taint & NOT_FROM_SOURCE):
            self.fork_unknown(condition, node, then, otherwise, f)
            return
        conditions = self.inputs.conditions
        is_kept = condition.taint & SAMPLED and self.inputs.sampler.keeps_terms
        inside = conditions.enter(condition, node, holds) if is_kept else ()
        if action := then if holds else otherwise:
            self._take(action, condition, f)
        if inside:
            conditions.leave(inside)

    def _take(self, action: Action, condition: Value, f: Frame) -> None:
        path, activity = self.m.path, self.log.activity
        self.m.path |= condition.taint & NOT_FROM_SOURCE
        rejections = len(self.trace.rejections)
        action(self.m, f)
        self.m.path = path
        ends = self._exit is not None and self._exit[0] is None
        if (
            ends
            and condition.taint & SAMPLED
            and activity == self.log.activity
            and rejections == len(self.trace.rejections)
        ):
            self.trace.rejections.append(condition.taint & SAMPLED)

    def fork_unknown(
        self, condition: Value, node: ir.Node, then: Action | None, otherwise: Action | None, f: Frame
    ) -> None:
        before: _States = {}
        other = self._excursion(condition, node, True, then, before, f)
        kept = self._excursion(condition, node, False, otherwise, before, f)
        if other.rank() > kept.rank():
            kept, other = other, kept
        rejoins = other.exit is None
        if not rejoins:
            self.inputs.assumed = kept.assumed
        for memory, state in before.items():
            self.remember(memory)
            self._restore(memory, kept.states.get(memory, state))
            if rejoins:
                self._mark_choices(memory, other.states.get(memory, state), condition.origin)
        self._exit = kept.exit
        self.m.mask = kept.exit is None
        if kept.exit and other.exit and kept.exit[0] is other.exit[0] and kept.exit[1] and other.exit[1]:
            self._exit = (kept.exit[0], self._chosen(kept.exit[1], other.exit[1]))
        elif other.exit and other.exit[0] is not None and other.exit[1] is not None:
            # A later `return` is then only one of the function's possible results.
            other.exit[0].value = other.exit[1]

    def _excursion(
        self, condition: Value, node: ir.Node, outcome: bool, action: Action | None, before: _States, f: Frame
    ) -> _Side:
        if action is None and not isinstance(condition.origin, (Test, AllOf)):
            return _Side(self._exit, 0, self.inputs.assumed, {})
        outer = (self._journal, self.inputs.assumed, self.log.context, self.log.activity)
        self.m.clock += 1
        saved: _States = {}
        self._journal, self.inputs.assumed = (self.m.clock, saved), self.inputs.assumed.copy()
        self.log.context += (Doubt(node, condition, self.m.clock),)
        self.inputs.assume(condition.origin, outcome)
        try:
            if action is not None:
                action(self.m, f)
            side = _Side(self._exit, self.log.activity - outer[3], self.inputs.assumed, {})
        finally:
            self._journal, self.inputs.assumed, self.log.context, _ = outer
        for memory, state in saved.items():
            side.states[memory] = (dict(memory.slots), memory.fill, memory.grain)
            before.setdefault(memory, state)
            self._restore(memory, state)
        self._exit, self.m.mask = None, True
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
        if self.replay:
            self.replay.mark_choices(memory, slots, fill)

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

    def leave(self, target: Target, value: Value | None = None) -> None:
        self._exit, self.m.mask = (target, value), False

    def resume(self, target: Target) -> None:
        if self._exit is not None and self._exit[0] is target:
            value = self._exit[1]
            if value and target.value and isinstance(value.type, PointerType) and number(value) == 0:
                # Null is the failure, after which callers give up: the other result leads further.
                value, target.value = target.value, value
            target.value = self._chosen(value, target.value) if value and target.value else value
            if target.doubted and value and value.type.rank != NO_RANK:
                # A round that was left out may have returned another number.
                target.value = Value(value.type, None, value.taint | LOST)
            self._exit, self.m.mask = None, True

    def abort(self, node: ir.Node) -> Value:
        self._exit, self.m.mask = (None, None), False
        return NOTHING

    @property
    def aborted(self) -> bool:
        return self._exit is not None and self._exit[0] is None

    def end_life(self, ref: Ref, f: Frame) -> None:
        """A destructor runs on the way out too."""
        heading = self._exit
        if not self.aborted:
            self._exit = None
            Machine.end_life(self.m, ref, f)
            self._exit = heading or self._exit
            self.m.mask = self._exit is None

    def doubt_rest(self, condition: Value, node: ir.Node, until: Target) -> None:
        """A skipped round may have left the loop, but the source still admits the last round."""

    def repeat_unknown(self, condition: Value, node: ir.Node, round_: Action, f: Frame) -> None:
        self.fork_unknown(condition, node, round_, None, f)
