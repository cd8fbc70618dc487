"""Writes the symbolic thread's events. It is the `Lanes` that primitives see."""

from __future__ import annotations

from typing import Any, NoReturn

from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.machine import Machine
from warplens_rules.library.lanes import NoLanes
from warplens_rules.model.ir import Node
from warplens_rules.model.types import VOLATILE, extent
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.values import events
from warplens_rules.values.events import COPIES, THREADS, AccessKind, MemoryOrder, Reach
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import VARYING
from warplens_rules.values.value import Ref, Value, term_of


class Log:
    diverged = None

    def __init__(self, m: Machine, summary: Summary, end: Target) -> None:
        self._m, self._summary, self._end = m, summary, end
        self.stored: set[Memory] = set()

    def _write(self, kind: type[events.Event], node: Node, *fields: Any, agent: object = THREADS) -> Any:
        event = kind(self._m.site(node), agent, self._m.mask, (), *fields)
        if not self._m.quiet and self._m.mask is not False:
            self._summary.events.append(event)
        return event

    def gap(self, node: Node, what: str, among: Reach = Reach.THREAD) -> None:
        self._write(events.Gap, node, what, among)

    def unknown_order(self, node: Node, what: str, among: Reach = Reach.GRID) -> None:
        self.gap(node, what, among)

    def approximate(self, node: Node, what: str, only_computes: bool = False) -> None:
        """An unknown value stands for the right one too, but nothing does for an access."""
        if not only_computes:
            self.gap(node, f"{what} is modelled only in part")

    # Meeting

    def _meet(self, node: Node, scope: Reach, named: Any = None) -> None:
        self._write(events.Wait, node, self._write(events.Arrive, node, scope, named))

    def block_barrier(self, node: Node) -> None:
        self._meet(node, Reach.BLOCK)

    def grid_barrier(self, node: Node) -> None:
        self._meet(node, Reach.GRID)

    def warp_barrier(self, node: Node, named: Any = None) -> None:
        self._meet(node, Reach.WARP, named)

    def warp_exchange(self, node: Node, named: Any = None) -> None:
        self._write(events.Arrive, node, Reach.WARP, named)

    def tile_barrier(self, node: Node, size: int) -> None:
        self.gap(node, "a tile of several warps meets", Reach.BLOCK)

    def _no_lanes(self, *given: Any) -> NoReturn:
        raise NoLanes

    threads = property(_no_lanes)
    mask_fault = absent_source = _no_lanes

    # Memory

    def access(self, ref: Ref, node: Node, kind: AccessKind, *more: Any, agent: object = THREADS) -> bool:
        offset = term_of(self._m.known(ref.address()))
        if ref.memory is None or ref.memory.space == "proxy":
            self.gap(node, "an address is not known")
            return False
        if kind != "read":
            self.stored.add(ref.memory)
        event = self._write(events.Access, node, kind, ref, offset, extent(ref.type), *more, agent=agent)
        if ref.cv & VOLATILE and kind != "atomic":
            event.order = "volatile"
        return True

    def atomic(
        self,
        operation: str,
        ref: Ref,
        operands: list[Value],
        node: Node,
        scope: Reach,
        order: MemoryOrder = "relaxed",
    ) -> Value:
        self.access(ref, node, "atomic", operands[-1] if operands else None, scope, order, operation)
        return Value(ref.type, None, VARYING)

    def fence(self, node: Node, scope: Reach) -> None:
        self._write(events.Fence, node, scope)

    def issue_copy(self, target: Ref, node: Node) -> None:
        self._write(events.Issue, node, COPIES)
        self.access(target, node, "write", agent=COPIES)

    def commit_copies(self, node: Node) -> None:
        self._write(events.Complete, node, agent=COPIES)

    def wait_for_copies(self, node: Node, newest_kept: int | None) -> None:
        if newest_kept is None:
            self.gap(node, "it is not known how many copies are waited for")
        else:
            self._write(events.Wait, node, COPIES, newest_kept)

    def unknown_write(self, node: Node) -> None:
        self.gap(node, "an address is not known")

    # The rest

    def clamped(self, value: Value, node: Node) -> None:
        """Its term tells whether it can wrap around."""

    def require_block(self, shape: Any) -> None:
        """It guesses no shape."""

    def print(self, given: list[Value], node: Node) -> None:
        """Printing orders nothing."""

    def end_threads(self) -> None:
        self._m.leave(self._end)
