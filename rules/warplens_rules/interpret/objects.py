"""Structs and arrays as values: their parts, references to them, and how they are converted."""

from __future__ import annotations

from warplens_rules.interpret.compile.lambdas import copy_of_lambda
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.interpret.proxies import BitField, moved_by
from warplens_rules.model import ir
from warplens_rules.model.types import (
    CONST,
    CV,
    DIM3,
    PACKED,
    UNKNOWN,
    UNSIGNED_LONG,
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
    pointer_to,
)
from warplens_rules.semantics.class_traits import (
    copies_itself,
    needs_destruction,
)
from warplens_rules.semantics.entities import BRACES, CALLABLE, Foreign, Overloads, Qualified, Static
from warplens_rules.semantics.layout import stored_type
from warplens_rules.semantics.overloads import (
    conversion_function,
    with_signature,
)
from warplens_rules.semantics.ranking import argument_of, is_alike
from warplens_rules.semantics.resolve import inside, settle
from warplens_rules.semantics.traits import (
    foreign_member,
)
from warplens_rules.values.arithmetic import displace
from warplens_rules.values.conversions import convert
from warplens_rules.values.taint import UNMODELLED
from warplens_rules.values.value import (
    BY_REFERENCE,
    BY_RVALUE_REFERENCE,
    RVALUE,
    Ref,
    Value,
    ref_at,
    unknown_from,
)

# What the parts of an object take over from it.
_INHERITED = CV | PACKED | RVALUE


def part(m: Interpreter, whole: Value, offset: int, type_: Type) -> Ref:
    return moved_by(whole, offset, type_, whole.cv & _INHERITED if whole.__class__ is Ref else 0)


def as_base(m: Interpreter, whole: Ref, base: Type) -> Ref:
    offset = None if whole.type is base else base_offset(whole.type, base)
    return whole if offset is None else m.part(whole, offset, base)


def field_of(m: Interpreter, base: Value, field: Field, node: ir.Node) -> Value:
    if base.__class__ is not Ref:
        found: Value | None = base.data.get(field.offset) if base.data.__class__ is dict else None
        if found is not None and found.type is field.type and not (field.bits or field.reference):
            return found
        base = m.temporary(base, node).seen_as(RVALUE)
    if field.reference:
        pointer = m.load(m.part(base, field.offset, stored_type(field)), node)
        return ref_at(pointer, field.type, field.cv | BY_REFERENCE)
    ref = moved_by(base, field.offset, field.type, base.cv & _INHERITED | field.cv)
    if ref.cv and field.declaration and "mutable" in field.declaration.specifiers:
        ref.cv &= ~CONST
    if field.bits is not None and isinstance(field.type, IntType):
        return BitField(field.type, ref, *field.bits).whole().seen_as(ref.cv)
    return ref


def field(m: Interpreter, base: Value, name: str, node: ir.Node, f: Frame) -> Value:
    type_ = base.type
    if isinstance(type_, StructType):
        found = type_.fields.get(name)
        if found is not None:
            return m.field_of(base, found, node)
        other = settle(inside(type_, name, f.scope))
        if isinstance(other, (Value, Static, Overloads)):
            return m.named(other, node, f)
    if name == "value" and isinstance(type_, OpaqueType):
        trait = foreign_member(Foreign(type_.identifier, type_.arguments), name)
        if isinstance(trait, Value):
            return trait
    other_field: Value = f.scope.world.library.field(m, base, name, node, f)
    return other_field


def element(m: Interpreter, first: Value, index: Value, node: ir.Node, f: Frame) -> Ref:
    type_ = first.type.target if isinstance(first.type, PointerType) else UNKNOWN
    ref = Ref(type_, None)
    ref.cv = getattr(first.type, "cv", 0)
    displace(first, ref, m.known(index), extent(type_))
    return ref


def elements(m: Interpreter, container: Value, node: ir.Node) -> tuple[Value, Value]:
    """A pointer to the first element, and the count."""
    if isinstance(container.type, ArrayType):
        array = container if isinstance(container, Ref) else m.temporary(container, node)
        first = array.retyped(pointer_to(container.type.element, array.cv & CV))
        return first, Value(UNSIGNED_LONG, container.type.length)
    return Value(pointer_to(UNKNOWN), None, UNMODELLED), Value(UNSIGNED_LONG, None)


def coerce(m: Interpreter, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
    """`given` as a value of `type_`, by whatever conversion applies. That of an lvalue is a copy."""
    source = given.type
    if given.__class__ is Ref and (source.is_aggregate or source is CALLABLE):
        assert isinstance(given, Ref)
        if source is CALLABLE:
            return copy_of_lambda(m, m.read(given, node), node, f)
        if source is type_ or (type_ is UNKNOWN and source.__class__ is StructType):
            is_plain = not (copies_itself(source) or needs_destruction(source))
            return m.load(given, node) if is_plain else _made_from(m, given, source, node, f)
    if source.__class__ is not StructType:
        given = m.read(given, node)
        source = given.type
    if source is type_ or type_ is UNKNOWN or type_ is VOID:
        return given
    if source is BRACES or (type_.is_aggregate and not is_alike(source, type_)):
        return _made_from(m, given, type_, node, f)
    if isinstance(source, StructType) and not is_alike(source, type_):
        found = m.converted(given, type_, node, f)
        return found or unknown_from(type_, m.read(m.taken(given), node))
    if type_.is_aggregate or isinstance(type_, OpaqueType) or source is CALLABLE:
        return m.read(m.taken(given), node).retyped(type_) if source is not CALLABLE else given
    if isinstance(source, PointerType) and isinstance(type_, PointerType) and given.memory is not None:
        given = _among_bases(m, given, source.target, type_.target)
    return convert(given, type_, node)


def _among_bases(m: Interpreter, pointer: Value, source: Type, target: Type) -> Value:
    if source is target or source.__class__ is not StructType or target.__class__ is not StructType:
        return pointer
    offset = base_offset(source, target) or -(base_offset(target, source) or 0)
    return moved_by(pointer, offset, target).address() if offset else pointer


def _made_from(m: Interpreter, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
    ref = m.allocate("a temporary", type_, node)
    m.initialise(ref, given, node, f)
    return m.prvalue(ref, node)


def converted(
    m: Interpreter, given: Value, type_: Type | None, node: ir.Node, f: Frame, explicit: bool = False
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
    result = m.call_chosen(choice, [], node, f, given if isinstance(given, Ref) else m.temporary(given, node))
    return m.read(result, node) if type_ is None else m.coerce(result, type_, node, f)


def narrowed(m: Interpreter, value: Value, wanted: Qualified) -> Value:
    """Of an overloaded name, the function that a pointer of the wanted type can point to."""
    if wanted.signature is None or not isinstance(value.data, Overloads):
        return value
    return Value(CALLABLE, with_signature(value.data, wanted.signature), value.taint)


def copy_of(m: Interpreter, source: Value, node: ir.Node, f: Frame) -> Value:
    """What `auto x = source` gives."""
    type_ = source.type
    decays = isinstance(type_, ArrayType) and type_.decays
    return m.read(source, node) if decays else m.coerce(source, type_, node, f)


def reference_to(m: Interpreter, given: Value, wanted: Qualified, node: ir.Node, f: Frame) -> Ref:
    """What a reference names when it is bound to `given`."""
    type_, source = wanted.type, given.type
    cv = wanted.cv | (BY_RVALUE_REFERENCE if wanted.reference == "&&" else BY_REFERENCE)
    if source is type_ and isinstance(given, Ref) and given.memory.__class__ is not BitField:
        return given.seen_as(cv | given.cv & (CV | PACKED if type_ is UNKNOWN else PACKED))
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
        return m.as_base(given, type_).seen_as(cv | given.cv & PACKED)
    if wanted.reference == "&" and not wanted.cv and given.data is not None and not is_unread:
        m.unmodelled(node, "a reference is bound to something that we take for a copy")
    value = (
        given
        if is_direct and given.__class__ is Value and source.is_aggregate
        else m.coerce(given, type_, node, f)
    )
    return m.as_base(m.temporary(value, node), type_).seen_as(cv)


def _converts(source: Type, type_: Type) -> bool:
    """Whether both are known well enough to say that they differ."""
    if isinstance(source, OpaqueType) or isinstance(type_, OpaqueType):
        return False
    return source.is_aggregate != type_.is_aggregate or all(
        isinstance(x, StructType) and x.declaration and "?" not in x.name and not x.bases
        for x in (source, type_)
    )
