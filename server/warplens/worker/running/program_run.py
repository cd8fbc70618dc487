"""Builds a file that has a `main` with nvcc, and runs it."""

from __future__ import annotations

import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

from warplens.worker.channel import report_progress
from warplens.worker.compiling.job import Compiled, CompileJob
from warplens.worker.compiling.stage import Stage, staged
from warplens.worker.running.gpu import compile_faults, find_gpu, for_gpu
from warplens.worker.running.gpu_run import failed_assertion
from warplens.worker.running.job import Fault, GpuQuery, Outcome, ProgramRun
from warplens.worker.running.output import Ended, run_capped
from warplens.worker.running.sanitizer import find_sanitizer, run_tools

_LIBRARIES = {
    "cublas_v2.h": "cublas",
    "cublasLt.h": "cublasLt",
    "cuda.h": "cuda",
    "cufft.h": "cufft",
    "curand.h": "curand",
    "cusolverDn.h": "cusolver",
    "cusparse.h": "cusparse",
}


def run_program(run: ProgramRun) -> Outcome:
    # A program starts on the first GPU, and one built for a later generation fails there in silence.
    gpu = find_gpu(GpuQuery())
    job, *others = (x if gpu.missing else for_gpu(x, gpu, run.keep_arch) for x in (run.job, *run.others))
    texts = [text for each in (job, *others) for text in (each.source, *each.files.values())]
    libraries = [f"-l{name}" for header, name in _LIBRARIES.items() if any(f"<{header}>" in t for t in texts)]
    with ExitStack() as stack:
        stage, *stages = (stack.enter_context(staged(each)) for each in (job, *others))
        sanitizer = find_sanitizer(job.flags.toolkit) if run.sanitize else None
        report_progress("Compiling")
        program, objects = stage.folder / "program.exe", [str(each.folder / "unit.o") for each in stages]
        # Device code may call that of another file.
        target = ["-arch", job.flags.arch, *["--relocatable-device-code=true"] * bool(others)]
        steps = [
            (each, ["-c", "-o", "unit.o", *_source(each, unit)])
            for each, unit in zip(stages, others, strict=True)
        ]
        for where, words in (*steps, (stage, ["-o", program.name, stage.source.name, *objects, *libraries])):
            if failure := _build(where, [*target, *(x for x in where.arguments if x not in target), *words]):
                return failure
        # Programs read their data by relative paths. On another machine the folder may not exist.
        home = Path(job.path).parent
        folder = home if home.is_dir() else stage.folder
        report_progress("Started")
        if sanitizer:
            ended, found = run_tools(sanitizer, [str(program), *run.arguments], run.seconds, folder)
        else:
            ended, found = run_capped([str(program), *run.arguments], run.seconds, folder), []
    faults = (*found, *_ending(ended, run.seconds))
    # Only the worker's end also ends whatever the program started.
    return Outcome(compiler="nvcc", output=ended.output, faults=faults, poisoned=ended.status is None)


def _source(stage: Stage, job: CompileJob) -> list[str]:
    return [*["-x", "c"] * job.path.endswith(".c"), stage.source.name]


def _build(stage: Stage, words: list[str]) -> Outcome | None:
    """None if that goes well."""
    built = subprocess.run(
        [stage.nvcc, *words], cwd=stage.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    if not built.returncode:
        return None
    log = built.stdout.decode(errors="replace")
    faults = tuple(compile_faults(Compiled("nvcc", stage.messages(log))))
    fallback = Fault("compile-error", "nvcc could not build the program; the report has its output.")
    return Outcome(compiler="nvcc", output=stage.restore_paths(log), faults=faults or (fallback,))


def _ending(ended: Ended, seconds: float) -> tuple[Fault, ...]:
    if ended.status is None:
        message = (
            f"The program did not finish in {seconds:g} s and was stopped; `run-timeout` sets the limit."
        )
        return (Fault("timeout", message),)
    if assertion := failed_assertion(ended.output):
        return (assertion,)
    if ended.status < 0:
        return (Fault("fault", f"The program was ended by a signal: {signal.strsignal(-ended.status)}."),)
    return (Fault("exit-status", f"The program ended with status {ended.status}."),) if ended.status else ()
