"""Lanes of a warp exchange values through memory with nothing to order them.

This worked while the lanes of a warp ran in lockstep. Since sm_70 they don't, and `volatile` does not bring
that back. The rule is quiet for older targets. Where other warps take part, `data-race` reports it.

## Example

```cuda
__global__ void rotate(float *values)
{
    __shared__ volatile float staged[32];
    staged[threadIdx.x] = values[threadIdx.x];
    values[threadIdx.x] = staged[(threadIdx.x + 1) % 32];
}

void rotate_all(float *values) { rotate<<<1, 32>>>(values); }
```

## Instead

```cuda
__global__ void rotate(float *values)
{
    __shared__ volatile float staged[32];
    staged[threadIdx.x] = values[threadIdx.x];
    __syncwarp();
    values[threadIdx.x] = staged[(threadIdx.x + 1) % 32];
}

void rotate_all(float *values) { rotate<<<1, 32>>>(values); }
```

## Fix

Adds `__syncwarp()` between the two statements, where all lanes get there. It is unsafe, since the index may
be what is wrong. A statement that both reads and writes, such as `s[t] += s[t + 16]`, has to be split by hand
or become a shuffle.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.concurrency.barrier_places import WARP_BARRIER
from warplens_rules.checks.concurrency.ordering import leans_on_lockstep, real_races
from warplens_rules.checks.concurrency.remedies import remedy
from warplens_rules.checks.evidence import once_each, related
from warplens_rules.checks.rule import Problem, Rule

_INDEPENDENT_LANES = 70


def _check(analysis: Analysis) -> Iterator[Problem]:
    if analysis.architecture.number < _INDEPENDENT_LANES:
        return
    for witness in once_each(filter(leans_on_lockstep, real_races(analysis))):
        advice, mended = remedy(witness, WARP_BARRIER)
        yield from witness.problem(
            f"The lanes of a warp do not run in lockstep. {advice}",
            severity="warning",
            more=related(analysis, witness.fault.first.site.node, "the other access"),
            fixes=mended,
        )


RULE = Rule(
    "warp-synchronous",
    "bug",
    _check,
    consequence_of=(
        "data-race",
        "index-formula",
        "unused-dimension",
        "shared-size",
        "uncalled-function",
        "unfinished-copy",
        "barrier-count",
    ),
)
