"""Plans an open document's compiles. For the analysis thread."""

from __future__ import annotations

from warplens.compile.plan import Plan, Planner
from warplens.lsp.compiling.state import KernelState, Session
from warplens.lsp.documents import Document
from warplens.worker.compiling.job import CompileJob, Machine
from warplens_rules.analysis.analysis import Analysis


def plan_kernels(
    document: Document, session: Session, machine: Machine, only: str | None, analysis: Analysis
) -> tuple[CompileJob, list[Plan]]:
    """The whole file's job, and a plan for each kernel or for the one whose key is `only`."""
    planner = Planner(analysis, document.project, machine.gpu_arch)
    wanted = [key for key in planner.kernels if only in (None, key)]
    return planner.file_job(), [planner.plan(key, session.chosen.get(key)) for key in wanted]


def plan_edit(
    document: Document,
    session: Session,
    states: dict[str, KernelState],
    machine: Machine,
    offset: int,
    analysis: Analysis,
) -> Plan | None:
    """For the kernel at `offset`, or else the first that uses the line there."""
    planner = Planner(analysis, document.project, machine.gpu_arch)
    spans = {key: analysis.span(kernel) for key, kernel in planner.kernels.items() if key in states}
    keys = [
        key for key, span in spans.items() if span.path == document.path and span.start <= offset <= span.end
    ]
    line = (document.path, document.line(offset) + 1)
    keys += (key for key in spans if line in states[key].plan.lines)
    return (
        planner.plan(keys[0], session.chosen.get(keys[0]), states[keys[0]].plan.instances) if keys else None
    )
