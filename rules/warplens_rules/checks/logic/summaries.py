"""What the rules of this family read from the kernels' summaries."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model import ir
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.values.events import Access
from warplens_rules.values.host_records import Allocation
from warplens_rules.values.memory import Memory
from warplens_rules.values.terms import Term


def summaries(
    analysis: Analysis, wanted: Callable[[ir.Function], object]
) -> Iterator[tuple[Launch, Summary]]:
    """One for each `wanted` kernel of the file."""
    for kernel in analysis.kernels:
        if wanted(kernel) and (outcomes := analysis.outcomes(kernel)):
            yield outcomes[0].launch, analysis.summary(outcomes[0].launch)


def branch_tests(summary: Summary) -> dict[ir.Node, Term]:
    """Of the `if` statements that the thread can't decide."""
    return {each.node: each.operands[0] for each in summary.operations if each.name == "if"}


def accesses(summary: Summary) -> list[Access]:
    return [event for event in summary.events if isinstance(event, Access) and event.address.memory]


def stores_to(analysis: Analysis, launch: Launch, memory: Memory) -> list[Access]:
    """Those of the launch to the host's `memory`. Empty unless they are all known."""
    if isinstance(memory, Allocation) and memory.symbol:
        names = {memory.symbol.name}
    else:
        index = launch.allocations.index(memory) if memory in launch.allocations else -1
        given = zip(launch.kernel.parameters, launch.arguments, strict=False)
        names = {each.name for each, value in given if getattr(value.memory, "index", None) == index}
    if not names:
        return []
    summary = analysis.summary(launch)
    if any(each is None or each.name in names for each in summary.escaped):
        return []
    stores = (each for each in accesses(summary) if each.kind != "read")
    return [each for each in stores if each.address.memory and each.address.memory.name in names]


def is_inside(access: Access, outer: ir.Node) -> bool:
    """Whether it stands there, or in a function that is called there."""
    chunk, start, end = outer.at
    nodes = (access.site.node, *access.site.calls)
    return any(each.at.chunk is chunk and start <= each.at.start and each.at.end <= end for each in nodes)
