"""Cooperative groups."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np

from warplens_rules.library.warp import moved, shuffle, unknown_lanes, vote
from warplens_rules.model.ir import Node
from warplens_rules.model.types import DIM3, INT, NO_RANK, UNKNOWN, UNSIGNED, UNSIGNED_LONG_LONG, OpaqueType
from warplens_rules.modes.sampled.lane_machine import LaneMachine
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert, select, spoiled_by, truth
from warplens_rules.values.taint import EXCHANGED, THREAD, VARYING
from warplens_rules.values.threads import WARP
from warplens_rules.values.value import NOTHING, ZERO, Value, both, lanes_value, number, unknown_from

GROUP = OpaqueType("thread_group", "thread_group")
_OPERATIONS = {"plus": "+", "less": "<", "greater": ">", "bit_and": "&", "bit_or": "|", "bit_xor": "^"}


@dataclass(frozen=True)
class Group:
    """`size` is that of a tile, and `parent` that of the group that it was cut from; 0 for the block."""

    kind: Literal["block", "grid", "tile", "coalesced"]
    size: int = 0
    parent: int = 0


def _flat(m: LaneMachine, index: str, extents: str, node: Node) -> tuple[Value, Value]:
    """A rank and a size over all three axes."""
    rank, size = Value(UNSIGNED, 0), Value(UNSIGNED, 1)
    for axis in range(3):
        rank = binary("+", rank, binary("*", m.built_in(index, axis, node), size))
        size = binary("*", size, m.built_in(extents, axis, node))
    return rank, size


def _rank_and_size(m: LaneMachine, group: Group, node: Node) -> tuple[Value, Value]:
    if group.kind == "coalesced":
        return Value(UNSIGNED, None, VARYING), Value(UNSIGNED, None, VARYING)
    rank, size = _flat(m, "threadIdx", "blockDim", node)
    if group.kind == "tile":
        return binary("%", rank, Value(UNSIGNED, group.size)), Value(UNSIGNED, group.size)
    if group.kind == "grid":
        block, blocks = (convert(x, UNSIGNED_LONG_LONG) for x in _flat(m, "blockIdx", "gridDim", node))
        return binary("+", binary("*", block, size), rank), binary("*", blocks, size)
    return rank, size


def _tile_mask(m: LaneMachine, group: Group) -> Value | None:
    if group.kind != "tile" or group.size > WARP:
        return None
    bits = (1 << group.size) - 1
    return lanes_value(
        UNSIGNED, bits if group.size == WARP else bits << (m.threads.lane_in_warp & -group.size), 0
    )


def synchronise(m: LaneMachine, group: Group, node: Node) -> Value:
    if group.kind == "block":
        m.block_barrier(node)
    elif group.kind == "grid":
        m.grid_barrier(node)
    else:
        m.watcher.cut("block" if group.size > WARP else "warp")
    return NOTHING


def group_method(m: LaneMachine, group: Group, name: str, given: list[Value], node: Node) -> Value | None:
    if name == "sync":
        return synchronise(m, group, node)
    if name in ("thread_rank", "size", "num_threads"):
        return _rank_and_size(m, group, node)[name != "thread_rank"]
    if name in ("meta_group_rank", "meta_group_size") and group.kind == "tile":
        rank, size = _rank_and_size(m, Group("tile", group.parent) if group.parent else Group("block"), node)
        whole = rank if name == "meta_group_rank" else binary("+", size, Value(UNSIGNED, group.size - 1))
        return binary("/", whole, Value(UNSIGNED, group.size))
    if name in ("block_rank", "num_blocks"):
        return convert(_flat(m, "blockIdx", "gridDim", node)[name == "num_blocks"], UNSIGNED_LONG_LONG)
    built_in = {
        "group_index": "blockIdx",
        "thread_index": "threadIdx",
        "group_dim": "blockDim",
        "dim_threads": "blockDim",
    }
    if name in built_in and group.kind == "block":
        return Value(DIM3, {4 * axis: m.built_in(built_in[name], axis, node) for axis in range(3)})
    mask = _tile_mask(m, group)
    if name.startswith("shfl") and len(given) == 2 and mask is not None:
        return shuffle(m, name[5:] or "idx", mask, given[0], given[1], Value(INT, group.size), node)
    if name in ("any", "all", "ballot") and given and mask is not None:
        result = vote(m, name, mask, given[0], node)
        start = lanes_value(UNSIGNED, m.threads.lane_in_warp & -group.size, 0)
        return binary(">>", result, start) if name == "ballot" else result
    if name.startswith(("shfl", "match", "any", "all", "ballot")) and given:
        synchronise(m, group, node)
        return Value(
            given[0].type if name.startswith("shfl") else UNSIGNED, None, given[0].taint | EXCHANGED | THREAD
        )
    return None


def _collective(m: LaneMachine, name: str, symbol: str, size: int, value: Value) -> Value:
    """In the order of CUDA's headers, on which the rounding of floats depends."""
    threads = m.threads
    rank = threads.lane_in_warp % size

    def at(source: Value, lanes: Any) -> Value:
        return moved(m, source, np.clip(lanes, 0, threads.count - 1))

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


def group_function(
    m: LaneMachine, name: str, explicit: tuple[Any, ...], given: list[Value], node: Node
) -> Value | None:
    made = {
        "this_thread_block": Group("block"),
        "this_grid": Group("grid"),
        "this_thread": Group("tile", 1),
        **dict.fromkeys(("coalesced_threads", "binary_partition", "labeled_partition"), Group("coalesced")),
    }.get(name)
    if made is not None:
        return Value(GROUP, made)
    group = given[0].data if given else None
    if not isinstance(group, Group):
        return None
    if name == "tiled_partition":
        sizes = [x for x in (*explicit[:1], *given[1:]) if isinstance(x, Value)]
        size = number(sizes[0]) if sizes else None
        known = (size or 0) <= prod(m.threads.block) + WARP and group.kind != "coalesced"
        return Value(GROUP, Group("tile", size, group.size) if size and known else Group("coalesced"))
    if name in ("reduce", "inclusive_scan", "exclusive_scan") and len(given) > 1:
        synchronise(m, group, node)
        value, mask = given[1], _tile_mask(m, group)
        symbol = _OPERATIONS.get(getattr(given[2].type, "identifier", "")) if given[2:] else "+"
        # An operation on another type converts its operands.
        symbol = symbol if not given[2:] or value.type in getattr(given[2].type, "arguments", ()) else None
        # A tile that lacks some of its threads gives nothing defined.
        whole = mask is not None and both(m.mask, m.threads.ballot(m.mask) & mask.data != mask.data) is False
        if mask is not None and symbol and (name != "exclusive_scan" or symbol == "+"):
            if value.data is None or m.doubts or not whole or value.type.rank == NO_RANK:
                result = unknown_lanes(m, mask.data, value)
            else:
                result = _collective(m, name, symbol, group.size, value)
            result.taint |= 0 if name == "reduce" else THREAD
            return result
        result = unknown_from(given[1].type or UNKNOWN, given[1])
        result.taint |= EXCHANGED | THREAD
        return result
    return group_method(m, group, name, given[1:], node)
