"""The grid ends before the data does, so some elements get no thread.

The usual cause is `n / 256` where `(n + 255) / 256` was meant, the two grid dimensions in the wrong order, a
grid that is worked out for another block, or one that is capped for a kernel that does not stride.
The rule runs the block just past the grid: if the kernel's own guard would admit it, work is being left out.
Kernels that stride over the grid are never reported, nor is a remainder that other code takes.

## Example

```cuda
__global__ void clear(float *values, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] = 0.0f;
}

void clear_all(float *values) { clear<<<1000 / 256, 256>>>(values, 1000); }
```

## Instead

```cuda
__global__ void clear(float *values, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] = 0.0f;
}

void clear_all(float *values) { clear<<<(1000 + 255) / 256, 256>>>(values, 1000); }
```

## Fix

Rounds the division up. It is offered where the kernel has a guard. It is unsafe, since code that is out of
sight may take the remainder.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.analysis.witness.coverage import admitted_beyond_grid, block_axis, is_idle
from warplens_rules.analysis.witness.found import Shortfall
from warplens_rules.analysis.witness.search import found_in
from warplens_rules.checks.evidence import (
    basis_of,
    callers,
    launch_sentence,
    node_in_file,
    related,
    severity_of,
)
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, quoted, source_text, wrap
from warplens_rules.checks.launch.crossed_axes import crossed_axes
from warplens_rules.checks.launch.remainders import is_computed, is_taken_over
from warplens_rules.checks.launch.replayed import at_launch, shortfall_clause
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import Guard, KernelRun, OutOfBounds
from warplens_rules.judge.wording import dimensions, name_of
from warplens_rules.model import ir
from warplens_rules.model.types import extent
from warplens_rules.modes.launch import Launch, taint_of
from warplens_rules.values.events import Site
from warplens_rules.values.memory import Buffer
from warplens_rules.values.origins import Truncation
from warplens_rules.values.taint import BLOCK, BLOCK_AXES, GRID_SIZE, SAMPLED

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


def _check(analysis: Analysis) -> Iterator[Problem]:
    for launch, run in analysis.all_outcomes:
        if launch.forced or launch.guessed_grid or launch.guessed_block:
            continue
        if crossing := crossed_axes(launch, run):
            guard, bound, size = crossing
            message = (
                f"`gridDim.x` is sized for `{size.name}` and `gridDim.y` for `{bound.name}`, but "
                f"{quoted(analysis, guard.site.node)} on {analysis.where(guard.site.node)} runs x up to "
                f"`{bound.name}`. For `{bound.name}` = {2 * bound.value}, no thread gets indices "
                f"{guard.highest + 1} and up. {{}} Size the grid's x for `{bound.name}` "
                f"and its y for `{size.name}`."
            )
            yield from _problem(analysis, launch, bound.bit | size.bit, None, message, (), guard)
        for guard in run.guards.values():
            yield from _guarded(analysis, launch, run, guard)
        if not any(guard.index_taint & BLOCK for guard in run.guards.values()):
            yield from _unguarded(analysis, launch, run)
    explained = {x.kernel for x, run in analysis.all_outcomes if x.site and crossed_axes(x, run)}
    for found in (
        x for x in found_in(analysis) if x.grade != "information" and x.launch.kernel not in explained
    ):
        if isinstance(fault := found.fault, Shortfall) and found.run:
            blocks = f"`gridDim.{'xyz'[fault.axis]}` is then only {found.run.grid[fault.axis]}"
            yield from at_launch(
                analysis,
                found,
                f"W{found.when[1:]}, {shortfall_clause(analysis, fault)}: {blocks}, for blocks of "
                f"{dimensions(found.run.block)}. Launch enough threads, or stride over the grid.",
            )


def is_only_launch(analysis: Analysis, launch: Launch) -> bool:
    """Several launches of a kernel on the same buffers may share the work between them."""
    mine = {memory for memory in launch.allocations if memory.space != "literal"}
    same_kernel = analysis.launches_of(launch.kernel)
    return not any(other.key != launch.key and mine & set(other.allocations) for other in same_kernel)


def _guarded(analysis: Analysis, launch: Launch, run: KernelRun, guard: Guard) -> Iterator[Problem]:
    axis = block_axis(guard)
    size = launch.grid[axis] if axis is not None else launch.block[0]
    cut = size.origin if isinstance(size.origin, Truncation) else None
    taint = size.taint | guard.bound_taint | taint_of(launch.block)
    if cut is None and (taint & SAMPLED or not is_idle(guard) or not is_only_launch(analysis, launch)):
        return
    if axis is None:
        first = guard.highest + 1 if _one_block_falls_short(run, guard) else None
    else:
        beyond = admitted_beyond_grid(analysis, launch, run, guard)
        # Where the buffer ends with the grid, the bound is merely loose.
        past_end = beyond and any(fault.thread.position == (0, 0, 0) for fault in beyond[1].of(OutOfBounds))
        first = beyond[0].lowest if beyond and not past_end else None
    if (
        first is None
        or any(_goes_on_from(guard, other) for other in run.guards.values())
        or (guard.inclusive and first == guard.bound)
        or (cut and is_computed(cut))
        or is_taken_over(analysis, launch, run)
    ):
        return
    missed = f"indices {first} to {guard.limit - 1}" if first < guard.limit - 1 else f"index {first}"
    cause = (
        f"No thread gets {missed}, which {quoted(analysis, guard.site.node)} "
        f"on {analysis.where(guard.site.node)} admits"
    )
    if cut is not None:
        why = f"{quoted(analysis, cut.node)} drops the remainder of {cut.dividend} / {cut.divisor}"
    else:
        why = (
            "the block is too small" if axis is None else f"`gridDim.{'xyz'[axis]}` is only {run.grid[axis]}"
        )
    advice = "Round the division up." if cut else "Launch enough threads, or stride over the grid."
    mended = _round_up(analysis, cut) if cut else ()
    yield from _problem(analysis, launch, taint, cut, f"{cause}: {why}. {{}} {advice}", mended, guard)


def _goes_on_from(guard: Guard, other: Guard) -> bool:
    """Whether the same threads take a further element each, up to the bound."""
    alike = (other.limit, other.index_taint, other.covers) == (guard.limit, guard.index_taint, guard.covers)
    return alike and other.lowest > guard.highest and other.highest + 1 >= other.limit


def _one_block_falls_short(run: KernelRun, guard: Guard) -> bool:
    """A guard on `threadIdx` alone, over a buffer that has just as many elements as it admits."""
    uses = [(memory, run.uses[memory.index]) for memory in guard.covers if isinstance(memory, Buffer)]
    return (
        is_idle(guard)
        and guard.lowest == 0
        and any(
            use.type
            and memory.size == guard.limit * extent(use.type)
            and use.high == (guard.highest + 1) * extent(use.type)
            for memory, use in uses
        )
    )


def _unguarded(analysis: Analysis, launch: Launch, run: KernelRun) -> Iterator[Problem]:
    if any(bit & GRID_SIZE for bit in run.built_ins) or run.stopped:
        return
    for axis, size in enumerate(launch.grid):
        cut = size.origin
        if not isinstance(cut, Truncation) or size.taint & SAMPLED or is_computed(cut):
            continue
        for index, use in run.uses.items():
            buffer, reached = launch.buffers[index], cut.dividend - cut.dividend % cut.divisor
            if use.vague or not use.taint & BLOCK_AXES[axis] or not buffer.size or buffer.size % cut.dividend:
                continue
            if (use.high or 0) < buffer.size and not is_taken_over(analysis, launch, run):
                message = (
                    f"{quoted(analysis, cut.node)} drops the remainder "
                    f"of {cut.dividend} / {cut.divisor}, so the grid "
                    f"covers {reached} of {cut.dividend} and the end "
                    f"of {name_of(buffer)} is never reached. {{}} "
                    "Round the division up and guard the index in the kernel."
                )
                yield from _problem(analysis, launch, size.taint, cut, message, (), None)
                break


def _problem(
    analysis: Analysis,
    launch: Launch,
    taint: int,
    cut: Truncation | None,
    message: str,
    mended: tuple[Fix, ...],
    guard: Guard | None,
) -> Iterator[Problem]:
    site = launch.site
    node = site and node_in_file(analysis, Site(cut.node, (*site.calls, site.node)) if cut else site)
    span = analysis.span(node) if node else launch.comment
    if span is not None:
        before, _, after = message.rpartition("{}")
        yield Problem(
            severity_of(basis_of(taint, launch.path)),
            span,
            before + launch_sentence(analysis, launch, taint) + after,
            (
                *related(analysis, guard.site.node if guard else None, "the guard"),
                *(callers(analysis, site) if site else ()),
            ),
            mended,
            (launch.kernel,),
        )


def _round_up(analysis: Analysis, cut: Truncation) -> tuple[Fix, ...]:
    left, right = cut.node.left, cut.node.right
    divisor = source_text(analysis, right)
    if divisor is None or (analysis.span(cut.node).from_macro and source_text(analysis, cut.node) is None):
        return ()
    if isinstance(right, ir.Number) and divisor.isdigit():
        added = f" + {int(right.value) - 1}"
    else:
        added = (
            f" + {divisor} - 1"
            if isinstance(right, ir.Name | ir.Member | ir.Number)
            else f" + ({divisor}) - 1"
        )
    loose = isinstance(left, ir.Conditional) or (isinstance(left, ir.Binary) and left.operator not in "+-*/%")
    edits = wrap(analysis, left, "((" if loose else "(", (")" if loose else "") + added + ")")
    return fixes("Round the division up", edits, safe=False)


RULE = Rule("grid-coverage", "bug", _check, consequence_of=("index-formula", "unused-dimension"))
