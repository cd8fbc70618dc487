"""The deep check, for `check --deep` and the editor: kernels with gaps run from their PTX, in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from warplens.compile.flags import compiler_flags
from warplens.compile.jobs import simulation_jobs
from warplens.project.checker import Checker
from warplens.settings.settings import Settings
from warplens.worker.client import Worker
from warplens.worker.compiling.hopper import for_its_instructions
from warplens.worker.compiling.job import CompileJob
from warplens.worker.protocol import WorkerCancelled, WorkerError, WorkerTimeout
from warplens.worker.running.job import CHECK_DEEPLY, DeepCheck, DeepOutcome
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.compiled.deep import instance_of, launches_to_deepen
from warplens_rules.checks.catalogue import all_rules
from warplens_rules.checks.finding import Finding
from warplens_rules.model.ir import Function
from warplens_rules.syntax.span import Span

# What a compiler may take beside the run. CuTe's templates take about 2 GB.
_COMPILER_BYTES = 4 << 30
_IDLE_SECONDS = 120
_NO_LAUNCH = "no launch is in sight whose template arguments, parameters and sizes are all known"


@dataclass(frozen=True)
class DeepPlan:
    """For one kernel. `request` is None if it has no launch that can be run."""

    kernel: str
    name_span: Span
    span: Span
    request: DeepCheck | None


def deep_plans(checker: Checker, analysis: Analysis) -> list[DeepPlan]:
    """For the kernels whose analysis is partial. The plans are plain data."""
    project, path, options, plans = checker.project, analysis.path, analysis.options, []
    chosen = project.rules_for(path)
    rules = tuple(name for name, rule in all_rules().items() if name in chosen and rule.category == "bug")
    partial = [kernel for kernel in analysis.kernels if rules and analysis.status(kernel)[0] == "partial"]
    for kernel in partial:
        instances = dict.fromkeys(
            instance_of(each.launch) or () for each in launches_to_deepen(analysis, kernel)
        )
        name_span = analysis.span(kernel.name_at)
        request = DeepCheck(
            path,
            name_span.start,
            tuple((each, _jobs(checker, analysis, kernel, each)) for each in instances),
            analysis.program.build,
            options.arch,
            options.block,
            options.grid,
            options.toolkit,
            {name: analysis.text(name) for name in analysis.files},
            rules,
            (project.settings.run_memory_mb << 20) + _COMPILER_BYTES,
        )
        plans.append(DeepPlan(kernel.name, name_span, analysis.span(kernel), request if instances else None))
    return plans


def _jobs(
    checker: Checker, analysis: Analysis, kernel: Function, template: tuple[str, ...]
) -> tuple[CompileJob, ...]:
    """Only the kernel alone: a whole file with PyTorch's headers takes a minute, after every save."""
    build = checker.last_build(analysis.path)
    jobs = simulation_jobs(analysis.program, kernel, compiler_flags(checker.project, build), template)
    slices = tuple(job for job in jobs if job.headers is not None)
    return slices if build.arch_source == "setting" else tuple(map(for_its_instructions, slices))


class DeepChecker:
    def __init__(self) -> None:
        self._worker = Worker("deep check", idle_seconds=_IDLE_SECONDS)

    def stop(self) -> None:
        self._worker.stop()

    def check(
        self, plan: DeepPlan, settings: Settings, cancelled: Callable[[], bool] = lambda: False
    ) -> DeepOutcome:
        """Blocks. Raises WorkerCancelled; any other trouble is the outcome's obstacle."""
        if plan.request is None:
            return DeepOutcome(obstacle=_NO_LAUNCH)
        seconds = settings.compile_timeout + settings.run_timeout
        try:
            return self._worker.call(CHECK_DEEPLY, plan.request, timeout=seconds, cancelled=cancelled)
        except WorkerCancelled:
            raise
        except WorkerTimeout:
            return DeepOutcome(
                obstacle=f"it takes longer than `compile-timeout` and `run-timeout`, {seconds:g} s"
            )
        except WorkerError as error:
            return DeepOutcome(obstacle=str(error).rstrip("."))


def not_yet_known(plan: DeepPlan, found: Iterable[Finding], known: Sequence[Finding]) -> list[Finding]:
    """The solver may have shown the same mistake at another of the kernel's accesses."""

    def repeats(finding: Finding, other: Finding) -> bool:
        is_near = other.span == finding.span or plan.span.start <= other.span.start < plan.span.end
        return other.rule == finding.rule and other.severity in ("error", "warning") and is_near

    return [finding for finding in found if not any(repeats(finding, other) for other in known)]
