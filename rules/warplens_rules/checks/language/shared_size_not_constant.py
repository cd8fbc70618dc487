"""An array in device code whose size is known only at run time.

The compiler lays out `__shared__` and local arrays, so their sizes must be constant expressions. `blockDim`,
`warpSize` and a kernel's parameters are not. Use a constant that the launch shares, a template parameter, or
an `extern __shared__` array whose bytes the launch passes as its third value.

## Example

```cuda
__global__ void reverse(float *values)
{
    __shared__ float staged[blockDim.x];
    staged[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

void run(float *values) { reverse<<<1, 256>>>(values); }
```

## Instead

```cuda
constexpr int threads = 256;

__global__ void reverse(float *values)
{
    __shared__ float staged[threads];
    staged[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = staged[threads - 1 - threadIdx.x];
}

void run(float *values) { reverse<<<1, threads>>>(values); }
```

## Fix

Writes the value that every launch in sight gives. It is offered only when they agree, and is unsafe: a
launch out of sight, or under another `#if`, may need more. For `warpSize` alone it is safe.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.evidence import function_of
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, quoted, replace
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import (
    Tree,
    called_name,
    contains,
    has_device_code,
    tree_of,
    trees_in_file,
    typer_of,
)
from warplens_rules.model import ir
from warplens_rules.model.types import IntType
from warplens_rules.semantics.typer import INDEX_VARIABLES, Typer

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis
    from warplens_rules.analysis.launch_view import LaunchView


def check(analysis: Analysis) -> Iterator[Problem]:
    for tree in trees_in_file(analysis, has_device_code):
        typer = typer_of(analysis, tree.function)
        for variable in tree.all(ir.Variable):
            if isinstance(variable.type, ir.ArrayOf) and isinstance(tree.parent[variable], ir.Declare):
                parts = [
                    part for length in _lengths(variable.type) for part in _run_time_parts(typer, length)
                ]
                if parts and tree.on_device(variable):
                    yield _problem(analysis, tree, variable, parts)


def _lengths(written: ir.TypeExpr) -> Iterator[ir.Expr]:
    while isinstance(written, ir.ArrayOf):
        if written.length:
            yield written.length
        written = written.element


def _run_time_parts(typer: Typer, expression: ir.Node) -> Iterator[ir.Expr]:
    """The operands that are certainly not constant. A call may be, whatever its arguments are."""
    match expression:
        case ir.Member(base=ir.Name() as base) if base.identifier in INDEX_VARIABLES:
            if not typer.meanings(base):
                yield expression
        case ir.Name():
            if _is_run_time_value(typer, expression):
                yield expression
        case ir.Index():
            found = typer.meanings(expression.base)
            if found and all(each in getattr(typer.context, "parameters", ()) for each in found):
                yield expression
        case ir.Cast():
            yield from _run_time_parts(typer, expression.operand)
        case ir.Call() if called_name(expression) in ("min", "max"):
            for argument in expression.arguments:
                yield from _run_time_parts(typer, argument)
        case ir.Binary() | ir.Unary() | ir.Conditional():
            for operand in expression.children():
                yield from _run_time_parts(typer, operand)


def _is_run_time_value(typer: Typer, name: ir.Name) -> bool:
    found = typer.meanings(name)
    if not found:
        return name.text == "warpSize" and "warpSize" not in typer.template_parameters
    variable = found[0]
    if len(found) > 1 or not isinstance(variable, ir.Variable) or "constexpr" in variable.specifiers:
        return False
    if not isinstance(typer.of(name), IntType) or not isinstance(variable.type, ir.NamedType):
        return False
    if not variable.type.const or variable in getattr(typer.context, "parameters", ()):
        return True
    initial = variable.initial if typer.is_local(variable) else None
    return initial is not None and not contains(initial, name) and any(_run_time_parts(typer, initial))


def _problem(analysis: Analysis, tree: Tree, variable: ir.Variable, parts: list[ir.Expr]) -> Problem:
    values = [_launched_value(analysis, tree, part) for part in parts]
    first = quoted(analysis, parts[0])
    cause = f"The size of `{variable.name}` must be a compile-time constant, and {first} is not."
    advice = "Use a constant or a template parameter"
    offered: tuple[Fix, ...] = ()
    if None not in values:
        advice = f"Use a constant ({first} is {values[0]} in every launch in sight)"
        edits = (replace(analysis, part, str(value)) for part, value in zip(parts, values, strict=True))
        safe = all(part.text == "warpSize" for part in parts)
        offered = fixes(f"Size {variable.name} with constants from the launch", *edits, safe=safe)
    if "__shared__" in variable.specifiers:
        advice += ", or declare it `extern __shared__` with no size and pass its bytes in the launch"
    return Problem("error", analysis.span(parts[0]), f"{cause} {advice}.", fixes=offered)


def _launched_value(analysis: Analysis, tree: Tree, part: ir.Expr) -> int | None:
    while initial := tree.only_value(part):
        part = initial
    if part.text == "warpSize":
        return 32
    launches = analysis.launches(tree.function) if tree.function.is_kernel else []
    values = {_value_in(analysis, tree, part, launch) for launch in launches}
    return values.pop() if len(values) == 1 else None


def _value_in(analysis: Analysis, tree: Tree, part: ir.Expr, launch: LaunchView) -> int | None:
    if isinstance(part, ir.Member) and part.member.identifier in ("x", "y", "z"):
        shapes = {
            "blockDim": launch.block if launch.block_is_fixed else None,
            "gridDim": launch.grid if launch.grid_is_fixed else None,
        }
        shape = shapes.get(part.base.text)
        return shape["xyz".index(part.member.identifier)] if shape else None
    variable, node = tree.variable(part), launch.node
    if variable not in tree.function.parameters or not isinstance(node, ir.KernelCall):
        return None
    position, caller = tree.function.parameters.index(variable), function_of(analysis, node)
    if caller is None or position >= len(node.arguments):
        return None
    # The launch's own value may be one that was sampled.
    argument = node.arguments[position]
    while initial := tree_of(caller).only_value(argument):
        argument = initial
    value = typer_of(analysis, caller).value(argument)
    return value if isinstance(value, int) and value > 0 else None


RULE = Rule("shared-size-not-constant", "bug", check)
