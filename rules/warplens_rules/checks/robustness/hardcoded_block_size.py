"""A literal in an index or a stride repeats the launch's block size.

The kernel is right only for as long as nobody changes the launch. The rule reports a literal that multiplies
`blockIdx` or `gridDim`, flattens `threadIdx`, or steps a loop that starts at the thread's index, when every
launch in sight has just that size. It is quiet for a named constant, for a literal that also sizes a
tile in shared memory, and for a kernel whose address is taken, as for a graph.

## Example

```cuda
__global__ void clear(float *values, int n)
{
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i < n) values[i] = 0.0f;
}

void clear_all(float *values, int n) { clear<<<(n + 255) / 256, 256>>>(values, n); }
```

## Instead

```cuda
__global__ void clear(float *values, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] = 0.0f;
}

void clear_all(float *values, int n) { clear<<<(n + 255) / 256, 256>>>(values, n); }
```

## Fix

Writes `blockDim` for the literal. As `blockDim` is unsigned, it is cast to the literal's type wherever that
could change a result. The fix is safe where every launch is in this file with a constant block, and no other
file or `#if` branch names the kernel or changes that block. Otherwise it is unsafe.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.analysis.launch_view import LaunchView
from warplens_rules.checks.finding import Related
from warplens_rules.checks.fixing.edits import fixes, replace
from warplens_rules.checks.fixing.other_branches import may_differ, whole_expression
from warplens_rules.checks.indexing.configuration import configuration_of
from warplens_rules.checks.indexing.polynomial import ONE, Polynomial, built_in, number, single
from warplens_rules.checks.indexing.trace import Trace
from warplens_rules.checks.indexing.tracer import trace_of
from warplens_rules.checks.robustness.all_launches import are_all_constant, escapes
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, tree_of, typer_of
from warplens_rules.model import ir
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import INT, UNSIGNED, IntType, PointerType
from warplens_rules.semantics.typer import Typer

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_WARP_SIZE = 32


def _check(analysis: Analysis) -> Iterator[Problem]:
    for kernel in analysis.kernels:
        launches = analysis.launches(kernel)
        blocks = [each.block for each in launches if each.block and each.block_is_fixed]
        if not blocks or len(blocks) < len(launches):
            continue
        found = list(_repeated_sizes(analysis, kernel, launches[0], blocks))
        if not found or escapes(analysis, kernel, launches):
            continue
        tree, is_closed = tree_of(kernel), are_all_constant(analysis, kernel, launches)
        for literal, name in found:
            text = _spelling(typer_of(analysis, kernel), tree, literal, name)
            edits = None if tree.local("blockDim", literal) else replace(analysis, literal, text)
            safe = is_closed and not may_differ(analysis, tree, [whole_expression(tree, literal)])
            yield Problem(
                "information",
                analysis.span(literal),
                f"{literal.value} repeats the launch's `{name}`, so the kernel breaks when that changes. "
                f"Use `{name}`.",
                tuple(Related(analysis.span(each.node), "launched here") for each in launches if each.node),
                fixes(f"Use `{name}`", edits, safe=safe),
            )


def _repeated_sizes(
    analysis: Analysis, kernel: ir.Function, launch: LaunchView, blocks: list[Shape]
) -> Iterator[tuple[ir.Number, str]]:
    tree, trace = tree_of(kernel), trace_of(kernel, analysis.program)
    configuration = configuration_of(analysis, launch, (1, 1, 1), blocks[0])
    for position, axis in enumerate("xyz"):
        size, *others = {block[position] for block in blocks}
        if others or size == 1 or _is_tile_size(size, map(configuration.number, trace.shared_lengths)):
            continue
        for literal in tree.all(ir.Number):
            is_size = literal.value == size and _stands_for_size(tree, trace, literal, axis)
            if is_size and not analysis.span(literal).from_macro:
                yield literal, f"blockDim.{axis}"


def _is_tile_size(size: int, lengths: Iterator[int | None]) -> bool:
    """A tile may have padding, a halo, or all its rows in one dimension."""
    return any(length and (size <= length < 2 * size or length % size == 0) for length in lengths)


def _stands_for_size(tree: Tree, trace: Trace, literal: ir.Number, axis: str) -> bool:
    thread, size = built_in("threadIdx", axis), number(int(literal.value))
    is_warp = literal.value == _WARP_SIZE and bool(trace.warp_calls)
    block = built_in("blockIdx", axis)
    if literal in trace.progressions:
        start, _ = trace.progressions[literal]
        return start.stride(thread) == ONE and block not in start.atoms and not is_warp
    other = _other_factor(tree, trace, literal)
    if other == single(built_in("gridDim", axis)):
        return any(
            start.stride(thread) == ONE and step == other * size
            for start, step in trace.progressions.values()
        )
    outer = other.atom if other else None
    if outer is None or not (outer == block or (axis == "x" and outer.name == "threadIdx.y" and not is_warp)):
        return False
    product = whole = tree.parent[literal]
    while isinstance(parent := tree.parent[whole], ir.Binary) and parent.operator in ("+", "-"):
        whole = parent
    # A product that stands alone is kept in a variable, and may meet the thread's index later.
    sums = (each.value for each in trace.formulas if whole is product or each.node is whole)
    return any(each.stride(outer) == size and each.stride(thread) == ONE for each in sums)


def _other_factor(tree: Tree, trace: Trace, literal: ir.Number) -> Polynomial | None:
    match tree.parent[literal]:
        case ir.Binary(operator="*", left=left, right=right):
            return trace.values.get(right if left is literal else left)
    return None


def _spelling(typer: Typer, tree: Tree, literal: ir.Number, name: str) -> str:
    """`name`, cast to the literal's type unless that makes no difference."""
    if typer.of(literal) is UNSIGNED or (typer.of(literal) is INT and _sign_is_moot(typer, tree, literal)):
        return name
    return f"({literal.type}){name}"


def _sign_is_moot(typer: Typer, tree: Tree, node: ir.Expr) -> bool:
    """Sums and products have the same bits either way, until they are widened, divided or compared."""
    match parent := tree.parent[node]:
        case ir.Binary(operator="+" | "-" | "*", left=left, right=right):
            other = typer.of(right if left is node else left)
            if other is UNSIGNED:
                return True
            if other is INT:
                return _sign_is_moot(typer, tree, parent)
        case ir.Variable(type=written) if "auto" not in written.text:
            other = typer.declared(parent)
        case ir.Assign(operator="" | "+", target=target):
            other = typer.of(target)
        case _:
            return False
    if isinstance(node, ir.Number):
        return isinstance(other, IntType | PointerType)
    return other in (INT, UNSIGNED)


RULE = Rule("hardcoded-block-size", "robustness", _check, only_advises=True)
