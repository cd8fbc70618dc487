"""The barriers of a kernel that none of its runs got to."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.judge.facts import KernelRun
from warplens_rules.model import ir
from warplens_rules.modes.launch import Launch
from warplens_rules.values.taint import SAMPLED

_BARRIER = re.compile(r"__syncthreads\w*")
_Guarded = tuple[ir.Call, tuple[ir.Node, ...]]


def unreached_barriers(
    outcomes: Sequence[tuple[Launch, KernelRun]], launches: Sequence[Launch]
) -> Iterator[ir.Node]:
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
