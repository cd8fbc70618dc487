"""Threads or launches draw the same random numbers.

A cuRAND state belongs to one thread. Threads that copy the same state, or that seed theirs alike, all draw
the same numbers. A kernel that copies its state to a local variable has to store it back, or the next launch
starts from the same place.

## Example

```cuda
#include <curand_kernel.h>

__global__ void add_noise(float *values, curandState *states)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    curandState state = states[i];
    values[i] += curand_normal(&state);
}

void shake(float *values, curandState *states)
{
    for (int step = 0; step < 10; step++) add_noise<<<4, 64>>>(values, states);
}
```

## Instead

```cuda
#include <curand_kernel.h>

__global__ void add_noise(float *values, curandState *states)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    curandState state = states[i];
    values[i] += curand_normal(&state);
    states[i] = state;
}

void shake(float *values, curandState *states)
{
    for (int step = 0; step < 10; step++) add_noise<<<4, 64>>>(values, states);
}
```

## Fix

Stores the state back at the end of the block that copied it, if no `return` comes between. Unsafe, since the
same numbers may be wanted again, as in the backward pass of a dropout.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.changes import changes_of
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, insert_after, quoted, source_text
from warplens_rules.checks.logic.summaries import accesses, is_inside, summaries
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, called_name, tree_of, typer_of
from warplens_rules.model import ir
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.values.events import Access
from warplens_rules.values.sums import conjuncts, normal
from warplens_rules.values.terms import Term


def _check(analysis: Analysis) -> Iterator[Problem]:
    def wanted(kernel: ir.Function) -> bool:
        return any(name.startswith("curand") for name in kernel.at.chunk.identifiers)

    for launch, summary in summaries(analysis, wanted):
        tree = tree_of(launch.kernel)
        is_wide = any(each.block_shape != (1, 1, 1) for each, _ in analysis.outcomes(launch.kernel))
        yield from _seeded_alike(analysis, tree, summary) if is_wide else ()
        for variable in tree.all(ir.Variable):
            copy = _copy_into(analysis, tree, variable, summary)
            if copy and is_wide and _is_for_all(copy):
                yield Problem(
                    "warning",
                    analysis.span(variable.initial or variable),
                    f"All threads of a block copy the same state into `{variable.name}`, so they draw the "
                    "same numbers. Give each thread a state of its own.",
                )
            elif copy and not _is_saved(tree, variable):
                yield from _never_saved(analysis, tree, variable, copy)


def _copy_into(analysis: Analysis, tree: Tree, variable: ir.Variable, summary: Summary) -> Access | None:
    """The read that fills a local state, if numbers are drawn from it."""
    source = variable.initial
    if not isinstance(source, ir.Index | ir.Unary) or isinstance(
        variable.type, ir.ReferenceTo | ir.PointerTo
    ):
        return None
    type_ = typer_of(analysis, tree.function).declared(variable).name
    users = [tree.parent[tree.parent[use]] for use in changes_of(tree).uses.get(variable, ())]
    names = [called_name(each) for each in users if isinstance(each, ir.Call)]
    moves = any(name == "curand_init" or name.startswith("skipahead") for name in names)
    if not type_.startswith("curandState") or "*" in type_ or not names or moves:
        return None
    reads = [each for each in accesses(summary) if is_inside(each, variable)]
    return reads[-1] if reads else None


def _is_same_for_all(*values: Term) -> bool:
    return not any(each.kinds & {"thread", "unknown", "carried"} for each in values)


def _picks_one(guard: Term) -> bool:
    return any(each.op == "==" and "thread" in each.kinds for each in conjuncts(normal(guard)))


def _is_for_all(copy: Access) -> bool:
    return _is_same_for_all(copy.offsets) and not _picks_one(copy.guard)


def _is_saved(tree: Tree, variable: ir.Variable) -> bool:
    """Whether its value goes anywhere but into calls that draw from it."""
    for use in changes_of(tree).uses[variable]:
        user = tree.parent[use]
        call = tree.parent[user] if isinstance(user, ir.Unary) else user
        if not isinstance(call, ir.Call) or called_name(call) == "memcpy":
            return True
    return False


def _never_saved(analysis: Analysis, tree: Tree, variable: ir.Variable, copy: Access) -> Iterator[Problem]:
    assert copy.address.memory and variable.initial
    name = copy.address.memory.name
    again = _launched_again(analysis, tree.function, name)
    when = f"The launch on {analysis.where(again)} runs again and" if again else "A second launch"
    yield Problem(
        "warning" if again else "information",
        analysis.span(variable.initial),
        f"`{variable.name}` is never stored back to {quoted(analysis, variable.initial)}. {when} draws the "
        "same numbers as the first. Store the state after its last use.",
        fixes=_store_back(analysis, tree, variable),
    )


def _launched_again(analysis: Analysis, kernel: ir.Function, parameter: str) -> ir.Node | None:
    """A launch that gets the states straight from its own last round."""
    own = set(analysis.launches_of(kernel))
    places = [index for index, each in enumerate(kernel.parameters) if each.name == parameter]

    def states(launch: Launch) -> object:
        index = getattr(launch.arguments[places[0]].memory, "index", None)
        return None if index is None else launch.allocations[index]

    for trace in analysis.traces if places else ():
        for memory in {states(each) for each in trace.launches if each in own} - {None}:
            for first, second in pairwise(each for each in trace.launches if memory in each.allocations):
                if first in own and second.site and first.site == second.site:
                    return second.site.node
    return None


def _store_back(analysis: Analysis, tree: Tree, variable: ir.Variable) -> tuple[Fix, ...]:
    block, source = tree.parent[tree.parent[variable]], variable.initial
    if not isinstance(block, ir.Block) or source is None:
        return ()
    changes, later = changes_of(tree), [each for each in block.walk() if each.at.start > variable.at.end]
    moves = any(
        changes.writes.get(changes.variable[each]) for each in source.walk() if each in changes.variable
    )
    target = source_text(analysis, source)
    if moves or not target or any(isinstance(each, ir.Return) for each in later):
        return ()
    edits = insert_after(analysis, tree.function, block.statements[-1], f"{target} = {variable.name};")
    return fixes("Store the state back", edits, safe=False)


def _seeded_alike(analysis: Analysis, tree: Tree, summary: Summary) -> Iterator[Problem]:
    for node, name, operands, _, _ in summary.operations:
        if name != "curand_init" or len(operands) < 4 or node not in tree.parent:
            continue
        is_guarded = any(
            isinstance(each, ir.If) and "==" in each.condition.text for each in tree.ancestors(node)
        )
        if _is_same_for_all(*operands[:-1]) and not is_guarded:
            yield Problem(
                "warning" if "thread" in operands[-1].kinds else "information",
                analysis.span(node),
                "All threads of a block pass the same seed, sequence and offset, so they draw the same "
                "numbers. Pass the thread's global index as the sequence.",
            )


RULE = Rule("random-state", "bug", _check)
