"""Clusters of blocks: their numbers, their barrier, and addresses in each other's shared memory."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from warplens_rules.library.lanes import Lanes
from warplens_rules.library.table import DEVICE, Call, primitive
from warplens_rules.model.ir import Node
from warplens_rules.model.types import DIM3, LONG, UNSIGNED, VOID, pointer_to
from warplens_rules.values.arithmetic import binary, displace
from warplens_rules.values.conversions import convert
from warplens_rules.values.taint import BLOCK, UNMODELLED
from warplens_rules.values.threads import CLUSTER_SHIFT
from warplens_rules.values.value import NOTHING, Value, lanes_value, number

_BARRIER = "the cluster's barrier"
_PHASE_BITS = 32


def shape_of(lanes: Lanes, node: Node) -> list[Value]:
    """The blocks of a cluster along each axis. A launch may give them to a kernel that declares none."""
    if not lanes.knows_cluster:
        lanes.unknown_order(node, "the size of the launch's clusters is not known")
        return [Value(UNSIGNED, None, UNMODELLED)] * 3
    return [Value(UNSIGNED, size) for size in lanes.threads.cluster]


def index_of(lanes: Lanes, node: Node, symbol: str, built_in: str) -> list[Value]:
    """A block's index or the grid's size, with `/` in whole clusters and with `%` inside one."""
    return [
        binary(symbol, lanes.m.built_in(built_in, axis, node), x)
        for axis, x in enumerate(shape_of(lanes, node))
    ]


def rank_of(lanes: Lanes, node: Node) -> Value:
    known = number(shape_of(lanes, node)[0]) is not None
    return (
        lanes_value(UNSIGNED, lanes.threads.rank_in_cluster, BLOCK)
        if known
        else Value(UNSIGNED, None, UNMODELLED)
    )


def size_of(lanes: Lanes, node: Node) -> Value:
    x, y, z = shape_of(lanes, node)
    return binary("*", binary("*", x, y), z)


def mapped(lanes: Lanes, node: Node, pointer: Value, rank: Value) -> Value:
    """The same place in the shared memory of the cluster's block with that rank."""
    result = Value(pointer.type, None, pointer.taint | rank.taint)
    result.memory = pointer.memory
    if number(size_of(lanes, node)) == 1 and np.all(rank.data == 0):
        return pointer
    if prod(lanes.threads.cluster) > 1 and pointer.data is not None:
        local = lanes_value(pointer.type, lanes.home_of(pointer)[1], pointer.taint)
        local.memory = pointer.memory
        displace(local, result, binary("+", convert(rank, LONG), Value(LONG, 1)), 1 << CLUSTER_SHIFT)
    if result.data is None:
        lanes.needs_values(node, "it is not known whose shared memory an address leads to")
    return result


class _Phases:
    """How often each lane has arrived at the barrier, and how often it has waited."""

    arrived: Any = 0
    waited: Any = 0


def arrive(lanes: Lanes, node: Node, releases: bool = True) -> None:
    phases, threads = lanes.state(_Phases), lanes.threads
    if number(size_of(lanes, node)) is None or lanes.m.quiet:
        return
    if lanes.m.doubts:
        lanes.needs_values(node, "it is not known which threads arrive at the cluster's barrier")
    lanes.release(node, _BARRIER if releases else None, threads.cluster_of << _PHASE_BITS | phases.arrived)
    phases.arrived = phases.arrived + threads.spread(lanes.m.mask)


def wait(lanes: Lanes, node: Node) -> None:
    phases, threads, mask = lanes.state(_Phases), lanes.threads, lanes.m.mask
    if number(size_of(lanes, node)) is None or lanes.m.quiet:
        return
    phase = threads.spread(phases.waited)

    def ready() -> Any:
        least = np.full(threads.count, 1 << _PHASE_BITS)
        live = ~threads.spread(lanes.exit.mask)
        np.minimum.at(least, threads.cluster_of[live], threads.spread(phases.arrived)[live])
        return least[threads.cluster_of] > phase

    if lanes.wait_until(node, ready, lambda lane: "all threads of its cluster to arrive"):
        lanes.acquire(node, _BARRIER, threads.cluster_of << _PHASE_BITS | phase)
    phases.waited = phases.waited + threads.spread(mask)


@primitive("__warplens_cluster_sync", where=DEVICE)
def _sync(call: Call) -> Value:
    if number(size_of(call.lanes, call.node)) is not None:
        call.lanes.cluster_barrier(call.node)
    return NOTHING


@primitive("__cluster_barrier_arrive __cluster_barrier_arrive_relaxed", where=DEVICE)
def _arrive(call: Call) -> Value:
    arrive(call.lanes, call.node, not call.name.identifier.endswith("relaxed"))
    return NOTHING


@primitive("__cluster_barrier_wait", where=DEVICE)
def _wait(call: Call) -> Value:
    wait(call.lanes, call.node)
    return NOTHING


@primitive("__cluster_map_shared_rank", where=DEVICE, takes=2, gives=pointer_to(VOID))
def _map(call: Call) -> Value:
    return mapped(call.lanes, call.node, call.value(0), call.value(1)).retyped(pointer_to(VOID))


@primitive("__clusterRelativeBlockRank __clusterSizeInBlocks", where=DEVICE, gives=UNSIGNED)
def _number(call: Call) -> Value:
    return (rank_of if call.name.identifier.endswith("Rank") else size_of)(call.lanes, call.node)


_INDICES = {
    "__clusterRelativeBlockIdx": ("%", "blockIdx"),
    "__clusterIdx": ("/", "blockIdx"),
    "__clusterGridDimInClusters": ("/", "gridDim"),
}


@primitive(" ".join(("__clusterDim", *_INDICES)), where=DEVICE, gives=DIM3)
def _index(call: Call) -> Value:
    how = _INDICES.get(call.name.identifier)
    sizes = index_of(call.lanes, call.node, *how) if how else shape_of(call.lanes, call.node)
    return Value(DIM3, {4 * axis: size for axis, size in enumerate(sizes)})
