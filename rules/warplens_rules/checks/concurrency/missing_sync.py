"""Memory is used while work that touches it may still be running.

A launch and an asynchronous copy return at once. Until the host has waited for them it must not read what
they write in managed or pinned memory, nor write what they read. Work in two streams runs in any order unless
an event or the default stream orders it, and a stream made with `cudaStreamNonBlocking` does not wait for the
default stream. Nor does any other stream where the default stream is per thread. `cudaMemcpy` does not always
wait: within the device it returns at once, and from pageable memory before the bytes have arrived. Calls of
cuBLAS and CUB return at once too.

The rule reports an access only where the kernel really touches those bytes. It reports nothing across a call
that it can't follow, which may wait, and leaves a loop that polls alone. Where the target of an asynchronous
copy comes from out of sight, and so may not be pinned, the finding is a note.

## Example

```cuda
__global__ void answer(int *result) { *result = 42; }

int main()
{
    int *result;
    cudaMallocManaged(&result, sizeof(int));
    answer<<<1, 1>>>(result);
    return *result;
}
```

## Instead

```cuda
__global__ void answer(int *result) { *result = 42; }

int main()
{
    int *result;
    cudaMallocManaged(&result, sizeof(int));
    answer<<<1, 1>>>(result);
    cudaDeviceSynchronize();
    return *result;
}
```

## Fix

Calls `cudaDeviceSynchronize` before the access. It is unsafe: it waits for all other work too, and is
not allowed while a stream is being captured.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import function_of, related
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, insert_before
from warplens_rules.checks.host_evidence import Seen, name, scalars_of, sightings, use_of
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import called_name, contains, tree_of
from warplens_rules.judge.streams import EarlyAccess, Unordered
from warplens_rules.model import ir
from warplens_rules.model.types import IntType
from warplens_rules.values.events import Site
from warplens_rules.values.host_records import DEFAULT_STREAM, PER_THREAD_STREAM, Work
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import CHOSEN, SAMPLED
from warplens_rules.values.value import Value

_WORD = 4
_WIDEST_ACCESS = 16


class _Footprint(NamedTuple):
    start: int
    end: int
    reads: bool
    writes: bool
    # Whether data picks the bytes, so that they may be any.
    vague: bool = False
    # Whether there are too few threads to touch more than a little between the two ends.
    sparse: bool = False

    def overlaps(self, start: int, end: int) -> bool:
        if self.sparse:
            return start <= self.start < end or start < self.end <= end
        return max(self.start, start) < min(self.end, end)


def _check(analysis: Analysis) -> Iterator[Problem]:
    reported: set[ir.Node] = set()
    for early in sightings(analysis, EarlyAccess):
        if early.event.work.site.node not in reported:
            for problem in _early(early):
                reported.add(early.event.work.site.node)
                yield problem
    for pair in sightings(analysis, Unordered):
        if reported.isdisjoint((pair.event.first.site.node, pair.event.second.site.node)):
            for problem in _unordered(pair):
                reported.update((pair.event.first.site.node, pair.event.second.site.node))
                yield problem


def _footprints(analysis: Analysis, work: Work, memory: Memory) -> list[_Footprint]:
    if work.launch is None:
        return [_Footprint(x.start, x.end, not x.writes, x.writes) for x in work.ranges if x.memory is memory]
    use = use_of(analysis, work.launch, memory)
    if use is None or (use.vague and any(map(_is_unknown_integer, work.launch.arguments))):
        # An argument, rather than data, may be what picks the bytes.
        return []
    start, end = use.low or 0, use.high or 0
    loops = bool(tree_of(work.launch.kernel).all(ir.Loop))
    sparse = not loops and _threads(work) * _WIDEST_ACCESS < end - start
    return [_Footprint(start, end, use.reads, use.writes, use.vague, sparse)]


def _is_unknown_integer(argument: Value) -> bool:
    return any(x.data is None and isinstance(x.type, IntType) for x in scalars_of(argument))


def _threads(work: Work) -> int:
    launch = work.launch
    return prod(launch.grid_shape or (1,)) * prod(launch.block_shape or (1,)) if launch else 0


def _described(analysis: Analysis, work: Work) -> str:
    node = work.site.node
    called = called_name(node) if isinstance(node, ir.Call) else "the copy"
    return f"`{work.launch.kernel.name if work.launch else called}` on {analysis.where(node)}"


def _verb(work: Work, footprint: _Footprint) -> str:
    frees = isinstance(work.site.node, ir.Call) and called_name(work.site.node) == "cudaFreeAsync"
    return "frees" if frees else "writes" if footprint.writes else "reads"


def _polls(analysis: Analysis, node: ir.Node) -> bool:
    function = function_of(analysis, node)
    loop = tree_of(function).enclosing(node, ir.Loop) if function else None
    return bool(loop and loop.step is None and (loop.condition is None or contains(loop.condition, node)))


def _early(seen: Seen[EarlyAccess]) -> Iterator[Problem]:
    analysis, event = seen.analysis, seen.event
    memory, work, offset = event.memory, event.work, event.offset
    for other in _footprints(analysis, work, memory):
        whole = other.start == 0 and other.end == memory.size and not other.sparse
        overlaps = whole or other.vague or (offset is not None and other.overlaps(offset, offset + 1))
        if not overlaps or not (event.writes or other.writes):
            continue
        if _polls(analysis, event.site.node) or event.may_be_signalled:
            return
        wait = "cudaDeviceSynchronize" if work.stream in (None, DEFAULT_STREAM) else "cudaStreamSynchronize"
        is_guess = memory.space == "unknown"
        yield from seen.problem(
            f"the host {'writes' if event.writes else 'reads'} {name(memory)} while "
            f"{_described(analysis, work)}, which {_verb(work, other)} it, may still be running."
            + " That is safe only if the memory is not pinned."
            * is_guess,
            f"Wait for it first, with `{wait}`" + ("." if "Device" in wait else " on its stream."),
            taint=CHOSEN * other.vague,
            severity="information" if is_guess else None,
            more=related(analysis, work.site.node, "started here"),
            fixes=_synchronise(analysis, work.site, event.site),
        )


def _unordered(seen: Seen[Unordered]) -> Iterator[Problem]:
    analysis, first, second = seen.analysis, seen.event.first, seen.event.second
    if seen.event.may_be_signalled:
        return
    for memory in (x for x in first.memories if x in second.memories and not getattr(x, "may_be_pinned", 0)):
        for one in _footprints(analysis, first, memory):
            for other in _footprints(analysis, second, memory):
                if _clash(first, one, second, other) and not (memory.foreign and _is_sampled(first, second)):
                    yield from seen.problem(
                        f"this {_verb(second, other)} {name(memory)}, which "
                        f"{_described(analysis, first)} {_verb(first, one)} "
                        f"in another stream, and nothing orders the two.{_why_not_default(first, second)}",
                        "Use one stream, or order them with `cudaEventRecord` and `cudaStreamWaitEvent`.",
                        # Such a copy has mostly arrived by the time that the next work starts.
                        severity="warning" if _seems_to_block(first) else None,
                        more=related(analysis, first.site.node, "the other stream's work"),
                        fixes=_synchronise(analysis, first.site, second.site),
                    )
                    return


def _is_sampled(*works: Work) -> bool:
    return any(value.taint & SAMPLED for work in works if work.launch for value in work.launch.arguments)


def _clash(first: Work, one: _Footprint, second: Work, other: _Footprint) -> bool:
    if not (one.writes or other.writes):
        return False
    if one.vague or other.vague:
        return first.site.node is not second.site.node and _covers(one, first) and _covers(other, second)
    if first.launch and second.launch:
        # Kernels may interleave their elements, and stores of equal values do no harm.
        repeats = first.launch.kernel is second.launch.kernel and not (one.reads or other.reads)
        feeds = (_fills(first, one) and not other.writes) or (_fills(second, other) and not one.writes)
        inside = one.start <= other.start < one.end or other.start <= one.start < other.end
        return (one.start == other.start and not repeats) or (feeds and inside)
    return one.overlaps(other.start, other.end) and other.overlaps(one.start, one.end)


def _fills(work: Work, footprint: _Footprint) -> bool:
    """Whether a kernel has a thread for each word of the range that it writes."""
    return footprint.writes and _threads(work) * _WORD >= footprint.end - footprint.start


def _covers(footprint: _Footprint, work: Work) -> bool:
    return footprint.vague or any(x.start == 0 and x.end == x.memory.size for x in work.ranges)


def _why_not_default(first: Work, second: Work) -> str:
    streams = first.stream, second.stream
    if DEFAULT_STREAM not in streams:
        return " A per-thread default stream is not ordered with others." * (PER_THREAD_STREAM in streams)
    early = " That copy returns before its bytes have arrived." * _seems_to_block(first)
    return f" A non-blocking stream is not ordered with the default stream.{early}"


def _seems_to_block(work: Work) -> bool:
    called = called_name(work.site.node) if isinstance(work.site.node, ir.Call) else ""
    return called.startswith("cudaMemcpy") and "Async" not in called


def _synchronise(analysis: Analysis, started: Site, access: Site) -> tuple[Fix, ...]:
    """Waits in the innermost function that holds both, outside the loops that hold only the access."""
    start, path = (*started.calls, started.node), (*access.calls, access.node)
    earlier, node = next(
        ((a, b) for a, b in zip(start, path, strict=False) if a is not b), (path[-1], path[-1])
    )
    function = function_of(analysis, node)
    if function is None or isinstance(node, ir.Function):
        return ()
    tree = tree_of(function)
    if node not in tree.parent or (isinstance(node, ir.Variable) and node is not path[-1]):
        return ()
    statements = [
        each
        for each in (node, *tree.ancestors(node))
        if isinstance(each, ir.Statement) and not isinstance(each, ir.Block)
    ]
    apart = [each for each in statements if not contains(each, earlier)] or statements[: earlier is node]
    edits = insert_before(analysis, function, apart[-1], "cudaDeviceSynchronize();") if apart else None
    return fixes("Wait for the GPU first", edits, safe=False)


RULE = Rule("missing-sync", "bug", _check)
