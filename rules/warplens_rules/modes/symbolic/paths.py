"""The paths of one thread: each has a guard and its own variables, which become selects where paths meet."""

from __future__ import annotations

from typing import NamedTuple

from warplens_rules.interpret.flow import Flow, Target
from warplens_rules.model.ir import Node
from warplens_rules.modes.symbolic.pointers import Choice, can_be_chosen
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.values.conversions import same
from warplens_rules.values.memory import Memory
from warplens_rules.values.terms import ONE, Term, applied, term
from warplens_rules.values.value import Value, symbolic, term_of


class Contents(NamedTuple):
    """Of a variable, as `node` left it."""

    slots: dict[int, Value]
    fill: Value | None
    grain: int
    node: Node | None = None


class Path(NamedTuple):
    """It has waited at `target` since `time`. `held` has the variables that changed after their birth."""

    target: Target
    time: int
    guard: Term
    held: dict[Memory, Contents]
    value: Value | None


def is_unknown(memory: Memory) -> bool:
    return not memory.slots and memory.fill is not None and memory.fill.data is None


def narrowed(guard: Term, test: Term) -> Term:
    return term("&&", None, guard, test)


def since(guard: Term, start: Term) -> Term:
    """What has been tested on the way from `start`."""
    tests = []
    while guard is not start and guard is not ONE:
        guard, test = guard.operands
        tests.append(test)
    return tests[0] if len(tests) == 1 else term("&&", None, *reversed(tests)) if tests else ONE


class Paths:
    """The machine's `mask` is the guard of the running path, or False."""

    def __init__(self, m: Flow, summary: Summary) -> None:
        self._m, self._summary = m, summary
        self.waiting: list[Path] = []
        self.held: dict[Memory, Contents] = {}
        self._at_birth: dict[Memory, Contents] = {}

    def about_to_change(self, memory: Memory) -> None:
        if memory not in self._at_birth:
            self._at_birth[memory] = Contents(dict(memory.slots), memory.fill, memory.grain)

    def changed(self, memory: Memory, node: Node | None = None) -> None:
        self.held[memory] = Contents(dict(memory.slots), memory.fill, memory.grain, node)

    def restore(self, held: dict[Memory, Contents]) -> None:
        for memory in self.held.keys() | held.keys() if held != self.held else ():
            if self.held.get(memory) is not held.get(memory):
                slots, memory.fill, memory.grain, _ = held.get(memory) or self._at_birth[memory]
                memory.slots.clear()
                memory.slots.update(slots)
        self.held = dict(held)

    def leave(self, target: Target, value: Value | None = None) -> None:
        if self._m.mask is not False:
            self.waiting.append(Path(target, self._m.clock, self._m.mask, dict(self.held), value))
            self._m.mask = False

    def resume(self, target: Target) -> None:
        arriving = [path for path in self.waiting if path.target is target]
        if not arriving:
            return
        self.waiting[:] = [path for path in self.waiting if path.target is not target]
        if self._m.mask is not False:
            arriving.append(Path(target, 0, self._m.mask, self.held, None))
        start = target.entered or ONE
        tests = [since(path.guard, start) for path in arriving]
        *_, held, value = arriving[-1]
        for path, test in zip(arriving[-2::-1], tests[-2::-1], strict=True):
            held = self._merged(test, path.held, held, target.born)
            value = self.chosen(test, path.value, value) if path.value and value else path.value or value
        self.restore(held)
        target.value = value
        if target.entered and not any(path.time >= target.born for path in self.waiting):
            self._m.mask = start
        else:
            self._m.mask = narrowed(start, term("||", None, *tests)) if tests[1:] else arriving[0].guard

    def _merged(
        self, test: Term, one: dict[Memory, Contents], other: dict[Memory, Contents], parted: int
    ) -> dict[Memory, Contents]:
        held = one | other
        for memory in held if one != other else ():
            first, second = one.get(memory), other.get(memory)
            if first is not second and (memory.born < parted or (first and second)):
                at_birth = self._at_birth[memory]
                held[memory] = self._either(test, memory, first or at_birth, second or at_birth)
        return held

    def _either(self, test: Term, memory: Memory, one: Contents, other: Contents) -> Contents:
        unknown, grains = Value(memory.type, None), {one.grain, other.grain} - {0}
        grain = max(grains, default=0) if len(grains) < 2 else -1
        if grain < 0 and one.slots and other.slots and one.slots.keys() != other.slots.keys():
            return Contents({}, unknown, 0)
        slots = one.slots | other.slots
        for at, item in slots.items():
            first, second = one.slots.get(at, one.fill), other.slots.get(at, other.fill)
            if first and second and first is not second:
                is_alike = first.type is second.type
                slots[at] = self.chosen(test, first, second) if is_alike else Value(item.type, None)
        return Contents(slots, one.fill if one.fill is other.fill else unknown, grain)

    def chosen(self, test: Term | None, one: Value, other: Value) -> Value:
        if same(one, other) or (one.term and one.term is other.term and one.memory is other.memory):
            return one
        if one.data.__class__ is dict is other.data.__class__ and one.data.keys() == other.data.keys():
            both = Value(one.type, {at: self.chosen(test, x, other.data[at]) for at, x in one.data.items()})
            both.fill = one.fill if one.fill is other.fill else Value(one.type, None)
            return both
        memory = one.memory
        if memory is not other.memory:
            if not (test and self._summary.is_for_proofs and can_be_chosen(one) and can_be_chosen(other)):
                self._summary.escaped |= {one.memory, other.memory} - {None}
                return Value(one.type, None)
            memory = Choice(test, one.memory, other.memory)
        result = symbolic(one.type, applied("?", None, test, term_of(one), term_of(other)))
        result.memory = memory
        return result
