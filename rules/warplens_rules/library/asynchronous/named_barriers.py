"""The 16 barriers of a block that `bar.sync` and `bar.arrive` name, each for a count of threads."""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.library.asynchronous.mbarriers import lose_track
from warplens_rules.library.asynchronous.operands import misuse, placed_instruction
from warplens_rules.library.instructions.table import Form, Op, Step
from warplens_rules.library.lanes import Lanes
from warplens_rules.model.ir import Node
from warplens_rules.model.types import UNSIGNED
from warplens_rules.values.events import Reach, Wait
from warplens_rules.values.threads import WARP
from warplens_rules.values.transfers import Breach
from warplens_rules.values.value import Value, both, without

_BARRIERS = 16
_NAMED = "a named barrier"


class _Counts:
    """By block and barrier: the threads that have arrived, and how often it has opened."""

    def __init__(self) -> None:
        self.arrived: Any = None
        self.opened: Any = None


def meet(lanes: Lanes, node: Node, name: Value, count: Value | None, waits: bool) -> None:
    """A warp arrives as a whole, whichever of its lanes run."""
    m, threads, state = lanes.m, lanes.threads, lanes.pipelines
    whole = -(-threads.per_block // WARP) * WARP
    wanted = whole if count is None else count.data
    if waits and name.data.__class__ is int and np.all(wanted == whole) and (m.mask is True or count is None):
        lanes.block_barrier(node)
        return
    if name.data is None or wanted is None or m.doubts or state.adrift or lanes.has_lost_order:
        lose_track(lanes, node, "only real values would show which threads meet at a named barrier")
        return
    taint = name.taint | (count.taint if count else 0)
    wrong = (
        (name.data >= _BARRIERS, f"names a barrier past the last, which is {_BARRIERS - 1}"),
        ((wanted % WARP != 0) | (wanted == 0), "gives a named barrier a count that is no multiple of 32"),
        (wanted > whole, f"gives a named barrier a count above the {whole} threads of its block"),
    )
    if any(misuse(lanes, node, which, taint, Breach("arrivals", deed)) for which, deed in wrong):
        lanes.gap(node, "what follows the misuse of a barrier is not judged", Reach.BLOCK)
        return
    counts, slots = lanes.state(_Counts), len(threads.blocks) * _BARRIERS
    if counts.arrived is None:
        counts.arrived, counts.opened = np.zeros((2, slots), int)
    mask, slot = m.mask, threads.block_of * _BARRIERS + name.data % _BARRIERS
    running = np.flatnonzero(threads.spread(mask))
    leaders = running[np.unique(threads.warp_of[running], return_index=True)[1]]
    limits, entered = np.full(slots, 1 << 30), counts.opened[slot]
    limits[slot[leaders]] = threads.spread(wanted)[leaders]
    lanes.release(node, _NAMED, entered * slots + slot)
    opens, counts.arrived = np.divmod(
        counts.arrived + WARP * np.bincount(slot[leaders], minlength=slots), limits
    )
    counts.opened = counts.opened + (opens > 0)

    def ready() -> Any:
        return both(mask, counts.opened[slot] > entered)

    def why(lane: int) -> str:
        number, needed = slot[lane] % _BARRIERS, threads.spread(wanted)[lane]
        return (
            f"named barrier {number}, which {counts.arrived[slot[lane]]} of its {needed} threads have reached"
        )

    is_open = without(mask, ready()) is False
    # Rounds in which it opens at once leave it as they found it, and so may be left out.
    state.barrier_steps += not (waits and is_open)
    if waits and (is_open or lanes.wait_until(node, ready, why, _NAMED)):
        lanes.acquire(node, _NAMED, entered * slots + slot)
        lanes.write(Wait, node, _NAMED)
    elif waits:
        state.adrift = True


@placed_instruction("bar barrier")
def _named(form: Form) -> Step | None:
    waits = form.has("sync")
    form.words("cta aligned")
    if not (waits or form.has("arrive")):
        return None
    form.takes(2, 1 if waits else 2)

    def run(op: Op) -> None:
        name, count = op.value(0, UNSIGNED), op.value(1, UNSIGNED) if op.operands[1:] else None
        if count is None and name.data.__class__ is int:
            op.lanes.block_barrier(op.node)
        else:
            meet(op.lanes, op.node, name, count, waits)

    return run
