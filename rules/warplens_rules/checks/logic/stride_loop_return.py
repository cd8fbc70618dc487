"""A thread returns from a grid-stride loop, and so drops its later elements.

In a kernel with one thread for each element, `return` skips that element. Inside a loop that strides by the
grid it also skips all the others that the thread would have come to. Small inputs hide this, since the loop
then has a single round.

A test that stays true for all later elements, such as `i >= n`, is fine. So is a search that stores its
answer and leaves.

## Example

```cuda
__global__ void weigh(const int *tokens, float *weights, int n)
{
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        if (tokens[i] < 0) return;
        weights[i] = 1.0f / (1 + tokens[i]);
    }
}
```

## Instead

```cuda
__global__ void weigh(const int *tokens, float *weights, int n)
{
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        if (tokens[i] < 0) continue;
        weights[i] = 1.0f / (1 + tokens[i]);
    }
}
```

## Fix

Writes `continue`, where no inner loop is in the way. Unsafe, since the data may be sorted so that all later
elements are to be skipped too.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import related
from warplens_rules.checks.fixing.edits import fixes, quoted, replace
from warplens_rules.checks.logic.summaries import accesses, branch_tests, is_inside, summaries
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, contains, tree_of
from warplens_rules.model import ir
from warplens_rules.modes.launch import Launch, taint_of
from warplens_rules.modes.symbolic.summary import Counter, Summary
from warplens_rules.values.sums import normal, stride
from warplens_rules.values.taint import SAMPLED
from warplens_rules.values.terms import Term, built_in
from warplens_rules.values.value import number

_GRID = frozenset(built_in("gridDim", axis) for axis in "xyz")


def _check(analysis: Analysis) -> Iterator[Problem]:
    def wanted(kernel: ir.Function) -> bool:
        return {"return", "gridDim"} <= kernel.at.chunk.identifiers

    for launch, summary in summaries(analysis, wanted):
        tree = tree_of(launch.kernel)
        for counter in summary.counters:
            loop = tree.enclosing(counter.node, ir.Loop)
            if loop and _GRID & stride(normal(counter.value), counter.round).parts:
                yield from _in_loop(analysis, tree, loop, counter, summary)


def _in_loop(
    analysis: Analysis, tree: Tree, loop: ir.Loop, counter: Counter, summary: Summary
) -> Iterator[Problem]:
    stores = [each for each in accesses(summary) if each.kind != "read" and is_inside(each, loop)]
    tests = branch_tests(summary)
    for leaving in tree.all(ir.Return):
        above = [each for each in tree.ancestors(leaving) if contains(loop, each) and each is not loop]
        branches = [each for each in above if isinstance(each, ir.If)]
        picky = [each for each in branches if each in tests and _comes_and_goes(tests[each], counter.round)]
        if not picky or tree.owner(leaving) is not tree.function:
            continue
        own = [each for each in stores if is_inside(each, tree.parent[leaving])]
        own = own if isinstance(tree.parent[leaving], ir.Block) else []
        # It leaves word of a match or an error, in a place that is the same for all elements.
        gives_up = any(counter.round not in each.offsets.coordinates for each in own) or any(
            isinstance(each, ir.Call) and each.callee.text in ("printf", "assert", "__trap")
            for each in tree.parent[leaving].walk()
        )
        has_output = any(
            counter.round in each.offsets.coordinates or (each.kind == "atomic" and each not in own)
            for each in stores
        )
        if gives_up or not has_output:
            continue
        launches = [each for each in analysis.launches_of(tree.function) if each.site]
        is_latent = bool(launches) and all(map(_has_a_thread_for_each, launches))
        is_nested = any(isinstance(each, ir.Loop | ir.RangeLoop) for each in above)
        can_continue = not is_nested and loop.step is not None and contains(loop.step, counter.node)
        yield Problem(
            "information" if is_latent else "warning",
            analysis.span(leaving),
            f"A thread that returns here, as {quoted(analysis, picky[0].condition)} decides for one "
            f"element, also skips its later rounds of the grid-stride loop on {analysis.where(loop)}. "
            + ("That shows once a launch has fewer threads than elements. " if is_latent else "")
            + ("Use `continue`." if can_continue else "Go on to the next element instead."),
            related(analysis, counter.node, "the stride"),
            fixes("Write `continue`", replace(analysis, leaving, "continue;"), safe=False)
            if can_continue
            else (),
        )


def _comes_and_goes(test: Term, round_: Term) -> bool:
    """Whether it may hold for one element and not for the next."""
    return any(each.op in ("load", "unknown", "%", "&") and round_ in each.coordinates for each in test.parts)


def _has_a_thread_for_each(launch: Launch) -> bool:
    """The grid grows with the sizes and has no cap, or the sizes are constants that it covers."""
    if taint_of(launch.grid) & SAMPLED:
        return not any(each.term and each.term.kinds & {"min", "?"} for each in launch.grid)
    threads = prod(launch.grid_shape or (0,)) * prod(launch.block_shape or (0,))
    sizes = [number(each) for each in launch.arguments if each.memory is None]
    return not launch.is_sampled and all(size <= threads for size in sizes if isinstance(size, int))


RULE = Rule("stride-loop-return", "bug", _check)
