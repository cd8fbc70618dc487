"""How far a race reaches, and which guessed shapes are too small to show that."""

from __future__ import annotations

import re
from collections.abc import Iterable
from math import prod

from warplens_rules.judge.facts import Fault, KernelRun, Race
from warplens_rules.modes.launch import Launch
from warplens_rules.values.taint import BLOCK, SAMPLED, THREAD
from warplens_rules.values.threads import WARP

_LEVELS = ("warp", "block", "grid")
_WARP_SIZE = re.compile(r"\b(?:3[12]u?|warpSize|__shfl\w+)\b")


def reach(faults: Iterable[Fault]) -> int:
    """0 with no race, then 1 within a warp, 2 between warps and 3 between blocks."""
    return max((_LEVELS.index(each.level) + 1 for each in faults if isinstance(each, Race)), default=0)


def is_too_small(launch: Launch, run: KernelRun, fitting: Iterable[KernelRun]) -> bool:
    """Whether this shape ends a race of the `fitting` ones only by leaving all work to one warp or block."""
    races = (race for other in fitting for race in other.of(Race) if race.first.site != race.second.site)
    return any(
        _has_one_busy_block(launch, run, race) if race.level == "grid" else _lacks_warps(launch, run, race)
        for race in races
        if race.level != "warp" and reach(run.faults) < reach([race])
    )


def _has_one_busy_block(launch: Launch, run: KernelRun, race: Race) -> bool:
    guards = (each for each in run.guards.values() if each.index_taint & BLOCK and each.index_taint & THREAD)
    return not any(each.is_size for each in launch.inputs_of(race.taint)) and any(
        each.bound_taint & SAMPLED and each.limit <= prod(run.block) for each in guards
    )


def _lacks_warps(launch: Launch, run: KernelRun, race: Race) -> bool:
    """Two warps may act as one, as in a tree, where only half of the block reads."""
    if prod(run.block) > 2 * WARP:
        return False
    chunks = launch.instance.scope.world.program.dependencies(launch.kernel)
    names = {name for chunk in chunks for name in chunk.identifiers}
    # A kernel for one warp counts its lanes, and neither asks for its block's size nor has room for more.
    counts_lanes = any(_WARP_SIZE.search(chunk.text) for chunk in chunks)
    has_room = race.memory.node in run.half_used or (race.memory.size is None and not counts_lanes)
    return "__syncwarp" in names and ("blockDim" in names or has_room)
