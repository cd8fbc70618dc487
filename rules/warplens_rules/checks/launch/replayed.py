"""Words what a replay has shown of a launch's shape, for the rules that share it out by severity."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.analysis.witness.found import SHARED_BYTES, Excess, Found, Shortfall
from warplens_rules.analysis.witness.search import found_in
from warplens_rules.checks.evidence import callers, node_in_file
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import quoted
from warplens_rules.checks.rule import Problem

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


def shortfall_clause(analysis: Analysis, shortfall: Shortfall) -> str:
    guard, first = shortfall.guard, shortfall.first
    missed = f"index {first}" if first == guard.limit - 1 else f"indices {first} to {guard.limit - 1}"
    node = guard.site.node
    return f"no thread gets {missed}, which {quoted(analysis, node)} on {analysis.where(node)} admits"


def excess_sentence(analysis: Analysis, found: Found, excess: Excess) -> str:
    what = f"{excess.what} is" if excess.what == SHARED_BYTES else f"`{excess.what}` is"
    limit = f"and can be at most {excess.limit}" if excess.size else "which is no valid size"
    return f"The launch fails {found.when}: {what} then {excess.size}, {limit}."


def refused(analysis: Analysis, *, for_shared_memory: bool) -> Iterator[tuple[Found, str]]:
    """The launches that ordinary inputs make illegal."""
    for found in (each for each in found_in(analysis) if each.grade != "information"):
        if isinstance(found.fault, Excess) and (found.fault.what == SHARED_BYTES) == for_shared_memory:
            yield found, excess_sentence(analysis, found, found.fault)


def at_launch(
    analysis: Analysis, found: Found, message: str, mended: tuple[Fix, ...] = ()
) -> Iterator[Problem]:
    site = found.launch.site
    if site and (node := node_in_file(analysis, site)):
        yield Problem(
            found.grade, analysis.span(node), message, callers(analysis, site), mended, (found.launch.kernel,)
        )
