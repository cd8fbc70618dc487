"""A bulk copy or a `wgmma` reads what a plain store wrote, with no proxy fence between them.

These read shared memory through the async proxy, for which a barrier is not enough: they may get the old
bytes. Each thread that stores calls `fence.proxy.async` before the barrier. A fence after the barrier is
accepted too.

## Example

```cuda
__global__ void count_up(int *out)
{
    __shared__ alignas(16) int staged[256];
    staged[threadIdx.x] = threadIdx.x;
    __syncthreads();
    if (threadIdx.x == 0) {
        unsigned from = __cvta_generic_to_shared(staged);
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;" ::"l"(out), "r"(from));
        asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
    }
}

void count_all(int *out) { count_up<<<1, 256>>>(out); }
```

## Instead

```cuda
__global__ void count_up(int *out)
{
    __shared__ alignas(16) int staged[256];
    staged[threadIdx.x] = threadIdx.x;
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (threadIdx.x == 0) {
        unsigned from = __cvta_generic_to_shared(staged);
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;" ::"l"(out), "r"(from));
        asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
    }
}

void count_all(int *out) { count_up<<<1, 256>>>(out); }
```

## Fix

Adds the fence after the stores. It changes no correct run, but is marked unsafe because it needs `sm_90`.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import Witness
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, insert_after
from warplens_rules.checks.pipelines.misuses import misuses, problem, statement_of
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import contains
from warplens_rules.judge.facts import Misuse
from warplens_rules.model import ir

_FENCE = 'asm volatile("fence.proxy.async.shared::cta;" ::: "memory");'


def _check(analysis: Analysis) -> Iterator[Problem]:
    for witness in misuses(analysis, ("proxy-fence",)):
        advice = "Let each thread that stores call the fence before the barrier."
        yield from problem(witness, advice, "the store", _add_fence(witness))


def _add_fence(witness: Witness[Misuse]) -> tuple[Fix, ...]:
    """After the last statement that stores, of those beside the one that leads to the read."""
    analysis, site = witness.analysis, witness.fault.site
    found = statement_of(analysis, witness.fault.breach.cause)
    if found is None:
        return ()
    tree, store = found
    later = [*site.calls, site.node]
    for outer in tree.ancestors(store):
        if not isinstance(outer, ir.Statement) or any(
            each.at.chunk is outer.at.chunk and contains(outer, each) for each in later
        ):
            break
        if tree.function.body and outer is tree.function.body.block:
            break
        store = outer
    return fixes("Add `fence.proxy.async`", insert_after(analysis, tree.function, store, _FENCE), safe=False)


RULE = Rule("proxy-fence", "bug", _check)
