"""CUDA arrays, whose layout is the driver's own: a handle is no pointer to their elements."""

from __future__ import annotations

from typing import NamedTuple

from warplens_rules.library.host.api import ApiCall, models
from warplens_rules.library.host.libraries.job import ONE, Job, count_at, spanned
from warplens_rules.model.types import LONG, UNKNOWN, UNSIGNED_CHAR, VOID, Type
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.host_records import Allocation
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import CHOSEN, SIZEOF
from warplens_rules.values.value import ZERO, Value, number, ref_at

_ALLOCATORS = ("cudaMallocArray", "cudaMalloc3DArray")


class _Shape(NamedTuple):
    """The origin of an array's handle, or with no extents that of a `cudaChannelFormatDesc`."""

    # In bytes.
    element: Value
    width: Value = ONE
    height: Value = ONE


def is_array(memory: Memory | None) -> bool:
    return isinstance(memory, Allocation) and memory.allocator in _ALLOCATORS


def _format(call: ApiCall) -> Value:
    bits = [number(call.value(index)) for index in range(4)]
    explicit = next(iter(call.foreign.arguments), None)
    size = explicit.size if isinstance(explicit, Type) else None if None in bits else sum(bits) // 8
    value = Value(UNKNOWN, None)
    value.origin = _Shape(Value(LONG, size))
    return value


def _allocate(call: ApiCall) -> Value:
    h, format_ = call.h, call.m.load(ref_at(call.value(1), UNKNOWN), call.node)
    h.log.activity += 1
    memory = h.heap.allocation(call.name, "global", Value(LONG, None), VOID, call.node)
    memory.filled, handle = None, memory.start()
    if isinstance(format_.origin, _Shape) and call.name == "cudaMallocArray" and not format_.taint & CHOSEN:
        height = count_at(call, 3) if len(call.operands) > 3 else ZERO
        handle.origin = _Shape(format_.origin.element, count_at(call, 2), ONE if height.data == 0 else height)
    call.give(0, handle)
    return ZERO


def _copy_rows(call: ApiCall) -> None:
    """It goes on as a call that is not followed, and so may wait."""
    inward = "ToArray" in call.name
    array, linear = (0, 3) if inward else (2, 0)
    job, handle = Job(call, on_device=False), call.value(array)
    pitch, width, height = (count_at(call, index) for index in (linear + 1, 5, 6))
    call.h.heap.check_alive(handle, call.node)
    if number(height) == 1 or job.needs(linear + 1, "pitch", pitch, width):
        job.uses(linear, spanned(height, pitch, width), writes=not inward, element=UNSIGNED_CHAR)
    if not isinstance(shape := handle.origin, _Shape) or handle.taint & CHOSEN:
        return
    row, (x, y) = binary("*", shape.width, shape.element), (count_at(call, array + at) for at in (1, 2))
    job.needs(5, "row", row, binary("+", x, width))
    job.needs(6, "rows", shape.height, binary("+", y, height))
    is_whole = (
        number(x) == 0 and number(width) == number(shape.width) and number(height) == number(shape.height)
    )
    if is_whole and not width.taint & SIZEOF:
        job.needs(5, "elements", width, row)


models(
    {
        "cudaCreateChannelDesc": _format,
        " ".join(_ALLOCATORS): _allocate,
        **{f"cudaMemcpy2D{way}Array cudaMemcpy2D{way}ArrayAsync": _copy_rows for way in ("To", "From")},
    }
)
