"""The part of `copy-size` that concerns memory with padded rows."""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import related
from warplens_rules.checks.host_evidence import Seen, birthplace, is_of, name, run_of, scalars_of, sightings
from warplens_rules.checks.memory.copies import End, ends
from warplens_rules.checks.memory.sizes import Diagnosis, comparable, may_be_bytes, too_small
from warplens_rules.checks.rule import Problem
from warplens_rules.judge.facts import OutOfBounds
from warplens_rules.judge.wording import thread
from warplens_rules.model import ir
from warplens_rules.model.types import innermost
from warplens_rules.modes.survey.trace import Launched
from warplens_rules.values.host_records import Allocated, Bulk, Fill, Transfer
from warplens_rules.values.memory import Memory
from warplens_rules.values.origins import Pitch
from warplens_rules.values.taint import CHOSEN, SAMPLED
from warplens_rules.values.value import Value, number


def pitch_problems(analysis: Analysis) -> Iterator[Problem]:
    explained: set[Memory] = set()
    for allocated in sightings(analysis, Allocated):
        for problem in _narrow_rows(allocated):
            explained.add(allocated.event.allocation)
            yield problem
    for seen in sightings(analysis, Bulk):
        if explained.isdisjoint(end.memory for end in ends(seen.event)):
            yield from (_in_rows if seen.event.rows else _flat)(seen)
    for launched in sightings(analysis, Launched):
        for memory in launched.event.launch.allocations:
            pitch = _pitch(memory)
            if pitch and memory not in explained:
                yield from _in_kernel(launched, memory, pitch)


def _pitch(memory: Memory | None) -> Pitch | None:
    pitch: Pitch | None = getattr(memory, "pitch", None)
    return pitch if pitch and pitch.rows > 1 else None


def _narrow_rows(seen: Seen[Allocated]) -> Iterator[Problem]:
    memory, call = seen.event.allocation, seen.event.site.node
    pitch = _pitch(memory)
    for event in seen.later() if pitch else ():
        if pitch and isinstance(event, Bulk) and event.rows and number(event.size):
            for end in (end for end in ends(event) if end.memory is memory):
                written = call.arguments[2] if isinstance(call, ir.Call) and len(call.arguments) > 3 else None
                found = too_small(seen.analysis, pitch.requested, written, end.element, event.size.data, None)
                if found and comparable(pitch.requested.taint, event.size.taint):
                    yield from seen.problem(
                        f"this allocates rows of {pitch.width} bytes, but "
                        f"{seen.analysis.where(event.site.node)} uses {event.size.data}: {found.reason}.",
                        found.advice,
                        taint=event.size.taint,
                        fixes=found.fixes,
                        subjects=seen.consequences(memory),
                    )
                    return


def _in_rows(seen: Seen[Bulk]) -> Iterator[Problem]:
    event = seen.event
    *steps, height = event.rows or (event.size,)
    if not number(event.size) or not number(height):
        return
    for end, step in zip(ends(event), steps, strict=True):
        found = _wrong_rows(seen, end, step, height) if number(step) is not None else None
        if found:
            yield from found
            return


def _wrong_rows(seen: Seen[Bulk], end: End, step: Value, height: Value) -> list[Problem]:
    analysis, event, pitch = seen.analysis, seen.event, _pitch(end.memory)
    width, written = event.size, event.nodes["size"]
    taint = width.taint | step.taint | height.taint | end.pointer.taint
    if taint & CHOSEN and event.context:
        return []
    found = None
    if pitch and comparable(width.taint, pitch.requested.taint) and not may_be_bytes(width, end.element):
        node = None if written is event.site.node else written
        narrow = too_small(analysis, width, node, end.element, pitch.width, end.node)
        facts = (
            f"this covers {width.data} bytes of each row, but those of {name(end.memory)} have {pitch.width}"
        )
        found = narrow._replace(reason=f"{facts}: {narrow.reason}") if narrow else None
    found = found or _wrong_pitch(end, width, step, height)
    if found is None:
        return []
    more, subjects = birthplace(analysis, end.memory), seen.consequences(event.target.memory)
    return [
        *seen.problem(
            f"{found.reason}.", found.advice, taint=taint, more=more, fixes=found.fixes, subjects=subjects
        )
    ]


def _wrong_pitch(end: End, width: Value, step: Value, height: Value) -> Diagnosis | None:
    memory, pitch, given = end.memory, _pitch(end.memory), f"the {end.role}'s pitch is {step.data}"
    if height.data > 1 and width.data > step.data and comparable(width.taint, step.taint):
        return Diagnosis(
            f"the rows are {width.data} bytes wide, but {given}", "Give each pointer its own pitch, in bytes."
        )
    if memory is None or (width.taint | step.taint) & SAMPLED & ~memory.size_taint:
        return None
    if pitch and height.data > 1 and step.data % pitch.step:
        cause = f"{given}, but the rows of {name(memory)} are padded, here to {pitch.step} bytes"
        return Diagnosis(cause, "Pass the pitch that the allocation gave.")
    reach = step.data * (height.data - 1) + width.data
    taint = width.taint | step.taint | height.taint | end.pointer.taint
    if end.room is None or reach <= end.room or not comparable(taint, memory.size_taint):
        return None
    start = f" from byte {end.pointer.data}" if end.pointer.data else ""
    cause = f"{height.data} rows at a pitch of {step.data}{start} reach byte {end.pointer.data + reach}"
    advice = "Make the rows and the allocation agree."
    if pitch and (step.data > pitch.step or end.room <= 0):
        advice = "A pitch is in bytes: do not scale it, and add it only to a `char *`."
    elif not pitch and step.data > width.data:
        advice = "Give each pointer its own pitch: that of a plain array is its width in bytes."
    return Diagnosis(f"{cause}, but {end.described} has {memory.size}", advice)


def _is_given(seen: Seen[Launched], pitch: Pitch, step: int) -> bool:
    """Whether the kernel gets the pitch, in bytes or in elements."""
    values = [value for argument in seen.event.launch.arguments for value in scalars_of(argument)]
    return any(value.origin is pitch or number(value) == pitch.step // step for value in values)


def _flat(seen: Seen[Bulk]) -> Iterator[Problem]:
    event = seen.event
    for end in ends(event):
        memory, pitch = end.memory, _pitch(end.memory)
        if (
            not memory
            or not pitch
            or pitch.step == pitch.width
            or number(event.size) != pitch.width * pitch.rows
        ):
            continue
        step = innermost(memory.type).size or 1
        launches = (Seen(seen.analysis, seen.trace, x) for x in seen.trace.of(Launched))
        if any(memory in x.event.launch.allocations and _is_given(x, pitch, step) for x in launches):
            yield from seen.problem(
                f"this treats {name(memory)} as {event.size.data} bytes in a row, but its rows of "
                f"{pitch.width} "
                f"bytes are padded, here to {pitch.step}.",
                f"Use `{'cudaMemset2D' if isinstance(event, Fill) else 'cudaMemcpy2D'}` with the pitch.",
                taint=event.size.taint,
                more=birthplace(seen.analysis, memory),
                subjects=seen.consequences(memory),
            )


def _in_kernel(seen: Seen[Launched], memory: Memory, pitch: Pitch) -> Iterator[Problem]:
    analysis, launch = seen.analysis, seen.event.launch
    run, index = run_of(analysis, launch), launch.allocations.index(memory)
    use = run.uses.get(index) if run else None
    step = use.type.size if use and use.type else None
    if run is None or use is None or not use.high or not step:
        return
    subjects = ((launch.kernel.name, memory.name),)
    if step > 1 and divmod(use.high - 1, pitch.step * step) == (pitch.rows - 1, pitch.width - 1):
        for fault in [x for x in run.of(OutOfBounds) if is_of(x, launch, memory)][:1]:
            yield from seen.problem(
                f"the pitch of {name(memory)} is in bytes, here {pitch.step}, but it is used as a count of "
                f"`{fault.type.name}`: {thread(fault.thread, run)} reaches byte {fault.offset} of "
                f"{memory.size}.",
                "Step from row to row through a `char *`, or divide the pitch by the element's size.",
                taint=memory.size_taint,
                site=fault.site,
                more=related(analysis, seen.event.site.node, "launched here"),
                subjects=subjects,
            )
    elif pitch.step != pitch.width and use.high == pitch.width * pitch.rows and not use.vague:
        copies = [x for x in seen.trace.of(Transfer) if memory in (x.target.memory, x.source.memory)]
        if any(copy.rows for copy in copies):
            yield from seen.problem(
                f"`{launch.kernel.name}` takes the rows of {name(memory)} to be {pitch.width} bytes "
                "apart, but "
                f"they are padded, here to {pitch.step}.",
                "Pass the pitch, and step from row to row by it.",
                taint=memory.size_taint,
                more=birthplace(analysis, memory),
                subjects=subjects,
            )
