"""Tells the accesses that are meant to meet others from those that race, by what becomes of their values."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from warplens_rules.model.ir import Node
from warplens_rules.semantics.nesting import contains
from warplens_rules.values.events import Access, Site
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Array, both

# A plain read beside one of these sees a part of a sum.
_COUNTING = ("Add", "Sub", "Inc", "Dec")
_LOOK_BACK = 16


class Purposes:
    """It lasts for a whole launch."""

    def __init__(self) -> None:
        # The atomic and `volatile` reads whose values decide whether a loop goes on, and any branch.
        self.polls: set[Site] = set()
        self._tests: set[Site] = set()
        # The plain reads that an atomic follows, which is then what decides.
        self._peeks: set[Site] = set()
        self._just_read: deque[Access] = deque(maxlen=_LOOK_BACK)

    def access(self, access: Access, earlier: Sequence[Access]) -> None:
        """Takes an atomic or `volatile` access, and those to its memory so far."""
        if access.stores or access.operation == "Store":
            return
        self._just_read.append(access)
        if access.kind == "atomic" and access.operation not in _COUNTING:
            reads = (each for each in earlier[-_LOOK_BACK:] if each.kind == "read")
            self._peeks.update(each.site for each in reads if both(each.guard, access.guard) is not False)

    def decide(self, branch: Node, repeats: bool) -> None:
        """The branch hangs on the last read, on others of that place, and on those that stand in it."""
        for read in self._just_read:
            last = self._just_read[-1]
            is_alike = read.address.memory is last.address.memory and np.array_equal(
                read.offsets, last.offsets
            )
            places = (read.site.node, *read.site.calls)
            if is_alike or any(x.at.chunk is branch.at.chunk and contains(branch, x) for x in places):
                (self.polls if repeats else self._tests).add(read.site)
        self._just_read.clear()

    def are_meant(self, one: Access, other: Access) -> bool:
        """Whether they may meet in any order: atomics, a poll and its flag, a look before an atomic."""
        for read, rival in ((one, other), (other, one)):
            is_peek = read.kind == "read" and read.site in self._peeks
            if is_peek and rival.kind == "atomic" and rival.operation not in _COUNTING:
                return True
            is_poll = read.site in self.polls or read.operation == "Load"
            if is_poll and not read.stores and "plain" not in (read.order, rival.order):
                return True
        return bool(one.operation and other.operation)

    def is_flag(self, one: Access, other: Access, threads: Threads) -> bool:
        """Whether one only looks whether the other has happened yet, as at a flag that says to stop."""
        return "plain" not in (one.order, other.order) and any(
            read.site in self._tests
            and not read.stores
            and read.operation not in _COUNTING
            and (rival.kind == "atomic" or _is_one_place_a_block(read, threads))
            for read, rival in ((one, other), (other, one))
        )


def _is_one_place_a_block(access: Access, threads: Threads) -> bool:
    if access.offsets.__class__ is not Array:
        return True
    lanes = np.flatnonzero(threads.spread(access.guard))
    moves = np.diff(access.offsets[lanes]) != 0
    return not (moves & (np.diff(threads.block_of[lanes]) == 0)).any()
