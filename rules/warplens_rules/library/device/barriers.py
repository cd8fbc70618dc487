"""Barriers of a block, and fences."""

from __future__ import annotations

from warplens_rules.library.table import DEVICE, Call, primitive
from warplens_rules.model.types import INT
from warplens_rules.values.conversions import convert, truth
from warplens_rules.values.events import Reach
from warplens_rules.values.taint import BLOCK, EXCHANGED
from warplens_rules.values.value import NOTHING, Array, Value, both, lanes_value

_SUFFIXES = {"block": Reach.BLOCK, "cluster": Reach.CLUSTER, "system": Reach.SYSTEM}


def scope_of(call: Call) -> Reach:
    """A fence or an atomic names its scope in a suffix."""
    return _SUFFIXES.get(call.name.identifier.rpartition("_")[2], Reach.GRID)


@primitive("__syncthreads", where=DEVICE, overloads=True)
def _barrier(call: Call) -> Value:
    call.lanes.block_barrier(call.node)
    return NOTHING


@primitive(
    "__syncthreads_count __syncthreads_and __syncthreads_or", where=DEVICE, takes=1, gives=INT, overloads=True
)
def _vote(call: Call) -> Value:
    m, threads, kind = call.m, call.lanes.threads, call.name.identifier.rpartition("_")[2]
    predicate = convert(call.value(0), INT)
    call.lanes.block_barrier(call.node)
    holds = truth(predicate)
    if holds is None or m.doubts:
        return Value(INT, None, predicate.taint & ~threads.in_block | BLOCK | EXCHANGED)
    counted = holds if kind != "and" else ~holds if holds.__class__ is Array else not holds
    counts = threads.spread(both(m.mask, counted)).reshape(-1, threads.per_block).sum(axis=1)
    result = counts if kind == "count" else counts == 0 if kind == "and" else counts != 0
    return lanes_value(INT, result.astype(int)[threads.block_of], predicate.taint | EXCHANGED)


@primitive(
    "__threadfence __threadfence_block __threadfence_cluster __threadfence_system",
    where=DEVICE,
    overloads=True,
)
def _fence(call: Call) -> Value:
    call.lanes.fence(call.node, scope_of(call))
    return NOTHING
