"""What the CUDA runtime's functions do. Each of them succeeds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from warplens_rules.library.host.api import ApiCall, Model, models, pointee, stream_of
from warplens_rules.library.host.copies import COPIES
from warplens_rules.library.host.host import Host
from warplens_rules.model.types import (
    INT,
    UNKNOWN,
    UNSIGNED_LONG,
    VOID,
    PointerType,
    StructType,
    Type,
    array_of,
)
from warplens_rules.semantics.entities import Overloads
from warplens_rules.semantics.runtime_structs import PITCHED
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.host_records import DEVICE, NAMED_STREAMS, Allocation, Marker, Range, Stream
from warplens_rules.values.memory import Space
from warplens_rules.values.origins import UNSET, Pitch
from warplens_rules.values.taint import CHOSEN, NOT_FROM_SOURCE
from warplens_rules.values.value import ZERO, Ref, Value, number, ref_at

SUGGESTED_BLOCK = "the suggested block size"
_PITCH_ALIGNMENT = 512
_MAX_DYNAMIC_SHARED_MEMORY = 8

# Memory


def allocate_into(call: ApiCall, space: Space, size: Value) -> Allocation:
    h, where, variable = call.h, call.value(0), call.pointer_variable(0)
    h.log.activity += 1
    if call.name.startswith("cuda") and "Async" not in call.name:
        # Guides have promised that streams don't overlap across an allocation, and uploads rely on it.
        h.log.wait(call.node, h.device.staged)
    if where.origin is UNSET or (number(where) == 0 and not where.taint):
        call.reject("no-address", 0)
    element = variable.type.target if isinstance(variable.type, PointerType) else VOID
    memory = h.heap.allocation(call.name, space, size, element, call.node)
    h.mode.allocated_into(variable, memory, call.node)
    h.m.store(variable, memory.start(), call.node)
    return memory


def _allocate(space: Space) -> Callable[[ApiCall], object]:
    return lambda call: allocate_into(call, space, call.size(1))


def _allocate_rows(call: ApiCall, width: Value, rows: Value) -> tuple[Allocation, Value]:
    step = Value(UNSIGNED_LONG, _PITCH_ALIGNMENT)
    pitch = binary("*", binary("/", binary("+", width, Value(UNSIGNED_LONG, step.data - 1)), step), step)
    memory = allocate_into(call, "global", binary("*", pitch, rows))
    if memory.size is not None:
        pitch.origin = memory.pitch = Pitch(pitch.data, width, rows.data)
    return memory, pitch


def _allocate_2d(call: ApiCall) -> None:
    call.give(1, _allocate_rows(call, call.size(2), call.size(3))[1])


def _allocate_3d(call: ApiCall) -> None:
    width, height = call.member(1, "width"), call.member(1, "height")
    memory, pitch = _allocate_rows(call, width, binary("*", height, call.member(1, "depth")))
    call.give(0, call.m.make(PITCHED, [memory.start(), pitch, width, height], call.node, call.f))


def _free(call: ApiCall) -> None:
    h, pointer = call.h, call.value(0)
    h.log.activity += 1
    h.heap.release(call.name, pointer, call.node)
    if isinstance(pointer.memory, Allocation) and pointer.memory.foreign:
        h.device.freed_unknowns.append(pointer.memory)
    if "Async" not in call.name:
        h.log.wait(call.node, DEVICE)
    elif pointer.memory and pointer.memory.size:
        whole = Range(pointer.memory, 0, pointer.memory.size, True)
        h.log.issue(call.node, call.stream(1), whole)


def _register(call: ApiCall) -> None:
    memory = call.value(0).memory
    if memory is not None and memory.space == "host":
        whole = not call.h.log.context and number(call.size(1)) == memory.size
        memory.space = "pinned" if whole else "unknown"


def _unregister(call: ApiCall) -> None:
    _wait_for_device(call)
    memory = call.value(0).memory
    if memory is not None and memory.space == "pinned":
        memory.space = "unknown"


def _set_device(call: ApiCall) -> None:
    h = call.h
    h.device.is_one_of_several |= any(each.allocator.startswith("cuda") for each in h.heap.allocations)


def _reset_device(call: ApiCall) -> None:
    h = call.h
    _wait_for_device(call)
    for memory in () if h.device.is_one_of_several else h.heap.allocations:
        if memory.allocator.startswith("cuda") and memory.freed is None:
            memory.freed = (h.m.site(call.node), h.log.context)


# Streams and events


def _wait_for_device(call: ApiCall) -> None:
    call.h.log.wait(call.node, DEVICE)


def _create_stream(call: ApiCall) -> None:
    flags = number(call.value(1, ZERO))
    call.give(0, Value(UNKNOWN, None if flags is None else Stream(not flags & 1)))


def _destroy_stream(call: ApiCall) -> None:
    stream = call.stream(0)
    call.h.log.check_stream(stream, call.node)
    if stream is not None and stream not in NAMED_STREAMS.values():
        stream.destroyed = (call.m.site(call.node), call.h.log.context)


def _marker(value: Value) -> Marker | None:
    return value.data if isinstance(value.data, Marker) and not value.taint & CHOSEN else None


def _record(call: ApiCall) -> None:
    call.h.log.mark(call.node, call.stream(1), _marker(call.value(0)))


def _make_stream_wait(call: ApiCall) -> None:
    call.h.log.activity += 1
    call.h.log.make_wait(call.node, call.stream(0), _marker(call.value(1)))


def _wait_for_stream(call: ApiCall) -> None:
    call.h.log.activity += 1
    call.h.log.check_stream(call.stream(0), call.node)
    call.h.log.wait(call.node, call.stream(0))


def _wait_for_event(call: ApiCall) -> None:
    call.h.log.activity += 1
    call.h.log.wait(call.node, _marker(call.value(0)))


def _launch_graph(call: ApiCall) -> None:
    """Its own allocations come back at the same addresses. The rest of it is not followed."""
    while call.h.device.freed_unknowns:
        call.h.device.freed_unknowns.pop().freed = None


def _capture(call: ApiCall) -> None:
    call.h.log.capturing = "Begin" in call.name
    call.m.opaque_call(call.name, call.operands[1:], call.node)


# The device


@dataclass(frozen=True)
class DeviceProperties:
    """A `cudaDeviceProp` that has been filled in."""


def device_property(h: Host, name: str) -> Value:
    """The limits are those of the target; the rest is sampled."""
    arch = h.device.architecture
    key = name.removeprefix("cudaDevAttr").lower().removeprefix("max").replace("memory", "mem")
    fixed = {"threadsperblock": arch.max_threads_per_block, "warpsize": 32}
    limits = {
        "sharedmemperblock": arch.shared_per_block,
        "sharedmemperblockoptin": arch.shared_opt_in,
        "sharedmempermultiprocessor": arch.shared_per_sm,
        "threadspermultiprocessor": arch.max_warps_per_sm * 32,
        **{f"blockdim{axis}": size for axis, size in zip("xyz", arch.max_block, strict=True)},
        **{f"griddim{axis}": size for axis, size in zip("xyz", arch.max_grid, strict=True)},
    }
    if key in fixed or key in limits:
        return Value(INT, fixed[key]) if key in fixed else Value(INT, limits[key], CHOSEN)
    if key in ("threadsdim", "gridsize"):
        sizes = arch.max_block if key == "threadsdim" else arch.max_grid
        return Value(
            array_of(INT, 3), {4 * axis: Value(INT, size, CHOSEN) for axis, size in enumerate(sizes)}
        )
    return h.device.value(name, 64 if key == "multiprocessorcount" else None)


def _suggest_shape(call: ApiCall) -> None:
    call.give(0, call.h.device.value("the suggested grid size", 128))
    call.give(1, call.h.device.value(SUGGESTED_BLOCK, 256))


# Launches


def _set_attribute(call: ApiCall) -> None:
    attribute, kernel, device = call.value(1), call.value(0).data, call.h.device
    if number(attribute) not in (_MAX_DYNAMIC_SHARED_MEMORY, None) or isinstance(attribute.origin, str):
        return
    functions, given = kernel.functions if isinstance(kernel, Overloads) else (), call.size(2)
    name, size = functions[0].name if functions else None, number(given)
    earlier = device.opted_in.get(name, 0)
    # Limits are kept by name, so one that is lower than the default must be of that name's only kernel.
    is_one = len({len(x.parameters) for x in functions}) == 1 and not any(x.template for x in functions)
    is_certain = is_one and number(attribute) and not (given.taint & NOT_FROM_SOURCE or call.h.log.context)
    if size is None or earlier is None:
        device.opted_in[name] = None
    elif is_certain or earlier or size > device.architecture.shared_per_block:
        device.opted_in[name] = max(size, earlier)


def _listed_argument(slot: Value) -> Ref:
    """The object that an entry of `cudaLaunchKernel`'s table points to."""
    whole: Type = slot.memory.type if slot.memory else UNKNOWN
    return ref_at(slot, whole if slot.data == 0 and isinstance(whole, StructType) else pointee(slot))


def _launch_from_table(call: ApiCall, kernel: Value, shape: list[Value], table: Value) -> None:
    functions = kernel.data.functions if isinstance(kernel.data, Overloads) else ()
    given: list[Value] = []
    for index, parameter in enumerate(functions[0].parameters if functions else ()):
        slot = table.memory.slots.get(table.data + 8 * index) if table.memory and table.data == 0 else None
        if slot and slot.memory and slot.memory.space == "global":
            call.h.heap.touch(slot, call.node, False)
        entry = _listed_argument(slot) if slot else Ref(UNKNOWN, None)
        if slot and isinstance(entry.type, StructType) and parameter.type.text.endswith("*"):
            entry = ref_at(slot, pointee(slot))
        given.append(entry)
    call.m.launch(kernel, shape, given, call.node, call.f)


def _launch(call: ApiCall) -> None:
    shape = [call.value(1), call.value(2), call.value(4, ZERO), call.value(5, ZERO)]
    _launch_from_table(call, call.value(0), shape, call.value(3))


def _launch_extended(call: ApiCall) -> None:
    shape = [call.member(0, name) for name in ("gridDim", "blockDim", "dynamicSmemBytes", "stream")]
    if number(call.member(0, "numAttrs")) != 0 or stream_of(shape[3]) is None:
        # An attribute may order it in ways of its own.
        shape[3] = Value(UNKNOWN, None)
    if call.name.endswith("C"):
        _launch_from_table(call, call.value(1), shape, call.value(2))
    else:
        call.m.launch(call.value(1), shape, call.operands[2:], call.node, call.f)


def _succeeding(model: Callable[[ApiCall], object]) -> Model:
    def run(call: ApiCall) -> Value:
        model(call)
        return ZERO

    return run


_WITHOUT_EFFECT = (
    "cudaGetLastError cudaPeekAtLastError cudaMemPrefetchAsync cudaMemAdvise cudaFuncSetCacheConfig "
    "cudaStreamAttachMemAsync cudaEventDestroy cudaSetDeviceFlags"
)
_RUNTIME: dict[str, Callable[[ApiCall], object]] = {
    **COPIES,
    "cudaMalloc cudaMallocAsync cudaMallocFromPoolAsync": _allocate("global"),
    "cudaMallocHost cudaHostAlloc": _allocate("pinned"),
    "cudaMallocManaged": _allocate("managed"),
    "cudaMallocPitch": _allocate_2d,
    "cudaMalloc3D": _allocate_3d,
    "cudaFree cudaFreeAsync cudaFreeHost cudaFreeArray": _free,
    "cudaHostRegister": _register,
    "cudaHostUnregister": _unregister,
    "cudaHostGetDevicePointer": lambda call: call.m.store(call.pointer_variable(0), call.value(1), call.node),
    "cudaSetDevice": _set_device,
    "cudaDeviceReset cudaThreadExit": _reset_device,
    "cudaDeviceSynchronize cudaThreadSynchronize": _wait_for_device,
    **{f"cudaStreamCreate{how}": _create_stream for how in ("", "WithFlags", "WithPriority")},
    "cudaStreamSynchronize cudaStreamQuery": _wait_for_stream,
    "cudaStreamBeginCapture cudaStreamBeginCaptureToGraph cudaStreamEndCapture": _capture,
    "cudaEventCreate cudaEventCreateWithFlags": lambda call: call.give(0, Value(UNKNOWN, Marker())),
    "cudaEventRecord cudaEventRecordWithFlags": _record,
    "cudaEventSynchronize cudaEventQuery": _wait_for_event,
    "cudaStreamDestroy": _destroy_stream,
    "cudaStreamWaitEvent": _make_stream_wait,
    "cudaFuncSetAttribute": _set_attribute,
    "cudaGetDeviceProperties": lambda call: call.give(0, Value(UNKNOWN, DeviceProperties())),
    "cudaDeviceGetAttribute": lambda call: call.give(0, device_property(call.h, str(call.value(1).origin))),
    "cudaGetDeviceCount": lambda call: call.give(0, call.h.device.value("the number of GPUs", 2)),
    **{f"cudaOccupancyMaxPotentialBlockSize{how}": _suggest_shape for how in ("", "VariableSMem")},
    "cudaOccupancyMaxActiveBlocksPerMultiprocessor": lambda call: call.give(
        0, call.h.device.value("the blocks per SM", 2)
    ),
    "cudaLaunchKernel cudaLaunchCooperativeKernel": _launch,
    "cudaLaunchKernelEx cudaLaunchKernelExC": _launch_extended,
    _WITHOUT_EFFECT: lambda call: None,
}
models({names: _succeeding(model) for names, model in _RUNTIME.items()}, overloads=True)
models({"cudaGraphLaunch": _launch_graph})
