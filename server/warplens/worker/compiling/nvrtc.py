"""Compiles slices in this process with NVRTC, keeping the headers precompiled."""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from warplens.settings.installation import Toolkit, wheel_folder
from warplens.worker.compiling.compiler import Output
from warplens.worker.compiling.job import CompileJob
from warplens.worker.compiling.prelude import (
    C_HEADERS,
    DEVICE_CPP_HEADERS,
    SHIMS,
    TORCH_HEADER,
    Needs,
    definitions,
    find_header,
    includes,
)

# A precompiled header takes up to 170 MB on disk, and is valid only in the process that made it.
_PRECOMPILED_BYTES = 600 << 20
_PRECOMPILED_HEAP_BYTES = 1 << 30
_PRECOMPILING_STOPPED = 20283
# NVRTC refuses these, and has no host to tell the device from.
_LAMBDA_SPACE = re.compile(r"(\]\s*)(?:(?:__host__|__device__)[ \t]*)+(?=[({])")
# The allowed nvcc options that NVRTC takes too.
_UNDERSTOOD = re.compile(
    r"--(std|use_fast_math|ftz|prec-|fmad|maxrregcount|restrict|relocatable|extra-device|diag-|ptxas-)"
)


class Nvrtc:
    def __init__(self, bindings: Any, wheel: Path, toolkit: Toolkit | None) -> None:
        self._nvrtc = bindings
        self._include = wheel / "include"
        self._toolkit = toolkit
        _, major, minor = bindings.nvrtcVersion()
        self.version: tuple[int, int] = (major, minor)
        self.name = f"NVRTC {major}.{minor}"

    def header_folders(self, job: CompileJob) -> Sequence[str | Path]:
        # The toolkit comes last, for the libraries that the wheels lack.
        toolkit = [self._toolkit.include] if self._toolkit else []
        own = [_forwarding_headers(), SHIMS, self._include, self._include / "cccl"]
        return [*own, *job.flags.include_dirs, *job.flags.library_dirs, *toolkit]

    def prelude(self, job: CompileJob, needs: Needs, others: Sequence[str] | None) -> str:
        headers = ["c_library.h"]
        if needs.std_names - _light_std_names() or (others is not None and "namespace std" in job.source):
            headers.append("cpp_library.h")
        if "complex" in needs.std_names:
            headers.append("cuda/std/complex")
        headers += needs.toolkit
        if needs.torch:
            headers.append("torch.h")
        headers += [h for h in others or () if not TORCH_HEADER.match(h) and self._takes(job, h)]
        return includes(headers)

    def compile(self, job: CompileJob, prelude: str) -> Output:
        folders = self.header_folders(job)
        inputs = [str(path) for name in re.findall("<(.*)>", prelude) if (path := find_header(name, folders))]
        # Precompiling stops at the first token, which has to come before the first `#line`.
        head = definitions(job.flags.defines) + prelude + ";\n"
        options = self._options(job)
        precompiled = _precompiled_folder(head, job.flags.arch, *options, *map(_stamp, inputs))
        target = job.flags.arch.replace("sm_", "compute_") if job.output == "ptx" else job.flags.arch
        options += [
            f"--gpu-architecture={target}",
            "--pch",
            f"--pch-dir={precompiled}",
            "--pch-messages=false",
        ]
        output = self._run(
            head + _LAMBDA_SPACE.sub(r"\1", job.source),
            options,
            job.kernels,
            job.symbols,
            job.output != "ptx",
        )
        _bound_precompiled()
        return replace(output, inputs=tuple(path for path in inputs if Path(path).parent != folders[0]))

    def _options(self, job: CompileJob) -> list[str]:
        options = [option for option in job.flags.options if _UNDERSTOOD.match(option)]
        # The shims need C++17, which takes nearly all older code.
        options = [
            option for option in options if option not in ("--std=c++03", "--std=c++11", "--std=c++14")
        ]
        # NVRTC defines `assert` before it reads the source.
        options += ["-DNDEBUG" for define in job.flags.defines if define.partition("=")[0] == "NDEBUG"][:1]
        options += [f"--include-path={folder}" for folder in self.header_folders(job)]
        # Without --no-cache, NVRTC starts the driver, and a hit in its cache loses the assembler's report.
        fixed = [
            "--generate-line-info",
            "--device-as-default-execution-space",
            "--device-int128",
            "--no-cache",
        ]
        return [*options, *fixed, "--ptxas-options=-v", f"--diag-suppress={_PRECOMPILING_STOPPED}"]

    def _takes(self, job: CompileJob, header: str) -> bool:
        """Whether a third-party header compiles by itself: one written for the host does not."""
        options = [*self._options(job), f"--gpu-architecture={job.flags.arch.replace('sm_', 'compute_')}"]
        key = (header, *options)
        if key not in _usable_headers:
            _usable_headers[key] = self._run(includes(["c_library.h", header]), options).succeeded
        return _usable_headers[key]

    def _run(
        self,
        source: str,
        options: list[str],
        kernels: Sequence[str] = (),
        symbols: Sequence[str] = (),
        assemble: bool = False,
    ) -> Output:
        nvrtc = self._nvrtc
        expressions = {name: _encode(name) for name in kernels} | {
            name: _encode(f"&{name}") for name in symbols
        }
        _, program = nvrtc.nvrtcCreateProgram(_encode(source), b"slice.cu", 0, [], [])

        def fetch(size_of: Callable[[Any], tuple[Any, int]], read: Callable[[Any, bytes], Any]) -> bytes:
            data = bytes(bytearray(size_of(program)[1]))
            if len(data) <= 1:
                return b""
            read(program, data)
            return data

        try:
            for expression in expressions.values():
                nvrtc.nvrtcAddNameExpression(program, expression)
            (status,) = nvrtc.nvrtcCompileProgram(program, len(options), list(map(os.fsencode, options)))
            log = _decode(fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
            ptx = _decode(fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX))
            lowered = {
                name: nvrtc.nvrtcGetLoweredName(program, text)[1] for name, text in expressions.items()
            }
            names = {name: mangled.decode() for name, mangled in lowered.items() if mangled}
            cubin = fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN) if assemble and not status else b""
            return Output(not status, log, ptx, cubin, names)
        finally:
            nvrtc.nvrtcDestroyProgram(program)


_usable_headers: dict[tuple[str, ...], bool] = {}


def find_nvrtc(toolkit: Toolkit | None) -> Nvrtc | None:
    wheel = wheel_folder()
    bindings = _bindings(wheel) if wheel else None
    return Nvrtc(bindings, wheel, toolkit) if bindings and wheel else None


@cache
def _bindings(wheel: Path) -> Any:
    try:
        # The bindings take one that is loaded, and look for others only in the interpreter's own folders.
        for library in (*wheel.glob("lib/libnvrtc-builtins.so.*"), *wheel.glob("lib/libnvrtc.so.*")):
            ctypes.CDLL(str(library))
        from cuda.bindings import nvrtc

        nvrtc.nvrtcSetPCHHeapSize(_PRECOMPILED_HEAP_BYTES)
    except (ImportError, OSError, RuntimeError):
        return None
    return nvrtc


@cache
def _light_std_names() -> set[str]:
    text = (SHIMS / "c_library.h").read_text("utf-8")
    return {*re.findall(r"(?:using ::|const T &)(\w+)[;(]", text), "move", "forward", "initializer_list"}


@cache
def _forwarding_headers() -> Path:
    """The standard headers that toolkit and third-party headers include, each leading to a shim."""
    folder = Path(tempfile.mkdtemp())
    for names, shim in ((C_HEADERS, "c_library.h"), (DEVICE_CPP_HEADERS, "cpp_library.h")):
        for name in names:
            (folder / name).write_text(includes([shim]), "utf-8")
    return folder


@cache
def _precompiled_root() -> Path:
    return Path(tempfile.mkdtemp())


def _precompiled_folder(*key: str) -> Path:
    """One folder for each header set: NVRTC opens, and warns about, every file in the folder it is given."""
    folder = _precompiled_root() / hashlib.sha256(_encode("\0".join(key))).hexdigest()[:16]
    folder.mkdir(exist_ok=True)
    os.utime(folder)
    return folder


def _bound_precompiled() -> None:
    total = 0
    newest_first = sorted(_precompiled_root().iterdir(), key=lambda folder: -folder.stat().st_mtime_ns)
    for age, folder in enumerate(newest_first):
        total += sum(file.stat().st_size for file in folder.iterdir())
        if age and total > _PRECOMPILED_BYTES:
            shutil.rmtree(folder)


def _stamp(path: str) -> str:
    return str(Path(path).stat().st_mtime_ns)


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _decode(data: bytes) -> str:
    return data.rstrip(b"\0").decode("utf-8", "surrogateescape")
