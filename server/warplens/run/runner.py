"""Carries plans out in workers. Every method blocks, and a failure comes back as a result."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from warplens.run import npy
from warplens.run.comparison import compared
from warplens.run.expectations import why_not
from warplens.run.made_up_data import may_rest_on_data, settled
from warplens.run.plan import Plan, ProgramPlan
from warplens.run.references import HostCalls
from warplens.run.results import INCONCLUSIVE, CannotRun, Problem, RunResult
from warplens.settings.settings import Settings
from warplens.worker.client import Worker
from warplens.worker.connection import Location
from warplens.worker.programs.job import (
    CALL_REFERENCE,
    SIMULATE_PROGRAM,
    CpuProgram,
    ProgramOutcome,
    ReferenceCall,
)
from warplens.worker.protocol import (
    Method,
    WorkerCancelled,
    WorkerDied,
    WorkerError,
    WorkerTimeout,
    WorkerUnavailable,
)
from warplens.worker.running import job as jobs
from warplens.worker.running.job import CpuRun, Fault, Gpu, GpuQuery, GpuRun, Outcome, ProgramRun
from warplens.worker.running.writer_query import FIND_WRITER, WriterQuery
from warplens_rules.model.program import Program

# After this long without a run, a worker ends and so lets go of its GPU.
_IDLE_SECONDS = 300
_SANITIZER_SLOWDOWN = 10
# A simulation that looks for the line behind a failure on the GPU gets this long.
_EXPLAINING_SECONDS = 3
# A simulation minds its time limit itself, so as to name the loop. It is ended this much later.
_GRACE_SECONDS = 5
_MOST_SIMULATED_THREADS = 1 << 21
# What a simulation must stop at to explain each kind of failure.
_CAUSES = {
    "fault": ("out-of-bounds",),
    "out-of-bounds": ("out-of-bounds",),
    "unstable": ("race", "barrier", "uninitialized"),
    "timeout": ("timeout", "barrier", "deadlock"),
}
_FAILURES = {WorkerTimeout: "timeout", WorkerDied: "worker-died", WorkerUnavailable: "unavailable"}


@dataclass(frozen=True)
class Watch:
    """Once `cancelled` is true, the worker is ended and the run raises `WorkerCancelled`."""

    cancelled: Callable[[], bool] = lambda: False
    progress: Callable[[str], None] = lambda _: None
    # What a program on the CPU prints, as it comes.
    output: Callable[[str], None] = lambda _: None


class Runner:
    def __init__(self, settings: Settings, input_: int | None = None) -> None:
        """`input_` is the file descriptor that a program on the CPU reads; by default it reads nothing."""
        self.settings, self._input = settings, input_
        location = Location.of(settings)
        self._gpu = Worker("run", location, _IDLE_SECONDS)
        # A simulation needs nothing from another machine, and must not cost the GPU's context if it is ended.
        self._cpu = Worker("run", Location(), _IDLE_SECONDS)
        self._medians: dict[tuple[str, str], tuple[str, float]] = {}

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._gpu.stop()
        self._cpu.stop()

    def run(
        self,
        plan: Plan,
        on: str = "auto",
        *,
        sanitize: bool = False,
        names_writers: bool = True,
        watch: Watch = Watch(),
    ) -> RunResult:
        """`on` is "auto", "gpu" or "cpu"."""
        notes = []
        if on == "auto":
            try:
                missing = self._find_gpu(watch).missing
            except WorkerCancelled:
                raise
            except WorkerError as error:
                return _result(plan, Outcome(faults=(Fault("unavailable", str(error)),)))
            on = "cpu" if missing else "gpu"
            notes += [missing] if missing else []
        if on == "cpu" and sanitize:
            notes.append(_NO_SANITIZER)
        launch = self._on_cpu if on == "cpu" else self._on_gpu
        plan, result = self._simulated(plan, watch) if on == "cpu" else (plan, launch(plan, watch))
        if on == "gpu":
            plan, result = _with_suitable_data(plan, result, lambda other: launch(other, watch))
        if on == "gpu":
            result = (
                self._sanitized(plan, result, watch) if sanitize else self._explained(plan, result, watch)
            )
        if result.buffers:
            result = self._held_to_expectations(plan, result, lambda other: launch(other, watch), watch)
        if names_writers and (wrong := next((each for each in result.problems if each.element), None)):
            told = self._with_writer(plan, wrong, result.simulated, watch)
            result = replace(result, problems=tuple(told if x is wrong else x for x in result.problems))
        return replace(result, notes=(*notes, *result.notes))

    def compare(self, plan: Plan, watch: Watch = Watch()) -> RunResult:
        """A GPU run, held to a simulation of the same launch."""
        plan, on_cpu = self._simulated(plan.fetching_all(), watch)
        on_gpu = self.run(replace(plan, refills={}), "gpu", watch=watch)
        return compared(on_gpu, on_cpu) if on_gpu.buffers else on_gpu

    def run_program(
        self, plan: ProgramPlan, on: str = "auto", *, sanitize: bool = False, watch: Watch = Watch()
    ) -> RunResult:
        notes = []
        if on == "auto":
            # A program needs no pycuda. If the question fails, the run on the GPU meets that and reports it.
            gpu = self._gpu_if_known(watch)
            on = "cpu" if gpu.missing and not gpu.lacks_only_pycuda else "gpu"
            notes += [gpu.missing or ""] * (on == "cpu")
        if on == "cpu":
            done = self._simulate_program(plan, watch)
            outcome, notes = done.outcome, notes + [_NO_SANITIZER] * sanitize
        else:
            seconds = self.settings.run_timeout * (_SANITIZER_SLOWDOWN if sanitize else 1)
            first, *others = (unit.job for unit in plan.units)
            request = ProgramRun(first, plan.keep_arch, sanitize, seconds, tuple(others), plan.arguments)
            done = ProgramOutcome(outcome := self._call(self._gpu, jobs.RUN_PROGRAM, request, watch, seconds))
        result = RunResult(
            "main",
            plan.span,
            device="cpu" * (on == "cpu"),
            simulated=on == "cpu",
            compiler=outcome.compiler,
            output=outcome.output,
            problems=tuple(plan.sources.problem(fault, plan.span) for fault in outcome.faults),
            notes=(*notes, *outcome.notes),
            stopped_at=done.stopped_at,
        )
        passed = ("The program ended with status 0.", *_SANITIZED * (sanitize and on == "gpu"))
        return result if result.failures else replace(result, passed=passed)

    def capture_launch(
        self, plan: ProgramPlan, kernel: str = "", number: int = 1, watch: Watch = Watch()
    ) -> CpuRun:
        """That launch of the kernel, from 1, with the data that the program gives it. Raises `CannotRun`."""
        done = self._simulate_program(plan, watch, (kernel, number))
        if done.captured:
            return done.captured
        missed = f"The program does not come to launch {number} of {f'`{kernel}`' if kernel else 'a kernel'}."
        if fault := next((each for each in done.outcome.faults if each.severity == "error"), None):
            raise CannotRun(
                f"{missed} {fault.message}", fault.kind, plan.sources.problem(fault, plan.span).span
            )
        raise CannotRun(missed)

    def _simulate_program(
        self, plan: ProgramPlan, watch: Watch, capture: tuple[str, int] | None = None
    ) -> ProgramOutcome:
        """In a worker of its own, whose end is that of all which the program has started or left."""
        settings, files = self.settings, () if self._input is None else (self._input,)
        seconds, memory = settings.run_timeout, settings.run_memory_mb << 20
        request = CpuProgram(plan.units, plan.arguments, seconds, memory, self._input, capture)
        try:
            with Worker("run", Location(files=files)) as worker:
                return worker.call(
                    SIMULATE_PROGRAM,
                    request,
                    timeout=seconds + settings.compile_timeout * len(plan.units),
                    cancelled=watch.cancelled,
                    progress=lambda text: watch.progress(text) if text else None,
                    output=watch.output,
                )
        except WorkerCancelled:
            raise
        except WorkerError as error:
            return ProgramOutcome(Outcome(faults=(Fault(_FAILURES.get(type(error), "failed"), str(error)),)))

    def gpu_arch(self, program: Program, on: str, watch: Watch = Watch()) -> str | None:
        """That of the GPU which a run would take, if the program's code may rest on it. A plan needs it."""
        if on == "cpu" or program.readings[0] is program.readings[1]:
            return None
        return self._gpu_if_known(watch).arch or None

    def _gpu_if_known(self, watch: Watch) -> Gpu:
        try:
            return self._find_gpu(watch)
        except WorkerCancelled:
            raise
        except WorkerError:
            # The run itself will meet the error, and report it.
            return Gpu()

    def _find_gpu(self, watch: Watch) -> Gpu:
        timeout = self.settings.compile_timeout
        query = GpuQuery(self.settings.gpu)
        return self._gpu.call(jobs.FIND_GPU, query, timeout=timeout, cancelled=watch.cancelled)

    def _simulated(self, plan: Plan, watch: Watch) -> tuple[Plan, RunResult]:
        """The plan that was simulated, and its result."""
        if plan.smaller and math.prod(plan.launch.grid + plan.launch.block) > _MOST_SIMULATED_THREADS:
            plan = plan.smaller
        result = self._on_cpu(plan, watch)
        if plan.smaller and result.status == "timeout":
            plan = plan.smaller
            result = self._on_cpu(plan, watch)
        return _with_suitable_data(plan, result, lambda other: self._on_cpu(other, watch))

    def _on_cpu(self, plan: Plan, watch: Watch, seconds: float | None = None) -> RunResult:
        seconds = seconds or self.settings.run_timeout
        request = replace(plan.cpu, launch=plan.launch, seconds=seconds)
        outcome = self._call(self._cpu, jobs.RUN_ON_CPU, request, watch, seconds + _GRACE_SECONDS)
        return replace(_result(plan, outcome), device="cpu", simulated=True)

    def _on_gpu(self, plan: Plan, watch: Watch) -> RunResult:
        if name := next(iter(plan.launch.textures), None):
            message = f"The texture `{name}` can be passed only in a run on the CPU."
            return _result(plan, Outcome(faults=(Fault("unsupported", message),)))
        request = self._gpu_request(plan)
        outcome = self._call(self._gpu, jobs.RUN_ON_GPU, request, watch, self.settings.run_timeout)
        result = _result(plan, outcome)
        if outcome.timing is None:
            return result
        key = (plan.span.path, plan.kernel)
        # Another shape may be the very change to be measured; other arguments are other work.
        work = plan.launch_text.partition(">>>")[2]
        last_work, last_median = self._medians.get(key, (None, None))
        self._medians[key] = (work, outcome.timing.median)
        return replace(result, previous_ms=last_median if last_work == work else None)

    def _gpu_request(self, plan: Plan) -> GpuRun:
        """The machine's own toolkit is likelier to suit its driver, and NVRTC is much quicker for reruns."""
        slices = [replace(plan.slice, compiler="toolkit"), replace(plan.slice, compiler="nvrtc")]
        if (plan.span.path, plan.kernel) in self._medians:
            slices.reverse()
        return GpuRun((*slices, plan.whole_file), plan.keep_arch, plan.launch, self.settings.gpu)

    def _sanitized(self, plan: Plan, result: RunResult, watch: Watch) -> RunResult:
        if result.status not in ("ok", INCONCLUSIVE, "assert", "fault", "out-of-bounds", "unstable"):
            return result
        seconds = self.settings.run_timeout * _SANITIZER_SLOWDOWN
        outcome = self._call(self._gpu, jobs.SANITIZE, self._gpu_request(plan), watch, seconds)
        found = _result(plan, outcome).problems
        if not found:
            return replace(result, passed=(*result.passed, *_SANITIZED))
        # The sanitizer names the line of what a plain run can only put on the kernel.
        placed = any(problem.kind == "sanitizer" for problem in found)
        others = (problem for problem in result.problems if not (placed and problem.kind in _CAUSES))
        return replace(result, problems=(*found, *others))

    def _explained(self, plan: Plan, result: RunResult, watch: Watch) -> RunResult:
        """A GPU does not say which line went wrong, but a simulation of the same launch often can."""
        symptom = next((problem for problem in result.failures if problem.kind in _CAUSES), None)
        if symptom is None:
            return result
        cause = None
        if math.prod(plan.launch.grid + plan.launch.block) <= _MOST_SIMULATED_THREADS:
            stops = self._on_cpu(plan, watch, _EXPLAINING_SECONDS).problems
            cause = next((stop for stop in stops if stop.kind in _CAUSES[symptom.kind]), None)
        if cause is None or cause.span == plan.span:
            advice = "" if symptom.kind == "timeout" else " A run with the sanitizer may find the line."
            explained = replace(symptom, message=symptom.message + advice)
        else:
            found = "it is this loop that goes on." if cause.kind == "timeout" else cause.message
            message = f"{symptom.message} In a simulation, {found[0].lower()}{found[1:]}"
            explained = replace(symptom, span=cause.span, message=message)
        return replace(result, problems=tuple(explained if p is symptom else p for p in result.problems))

    def _held_to_expectations(
        self, plan: Plan, result: RunResult, launch: Callable[[Plan], RunResult], watch: Watch
    ) -> RunResult:
        references = {name: launch(other) for name, other in plan.references.items()}
        problems = [
            replace(
                problem,
                message=f"`{name}`, which `{plan.kernel}` is compared with, failed. {problem.message}",
            )
            for name, other in references.items()
            if not other.buffers
            for problem in other.failures
        ]
        passed = []
        load = partial(npy.load, source=plan.span.path, limit=self.settings.run_memory_mb << 20)
        host = HostCalls(plan.host_functions, cache(partial(self._call_host_function, plan, watch)))
        for expectation in () if problems else plan.expectations:
            if miss := why_not(expectation, result, plan.values, references, load, host):
                problems.append(
                    Problem("expectation", "error", expectation.span, miss.reason, (), miss.element)
                )
            else:
                passed.append(f"`{expectation.text}` holds.")
        return replace(result, problems=(*result.problems, *problems), passed=(*result.passed, *passed))

    def _call_host_function(
        self, plan: Plan, watch: Watch, name: str, pieces: tuple[bytes, ...], calls: int
    ) -> tuple[bytes, ...]:
        """Raises `CannotRun`."""
        settings, function = self.settings, plan.host_functions[name]
        files, memory = tuple(plan.sources.texts), settings.run_memory_mb << 20
        request = ReferenceCall(function.job, pieces, calls, files, settings.run_timeout, memory)
        timeout = settings.run_timeout + settings.compile_timeout
        try:
            done = self._cpu.call(CALL_REFERENCE, request, timeout=timeout, cancelled=watch.cancelled)
        except WorkerCancelled:
            raise
        except WorkerError as error:
            raise CannotRun(str(error)) from None
        if fault := done.fault:
            places = (f" ({Path(path).name}:{line})" for path, line in fault.places if path in files)
            raise CannotRun(f"`{name}` can't be run{next(places, '')}. {fault.message}")
        return done.pieces

    def _with_writer(self, plan: Plan, problem: Problem, simulated: bool, watch: Watch) -> Problem:
        """A second run watches the wrong element, so that runs which pass pay nothing."""
        assert problem.element is not None
        if not simulated and math.prod(plan.launch.grid + plan.launch.block) > _MOST_SIMULATED_THREADS:
            return problem
        seconds = self.settings.run_timeout if simulated else _EXPLAINING_SECONDS
        query = WriterQuery(replace(plan.cpu, launch=plan.launch, seconds=seconds), problem.element)
        faults = self._call(self._cpu, FIND_WRITER, query, watch, seconds + _GRACE_SECONDS).faults
        if not faults or faults[0].kind != problem.kind:
            return problem
        clause, place = faults[0].message, plan.sources.problem(faults[0], problem.span).span
        sentence = clause[0].upper() + clause[1:] if simulated else f"In a simulation, {clause}"
        return replace(
            problem, message=f"{problem.message} {sentence}", related=(place,) * (place != problem.span)
        )

    def _call(
        self, worker: Worker, method: Method[Any, Outcome], request: Any, watch: Watch, seconds: float
    ) -> Outcome:
        """`seconds` limits each launch. Compiling and filling buffers have the compiler's time limit."""
        deadline = math.inf
        step = ""

        def progress(text: str) -> None:
            nonlocal deadline, step
            deadline = time.monotonic() + seconds if text == jobs.RUNNING else math.inf
            if step != (step := text):
                watch.progress(text)

        try:
            outcome = worker.call(
                method,
                request,
                timeout=seconds + self.settings.compile_timeout,
                cancelled=lambda: watch.cancelled() or time.monotonic() > deadline,
                progress=progress,
            )
        except WorkerCancelled:
            if watch.cancelled():
                raise
            message = (
                f"The kernel did not finish in {seconds:g} s and was stopped. "
                "Look for an endless loop or a deadlock, or raise the `run-timeout` setting."
            )
            return Outcome(faults=(Fault("timeout", message),))
        except WorkerError as error:
            return Outcome(faults=(Fault(_FAILURES.get(type(error), "failed"), str(error)),))
        if outcome.poisoned:
            worker.stop()
        return outcome


_NO_SANITIZER = "The sanitizer needs a GPU. The simulation checks accesses, races and barriers itself."
_SANITIZED = ("memcheck, racecheck, initcheck and synccheck found nothing.",)


def _with_suitable_data(
    plan: Plan, result: RunResult, launch: Callable[[Plan], RunResult]
) -> tuple[Plan, RunResult]:
    if not (plan.refills and may_rest_on_data(result)):
        return plan, result
    fill, result = settled(result, plan.made_up_integers, lambda fill: launch(plan.refills[fill]))
    return plan.refills[fill] if fill else plan, result


def _result(plan: Plan, outcome: Outcome) -> RunResult:
    problems = (
        plan.sources.problem(fault, plan.launch_span if fault.kind == "launch-error" else plan.span)
        for fault in outcome.faults
    )
    return RunResult(
        kernel=plan.kernel,
        span=plan.span,
        device=outcome.device,
        compiler=outcome.compiler,
        launch=plan.launch,
        launch_text=plan.launch_text,
        comment=plan.comment,
        origin=plan.origin,
        buffers=outcome.buffers,
        output=outcome.output,
        timing=outcome.timing,
        problems=tuple(problems),
        notes=(*plan.notes, *outcome.notes),
    )
