"""Shuffles, votes and the other operations among the lanes of a warp."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warplens_rules.library.table import DEVICE, Call, primitive
from warplens_rules.model.ir import Node
from warplens_rules.model.types import INT, LONG, UNSIGNED, Type
from warplens_rules.values.arithmetic import promoted
from warplens_rules.values.conversions import as_int64, convert, to_bits, truth
from warplens_rules.values.taint import EXCHANGED, THREAD, VARYING
from warplens_rules.values.threads import WARP
from warplens_rules.values.value import (
    NOTHING,
    Array,
    Garbage,
    Mask,
    Value,
    at_lane,
    both,
    either,
    first_lane,
    lanes_value,
    number,
    unknown_from,
)

FULL = 0xFFFFFFFF
_WARP_WIDE: dict[str, Any] = {"where": DEVICE, "overloads": True}
_REDUCTIONS: dict[str, tuple[np.ufunc, int]] = {
    "add": (np.add, 0),
    "min": (np.minimum, FULL),
    "max": (np.maximum, -FULL),
    "and": (np.bitwise_and, -1),
    "or": (np.bitwise_or, 0),
    "xor": (np.bitwise_xor, 0),
}


class _ActiveMask(NamedTuple):
    """The origin of a value that `__activemask()` gave after the lanes had parted at `branch`."""

    branch: Node


def _word(call: Call) -> str:
    """What sets a function apart from its kin: the `up` of `__shfl_up_sync`, or of a tile's `shfl_up`."""
    return call.name.identifier.removesuffix("_sync").rpartition("_")[2]


def _meet(call: Call, mask: Value | None, value: Value | None) -> tuple[Any, Value, Mask]:
    """The lanes meet at an operation with that mask, to trade `value` or else at a barrier.

    Gives the mask, or None if it is unknown or absent, and the value in the lanes that are there.
    """
    named = None if mask is None else convert(mask, UNSIGNED).data
    if value is None:
        call.lanes.warp_barrier(call.node, named)
    met = (NOTHING, call.m.mask) if value is None else call.lanes.warp_exchange(call.node, named, value)
    is_partial = named is not None and not (named.__class__ is int and named == FULL)
    if mask is not None and is_partial and not call.lanes.is_alone:
        outside = both(call.m.mask, named >> call.lanes.threads.lane_in_warp & 1 == 0)
        if outside is not False:
            lane = first_lane(outside)
            details = ("caller", at_lane(named, lane), int(call.lanes.threads.lane_in_warp[lane]))
            call.lanes.mask_fault(call.node, outside, mask.taint | call.m.path, *details)
    return named, *met


def _source_lanes(call: Call, mode: str, operand: Any, width: int) -> Any:
    own = call.lanes.threads.lane_in_warp
    start = own & -width
    if mode == "shfl":
        return start | (operand & (width - 1))
    if mode == "up":
        source = own - (operand & 31)
        return np.where(source >= start, source, own)
    source = own + (operand & 31) if mode == "down" else own ^ (operand & 31)
    return np.where(source < start + width, source, own)


def moved(call: Call, value: Value, lanes: Any) -> Value:
    """Each lane gets the value of the one that `lanes` names."""
    if value.data.__class__ is dict:
        whole = Value(value.type, {at: moved(call, x, lanes) for at, x in value.data.items()}, value.taint)
        whole.fill = value.fill and moved(call, value.fill, lanes)
        return whole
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


def shuffle(call: Call, mask: Value | None, value: Value, operand: Value, width: Value) -> Value:
    if call.lanes.is_alone:
        agreed = _word(call) == "shfl" and number(operand) is not None and number(width) == WARP
        return call.lanes.traded(call.node, value.type, mask, agreed=agreed)
    m, node, threads, mode = call.m, call.node, call.lanes.threads, _word(call)
    (named, value, present), size = _meet(call, mask, value), number(width)
    if size is not None and size not in (1, 2, 4, 8, 16, 32):
        call.lanes.mask_fault(node, True, width.taint, "width", FULL, size)
        size = None
    if mask is not None and isinstance(mask.origin, _ActiveMask) and mode != "shfl":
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
        absent = both(m.mask, ~(exists & threads.spread(present)[lanes] & (named >> source & 1 != 0)))
        is_paired = absent is not False and _both_sides_shuffle(call.lanes.diverged)
        if is_paired:
            call.lanes.await_other_side(node)
        if is_paired and m.guesses:
            result = unknown_from(value.type, result)
        elif absent is not False and (result.data is None or not m.guesses):
            lane = first_lane(absent)
            fact = fact or call.lanes.absent_source(node, lane, at_lane(named, lane), int(source[lane]))
            spoiled = either(spoiled, absent)
    if spoiled is not False:
        result.garbage = Garbage(spoiled, fact)
    return result


def vote(call: Call, mask: Value | None, predicate: Value) -> Value:
    m, kind = call.m, _word(call)
    if call.lanes.is_alone:
        return call.lanes.traded(call.node, UNSIGNED if kind == "ballot" else INT, mask, agreed=True)
    named, predicate, present = _meet(call, mask, convert(predicate, INT))
    holds = truth(predicate)
    type_, taint = UNSIGNED if kind == "ballot" else INT, predicate.taint | m.path | EXCHANGED
    if holds is None or m.doubts or (mask is not None and named is None):
        return Value(type_, None, taint | THREAD)
    within = FULL if named is None else named
    votes, asked = (call.lanes.threads.ballot(lanes) & within for lanes in (both(present, holds), present))
    result = votes if kind == "ballot" else votes != 0 if kind == "any" else votes == asked
    return lanes_value(type_, result.astype(np.int64), taint)


def _peers(call: Call, named: Any, there: Mask) -> tuple[Any, Any]:
    """For each lane, the 32 lanes of its warp and which of them take part with it."""
    threads = call.lanes.threads
    positions = np.arange(WARP)
    lanes = np.minimum((threads.lanes - threads.lane_in_warp)[:, None] + positions, threads.count - 1)
    present = (threads.ballot(there) & named)[:, None] >> positions & 1 != 0
    return lanes, present


def unknown_lanes(call: Call, named: Any, value: Value) -> Value:
    """The unknown result of combining the values of the lanes in `named`."""
    m, result = call.m, unknown_from(value.type, value)
    result.taint, result.garbage = result.taint | EXCHANGED, None
    if value.garbage and named is not None and not m.doubts:
        spoiled = both(m.mask, call.lanes.threads.ballot(both(m.mask, value.garbage.lanes)) & named != 0)
        result.garbage = None if spoiled is False else Garbage(spoiled, value.garbage.fact)
    return result


def _reduced_type(call: Call) -> Type:
    return UNSIGNED if _word(call) in ("and", "or", "xor") else promoted(call.given[1].type)


@primitive(" ".join(f"__reduce_{x}_sync" for x in _REDUCTIONS), takes=2, gives=_reduced_type, **_WARP_WIDE)
def _reduce(call: Call) -> Value:
    if call.lanes.is_alone:
        return call.lanes.traded(call.node, _reduced_type(call), call.values()[0], agreed=True)
    named, value, there = _meet(call, call.value(0), convert(call.value(1), _reduced_type(call)))
    result = unknown_lanes(call, named, value)
    if named is None or call.m.doubts or value.data is None or value.type not in (INT, UNSIGNED):
        return result
    (lanes, present), (operation, neutral) = _peers(call, named, there), _REDUCTIONS[_word(call)]
    total = operation.reduce(np.where(present, call.lanes.threads.spread(value.data)[lanes], neutral), axis=1)
    known = convert(lanes_value(LONG, total, value.taint), value.type).retyped(value.type, EXCHANGED)
    known.garbage = result.garbage
    return known


@primitive("__match_any_sync", takes=2, gives=UNSIGNED, **_WARP_WIDE)
def _match(call: Call) -> Value:
    mask, value, *_ = call.values()
    named, value, there = _meet(call, mask, value)
    bits = to_bits(value)
    if bits is None or named is None or call.m.doubts:
        return Value(UNSIGNED, None, value.taint | EXCHANGED | THREAD)
    lanes, present = _peers(call, named, there)
    data = call.lanes.threads.spread(as_int64(bits))
    return lanes_value(
        UNSIGNED,
        ((present & (data[lanes] == data[:, None])) << np.arange(WARP)).sum(axis=1),
        value.taint | EXCHANGED,
    )


@primitive("__activemask", gives=UNSIGNED, **_WARP_WIDE)
def _active_mask(call: Call) -> Value:
    m, lanes = call.m, call.lanes
    if m.doubts or lanes.is_alone:
        return Value(UNSIGNED, None, THREAD | VARYING * lanes.is_alone)
    result = lanes_value(UNSIGNED, lanes.threads.ballot(m.mask), m.path)
    if lanes.diverged is not None and m.mask is True:
        result.origin = _ActiveMask(lanes.diverged)
    return result


@primitive("__syncwarp", **_WARP_WIDE)
def _sync_warp(call: Call) -> Value:
    _meet(call, call.value(0) if call.given else Value(UNSIGNED, FULL), None)
    return NOTHING


def _operands(call: Call) -> tuple[Value | None, list[Value]]:
    """The mask, which the functions from before CUDA 9 lack, and the rest."""
    given = call.values()
    return (given[0], given[1:]) if call.name.identifier.endswith("_sync") else (None, given)


def _moved_type(call: Call) -> Type:
    return promoted(_operands(call)[1][0].type)


@primitive("__shfl __shfl_up __shfl_down __shfl_xor", takes=2, gives=_moved_type, **_WARP_WIDE)
@primitive(
    "__shfl_sync __shfl_up_sync __shfl_down_sync __shfl_xor_sync", takes=3, gives=_moved_type, **_WARP_WIDE
)
def _shuffle(call: Call) -> Value:
    mask, (value, operand, *width) = _operands(call)
    return shuffle(
        call, mask, convert(value, promoted(value.type)), operand, width[0] if width else Value(INT, WARP)
    )


@primitive("__any __all", takes=1, gives=INT, **_WARP_WIDE)
@primitive("__any_sync __all_sync", takes=2, gives=INT, **_WARP_WIDE)
@primitive("__ballot", takes=1, gives=UNSIGNED, **_WARP_WIDE)
@primitive("__ballot_sync", takes=2, gives=UNSIGNED, **_WARP_WIDE)
def _vote(call: Call) -> Value:
    mask, (predicate, *_) = _operands(call)
    return vote(call, mask, predicate)
