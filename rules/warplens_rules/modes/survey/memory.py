"""The host's view of memory: allocations, what callers hand in, and work still in flight."""

from __future__ import annotations

import re
from typing import Any

from warplens_rules.interpret.machine import DEVICE_STORAGE
from warplens_rules.judge.streams import Context, Schedule, Stream, Work
from warplens_rules.model import ir
from warplens_rules.model.types import (
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    extent,
    is_size_type,
)
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampler import Sampler, Symbol
from warplens_rules.modes.survey import trace as events
from warplens_rules.modes.survey.paths import HostPaths
from warplens_rules.modes.survey.trace import UNSET, Allocation, Trace, Transfer
from warplens_rules.semantics.entities import Frame
from warplens_rules.semantics.layout import scalars
from warplens_rules.values.memory import Memory, Space
from warplens_rules.values.taint import CHOSEN, NOT_FROM_SOURCE, SAMPLED, UNMODELLED
from warplens_rules.values.value import Ref, Value, number

_MOST_FREE_SCALARS = 128
_MOST_SLOTS = 512
# What stands before the allocation in `name = (T *)malloc(...)`.
_ASSIGNED = re.compile(r"(?<![.>\w])(\w+)\s*=\s*(?:\([^()]*\)|\w+_cast<[^()]*>\()?\s*$")


class HostMemory(HostPaths):
    def __init__(self, trace: Trace, sampler: Sampler, budget: int) -> None:
        super().__init__(trace, sampler, budget)
        self.schedule = Schedule()
        self.allocations: list[Allocation] = []
        # The copies from the device that filled only the start of their target, with what has read that part.
        self.short_copies: dict[Memory, tuple[Transfer, set[ir.Node]]] = {}
        self.copied_to: set[Memory] = set()
        self._seen: set[Any] = set()

    def emit(self, event: events.Event, once: Any = None) -> None:
        key = (type(event), event.site, once)
        if self.mask and not self.quiet and (once is None or key not in self._seen):
            self._seen.add(key)
            event.path, event.context = self.path | (CHOSEN if self.context else 0), self.context
            self.trace.events.append(event)

    def certainly_after(self, context: Context) -> bool:
        return self.context[: len(context)] == context

    # Allocation

    def allocation(self, allocator: str, space: Space, size: Value, type_: Type, node: ir.Node) -> Allocation:
        size = self.known(size)
        gives_status = allocator.startswith(("cuda", "posix_"))
        memory = Allocation("" if gives_status else receiver_of(node), space, number(size), type_, node)
        memory.allocator, memory.site, memory.born = allocator, self.site(node), self.clock
        memory.size_taint = size.taint & NOT_FROM_SOURCE
        if size.wrap is not None or (memory.size or 0) < 0:
            memory.size = None
        if space == "global":
            memory.filled = 0
        self.allocations.append(memory)
        self.emit(events.Allocated(self.site(node), memory, size))
        return memory

    def release(self, function: str, pointer: Value, node: ir.Node) -> None:
        memory = pointer.memory
        if memory is None:
            return
        freed = memory.freed if isinstance(memory, Allocation) else None
        # Two indices into a caller's array of pointers may have got the same sample.
        doubtful = pointer.taint & (CHOSEN | SAMPLED if memory.foreign else CHOSEN)
        earlier = freed[0] if freed and self.certainly_after(freed[1]) and not doubtful else None
        self.emit(events.Release(self.site(node), function, pointer, earlier))
        if isinstance(memory, Allocation) and earlier is None and not doubtful:
            memory.freed = (self.site(node), self.context)

    def check_alive(self, pointer: Value, node: ir.Node, launch: Launch | None = None) -> None:
        memory = pointer.memory
        if isinstance(memory, Allocation) and memory.freed and self.certainly_after(memory.freed[1]):
            self.emit(events.UseAfterFree(self.site(node), memory, memory.freed[0], launch), memory)

    def free_value(self, name: str, type_: Type) -> Value:
        """A value that comes from out of sight."""
        value = Value(type_, None)
        if isinstance(type_, PointerType):
            memory = Allocation(name, "unknown", None, type_.target, None)
            memory.foreign = memory.may_be_null = True
            value.data, value.memory = 0, memory
        elif type_.is_aggregate:
            value.data, value.fill = {}, Value(type_, None)
            for offset, scalar in scalars(type_):
                if len(value.data) >= _MOST_FREE_SCALARS:
                    break
                value.data[offset] = self.free_value(name + _member_name(type_, offset), scalar)
        elif isinstance(type_, (IntType, OpaqueType)):
            value.origin = Symbol(name, sampled=is_size_type(type_))
        return value

    # Access

    def load(self, ref: Ref, node: ir.Node) -> Value:
        memory = ref.memory
        if (isinstance(memory, Allocation) or self.short_copies) and not self.touch(ref, node, False):
            return Value(ref.type, None)
        if memory is not None and memory.foreign and ref.data.__class__ is int and memory.fill is None:
            self._materialise(memory, ref)
        return super().load(ref, node)

    def unwrapped(self, operand: Value, node: ir.Node, f: Frame) -> Value:
        """The value of an argument; for a wrapper, the pointer or handle that it converts to."""
        struct = operand.type
        members = struct.scope.members if isinstance(struct, StructType) and struct.scope else ()
        name = next((x for x in members if x.startswith("operator ") and x.endswith(("*", "_t"))), None)
        return self.read(self.call_method(operand, name, None, [], node, f) if name else operand, node)

    def _materialise(self, memory: Memory, ref: Ref) -> None:
        """What a caller's object holds becomes an input when it is first read."""
        if len(memory.slots) > _MOST_SLOTS:
            return
        pieces = scalars(ref.type, ref.data) if ref.type.is_aggregate else [(ref.data, ref.type)]
        for (offset, type_), _ in zip(pieces, range(_MOST_FREE_SCALARS), strict=False):
            if memory.get(offset, type_) is None:
                index, inside = divmod(offset, extent(memory.type))
                name = memory.name + (f"[{index}]" if index else "") + _member_name(memory.type, inside)
                memory.put(offset, self.free_value(name, type_), extent(type_))

    def store(self, ref: Ref, value: Value, node: ir.Node) -> None:
        memory = ref.memory
        target = value.memory
        if (
            isinstance(target, Allocation)
            and not target.name
            and memory
            and memory.name not in ("", "a temporary")
        ):
            target.name = memory.name + _member_name(memory.type, ref.data or 0)
        if (isinstance(memory, Allocation) or self.short_copies) and not self.touch(ref, node, True):
            return
        if isinstance(memory, Allocation) and len(memory.slots) > _MOST_SLOTS:
            self.forget(memory, 0)
        super().store(ref, value, node)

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
            if memory.symbol or not ref.taint & CHOSEN or not self.context:
                self.emit(events.DeviceMemoryOnHost(self.site(node), memory, writes), memory)
            memory.filled = None if writes else memory.filled
            return False
        end = (offset or 0) + extent(ref.type)
        if memory.size is not None and end > max(memory.size, memory.overrun[0] if memory.overrun else 0):
            memory.overrun = (end, ref.type, node)
        if memory.space in ("managed", "pinned"):
            for work in self.schedule.in_flight:
                if memory in work.memories and self.certainly_after(work.context):
                    event = events.EarlyAccess(self.site(node), memory, offset, writes, work)
                    self.emit(event, (work, writes, offset))
        return True

    def _read_after_copy(self, memory: Memory, offset: int, ref: Value, node: ir.Node) -> None:
        copy, readers = self.short_copies[memory]
        if offset < copy.size.data:
            readers.add(node)
        elif (node in readers or copy.target_is_blank) and self.context == copy.context:
            end = offset + extent(ref.type)
            self.emit(events.ReadPastCopy(self.site(node), copy, end, ref.type, ref.taint), offset)

    def forget(self, memory: Memory, taint: int = UNMODELLED) -> None:
        self.short_copies.pop(memory, None)
        if isinstance(memory, Allocation):
            memory.filled = None
        if memory.foreign:
            # It is read afresh, as new inputs.
            self.remember(memory)
            memory.slots.clear()
        else:
            super().forget(memory, taint)

    def uninitialised(self, ref: Ref, node: ir.Node) -> Value:
        value = Value(ref.type, None)
        own = ref.memory is not None and not ref.memory.foreign and isinstance(ref.memory.node, ir.Variable)
        # A sampled index may pick an element that no real one does, or that another thread has set.
        if own and isinstance(ref.type, PointerType) and not ref.taint & SAMPLED:
            value.origin = UNSET
        return value

    def skipped(self, mark: Any) -> None:
        if mark != self.activity:
            self.lose_track()

    def lose_track(self) -> None:
        """Code that was left out may have filled or waited for anything."""
        self.schedule.wait()
        self.short_copies.clear()
        for allocation in self.allocations:
            allocation.filled = None

    def check_stream(self, stream: Stream | None, node: ir.Node) -> None:
        if stream and stream.destroyed and self.certainly_after(stream.destroyed[1]):
            self.emit(events.DeadStream(self.site(node), stream.destroyed[0]), stream)

    def start(self, work: Work) -> None:
        self.activity += 1
        self.check_stream(work.stream, work.site.node)
        for earlier in self.schedule.start(work):
            if self.certainly_after(earlier.context) and not set(earlier.memories).isdisjoint(work.memories):
                self.emit(events.Unordered(work.site, earlier, work), (earlier, work))


def receiver_of(node: ir.Node) -> str:
    """The variable that an expression is assigned to; empty for none."""
    assigned = _ASSIGNED.search(node.at.chunk.text[max(node.at.start - 80, 0) : node.at.start])
    return assigned[1] if assigned else ""


def is_host_constant(memory: Memory) -> bool:
    """Device code may name such a constant, but can't follow the host's pointer to it."""
    declaration = memory.node if memory.space == "literal" else None
    return isinstance(declaration, ir.Variable) and not declaration.specifiers & DEVICE_STORAGE


def _member_name(type_: Type, offset: int) -> str:
    if isinstance(type_, StructType):
        for field in type_.fields.values():
            if field.offset <= offset < field.offset + extent(field.type):
                return f".{field.name}{_member_name(field.type, offset - field.offset)}"
    element = getattr(type_, "element", None)
    if element is None:
        return ""
    index, inside = divmod(offset, extent(element))
    return f"[{index}]{_member_name(element, inside)}"
