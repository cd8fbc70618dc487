"""Threads hand over data through a flag, a lock or a ticket, but a fence or a scope is absent or too narrow.

That one thread sees another's signal does not mean that it sees what that thread did before. The first needs
a fence between its access and its signal, and the second one between reading the signal and its own access;
an atomic with release or acquire order serves as well. Each has to reach both threads:
`__threadfence_block()` and `atomicAdd_block` hold only within a block, and two atomics are atomic to each
other only within the scope of both. Such code often passes its tests, and fails under load or on the next
GPU.

Fences are judged by running a small launch with real values, which `check` and the idle editor do, and a
keystroke does not. A missing acquire is a warning at a lock, after a relaxed `cuda::atomic` load, and where a
plain read follows a wait for another block. Elsewhere it is information, and for `volatile` data after a
ticket, as in the programming guide's last block, it is nothing.

## Example

```cuda
__device__ int ready;

__global__ void hand_over(volatile float *box, float *result)
{
    if (blockIdx.x == 0) {
        *box = 42;
        atomicExch(&ready, 1);
    } else {
        while (atomicAdd(&ready, 0) == 0) {}
        __threadfence();
        *result = *box;
    }
}

void hand_over_once(float *box, float *result) { hand_over<<<2, 1>>>(box, result); }
```

## Instead

```cuda
__device__ int ready;

__global__ void hand_over(volatile float *box, float *result)
{
    if (blockIdx.x == 0) {
        *box = 42;
        __threadfence();
        atomicExch(&ready, 1);
    } else {
        while (atomicAdd(&ready, 0) == 0) {}
        __threadfence();
        *result = *box;
    }
}

void hand_over_once(float *box, float *result) { hand_over<<<2, 1>>>(box, result); }
```

## Fix

Adds a fence before the signal or after the wait, or drops the `_block` from a fence or an atomic. These are
safe, since more order changes no run that was correct. A scope or an order in a template argument or in PTX
is left to you.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.concurrency.ordering import flawed_orders
from warplens_rules.checks.evidence import Witness, function_of, node_in_file, related
from warplens_rules.checks.finding import Fix, Severity
from warplens_rules.checks.fixing.edits import fixes, insert_after, insert_before, replace
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import called_name, contains, tree_of
from warplens_rules.judge.facts import Flaw, Race
from warplens_rules.judge.wording import SCOPES
from warplens_rules.model import ir
from warplens_rules.values.events import Reach, Site

_NARROW = ("_block", "_cluster")


def _check(analysis: Analysis) -> Iterator[Problem]:
    blamed: set[object] = set()
    found = [(each, each.fault.flaw) for each in flawed_orders(analysis) if each.fault.flaw]
    for witness, flaw in sorted(found, key=lambda each: (each[1].is_mild, each[1].kind == "acquire")):
        race = witness.fault
        site = flaw.narrow or (race.first if flaw.kind == "release" else race.second).site
        # One fence serves all the data that crosses it.
        cause = flaw.narrow or (flaw.store if flaw.kind == "release" else flaw.load).site
        keys = {(flaw.kind, cause.node), node_in_file(analysis, site)}
        if None in keys or keys & blamed or (flaw.is_mild and witness.subject in blamed):
            continue
        blamed |= keys | {witness.subject}
        advice, mended = (
            _widen(analysis, flaw, flaw.narrow) if flaw.narrow else _add_fence(analysis, race, flaw)
        )
        places = {race.first.site: "the first access", race.second.site: "the second access"}
        places = {flaw.store.site: "the signal is stored", flaw.load.site: "the signal is read"} | places
        more = [x for at, text in places.items() if at != site for x in related(analysis, at.node, text)]
        severity = _severity(witness, flaw)
        yield from witness.problem(advice, site=site, severity=severity, more=tuple(more), fixes=mended)


def _severity(witness: Witness[Race], flaw: Flaw) -> Severity | None:
    race = witness.fault
    if flaw.is_mild:
        return "information"
    is_rare = flaw.kind == "acquire" or (flaw.kind == "release" and race.first.kind == "read")
    return "warning" if is_rare or race.condition else None


def _widen(analysis: Analysis, flaw: Flaw, narrow: Site) -> tuple[str, tuple[Fix, ...]]:
    call = narrow.node
    name = called_name(call) if isinstance(call, ir.Call) else ""
    if not isinstance(call, ir.Call) or not name.endswith(_NARROW):
        return f"Give it at least {SCOPES[flaw.needed]} scope.", ()
    wide = name.rpartition("_")[0]
    is_here = node_in_file(analysis, narrow) is call
    return f"Use `{wide}`.", fixes(
        f"Use `{wide}`", replace(analysis, call.callee, wide) if is_here else None, safe=True
    )


def _add_fence(analysis: Analysis, race: Race, flaw: Flaw) -> tuple[str, tuple[Fix, ...]]:
    fence = "__threadfence_block()" if flaw.needed <= Reach.BLOCK else "__threadfence()"
    is_release = flaw.kind == "release"
    signal, access = (flaw.store.site, race.first.site) if is_release else (flaw.load.site, race.second.site)
    side = "before" if is_release else "after"
    advice = f"Put `{fence}` {side} the signal, or give that {flaw.kind} order."
    node = node_in_file(analysis, signal)
    function = function_of(analysis, node) if node else None
    if node is None or function is None or function.runs_on_host:
        return advice, ()
    tree = tree_of(function)
    around = [
        x
        for x in (node, *tree.ancestors(node))
        if isinstance(x, ir.Statement) and not isinstance(x, ir.Block)
    ]
    uses = [x for x in (access.node, *access.calls) if x.at.chunk is node.at.chunk]
    # A wait that goes round is over only after its loop.
    loops = [x for x in around if isinstance(x, ir.Loop) and not any(contains(x, use) for use in uses)]
    statement = next(iter(around if is_release else (*loops, *around)), None)
    if statement is None or (not is_release and isinstance(statement, ir.Return)):
        return advice, ()
    if not is_release and any(contains(statement, use) for use in uses):
        inner = getattr(statement, "then", None)
        first = inner.statements[0] if isinstance(inner, ir.Block) and inner.statements else inner
        edits = insert_before(analysis, function, first, f"{fence};") if first else None
    else:
        edits = (insert_before if is_release else insert_after)(analysis, function, statement, f"{fence};")
    return advice, fixes(f"Add `{fence}` {side} the signal", edits, safe=True)


RULE = Rule("memory-order", "bug", _check, consequence_of=("index-formula", "out-of-bounds"))
