"""Finds the launch to debug: that of Run, of a finding, of a failed run, or one that a program makes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from warplens.debug.configuration import Configuration, chosen_kernel
from warplens.debug.wire import Refused
from warplens.project.checker import Checker
from warplens.run.plan import Plan, Planner
from warplens.run.results import RunResult
from warplens.run.runner import Runner, Watch
from warplens.run.sources import lines_of
from warplens.worker.running.recorded import Recorded, recorded
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.debugging.recordings import Failure, Recording
from warplens_rules.analysis.debugging.source import Source
from warplens_rules.analysis.debugging.witnesses import witness_recording
from warplens_rules.checks.engine import all_rules
from warplens_rules.checks.finding import Severity

# The code of a failed run's diagnostic.
RUN = "run"
# A larger launch from the host code gives way to a small one, as in Run.
_MOST_THREADS = 1 << 21


@dataclass(frozen=True)
class Suspect:
    """A finding to open at. `fault` is its witness's, if it has one."""

    failure: Failure
    line: int
    fault: object = None


class Target:
    """Raises `Refused`, `Refusal` or `CannotRun`."""

    source: Source
    recording: Recording
    # Which launch it is, in words.
    description: str

    def __init__(self, configuration: Configuration, watch: Watch) -> None:
        self.configuration, self.project, self._watch = (
            configuration,
            configuration.project(),
            watch,
        )
        self.suspect: Suspect | None = None
        self.plan: Plan | None = None
        self.recorded: Recorded | None = None
        has_rule = configuration.finding not in (None, RUN)
        analysis = Checker(self.project, offers=False).analyse(configuration.path, solves=has_rule)
        if configuration.program_launch:
            self._capture(analysis, configuration.program_launch)
        elif not (has_rule and self._take_witness(analysis)):
            self._plan(analysis)
        kernel = self.recording.launch.kernel
        if kernel.body is None or kernel.body.damaged:
            raise Refused(f"`{kernel.name}` has a syntax error.")

    @cached_property
    def result(self) -> RunResult:
        """What Run says of the plan. It judges `expect` comments, and finds data that suits the kernel."""
        assert self.plan is not None
        with Runner(self.project.settings) as runner:
            return runner.run(self.plan, "cpu", watch=self._watch)

    def follow_run(self) -> bool:
        """Takes the launch that Run ends up with. False if that is the same."""
        if self.plan is None or self.result.launch in (None, self._launch):
            return False
        self._record(self.plan, self.result)
        return True

    def _plan(self, analysis: Analysis) -> None:
        chosen, planner = self.configuration, Planner(analysis, self.project)
        kernel = chosen_kernel(analysis, chosen.kernel, chosen.line)
        comment = planner.comment_at(kernel, chosen.line) if chosen.comment is None else chosen.comment
        self.plan = plan = planner.plan(kernel, comment, chosen.template)
        is_large = math.prod(plan.launch.grid + plan.launch.block) > _MOST_THREADS
        plan = plan.smaller if plan.smaller and is_large and not chosen.only_block else plan
        self._record(plan, self.result if chosen.finding == RUN and self.result.launch else plan)

    def _capture(self, analysis: Analysis, number: int) -> None:
        """A kernel that is named may be in another of the program's files."""
        chosen = self.configuration
        is_here = not chosen.kernel or any(each.name == chosen.kernel for each in analysis.kernels)
        name = (
            chosen_kernel(analysis, chosen.kernel, chosen.line).qualified_name if is_here else chosen.kernel
        )
        program = Planner(analysis, self.project).program(arguments=chosen.program_arguments)
        with Runner(self.project.settings) as runner:
            run = runner.capture_launch(program, name or "", number, self._watch)
        self.recorded = recorded(run, run.launch)
        self.source, self.recording, _ = self.recorded
        self.description = f"Debugging launch {number} of `{name}` on the CPU, with the program's own data."

    def _record(self, plan: Plan, chosen: Plan | RunResult) -> None:
        assert chosen.launch is not None
        self._launch, self.recorded = chosen.launch, recorded(plan.cpu, chosen.launch)
        self.source, self.recording, _ = self.recorded
        said = f"Debugging `{plan.kernel}` on the CPU: `{chosen.launch_text}`, {chosen.origin}."
        self.description = " ".join((said, *plan.notes))

    def _take_witness(self, analysis: Analysis) -> bool:
        """False for a finding that rests on no launch."""
        name, line = self.configuration.finding or "", self.configuration.line
        if name not in all_rules():
            raise Refused(f"`finding` is `{RUN}` or the name of a rule, and there is no rule `{name}`.")
        problems: list[Any] = [
            each
            for each in all_rules()[name].check(analysis)
            if hasattr(each, "witness") and each.span.path == analysis.path
            if line is None or line in lines_of(analysis, each.span)
        ]
        if not problems:
            place = "in this file" if line is None else f"on line {line + 1}"
            raise Refused(f"There is no `{name}` finding {place}. Has the file been saved?")
        problem = min(problems, key=lambda each: (get_args(Severity).index(each.severity), not each.witness))
        witness, failure = problem.witness, Failure(name, problem.message)
        self.suspect = Suspect(failure, lines_of(analysis, problem.span).start, witness and witness.fault)
        if witness is None:
            return False
        if witness.run is None:
            raise Refused(f"That kernel never starts, so there is nothing to step through. {problem.message}")
        self.source = Source(analysis)
        self.recording = witness_recording(self.source, witness.launch, witness.run, witness.fault)
        self.description = f"Debugging `{witness.launch.kernel.name}` on the CPU, with the finding's launch."
        return True
