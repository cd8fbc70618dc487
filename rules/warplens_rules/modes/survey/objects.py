"""Objects on the host: `new` and `delete`, containers, and copies that are destroyed in their turn."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from warplens_rules.library.host.containers import (
    VECTORS,
    Owner,
    Vector,
    bare,
    construct_container,
    destroy_container,
    share,
    template_name,
)
from warplens_rules.library.host.standard import Text, length_of
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BOOL,
    CV,
    INT,
    NO_RANK,
    UNKNOWN,
    UNSIGNED_LONG,
    VOID,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
)
from warplens_rules.modes.survey.growth import HostGrowth
from warplens_rules.modes.survey.trace import Allocation
from warplens_rules.semantics.class_traits import (
    has_constructors,
    needs_construction,
    needs_destruction,
)
from warplens_rules.semantics.entities import CALLABLE, Frame, Overloads
from warplens_rules.semantics.lookup import member
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import CHOSEN, SIZEOF
from warplens_rules.values.value import NOTHING, RVALUE, ZERO, Ref, Value, number, ref_at

if TYPE_CHECKING:
    from warplens_rules.modes.survey.machine import HostMachine


def _allocates_itself(type_: Type) -> bool:
    """Whether the type has an `operator new`, or a base out of sight that may bring one."""
    if not isinstance(type_, StructType):
        return False
    own = type_.scope is not None and any(name.startswith("operator new") for name in type_.scope.members)
    return own or any(isinstance(base, OpaqueType) or _allocates_itself(base) for base, _ in type_.bases)


def _is_own_vector(memory: Memory, f: Frame) -> bool:
    return template_name(memory.type) == "vector" and memory.node in f.locals and memory.born > 0


class HostObjects(HostGrowth):
    @property
    def _machine(self) -> HostMachine:
        return cast("HostMachine", self)

    def held(self, base: Value, node: ir.Node) -> Value:
        """The library object that an lvalue holds."""
        return self.load(base, node) if isinstance(base, Ref) and base.type.size is None else base

    def load(self, ref: Ref, node: ir.Node) -> Value:
        memory = ref.memory
        if memory.__class__ is Memory and ref.data.__class__ is int and not (ref.taint or self.short_copies):
            # Most loads are of a scalar in a variable that nothing watches.
            found: Value | None = memory.slots.get(ref.data)
            if found is not None and found.type is ref.type and found.data.__class__ is not dict:
                return found
        value = super().load(ref, node)
        if value.data.__class__ is dict and ref.type.size is None:
            for item in value.data.values():
                share(item)
        return value

    def as_condition(self, value: Value, node: ir.Node, f: Frame) -> Value:
        return super().as_condition(bare(value), node, f)

    def compare(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        if isinstance(left.data, Vector) or isinstance(right.data, Vector):
            for vector in (side.data for side in (left, right) if isinstance(side.data, Vector)):
                for index in (ZERO, binary("-", vector.count, Value(INT, 1))) if number(vector.count) else ():
                    if vector.memory.space != "global":
                        self.touch(ref_at(binary("+", vector.first, index), vector.memory.type), node, False)
            return Value(BOOL, None)
        return super().compare(symbol, bare(left), bare(right), node)

    def captured(self, source: Value, declaration: ir.Node, node: ir.Node, f: Frame, mutable: bool) -> Ref:
        if isinstance(source.type, OpaqueType) and source.type is not CALLABLE:
            share(source := self.read(source, node))
        return super().captured(source, declaration, node, f, mutable)

    def _note_copy(self, given: Value, node: ir.Node) -> None:
        if template_name(given.type) == "shared_ptr" and isinstance(given, Ref):
            share(self.load(given, node))

    # Construction

    def _construct_string(self, ref: Ref, given: list[Value], node: ir.Node) -> None:
        first = self.read(given[0], node) if given else ZERO
        repeats = len(given) == 2 and isinstance(first.type, IntType)
        length = self.known(first) if repeats else length_of(first) if len(given) == 1 else None
        text = Value(ref.type, None)
        text.origin = Text(length) if length else None
        self.store(ref, text, node)

    def foreign_construct(self, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
        if construct_container(self._machine, ref, given or [], node, f):
            return
        if template_name(ref.type) in ("thread", "jthread"):
            self.store(ref, self.opaque_call("a thread", given or [], node).retyped(ref.type), node)
            return
        if template_name(ref.type) == "string":
            self._construct_string(ref, given or [], node)
            return
        if given and len(given) == 1 and (given[0].memory is None or isinstance(given[0], Ref)):
            first = self.read(given[0], node)
            if first.memory is None:
                self.store(ref, first.retyped(ref.type), node)
                return
        for memory in self.writable(
            [self.taken(x) for x in given or () if not isinstance(x.type, OpaqueType)], None
        ):
            self.forget(memory)
        self.store(ref, Value(ref.type, None), node)

    def initialise(self, ref: Ref, given: Value, node: ir.Node, f: Frame) -> None:
        self._note_copy(given, node)
        other_kind = isinstance(given.data, Vector) and template_name(given.type) != template_name(ref.type)
        if template_name(ref.type) in VECTORS and (isinstance(given, Ref) or other_kind):
            self.construct(ref, [given], node, f)
        else:
            super().initialise(ref, given, node, f)

    def coerce(self, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
        """Makes the copy of a library's object that is passed or returned by value."""
        if type_.rank != NO_RANK and given.type.rank != NO_RANK:
            return convert(self.read(given, node), type_, node)
        if (
            given.type is UNKNOWN
            and isinstance(type_, StructType)
            and needs_destruction(type_)
            and has_constructors(type_)
        ):
            # It may convert by a way of its own, so that none of the constructors tells what it holds.
            return self.free_value(node.text[:40], type_)
        if not isinstance(type_, OpaqueType):
            return super().coerce(given, type_, node, f)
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
        return self.make(type_, [given], node, f) if copies else super().coerce(given, type_, node, f)

    def expiring(self, operand: Value) -> Value:
        """`std::move(operand)`."""
        if not isinstance(operand, Ref) or operand.memory is None:
            return operand
        # Only what moves itself is followed far enough to be destroyed afterwards.
        is_followed = isinstance(operand.type, StructType) and operand.type.size is not None
        operand.memory.moved = operand.memory.moved or not is_followed
        return ref_at(operand, operand.type, operand.cv & CV | RVALUE)

    def assign_object(self, symbol: str, ref: Value, given: Value, node: ir.Node, f: Frame) -> Value | None:
        if isinstance(ref, Ref) and template_name(ref.type) in VECTORS:
            self.construct(ref, [given], node, f)
            return ref
        if template_name(ref.type) == "shared_ptr":
            share(self.read(given, node))
        return super().assign_object(symbol, ref, given, node, f)

    def elements(self, container: Value, node: ir.Node) -> tuple[Value, Value]:
        held = self.held(container, node).data
        if isinstance(held, Vector) and held.memory.space != "global":
            return held.first, held.count
        return super().elements(container, node)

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
            self.temporaries.append(base := self.temporary(base, node))
        return super().call_method(base, name, explicit, given, node, f)

    def whole_object(self, this: Ref) -> Ref | None:
        return None if this.taint & CHOSEN else super().whole_object(this)

    def foreign_dereference(self, pointer: Value, node: ir.Node) -> Value:
        owned = pointer.data.pointer if isinstance(pointer.data, Owner) else None
        if owned is None or not isinstance(owned.type, PointerType):
            return super().foreign_dereference(pointer, node)
        if (
            owned.memory is None
            or owned.memory.space != "global"
            or template_name(pointer.type) == "unique_ptr"
        ):
            return ref_at(owned, owned.type.target)
        # Thrust copies the element.
        self.schedule.wait()
        self.forget(owned.memory, 0)
        return super().foreign_dereference(pointer, node)

    def new(
        self, type_: Type, count: Value | None, given: list[Value] | None, node: ir.New, f: Frame
    ) -> Value:
        if node.placement and "nothrow" not in node.placement[0].text:
            return super().new(type_, count, given, node, f)
        return self.new_object(type_, count, given, node, f)

    def new_object(
        self, type_: Type, count: Value | None, given: list[Value] | None, node: ir.Node, f: Frame
    ) -> Value:
        size = Value(UNSIGNED_LONG, type_.size, SIZEOF)
        size = size if count is None else binary("*", self.known(count), size)
        own = self._operator(type_, "new" if count is None else "new[]", size, node, f)
        if (
            own is not None
            and isinstance(own.memory, Allocation)
            and own.data == 0
            and own.memory.type is VOID
        ):
            memory = own.memory
            memory.type = type_
        elif _allocates_itself(type_) or f.scope.world.declarations("operator new"):
            memory = self.allocation("", "unknown", size, type_, node)
        else:
            memory = self.allocation("new" if count is None else "new[]", "host", size, type_, node)
        if given is not None or needs_construction(type_):
            if count is None:
                self.construct(ref_at(memory.start(), type_), given, node, f)
            else:
                self.forget(memory, 0)
        return memory.start()

    def _operator(self, type_: Type, name: str, operand: Value, node: ir.Node, f: Frame) -> Value | None:
        """Calls a class's own `operator new` or `operator delete`."""
        found = member(type_, f"operator {name}") if isinstance(type_, StructType) else None
        return self.call_overloads(found, [operand], node, f) if isinstance(found, Overloads) else None

    # Destruction

    def destroy(self, ref: Ref, node: ir.Node, f: Frame) -> None:
        if isinstance(ref.type, OpaqueType):
            destroy_container(self._machine, ref, node, f)
        else:
            super().destroy(ref, node, f)

    def end_life(self, ref: Ref, f: Frame) -> None:
        heading = self._exit
        if not self.aborted:
            self._exit = None
            super().end_life(ref, f)
            self._exit = heading or self._exit
            self.mask = self._exit is None

    def deallocate(self, function: str, pointer: Value, node: ir.Node, f: Frame) -> None:
        type_ = pointer.type.target if isinstance(pointer.type, PointerType) else VOID
        if self._operator(type_, function, pointer, node, f) is None and not f.scope.world.declarations(
            "operator delete"
        ):
            self.release(function, pointer, node)

    def delete(self, pointer: Value, node: ir.Delete, f: Frame) -> Value:
        if pointer.memory is not None and isinstance(pointer.type, PointerType) and not node.array:
            ref = ref_at(pointer, pointer.type.target)
            ref = self.whole_object(ref) or ref
            pointer = ref.address()
            if needs_destruction(ref.type):
                self.destroy(ref, node, f)
        self.deallocate("delete[]" if node.array else "delete", pointer, node, f)
        return NOTHING
