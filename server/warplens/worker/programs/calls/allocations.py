"""Allocation of every kind, and textures."""

from __future__ import annotations

import struct
from itertools import accumulate
from math import prod
from operator import mul

from warplens.worker.programs.errors import Code, Failed, Lacking
from warplens.worker.programs.memory import Block, Format, Kind
from warplens.worker.programs.runtime import Int, Runtime, answers

_PITCH = 512
_POOL = 8
_MEMORY_TYPES = {"pinned": 1, "registered": 1, "managed": 3}
_FORMAT_KINDS = {0: "signed", 1: "unsigned", 2: "float"}
_ADDRESS_MODES = {0: "wrap", 1: "clamp", 2: "mirror", 3: "border"}


def _allocate(rt: Runtime, result: int, size: int, kind: Kind) -> None:
    rt.give(result, rt.memory.allocate(size, kind, rt.call.frames).address if size and result else 0)


def _free(rt: Runtime, address: int, *kinds: Kind) -> None:
    block = rt.memory.near(address)
    if block is None or block.address != address or block.kind not in kinds:
        raise Failed(
            Code.INVALID_VALUE, f"its pointer is not the start of an allocation of {kinds[0]} memory"
        )
    if block.freed:
        raise Failed(Code.INVALID_VALUE, f"that memory was freed on {rt.binary.where(block.freed)}")
    rt.memory.free(block, rt.call.frames)


@answers("cudaMalloc cudaMallocAsync cudaMallocFromPoolAsync")
def _malloc(rt: Runtime, result: int, size: int) -> None:
    _allocate(rt, result, size, "device")


@answers("cudaMallocManaged")
def _malloc_managed(rt: Runtime, result: int, size: int) -> None:
    _allocate(rt, result, size, "managed")


@answers("cudaMallocHost cudaHostAlloc")
def _malloc_host(rt: Runtime, result: int, size: int) -> None:
    _allocate(rt, result, size, "pinned")


@answers("cudaMallocPitch")
def _malloc_pitch(rt: Runtime, result: int, its_pitch: int, width: int, height: int) -> None:
    pitch = -(-width // _PITCH) * _PITCH
    _allocate(rt, result, pitch * height, "device")
    rt.give(its_pitch, pitch)


@answers("cudaFree")
def _free_device(rt: Runtime, address: int) -> None:
    if address:
        rt.wait()
        _free(rt, address, "device", "managed")


@answers("cudaFreeAsync")
def _free_in_stream(rt: Runtime, address: int, stream: int) -> None:
    # A graph's memory has to be there for each of its launches.
    if address and rt.streams.of(stream).captured is None:
        _free(rt, address, "device", "managed")


@answers("cudaFreeHost")
def _free_host(rt: Runtime, address: int) -> None:
    if address:
        rt.wait()
        _free(rt, address, "pinned")


@answers("cudaDeviceGetDefaultMemPool cudaDeviceGetMemPool")
def _pool(rt: Runtime, result: int) -> None:
    rt.give(result, _POOL)


@answers("cudaMemGetInfo")
def _room(rt: Runtime, free: int, total: int) -> None:
    rt.give(free, max(rt.memory.capacity - rt.memory.used, 0))
    rt.give(total, rt.memory.capacity)


@answers("cudaHostRegister")
def _register(rt: Runtime, address: int, size: int) -> None:
    if not (address and size) or rt.memory.near(address):
        raise Failed(Code.INVALID_VALUE, "it is given none of the host's own memory")
    if any(
        x.address < address + size and address < x.address + x.size for x in rt.memory.registered.values()
    ):
        raise Failed(Code.ALREADY_REGISTERED, "that memory is registered already")
    rt.memory.allocate(size, "registered", rt.call.frames, address)


@answers("cudaHostUnregister")
def _unregister(rt: Runtime, address: int) -> None:
    if address not in rt.memory.registered:
        raise Failed(Code.NOT_REGISTERED, "that memory is not registered")
    rt.wait()
    rt.memory.free(rt.memory.registered[address], rt.call.frames)


def _live(rt: Runtime, address: int) -> Block | None:
    block = rt.memory.near(address) or rt.memory.registered_at(address)
    return block if block and not block.freed and 0 <= address - block.address < block.size else None


@answers("cudaHostGetDevicePointer")
def _device_pointer(rt: Runtime, result: int, address: int) -> None:
    if not (block := _live(rt, address)) or block.kind not in _MEMORY_TYPES:
        raise Failed(Code.INVALID_VALUE, "that memory is not pinned")
    rt.settings["is mapped", block] = True
    rt.give(result, address)


@answers("cudaPointerGetAttributes")
def _pointer_attributes(rt: Runtime, result: int, address: int) -> None:
    block = _live(rt, address)
    rt.give(result, _MEMORY_TYPES.get(block.kind, 2) if block else 0, 4)
    rt.give(result + 4, 0 if block else -2, 4)
    rt.give(result + 8, address if block else 0)
    rt.give(result + 16, address if not block or block.kind in _MEMORY_TYPES else 0)


@answers("cudaGetSymbolAddress")
def _symbol_address(rt: Runtime, result: int, symbol: int) -> None:
    rt.give(result, rt.code.variable(symbol).address)


@answers("cudaGetSymbolSize")
def _symbol_size(rt: Runtime, result: int, symbol: int) -> None:
    rt.give(result, rt.code.variable(symbol).size)


# Arrays and textures


@answers("cudaMallocArray")
def _malloc_array(rt: Runtime, result: int, described: int, width: int, height: int, flags: Int) -> None:
    _malloc_3d_array(rt, result, described, width, height, 0, flags)


@answers("cudaMalloc3DArray")
def _malloc_3d_array(
    rt: Runtime, result: int, described: int, width: int, height: int, depth: int, flags: Int
) -> None:
    if flags & 5:
        raise Lacking(f"layered and cube arrays, which `{rt.call.name}` is asked for")
    format_ = Format(*rt.memory.read(described, "5i"))
    extent = (width, height, depth)[: 3 if depth else 2 if height else 1]
    if (size := prod(extent) * format_.size) <= 0:
        raise Failed(Code.INVALID_VALUE, "the array is empty")
    block = rt.memory.allocate(size, "array", rt.call.frames)
    block.format, block.extent = format_, extent
    rt.give(result, block.address)


@answers("cudaFreeArray")
def _free_array(rt: Runtime, array: int) -> None:
    if array:
        rt.wait()
        _free(rt, array, "array")


def array_at(rt: Runtime, handle: int) -> tuple[Block, Format]:
    block = _live(rt, handle)
    if block is None or block.format is None:
        raise Failed(Code.INVALID_HANDLE, "its array was never allocated, or has been freed")
    return block, block.format


@answers("cudaGetChannelDesc")
def _channels(rt: Runtime, result: int, array: int) -> None:
    rt.memory.write(result, struct.pack("5i", *array_at(rt, array)[1]))


@answers("cudaCreateTextureObject")
def _create_texture(rt: Runtime, result: int, resource: int, sampling: int, view: int) -> None:
    kind, address, *channels, width, height, pitch = rt.memory.read(resource, "iP5i3N")
    *modes, is_linear, reads_normalised, is_normalised = rt.memory.read(sampling, "5i20xi")
    if kind == 1 or view:
        raise Lacking("mipmaps and views, which `cudaCreateTextureObject` is asked for")
    block, format_ = array_at(rt, address) if kind == 0 else (_live(rt, address), Format(*channels))
    if block is None or format_.size <= 0:
        raise Failed(Code.INVALID_VALUE, "it is given no device memory")
    sizes = block.extent if kind == 0 else (width // format_.size,) if kind == 2 else (width, height)
    names = [_ADDRESS_MODES.get(mode, "clamp") for mode in modes]
    handle = rt.gpu.add_texture(
        block.allocation,
        _FORMAT_KINDS.get(format_.kind, ""),
        format_.x,
        sum(map(bool, format_[:4])),
        sizes=sizes,
        steps=(format_.size, pitch) if kind == 3 else tuple(accumulate((format_.size, *sizes[:-1]), mul)),
        offset=address - block.address,
        # Only coordinates from 0 to 1 repeat, and linear memory reads as 0 past its ends.
        modes=tuple(
            "border" if kind == 2 else x if is_normalised or x == "border" else "clamp" for x in names
        ),
        is_linear=bool(is_linear) and kind != 2,
        is_normalised=bool(is_normalised) and kind != 2,
        reads_normalised=bool(reads_normalised),
    )
    if handle is None:
        raise Lacking("textures of this element, which `cudaCreateTextureObject` is asked for")
    rt.give(result, handle)


@answers("cudaDestroyTextureObject")
def _destroy_texture(rt: Runtime, handle: int) -> None:
    rt.gpu.textures.pop(handle, None)
