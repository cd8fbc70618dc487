"""How an object gets its first value, and how the compiler's own copy and assignment work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from warplens_rules.interpret.compile.expressions import is_list, standalone
from warplens_rules.interpret.compile.leaves import string_bytes
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.model.types import (
    DIM3,
    UNSIGNED,
    ArrayType,
    Field,
    OpaqueType,
    StructType,
    Type,
    array_of,
    base_offset,
    derives,
    innermost,
)
from warplens_rules.semantics.class_traits import (
    assignments,
    assigns_itself,
    constructors,
    copies_itself,
    has_constructors,
    is_aggregate_class,
    needs_construction,
    needs_destruction,
    takes_list,
)
from warplens_rules.semantics.entities import BRACES, CALLABLE, Qualified
from warplens_rules.semantics.layout import is_empty, parts, stored_type
from warplens_rules.semantics.overloads import conversion_function
from warplens_rules.semantics.ranking import argument_of, is_alike
from warplens_rules.semantics.runtime_structs import is_tuple
from warplens_rules.values.conversions import from_bits
from warplens_rules.values.value import RVALUE, Ref, Value, unknown_from

_MOST_CONSTRUCTED_ELEMENTS = 16
_MOST_LISTED_ELEMENTS = 1024


class _Slot(NamedTuple):
    """A base, a field or an element."""

    offset: int
    type: Type
    field: Field | None = None


def _slots(type_: Type) -> Iterator[_Slot]:
    if isinstance(type_, StructType):
        yield from (_Slot(offset, base) for base, offset in type_.bases)
        yield from (_Slot(field.offset, field.type, field) for field in type_.own)
    else:
        yield from (_Slot(*part) for part in parts(type_))


def _fields(type_: Type) -> dict[str, Field]:
    return type_.fields if isinstance(type_, StructType) else {}


def _is_union(type_: Type) -> bool:
    return isinstance(type_, StructType) and type_.declaration is not None and type_.declaration.union


def _at(m: Interpreter, whole: Ref, slot: _Slot, node: ir.Node) -> Ref:
    """For a reference, the pointer that stands for it."""
    if slot.field is None or slot.field.reference:
        return m.part(whole, slot.offset, stored_type(slot.field) if slot.field else slot.type)
    found = m.field_of(whole, slot.field, node)
    assert isinstance(found, Ref)
    return found


def held_parts(m: Interpreter, whole: Ref, wanted: Callable[[Type], bool], node: ir.Node) -> list[Ref]:
    """The bases, fields or elements whose type is `wanted`."""
    if _is_union(whole.type) or not wanted(whole.type):
        return []
    slots = (
        x for x in _within_limit(m, whole, node) if wanted(x.type) and not (x.field and x.field.reference)
    )
    return [_at(m, whole, slot, node) for slot in slots]


def _within_limit(m: Interpreter, whole: Ref, node: ir.Node) -> Iterator[_Slot]:
    """What is left out of a long array becomes unknown."""
    limit = max(_MOST_CONSTRUCTED_ELEMENTS, m.most_private_indices)
    if isinstance(whole.type, ArrayType) and (whole.type.length or limit + 1) > limit:
        m.store(whole, Value(whole.type, None), node)
        return islice(_slots(whole.type), limit)
    return _slots(whole.type)


# Virtual functions


def _polymorphic_bases(struct: StructType, start: int) -> Iterator[int]:
    yield start
    for base, offset in struct.bases:
        if isinstance(base, StructType) and base.is_polymorphic:
            yield from _polymorphic_bases(base, start + offset)


def mark_as(m: Interpreter, ref: Ref) -> None:
    """From now on, virtual calls on the object go to the functions of the type that `ref` has."""
    memory, struct = ref.memory, ref.type
    if memory is not None and isinstance(struct, StructType):
        is_everyones = (
            ref.data.__class__ is int and memory.space not in ("shared", "global") and m.mask is memory.mask
        )
        marks = (
            dict.fromkeys(_polymorphic_bases(struct, ref.data), (struct, ref.data)) if is_everyones else {}
        )
        memory.dynamic_types = {**memory.dynamic_types, **marks} if is_everyones else {}


def _holds_polymorphic(type_: Type) -> bool:
    type_ = innermost(type_)
    return isinstance(type_, StructType) and copies_itself(type_)


def mark_dynamic_types(m: Interpreter, ref: Ref) -> None:
    if _holds_polymorphic(ref.type) and not _is_union(ref.type):
        for slot in islice(_slots(ref.type), _MOST_LISTED_ELEMENTS):
            if not (slot.field and slot.field.reference):
                mark_dynamic_types(m, m.part(ref, slot.offset, slot.type))
        if getattr(ref.type, "is_polymorphic", False):
            mark_as(m, ref)


# Initialisation


def initialise(m: Interpreter, ref: Ref, given: Value, node: ir.Node, f: Frame) -> None:
    type_, source = ref.type, given.type
    if is_list(given):
        _from_braces(m, ref, given.data[0], given.data[1], node, f)
    elif source is BRACES:
        m.store(ref, unknown_from(type_, given), node)
    elif _takes_string(type_, given):
        _from_string(m, ref, given, node)
    elif not type_.is_aggregate:
        if isinstance(type_, OpaqueType) and not isinstance(source, OpaqueType) and type_ is not CALLABLE:
            m.construct(ref, [given], node, f)
        else:
            is_copy = source.name == type_.name and source is not CALLABLE and source.size is None
            m.store(
                ref, m.read(given, node).retyped(type_) if is_copy else m.coerce(given, type_, node, f), node
            )
    elif source.name == type_.name and not isinstance(given, Ref):
        m.place(ref, given.retyped(type_), node)
    elif source.name == type_.name and isinstance(type_, ArrayType) and isinstance(given, Ref):
        copy_parts(m, ref, given, node, f)
    elif _converts_itself(given, type_) and (converted := m.converted(given, type_, node, f)):
        m.place(ref, converted, node)
    else:
        _construct_from(m, ref, [given], node, f, explicit=False)


def _converts_itself(given: Value, type_: Type) -> bool:
    source = given.type
    return (
        isinstance(source, StructType)
        and source.scope is not None
        and not derives(source, type_)
        and conversion_function(argument_of(given), type_) is not None
    )


def _construct_from(
    m: Interpreter, ref: Ref, given: list[Value], node: ir.Node, f: Frame, explicit: bool
) -> None:
    overloads = constructors(ref.type)
    if overloads is None or explicit:
        m.construct(ref, given, node, f)
        return
    implicit = tuple(each for each in overloads.functions if "explicit" not in each.specifiers)
    if m.call_overloads(overloads._replace(functions=implicit), given, node, f, ref.seen_as(0)) is None:
        m.construct(ref, given, node, f)


def _takes_string(type_: Type, given: Value) -> bool:
    return isinstance(given.origin, ir.String) and isinstance(type_, ArrayType) and type_.element.size == 1


def _from_string(m: Interpreter, ref: Ref, given: Value, node: ir.Node) -> None:
    assert isinstance(ref.type, ArrayType)
    text, length = string_bytes(given.origin), ref.type.length
    if text is None or length is None or len(text) > _MOST_LISTED_ELEMENTS:
        m.store(ref, Value(ref.type, None), node)
        return
    m.zero(ref, node)
    for index, byte in enumerate(text[:length]):
        m.store(m.part(ref, index, ref.type.element), from_bits(byte, ref.type.element), node)


def sized_for(array: Type, initial: Value) -> Type:
    """The type of `T x[] = initial`."""
    if not isinstance(array, ArrayType):
        return array
    items = initial.data[0] if is_list(initial) else [initial]
    if len(items) == 1 and _takes_string(array, items[0]):
        text = string_bytes(items[0].origin)
        return array_of(array.element, None if text is None else len(text))
    waiting, count = items[::-1], 0
    while waiting and is_list(initial):
        _pass_over(array.element, waiting)
        count += 1
    return array_of(array.element, count or None)


def _is_elided(type_: Type, item: Value) -> bool:
    """Whether `item` is for the first part of an aggregate whose own braces were left out."""
    if not is_aggregate_class(type_) or isinstance(item.type, OpaqueType) or _takes_string(type_, item):
        return False
    is_whole = is_alike(item.type, type_) or derives(item.type, type_) or _converts_itself(item, type_)
    return not is_whole and any(_slots(type_))


def _listed_slots(type_: Type) -> Iterator[_Slot]:
    return islice(_slots(type_), 1 if _is_union(type_) else None)


def _pass_over(type_: Type, waiting: list[Value]) -> None:
    if not _is_elided(type_, waiting[-1]):
        waiting.pop()
        return
    for slot in _listed_slots(type_):
        if waiting:
            _pass_over(slot.type, waiting)


def _from_braces(
    m: Interpreter, ref: Ref, items: list[Value], designators: Sequence[str | None], node: ir.Node, f: Frame
) -> None:
    type_ = ref.type
    if isinstance(type_, OpaqueType) and type_ is not CALLABLE:
        listed = items and type_.identifier in ("vector", "?", "initializer_list")
        m.construct(ref, [Value(BRACES, (items, ()))] if listed else items, node, f)
    elif not type_.is_aggregate:
        m.store(ref, m.coerce(items[0], type_, node, f) if items else from_bits(0, type_), node)
    elif not is_aggregate_class(type_) or is_tuple(type_):
        m.construct(ref, [Value(BRACES, (items, ()))] if items and takes_list(type_) else items, node, f)
    elif len(items) == 1 and not any(designators) and _is_whole(type_, items[0]):
        m.initialise(ref, items[0], node, f)
    elif len(items) > max(_MOST_LISTED_ELEMENTS, m.most_private_indices) or (
        items and getattr(type_, "length", 0) is None
    ):
        m.store(ref, Value(type_, None), node)
    else:
        m.zero(ref, node)
        if any(designators):
            _fill_named(m, ref, dict(zip(designators, items, strict=True)), node, f)
        elif isinstance(type_, ArrayType) and not type_.decays and len(items) == 1 and is_list(items[0]):
            # The braces of the array inside a `std::array`, unless they are those of its first element.
            inner = not type_.element.is_aggregate or any(map(is_list, items[0].data[0]))
            _fill(m, ref, items[0].data[0][::-1] if inner else items, node, f)
        else:
            _fill(m, ref, items[::-1], node, f)


def _is_whole(type_: Type, item: Value) -> bool:
    is_object = isinstance(type_, StructType) or (isinstance(type_, ArrayType) and not type_.decays)
    return (is_object and (is_alike(item.type, type_) or derives(item.type, type_))) or _takes_string(
        type_, item
    )


def _fill(m: Interpreter, ref: Ref, waiting: list[Value], node: ir.Node, f: Frame) -> None:
    """`ref` is all zeros so far. `waiting` has the next item last."""
    type_, has_defaults = ref.type, needs_construction(ref.type)
    if _is_union(type_) and not waiting:
        _fill_named(m, ref, {}, node, f)
        return
    for slot in (
        _within_limit(m, ref, node) if has_defaults and not _is_union(type_) else _listed_slots(type_)
    ):
        if not waiting and not has_defaults:
            return
        if not waiting:
            _by_default(m, ref, slot, node, f, zeroed=True)
        elif _is_elided(slot.type, waiting[-1]) and not (slot.field and slot.field.reference):
            _fill(m, _at(m, ref, slot, node), waiting, node, f)
        else:
            _initialise_slot(m, ref, slot, waiting.pop(), node, f)


def _fill_named(m: Interpreter, ref: Ref, items: dict[str | None, Value], node: ir.Node, f: Frame) -> None:
    if None in items:
        m.store(ref, Value(ref.type, None), node)
        return
    is_chosen = _is_union(ref.type) and any(name in _fields(ref.type) for name in items)
    for slot in _slots(ref.type):
        name = slot.field.name if slot.field else None
        if name in items:
            _initialise_slot(m, ref, slot, items[name], node, f)
        elif name == "" and any(inner in _fields(slot.type) for inner in items):
            _fill_named(m, _at(m, ref, slot, node), items, node, f)
        elif is_chosen:
            continue
        elif (
            items
            and m.private_space != "host"
            and slot.field
            and getattr(slot.field.declaration, "initial", None)
        ):
            # Before C++20, nvcc gives a member that the designators pass over zero instead of its default.
            m.store(_at(m, ref, slot, node), Value(slot.type, None), node)
        else:
            _by_default(m, ref, slot, node, f, zeroed=True)


def _initialise_slot(m: Interpreter, whole: Ref, slot: _Slot, given: Value, node: ir.Node, f: Frame) -> None:
    field = slot.field
    if field is None or not field.reference:
        m.initialise(_at(m, whole, slot, node), given, node, f)
        return
    given = given.data[0][0] if is_list(given) and len(given.data[0]) == 1 else given
    bound = m.reference_to(given, Qualified(field.type, field.cv, "&&"), node, f)
    m.store(_at(m, whole, slot, node), bound.address().retyped(stored_type(field)), node)


def _by_default(
    m: Interpreter, whole: Ref, slot: _Slot, node: ir.Node, f: Frame, zeroed: bool = False
) -> None:
    declaration = slot.field.declaration if slot.field else None
    if declaration is not None and declaration.initial is not None:
        inner = Frame(getattr(whole.type, "scope", f.scope), whole.seen_as(0))
        _initialise_slot(m, whole, slot, standalone(declaration.initial)(m, inner), declaration, inner)
    elif (
        needs_construction(slot.type)
        and not (slot.field and slot.field.reference)
        and not _is_union(whole.type)
    ):
        m.construct(_at(m, whole, slot, node), [] if zeroed and slot.type.is_aggregate else None, node, f)


def construct(m: Interpreter, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
    type_ = ref.type
    only = given[0] if given and len(given) == 1 else None
    if isinstance(type_, OpaqueType) and type_ is not CALLABLE:
        f.scope.world.library.construct(m, ref, given, node, f)
    elif is_tuple(type_):
        f.scope.world.library.construct_tuple(m, ref, given, node, f)
    elif not type_.is_aggregate:
        if given is not None:
            m.store(ref, m.make(type_, given, node, f) if given else from_bits(0, type_), node)
    elif getattr(getattr(type_, "declaration", None), "has_virtual_base", False):
        m.unmodelled(node, "a virtual base class can't be followed")
        m.store(ref, Value(type_, None), node)
    elif only is not None and only.type.name == type_.name and not isinstance(only, Ref):
        m.place(ref, only.retyped(type_), node)
    elif overloads := constructors(type_):
        if given == [] and any("default" in x.specifiers and not x.parameters for x in overloads.functions):
            m.zero(ref, node)
        if m.call_overloads(overloads, given or [], node, f, ref.seen_as(0)) is None:
            _without_constructor(m, ref, given, node, f)
        elif isinstance(type_, StructType) and type_.is_polymorphic:
            mark_as(m, ref)
    elif (
        only is not None
        and (only.type.is_aggregate or isinstance(only.type, OpaqueType))
        and not is_list(only)
    ):
        _from_object(m, ref, only, node, f)
    elif type_ is DIM3:
        for axis in range(3):
            size = given[axis] if given and axis < len(given) else Value(UNSIGNED, 1)
            m.store(m.part(ref, 4 * axis, UNSIGNED), m.coerce(size, UNSIGNED, node, f), node)
    elif only is not None and (is_list(only) or _takes_string(type_, only)):
        m.initialise(ref, only, node, f)
    elif only is not None and isinstance(type_, ArrayType):
        m.store(ref, Value(type_, None), node)
    elif given or (given is not None and is_aggregate_class(type_)):
        _from_braces(m, ref, given, (), node, f)
    else:
        default_construct(m, ref, node, f, zero=given is not None)


def _without_constructor(
    m: Interpreter, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame
) -> None:
    """No declared constructor fits. Beside inherited ones, the default one is the compiler's."""
    overloads = constructors(ref.type)
    assert overloads is not None
    if not given and overloads.others and all("default" in each.specifiers for each in overloads.functions):
        default_construct(m, ref, node, f, zero=given is not None)
        return
    if not any(isinstance(item.type, OpaqueType) for item in given or ()) or m.private_space != "host":
        m.opaque_call(f"the constructor of `{ref.type.name}`", given or [], node)
    m.store(ref, Value(ref.type, None), node)


def _from_object(m: Interpreter, ref: Ref, given: Value, node: ir.Node, f: Frame) -> None:
    type_, source = ref.type, given.type
    if is_alike(source, type_) or source.name == type_.name or derives(source, type_):
        whole = given if isinstance(given, Ref) else m.temporary(given, node).seen_as(RVALUE)
        copy_parts(m, ref, m.as_base(whole, type_), node, f)
    elif {source.name, type_.name} == {"dim3", "uint3"}:
        m.store(ref, m.read(given, node).retyped(type_), node)
    else:
        converted = m.converted(given, type_, node, f, explicit=True)
        m.place(ref, converted or unknown_from(type_, m.read(given, node)), node)


def default_construct(m: Interpreter, ref: Ref, node: ir.Node, f: Frame, zero: bool) -> None:
    if zero:
        m.zero(ref, node)
    if isinstance(ref.type, StructType) and needs_construction(ref.type):
        construct_members(m, ref, {}, node, f)
    elif needs_construction(ref.type):
        for slot in _within_limit(m, ref, node):
            _by_default(m, ref, slot, node, f)


def construct_members(
    m: Interpreter,
    this: Ref,
    written: dict[str | Type, Callable[[], tuple[list[Value], ir.Node]]],
    node: ir.Node,
    f: Frame,
) -> None:
    """What a constructor does before its body. `written` gives the arguments for a field or a base."""
    struct = this.type
    assert isinstance(struct, StructType)
    if struct in written:
        given, call = written[struct]()
        m.construct(this, given[0].data[0] if given and call.text.endswith("}") else given, call, f)
        return
    for slot in _slots(struct):
        if slot.field is not None and struct.is_polymorphic:
            mark_as(m, this)
        listed = written.get(slot.field.name if slot.field else slot.type)
        if listed is not None:
            given, call = listed()
            if len(given) == 1 and (is_list(given[0]) or (slot.field and slot.field.reference)):
                _initialise_slot(m, this, slot, given[0], call, f)
            elif len(given) == 1 and isinstance(slot.type, OpaqueType):
                m.initialise(_at(m, this, slot, call), given[0], call, f)
            else:
                m.construct(_at(m, this, slot, call), given, call, f)
            m.end_expression(f)
        elif slot.field and not slot.field.name and any(x in written for x in _fields(slot.type)):
            construct_members(m, _at(m, this, slot, node), written, node, f)
        elif not (_is_union(struct) and written):
            _by_default(m, this, slot, node, f)
    if struct.is_polymorphic:
        mark_as(m, this)


# Copies


def _has_shared_padding(ref: Ref) -> bool:
    """Whether an heir's fields may lie in the object's last bytes."""
    type_, memory = ref.type, ref.memory
    if not isinstance(type_, StructType) or type_.declaration is None or type_.data_size == type_.extent:
        return False
    return memory is None or innermost(memory.type) is not type_


def _copies_bytes(m: Interpreter, ref: Ref, source: Ref, itself: bool, node: ir.Node) -> bool:
    if is_empty(ref.type) and not itself:
        return True
    if _is_union(ref.type) or not (itself or _has_shared_padding(ref)):
        m.store(ref, m.load(source, node).retyped(ref.type), node)
        return True
    return False


def _pairs(m: Interpreter, ref: Ref, source: Ref, node: ir.Node) -> Iterator[tuple[Ref, Ref]]:
    for slot in _within_limit(m, ref, node):
        if (
            source.cv & RVALUE
            and source.memory
            and isinstance(slot.type, OpaqueType)
            and needs_destruction(slot.type)
        ):
            # A library's owner is not followed far enough to be left empty.
            source.memory.moved = True
        yield _at(m, ref, slot, node), _at(m, source, slot, node)


def copy_parts(m: Interpreter, ref: Ref, source: Ref, node: ir.Node, f: Frame) -> None:
    """The compiler's own copy constructor, or its move constructor if `source` is expiring."""
    if not _copies_bytes(m, ref, source, copies_itself(ref.type), node):
        for part, original in _pairs(m, ref, source, node):
            m.initialise(part, original, node, f)
        if getattr(ref.type, "is_polymorphic", False):
            mark_as(m, ref)


def assign_parts(m: Interpreter, ref: Ref, source: Ref, node: ir.Node, f: Frame) -> None:
    """The compiler's own `operator=`."""
    if not _copies_bytes(m, ref, source, assigns_itself(ref.type), node):
        for part, original in _pairs(m, ref, source, node):
            assign(m, part, original, node, f)


def assign(m: Interpreter, ref: Ref, given: Value, node: ir.Node, f: Frame) -> None:
    """`ref = given`, for any type."""
    type_ = ref.type
    if overloads := assignments(type_):
        if m.call_overloads(overloads, [given], node, f, ref) is None:
            m.opaque_call("`operator=`", [given, ref], node)
        return
    if base_offset(given.type, type_) is None or not type_.is_aggregate:
        given = m.coerce(given, type_, node, f)
    if not type_.is_aggregate or (
        given.type is type_ and not isinstance(given, Ref) and not _needs_care(ref)
    ):
        m.store(ref, given, node)
        return
    source = given if isinstance(given, Ref) else m.temporary(given, node).seen_as(RVALUE)
    assign_parts(m, ref, m.as_base(source, type_), node, f)


def _needs_care(ref: Ref) -> bool:
    return has_constructors(ref.type) or assigns_itself(ref.type) or _has_shared_padding(ref)
