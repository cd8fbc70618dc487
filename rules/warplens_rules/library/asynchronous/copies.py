"""`cp.async`, `__pipeline_memcpy_async` and `memcpy_async`, with their groups.

The bytes move at once. That is no cheat, since whatever touches them before their wait is a fault.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.library.asynchronous.operands import active, by_number, is_in, misuse, placed_instruction
from warplens_rules.library.instructions.formats import vector_type
from warplens_rules.library.instructions.table import Form, Op, Refused, Step
from warplens_rules.library.lanes import Lanes
from warplens_rules.library.table import DEVICE, Call, primitive
from warplens_rules.model.ir import Node
from warplens_rules.model.types import (
    BOOL,
    LONG,
    UNSIGNED,
    UNSIGNED_CHAR,
    Type,
    array_of,
    extent,
)
from warplens_rules.values.arithmetic import binary, displace
from warplens_rules.values.conversions import convert
from warplens_rules.values.events import COPIES, Agent, Complete, Issue, Reach, Wait
from warplens_rules.values.taint import LOADED, VARYING
from warplens_rules.values.transfers import BULK, BUT_THE_OLDEST, Breach, Phase, Work, share
from warplens_rules.values.value import NOTHING, ZERO, Ref, Value, lanes_value, number, ref_at, unknown_from

_CHUNKS: dict[int | None, Type] = {4: UNSIGNED, 8: vector_type(UNSIGNED, 2), 16: vector_type(UNSIGNED, 4)}
_ZERO_BYTE = Value(UNSIGNED_CHAR, 0)


def announce(lanes: Lanes, node: Node, place: Ref, agent: Agent, phase: Phase | None = None) -> Ref:
    """The next access to `place` goes on until a wait. One beyond shared memory is taken to end at once."""
    if place.memory is not None and place.memory.space == "shared":
        lanes.write(Issue, node, agent, Work(place, phase))
    return place


def byte_places(lanes: Lanes, ref: Ref, node: Node) -> tuple[Any, Any] | None:
    """Where there is real data: the bytes, and for each running lane a row of the indices at `ref`."""
    found = lanes.bytes_at(ref, node)
    if found is None:
        return None
    starts = lanes.threads.spread(found[1])[active(lanes)]
    return found[0], starts[:, None] + np.arange(extent(ref.type))


def copy_block(
    lanes: Lanes, node: Node, to: Ref, origin: Ref, agent: Agent, phase: Phase | None = None
) -> None:
    """Their type is a `share`. A bulk copy into shared memory is followed only with its `phase`."""
    m = lanes.m
    value = m.load(origin if phase else announce(lanes, node, origin, agent), node)
    m.store(announce(lanes, node, to, agent, phase) if phase or agent is COPIES else to, value, node)
    if (written := byte_places(lanes, to, node)) and (read := byte_places(lanes, origin, node)):
        written[0][written[1]] = read[0][read[1]]


def _copy_chunk(
    lanes: Lanes, node: Node, target: Value, source: Value, size: Value, taken: Value | None
) -> None:
    """`taken` bytes come from the source, and the rest are zero."""
    m, mask, chunk = lanes.m, lanes.m.mask, _CHUNKS.get(number(size))
    if not (
        is_in(lanes, node, target, "shared", "the copy") and is_in(lanes, node, source, "global", "the copy")
    ):
        lanes.unknown_write(node)
        return
    if chunk is None:
        if number(size) is not None:
            deed = f"starts a copy of {number(size)} bytes, where only 4, 8 or 16 can be copied"
            misuse(lanes, node, True, size.taint, Breach("size", deed))
        lanes.unknown_order(node, "the size of an asynchronous copy is not known", Reach.THREAD)
        lanes.unknown_write(node)
        return
    if taken is not None and taken.data is None:
        lanes.gap(node, "it is not known how many bytes an asynchronous copy reads")
        m.store(
            announce(lanes, node, ref_at(target, chunk), COPIES), unknown_from(chunk, taken, source), node
        )
        return
    whole = extent(chunk)
    for count, m.mask in by_number(mask, whole if taken is None else taken.data):
        if not 0 <= count <= whole:
            deed = f"asks for {count} bytes of the source in a copy of {whole}"
            misuse(lanes, node, True, (taken or size).taint, Breach("size", deed))
            continue
        value = _padded(lanes, node, source, chunk, count)
        m.store(
            announce(lanes, node, ref_at(target, value.type if count < whole == 4 else chunk), COPIES),
            value,
            node,
        )
    m.mask = mask


def _padded(lanes: Lanes, node: Node, source: Value, chunk: Type, count: int) -> Value:
    whole = extent(chunk)
    if count == whole:
        return lanes.m.load(ref_at(source, chunk), node)
    type_ = chunk if chunk.is_aggregate else array_of(UNSIGNED_CHAR, whole)
    zeros = dict.fromkeys(range(count, whole), _ZERO_BYTE)
    start = lanes.m.load(ref_at(source, array_of(UNSIGNED_CHAR, count)), node) if count else Value(type_, {})
    return Value(type_, start.data | zeros) if start.data.__class__ is dict else start.retyped(type_)


def commit(lanes: Lanes, node: Node, agent: Agent = COPIES) -> None:
    """What was started since the last commit becomes a group."""
    lanes.write(Complete, node, agent=agent)


def wait(lanes: Lanes, node: Node, kept: int | None, agent: Agent = COPIES) -> None:
    """All groups but the newest `kept` end."""
    if kept is None:
        lanes.gap(node, "it is not known how many groups of copies are waited for")
    lanes.write(Wait, node, agent, kept)


@placed_instruction("cp.async.ca cp.async.cg")
def _copy(form: Form) -> Step:
    form.words(r"shared shared::cta global L2::\d+B")
    is_cut = len(form.operands) - form.has("L2::cache_hint") == 4
    if len(form.operands) < 3:
        raise Refused

    def run(op: Op) -> None:
        target, source, size = op.address(0, "shared"), op.address(1, "global"), op.value(2)
        taken = op.value(3) if is_cut else None
        if taken is not None and op.operands[3].type is BOOL:
            taken = binary("*", binary("==", taken, ZERO), size)
        if form.name.endswith("cg") and number(size) in (4, 8):
            misuse(
                op.lanes,
                op.node,
                True,
                size.taint,
                Breach("size", "gives `cp.async.cg` another size than 16"),
            )
        _copy_chunk(op.lanes, op.node, target, source, size, taken)

    return run


@placed_instruction("cp.async.commit_group cp.async.bulk.commit_group")
def _commit_group(form: Form) -> Step:
    form.takes(0)
    return lambda op: commit(op.lanes, op.node, BULK if "bulk" in form.name else COPIES)


@placed_instruction("cp.async.wait_group cp.async.bulk.wait_group")
def _wait_group(form: Form) -> Step:
    form.takes(1)
    form.has("read")
    return lambda op: wait(op.lanes, op.node, number(op.value(0)), BULK if "bulk" in form.name else COPIES)


@placed_instruction("cp.async.wait_all")
def _wait_all(form: Form) -> Step:
    def run(op: Op) -> None:
        commit(op.lanes, op.node)
        wait(op.lanes, op.node, 0)

    return run


@primitive("__pipeline_memcpy_async", where=DEVICE, takes=3)
def _pipeline_copy(call: Call) -> Value:
    target, source, size, *zeros = call.values()
    taken = convert(binary("-", size, zeros[0]), LONG) if zeros else None
    _copy_chunk(call.lanes, call.node, target, source, size, taken)
    return NOTHING


@primitive("__pipeline_commit", where=DEVICE)
def _pipeline_commit(call: Call) -> Value:
    commit(call.lanes, call.node)
    return NOTHING


@primitive("__pipeline_wait_prior", where=DEVICE, takes=1)
def _pipeline_wait(call: Call) -> Value:
    wait(call.lanes, call.node, number(call.value(0)))
    return NOTHING


@primitive("__warplens_wait_for_oldest", where=DEVICE)
def _wait_for_oldest(call: Call) -> Value:
    """For the model of `cuda::pipeline`."""
    wait(call.lanes, call.node, BUT_THE_OLDEST)
    return NOTHING


def _copy_among(
    call: Call, target: Value, source: Value, size: Value, alignment: int, rank: Value, among: Value
) -> None:
    """Each of `among` threads copies one stretch. CUDA does not say which, so code may rely on none."""
    m, lanes, node, mask = call.m, call.lanes, call.node, call.m.mask
    spaces = {getattr(each.memory, "space", "") for each in (target, source)}
    if any(x.data is None for x in (size, rank, among)) or spaces & {"local", "proxy", "literal"}:
        lanes.unknown_order(node, "the bytes that `memcpy_async` copies are not known", Reach.THREAD)
        if target.memory is not None:
            m.forget(target.memory, LOADED | VARYING)
        return
    unit = max(alignment, 4)
    each = -(-size.data // (among.data * unit)) * unit
    start = lanes_value(LONG, each * rank.data, rank.taint | size.taint)
    to, origin = Value(target.type, None), Value(source.type, None)
    displace(target, to, start, 1)
    displace(source, origin, start, 1)
    counts = np.clip(size.data - start.data, 0, each)
    for count, m.mask in by_number(mask, counts if counts.ndim else int(counts)):
        if count:
            type_ = share(count, alignment)
            copy_block(lanes, node, ref_at(to, type_), ref_at(origin, type_), COPIES)
    m.mask = mask


@primitive("__warplens_copy_async", where=DEVICE, takes=6)
def _copy_for_model(call: Call) -> Value:
    """The target, the source, the size, the alignment that is promised, and a rank among so many threads."""
    target, source, size, alignment, rank, among, *_ = call.values()
    promised = number(alignment) or 1
    if size.data is not None:
        deed = f"promises an alignment of {promised} for a size that is no multiple of it"
        misuse(call.lanes, call.node, size.data % promised != 0, size.taint, Breach("size", deed))
    _copy_among(call, target, source, size, promised, rank, among)
    return NOTHING
