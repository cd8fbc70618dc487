"""A program's allocations, and what one launch does to them."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.model import ir
from warplens_rules.model.types import VOID
from warplens_rules.modes.exact.lanes import ExactLanes
from warplens_rules.modes.exact.stops import Halt
from warplens_rules.values.events import Access
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.value import Array

_LANES_LIKE_AN_ACCESS = 2000


class Allocation(Buffer):
    """`data` is a uint8 array at the address `base`. A launch's parameters lend it a name and a type."""

    def __init__(self, base: int, data: Any) -> None:
        super().__init__("", "global", data.size, VOID, None)
        self.base, self.data = base, data
        # Which bytes have been written; None once all have.
        self.is_set: Any = np.zeros(data.size, bool) if data.size else None
        # Whether the host can read and write it with no call.
        self.is_on_host = False
        self._changes = 0

    @property
    def state(self) -> int:
        """Differs whenever the contents do."""
        return zlib.crc32(self.data) if self.is_on_host else self._changes

    def note_change(self) -> None:
        self._changes += 1
        if self.is_set is not None and self.is_set.all():
            self.is_set = None


class Touch(NamedTuple):
    """The bytes from `start` to `end` that some work reads or writes: all, or those that `marks` marks."""

    allocation: Allocation
    writes: bool
    start: int
    end: int
    marks: Any = None

    def first_in(self, other: Touch) -> int | None:
        """The offset of the first byte that both have."""
        start, end = max(self.start, other.start), min(self.end, other.end)
        if self.allocation is not other.allocation or start >= end:
            return None
        common = np.ones(1, bool)
        for each in (self, other):
            if each.marks is not None:
                common = common & each.marks[start - each.start : end - each.start]
        return start + int(common.argmax()) if common.any() else None


class Footprint:
    """Watches one try of a launch. If it `tracks`, it marks every byte, to be held against other streams.

    What has no line of the user's stands at `library`.
    """

    def __init__(self, tracks: bool, library: ir.Node | None, on_batch: Callable[[bool], None]) -> None:
        self._tracks, self._library, self._on_batch = tracks, library, on_batch
        # Accesses times lanes, and the shared memory that they went to.
        self.work = 0
        self.shared: list[Memory] = []
        self._forget()

    def _forget(self) -> None:
        # Each with its marks, where those are kept.
        self.reads: dict[Allocation, Any] = {}
        self.writes: dict[Allocation, Any] = {}
        # Those with atomic or volatile accesses, which are meant to be shared while the launch runs.
        self.signals: set[Allocation] = set()
        self.unset_read: Halt | None = None
        self.uses_other_memory = False

    def begin_batch(self) -> None:
        self._on_batch(True)

    def start_again(self) -> None:
        self._forget()
        self._on_batch(False)

    def access(self, access: Access, lanes: ExactLanes) -> None:
        memory, self.shared = access.address.memory, lanes.run.shared
        self.work += lanes.threads.count + _LANES_LIKE_AN_ACCESS
        if not isinstance(memory, Allocation):
            self.uses_other_memory |= memory is not None and memory.space != "shared"
            return
        if access.order != "plain":
            self.signals.add(memory)
        if access.offsets is None:
            return
        is_tracked = self._tracks or memory.is_on_host
        if not access.stores:
            _mark(self.reads, memory, access, is_tracked)
            if memory.is_set is not None and self.unset_read is None:
                self._mind_unset(memory, access, lanes)
        if access.kind != "read":
            _mark(self.writes, memory, access, is_tracked or memory.is_set is not None)

    def _mind_unset(self, memory: Allocation, access: Access, lanes: ExactLanes) -> None:
        """A wide load may take in padding, so only one that finds nothing at either end counts."""
        if access.site.node is self._library and (memory in self.writes or memory.is_set.any()):
            # Libraries move their scratch memory about before they have filled it.
            return
        offsets, written = lanes.threads.spread(access.offsets), self.writes.get(memory)
        unset = lanes.threads.spread(access.guard)
        for marks in (memory.is_set,) if written is None else (memory.is_set, written):
            for end in (0, access.size - 1):
                if not (unset := unset & ~marks.take(offsets + end, mode="clip")).any():
                    return
        ref: Any = access.address
        self.unset_read = lanes.stops.halt_for(lanes.unset(ref, access.site.node, unset))

    def touches(self, changed: list[Allocation]) -> Iterator[Touch]:
        """Nothing is claimed of a launch that may signal to the host."""
        if any(memory.is_on_host for memory in self.signals):
            return
        for writes, marked in ((False, self.reads), (True, {x: self.writes.get(x) for x in changed})):
            for memory, marks in marked.items():
                if marks is not None and (self._tracks or memory.is_on_host) and memory not in self.signals:
                    start, end = int(marks.argmax()), marks.size - int(marks[::-1].argmax())
                    yield Touch(
                        memory, writes, start, end, None if marks[start:end].all() else marks[start:end]
                    )


def _mark(marked: dict[Allocation, Any], memory: Allocation, access: Access, keeps_marks: bool) -> None:
    if not keeps_marks:
        marked[memory] = None
        return
    if memory not in marked:
        marked[memory] = np.zeros(memory.data.size, bool)
    marks, offsets, size = marked[memory], access.offsets, access.size
    if offsets.__class__ is not Array:
        marks[offsets : offsets + size] = True
        return
    offsets = offsets if access.guard is True else offsets[access.guard]
    aligned = int(np.bitwise_or.reduce(offsets)) | size | 8
    grain = aligned & -aligned
    words, first = marks[: marks.size & -grain].view(f"u{grain}"), offsets // grain
    for step in range(size // grain):
        words[first + step] = int.from_bytes(b"\1" * grain)
