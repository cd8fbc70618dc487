"""A kernel gets a plain pointer into a tensor that is not known to be contiguous.

`data_ptr` ignores strides. For a slice, a transposed view or a tensor in channels-last order, the kernel then
works on other elements than the caller means, with no error. `empty_like` and its kin keep the strides of
their model, so such an output is in doubt too.

The rule is quiet where the code calls `contiguous`, asks `is_contiguous` or reads a stride, and where the
kernel gets an accessor. A test in a caller counts, in any file of the project.

## Example

```cuda
#include <torch/extension.h>

__global__ void twice(float *x, int64_t n)
{
    for (int64_t i = threadIdx.x; i < n; i += blockDim.x) x[i] *= 2;
}

void twice_in_place(torch::Tensor x)
{
    twice<<<1, 256>>>(x.data_ptr<float>(), x.numel());
}
```

## Instead

```cuda
#include <torch/extension.h>

__global__ void twice(float *x, int64_t n)
{
    for (int64_t i = threadIdx.x; i < n; i += blockDim.x) x[i] *= 2;
}

void twice_in_place(torch::Tensor x)
{
    TORCH_CHECK(x.is_contiguous(), "x must be contiguous");
    twice<<<1, 256>>>(x.data_ptr<float>(), x.numel());
}
```

## Fix

Adds the check. Unsafe, since it also refuses layouts that the kernel happens to handle. For a tensor that is
only read, `x = x.contiguous()` is kinder to callers.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.torch.extension import listed
from warplens_rules.checks.torch.handed import add_checks, doubts
from warplens_rules.library.host.torch import Tensor

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_TESTS = frozenset(("is_contiguous", "contiguous", "stride", "strides", "is_non_overlapping_and_dense"))


def _blamed(tensor: Tensor) -> str | None:
    layout = tensor.layout
    return layout.name if layout and not layout.examined and tensor.pointer_taken else None


def _check(analysis: Analysis) -> Iterator[Problem]:
    for doubt in doubts(analysis, _blamed, _TESTS):
        own = [name for name, parameter in doubt.tensors.items() if name == parameter.name]
        name, parameter = next(iter(doubt.tensors.items()))
        cause = (
            f"{listed(own)} {'are' if own[1:] else 'is'} not known to be contiguous"
            if own
            else f"`{name}` has the strides of `{parameter.name}`, which is not known to be contiguous"
        )
        yield Problem(
            "information",
            analysis.span(getattr(doubt.launch, "callee", doubt.launch)),
            f"{cause}, and the kernel gets no strides. For a slice or a transposed view it works on the "
            "wrong elements. Check `is_contiguous()`, or use the result of `contiguous()` throughout.",
            fixes=add_checks(analysis, doubt, "is_contiguous", "contiguous"),
            subjects=(doubt.function, doubt.root),
        )


RULE = Rule(
    "tensor-not-contiguous", "robustness", _check, consequence_of=("dropped-contiguous",), only_advises=True
)
