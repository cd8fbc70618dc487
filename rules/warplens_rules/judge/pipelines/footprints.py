"""Whether two accesses to one shared array touch the same byte."""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.values.events import Access
from warplens_rules.values.threads import GROUP_STRIDE, Threads
from warplens_rules.values.value import bounds


def may_overlap(one: Access, other: Access) -> bool:
    """The quick test, by which the stages of a pipeline are told apart."""
    if one.address.memory is not other.address.memory or one.offsets is None or other.offsets is None:
        return False
    (low, high), (other_low, other_high) = bounds(one.address), bounds(other.address)
    return low < other_high + other.size and other_low < high + one.size


def meeting(
    threads: Threads, one: Access, lanes: Any, other: Access, others: Any
) -> tuple[int, int, int] | None:
    """One of `lanes`, one of `others` in its block, and the offset of a byte that they both access."""
    mine, theirs = np.flatnonzero(threads.spread(lanes)), np.flatnonzero(threads.spread(others))
    if not (mine.size and theirs.size):
        return None
    starts, wanted = (
        threads.spread(access.offsets)[chosen] + threads.block_of[chosen] * GROUP_STRIDE
        for access, chosen in ((one, mine), (other, theirs))
    )
    order = starts.argsort()
    starts = starts[order]
    last = starts.searchsorted(wanted + other.size) - 1
    hits = (last >= 0) & (starts[last] + one.size > wanted)
    if not hits.any():
        return None
    at = int(hits.argmax())
    return int(mine[order[last[at]]]), int(theirs[at]), int(max(starts[last[at]], wanted[at]) % GROUP_STRIDE)
