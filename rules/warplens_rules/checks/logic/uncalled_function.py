"""A barrier or another function is named but not called.

Without its parentheses, `__syncthreads;` is the function's address, which is thrown away. It compiles, and no
thread waits. The same goes for fences, for `cudaDeviceSynchronize` and for the project's own functions.

## Example

```cuda
__global__ void reverse(float *values)
{
    __shared__ float staged[256];
    staged[threadIdx.x] = values[threadIdx.x];
    __syncthreads;
    values[threadIdx.x] = staged[255 - threadIdx.x];
}
```

## Instead

```cuda
__global__ void reverse(float *values)
{
    __shared__ float staged[256];
    staged[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = staged[255 - threadIdx.x];
}
```

## Fix

Adds the parentheses. Unsafe, since a barrier that some threads skip would then be a fault of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.changes import takes
from warplens_rules.checks.evidence import shared_memory_of
from warplens_rules.checks.fixing.edits import fixes, wrap
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, trees_in_file, typer_of
from warplens_rules.model import ir

_LONE_NAME = re.compile(r"(?:[;{})]|\belse)\s*[\w:]+\s*;")
_KEYWORD = re.compile(r"(?:break|continue|return)\s*;$")
_WAITS = re.compile(r"__sync(threads|warp)|__threadfence(_\w+)?|cuda(Device|Thread)Synchronize")


def _may_hold_one(function: ir.Function) -> bool:
    return any(not _KEYWORD.search(found) for found in _LONE_NAME.findall(function.text))


def _check(analysis: Analysis) -> Iterator[Problem]:
    for tree in trees_in_file(analysis, _may_hold_one):
        for statement in tree.all(ir.Evaluate):
            name = statement.expression
            is_result = isinstance(tree.parent.get(tree.parent[statement]), ir.StatementExpression)
            if isinstance(name, ir.Name) and not is_result:
                yield from _uncalled(analysis, tree, name)


def _uncalled(analysis: Analysis, tree: Tree, name: ir.Name) -> Iterator[Problem]:
    meanings = typer_of(analysis, tree.function).meanings(name)
    functions = [each for each in meanings if isinstance(each, ir.Function) and not each.is_kernel]
    waits = not meanings and _WAITS.fullmatch(name.identifier)
    if not waits and not any(takes(each, 0) for each in functions):
        return
    effect = "nothing waits here" if waits else "it never runs"
    kernel = tree.function
    yield Problem(
        "error",
        analysis.span(name),
        f"`{name.identifier}` is named but not called, so {effect}. Write `{name.identifier}()`.",
        fixes=fixes("Call it", wrap(analysis, name, "", "()"), safe=False),
        subjects=(kernel, shared_memory_of(kernel)),
    )


RULE = Rule("uncalled-function", "bug", _check)
