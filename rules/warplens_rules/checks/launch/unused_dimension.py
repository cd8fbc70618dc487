"""The launch and the kernel disagree about which dimensions are in use.

If a block is 32 x 32 and the kernel reads only `threadIdx.x`, 32 threads repeat each piece of work and most
of the data is never reached. If the kernel takes a coordinate from `threadIdx.y` and the block is flat, that
coordinate is always 0. A dimension of size 1 is reported only when elements are left out because of it.

## Example

```cuda
__global__ void clear(float *values)
{
    int i = threadIdx.x;
    values[i] = 0.0f;
}

void clear_all(float *values) { clear<<<1, dim3(32, 32)>>>(values); }
```

## Instead

```cuda
__global__ void clear(float *values)
{
    int i = threadIdx.y * blockDim.x + threadIdx.x;
    values[i] = 0.0f;
}

void clear_all(float *values) { clear<<<1, dim3(32, 32)>>>(values); }
```

## Fix

Flattens the index: `threadIdx.x` and `blockDim.x` come to stand for the whole 2D block. Unsafe, since the
launch may be what is wrong.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.analysis.witness.coverage import is_idle
from warplens_rules.checks.changes import built_in_read, changes_of
from warplens_rules.checks.evidence import launch_sentence, node_in_file, related, shared_memory_of
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, quoted, replace
from warplens_rules.checks.launch.grid_coverage import is_only_launch
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, called_name, tree_of
from warplens_rules.judge.facts import KernelRun
from warplens_rules.judge.wording import name_of
from warplens_rules.model import ir
from warplens_rules.modes.launch import Input, Launch
from warplens_rules.values.events import Site
from warplens_rules.values.taint import BLOCK_AXES, GRID_SIZE_AXES, NOT_FROM_SOURCE, POSITION, THREAD_AXES

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_OTHER_READERS = r"\basm\b|__asm|cooperative_groups|\bcub\b|this_thread_block|this_grid|matrix_sync"
_FLAT = {
    ("threadIdx", "x"): "(threadIdx.y * blockDim.x + threadIdx.x)",
    ("blockDim", "x"): "(blockDim.x * blockDim.y)",
}


def _check(analysis: Analysis) -> Iterator[Problem]:
    for launch, run in analysis.all_outcomes:
        if launch.forced or launch.guessed_block or launch.guessed_grid or run.stopped:
            continue
        if any(use.writes for use in run.uses.values()) and any(bit & POSITION for bit in run.built_ins):
            yield from _ignored(analysis, launch, run)
            yield from _always_zero(analysis, launch, run)


def _axes(run: KernelRun) -> Iterator[tuple[str, str, int, int, int]]:
    """Each built-in index with its axis, its bit and its extent."""
    for name, bits, shape in (("threadIdx", THREAD_AXES, run.block), ("blockIdx", BLOCK_AXES, run.grid)):
        for axis in range(3):
            yield name, "xyz"[axis], axis, bits[axis], shape[axis]


def _ignored(analysis: Analysis, launch: Launch, run: KernelRun) -> Iterator[Problem]:
    for name, letter, axis, bit, size in _axes(run):
        given = (launch.block if name == "threadIdx" else launch.grid)[axis]
        if (
            size == 1
            or isinstance(given.origin, Input)
            or bit in run.built_ins
            or _may_read(launch, name, letter)
            or _draws_work(launch.kernel, name)
        ):
            continue
        who = "threads" if name == "threadIdx" else "blocks"
        message = (
            f"The launch has {size} {who} along {letter}, "
            f"but `{launch.kernel.name}` never reads `{name}.{letter}`, "
            f"so all {size} do the same work. {launch_sentence(analysis, launch, 0)} "
            f"Use `{name}.{letter}` in the index, or launch with 1 along {letter}."
        )
        first = next(site for read, site in run.built_ins.items() if read & POSITION)
        flatten = (
            _flatten(analysis, launch.kernel) if (name, letter, run.block[2]) == ("threadIdx", "y", 1) else ()
        )
        yield from _problem(analysis, launch, launch.site or first, first, message, flatten)


def _may_read(launch: Launch, name: str, letter: str) -> bool:
    """In code that this launch does not reach, or through something other than a plain `name.letter`."""
    chunks = launch.instance.scope.world.program.dependencies(launch.kernel)
    pattern = re.compile(rf"\b{name}\b(?!\s*\.\s*[{'xyz'.replace(letter, '')}])|{_OTHER_READERS}")
    return any(pattern.search(chunk.text) for chunk in chunks)


def _draws_work(kernel: ir.Function, name: str) -> bool:
    """Whether a loop takes its items, or a block its number, from a counter in place of an index."""
    tree = tree_of(kernel)
    return any(
        called_name(call) in ("atomicAdd", "atomicInc", "atomicSub")
        and not isinstance(tree.parent[call], ir.Evaluate)
        and (tree.enclosing(call, ir.Loop) is not None or (name == "blockIdx" and _is_ticket(tree, call)))
        for call in tree.all(ir.Call)
    )


def _is_ticket(tree: Tree, call: ir.Call) -> bool:
    """One thread draws for its block or warp, whatever the data."""
    branch = tree.enclosing(call, ir.If)
    amounts = [tree.variable(node) for each in call.arguments[1:] for node in each.walk()]
    return (
        branch is not None
        and _picks_zero(branch.condition)
        and not any(each and "__shared__" in each.specifiers for each in amounts)
    )


def _picks_zero(test: ir.Expr) -> bool:
    if isinstance(test, ir.Binary) and test.operator == "==":
        return any(isinstance(each, ir.Number) and each.value == 0 for each in (test.left, test.right))
    return isinstance(test, ir.Unary) and test.operator == "!"


def _always_zero(analysis: Analysis, launch: Launch, run: KernelRun) -> Iterator[Problem]:
    reported = set()
    for name, letter, axis, bit, size in _axes(run):
        extent_taint = (launch.block if name == "threadIdx" else launch.grid)[axis].taint
        if (
            size != 1
            or bit not in run.built_ins
            or extent_taint & NOT_FROM_SOURCE
            or GRID_SIZE_AXES[axis] in run.built_ins
        ):
            continue
        # A grid that is merely too small for its blocks is `grid-coverage`'s.
        if name == "blockIdx" and (axis == 0 or (THREAD_AXES[axis] in run.built_ins and run.block[axis] > 1)):
            continue
        if _grows_with_other_sizes(analysis, launch, name, axis):
            continue
        loss = _loss(analysis, launch, run, bit)
        if loss is not None and loss not in reported and is_only_launch(analysis, launch):
            reported.add(loss)
            whole = "block" if name == "threadIdx" else "grid"
            message = (
                f"`{name}.{letter}` is always 0, as the {whole} has size 1 along {letter}, so {loss}. "
                f"{launch_sentence(analysis, launch, 0)} Give the "
                f"{whole} that dimension, or derive the coordinate "
                f"from `{name}.x`."
            )
            yield from _problem(analysis, launch, run.built_ins[bit], launch.site, message, ())


def _grows_with_other_sizes(analysis: Analysis, launch: Launch, name: str, axis: int) -> bool:
    """An extent that a loop works out from a size carries no taint of that size."""
    others = (x for x in analysis.launches_of(launch.kernel) if x.site == launch.site)
    shapes = (
        x.block_shape if name == "threadIdx" else x.grid_shape for x in others if x.sample != launch.sample
    )
    return any(shape and shape[axis] > 1 for shape in shapes)


def _loss(analysis: Analysis, launch: Launch, run: KernelRun, bit: int) -> str | None:
    """What is left out for want of that axis."""
    guards = [guard for guard in run.guards.values() if guard.index_taint & bit]
    for guard in guards:
        if (
            is_idle(guard)
            and not guard.bound_taint & NOT_FROM_SOURCE
            and not isinstance(getattr(guard.site.node, "right", None), ir.Number)
        ):
            return (
                f"the index in {quoted(analysis, guard.site.node)} "
                f"gets no further than {guard.highest} of {guard.limit}"
            )
    for index, use in () if guards else run.uses.items():
        buffer = launch.buffers[index]
        if (
            use.writes
            and use.taint & bit
            and not use.vague
            and buffer.size
            and use.written_end * 2 <= buffer.size
        ):
            return (
                f"only the first {use.written_end} of the "
                f"{buffer.size} bytes of {name_of(buffer)} are written"
            )
    return None


def _problem(
    analysis: Analysis, launch: Launch, site: Site, other: Site | None, message: str, mended: tuple[Fix, ...]
) -> Iterator[Problem]:
    for here, there in ((site, other), (other, site)):
        node = here and node_in_file(analysis, here)
        if node is not None:
            see = related(
                analysis, there and there.node, "the launch" if there is launch.site else "the index"
            )
            yield Problem(
                "warning",
                analysis.span(node),
                message,
                see,
                mended,
                (launch.kernel, shared_memory_of(launch.kernel)),
            )
            return


def _flatten(analysis: Analysis, kernel: ir.Function) -> tuple[Fix, ...]:
    tree = tree_of(kernel)
    reads = ((node, built_in_read(node, changes_of(tree))) for node in tree.all(ir.Member))
    edits = (replace(analysis, node, _FLAT[read]) for node, read in reads if read in _FLAT)
    return fixes("Flatten the index", *edits, safe=False)


RULE = Rule("unused-dimension", "bug", _check)
