"""The sampled mode with real values in memory, which is how a witness is confirmed.

Unlike the exact mode it goes on past a fault and past what it does not know, and needs no buffer's length.
It follows what becomes of the data that was made up, since that decides what a fault is worth.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.interpret.loops import Pace, Progress
from warplens_rules.judge.facts import KernelRun
from warplens_rules.model import ir
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import BOOL, DOUBLE, LONG, FloatType, IntType, Type, extent
from warplens_rules.modes.data import Data, bit_of, buffers_in, made_up_float
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampled.lanes import SampledLanes
from warplens_rules.modes.sampled.machine import SampledMachine
from warplens_rules.modes.sampled.pacing import LoopMark
from warplens_rules.modes.sampled.stores import Stores
from warplens_rules.semantics.layout import scalars
from warplens_rules.values import taint as taints
from warplens_rules.values.conversions import as_int64, convert, from_bits, to_bits
from warplens_rules.values.events import THREADS, Access
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import BOUND, LOADED, MADE_UP, MATCH, POSITION, THRESHOLD
from warplens_rules.values.threads import GROUP_STRIDE, Thread, Threads
from warplens_rules.values.value import Array, Value, lanes_value, number

_MOST_PARTS, _MOST_LOADS_KEPT = 16, 12
# For this many operations, a thorough replay skips no round of a short loop.
_PATIENT_FOR = 6_000
_FOLDS = ("%", "&", ">>", "/")
_FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


class Load(NamedTuple):
    """Of made-up data, with an entry for each lane."""

    active: Any
    offsets: Any
    value: Value


@dataclass
class DataFlow:
    """What became of the made-up data. The numbers that stand for several buffers are taints."""

    blocks: list[Shape]
    loads: dict[int, list[Load]] = field(default_factory=lambda: defaultdict(list))
    # The tests of a buffer's values against constants.
    tests: dict[int, dict[tuple[str, float], None]] = field(default_factory=lambda: defaultdict(dict))
    # Those that reached a condition, that bounded a loop or an index, that reached any address, and that
    # reached an address in memory that the kernel writes.
    decided: int = 0
    bounded: int = 0
    addressed: int = 0
    indexed: int = 0


@dataclass(eq=False)
class Replayed(KernelRun):
    flow: DataFlow = field(default_factory=lambda: DataFlow([]))
    located: set[ir.Node] = field(default_factory=set)

    @property
    def passed(self) -> set[ir.Node]:
        """The places that it got through with no gap."""
        return {*self.located, *self.branches, *self.barriers} - {gap.site.node for gap in self.gaps.values()}

    def lane_of(self, thread: Thread) -> int:
        (x, y, z), (width, height, depth) = thread.position, self.block
        return ((self.flow.blocks.index(thread.block) * depth + z) * height + y) * width + x


class ReplayLanes(SampledLanes):
    def __init__(self, m: SampledMachine, launch: Launch, threads: Threads) -> None:
        super().__init__(m, launch, threads)
        self.data = launch.data or Data()
        self.flow = DataFlow(list(threads.blocks))
        self.stores: dict[Memory, Stores] = defaultdict(Stores)

    def _may_change(self, memory: Memory) -> bool:
        return not isinstance(memory, Buffer) or memory.index in self.data.written

    def forget_changes(self) -> None:
        for memory in filter(self._may_change, (*self.launch.buffers, *self.stores)):
            self.stores[memory].forget()

    def _places(self, access: Access) -> tuple[Any, Any]:
        """The lanes that take part, and the key of each one's first byte."""
        threads, memory, taint = self.threads, access.address.memory, access.address.taint & MADE_UP
        assert memory is not None
        self.flow.addressed |= taint
        self.flow.indexed |= taint * self._may_change(memory)
        if access.offsets is None:
            return None, None
        active, keys = threads.spread(access.guard), threads.spread(access.offsets)
        return active, (keys + threads.block_of * GROUP_STRIDE if memory.space == "shared" else keys)[active]

    def contents(self, access: Access) -> Value:
        unknown, ref, (active, keys) = super().contents(access), access.address, self._places(access)
        memory: Any = ref.memory
        is_plain = access.order == "plain" or memory.space == "shared"
        if (
            keys is None
            or access.homes is not None
            or not is_plain
            or unknown.data is not None
            or unknown.memory is not None
        ):
            return unknown
        # Blocks that are not run may have stored to it before they met the others.
        has_met = access.epochs[-1] or self.run.path & taints.SIGNALLED
        if has_met and memory.space != "shared" and self._may_change(memory):
            return unknown
        found = {at: self._scalar(access, active, keys + at, at, part) for at, part in _parts(ref.type)}
        if not ref.type.is_aggregate:
            return found.get(0) or unknown
        whole = Value(ref.type, {at: item for at, item in found.items() if item}, ref.taint)
        whole.fill = unknown
        return whole if whole.data else unknown

    def _scalar(self, access: Access, active: Any, keys: Any, at: int, type_: Type) -> Value | None:
        ref, size = access.address, extent(type_)
        memory: Any = ref.memory
        stores = self.stores[memory]
        if not isinstance(type_, IntType | FloatType) or (stored := stores.read(keys, size)) is None:
            return None
        bits, present = stored
        taint = ref.taint | stores.taint if present.any() else 0
        if not present.all():
            first = self._at_launch(access, active, at, type_) if stores.is_whole else None
            if first is None:
                return None
            bits, taint = np.where(present, bits, first[0]), taint | first[1]
        spread = np.full(self.threads.count, bits[0])
        spread[active] = bits
        is_one = bool((bits == bits[0]).all())
        return from_bits(int(bits[0]) if is_one else spread, type_, taint | LOADED)

    def _at_launch(self, access: Access, active: Any, at: int, type_: Type) -> tuple[Any, int] | None:
        """The bits of the active lanes, and their taint."""
        ref, size = access.address, extent(type_)
        buffer, offsets = ref.memory, self.threads.spread(access.offsets) + at
        is_constant = buffer is not None and buffer.space == "constant" and not ref.taint & POSITION
        if self.data.is_thorough and is_constant and isinstance(type_, FloatType):
            made = made_up_float(type_, int(offsets[active][0]) // size)
            return None if (bits := to_bits(made)) is None else (as_int64(bits), made.taint)
        if not isinstance(buffer, Buffer) or buffer.filled == 0 or buffer.slots:
            return None
        own = offsets[active]
        is_inside = (buffer.size or 0) >= own.max() + size
        if buffer.contents and is_inside and (bits := buffer.contents.bits(own, size)) is not None:
            return bits, ref.taint
        if buffer.symbol or (buffer.contents and len(buffer.contents.bytes) and buffer.contents.known.all()):
            return None
        numbers = self.data.numbers(buffer.index, offsets, size)
        is_whole = numbers.dtype.kind == "i"
        value = convert(lanes_value(LONG, numbers, 0) if is_whole else Value(DOUBLE, numbers), type_)
        if (bits := to_bits(value)) is None:
            return None
        if len(loads := self.flow.loads[buffer.index]) < _MOST_LOADS_KEPT:
            loads.append(Load(active, offsets, value))
        taint = ref.taint & POSITION | bit_of(buffer.index) | self._spread_of(active, own)
        is_byte = size == 1 and type_ is not BOOL
        return self.threads.spread(as_int64(bits))[active], taint | taints.BINNED * is_byte

    def _spread_of(self, active: Any, offsets: Any) -> int:
        moves = offsets[1:] != offsets[:-1]
        warps, blocks = (each[active] for each in (self.threads.warp_of, self.threads.block_of))
        other_warp, other_block = warps[1:] != warps[:-1], blocks[1:] != blocks[:-1]
        kinds = (~other_warp, other_warp & ~other_block, other_block)
        bits = (taints.IN_WARP, taints.IN_BLOCK, taints.IN_GRID)
        return sum(bit for bit, kind in zip(bits, kinds, strict=True) if (moves & kind).any())

    def keep(self, access: Access, value: Value) -> None:
        super().keep(access, value)
        ref, (active, keys) = access.address, self._places(access)
        assert ref.memory is not None
        stores, parts = self.stores[ref.memory], _parts(ref.type)
        if keys is None or not parts or access.agent is not THREADS or access.homes is not None:
            stores.forget()
            return
        pieces = value.data if value.data.__class__ is dict else {0: value}
        exact = {}
        for at, part in parts:
            piece = pieces.get(at)
            is_known = piece is not None and piece.type.size == part.size and not piece.garbage
            bits = as_int64(to_bits(piece)) if piece and is_known else None
            exact[at] = Value(LONG, bits)
            own = None if bits is None or access.doubts else self.threads.spread(bits)[active]
            stores.write(keys + at, own, extent(part))
            stores.taint |= (piece.taint | ref.taint) & taints.NOT_FROM_SOURCE if piece else 0
        if all(each.data is not None for each in exact.values()):
            # Two stores race if their bits differ, wherever those came from.
            access.value = Value(ref.type, exact) if ref.type.is_aggregate else exact[0]

    def apply(self, atomic: Access, operands: list[Value]) -> Value:
        assert atomic.address.memory is not None
        self.flow.addressed |= atomic.address.taint & MADE_UP
        self.stores[atomic.address.memory].forget()
        return super().apply(atomic, operands)


def _parts(type_: Type) -> list[tuple[int, Type]]:
    """Nothing for a type with too many, or of unknown size."""
    if type_.size is None:
        return []
    found = list(islice(scalars(type_), _MOST_PARTS + 1)) if type_.is_aggregate else [(0, type_)]
    return found if len(found) <= _MOST_PARTS else []


class ReplayMachine(SampledMachine):
    lanes: ReplayLanes
    lanes_type = ReplayLanes

    def execute(self) -> Replayed:
        return Replayed(**vars(super().execute()), flow=self.lanes.flow, located=self.judge.bounds.located)

    def decided_by(self, condition: Value, node: ir.Node) -> None:
        flow = self.lanes.flow
        if made_up := condition.taint & MADE_UP:
            flow.decided |= made_up
            if isinstance(node, ir.Loop):
                flow.bounded |= made_up
                condition.taint |= BOUND
            elif not condition.taint & (THRESHOLD | MATCH | BOUND):
                self._note_test(made_up, "==", 0)
                condition = condition.retyped(condition.type, MATCH)
        super().decided_by(condition, node)

    def compare(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        result = super().compare(symbol, left, right, node)
        if not result.taint & MADE_UP:
            return result
        if not left.taint & MADE_UP:
            symbol, left, right = _FLIPPED[symbol], right, left
        kind = MATCH if symbol in ("==", "!=") else THRESHOLD
        if kind == THRESHOLD and right.taint & POSITION and not right.taint & MADE_UP:
            kind = BOUND
            self.lanes.flow.bounded |= left.taint & MADE_UP
        elif not right.taint & MADE_UP and (constant := number(right)) is not None:
            self._note_test(left.taint, symbol, constant)
        return result.retyped(result.type, kind)

    def _note_test(self, taint: int, symbol: str, constant: float) -> None:
        for buffer in buffers_in(taint):
            self.lanes.flow.tests[buffer][symbol, constant] = None

    def arithmetic(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        result = super().arithmetic(symbol, left, right, node)
        if not result.taint & MADE_UP or result.data.__class__ not in (int, float, Array):
            return result
        if isinstance(result.type, FloatType):
            return result.retyped(result.type, taints.BINNED) if symbol in "*/" else result
        return result.retyped(result.type, taints.FOLDED) if symbol in _FOLDS else result

    def forget(self, memory: Memory, taint: int = taints.UNMODELLED) -> None:
        if memory.space != "local":
            self.lanes.stores[memory].forget()
        super().forget(memory, taint)

    def unmodelled(self, node: ir.Node, what: str) -> None:
        self.lanes.forget_changes()
        super().unmodelled(node, what)

    def pace(self, progress: Progress) -> Pace:
        pace = super().pace(progress)
        is_patient = self.lanes.data.is_thorough and self.ops < _PATIENT_FOR and progress.rounds < 8
        return Pace.SKIP_IF_MANY if pace is Pace.SKIP and is_patient else pace

    def skipped(self, mark: LoopMark) -> None:
        """Rounds that were left out may have stored what no round so far has."""
        super().skipped(mark)
        if self._left_out_events:
            self.lanes.forget_changes()
