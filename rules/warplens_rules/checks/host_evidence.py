"""Turns what the host evaluator saw into problems, and relates it to what the kernels do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.runner import can_run
from warplens_rules.checks.evidence import (
    basis_of,
    callers,
    node_in_file,
    related,
    sampled_values,
    severity_of,
)
from warplens_rules.checks.finding import Fix, Related, Severity
from warplens_rules.checks.rule import Problem
from warplens_rules.checks.tree import remembered
from warplens_rules.judge.facts import Access, KernelRun, Use
from warplens_rules.model import ir
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.survey.trace import E, Launched, Trace
from warplens_rules.values.events import Site
from warplens_rules.values.host_records import Allocation, Record
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.value import Value

# How many launches are run for the host's rules alone, while typing and in a sweep.
_MOST_EXTRA_RUNS = {False: 4, True: 16}
_OFFLOAD = re.compile(r"^[ \t]*#\s*pragma\s+(?:acc|omp\s+target)\b", re.MULTILINE)
_SPACES = {
    "global": "device memory",
    "constant": "constant memory",
    "managed": "managed memory",
    "pinned": "pinned host memory",
    "host": "host memory",
}


@dataclass
class Seen(Generic[E]):
    """An event with the trace that shows it."""

    analysis: Analysis
    trace: Trace
    event: E

    def problem(
        self,
        cause: str,
        advice: str,
        *,
        taint: int = 0,
        site: Site | None = None,
        severity: Severity | None = None,
        more: tuple[Related, ...] = (),
        fixes: tuple[Fix, ...] = (),
        subjects: tuple[object, ...] = (),
    ) -> Iterator[Problem]:
        """The problem, if the event or a call that leads to it lies in the analysed file."""
        analysis, site = self.analysis, site or self.event.site
        node = node_in_file(analysis, site)
        if node is None:
            return
        outer = [call for call in site.calls if isinstance(call, ir.Expr) and call is not node]
        values = sampled_values(self.trace.inputs, taint)
        seen = [f"with the call on {analysis.where(outer[0])}"] if outer else []
        seen += [f"for {values}"] if values else []
        sentences = [
            cause[0].upper() + cause[1:],
            "" if node is site.node else f"That is on {analysis.where(site.node)}.",
            f"Seen {', '.join(seen)}." if seen else "",
            advice,
        ]
        yield Problem(
            severity or severity_of(basis_of(taint, self.event.path)),
            analysis.span(node),
            " ".join(filter(None, sentences)),
            (*more, *callers(analysis, site)),
            fixes,
            subjects,
        )

    @property
    def is_offloaded(self) -> bool:
        """Whether OpenACC or OpenMP directives may have moved the code, or its pointers, to the device."""
        analysis, site = self.analysis, self.event.site
        for chunk in {node.at.chunk for node in (*site.calls, site.node) if analysis.has(node)}:
            whole = ir.Place(chunk, 0, len(chunk.text))
            span = analysis.span(whole)
            if _OFFLOAD.search(analysis.text(span.path), span.start, span.end):
                return True
        return False

    def later(self) -> list[Record]:
        events = self.trace.events
        return events[events.index(self.event) + 1 :]

    def later_launches(self, memory: Memory | None) -> list[Launch]:
        launches = (event.launch for event in self.later() if isinstance(event, Launched))
        return [launch for launch in launches if memory in launch.allocations]

    def consequences(self, *memories: Memory | None) -> tuple[object, ...]:
        """The subjects by which the kernels' faults on these memories are known to follow from the event."""
        named = [memory for memory in memories if memory is not None]
        kernels = {(x.kernel.name, memory.name) for memory in named for x in self.later_launches(memory)}
        return (*named, *(("filled", memory.name) for memory in named), *kernels)


def sightings(analysis: Analysis, kind: type[E]) -> Iterator[Seen[E]]:
    """Those for round sizes: what only other sizes break is an assumption rather than a bug."""
    found = analysis.events(kind)
    return (Seen(analysis, trace, event) for trace, event in found if trace.sample == "round")


def name(memory: Memory | None) -> str:
    return f"`{memory.name}`" if memory and memory.name and memory.name != "a temporary" else "the buffer"


def kind_of(analysis: Analysis, memory: Memory) -> str:
    """`device memory from `cudaMalloc` on line 7`."""
    if isinstance(memory, Allocation) and memory.allocator and memory.site:
        where = analysis.where(memory.site.node)
        return f"{_SPACES.get(memory.space, 'memory')} from `{memory.allocator}` on {where}"
    if isinstance(memory.node, ir.String):
        return "a string of the host"
    return "a host variable" if memory.space in ("host", "literal") else _SPACES.get(memory.space, "memory")


def birthplace(analysis: Analysis, memory: Memory | None) -> tuple[Related, ...]:
    verb = "declared" if memory and isinstance(memory.node, ir.Variable) else "allocated"
    return related(analysis, memory.node if memory else None, f"{verb} here")


def is_of(fault: Access, launch: Launch, memory: Memory | None) -> bool:
    """Whether the fault is on the buffer that stands for the host's `memory`."""
    return isinstance(fault.memory, Buffer) and launch.allocations[fault.memory.index] is memory


def scalars_of(argument: Value) -> Iterable[Value]:
    return argument.data.values() if isinstance(argument.data, dict) else (argument,)


def uncast(node: ir.Node) -> ir.Node:
    while isinstance(node, ir.Cast):
        node = node.operand
    return node


@remembered
def _extra_runs(analysis: Analysis) -> set[object]:
    return set()


def run_of(analysis: Analysis, launch: Launch) -> KernelRun | None:
    """What the launch does, if it has been run or still can be."""
    if not (can_run(launch) and launch.grid_shape and launch.block_shape):
        return None
    for other, run in analysis.outcomes(launch.kernel):
        if other.key == launch.key:
            return run
    extra = _extra_runs(analysis)
    if len(extra) < _MOST_EXTRA_RUNS[analysis.options.sweep]:
        extra.add(launch.key)
    return analysis.runner.run(launch) if launch.key in extra else None


def use_of(analysis: Analysis, launch: Launch, memory: Memory) -> Use | None:
    run = run_of(analysis, launch)
    return run.uses.get(launch.allocations.index(memory)) if run else None
