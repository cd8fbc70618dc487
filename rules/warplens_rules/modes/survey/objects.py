"""Objects on the host: `new` and `delete`, containers, and copies that are destroyed in their turn."""

from __future__ import annotations

import re
from typing import Any

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.machine import Machine
from warplens_rules.library.host.containers import (
    VECTORS,
    Vector,
    bare,
    construct_container,
    destroy_container,
    share,
    template_name,
)
from warplens_rules.library.host.free_store import deallocate, new_object
from warplens_rules.library.host.helpers import construct_string
from warplens_rules.library.host.host import Host
from warplens_rules.model import ir
from warplens_rules.model.types import LONG, NO_RANK, UNKNOWN, OpaqueType, PointerType, StructType, Type
from warplens_rules.modes.survey.memory import Accesses
from warplens_rules.semantics.class_traits import has_constructors, needs_destruction
from warplens_rules.semantics.entities import CALLABLE
from warplens_rules.values.conversions import convert
from warplens_rules.values.memory import Memory
from warplens_rules.values.origins import Symbol
from warplens_rules.values.taint import CHOSEN, SAMPLED
from warplens_rules.values.value import NOTHING, RVALUE, Ref, Value, ref_at


def _is_own_vector(memory: Memory, f: Frame) -> bool:
    return template_name(memory.type) == "vector" and memory.node in f.locals and memory.born > 0


def _is_unseen_result(value: Value) -> bool:
    """What a library gave has no type. With an offset added, it was taken for a size."""
    if value.__class__ is Ref or value.memory is not None:
        return False
    is_sampled = value.type is LONG and bool(value.taint & SAMPLED)
    return is_sampled or (value.type is UNKNOWN and isinstance(value.origin, Symbol))


def _has_no_heir(type_: Type) -> bool:
    """In this unit. A caller's object is then taken to be of that very class."""
    if not isinstance(type_, StructType) or type_.declaration is None:
        return False
    if _has_no_heir not in type_.derived:
        world, name = type_.scope.world, type_.declaration.name
        heads = (
            chunk.head for chunk in world.program.chunks() if name in chunk.head and not chunk.is_function
        )
        type_.derived[_has_no_heir] = not any(re.search(rf"[^:]:[^:][^;]*\b{name}\b", head) for head in heads)
    return bool(type_.derived[_has_no_heir])


class Objects:
    def __init__(self, h: Host, accesses: Accesses) -> None:
        self.h, self.m, self.accesses = h, h.m, accesses

    def captured(self, source: Value, declaration: ir.Node, node: ir.Node, f: Frame, mutable: bool) -> Ref:
        if isinstance(source.type, OpaqueType) and source.type is not CALLABLE:
            share(source := self.m.read(source, node))
        return Machine.captured(self.m, source, declaration, node, f, mutable)

    def _note_copy(self, given: Value, node: ir.Node) -> None:
        if template_name(given.type) == "shared_ptr" and isinstance(given, Ref):
            share(self.m.load(given, node))

    def foreign_construct(self, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
        if construct_container(self.h, ref, given or [], node, f):
            return
        if template_name(ref.type) in ("thread", "jthread"):
            self.m.store(ref, self.m.opaque_call("a thread", given or [], node).retyped(ref.type), node)
            return
        if template_name(ref.type) == "string":
            construct_string(self.m, ref, given or [], node)
            return
        if given and len(given) == 1 and (given[0].memory is None or isinstance(given[0], Ref)):
            first = self.m.read(given[0], node)
            if first.memory is None:
                self.m.store(ref, first.retyped(ref.type), node)
                return
        for memory in self.m.writable(
            [self.m.taken(x) for x in given or () if not isinstance(x.type, OpaqueType)], None
        ):
            self.m.forget(memory)
        self.m.store(ref, Value(ref.type, None), node)

    def initialise(self, ref: Ref, given: Value, node: ir.Node, f: Frame) -> None:
        self._note_copy(given, node)
        other_kind = isinstance(given.data, Vector) and template_name(given.type) != template_name(ref.type)
        if template_name(ref.type) in VECTORS and (isinstance(given, Ref) or other_kind):
            self.m.construct(ref, [given], node, f)
        else:
            Machine.initialise(self.m, ref, given, node, f)

    def coerce(self, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
        """Makes the copy of a library's object that is passed or returned by value."""
        if type_.rank != NO_RANK and given.type.rank != NO_RANK:
            return convert(self.m.read(given, node), type_, node)
        if (
            given.type is UNKNOWN
            and isinstance(type_, StructType)
            and needs_destruction(type_)
            and has_constructors(type_)
        ):
            # It may convert by a way of its own, so that none of the constructors tells what it holds.
            return self.accesses.free_value(node.text[:40], type_)
        if isinstance(type_, PointerType) and _is_unseen_result(given):
            # The library may release it, or hand it out again.
            return self.accesses.free_value(getattr(given.origin, "name", "a pointer"), type_).retyped(
                type_, CHOSEN
            )
        if not isinstance(type_, OpaqueType):
            return Machine.coerce(self.m, given, type_, node, f)
        # A local that is returned is not copied.
        memory = given.memory
        leaves = isinstance(node, ir.Return) and memory and (memory.moved or _is_own_vector(memory, f))
        stays = isinstance(given, Ref) and not leaves
        if stays:
            self._note_copy(given, node)
        names = template_name(type_), template_name(given.type)
        copies = all(name in VECTORS for name in names) and (
            (stays and not given.cv & RVALUE) or names[0] != names[1]
        )
        return (
            self.m.make(type_, [given], node, f) if copies else Machine.coerce(self.m, given, type_, node, f)
        )

    def assign_object(self, symbol: str, ref: Value, given: Value, node: ir.Node, f: Frame) -> Value | None:
        if isinstance(ref, Ref) and template_name(ref.type) in VECTORS:
            self.m.construct(ref, [given], node, f)
            return ref
        if template_name(ref.type) == "shared_ptr":
            share(self.m.read(given, node))
        return Machine.assign_object(self.m, symbol, ref, given, node, f)

    def elements(self, container: Value, node: ir.Node) -> tuple[Value, Value]:
        vector = self.m.read(container, node).data if isinstance(container.type, OpaqueType) else None
        if isinstance(vector, Vector) and vector.memory.space != "global":
            return vector.first, vector.count
        return Machine.elements(self.m, container, node)

    def call_method(
        self,
        base: Value,
        name: str,
        explicit: tuple[Any, ...] | None,
        given: list[Value],
        node: ir.Node,
        f: Frame,
    ) -> Value:
        if not isinstance(base, Ref) and isinstance(base.type, OpaqueType) and needs_destruction(base.type):
            self.m.temporaries.append(base := self.m.temporary(base, node))
        return Machine.call_method(self.m, base, name, explicit, given, node, f)

    def whole_object(self, this: Ref) -> Ref | None:
        found = None if this.taint & CHOSEN else Machine.whole_object(self.m, this)
        is_free = found is None and this.memory is not None and this.memory.foreign
        return this if is_free and _has_no_heir(this.type) else found

    def foreign_dereference(self, pointer: Value, node: ir.Node) -> Value:
        owned = bare(pointer)
        if owned is pointer or not isinstance(owned.type, PointerType):
            return Machine.foreign_dereference(self.m, pointer, node)
        if (
            owned.memory is None
            or owned.memory.space != "global"
            or template_name(pointer.type) == "unique_ptr"
        ):
            return ref_at(owned, owned.type.target)
        # Thrust copies the element.
        self.h.log.wait(node, None)
        self.m.forget(owned.memory, 0)
        return Machine.foreign_dereference(self.m, pointer, node)

    def new(
        self, type_: Type, count: Value | None, given: list[Value] | None, node: ir.New, f: Frame
    ) -> Value:
        if node.placement and "nothrow" not in node.placement[0].text:
            return Machine.new(self.m, type_, count, given, node, f)
        return new_object(self.h, type_, count, given, node, f)

    def destroy(self, ref: Ref, node: ir.Node, f: Frame) -> None:
        if isinstance(ref.type, OpaqueType):
            destroy_container(self.h, ref, node, f)
        else:
            Machine.destroy(self.m, ref, node, f)

    def delete(self, pointer: Value, node: ir.Delete, f: Frame) -> Value:
        if pointer.memory is not None and isinstance(pointer.type, PointerType) and not node.array:
            ref = ref_at(pointer, pointer.type.target)
            ref = self.m.whole_object(ref) or ref
            pointer = ref.address()
            if needs_destruction(ref.type):
                self.m.destroy(ref, node, f)
        deallocate(self.h, "delete[]" if node.array else "delete", pointer, node, f)
        return NOTHING
