"""The result of `contiguous()` is not the tensor that the code goes on with.

`contiguous()` changes nothing: where the tensor is strided, it gives a copy. The mistakes below therefore
pass every test on contiguous tensors.

- The result is thrown away, or the pointer is then taken from the original.
- A pointer into the copy is kept, but the copy is freed at the end of the statement. That is a warning where
  the function makes another tensor before it uses the pointer, as that one may get the same memory, and else
  a note.

A tensor that the function has made itself, or has tested with `is_contiguous`, is left alone.

## Example

```cuda
#include <torch/extension.h>

__global__ void copy_first(const float *x, float *y) { y[0] = x[0]; }

torch::Tensor first(torch::Tensor x)
{
    x.contiguous();
    auto y = torch::empty({1}, x.options());
    copy_first<<<1, 1>>>(x.data_ptr<float>(), y.data_ptr<float>());
    return y;
}
```

## Instead

```cuda
#include <torch/extension.h>

__global__ void copy_first(const float *x, float *y) { y[0] = x[0]; }

torch::Tensor first(torch::Tensor x)
{
    x = x.contiguous();
    auto y = torch::empty({1}, x.options());
    copy_first<<<1, 1>>>(x.data_ptr<float>(), y.data_ptr<float>());
    return y;
}
```

## Fix

Assigns the result, takes the pointer from the copy, or keeps the copy in a variable. All are unsafe, since
what a kernel writes to the copy does not reach the caller's tensor.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.finding import Fix, Related, Severity
from warplens_rules.checks.fixing.edits import fixes, insert_before, quoted, replace, wrap
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.torch.extension import (
    ACCESSORS,
    POINTERS,
    host_trees,
    method_on,
    methods_called,
    receiver,
)
from warplens_rules.checks.tree import Tree, called_name
from warplens_rules.model import ir

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_CONTIGUOUS = frozenset(("contiguous",))
_FACTORIES = frozenset(
    ("empty", "zeros", "ones", "full", "new_empty", "new_zeros", "arange", "rand", "randn")
)
_ALLOCATES = _FACTORIES | _CONTIGUOUS | {"clone", "empty_like", "zeros_like", "ones_like", "full_like"}


def _check(analysis: Analysis) -> Iterator[Problem]:
    for tree in host_trees(analysis, _CONTIGUOUS):
        problems = [
            problem
            for call in tree.all(ir.Call)
            if (source := receiver(call, _CONTIGUOUS)) and not _is_contiguous(tree, source)
            for kind in (_unused, _outlived, _passed_over)
            if (problem := kind(analysis, tree, call, source))
        ]
        yield from sorted(problems, key=lambda each: each.severity != "warning")[:1]


def _is_contiguous(tree: Tree, tensor: ir.Expr) -> bool:
    made = tree.only_value(tensor)
    if isinstance(made, ir.Call) and called_name(made) in _FACTORIES | _CONTIGUOUS:
        return True
    variable = tree.variable(tensor)
    return variable is not None and "is_contiguous" in methods_called(tree, variable)


def _problem(
    analysis: Analysis,
    tree: Tree,
    node: ir.Node,
    message: str,
    mended: tuple[Fix, ...],
    severity: Severity = "warning",
    more: tuple[Related, ...] = (),
) -> Problem:
    return Problem(severity, analysis.span(node), message, more, mended, (tree.function,))


def _unused(analysis: Analysis, tree: Tree, call: ir.Call, source: ir.Expr) -> Problem | None:
    if not isinstance(tree.parent[call], ir.Evaluate):
        return None
    variable = tree.variable(source)
    is_own = variable is not None and isinstance(variable.type, ir.NamedType) and not variable.type.const
    edits = wrap(analysis, call, f"{source.text} = ", "") if is_own else None
    message = (
        f"The result of `contiguous()` is thrown away, and {quoted(analysis, source)} keeps its strides. "
        "Use the result in its place."
    )
    return _problem(analysis, tree, call, message, fixes("Assign the result", edits, safe=False))


def _holder(tree: Tree, value: ir.Node) -> tuple[ir.Variable, ir.Node] | None:
    """The variable that keeps a value, and the declaration or assignment."""
    user = tree.parent[value]
    while isinstance(user, ir.Cast) or (isinstance(user, ir.Conditional) and user.condition is not value):
        value, user = user, tree.parent[user]
    if isinstance(user, ir.Variable):
        return user, user
    variable = tree.variable(user.target) if isinstance(user, ir.Assign) and user.value is value else None
    return (variable, user) if variable else None


def _outlived(analysis: Analysis, tree: Tree, call: ir.Call, source: ir.Expr) -> Problem | None:
    taken = method_on(tree, call)
    held = _holder(tree, taken) if taken and receiver(taken, POINTERS | ACCESSORS) else None
    uses = [each for each in tree.uses(held[0]) if each.at.start > held[1].at.end] if held else []
    if not held or not uses:
        return None
    between = range(held[1].at.end, uses[-1].at.start)
    later = next((x for x in tree.all(ir.Call) if x.at.start in between and _allocates(tree, x)), None)
    risk = f"The tensor made on {analysis.where(later)} may" if later else "The next tensor that is made may"
    message = (
        f"Where {quoted(analysis, source)} is strided, `{held[0].name}` points into a copy that is freed at "
        f"the end of this statement. {risk} get the same memory. Keep the copy in a variable."
    )
    mended = _keep_copy(analysis, tree, call, source)
    return _problem(analysis, tree, call, message, mended, "warning" if later else "information")


def _allocates(tree: Tree, call: ir.Call) -> bool:
    source = receiver(call, _CONTIGUOUS)
    is_query = called_name(call) == "empty" and not call.arguments
    return called_name(call) in _ALLOCATES and not is_query and not (source and _is_contiguous(tree, source))


def _keep_copy(analysis: Analysis, tree: Tree, call: ir.Call, source: ir.Expr) -> tuple[Fix, ...]:
    name, statement = f"{source.text}_contiguous", tree.parent.get(tree.enclosing(call, ir.Variable) or call)
    is_plain = isinstance(statement, ir.Declare) and not tree.enclosing(call, ir.Conditional)
    if not is_plain or not name.isidentifier() or name in tree.function.at.chunk.identifiers:
        return ()
    assert isinstance(statement, ir.Declare)
    declared = insert_before(analysis, tree.function, statement, f"const auto {name} = {call.text};")
    return fixes(f"Keep the copy in `{name}`", declared, replace(analysis, call, name), safe=False)


def _passed_over(analysis: Analysis, tree: Tree, call: ir.Call, source: ir.Expr) -> Problem | None:
    original, copy = tree.variable(source), tree.parent[call]
    if original is None or not isinstance(copy, ir.Variable):
        return None
    on_copy = [method_on(tree, use) for use in tree.uses(copy)]
    # A copy that is handed on, or whose data is taken, may have a purpose of its own.
    if any(each is None or receiver(each, POINTERS | ACCESSORS) for each in on_copy):
        return None
    uses = tree.uses(original)
    if methods_called(tree, original) & {"stride", "strides"} or any(
        getattr(tree.parent[each], "target", None) is each for each in uses
    ):
        return None
    taken = [x for x in uses if x.at.start > call.at.end and receiver(method_on(tree, x), POINTERS)]
    taken = [each for each in taken if each.at.start in tree.reach(copy)]
    if not taken:
        return None
    message = (
        f"The pointer is taken from `{original.name}`, which may be strided, and not from its contiguous "
        f"copy `{copy.name}`, whose data is never used."
    )
    mended = fixes(
        f"Take it from `{copy.name}`", *(replace(analysis, x, copy.name) for x in taken), safe=False
    )
    more = (Related(analysis.span(copy.name_at), "the copy is made here"),)
    return _problem(analysis, tree, taken[0], message, mended, more=more)


RULE = Rule("dropped-contiguous", "bug", _check)
