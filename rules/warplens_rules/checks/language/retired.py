"""What CUDA has deprecated or removed, and what took its place."""

from typing import NamedTuple


class Retired(NamedTuple):
    """`drop_in` is a name that takes the same arguments and does the same."""

    deprecated: tuple[int, int]
    removed: tuple[int, int] | None
    advice: str
    drop_in: str | None = None


def _all(
    names: str, deprecated: tuple[int, int], removed: tuple[int, int] | None, advice: str
) -> dict[str, Retired]:
    return dict.fromkeys(names.split(), Retired(deprecated, removed, advice))


_TEXTURES = "Create a `cudaTextureObject_t` with `cudaCreateTextureObject` and pass it to the kernel."
_SURFACES = "Create a `cudaSurfaceObject_t` with `cudaCreateSurfaceObject` and pass it to the kernel."

FUNCTIONS = {
    **{
        f"cudaThread{old}": Retired((10, 0), (13, 0), f"Call `cudaDevice{new}`.", f"cudaDevice{new}")
        for old, new in (
            ("Synchronize", "Synchronize"),
            ("Exit", "Reset"),
            ("GetLimit", "GetLimit"),
            ("SetLimit", "SetLimit"),
            ("GetCacheConfig", "GetCacheConfig"),
            ("SetCacheConfig", "SetCacheConfig"),
        )
    },
    **_all(
        "cudaBindTexture cudaBindTexture2D cudaBindTextureToArray cudaBindTextureToMipmappedArray"
        " cudaGetTextureReference cudaGetTextureAlignmentOffset",
        (11, 0),
        (12, 0),
        _TEXTURES,
    ),
    **_all("cudaUnbindTexture", (11, 0), (12, 0), "Use a texture object, and `cudaDestroyTextureObject`."),
    **_all("cudaBindSurfaceToArray cudaGetSurfaceReference", (11, 0), (12, 0), _SURFACES),
    **_all("cudaConfigureCall cudaSetupArgument cudaLaunch", (7, 0), (10, 1), "Call `cudaLaunchKernel`."),
    **_all("cudaSetDoubleForDevice cudaSetDoubleForHost", (7, 5), (13, 0), "Delete the call."),
    **_all(
        "cudaLaunchCooperativeKernelMultiDevice",
        (11, 3),
        (13, 0),
        "Call `cudaLaunchCooperativeKernel` for each device, and order the devices with events.",
    ),
    **_all("cudaProfilerInitialize", (11, 0), (12, 0), "Delete the call, and configure the profiler itself."),
    **{
        f"cudaMemcpy{kind}": Retired((10, 1), None, f"Call `cudaMemcpy2D{kind}`.")
        for kind in ("ToArray", "FromArray", "ArrayToArray", "ToArrayAsync", "FromArrayAsync")
    },
    **_all(
        "cudaDeviceGetSharedMemConfig cudaDeviceSetSharedMemConfig cudaFuncSetSharedMemConfig",
        (12, 4),
        None,
        "Delete the call: since sm_50 the width of a bank is fixed.",
    ),
    **_all("cudaGetDriverEntryPoint", (13, 0), None, "Call `cudaGetDriverEntryPointByVersion`."),
    **_all("cuDeviceComputeCapability cuDeviceGetProperties", (5, 0), None, "Call `cuDeviceGetAttribute`."),
    **_all(
        "cuLaunch cuLaunchGrid cuLaunchGridAsync cuFuncSetBlockShape cuFuncSetSharedSize cuParamSetSize"
        " cuParamSeti cuParamSetf cuParamSetv",
        (4, 0),
        None,
        "Call `cuLaunchKernel`.",
    ),
}

TYPES = {"texture": Retired((11, 0), (12, 0), _TEXTURES), "surface": Retired((11, 0), (12, 0), _SURFACES)}

DEVICE_SYNCHRONIZE = Retired(
    (11, 6), (12, 0), "Launch the work that follows into `cudaStreamTailLaunch`, or wait on the host."
)

# Fields of `cudaDeviceProp`.
PROPERTIES = {
    **{
        field: Retired((12, 0), (13, 0), f"Call `cudaDeviceGetAttribute` with `cudaDevAttr{attribute}`.")
        for field, attribute in (
            ("clockRate", "ClockRate"),
            ("memoryClockRate", "MemoryClockRate"),
            ("computeMode", "ComputeMode"),
            ("kernelExecTimeoutEnabled", "KernelExecTimeout"),
            ("singleToDoublePrecisionPerfRatio", "SingleToDoublePrecisionPerfRatio"),
        )
    },
    "deviceOverlap": Retired((4, 0), (13, 0), "Test `asyncEngineCount`."),
    "maxTexture1DLinear": Retired((11, 1), (13, 0), "Call `cudaDeviceGetTexture1DLinearMaxWidth`."),
    "cooperativeMultiDeviceLaunch": Retired((11, 3), (13, 0), "Such launches are gone: delete the test."),
}

# Each has a successor that ends in `_sync` and takes a mask first. They do not exist from sm_70 on.
UNSYNCHRONISED = frozenset({"__shfl", "__shfl_up", "__shfl_down", "__shfl_xor", "__any", "__all", "__ballot"})

# Calls that CUDA 13 gave one more parameter: the old number of arguments, and what to add.
LONGER_IN_13 = {
    "cuCtxCreate": (3, "Pass `nullptr` for the creation parameters, as the second argument."),
    "cudaGraphAddDependencies": (4, "Pass `nullptr` for the edge data, as the fourth argument."),
    "cudaGraphRemoveDependencies": (4, "Pass `nullptr` for the edge data, as the fourth argument."),
    "cudaGraphGetEdges": (4, "Pass `nullptr` for the edge data, as the fourth argument."),
    "cudaGraphAddNode": (5, "Pass `nullptr` for the edge data, as the fourth argument."),
}

# Calls in which CUDA 13 wants a `cudaMemLocation` for a device number, and that argument's position.
LOCATED_IN_13 = {"cudaMemPrefetchAsync": 2, "cudaMemAdvise": 3}
