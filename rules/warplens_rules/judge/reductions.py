"""Finds the slots that a halving tree in shared memory never folds in."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from warplens_rules.judge.facts import LeftOut
from warplens_rules.values.events import Access
from warplens_rules.values.memory import Memory
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import bounds

_MOST_FOLDED_ARRAYS = 2


def left_out(threads: Threads, memory: Memory, accesses: Sequence[Access], unseen: int) -> Iterator[LeftOut]:
    """`unseen` is the last access after which reads are missing from `accesses`."""
    size = max(access.size for access in accesses)
    if any(access.offsets is None or (access.stores and access.size != size) for access in accesses):
        return

    def slots(access: Access) -> Any:
        active = threads.spread(access.guard)[: threads.per_block]
        return threads.spread(access.offsets)[: threads.per_block][active] // size

    stores: dict[Any, list[Access]] = defaultdict(list)
    for access in accesses:
        if access.stores:
            stores[access.site].append(access)
    narrowing = [rounds for rounds in stores.values() if len(rounds) > 1 and rounds[-1].guard is not True]
    # More than a value and its index is a recurrence, such as a tridiagonal solver's, which keeps its slots.
    together = Counter(rounds[-1].epochs for rounds in narrowing)
    for rounds in (each for each in narrowing if together[each[-1].epochs] <= _MOST_FOLDED_ARRAYS):
        counts = [slots(access).size for access in rounds]
        rounds = rounds[: next((i + 1 for i, (a, b) in enumerate(pairwise(counts)) if b > a), len(rounds))]
        counts = counts[: len(rounds)]
        if (
            len(rounds) < 2
            or not counts[-1]
            or any(b > (a + 1) // 2 and i for i, (a, b) in enumerate(pairwise(counts)))
        ):
            continue
        if counts[-1] >= counts[0] or unseen > rounds[0].serial:
            continue
        first, last = rounds[0].serial, rounds[-1].serial
        own, before = slots(rounds[-1]), rounds[-2].serial
        reads = (x for x in accesses if x.kind == "read" and before < x.serial < last)
        if all(np.array_equal(slots(read), own) for read in reads):
            # Each thread only adds to its own slot.
            continue
        unread: dict[int, Access] = {}
        filled: set[int] = set()
        for access in accesses:
            if access.kind == "read":
                for slot in slots(access).tolist():
                    unread.pop(slot, None)
            elif access.serial <= last:
                holds_data = access.value is None or not isinstance(access.value.data, (int, float))
                written = slots(access).tolist()
                filled.update(written if access.serial < first else ())
                unread.update(dict.fromkeys(written if holds_data else (), access))
        results = {slot for slot, access in unread.items() if access is rounds[-1]}
        # The last round's slots are the results. Either they are all used, or none is yet.
        lost = results if len(results) < counts[-1] else set()
        used = counts[-1] - len(lost)
        skipped = set() if _is_regular(len(filled), counts) else unread.keys() - results
        lost |= skipped
        if lost and filled:
            tree = (len(filled), tuple(counts), None if skipped else used)
            yield LeftOut(rounds[0].site, threads.thread(0), 0, memory, min(lost), *tree)


def _is_regular(filled: int, counts: list[int]) -> bool:
    """A tree that halves evenly from all the slots leaves none out, whatever becomes of its results."""
    return bool(np.all([a == 2 * b for a, b in pairwise([filled, *counts])]))


def is_half_used(memory: Memory, accesses: Sequence[Access]) -> bool:
    half = (memory.size or 0) // 2
    return all(access.offsets is not None and bounds(access.address)[1] < half for access in accesses)
