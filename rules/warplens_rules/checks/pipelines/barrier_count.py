"""An mbarrier or a named barrier counts other arrivals or bytes than it gets.

A phase of an mbarrier ends when it has had the arrivals that `mbarrier.init` set, and copies have brought the
bytes that `expect_tx` announced. With fewer of either the wait never ends. With more, it ends before the data
is there. This holds for `cuda::barrier` too. The count of `bar.sync` has to be whole warps of the block.

## Example

```cuda
#include <cuda/barrier>

__global__ void reverse(float *values)
{
    __shared__ float staged[256];
    __shared__ cuda::barrier<cuda::thread_scope_block> filled;
    if (threadIdx.x == 0) init(&filled, 128);
    __syncthreads();
    staged[threadIdx.x] = values[threadIdx.x];
    filled.arrive_and_wait();
    values[threadIdx.x] = staged[255 - threadIdx.x];
}

void reverse_all(float *values) { reverse<<<1, 256>>>(values); }
```

## Instead

```cuda
#include <cuda/barrier>

__global__ void reverse(float *values)
{
    __shared__ float staged[256];
    __shared__ cuda::barrier<cuda::thread_scope_block> filled;
    if (threadIdx.x == 0) init(&filled, blockDim.x);
    __syncthreads();
    staged[threadIdx.x] = values[threadIdx.x];
    filled.arrive_and_wait();
    values[threadIdx.x] = staged[255 - threadIdx.x];
}

void reverse_all(float *values) { reverse<<<1, 256>>>(values); }
```
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.pipelines.misuses import misuses, problem
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.values.transfers import MISCOUNTS

_ADVICE = {
    "arrivals": "Make the count that of the threads that arrive in each phase.",
    "bytes": "Announce just the bytes of all the copies that report to it in that phase.",
    "unset-barrier": "Let one thread initialise it, and put `__syncthreads()` after that.",
}


def _check(analysis: Analysis) -> Iterator[Problem]:
    for witness in misuses(analysis, MISCOUNTS):
        yield from problem(witness, _ADVICE[witness.fault.kind], "the count is set here")


RULE = Rule("barrier-count", "bug", _check, consequence_of=("tensor-map", "asm-operand"))
