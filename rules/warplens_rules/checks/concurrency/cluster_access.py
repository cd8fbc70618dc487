"""A thread reaches into the shared memory of a block that may not be running, or that its cluster lacks.

The blocks of a cluster start and end at their own pace, and a block's shared memory exists only in between.
So the cluster has to meet before the first access to another block's memory, and again after the last. Races
between such accesses are reported by `data-race`. The size of a cluster is known from `__cluster_dims__`.

## Example

```cuda
#include <cooperative_groups.h>

__global__ void __cluster_dims__(2, 1, 1) trade(float *values)
{
    __shared__ float own;
    auto cluster = cooperative_groups::this_cluster();
    own = values[blockIdx.x];
    cluster.sync();
    values[blockIdx.x] = *cluster.map_shared_rank(&own, cluster.block_rank() ^ 1);
}

void trade_all(float *values) { trade<<<8, 1>>>(values); }
```

## Instead

```cuda
#include <cooperative_groups.h>

#if __CUDA_ARCH__ >= 900
__global__ void __cluster_dims__(2, 1, 1) trade(float *values)
{
    __shared__ float own;
    auto cluster = cooperative_groups::this_cluster();
    own = values[blockIdx.x];
    cluster.sync();
    values[blockIdx.x] = *cluster.map_shared_rank(&own, cluster.block_rank() ^ 1);
    cluster.sync();
}
#endif
```
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.concurrency.ordering import order_witnesses
from warplens_rules.checks.evidence import once_each
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import RemoteAccess

_ADVICE = {
    "unstarted": "Call the cluster's `sync()` before the first such access.",
    "ended": "Call the cluster's `sync()` after the last such access, before any block leaves.",
    "rank": "Ranks count the blocks of one cluster, not those of the grid.",
}


def _check(analysis: Analysis) -> Iterator[Problem]:
    for witness in once_each(order_witnesses(analysis, RemoteAccess)):
        yield from witness.problem(_ADVICE[witness.fault.kind])


RULE = Rule("cluster-access", "bug", _check, consequence_of=("data-race",))
