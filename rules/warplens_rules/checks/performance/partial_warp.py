"""A block's size is no multiple of 32, so its last warp runs with idle lanes.

A GPU schedules whole warps of 32 threads, and warps never span blocks. A block of 100 threads takes four
warps, of which the last works with 4 lanes. The rule reports sizes that follow from the source. It is a hint
where the grid is one block, and silent for `<<<1, 1>>>`.

## Example

```cuda
__global__ void clear(float *values, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] = 0.0f;
}

void clear_all(float *values, int n) { clear<<<(n + 99) / 100, 100>>>(values, n); }
```

## Instead

```cuda
__global__ void clear(float *values, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] = 0.0f;
}

void clear_all(float *values, int n) { clear<<<(n + 127) / 128, 128>>>(values, n); }
```
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING

from warplens_rules.checks.indexing.configuration import shape_text
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.model import ir
from warplens_rules.model.architectures import architecture

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_WARP_SIZE = 32


def _check(analysis: Analysis) -> Iterator[Problem]:
    most_threads = architecture(analysis.options.arch).max_threads_per_block
    for launch in analysis.launches():
        node, block = launch.node, launch.block
        if node is None or block is None or not launch.block_is_fixed:
            continue
        threads = prod(block)
        lone_block = launch.grid_is_fixed and launch.grid == (1, 1, 1)
        if threads % _WARP_SIZE == 0 or not 0 < threads <= most_threads or (lone_block and threads == 1):
            continue
        idle = -threads % _WARP_SIZE
        size = shape_text(block) + (f" = {threads}" if block[0] != threads else "")
        written = node.configuration[1:2] if isinstance(node, ir.KernelCall) else ()
        yield Problem(
            "hint" if lone_block else "information",
            analysis.span(written[0] if written else node),
            f"Blocks of {size} thread{'s' * (threads > 1)} leave {idle} of {threads + idle} lanes idle, "
            f"as warps have {_WARP_SIZE}. The next size that fills them is {threads + idle}.",
        )


RULE = Rule("partial-warp", "performance", _check)
