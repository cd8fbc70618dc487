"""The size of a copy, a fill or an allocation does not fit the data.

The CUDA runtime counts in bytes. The rule reports a count of elements given for bytes, `sizeof` of a pointer
or of the wrong type, a size that is scaled twice, more than a buffer holds, and less than the host or a
kernel then reads. For pitched memory it reports a width or a pitch that disagrees with the allocation, and a
pitch in bytes that a kernel adds to a typed pointer. Copying a part of a buffer is no mistake in itself.

## Example

```cuda
void clear(int n)
{
    int *counts;
    cudaMalloc(&counts, n * sizeof(int));
    cudaMemset(counts, 0, n);
}
```

## Instead

```cuda
void clear(int n)
{
    int *counts;
    cudaMalloc(&counts, n * sizeof(int));
    cudaMemset(counts, 0, n * sizeof(int));
}
```

## Fix

Multiplies by `sizeof`, or takes the `sizeof` of the element. Both are unsafe, as they change what is copied.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import related
from warplens_rules.checks.host_evidence import (
    Seen,
    birthplace,
    is_of,
    name,
    run_of,
    sightings,
    uncast,
    use_of,
)
from warplens_rules.checks.memory.copies import End, ends, is_symbol, misses_address, mistaken_addresses
from warplens_rules.checks.memory.pitches import pitch_problems
from warplens_rules.checks.memory.sizes import (
    Diagnosis,
    comparable,
    is_generic,
    may_be_bytes,
    too_large,
    too_small,
)
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import OutOfBounds, Uninitialised
from warplens_rules.judge.wording import counted
from warplens_rules.model import ir
from warplens_rules.model.types import VOID, FloatType, IntType, PointerType, Type, innermost
from warplens_rules.modes.launch import taint_of
from warplens_rules.values.host_records import Allocated, Allocation, Bulk, Fill, ReadPastCopy, Transfer
from warplens_rules.values.memory import Memory
from warplens_rules.values.origins import Measure
from warplens_rules.values.taint import CHOSEN, SAMPLED, SIZEOF
from warplens_rules.values.value import number

_SIZE_ARGUMENT = {"malloc": 0} | dict.fromkeys(
    ("cudaMalloc", "cudaMallocManaged", "cudaMallocHost", "cudaHostAlloc"), 1
)


def _check(analysis: Analysis) -> Iterator[Problem]:
    blamed: set[Memory | None] = set()
    for allocated in sightings(analysis, Allocated):
        for problem in _short_allocation(allocated):
            blamed.add(allocated.event.allocation)
            yield problem
    for seen in sightings(analysis, Bulk):
        event = seen.event
        if not number(event.size) or event.rows or event.size.wrap or mistaken_addresses(event):
            continue
        if isinstance(event, Transfer) and misses_address(event):
            continue
        if blamed.isdisjoint(end.memory for end in ends(event)):
            yield from [*_overrun(seen)] or [*_misplaced(seen)] or _short(seen)
    yield from pitch_problems(analysis)


def _does(seen: Seen[Bulk]) -> str:
    return (
        f"this {'sets' if isinstance(seen.event, Fill) else 'copies'} {counted(seen.event.size.data, 'byte')}"
    )


def _overruns(event: Bulk, end: End) -> bool:
    memory, room = end.memory, end.room
    if memory is None or room is None or event.rows or event.size.wrap or (number(event.size) or 0) <= room:
        return False
    # Two undecided branches may have picked sizes that never meet.
    unrelated = bool(event.context) and bool((event.size.taint | memory.size_taint) & CHOSEN)
    return not unrelated and comparable(event.size.taint | end.pointer.taint, memory.size_taint)


def _overrun(seen: Seen[Bulk]) -> Iterator[Problem]:
    for end in ends(seen.event):
        if end.memory is None or end.room is None or not _overruns(seen.event, end):
            continue
        diagnosis = too_large(seen.analysis, seen.event.size, end.element, end.room)
        start = f" from byte {end.pointer.data}" if end.pointer.data else ""
        facts = f"{_does(seen)}{start}, but {end.described} has {end.memory.size}"
        empty = end.memory.size == 0 and "vector" in getattr(end.memory, "allocator", "")
        advice = "Resize the vector first." if empty else "Make the size and the allocation agree."
        yield from seen.problem(
            f"{facts}: {diagnosis.reason}." if diagnosis else f"{facts}.",
            diagnosis.advice if diagnosis else advice,
            taint=seen.event.size.taint | end.pointer.taint | end.memory.size_taint,
            more=birthplace(seen.analysis, end.memory),
            fixes=diagnosis.fixes if diagnosis else (),
            subjects=seen.consequences(seen.event.target.memory),
        )
        return


def _misplaced(seen: Seen[Bulk]) -> Iterator[Problem]:
    for end in ends(seen.event):
        offset, step = end.pointer.data, end.element.size
        is_scalar = isinstance(end.element, IntType | FloatType)
        if (
            is_symbol(end.memory)
            and is_scalar
            and offset
            and step
            and offset % step
            and not seen.event.size.data % step
        ):
            yield from seen.problem(
                f"the offset counts bytes, so {offset} falls inside a `{end.element.name}` of "
                f"{name(end.memory)}.",
                f"Multiply it by `sizeof({end.element.name})`.",
                taint=end.pointer.taint,
            )


def _short(seen: Seen[Bulk]) -> Iterator[Problem]:
    """The first need that the size falls short of in a way that can't be meant."""
    analysis, event = seen.analysis, seen.event
    typed = [end for end in ends(event) if end.element is not VOID]
    if not typed or any(end.room is not None and end.room <= event.size.data for end in ends(event)):
        return
    alike = len({end.element.size for end in typed}) == 1
    for needed, witness, certain in _needs(seen, typed[0].element):
        diagnosis = too_small(
            analysis, event.size, event.nodes["size"], typed[0].element, needed, typed[0].node
        )
        if diagnosis and (not alike or _is_one_element(seen, typed[0].element)):
            diagnosis = None
        if diagnosis or certain:
            diagnosis = diagnosis or Diagnosis("", "Give the size of all that is needed, in bytes.")
            yield from seen.problem(
                f"{_does(seen)}, but {witness}{': ' * bool(diagnosis.reason)}{diagnosis.reason}.",
                diagnosis.advice,
                taint=event.size.taint,
                fixes=diagnosis.fixes,
                subjects=seen.consequences(event.target.memory),
            )
            return


def _is_one_element(seen: Seen[Bulk], element: Type) -> bool:
    """Fetching one element, such as a result, is common whatever spells its size."""
    measure = seen.event.size.origin
    own = isinstance(measure, Measure) and any(
        uncast(end.node).text == getattr(measure.node, "operand", measure.node).text
        for end in ends(seen.event)
    )
    return seen.event.size.data == element.size and not own


def _needs(seen: Seen[Bulk], element: Type) -> Iterator[tuple[int, str, bool]]:
    """Sizes that may have been meant, each with its evidence, and whether falling short of it does harm."""
    analysis, event = seen.analysis, seen.event
    for end in () if may_be_bytes(event.size, element) else ends(event):
        if (
            end.memory
            and end.room
            and not end.pointer.data
            and comparable(event.size.taint, end.memory.size_taint)
        ):
            yield end.room, f"{name(end.memory)} has {end.room}", False
    reads = [
        x for x in seen.trace.of(ReadPastCopy) if x.copy is event and comparable(x.taint, event.size.taint)
    ]
    if reads:
        read = max(reads, key=lambda each: each.end)
        count = counted(read.end // (read.type.size or 1), f"`{read.type.name}`")
        yield read.end, f"{analysis.where(read.site.node)} then reads {count}, {read.end} bytes", True
    yield from _kernel_needs(seen)
    measure = event.size.origin
    by_pointer = isinstance(measure, Measure) and isinstance(measure.type, PointerType)
    if by_pointer and measure.count == 1 and measure.type.target is element and (element.size or 0) > 8:
        yield element.size or 0, f"one `{element.name}` has {element.size}", False


def _kernel_needs(seen: Seen[Bulk]) -> Iterator[tuple[int, str, bool]]:
    analysis, event = seen.analysis, seen.event
    target, source = ends(event)[0], ends(event)[-1]
    memory = target.memory
    if memory is None or target.pointer.data != 0 or _is_continued(seen, memory):
        return
    suspect = (
        not event.size.taint & SIZEOF
        or getattr(event.size.origin, "type", target.element) is not target.element
    )
    for launch in seen.later_launches(memory)[:1]:
        index = launch.allocations.index(memory)
        unfilled = launch.buffers[index].filled == event.size.data
        use = use_of(analysis, launch, memory) if unfilled or suspect else None
        run = run_of(analysis, launch) if use else None
        sampled = memory.size_taint | sum({v.taint & event.size.taint for v in launch.arguments})
        if run and use and use.high and comparable(sampled, event.size.taint):
            faults = [x for x in run.of(Uninitialised) if is_of(x, launch, memory)]
            available = source is target or (source.room or 0) >= use.high
            yield (
                use.high,
                f"`{launch.kernel.name}` then uses {use.high}",
                bool(faults and unfilled and available),
            )


def _is_continued(seen: Seen[Bulk], memory: Memory) -> bool:
    return any(other.target.memory is memory and other.target.data != 0 for other in seen.trace.of(Bulk))


def _short_allocation(seen: Seen[Allocated]) -> Iterator[Problem]:
    analysis, memory, size = seen.analysis, seen.event.allocation, seen.event.size
    call, position = seen.event.site.node, _SIZE_ARGUMENT.get(memory.allocator)
    if (
        position is None
        or not memory.size
        or not isinstance(call, ir.Call)
        or len(call.arguments) <= position
    ):
        return
    if isinstance(size.origin, Measure) and size.origin.type is innermost(memory.type):
        return
    for needed, element, user, node in _demands(seen, memory):
        diagnosis = too_small(analysis, size, call.arguments[position], element, needed, None)
        if diagnosis:
            yield from seen.problem(
                f"this allocates {counted(memory.size, 'byte')} for {name(memory)}, but {user} on "
                f"{analysis.where(node)} uses {needed}: {diagnosis.reason}.",
                diagnosis.advice,
                taint=size.taint,
                more=related(analysis, node, "used here"),
                fixes=() if is_generic(analysis, call) else diagnosis.fixes,
                subjects=seen.consequences(memory),
            )
            return


def _demands(seen: Seen[Allocated], memory: Allocation) -> Iterator[tuple[int, Type, str, ir.Node]]:
    """The uses that run past an allocation."""
    for event in seen.later():
        if isinstance(event, Bulk) and not mistaken_addresses(event):
            for end in ends(event):
                if end.memory is memory and end.pointer.data == 0 and _overruns(event, end):
                    yield event.size.data, end.element, "the call", event.site.node
    if memory.overrun and memory.space != "host":
        yield memory.overrun[0], memory.overrun[1], "the host", memory.overrun[2]
    for launch in seen.later_launches(memory)[:2]:
        index = launch.allocations.index(memory)
        outcomes = seen.analysis.outcomes(launch.kernel)
        for run in (run for other, run in outcomes if other.key == launch.key):
            use = run.uses.get(index)
            given = taint_of((*launch.grid, *(x for x in launch.arguments if not isinstance(x.data, dict))))
            for bound in run.guards.values():
                given |= bound.bound_taint
            for fault in run.of(OutOfBounds):
                # A sample that only the allocation rests on may well be a number of bytes.
                unrelated = memory.size_taint & SAMPLED & ~(given | fault.taint)
                if is_of(fault, launch, memory) and use and use.high and not unrelated:
                    yield use.high, fault.type, f"`{launch.kernel.name}`", fault.site.node


RULE = Rule("copy-size", "bug", _check, consequence_of=("copy-direction", "symbol-misuse"))
