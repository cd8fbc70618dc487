"""Vectors and smart pointers, of the standard library and of Thrust."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from warplens_rules.interpret.compile.expressions import is_list
from warplens_rules.interpret.frames import Closure, Frame
from warplens_rules.library.host.api import ApiCall, Model, method_models, models
from warplens_rules.library.host.copies import copy_contents
from warplens_rules.library.host.free_store import deallocate, new_object
from warplens_rules.library.host.host import Host
from warplens_rules.library.table import LibraryObject
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BOOL,
    INT,
    UNKNOWN,
    UNSIGNED_LONG,
    VOID,
    ArrayType,
    FloatType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    innermost,
    pointer_to,
)
from warplens_rules.semantics.class_traits import needs_construction, needs_destruction, shares_when_copied
from warplens_rules.semantics.entities import BRACES, Overloads
from warplens_rules.semantics.lookup import member
from warplens_rules.semantics.resolve import as_type
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.host_records import DEFAULT_STREAM, DEFAULTED, Allocation, Range, Release
from warplens_rules.values.memory import Memory, Space
from warplens_rules.values.origins import Symbol
from warplens_rules.values.taint import CHOSEN, NOT_FROM_SOURCE
from warplens_rules.values.value import NOTHING, ZERO, Ref, Value, number, ref_at

VECTORS: dict[str, Space] = {
    "vector": "host",
    "initializer_list": "host",
    "host_vector": "host",
    "device_vector": "global",
    "universal_vector": "managed",
}
SMART_POINTERS = ("unique_ptr", "shared_ptr", "device_ptr")
_THRUST = ("thrust::device_vector", "thrust::universal_vector")
_MOST_CONSTRUCTED = 8
_MOST_LISTED = 64
_DEALLOCATOR = re.compile(r"\b(cudaFree|cudaFreeHost|free)\b")
_NULL = Value(pointer_to(VOID), 0)
_ONE = Value(INT, 1)


@dataclass(frozen=True, eq=False)
class Vector(LibraryObject):
    type_name = "std::vector"
    first: Value
    count: Value
    memory: Allocation

    @property
    def length(self) -> Value:
        return Value(UNSIGNED_LONG, None) if self.memory.grows_unseen else self.count

    def measured(self) -> Vector:
        """Brings the size of its memory up to date."""
        memory, count = self.memory, number(self.count)
        known = count is not None and memory.type.size and not (memory.reserved or memory.shared)
        memory.size = count * memory.type.size if known else None
        memory.size_taint = self.count.taint & NOT_FROM_SOURCE
        return self


@dataclass(frozen=True, eq=False)
class Owner(LibraryObject):
    """A smart pointer. `deleter` is a callable or a deallocator's name; None when nothing is released."""

    type_name = "std::unique_ptr"
    pointer: Value
    deleter: Value | str | None = None


def bare(value: Value) -> Value:
    """A smart pointer's pointer; any other value itself."""
    return value.data.pointer if isinstance(value.data, Owner) else value


def template_name(type_: Type) -> str:
    return type_.identifier if isinstance(type_, OpaqueType) else ""


def _argument(type_: Type, index: int) -> Type | None:
    found = type_.arguments[index : index + 1] if isinstance(type_, OpaqueType) else ()
    return None if not found else found[0] if isinstance(found[0], Type) else UNKNOWN


def construct_container(h: Host, ref: Ref, given: list[Value], node: ir.Node, f: Frame) -> bool:
    kind = template_name(ref.type)
    if kind not in SMART_POINTERS and kind not in VECTORS:
        return False
    values = [h.m.read(item, node) for item in given]
    if kind in VECTORS:
        named = ref.memory and ref.slots is not None and ref.memory.name != "a temporary"
        vector = _filled_vector(h, ref.type, values, node, f)
        vector.memory.name = ref.memory.name if ref.memory and named else ""
        h.m.store(ref, Value(ref.type, vector), node)
    elif values and isinstance(values[0].data, Owner):
        share(values[0])
        h.m.store(ref, Value(ref.type, values[0].data), node)
    else:
        h.m.store(ref, Value(ref.type, _owner(h, ref.type, values, node)), node)
    return True


def owned(value: Value) -> Memory | None:
    """What a vector or a smart pointer holds."""
    data = value.data
    return (
        data.memory if isinstance(data, Vector) else data.pointer.memory if isinstance(data, Owner) else None
    )


def share(value: Value) -> None:
    """Notes a copy of a container that is not followed, so that the end of neither frees the memory."""
    if isinstance(memory := owned(value), Allocation):
        memory.shared = True


def destroy_container(h: Host, ref: Ref, node: ir.Node, f: Frame) -> None:
    held = h.m.load(ref, node).data
    if isinstance(held, Owner):
        _delete(h, held, template_name(ref.type), node, f)
    elif isinstance(held, Vector) and not held.memory.shared and held.memory.space != "host":
        allocator = _own_allocator(ref.type)
        if allocator and "vector" not in held.memory.allocator:
            h.m.call_method(allocator, "deallocate", None, [held.first, held.count], node, f)
        elif template_name(ref.type) == "device_vector":
            held.memory.freed = (h.m.site(node), h.log.context)


# Vectors


def new_vector(h: Host, type_: Type, count: Value, node: ir.Node) -> Vector:
    element, count = _argument(type_, 0) or UNKNOWN, convert(h.m.known(count), UNSIGNED_LONG)
    kind, allocator = template_name(type_), _argument(type_, 1)
    # Another allocator may give any kind of memory.
    space = VECTORS[kind] if allocator is None or allocator.name.startswith("std::allocator") else "unknown"
    size = binary("*", count, Value(UNSIGNED_LONG, element.size))
    memory = h.heap.allocation(
        f"{'thrust' if kind.endswith('_vector') else 'std'}::{kind}", space, size, element, node
    )
    memory.filled, memory.fill = None, Value(element, None)
    return Vector(memory.start(), count, memory)


def _own_allocator(type_: Type) -> Value | None:
    allocator = _argument(type_, 1)
    return (
        Value(allocator, {}) if isinstance(allocator, StructType) and member(allocator, "allocate") else None
    )


def _allocated_vector(h: Host, type_: Type, count: Value, node: ir.Node, f: Frame) -> Vector:
    allocator, count = _own_allocator(type_), convert(h.m.known(count), UNSIGNED_LONG)
    first = (
        h.m.call_method(allocator, "allocate", None, [count], node, f)
        if allocator and number(count)
        else NOTHING
    )
    if not isinstance(first.memory, Allocation) or first.memory.foreign or first.data != 0:
        return new_vector(h, type_, count, node)
    memory = first.memory
    memory.type = _argument(type_, 0) or UNKNOWN
    h.m.forget(memory, 0)
    return Vector(memory.start(), count, memory)


def _copy_elements(h: Host, vector: Vector, source: Vector, node: ir.Node) -> None:
    size = Value(UNSIGNED_LONG, source.memory.size)
    copy_contents(h, vector.first, source.first, size)
    if source.memory.space == "global" and size.data:
        h.log.issue(node, DEFAULT_STREAM, Range(source.memory, 0, size.data, False))
    if "global" in (source.memory.space, vector.memory.space):
        h.log.wait(node, DEFAULT_STREAM)


def _count(h: Host, values: list[Value], node: ir.Node, takes_device_memory: bool = False) -> Value:
    """How many elements a vector gets from these arguments."""
    first = values[0] if values else ZERO
    if first.type is BRACES:
        return Value(UNSIGNED_LONG, len(first.data[0]) if is_list(first) else None)
    if isinstance(first.data, Vector):
        count = first.data.length
        return count.retyped(count.type, first.taint & NOT_FROM_SOURCE)
    bounds = [bare(value) for value in values[:2]]
    if len(bounds) == 2 and all(isinstance(bound.type, PointerType) for bound in bounds):
        # Thrust hands a range of plain pointers to the runtime's copy, which takes device memory too.
        is_copied = takes_device_memory and first.memory is not None and first.memory.space == "global"
        if first.memory is not None and first.data != values[1].data and not is_copied:
            h.heap.touch(first, node, False)
        return binary("-", bounds[1], bounds[0])
    counts = isinstance(first.type, IntType) or isinstance(first.origin, Symbol)
    return first if counts and template_name(first.type) not in VECTORS else Value(UNSIGNED_LONG, None)


def _filled_vector(h: Host, type_: Type, values: list[Value], node: ir.Node, f: Frame) -> Vector:
    element = getattr(values[0].type, "target", None) if values else None
    is_on_device = template_name(type_) == "device_vector" and element is _argument(type_, 0)
    vector = _allocated_vector(h, type_, _count(h, values, node, is_on_device), node, f)
    if values and isinstance(values[0].data, Vector):
        _copy_elements(h, vector, values[0].data, node)
    elif template_name(type_).endswith("_vector") or any(isinstance(value.data, Owner) for value in values):
        h.log.wait(node, None)
    if _fill_exactly(h, vector, values) or vector.memory.space != "host":
        return vector
    count = number(vector.count) or 0
    if values and is_list(values[0]):
        for index, item in enumerate(values[0].data[0][:_MOST_LISTED]):
            h.m.initialise(h.m.element(vector.first, Value(INT, index), node, f), item, node, f)
    elif values and isinstance(values[0].type, IntType):
        _fill(h, vector, values[1:], count if count <= _MOST_CONSTRUCTED else 0, node, f)
    return vector


def _fill_exactly(h: Host, vector: Vector, values: list[Value]) -> bool:
    """For a count with a number or alone, and for a range of the same numbers."""
    element, count = vector.memory.type, number(vector.count)
    if not h.data or not values or count is None or not isinstance(element, IntType | FloatType):
        return False
    if isinstance(values[0].type, IntType):
        return h.data.fill(vector.first, convert((*values, ZERO)[1], element), count)
    first = bare(values[0])
    is_same = first.type is vector.first.type and isinstance(first.data, int)
    return is_same and h.data.copy(vector.first, first, count * element.size)


def _fill(h: Host, vector: Vector, model: list[Value], count: int, node: ir.Node, f: Frame) -> None:
    """Gives the first `count` elements the value of `model`, or else their default."""
    element = vector.memory.type
    if not model and not needs_construction(element):
        vector.memory.fill = DEFAULTED
        return
    original = h.m.temporary(h.m.taken(model[0]), node) if model else None
    for index in range(count):
        slot = h.m.element(vector.first, Value(INT, index), node, f)
        if original is None:
            h.m.construct(slot, None, node, f)
        else:
            h.m.initialise(slot, original, node, f)
    if original is not None and count and shares_when_copied(element):
        h.m.temporaries.append(original)


def compare_vectors(h: Host, left: Value, right: Value, node: ir.Node) -> Value:
    for vector in (side.data for side in (left, right) if isinstance(side.data, Vector)):
        if number(vector.count) and vector.memory.space != "global":
            for index in (ZERO, binary("-", vector.count, _ONE)):
                h.heap.touch(ref_at(binary("+", vector.first, index), vector.memory.type), node, False)
    return Value(BOOL, None)


def _edge(call: ApiCall, vector: Vector) -> Value:
    first, at_end = vector.first, call.name.endswith("end")
    pointer = call.m.arithmetic("+", first, vector.length, call.node) if at_end else first
    return Value(UNKNOWN, Owner(pointer)) if vector.memory.allocator in _THRUST else pointer


def _element(call: ApiCall, vector: Vector) -> Value:
    end = binary("-", vector.length, _ONE) if call.name == "back" else ZERO
    index = call.m.read(call.operands[0], call.node) if call.operands else end
    if vector.memory.allocator != "thrust::device_vector":
        return call.m.element(vector.first, index, call.node, call.f)
    # Thrust copies the element for the host.
    call.h.log.wait(call.node, None)
    return call.m.temporary(Value(UNKNOWN, Owner(binary("+", vector.first, call.m.known(index)))))


def _reserve(call: ApiCall, vector: Vector) -> Value:
    vector.memory.size, vector.memory.reserved = None, True
    return NOTHING


def _push(call: ApiCall, vector: Vector) -> Value | None:
    if not isinstance(ref := call.lvalue, Ref):
        return None
    longer = replace(vector, count=binary("+", vector.length, _ONE))
    _append(call.h, vector, call.operands, call.name == "push_back", call.node, call.f)
    call.m.store(ref, Value(ref.type, longer.measured()), call.node)
    return NOTHING


def _resize(call: ApiCall, vector: Vector) -> Value | None:
    h, ref, resizes = call.h, call.lvalue, call.name == "resize"
    if not isinstance(ref, Ref) or template_name(ref.type) not in VECTORS:
        return None
    values = [h.m.read(item, call.node) for item in call.operands]
    resized = _resized(h, ref.type, vector, values[:1] if resizes else values, call.node, call.f)
    if resizes and (len(values) > 1 or number(vector.count) != 0):
        _keep_elements(h, vector, resized, values)
    if resizes and len(values) > 1 and resized.memory.fill is DEFAULTED:
        h.m.forget(resized.memory, 0)
    h.m.store(ref, Value(ref.type, resized), call.node)
    return NOTHING


def _keep_elements(h: Host, old: Vector, new: Vector, values: list[Value]) -> None:
    """After `resize(values)`, where contents are followed."""
    if h.data and _fill_exactly(h, new, values):
        sizes = (old.memory.size, new.memory.size)
        if (
            sizes[0] is None
            or sizes[1] is None
            or not h.data.copy(new.first, old.first, min(sizes[0], sizes[1]))
        ):
            h.m.forget(new.memory, 0)


def _append(h: Host, vector: Vector, given: list[Value], copies: bool, node: ir.Node, f: Frame) -> None:
    h.heap.appended[vector.memory] = h.heap.appended.get(vector.memory, 0) + 1
    # The size of memory is not undone with a branch, and only the standard allocator's is known.
    vector.memory.size = None
    vector.memory.reserved |= bool(h.log.context) or "vector" not in vector.memory.allocator
    if vector.memory.space != "host":
        return
    slot = h.m.element(vector.first, vector.count, node, f)
    has_one = number(vector.count) == h.heap.appended[vector.memory] - 1 == 1 and not vector.memory.reserved
    if has_one and not copies and shares_when_copied(vector.memory.type):
        # It outgrows its room for one, copies that element and destroys the original.
        h.m.destroy(ref_at(vector.first, vector.memory.type), node, f)
    if not copies or not given:
        h.m.construct(slot, given, node, f)
        return
    h.m.initialise(slot, given[0], node, f)
    if not isinstance(given[0], Ref) and shares_when_copied(given[0].type):
        h.m.temporaries.append(h.m.temporary(given[0], node))


def _resized(h: Host, type_: Type, old: Vector, values: list[Value], node: ir.Node, f: Frame) -> Vector:
    vector = _filled_vector(h, type_, values, node, f)
    if vector.memory.fill is DEFAULTED and number(old.count) != 0:
        h.m.forget(vector.memory, 0)
    vector.memory.name, sizes = old.memory.name, (old.memory.size, vector.memory.size)
    if sizes[0] is None or sizes[1] is None or old.memory.shared:
        return vector
    if sizes[1] < sizes[0]:
        # It keeps its room, so that a later growth may not move it.
        vector.memory.shared = True
    elif (
        sizes[1] > sizes[0] > 0 and old.memory.space == "global" and not old.count.taint | vector.count.taint
    ):
        old.memory.freed = (h.m.site(node), h.log.context)
    return vector


# Smart pointers


def _owner(h: Host, type_: Type, values: list[Value], node: ir.Node) -> Owner:
    pointer, element = values[0] if values else _NULL, _argument(type_, 0) or UNKNOWN
    owner = Owner(pointer.retyped(pointer_to(innermost(element))), _deleter(type_, values[1:], node))
    wrong = owner.deleter in ("delete", "delete[]") and pointer.memory and pointer.memory.space != "host"
    wrong = wrong and not (isinstance(element, StructType) and member(element, "operator delete"))
    if wrong and isinstance(owner.deleter, str):
        # Where the owner is made is where its deleter has to be given.
        h.log.emit(Release(h.m.site(node), owner.deleter, pointer, None))
    return replace(owner, deleter=None) if wrong else owner


def _deleter(type_: Type, given: list[Value], node: ir.Node) -> Value | str | None:
    declared = _argument(type_, 1)
    if given:
        if isinstance(given[0].data, (Closure, Overloads)) or isinstance(given[0].type, StructType):
            return given[0]
        named = _DEALLOCATOR.findall(node.text)
        return named[-1] if named else None
    if declared is None and template_name(type_) != "device_ptr":
        return "delete[]" if isinstance(_argument(type_, 0), ArrayType) else "delete"
    return Value(declared, {}) if isinstance(declared, StructType) else None


def _delete(h: Host, owner: Owner, kind: str, node: ir.Node, f: Frame) -> None:
    pointer, deleter = owner.pointer, owner.deleter
    if pointer.memory is None or pointer.memory.foreign or deleter is None:
        return
    # Copies of a `shared_ptr` are not counted, so it releases only what it never shared.
    if kind == "shared_ptr" and getattr(pointer.memory, "shared", True):
        return
    if isinstance(deleter, Value):
        h.m.call(deleter, [pointer], node, f)
        return
    if (
        deleter == "delete"
        and isinstance(pointer.type, PointerType)
        and needs_destruction(pointer.type.target)
    ):
        h.m.destroy(ref_at(pointer, pointer.type.target), node, f)
    deallocate(h, deleter, pointer, node, f)


def _index_owner(call: ApiCall, owner: Owner) -> Value | None:
    on_host = template_name(call.lvalue.type) in ("unique_ptr", "shared_ptr")
    return call.m.element(owner.pointer, call.value(0), call.node, call.f) if on_host else None


def _let_go(call: ApiCall, owner: Owner) -> Value:
    if isinstance(ref := call.lvalue, Ref):
        call.m.store(ref, Value(ref.type, replace(owner, pointer=_NULL)), call.node)
    return owner.pointer


def _reset(call: ApiCall, owner: Owner) -> Value | None:
    h, ref, node = call.h, call.lvalue, call.node
    if not isinstance(ref, Ref):
        return None
    _delete(h, owner, template_name(ref.type), node, call.f)
    new = _owner(h, ref.type, [h.m.read(item, node) for item in call.operands], node)
    keeps = _argument(ref.type, 1) is not None
    h.m.store(ref, Value(ref.type, replace(new, deleter=owner.deleter) if keeps else new), node)
    return NOTHING


def _make_owner(call: ApiCall) -> Value | None:
    kind, type_ = f"{call.name.removeprefix('make_')}_ptr", next(iter(call.foreign.arguments), None)
    if not isinstance(type_, Type):
        return None
    element, given = innermost(type_), call.operands
    count = call.m.read(given[0], call.node) if given and element is not type_ else None
    pointer = new_object(call.h, element, count, [] if count else given, call.node, call.f)
    made = call.f.scope.world.opaque(f"std::{kind}<{type_.name}>", kind, (type_,))
    return Value(made, Owner(pointer, "delete[]" if count else "delete"))


def _make(call: ApiCall) -> Value:
    return call.m.make(as_type(call.foreign, call.f.scope), call.operands, call.node, call.f)


def _of_object(run: Callable[[ApiCall, Any], Value | None]) -> Model:
    def model(call: ApiCall) -> Value | None:
        result = run(call, call.this.data)
        if result is not None and call.this.taint & CHOSEN:
            # Another branch may have left another object here.
            result = ref_at(result, result.type) if isinstance(result, Ref) else result.retyped(result.type)
            result.taint |= CHOSEN
        return result

    return model


models({" ".join((*VECTORS, *SMART_POINTERS)): _make, "make_unique make_shared": _make_owner})
method_models(
    Vector.type_name,
    {
        "size": _of_object(lambda call, vector: vector.length),
        "empty": _of_object(lambda call, vector: call.m.compare("==", vector.length, ZERO, call.node)),
        "data begin cbegin end cend": _of_object(_edge),
        "operator[] at front back": _of_object(_element),
        "reserve": _of_object(_reserve),
        "push_back emplace_back": _of_object(_push),
        "resize assign clear": _of_object(_resize),
    },
)
method_models(
    Owner.type_name,
    {
        "get": _of_object(lambda call, owner: owner.pointer),
        "operator[]": _of_object(_index_owner),
        "release": _of_object(_let_go),
        "reset": _of_object(_reset),
    },
)
