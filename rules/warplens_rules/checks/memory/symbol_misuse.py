"""The host treats a `__device__` or `__constant__` variable as an ordinary one.

On the host such a variable is only a handle. Reading or writing it reaches a shadow that the GPU never sees,
and its address means nothing to a kernel, `cudaMemcpy` or `cudaMemset`. `cudaMemcpyToSymbol` and its kin take
the variable itself: not its name as a string, not its address, not one of its elements, and no pointer from
`cudaMalloc`. `__managed__` variables can be used on both sides.

## Example

```cuda
__constant__ float gain;

void set_gain(float value) { cudaMemcpyToSymbol("gain", &value, sizeof value); }
```

## Instead

```cuda
__constant__ float gain;

void set_gain(float value) { cudaMemcpyToSymbol(gain, &value, sizeof value); }
```

## Fix

Drops the quotes, the cast or the `&`. It is unsafe, as a call that failed then takes effect.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.fixing.edits import fixes, quoted, replace, source_text
from warplens_rules.checks.host_evidence import Seen, birthplace, name, scalars_of, sightings, uncast, use_of
from warplens_rules.checks.memory.copies import ends, is_symbol, misses_address
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.model import ir
from warplens_rules.model.types import PointerType
from warplens_rules.modes.survey.trace import Launched
from warplens_rules.semantics.entities import Overloads
from warplens_rules.values.host_records import BadArgument, DeviceMemoryOnHost, Fill, Release, Transfer
from warplens_rules.values.memory import Memory


def _check(analysis: Analysis) -> Iterator[Problem]:
    for bad in sightings(analysis, BadArgument):
        yield from _bad_symbol(bad)
    yield from _touched(analysis)
    for copy in sightings(analysis, Transfer):
        yield from _copied(copy)
    for fill in sightings(analysis, Fill):
        advice = "Get its device address from `cudaGetSymbolAddress`, or use `cudaMemcpyToSymbol`."
        yield from _by_address(fill, fill.event.target.memory, "`cudaMemset`", advice)
    for release in sightings(analysis, Release):
        memory = release.event.pointer.memory
        if memory is not None and is_symbol(memory):
            cause = f"{_introduced(memory)}, which lives as long as the program."
            yield from release.problem(cause, "Do not free it.", more=birthplace(analysis, memory))
    for launched in sightings(analysis, Launched):
        yield from _passed(launched)


def _introduced(memory: Memory) -> str:
    return f"{name(memory)} is a `{'__constant__' if memory.space == 'constant' else '__device__'}` variable"


def _bad_symbol(seen: Seen[BadArgument]) -> Iterator[Problem]:
    analysis, event = seen.analysis, seen.event
    written, start = uncast(event.argument), f"`{event.function}` takes the variable itself"
    shown, meant = quoted(analysis, written), None
    if event.kind == "symbol-string":
        declared = isinstance(written, ir.String) and analysis.variable_type(written.value)
        meant = written.value if isinstance(written, ir.String) and declared else None
        cause, advice = f"{start}: since CUDA 5 a name in a string, as {shown}, fails.", "Drop the quotes."
    elif event.kind == "symbol-address":
        bare = written.operand if isinstance(written, ir.Unary) else written
        meant = source_text(analysis, bare) if bare is not event.argument else None
        cause = f"{start}, and fails for its address {quoted(analysis, event.argument)}."
        advice = (
            f"Pass `{meant}` alone."
            if meant
            else "Name the variable itself; a helper has to take it by reference."
        )
    elif event.kind == "symbol-part":
        cause = f"{start}, and fails for a part of it such as {shown}."
        advice = "Pass the whole variable, and the part's place in bytes as the offset."
    elif event.kind == "not-a-symbol":
        cause = f"`{event.function}` takes a `__device__` or `__constant__` variable, and {shown} is none."
        advice = "Name the variable itself, or use `cudaMemcpy` for memory from `cudaMalloc`."
    else:
        return
    edits = replace(analysis, event.argument, meant) if meant else None
    yield from seen.problem(cause, advice, fixes=fixes(f"Pass `{meant}`", edits, safe=False))


def _touched(analysis: Analysis) -> Iterator[Problem]:
    reported = set()
    for seen in sightings(analysis, DeviceMemoryOnHost):
        memory, writes = seen.event.memory, seen.event.writes
        if not is_symbol(memory) or memory.node in reported:
            continue
        advice = f"Use `cudaMemcpy{'To' if writes else 'From'}Symbol`, or declare it `__managed__`."
        if writes and isinstance(memory.type, PointerType):
            advice = "Keep the pointer in a host variable, and copy that with `cudaMemcpyToSymbol`."
        for problem in seen.problem(
            f"{_introduced(memory)}, so the host {'writes' if writes else 'reads'} only a shadow of it "
            "that no kernel sees.",
            advice,
            more=birthplace(analysis, memory),
        ):
            reported.add(memory.node)
            yield problem


def _copied(seen: Seen[Transfer]) -> Iterator[Problem]:
    event = seen.event
    if misses_address(event):
        source = quoted(seen.analysis, event.nodes["source"])
        yield from seen.problem(
            f"{name(event.target.memory)} is a pointer, but this overwrites it with the data at {source}.",
            "Put the data in memory from `cudaMalloc`, and copy the address of that pointer.",
        )
    for end in () if "Symbol" in event.function else ends(event):
        advice = f"Use `cudaMemcpy{'To' if end.role == 'target' else 'From'}Symbol`."
        yield from _by_address(seen, end.memory, f"`{event.function}`", advice)


def _by_address(
    seen: Seen[Transfer] | Seen[Fill] | Seen[Launched], memory: Memory | None, user: str, advice: str
) -> Iterator[Problem]:
    if memory is not None and is_symbol(memory):
        yield from seen.problem(
            f"{_introduced(memory)}, so the address that the host gives {user} is not its address on "
            "the GPU.",
            advice,
            more=birthplace(seen.analysis, memory),
        )


def _passed(seen: Seen[Launched]) -> Iterator[Problem]:
    launch = seen.event.launch
    for argument in launch.arguments:
        for value in scalars_of(argument):
            if isinstance(value.data, Overloads) and not any(
                x.is_kernel or x.runs_on_host for x in value.data.functions
            ):
                yield from seen.problem(
                    f"`{value.data.functions[0].name}` is a `__device__` function, so the address "
                    "that the host "
                    f"gives `{launch.kernel.name}` is not its address on the GPU.",
                    "Pass a functor, or fetch the address from a `__device__` pointer with "
                    "`cudaMemcpyFromSymbol`.",
                )
            index = getattr(value.memory, "index", None)
            memory = None if index is None else launch.allocations[index]
            if memory is not None and is_symbol(memory) and use_of(seen.analysis, launch, memory):
                advice = "Name it in the kernel, or pass the address from `cudaGetSymbolAddress`."
                yield from _by_address(seen, memory, f"`{launch.kernel.name}`", advice)


RULE = Rule("symbol-misuse", "bug", _check)
