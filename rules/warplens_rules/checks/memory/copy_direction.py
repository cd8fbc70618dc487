"""A copy's direction disagrees with where its pointers point.

`cudaMemcpy` takes the target first, then the source, and a kind that says which of them is on the device.
With the wrong kind, or with the pointers swapped, it fails with `invalid argument`, crashes, or works on one
machine only. The rule also reports a copy whose pointers and kind agree but which runs the wrong way: one
that fetches a buffer that nothing has written just before a kernel reads it, or that overwrites a kernel's
results with a blank buffer. Managed memory and `cudaMemcpyDefault` suit any direction.

## Example

```cuda
void upload(int n)
{
    float *host = (float *)calloc(n, sizeof(float)), *device;
    cudaMalloc(&device, n * sizeof(float));
    cudaMemcpy(device, host, n * sizeof(float), cudaMemcpyDeviceToHost);
}
```

## Instead

```cuda
void upload(int n)
{
    float *host = (float *)calloc(n, sizeof(float)), *device;
    cudaMalloc(&device, n * sizeof(float));
    cudaMemcpy(device, host, n * sizeof(float), cudaMemcpyHostToDevice);
}
```

## Fix

Writes the kind that the pointers have, or `cudaMemcpyDefault` where calls of one helper differ. Where the
pointers look swapped it offers to swap them too. These are unsafe: only you know which way was meant.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import Edits, fixes, quoted, replace, swap
from warplens_rules.checks.host_evidence import (
    Seen,
    birthplace,
    is_of,
    kind_of,
    name,
    run_of,
    sightings,
    use_of,
)
from warplens_rules.checks.memory.copies import (
    ON_DEVICE,
    End,
    ends,
    is_symbol,
    misses_address,
    mistaken_addresses,
)
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import Uninitialised
from warplens_rules.model import ir
from warplens_rules.modes.survey.globals import is_host_constant
from warplens_rules.modes.survey.trace import Launched
from warplens_rules.semantics.traits import COPY_KINDS
from warplens_rules.values.host_records import Transfer
from warplens_rules.values.value import number

_IS_DEVICE = {"global": True, "constant": True, "host": False, "pinned": False}


def _side(end: End) -> bool | None:
    """Whether it is on the device."""
    if end.memory and is_host_constant(end.memory):
        return False
    return _IS_DEVICE.get(end.memory.space) if end.memory else None


def _is_wrong(end: End) -> bool:
    # The device can address pinned memory too.
    return end.memory is not None and end.memory.space != "pinned" and _side(end) is (not end.on_device)


def _kind_name(target: bool | None, source: bool | None) -> str:
    sides = (target, source)
    return "cudaMemcpy" + COPY_KINDS[next((i for i, x in enumerate(ON_DEVICE) if x == sides), -1)]


def _check(analysis: Analysis) -> Iterator[Problem]:
    copies = [*sightings(analysis, Transfer)]
    needed: dict[ir.Node, set[str]] = defaultdict(set)
    for seen in copies:
        needed[seen.event.site.node].add(_kind_name(*map(_side, ends(seen.event))))
    for seen in copies:
        event = seen.event
        target, source = ends(event)
        by_address = "Symbol" not in event.function and any(is_symbol(x.memory) for x in (target, source))
        if target.on_device is None or by_address or mistaken_addresses(event) or misses_address(event):
            continue
        if (_is_wrong(target) or _is_wrong(source)) and not seen.is_offloaded:
            kinds = needed[event.site.node]
            yield from _disagreement(seen, min(kinds) if len(kinds) == 1 else "cudaMemcpyDefault")
        elif event.source_is_blank and _side(target) is not _side(source) and "Symbol" not in event.function:
            yield from _wrong_way(seen)


def _swapped(analysis: Analysis, event: Transfer) -> Edits:
    if event.rows or "Symbol" in event.function:
        return None
    return swap(analysis, event.nodes["target"], event.nodes["source"])


def _with_kind(analysis: Analysis, event: Transfer, kind: str) -> Edits:
    written = event.nodes.get("kind")
    return replace(analysis, written, kind) if written and written.text.startswith("cudaMemcpy") else None


def _disagreement(seen: Seen[Transfer], right: str) -> Iterator[Problem]:
    analysis, event = seen.analysis, seen.event
    target, source = ends(event)
    wrong = [end for end in (target, source) if _is_wrong(end)]
    facts = " and ".join(
        f"the {end.role} {quoted(analysis, end.node)} is {kind_of(analysis, end.memory)}"
        for end in wrong
        if end.memory
    )
    reversed_ = (_side(source), _side(target)) == (target.on_device, source.on_device)
    offered: tuple[Fix, ...] = fixes(f"Use `{right}`", _with_kind(analysis, event, right), safe=False)
    advice = f"Use `{right}`."
    if reversed_ and right != "cudaMemcpyDefault":
        swapping = fixes("Swap the target and the source", _swapped(analysis, event), safe=False)
        if event.source_is_blank:
            offered, advice = swapping + offered, "The target comes first: swap the pointers."
        else:
            offered, advice = offered + swapping, f"Use `{right}`, or swap the pointers."
    yield from seen.problem(
        f"this copy is `{_kind_name(target.on_device, source.on_device)}`, but {facts}.",
        advice,
        more=tuple(item for end in wrong for item in birthplace(analysis, end.memory)),
        fixes=offered,
        subjects=seen.consequences(target.memory, source.memory),
    )


def _wrong_way(seen: Seen[Transfer]) -> Iterator[Problem]:
    analysis, event = seen.analysis, seen.event
    target, source = ends(event)
    harm = _starved_kernel(seen, source) if _side(source) else _lost_results(seen, target)
    if harm and number(event.size):
        right = _kind_name(_side(source), _side(target))
        yield from seen.problem(
            f"this copies from {name(source.memory)}, which nothing has written, {harm}.",
            f"Copy the other way: swap the pointers and use `{right}`.",
            fixes=fixes(
                "Copy the other way",
                _swapped(analysis, event),
                _with_kind(analysis, event, right),
                safe=False,
            ),
            subjects=seen.consequences(source.memory),
        )


def _starved_kernel(seen: Seen[Transfer], source: End) -> str | None:
    for launch in seen.later_launches(source.memory)[:1]:
        run = run_of(seen.analysis, launch)
        faults = run.of(Uninitialised) if run and not seen.event.target_is_blank else ()
        if any(is_of(fault, launch, source.memory) for fault in faults):
            return f"and `{launch.kernel.name}` then reads it"
    return None


def _lost_results(seen: Seen[Transfer], target: End) -> str | None:
    memory, events = target.memory, seen.trace.events
    fetched = any(copy.source.memory is memory for copy in seen.trace.of(Transfer))
    if memory is None or fetched or seen.later_launches(memory):
        return None
    for event in reversed(events[: events.index(seen.event)]):
        if isinstance(event, Launched) and memory in event.launch.allocations:
            use = use_of(seen.analysis, event.launch, memory)
            return f"over the results of `{event.launch.kernel.name}`" if use and use.writes else None
    return None


RULE = Rule("copy-direction", "bug", _check)
