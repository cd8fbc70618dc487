"""Objects on the host: `new` and `delete`, containers, and copies that are destroyed in their turn."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from warplens_rules.evaluate._arithmetic import binary
from warplens_rules.evaluate._entities import Frame, Instance, Overloads
from warplens_rules.evaluate._events import Allocation
from warplens_rules.evaluate._expressions import BRACES, is_list
from warplens_rules.evaluate._host_containers import (
    VECTORS,
    Owner,
    Vector,
    bare,
    construct_container,
    destroy_container,
    share,
    template_name,
)
from warplens_rules.evaluate._host_growth import HostGrowth
from warplens_rules.evaluate._host_standard import Text, length_of
from warplens_rules.evaluate._layout import parts
from warplens_rules.evaluate._memory import Memory
from warplens_rules.evaluate._objects import (
    constructors,
    methods,
    needs_construction,
    needs_destruction,
    shares_when_copied,
)
from warplens_rules.evaluate._overloads import derives
from warplens_rules.evaluate._taint import CHOSEN, SIZEOF
from warplens_rules.evaluate._values import NOTHING, ZERO, Ref, Value, number, ref_at
from warplens_rules.evaluate._world import member
from warplens_rules.model import _ir as ir
from warplens_rules.model._types import (
    BOOL,
    INT,
    UNSIGNED_LONG,
    VOID,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
)

if TYPE_CHECKING:
    from warplens_rules.evaluate._host_machine import HostMachine

# The origin of an lvalue that has been through `std::move`.
_EXPIRING = object()


def _allocates_itself(type_: Type) -> bool:
    """Whether the type has an `operator new`, or a base out of sight that may bring one."""
    if not isinstance(type_, StructType):
        return False
    own = type_.scope is not None and any(name.startswith("operator new") for name in type_.scope.members)
    return own or any(isinstance(base, OpaqueType) or _allocates_itself(base) for base, _ in type_.bases)


def _copies_itself(type_: Type) -> bool:
    """Whether an owner has constructors that may do more than copy its fields."""
    return needs_destruction(type_) and constructors(type_) is not None and not shares_when_copied(type_)


def _stands_alone(type_: Type) -> bool:
    """Whether a struct has a destructor, and none of its parts has."""
    if not isinstance(type_, StructType) or type_.size is None or not needs_destruction(type_):
        return False
    return not type_.bases and not any(needs_destruction(part) for _, part in parts(type_))


def _is_own_vector(memory: Memory, f: Frame) -> bool:
    return template_name(memory.type) == "vector" and memory.node in f.locals and memory.born > 0


def _takes_list(type_: Type) -> bool:
    found = constructors(type_)
    return any(
        "initializer_list" in p.type.text
        for x in (found.functions if found else ())
        for p in x.parameters[:1]
    )


def _takes_rvalue(function: ir.Function) -> bool:
    first = function.parameters[0].type if function.parameters and not function.template else None
    return isinstance(first, ir.ReferenceTo) and first.rvalue


def _deduces_from_braces(function: ir.Function, given: list[Value]) -> bool:
    names = {each.name for each in function.template or () if each.default is None}
    types = (p.type for p, item in zip(function.parameters, given, strict=False) if item.type is BRACES)
    return any(x.text.replace("const", "").strip(" &") in names for x in types)


def _makes(expression: ir.Expr | None, type_: Type) -> bool:
    """Whether it is `T(...)`."""
    return (
        isinstance(expression, ir.Call)
        and expression.callee.text.partition("<")[0] == type_.name.partition("<")[0]
    )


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

    def captured(self, value: Value, node: ir.Node) -> Ref:
        share(value)
        return super().captured(value, node)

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
        for memory in self.writable([x for x in given or () if not isinstance(x.type, OpaqueType)], None):
            self.forget(memory)
        self.store(ref, Value(ref.type, None), node)

    def initialise(self, ref: Ref, given: Value, node: ir.Node, f: Frame) -> None:
        self._note_copy(given, node)
        other_kind = isinstance(given.data, Vector) and template_name(given.type) != template_name(ref.type)
        from_list = is_list(given) and given.data[0] and _takes_list(ref.type)
        if from_list or (template_name(ref.type) in VECTORS and (isinstance(given, Ref) or other_kind)):
            self.construct(ref, [given], node, f)
        else:
            super().initialise(ref, given, node, f)

    def coerce(self, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
        """Makes the copy of an object that is passed or returned by value."""
        if not isinstance(type_, (OpaqueType, StructType)):
            return super().coerce(given, type_, node, f)
        # A local that is returned is not copied.
        memory = given.memory
        leaves = isinstance(node, ir.Return) and memory and (memory.moved or _is_own_vector(memory, f))
        stays = isinstance(given, Ref) and not leaves
        if stays:
            self._note_copy(given, node)
        if template_name(type_) in VECTORS and template_name(given.type) in VECTORS:
            copies = (stays and given.origin is not _EXPIRING) or template_name(type_) != template_name(
                given.type
            )
        else:
            copies = stays and given.type is type_ and type_.__class__ is StructType and _copies_itself(type_)
        return self.make(type_, [given], node, f) if copies else super().coerce(given, type_, node, f)

    def expiring(self, operand: Value) -> Value:
        """`std::move(operand)`."""
        if not isinstance(operand, Ref) or operand.memory is None:
            return operand
        ref = ref_at(operand, operand.type)
        ref.origin = _EXPIRING
        # Only what moves itself is followed far enough to be destroyed afterwards.
        operand.memory.moved = operand.memory.moved or not _stands_alone(operand.type)
        return ref

    def assign_object(self, symbol: str, ref: Value, given: Value, node: ir.Node, f: Frame) -> Value | None:
        if isinstance(ref, Ref) and template_name(ref.type) in VECTORS:
            self.construct(ref, [given], node, f)
            return ref
        if template_name(ref.type) == "shared_ptr":
            share(self.read(given, node))
        source = node.value if isinstance(node, ir.Assign) else None
        if isinstance(given.type, StructType) and not isinstance(given, Ref):
            if isinstance(source, (ir.Name, ir.Member, ir.Index, ir.Unary)):
                given = self.temporary(given, node)
            elif (
                shares_when_copied(given.type)
                and not methods(given.type, "operator=")
                and _makes(source, given.type)
            ):
                f.temporaries += (self.temporary(given, node),)
        return super().assign_object(symbol, ref, given, node, f)

    def elements(self, container: Value, node: ir.Node) -> tuple[Value, Value]:
        held = self.held(container, node).data
        if isinstance(held, Vector) and held.memory.space != "global":
            return held.first, held.count
        if isinstance(container.type, StructType) and methods(container.type, "end"):
            f = Frame(container.type.scope)
            first, last = (
                self.read(self.call_method(container, x, None, [], node, f), node) for x in ("begin", "end")
            )
            if isinstance(first.type, PointerType):
                return first, binary("-", last, first)
        return super().elements(container, node)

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

    # Calls

    def chosen(
        self, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame
    ) -> tuple[Instance, Instance, int] | None:
        """Tells a copy from a move, and deduces no type from braces."""
        if len(overloads.functions) > 1 and any(item.type is BRACES for item in given):
            fitting = tuple(x for x in overloads.functions if not _deduces_from_braces(x, given))
            if fitting and not overloads.arguments:
                overloads = overloads._replace(functions=fitting)
        if len(overloads.functions) > 1 and len(given) == 1 and isinstance(given[0].type, StructType):
            moves = tuple(x for x in overloads.functions if _takes_rvalue(x))
            others = tuple(x for x in overloads.functions if x not in moves)
            is_lvalue = isinstance(given[0], Ref) and given[0].origin is not _EXPIRING
            overloads = overloads._replace(functions=others if is_lvalue else moves + others)
        return super().chosen(overloads, given, node, f)

    def call_method(
        self,
        base: Value,
        name: str,
        explicit: tuple[Any, ...] | None,
        given: list[Value],
        node: ir.Node,
        f: Frame,
    ) -> Value:
        callee = node.callee if isinstance(node, ir.Call) else None
        is_temporary = isinstance(callee, ir.Member) and isinstance(callee.base, (ir.Call, ir.Braces))
        if not isinstance(base, Ref) and is_temporary and needs_destruction(base.type):
            base = self.temporary(base, node)
            f.temporaries += (base,)
        return super().call_method(base, name, explicit, given, node, f)

    def _whole_object(self, this: Ref | None) -> StructType | None:
        """The most derived type of an object, where that is certain."""
        memory = this.memory if this else None
        if this is None or memory is None or memory.foreign or this.data != 0 or this.taint & CHOSEN:
            return None
        whole = memory.type
        return whole if isinstance(whole, StructType) and derives(whole, this.type) else None

    def is_overridable(self, method: ir.Function, this: Ref | None) -> bool:
        return super().is_overridable(method, this) and self._whole_object(this) is None

    def invoke(
        self, instance: Instance, declared: Instance, given: list[Value], node: ir.Node, this: Ref | None
    ) -> Value:
        method = declared.function
        whole = self._whole_object(this) if "virtual" in method.specifiers else None
        if this is None or whole is None or whole is this.type or method.name.startswith("~"):
            return super().invoke(instance, declared, given, node, this)
        qualified = isinstance(node, ir.Call) and "::" in node.callee.text
        found = None if qualified else member(whole, method.name)
        chosen = (
            self.chosen(found, given, node, Frame(instance.scope)) if isinstance(found, Overloads) else None
        )
        if chosen is None or not isinstance(found, Overloads) or found.owner.struct is None:
            return super().invoke(instance, declared, given, node, this)
        return super().invoke(chosen[0], chosen[1], given, node, ref_at(this, found.owner.struct))

    def run_body(self, function: ir.Function, f: Frame, outer: Any = None) -> Value:
        result = super().run_body(function, f, outer)
        for parameter in function.parameters:
            copy = f.locals.get(parameter)
            if not isinstance(copy, Ref) or copy.type.__class__ is not StructType:
                continue
            if copy.memory and copy.memory.node is parameter and self.mask and shares_when_copied(copy.type):
                self.destroy(copy, parameter, f)
        return result

    # Destruction

    def destroy(self, ref: Ref, node: ir.Node, f: Frame) -> None:
        if isinstance(ref.type, OpaqueType):
            destroy_container(self._machine, ref, node, f)
        else:
            super().destroy(ref, node, f)

    def deallocate(self, function: str, pointer: Value, node: ir.Node, f: Frame) -> None:
        type_ = pointer.type.target if isinstance(pointer.type, PointerType) else VOID
        if self._operator(type_, function, pointer, node, f) is None and not f.scope.world.declarations(
            "operator delete"
        ):
            self.release(function, pointer, node)

    def delete(self, pointer: Value, node: ir.Delete, f: Frame) -> Value:
        if pointer.memory is not None and isinstance(pointer.type, PointerType) and not node.array:
            ref = ref_at(pointer, pointer.type.target)
            ref = ref_at(pointer, self._whole_object(ref) or ref.type)
            if needs_destruction(ref.type):
                self.destroy(ref, node, f)
        self.deallocate("delete[]" if node.array else "delete", pointer, node, f)
        return NOTHING
