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

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from warplens_rules.analysis.viewing import launch_view
from warplens_rules.checks.fixing.edits import fixes, quoted, replace
from warplens_rules.checks.indexing.configuration import Configuration, axis_of, extent_of
from warplens_rules.checks.indexing.extents import unguarded_extents, wrong_extents, wrong_splits
from warplens_rules.checks.indexing.faults import Candidate, Fault, candidates, fault
from warplens_rules.checks.indexing.formulas import Indices, indices_of
from warplens_rules.checks.indexing.lane_numbers import wrong_lane_numbers
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.model import ir
from warplens_rules.model.run_request import Shape
from warplens_rules.modes.launch import Launch, taint_of
from warplens_rules.values.sums import is_linear, products, stride, without
from warplens_rules.values.taint import SAMPLED
from warplens_rules.values.terms import ONE, Term, built_in

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

# For a kernel with no launch in sight. A formula that is judged with it has one axis only.
_USUAL_GRID, _USUAL_BLOCK = 4, 32
_MOST_INSTANTIATIONS = 4
_SIZES = frozenset({"blockDim", "gridDim"})


def _check(analysis: Analysis) -> Iterator[Problem]:
    for kernel in analysis.kernels:
        for launches in islice(_by_instantiation(analysis, kernel), _MOST_INSTANTIATIONS):
            shapes = [*_configurations(analysis, kernel, launches)]
            if not shapes and not _reads_sizes(analysis, kernel):
                continue
            indices = indices_of(analysis.summary(launches[0]))
            yield from _wrong_formulas(analysis, kernel, indices, [*shapes, *_grown(launches[0], shapes)])
            for configuration in shapes:
                for find in (wrong_extents, unguarded_extents, wrong_splits, wrong_lane_numbers):
                    yield from find(indices, configuration)


def _reads_sizes(analysis: Analysis, kernel: ir.Function) -> bool:
    """With no launch, only formulas that have the sizes of the block or the grid can be judged."""
    return any(not _SIZES.isdisjoint(chunk.identifiers) for chunk in analysis.program.dependencies(kernel))


def _by_instantiation(analysis: Analysis, kernel: ir.Function) -> Iterable[list[Launch]]:
    """Round samples alone would often give one block, or as many blocks as threads, so all are tried."""
    found: dict[object, dict[object, Launch]] = defaultdict(dict)
    for launch in analysis.launches_of(kernel) or [each.launch for each in analysis.outcomes(kernel)[:1]]:
        found[launch.key[1]].setdefault(launch.key, launch)
    return ([*each.values()] for each in found.values())


def _configurations(
    analysis: Analysis, kernel: ir.Function, launches: list[Launch]
) -> Iterator[Configuration]:
    for view in (launch_view(each) for each in launches if each.origin != "made-up"):
        if view.grid and view.block and min(*view.grid, *view.block) > 0 and max(view.grid) < 1 << 31:
            arguments = {
                each.name: value for each, value in zip(view.parameters, view.arguments, strict=False)
            }
            yield Configuration(analysis, kernel, view.grid, view.block, view, arguments)


def _grown(launch: Launch, shapes: list[Configuration]) -> Iterator[Configuration]:
    """A sampled size may fit into one block along an axis where larger ones take several."""
    if shapes and launch.grid_shape == (first := shapes[0]).grid:
        x, y, z = (
            _USUAL_GRID if size.data == 1 and size.taint & SAMPLED else size.data for size in launch.grid
        )
        if (x, y, z) != first.grid and not taint_of(launch.block) & SAMPLED:
            yield Configuration(first.analysis, first.kernel, (x, y, z), first.block, first.launch)


def _wrong_formulas(
    analysis: Analysis, kernel: ir.Function, indices: Indices, shapes: list[Configuration]
) -> Iterator[Problem]:
    blamed: list[set[Term]] = []
    for candidate in candidates(indices):
        if any(each <= set(candidate.coordinates) for each in blamed):
            continue
        for configuration in shapes or [Configuration(analysis, kernel, *_usual_shape(candidate))]:
            if found := fault(indices, candidate, configuration):
                blamed.append(set(candidate.coordinates))
                yield _problem(indices, candidate, configuration, found)
                break


def _usual_shape(candidate: Candidate) -> tuple[Shape, Shape]:
    axis = axis_of(candidate.coordinates[-1 if "thread" in candidate.index.kinds else 0])
    x, y, z = (each == axis for each in "xyz")
    return (_USUAL_GRID**x, _USUAL_GRID**y, _USUAL_GRID**z), (
        _USUAL_BLOCK**x,
        _USUAL_BLOCK**y,
        _USUAL_BLOCK**z,
    )


def _problem(indices: Indices, candidate: Candidate, configuration: Configuration, found: Fault) -> Problem:
    analysis, launch = configuration.analysis, configuration.launch
    node, buffer = candidate.formula.node, found.access.memory.name
    subject = f"The step {quoted(analysis, node)}" if candidate.formula.round else quoted(analysis, node)
    if found.threads:
        first, second = map(_describe, found.threads)
        effect = (
            f"repeats indices into `{buffer}`: {configuration}, {first} and {second} both get {found.index}"
        )
    else:
        effect = f"skips indices into `{buffer}`: {configuration}, no thread gets {found.index}"
    target, remedy = _remedy(indices, candidate)
    advice = f"Use `{remedy}`" if remedy else "Multiply each coordinate by the sizes of all that vary faster"
    if remedy and target is not node:
        advice += f" for {quoted(analysis, target)}, or change the launch"
    editable = remedy and not any(isinstance(each, ir.Cast) for each in target.walk())
    certain = found.certain and configuration.block_is_fixed and launch and launch.grid_is_fixed
    edits = replace(analysis, target, remedy) if remedy and editable else None
    mended = fixes(f"Use `{remedy}`", edits, safe=False)
    return configuration.problem(
        "error" if certain else "warning", node, f"{subject} {effect}. {advice}.", mended
    )


def _describe(thread: dict[Term, int]) -> str:
    def position(variable: str) -> str:
        return f"({','.join(str(thread.get(built_in(variable, axis), 0)) for axis in 'xyz')})"

    rounds = [f" in round {value + 1}" for atom, value in thread.items() if atom.op == "round"]
    return f"thread {position('threadIdx')} of block {position('blockIdx')}{''.join(rounds)}"


def _remedy(indices: Indices, candidate: Candidate) -> tuple[ir.Node, str | None]:
    """The part of the formula to replace, and what it should be."""
    node, index = candidate.formula.node, candidate.index
    coordinates = [each for each in candidate.coordinates if each.op != "round"]
    if candidate.formula.round:
        start = without(index, [candidate.formula.round])
        sizes = " * ".join(sorted(extent_of(each).label for each in coordinates))
        return node, sizes if any(stride(start, each) == ONE for each in coordinates) else None
    if len(coordinates) != 2 or not isinstance(node, ir.Binary):
        return node, None
    outer, inner = coordinates
    if outer.op == inner.op and stride(index, outer) == ONE:
        outer, inner = inner, outer
    step, size = stride(index, outer), extent_of(inner)
    # Of the three built-ins in `blockIdx.y * blockDim.y + threadIdx.x`, the odd one out is the slip.
    if outer.op != inner.op and step is built_in("blockDim", axis_of(outer)):
        inner = built_in("threadIdx", axis_of(outer))
    elif is_linear(index) and stride(index, inner) == ONE and (factor := _factor(indices, node, outer, step)):
        return factor, size.label
    if not (
        candidate.built_in and index.kinds <= {"thread", "block", "size", "sum"} and () not in products(index)
    ):
        return node, None
    return node, f"{outer} * {extent_of(inner)} + {inner}"


def _factor(indices: Indices, formula: ir.Node, coordinate: Term, step: Term) -> ir.Expr | None:
    for each in formula.walk():
        if isinstance(each, ir.Binary) and each.operator == "*":
            for one, other in ((each.left, each.right), (each.right, each.left)):
                if indices.values.get(one) is coordinate and indices.values.get(other) is step:
                    return other
    return None


RULE = Rule("index-formula", "bug", _check)
