"""What the rules about copies and fills agree on, so that each mistake belongs to one of them."""

from __future__ import annotations

from typing import NamedTuple

from warplens_rules.checks.host_evidence import name, uncast
from warplens_rules.library.host.containers import VECTORS, template_name
from warplens_rules.model import ir
from warplens_rules.model.types import VOID, ArrayType, PointerType, Type, innermost
from warplens_rules.values.host_records import Allocation, Bulk, Transfer
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import CHOSEN
from warplens_rules.values.value import Value, number

# Whether the target and the source are on the device, by the value of `cudaMemcpyKind`.
ON_DEVICE = ((False, False), (True, False), (False, True), (True, True))


class End(NamedTuple):
    """The target or the source of a copy. `on_device` is what the call says of it, if anything."""

    role: str
    pointer: Value
    node: ir.Node
    on_device: bool | None

    @property
    def memory(self) -> Memory | None:
        """None also where a branch that can't be decided picks it."""
        return None if self.pointer.taint & CHOSEN else self.pointer.memory

    @property
    def element(self) -> Type:
        own = innermost(getattr(self.pointer.type, "target", VOID))
        memory = self.pointer.memory
        is_symbol = getattr(memory, "symbol", None) is not None
        return innermost(memory.type) if memory and (own is VOID or is_symbol) else own

    @property
    def described(self) -> str:
        return f"the {self.role} {name(self.memory)}".removesuffix(" the buffer")

    @property
    def room(self) -> int | None:
        """The bytes from the pointer to the end of its memory."""
        memory, offset = self.memory, self.pointer.data
        if memory is None or memory.size is None or not isinstance(offset, int):
            return None
        return memory.size - offset


def ends(event: Bulk) -> tuple[End, ...]:
    if not isinstance(event, Transfer):
        return (End("target", event.target, event.nodes["target"], True),)
    kind = number(event.kind) if not event.kind.taint & CHOSEN else None
    target, source = ON_DEVICE[kind] if kind is not None and 0 <= kind < len(ON_DEVICE) else (None, None)
    return (
        End("target", event.target, event.nodes["target"], target),
        End("source", event.source, event.nodes["source"], source),
    )


def is_symbol(memory: Memory | None) -> bool:
    """Whether the host's address of it is only a handle."""
    return isinstance(memory, Allocation) and memory.symbol is not None and memory.space != "managed"


def is_pointer_variable(pointer: Value, node: ir.Node) -> bool:
    """Whether this is `&p` for a pointer `p` on the host."""
    memory, written = pointer.memory, uncast(node)
    if memory is None or memory.space != "host" or isinstance(memory.type, ArrayType):
        return False
    member = isinstance(written, ir.Unary) and isinstance(getattr(pointer.type, "target", VOID), PointerType)
    return not isinstance(memory, Allocation) and (member or isinstance(memory.type, PointerType))


def is_vector(type_: Type) -> bool:
    return template_name(type_) in VECTORS


def mistaken_addresses(event: Bulk) -> list[End]:
    """The ends that are `&p` where only `p` can be meant, or `&v` for the elements of a vector."""
    size = number(event.size) or 0
    return [
        end
        for end in ends(event)
        if is_vector(end.element)
        or (is_pointer_variable(end.pointer, end.node) and (end.on_device or size > (end.room or size)))
    ]


def misses_address(event: Transfer) -> bool:
    """Whether a pointer on the device is given the data that it should point to."""
    target, source = ends(event)
    if "ToSymbol" not in event.function or not isinstance(getattr(target.memory, "type", VOID), PointerType):
        return False
    return source.element is getattr(target.element, "target", None) and source.element is not VOID
