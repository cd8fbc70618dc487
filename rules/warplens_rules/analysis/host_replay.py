"""Follows the host code to one launch again, for a run: this time with the data that it writes.

The survey skips loops and forgets arrays, which keeps typing quick. Here short loops run in full, and a long
one that only fills arrays runs once, with a lane for each round.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.units import Units, instance_of
from warplens_rules.interpret.compile.loop_code import LoopCode
from warplens_rules.interpret.flow import Cancelled, OutOfBudget
from warplens_rules.interpret.loops import Pace, Progress
from warplens_rules.library.dispatch import is_pure
from warplens_rules.library.host.containers import bare
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BUILT_IN_TYPES,
    LONG,
    UNSIGNED_CHAR,
    ArrayType,
    FloatType,
    IntType,
    PointerType,
    Type,
    extent,
)
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampler import ROUND_SIZE, Sampler
from warplens_rules.modes.survey.asides import Aside, as_aside
from warplens_rules.modes.survey.contents import MOST_BYTES, Contents, contents_of, own_contents
from warplens_rules.modes.survey.machine import HostMachine
from warplens_rules.modes.survey.trace import Allocation, Trace
from warplens_rules.semantics.entities import Foreign, Frame, Instance
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert, from_bits, truth
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import Array, Ref, Value, lanes_value, number

# In operations: for one loop and for all of them, after which the survey's ways take over; and in all.
_LOOP_BUDGET, _EXACT_BUDGET, _BUDGET = 40_000, 120_000, 160_000
_FEW_ROUNDS, _MANY_ROUNDS, _ROUNDS_AT_ONCE = 16, 2048, 1 << 16
_MOST_SLOTS = 256
_WITHOUT_EFFECT = ("rand", "random", "drand48")
_PLAIN_NODES = (
    *(ir.Block, ir.Evaluate, ir.Declare, ir.Variable, ir.TypeExpr, ir.Number, ir.Name, ir.Member, ir.Index),
    *(ir.Call, ir.Unary, ir.Step, ir.Binary, ir.Assign, ir.Cast, ir.SizeOf),
)


def replayed(analysis: Analysis, launch: Launch) -> Launch:
    """The launch with `contents` in its buffers; itself where the host code does not lead there again."""
    program = analysis.program
    trace = next((trace for trace in analysis.traces if launch in trace.launches), None)
    if trace is None or not program.owns(trace.root):
        return launch
    units = Units(analysis.workspace, program)
    sizes = [item.value for item in trace.inputs if item.is_size]
    sampler = Sampler(sizes[0] if sizes else ROUND_SIZE, {item.name: item.value for item in trace.inputs})
    machine = _Replay(Trace(trace.root, trace.sample), sampler, units, analysis.architecture, _BUDGET)
    machine.wanted, machine.cancelled = launch, analysis.runner.cancelled
    try:
        machine.execute(instance_of(trace.root, units.world(program, False), sampler)[0])
    except Cancelled:
        raise
    except Exception as error:
        analysis.failures.append((trace.root, error))
    found = machine.found
    machine.discard()
    return (
        found
        if found and found.grid_shape and found.block_shape and number(found.shared) is not None
        else launch
    )


class _Replay(HostMachine):
    wanted: Launch
    found: Launch | None = None
    most_private_indices = _MANY_ROUNDS
    _frame: Frame
    # While a loop runs in lanes: what it has stored in each array, and the arrays that it is known to change.
    _stored: dict[Memory, list[tuple[Any, Value]]] | None = None
    _changing: frozenset[Memory] = frozenset()

    def _detached(
        self, instance: Instance, shape: list[Value], values: list[Value], node: ir.Node, f: Frame
    ) -> Launch:
        launch, wanted = super()._detached(instance, shape, values, node, f), self.wanted
        if launch.site != wanted.site or launch.key[:2] != wanted.key[:2]:
            # Any kernel may change a `__device__` variable.
            for symbol in (symbol for symbol in self.symbols if symbol.space == "global"):
                if own_contents(symbol):
                    self.forget(symbol, 0)
            return launch
        for memory, buffer in zip(launch.allocations, launch.buffers, strict=True):
            buffer.contents = contents_of(memory)
        launch.symbols = {x.symbol.qualified_name: contents_of(x) for x in self.symbols if x.symbol}
        self.found = launch
        raise OutOfBudget

    def stand_in_for(self, instance: Instance, given: list[Value], node: ir.Node) -> Value | None:
        if (
            self.ops < _EXACT_BUDGET
            and as_aside(instance.function, instance.scope.world) is Aside.COMPUTATION
        ):
            return None
        return super().stand_in_for(instance, given, node)

    def run_body(self, function: ir.Function, f: Frame, outer: Any = None) -> Value:
        caller, self._frame = getattr(self, "_frame", f), f
        result = super().run_body(function, f, outer)
        self._frame = caller
        return result

    # Memory

    def _contents(self, memory: Memory) -> Contents:
        """The memory's own, to be changed. Its slots move there."""
        self.remember(memory)
        contents = own_contents(memory)
        if contents and contents.context == self.context:
            contents.take_slots(memory)
        else:
            contents = memory.fill = contents_of(memory, self.context)
        memory.slots.clear()
        return contents

    def load(self, ref: Ref, node: ir.Node) -> Value:
        memory, offsets = ref.memory, ref.data
        in_lanes = offsets.__class__ is Array
        if memory is None or offsets is None or not _is_number(ref.type):
            return Value(ref.type, None) if in_lanes else super().load(ref, node)
        if self._stored is not None and (memory in self._changing or memory in self._stored):
            # Only what this very round has stored is known.
            own = [value for at, value in self._stored.get(memory, ()) if np.array_equal(at, offsets)]
            return own[-1] if own and own[-1].type is ref.type else Value(ref.type, None)
        if (in_lanes or own_contents(memory)) and _is_array_of_numbers(memory) and memory.space != "global":
            # A constant is shared with other evaluations.
            contents = contents_of(memory) if memory.space == "literal" else self._contents(memory)
            return from_bits(contents.bits(offsets, extent(ref.type)), ref.type, ref.taint)
        return Value(ref.type, None) if in_lanes else super().load(ref, node)

    def store(self, ref: Ref, value: Value, node: ir.Node) -> None:
        memory, offsets = ref.memory, ref.data
        if (
            memory is not None
            and self._stored is not None
            and (offsets.__class__ is Array or _is_array(memory))
        ):
            self._stored.setdefault(memory, []).append((offsets, value))
            return
        is_long = memory is not None and (own_contents(memory) or len(memory.slots) > _MOST_SLOTS)
        if memory is not None and is_long and isinstance(offsets, int) and _is_array_of_numbers(memory):
            contents = self._contents(memory)
            if value.type.is_aggregate:
                contents.write(offsets + np.arange(extent(value.type)), Value(UNSIGNED_CHAR, None))
                value = value.retyped(value.type)
                value.fill = None
        super().store(ref, value, node)

    def _mark_choices(self, memory: Memory, other: Any, decider: object) -> None:
        """What only the other side of an undecided branch has written is not known either."""
        slots, fill, _ = other
        super()._mark_choices(memory, other, decider)
        if _is_array_of_numbers(memory):
            if fill is not memory.fill:
                self.forget(memory, 0)
            memory.slots.update(
                {at: Value(slots[at].type, None) for at in slots.keys() - memory.slots.keys()}
            )

    def copy_exactly(self, target: Value, source: Value, count: int) -> bool:
        into, out_of = target.memory, source.memory
        if not (into and out_of and _is_array_of_numbers(into) and _holds_numbers(out_of)):
            return False
        known = contents_of(out_of)
        if known.rest_is_zero and not len(known.bytes) and target.data == 0 and count == into.size:
            self.fill_exactly(target, Value(UNSIGNED_CHAR, 0), count)
        else:
            self._contents(into).copy_from(known, source.data, target.data, count)
        return True

    def fill_exactly(self, first: Value, value: Value, count: int | None, step: int = 0) -> bool:
        memory, size = first.memory, extent(value.type)
        if not (
            memory and _is_array_of_numbers(memory) and isinstance(first.data, int) and count is not None
        ):
            return False
        if not _is_number(value.type) or number(value) is None or count <= 0:
            return False
        self.written.add(memory)
        if str(number(value)) in ("0", "0.0") and not step and (first.data, count * size) == (0, memory.size):
            self.remember(memory)
            memory.slots.clear()
            memory.fill = Contents(memory, self.context, zero=True)
            return True
        if count * size > MOST_BYTES:
            return False
        contents = self._contents(memory)
        for start in range(0, count, _ROUNDS_AT_ONCE):
            index = np.arange(start, min(start + _ROUNDS_AT_ONCE, count))
            each = convert(binary("+", value, lanes_value(LONG, index, 0)), value.type) if step else value
            contents.write(first.data + index * size, each)
        return True

    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        kind = name.identifier
        if self.mask and len(given) == 3 and kind in ("memset", "fill", "fill_n", "iota", "copy"):
            first, second, third = (bare(self.known(self.read(item, node))) for item in given)
            if isinstance(first.type, PointerType) and self._run_exactly(kind, first, second, third):
                return first if kind == "memset" else Value(first.type, None)
        return super().foreign_call(name, given, node, f)

    def _run_exactly(self, kind: str, first: Value, second: Value, third: Value) -> bool:
        if kind == "memset":
            return self.fill_exactly(first, convert(second, UNSIGNED_CHAR), number(third))
        assert isinstance(first.type, PointerType)
        element, count = first.type.target, number(second if kind == "fill_n" else binary("-", second, first))
        if kind == "copy":
            is_plain = (
                third.type.name == first.type.name and isinstance(third.data, int) and count is not None
            )
            return is_plain and self.copy_exactly(third, first, count * extent(element))
        return _is_number(element) and self.fill_exactly(
            first, convert(third, element), count, kind == "iota"
        )

    # Loops

    def pace(self, progress: Progress) -> Pace:
        if progress.rounds == 1 and _only_fills(progress.code, self._frame):
            self._run_in_lanes(progress)
        is_cheap = self.ops < _EXACT_BUDGET and self.ops - progress.ops < _LOOP_BUDGET
        if is_cheap and progress.mark == self.activity:
            return Pace.GO_ON
        return super().pace(progress)

    def _run_in_lanes(self, progress: Progress) -> None:
        """Runs all rounds but the last, which the loop goes on with."""
        code, steps = progress.code, {}
        for memory, before in progress.before.items():
            now, was = number(memory.slots.get(0)), number(before)
            if not (isinstance(now, int) and isinstance(was, int)):
                return
            steps[memory] = now - was
        outer = {memory for memory in self.written if memory not in steps and not _is_inner(memory, code)}
        carried = {memory for memory in outer if not _is_array(memory)}
        self._changing, done = frozenset(outer - carried), 0
        while done < MOST_BYTES and self.ops < _EXACT_BUDGET:
            firsts = {memory: memory.slots[0] for memory in steps}
            most = _ROUNDS_AT_ONCE if done else _MANY_ROUNDS + 1
            self._count(firsts, steps, np.arange(most))
            holds = truth(code.test(self, self._frame)) if code.test else None
            rounds = 0 if holds is None else (most if np.all(holds) else int(np.argmin(holds))) - 1
            # A variable that one round leaves to the next is lost, which only a long loop is worth.
            if rounds < (2 if done else _MANY_ROUNDS if carried or _may_read_back(code) else _FEW_ROUNDS):
                self._count(firsts, steps, 0)
                return
            self._count(firsts, steps, np.arange(rounds))
            self._run_lanes(code, carried)
            self._count(firsts, steps, rounds)
            done += rounds

    @staticmethod
    def _count(firsts: dict[Memory, Value], steps: dict[Memory, int], rounds: Any) -> None:
        for memory, first in firsts.items():
            moved = convert(lanes_value(LONG, first.data + steps[memory] * rounds, first.taint), first.type)
            memory.slots[0] = moved

    def _run_lanes(self, code: LoopCode, carried: set[Memory]) -> None:
        for memory in carried:
            self.forget(memory, 0)
        stored = self._stored = {}
        self.ops += code.weight
        code.body(self, self._frame)
        self._stored = None
        for memory in carried:
            self.forget(memory, 0)
        for memory, stores in stored.items():
            self.written.add(memory)
            if _is_array_of_numbers(memory) and _are_apart(stores):
                for offsets, value in stores:
                    self._contents(memory).write(offsets, value)
            else:
                self.forget(memory, 0)


def _is_number(type_: Type) -> bool:
    return isinstance(type_, IntType | FloatType)


def _is_array(memory: Memory) -> bool:
    return isinstance(memory, Allocation) or isinstance(memory.type, ArrayType)


def _holds_numbers(memory: Memory) -> bool:
    return not memory.foreign and all(_is_number(item.type) for item in memory.slots.values())


def _is_array_of_numbers(memory: Memory) -> bool:
    return _is_array(memory) and _holds_numbers(memory)


def _is_inner(memory: Memory, code: LoopCode) -> bool:
    return memory.node in code.node.body.walk() or memory.name == "a temporary"


def _only_fills(code: LoopCode, f: Frame) -> bool:
    """Whether a round is straight code that calls none of the program's."""
    for node in code.node.body.walk():
        if not isinstance(node, _PLAIN_NODES) or (
            isinstance(node, ir.Binary) and node.operator in ("&&", "||")
        ):
            return False
        if isinstance(node, ir.Call):
            name = node.callee.parts[-1].identifier if isinstance(node.callee, ir.Name) else ""
            is_plain = is_pure(name) or name in BUILT_IN_TYPES or name in _WITHOUT_EFFECT
            if not is_plain or f.scope.world.declarations(name):
                return False
    return len(code.limits) == 1


def _may_read_back(code: LoopCode) -> bool:
    """Whether it names an array that it stores to in another place too, as a running sum does."""
    nodes = code.node.body.walk()
    bases = [node.base.text for node in nodes if isinstance(node, ir.Index)]
    stores = [
        node for node in nodes if isinstance(node, ir.Assign | ir.Step) and isinstance(node.target, ir.Index)
    ]
    plain = [node.target for node in stores if isinstance(node, ir.Assign) and not node.operator]
    written = [target.base.text for target in plain if isinstance(target, ir.Index)]
    return len(plain) < len(stores) or any(bases.count(name) > written.count(name) for name in written)


def _are_apart(stores: list[tuple[Any, Value]]) -> bool:
    """Whether no two rounds store to one place, so that their order does not matter."""
    if any(offsets.__class__ is not Array or not _is_number(value.type) for offsets, value in stores):
        return False
    distinct = list({offsets.tobytes(): offsets for offsets, _ in stores}.values())
    gaps = np.diff(np.sort(np.concatenate(distinct)))
    return bool((gaps >= min(extent(value.type) for _, value in stores)).all())
