"""Vectors and smart pointers, of the standard library and of Thrust."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from warplens_rules.interpret.compile.expressions import is_list
from warplens_rules.judge.streams import DEFAULT_STREAM, Range, Work
from warplens_rules.library.host.copies import copy_contents
from warplens_rules.model import ir
from warplens_rules.model.types import (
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
from warplens_rules.modes.sampler import Symbol
from warplens_rules.modes.survey.trace import DEFAULTED, Allocation, Release
from warplens_rules.semantics.class_traits import needs_construction, needs_destruction, shares_when_copied
from warplens_rules.semantics.entities import BRACES, Closure, Frame, Overloads
from warplens_rules.semantics.lookup import member
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.memory import Space
from warplens_rules.values.taint import NOT_FROM_SOURCE
from warplens_rules.values.value import NOTHING, ZERO, Ref, Value, number, ref_at

if TYPE_CHECKING:
    from warplens_rules.modes.survey.machine import HostMachine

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
class Vector:
    first: Value
    count: Value
    memory: Allocation

    def measured(self) -> Vector:
        """Brings the size of its memory up to date."""
        memory, count = self.memory, number(self.count)
        known = count is not None and memory.type.size and not (memory.reserved or memory.shared)
        memory.size = count * memory.type.size if known else None
        memory.size_taint = self.count.taint & NOT_FROM_SOURCE
        return self


@dataclass(frozen=True, eq=False)
class Owner:
    """A smart pointer. `deleter` is a callable or a deallocator's name; None when nothing is released."""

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


def construct_container(m: HostMachine, ref: Ref, given: list[Value], node: ir.Node, f: Frame) -> bool:
    kind = template_name(ref.type)
    if kind not in SMART_POINTERS and kind not in VECTORS:
        return False
    values = [m.read(item, node) for item in given]
    if kind in VECTORS:
        named = ref.memory and ref.slots is not None and ref.memory.name != "a temporary"
        vector = _filled_vector(m, ref.type, values, node, f)
        vector.memory.name = ref.memory.name if ref.memory and named else ""
        m.store(ref, Value(ref.type, vector), node)
    elif values and isinstance(values[0].data, Owner):
        share(values[0])
        m.store(ref, Value(ref.type, values[0].data), node)
    else:
        m.store(ref, Value(ref.type, _owner(m, ref.type, values, node)), node)
    return True


def share(value: Value) -> None:
    """Notes a copy of a container that is not followed, so that the end of neither frees the memory."""
    data = value.data
    memory = (
        data.memory if isinstance(data, Vector) else data.pointer.memory if isinstance(data, Owner) else None
    )
    if isinstance(memory, Allocation):
        memory.shared = True


def destroy_container(m: HostMachine, ref: Ref, node: ir.Node, f: Frame) -> None:
    held = m.load(ref, node).data
    if isinstance(held, Owner):
        _delete(m, held, template_name(ref.type), node, f)
    elif isinstance(held, Vector) and not held.memory.shared and held.memory.space != "host":
        allocator = _own_allocator(ref.type)
        if allocator and "vector" not in held.memory.allocator:
            m.call_method(allocator, "deallocate", None, [held.first, held.count], node, f)
        elif template_name(ref.type) == "device_vector":
            held.memory.freed = (m.site(node), m.context)


# Vectors


def new_vector(m: HostMachine, type_: Type, count: Value, node: ir.Node) -> Vector:
    element, count = _argument(type_, 0) or UNKNOWN, convert(m.known(count), UNSIGNED_LONG)
    kind, allocator = template_name(type_), _argument(type_, 1)
    # Another allocator may give any kind of memory.
    space = VECTORS[kind] if allocator is None or allocator.name.startswith("std::allocator") else "unknown"
    size = binary("*", count, Value(UNSIGNED_LONG, element.size))
    memory = m.allocation(
        f"{'thrust' if kind.endswith('_vector') else 'std'}::{kind}", space, size, element, node
    )
    memory.filled, memory.fill = None, Value(element, None)
    return Vector(memory.start(), count, memory)


def _own_allocator(type_: Type) -> Value | None:
    allocator = _argument(type_, 1)
    return (
        Value(allocator, {}) if isinstance(allocator, StructType) and member(allocator, "allocate") else None
    )


def _allocated_vector(m: HostMachine, type_: Type, count: Value, node: ir.Node, f: Frame) -> Vector:
    allocator, count = _own_allocator(type_), convert(m.known(count), UNSIGNED_LONG)
    first = (
        m.call_method(allocator, "allocate", None, [count], node, f)
        if allocator and number(count)
        else NOTHING
    )
    if not isinstance(first.memory, Allocation) or first.memory.foreign or first.data != 0:
        return new_vector(m, type_, count, node)
    memory = first.memory
    memory.type = _argument(type_, 0) or UNKNOWN
    m.forget(memory, 0)
    return Vector(memory.start(), count, memory)


def _copy_elements(m: HostMachine, vector: Vector, source: Vector, node: ir.Node) -> None:
    size = Value(UNSIGNED_LONG, source.memory.size)
    copy_contents(m, vector.first, source.first, size)
    if source.memory.space == "global" and size.data:
        m.start(
            Work(m.site(node), DEFAULT_STREAM, m.context, ranges=[Range(source.memory, 0, size.data, False)])
        )
    if "global" in (source.memory.space, vector.memory.space):
        m.schedule.wait(DEFAULT_STREAM)


def _count(m: HostMachine, values: list[Value], node: ir.Node) -> Value:
    """How many elements a vector gets from these arguments."""
    first = values[0] if values else ZERO
    if first.type is BRACES:
        return Value(UNSIGNED_LONG, len(first.data[0]) if is_list(first) else None)
    if isinstance(first.data, Vector):
        count = Value(UNSIGNED_LONG, None) if first.data.memory.grows_unseen else first.data.count
        return count.retyped(count.type, first.taint & NOT_FROM_SOURCE)
    bounds = [bare(value) for value in values[:2]]
    if len(bounds) == 2 and all(isinstance(bound.type, PointerType) for bound in bounds):
        if first.memory is not None and first.data != values[1].data:
            m.touch(first, node, False)
        return binary("-", bounds[1], bounds[0])
    counts = isinstance(first.type, IntType) or isinstance(first.origin, Symbol)
    return first if counts and template_name(first.type) not in VECTORS else Value(UNSIGNED_LONG, None)


def _filled_vector(m: HostMachine, type_: Type, values: list[Value], node: ir.Node, f: Frame) -> Vector:
    vector = _allocated_vector(m, type_, _count(m, values, node), node, f)
    if values and isinstance(values[0].data, Vector):
        _copy_elements(m, vector, values[0].data, node)
    elif template_name(type_).endswith("_vector") or any(isinstance(value.data, Owner) for value in values):
        m.schedule.wait()
    if _fill_exactly(m, vector, values) or vector.memory.space != "host":
        return vector
    count = number(vector.count) or 0
    if values and is_list(values[0]):
        for index, item in enumerate(values[0].data[0][:_MOST_LISTED]):
            m.initialise(m.element(vector.first, Value(INT, index), node, f), item, node, f)
    elif values and isinstance(values[0].type, IntType):
        _fill(m, vector, values[1:], count if count <= _MOST_CONSTRUCTED else 0, node, f)
    return vector


def _fill_exactly(m: HostMachine, vector: Vector, values: list[Value]) -> bool:
    """For a count with a number or alone, and for a range of the same numbers."""
    element, count = vector.memory.type, number(vector.count)
    if not values or count is None or not isinstance(element, IntType | FloatType):
        return False
    if isinstance(values[0].type, IntType):
        return m.fill_exactly(vector.first, convert((*values, ZERO)[1], element), count)
    first = bare(values[0])
    is_same = first.type is vector.first.type and isinstance(first.data, int)
    return is_same and m.copy_exactly(vector.first, first, count * element.size)


def _fill(m: HostMachine, vector: Vector, model: list[Value], count: int, node: ir.Node, f: Frame) -> None:
    """Gives the first `count` elements the value of `model`, or else their default."""
    element = vector.memory.type
    if not model and not needs_construction(element):
        vector.memory.fill = DEFAULTED
        return
    original = m.temporary(m.taken(model[0]), node) if model else None
    for index in range(count):
        slot = m.element(vector.first, Value(INT, index), node, f)
        if original is None:
            m.construct(slot, None, node, f)
        else:
            m.initialise(slot, original, node, f)
    if original is not None and count and shares_when_copied(element):
        m.temporaries.append(original)


def vector_method(
    m: HostMachine, base: Value, vector: Vector, name: str, given: list[Value], node: ir.Node, f: Frame
) -> Value | None:
    first, count, on_device = vector.first, vector.count, vector.memory.allocator in _THRUST
    if vector.memory.grows_unseen:
        count = Value(UNSIGNED_LONG, None)
    if name == "size":
        return count
    if name == "empty":
        return m.compare("==", count, ZERO, node)
    if name in ("data", "begin", "cbegin", "end", "cend"):
        pointer = m.arithmetic("+", first, count, node) if name.endswith("end") else first
        return Value(UNKNOWN, Owner(pointer)) if on_device else pointer
    if name in ("operator[]", "at", "front", "back"):
        index = m.read(given[0], node) if given else ZERO if name == "front" else binary("-", count, _ONE)
        if vector.memory.allocator != "thrust::device_vector":
            return m.element(first, index, node, f)
        # Thrust copies the element for the host.
        m.schedule.wait()
        return m.temporary(Value(UNKNOWN, Owner(binary("+", first, m.known(index)))))
    if name == "reserve":
        vector.memory.size, vector.memory.reserved = None, True
        return NOTHING
    if isinstance(base, Ref) and name in ("push_back", "emplace_back"):
        _append(m, vector, given, name == "push_back", node, f)
        m.store(base, Value(base.type, replace(vector, count=binary("+", count, _ONE)).measured()), node)
        return NOTHING
    if (
        isinstance(base, Ref)
        and name in ("resize", "assign", "clear")
        and template_name(base.type) in VECTORS
    ):
        values = [m.read(item, node) for item in (given[:1] if name == "resize" else given)]
        resized = _resized(m, base.type, vector, values, node, f)
        if name == "resize" and (len(given) > len(values) or number(vector.count) != 0):
            _keep_elements(m, vector, resized, [m.read(item, node) for item in given])
        if resized.memory.fill is DEFAULTED and len(given) > len(values):
            m.forget(resized.memory, 0)
        m.store(base, Value(base.type, resized), node)
        return NOTHING
    return None


def _keep_elements(m: HostMachine, old: Vector, new: Vector, values: list[Value]) -> None:
    """After `resize(values)`, where contents are followed."""
    if isinstance(new.memory.type, IntType | FloatType) and _fill_exactly(m, new, values):
        sizes = (old.memory.size, new.memory.size)
        if (
            sizes[0] is None
            or sizes[1] is None
            or not m.copy_exactly(new.first, old.first, min(sizes[0], sizes[1]))
        ):
            m.forget(new.memory, 0)


def _append(
    m: HostMachine, vector: Vector, given: list[Value], copies: bool, node: ir.Node, f: Frame
) -> None:
    m.appended[vector.memory] = m.appended.get(vector.memory, 0) + 1
    # The size of memory is not undone with a branch, and only the standard allocator's is known.
    vector.memory.size = None
    vector.memory.reserved |= bool(m.context) or "vector" not in vector.memory.allocator
    if vector.memory.space != "host":
        return
    slot = m.element(vector.first, vector.count, node, f)
    has_one = number(vector.count) == m.appended[vector.memory] - 1 == 1 and not vector.memory.reserved
    if has_one and not copies and shares_when_copied(vector.memory.type):
        # It outgrows its room for one, copies that element and destroys the original.
        m.destroy(ref_at(vector.first, vector.memory.type), node, f)
    if not copies or not given:
        m.construct(slot, given, node, f)
        return
    m.initialise(slot, given[0], node, f)
    if not isinstance(given[0], Ref) and shares_when_copied(given[0].type):
        m.temporaries.append(m.temporary(given[0], node))


def _resized(
    m: HostMachine, type_: Type, old: Vector, values: list[Value], node: ir.Node, f: Frame
) -> Vector:
    vector = _filled_vector(m, type_, values, node, f)
    if vector.memory.fill is DEFAULTED and number(old.count) != 0:
        m.forget(vector.memory, 0)
    vector.memory.name, sizes = old.memory.name, (old.memory.size, vector.memory.size)
    if sizes[0] is None or sizes[1] is None or old.memory.shared:
        return vector
    if sizes[1] < sizes[0]:
        # It keeps its room, so that a later growth may not move it.
        vector.memory.shared = True
    elif (
        sizes[1] > sizes[0] > 0 and old.memory.space == "global" and not old.count.taint | vector.count.taint
    ):
        old.memory.freed = (m.site(node), m.context)
    return vector


# Smart pointers


def _owner(m: HostMachine, type_: Type, values: list[Value], node: ir.Node) -> Owner:
    pointer, element = values[0] if values else _NULL, _argument(type_, 0) or UNKNOWN
    owner = Owner(pointer.retyped(pointer_to(innermost(element))), _deleter(type_, values[1:], node))
    wrong = owner.deleter in ("delete", "delete[]") and pointer.memory and pointer.memory.space != "host"
    wrong = wrong and not (isinstance(element, StructType) and member(element, "operator delete"))
    if wrong and isinstance(owner.deleter, str):
        # Where the owner is made is where its deleter has to be given.
        m.emit(Release(m.site(node), owner.deleter, pointer, None))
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


def _delete(m: HostMachine, owner: Owner, kind: str, node: ir.Node, f: Frame) -> None:
    pointer, deleter = owner.pointer, owner.deleter
    if pointer.memory is None or pointer.memory.foreign or deleter is None:
        return
    # Copies of a `shared_ptr` are not counted, so it releases only what it never shared.
    if kind == "shared_ptr" and getattr(pointer.memory, "shared", True):
        return
    if isinstance(deleter, Value):
        m.call(deleter, [pointer], node, f)
        return
    if (
        deleter == "delete"
        and isinstance(pointer.type, PointerType)
        and needs_destruction(pointer.type.target)
    ):
        m.destroy(ref_at(pointer, pointer.type.target), node, f)
    m.deallocate(deleter, pointer, node, f)


def owner_method(
    m: HostMachine, base: Value, owner: Owner, name: str, given: list[Value], node: ir.Node, f: Frame
) -> Value | None:
    if name == "get":
        return owner.pointer
    if name == "operator[]" and template_name(base.type) in ("unique_ptr", "shared_ptr"):
        return m.element(owner.pointer, m.read(given[0], node), node, f)
    if name == "release":
        if isinstance(base, Ref):
            m.store(base, Value(base.type, replace(owner, pointer=_NULL)), node)
        return owner.pointer
    if name == "reset" and isinstance(base, Ref):
        _delete(m, owner, template_name(base.type), node, f)
        new = _owner(m, base.type, [m.read(item, node) for item in given], node)
        keeps = _argument(base.type, 1) is not None
        m.store(base, Value(base.type, replace(new, deleter=owner.deleter) if keeps else new), node)
        return NOTHING
    return None


def make_owner(m: HostMachine, kind: str, type_: Type, given: list[Value], node: ir.Node, f: Frame) -> Value:
    """`make_unique<type_>(given)`, or `make_shared`."""
    element = innermost(type_)
    count = m.read(given[0], node) if given and element is not type_ else None
    pointer = m.new_object(element, count, [] if count else given, node, f)
    deleter = "delete[]" if count else "delete"
    return Value(f.scope.world.opaque(f"std::{kind}<{type_.name}>", kind, (type_,)), Owner(pointer, deleter))
