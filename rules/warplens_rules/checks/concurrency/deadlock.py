"""Threads wait for something that never comes, so the kernel hangs.

The finding says who waits for what: a lock whose holder has left, a flag that nobody sets, a count that is
never reached, or a barrier that a waiting thread can't get to. It comes from running a small launch with real
values, which `check` and the idle editor do, and a keystroke does not.

The rule is quiet where the wait may be ended from outside, by the host or from another stream, and where it
rests on data or on a launch that had to be made up. A lock that its holder never gives back is reported even
then. All blocks are taken to be running at once, which a GPU promises only for a cooperative launch.

## Example

```cuda
__device__ int lock;

__global__ void add(volatile float *total, const float *values)
{
    while (atomicCAS(&lock, 0, 1) != 0) {}
    __threadfence();
    if (values[blockIdx.x] < 0) return;
    *total = *total + values[blockIdx.x];
    __threadfence();
    atomicExch(&lock, 0);
}

void add_all(float *total, const float *values) { add<<<8, 1>>>(total, values); }
```

## Instead

```cuda
__device__ int lock;

__global__ void add(volatile float *total, const float *values)
{
    if (values[blockIdx.x] < 0) return;
    while (atomicCAS(&lock, 0, 1) != 0) {}
    __threadfence();
    *total = *total + values[blockIdx.x];
    __threadfence();
    atomicExch(&lock, 0);
}

void add_all(float *total, const float *values) { add<<<8, 1>>>(total, values); }
```
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.concurrency.ordering import order_witnesses
from warplens_rules.checks.evidence import once_each, related
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import Deadlock, Waiting
from warplens_rules.values.events import Site


def _check(analysis: Analysis) -> Iterator[Problem]:
    for witness in once_each(order_witnesses(analysis, Deadlock)):
        first, *_ = waits = witness.fault.waits
        at_exit = first.is_taken and first.way_out is not None
        site = Site(first.way_out, first.site.calls[:1]) if first.way_out and at_exit else first.site
        others = [
            x
            for each in waits
            if each.site != site
            for x in related(analysis, each.site.node, "threads wait here")
        ]
        stored = related(analysis, first.stored.site.node if first.stored else None, "the last store")
        yield from witness.problem(_advice(first), site=site, more=(*others, *stored))


def _advice(wait: Waiting) -> str:
    if wait.is_taken:
        return (
            "Give it back on every way out." if wait.has_ended else "Give it back before waiting for others."
        )
    if wait.memory is not None:
        return "Make sure that a thread which is not waiting stores the value that is awaited."
    return "Make what the threads wait for agree with what the others do."


RULE = Rule("deadlock", "bug", _check, consequence_of=("divergent-barrier", "launch-config", "warp-mask"))
