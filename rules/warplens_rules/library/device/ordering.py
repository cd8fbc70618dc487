"""What orders the threads of a block or a grid: barriers, fences and atomics."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from warplens_rules.library.table import DEVICE, Call, primitive
from warplens_rules.model.types import INT
from warplens_rules.values.conversions import convert, truth
from warplens_rules.values.events import MemoryOrder, Reach
from warplens_rules.values.taint import BLOCK, EXCHANGED
from warplens_rules.values.value import NOTHING, Array, Value, both, lanes_value, number

_SUFFIXES = {"block": Reach.BLOCK, "cluster": Reach.CLUSTER, "system": Reach.SYSTEM}


def _scope(call: Call) -> Reach:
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
    m, kind = call.m, call.name.identifier.rpartition("_")[2]
    predicate = convert(call.value(0), INT)
    predicate, present = call.lanes.block_exchange(call.node, predicate)
    if call.lanes.is_alone:
        return call.lanes.traded(call.node, INT, Reach.BLOCK, agreed=True)
    holds, threads = truth(predicate), call.lanes.threads
    if holds is None or m.doubts:
        return Value(INT, None, predicate.taint & ~threads.in_block | BLOCK | EXCHANGED)
    counted = holds if kind != "and" else ~holds if holds.__class__ is Array else not holds
    counts = threads.spread(both(present, counted)).reshape(-1, threads.per_block).sum(axis=1)
    result = counts if kind == "count" else counts == 0 if kind == "and" else counts != 0
    return lanes_value(INT, result.astype(int)[threads.block_of], predicate.taint | EXCHANGED)


@primitive(
    "__threadfence __threadfence_block __threadfence_cluster __threadfence_system",
    where=DEVICE,
    overloads=True,
)
def _fence(call: Call) -> Value:
    call.lanes.fence(call.node, _scope(call))
    return NOTHING


# The new value, from the old one and the operands.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
    "Min": min,
    "Max": max,
    "Exch": lambda old, new: new,
    "CAS": lambda old, expected, new: new if old == expected else old,
    "Inc": lambda old, most: 0 if old >= most else old + 1,
    "Dec": lambda old, most: most if old == 0 or old > most else old - 1,
}
_ATOMICS = {f"atomic{name}{scope}": name for name in OPERATIONS for scope in ("", "_block", "_system")}


@primitive(" ".join(_ATOMICS), where=DEVICE, takes=2, gives=Call.target_type, overloads=True)
def _atomic(call: Call) -> Value | None:
    operation, ref = _ATOMICS[call.name.identifier], call.target(0)
    if len(call.given) != (3 if operation == "CAS" else 2):
        return None
    operands = [call.m.coerce(call.m.read(x, call.node), ref.type, call.node, call.f) for x in call.given[1:]]
    return call.lanes.atomic(operation, ref, operands, call.node, _scope(call))


# For the model of libcu++, which gives its own numbers for a scope and a memory order.
_THREAD_SCOPES = {0: Reach.SYSTEM, 1: Reach.GRID, 2: Reach.BLOCK, 10: Reach.THREAD}
_ORDERS: tuple[MemoryOrder, ...] = ("relaxed", "acquire", "acquire", "release", "acq_rel", "seq_cst")


def _scope_and_order(call: Call, at: int) -> tuple[Reach, MemoryOrder]:
    scope, order = _THREAD_SCOPES.get(number(call.value(at))), number(call.value(at + 1))
    if scope is None or order not in range(len(_ORDERS)):
        call.lanes.gap(call.node, "the scope or the memory order of an atomic is not known")
        return Reach.SYSTEM, "seq_cst"
    return scope, _ORDERS[order]


@primitive(
    " ".join(f"__warplens_atomic{name}" for name in (*OPERATIONS, "Load", "Store")),
    where=DEVICE,
    takes=3,
    gives=Call.target_type,
)
def _scoped_atomic(call: Call) -> Value | None:
    ref, name = call.target(0), call.name.identifier.removeprefix("__warplens_atomic")
    if ref.memory is not None and ref.memory.space == "local":
        return None
    return call.lanes.atomic(name, ref, call.values()[3:], call.node, *_scope_and_order(call, 1))


@primitive("__warplens_fence", where=DEVICE, takes=2)
def _scoped_fence(call: Call) -> Value:
    call.lanes.fence(call.node, *_scope_and_order(call, 0))
    return NOTHING
