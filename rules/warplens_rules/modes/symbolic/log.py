"""Writes the symbolic thread's events. It is the `Lanes` that primitives see."""

from __future__ import annotations

from typing import Any, NoReturn

from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.machine import Machine
from warplens_rules.library.lanes import Lanes, NoLanes
from warplens_rules.model.ir import Node
from warplens_rules.model.types import VOLATILE, extent
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.values import events
from warplens_rules.values.events import COPIES, THREADS, AccessKind, MemoryOrder, Reach
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import VARYING
from warplens_rules.values.value import Ref, Value, term_of


class Log(Lanes):
    def __init__(self, m: Machine, summary: Summary, end: Target) -> None:
        super().__init__(m, end, lambda event: summary.events.append(event) if event.guard else None)
        self.stored: set[Memory] = set()

    def unknown_order(self, node: Node, reason: str, among: Reach = Reach.GRID) -> None:
        self.gap(node, reason, among, unfollowed=True)

    def _no_lanes(self, *given: Any, **named: Any) -> NoReturn:
        raise NoLanes

    threads = property(_no_lanes)
    mask_fault = absent_source = _no_lanes

    def access(self, ref: Ref, node: Node, kind: AccessKind, *more: Any, agent: object = THREADS) -> bool:
        offset = term_of(self.m.known(ref.address()))
        if ref.memory is None or ref.memory.space == "proxy":
            self.gap(node, "an address is not known")
            return False
        if kind != "read":
            self.stored.add(ref.memory)
        event = self.write(events.Access, node, kind, ref, offset, extent(ref.type), *more, agent=agent)
        if ref.cv & VOLATILE and kind != "atomic":
            event.order = "volatile"
        return True

    def atomic(
        self,
        name: str,
        ref: Ref,
        operands: list[Value],
        node: Node,
        scope: Reach,
        order: MemoryOrder = "relaxed",
    ) -> Value:
        self.access(ref, node, "atomic", operands[-1] if operands else None, scope, order, name)
        return Value(ref.type, None, VARYING)

    def issue_copy(self, target: Ref, node: Node) -> None:
        self.write(events.Issue, node, COPIES)
        self.access(target, node, "write", agent=COPIES)

    def wait_for_copies(self, node: Node, newest_kept: int | None) -> None:
        if newest_kept is None:
            self.gap(node, "it is not known how many copies are waited for")
        else:
            super().wait_for_copies(node, newest_kept)
