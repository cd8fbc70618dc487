"""Finds a grid whose x is sized from the input that bounds y, and its y from the one that bounds x.

All sampled sizes are equal, so such a launch runs cleanly. What each value depends on shows it.
"""

from __future__ import annotations

from typing import NamedTuple

from warplens_rules.judge.facts import Guard, KernelRun
from warplens_rules.modes.launch import Input, Launch
from warplens_rules.values.taint import BLOCK, BLOCK_AXES, GRID_SIZE, SAMPLED


class Crossing(NamedTuple):
    """`guard` holds the index along x to `bound`, while the grid's x comes from `size`."""

    guard: Guard
    bound: Input
    size: Input


def crossed_axes(launch: Launch, run: KernelRun) -> Crossing | None:
    if any(bit & GRID_SIZE for bit in run.built_ins):
        return None
    sizes = [launch.inputs_of(launch.grid[axis].taint & SAMPLED) for axis in (0, 1)]
    if [len(each) for each in sizes] != [1, 1] or sizes[0] == sizes[1]:
        return None
    along = [[g for g in run.guards.values() if g.index_taint & BLOCK == bit] for bit in BLOCK_AXES[:2]]
    for guards, (own,), (other,) in zip(along, sizes, sizes[::-1], strict=True):
        bounds = {guard.bound_taint & SAMPLED for guard in guards if guard.covers}
        if bounds != {other.bit} or any(guard.bound_taint & own.bit for guard in guards):
            return None
    return Crossing(next(guard for guard in along[0] if guard.covers), sizes[1][0], sizes[0][0])
