"""The accesses that hang on loaded data, and still are a witness because some data is sure to admit them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from warplens_rules.interpret.flow import Possible
from warplens_rules.judge.conflicts import LoadedAt, Pair
from warplens_rules.model import ir
from warplens_rules.values.events import Access, Doubt
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import EXCHANGED, LOADED, UNMODELLED, VARYING
from warplens_rules.values.threads import WARP, Threads
from warplens_rules.values.value import Array, Value, first_lane


def compares_data(threads: Threads, access: Access) -> bool:
    """A store to shared memory that only a comparison of data decides on, as in a sorting network."""
    tests = [doubt for doubt in access.doubts if doubt.condition.taint & (threads.in_block | UNMODELLED)]
    return (
        access.stores
        and len(tests) == 1
        and _is_plain_test(tests[0])
        and _purely_loaded(tests[0].condition, _has_direction(tests[0].node))
    )


def data_leads_to_a_scalar(access: Access) -> bool:
    """A read or an atomic at one address, by each thread whose own element of some array passes a test."""
    if access.stores or access.offsets.__class__ is not int:
        return False
    conditions = [doubt.condition for doubt in access.doubts]
    own = (
        isinstance(source, LoadedAt) and isinstance(source.offsets, Array)
        for condition in conditions
        for source in condition.sources
    )
    return any(own) and not any(each.taint & (VARYING | UNMODELLED | EXCHANGED) for each in conditions)


def guarded_updates(threads: Threads, accesses: Sequence[Access]) -> Iterator[tuple[Pair, ir.Node]]:
    """`if (data[i] > 0) count[0]++`: nothing in such a test keeps two threads from passing it."""
    for access in accesses:
        if not access.stores or access.offsets.__class__ is not int or not access.doubts:
            continue
        if access.kind == "write" and not _checks_then_acts(access, accesses):
            continue
        tests = [doubt for doubt in access.doubts if doubt.condition.taint & threads.in_block]
        lanes = np.flatnonzero(threads.spread(access.guard)[: threads.per_block])
        if tests and lanes.size > 1 and all(_is_plain_test(doubt) for doubt in tests):
            yield Pair(access, lanes[:1], access, lanes[1:2]), tests[0].node


def loaded_indices(threads: Threads, memory: Memory, accesses: Sequence[Access]) -> Iterator[Pair]:
    """Conflicts that hold for every index that loaded data could give."""
    size, shared = memory.size, memory.space == "shared"
    for access in accesses:
        if access.offsets is not None or not size or access.doubts or not _purely_loaded(access.address):
            continue
        lanes = np.flatnonzero(threads.spread(access.guard)[: threads.per_block])
        if not lanes.size or not access.address.taint & threads.in_block:
            continue
        competing = lanes.size * (1 if shared else prod(threads.grid))
        if access.kind == "update" and lanes.size > 1 and competing > size // access.size:
            yield Pair(access, lanes[:1], access, lanes[1:2])
        elif shared and lanes[-1] // WARP != lanes[0] // WARP:
            yield from _beside_whole_pass(threads, size, access, lanes, accesses)


def _beside_whole_pass(
    threads: Threads, size: int, access: Access, lanes: Any, accesses: Sequence[Access]
) -> Iterator[Pair]:
    """An access at any index conflicts with a pass over the whole array in the same interval."""
    per_block = threads.per_block
    for stores in (True, False) if access.kind != "read" else (True,):
        rivals = [
            t
            for t in accesses
            if t.offsets is not None and not t.doubts and t.epochs[1] == access.epochs[1]
            if t.stores == stores and t.kind != "atomic"
        ]
        reached = set()
        for rival in rivals:
            active = threads.spread(rival.guard)[:per_block]
            reached |= set(threads.spread(rival.offsets)[:per_block][active].tolist())
        if rivals and len(reached) * rivals[0].size >= size:
            lane = first_lane(rivals[0].guard)
            yield Pair(rivals[0], np.array([lane]), access, lanes[lanes // WARP != lane // WARP][:1])


def _purely_loaded(value: Value, but_for_a_flag: bool = False) -> bool:
    pure = all(isinstance(source, LoadedAt) for source in value.sources[: 2 if but_for_a_flag else None])
    return (
        pure and bool(value.sources) and value.taint & (LOADED | VARYING | UNMODELLED | EXCHANGED) == LOADED
    )


def _has_direction(node: ir.Node) -> bool:
    """`(a > b) == ascending`, which data can pass whichever way the flag stands."""
    return isinstance(node, ir.If) and getattr(node.condition, "operator", "") == "=="


def _checks_then_acts(store: Access, accesses: Sequence[Access]) -> bool:
    """`if (v > *best) *best = v`: the store depends on a read of the same place, and on the thread."""
    branch = store.doubts[-1].node.at
    earlier = (
        t for t in accesses if t.kind == "read" and t.serial < store.serial and t.epochs == store.epochs
    )
    same = (t.site.node.at for t in earlier if t.offsets.__class__ is int and t.offsets == store.offsets)
    read = any(at.chunk is branch.chunk and branch.start <= at.start < branch.end for at in same)
    return read and store.value is not None and store.value.data is None and not store.value.taint & EXCHANGED


def _is_plain_test(doubt: Doubt) -> bool:
    node = doubt.node
    if not isinstance(node, ir.If) or doubt.condition.taint & (VARYING | UNMODELLED | EXCHANGED):
        return False
    # A flag or an equality may single out one thread; a threshold can't.
    test = node.condition
    if isinstance(test, ir.Binary) and test.operator == "&&" and isinstance(doubt.condition.origin, Possible):
        # `i < n && a[i] > b`
        test = test.right
    if isinstance(test, ir.Binary) and test.operator == "==":
        # `(a > b) == ascending`
        test = test.left
    return isinstance(test, ir.Binary) and test.operator in ("<", "<=", ">", ">=")
