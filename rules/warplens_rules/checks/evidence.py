"""How much a finding of the evaluators is worth, where to show it, and how to say where it came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Generic, Literal

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.witness.found import Found
from warplens_rules.analysis.witness.search import found_in
from warplens_rules.checks.finding import Fix, Related, Severity
from warplens_rules.checks.fixing.edits import fixes
from warplens_rules.checks.kernel_comments import comment_above, run_text
from warplens_rules.checks.rule import Problem
from warplens_rules.checks.tree import functions_in_file
from warplens_rules.judge.facts import DivergentBarrier, F, KernelRun, Misaligned, OutOfBounds, Race
from warplens_rules.judge.wording import counted, describe_fault, dimensions
from warplens_rules.model import ir
from warplens_rules.modes.launch import Input, Launch, taint_of
from warplens_rules.values.events import Site
from warplens_rules.values.taint import BLOCK, CHOSEN, NOT_FROM_SOURCE, POSITION, SAMPLED

# `source`: the values stand in the source. `admitted`: the source allows them. `sampled`: we chose them.
Basis = Literal["source", "admitted", "sampled"]
_MOST_INPUTS_NAMED = 4
_SHOWN_BY_A_RUN = (Race, OutOfBounds, DivergentBarrier, Misaligned)


def basis_of(taint: int, conditions: int = 0) -> Basis:
    """`taint` is that of the failing values, `conditions` that of the branches on the way to them."""
    if taint & SAMPLED:
        return "sampled"
    return "admitted" if (taint | conditions) & NOT_FROM_SOURCE else "source"


def severity_of(basis: Basis) -> Severity:
    return "error" if basis == "source" else "warning"


def shared_memory_of(kernel: ir.Function) -> object:
    """A subject for problems."""
    return "shared", kernel


def node_in_file(analysis: Analysis, site: Site) -> ir.Node | None:
    """The site's own node, or else the nearest call to it that stands in the analysed file."""
    nodes = (site.node, *reversed(site.calls))
    here = (n for n in nodes if n.at.chunk.path == analysis.path and not isinstance(n, ir.Function))
    return next((node for node in here if analysis.has(node)), None)


def function_of(analysis: Analysis, node: ir.Node) -> ir.Function | None:
    """The function of the analysed file that holds `node`."""
    chunk, start, end = node.at
    holding = (f for f in functions_in_file(analysis) if f.at.chunk is chunk)
    return next((f for f in holding if f.at.start <= start and end <= f.at.end), None)


def related(analysis: Analysis, node: ir.Node | None, message: str) -> tuple[Related, ...]:
    return (Related(analysis.span(node), message),) if node is not None and analysis.has(node) else ()


def callers(analysis: Analysis, site: Site) -> tuple[Related, ...]:
    calls = [call for call in reversed(site.calls) if not isinstance(call, ir.Function)]
    return tuple(item for call in calls for item in related(analysis, call, "called from here"))


def sampled_values(inputs: Iterable[Input], taint: int) -> str:
    """`n = 1001, m = 1001` for the inputs that `taint` names; empty for none."""
    named = [f"`{item.name}` = {item.value}" for item in inputs if item.bit & taint and item.value]
    return ", ".join(named[:_MOST_INPUTS_NAMED])


def launch_sentence(analysis: Analysis, launch: Launch, taint: int, when: str | None = None) -> str:
    """Says which launch and which values a witness comes from."""
    grid, block = launch.grid_shape or (1, 1, 1), launch.block_shape or (1, 1, 1)
    blocks = counted(grid[0], "block") if prod(grid) == grid[0] else f"{dimensions(grid)} blocks"
    shape = f"{blocks} of {dimensions(block)} thread{'s' * (prod(block) > 1)}"
    values = sampled_values(launch.inputs, taint)
    shape += f", {when}" if when else f", for {values}" if values and when is None else ""
    if launch.site is None:
        return f"Seen with {'the `run` comment' if launch.comment else 'a sampled launch'}: {shape}."
    outer = [call for call in launch.site.calls if not isinstance(call, ir.Function)]
    through = f", called from {analysis.where(outer[0])}" if outer else ""
    return f"Seen with the launch on {analysis.where(launch.site.node)}{through}: {shape}."


@dataclass
class Witness(Generic[F]):
    """A fault with the launch that shows it."""

    analysis: Analysis
    launch: Launch
    run: KernelRun
    fault: F
    # Where a replay has shown it, which has also settled what it is worth.
    replay: Found | None = None

    @cached_property
    def taint(self) -> int:
        fault = self.fault
        memory = getattr(fault, "memory", None)
        taint = fault.taint | (memory.size_taint if memory else 0)
        if isinstance(fault, OutOfBounds):
            for guard in fault.guards:
                if not guard.index_taint & POSITION & ~fault.taint:
                    taint |= guard.bound_taint
        return taint | (taint_of(self.launch.grid) if taint & BLOCK else 0)

    @property
    def basis(self) -> Basis:
        launch = self.launch
        if self.replay:
            return "source" if self.replay.grade == "error" else "admitted"
        return basis_of(
            self.taint,
            CHOSEN * launch.forced
            | launch.path
            | self.run.path
            | taint_of(launch.block)
            | taint_of(launch.grid),
        )

    @property
    def holds_for_any_arguments(self) -> bool:
        """Whether it follows from the kernel and its block alone, however the launch is reached."""
        launch, fault = self.launch, self.fault
        if not isinstance(fault, Race | OutOfBounds) or fault.memory.space not in ("shared", "local"):
            return False
        taint = self.taint | (taint_of(launch.block) if isinstance(fault, Race) else 0)
        declared = getattr(fault.memory.node, "type", None)
        fixed = declared is not None and not any(isinstance(node, ir.Name) for node in declared.walk())
        return not taint & NOT_FROM_SOURCE and (
            not launch.has_guessed_template or (fixed and not fault.taint & POSITION)
        )

    @property
    def is_usual(self) -> bool:
        """Whether it shows for sizes that are multiples of everything, and so breaks no tacit assumption."""
        return self.launch.sample in ("round", "replay")

    @property
    def subject(self) -> tuple[object, object]:
        """The memory at fault, as the same for all launches of the kernel."""
        memory = getattr(self.fault, "memory", None)
        return self.launch.kernel.name, memory and memory.name

    @property
    def _wider_subjects(self) -> tuple[object, ...]:
        """A mistake in a kernel's global indices does not explain one in its shared memory."""
        kernel, memory = self.launch.kernel, getattr(self.fault, "memory", None)
        if memory is None:
            return kernel, shared_memory_of(kernel)
        return (shared_memory_of(kernel) if memory.space == "shared" else kernel,)

    @property
    def description(self) -> str:
        return describe_fault(self.fault, self.run, self.analysis.where)

    def problem(
        self,
        advice: str,
        *,
        cause: str | None = None,
        site: Site | None = None,
        severity: Severity | None = None,
        more: tuple[Related, ...] = (),
        fixes: tuple[Fix, ...] = (),
    ) -> Iterator[Problem]:
        """The problem, if the fault or a call that leads to it lies in the analysed file."""
        analysis, launch, site = self.analysis, self.launch, site or self.fault.site
        node = node_in_file(analysis, site)
        if node is None:
            return
        inside = "" if node is site.node else f" That is on {analysis.where(site.node)}."
        taint = self.taint | taint_of(launch.grid) | taint_of(launch.block)
        seen = launch_sentence(analysis, launch, taint, self.replay.when if self.replay else None)
        launched = related(analysis, launch.site and launch.site.node, "launched here")
        yield Problem(
            severity or severity_of(self.basis),
            analysis.span(node),
            f"{cause or self.description}{inside} {seen} {advice}",
            (*more, *callers(analysis, site), *launched),
            fixes,
            (self.subject, *self._wider_subjects),
            self._as_run_comment(),
            self,
        )

    def _as_run_comment(self) -> tuple[Fix, ...]:
        analysis, launch, options = self.analysis, self.launch, self.analysis.options
        is_wanted = options.solves and options.offers and analysis.before_edit is None and not launch.comment
        text = run_text(launch, self.run) if is_wanted and isinstance(self.fault, _SHOWN_BY_A_RUN) else None
        edits = comment_above(analysis, launch.kernel, text) if text else None
        return fixes("Write the failing launch as a run comment", edits, safe=True)


def witnesses(analysis: Analysis, kind: type[F]) -> list[Witness[F]]:
    """The faults of launches that the code admits: those for values in the source, then the smallest."""
    seen = (
        Witness(analysis, launch, run, fault)
        for launch, run in analysis.all_outcomes
        for fault in run.of(kind)
    )
    found = [each for each in seen if not each.launch.forced or each.holds_for_any_arguments]
    found += [
        Witness(analysis, each.launch, each.run, each.fault, each)
        for each in found_in(analysis)
        if isinstance(each.fault, kind) and each.run and each.grade != "information"
    ]
    return sorted(found, key=lambda each: (each.basis != "source", not each.replay, not each.is_usual))


def once_each(found: Iterable[Witness[F]]) -> Iterator[Witness[F]]:
    """The first witness for each kernel and memory: the others are mostly the same mistake."""
    seen = set()
    for witness in found:
        if witness.subject not in seen and node_in_file(witness.analysis, witness.fault.site):
            seen.add(witness.subject)
            yield witness
