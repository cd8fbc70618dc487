"""Blocks draw tickets from a counter to find the last of them, but none gets the ticket that is asked for.

An atomic gives the old value, so the last of `n` blocks draws `n - 1`. And the counter keeps its value after
the launch: unless something sets it back, the next launch has no last block. The work that was left to that
block is then silently not done. With no second launch in sight, a counter that only its kernel can set back
is information. The rule runs a small launch with real values, which `check` and the idle editor do.

## Example

```cuda
__device__ unsigned tickets;

__global__ void count_rounds(int *rounds)
{
    if (atomicAdd(&tickets, 1) == gridDim.x - 1) *rounds += 1;
}

void count_twice(int *rounds)
{
    count_rounds<<<8, 1>>>(rounds);
    count_rounds<<<8, 1>>>(rounds);
}
```

## Instead

```cuda
__device__ unsigned tickets;

__global__ void count_rounds(int *rounds)
{
    if (atomicInc(&tickets, gridDim.x - 1) == gridDim.x - 1) *rounds += 1;
}

void count_twice(int *rounds)
{
    count_rounds<<<8, 1>>>(rounds);
    count_rounds<<<8, 1>>>(rounds);
}
```
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.concurrency.ordering import order_witnesses
from warplens_rules.checks.evidence import once_each, related
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import MissedTicket
from warplens_rules.judge.wording import name_of
from warplens_rules.values.taint import CHOSEN


def _check(analysis: Analysis) -> Iterator[Problem]:
    for witness in once_each(order_witnesses(analysis, MissedTicket)):
        fact = witness.fault
        counter, drawn = name_of(fact.memory), related(analysis, fact.drawn.node, "the ticket is drawn")
        if fact.left is None:
            yield from witness.problem(
                f"An atomic gives the old value: the last block gets {fact.highest}.",
                cause=f"The blocks get {fact.lowest} to {fact.highest} from {counter}, "
                f"so none gets {fact.wanted}.",
                severity="information" if fact.taint & CHOSEN else "warning",
                more=drawn,
            )
            continue
        following = f"the launch on {analysis.where(fact.again.node)}" if fact.again else "any further launch"
        yield from witness.problem(
            "Let the last block set it back, or draw with `atomicInc(&counter, gridDim.x - 1)`.",
            cause=f"The launch leaves {fact.left} in {counter}, so this test "
            f"fails to find the last block of {following}.",
            severity="warning" if fact.again else "information",
            more=(*drawn, *related(analysis, fact.again and fact.again.node, "launched again")),
        )


RULE = Rule("last-block", "bug", _check)
