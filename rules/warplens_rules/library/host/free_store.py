"""`new` and `delete`, with the operators that a class may bring."""

from __future__ import annotations

from warplens_rules.interpret.frames import Frame
from warplens_rules.library.host.host import Host
from warplens_rules.model import ir
from warplens_rules.model.types import UNSIGNED_LONG, VOID, OpaqueType, PointerType, StructType, Type
from warplens_rules.semantics.class_traits import needs_construction
from warplens_rules.semantics.entities import Overloads
from warplens_rules.semantics.lookup import member
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.host_records import Allocation
from warplens_rules.values.taint import SIZEOF
from warplens_rules.values.value import Value, ref_at


def _allocates_itself(type_: Type) -> bool:
    """Whether the type has an `operator new`, or a base out of sight that may bring one."""
    if not isinstance(type_, StructType):
        return False
    own = type_.scope is not None and any(name.startswith("operator new") for name in type_.scope.members)
    return own or any(isinstance(base, OpaqueType) or _allocates_itself(base) for base, _ in type_.bases)


def new_object(
    h: Host, type_: Type, count: Value | None, given: list[Value] | None, node: ir.Node, f: Frame
) -> Value:
    size = Value(UNSIGNED_LONG, type_.size, SIZEOF)
    size = size if count is None else binary("*", h.m.known(count), size)
    own = _operator(h, type_, "new" if count is None else "new[]", size, node, f)
    if own is not None and isinstance(own.memory, Allocation) and own.data == 0 and own.memory.type is VOID:
        memory = own.memory
        memory.type = type_
    elif _allocates_itself(type_) or f.scope.world.declarations("operator new"):
        memory = h.heap.allocation("", "unknown", size, type_, node)
    else:
        memory = h.heap.allocation("new" if count is None else "new[]", "host", size, type_, node)
    if given is not None or needs_construction(type_):
        if count is None:
            h.m.construct(ref_at(memory.start(), type_), given, node, f)
        else:
            h.m.forget(memory, 0)
    return memory.start()


def _operator(h: Host, type_: Type, name: str, operand: Value, node: ir.Node, f: Frame) -> Value | None:
    """Calls a class's own `operator new` or `operator delete`."""
    found = member(type_, f"operator {name}") if isinstance(type_, StructType) else None
    return h.m.call_overloads(found, [operand], node, f) if isinstance(found, Overloads) else None


def deallocate(h: Host, function: str, pointer: Value, node: ir.Node, f: Frame) -> None:
    type_ = pointer.type.target if isinstance(pointer.type, PointerType) else VOID
    if _operator(h, type_, function, pointer, node, f) is None and not f.scope.world.declarations(
        "operator delete"
    ):
        h.heap.release(function, pointer, node)
