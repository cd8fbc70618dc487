"""The host's allocations: their lives, and how far they are known to be filled."""

from __future__ import annotations

import re
from typing import Any

from warplens_rules.library.host.log import Log
from warplens_rules.model import ir
from warplens_rules.model.types import Type, extent
from warplens_rules.values.host_records import (
    Allocated,
    Allocation,
    DeviceMemoryOnHost,
    ReadPastCopy,
    Release,
    Transfer,
    UseAfterFree,
)
from warplens_rules.values.memory import Memory, Space
from warplens_rules.values.taint import CHOSEN, NOT_FROM_SOURCE, SAMPLED
from warplens_rules.values.value import Value, number

# What stands before the allocation in `name = (T *)malloc(...)`.
_ASSIGNED = re.compile(r"(?<![.>\w])(\w+)\s*=\s*(?:\([^()]*\)|\w+_cast<[^()]*>\()?\s*$")


class Heap:
    def __init__(self, log: Log) -> None:
        self.m, self.log = log.m, log
        self.allocations: list[Allocation] = []
        # The copies from the device that filled only the start of their target, with what has read that part.
        self.short_copies: dict[Memory, tuple[Transfer, set[ir.Node]]] = {}
        self.copied_to: set[Memory] = set()
        # How many elements have been appended to each vector.
        self.appended: dict[Allocation, int] = {}

    def allocation(self, allocator: str, space: Space, size: Value, type_: Type, node: ir.Node) -> Allocation:
        size = self.m.known(size)
        gives_status = allocator.startswith(("cuda", "posix_"))
        memory = Allocation("" if gives_status else receiver_of(node), space, number(size), type_, node)
        memory.allocator, memory.site, memory.born = allocator, self.m.site(node), self.m.clock
        memory.size_taint, memory.size_term = size.taint & NOT_FROM_SOURCE, size.term
        if size.wrap is not None or (memory.size or 0) < 0:
            memory.size = None
        if space == "global":
            memory.filled = 0
        self.allocations.append(memory)
        self.log.emit(Allocated(self.m.site(node), memory, size))
        return memory

    def release(self, function: str, pointer: Value, node: ir.Node) -> None:
        memory = pointer.memory
        if memory is None:
            return
        freed = memory.freed if isinstance(memory, Allocation) else None
        # Two indices into a caller's array of pointers may have got the same sample.
        doubtful = pointer.taint & (CHOSEN | SAMPLED if memory.foreign else CHOSEN)
        earlier = freed[0] if freed and self.log.certainly_after(freed[1]) and not doubtful else None
        self.log.emit(Release(self.m.site(node), function, pointer, earlier))
        if isinstance(memory, Allocation) and earlier is None and not doubtful:
            memory.freed = (self.m.site(node), self.log.context)

    def check_alive(self, pointer: Value, node: ir.Node, launch: Any = None) -> None:
        memory = pointer.memory
        if isinstance(memory, Allocation) and memory.freed and self.log.certainly_after(memory.freed[1]):
            self.log.emit(UseAfterFree(self.m.site(node), memory, memory.freed[0], launch), memory)

    def touch(self, ref: Value, node: ir.Node, writes: bool) -> bool:
        """The host reads or writes memory. False if it can't."""
        memory = ref.memory
        offset = ref.data if isinstance(ref.data, int) else None
        if memory is not None and memory in self.short_copies:
            if writes:
                del self.short_copies[memory]
            elif offset is not None:
                self._read_after_copy(memory, offset, ref, node)
        if not isinstance(memory, Allocation):
            return True
        self.check_alive(ref, node)
        if memory.space in ("global", "constant"):
            is_certain = memory.symbol or not ref.taint & CHOSEN or not self.log.context
            if is_certain and not self._serves_either_side(node):
                self.log.emit(DeviceMemoryOnHost(self.m.site(node), memory, writes), memory)
            memory.filled = None if writes else memory.filled
            return False
        end = (offset or 0) + extent(ref.type)
        if memory.size is not None and end > max(memory.size, memory.overrun[0] if memory.overrun else 0):
            memory.overrun = (end, ref.type, node)
        if memory.space in ("managed", "pinned") or memory.may_be_pinned:
            self.log.access(ref, offset, node, writes)
        return True

    def _serves_either_side(self, node: ir.Node) -> bool:
        """Whether it is one of two branches of a method, which may pick by where its memory lies."""
        chunk = node.at.chunk
        is_in_class = any(isinstance(each, ir.Struct) for each in getattr(chunk, "declarations", ()))
        tests = (doubt.node for doubt in self.log.context if doubt.node.at.chunk is chunk)
        return is_in_class and any(getattr(test, "otherwise", None) for test in tests)

    def _read_after_copy(self, memory: Memory, offset: int, ref: Value, node: ir.Node) -> None:
        copy, readers = self.short_copies[memory]
        if offset < copy.size.data:
            readers.add(node)
        elif (node in readers or copy.target_is_blank) and self.log.context == copy.context:
            end = offset + extent(ref.type)
            self.log.emit(ReadPastCopy(self.m.site(node), copy, end, ref.type, ref.taint), offset)


def receiver_of(node: ir.Node) -> str:
    """The variable that an expression is assigned to; empty for none."""
    assigned = _ASSIGNED.search(node.at.chunk.text[max(node.at.start - 80, 0) : node.at.start])
    return assigned[1] if assigned else ""
