"""Bulk copies and `wgmma` read through the async proxy, which sees a plain store only after a fence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from warplens_rules.judge.order import Order
from warplens_rules.judge.pipelines.footprints import may_overlap, meeting
from warplens_rules.values.events import Access, Site
from warplens_rules.values.memory import Memory
from warplens_rules.values.transfers import ProxyFence
from warplens_rules.values.value import Mask, both, without


class Proxies:
    def __init__(self, order: Order, accesses: Mapping[Memory, Sequence[Access]]) -> None:
        self._order, self._threads, self._accesses = order, order.threads, accesses
        self._fences: list[ProxyFence] = []
        # For each fence, when threads last met before it, at a barrier of any kind.
        self._met_before: dict[ProxyFence, int] = {}
        # For each memory: the last access that was looked at, and the stores that still lack a fence.
        self._stores: dict[Memory, tuple[int, list[tuple[Access, Mask]]]] = {}
        self._trusted_until = 0
        # The writes of copies, which need no fence.
        self.copied: set[Site] = set()

    def fence(self, fence: ProxyFence) -> None:
        self._fences.append(fence)
        self._met_before[fence] = self._order.last_meeting

    def trust(self, serial: int) -> None:
        """Code that was not followed may have had a fence."""
        self._trusted_until = serial

    def _unfenced(self, store: Access, lanes: Mask) -> Mask:
        """The fence may stand on either side of the barrier that leads from the store to the read."""
        for fence in reversed(self._fences):
            if fence.serial < store.serial or lanes is False:
                break
            widen = self._threads.whole_blocks if self._met_before[fence] > store.serial else None
            lanes = without(lanes, both(True, widen(fence.guard)) if widen else fence.guard)
        return lanes if store.serial > self._trusted_until else False

    def unseen_store(self, read: Access) -> tuple[Access, int, int, int] | None:
        """A store that the read may miss, the two lanes, and the offset."""
        memory: Any = read.address.memory
        looked_at, stores = self._stores.get(memory, (0, []))
        for access in reversed(self._accesses.get(memory, ())):
            if access.serial <= looked_at:
                break
            if access.kind != "read" and access.site not in self.copied and not access.doubts:
                stores.append((access, access.guard))
        left = ((store, self._unfenced(store, lanes)) for store, lanes in stores)
        stores = [(store, lanes) for store, lanes in left if lanes is not False]
        self._stores[memory] = read.serial, stores
        for store, lanes in stores:
            if may_overlap(store, read) and (met := meeting(self._threads, store, lanes, read, read.guard)):
                return store, *met
        return None
