"""The warp-wide memory requests from which a verdict on speed can be drawn."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from warplens_rules.checks.evidence import callers, launch_sentence, node_in_file, related
from warplens_rules.checks.finding import Fix, Severity
from warplens_rules.checks.rule import Problem
from warplens_rules.judge.facts import KernelRun, Pattern
from warplens_rules.model.types import ArrayType
from warplens_rules.modes.launch import Launch

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


class Request(NamedTuple):
    launch: Launch
    run: KernelRun
    pattern: Pattern

    def alike(self) -> Iterator[Pattern]:
        """The launch's requests to the same memory in the same direction, this one included."""
        mine = self.pattern
        return (p for p in self.run.patterns.values() if p.memory is mine.memory and p.writes == mine.writes)

    def problem(
        self, analysis: Analysis, severity: Severity, cause: str, advice: str, mended: tuple[Fix, ...] = ()
    ) -> Iterator[Problem]:
        site, launch = self.pattern.site, self.launch
        if (node := node_in_file(analysis, site)) is not None:
            inside = "" if node is site.node else f" That is on {analysis.where(site.node)}."
            yield Problem(
                severity,
                analysis.span(node),
                f"{cause}{inside} {launch_sentence(analysis, launch, self.pattern.taint)} {advice}",
                (
                    *callers(analysis, site),
                    *related(analysis, launch.site and launch.site.node, "launched here"),
                ),
                mended,
                (launch.kernel,),
            )


def requests(analysis: Analysis, spaces: Collection[str]) -> Iterator[Request]:
    """Which threads form a warp follows from the block's shape, so a guessed one proves nothing."""
    for launch, run in analysis.all_outcomes:
        if launch.forced or launch.guessed_block or launch.sample != "round":
            continue
        for pattern in run.patterns.values():
            # The addresses of `memcpy` and its kin are only summaries.
            summary = isinstance(pattern.type, ArrayType)
            if pattern.memory.space in spaces and pattern.type.size and not summary:
                yield Request(launch, run, pattern)


def stride(pattern: Pattern) -> int | None:
    """The bytes from each active lane's address to the next one's, where that is always the same."""
    steps = {after - before for before, after in pairwise(pattern.offsets.values())}
    return abs(steps.pop()) if len(steps) == 1 else None
