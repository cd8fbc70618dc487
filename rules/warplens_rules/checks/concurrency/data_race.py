"""Two threads access the same memory, one of them writes, and nothing orders them.

The result then depends on timing, so it is often right in a small test. The rule covers shared and global
memory, within a block and between blocks, across loop rounds and helper functions. Threads that all store the
same value are not a race, and no claim is made across a call that can't be followed. A race that depends on
loaded data is a warning if ordinary data leads to it: it holds whatever the data is, a byte or a scaled float
picks a bin, or the store is guarded by a threshold, as in `if (x[i] > 0) n[0]++`. One that needs an index
array to repeat, or windows to overlap, is left to `launch-assumption`.

A plain access races with an atomic one, unless it only looks before its own `atomicMin`, `atomicCAS` or the
like. A `volatile` flag that threads poll is no race, and a shuffle or a vote orders no store. A lock or a
flag orders threads where one stores it after its access and the other waits for it before its own. That takes
real values, so `check` and the idle editor run a small launch exactly; until then the kernel's analysis is
`partial`. Where only a fence or a scope is lacking, `memory-order` reports it.

## Example

```cuda
__global__ void reverse(float *values)
{
    __shared__ float staged[256];
    staged[threadIdx.x] = values[threadIdx.x];
    values[threadIdx.x] = staged[255 - threadIdx.x];
}

void reverse_all(float *values) { reverse<<<1, 256>>>(values); }
```

## Instead

```cuda
__global__ void reverse(float *values)
{
    __shared__ float staged[256];
    staged[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = staged[255 - threadIdx.x];
}

void reverse_all(float *values) { reverse<<<1, 256>>>(values); }
```

## Fix

Adds `__syncthreads()` between the accesses, or turns `+=` into `atomicAdd`. Both are unsafe, since the index
may be what is wrong. No barrier is offered for a race between blocks, at a place that some threads skip, for
an asynchronous copy that nothing waits for, or where the write replaces data that is still unread.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.race_reach import reach
from warplens_rules.checks.concurrency.barrier_places import BLOCK_BARRIER
from warplens_rules.checks.concurrency.ordering import (
    is_lost_update,
    leans_on_lockstep,
    nodes_of,
    real_races,
)
from warplens_rules.checks.concurrency.remedies import remedy
from warplens_rules.checks.evidence import Witness, node_in_file, related
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import tree_of
from warplens_rules.judge.facts import Race
from warplens_rules.model import ir

_MOST_PER_BUFFER = 4


def _stems_from_aliases(witness: Witness[Race]) -> bool:
    """`shared-size` reports two `extern` arrays, which start at one address."""
    variables = tree_of(witness.launch.kernel).all(ir.Variable)
    dynamic = [each for each in variables if {"extern", "__shared__"} <= each.specifiers]
    return len(dynamic) > 1 and witness.fault.memory.node in dynamic


def _check(analysis: Analysis) -> Iterator[Problem]:
    races = [
        w
        for w in real_races(analysis)
        if not leans_on_lockstep(w) and node_in_file(analysis, w.fault.site) and not _stems_from_aliases(w)
    ]
    races.sort(key=lambda w: (w.basis != "source", not is_lost_update(w.fault), -reach([w.fault])))
    blamed: set[ir.Node] = set()
    per_buffer: Counter[object] = Counter()
    per_barrier = set()
    for witness in races:
        race = witness.fault
        nodes = nodes_of(race)
        if nodes & blamed or per_buffer[witness.subject] >= _MOST_PER_BUFFER:
            blamed |= nodes
            continue
        blamed |= nodes
        per_buffer[witness.subject] += 1
        advice, mended = remedy(witness, BLOCK_BARRIER)
        # One missing barrier is one cause, however many arrays cross it.
        cause = (witness.launch.kernel.name, race.interval) if "__syncthreads" in advice else race
        if cause not in per_barrier:
            per_barrier.add(cause)
            passing = (
                f" It takes data that passes the test on {analysis.where(race.condition)}."
                if race.condition
                else ""
            )
            yield from witness.problem(
                advice,
                cause=witness.description + passing,
                severity="warning" if race.condition or race.offset is None else None,
                more=related(analysis, race.first.site.node, "the other access") if len(nodes) > 1 else (),
                fixes=mended,
            )


RULE = Rule(
    "data-race",
    "bug",
    _check,
    consequence_of=(
        "index-formula",
        "unused-dimension",
        "out-of-bounds",
        "uncalled-function",
        "unfinished-copy",
        "barrier-count",
    ),
)
