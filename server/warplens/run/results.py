"""What a run gives its user."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from warplens_rules.syntax.span import Span

if TYPE_CHECKING:
    from warplens.worker.running.job import Buffer, Launch, Severity, Summary, Timing
    from warplens.worker.running.writer_query import Element

# The run passed with some made-up data and failed with other: neither ok nor the kernel's proven fault.
INCONCLUSIVE = "inconclusive"


class CannotRun(Exception):
    """Why no run was attempted; `str()` is the message for the user. `status` is that of the JSON."""

    def __init__(self, message: str, status: str = "bad-arguments", span: Span | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.span = span


@dataclass(frozen=True)
class Problem:
    """`kind` is the run's status when this is its first error or warning."""

    kind: str
    severity: Severity
    span: Span
    message: str
    related: tuple[Span, ...] = ()
    # For a failed `expect`: the first wrong one.
    element: Element | None = None


@dataclass(frozen=True)
class RunResult:
    """`span` is that of the kernel's name. For a whole program, `kernel` is "main" and there is no launch."""

    kernel: str
    span: Span
    device: str = ""
    simulated: bool = False
    compiler: str = ""
    launch: Launch | None = None
    # The launch as it is shown, as a run comment can give it, and where it came from.
    launch_text: str = ""
    comment: str = ""
    origin: str = ""
    buffers: tuple[Summary, ...] = ()
    output: str = ""
    timing: Timing | None = None
    # The median of the last run of the same launch.
    previous_ms: float | None = None
    problems: tuple[Problem, ...] = ()
    # What was checked and held: expectations, the sanitizer, the comparison with the CPU.
    passed: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # For a program that has failed in a kernel: that one's name, and the number of its launch, from 1.
    stopped_at: tuple[str, int] | None = None

    @property
    def failures(self) -> list[Problem]:
        """Errors first."""
        failing = [problem for problem in self.problems if problem.severity != "information"]
        return sorted(failing, key=lambda problem: problem.severity != "error")

    @property
    def doubts(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.kind == INCONCLUSIVE]

    @property
    def status(self) -> str:
        return next((problem.kind for problem in (*self.failures, *self.doubts)), "ok")

    def buffer(self, name: str) -> Buffer:
        assert self.launch
        return next(buffer for buffer in self.launch.buffers if buffer.name == name)


def refused(kernel: str, span: Span, reason: CannotRun) -> RunResult:
    return RunResult(
        kernel, span, problems=(Problem(reason.status, "error", reason.span or span, str(reason)),)
    )
