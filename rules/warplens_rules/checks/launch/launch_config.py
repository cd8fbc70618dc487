"""A launch's grid or block is one that the GPU refuses, so the kernel never runs.

A block has at most 1024 threads, and at most 64 along z. A grid has at most 65535 blocks along y and z. Older
architectures allow less, as does a kernel's `__launch_bounds__`. No dimension may be 0, which an empty input
or a division that rounds down brings about. Such a launch fails silently unless `cudaGetLastError` is called.
The rule also reports a grid and a block that are swapped, and `<<<>>>` for a kernel that synchronises its
whole grid. A size that a user gives counts, and so does a block that grows with a size by which the grid is
split. Other limits that only sampled sizes pass are left to `launch-assumption`.
A grid must also be a whole number of the clusters that `__cluster_dims__` asks for.

## Example

```cuda
__global__ void clear(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] = 0.0f; }

void clear_all(float *values) { clear<<<1, 4096>>>(values); }
```

## Instead

```cuda
__global__ void clear(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] = 0.0f; }

void clear_all(float *values) { clear<<<16, 256>>>(values); }
```

## Fix

Swaps a swapped grid and block, or skips the launch when its grid is empty. Both are unsafe: the kernel's
indexing may depend on the shape, and an empty grid may be a mistake made earlier.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from warplens_rules.checks.evidence import function_of, related
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, quoted, source_text, swap, wrap
from warplens_rules.checks.host_evidence import Seen, run_of, sightings
from warplens_rules.checks.launch.replayed import at_launch, refused
from warplens_rules.checks.launch.retries import is_retried
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, called_name, tree_of, typer_of
from warplens_rules.judge.wording import dimensions
from warplens_rules.library.host.runtime import SUGGESTED_BLOCK
from warplens_rules.model import ir
from warplens_rules.model.types import DIM3, IntType
from warplens_rules.modes.launch import Launch, taint_of
from warplens_rules.modes.survey.trace import Launched
from warplens_rules.semantics.resolve import constant
from warplens_rules.syntax.text import words
from warplens_rules.values.origins import Truncation
from warplens_rules.values.taint import CHOSEN, SAMPLED
from warplens_rules.values.threads import WARP
from warplens_rules.values.value import Value, number

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


class _Breach(NamedTuple):
    cause: str
    advice: str
    taint: int
    # The axis of the grid that an empty input leaves at 0.
    empty_axis: int | None = None


def _check(analysis: Analysis) -> Iterator[Problem]:
    for launch in analysis.all_launches:
        breach = _breach(analysis, launch, launch.grid, launch.block) if launch.comment else None
        if launch.comment and breach:
            yield Problem(
                "error", launch.comment, f"{breach.cause} {breach.advice}", subjects=(launch.kernel,)
            )
    for seen in sightings(analysis, Launched):
        launch = seen.event.launch
        breach = _breach(analysis, launch, launch.grid, launch.block)
        if breach and _is_a_trial(analysis, seen.event.site.node):
            continue
        if _is_swapped(analysis, launch, breach):
            yield from _swapped(seen, breach)
        elif breach:
            yield from seen.problem(
                breach.cause,
                breach.advice,
                taint=breach.taint,
                fixes=skip_when_empty(analysis, seen.event.site.node, breach.empty_axis),
                subjects=(launch.kernel,),
            )
        elif _configuration(launch) and (barrier := _grid_barrier(launch.kernel)):
            yield from seen.problem(
                f"`{launch.kernel.name}` synchronises its whole grid on {analysis.where(barrier)}, "
                "which fails "
                "in a launch with `<<<>>>`.",
                "Use `cudaLaunchCooperativeKernel`.",
                more=related(analysis, barrier, "the grid's barrier"),
            )
    for found, cause in refused(analysis, for_shared_memory=False):
        if found.launch.site and not _is_a_trial(analysis, found.launch.site.node):
            yield from at_launch(
                analysis, found, f"{cause} Give the launch a shape that holds for every size."
            )


def _is_a_trial(analysis: Analysis, node: ir.Node) -> bool:
    function = function_of(analysis, node)
    return function is not None and isinstance(node, ir.KernelCall) and is_retried(function, node)


def _grid_barrier(kernel: ir.Function) -> ir.Call | None:
    """A `sync` of `this_grid()` that no condition guards."""
    if "this_grid" not in kernel.at.chunk.identifiers:
        return None
    tree = tree_of(kernel)
    for call in tree.all(ir.Call):
        groups = (call.callee.base,) if isinstance(call.callee, ir.Member) else call.arguments
        if called_name(call) == "sync" and groups and not tree.enclosing(call, ir.If):
            group = tree.only_value(groups[0]) or groups[0]
            if isinstance(group, ir.Call) and called_name(group) == "this_grid":
                return call
    return None


def _fixed(value: Value) -> int | None:
    size: int | None = None if value.taint & SAMPLED else number(value)
    return size


def _breach(
    analysis: Analysis, launch: Launch, grid: Sequence[Value], block: Sequence[Value]
) -> _Breach | None:
    arch = analysis.architecture
    for what, values in (("grid", grid), ("block", block)):
        for axis, value in enumerate(values):
            # A size that is 0 on one side of a branch is mostly a default that the other side replaces.
            if _fixed(value) == 0 and (not value.taint & CHOSEN or isinstance(value.origin, Truncation)):
                return _empty(analysis, what, axis, value)
    # The occupancy API may suggest any size up to the limit, so its sample counts.
    suggested = sum(each.bit for each in launch.inputs if each.name == SUGGESTED_BLOCK)
    known = [(None if value.taint & SAMPLED & ~suggested else number(value)) or 1 for value in block]
    threads, taint = prod(known), taint_of(tuple(block)) & (~SAMPLED | suggested)
    shape = dimensions((known[0], known[1], known[2]))
    count = f"{threads} threads" if shape == str(threads) else f"{shape} = {threads} threads"
    smaller = "Use smaller blocks and more of them."
    if threads > arch.max_threads_per_block:
        limit = f"{arch.name} allows {arch.max_threads_per_block}"
        return _Breach(f"The block has {count}, but {limit}, so the kernel never runs.", smaller, taint)
    for what, values, limits in (("block", block, arch.max_block), ("grid", grid, arch.max_grid)):
        for axis, (value, most) in enumerate(zip(values, limits, strict=True)):
            size = _fixed(value) or 0
            if size > most:
                negative = f" ({size - (1 << 32)} as an `int`)" if size >= 1 << 31 else ""
                advice = "Put the large dimension along x, or cap it" if axis else "Cap it"
                advice += " and loop in the kernel." if what == "grid" else "."
                return _Breach(
                    f"`{what}Dim.{'xyz'[axis]}` is {size}{negative}, but {arch.name} allows {most}, so the "
                    "kernel never runs.",
                    "Check how it is computed." if negative else advice,
                    value.taint,
                )
    for axis, (value, part) in enumerate(zip(grid, launch.cluster_shape, strict=True)):
        if (size := _fixed(value) or 0) % part:
            cause = (
                f"`gridDim.{'xyz'[axis]}` is {size}, which is no whole number of clusters of {part} blocks"
            )
            advice = f"Round the grid up to a multiple of {part}, and guard the index."
            return _Breach(f"{cause}, so the kernel never runs.", advice, value.taint)
    bounds = launch.kernel.launch_bounds
    bound = _fixed(constant(bounds[0], launch.instance.scope)) if bounds and not _is_tuned(launch) else None
    if bound and threads > bound and not taint & suggested:
        limit = f"the `__launch_bounds__` of `{launch.kernel.name}` allow {bound}"
        advice = "Use smaller blocks, or raise the bound."
        return _Breach(f"The block has {count}, but {limit}, so the kernel never runs.", advice, taint)
    return None


def _is_tuned(launch: Launch) -> bool:
    """Whether its bound is a policy's that the architecture picks, which the host learns as it runs."""
    host, device = launch.instance.scope.world.program.units
    owner, scoped, _ = launch.kernel.launch_bounds[0].text.partition("::")
    types = {each.name for each in launch.kernel.template or () if each.type is None}
    return bool(scoped) and host is not device and not types.isdisjoint(words(owner))


def _empty(analysis: Analysis, what: str, axis: int, value: Value) -> _Breach:
    cause, origin = f"`{what}Dim.{'xyz'[axis]}` is 0", value.origin
    if isinstance(origin, Truncation):
        division = f"{quoted(analysis, origin.node)} rounds {origin.dividend} / {origin.divisor} down"
        return _Breach(
            f"{cause}, as {division}, so the launch fails.", "Round up, and guard the index.", value.taint
        )
    advice = "Give an unused dimension the size 1, and skip" if axis else "Skip"
    return _Breach(
        f"{cause}, so the launch fails with an invalid configuration.",
        f"{advice} the launch when there is nothing to do.",
        value.taint,
        axis if what == "grid" else None,
    )


def _configuration(launch: Launch) -> Sequence[ir.Expr]:
    node = launch.site.node if launch.site else None
    return node.configuration if isinstance(node, ir.KernelCall) else ()


def _is_swapped(analysis: Analysis, launch: Launch, breach: _Breach | None) -> bool:
    written = _configuration(launch)
    if len(written) < 2 or launch.grid_shape == launch.block_shape:
        return False
    if _breach(analysis, launch, launch.block, launch.grid) or taint_of(launch.grid) & SAMPLED:
        return False
    function = function_of(analysis, written[0])
    grid_is_quotient, block_is_quotient = (
        bool(function and _is_quotient(tree_of(function), x)) for x in written[:2]
    )
    blocks = prod(launch.grid_shape or (1,))
    if grid_is_quotient or blocks < WARP:
        return False
    if breach:
        return block_is_quotient or blocks % WARP == 0
    if blocks % WARP or not block_is_quotient:
        return False
    if taint_of(launch.block) & SAMPLED:
        # The block grows with the data, by the very count of blocks.
        return any(taint & taint_of(launch.block) and divisor == blocks for taint, divisor in launch.divisors)
    run = run_of(analysis, launch)
    swapped = replace(launch, grid=launch.block, block=launch.grid)
    return bool(run and run.faults and not analysis.runner.run(swapped).faults)


def _is_quotient(tree: Tree, size: ir.Node) -> bool:
    """Whether a division or a helper computes it, as one does the number of blocks."""
    for node in size.walk():
        variable = tree.variable(node)
        if getattr(node, "operator", "") in ("/", ">>") or (
            isinstance(node, ir.Call) and called_name(node) != "dim3"
        ):
            return True
        if variable and variable.at.end <= size.at.start and _is_quotient(tree, variable):
            return True
    return False


def _swapped(seen: Seen[Launched], breach: _Breach | None) -> Iterator[Problem]:
    analysis, launch = seen.analysis, seen.event.launch
    grid, block = _configuration(launch)[:2]
    shapes = [dimensions(shape) if shape else "?" for shape in (launch.grid_shape, launch.block_shape)]
    yield from seen.problem(
        breach.cause if breach else f"This launches {shapes[0]} blocks of {shapes[1]} threads.",
        f"The grid comes first: swap {quoted(analysis, grid)} and {quoted(analysis, block)}.",
        taint=breach.taint if breach else taint_of(launch.block) | CHOSEN,
        fixes=fixes("Swap the grid and the block", swap(analysis, grid, block), safe=False),
        subjects=(launch.kernel,),
    )


def skip_when_empty(analysis: Analysis, node: ir.Node, axis: int | None) -> tuple[Fix, ...]:
    function = function_of(analysis, node)
    if axis is None or function is None or not isinstance(node, ir.KernelCall):
        return ()
    grid, tree = node.configuration[0], tree_of(function)
    statement, text = tree.parent[node], source_text(analysis, grid)
    effects = any(isinstance(each, ir.Step | ir.Assign) for each in grid.walk())
    if text is None or effects or isinstance(grid, ir.Number) or not isinstance(statement, ir.Evaluate):
        return ()
    type_ = typer_of(analysis, function).of(grid)
    if type_ is DIM3 and isinstance(grid, ir.Name | ir.Member) and axis == 0:
        size = f"{text}.x"
    elif isinstance(type_, IntType):
        size = f"({text})" if isinstance(grid, ir.Conditional) or re.search("[&|^<>=]", text) else text
    else:
        return ()
    braces = ("", "") if isinstance(tree.parent[statement], ir.Block | ir.Case) else ("{ ", " }")
    edits = wrap(analysis, statement, f"{braces[0]}if ({size} > 0) ", braces[1])
    return fixes("Skip the launch when the grid is empty", edits, safe=False)


RULE = Rule("launch-config", "bug", _check)
