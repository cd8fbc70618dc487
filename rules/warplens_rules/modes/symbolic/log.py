"""Writes the symbolic thread's events. It is the `Lanes` that primitives see."""

from __future__ import annotations

from collections import Counter
from typing import Any, NoReturn

from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.machine import Machine
from warplens_rules.library.lanes import Lanes, NoLanes
from warplens_rules.model.ir import Node
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import VOLATILE, IntType, Type, extent, innermost
from warplens_rules.modes.symbolic.loops import Loops
from warplens_rules.modes.symbolic.paths import narrowed
from warplens_rules.modes.symbolic.pointers import sides
from warplens_rules.modes.symbolic.summary import RANK, Summary, Tile
from warplens_rules.values import events
from warplens_rules.values.events import THREADS, AccessKind, MemoryOrder, Reach
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import EXCHANGED, VARYING
from warplens_rules.values.terms import ZERO, constant, term
from warplens_rules.values.threads import WARP
from warplens_rules.values.value import Ref, Value, number, ref_at, symbolic, term_of

_FULL = 0xFFFFFFFF


class Log(Lanes):
    is_alone = True

    def __init__(self, m: Machine, summary: Summary, loops: Loops, end: Target) -> None:
        super().__init__(m, end, self._append)
        self._summary, self._loops = summary, loops
        self._stores: Counter[Memory] = Counter()
        self._meetings = 0

    def _append(self, event: events.Event) -> None:
        if event.guard:
            self._summary.events.append(event)
            self._meetings += isinstance(event, events.Wait)

    def version(self, memory: Memory) -> str:
        """It changes wherever a thread may see other contents without a race."""
        return f"{memory.name} {self._stores[memory]}.{self._meetings}"

    def unknown_order(self, node: Node, reason: str, among: Reach = Reach.GRID) -> None:
        self.gap(node, reason, among, unfollowed=True)

    def _no_lanes(self, *given: Any, **named: Any) -> NoReturn:
        raise NoLanes

    threads = property(_no_lanes)
    mask_fault = absent_source = _no_lanes

    def expect_block(self, shape: Shape) -> None:
        self._summary.expected_block = shape

    # Meeting

    def warp_barrier(self, node: Node, named: Any = None) -> None:
        super().warp_barrier(node, Tile(WARP) if named == _FULL else named)

    def tile_barrier(self, node: Node, size: int) -> None:
        super().warp_barrier(node, Tile(size))

    def traded(self, node: Node, type_: Type, members: Value | int | Reach | None, *, agreed: bool) -> Value:
        key = ZERO if members is Reach.BLOCK else None
        if key is None:
            mask = number(members) if isinstance(members, Value) else None
            size = WARP if mask is not None and mask & _FULL == _FULL else members
            if isinstance(size, int):
                key = term("/", None, RANK, constant(size))
            self.warp_exchange(node, Tile(size) if isinstance(size, int) else mask)
        if not (agreed and key and self._summary.is_for_proofs) or type_.is_aggregate:
            return Value(type_, None, EXCHANGED)
        result = symbolic(type_, self._loops.common(type_, key))
        if members is not Reach.BLOCK and result.term and not self.m.quiet:
            self._summary.traded.add(result.term.label)
        return result

    # Memory

    def access(self, ref: Ref, node: Node, kind: AccessKind, *more: Any, agent: object = THREADS) -> bool:
        m = self.m
        offset, guard = term_of(m.known(ref.address())), m.mask
        if ref.memory is None or ref.memory.space == "proxy":
            self.gap(node, "an address is not known")
            return False
        for memory, tests in sides(ref.memory) if guard else ():
            for test in tests:
                m.mask = narrowed(m.mask, test)
            place = ref_at(ref, ref.type, ref.cv) if tests else ref
            place.memory = memory
            if memory is not None and kind != "read":
                self.stores_to(memory)
            if memory and (ref.type.size is None) != (innermost(memory.type).size is None):
                self._check_size(ref, memory, node)
            event = self.write(events.Access, node, kind, place, offset, extent(ref.type), *more, agent=agent)
            if ref.cv & VOLATILE and kind != "atomic":
                event.order = "volatile"
            m.mask = guard
        return True

    def _check_size(self, ref: Ref, memory: Memory, node: Node) -> None:
        if ref.type.size is None and self._summary.is_for_proofs:
            self.gap(node, f"the size of what is accessed in `{memory.name}` is not known")

    def stores_to(self, memory: Memory) -> None:
        self._summary.stored.add(memory)
        self._stores[memory] += 1

    def atomic(
        self,
        name: str,
        ref: Ref,
        operands: list[Value],
        node: Node,
        scope: Reach,
        order: MemoryOrder = "relaxed",
    ) -> Value:
        if ref.memory is not None and ref.memory.space == "local":
            self.m.forget(ref.memory)
        first, result = len(self._summary.events), Value(ref.type, None, VARYING)
        self.access(ref, node, "atomic", self.m.known(operands[-1]) if operands else None, scope, order, name)
        written = self._summary.events[first:]
        if (
            name == "Add"
            and isinstance(ref.type, IntType)
            and self._summary.is_for_proofs
            and len(written) == 1
        ):
            result.term = self._loops.unknown(ref.type)
            if isinstance(written[0], events.Access):
                self._summary.tickets[result.term] = written[0]
        return result
