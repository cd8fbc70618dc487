"""Cooperative groups."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from warplens_rules.library.device.warp import moved, shuffle, unknown_lanes, vote
from warplens_rules.library.table import DEVICE, Call, LibraryObject, Run, method, primitive
from warplens_rules.model.types import DIM3, INT, NO_RANK, UNSIGNED, UNSIGNED_LONG_LONG, OpaqueType, Type
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert, select, spoiled_by, truth
from warplens_rules.values.taint import EXCHANGED, THREAD, VARYING
from warplens_rules.values.threads import WARP
from warplens_rules.values.value import NOTHING, ZERO, Value, both, lanes_value, number, unknown_from

GROUP = OpaqueType("thread_group", "thread_group")
_OPERATIONS = {"plus": "+", "less": "<", "greater": ">", "bit_and": "&", "bit_or": "|", "bit_xor": "^"}


@dataclass(frozen=True)
class Group(LibraryObject):
    """`size` is that of a tile, and `parent` that of the group that it was cut from; 0 for the block."""

    type_name = "cooperative_groups::group"

    kind: Literal["block", "grid", "tile", "coalesced"]
    size: int = 0
    parent: int = 0


_MADE = {
    "this_thread_block": Group("block"),
    "this_grid": Group("grid"),
    "this_thread": Group("tile", 1),
    "coalesced_threads": Group("coalesced"),
}
_INDICES = {
    "group_index": "blockIdx",
    "thread_index": "threadIdx",
    "group_dim": "blockDim",
    "dim_threads": "blockDim",
}


def _flat(call: Call, index: str, extents: str) -> tuple[Value, Value]:
    """A rank and a size over all three axes."""
    rank, size = Value(UNSIGNED, 0), Value(UNSIGNED, 1)
    for axis in range(3):
        rank = binary("+", rank, binary("*", call.m.built_in(index, axis, call.node), size))
        size = binary("*", size, call.m.built_in(extents, axis, call.node))
    return rank, size


def _rank_and_size(call: Call, group: Group) -> tuple[Value, Value]:
    if group.kind == "coalesced":
        return Value(UNSIGNED, None, VARYING), Value(UNSIGNED, None, VARYING)
    rank, size = _flat(call, "threadIdx", "blockDim")
    if group.kind == "tile":
        return binary("%", rank, Value(UNSIGNED, group.size)), Value(UNSIGNED, group.size)
    if group.kind == "grid":
        block, blocks = (convert(x, UNSIGNED_LONG_LONG) for x in _flat(call, "blockIdx", "gridDim"))
        return binary("+", binary("*", block, size), rank), binary("*", blocks, size)
    return rank, size


def _tile_mask(call: Call) -> Value | None:
    group = _group(call)
    if group.kind != "tile" or group.size > WARP:
        return None
    bits = (1 << group.size) - 1
    return lanes_value(
        UNSIGNED, bits if group.size == WARP else bits << (call.lanes.threads.lane_in_warp & -group.size), 0
    )


def _group(call: Call) -> Group:
    group: Group = call.this.data
    return group


def _operation(names: str, **traits: Any) -> Callable[[Run], Run]:
    """Enters a method of groups, and the function of that name which takes the group first."""

    def enter(run: Run) -> Run:
        def as_function(call: Call) -> Value | None:
            first = call.value(0) if call.given[0].type.size is None else NOTHING
            is_group = isinstance(first.data, Group)
            return run(replace(call, this=first, given=call.given[1:])) if is_group else None

        primitive(names, where=DEVICE, takes=1 + traits.get("takes", 0))(as_function)
        return method(Group.type_name, names, where=DEVICE, **traits)(run)

    return enter


@primitive(" ".join(_MADE), where=DEVICE, gives=GROUP)
def _make(call: Call) -> Value:
    return Value(GROUP, _MADE[call.name.identifier])


@_operation("binary_partition labeled_partition")
def _partition(call: Call) -> Value:
    return Value(GROUP, Group("coalesced"))


@_operation("tiled_partition")
def _tiles(call: Call) -> Value:
    group = _group(call)
    sizes = [x for x in (*call.name.arguments[:1], *call.values()) if isinstance(x, Value)]
    size = number(sizes[0]) if sizes else None
    threads = number(_flat(call, "threadIdx", "blockDim")[1]) if (size or 0) > WARP else None
    known = (threads is None or size <= threads + WARP) and group.kind != "coalesced"
    return Value(GROUP, Group("tile", size, group.size) if size and known else Group("coalesced"))


@_operation("sync")
def _synchronise(call: Call) -> Value:
    group, lanes = _group(call), call.lanes
    if group.kind == "block":
        lanes.block_barrier(call.node)
    elif group.kind == "grid":
        lanes.grid_barrier(call.node)
    elif group.kind == "tile":
        lanes.tile_barrier(call.node, group.size)
    else:
        lanes.warp_barrier(call.node)
    return NOTHING


@_operation("thread_rank size num_threads")
def _rank_or_size(call: Call) -> Value:
    return _rank_and_size(call, _group(call))[call.name.identifier != "thread_rank"]


@_operation("meta_group_rank meta_group_size")
def _among_tiles(call: Call) -> Value | None:
    group = _group(call)
    if group.kind != "tile":
        return None
    rank, size = _rank_and_size(call, Group("tile", group.parent) if group.parent else Group("block"))
    is_rank = call.name.identifier == "meta_group_rank"
    whole = rank if is_rank else binary("+", size, Value(UNSIGNED, group.size - 1))
    return binary("/", whole, Value(UNSIGNED, group.size))


@_operation("block_rank num_blocks")
def _among_blocks(call: Call) -> Value:
    rank, size = _flat(call, "blockIdx", "gridDim")
    return convert(size if call.name.identifier == "num_blocks" else rank, UNSIGNED_LONG_LONG)


@_operation(" ".join(_INDICES))
def _index(call: Call) -> Value | None:
    if _group(call).kind != "block":
        return None
    name = _INDICES[call.name.identifier]
    return Value(DIM3, {4 * axis: call.m.built_in(name, axis, call.node) for axis in range(3)})


@_operation("shfl shfl_up shfl_down shfl_xor", takes=2)
def _shuffle(call: Call) -> Value:
    value, operand, *_ = call.values()
    if call.lanes.is_alone:
        return _traded(
            call, value.type, agreed=call.name.identifier == "shfl" and number(operand) is not None
        )
    mask = _tile_mask(call)
    if mask is None:
        return _exchanged(call, value.type, value)
    return shuffle(call, mask, value, operand, Value(INT, _group(call).size))


@_operation("any all ballot match_any match_all", takes=1)
def _vote(call: Call) -> Value:
    name, value = call.name.identifier, call.value(0)
    if call.lanes.is_alone:
        return _traded(call, INT if name in ("any", "all") else UNSIGNED, agreed=not name.startswith("match"))
    mask = _tile_mask(call)
    if mask is None or name.startswith("match"):
        return _exchanged(call, UNSIGNED, value)
    result = vote(call, mask, value)
    start = lanes_value(UNSIGNED, call.lanes.threads.lane_in_warp & -_group(call).size, 0)
    return binary(">>", result, start) if name == "ballot" else result


def _traded(call: Call, type_: Type, *, agreed: bool) -> Value:
    group = _group(call)
    return call.lanes.traded(call.node, type_, group.size if group.kind == "tile" else None, agreed=agreed)


def _exchanged(call: Call, type_: Type, value: Value) -> Value:
    _synchronise(call)
    return Value(type_, None, value.taint | EXCHANGED | THREAD)


def _collective(call: Call, name: str, symbol: str, size: int, value: Value) -> Value:
    """In the order of CUDA's headers, on which the rounding of floats depends."""
    threads = call.lanes.threads
    rank = threads.lane_in_warp % size

    def at(source: Value, lanes: Any) -> Value:
        return moved(call, source, np.clip(lanes, 0, threads.count - 1))

    def combined(own: Value, other: Value) -> Value:
        if symbol in "<>":
            return spoiled_by(select(truth(binary(symbol, other, own)), other, own, 0), own, other)
        return spoiled_by(convert(binary(symbol, own, other), value.type), own, other)

    steps = [1 << bit for bit in range(size.bit_length() - 1)]
    for step in reversed(steps) if name == "reduce" else ():
        value = combined(value, at(value, threads.lanes - rank + (rank ^ step)))
    for step in steps if name != "reduce" else ():
        value = select(rank >= step, combined(value, at(value, threads.lanes - step)), value, 0)
    if name == "exclusive_scan":
        value = select(rank > 0, at(value, threads.lanes - 1), convert(ZERO, value.type), 0)
    return value.retyped(value.type, EXCHANGED)


@_operation("reduce inclusive_scan exclusive_scan", takes=1)
def _reduce_or_scan(call: Call) -> Value:
    m, name, (value, *operation) = call.m, call.name.identifier, call.values()
    if call.lanes.is_alone:
        return _traded(call, value.type, agreed=name == "reduce")
    mask = _tile_mask(call)
    _synchronise(call)
    symbol: str | None = "+"
    if operation:
        # An operation on another type converts its operands.
        fits = value.type in getattr(operation[0].type, "arguments", ())
        symbol = _OPERATIONS.get(getattr(operation[0].type, "identifier", "")) if fits else None
    if mask is None or not symbol or (name == "exclusive_scan" and symbol != "+"):
        return unknown_from(value.type, value).retyped(value.type, EXCHANGED | THREAD)
    # A tile that lacks some of its threads gives nothing defined.
    whole = both(m.mask, call.lanes.threads.ballot(m.mask) & mask.data != mask.data) is False
    if value.data is None or m.doubts or not whole or value.type.rank == NO_RANK:
        result = unknown_lanes(call, mask.data, value)
    else:
        result = _collective(call, name, symbol, _group(call).size, value)
    result.taint |= 0 if name == "reduce" else THREAD
    return result
