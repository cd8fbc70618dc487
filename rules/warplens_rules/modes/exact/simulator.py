"""The lane evaluator with real data. It never guesses: it stops at a fault, and at what it does not know."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.interpret.compile.code import Code
from warplens_rules.interpret.compile.expressions import standalone
from warplens_rules.interpret.loops import Pace, Progress
from warplens_rules.judge import facts, wording
from warplens_rules.model import ir
from warplens_rules.model.types import VOID, IntType, Type, extent
from warplens_rules.modes.exact.atomics import apply_atomic
from warplens_rules.modes.exact.data_memory import Ledger, Unmodelled, gather, scatter
from warplens_rules.modes.exact.printf import printed
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampled.device_machine import DeviceMachine
from warplens_rules.semantics.entities import Foreign, Frame
from warplens_rules.semantics.layout import scalars
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import spoiled_by, truth
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import LOADED, UNMODELLED
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Mask, Ref, Value, both, first_lane, ref_at, unknown_from

StopKind: TypeAlias = Literal["race", "access", "uninitialized", "barrier", "assert", "unsupported", "limit"]

_ENDLESS = 1 << 62
_MOST_OUTPUT = 1 << 17
# Races within a batch of blocks are looked for among this many accesses to one memory at a time.
_MOST_TOUCHES = 512
# Lanes run in lockstep, so one that waits for another's lock would wait for ever.
_MOST_FRUITLESS_SWAPS = 1000
_STOPS: dict[type[facts.Fault], StopKind] = {
    facts.Race: "race",
    facts.DivergentBarrier: "barrier",
    facts.FailedAssertion: "assert",
    facts.OutOfBounds: "access",
    facts.Misaligned: "access",
    facts.NullAccess: "access",
}


class Halt(Exception):
    def __init__(self, kind: StopKind, node: ir.Node, message: str) -> None:
        self.kind, self.node, self.message = kind, node, message


@dataclass
class Device:
    """What lasts from one batch of blocks to the next. `deadline` is in `time.monotonic`'s terms."""

    analysis: Analysis
    deadline: float
    bytes: dict[Memory, Any] = field(default_factory=dict)
    variables: dict[ir.Variable, Memory] = field(default_factory=dict)
    # None where one batch is the whole grid, or where blocks order their accesses with fences or locks.
    ledgers: dict[Memory, Ledger] | None = None
    blocks_done: int = 0
    output: str = ""
    unwritten_read: Halt | None = None


def _excerpt(node: ir.Node) -> str:
    return " ".join(node.text.split())[:60]


class Simulator(DeviceMachine):
    skips_data = False
    most_private_indices = 4096

    def __init__(self, launch: Launch, threads: Threads, device: Device) -> None:
        super().__init__(launch, threads, _ENDLESS)
        self._device = device
        self._shared: dict[Memory, Any] = {}
        # The last thing whose value is not modelled, to name when an unknown value comes to matter.
        self._unknown: tuple[ir.Node, str] | None = None
        self._longest: Progress | None = None
        self._fruitless_swaps = 0

    # Stopping

    def stop_at_fault(self) -> None:
        for fault in self.facts.faults:
            wraps = isinstance(fault, facts.Wrapped) and fault.kind == "address"
            if kind := "access" if wraps else _STOPS.get(type(fault)):
                message = wording.describe_fault(fault, self.facts, self._device.analysis.where)
                raise Halt(kind, fault.site.node, message)
        self.facts.faults.clear()

    def _halt_for(self, read: facts.Uninitialised) -> Halt:
        message = wording.describe_fault(read, self.facts, self._device.analysis.where)
        return Halt("uninitialized", read.site.node, f"{message[:-1]} before anything was written to it.")

    def _refuse(self, node: ir.Node, what: str) -> NoReturn:
        self.stop_at_fault()
        raise Halt("unsupported", node, f"The simulation can't model {what}.")

    def _lacks(self, value: Value, node: ir.Node, role: str) -> NoReturn:
        """`value` is unknown, and `role` says what it was needed for."""
        self.stop_at_fault()
        garbage = unknown_from(value.type, value).garbage
        if garbage is not None and isinstance(read := garbage.fact, facts.Uninitialised):
            raise self._halt_for(read)
        if self._unknown is not None:
            self._refuse(*self._unknown)
        self._refuse(node, f"{role} in `{_excerpt(node)}`")

    def _stop_if_undefined(self, value: Value) -> None:
        """A known value is about to matter, and some lanes may hold a stand-in for what nothing defines."""
        garbage = (unknown_from(VOID, value) if value.data.__class__ is dict else value).garbage
        if garbage is None or self.quiet or both(self.mask, garbage.lanes) is False:
            return
        self.stop_at_fault()
        fact = garbage.fact
        if isinstance(fact, facts.BadWarpMask):
            who = wording.thread(fact.thread, self.facts)
            message = wording.sentence(
                f"{who} reads a lane that takes no part, and that undefined value is used"
            )
            raise Halt("uninitialized", fact.site.node, message)
        if fact.memory.space == "local":
            raise self._halt_for(fact)

    def unmodelled(self, node: ir.Node, what: str) -> None:
        if not self.quiet:
            self.stop_at_fault()
            raise Halt("unsupported", node, f"The simulation stops here: {what}.")

    def decided_by(self, condition: Value, node: ir.Node) -> None:
        if truth(condition) is None and not self.quiet:
            self._lacks(condition, getattr(node, "condition", None) or node, "the condition")
        self._stop_if_undefined(condition)
        if condition.data.__class__ is np.ndarray:
            self.diverged = node

    def pace(self, progress: Progress) -> Pace:
        if self._longest is None or progress.rounds > self._longest.rounds:
            self._longest = progress
        touches = self.watcher.touches
        if full := [memory for memory, held in touches.items() if len(held) > _MOST_TOUCHES]:
            self.watcher.find_races()
            for memory in full:
                del touches[memory]
        self.stop_at_fault()
        if time.monotonic() > self._device.deadline:
            who = wording.thread(self.threads.thread(first_lane(self.mask)), self.facts)
            message = wording.sentence(
                f"{who} was still running, after {self._longest.rounds} rounds of this loop"
            )
            raise Halt("limit", self._longest.code.node, message)
        return Pace.GO_ON

    # What is not modelled

    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        return self._noted(super().foreign_call(name, given, node, f), given, node, name.path)

    def foreign_method(
        self, base: Value, name: str, explicit: tuple[Any, ...], given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        result = super().foreign_method(base, name, explicit, given, node, f)
        return self._noted(result, given, node, f"{getattr(base.type, 'identifier', base.type.name)}::{name}")

    def foreign_value(self, name: Foreign, node: ir.Node) -> Value:
        return self._noted(super().foreign_value(name, node), [], node, name.path)

    def _noted(self, result: Value, given: list[Value], node: ir.Node, name: str) -> Value:
        if result.data is None and result.type is not VOID and not self.quiet:
            from_unknown = self._unknown is not None and unknown_from(VOID, result, *given).taint & UNMODELLED
            self._unknown = self._unknown if from_unknown else (node, f"`{name}`")
            return result if isinstance(result, Ref) else result.retyped(result.type, UNMODELLED)
        return result

    def forget(self, memory: Memory, taint: int = UNMODELLED) -> None:
        if memory.space != "local":
            self._refuse(memory.node or self.given.kernel, f"what a library call writes to `{memory.name}`")
        super().forget(memory, taint)

    def approximate(self, node: ir.Node, what: str) -> None:
        self._refuse(node, what)

    def arithmetic(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        by_zero = symbol in ("/", "%") and isinstance(left.type, IntType) and isinstance(right.type, IntType)
        if (
            by_zero
            and right.data is not None
            and not self.quiet
            and both(self.mask, right.data == 0) is not False
        ):
            self._refuse(node, "an integer division by zero, whose result is undefined")
        result = self.compare(symbol, left, right, node)
        if (
            result.garbage
            and result.data is not None
            and symbol in "*&"
            and not (left.garbage and right.garbage)
        ):
            # A zero masks what is undefined.
            lanes = both(result.garbage.lanes, (right if left.garbage else left).data != 0)
            result.garbage = None if lanes is False else result.garbage._replace(lanes=lanes)
        return result

    def element(self, first: Value, index: Value, node: ir.Node, f: Frame) -> Ref:
        self._stop_if_undefined(index)
        return super().element(first, index, node, f)

    def compare(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        # Guards are of interest to the rules only.
        result = spoiled_by(binary(symbol, left, right, node), left, right)
        if result.data is None and left.data is not None and right.data is not None:
            return self._noted(result, [left, right], node, _excerpt(node))
        return result

    def operate(self, symbol: str, left: Value, right: Value, node: ir.Node, f: Frame) -> Value:
        result = super().operate(symbol, left, right, node, f)
        return self._noted(result, [left, right], node, _excerpt(node)) if left.type.is_aggregate else result

    # Memory

    def static_local(self, variable: ir.Variable, type_: Type, initial: Code | None, f: Frame) -> Ref:
        if "__shared__" in variable.specifiers:
            return super().static_local(variable, type_, initial, f)
        device = self._device
        if variable not in device.variables:
            device.variables[variable] = self._initialised(variable, type_, f)
        return ref_at(device.variables[variable].whole(), type_)

    def _initialised(self, variable: ir.Variable, type_: Type, f: Frame) -> Memory:
        """A variable in device memory: its initial value, and over that whatever the launch gives it."""
        mask, self.mask = self.mask, True
        start = variable.initial and self.declare_object(
            variable, type_, standalone(variable.initial), None, Frame(f.scope)
        )
        self.mask, type_ = mask, start.type if start else type_
        if type_.size is None:
            self._refuse(variable, f"the variable `{variable.name}`")
        data = np.zeros(type_.size, np.uint8)
        if start:
            assert start.memory is not None
            try:
                scatter(data, 0, start.memory.get(0, type_) or Value(type_, None), True, 1)
            except Unmodelled:
                self._refuse(variable, f"the initial value of `{variable.name}`")
        memory = Buffer(variable.name, "global", type_.size, type_, variable)
        memory.index, memory.symbol = -1 - len(self._device.variables), variable.qualified_name
        given = next(
            (self._device.bytes[b] for b in self.given.buffers if b.symbol == memory.symbol), data[:0]
        )
        data[: given.size] = given
        self._device.bytes[memory] = data
        return memory

    def _put(self, memory: Memory, offset: int, value: Value, lanes: Mask) -> None:
        """A struct that only some lanes assign goes in by scalars: the others' may be cut differently."""
        pieces = (
            value.data
            if value.data.__class__ is dict and lanes is not True and lanes is not memory.mask
            else {}
        )
        if pieces and sum(extent(piece.type) for piece in pieces.values()) == value.type.size:
            for at, piece in pieces.items():
                super()._put(memory, offset + at, piece, lanes)
        else:
            super()._put(memory, offset, value, lanes)

    def _place(self, ref: Ref, node: ir.Node) -> tuple[Any, Any]:
        """The bytes, and each lane's offset in them."""
        memory = ref.memory
        self.stop_at_fault()
        if memory is not None and memory.size is None:
            self._refuse(node, f"the type `{memory.type.name}`")
        if memory is None or ref.data is None or memory.size is None:
            self._lacks(ref, node, "the address")
        if memory.space != "shared":
            return self._device.bytes[memory], ref.data
        if memory not in self._shared:
            # What nothing has written reads as NaN, or -1.
            self._shared[memory] = np.full(memory.size * len(self.threads.blocks), 0xFF, np.uint8)
        several = len(self.threads.blocks) > 1
        return self._shared[memory], ref.data + self.threads.block_of * memory.size if several else ref.data

    def access(self, ref: Ref, node: ir.Node, kind: Any, value: Value | None = None) -> bool:
        # Whether an index wrapped around on its way matters less than where it ends up.
        ref.wrap = None
        if value is not None and value.data is not None:
            # Two stores race if their values differ, wherever those came from.
            value = value.retyped(value.type)
            value.taint = 0
        if not self.quiet and self.mask is not False and ref.data is None:
            self._lacks(ref, node, "the address")
        followed = super().access(ref, node, kind, value)
        self.stop_at_fault()
        return followed

    def contents(self, ref: Ref, node: ir.Node) -> Value:
        self._among_batches(ref, node, writes=False, differs=False)
        self._note_if_unwritten(ref, node)
        return gather(*self._place(ref, node), ref.type, ref.taint | LOADED)

    def keep(self, ref: Ref, value: Value, node: ir.Node) -> None:
        try:
            differs = scatter(*self._place(ref, node), value, self.mask, self.threads.count)
        except Unmodelled as error:
            if error.value.memory is not None:
                self._refuse(node, "a pointer that is stored in shared or global memory")
            self._lacks(error.value, node, "the value stored")
        if ref.memory is not None and ref.memory.space == "shared":
            undefined = (
                value.garbage
                and getattr(getattr(value.garbage.fact, "memory", None), "space", "") != "shared"
            )
            self.freshness.write(ref, self.mask, value if undefined else None)
        else:
            self._stop_if_undefined(value)
        self._among_batches(ref, node, writes=True, differs=differs)

    def _note_if_unwritten(self, ref: Ref, node: ir.Node) -> None:
        """Such a read is harmless when its value is dropped, so the run goes on."""
        if self._device.unwritten_read is None and ref.memory is not None and ref.memory.space == "shared":
            lanes, earlier = self.freshness.unwritten(ref, self.mask)
            if lanes is not False and earlier is None:
                read = self.watcher.access_fault(facts.Uninitialised, ref, node, False, lanes)
                self._device.unwritten_read = self._halt_for(read)

    def _among_batches(self, ref: Ref, node: ir.Node, *, writes: bool, differs: bool) -> None:
        device, memory, threads = self._device, ref.memory, self.threads
        if self.fenced or self.watcher.epochs[2]:
            device.ledgers = None
        if device.ledgers is None or memory not in device.bytes or not (writes or memory in device.ledgers):
            return
        assert memory is not None
        if memory not in device.ledgers:
            grain = min((extent(part) for _, part in scalars(ref.type)), default=1)
            device.ledgers[memory] = Ledger(memory.size or 0, min(grain, memory.type.alignment))
        lanes = threads.lanes if self.mask is True else threads.lanes[self.mask]
        offsets, blocks = threads.spread(ref.data)[lanes], device.blocks_done + threads.block_of[lanes]
        if clash := device.ledgers[memory].enter(offsets, blocks, device.blocks_done, writes, differs):
            at, block, verb = clash
            x, y, _ = threads.grid
            who = wording.thread(threads.thread(int(lanes[at])), self.facts)
            place = wording.element(memory, int(offsets[at]), ref.type)
            other = wording.triple((block % x, block // x % y, block // (x * y)))
            action = "writes" if writes else "reads"
            raise Halt("race", node, wording.sentence(f"{who} {action} {place}, which block {other} {verb}"))

    def atomic(
        self,
        operation: str,
        ref: Ref,
        operands: list[Value],
        node: ir.Node,
        scope: Any,
        order: Any = "relaxed",
    ) -> Value:
        unknown = super().atomic(operation, ref, operands, node, scope, order)
        if self.quiet or self.mask is False:
            return unknown
        data, offsets = self._place(ref, node)
        assert ref.memory is not None
        for operand in operands:
            self._stop_if_undefined(operand)
        old = apply_atomic(
            operation, data, offsets, ref.type, operands, self.threads, self.mask, ref.memory.space
        )
        if old is None:
            self._lacks(unknown_from(ref.type, *operands), node, "the operand")
        if operation in ("CAS", "Exch") and self.mask is not True and ref.type.size in (2, 4, 8):
            same = self.threads.spread(old.data == gather(data, offsets, ref.type, 0).data)[self.mask].all()
            self._fruitless_swaps = self._fruitless_swaps + 1 if same else 0
            if self._fruitless_swaps > _MOST_FRUITLESS_SWAPS:
                self._refuse(node, "threads that wait for each other's lock")
        return old

    def grid_barrier(self, node: ir.Node) -> None:
        if len(self.threads.blocks) < np.prod(self.threads.grid):
            self._refuse(node, "a grid-wide sync among this many threads")
        super().grid_barrier(node)

    def print(self, given: list[Value], node: ir.Node) -> None:
        if self.quiet:
            return
        if not given or not isinstance(form := given[0].origin, ir.String):
            self._refuse(node, "a `printf` whose format is not a literal")
        for argument in given[1:]:
            self._stop_if_undefined(argument)
        lines, room = [], _MOST_OUTPUT - len(self._device.output)
        try:
            for lane in np.flatnonzero(self.threads.spread(self.mask)).tolist():
                if room > 0:
                    lines.append(printed(form.value, given[1:], lane))
                    room -= len(lines[-1])
        except Unmodelled as error:
            self._lacks(error.value, node, "a value printed")
        except ValueError as error:
            self._refuse(node, str(error))
        self._device.output += "".join(lines)
