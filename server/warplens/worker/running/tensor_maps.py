"""Turns the tensor maps among a kernel's arguments into the driver's own. pycuda has no call for that."""

from __future__ import annotations

import ctypes
import struct
import sys
from typing import Any

from warplens.worker.running.gpu import Build, Failed
from warplens.worker.running.job import Fault, Launch
from warplens_rules.model.formats.tensor_maps import TENSOR_MAP, TensorMap

_SIZE = 128


def _call(name: str, *arguments: Any) -> None:
    library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    if not hasattr(library, name):
        raise Failed(Fault("mismatch", "Passing a tensor map needs a driver for CUDA 12.4 or later."))
    if status := getattr(library, name)(*arguments):
        raise Failed(Fault("launch-error", f"The tensor map can't be passed: `{name}` gives error {status}."))


def _encoded(ours: bytes) -> bytes:
    address, *numbers = (
        int.from_bytes(ours[each.offset : each.offset + (each.type.size or 0)], "little")
        for each in TENSOR_MAP.fields.values()
    )
    described, room = TensorMap.of(numbers), ctypes.create_string_buffer(2 * _SIZE)
    start = -ctypes.addressof(room) % _SIZE
    lists = (
        struct.pack(f"<{len(items) + 1}{kind}", *items, 0)
        for kind, items in zip("QQII", described[:4], strict=True)
    )
    head = (ctypes.byref(room, start), described.element, len(described.sizes), ctypes.c_void_p(address))
    _call("cuTensorMapEncodeTiled", *head, *lists, described.interleave, described.swizzle, 0, described.fill)
    return room.raw[start : start + _SIZE]


def with_tensor_maps(build: Build, launch: Launch, packed: bytearray) -> bytearray:
    """The place of a parameter as aligned as a map differs between GPUs, so the driver is asked."""
    for offset in launch.tensor_maps:
        packed[offset : offset + _SIZE] = _encoded(bytes(packed[offset : offset + _SIZE]))
    module, kernel, placed = ctypes.c_void_p(), ctypes.c_void_p(), bytearray()
    _call("cuModuleLoadData", ctypes.byref(module), build.image)
    try:
        _call("cuModuleGetFunction", ctypes.byref(kernel), module, build.entry.encode())
        for index, start in enumerate(launch.starts):
            place, size = ctypes.c_size_t(), ctypes.c_size_t()
            _call(
                "cuFuncGetParamInfo", kernel, ctypes.c_size_t(index), ctypes.byref(place), ctypes.byref(size)
            )
            placed = placed.ljust(place.value, b"\0") + packed[start : start + size.value]
    finally:
        _call("cuModuleUnload", module)
    return placed
