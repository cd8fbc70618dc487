"""A thread's index is computed so that it repeats some elements or skips others.

The rule expands each index through local variables and helpers and evaluates it for the launch. It finds:

- a wrong operator or name: `blockIdx.x + blockDim.x`, `gridDim` for `blockDim`, `threadIdx` and `blockIdx`
  swapped, or the size of another axis;
- a literal or constant that differs from the launch's block size;
- a grid-stride loop whose step is not the number of threads in the grid;
- a row and column flattened with the number of rows, or with the wrong size of the block or grid;
- a grid whose x and y are swapped, for a kernel with no guards;
- an index split into row and column with two different extents;
- a lane or warp number taken from `threadIdx.x` alone, where a warp spans several rows of the block.

Each report names two threads that get the same index, or an index that no thread gets. Tilings with several
items per thread, halos, padded rows or transposed layouts are left alone. With no launch in sight, only
formulas that are wrong for nearly every launch are reported.

## Example

```cuda
__global__ void scale(float *values, int n)
{
    int i = blockIdx.x + blockDim.x + threadIdx.x;
    if (i < n) values[i] *= 2.0f;
}
```

## Instead

```cuda
__global__ void scale(float *values, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] *= 2.0f;
}
```

## Fix

Writes the usual formula, step or extent. It is unsafe, since the launch may be what is wrong.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.analysis.viewing import launch_view
from warplens_rules.checks.fixing.edits import fixes, quoted, replace
from warplens_rules.checks.indexing.configuration import Configuration, configuration_of
from warplens_rules.checks.indexing.extents import unguarded_extents, wrong_extents, wrong_splits
from warplens_rules.checks.indexing.faults import Candidate, Fault, candidates, fault
from warplens_rules.checks.indexing.lane_numbers import wrong_lane_numbers
from warplens_rules.checks.indexing.polynomial import ONE, Atom, Polynomial, built_in, extent_of, single
from warplens_rules.checks.indexing.trace import Trace
from warplens_rules.checks.indexing.tracer import trace_of
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.model import ir

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

# For a kernel with no launch in sight. A formula that is judged with it has one axis only.
_USUAL_GRID, _USUAL_BLOCK = 4, 32


def _check(analysis: Analysis) -> Iterator[Problem]:
    for kernel in analysis.kernels:
        trace = trace_of(kernel, analysis.program)
        # Round samples alone would often give one block, or as many blocks as threads.
        distinct = {launch.key: launch for launch in reversed(analysis.launches_of(kernel))}
        shapes = [
            configuration_of(analysis, launch, launch.grid, launch.block)
            for launch in map(launch_view, reversed(distinct.values()))
            if launch.grid
            and launch.block
            and min(*launch.grid, *launch.block) > 0
            and max(launch.grid) < 1 << 31
        ]
        yield from _wrong_formulas(analysis, kernel, trace, shapes)
        for configuration in shapes:
            for find in (wrong_extents, unguarded_extents, wrong_splits, wrong_lane_numbers):
                yield from find(analysis, kernel, trace, configuration)


def _wrong_formulas(
    analysis: Analysis, kernel: ir.Function, trace: Trace, shapes: list[Configuration]
) -> Iterator[Problem]:
    blamed: list[set[Atom]] = []
    for candidate in candidates(trace):
        if any(each <= set(candidate.coordinates) for each in blamed):
            continue
        for configuration in shapes or [_usual_shape(analysis, kernel, candidate)]:
            if found := fault(trace, candidate, configuration):
                blamed.append(set(candidate.coordinates))
                yield _problem(analysis, kernel, trace, candidate, configuration, found)
                break


def _usual_shape(analysis: Analysis, kernel: ir.Function, candidate: Candidate) -> Configuration:
    axis = (
        candidate.coordinates[-1].axis if "thread" in candidate.index.kinds else candidate.coordinates[0].axis
    )
    x, y, z = (each == axis for each in "xyz")
    template = {each.name for each in kernel.template or ()}
    return Configuration(
        grid=(_USUAL_GRID**x, _USUAL_GRID**y, _USUAL_GRID**z),
        block=(_USUAL_BLOCK**x, _USUAL_BLOCK**y, _USUAL_BLOCK**z),
        constant=lambda name: None if name in template else analysis.constant(name),
        arguments={},
    )


def _problem(
    analysis: Analysis,
    kernel: ir.Function,
    trace: Trace,
    candidate: Candidate,
    configuration: Configuration,
    found: Fault,
) -> Problem:
    node, buffer = candidate.formula.node, found.access.buffer.name
    subject = f"The step {quoted(analysis, node)}" if candidate.formula.counter else quoted(analysis, node)
    if found.threads:
        first, second = map(_describe, found.threads)
        effect = (
            f"repeats indices into `{buffer}`: {configuration}, {first} and {second} both get {found.index}"
        )
    else:
        effect = f"skips indices into `{buffer}`: {configuration}, no thread gets {found.index}"
    target, remedy = _remedy(trace, candidate)
    advice = f"Use `{remedy}`" if remedy else "Multiply each coordinate by the sizes of all that vary faster"
    if remedy and target is not node:
        advice += f" for {quoted(analysis, target)}, or change the launch"
    editable = remedy and not any(isinstance(each, ir.Cast) for each in target.walk())
    certain = found.certain and configuration.grid_is_fixed and configuration.block_is_fixed
    return Problem(
        "error" if certain else "warning",
        analysis.span(node),
        f"{subject} {effect}. {advice}.",
        configuration.related(analysis),
        fixes(f"Use `{remedy}`", replace(analysis, target, remedy), safe=False)
        if remedy and editable
        else (),
        subjects=(kernel,),
    )


def _describe(thread: dict[Atom, int]) -> str:
    def position(variable: str) -> str:
        return f"({','.join(str(thread.get(built_in(variable, axis), 0)) for axis in 'xyz')})"

    rounds = [f" in round {value + 1}" for atom, value in thread.items() if atom.kind == "counter"]
    return f"thread {position('threadIdx')} of block {position('blockIdx')}{''.join(rounds)}"


def _remedy(trace: Trace, candidate: Candidate) -> tuple[ir.Expr, str | None]:
    """The part of the formula to replace, and what it should be."""
    node, index = candidate.formula.node, candidate.index
    coordinates = [each for each in candidate.coordinates if each.kind != "counter"]
    if candidate.formula.counter:
        start = index.without([candidate.formula.counter])
        sizes = " * ".join(sorted(extent_of(each).name for each in coordinates))
        return node, sizes if any(start.stride(each) == ONE for each in coordinates) else None
    if len(coordinates) != 2 or not isinstance(node, ir.Binary):
        return node, None
    outer, inner = coordinates
    if outer.kind == inner.kind and index.stride(outer) == ONE:
        outer, inner = inner, outer
    stride, size = index.stride(outer), extent_of(inner)
    # Of the three built-ins in `blockIdx.y * blockDim.y + threadIdx.x`, the odd one out is the slip.
    if outer.kind != inner.kind and stride == single(built_in("blockDim", outer.axis)):
        inner = built_in("threadIdx", outer.axis)
    elif index.is_linear and index.stride(inner) == ONE and (factor := _factor(trace, node, outer, stride)):
        return factor, size.name
    if not (candidate.built_in and index.kinds <= {"thread", "block", "size"} and () not in index.terms):
        return node, None
    return node, f"{outer.name} * {extent_of(inner).name} + {inner.name}"


def _factor(trace: Trace, formula: ir.Expr, coordinate: Atom, stride: Polynomial) -> ir.Expr | None:
    for each in formula.walk():
        if isinstance(each, ir.Binary) and each.operator == "*":
            for one, other in ((each.left, each.right), (each.right, each.left)):
                if trace.values.get(one) == single(coordinate) and trace.values.get(other) == stride:
                    return other
    return None


RULE = Rule("index-formula", "bug", _check)
