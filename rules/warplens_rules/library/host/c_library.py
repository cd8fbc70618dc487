"""The functions of the C library, and Thrust's casts, that hold or move memory."""

from __future__ import annotations

from warplens_rules.library.host.api import ApiCall, Model, models
from warplens_rules.library.host.containers import Owner, bare
from warplens_rules.library.host.copies import copy_contents
from warplens_rules.library.host.runtime import allocate_into
from warplens_rules.model.types import INT, UNKNOWN, UNSIGNED_LONG, VOID, StructType
from warplens_rules.semantics.runtime_structs import EXTENT, PITCHED, POSITION
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.origins import Symbol
from warplens_rules.values.taint import CHOSEN
from warplens_rules.values.value import NOTHING, ZERO, Value, ref_at

_PARSERS = "atoi atol atoll stoi stol stoll stoul stoull strtol strtoll strtoul strtoull"


def _allocate(call: ApiCall) -> Value | None:
    if call.foreign.path.startswith("thrust"):
        return None
    size = call.size(call.name == "aligned_alloc")
    size = binary("*", size, call.size(1)) if call.name == "calloc" else size
    memory = call.h.heap.allocation(call.name, "host", size, VOID, call.node)
    memory.fill = ZERO if call.name == "calloc" else None
    return memory.start()


def _allocate_aligned(call: ApiCall) -> Value:
    allocate_into(call, "host", call.size(2))
    return ZERO


def _release(call: ApiCall) -> Value | None:
    if call.foreign.path.startswith("thrust"):
        return None
    call.h.heap.release("free", call.value(0), call.node)
    return NOTHING


def _memcpy(call: ApiCall) -> Value:
    target, source = call.value(0), call.value(1)
    if call.h.heap.touch(source, call.node, False) & call.h.heap.touch(target, call.node, True):
        copy_contents(call.h, target, source, call.size(2))
    return target


def _parsed_number(call: ApiCall) -> Value:
    value = Value(INT if call.name in ("atoi", "stoi") else UNSIGNED_LONG, None)
    value.origin = Symbol(" ".join(call.node.text.split()), source="user")
    return value


def _raw_pointer(call: ApiCall) -> Value:
    held = call.value(0)
    if held.memory is not None and held.memory.name == "a temporary":
        held = call.m.load(ref_at(held, UNKNOWN), call.node)
    pointer = bare(held)
    return pointer.retyped(pointer.type, held.taint & CHOSEN)


def _maker(struct: StructType) -> Model:
    return lambda call: call.m.make(struct, call.operands, call.node, call.f)


models(
    {
        "malloc calloc aligned_alloc": _allocate,
        "posix_memalign": _allocate_aligned,
        "free": _release,
        "memcpy memmove": _memcpy,
        _PARSERS: _parsed_number,
        "rand random clock time drand48": lambda call: Value(INT, None),
        "raw_pointer_cast": _raw_pointer,
        "device_pointer_cast": lambda call: Value(UNKNOWN, Owner(call.value(0))),
        **{f"make_{struct.name}": _maker(struct) for struct in (EXTENT, POSITION, PITCHED)},
    }
)
