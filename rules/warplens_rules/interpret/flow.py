"""Control flow and private memory, for any number of lanes.

Lanes diverge by masks. Where a condition is unknown both sides run under a `Doubt`, and what they assign to
older variables becomes unknown.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from warplens_rules.interpret.frames import Frame
from warplens_rules.model.ir import Node
from warplens_rules.model.types import CV, NO_RANK, ArrayType, Type, extent, pointer_to
from warplens_rules.values.conversions import join, select, truth
from warplens_rules.values.events import Doubt, Site
from warplens_rules.values.memory import Memory, Space
from warplens_rules.values.taint import EXCHANGED, LOADED, LOST, POSITION, UNMODELLED, VARYING
from warplens_rules.values.threads import ascending
from warplens_rules.values.value import Array, Mask, Ref, Value, both, either, unknown_from, without

Action = Callable[[Any, Frame], Any]
_NEVER = 1 << 62
_NO_WITNESS = LOADED | LOST | UNMODELLED | VARYING | EXCHANGED | POSITION


class OutOfBudget(Exception):
    """The evaluation has used up its operations."""


class Cancelled(BaseException):
    """The caller no longer wants the result."""


class Target:
    """Where `break`, `continue`, `goto` or `return` leads, and the lanes that wait there."""

    __slots__ = ("born", "doubted", "entered", "mask", "taint", "value")

    def __init__(self, flow: Flow) -> None:
        flow.clock += 1
        self.born = flow.clock
        self.entered = flow.mask
        self.mask: Mask = False
        self.value: Value | None = None
        self.doubted = False
        self.taint = flow.path


class Possible(NamedTuple):
    """The origin of a partly known condition: the lanes where it may hold, and where it may fail."""

    holds: Mask
    fails: Mask


def possible(condition: Value) -> Possible:
    known = truth(condition)
    if known is not None:
        return Possible(both(True, known), without(True, both(True, known)))
    return condition.origin if isinstance(condition.origin, Possible) else Possible(True, True)


class Proxy(Memory, ABC):
    """Its loads and stores go to the objects `behind` it."""

    def __init__(self, type_: Type, behind: tuple[Ref, ...]) -> None:
        super().__init__("", "proxy", None, type_, None)
        self.behind = behind

    @abstractmethod
    def load(self, m: Flow, ref: Ref, node: Node) -> Value: ...

    @abstractmethod
    def store(self, m: Flow, ref: Ref, value: Value, node: Node) -> None: ...


class Flow:
    # CPython finds attributes and methods more slowly on an object with more than 30 outside its slots.
    __slots__ = (
        "_oldest_left",
        "_weak_before",
        "budget",
        "calls",
        "cancelled",
        "clock",
        "doubts",
        "library_call",
        "mask",
        "ops",
        "path",
        "unsure",
        "written",
    )
    private_space: Space = "local"
    # How many distinct per-lane indices into a private array are followed.
    most_private_indices = 8
    # Whether it may go on with a likely value where the right one is not known.
    guesses = True
    # Whether a loop that skips rounds keeps the variables that come round in a cycle.
    follows_cycles = False

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.ops = 0
        self.clock = 0
        self.mask: Mask = True
        # What the conditions behind `mask` depend on.
        self.path = 0
        self.doubts: tuple[Doubt, ...] = ()
        # Whether a doubt hangs on more than a free flag, which the caller could set either way.
        self.unsure = False
        self.calls: tuple[Node, ...] = ()
        # The user's call, while a library's model runs for it. All that happens meanwhile happens there.
        self.library_call: Site | None = None
        # The private memory written since the innermost loop began.
        self.written: set[Memory] = set()
        self.cancelled: Callable[[], bool] | None = None
        self._weak_before = 0
        self._oldest_left = _NEVER

    def discard(self) -> None:
        """A machine is part of cycles, so its arrays and frames would otherwise wait for the collector."""
        vars(self).clear()

    def site(self, node: Node) -> Site:
        return self.library_call or tuple.__new__(Site, (node, self.calls))

    def check_budget(self) -> None:
        if self.ops > self.budget:
            raise OutOfBudget
        if self.cancelled is not None and self.cancelled():
            raise Cancelled

    def unmodelled(self, node: Node, what: str) -> None:
        """Notes something that the evaluator can't follow."""

    def decided_by(self, condition: Value, node: Node) -> None:
        """Notes a condition that is about to steer the lanes."""

    # Branches

    def fork(
        self, condition: Value, node: Node, then: Action | None, otherwise: Action | None, f: Frame
    ) -> None:
        self.decided_by(condition, node)
        holds = truth(condition)
        if holds is None:
            self.fork_unknown(condition, node, then, otherwise, f)
            return
        entered = self.mask
        taken = both(entered, holds)
        if taken is entered or taken is False:
            action = otherwise if taken is False else then
            if action is not None:
                action(self, f)
            return
        path, rest = self.path, without(entered, taken)
        self.path |= condition.taint
        after = []
        for lanes, action in ((taken, then), (rest, otherwise)):
            self.mask = lanes
            if action is not None:
                action(self, f)
            after.append(self.mask)
        if after[0] is taken and after[1] is rest:
            self.mask, self.path = entered, path
        else:
            self.mask = either(*after)

    def fork_unknown(
        self, condition: Value, node: Node, then: Action | None, otherwise: Action | None, f: Frame
    ) -> None:
        node = self.library_call.node if self.library_call else node
        entered, outer, left_before = self.mask, self.doubts, self._oldest_left
        self._oldest_left = _NEVER
        start = self.clock + 1
        after: Mask = False
        for action, lanes in zip((then, otherwise), possible(condition), strict=True):
            self.mask = both(entered, lanes)
            if action is not None and self.mask is not False:
                self.doubt(condition, node)
                action(self, f)
                self.set_doubts(outer)
            after = either(after, self.mask)
        self.mask = both(entered, after)
        if self._oldest_left < start:
            # Some lanes may have left, so the doubt lasts until they rejoin.
            self.set_doubts((*outer, Doubt(node, condition, self._oldest_left)))
        self._oldest_left = min(left_before, self._oldest_left)

    def either_value(self, one: Value, other: Value, decider: Value) -> Value:
        return join(one, other, decider.taint)

    def doubt(self, condition: Value, node: Node) -> None:
        self.clock += 1
        self.set_doubts((*self.doubts, Doubt(node, condition, self.clock)))

    def set_doubts(self, doubts: tuple[Doubt, ...]) -> None:
        self.doubts = doubts
        taint = start = 0
        for doubt in doubts:
            taint |= doubt.condition.taint
            if doubt.start > start:
                start = doubt.start
        self.unsure, self._weak_before = taint & _NO_WITNESS != 0, start

    def leave(self, target: Target, value: Value | None = None) -> None:
        if self._weak_before >= target.born:
            target.doubted = True
        if value is not None:
            earlier = target.value
            if earlier is None:
                target.value = value
            elif target.doubted:
                target.value = join(value, earlier, self._doubt_taint())
            else:
                target.value = select(self.mask, value, earlier, self.path)
        target.mask = either(target.mask, self.mask)
        self._oldest_left = min(self._oldest_left, target.born)
        self.mask = False

    def resume(self, target: Target) -> None:
        """The lanes that wait at `target` rejoin."""
        if target.mask is not False:
            self.mask = both(target.entered, either(self.mask, target.mask))
            if self.mask is target.entered:
                self.path = target.taint
        if self._weak_before >= target.born:
            self.set_doubts(tuple(doubt for doubt in self.doubts if doubt.start < target.born))

    def _doubt_taint(self) -> int:
        taint = self.path
        for doubt in self.doubts:
            taint |= doubt.condition.taint
        return taint

    # Memory

    def allocate(self, name: str, type_: Type, node: Node | None) -> Ref:
        """A variable of the running thread."""
        memory = Memory(name, self.private_space, type_.size, type_, node)
        memory.mask, memory.born = self.mask, self.clock
        ref = Ref(type_, 0)
        ref.memory, ref.slots = memory, memory.slots
        return ref

    def temporary(self, value: Value, node: Node | None = None) -> Ref:
        """A value whose `origin` is a `Ref` was made there, and no variable has taken it over yet."""
        home = value.origin
        if isinstance(home, Ref) and home.type is value.type and home.memory and not home.memory.moved:
            return home
        ref = self.allocate("a temporary", value.type, node)
        assert ref.memory is not None
        ref.memory.put(0, value, extent(value.type))
        return ref

    def read(self, operand: Value, node: Node) -> Value:
        """The value of an operand that may be an lvalue. Arrays decay."""
        if operand.__class__ is not Ref:
            return operand
        type_ = operand.type
        if (slots := operand.slots) and (found := slots.get(0)) and found.type is type_:
            return found
        if isinstance(type_, ArrayType) and type_.decays:
            return operand.retyped(pointer_to(type_.element, operand.cv & CV))
        return self.load(operand, node)

    def load(self, ref: Ref, node: Node) -> Value:
        memory, offset = ref.memory, ref.data
        if memory is None or offset is None:
            return unknown_from(ref.type, ref)
        if memory.space == "proxy" and isinstance(memory, Proxy):
            return memory.load(self, ref, node)
        if offset.__class__ is int:
            value: Value | None = memory.get(offset, ref.type)
            if value is None:
                return self.uninitialised(ref, node)
            return value.retyped(value.type, ref.taint) if ref.taint & ~value.taint else value
        result = None
        for at, lanes in self._by_offset(offset):
            value = memory.get(at, ref.type) or Value(ref.type, None)
            result = value if result is None else select(lanes, value, result, ref.taint)
        return result or unknown_from(ref.type, ref, *list(memory.slots.values())[:1])

    def uninitialised(self, ref: Ref, node: Node) -> Value:
        return Value(ref.type, None)

    def _by_offset(self, offsets: Any) -> list[tuple[int, Mask]]:
        """The active lanes grouped by offset; nothing if there are too many groups."""
        distinct = ascending(offsets if self.mask is True else offsets[self.mask]).tolist()
        if len(distinct) > self.most_private_indices:
            return []
        return [(at, both(self.mask, offsets == at)) for at in distinct]

    def store(self, ref: Ref, value: Value, node: Node) -> None:
        memory, offset = ref.memory, ref.data
        if memory is None:
            return
        if memory.space == "proxy" and isinstance(memory, Proxy):
            memory.store(self, ref, value, node)
            return
        self.written.add(memory)
        if offset.__class__ is int:
            self._put(memory, offset, value, self.mask)
            return
        groups = self._by_offset(offset) if offset.__class__ is Array else []
        for at, lanes in groups:
            self._put(memory, at, value, lanes)
        if not groups:
            self.forget(memory, ref.taint | value.taint)

    def overwrites(self, ref: Ref, value: Value) -> bool:
        """The short cut for most stores: all its lanes give a scalar variable another number."""
        slots, memory = ref.slots, ref.memory
        if not slots or memory is None or memory.born < self._weak_before or self.mask is not memory.mask:
            return False
        if value.type is not ref.type or value.type.rank == NO_RANK or memory.grain != memory.size:
            return False
        self.written.add(memory)
        slots[0] = value
        return True

    def _put(self, memory: Memory, offset: int, value: Value, lanes: Mask) -> None:
        if memory.born < self._weak_before:
            old = memory.get(offset, value.type)
            value = join(value, old or Value(value.type, None), self._doubt_taint())
        elif lanes is not memory.mask and lanes is not True:
            old = memory.get(offset, value.type)
            if old is None:
                value = self.set_in_part(memory, offset, value, lanes)
            else:
                value = select(lanes, value, old, self.path)
        memory.put(offset, value, value.type.size or extent(value.type))

    def set_in_part(self, memory: Memory, offset: int, value: Value, lanes: Mask) -> Value:
        """What a variable holds when only `lanes` give it its first value."""
        return value

    def forget(self, memory: Memory, taint: int = UNMODELLED) -> None:
        """Something out of sight may have written to `memory`."""
        if memory.space != "literal":
            self.written.add(memory)
            memory.forget(taint)
