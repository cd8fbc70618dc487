"""How far a race reaches, and what of it stems from the shapes and sizes that were sampled."""

from __future__ import annotations

import re
from collections.abc import Iterable
from math import prod
from operator import ne

from warplens_rules.judge.facts import Fault, KernelRun, OutOfBounds, Race
from warplens_rules.modes.launch import Launch, taint_of
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import BLOCK, POSITION, SAMPLED, THREAD
from warplens_rules.values.threads import WARP

_LEVELS = ("warp", "block", "grid")
# With more sampled values in an address, two of them are likely a size and its stride.
_MOST_INDEPENDENT_INPUTS = 2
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


def is_admitted(race: Race, launch: Launch, run: KernelRun) -> bool:
    """Whether a caller may well give such inputs. Sampled ones are alike, which can make threads meet."""
    guessed = (taint_of(launch.block) * launch.guessed_block) | (taint_of(launch.grid) * launch.guessed_grid)
    inputs = launch.inputs_of(race.taint & SAMPLED & ~guessed)
    # Where the address does not depend on the block, all blocks meet whatever the sizes are.
    if launch.sample == "replay" or (
        race.level == "grid" and not race.taint & BLOCK and not guessed and _is_plain(race, run)
    ):
        return True
    if launch.sample == "odd" and (inputs or race.taint & POSITION):
        return False
    if race.hand_off and not guessed:
        return True
    if race.memory.space == "shared":
        # Rows of a sampled length that run into each other only show that the sample is too long.
        if not inputs:
            return True
        if launch.guessed_block:
            return samples_fit(race.memory, run)
        return not (race.first.site == race.second.site and race.first.kind == "write")
    if guessed:
        axes = bin(race.taint & POSITION).count("1")
        return (
            not inputs
            and axes <= 2
            and (
                race.level != "grid"
                or not race.taint & POSITION
                or (bool(race.taint & BLOCK) and race.first.site != race.second.site)
            )
        )
    # An input that bounds nothing is a stride. With the same sample as another input, it makes rows overlap
    # that no caller would let overlap.
    sizes = run.path | taint_of(launch.grid) | taint_of(launch.block)
    strided = len(inputs) > 1 and any(not item.bit & sizes for item in inputs)
    one, other = ((*party.thread.position, *party.thread.block) for party in (race.first, race.second))
    if strided and race.first.site == race.second.site and sum(map(ne, one, other)) > 1:
        return False
    return len(inputs) <= _MOST_INDEPENDENT_INPUTS and all(item.value >= 1024 for item in inputs)


def _is_plain(race: Race, run: KernelRun) -> bool:
    """Whether the kernel has no use for its block's index at all."""
    return not any(taint & BLOCK for taint in run.built_ins) and race.first.thread != race.second.thread


def samples_fit(memory: Memory, run: KernelRun) -> bool:
    """Whether the sampled values pick no more than a stage or a round: all stays inside, and apart."""
    clashes = [
        each
        for each in run.of(Race)
        if "read" not in (each.first.kind, each.second.kind)
        # The regions of dynamic shared memory may start at sampled offsets.
        and (each.first.site == each.second.site or memory.size is None)
    ]
    misfits: list[OutOfBounds | Race] = [*run.of(OutOfBounds), *clashes]
    return all(each.memory is not memory for each in misfits)
