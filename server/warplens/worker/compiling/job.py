"""What a compiler is asked and what it answers, as plain data that can travel to another machine."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from warplens.worker.protocol import Method

# The release that Warplens is installed with.
NVRTC_VERSION = (13, 0)
NO_NVRTC = (
    "NVRTC is not installed, and NVIDIA builds it for Linux and Windows only. To compile on another machine, "
    "set `command-prefix`."
)

# By the start of a header's name, the Python package that has it.
_PACKAGES = {"cute/": "nvidia-cutlass", "cutlass/": "nvidia-cutlass", "curand": "nvidia-curand"}


def how_to_get(headers: Iterable[str]) -> str | None:
    """A sentence on the first of these missing headers that a package supplies."""
    found = (
        (header, package)
        for header in headers
        for start, package in _PACKAGES.items()
        if header.startswith(start)
    )
    return next(
        (f"<{header}> is missing; `pip install {package}` supplies it." for header, package in found), None
    )


@dataclass(frozen=True)
class Flags:
    """`options` are in nvcc's spelling, and have passed the allow-list."""

    arch: str = "sm_80"
    include_dirs: tuple[str, ...] = ()
    # "A" or "A=1".
    defines: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    forced_includes: tuple[str, ...] = ()
    # Third-party headers, which only compilers read.
    library_dirs: tuple[str, ...] = ()
    # The user's choice of toolkit folder.
    toolkit: str | None = None
    # The size of the cache of results on disk; 0 does without it.
    cache_bytes: int = 0
    # Where the build preprocesses for another architecture than it assembles for.
    virtual_arch: str | None = None


@dataclass(frozen=True)
class CompileJob:
    """`source` stands for the file at `path`. `files` are the project's headers as the editor has them.

    `compiler` is "nvrtc", which takes only slices, or "toolkit": pycuda where it imports, else nvcc.
    """

    source: str
    path: str
    flags: Flags
    compiler: Literal["nvrtc", "toolkit"]
    # For a slice: the headers from outside the project that it may need, such as "cuda_fp16.h".
    headers: tuple[str, ...] | None = None
    files: dict[str, str] = field(default_factory=dict)
    # C++ names, such as `ns::scale<float, 4>`, to instantiate and to look up in `Compiled.names`.
    kernels: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    # Each output includes those before it. Registers and spills come with the cubin.
    output: Literal["ptx", "cubin", "sass"] = "ptx"


@dataclass(frozen=True)
class CompilerMessage:
    """`line` counts from 1. `path` is None when the compiler named no place."""

    severity: Literal["error", "warning"]
    text: str
    path: str | None = None
    line: int = 1
    # The header that could not be found, when that is the cause.
    missing_header: str | None = None
    # The lines that led here through templates or includes, innermost first.
    context: tuple[tuple[str, int], ...] = ()
    # Whether nvcc has no host compiler that it can work with, which says nothing of the code.
    is_about_host_compiler: bool = False


@dataclass(frozen=True)
class Resources:
    """What one thread or block of a kernel takes. All but `registers` and `barriers` are in bytes."""

    registers: int
    shared: int = 0
    stack: int = 0
    spill_stores: int = 0
    spill_loads: int = 0
    barriers: int = 0


@dataclass(frozen=True)
class Compiled:
    """A failed compile has an error in `messages`, and keeps its `ptx` if only the assembler failed."""

    # With its version: "NVRTC 13.0", "nvcc 13.0", "nvcc 13.0 through pycuda".
    compiler: str
    messages: tuple[CompilerMessage, ...] = ()
    ptx: str = ""
    cubin: bytes = b""
    sass: str = ""
    # From the job's `kernels` and `symbols` to their mangled names.
    names: dict[str, str] = field(default_factory=dict)
    # Both by mangled name.
    demangled: dict[str, str] = field(default_factory=dict)
    resources: dict[str, Resources] = field(default_factory=dict)
    # For a slice that failed: those of the job's `headers` that are not installed.
    missing_headers: tuple[str, ...] = ()

    @property
    def errors(self) -> list[CompilerMessage]:
        return [message for message in self.messages if message.severity == "error"]


@dataclass(frozen=True)
class MachineQuery:
    toolkit: str | None
    gpu: int = 0


@dataclass(frozen=True)
class Machine:
    """What a worker's machine has. Compilers are named as in `Compiled`."""

    nvrtc: str | None = None
    toolkit: str | None = None
    nvdisasm: str | None = None
    gpu: str | None = None
    gpu_arch: str | None = None
    # The CUDA releases of its compilers.
    versions: tuple[tuple[int, int], ...] = ()


# The answer leaves out the cubin, which only a run needs.
COMPILE = Method("warplens.worker.compiling.compilers:compile_for_viewing", CompileJob, Compiled)
DESCRIBE_MACHINE = Method("warplens.worker.compiling.compilers:describe_machine", MachineQuery, Machine)
