"""The device's memory. It lies in one file, which the program reads and writes only when it is told to.

The program has nothing at a device address, so it faults when it follows one.
"""

from __future__ import annotations

import mmap
import os
import struct
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np

from warplens.worker.programs.errors import Code, Failed
from warplens.worker.programs.process import Process, Verb
from warplens_rules.analysis.programs.gpu import SimulatedGpu
from warplens_rules.analysis.programs.memory import Allocation

Kind = Literal["device", "managed", "pinned", "array", "variable", "registered"]

_ARENA_BYTES, _STAGING_BYTES = 1 << 40, 1 << 36
_FIRST_ADDRESS = 1 << 44
# The room after an allocation, so that an index which leaves it meets no other. The first ones get more.
_WIDE_GAP, _WIDE_GAPS, _GAP = 1 << 34, 1024, 1 << 24
_LAST_ADDRESS = 5 << 44


class Format(NamedTuple):
    """A `cudaChannelFormatDesc`."""

    x: int
    y: int
    z: int
    w: int
    kind: int

    @property
    def size(self) -> int:
        return sum(self[:4]) // 8


@dataclass(eq=False)
class Block:
    """An allocation as the runtime knows it. The frames are those of the calls that made and freed it."""

    allocation: Allocation
    kind: Kind
    offset: int
    size: int
    made: Sequence[int]
    freed: Sequence[int] = ()
    # Of a CUDA array: its elements, and how many lie along each axis.
    format: Format | None = None
    extent: tuple[int, ...] = ()

    @property
    def address(self) -> int:
        return self.allocation.base


class BadHostMemory(Exception):
    """`size` is that of the block from `malloc` which is too small, and None for an address of nothing."""

    def __init__(self, address: int, size: int | None) -> None:
        self.address, self.size = address, size


def pages(size: int) -> int:
    return -(-size // mmap.PAGESIZE) * mmap.PAGESIZE


class Memory:
    process: Process

    def __init__(self, gpu: SimulatedGpu, capacity: int) -> None:
        self._gpu, self.capacity, self.used = gpu, capacity, 0
        self.file = os.memfd_create("warplens")
        os.ftruncate(self.file, _ARENA_BYTES)
        self._mapping = mmap.mmap(self.file, _ARENA_BYTES)
        self._bytes = np.frombuffer(self._mapping, np.uint8)
        self._end, self._next_address = _STAGING_BYTES, _FIRST_ADDRESS
        self.blocks: list[Block] = []
        # The host's own memory that kernels may use. It is copied in before a launch, and out after it.
        self.registered: dict[int, Block] = {}

    def allocate(self, size: int, kind: Kind, frames: Sequence[int], address: int | None = None) -> Block:
        is_full = self._end + size > _ARENA_BYTES or self._next_address > _LAST_ADDRESS
        if is_full or (kind != "variable" and self.used + size > self.capacity):
            why = (
                f"it asks for {size} bytes, and {max(self.capacity - self.used, 0)} are left of the "
                f"{self.capacity >> 20} MiB that the `run-memory-mb` setting allows"
            )
            raise Failed(Code.MEMORY_ALLOCATION, why, "out-of-memory")
        allocation = Allocation(address or self._next_address, self._bytes[self._end : self._end + size])
        block = Block(allocation, kind, self._end, size, frames)
        self._end, self.used = self._end + pages(size), self.used + size
        self._gpu.add(allocation)
        if address:
            self.registered[address] = block
        else:
            self._next_address += -(-size // _GAP) * _GAP + (
                _WIDE_GAP if len(self.blocks) < _WIDE_GAPS else _GAP
            )
            self.blocks.append(block)
        if kind not in ("device", "array"):
            allocation.is_set = None
        if kind in ("managed", "pinned"):
            self.show_to_host(block)
        return block

    def show_to_host(self, block: Block) -> None:
        block.allocation.is_on_host = True
        if self.process.order(Verb.MAP, block.address, pages(block.size), block.offset):
            raise Failed(
                Code.MEMORY_ALLOCATION, "the memory can't be mapped into the program", "out-of-memory"
            )

    def free(self, block: Block, frames: Sequence[int]) -> None:
        block.freed, self.used = frames, self.used - block.size
        if block.kind == "registered":
            self._gpu.remove(self.registered.pop(block.address).allocation)
        else:
            self._gpu.free(block.allocation)
        if block.allocation.is_on_host:
            self.process.order(Verb.PROTECT, block.address, pages(block.size), 0)
        if block.size:
            self._mapping.madvise(mmap.MADV_REMOVE, block.offset, pages(block.size))
        if block.offset + pages(block.size) == self._end:
            self._end = block.offset

    def near(self, address: int) -> Block | None:
        """The allocation that an address belongs to, even if it lies outside it. None for the host's own."""
        if not _FIRST_ADDRESS - _GAP // 2 <= address < self._next_address - _GAP // 2 or not self.blocks:
            return None
        return self.blocks[
            bisect_right(self.blocks, address + _GAP // 2, key=lambda block: block.address) - 1
        ]

    def registered_at(self, address: int) -> Block | None:
        return next((x for x in self.registered.values() if 0 <= address - x.address < x.size), None)

    # The host's own memory

    def move(self, verb: Verb, rows: Sequence[Sequence[int]]) -> None:
        """Each has an address and its pitch, an offset in the file and its pitch, a width and a height."""
        for (address, *_), answer in zip(rows, self.process.orders(verb, rows), strict=True):
            if answer:
                raise BadHostMemory(address, answer - 1 if answer > 0 else None)

    def staging(self, size: int) -> Any:
        """The start of the file, which holds no allocation."""
        if size > self.capacity:
            raise Failed(Code.MEMORY_ALLOCATION, "it needs more than `run-memory-mb` allows", "out-of-memory")
        return self._bytes[:size]

    def read_all(self, places: Sequence[tuple[int, int]]) -> list[bytes]:
        """The bytes at each address, of each size."""
        starts = [0, *accumulate(size for _, size in places)]
        self.move(
            Verb.FETCH,
            [(address, 0, at, 0, size, 1) for (address, size), at in zip(places, starts, strict=False)],
        )
        return [self._bytes[at : at + size].tobytes() for (_, size), at in zip(places, starts, strict=False)]

    def read(self, address: int, layout: str) -> tuple[int, ...]:
        """A struct, laid out as for `struct.unpack`."""
        if not address:
            raise Failed(Code.INVALID_VALUE, "it is given a null pointer")
        return struct.unpack(layout, self.read_all([(address, struct.calcsize(layout))])[0])

    def hand_over(self, data: bytes, how: Callable[[int], object]) -> None:
        """Puts `data` at the start of the file, and calls `how` with its size."""
        self._bytes[: len(data)] = np.frombuffer(data, np.uint8)
        how(len(data))

    def write(self, address: int, data: bytes) -> None:
        self.hand_over(data, lambda size: self.move(Verb.DELIVER, [(address, 0, 0, 0, size, 1)]))

    def mirror(self, verb: Verb, block: Block) -> None:
        self.move(verb, [(block.address, 0, block.offset, 0, block.size, 1)])
        block.allocation.note_change()
