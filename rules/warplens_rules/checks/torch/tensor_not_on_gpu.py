"""A kernel gets a tensor from Python that is not known to be on the GPU.

`data_ptr` gives a host address for a tensor on the CPU. The kernel then faults, and the process can't use
CUDA again. Any look at the tensor's device counts as a test, also in a caller in another file.

The rule is quiet for a function that a dispatcher calls, and while `device-guard` reports the function. A
tensor that the source itself makes on the CPU is a matter for `memory-space`.

## Example

```cuda
#include <torch/extension.h>
#include <c10/cuda/CUDAGuard.h>

__global__ void add_first(float *x, const float *bias) { x[0] += bias[0]; }

void add(torch::Tensor x, torch::Tensor bias)
{
    const c10::cuda::CUDAGuard guard(x.device());
    add_first<<<1, 1>>>(x.data_ptr<float>(), bias.data_ptr<float>());
}
```

## Instead

```cuda
#include <torch/extension.h>
#include <c10/cuda/CUDAGuard.h>

__global__ void add_first(float *x, const float *bias) { x[0] += bias[0]; }

void add(torch::Tensor x, torch::Tensor bias)
{
    TORCH_CHECK(bias.device() == x.device(), "bias must be on the device of x");
    const c10::cuda::CUDAGuard guard(x.device());
    add_first<<<1, 1>>>(x.data_ptr<float>(), bias.data_ptr<float>());
}
```

## Fix

Adds a check of `is_cuda()`. Unsafe, since a kernel can also reach a pinned tensor.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.torch.callers import callers_of
from warplens_rules.checks.torch.device_guard import unguarded
from warplens_rules.checks.torch.extension import listed
from warplens_rules.checks.torch.handed import add_checks, doubts
from warplens_rules.library.host.torch import Tensor, Trait

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_TESTS = frozenset(
    ("is_cuda", "is_cpu", "is_pinned", "device", "device_of", "get_device", "type", "cuda", "to")
)


def _blamed(tensor: Tensor) -> str | None:
    origin = tensor.device.origin
    is_open = isinstance(origin, Trait) and not origin.examined
    return origin.name.removesuffix(".device()") if is_open else None


def _check(analysis: Analysis) -> Iterator[Problem]:
    for doubt in doubts(analysis, _blamed, _TESTS):
        is_explained = not unguarded(analysis).keys().isdisjoint((doubt.function, doubt.root))
        if is_explained or doubt.root.scope[:1] == ("at",) or callers_of(analysis).is_registered(doubt.root):
            continue
        names = [*dict.fromkeys(each.name for each in doubt.tensors.values())]
        yield Problem(
            "information",
            analysis.span(getattr(doubt.launch, "callee", doubt.launch)),
            f"{listed(names)} {'are' if names[1:] else 'is'} not known to be on the GPU. For a tensor on "
            "the CPU the kernel faults, and the process can't use CUDA again. Check `is_cuda()` first.",
            fixes=add_checks(analysis, doubt, "is_cuda", "on the GPU"),
        )


RULE = Rule("tensor-not-on-gpu", "robustness", _check, only_advises=True)
