"""A call of cuBLAS, CUB, Thrust or cuRAND, or a copy of a CUDA array, breaks the library's contract.

These calls take bare pointers and counts, so the compiler can check little. The rule reports:

- more elements than a buffer holds, and a range whose ends lie in two buffers;
- a leading dimension that is less than the matrix's rows, as when a row-major size is passed;
- `alpha`, `beta` or a matrix of another type than the one that a cuBLAS `Ex` call is told;
- a CUB call whose storage is still null, so that it only asks for the size again, or whose storage was sized
  for fewer items or not at all;
- a width or a height that does not fit a CUDA array, or a width in elements where bytes are counted.

## Example

```cuda
#include <cub/cub.cuh>

void total(const int *values, int *sum, int n)
{
    void *storage = nullptr;
    size_t bytes = 0;
    cub::DeviceReduce::Sum(storage, bytes, values, sum, n);
    cub::DeviceReduce::Sum(storage, bytes, values, sum, n);
    cudaFree(storage);
}
```

## Instead

```cuda
#include <cub/cub.cuh>

void total(const int *values, int *sum, int n)
{
    void *storage = nullptr;
    size_t bytes = 0;
    cub::DeviceReduce::Sum(storage, bytes, values, sum, n);
    cudaMalloc(&storage, bytes);
    cub::DeviceReduce::Sum(storage, bytes, values, sum, n);
    cudaFree(storage);
}
```

## Fix

Allocates CUB's storage before the second call, or multiplies a width by the size of an element. Both are
unsafe: the first leaves freeing to you, and the second changes what is copied.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import function_of, related
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, insert_before, quoted, wrap
from warplens_rules.checks.host_evidence import Seen, birthplace, name, sightings
from warplens_rules.checks.memory.sizes import comparable
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import called_name, tree_of
from warplens_rules.judge.wording import counted
from warplens_rules.model import ir
from warplens_rules.values.events import Site
from warplens_rules.values.host_records import BadArgument, Demand, Phase, Record, Shortfall, WrongType
from warplens_rules.values.taint import CHOSEN

_SHORTFALLS = {
    "leading dimension": (
        "the leading dimension {argument} is {given}, but `{function}` takes that matrix to have "
        "{needed} rows.",
        "cuBLAS stores matrices by column: pass at least the length of a column, before any transposition.",
    ),
    "pitch": (
        "the pitch {argument} is {given} bytes, less than the width of {needed}.",
        "Pass the distance between two rows, in bytes.",
    ),
    "row": (
        "this copies up to byte {needed} of each row, but the array's rows have {given}.",
        "Make the width, the format and the allocation agree.",
    ),
    "rows": ("this copies up to row {needed}, but the array has {given}.", "Make the heights agree."),
    "elements": (
        "the width {argument} counts bytes, so this copies only {given} of the {needed} in each row.",
        "Multiply it by the size of an element.",
    ),
    "items": (
        "`{function}` gets {needed} items, but its storage was sized for {given}.",
        "Ask for the size with the largest count.",
    ),
}


def _check(analysis: Analysis) -> Iterator[Problem]:
    for demand in sightings(analysis, Demand):
        yield from _overrun(demand)
    for short in sightings(analysis, Shortfall):
        yield from _shortfall(short)
    for wrong in sightings(analysis, WrongType):
        yield from _wrong_type(wrong)
    for phase in sightings(analysis, Phase):
        yield from _storage(phase)
    for bad in sightings(analysis, BadArgument):
        if bad.event.kind == "other-range":
            yield from bad.problem(
                f"the range of `{bad.event.function}` ends at {quoted(analysis, bad.event.argument)}, "
                "which lies in another buffer than its start.",
                "Take both ends from one buffer.",
            )


def _may_be_for_another_type(event: Record) -> bool:
    """A template's undecided branch may be one that only another instantiation takes."""
    return any(doubt.node.at.chunk.text.lstrip().startswith("template") for doubt in event.context)


def _overrun(seen: Seen[Demand]) -> Iterator[Problem]:
    event = seen.event
    memory, start, size, step = event.pointer.memory, event.pointer.data, event.size, event.element.size or 1
    if memory is None or memory.size is None or not isinstance(start, int) or _may_be_for_another_type(event):
        return
    taint, excess = size.taint | event.pointer.taint, start + size.data - memory.size
    if excess <= 0 or (taint | memory.size_taint) & CHOSEN or not comparable(taint, memory.size_taint):
        return
    # Storage may be sized for an upper bound, but hardly for one that is a single item past the buffer.
    if event.is_plan and excess > step:
        return
    unit = "byte" if step == 1 else "element"
    verb = "is asked about" if event.is_plan else "writes" if event.writes else "reads"
    yield from seen.problem(
        f"`{event.function}` {verb} {counted(size.data // step, unit)} of {name(memory)}"
        f"{f' from {unit} {start // step} on' if start else ''}, which has {memory.size // step}.",
        "Make the sizes and the allocation agree.",
        taint=taint | memory.size_taint | CHOSEN * event.is_plan,
        site=_source_of(event.count, event.site) if event.count else None,
        more=birthplace(seen.analysis, memory),
        subjects=(memory,),
    )


def _source_of(argument: ir.Node, site: Site) -> Site:
    """A helper that only hands its parameter on is not the place to mend."""
    calls = site.calls
    while calls and isinstance(call := calls[-1], ir.Call) and isinstance(argument, ir.Name):
        helpers = (x for x in getattr(argument.at.chunk, "declarations", ()) if isinstance(x, ir.Function))
        names = [
            each.name for helper in helpers if helper.name == called_name(call) for each in helper.parameters
        ]
        if argument.identifier not in names[: len(call.arguments)]:
            break
        argument, calls = call.arguments[names.index(argument.identifier)], calls[:-1]
    return Site(argument, calls)


def _shortfall(seen: Seen[Shortfall]) -> Iterator[Problem]:
    analysis, event = seen.analysis, seen.event
    given, needed, argument = event.given, event.needed, event.argument
    if (given.taint | needed.taint) & CHOSEN or not comparable(given.taint, needed.taint):
        return
    cause, advice = _SHORTFALLS[event.kind]
    mended: tuple[Fix, ...] = ()
    if event.kind == "elements" and given.data and isinstance(argument, ir.Name | ir.Member | ir.Number):
        factor = needed.data // given.data
        mended = fixes(f"Multiply by {factor}", wrap(analysis, argument, "", f" * {factor}"), safe=False)
    yield from seen.problem(
        cause.format(
            argument=quoted(analysis, argument), function=event.function, given=given.data, needed=needed.data
        ),
        advice,
        # A part of each row may be meant, and storage grows in steps.
        taint=given.taint | needed.taint | CHOSEN * (event.kind in ("elements", "items")),
        fixes=mended,
    )


def _wrong_type(seen: Seen[WrongType]) -> Iterator[Problem]:
    analysis, event = seen.analysis, seen.event
    if _may_be_for_another_type(event):
        return
    yield from seen.problem(
        f"{quoted(analysis, event.argument)} points to a `{event.given.name}`, but with `{event.by}` "
        f"`{event.function}` takes it for a `{event.wanted.name}`.",
        f"Pass a `{event.wanted.name}`, or name the type that it has.",
    )


def _storage(seen: Seen[Phase]) -> Iterator[Problem]:
    analysis, event = seen.analysis, seen.event
    if event.lacks_storage:
        yield from seen.problem(
            f"`{event.function}` is told that its storage has 0 bytes, and fails.",
            "Call it first with a null pointer to get the size, and allocate that.",
        )
    same = [x for x in seen.trace.of(Phase) if (x.function, x.job) == (event.function, event.job)]
    asked = next((x for x in same if x.site.calls == event.site.calls), event)
    if asked.site != event.site and asked.context == event.context and not any(x.runs for x in same):
        yield from seen.problem(
            f"the storage is still null, so `{event.function}` only asks for its size again and computes "
            "nothing.",
            "Allocate the storage between the two calls.",
            more=related(analysis, asked.site.node, "the size is asked for here"),
            fixes=_allocate(analysis, event.site.node),
        )


def _allocate(analysis: Analysis, call: ir.Node) -> tuple[Fix, ...]:
    function = function_of(analysis, call)
    if not isinstance(call, ir.Call) or function is None:
        return ()
    (storage, size, *_), statement = call.arguments, tree_of(function).enclosing(call, ir.Statement)
    if statement is None or not isinstance(storage, ir.Name) or not isinstance(size, ir.Name):
        return ()
    line = f"cudaMalloc(&{storage.text}, {size.text});"
    return fixes("Allocate the storage", insert_before(analysis, function, statement, line), safe=False)


RULE = Rule("library-call", "bug", _check, consequence_of=("copy-size", "memory-space"))
