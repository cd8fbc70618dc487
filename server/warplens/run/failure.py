"""Tells whether two runs fail in the same way, for those who shrink a kernel."""

from __future__ import annotations

import re

from warplens.project.projects import Project
from warplens.run.plan import Planner
from warplens.run.results import CannotRun
from warplens.run.runner import Runner
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model.ir import Function


def failure_signature(
    analysis: Analysis, kernel: Function, project: Project, runner: Runner
) -> tuple[str, int, str] | None:
    """The kind, line and wording of the run's first failure; None when it passes or can't be made."""
    gpu_arch = runner.gpu_arch(analysis.program, project.settings.run_on)
    try:
        plan = Planner(analysis, project, gpu_arch).plan(kernel)
    except CannotRun:
        return None
    result = runner.run(plan, project.settings.run_on, names_writers=False)
    if not result.failures or result.status in ("unavailable", "unsupported", "compile-error", "failed"):
        return None
    problem = result.failures[0]
    # Any emptied kernel fails an expectation, so there the wrong values must stay too. Witnesses may change.
    wording = (
        problem.message if problem.kind == "expectation" else re.sub(r"-?\d[\d.e+-]*", "", problem.message)
    )
    return problem.kind, plan.sources.position(problem.span)[0], wording
