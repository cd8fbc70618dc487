"""The grid is rounded up, and the kernel indexes a tensor accessor with no guard.

An accessor does not test its indices. The threads of the last block that lie past the extent land in the next
row, which others write too, or outside the tensor. Tests on round sizes do not show it.

The rule needs no sizes, so it also covers an output that the caller has made. It is quiet where the host
checks a remainder. It reads the launch's formula, so `check --quick` leaves it out.

## Example

```cuda
#include <torch/extension.h>

__global__ void number(at::PackedTensorAccessor32<int, 1> out)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = i;
}

void number_all(torch::Tensor out, int n)
{
    number<<<(n + 255) / 256, 256>>>(out.packed_accessor32<int, 1>());
}
```

## Instead

```cuda
#include <torch/extension.h>

__global__ void number(at::PackedTensorAccessor32<int, 1> out)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < out.size(0)) out[i] = i;
}

void number_all(torch::Tensor out, int n)
{
    number<<<(n + 255) / 256, 256>>>(out.packed_accessor32<int, 1>());
}
```
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.evidence import related
from warplens_rules.checks.fixing.edits import quoted
from warplens_rules.checks.indexing.formulas import Access, indices_of
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import OutOfBounds
from warplens_rules.model import ir
from warplens_rules.modes.launch import Launch
from warplens_rules.semantics.runtime_structs import ACCESSOR
from warplens_rules.values.terms import Term, built_in
from warplens_rules.values.value import number

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_GROWING = ("sum", "cast")


def _check(analysis: Analysis) -> Iterator[Problem]:
    for kernel in analysis.kernels:
        launches = [
            each for each in analysis.launches_of(kernel) if each.sample == "round" and not each.forced
        ]
        yield from next(([x] for launch in launches for x in _problems(analysis, kernel, launch)), ())


def _problems(analysis: Analysis, kernel: ir.Function, launch: Launch) -> Iterator[Problem]:
    given = zip(kernel.parameters, launch.arguments, strict=False)
    tensors = {
        f"{parameter.name}.data()": value.data[0].memory
        for parameter, value in given
        if value.type.name.startswith(ACCESSOR) and value.data and 0 in value.data
    }
    for axis in _rounded_up(launch) if tensors else ():
        for access in indices_of(analysis.summary(launch)).accesses:
            buffer = tensors.get(access.memory.name)
            if not buffer or not _strays(access, axis) or access.node.at.chunk.path != analysis.path:
                continue
            # A tensor that the host has made itself may be padded.
            runs = (run for _, run in analysis.outcomes(kernel))
            if buffer.foreign or any(run.of(OutOfBounds) for run in runs):
                yield Problem(
                    "warning",
                    analysis.span(access.node),
                    f"The grid is rounded up in {axis}, and no guard stands before "
                    f"{quoted(analysis, access.node)}. The last threads go past the tensor's extent, into "
                    "the next row or outside it. Leave out the threads past `size()` of that axis.",
                    related(analysis, launch.site and launch.site.node, "launched here"),
                    subjects=(kernel,),
                )


def _rounded_up(launch: Launch) -> Iterator[str]:
    formulas = launch.formulas
    if formulas is None or any(part.op in ("%", "&") for each in formulas.conditions for part in each.parts):
        return
    for axis, blocks, threads in zip("xyz", formulas.grid, map(number, launch.block), strict=True):
        if blocks and threads and threads > 1 and _is_ceiling(blocks, threads):
            yield axis


def _bare(formula: Term) -> Term:
    return _bare(formula.operands[0]) if formula.op == "cast" else formula


def _is_ceiling(formula: Term, part: int) -> bool:
    """`(n + part - 1) / part` or `(n - 1) / part + 1`, also with a shift."""
    return any(
        rest.op in ("/", ">>")
        and (count := rest.operands[1].number) is not None
        and (count if rest.op == "/" else 1 << count) == part
        and any(inner == part - 1 - added * part for _, inner in _summands(rest.operands[0]))
        for rest, added in _summands(formula)
    )


def _summands(formula: Term) -> Iterator[tuple[Term, int]]:
    """The ways to read it as a term and a constant that was added last."""
    formula = _bare(formula)
    yield formula, 0
    if formula.op in ("+", "-"):
        left, right = formula.operands
        left, right = (right, left) if formula.op == "+" and left.number is not None else (left, right)
        if (step := right.number) is not None:
            yield from (
                (rest, added + (step if formula.op == "+" else -step)) for rest, added in _summands(left)
            )


def _strays(access: Access, axis: str) -> bool:
    """Whether its index grows with the thread's position on that axis, and nothing tests that position."""
    block, thread = built_in("blockIdx", axis), built_in("threadIdx", axis)
    holders = [each for each in access.index.parts if each.operands and block in each.parts]
    is_growing = thread in access.index.parts and holders and all(each.op in _GROWING for each in holders)
    return bool(is_growing) and not any(block in x.parts or "unknown" in x.kinds for x in access.guards)


RULE = Rule("unguarded-accessor", "bug", _check, consequence_of=("out-of-bounds",))
