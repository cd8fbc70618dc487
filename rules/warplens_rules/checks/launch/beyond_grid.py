"""Asks a kernel what one more block would have done."""

from __future__ import annotations

from typing import TYPE_CHECKING

from warplens_rules.judge.facts import Guard, KernelRun
from warplens_rules.modes.launch import Launch
from warplens_rules.values.memory import Buffer
from warplens_rules.values.taint import BLOCK_AXES, GRID_SIZE_AXES

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


def is_idle(guard: Guard) -> bool:
    """Whether the guard turned no thread away, and would have admitted larger indices to a buffer."""
    covers = any(isinstance(memory, Buffer) for memory in guard.covers)
    return covers and not guard.rejects and guard.highest + 1 < guard.limit


def block_axis(guard: Guard) -> int | None:
    return max((axis for axis, bit in enumerate(BLOCK_AXES) if guard.index_taint & bit), default=None)


def admitted_beyond_grid(
    analysis: Analysis, launch: Launch, run: KernelRun, guard: Guard
) -> tuple[Guard, KernelRun] | None:
    """The guard as the block just past the grid would meet it, if that block would get work past it."""
    axis = block_axis(guard)
    if axis is None or launch.guessed_grid or launch.guessed_block or launch.forced or not is_idle(guard):
        return None
    if GRID_SIZE_AXES[axis] in run.built_ins or launch.sample == "huge":
        return None
    x, y, z = (size * (index == axis) for index, size in enumerate(run.grid))
    beyond = analysis.runner.run(launch, [(x, y, z)])
    there = beyond.guards.get(guard.site)
    if there is None or not there.covers or there.bound != guard.bound or there.lowest <= guard.highest:
        return None
    return there, beyond
