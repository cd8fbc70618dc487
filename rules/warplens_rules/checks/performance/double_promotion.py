"""A `double` literal that drags `float` arithmetic in device code into FP64.

In C++, `0.5` is a `double`, so `0.5 * x` converts `x` and multiplies in double precision. Most GPUs outside
the data centre do FP64 at 1/32 or 1/64 of their FP32 rate. `sqrt(x)` and `exp(x)` of a `float` stay in single
precision, and are not reported. Nor is an expression whose result is kept as a `double`.

The optimiser undoes the promotion when there is one operation and a `float` holds the literal exactly. That
case is only a hint.

## Example

```cuda
__global__ void blend(const float *a, const float *b, float *out)
{
    out[threadIdx.x] = 0.3 * a[threadIdx.x] + 0.7 * b[threadIdx.x];
}
```

## Instead

```cuda
__global__ void blend(const float *a, const float *b, float *out)
{
    out[threadIdx.x] = 0.3f * a[threadIdx.x] + 0.7f * b[threadIdx.x];
}
```

## Fix

Adds `f` to the expression's literals. It is unsafe, since the last digits of the result may change. With
`--use_fast_math` that holds even for a hint.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.fixing.edits import Edits, fixes, quoted, replace, wrap
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, called_name, has_device_code, trees_in_file, typer_of
from warplens_rules.library.dispatch import is_generic, is_pure
from warplens_rules.model import ir
from warplens_rules.model.types import DOUBLE, FLOAT, UNKNOWN, FloatType, IntType, Type
from warplens_rules.semantics.traits import DOUBLE_CONSTANTS
from warplens_rules.semantics.typer import Typer
from warplens_rules.values.arithmetic import COMPARISONS

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_ARITHMETIC = ("+", "-", "*", "/")
# Where a number has a point or an exponent, and no `f` at its end.
_DOUBLE_LITERAL = re.compile(r"(?:\d\.|\.\d|[\d.][eEpP][-+]?\d)[\d']*+(?![fFeE])")
_SMALLEST_FLOAT, _LARGEST_FLOAT = 1.2e-38, 3.4e38


def check(analysis: Analysis) -> Iterator[Problem]:
    for tree in trees_in_file(analysis, _may_promote):
        typer = typer_of(analysis, tree.function)
        literals = [each for each in (*tree.all(ir.Number), *tree.all(ir.Name)) if _is_double_literal(each)]
        roots = (_outermost(tree, each) for each in literals if tree.on_device(each))
        for root in dict.fromkeys(roots):
            if problem := _judge(analysis, tree, typer, root):
                yield problem


def _may_promote(function: ir.Function) -> bool:
    return has_device_code(function) and (
        _DOUBLE_LITERAL.search(function.text) is not None
        or not function.at.chunk.identifiers.isdisjoint(DOUBLE_CONSTANTS)
    )


def _is_double_literal(node: ir.Node) -> bool:
    if isinstance(node, ir.Name):
        return node.identifier in DOUBLE_CONSTANTS
    return isinstance(node, ir.Number) and node.type == "double"


def _operands(node: ir.Node) -> tuple[ir.Expr, ...]:
    """The operands through which a `double` spreads to the node's own type."""
    match node:
        case ir.Binary() if node.operator in _ARITHMETIC:
            return node.left, node.right
        case ir.Unary(operator="+" | "-"):
            return (node.operand,)
        case ir.Conditional():
            return node.then, node.otherwise
        case ir.Call(callee=ir.Name()) if is_generic(called_name(node)):
            return node.arguments
    return ()


def _outermost(tree: Tree, node: ir.Expr) -> ir.Expr:
    """The computation in `double` that the literal belongs to, with a comparison or `+=` that ends it."""
    parent = tree.parent[node]
    while isinstance(parent, ir.Expr) and node in _operands(parent):
        node, parent = parent, tree.parent[parent]
    if isinstance(parent, ir.Binary) and parent.operator in COMPARISONS:
        return parent
    return parent if isinstance(parent, ir.Assign) and parent.operator in _ARITHMETIC else node


def _judge(analysis: Analysis, tree: Tree, typer: Typer, root: ir.Expr) -> Problem | None:
    literals: list[ir.Expr] = []
    floats: list[ir.Expr] = []
    operations: list[ir.Expr] = []
    pending = [root]
    while pending:
        node = pending.pop()
        operands = _operands(node)
        if node is root and isinstance(node, ir.Binary | ir.Assign):
            operands = tuple(each for each in node.children() if isinstance(each, ir.Expr))
        elif _is_double_literal(node):
            literals.append(node)
        elif typer.of(node) is FLOAT:
            floats += [] if isinstance(node, ir.Number) else [node]
            continue
        elif isinstance(typer.of(node), IntType):
            continue
        elif not operands:
            # A real `double`, or what may be one.
            return None
        if operands and not isinstance(node, ir.Unary):
            operations.append(node)
        pending += operands[::-1]
    values = [each.value for each in literals if isinstance(each, ir.Number)]
    if (
        not floats
        or not literals
        or any(each and not _SMALLEST_FLOAT < each < _LARGEST_FLOAT for each in values)
    ):
        return None
    compares = isinstance(root, ir.Binary) and root.operator in COMPARISONS
    destination = FLOAT if compares or isinstance(root, ir.Assign) else _destination(tree, typer, root)
    if destination is DOUBLE or not isinstance(destination, FloatType | IntType):
        return None
    exact = len(values) == len(literals) and all(
        struct.unpack("f", struct.pack("f", each)) == (each,) for each in values
    )
    undone = (
        exact and len(operations) == 1 and not isinstance(operations[0], ir.Call) and destination is FLOAT
    )
    if undone and (compares or isinstance(operations[0], ir.Conditional)):
        return None
    literal = literals[0]
    promoted = quoted(analysis, floats[0], 40)
    cause = f"{quoted(analysis, literal)} is a `double`, so {promoted} is converted and this"
    cost = (
        "operation is in FP64 until the optimiser undoes that, which it can't once the expression grows"
        if undone
        else "expression runs in FP64, which most GPUs outside the data centre do 32 to 64 times slower"
    )
    single = f"{literal.text}f" if isinstance(literal, ir.Number) else f"float({literal.text})"
    edits = [_as_float(analysis, each) for each in literals]
    title = f"Use {single}" if len(literals) == 1 else "Use float literals"
    return Problem(
        "hint" if undone else "information",
        analysis.span(literal),
        f"{cause} {cost}. Write `{single}`.",
        fixes=fixes(title, *edits, safe=False),
    )


def _as_float(analysis: Analysis, literal: ir.Expr) -> Edits:
    if isinstance(literal, ir.Number):
        return replace(analysis, literal, f"{literal.text}f")
    return wrap(analysis, literal, "float(", ")")


def _destination(tree: Tree, typer: Typer, value: ir.Expr) -> Type:
    """The type that the value is converted to."""
    match parent := tree.parent[value]:
        case ir.Variable():
            return typer.resolve(parent.type)
        case ir.Assign() | ir.Cast():
            return typer.of(parent)
        case ir.Return():
            return typer.resolve(tree.owner(parent).result)
        case ir.Call() if value in parent.arguments:
            name, position = called_name(parent), parent.arguments.index(value)
            is_single = is_pure(name) and typer.of(parent) is FLOAT and not name.startswith("__double")
            if is_single or name.startswith(("make_float", "__float2")):
                return FLOAT
            taken = {typer.parameter_type(each, position) for each in typer.functions(parent.callee)}
            return taken.pop() if len(taken) == 1 else UNKNOWN
    return UNKNOWN


RULE = Rule("double-promotion", "performance", check)
