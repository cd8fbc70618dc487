"""The GPU through pycuda: finding it, building a kernel for it, and naming what goes wrong."""

from __future__ import annotations

import ctypes
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from warplens.worker.channel import report_progress
from warplens.worker.compiling.compilers import compile_job
from warplens.worker.compiling.hopper import for_its_instructions
from warplens.worker.compiling.job import Compiled, CompileJob
from warplens.worker.protocol import WorkerError
from warplens.worker.running.job import Fault, Gpu, GpuQuery, GpuRun

_DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_GET_PYCUDA = "run `pip install pycuda` in Warplens's environment (that needs the CUDA toolkit)"
_ELSEWHERE = "or set `command-prefix` to use another machine's GPU"
_KEPT_BUILDS = 8
_SHOWN_ERRORS = 10


class Failed(Exception):
    def __init__(self, *faults: Fault) -> None:
        self.faults = faults


@dataclass(frozen=True)
class Build:
    """`image` is a cubin, or PTX for the driver to finish. `symbols` maps C++ names to mangled ones."""

    compiler: str
    image: bytes
    entry: str
    symbols: dict[str, str]
    # Whether it has variables that outlast a launch.
    keeps_state: bool
    adds_floats_atomically: bool


def find_gpu(query: GpuQuery) -> Gpu:
    try:
        ctypes.CDLL(_DRIVER_LIBRARY)
    except OSError:
        return Gpu(
            missing=f"No GPU: the NVIDIA driver was not found. Install it and {_GET_PYCUDA}, {_ELSEWHERE}."
        )
    try:
        import pycuda.driver as cuda
    except ImportError as error:
        return Gpu(missing=f"A GPU run needs pycuda ({error}): {_GET_PYCUDA}.", lacks_only_pycuda=True)
    try:
        cuda.init()
        device = cuda.Device(query.index)
    except cuda.Error as error:
        return Gpu(
            missing=f"No GPU: {cause(error)}. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, {_ELSEWHERE}."
        )
    return Gpu(device.name(), "sm_{}{}".format(*device.compute_capability()))


def driver() -> Any:
    import pycuda.driver

    return pycuda.driver


@cache
def open_gpu(index: int) -> Gpu:
    """Makes a context that lasts as long as the process."""
    gpu = find_gpu(GpuQuery(index))
    if gpu.missing:
        raise Failed(Fault("unavailable", gpu.missing))
    cuda = driver()
    try:
        cuda.Device(index).make_context()
    except cuda.Error as error:
        kind = "out-of-memory" if isinstance(error, cuda.MemoryError) else "unavailable"
        raise Failed(Fault(kind, f"The GPU can't be opened: {cause(error)}. See `nvidia-smi`.")) from None
    return gpu


def cause(error: Exception) -> str:
    """The driver's own words, without the name of the call that happened to notice."""
    return re.split(r" - |\n", re.sub(r"^\w+ failed: ", "", str(error)))[0].rstrip(" -.")


_builds: dict[str, Build] = {}


def build(run: GpuRun) -> Build:
    """The first job that compiles and that the driver accepts; else the first failure is raised."""
    gpu = open_gpu(run.gpu_index)
    cuda = driver()
    jobs = [for_gpu(job, gpu, run.keep_arch) for job in run.jobs]
    if known := next((_builds[repr(job)] for job in jobs if repr(job) in _builds), None):
        return known
    report_progress("Compiling")
    failures: list[tuple[Fault, ...]] = []
    no_compiler = []
    for job in jobs:
        try:
            compiled = compile_job(job)
        except WorkerError as error:
            no_compiler.append((Fault("compile-error", str(error)),))
            continue
        if compiled.errors:
            failures.append(tuple(compile_faults(compiled)))
            continue
        if "%envreg" in compiled.ptx:
            raise Failed(
                Fault("unsupported", "A grid-wide sync needs a cooperative launch: use Run program.")
            )
        # Machine code fits one generation only; the driver builds PTX for any later one.
        same_generation = _number(job.flags.arch) == _number(gpu.arch)
        image = compiled.cubin if same_generation else compiled.ptx.encode() + b"\0"
        try:
            cuda.module_from_buffer(image)
        except cuda.Error as error:
            failures.append(
                (mismatch(cause(error), compiled.compiler, job.flags.arch, gpu, _driver_release()),)
            )
            continue
        if len(_builds) >= _KEPT_BUILDS:
            del _builds[next(iter(_builds))]
        keeps_state = bool(
            re.search(r"^(\.\w+ )*\.global (?!.*(\$str|__unnamed))", compiled.ptx, re.MULTILINE)
        )
        adds_floats = bool(re.search(r"\b(atom|red)\.\S*add\S*\.b?f\d", compiled.ptx))
        symbols = {name: compiled.names[name] for name in job.symbols}
        made = Build(
            compiled.compiler, image, compiled.names[job.kernels[0]], symbols, keeps_state, adds_floats
        )
        _builds[repr(job)] = made
        return made
    raise Failed(*(failures + no_compiler)[0])


def compile_faults(compiled: Compiled) -> Iterator[Fault]:
    for error in compiled.errors[:_SHOWN_ERRORS]:
        places = ((error.path, error.line), *error.context) if error.path else ()
        yield Fault("compile-error", f"{compiled.compiler}: {error.text}", places)


def mismatch(reason: str, compiler: str, arch: str, gpu: Gpu, driver_release: tuple[int, int]) -> Fault:
    """Why the driver refused code that `compiler` built for `arch`."""
    release = re.search(r"(\d+)\.(\d+)", compiler)
    if _number(arch) > _number(gpu.arch) or (arch[-1].isalpha() and _number(arch) != _number(gpu.arch)):
        remedy = f"Set the architecture to {gpu.arch}, or leave it unset."
        return Fault(
            "mismatch", f"The kernel is built for {arch}, but the {gpu.name} is {gpu.arch}. {remedy}"
        )
    if release and (int(release[1]), int(release[2])) > driver_release:
        supported = "{}.{}".format(*driver_release)
        return Fault(
            "mismatch",
            f"The driver takes code from CUDA up to {supported}, but this is from {compiler} ({reason}). "
            f"Update the driver, or point the `toolkit` setting at CUDA {supported}.",
        )
    return Fault("mismatch", f"The driver refused the code that {compiler} built for {arch}: {reason}.")


def _driver_release() -> tuple[int, int]:
    version = driver().get_driver_version()
    return version // 1000, version % 1000 // 10


def for_gpu(job: CompileJob, gpu: Gpu, keep_arch: bool) -> CompileJob:
    if keep_arch:
        return job
    if _number(job.flags.arch) != _number(gpu.arch):
        job = replace(job, flags=replace(job.flags, arch=gpu.arch))
    return for_its_instructions(job) if gpu.arch == "sm_90" else job


def _number(arch: str) -> int:
    return int(re.sub(r"\D", "", arch))
