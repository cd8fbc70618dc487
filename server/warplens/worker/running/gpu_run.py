"""A GPU run: one launch whose results count, repeats to compare with it, then launches to time."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from warplens.worker.channel import report_progress
from warplens.worker.running.elements import TOLERANCES, Bytes, differing, first_difference
from warplens.worker.running.gpu import Build, Failed, build, cause, driver, open_gpu
from warplens.worker.running.gpu_launch import GpuLaunch
from warplens.worker.running.job import OUTPUT_LIMIT, RUNNING, Fault, GpuRun, Launch, Outcome, Timing
from warplens.worker.running.output import capped
from warplens.worker.running.summaries import initial_contents, summarise

_COMPARED_REPEATS = 3
_MOST_TIMED_LAUNCHES = 25
# Past this, a slow kernel gets no more repeats, and no more timed launches.
_PHASE_SECONDS = 0.25
_ASSERTION = re.compile(
    r"^(.+?):(\d+): .*block: \[([\d,]+)\], thread: \[([\d,]+)\] Assertion `(.*)` failed", re.MULTILINE
)


def run_on_gpu(run: GpuRun) -> Outcome:
    try:
        built = build(run)
    except Failed as failure:
        return Outcome(faults=failure.faults)
    printed: list[str] = []
    try:
        outcome = _measure(built, run.launch, printed)
    except Failed as failure:
        outcome = Outcome(faults=failure.faults)
    except driver().Error as error:
        fault = failed_assertion("".join(printed)) or _device_fault(cause(error))
        outcome = Outcome(faults=(fault,), poisoned=True)
    output = printed[0] if printed else ""
    return replace(outcome, device=open_gpu(run.gpu_index).name, compiler=built.compiler, output=output)


def failed_assertion(printed: str) -> Fault | None:
    if not (failed := _ASSERTION.search(printed)):
        return None
    path, line, block, thread, condition = failed.groups()
    message = f"`assert({condition})` failed in thread ({thread}) of block ({block})."
    return Fault("assert", message, ((path, int(line)),))


def _device_fault(reason: str) -> Fault:
    kind = "assert" if "assert" in reason else "out-of-memory" if "out of memory" in reason else "fault"
    return Fault(kind, f"The kernel stopped: {reason}.")


def _measure(built: Build, launch: Launch, printed: list[str]) -> Outcome:
    with GpuLaunch(built, launch) as gpu:

        def once() -> float:
            report_progress(RUNNING)
            with _printing_to(printed):
                gpu.restore()
                return gpu.run()

        def results() -> list[Bytes]:
            once()
            report_progress("Reading the results")
            return gpu.download()

        def results_from(contents: list[Bytes]) -> list[Bytes]:
            gpu.upload(contents)
            return results()

        before = initial_contents(launch)
        after = results_from(before)
        faults = list(gpu.overruns())
        timing = None
        if not faults:
            for _ in _while_quick(_COMPARED_REPEATS):
                if faults := list(_differences(built, launch, after, results())):
                    break
            times = [once() for _ in _while_quick(_MOST_TIMED_LAUNCHES)]
            report_progress("Reading the results")
            low, median, high = map(float, np.percentile(times, (10, 50, 90)))
            timing = Timing(median, low, high, len(times))
        summaries = summarise(launch, before, after, results_from)
    return Outcome(buffers=summaries, timing=timing, faults=tuple(faults))


def _while_quick(most: int) -> Iterator[int]:
    deadline = time.monotonic() + _PHASE_SECONDS
    for turn in range(most):
        yield turn
        if time.monotonic() > deadline:
            return


def _differences(
    built: Build, launch: Launch, first: Sequence[Bytes], repeat: Sequence[Bytes]
) -> Iterator[Fault]:
    for buffer, one, other in zip(launch.buffers, first, repeat, strict=True):
        inexact = differing(buffer.layout, one, other, exactly=True)
        if not inexact.any():
            continue
        far = differing(buffer.layout, one, other)
        differs = far if far.any() else inexact
        element, a, b = first_difference(buffer, one, other, differs)
        count = int(differs.any(axis=1).sum())
        message = (
            f"`{buffer.name}` differs between repeats in {count} of {buffer.count} elements: "
            f"`{element}` was {a}, then {b}."
        )
        if built.adds_floats_atomically and all(
            scalar.kind in TOLERANCES for scalar in buffer.layout.scalars
        ):
            yield Fault(
                "unstable",
                f"{message} Atomic additions of floats round by their order.",
                severity="information",
            )
        elif far.any():
            yield Fault(
                "unstable", f"{message} Look for a race or an uninitialised read.", severity="warning"
            )
        else:
            yield Fault("unstable", f"{message} That is within rounding.", severity="information")


@contextlib.contextmanager
def _printing_to(printed: list[str]) -> Iterator[None]:
    """The driver writes a kernel's `printf` and failed asserts to the process's own C streams."""
    c_library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    saved = {number: os.dup(number) for number in (1, 2)}
    with tempfile.TemporaryFile() as file:
        for number in saved:
            os.dup2(file.fileno(), number)
        try:
            yield
        finally:
            c_library.fflush(None)
            for number, original in saved.items():
                os.dup2(original, number)
                os.close(original)
            file.seek(0)
            printed.append(capped(file.read(OUTPUT_LIMIT + 1)))
