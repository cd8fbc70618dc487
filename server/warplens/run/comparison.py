"""Holds a GPU run to a simulation of the same launch."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from warplens.run.results import Problem, RunResult
from warplens.worker.running.elements import differing, first_difference


def compared(gpu: RunResult, cpu: RunResult) -> RunResult:
    """Both runs must have brought their buffers back whole."""
    if cpu.failures and not cpu.buffers:
        stops = (replace(stop, message=f"The simulation stopped. {stop.message}") for stop in cpu.failures)
        return replace(gpu, problems=(*gpu.problems, *stops))
    problems = []
    for on_gpu, on_cpu in zip(gpu.buffers, cpu.buffers, strict=True):
        buffer = gpu.buffer(on_gpu.name)
        first, second = (np.frombuffer(summary.data or b"", np.uint8) for summary in (on_gpu, on_cpu))
        if (differs := differing(buffer.layout, first, second)).any():
            element, a, b = first_difference(buffer, first, second, differs)
            count = f"{int(differs.any(axis=1).sum())} of {buffer.count} elements differ"
            message = f"`{element}` is {a} on the GPU and {b} on the CPU; {count}."
            problems.append(Problem("different", "error", gpu.span, message))
    agreed = () if problems else ("The GPU and the CPU agree: integers exactly, floats within rounding.",)
    return replace(gpu, problems=(*gpu.problems, *problems, *cpu.problems), passed=(*gpu.passed, *agreed))
