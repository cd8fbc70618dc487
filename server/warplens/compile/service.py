"""Compiles kernels in worker processes, as slices first and as whole files where that fails."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import ParamSpec, TypeVar

from warplens.compile.jobs import Output
from warplens.compile.plan import Plan
from warplens.compile.results import Failure, KernelCode, Result
from warplens.project.build import Build
from warplens.settings.installation import find_toolkit, wheel_folder
from warplens.settings.settings import Settings
from warplens.worker.client import Worker
from warplens.worker.compiling.compiler_log import newer_architecture
from warplens.worker.compiling.job import COMPILE, DESCRIBE_MACHINE, CompileJob, Machine, MachineQuery
from warplens.worker.connection import Location
from warplens.worker.protocol import WorkerCancelled, WorkerError
from warplens_rules.model.architectures import oldest_compiled

P = ParamSpec("P")
T = TypeVar("T")
_Cancelled = Callable[[], bool]

# The slices' worker holds the precompiled headers, which take seconds to make again.
_SLICE_IDLE_SECONDS = 1800
_SLICE_GRACE_SECONDS = 5
_FILE_IDLE_SECONDS = 60


def compile_location(settings: Settings) -> Location:
    remotely = settings.compile_remotely
    if remotely is None:
        remotely = not (wheel_folder() or find_toolkit(settings.toolkit))
    return Location.of(settings) if remotely else Location()


class Compilers:
    """Every method blocks, and raises a `WorkerError` when a compiler is missing, stuck, dead or cancelled.

    Slices and whole files have a worker each, so that typing never queues behind nvcc.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        location = compile_location(settings)
        self._slices = Worker("compile", location, _SLICE_IDLE_SECONDS, _SLICE_GRACE_SECONDS)
        self._files = Worker("compile", location, _FILE_IDLE_SECONDS)
        self._machine: Machine | None = None

    def __enter__(self) -> Compilers:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._slices.stop()
        self._files.stop()

    def machine(self, cancelled: _Cancelled = lambda: False) -> Machine:
        if self._machine is None:
            query = MachineQuery(self._settings.toolkit, self._settings.gpu)
            self._machine = self._slices.call(DESCRIBE_MACHINE, query, timeout=60, cancelled=cancelled)
        return self._machine

    def run(
        self, job: CompileJob, build: Build, output: Output, cancelled: _Cancelled = lambda: False
    ) -> Result:
        """An architecture that the user did not set gives way to what the compilers, or the code, need."""
        if build.arch_source in ("build", "GPU"):
            arch = oldest_compiled(job.flags.arch, self.machine(cancelled).versions)
            job = replace(job, flags=replace(job.flags, arch=arch))
        worker = self._slices if job.compiler == "nvrtc" else self._files

        def attempt(job: CompileJob) -> Result:
            timeout = self._settings.compile_timeout
            return Result(job, worker.call(COMPILE, job, timeout=timeout, cancelled=cancelled))

        result = attempt(replace(job, output=output))
        if build.arch_source == "default" and (newer := newer_architecture(result.compiled)):
            retried = attempt(replace(result.job, flags=replace(job.flags, arch=newer)))
            if not retried.compiled.errors:
                return retried
        return result

    def slice(
        self, plan: Plan, output: Output, cancelled: _Cancelled = lambda: False
    ) -> KernelCode | Failure:
        result = self.run(plan.job, plan.build, output, cancelled)
        outcome = result.code(plan) or result.failure
        if isinstance(outcome, Failure) and plan.instance.guessed:
            return replace(outcome, reason=f"with guessed template arguments, {outcome.reason}")
        return outcome

    def fallback(
        self, plan: Plan, failure: Failure, whole: Result | Failure, output: Output, cancelled: _Cancelled
    ) -> KernelCode | Failure:
        """For a slice that NVRTC refused: the kernel from its `whole` file, else its slice through nvcc."""
        if isinstance(whole, Result) and (code := whole.code(plan)):
            return code
        cause = whole.failure if isinstance(whole, Result) else whole
        # An error in the user's code is one for every compiler.
        if isinstance(whole, Result) and (
            cause.missing_headers or not set(cause.messages) & set(failure.messages)
        ):
            result = self.run(replace(plan.job, compiler="toolkit"), plan.build, output, cancelled)
            if code := result.code(plan):
                return code
        if cause.reason == failure.reason or (cause.is_the_compilers and failure.is_the_compilers):
            return failure
        return replace(
            failure, reason=f"{failure.reason.rstrip('.')}. The whole file: {cause.reason.rstrip('.')}"
        )

    def kernels(
        self, plans: Sequence[Plan], file: CompileJob, output: Output, cancelled: _Cancelled = lambda: False
    ) -> list[KernelCode | Failure]:
        """By whichever way works, for kernels of one `file`. A worker's trouble is a `Failure` too."""
        outcomes = []
        whole = cache(lambda build: or_failure(self.run, file, build, output, cancelled))
        for plan in plans:
            outcome = or_failure(self.slice, plan, output, cancelled)
            if isinstance(outcome, Failure):
                outcome = or_failure(self.fallback, plan, outcome, whole(plan.build), output, cancelled)
            outcomes.append(outcome)
        return outcomes


def or_failure(work: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T | Failure:
    try:
        return work(*arguments, **keywords)
    except WorkerCancelled:
        raise
    except WorkerError as error:
        return Failure(str(error).rstrip("."), is_the_compilers=True)
