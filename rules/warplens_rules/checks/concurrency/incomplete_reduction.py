"""A reduction that halves its stride leaves some slots out.

`for (s = blockDim.x / 2; s > 0; s /= 2)` reaches every slot only when the block size is a power of two. With
96 threads the strides are 48, 24, 12, 6, 3, 1, and slot 2 is never added in. A tree that starts too low, or
stops while more partial results are left than the code after it uses, loses slots too.

## Example

```cuda
__global__ void total(const float *in, float *out)
{
    __shared__ float sums[96];
    sums[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    for (int s = blockDim.x / 2; s > 0; s /= 2) {
        if (threadIdx.x < s) sums[threadIdx.x] += sums[threadIdx.x + s];
        __syncthreads();
    }
    if (threadIdx.x == 0) *out = sums[0];
}

void total_of(const float *in, float *out) { total<<<1, 96>>>(in, out); }
```

## Instead

```cuda
__global__ void total(const float *in, float *out)
{
    __shared__ float sums[96];
    sums[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    for (int s = 64; s > 0; s /= 2) {
        if (threadIdx.x < s && threadIdx.x + s < blockDim.x) sums[threadIdx.x] += sums[threadIdx.x + s];
        __syncthreads();
    }
    if (threadIdx.x == 0) *out = sums[0];
}

void total_of(const float *in, float *out) { total<<<1, 96>>>(in, out); }
```
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import once_each, witnesses
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import LeftOut
from warplens_rules.judge.wording import counted
from warplens_rules.modes.launch import taint_of
from warplens_rules.values.taint import SAMPLED


def _check(analysis: Analysis) -> Iterator[Problem]:
    found = witnesses(analysis, LeftOut)
    for witness in once_each(w for w in found if not (taint_of(w.launch.block) | w.taint) & SAMPLED):
        fault = witness.fault
        rounds = ", ".join(map(str, fault.strides))
        yield from witness.problem(
            _advice(fault),
            cause=(
                f"This tree folds {fault.slots} slots in rounds of {rounds} threads, "
                f"and leaves slot {fault.slot} of `{fault.memory.name}` out."
            ),
        )


def _advice(fault: LeftOut) -> str:
    if fault.used is not None:
        rest = "only one is" if fault.used == 1 else f"only {fault.used} are"
        return (
            f"It stops with {fault.strides[-1]} partial results, of which {rest} used. "
            f"Go on until the round of {counted(fault.used, 'thread')} has run."
        )
    half = 1 << (fault.slots - 1).bit_length() - 1
    if fault.slots != 2 * half:
        return f"Start from a stride of {half}, halve it down to 1, and skip slots from {fault.slots} on."
    return f"Start from a stride of {half}, and halve it in each round."


RULE = Rule("incomplete-reduction", "bug", _check)
