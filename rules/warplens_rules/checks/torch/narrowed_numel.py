"""The number of elements of a tensor is narrowed into an `int`.

`numel()` has 64 bits, and 2^31 halves take only 4 GB. Past that the count turns negative or small, and the
kernel skips elements or faults. The same goes for extents that are multiplied in an `int`.

The rule follows a count into variables, arguments, fields and casts. It leaves alone a single extent, a count
that is divided first, and a function that compares a count with a limit or takes a 32-bit accessor, which
checks it.

## Example

```cuda
#include <torch/extension.h>

__global__ void clear(float *x, int n)
{
    for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = 0;
}

void clear_all(torch::Tensor x)
{
    int n = x.numel();
    clear<<<1, 256>>>(x.data_ptr<float>(), n);
}
```

## Instead

```cuda
#include <torch/extension.h>

__global__ void clear(float *x, int64_t n)
{
    for (int64_t i = threadIdx.x; i < n; i += blockDim.x) x[i] = 0;
}

void clear_all(torch::Tensor x)
{
    int64_t n = x.numel();
    clear<<<1, 256>>>(x.data_ptr<float>(), n);
}
```

## Fix

Checks that the count fits, since a wider type would have to reach every index of the kernel. Unsafe, as it
refuses the large tensors.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import add_include, fixes, insert_before, quoted
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.torch.extension import host_trees, receiver
from warplens_rules.checks.tree import Tree, called_name, typer_of
from warplens_rules.model import ir
from warplens_rules.model.types import UNKNOWN, IntType, Type
from warplens_rules.semantics.typer import Typer

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_COUNT, _EXTENT = frozenset(("numel",)), frozenset(("size",))
_CHECKS_WIDTH = re.compile(
    r"canUse32BitIndexMath|can_use_32bit_indexing|packed_accessor32|numeric_limits\s*<\s*(?:unsigned|u?int(?:32_t)?)\b"
    r"|\bU?INT(?:32)?_MAX\b|<<\s*3[012]\b"
)
_ORDERS = ("<", "<=", ">", ">=")
_LEAST_LIMIT = 64
_MOST_STEPS = 4


def _check(analysis: Analysis) -> Iterator[Problem]:
    for tree in host_trees(analysis, _COUNT | _EXTENT):
        if _CHECKS_WIDTH.search(tree.function.text):
            continue
        typer = typer_of(analysis, tree.function)
        problem = next(_counts(analysis, typer, tree), None) or next(_products(analysis, typer, tree), None)
        if problem:
            yield problem


def _is_narrow(type_: Type) -> bool:
    return isinstance(type_, IntType) and type_.size == 4 and type_.enum is None


def _counts(analysis: Analysis, typer: Typer, tree: Tree) -> Iterator[Problem]:
    counts = [(call, tensor) for call in tree.all(ir.Call) if (tensor := receiver(call, _COUNT))]
    limited = {tensor.text for call, tensor in counts if _is_limited(typer, tree, call)}
    for call, tensor in counts:
        if tensor.text not in limited and (found := _narrowing(typer, tree, call, _MOST_STEPS)):
            node, target = found
            yield Problem(
                "information",
                analysis.span(node),
                f"{quoted(analysis, call)} is narrowed into {target}, which has 32 bits, and wraps for the "
                "largest tensors. Use `int64_t` for the count and the indices, or check that it fits.",
                fixes=_add_check(analysis, tree, call),
            )


def _is_limited(typer: Typer, tree: Tree, value: ir.Node) -> bool:
    """Whether the value, or a variable that it starts, is compared with a constant that may be a limit."""
    user = tree.parent[value]
    if isinstance(user, ir.Variable):
        return any(_is_limited(typer, tree, each) for each in tree.uses(user) if each.at.start >= user.at.end)
    if not isinstance(user, ir.Binary) or user.operator not in (*_ORDERS, "=="):
        return False
    limit = typer.value(user.right if user.left is value else user.left)
    return limit is not None and limit >= (1 if user.operator == "==" else _LEAST_LIMIT)


def _narrowing(typer: Typer, tree: Tree, value: ir.Node, steps: int) -> tuple[ir.Node, str] | None:
    """Where a count, or what is at least as large, loses its upper bits, and what receives it."""
    user = tree.parent[value]
    match user:
        case ir.Binary(operator="*" | "+"):
            return _narrowing(typer, tree, user, steps)
        case ir.Cast():
            return (user, f"`{user.type.text}`") if _is_narrow(typer.resolve(user.type)) else None
        case ir.Variable() if _is_narrow(typer.resolve(user.type)):
            return value, f"`{user.name}`"
        case ir.Variable() if steps:
            uses = (each for each in tree.uses(user) if tree.only_value(each) is value)
            return next(filter(None, (_narrowing(typer, tree, each, steps - 1) for each in uses)), None)
        case ir.Assign(operator="") if user.value is value and _is_narrow(_target_type(typer, user.target)):
            return value, f"`{' '.join(user.target.text.split())}`"
        case ir.Call() | ir.KernelCall() if value in user.arguments and isinstance(value, ir.Expr):
            position, callees = user.arguments.index(value), typer.functions(user.callee)
            if callees and all(_is_narrow(typer.parameter_type(each, position)) for each in callees):
                name = callees[-1].parameters[position].name
                return (
                    value,
                    f"{f'the parameter `{name}`' if name else 'a parameter'} of `{called_name(user)}`",
                )
    return None


def _target_type(typer: Typer, target: ir.Expr) -> Type:
    """A field of a class template may have a fixed type though the instance is not known."""
    found = typer.of(target)
    access = target.base if isinstance(target, ir.Index) else target
    if found is not UNKNOWN or not isinstance(access, ir.Member):
        return found
    for holder in (each for each in typer.meanings(access.base) if isinstance(each, ir.Variable)):
        written = holder.type.target if isinstance(holder.type, ir.ReferenceTo) else holder.type
        members = (x for struct in typer.meanings(written) for x in getattr(struct, "members", ()))
        for field in (
            x for x in members if isinstance(x, ir.Variable) and x.name == access.member.identifier
        ):
            element = field.type.element if isinstance(field.type, ir.ArrayOf) else field.type
            return typer.world.built_in_types.get(element.text, UNKNOWN)
    return UNKNOWN


def _products(analysis: Analysis, typer: Typer, tree: Tree) -> Iterator[Problem]:
    for product in tree.all(ir.Binary):
        if product.operator != "*" or tree.on_device(product):
            continue
        factors = [tree.only_value(each) for each in (product.left, product.right)]
        is_of_extents = all(receiver(each, _EXTENT) and getattr(each, "arguments", ()) for each in factors)
        if is_of_extents and _is_narrow(typer.of(product)) and _is_widened(typer, tree, product):
            yield Problem(
                "information",
                analysis.span(product),
                f"{quoted(analysis, product)} multiplies a tensor's extents in 32 bits, and wraps from 2^31 "
                "elements on, though the result goes into 64 bits. Keep the extents in `int64_t`.",
            )


def _is_widened(typer: Typer, tree: Tree, value: ir.Node) -> bool:
    """Whether it ends in a shape or a wide variable, by which the code means to admit large counts."""
    user = tree.parent[value]
    if isinstance(user, ir.Binary) and user.operator == "*":
        return _is_widened(typer, tree, user)
    if isinstance(user, ir.Braces):
        call = tree.parent[user]
        return isinstance(call, ir.Call) and called_name(call) in (
            "empty",
            "zeros",
            "ones",
            "full",
            "new_empty",
        )
    wanted = typer.resolve(user.type) if isinstance(user, ir.Variable) else UNKNOWN
    return isinstance(wanted, IntType) and wanted.size == 8


def _add_check(analysis: Analysis, tree: Tree, count: ir.Call) -> tuple[Fix, ...]:
    statement = next(x for x in tree.ancestors(count) if isinstance(x, ir.Statement))
    if not isinstance(statement, (ir.Declare, ir.Evaluate)) or tree.enclosing(count, ir.Conditional):
        return ()
    line = f'TORCH_CHECK({count.text} <= INT_MAX, "too many elements");'
    edits = insert_before(analysis, tree.function, statement, line)
    return fixes("Check that the count fits", edits, add_include(analysis, "climits", "limits.h"), safe=False)


RULE = Rule("narrowed-numel", "robustness", _check, only_advises=True)
