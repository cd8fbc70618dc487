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

from warplens_rules.checks.finding import Related
from warplens_rules.checks.fixing.edits import fixes, replace
from warplens_rules.checks.fixing.other_branches import may_differ, whole_expression
from warplens_rules.checks.indexing.formulas import Indices, indices_of, step_of
from warplens_rules.checks.robustness.all_launches import are_all_constant, escapes
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, tree_of, typer_of
from warplens_rules.model import ir
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import INT, UNSIGNED, ArrayType, IntType, PointerType, Type
from warplens_rules.semantics.typer import Typer
from warplens_rules.values.sums import normal, stride, times
from warplens_rules.values.terms import ONE, built_in, constant

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_WARP_SIZE = 32
_ROW = built_in("threadIdx", "y")


def _check(analysis: Analysis) -> Iterator[Problem]:
    for kernel in analysis.kernels:
        launches = analysis.launches(kernel)
        blocks = [each.block for each in launches if each.block and each.block_is_fixed]
        if not blocks or len(blocks) < len(launches):
            continue
        found = list(_repeated_sizes(analysis, kernel, blocks))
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
    analysis: Analysis, kernel: ir.Function, blocks: list[Shape]
) -> Iterator[tuple[ir.Number, str]]:
    tree = tree_of(kernel)
    for position, axis in enumerate("xyz"):
        size, *others = {block[position] for block in blocks}
        for literal in () if others or size == 1 else tree.all(ir.Number):
            if literal.value == size and not analysis.span(literal).from_macro:
                indices = indices_of(analysis.summary(analysis.launches_of(kernel)[0]))
                is_tile = any(_has_side(each.type, size) for each in indices.summary.shared)
                if not is_tile and _stands_for_size(tree, indices, literal, axis):
                    yield literal, f"blockDim.{axis}"


def _has_side(tile: Type, size: int) -> bool:
    """A tile may have padding, a halo, or all its rows in one dimension."""
    if not isinstance(tile, ArrayType):
        return False
    length = tile.length
    return bool(length and (size <= length < 2 * size or length % size == 0)) or _has_side(tile.element, size)


def _stands_for_size(tree: Tree, indices: Indices, literal: ir.Number, axis: str) -> bool:
    thread, block, size = (
        built_in("threadIdx", axis),
        built_in("blockIdx", axis),
        constant(int(literal.value)),
    )
    is_warp = literal.value == _WARP_SIZE and bool(indices.warp_calls)
    product, other = tree.parent[literal], None
    if isinstance(product, ir.Binary) and product.operator == "*":
        other = indices.values.get(product.right if product.left is literal else product.left)
    for counter in indices.summary.counters:
        value = normal(counter.value)
        if stride(value, thread) is ONE:
            if step_of(counter) is literal:
                return block not in value.parts and not is_warp
            if other is built_in("gridDim", axis) and stride(value, counter.round) is times(other, size):
                return True
    if other is None or not (other is block or (axis == "x" and other is _ROW and not is_warp)):
        return False
    whole = product
    while isinstance(parent := tree.parent[whole], ir.Binary) and parent.operator in ("+", "-"):
        whole = parent
    # A product that stands alone is kept in a variable, and may meet the thread's index later.
    sums = (value for node, value in indices.sums if whole is product or node is whole)
    return any(stride(each, other) is size and stride(each, thread) is ONE for each in sums)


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
