"""Checks that a block whose shared memory another reaches into is sure to be running."""

from __future__ import annotations

from warplens_rules.judge.facts import KernelRun, RemoteAccess, witnessed
from warplens_rules.judge.order import NEVER, Order
from warplens_rules.values.events import Access
from warplens_rules.values.value import both, first_lane


class Clusters:
    def __init__(self, order: Order, run: KernelRun) -> None:
        self._order, self._run = order, run
        self._last: tuple[Access, RemoteAccess] | None = None

    def access(self, access: Access) -> None:
        order, threads = self._order, self._order.threads
        lanes = both(access.guard, access.homes != threads.block_of)
        if lanes is False:
            return
        seen = witnessed(threads, access.site, access.address, access.kind != "read", first_lane(lanes))
        self._last = access, RemoteAccess(*seen, "ended")
        if not order.last_edge and not access.epochs[2] and self._is_known():
            self._run.report(RemoteAccess(*seen, "unstarted"))

    def finish(self) -> None:
        if self._last is None or not self._is_known():
            return
        access, fault = self._last
        if self._order.last_edge < access.serial and access.epochs[2] == self._order.epochs[2]:
            self._run.report(fault)

    def _is_known(self) -> bool:
        """Blocks may also tell each other by flags."""
        return self._order.lost_at == NEVER and not self._order.last_wait and not self._run.stopped
