"""A worker's request to run a program on the CPU: builds it, serves it, and gives the verdict."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from warplens.worker.channel import report_progress
from warplens.worker.programs.building import Builder
from warplens.worker.programs.errors import Code, error_text
from warplens.worker.programs.job import CpuProgram, ProgramOutcome, Stopped
from warplens.worker.programs.process import Overdue
from warplens.worker.running.job import Fault, Outcome
from warplens.worker.running.output import capped

if TYPE_CHECKING:
    from warplens.worker.programs.runtime import Runtime
    from warplens_rules.analysis.programs.gpu import SimulatedGpu

_LARGE_BLOCK = 31 << 20
_MOST_HINTS = 3
_LAUNCH = "__cudaLaunchKernel"


def simulate_program(request: CpuProgram) -> ProgramOutcome:
    if sys.platform != "linux":
        message = "A whole program runs on the CPU only on Linux. On Windows, use WSL."
        return ProgramOutcome(Outcome(faults=(Fault("unavailable", message),)))
    jobs = [unit.job for unit in request.units]
    files = {path: text for job in jobs for path, text in ((job.path, job.source), *job.files.items())}
    report_progress("Compiling")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        try:
            building = pool.submit(Builder(jobs[0].flags, Path(folder)).build, jobs)
            # The simulation takes about as long to load as a small program to compile.
            from warplens.worker.programs.calls import allocations, copies, device, launches, lifetime, order  # noqa: F401
            from warplens.worker.programs.capture import Captured
            from warplens.worker.programs.runtime import Runtime

            gpu, built = _gpu(request, files), building.result()
        except Stopped as stopped:
            return ProgramOutcome(
                Outcome(output=capped(stopped.log.encode(errors="replace")), faults=stopped.faults)
            )
        # Having freed so large a block, glibc keeps the lanes' arrays, where it would fault each in anew.
        bytes(_LARGE_BLOCK)
        report_progress("Started")
        runtime, stops = Runtime(request, built, gpu, files), tuple[Fault, ...]()
        try:
            runtime.process.run()
        except Overdue as overdue:
            stops = (replace(overdue.faults[0], places=runtime.binary.places(runtime.process.frames())),)
        except Stopped as stopped:
            stops = stopped.faults
        except Captured as found:
            return ProgramOutcome(Outcome(), captured=found.run)
        finally:
            runtime.process.close(runtime.unprinted)
            os.close(runtime.memory.file)
        if runtime.unprinted and not stops:
            runtime.notes["Nothing waits for the last kernel, so with a GPU what it prints may be lost."] = (
                None
            )
        faults, output = tuple(_verdict(runtime, stops)), capped(bytes(runtime.process.output))
    outcome = Outcome(compiler=built.compiler, output=output, faults=faults, notes=tuple(runtime.notes))
    return ProgramOutcome(outcome, runtime.stopped_at)


def _gpu(request: CpuProgram, files: dict[str, str]) -> SimulatedGpu:
    from warplens.worker.running.sent_sources import analyser_of
    from warplens_rules.analysis.options import Options
    from warplens_rules.analysis.programs.gpu import SimulatedGpu

    analyser = analyser_of(files)
    return SimulatedGpu(
        [analyser.analyse(x.job.path, x.build, Options(arch=x.job.flags.arch)) for x in request.units]
    )


def _verdict(runtime: Runtime, stops: tuple[Fault, ...]) -> Iterator[Fault]:
    """Causes come before what follows from them."""
    ending = stops or tuple(_ending(runtime))
    # A fault in a kernel, or a call that we lack, stands by itself.
    has_failed = (
        bool(ending) and not runtime.stopped_at and ending[0].kind not in ("unsupported", "timeout", "race")
    )
    hints = [
        Fault("hint", text, runtime.binary.places(frames), "information")
        for text, frames in runtime.hints * has_failed
    ]
    blamed = []
    for error in {(x.call.frames, x.failure.code): x for x in runtime.errors}.values():
        call, failure = error.call, error.failure
        is_launch = call.name == _LAUNCH
        # Only a launch's error can be had in no other way than by asking for it.
        is_missed = not error.is_seen and failure.code != Code.MEMORY_ALLOCATION
        name = error_text("cudaGetErrorName", failure.code).decode()
        message = f"{'The launch' if is_launch else f'`{call.name}`'} fails with `{name}`: {failure.why}."
        message += " The program never asks for the error." * (is_launch and not error.is_seen)
        fault = Fault(failure.status or "hint", message, runtime.binary.places(call.frames))
        if failure.status and (has_failed or is_missed):
            blamed.append(fault)
        elif has_failed or failure.status or not error.is_seen:
            hints.append(replace(fault, severity="information"))
    yield from (*blamed[:1], *runtime.faults, *ending, *hints[-_MOST_HINTS:])


def _ending(runtime: Runtime) -> Iterator[Fault]:
    status, call = runtime.process.status or 0, runtime.exit
    if status < 0:
        yield Fault("fault", f"The program was ended by a signal: {signal.strsignal(-status)}.")
    elif status:
        places = runtime.binary.places(call.frames) if call else ()
        yield Fault("exit-status", f"The program ended with status {status}.", places)
