"""Finds the slots that a halving tree in shared memory never folds in."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from warplens_rules.judge.facts import LeftOut
from warplens_rules.judge.races import Touch
from warplens_rules.values.memory import Memory
from warplens_rules.values.threads import Threads

_MOST_FOLDED_ARRAYS = 2


def left_out(threads: Threads, memory: Memory, touches: Sequence[Touch], unseen: int) -> Iterator[LeftOut]:
    """`unseen` is the last access after which reads are missing from `touches`."""
    size = max(touch.size for touch in touches)
    if any(touch.offsets is None or (touch.stores and touch.size != size) for touch in touches):
        return

    def slots(touch: Touch) -> Any:
        active = threads.spread(touch.mask)[: threads.per_block]
        return threads.spread(touch.offsets)[: threads.per_block][active] // size

    stores: dict[Any, list[Touch]] = defaultdict(list)
    for touch in touches:
        if touch.stores:
            stores[touch.site].append(touch)
    narrowing = [rounds for rounds in stores.values() if len(rounds) > 1 and rounds[-1].mask is not True]
    # More than a value and its index is a recurrence, such as a tridiagonal solver's, which keeps its slots.
    together = Counter(rounds[-1].epochs for rounds in narrowing)
    for rounds in (each for each in narrowing if together[each[-1].epochs] <= _MOST_FOLDED_ARRAYS):
        counts = [slots(touch).size for touch in rounds]
        rounds = rounds[: next((i + 1 for i, (a, b) in enumerate(pairwise(counts)) if b > a), len(rounds))]
        counts = counts[: len(rounds)]
        if (
            len(rounds) < 2
            or not counts[-1]
            or any(b > (a + 1) // 2 and i for i, (a, b) in enumerate(pairwise(counts)))
        ):
            continue
        if counts[-1] >= counts[0] or unseen > rounds[0].order:
            continue
        first, last = rounds[0].order, rounds[-1].order
        own, before = slots(rounds[-1]), rounds[-2].order
        reads = (x for x in touches if x.kind == "read" and before < x.order < last)
        if all(np.array_equal(slots(read), own) for read in reads):
            # Each thread only adds to its own slot.
            continue
        unread: dict[int, Touch] = {}
        filled: set[int] = set()
        for touch in touches:
            if touch.kind == "read":
                for slot in slots(touch).tolist():
                    unread.pop(slot, None)
            elif touch.order <= last:
                holds_data = touch.value is None or not isinstance(touch.value.data, (int, float))
                written = slots(touch).tolist()
                filled.update(written if touch.order < first else ())
                unread.update(dict.fromkeys(written if holds_data else (), touch))
        results = {slot for slot, touch in unread.items() if touch is rounds[-1]}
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
