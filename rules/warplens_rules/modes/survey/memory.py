"""The survey's loads and stores. What a caller hands in becomes an input when it is first read."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from warplens_rules.interpret.machine import Machine
from warplens_rules.library.host.api import member_at
from warplens_rules.library.host.containers import (
    SMART_POINTERS,
    VECTORS,
    Owner,
    Vector,
    new_vector,
    share,
    template_name,
)
from warplens_rules.library.host.host import Host
from warplens_rules.library.host.torch import HANDLE, Tensor, is_tensor
from warplens_rules.model import ir
from warplens_rules.model.types import (
    DIM3,
    UNKNOWN,
    UNSIGNED_LONG,
    IntType,
    OpaqueType,
    PointerType,
    Type,
    decayed,
    extent,
    innermost,
    is_size_type,
)
from warplens_rules.modes.survey.paths import Paths
from warplens_rules.modes.survey.replay import Replay
from warplens_rules.semantics.entities import Instance
from warplens_rules.semantics.layout import scalars
from warplens_rules.semantics.resolve import resolve_type
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.host_records import Allocation
from warplens_rules.values.memory import Memory
from warplens_rules.values.origins import UNSET, Symbol
from warplens_rules.values.taint import SAMPLED, UNMODELLED
from warplens_rules.values.value import Ref, Value, ref_at

_MOST_FREE_SCALARS = 128
_MOST_SLOTS = 512


def _lies_in_shape(type_: Type, offset: int) -> bool:
    type_ = innermost(type_)
    offset %= extent(type_)
    fields = (x for x in getattr(type_, "fields", {}).values() if 0 <= offset - x.offset < extent(x.type))
    return type_ is DIM3 or any(_lies_in_shape(each.type, offset - each.offset) for each in fields)


class Accesses:
    def __init__(self, h: Host, paths: Paths, replay: Replay | None) -> None:
        self.h, self.m, self.heap, self.paths, self.replay = h, h.m, h.heap, paths, replay
        self._root = paths.trace.root
        # How many elements the rounds that are being skipped would append to each vector.
        self.growth: dict[Allocation, Value] = {}
        self._named_scalars: dict[Type, list[tuple[int, str, Type]]] = {}

    def free_value(self, name: str, type_: Type) -> Value:
        """A value that comes from out of sight."""
        if isinstance(type_, IntType):
            value = Value(type_, None)
            value.origin = Symbol(name, sampled=is_size_type(type_))
            return value
        if type_.name == HANDLE.name:
            return Value(type_, Tensor.handed_in(name))
        if template_name(type_) in VECTORS:
            vector = new_vector(self.h, type_, self.free_value(f"{name}.size()", UNSIGNED_LONG), self._root)
            vector.memory.name, vector.memory.site, vector.memory.node = name, None, None
            if vector.memory.space == "host":
                # Its elements are inputs in their turn.
                vector.memory.foreign, vector.memory.fill = True, None
            return Value(type_, vector)
        target = next((each for each in getattr(type_, "arguments", ()) if isinstance(each, Type)), UNKNOWN)
        if template_name(type_) in SMART_POINTERS or (
            template_name(type_) == "optional" and is_tensor(target)
        ):
            return Value(type_, Owner(self.free_value(name, PointerType(innermost(target)))))
        value = Value(type_, None)
        if isinstance(type_, PointerType):
            memory = Allocation(name, "unknown", None, type_.target, None)
            memory.foreign = memory.may_be_null = True
            value.data, value.memory = 0, memory
        elif type_.is_aggregate:
            parts = self._scalars_of(type_)
            value.data = {at: self._free_part(name + way, part, type_, at) for at, way, part in parts}
            value.fill = Value(type_, None)
        elif isinstance(type_, OpaqueType):
            value.origin = Symbol(name, sampled=is_size_type(type_))
        return value

    def _free_part(self, name: str, type_: Type, whole: Type, offset: int) -> Value:
        """A launch's shape is no size: samples would give it all three axes, whatever its kernel uses."""
        value = self.free_value(name, type_)
        if isinstance(value.origin, Symbol) and _lies_in_shape(whole, offset):
            value.origin = Symbol(name, sampled=False)
        return value

    def _scalars_of(self, type_: Type) -> list[tuple[int, str, Type]]:
        """The first ones, each with its offset and the way to it."""
        if type_ not in self._named_scalars:
            first = islice(scalars(type_), _MOST_FREE_SCALARS)
            self._named_scalars[type_] = [(at, member_at(type_, at)[0], part) for at, part in first]
        return self._named_scalars[type_]

    def free_arguments(self, callee: Instance, prefix: str = "") -> list[Value]:
        given: list[Value] = []
        for position, parameter in enumerate(callee.function.parameters, 1):
            name, type_ = (
                prefix + (parameter.name or f"argument {position}"),
                resolve_type(parameter.type, callee.scope),
            )
            if isinstance(parameter.type, ir.ReferenceTo):
                given.append(ref_at(self.free_value(name, PointerType(type_)), type_))
            else:
                given.append(self.free_value(name, decayed(type_)))
        return given

    def load(self, ref: Ref, node: ir.Node) -> Value:
        if self.replay and (exact := self.replay.load(ref)):
            return exact
        memory, watched = ref.memory, self.heap.short_copies
        if memory.__class__ is Memory and ref.data.__class__ is int and not (ref.taint or watched):
            # Most loads are of a scalar in a variable that nothing watches.
            found: Value | None = memory.slots.get(ref.data)
            if found is not None and found.type is ref.type and found.data.__class__ is not dict:
                return found
        if (watched or isinstance(memory, Allocation)) and not self.heap.touch(ref, node, False):
            return Value(ref.type, None)
        if memory is not None and memory.foreign and ref.data.__class__ is int and memory.fill is None:
            self._materialise(memory, ref)
        value = Machine.load(self.m, ref, node)
        if memory is not None and memory.foreign and value.data.__class__ is dict and value.fill is None:
            # What a caller's object has past the inputs that are named is unknown, and not unset.
            value.fill = Value(ref.type, None)
        if value.data.__class__ is dict and ref.type.size is None:
            for item in value.data.values():
                share(item)
        return value

    def _materialise(self, memory: Memory, ref: Ref) -> None:
        if len(memory.slots) > _MOST_SLOTS:
            return
        pieces = scalars(ref.type, ref.data) if ref.type.is_aggregate else [(ref.data, ref.type)]
        for (offset, type_), _ in zip(pieces, range(_MOST_FREE_SCALARS), strict=False):
            if memory.get(offset, type_) is None:
                index, inside = divmod(offset, extent(memory.type))
                name = memory.name + (f"[{index}]" if index else "") + member_at(memory.type, inside)[0]
                memory.put(offset, self._free_part(name, type_, memory.type, inside), extent(type_))

    def store(self, ref: Ref, value: Value, node: ir.Node) -> None:
        memory, target = ref.memory, value.memory
        if memory is None:
            return
        if self.replay:
            if self.replay.holds_back(memory, ref.data, value):
                return
            value = self.replay.to_store(memory, ref.data, value)
        if isinstance(target, Allocation) and not target.name and memory.name not in ("", "a temporary"):
            target.name = memory.name + member_at(memory.type, ref.data or 0)[0]
        is_allocated = isinstance(memory, Allocation)
        if (is_allocated or self.heap.short_copies) and not self.heap.touch(ref, node, True):
            return
        if is_allocated and len(memory.slots) > _MOST_SLOTS:
            self.forget(memory, 0)
        if self.m.mask:
            self.paths.remember(memory)
            Machine.store(self.m, ref, value, node)

    def forget(self, memory: Memory, taint: int = UNMODELLED) -> None:
        self.heap.short_copies.pop(memory, None)
        self.paths.remember(memory)
        if isinstance(memory, Allocation):
            memory.filled = None
        if memory.foreign:
            # It is read afresh, as new inputs.
            memory.slots.clear()
            return
        # A vector stays a vector, in the same kind of memory.
        vectors = {at: item for at, item in memory.slots.items() if item.data.__class__ is Vector}
        Machine.forget(self.m, memory, taint)
        for at, item in vectors.items():
            memory.slots[at] = Value(item.type, self._changed(item.data))

    def _changed(self, vector: Vector) -> Vector:
        old, added = vector.memory, self.growth.pop(vector.memory, None)
        if added is not None:
            self.heap.appended[old] += added.data
            self.forget(old, 0)
            return replace(vector, count=binary("+", vector.count, added)).measured()
        memory = Allocation(old.name, old.space, None, old.type, old.node)
        memory.allocator, memory.site, memory.born = old.allocator, old.site, self.m.clock
        memory.fill, memory.grows_unseen, memory.shared = Value(old.type, None), True, True
        return Vector(memory.start(), Value(UNSIGNED_LONG, None), memory)

    def uninitialised(self, ref: Ref, node: ir.Node) -> Value:
        value = Value(ref.type, None)
        own = ref.memory is not None and not ref.memory.foreign and isinstance(ref.memory.node, ir.Variable)
        # A sampled index may pick an element that no real one does, or that another thread has set.
        if own and isinstance(ref.type, PointerType) and not ref.taint & SAMPLED:
            value.origin = UNSET
        return value
