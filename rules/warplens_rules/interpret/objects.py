"""Structs and arrays as values: their parts, references to them, and how they are converted and destroyed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from warplens_rules.interpret import construction
from warplens_rules.interpret.compile.code import Code, T, kept_on
from warplens_rules.interpret.compile.expressions import Arguments
from warplens_rules.interpret.compile.lambdas import copy_of_lambda
from warplens_rules.interpret.flow import Flow
from warplens_rules.interpret.proxies import BitField, moved_by
from warplens_rules.model import ir
from warplens_rules.model.types import (
    CONST,
    CV,
    DIM3,
    NO_RANK,
    PACKED,
    UNKNOWN,
    VOID,
    ArrayType,
    Field,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    base_offset,
    extent,
)
from warplens_rules.semantics.class_traits import (
    copies_itself,
    destructor,
    has_identity,
    needs_destruction,
)
from warplens_rules.semantics.entities import BRACES, CALLABLE, Frame, Overloads, Qualified
from warplens_rules.semantics.layout import is_empty, stored_type
from warplens_rules.semantics.overloads import Choice, conversion_function, with_signature
from warplens_rules.semantics.ranking import argument_of, is_alike
from warplens_rules.values.conversions import convert, from_bits
from warplens_rules.values.value import (
    BY_REFERENCE,
    BY_RVALUE_REFERENCE,
    RVALUE,
    ZERO,
    Ref,
    Value,
    ref_at,
    unknown_from,
)

# What the parts of an object take over from it.
_INHERITED = CV | PACKED | RVALUE


class Objects(Flow, ABC):
    def __init__(self, budget: int) -> None:
        super().__init__(budget)
        # The objects to destroy at the end of the running expressions.
        self.temporaries: list[Ref] = []

    @abstractmethod
    def chosen(self, overloads: Overloads, given: list[Value], this: Ref | None = None) -> Choice | None: ...

    @abstractmethod
    def call_chosen(
        self, choice: Choice, given: list[Value], node: ir.Node, f: Frame, this: Ref | None
    ) -> Value: ...

    @abstractmethod
    def opaque_call(self, what: str, given: list[Value], node: ir.Node) -> Value: ...

    @abstractmethod
    def run(self, code: Callable[[Any, Frame], T], f: Frame) -> T: ...

    def call_overloads(
        self, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame, this: Ref | None = None
    ) -> Value | None:
        """None when no overload fits."""
        choice = self.chosen(overloads, given, this)
        return None if choice is None else self.call_chosen(choice, given, node, f, this)

    # Parts

    def part(self, whole: Value, offset: int, type_: Type) -> Ref:
        return moved_by(whole, offset, type_, whole.cv & _INHERITED if whole.__class__ is Ref else 0)

    def as_base(self, whole: Ref, base: Type) -> Ref:
        offset = None if whole.type is base else base_offset(whole.type, base)
        return whole if offset is None else self.part(whole, offset, base)

    def field_of(self, base: Value, field: Field, node: ir.Node) -> Value:
        if base.__class__ is not Ref:
            found: Value | None = base.data.get(field.offset) if base.data.__class__ is dict else None
            if found is not None and found.type is field.type and not (field.bits or field.reference):
                return found
            base = self.temporary(base, node).seen_as(RVALUE)
        if field.reference:
            pointer = self.load(self.part(base, field.offset, stored_type(field)), node)
            return ref_at(pointer, field.type, field.cv | BY_REFERENCE)
        ref = moved_by(base, field.offset, field.type, base.cv & _INHERITED | field.cv)
        if ref.cv and field.declaration and "mutable" in field.declaration.specifiers:
            ref.cv &= ~CONST
        if field.bits is not None and isinstance(field.type, IntType):
            return BitField(field.type, ref, *field.bits).whole().seen_as(ref.cv)
        return ref

    # Objects that no variable names

    def temporary(self, value: Value, node: ir.Node | None = None) -> Ref:
        """A value whose `origin` is a `Ref` was made there, and no variable has taken it over yet."""
        home = value.origin
        if isinstance(home, Ref) and home.type is value.type and home.memory and not home.memory.moved:
            return home
        return super().temporary(value, node)

    def prvalue(self, ref: Ref, node: ir.Node) -> Value:
        """The value of an object just made. It ends with the expression unless something takes it."""
        value = self.load(ref, node)
        if ref.type.__class__ is StructType and has_identity(ref.type):
            value.origin = ref
            if needs_destruction(ref.type):
                self.temporaries.append(ref)
        return value

    def taken(self, value: Value) -> Value:
        """An rvalue that something has taken over is not destroyed where it was."""
        home = value if isinstance(value, Ref) and value.cv & RVALUE else value.origin
        if isinstance(home, Ref) and home.memory is not None:
            home.memory.moved = True
        return value

    def materialised(self, value: Value, node: ir.Node) -> Value:
        """Gives a place of its own to a value that a function or one side of a `?:` has handed over."""
        if value.type.__class__ is not StructType or value.__class__ is Ref or not has_identity(value.type):
            return value
        ref = self.allocate("a temporary", value.type, node)
        self.place(ref, value, node)
        return self.prvalue(ref, node)

    def place(self, ref: Ref, value: Value, node: ir.Node) -> None:
        """Makes `ref` the very object that `value` was made as, with its pointers into itself."""
        home = value.origin
        if isinstance(home, Ref) and value.data.__class__ is dict:
            inner = {
                at: moved_by(ref, item.data, VOID).retyped(item.type)
                for at, item in value.data.items()
                if item.memory is home.memory and item.data.__class__ is int
            }
            value = self.taken(value).retyped(value.type)
            value.data = value.data | inner
        if not is_empty(value.type):
            self.store(ref, value, node)
        if value.type.is_aggregate:
            construction.mark_dynamic_types(self, ref)

    # Conversions

    def coerce(self, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
        """`given` as a value of `type_`, by whatever conversion applies. That of an lvalue is a copy."""
        source = given.type
        if given.__class__ is Ref and (source.is_aggregate or source is CALLABLE):
            assert isinstance(given, Ref)
            if source is CALLABLE:
                return copy_of_lambda(self, self.read(given, node), node, f)
            if source is type_ or (type_ is UNKNOWN and source.__class__ is StructType):
                is_plain = not (copies_itself(source) or needs_destruction(source))
                return self.load(given, node) if is_plain else self._made_from(given, source, node, f)
        if source.__class__ is not StructType:
            given = self.read(given, node)
            source = given.type
        if source is type_ or type_ is UNKNOWN or type_ is VOID:
            return given
        if source is BRACES or (type_.is_aggregate and not is_alike(source, type_)):
            return self._made_from(given, type_, node, f)
        if isinstance(source, StructType) and not is_alike(source, type_):
            found = self.converted(given, type_, node, f)
            return found or unknown_from(type_, self.read(self.taken(given), node))
        if type_.is_aggregate or isinstance(type_, OpaqueType) or source is CALLABLE:
            return self.read(self.taken(given), node).retyped(type_) if source is not CALLABLE else given
        if isinstance(source, PointerType) and isinstance(type_, PointerType) and given.memory is not None:
            given = self._among_bases(given, source.target, type_.target)
        return convert(given, type_, node)

    def _among_bases(self, pointer: Value, source: Type, target: Type) -> Value:
        if source is target or source.__class__ is not StructType or target.__class__ is not StructType:
            return pointer
        offset = base_offset(source, target) or -(base_offset(target, source) or 0)
        return moved_by(pointer, offset, target).address() if offset else pointer

    def _made_from(self, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
        ref = self.allocate("a temporary", type_, node)
        self.initialise(ref, given, node, f)
        return self.prvalue(ref, node)

    def converted(
        self, given: Value, type_: Type | None, node: ir.Node, f: Frame, explicit: bool = False
    ) -> Value | None:
        """A struct through its own `operator T`; with no `type_`, through the only one. Else None."""
        struct = given.type
        if not isinstance(struct, StructType) or struct.scope is None:
            return None
        key = ("converted", type_, given.cv & CV, explicit)
        if key not in struct.scope.cache:
            struct.scope.cache[key] = conversion_function(argument_of(given), type_, explicit)
        if (choice := struct.scope.cache[key]) is None:
            return None
        result = self.call_chosen(
            choice, [], node, f, given if isinstance(given, Ref) else self.temporary(given, node)
        )
        return self.read(result, node) if type_ is None else self.coerce(result, type_, node, f)

    def narrowed(self, value: Value, wanted: Qualified) -> Value:
        """Of an overloaded name, the function that a pointer of the wanted type can point to."""
        if wanted.signature is None or not isinstance(value.data, Overloads):
            return value
        return Value(CALLABLE, with_signature(value.data, wanted.signature), value.taint)

    def copy_of(self, source: Value, node: ir.Node, f: Frame) -> Value:
        """What `auto x = source` gives."""
        type_ = source.type
        decays = isinstance(type_, ArrayType) and type_.decays
        return self.read(source, node) if decays else self.coerce(source, type_, node, f)

    def reference_to(self, given: Value, wanted: Qualified, node: ir.Node, f: Frame) -> Ref:
        """What a reference names when it is bound to `given`."""
        type_, source = wanted.type, given.type
        cv = wanted.cv | (BY_RVALUE_REFERENCE if wanted.reference == "&&" else BY_REFERENCE)
        is_unread = type_.size is None or source.size is None
        if type_ is UNKNOWN:
            cv |= given.cv & CV
        is_direct = (
            source is type_
            or base_offset(source, type_) is not None
            or source.name == type_.name
            or (is_unread and type_ is not DIM3 and source is not BRACES and not _converts(source, type_))
        )
        if isinstance(given, Ref) and is_direct and not isinstance(given.memory, BitField):
            return self.as_base(given, type_).seen_as(cv | given.cv & PACKED)
        if wanted.reference == "&" and not wanted.cv and given.data is not None and not is_unread:
            self.unmodelled(node, "a reference is bound to something that we take for a copy")
        value = (
            given
            if is_direct and given.__class__ is Value and source.is_aggregate
            else self.coerce(given, type_, node, f)
        )
        return self.as_base(self.temporary(value, node), type_).seen_as(cv)

    # Construction

    def foreign_construct(self, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
        self.store(ref, unknown_from(ref.type, *(self.read(item, node) for item in given or ())), node)

    def initialise(self, ref: Ref, given: Value, node: ir.Node, f: Frame) -> None:
        """`T x = given`."""
        construction.initialise(self, ref, given, node, f)

    def construct(self, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
        """`T x(given)`, or `T x` when `given` is None."""
        construction.construct(self, ref, given, node, f)

    def make(self, type_: Type, given: list[Value], node: ir.Node, f: Frame) -> Value:
        """`T(given)`."""
        if len(given) == 1 and not isinstance(type_, (StructType, OpaqueType)):
            explicit = self.converted(given[0], type_, node, f, explicit=True)
            return explicit or self.coerce(given[0], type_, node, f)
        ref = self.allocate("a temporary", type_, node)
        self.construct(ref, given, node, f)
        return self.prvalue(ref, node)

    def zero(self, ref: Ref, node: ir.Node) -> None:
        zeros = Value(ref.type, {})
        zeros.fill = ZERO
        if not is_empty(ref.type):
            self.store(ref, zeros if ref.type.is_aggregate else from_bits(0, ref.type), node)

    def declare_object(
        self, node: ir.Variable, type_: Type, initial: Code | None, given: Arguments | None, f: Frame
    ) -> Ref:
        ref: Ref = self.allocate(node.name, type_, node)
        f.locals[node] = ref
        first = self.run(initial, f) if initial else None
        # A length that is written but not known is not that of the list.
        if first is not None and isinstance(node.type, ir.ArrayOf) and node.type.length is None:
            ref = f.locals[node] = self.allocate(node.name, construction.sized_for(type_, first), node)
        if first is not None:
            self.initialise(ref, first, node, f)
        else:
            self.construct(ref, self.run(given, f) if given else None, node, f)
        if needs_destruction(type_) and (not isinstance(first, Ref) or not isinstance(type_, OpaqueType)):
            f.cleanups.append(ref)
        return ref

    def holding(self, declaration: ir.Declaration, value: Value, node: ir.Node) -> Ref:
        """A new variable that takes over a value."""
        ref = self.allocate(declaration.name, value.type, declaration)
        assert ref.memory is not None
        if value.origin.__class__ is Ref:
            self.place(ref, value, node)
        else:
            ref.memory.put(0, value, value.type.size or extent(value.type))
        return ref

    def captured(self, source: Value, declaration: ir.Node, node: ir.Node, f: Frame, mutable: bool) -> Ref:
        """A lambda's own copy of a value."""
        is_array = isinstance(source.type, ArrayType) and isinstance(source, Ref)
        value = self.coerce(source, source.type, node, f) if is_array else self.copy_of(source, node, f)
        ref = self.allocate(getattr(declaration, "name", "this"), value.type, declaration)
        assert ref.memory is not None
        ref.memory.put(0, self.taken(value), extent(value.type))
        if self.private_space == "host" and not mutable:
            # It travels with the lambda to the device.
            ref.memory.space = "literal"
        return ref

    def bind(self, parameter: ir.Variable, wanted: Qualified, given: Value, node: ir.Node, f: Frame) -> Ref:
        """The object that a parameter names during a call."""
        if wanted.reference:
            return self.reference_to(given, wanted, node, f)
        type_ = wanted.type
        if given.type is not type_ or given.wrap or (given.__class__ is Ref and type_.rank == NO_RANK):
            value = self.coerce(given, type_, node, f)
        else:
            value = self.read(given, node)
            value = value if value.type is type_ else self.coerce(value, type_, node, f)
        if value.type is CALLABLE:
            travelled = given.__class__ is not Ref and self.private_space != "host" and not self.calls
            value = self.narrowed(copy_of_lambda(self, value, node, f) if travelled else value, wanted)
        if value.origin.__class__ is Ref:
            # The caller destroys it, at the end of its expression.
            home = self.temporary(value, node)
            assert home.memory is not None
            home.memory.name, home.memory.node = (
                parameter.name,
                node if isinstance(node, ir.KernelCall) else parameter,
            )
            return home.seen_as(wanted.cv)
        ref = self.holding(parameter, value, node)
        ref.cv = wanted.cv
        return ref

    # Destruction

    def destroy(self, ref: Ref, node: ir.Node, f: Frame) -> None:
        type_ = ref.type
        if isinstance(type_, StructType) and type_.is_polymorphic:
            construction.mark_as(self, ref)
        if found := destructor(type_):
            self.call_overloads(found, [], node, f, ref.seen_as(0))
        for part in reversed(construction.held_parts(self, ref, needs_destruction, node)):
            self.destroy(part, node, f)

    def end_life(self, ref: Ref, f: Frame) -> None:
        """For the lanes that made it, also those that are on their way to a `return` or a `break`."""
        memory = ref.memory
        if memory is not None and memory.node is not None and not memory.moved:
            mask, self.mask = self.mask, memory.mask
            made = memory.node
            is_named = isinstance(made, (ir.Variable, ir.KernelCall))
            self.destroy(
                ref, made if is_named else kept_on(made, "_temporary", lambda: ir.Temporary(made.at)), f
            )
            self.mask = mask

    def end_expression(self, f: Frame) -> None:
        while len(self.temporaries) > f.older_temporaries:
            self.end_life(self.temporaries.pop(), f)

    def destroy_locals(self, f: Frame, keep: int) -> None:
        """Runs the destructors at the end of a block."""
        while len(f.cleanups) > keep:
            self.end_life(f.cleanups.pop(), f)

    def outlast_expression(self, ref: Ref, f: Frame) -> None:
        """A temporary that a reference is bound to lasts as long as the reference."""
        for temporary in self.temporaries[f.older_temporaries :]:
            if temporary.memory is ref.memory:
                self.temporaries.remove(temporary)
                f.cleanups.append(temporary)


def _converts(source: Type, type_: Type) -> bool:
    """Whether both are known well enough to say that they differ."""
    if isinstance(source, OpaqueType) or isinstance(type_, OpaqueType):
        return False
    return source.is_aggregate != type_.is_aggregate or all(
        isinstance(x, StructType) and x.declaration and "?" not in x.name and not x.bases
        for x in (source, type_)
    )
