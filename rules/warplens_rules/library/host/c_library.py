"""The functions of the C and C++ standard libraries, and of Thrust, that hold or move memory."""

from __future__ import annotations

import re
from collections.abc import Callable

from warplens_rules.library.host.api import ApiCall
from warplens_rules.library.host.containers import Owner, bare
from warplens_rules.library.host.copies import copy_contents
from warplens_rules.library.host.names import name_test
from warplens_rules.library.host.runtime import allocate_into
from warplens_rules.model.types import INT, UNKNOWN, UNSIGNED_LONG, VOID, PointerType, StructType, extent
from warplens_rules.modes.sampler import Symbol
from warplens_rules.semantics.runtime_structs import EXTENT, PITCHED, POSITION
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.taint import CHOSEN, UNMODELLED
from warplens_rules.values.value import NOTHING, ZERO, Value, number, ref_at

_READING = re.compile(
    r"accumulate|reduce|inner_product|count(_if)?|(all|any|none)_of|(min|max|minmax)_element|equal|find(_if)?"
    r"|is_sorted|memcmp|fwrite"
)
_WRITING = re.compile(r"fill(_n)?|iota|generate(_n)?|(stable_)?sort|shuffle|reverse|sequence|memset|fread")
# Those that read their first range and write from their third argument on.
_COPYING = re.compile(r"copy(_n)?|(in|ex)clusive_scan|partial_sum")
# Those that read their first range, and whose other effects are not followed.
_VISITING = re.compile(r"transform(_reduce)?|for_each|copy_if|mismatch|(lower|upper)_bound|binary_search")
_is_algorithm = name_test("|".join(kind.pattern for kind in (_READING, _WRITING, _COPYING, _VISITING)))
# Where the second range starts.
_COMPARING = {"equal": 2, "mismatch": 2, "inner_product": 2, "memcmp": 1}
_ON_DEVICE = re.compile(r"thrust::(device$|cuda::par)")
_PARSERS = "atoi atol atoll stoi stol stoll stoul stoull strtol strtoll strtoul strtoull"


def _allocate(call: ApiCall) -> Value:
    size = call.size(call.name == "aligned_alloc")
    size = binary("*", size, call.size(1)) if call.name == "calloc" else size
    memory = call.m.allocation(call.name, "host", size, VOID, call.node)
    memory.fill = ZERO if call.name == "calloc" else None
    return memory.start()


def _allocate_aligned(call: ApiCall) -> Value:
    allocate_into(call, "host", call.size(2))
    return ZERO


def _release(call: ApiCall) -> Value:
    call.m.release("free", call.value(0), call.node)
    return NOTHING


def _memcpy(call: ApiCall) -> Value:
    target, source = call.value(0), call.value(1)
    if call.m.touch(source, call.node, False) & call.m.touch(target, call.node, True):
        copy_contents(call.m, target, source, call.size(2))
    return target


def _parsed_number(call: ApiCall) -> Value:
    value = Value(INT if call.name in ("atoi", "stoi") else UNSIGNED_LONG, None)
    value.origin = Symbol(" ".join(call.node.text.split()))
    return value


def _raw_pointer(call: ApiCall) -> Value:
    held = call.value(0)
    if held.memory is not None and held.memory.name == "a temporary":
        held = call.m.load(ref_at(held, UNKNOWN), call.node)
    pointer = bare(held)
    return pointer.retyped(pointer.type, held.taint & CHOSEN)


def _maker(struct: StructType) -> Callable[[ApiCall], Value]:
    return lambda call: call.m.make(struct, call.operands, call.node, call.f)


def touch_range(call: ApiCall, first: Value, last: Value, writes: bool) -> None:
    """The host goes through the elements from `first` up to `last`, or some from `first` on."""
    m, memory = call.m, first.memory
    if memory is None or not isinstance(first.type, PointerType):
        return
    if last.memory is memory and last.data == first.data:
        return
    ref = ref_at(first, first.type.target)
    if m.touch(ref, call.node, writes) and writes:
        m.forget(memory, 0)
    elif last.memory is memory and last.data:
        ref.data, ref.taint = last.data - extent(ref.type), ref.taint | last.taint
        m.touch(ref, call.node, False)


def check_device_algorithm(call: ApiCall) -> None:
    """With a policy for the device, Thrust hands its pointers to a kernel."""
    first = call.value(1) if _ON_DEVICE.match(call.written(0).text) else NOTHING
    if first.memory is not None and first.memory.space == "host" and not first.taint & CHOSEN:
        call.reject("host-pointer", 1)


def run_algorithm(call: ApiCall) -> Value | None:
    """Given bare pointers and no execution policy, Thrust's algorithms run on the host too."""
    if not _is_algorithm(call.name):
        return None
    writes, copies = (bool(kind.fullmatch(call.name)) for kind in (_WRITING, _COPYING))
    known = not _VISITING.fullmatch(call.name)
    first, last = call.value(0), call.value(1)
    if first.memory is None:
        return None
    touch_range(call, first, last, writes)
    if call.name in _COMPARING:
        touch_range(call, call.value(_COMPARING[call.name]), NOTHING, False)
    if not known or (copies and call.value(2).memory is None):
        return None
    if copies:
        touch_range(call, call.value(2), NOTHING, True)
    elif call.name == "memset" and number(last) == 0 and first.data == 0:
        whole = number(call.size(2)) == first.memory.size
        if whole and first.memory.space != "global":
            first.memory.fill = ZERO
    return Value(UNKNOWN, None, UNMODELLED)


LIBRARY: dict[str, Callable[[ApiCall], Value]] = {
    **dict.fromkeys(("malloc", "calloc", "aligned_alloc"), _allocate),
    "posix_memalign": _allocate_aligned,
    "free": _release,
    **dict.fromkeys(("memcpy", "memmove"), _memcpy),
    **dict.fromkeys(_PARSERS.split(), _parsed_number),
    **dict.fromkeys(("rand", "random", "clock", "time", "drand48"), lambda call: Value(INT, None)),
    "raw_pointer_cast": _raw_pointer,
    "device_pointer_cast": lambda call: Value(UNKNOWN, Owner(call.value(0))),
    **{f"make_{struct.name}": _maker(struct) for struct in (EXTENT, POSITION, PITCHED)},
}
