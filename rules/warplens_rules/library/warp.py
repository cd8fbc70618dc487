"""Shuffles, votes and the other operations among the lanes of a warp."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from warplens_rules.judge.facts import BadWarpMask
from warplens_rules.model.ir import Node
from warplens_rules.model.types import INT, LONG, UNSIGNED
from warplens_rules.modes.sampled.lane_machine import LaneMachine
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
Intrinsic = Callable[[LaneMachine, list[Value], Node], Value]


class _ActiveMask:
    """The origin of a value that `__activemask()` gave after the lanes had parted at `branch`."""

    def __init__(self, branch: Node) -> None:
        self.branch = branch


def meet(m: LaneMachine, mask: Value | None, node: Node) -> Any:
    """The lanes meet at an operation with that mask. Gives the mask, or None if it is unknown or absent."""
    named = None if mask is None else convert(mask, UNSIGNED).data
    m.warp_barrier(node, named)
    if mask is not None and named is not None and not (named.__class__ is int and named == FULL):
        outside = both(m.mask, named >> m.threads.lane_in_warp & 1 == 0)
        if outside is not False:
            lane = first_lane(outside)
            details = ("caller", at_lane(named, lane), int(m.threads.lane_in_warp[lane]))
            m.fault_here(BadWarpMask, node, outside, mask.taint | m.path, *details)
    return named


def _source_lanes(m: LaneMachine, mode: str, operand: Any, width: int) -> Any:
    own = m.threads.lane_in_warp
    start = own & -width
    if mode == "idx":
        return start | (operand & (width - 1))
    if mode == "up":
        source = own - (operand & 31)
        return np.where(source >= start, source, own)
    source = own + (operand & 31) if mode == "down" else own ^ (operand & 31)
    return np.where(source < start + width, source, own)


def moved(m: LaneMachine, value: Value, lanes: Any) -> Value:
    """Each lane gets the value of the one that `lanes` names."""
    if value.data.__class__ is dict:
        return Value(value.type, {at: moved(m, item, lanes) for at, item in value.data.items()}, value.taint)
    result = value.retyped(value.type, EXCHANGED)
    result.wrap = None
    if value.garbage:
        spoiled = both(m.mask, m.threads.spread(value.garbage.lanes)[lanes])
        result.garbage = None if spoiled is False else Garbage(spoiled, value.garbage.fact)
    if value.data.__class__ is Array:
        result.data = value.data[lanes]
    return result


def _both_sides_shuffle(branch: Node | None) -> bool:
    """Shuffles on the two sides of a branch pair up, and read each other's lanes."""
    sides = (getattr(branch, "then", None), getattr(branch, "otherwise", None))
    return all(side is not None and "shfl" in side.text for side in sides)


def shuffle(
    m: LaneMachine, mode: str, mask: Value | None, value: Value, operand: Value, width: Value, node: Node
) -> Value:
    named, threads, size = meet(m, mask, node), m.threads, number(width)
    if size is not None and size not in (1, 2, 4, 8, 16, 32):
        m.fault_here(BadWarpMask, node, True, width.taint, "width", FULL, size)
        size = None
    if mask is not None and isinstance(mask.origin, _ActiveMask) and mode != "idx":
        m.fault_here(BadWarpMask, node, True, 0, "active", FULL, 0, mask.origin.branch)
    whole = m.mask is True and not threads.per_block % WARP and (named is None or np.all(named == FULL))
    if size is None or operand.data is None or (whole and value.data is None and value.garbage is None):
        result = Value(value.type, None, value.taint | operand.taint | EXCHANGED)
        result.memory = value.memory
        return result
    source = _source_lanes(m, mode, convert(operand, INT).data, size)
    exists = threads.rank - threads.lane_in_warp + source < threads.per_block
    lanes = np.where(exists, threads.lanes - threads.lane_in_warp + source, threads.lanes)
    result = moved(m, value, lanes)
    result.taint |= operand.taint
    spoiled, fact = result.garbage or (False, None)
    if not m.skips_data and named is None:
        named = FULL
    if not whole and named is not None and not m.doubts:
        absent = both(m.mask, ~(exists & threads.spread(m.mask)[lanes] & (named >> source & 1 != 0)))
        if absent is not False and _both_sides_shuffle(m.diverged):
            result = unknown_from(value.type, result)
            if not m.skips_data:
                m.unmodelled(node, "shuffles on the two sides of a branch read each other's lanes")
        elif absent is not False and (result.data is None or not m.skips_data):
            lane = first_lane(absent)
            details: Any = ("source", at_lane(named, lane), int(source[lane]))
            fact = fact or BadWarpMask(m.site(node), threads.thread(lane), m.path | THREAD, *details)
            spoiled = either(spoiled, absent)
    if spoiled is not False:
        result.garbage = Garbage(spoiled, fact)
    return result


def ballot(m: LaneMachine, mask: Value | None, predicate: Value, node: Node) -> tuple[Value, Value]:
    """The lanes of each warp for which the predicate holds, and those that were asked."""
    named, holds = meet(m, mask, node), truth(convert(predicate, INT))
    taint = predicate.taint | m.path | EXCHANGED
    if holds is None or m.doubts or (mask is not None and named is None):
        return Value(UNSIGNED, None, taint | THREAD), Value(UNSIGNED, None, taint)
    within = FULL if named is None else named
    votes, asked = (m.threads.ballot(lanes) & within for lanes in (both(m.mask, holds), m.mask))
    return lanes_value(UNSIGNED, votes, taint), lanes_value(UNSIGNED, asked, taint)


def vote(m: LaneMachine, kind: str, mask: Value | None, predicate: Value, node: Node) -> Value:
    votes, asked = ballot(m, mask, predicate, node)
    if kind == "ballot":
        return votes
    return convert(
        boolean(
            None if votes.data is None else votes.data != 0 if kind == "any" else votes.data == asked.data,
            votes,
        ),
        INT,
    )


def peers(m: LaneMachine, named: Any) -> tuple[Any, Any]:
    """For each lane, the 32 lanes of its warp and which of them take part with it."""
    threads = m.threads
    positions = np.arange(WARP)
    lanes = np.minimum((threads.lanes - threads.lane_in_warp)[:, None] + positions, threads.count - 1)
    present = (threads.ballot(m.mask) & named)[:, None] >> positions & 1 != 0
    return lanes, present


def unknown_lanes(m: LaneMachine, named: Any, value: Value) -> Value:
    """The unknown result of combining the values of the lanes in `named`."""
    result = unknown_from(value.type, value)
    result.taint |= EXCHANGED
    result.garbage = _spread_garbage(m, named, value)
    return result


def _spread_garbage(m: LaneMachine, named: Any, value: Value) -> Garbage | None:
    if not value.garbage or named is None or m.doubts:
        return None
    spoiled = both(m.mask, m.threads.ballot(both(m.mask, value.garbage.lanes)) & named != 0)
    return None if spoiled is False else Garbage(spoiled, value.garbage.fact)


def _reduce_lanes(m: LaneMachine, operation: str, named: Any, value: Value) -> Value:
    if named is None or m.doubts or value.data is None or value.type not in (INT, UNSIGNED):
        return unknown_lanes(m, named, value)
    lanes, present = peers(m, named)
    data = m.threads.spread(value.data)[lanes]
    if operation in ("min", "max"):
        total = getattr(np, operation)(np.where(present, data, m.threads.spread(value.data)[:, None]), axis=1)
    elif operation == "and":
        total = np.bitwise_and.reduce(np.where(present, data, -1), axis=1)
    else:
        total = {"add": np.add, "or": np.bitwise_or, "xor": np.bitwise_xor}[operation].reduce(
            np.where(present, data, 0), axis=1
        )
    result = convert(lanes_value(LONG, total, value.taint), value.type).retyped(value.type, EXCHANGED)
    result.garbage = _spread_garbage(m, named, value)
    return result


def _match(m: LaneMachine, given: list[Value], node: Node) -> Value:
    named, value, bits = meet(m, given[0], node), given[1], to_bits(given[1])
    if bits is None or named is None or m.doubts:
        return Value(UNSIGNED, None, value.taint | EXCHANGED | THREAD)
    lanes, present = peers(m, named)
    data = m.threads.spread(as_int64(bits))
    return lanes_value(
        UNSIGNED,
        ((present & (data[lanes] == data[:, None])) << np.arange(WARP)).sum(axis=1),
        value.taint | EXCHANGED,
    )


def _active_mask(m: LaneMachine, given: list[Value], node: Node) -> Value:
    result = (
        Value(UNSIGNED, None, THREAD) if m.doubts else lanes_value(UNSIGNED, m.threads.ballot(m.mask), m.path)
    )
    if m.diverged is not None and without(True, m.mask) is False and not m.doubts:
        result.origin = _ActiveMask(m.diverged)
    return result


def _sync_warp(m: LaneMachine, given: list[Value], node: Node) -> Value:
    meet(m, given[0] if given else Value(UNSIGNED, FULL), node)
    return NOTHING


def _shuffle(mode: str, masked: bool) -> Intrinsic:
    def run(m: LaneMachine, given: list[Value], node: Node) -> Value:
        value, operand, width = (*given[masked:], Value(INT, WARP))[:3]
        return shuffle(
            m, mode, given[0] if masked else None, convert(value, promoted(value.type)), operand, width, node
        )

    return run


def _vote(kind: str, masked: bool) -> Intrinsic:
    return lambda m, given, node: vote(m, kind, given[0] if masked else None, given[masked], node)


def _reduce(operation: str) -> Intrinsic:
    def run(m: LaneMachine, given: list[Value], node: Node) -> Value:
        mask, value = given
        type_ = UNSIGNED if operation in ("and", "or", "xor") else promoted(value.type)
        return _reduce_lanes(m, operation, meet(m, mask, node), convert(value, type_))

    return run


WARP_INTRINSICS: dict[str, Intrinsic] = {
    "__syncwarp": _sync_warp,
    "__activemask": _active_mask,
    "__match_any_sync": _match,
    **{f"__reduce_{name}_sync": _reduce(name) for name in ("add", "min", "max", "and", "or", "xor")},
    **{
        f"__{kind}{'_sync' * masked}": _vote(kind, masked)
        for kind in ("ballot", "any", "all")
        for masked in (False, True)
    },
    **{
        f"__shfl{'' if mode == 'idx' else '_' + mode}{'_sync' * masked}": _shuffle(mode, masked)
        for mode in ("idx", "up", "down", "xor")
        for masked in (False, True)
    },
}
