"""A worker's compile requests: picks the compiler, tries a slice's headers, and reads the result."""

from __future__ import annotations

import contextlib
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from warplens.settings.installation import find_nvdisasm, find_toolkit, why_no_toolkit
from warplens.worker.compiling.compiler import Compiler, Output, demangle
from warplens.worker.compiling.compiler_log import read_messages, read_resources
from warplens.worker.compiling.job import (
    NO_NVRTC,
    Compiled,
    CompileJob,
    CompilerMessage,
    Machine,
    MachineQuery,
)
from warplens.worker.compiling.nvcc import toolkit_compiler
from warplens.worker.compiling.nvrtc import find_nvrtc
from warplens.worker.compiling.prelude import TORCH_HEADER, Needs, find_header
from warplens.worker.compiling.result_cache import result_cache
from warplens.worker.listed_gpus import listed_gpu
from warplens.worker.protocol import WorkerError
from warplens_rules.model.architectures import architecture

_MEMORY_BYTES = 8 << 30
_SEPARATE_COMPILATION = re.compile(r"separate compilation mode|Unresolved extern|requires relocatable")
_RELOCATABLE = "--relocatable-device-code=true"
_UNDECLARED = re.compile(
    r"is undefined|must be a (class or )?namespace|has no member|not a template|explicit type"
)

# The kernels whose slices turned out to need their third-party headers.
_needs_all_headers: set[tuple[str, tuple[str, ...]]] = set()


def compile_job(job: CompileJob) -> Compiled:
    """Raises WorkerError when the compiler is missing or does not take the architecture."""
    compiler = _compiler(job)
    cache = result_cache(job.flags.cache_bytes)
    if cached := cache.get(job, compiler.name):
        return cached
    output, missing = _compile(compiler, job)
    if (
        not output.succeeded
        and _SEPARATE_COMPILATION.search(output.log)
        and _RELOCATABLE not in job.flags.options
    ):
        flags = replace(job.flags, options=(*job.flags.options, _RELOCATABLE))
        output, missing = _compile(compiler, replace(job, flags=flags))

    messages = read_messages(output.log, output.ptx)
    if not output.succeeded and not any(message.severity == "error" for message in messages):
        last_line = output.log.strip().rpartition("\n")[2]
        messages = (
            CompilerMessage("error", last_line or f"{compiler.name} failed with no message"),
            *messages,
        )
    ptx = _without_unused_variables(output.ptx, set(output.names.values()))
    mangled = set(re.findall(r"\b_Z[\w$]+?(?=_param_\d+\b|[^\w$])", ptx))
    compiled = Compiled(
        compiler=compiler.name,
        messages=messages,
        ptx=ptx,
        cubin=output.cubin,
        sass=_disassemble(job, output.cubin) if job.output == "sass" and output.cubin else "",
        names=output.names,
        demangled={name: plain for name in sorted(mangled) if (plain := demangle(name))},
        resources=read_resources(output.log),
        missing_headers=missing,
    )
    if output.succeeded:
        cache.put(job, compiler.name, compiled, output.inputs)
    return compiled


def limit_memory(most: int) -> None:
    """For this process and the compilers that it starts."""
    if sys.platform == "linux":
        import resource

        # A compiler that is led to read /dev/zero, or to expand a macro bomb, must not take the machine down.
        with contextlib.suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def compile_for_viewing(job: CompileJob) -> Compiled:
    limit_memory(_MEMORY_BYTES)
    return replace(compile_job(job), cubin=b"")


def describe_machine(query: MachineQuery) -> Machine:
    toolkit = find_toolkit(query.toolkit)
    nvrtc, nvdisasm = find_nvrtc(toolkit), find_nvdisasm(toolkit)
    gpu = listed_gpu(query.gpu)
    return Machine(
        nvrtc=nvrtc.name if nvrtc else None,
        toolkit=toolkit_compiler(toolkit).name if toolkit else None,
        nvdisasm=str(nvdisasm) if nvdisasm else None,
        gpu=gpu.name if gpu else None,
        gpu_arch=gpu.arch if gpu else None,
        versions=tuple(each.version for each in (nvrtc, toolkit) if each),
    )


def _compiler(job: CompileJob) -> Compiler:
    toolkit = find_toolkit(job.flags.toolkit)
    compiler: Compiler | None
    if job.compiler == "nvrtc":
        compiler = find_nvrtc(toolkit)
    else:
        compiler = toolkit_compiler(toolkit) if toolkit else None
    if not compiler:
        raise WorkerError(NO_NVRTC if job.compiler == "nvrtc" else why_no_toolkit(job.flags.toolkit))
    try:
        target = architecture(job.flags.arch)
    except ValueError as error:
        raise WorkerError(str(error)) from None
    if not target.compiles_with(compiler.version):
        newest = target.newest_toolkit
        too_new = newest and compiler.version > newest
        major, minor = newest if newest and too_new else target.oldest_toolkit
        raise WorkerError(
            f"{compiler.name} can't compile for {target.name}, which needs CUDA {major}.{minor} or "
            f"{'older' if too_new else 'newer'}. Name such a toolkit in the `toolkit` setting."
        )
    return compiler


def _compile(compiler: Compiler, job: CompileJob) -> tuple[Output, tuple[str, ...]]:
    """The output, and the headers whose absence may explain a failure."""
    if job.headers is None:
        return compiler.compile(job, ""), ()
    needs = Needs("\n".join([job.source, *job.kernels]), job.headers)
    key = (job.path, job.kernels)
    least = compiler.prelude(job, needs, None)
    output = None if key in _needs_all_headers else compiler.compile(job, least)
    if output and (output.succeeded or not _UNDECLARED.search(output.log)):
        return output, ()

    folders = compiler.header_folders(job)
    installed = [header for header in needs.others if find_header(header, folders)]
    most = compiler.prelude(job, needs, installed)
    if not output or most != least:
        fuller = compiler.compile(job, most)
        if fuller.succeeded:
            _needs_all_headers.add(key)
            return fuller, ()
        if not output or fuller.log.count("error") < output.log.count("error"):
            output = fuller
    absent = (header for header in needs.others if header not in installed)
    return output, tuple(header for header in absent if needs.torch or not TORCH_HEADER.match(header))


def _without_unused_variables(ptx: str, wanted: set[str]) -> str:
    """NVRTC emits every constant of libcu++, which is a thousand lines before the first kernel."""
    declaration = re.compile(
        r"^(?:\.\w+ )?\.global [^\n=]*?\b(_Z[\w$]+|warplens_kernel_\d+)\b.*\n", re.MULTILINE
    )
    used = wanted | set(re.findall(r"\b_Z[\w$]+", declaration.sub("", ptx)))
    return declaration.sub(lambda match: match[0] if match[1] in used else "", ptx)


def _disassemble(job: CompileJob, cubin: bytes) -> str:
    tool = find_nvdisasm(find_toolkit(job.flags.toolkit))
    if not tool:
        return ""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "kernel.cubin")
        file.write_bytes(cubin)
        command = [str(tool), "--print-code", "--print-line-info-inline", str(file)]
        return subprocess.run(command, capture_output=True, check=False).stdout.decode(
            "utf-8", "surrogateescape"
        )
