"""What the rules of this family read from the kernels' summaries."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model import ir
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.values.events import Access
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


def is_inside(access: Access, outer: ir.Node) -> bool:
    """Whether it stands there, or in a function that is called there."""
    chunk, start, end = outer.at
    nodes = (access.site.node, *access.site.calls)
    return any(each.at.chunk is chunk and start <= each.at.start and each.at.end <= end for each in nodes)
