"""Follows the host code to one launch again, for a run: this time with the data that it writes.

The survey skips loops and forgets arrays, which keeps typing quick. Here short loops run in full, and a long
one that only fills arrays runs once, with a lane for each round.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.interpret.compile.loop_code import LoopCode
from warplens_rules.interpret.flow import OutOfBudget
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.loops import Progress
from warplens_rules.library.dispatch import is_pure
from warplens_rules.library.host.host import Host
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BUILT_IN_TYPES,
    LONG,
    UNSIGNED_CHAR,
    ArrayType,
    FloatType,
    IntType,
    Type,
    extent,
)
from warplens_rules.modes.contents import MOST_BYTES, Contents, contents_of, own_contents
from warplens_rules.modes.launch import Launch
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert, from_bits, truth
from warplens_rules.values.host_records import Allocation
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import Array, Ref, Value, lanes_value, number

# In operations: for one loop and for all of them, after which the survey's ways take over; and in all.
_LOOP_BUDGET, _EXACT_BUDGET, REPLAY_BUDGET = 40_000, 120_000, 160_000
_FEW_ROUNDS, _MANY_ROUNDS, _ROUNDS_AT_ONCE = 16, 2048, 1 << 16
_MOST_SLOTS = 256
_WITHOUT_EFFECT = ("rand", "random", "drand48")
_PLAIN_NODES = (
    *(ir.Block, ir.Evaluate, ir.Declare, ir.Variable, ir.TypeExpr, ir.Number, ir.Name, ir.Member, ir.Index),
    *(ir.Call, ir.Unary, ir.Step, ir.Binary, ir.Assign, ir.Cast, ir.SizeOf),
)


class Replay:
    """Stops the survey at the launch that is `wanted`, and leaves it in `found` with its data."""

    def __init__(self, h: Host, wanted: Launch) -> None:
        self.m, self.log, self.mode, self.wanted = h.m, h.log, h.mode, wanted
        self.found: Launch | None = None
        # While a loop runs in lanes: what it has stored in each array, and the arrays known to change.
        self._stored: dict[Memory, list[tuple[Any, Value]]] | None = None
        self._changing: frozenset[Memory] = frozenset()
        h.m.most_private_indices = _MANY_ROUNDS

    @property
    def has_time(self) -> bool:
        return self.m.ops < _EXACT_BUDGET

    def reach(self, launch: Launch, symbols: list[Allocation]) -> None:
        if launch.site != self.wanted.site or launch.key[:2] != self.wanted.key[:2]:
            # Any kernel may change a `__device__` variable.
            for symbol in symbols:
                if symbol.space == "global" and own_contents(symbol):
                    self.m.forget(symbol, 0)
            return
        for memory, buffer in zip(launch.allocations, launch.buffers, strict=True):
            buffer.contents = contents_of(memory)
        launch.symbols = {x.symbol.qualified_name: contents_of(x) for x in symbols if x.symbol}
        self.found = launch
        raise OutOfBudget

    # Memory

    def _contents(self, memory: Memory) -> Contents:
        """The memory's own, to be changed. Its slots move there."""
        self.mode.remember(memory)
        contents = own_contents(memory)
        if contents and contents.context == self.log.context:
            contents.take_slots(memory)
        else:
            contents = memory.fill = contents_of(memory, self.log.context)
        memory.slots.clear()
        return contents

    def load(self, ref: Ref) -> Value | None:
        """None for what the survey can read by itself."""
        memory, offsets = ref.memory, ref.data
        in_lanes = offsets.__class__ is Array
        if memory is None or offsets is None or not _is_number(ref.type):
            return Value(ref.type, None) if in_lanes else None
        if self._stored is not None and (memory in self._changing or memory in self._stored):
            # Only what this very round has stored is known.
            own = [value for at, value in self._stored.get(memory, ()) if np.array_equal(at, offsets)]
            return own[-1] if own and own[-1].type is ref.type else Value(ref.type, None)
        if (in_lanes or own_contents(memory)) and _is_array_of_numbers(memory) and memory.space != "global":
            # A constant is shared with other evaluations.
            contents = contents_of(memory) if memory.space == "literal" else self._contents(memory)
            return from_bits(contents.bits(offsets, extent(ref.type)), ref.type, ref.taint)
        return Value(ref.type, None) if in_lanes else None

    def holds_back(self, memory: Memory, offsets: Any, value: Value) -> bool:
        """What the lanes of a loop store in arrays is written once they are all through."""
        if self._stored is None or not (offsets.__class__ is Array or _is_array(memory)):
            return False
        self._stored.setdefault(memory, []).append((offsets, value))
        return True

    def to_store(self, memory: Memory, offsets: Any, value: Value) -> Value:
        """Makes room among a long array's slots."""
        is_long = own_contents(memory) or len(memory.slots) > _MOST_SLOTS
        if is_long and isinstance(offsets, int) and _is_array_of_numbers(memory):
            contents = self._contents(memory)
            if value.type.is_aggregate:
                contents.write(offsets + np.arange(extent(value.type)), Value(UNSIGNED_CHAR, None))
                value = value.retyped(value.type)
                value.fill = None
        return value

    def mark_choices(self, memory: Memory, slots: dict[int, Value], fill: Value | None) -> None:
        """What only the other side of an undecided branch has written is not known either."""
        if _is_array_of_numbers(memory):
            if fill is not memory.fill:
                self.m.forget(memory, 0)
            memory.slots.update(
                {at: Value(slots[at].type, None) for at in slots.keys() - memory.slots.keys()}
            )

    def copy(self, target: Value, source: Value, count: int) -> bool:
        into, out_of = target.memory, source.memory
        if not (into and out_of and _is_array_of_numbers(into) and _holds_numbers(out_of)):
            return False
        known = contents_of(out_of)
        if known.rest_is_zero and not len(known.bytes) and target.data == 0 and count == into.size:
            self.fill(target, Value(UNSIGNED_CHAR, 0), count)
        else:
            self._contents(into).copy_from(known, source.data, target.data, count)
        return True

    def fill(self, first: Value, value: Value, count: int | None, step: int = 0) -> bool:
        memory, size = first.memory, extent(value.type)
        if not (
            memory and _is_array_of_numbers(memory) and isinstance(first.data, int) and count is not None
        ):
            return False
        if not _is_number(value.type) or number(value) is None or count <= 0:
            return False
        self.m.written.add(memory)
        if str(number(value)) in ("0", "0.0") and not step and (first.data, count * size) == (0, memory.size):
            self.mode.remember(memory)
            memory.slots.clear()
            memory.fill = Contents(memory, self.log.context, zero=True)
            return True
        if count * size > MOST_BYTES:
            return False
        contents = self._contents(memory)
        for start in range(0, count, _ROUNDS_AT_ONCE):
            index = np.arange(start, min(start + _ROUNDS_AT_ONCE, count))
            each = convert(binary("+", value, lanes_value(LONG, index, 0)), value.type) if step else value
            contents.write(first.data + index * size, each)
        return True

    # Loops

    def goes_on(self, progress: Progress, f: Frame) -> bool:
        if progress.rounds == 1 and _only_fills(progress.code, f):
            self._run_in_lanes(progress, f)
        return (
            self.has_time and self.m.ops - progress.ops < _LOOP_BUDGET and progress.mark == self.log.activity
        )

    def _run_in_lanes(self, progress: Progress, f: Frame) -> None:
        """Runs all rounds but the last, which the loop goes on with."""
        code, steps = progress.code, {}
        for memory, before in progress.before.items():
            now, was = number(memory.slots.get(0)), number(before)
            if not (isinstance(now, int) and isinstance(was, int)):
                return
            steps[memory] = now - was
        outer = {memory for memory in self.m.written if memory not in steps and not _is_inner(memory, code)}
        carried = {memory for memory in outer if not _is_array(memory)}
        self._changing, done = frozenset(outer - carried), 0
        while done < MOST_BYTES and self.has_time:
            firsts = {memory: memory.slots[0] for memory in steps}
            most = _ROUNDS_AT_ONCE if done else _MANY_ROUNDS + 1
            self._count(firsts, steps, np.arange(most))
            holds = truth(code.test(self.m, f)) if code.test else None
            rounds = 0 if holds is None else (most if np.all(holds) else int(np.argmin(holds))) - 1
            # A variable that one round leaves to the next is lost, which only a long loop is worth.
            if rounds < (2 if done else _MANY_ROUNDS if carried or _may_read_back(code) else _FEW_ROUNDS):
                self._count(firsts, steps, 0)
                return
            self._count(firsts, steps, np.arange(rounds))
            self._run_lanes(code, carried, f)
            self._count(firsts, steps, rounds)
            done += rounds

    @staticmethod
    def _count(firsts: dict[Memory, Value], steps: dict[Memory, int], rounds: Any) -> None:
        for memory, first in firsts.items():
            moved = convert(lanes_value(LONG, first.data + steps[memory] * rounds, first.taint), first.type)
            memory.slots[0] = moved

    def _run_lanes(self, code: LoopCode, carried: set[Memory], f: Frame) -> None:
        for memory in carried:
            self.m.forget(memory, 0)
        stored = self._stored = {}
        self.m.ops += code.weight
        code.body(self.m, f)
        self._stored = None
        for memory in carried:
            self.m.forget(memory, 0)
        for memory, stores in stored.items():
            self.m.written.add(memory)
            if _is_array_of_numbers(memory) and _are_apart(stores):
                for offsets, value in stores:
                    self._contents(memory).write(offsets, value)
            else:
                self.m.forget(memory, 0)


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
