"""Finds the elements that a grid gives no thread, by asking what one more block would have done."""

from __future__ import annotations

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.witness.found import Shortfall
from warplens_rules.judge.facts import Guard, KernelRun, OutOfBounds
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.values.memory import Buffer
from warplens_rules.values.origins import Truncation
from warplens_rules.values.taint import BLOCK_AXES, DATA, GRID_SIZE_AXES, SAMPLED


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
    if GRID_SIZE_AXES[axis] in run.built_ins:
        return None
    x, y, z = (size * (index == axis) for index, size in enumerate(run.grid))
    beyond = analysis.runner.run(launch, [(x, y, z)])
    there = beyond.guards.get(guard.site)
    if there is None or not there.covers or there.bound != guard.bound or there.lowest <= guard.highest:
        return None
    return there, beyond


def block_guards(run: KernelRun) -> list[tuple[Guard, int]]:
    """Those that hold an index to a sampled size, along an axis that the kernel does not stride over."""
    return [
        (guard, axis)
        for guard in run.guards.values()
        if (axis := block_axis(guard)) is not None and GRID_SIZE_AXES[axis] not in run.built_ins
        if guard.bound_taint & SAMPLED and not (guard.bound_taint | guard.index_taint) & DATA
    ]


def shortfall(analysis: Analysis, launch: Launch, run: KernelRun, trace: Trace | None) -> Shortfall | None:
    """A quotient that drops its remainder is the rule's own concern, as other code may take that."""
    mine = {memory for memory in launch.allocations if memory.space != "literal"}
    others = (each for each in (trace.launches if trace else ()) if each.kernel is launch.kernel)
    if run.stopped or any(each.key != launch.key and mine & {*each.allocations} for each in others):
        return None
    for guard, axis in block_guards(run):
        origin = launch.grid[axis].origin
        beyond = admitted_beyond_grid(analysis, launch, run, guard)
        if beyond is None or any(_ends_with_grid(each, guard) for each in beyond[1].of(OutOfBounds)):
            continue
        there, uses = beyond[0], beyond[1].uses.items()
        is_tail = there.rejects and isinstance(origin, Truncation)
        adds = (use.written_end > run.uses[index].written_end > 0 for index, use in uses if index in run.uses)
        is_strided = any(
            other.limit == guard.limit and other.covers == guard.covers and other.highest + 1 >= other.limit
            for other in run.guards.values()
        )
        if any(adds) and not (is_tail or is_strided or (guard.inclusive and there.lowest == guard.bound)):
            return Shortfall(guard, axis, there.lowest)
    return None


def _ends_with_grid(fault: OutOfBounds, guard: Guard) -> bool:
    """The bound is then merely loose. A length from other inputs says nothing of that."""
    length = fault.memory.size_taint & SAMPLED
    return fault.thread.position == (0, 0, 0) and not length & ~guard.bound_taint
