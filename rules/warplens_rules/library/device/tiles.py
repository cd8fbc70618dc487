"""What `cooperative_groups.h` builds on. Each takes first the span of its group.

A span is the size of a tile, or one of the numbers below.
"""

from __future__ import annotations

from warplens_rules.library.device.modelling import uncomputed
from warplens_rules.library.device.warp import shuffle, unknown_lanes, vote
from warplens_rules.library.table import DEVICE, Call, primitive
from warplens_rules.model.types import BOOL, INT, NO_RANK, UNSIGNED, Type
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.taint import EXCHANGED, THREAD
from warplens_rules.values.threads import WARP
from warplens_rules.values.value import NOTHING, Value, both, lanes_value, number

# The last is some lanes of a warp that happen to run together.
_BLOCK, _GRID, _COALESCED = 0, -1, -2


def _size(call: Call) -> int | None:
    """None for a group that is no tile."""
    span: int | None = number(call.value(0))
    return span if span and span > 0 else None


def _mask(call: Call) -> Value | None:
    size = _size(call)
    if size is None or size > WARP:
        return None
    bits = (1 << size) - 1
    return lanes_value(
        UNSIGNED, bits if size == WARP else bits << (call.lanes.threads.lane_in_warp & -size), 0
    )


@primitive("__warplens_sync", where=DEVICE, takes=1)
def _synchronise(call: Call) -> Value:
    span, lanes = number(call.value(0)), call.lanes
    if span is None:
        lanes.unknown_order(call.node, "it is not known which threads the group has")
    elif span == _BLOCK:
        lanes.block_barrier(call.node)
    elif span == _GRID:
        lanes.grid_barrier(call.node)
    elif span == _COALESCED:
        lanes.warp_barrier(call.node)
    else:
        lanes.tile_barrier(call.node, span)
    return NOTHING


def _exchanged(call: Call, type_: Type, value: Value) -> Value:
    _synchronise(call)
    return uncomputed(call, type_).retyped(type_, value.taint | EXCHANGED | THREAD)


@primitive(" ".join(f"__warplens_{x}" for x in ("shfl", "up", "down", "xor")), where=DEVICE, takes=3)
def _shuffle(call: Call) -> Value:
    _, value, operand = call.values()
    if call.lanes.is_alone:
        agreed = call.name.identifier.endswith("shfl") and number(operand) is not None
        return call.lanes.traded(call.node, value.type, _size(call), agreed=agreed)
    mask = _mask(call)
    if mask is None:
        return _exchanged(call, value.type, value)
    return shuffle(call, mask, value, operand, Value(INT, _size(call)))


@primitive(" ".join(f"__warplens_{x}" for x in ("any", "all", "ballot", "match")), where=DEVICE, takes=2)
def _vote(call: Call) -> Value:
    name, value = call.name.identifier.removeprefix("__warplens_"), call.value(1)
    if call.lanes.is_alone:
        type_ = INT if name in ("any", "all") else UNSIGNED
        return call.lanes.traded(call.node, type_, _size(call), agreed=name != "match")
    mask = _mask(call)
    if mask is None or name == "match":
        return _exchanged(call, UNSIGNED, value)
    result = vote(call, mask, value)
    start = lanes_value(UNSIGNED, call.lanes.threads.lane_in_warp & -(_size(call) or WARP), 0)
    return binary(">>", result, start) if name == "ballot" else result


@primitive("__warplens_can_combine", where=DEVICE, takes=2)
def _can_combine(call: Call) -> Value:
    """Whether shuffling the value through the tile would give a result that is known."""
    m, value = call.m, call.value(1)
    is_known = value.data is not None and not m.doubts and (value.type.rank != NO_RANK or not m.guesses)
    mask = _mask(call) if is_known and not call.lanes.is_alone else None
    if mask is None:
        return Value(BOOL, 0)
    # A tile that lacks some of its threads gives nothing defined.
    return Value(BOOL, int(both(m.mask, call.lanes.threads.ballot(m.mask) & mask.data != mask.data) is False))


@primitive("__warplens_combined", where=DEVICE, takes=3)
def _combined(call: Call) -> Value:
    """The unknown result of a reduction or a scan. The last argument says if all threads get the same."""
    value, agreed = call.value(1), bool(number(call.value(2)))
    if call.lanes.is_alone:
        return call.lanes.traded(call.node, value.type, _size(call), agreed=agreed)
    mask = _mask(call)
    if mask is None:
        return _exchanged(call, value.type, value)
    _synchronise(call)
    if value.data is not None:
        uncomputed(call, value.type)
    return unknown_lanes(call, mask.data, value).retyped(value.type, 0 if agreed else THREAD)
