"""Some threads of a block wait at a barrier that others, still running, do not reach.

`__syncthreads()` under a condition that differs between threads is undefined: the block may hang, or go on
before its data is there. Threads that have left the kernel by `return` count as arrived.

## Example

```cuda
__global__ void shift(float *values, int n)
{
    __shared__ float staged[256];
    if (threadIdx.x < n) {
        staged[threadIdx.x] = values[threadIdx.x];
        __syncthreads();
    }
    values[threadIdx.x] = staged[0];
}

void shift_all(float *values) { shift<<<1, 256>>>(values, 100); }
```

## Instead

```cuda
__global__ void shift(float *values, int n)
{
    __shared__ float staged[256];
    if (threadIdx.x < n) staged[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = staged[0];
}

void shift_all(float *values) { shift<<<1, 256>>>(values, 100); }
```
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.concurrency.partings import partings_in
from warplens_rules.checks.evidence import Witness, function_of, once_each, related, witnesses
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import tree_of
from warplens_rules.judge.facts import DivergentBarrier
from warplens_rules.model import ir


def _check(analysis: Analysis) -> Iterator[Problem]:
    for witness in once_each(witnesses(analysis, DivergentBarrier)):
        other = witness.fault.other
        yield from witness.problem(
            "Give every thread the same number of rounds, and guard the work inside the loop."
            if _is_in_uneven_loop(witness)
            else "Move the barrier to where every thread of the block reaches it.",
            severity=None if other else "warning",
            more=related(analysis, other and other.node, "the other threads wait here"),
        )


def _is_in_uneven_loop(witness: Witness[DivergentBarrier]) -> bool:
    """Moved out of such a loop, the barrier would no longer order its rounds."""
    site = witness.fault.site
    return any(
        isinstance(outer, ir.Loop) and outer in partings_in(witness.run)
        for node in (*site.calls, site.node)
        if (function := function_of(witness.analysis, node))
        for outer in tree_of(function).ancestors(node)
    )


RULE = Rule("divergent-barrier", "bug", _check)
