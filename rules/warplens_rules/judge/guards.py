"""Follows the comparisons of an index with a bound, and the accesses of the threads that pass them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from warplens_rules.interpret.flow import Flow
from warplens_rules.judge import facts
from warplens_rules.model import ir
from warplens_rules.model.types import extent, innermost
from warplens_rules.values.events import Access
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import POSITION
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Array, Mask, Value, at_lane, both, first_lane


class Guards:
    def __init__(
        self, flow: Flow, threads: Threads, run: facts.KernelRun, accesses: Mapping[Memory, Sequence[Access]]
    ) -> None:
        self.flow, self.threads, self.run, self._accesses = flow, threads, run, accesses
        # For each guard, the index that it last compared and the lanes that it admitted.
        self._admitted: dict[facts.Guard, tuple[Value, Mask]] = {}
        # For an inclusive guard, a later one that keeps the same index from the same bound.
        self._stricter: dict[facts.Guard, list[facts.Guard]] = {}

    def compared(self, node: ir.Node, index: Value, bound: Value, inclusive: bool, passes: Any) -> None:
        mask, site = self.flow.mask, self.flow.site(node)
        active: Any = index.data[mask] if index.data.__class__ is Array and mask is not True else index.data
        low, high = (
            (int(active.min()), int(active.max())) if isinstance(active, Array) else (int(active),) * 2
        )
        guard = self.run.guards.get(site)
        if guard is None or guard.bound != bound.data:
            guard = facts.Guard(site, bound.data, inclusive, index.taint, bound.taint, low, high)
            self._admitted.pop(self.run.guards.get(site), None)  # type: ignore[arg-type]
            self.run.guards[site] = guard
        guard.lowest, guard.highest = min(low, guard.lowest), max(high, guard.highest)
        guard.rejects = guard.rejects or high >= guard.limit
        self._admitted[guard] = (index, both(mask, passes))
        for other, (tested, _) in () if inclusive else self._admitted.items():
            if other.inclusive and other.bound == guard.bound and tested.data is index.data:
                self._stricter[other] = [guard]
        if inclusive and not guard.accesses and index.data.__class__ is Array:
            self._note_earlier_load(guard, index.data)

    def _note_earlier_load(self, guard: facts.Guard, index: Any) -> None:
        """In `v = a[i]; sum += i < n ? v : 0` the guard comes after the load that it is about."""
        for memory, accesses in self._accesses.items():
            load = accesses[-1] if accesses and isinstance(memory, Buffer) else None
            if load is None or load.kind != "read" or load.offsets.__class__ is not Array:
                continue
            mask = both(self.flow.mask, load.guard)
            if _holds_element(load.address, index, mask):
                edge = both(mask, index == guard.bound)
                details = facts.witnessed(
                    self.threads, load.site, load.address, False, first_lane(mask if edge is False else edge)
                )
                guard.accesses[load.site] = facts.UnderGuard(
                    load.site, *details[1:], True, edge is not False, selected=True, in_row=True
                )

    def passed(self, ref: Value, guards: Iterable[facts.Guard] | None = None) -> list[facts.Guard]:
        """The guards on this address that every active lane has passed."""
        mask = self.flow.mask
        return [
            guard
            for guard in (self._admitted if guards is None else guards)
            if guard.index_taint & POSITION & ref.taint
            and guard in self._admitted
            and (admitted := self._admitted[guard][1]) is not False
            if admitted is True or admitted is mask or (mask is not True and both(mask, admitted) is mask)
        ]

    def access(self, access: Access) -> None:
        if not self._admitted:
            return
        ref, site = access.address, access.site
        assert ref.memory is not None
        first = isinstance(ref.memory, Buffer) and (site, access.kind == "read") not in self.run.patterns
        pending = [g for g in self._admitted if g.inclusive or (first and ref.memory not in g.covers)]
        for guard in self.passed(ref, pending):
            if ref.data is not None and not self.flow.doubts:
                guard.covers.add(ref.memory)
            if not guard.inclusive or self.passed(ref, self._stricter.get(guard, ())):
                continue
            if not (site in guard.accesses and guard.accesses[site].at_bound):
                index, mask = self._admitted[guard][0].data, self.flow.mask
                edge = both(mask, index == guard.bound)
                direct = _holds_element(ref, index, mask)
                lane = first_lane(mask if edge is False else edge)
                in_row = direct or _holds_element_at(ref, index, lane)
                details = facts.witnessed(self.threads, site, ref, access.kind != "read", lane)
                guard.accesses[site] = facts.UnderGuard(*details, direct, edge is not False, in_row=in_row)

    def read_unwritten(self, node: ir.Node, lanes: Mask) -> None:
        """Blames an inclusive guard if these are just the lanes at its bound."""
        site = self.flow.site(node)
        for guard, (index, _) in self._admitted.items():
            if site in guard.accesses and both(lanes, index.data != guard.bound) is False:
                guard.accesses[site].unwritten = guard.accesses[site].at_bound


def _holds_element_at(ref: Value, index: Any, lane: int) -> bool:
    """Whether that lane accesses element `index` of the memory, alone or as part of a vector."""
    if ref.data is None or ref.memory is None:
        return False
    size = extent(ref.type)
    steps = (size, min(innermost(ref.memory.type).size or size, size))
    return any(0 <= at_lane(index, lane) * step - at_lane(ref.data, lane) < size for step in steps)


def _holds_element(ref: Value, index: Any, mask: Mask) -> bool:
    """Whether each lane accesses element `index`, alone or as part of a vector."""
    if ref.data is None or mask is False:
        return False
    if mask is not True and np.count_nonzero(mask) == 1:
        # One lane fits some size of element by chance.
        return _holds_element_at(ref, index, first_lane(mask))
    size = extent(ref.type)
    inside = (index * step - ref.data for step in (1, 2, 4, 8, 16) if step <= size)
    return any(both(mask, (within < 0) | (within >= size)) is False for within in inside)
