"""Shuffles, votes and the other operations among the lanes of a warp."""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.library.table import DEVICE, Call, primitive
from warplens_rules.model.ir import Node
from warplens_rules.model.types import INT, LONG, UNSIGNED, Type
from warplens_rules.values.arithmetic import promoted
from warplens_rules.values.conversions import as_int64, boolean, convert, to_bits, truth
from warplens_rules.values.taint import EXCHANGED, THREAD
from warplens_rules.values.threads import WARP
from warplens_rules.values.value import (
    NOTHING,
    Array,
    Garbage,
    Value,
    at_lane,
    both,
    either,
    first_lane,
    lanes_value,
    number,
    unknown_from,
    without,
)

FULL = 0xFFFFFFFF
_WARP_WIDE: dict[str, Any] = {"where": DEVICE, "overloads": True}


class _ActiveMask:
    """The origin of a value that `__activemask()` gave after the lanes had parted at `branch`."""

    def __init__(self, branch: Node) -> None:
        self.branch = branch


def _meet(call: Call, mask: Value | None, *, orders: bool = False) -> Any:
    """The lanes meet at an operation with that mask. Gives the mask, or None if it is unknown or absent."""
    named = None if mask is None else convert(mask, UNSIGNED).data
    (call.lanes.warp_barrier if orders else call.lanes.warp_exchange)(call.node, named)
    if mask is not None and named is not None and not (named.__class__ is int and named == FULL):
        outside = both(call.m.mask, named >> call.lanes.threads.lane_in_warp & 1 == 0)
        if outside is not False:
            lane = first_lane(outside)
            details = ("caller", at_lane(named, lane), int(call.lanes.threads.lane_in_warp[lane]))
            call.lanes.mask_fault(call.node, outside, mask.taint | call.m.path, *details)
    return named


def _source_lanes(call: Call, mode: str, operand: Any, width: int) -> Any:
    own = call.lanes.threads.lane_in_warp
    start = own & -width
    if mode == "idx":
        return start | (operand & (width - 1))
    if mode == "up":
        source = own - (operand & 31)
        return np.where(source >= start, source, own)
    source = own + (operand & 31) if mode == "down" else own ^ (operand & 31)
    return np.where(source < start + width, source, own)


def moved(call: Call, value: Value, lanes: Any) -> Value:
    """Each lane gets the value of the one that `lanes` names."""
    if value.data.__class__ is dict:
        return Value(
            value.type, {at: moved(call, item, lanes) for at, item in value.data.items()}, value.taint
        )
    result = value.retyped(value.type, EXCHANGED)
    result.wrap = None
    if value.garbage:
        spoiled = both(call.m.mask, call.lanes.threads.spread(value.garbage.lanes)[lanes])
        result.garbage = None if spoiled is False else Garbage(spoiled, value.garbage.fact)
    if value.data.__class__ is Array:
        result.data = value.data[lanes]
    return result


def _both_sides_shuffle(branch: Node | None) -> bool:
    """Shuffles on the two sides of a branch pair up, and read each other's lanes."""
    sides = (getattr(branch, "then", None), getattr(branch, "otherwise", None))
    return all(side is not None and "shfl" in side.text for side in sides)


def shuffle(call: Call, mode: str, mask: Value | None, value: Value, operand: Value, width: Value) -> Value:
    m, node, threads = call.m, call.node, call.lanes.threads
    named, size = _meet(call, mask), number(width)
    if size is not None and size not in (1, 2, 4, 8, 16, 32):
        call.lanes.mask_fault(node, True, width.taint, "width", FULL, size)
        size = None
    if mask is not None and isinstance(mask.origin, _ActiveMask) and mode != "idx":
        call.lanes.mask_fault(node, True, 0, "active", FULL, 0, mask.origin.branch)
    whole = m.mask is True and not threads.per_block % WARP and (named is None or np.all(named == FULL))
    if size is None or operand.data is None or (whole and value.data is None and value.garbage is None):
        result = Value(value.type, None, value.taint | operand.taint | EXCHANGED)
        result.memory = value.memory
        return result
    source = _source_lanes(call, mode, convert(operand, INT).data, size)
    exists = threads.rank - threads.lane_in_warp + source < threads.per_block
    lanes = np.where(exists, threads.lanes - threads.lane_in_warp + source, threads.lanes)
    result = moved(call, value, lanes)
    result.taint |= operand.taint
    spoiled, fact = result.garbage or (False, None)
    if not m.guesses and named is None:
        named = FULL
    if not whole and named is not None and not m.doubts:
        absent = both(m.mask, ~(exists & threads.spread(m.mask)[lanes] & (named >> source & 1 != 0)))
        if absent is not False and _both_sides_shuffle(call.lanes.diverged):
            result = unknown_from(value.type, result)
            if not m.guesses:
                m.unmodelled(node, "shuffles on the two sides of a branch read each other's lanes")
        elif absent is not False and (result.data is None or not m.guesses):
            lane = first_lane(absent)
            fact = fact or call.lanes.absent_source(node, lane, at_lane(named, lane), int(source[lane]))
            spoiled = either(spoiled, absent)
    if spoiled is not False:
        result.garbage = Garbage(spoiled, fact)
    return result


def ballot(call: Call, mask: Value | None, predicate: Value) -> tuple[Value, Value]:
    """The lanes of each warp for which the predicate holds, and those that were asked."""
    named, holds = _meet(call, mask), truth(convert(predicate, INT))
    taint = predicate.taint | call.m.path | EXCHANGED
    if holds is None or call.m.doubts or (mask is not None and named is None):
        return Value(UNSIGNED, None, taint | THREAD), Value(UNSIGNED, None, taint)
    within = FULL if named is None else named
    votes, asked = (
        call.lanes.threads.ballot(lanes) & within for lanes in (both(call.m.mask, holds), call.m.mask)
    )
    return lanes_value(UNSIGNED, votes, taint), lanes_value(UNSIGNED, asked, taint)


def vote(call: Call, kind: str, mask: Value | None, predicate: Value) -> Value:
    votes, asked = ballot(call, mask, predicate)
    if kind == "ballot":
        return votes
    return convert(
        boolean(
            None if votes.data is None else votes.data != 0 if kind == "any" else votes.data == asked.data,
            votes,
        ),
        INT,
    )


def peers(call: Call, named: Any) -> tuple[Any, Any]:
    """For each lane, the 32 lanes of its warp and which of them take part with it."""
    threads = call.lanes.threads
    positions = np.arange(WARP)
    lanes = np.minimum((threads.lanes - threads.lane_in_warp)[:, None] + positions, threads.count - 1)
    present = (threads.ballot(call.m.mask) & named)[:, None] >> positions & 1 != 0
    return lanes, present


def unknown_lanes(call: Call, named: Any, value: Value) -> Value:
    """The unknown result of combining the values of the lanes in `named`."""
    result = unknown_from(value.type, value)
    result.taint |= EXCHANGED
    result.garbage = _spread_garbage(call, named, value)
    return result


def _spread_garbage(call: Call, named: Any, value: Value) -> Garbage | None:
    if not value.garbage or named is None or call.m.doubts:
        return None
    spoiled = both(
        call.m.mask, call.lanes.threads.ballot(both(call.m.mask, value.garbage.lanes)) & named != 0
    )
    return None if spoiled is False else Garbage(spoiled, value.garbage.fact)


def _reduce_lanes(call: Call, operation: str, named: Any, value: Value) -> Value:
    if named is None or call.m.doubts or value.data is None or value.type not in (INT, UNSIGNED):
        return unknown_lanes(call, named, value)
    lanes, present = peers(call, named)
    data = call.lanes.threads.spread(value.data)[lanes]
    if operation in ("min", "max"):
        total = getattr(np, operation)(
            np.where(present, data, call.lanes.threads.spread(value.data)[:, None]), axis=1
        )
    elif operation == "and":
        total = np.bitwise_and.reduce(np.where(present, data, -1), axis=1)
    else:
        total = {"add": np.add, "or": np.bitwise_or, "xor": np.bitwise_xor}[operation].reduce(
            np.where(present, data, 0), axis=1
        )
    result = convert(lanes_value(LONG, total, value.taint), value.type).retyped(value.type, EXCHANGED)
    result.garbage = _spread_garbage(call, named, value)
    return result


@primitive("__match_any_sync", takes=2, gives=UNSIGNED, **_WARP_WIDE)
def _match(call: Call) -> Value:
    mask, value, *_ = call.values()
    named, bits = _meet(call, mask), to_bits(value)
    if bits is None or named is None or call.m.doubts:
        return Value(UNSIGNED, None, value.taint | EXCHANGED | THREAD)
    lanes, present = peers(call, named)
    data = call.lanes.threads.spread(as_int64(bits))
    return lanes_value(
        UNSIGNED,
        ((present & (data[lanes] == data[:, None])) << np.arange(WARP)).sum(axis=1),
        value.taint | EXCHANGED,
    )


@primitive("__activemask", gives=UNSIGNED, **_WARP_WIDE)
def _active_mask(call: Call) -> Value:
    m, lanes = call.m, call.lanes
    if m.doubts:
        return Value(UNSIGNED, None, THREAD)
    result = lanes_value(UNSIGNED, lanes.threads.ballot(m.mask), m.path)
    if lanes.diverged is not None and without(True, m.mask) is False:
        result.origin = _ActiveMask(lanes.diverged)
    return result


@primitive("__syncwarp", **_WARP_WIDE)
def _sync_warp(call: Call) -> Value:
    _meet(call, call.value(0) if call.given else Value(UNSIGNED, FULL), orders=True)
    return NOTHING


def _define_shuffle(mode: str, masked: bool) -> None:
    def gives(call: Call) -> Type:
        return promoted(call.given[masked].type)

    name = f"__shfl{'' if mode == 'idx' else '_' + mode}{'_sync' * masked}"

    @primitive(name, takes=2 + masked, gives=gives, **_WARP_WIDE)
    def run(call: Call) -> Value:
        given = call.values()
        value, operand, width, *_ = (*given[masked:], Value(INT, WARP))
        return shuffle(call, mode, given[0] if masked else None, convert(value, gives(call)), operand, width)


def _define_vote(kind: str, masked: bool) -> None:
    gives = UNSIGNED if kind == "ballot" else INT

    @primitive(f"__{kind}{'_sync' * masked}", takes=1 + masked, gives=gives, **_WARP_WIDE)
    def run(call: Call) -> Value:
        return vote(call, kind, call.value(0) if masked else None, call.value(masked))


def _define_reduction(operation: str) -> None:
    def gives(call: Call) -> Type:
        return UNSIGNED if operation in ("and", "or", "xor") else promoted(call.given[1].type)

    @primitive(f"__reduce_{operation}_sync", takes=2, gives=gives, **_WARP_WIDE)
    def run(call: Call) -> Value:
        mask, value, *_ = call.values()
        return _reduce_lanes(call, operation, _meet(call, mask), convert(value, gives(call)))


for _masked in (False, True):
    for _name in ("idx", "up", "down", "xor"):
        _define_shuffle(_name, _masked)
    for _name in ("ballot", "any", "all"):
        _define_vote(_name, _masked)
for _name in ("add", "min", "max", "and", "or", "xor"):
    _define_reduction(_name)
