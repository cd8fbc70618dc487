"""Builds a program against our runtime: with nvcc, or else with the system's C++ compiler."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from warplens.settings.installation import find_toolkit, on_path, wheel_folder
from warplens.worker.compiling.compiler import demangle
from warplens.worker.compiling.compiler_log import newer_architecture
from warplens.worker.compiling.hopper import for_its_instructions
from warplens.worker.compiling.job import Compiled, CompileJob, Flags, how_to_get
from warplens.worker.compiling.nvcc import prerequisites
from warplens.worker.compiling.result_cache import result_cache
from warplens.worker.compiling.stage import Stage, staged
from warplens.worker.programs.job import Stopped
from warplens.worker.programs.rewriting import NeedsNvcc, as_host_code
from warplens.worker.running.gpu import compile_faults
from warplens.worker.running.job import Fault
from warplens_rules.model.architectures import oldest_compiled

NATIVE = Path(__file__).with_name("native")
_RELOCATABLE = "--relocatable-device-code=true"
_NEEDS_LINKING = re.compile(r"separate compilation mode|requires relocatable|treated as a static definition")
_OTHER_UNITS_FUNCTION = re.compile(
    r"\.extern\s+\.func\s*(?:\([^)]*\))?\s*(?!vprintf|malloc|free|__assertfail)[\w$]"
)
_DEVICE_LIBRARY = re.compile(
    r"#\s*include\s*[<\"]((?:thrust|cub|cute|cutlass|cuda)/[^>\"]*|mma\.h|curand_kernel\.h)"
)
# The names of NVIDIA's libraries: those of the runtime are answered or refused, and the others are refused.
_CUDA_NAME = re.compile(
    r"(?:__)?(?:cuda|cu(?:blas|fft|rand|solver|sparse|dnn|tensor)?|nccl|nppi?|nvrtc|nvml|nvjpeg)[A-Z]\w*",
    re.ASCII,
)
_CUDA_HEADER = re.compile(r"cu(?:blas|fft|rand|solver|sparse|dnn|tensor)|nccl|npp|nvml|nvjpeg")
_VARIANT = re.compile(r"(?:_v\d)?(?:_pt[sd][sz])?$")
_REGISTRATION = re.compile(r"__cudaRegisterLinkedBinary\w+", re.ASCII)
_GET_NVCC = "Install the CUDA toolkit, which needs no GPU, and put its nvcc on PATH."
_NO_COMPILER = (
    "Host code needs a C++ compiler, and none was found. Install g++ or clang++, as with "
    "`sudo apt install g++`. With the CUDA toolkit as well, Thrust and other device libraries run too."
)
_HOST_OPTIONS = {
    "--include-path=": "-I",
    "--system-include=": "-isystem",
    "--pre-include=": "-include",
    "--std=": "-std=",
}
# Lines for each address, and addresses too high to be taken for those of shared memory.
_CODE = ("-g1", "-gdwarf-4", "-fPIE")
_PARAMETERS = "abcdefghij"


@dataclass(frozen=True)
class Built:
    """`modules` has the PTX of each unit that registers some, in their order. Without nvcc there is none."""

    executable: Path
    compiler: str
    arch: str
    modules: tuple[str, ...]
    is_relocatable: bool


def _run(*command: str | Path, folder: Path) -> tuple[bool, str]:
    environment = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    return not done.returncode, done.stdout.decode("utf-8", "surrogateescape")


class Builder:
    def __init__(self, flags: Flags, folder: Path, uses_nvcc: bool = True) -> None:
        """Raises `Stopped`, as all its methods do."""
        self._folder, self._toolkit = folder, find_toolkit(flags.toolkit) if uses_nvcc else None
        chosen = Path(os.environ.get("NVCC_CCBIN", ""))
        names = (chosen.name, "g++", "c++", "clang++")
        host = (
            chosen
            if chosen.is_absolute() and chosen.is_file()
            else next(filter(None, map(on_path, filter(None, names))), None)
        )
        wheel = wheel_folder()
        include = self._toolkit.include if self._toolkit else wheel and wheel / "include"
        if host is None or include is None:
            raise Stopped(
                Fault("unavailable", _NO_COMPILER if include else f"CUDA's headers are missing. {_GET_NVCC}")
            )
        self._host, self._include = host, include
        self.name = "nvcc {}.{}".format(*self._toolkit.version) if self._toolkit else host.name

    def build(self, jobs: Sequence[CompileJob]) -> Built:
        source = NATIVE / "runtime.cpp"
        runtime = CompileJob(
            source.read_text("utf-8"), str(source), Flags(cache_bytes=jobs[0].flags.cache_bytes), "toolkit"
        )
        arch = for_its_instructions(jobs[0]).flags.arch
        arch = oldest_compiled(arch, [self._toolkit.version] if self._toolkit else ())
        is_relocatable = any(_RELOCATABLE in job.flags.options for job in jobs)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            own = pool.submit(self._compile, runtime)
            for _ in range(3):
                units = [*pool.map(self._compile, (_for(job, arch, is_relocatable) for job in jobs))]
                newer = next(filter(None, (newer_architecture(unit) for unit, _ in units)), arch)
                links = is_relocatable or any(_needs_linking(unit, log, len(jobs)) for unit, log in units)
                if not self._toolkit or (newer, links) == (arch, is_relocatable):
                    break
                arch, is_relocatable = newer, links
        for unit, log in (*units, own.result()):
            if not unit.cubin:
                raise self._failure(unit, log)
        executable = self._link([unit.cubin for unit, _ in (*units, own.result())], jobs)
        return Built(executable, self.name, arch, tuple(x.ptx for x, _ in units if x.ptx), is_relocatable)

    def build_jailed(self, job: CompileJob) -> tuple[Path, Path]:
        """native/jail.c, and a program that does not use the runtime."""
        source, flags = NATIVE / "jail.c", Flags(cache_bytes=job.flags.cache_bytes)
        jail = CompileJob(source.read_text("utf-8"), str(source), flags, "toolkit")
        for name, each in (("jail", jail), ("program", job)):
            unit, log = self._compile(each)
            if not unit.cubin:
                raise self._failure(unit, log)
            (self._folder / "unit.o").write_bytes(unit.cubin)
            succeeded, log = _run(self._host, "-pie", "-o", name, "unit.o", folder=self._folder)
            if not succeeded:
                raise Stopped(_link_failure(log), log=log)
        return self._folder / "jail", self._folder / "program"

    def _compile(self, job: CompileJob) -> tuple[Compiled, str]:
        """The object file stands in `cubin`. The text is what the compiler has printed."""
        cache, key = (
            result_cache(job.flags.cache_bytes),
            f"object of {self.name}, {self._host.resolve()}, {self._include}",
        )
        if cached := cache.get(job, key):
            return cached, ""
        is_cuda = not job.path.endswith((".c", ".cc", ".cpp", ".cxx")) or "__global__" in job.source
        is_cuda |= job.headers is not None
        with staged(job) as stage:
            compile_ = (
                self._with_nvcc
                if self._toolkit and is_cuda
                else self._rewritten
                if is_cuda
                else self._plainly
            )
            succeeded, log = compile_(stage, job)
            compiled = Compiled(self.name, stage.messages(log))
            if succeeded:
                ptx = next(stage.folder.glob("*.ptx"), None)
                text = stage.restore_paths(ptx.read_text("utf-8", "surrogateescape")) if ptx else ""
                compiled = replace(compiled, ptx=text, cubin=(stage.folder / "unit.o").read_bytes())
                cache.put(job, key, compiled, prerequisites(stage.folder / "unit.d", stage))
            return compiled, stage.restore_paths(log)

    def _with_nvcc(self, stage: Stage, job: CompileJob) -> tuple[bool, str]:
        arch = job.flags.arch.replace("sm_", "compute_")
        options = [
            f"-arch={arch}",
            f"-code={arch}",
            f"-Xcompiler={','.join([*_CODE, *_threads([job])])}",
            "--keep",
        ]
        files = ("-MD", "-MF", "unit.d", "-c", "-o", "unit.o", stage.source.name)
        return _run(stage.nvcc, *options, *stage.arguments, *files, folder=stage.folder)

    def _host_command(self, stage: Stage, job: CompileJob) -> list[str | Path]:
        options = [
            new + each.removeprefix(old)
            for each in stage.arguments
            for old, new in _HOST_OPTIONS.items()
            if each.startswith(old)
        ]
        folders = (f"-isystem{folder}" for folder in (self._include, self._include / "cccl"))
        return [self._host, "-w", *_CODE, *_threads([job]), *options, *folders]

    def _plainly(self, stage: Stage, job: CompileJob) -> tuple[bool, str]:
        files = ("-MD", "-MF", "unit.d", "-c", "-o", "unit.o", stage.source.name)
        return _run(
            *self._host_command(stage, job),
            "-x",
            "c" if job.path.endswith(".c") else "c++",
            *files,
            folder=stage.folder,
        )

    def _rewritten(self, stage: Stage, job: CompileJob) -> tuple[bool, str]:
        if library := next(
            filter(None, map(_DEVICE_LIBRARY.search, (job.source, *job.files.values()))), None
        ):
            raise Stopped(Fault("unavailable", f"A program that uses <{library[1]}> needs nvcc. {_GET_NVCC}"))
        host, *options = self._host_command(stage, job)
        own = ("-include", NATIVE / "prelude.h", f"-I{NATIVE / 'stand_ins'}")
        files = ("-MD", "-MF", "unit.d", "-E", "-o", "unit.ii", "-x", "c++", stage.source.name)
        succeeded, log = _run(host, *own, *options, *files, folder=stage.folder)
        if not succeeded:
            return False, log
        file = stage.folder / "unit.ii"
        try:
            file.write_text(
                as_host_code(file.read_text("utf-8", "surrogateescape")), "utf-8", "surrogateescape"
            )
        except NeedsNvcc as what:
            raise Stopped(Fault("unavailable", f"A program with {what} needs nvcc. {_GET_NVCC}")) from None
        kept = (each for each in map(str, options) if not each.startswith(("-I", "-i")))
        return _run(host, *kept, "-c", "-o", "unit.o", file.name, folder=stage.folder)

    def _failure(self, unit: Compiled, log: str) -> Stopped:
        faults = [*compile_faults(unit)] or [
            Fault("compile-error", f"{self.name} could not build the program.")
        ]
        missing = [error.missing_header for error in unit.errors if error.missing_header]
        if advice := how_to_get(missing):
            faults[0] = replace(faults[0], kind="unavailable", message=advice)
        elif missing and _CUDA_HEADER.match(missing[0]):
            message = f"A run on the CPU does not have the library behind <{missing[0]}>."
            faults[0] = replace(faults[0], kind="unsupported", message=message)
        return Stopped(*faults, log=log)

    def _link(self, objects: list[bytes], jobs: Sequence[CompileJob]) -> Path:
        names = [f"unit{number}.o" for number in range(len(objects))]
        for name, data in zip(names, objects, strict=True):
            (self._folder / name).write_bytes(data)
        table = _run(tool("nm"), "--portability", "--extern-only", *names, folder=self._folder)[1]
        symbols = re.findall(r"^(\S+) (\w)\b", table, re.MULTILINE)
        defined = {name for name, kind in symbols if kind != "U"}
        calls, aliases = ["long warplens_call(const char *, const long *);"], []
        for name in sorted({name for name, _ in symbols if _CUDA_NAME.fullmatch(name)} - defined):
            plain = _VARIANT.sub("", name, 1)
            same = (
                "warplens_register_relocatable"
                if _REGISTRATION.fullmatch(name)
                else next(filter(defined.__contains__, (plain, f"{plain}_v2")), None)
            )
            if same:
                aliases.append(f"-Wl,--defsym={name}={same}")
            else:
                declared = ", ".join(f"long {each}" for each in _PARAMETERS)
                body = (
                    f'long values[] = {{{", ".join(_PARAMETERS)}}}; return warplens_call("{plain}", values);'
                )
                calls.append(f"long {name}({declared}) {{ {body} }}")
        (self._folder / "calls.c").write_text("\n".join(calls) + "\n", "utf-8")
        options = ("-fPIE", "-pie", "-pthread", "-Wl,--wrap=exit", *aliases, *_threads(jobs), "-o", "program")
        succeeded, log = _run(self._host, *options, *names, "-x", "c", "calls.c", "-ldl", folder=self._folder)
        if not succeeded:
            raise Stopped(_link_failure(log), log=log)
        return self._folder / "program"


def tool(name: str) -> Path:
    """One of binutils, which every compiler links with."""
    if not (path := on_path(name)):
        raise Stopped(
            Fault(
                "unavailable",
                f"A program needs `{name}`. Install binutils, as with `sudo apt install binutils`.",
            )
        )
    return path


def _for(job: CompileJob, arch: str, is_relocatable: bool) -> CompileJob:
    options = dict.fromkeys([*job.flags.options, *[_RELOCATABLE] * is_relocatable])
    return replace(job, flags=replace(job.flags, arch=arch, virtual_arch=None, options=tuple(options)))


def _needs_linking(unit: Compiled, log: str, units: int) -> bool:
    said = "\n".join([log, *(message.text for message in unit.messages)])
    return bool(_NEEDS_LINKING.search(said) or (units > 1 and _OTHER_UNITS_FUNCTION.search(unit.ptx)))


def _threads(jobs: Sequence[CompileJob]) -> list[str]:
    return ["-fopenmp"] * any("<omp.h>" in text for job in jobs for text in (job.source, *job.files.values()))


def _link_failure(log: str) -> Fault:
    if missing := re.search(r"(?:([^\s:][^:\n]*):(\d+): )?undefined reference to [`'](.*)'", log):
        name, places = (
            demangle(missing[3]) or missing[3],
            ((missing[1], int(missing[2])),) if missing[1] else (),
        )
        advice = "Name the file that has it after the one with `main`; no library is linked."
        return Fault("compile-error", f"None of the program's files defines `{name}`. {advice}", places)
    twice = re.search(r"multiple definition of [`'][^']*'", log)
    return Fault(
        "compile-error", f"The program could not be linked: {twice[0] if twice else 'see the output'}."
    )
