"""One kernel set up on the GPU: its buffers between guard zones, ready to be launched many times."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from warplens.worker.running.elements import Bytes, poison
from warplens.worker.running.gpu import Build, Failed, cause, driver
from warplens.worker.running.job import Buffer, Fault, Launch
from warplens.worker.running.tensor_maps import with_tensor_maps

_GUARD_BYTES = 16 * 1024
# A guard zone of a multiple of this many elements keeps its buffer aligned as cudaMalloc would.
_ALIGNMENT = 256
_SHARED_WITHOUT_OPT_IN = 48 * 1024
# Guard zones hold other poison than any of the first 32 buffers.
_GUARD_SALT = 32
_CACHES_TO_FLUSH = 4


class GpuLaunch:
    """With `guarded` off, buffers have their exact size and `empty` ones stay untouched: for sanitizers."""

    def __init__(self, build: Build, launch: Launch, *, guarded: bool = True) -> None:
        self._cuda = driver()
        self._build = build
        self._launch = launch
        self._guarded = guarded
        self._allocations: list[Any] = []
        self._addresses: dict[str, int] = {}
        self._originals: dict[str, int] = {}
        self._guards: dict[str, Bytes] = {}

    def __enter__(self) -> GpuLaunch:
        try:
            self._scratch_size = _CACHES_TO_FLUSH * self._cuda.Context.get_device().l2_cache_size
            self._scratch = self._allocate(self._scratch_size if self._guarded else 0)
            for index, buffer in enumerate(self._launch.buffers):
                self._originals[buffer.name] = self._allocate(buffer.size if self._guarded else 0)
                if not buffer.is_symbol:
                    self._place(buffer, index)
        except self._cuda.MemoryError:
            self.__exit__()
            free, _ = self._cuda.mem_get_info()
            needed = 2 * sum(buffer.size for buffer in self._launch.buffers)
            message = (
                f"The GPU is out of memory: the buffers, and the copy that restores them between launches, "
                f"need {needed >> 20} MiB, and {free >> 20} MiB are free. Use smaller sizes."
            )
            raise Failed(Fault("out-of-memory", message)) from None
        packed = bytearray(self._launch.packed)
        for offset, name in self._launch.pointers:
            struct.pack_into("<Q", packed, offset, self._addresses[name])
        if self._launch.tensor_maps:
            packed = with_tensor_maps(self._build, self._launch, packed)
        self._packed = (bytes(packed),) if packed else ()
        self._load()
        return self

    def __exit__(self, *_: object) -> None:
        # pycuda frees an allocation when its last reference goes.
        self._allocations.clear()

    def upload(self, contents: Sequence[Bytes]) -> None:
        """Sets what every later launch starts from."""
        for buffer, data in zip(self._launch.buffers, contents, strict=True):
            if buffer.size and (self._guarded or buffer.fill != "empty"):
                self._cuda.memcpy_htod(
                    (self._originals if self._guarded else self._addresses)[buffer.name], data
                )

    def restore(self) -> None:
        if self._build.keeps_state:
            self._load()
        for buffer in self._launch.buffers:
            if buffer.size:
                self._cuda.memcpy_dtod(
                    self._addresses[buffer.name], self._originals[buffer.name], buffer.size
                )

    def run(self) -> float:
        """Launches once and waits. Returns the milliseconds between two CUDA events."""
        launch = self._launch
        start, end = self._cuda.Event(), self._cuda.Event()
        try:
            if self._guarded:
                # This empties the cache, and keeps the GPU busy while the launch is queued behind the event.
                self._cuda.memset_d8(self._scratch, 0, self._scratch_size)
            start.record()
            self._function.prepared_call(
                launch.grid, launch.block, *self._packed, shared_size=launch.shared_bytes
            )
            end.record()
        except self._cuda.Error as error:
            # A kernel that has faulted already is no launch error: this raises its fault instead.
            self._cuda.Context.synchronize()
            raise Failed(self._why_refused(error)) from None
        self._cuda.Context.synchronize()
        return float(end.time_since(start))

    def download(self) -> list[Bytes]:
        return [self._read(self._addresses[buffer.name], buffer.size) for buffer in self._launch.buffers]

    def overruns(self) -> Iterator[Fault]:
        for buffer in self._launch.buffers:
            if (guard := self._guards.get(buffer.name)) is None:
                continue
            address = self._addresses[buffer.name]
            for start, where in ((buffer.size, "past the end"), (-len(guard), "before the start")):
                touched = np.flatnonzero(self._read(address + start, len(guard)) != guard)
                if len(elements := np.unique((start + touched) // buffer.layout.size)):
                    first, last = (f"`{buffer.name}[{index}]`" for index in elements[[0, -1]])
                    which = first if first == last else f"{first} to {last}"
                    message = f"The kernel wrote {which}, {where} of its {buffer.count} elements."
                    yield Fault("out-of-bounds", message)

    def _allocate(self, size: int) -> int:
        self._allocations.append(self._cuda.mem_alloc(max(size, 1)))
        return int(self._allocations[-1])

    def _place(self, buffer: Buffer, index: int) -> None:
        if not self._guarded:
            self._addresses[buffer.name] = self._allocate(buffer.size)
            return
        count = _ALIGNMENT * max(1, _GUARD_BYTES // _ALIGNMENT // buffer.layout.size)
        guard = self._guards[buffer.name] = poison(buffer.layout, count, _GUARD_SALT + index)
        address = self._addresses[buffer.name] = self._allocate(buffer.size + 2 * len(guard)) + len(guard)
        self._cuda.memcpy_htod(address - len(guard), guard)
        self._cuda.memcpy_htod(address + buffer.size, guard)

    def _load(self) -> None:
        self._module = self._cuda.module_from_buffer(self._build.image)
        self._function = self._module.get_function(self._build.entry)
        self._function.prepare([f"{len(block)}s" for block in self._packed])
        for name, mangled in self._build.symbols.items():
            self._addresses[name] = int(self._module.get_global(mangled)[0])
        if self._launch.shared_bytes + self._function.shared_size_bytes > _SHARED_WITHOUT_OPT_IN:
            try:
                attribute = self._cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
                self._function.set_attribute(attribute, min(self._launch.shared_bytes, (1 << 31) - 1))
            except self._cuda.Error as error:
                raise Failed(self._why_refused(error)) from None

    def _read(self, address: int, size: int) -> Bytes:
        data = np.empty(size, np.uint8)
        if size:
            self._cuda.memcpy_dtoh(data, address)
        return data

    def _why_refused(self, error: Exception) -> Fault:
        function = self._function
        threads = int(np.prod(self._launch.block))
        shared = self._launch.shared_bytes + function.shared_size_bytes
        shared_limit = self._cuda.Context.get_device().max_shared_memory_per_block_optin
        reason = cause(error)
        if threads > function.max_threads_per_block:
            reason = (
                f"the block has {threads} threads, and this kernel takes at most "
                f"{function.max_threads_per_block}, "
                f"by its `__launch_bounds__` or its {function.num_regs} registers a thread"
            )
        elif shared > shared_limit:
            reason = f"the block needs {shared} bytes of shared memory, and this GPU allows {shared_limit}"
        return Fault("launch-error", f"The launch failed: {reason}.")
