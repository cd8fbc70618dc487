"""A PyTorch extension puts work on the default stream.

PyTorch queues its own work, and reuses freed memory, in the order of the current stream. Its side streams do
not wait for the default one, nor it for them. So under `torch.cuda.stream` the kernel races with the
operations around it, and a CUDA graph does not capture it.

It is a note, since many callers never leave the default stream, and a warning in a function that asks for the
current stream and then does not use it. A function that waits for the device on both sides is left alone.

## Example

```cuda
#include <torch/extension.h>

__global__ void count(int *total) { atomicAdd(total, 1); }

torch::Tensor threads(torch::Tensor like)
{
    auto total = torch::zeros({1}, like.options().dtype(torch::kInt));
    count<<<4, 256>>>(total.data_ptr<int>());
    return total;
}
```

## Instead

```cuda
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>

__global__ void count(int *total) { atomicAdd(total, 1); }

torch::Tensor threads(torch::Tensor like)
{
    auto total = torch::zeros({1}, like.options().dtype(torch::kInt));
    count<<<4, 256, 0, at::cuda::getCurrentCUDAStream()>>>(total.data_ptr<int>());
    return total;
}
```

## Fix

Gives the function's launches, copies and fills the current stream. Unsafe, since other code may wait for them
on the default stream.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.finding import Related
from warplens_rules.checks.fixing.edits import Edits, add_include, fixes, replace, wrap
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.torch.extension import is_extension
from warplens_rules.checks.tree import Tree, called_name, trees_in_file
from warplens_rules.model import ir

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_CURRENT = "at::cuda::getCurrentCUDAStream()"
# Where the stream stands among the arguments. None of these waits for its work.
_STREAM_AT = {"cudaMemset": 3, "cudaMemsetAsync": 3, "cudaMemcpyAsync": 4}
_DEFAULTS = ("0", "NULL", "nullptr", "cudaStreamDefault", "cudaStreamLegacy")
_WAITS = ("cudaDeviceSynchronize", "cudaThreadSynchronize", "cudaStreamSynchronize", "synchronize")


def _check(analysis: Analysis) -> Iterator[Problem]:
    if not is_extension(analysis):
        return
    for tree in trees_in_file(analysis, _may_queue):
        calls = tree.all(ir.Call)
        queued: list[ir.Call | ir.KernelCall] = [*tree.all(ir.KernelCall)]
        queued += [each for each in calls if called_name(each) in _STREAM_AT]
        waits = [each.at.start for each in calls if called_name(each) in _WAITS]
        strays = [
            each
            for each in queued
            if _is_on_default(tree, each) and not (waits and waits[0] < each.at.start < waits[-1])
        ]
        if not strays:
            continue
        asks = any(called_name(each) == "getCurrentCUDAStream" for each in calls)
        though = f", though `{tree.function.name}` asks for the current one" if asks else ""
        include = add_include(analysis, "ATen/cuda/CUDAContext.h", "c10/cuda/CUDAStream.h")
        edits = (_on_current(analysis, each) for each in strays)
        yield Problem(
            "warning" if asks and isinstance(strays[0], ir.KernelCall) else "information",
            analysis.span(strays[0].callee),
            f"`{called_name(strays[0])}` runs on the default stream{though}. Under `torch.cuda.stream` it "
            "races with PyTorch's own work on its tensors, and a CUDA graph does not capture it. Pass "
            f"`{_CURRENT}`.",
            tuple(Related(analysis.span(each.callee), "so does this") for each in strays[1:]),
            fixes("Use PyTorch's current stream", *edits, include, safe=False),
        )


def _may_queue(function: ir.Function) -> bool:
    return not function.runs_on_device and ("<<" in function.text or "cudaMem" in function.text)


def _given(work: ir.Call | ir.KernelCall) -> tuple[tuple[ir.Expr, ...], int]:
    if isinstance(work, ir.KernelCall):
        return work.configuration, 3
    return work.arguments, _STREAM_AT[called_name(work)]


def _is_on_default(tree: Tree, work: ir.Call | ir.KernelCall) -> bool:
    given, position = _given(work)
    if len(given) <= position:
        # One name in place of a launch's values is a macro that is out of sight.
        return len(given) > 1 and not any(isinstance(each, ir.Expansion) for each in given)
    return (tree.only_value(given[position]) or given[position]).text in _DEFAULTS


def _on_current(analysis: Analysis, work: ir.Call | ir.KernelCall) -> Edits:
    given, position = _given(work)
    if len(given) > position:
        return replace(analysis, given[position], _CURRENT)
    last = wrap(analysis, _with_parentheses(given[-1]), "", ", 0" * (position - len(given)) + f", {_CURRENT}")
    renamed = wrap(analysis, work.callee, "", "Async") if called_name(work) == "cudaMemset" else ()
    return None if last is None or renamed is None else (*renamed, *last)


def _with_parentheses(argument: ir.Expr) -> ir.Place:
    chunk, start, end = argument.at
    while (before := chunk.text[:start].rstrip())[-1] == "(" and (after := chunk.text[end:].lstrip())[
        0
    ] == ")":
        start, end = len(before) - 1, len(chunk.text) - len(after) + 1
    return ir.Place(chunk, start, end)


RULE = Rule("default-stream", "bug", _check)
