"""Says how much of a kernel its analysis has covered."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from warplens_rules.analysis.race_reach import is_admitted
from warplens_rules.analysis.runner import Outcome
from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.judge.facts import FailedAssertion, Race
from warplens_rules.judge.wording import name_of
from warplens_rules.model import ir
from warplens_rules.modes.launch import Launch, taint_of
from warplens_rules.values.taint import NOT_FROM_SOURCE, SAMPLED

UNPARSED = "it has a syntax error, or C++ that Warplens can't parse"
_BARRIER = re.compile(r"__syncthreads\w*")
_Guarded = tuple[ir.Call, tuple[ir.Node, ...]]


def what_is_missing(
    outcomes: Sequence[Outcome], launches: Sequence[Launch], where: Callable[[ir.Node], str]
) -> str | None:
    """Why the analysis is only partial; None when it has no gap. `launches` are all those in sight."""
    runs = (run for _, run in outcomes)
    gaps = (_placed(gap.site.node, gap.reason, where) for run in runs for gap in run.gaps.values())
    unproven = (
        _placed(
            race.site.node, f"threads meet at {name_of(race.memory)}, perhaps only for sampled sizes", where
        )
        for launch, run in outcomes
        for race in run.of(Race)
        if launch.sample == "round" and not is_admitted(race, launch, run)
    )
    return what_was_not_run(outcomes, launches, where) or next(chain(gaps, unproven), None)


def _placed(node: ir.Node, reason: str, where: Callable[[ir.Node], str]) -> str:
    return reason if isinstance(node, ir.Function) else f"{reason} ({where(node)})"


def what_was_not_run(
    outcomes: Sequence[Outcome], launches: Sequence[Launch], where: Callable[[ir.Node], str]
) -> str | None:
    """The gaps at which code was left out, rather than a verdict on it."""
    kernel = outcomes[0].launch.kernel
    if stopped := next((run.stopped for _, run in outcomes if run.stopped), None):
        return _placed(*stopped, where)
    if all(launch.forced and launch.origin == "made-up" for launch, _ in outcomes):
        return "no instantiation is in sight, so its template arguments were guessed"
    if all(launch.forced and taint_of(launch.block) & NOT_FROM_SOURCE for launch, _ in outcomes):
        return "no inputs were found that lead to its launch"
    failures = [next(iter(run.of(FailedAssertion)), None) for _, run in outcomes]
    if all(failures) and failures[0] is not None:
        return f"every launch that was tried stops at the assertion on {where(failures[0].site.node)}"
    if are_idle(outcomes) and any(isinstance(node, ir.Index) for node in kernel.walk()):
        return "with the sampled inputs no thread gets as far as its first access"
    barrier = next(_unreached_barriers(outcomes, launches), None)
    return f"no launch that was tried gets to the barrier on {where(barrier)}" if barrier else None


def are_idle(outcomes: Sequence[Outcome]) -> bool:
    """Whether the sampled inputs turn every thread away before its first access."""
    return all(not run.uses and not run.patterns and run.path & SAMPLED for _, run in outcomes)


def _unreached_barriers(outcomes: Sequence[Outcome], launches: Sequence[Launch]) -> Iterator[ir.Node]:
    """Those that other inputs, or an instantiation that there was no budget for, might reach."""
    runs = [run for _, run in outcomes]
    untried = {launch.key[1] for launch in launches} - {launch.key[1] for launch, _ in outcomes}
    for function in dict.fromkeys(function for run in runs for function in run.functions):
        for barrier, branches in _barriers_in(function):
            if any(barrier in run.barriers for run in runs):
                continue
            decided = [run.branches[branch] for branch in branches for run in runs if branch in run.branches]
            if decided and (untried or decided[-1] & SAMPLED):
                yield barrier


def _barriers_in(function: ir.Function) -> list[_Guarded]:
    """Each with the branches and loops around it, outermost first."""

    def inside(node: ir.Node, branches: tuple[ir.Node, ...]) -> Iterator[_Guarded]:
        match node:
            case ir.Evaluate(expression=ir.Call(callee=ir.Name() as name) as call):
                yield from [(call, branches)] if _BARRIER.fullmatch(name.identifier) else ()
            case ir.Statement() | ir.Case() | ir.Function():
                around = (*branches, node) if isinstance(node, (ir.If, ir.Loop)) else branches
                for child in node.children():
                    yield from inside(child, around)

    has_any = "__syncthreads" in function.at.chunk.text
    return kept_on(function, "_barriers", lambda: list(inside(function, ()))) if has_any else []
