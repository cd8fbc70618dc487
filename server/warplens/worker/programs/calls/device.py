"""The one device, what it says of itself, and errors."""

from __future__ import annotations

from warplens.worker.programs.errors import Code, Failed, Lacking, error_text
from warplens.worker.programs.runtime import Int, Runtime, answers

MULTIPROCESSORS = 4
_VERSION = 13000
# By `cudaDeviceAttr`: what does not depend on the architecture. What is not listed is 0.
_FIXED = {
    9: 1 << 16,  # constant memory
    10: 32,  # a warp
    11: (1 << 31) - 1,  # the widest pitch
    13: 1_000_000,  # the clock, in kHz
    14: 512,  # a texture's alignment
    16: MULTIPROCESSORS,
    21: 1 << 17,  # the sizes of textures
    22: 1 << 17,
    23: 1 << 16,
    24: 1 << 14,
    25: 1 << 14,
    26: 1 << 14,
    36: 1_000_000,  # the memory's clock, its bus and its cache
    37: 256,
    38: 1 << 22,
    40: 2,  # copy engines
    51: 32,  # the alignment of a texture's pitch
    69: 1 << 28,  # the longest linear texture
    87: 2,  # how much faster `float` is than `double`
    108: 1 << 21,  # the cache that can persist, and the window of a policy for it
    109: 1 << 27,
    # Overlap, the kinds of memory, priorities, caches, cooperative launches and pools.
    **dict.fromkeys((15, 19, 31, 41, 78, 79, 80, 83, 89, 90, 91, 95, 99, 115), 1),
}
_LAST_ATTRIBUTE = 160
# By `cudaLimit`.
_LIMITS = {0: 1024, 1: 1 << 20, 2: 8 << 20, 3: 2, 4: 2048, 5: 64, 6: 0}


def _mind(device: int) -> None:
    if device:
        raise Failed(Code.INVALID_DEVICE, f"it names device {device}, and there is only device 0")


@answers("cudaSetDevice cudaInitDevice")
def _set_device(rt: Runtime, device: Int) -> None:
    _mind(device)


@answers("cudaGetDevice cudaChooseDevice", always=True)
def _get_device(rt: Runtime, result: int) -> None:
    rt.give(result, 0, 4)


@answers("cudaGetDeviceCount", always=True)
def _count(rt: Runtime, result: int) -> None:
    rt.give(result, 1, 4)


@answers("cudaDriverGetVersion cudaRuntimeGetVersion", always=True)
def _version(rt: Runtime, result: int) -> None:
    rt.give(result, _VERSION, 4)


@answers("cudaGetDeviceProperties", always=True)
def _properties(rt: Runtime, result: int, device: Int) -> None:
    _mind(device)
    rt.give(result, 0, 1)


@answers("cudaDeviceGetAttribute", always=True)
def _get_attribute(rt: Runtime, result: int, which: Int, device: Int) -> None:
    _mind(device)
    if not 0 < which < _LAST_ATTRIBUTE:
        raise Failed(Code.INVALID_VALUE, f"{which} is no attribute")
    _attribute(rt, result, which)


@answers("warplensAttribute", always=True)
def _attribute(rt: Runtime, result: int, which: Int) -> None:
    target = rt.architecture
    own = dict(enumerate((target.max_threads_per_block, *target.max_block, *target.max_grid), 1)) | {
        8: target.shared_per_block,
        12: target.registers_per_block,
        39: target.max_warps_per_sm * 32,
        75: target.number // 10,
        76: target.number % 10,
        81: target.shared_per_sm,
        82: target.registers_per_sm,
        97: target.shared_opt_in,
        106: target.max_blocks_per_sm,
        111: target.shared_reserved_per_block,
        120: target.number >= 90,
    }
    rt.give(result, (_FIXED | own).get(which, 0), 4)


@answers("warplensMemorySize", always=True)
def _memory_size(rt: Runtime, result: int) -> None:
    rt.give(result, rt.memory.capacity)


@answers("cudaDeviceCanAccessPeer")
def _can_access_peer(rt: Runtime, result: int, device: Int, peer: Int) -> None:
    _mind(device or peer)
    rt.give(result, 0, 4)


@answers("cudaDeviceEnablePeerAccess cudaDeviceDisablePeerAccess")
def _peer_access(rt: Runtime) -> None:
    raise Failed(Code.INVALID_DEVICE, "there is no other device")


@answers("cudaDeviceSetLimit cudaThreadSetLimit")
def _set_limit(rt: Runtime, which: Int, value: int) -> None:
    if which not in _LIMITS:
        raise Failed(Code.INVALID_VALUE, f"{which} is no limit")
    rt.settings["limit", which] = value


@answers("cudaDeviceGetLimit cudaThreadGetLimit")
def _get_limit(rt: Runtime, result: int, which: Int) -> None:
    if which not in _LIMITS:
        raise Failed(Code.INVALID_VALUE, f"{which} is no limit")
    rt.give(result, rt.settings.get(("limit", which), _LIMITS[which]))


@answers("cudaSetDeviceFlags cudaDeviceSetCacheConfig cudaDeviceSetSharedMemConfig")
def _set(rt: Runtime, value: Int) -> None:
    rt.settings[rt.call.name.replace("Set", "Get")] = value


@answers("cudaGetDeviceFlags cudaDeviceGetCacheConfig cudaDeviceGetSharedMemConfig")
def _get(rt: Runtime, result: int) -> None:
    rt.give(result, rt.settings.get(rt.call.name, 0), 4)


@answers(
    "cudaProfilerStart cudaProfilerStop cudaFuncSetCacheConfig cudaFuncSetSharedMemConfig cudaMemAdvise "
    "cudaMemPrefetchAsync cudaStreamAttachMemAsync cudaStreamSetAttribute cudaCtxResetPersistingL2Cache "
    "cudaMemPoolSetAttribute cudaMemPoolTrimTo cudaGraphUpload"
)
def _hint(rt: Runtime) -> None:
    """These change only how fast a GPU is."""


@answers("cudaDeviceReset cudaThreadExit", always=True)
def _reset(rt: Runtime) -> None:
    rt.wait()
    rt.sticky = None
    rt.last_errors.clear()
    for block in rt.memory.blocks:
        if block.kind != "variable" and not block.freed:
            rt.memory.free(block, rt.call.frames)


@answers("cudaGetLastError cudaPeekAtLastError", always=True)
def _last_error(rt: Runtime) -> int:
    code = rt.last_errors.get(rt.call.thread, 0)
    if rt.call.name == "cudaGetLastError":
        rt.last_errors.pop(rt.call.thread, None)
    _see(rt, code)
    return rt.sticky or code


@answers("cudaGetErrorString cudaGetErrorName", always=True)
def _error_text(rt: Runtime, code: Int) -> int:
    _see(rt, code)
    if (key := (rt.call.name, code)) not in rt.settings:
        text = error_text(*key) + b"\0"
        try:
            block = rt.memory.allocate(len(text), "variable", rt.call.frames)
            rt.memory.show_to_host(block)
        except Failed:
            raise Lacking("room for the text of an error") from None
        block.allocation.data[:] = memoryview(text)
        rt.settings[key] = block.address
    return rt.settings[key]


def _see(rt: Runtime, code: int) -> None:
    for error in rt.errors:
        error.is_seen |= error.failure.code == code
