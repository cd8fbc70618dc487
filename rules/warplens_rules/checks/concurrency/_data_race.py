"""Two threads access the same memory, one of them writes, and nothing orders them.

The result then depends on timing, so it is often right in a small test. The rule covers shared and global
memory, within a block and between blocks, across loop rounds and helper functions. Threads that all store the
same value are not a race, and no claim is made across a call that can't be followed. Loaded data is
unknown, so a race that depends on it is reported only as a warning, and only in these forms: it holds for
every index that the data could give, the store is guarded by a threshold, as in `if (x[i] > 0) n[0]++`, or
the threads whose data passes a test all use one variable that another thread is sure to write. A fence and
an atomic order blocks, but only for the stores that a barrier has put before the atomic. So does a
fence after a loop that polls a `volatile` flag.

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

Adds `__syncthreads()` between the accesses where all threads of the block get there, or turns `+=` into
`atomicAdd`. Both are safe.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks._edits import fixes, replace, source_text
from warplens_rules.checks._evidence import Witness, function_of, node_in_file, related
from warplens_rules.checks._finding import Fix
from warplens_rules.checks._rule import Problem, Rule
from warplens_rules.checks._tree import tree_of
from warplens_rules.checks.concurrency._ordering import (
    barrier_fix,
    is_volatile,
    leans_on_lockstep,
    real_races,
)
from warplens_rules.evaluate._facts import Race
from warplens_rules.model import _ir as ir
from warplens_rules.model._types import DOUBLE, FLOAT, INT, UNSIGNED, UNSIGNED_LONG_LONG

if TYPE_CHECKING:
    from warplens_rules.evaluate._analysis import Analysis

_MOST_PER_BUFFER = 4
_ATOMIC_TYPES = (INT, UNSIGNED, UNSIGNED_LONG_LONG, FLOAT, DOUBLE)


def _is_lost_update(race: Race) -> bool:
    return race.first.kind == race.second.kind == "update" and race.first.site.node is race.second.site.node


def _nodes(race: Race) -> set[ir.Node]:
    return {race.first.site.node, race.second.site.node}


def _stems_from_aliases(witness: Witness[Race]) -> bool:
    """`shared-size` reports two `extern` arrays, which start at one address."""
    variables = tree_of(witness.launch.kernel).all(ir.Variable)
    dynamic = [each for each in variables if {"extern", "__shared__"} <= each.specifiers]
    return len(dynamic) > 1 and witness.fault.memory.node in dynamic


def _check(analysis: Analysis) -> Iterator[Problem]:
    races = [
        w
        for w in real_races(analysis)
        if not leans_on_lockstep(analysis, w.fault)
        and node_in_file(analysis, w.fault.site)
        and not _stems_from_aliases(w)
    ]
    races.sort(key=lambda w: (w.basis != "source", not _is_lost_update(w.fault), w.fault.level != "block"))
    across_blocks = [_nodes(w.fault) for w in races if w.fault.level == "grid"]
    blamed: set[ir.Node] = set()
    per_buffer: Counter[object] = Counter()
    per_barrier = set()
    for witness in races:
        race = witness.fault
        nodes = _nodes(race)
        if nodes & blamed or per_buffer[witness.subject] >= _MOST_PER_BUFFER:
            blamed |= nodes
            continue
        blamed |= nodes
        per_buffer[witness.subject] += 1
        advice, mended = _remedy(analysis, witness, nodes in across_blocks)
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


def _remedy(analysis: Analysis, witness: Witness[Race], across_blocks: bool) -> tuple[str, tuple[Fix, ...]]:
    race = witness.fault
    if _is_lost_update(race):
        return "Updates get lost: use an atomic, or reduce first.", _atomic(analysis, race)
    if race.writes_back:
        return "Several threads read it and write it back: use an atomic, or let one thread do it.", ()
    if race.hand_off:
        return (
            f"The atomic on {analysis.where(race.hand_off)} tells other blocks that this one is done, "
            "while its other warps may still be writing. Put `__syncthreads()` before it.",
            (),
        )
    if across_blocks:
        return "No barrier orders blocks: use atomics, a second buffer or a second kernel.", ()
    if race.first.site == race.second.site:
        return "Let one thread write, or give each its own element.", ()
    return "Put `__syncthreads()` between them.", barrier_fix(analysis, witness, "__syncthreads()")


def _atomic(analysis: Analysis, race: Race) -> tuple[Fix, ...]:
    node = race.second.site.node
    function = function_of(analysis, node)
    if (
        function is None
        or race.type not in _ATOMIC_TYPES
        or not isinstance(tree_of(function).parent[node], ir.Evaluate)
    ):
        return ()
    if isinstance(node, ir.Step):
        amount: str | None = str(node.by)
    elif isinstance(node, ir.Assign) and node.operator in ("+", "-"):
        amount = source_text(analysis, node.value)
        amount = amount and (amount if node.operator == "+" else f"-({amount})")
    else:
        return ()
    target = node.target
    through = isinstance(target, ir.Unary) and target.operator == "*"
    place = source_text(analysis, getattr(target, "operand", target) if through else target)
    if amount is None or place is None or is_volatile(analysis, race.second.site):
        return ()
    return fixes(
        "Use `atomicAdd`",
        replace(analysis, node, f"atomicAdd({'&' * (not through)}{place}, {amount})"),
        safe=True,
    )


RULE = Rule(
    "data-race",
    "bug",
    _check,
    consequence_of=("index-formula", "unused-dimension", "out-of-bounds"),
)
