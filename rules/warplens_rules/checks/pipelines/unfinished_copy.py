"""Shared memory is used while an asynchronous copy or a `wgmma` may still be at work on it.

A copy has not landed until its wait, and `__syncthreads()` does not wait for it. The finding says which is at
fault: there is no wait, the copy is in no committed group, the wait leaves too many groups pending, or it is
for another phase of the barrier. The rule also reports a result of `wgmma` that is stored before its wait.

## Example

```cuda
#include <cuda_pipeline.h>

__global__ void reverse(const float *in, float *out)
{
    __shared__ float staged[256];
    __pipeline_memcpy_async(&staged[threadIdx.x], &in[threadIdx.x], sizeof(float));
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    out[threadIdx.x] = staged[255 - threadIdx.x];
}

void reverse_all(const float *in, float *out) { reverse<<<1, 256>>>(in, out); }
```

## Instead

```cuda
#include <cuda_pipeline.h>

__global__ void reverse(const float *in, float *out)
{
    __shared__ float staged[256];
    __pipeline_memcpy_async(&staged[threadIdx.x], &in[threadIdx.x], sizeof(float));
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    out[threadIdx.x] = staged[255 - threadIdx.x];
}

void reverse_all(const float *in, float *out) { reverse<<<1, 256>>>(in, out); }
```

## Fix

Lowers the count of the wait. Unsafe, as the mistake may be in the stage that is read, or a missing commit.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, replace, wrap
from warplens_rules.checks.pipelines.misuses import misuses, problem
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.model import ir
from warplens_rules.values.transfers import TOO_EARLY, Breach

_ADVICE = {
    "no-wait": "Wait for it first: `__syncthreads()` does not.",
    "no-commit": "Commit it before the wait.",
    "wait-count": "Use a stage that has landed, let fewer groups stay pending, and commit a group "
    "in every round, even an empty one.",
    "wait-parity": "The parity has to flip each time that the barrier is used again.",
    "unseen-wait": "Let every thread wait, or put a barrier after the wait.",
    "unfinished-product": "Commit it, and wait for its group first.",
}
_ROLES = {"no-wait": "it starts here", "unfinished-product": "the product starts here"}


def _check(analysis: Analysis) -> Iterator[Problem]:
    kernels = set()
    for witness in misuses(analysis, TOO_EARLY):
        breach = witness.fault.breach
        if witness.launch.kernel not in kernels:
            kernels.add(witness.launch.kernel)
            mended = _lower_count(analysis, breach) if breach.kind == "wait-count" else ()
            yield from problem(witness, _ADVICE[breach.kind], _ROLES.get(breach.kind, "the wait"), mended)


def _count_of(wait: ir.Node | None) -> ir.Node | None:
    if isinstance(wait, ir.Asm):
        given: list[ir.Node] = [each.value for each in wait.inputs]
    elif isinstance(wait, ir.Call) and isinstance(wait.callee, ir.Name):
        given = list(wait.callee.parts[-1].arguments or wait.arguments)
    else:
        return None
    return given[0] if len(given) == 1 else None


def _lower_count(analysis: Analysis, breach: Breach) -> tuple[Fix, ...]:
    count, by = _count_of(breach.cause), breach.amount
    if count is None or not by or not analysis.has(count) or analysis.span(count).path != analysis.path:
        return ()
    if count.text.isdigit():
        edits = replace(analysis, count, str(int(count.text) - by))
    elif isinstance(count, ir.Binary) and count.operator == "-" and count.right.text.isdigit():
        edits = replace(analysis, count.right, str(int(count.right.text) + by))
    else:
        edits = wrap(analysis, count, "", f" - {by}") if count.text.isidentifier() else None
    return fixes("Let fewer groups stay pending", edits, safe=False)


RULE = Rule(
    "unfinished-copy", "bug", _check, consequence_of=("barrier-count", "asm-operand", "out-of-bounds")
)
