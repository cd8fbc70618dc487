"""The data of a tensor is taken as another type than the tensor holds.

`data_ptr<T>` and the accessors throw unless `T` is the tensor's element type. The rule knows that type from
the options that made the tensor, and from the checks and branches on the way. Inside a dispatch on a tensor's
type, a fixed `T` for that tensor throws for all the other types. That is only information where the dispatch
never uses `scalar_t`.

## Example

```cuda
#include <torch/extension.h>

__global__ void number(int *out) { out[threadIdx.x] = threadIdx.x; }

torch::Tensor numbers(torch::Tensor like)
{
    auto out = torch::empty({32}, like.options().dtype(torch::kLong));
    number<<<1, 32>>>(out.data_ptr<int>());
    return out;
}
```

## Instead

```cuda
#include <torch/extension.h>

__global__ void number(int64_t *out) { out[threadIdx.x] = threadIdx.x; }

torch::Tensor numbers(torch::Tensor like)
{
    auto out = torch::empty({32}, like.options().dtype(torch::kLong));
    number<<<1, 32>>>(out.data_ptr<int64_t>());
    return out;
}
```

## Fix

Names the tensor's own type, where the pointer is cast anyway. Unsafe, since the tensor's type may be what is
wrong.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING

from warplens_rules.checks.evidence import function_of
from warplens_rules.checks.finding import Severity
from warplens_rules.checks.fixing.edits import fixes, quoted, replace
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.torch.extension import uses_torch
from warplens_rules.checks.tree import Tree, called_name, tree_of, typer_of
from warplens_rules.library.host.torch import WrongElement
from warplens_rules.model import ir, types
from warplens_rules.syntax.text import words

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_SPELLINGS: dict[types.Type, str] = {
    types.HALF: "at::Half",
    types.BFLOAT16: "at::BFloat16",
    types.LONG: "int64_t",
    types.SIGNED_CHAR: "int8_t",
    types.UNSIGNED_CHAR: "uint8_t",
}


def _check(analysis: Analysis) -> Iterator[Problem]:
    reported: set[ir.Function] = set()
    for _, event in analysis.events(WrongElement) if uses_torch(analysis) else ():
        call = event.site.node
        function = function_of(analysis, call)
        if function is None or function in reported or not isinstance(call, ir.Call):
            continue
        tree, member = tree_of(function), getattr(call.callee, "member", None)
        written = member.arguments[0] if member and member.arguments else None
        # A template's argument, or the type that a dispatch is run with, may be a guess.
        if (
            not isinstance(written, ir.TypeExpr)
            or typer_of(analysis, function).resolve(written) is not event.asked
        ):
            continue
        if event.held is None and not _is_in_every_case(tree, call):
            continue
        reported.add(function)
        held = event.held and _SPELLINGS.get(event.held, event.held.name)
        cause = (
            f"`{event.name}` holds `{held}` here, so {quoted(analysis, call)} throws."
            if held
            else f"The dispatch admits several types for `{event.name}`, and {quoted(analysis, call)} "
            f"throws for all but `{written.text}`."
        )
        right = held or "scalar_t"
        edits = replace(analysis, written, right) if isinstance(tree.parent[call], ir.Cast) else None
        severity: Severity = "error" if held and not event.context else "warning"
        if not held and not _names_its_type(tree, call):
            severity = "information"
        yield Problem(
            severity,
            analysis.span(call),
            f"{cause} Ask for `{right}`, or convert the tensor.",
            fixes=fixes(f"Ask for `{right}`", edits, safe=False),
        )


def _is_in_every_case(tree: Tree, call: ir.Call) -> bool:
    """Whether it stands in the lambda of a dispatch, and under no condition there."""
    around = [*tree.ancestors(call)]
    inside = [
        *takewhile(
            lambda x: not (isinstance(x, ir.Call) and called_name(x).startswith("AT_DISPATCH")), around
        )
    ]
    return len(inside) < len(around) and not any(
        isinstance(x, (ir.If, ir.Conditional, ir.Switch)) for x in inside
    )


def _names_its_type(tree: Tree, call: ir.Call) -> bool:
    """A dispatch that makes no use of its type was written for one, which callers may well keep to."""
    dispatch = next(
        x for x in tree.ancestors(call) if isinstance(x, ir.Call) and called_name(x).startswith("AT_DISPATCH")
    )
    return "scalar_t" in words(dispatch.text)


RULE = Rule("tensor-element-type", "bug", _check)
