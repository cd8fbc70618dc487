"""Which races are real for admitted inputs, and how far each reaches."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from operator import ne
from typing import TYPE_CHECKING

from warplens_rules.analysis.made_up import dimensions
from warplens_rules.analysis.race_reach import reach
from warplens_rules.checks.evidence import Witness, function_of, witnesses
from warplens_rules.checks.tree import tree_of
from warplens_rules.judge.facts import KernelRun, OutOfBounds, Party, Race
from warplens_rules.judge.spin_waits import polls
from warplens_rules.model import ir
from warplens_rules.modes.launch import taint_of
from warplens_rules.values.events import Site
from warplens_rules.values.taint import BLOCK, POSITION, SAMPLED

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

# With more sampled values in an address, two of them are likely a size and its stride.
_MOST_INDEPENDENT_INPUTS = 2


def real_races(analysis: Analysis) -> list[Witness[Race]]:
    return [witness for witness in witnesses(analysis, Race) if _is_real(witness)]


def _is_real(witness: Witness[Race]) -> bool:
    race, launch = witness.fault, witness.launch
    guessed = (taint_of(launch.block) * launch.guessed_block) | (taint_of(launch.grid) * launch.guessed_grid)
    inputs = launch.inputs_of(race.taint & SAMPLED & ~guessed)
    if launch.sample == "huge" or (launch.sample == "odd" and (inputs or race.taint & POSITION)):
        return False
    if any(_waits_for_flag(witness.analysis, party) for party in (race.first, race.second)):
        return False
    if race.hand_off and not guessed:
        return True
    if race.memory.space == "shared":
        # Rows of a sampled length that run into each other only show that the sample is too long.
        if not inputs:
            return True
        if launch.guessed_block:
            return _samples_fit(witness)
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
    sizes = witness.run.path | taint_of(launch.grid) | taint_of(launch.block)
    strided = len(inputs) > 1 and any(not item.bit & sizes for item in inputs)
    one, other = ((*party.thread.position, *party.thread.block) for party in (race.first, race.second))
    if strided and race.first.site == race.second.site and sum(map(ne, one, other)) > 1:
        return False
    return len(inputs) <= _MOST_INDEPENDENT_INPUTS and all(item.value >= 1024 for item in inputs)


def _waits_for_flag(analysis: Analysis, party: Party) -> bool:
    """A `volatile` load that a loop repeats is meant to meet another thread's store."""
    function = function_of(analysis, party.site.node)
    if function is None or party.kind != "read" or not is_volatile(analysis, party.site):
        return False
    loop = tree_of(function).enclosing(party.site.node, ir.Loop)
    return loop is not None and polls(loop)


def _samples_fit(witness: Witness[Race]) -> bool:
    """Whether the sampled values pick no more than a stage or a round: all stays inside, and apart."""
    memory, run = witness.fault.memory, witness.run
    clashes = [
        each
        for each in run.of(Race)
        if "read" not in (each.first.kind, each.second.kind)
        # The regions of dynamic shared memory may start at sampled offsets.
        and (each.first.site == each.second.site or memory.size is None)
    ]
    misfits: list[OutOfBounds | Race] = [*run.of(OutOfBounds), *clashes]
    return all(each.memory is not memory for each in misfits)


def is_volatile(analysis: Analysis, site: Site) -> bool:
    """Whether the access goes through a name that is declared, or a cast that is written, `volatile`."""
    function = function_of(analysis, site.node)
    if function is None or "volatile" not in function.at.chunk.identifiers:
        return False
    place = getattr(site.node, "target", site.node)
    while isinstance(place, (ir.Index, ir.Member, ir.Unary)):
        place = place.operand if isinstance(place, ir.Unary) else place.base
    written = getattr(tree_of(function).variable(place) or place, "type", None)
    return isinstance(written, ir.Node) and any(getattr(each, "volatile", False) for each in written.walk())


def is_lost_update(race: Race) -> bool:
    return race.first.kind == race.second.kind == "update" and race.first.site.node is race.second.site.node


def nodes_of(race: Race) -> set[ir.Node]:
    return {race.first.site.node, race.second.site.node}


def widest_level(witness: Witness[Race]) -> str:
    """How far apart the threads at these two accesses can be. A race too doubtful to report counts too."""
    nodes, outcomes = nodes_of(witness.fault), witness.analysis.outcomes(witness.launch.kernel)
    runs = [*(run for launch, run in outcomes if launch.sample == "round"), *_in_two_blocks(witness)]
    alike = [witness.fault, *(race for run in runs for race in run.of(Race) if nodes_of(race) == nodes)]
    return max(alike, key=lambda race: reach([race])).level


def _in_two_blocks(witness: Witness[Race]) -> list[KernelRun]:
    """A sampled size may fit into one block where real ones don't."""
    launch, (width, height, depth) = witness.launch, witness.run.block
    is_one = prod(witness.run.grid) == 1 and taint_of(launch.grid) & SAMPLED and not launch.guessed_grid
    if not is_one or witness.fault.memory.space == "shared" or width % 2:
        return []
    halves = replace(launch, grid=dimensions((2, 1, 1)), block=dimensions((width // 2, height, depth)))
    return [witness.analysis.runner.run(halves)]


def leans_on_lockstep(witness: Witness[Race]) -> bool:
    """An exchange between lanes of a warp, which worked while warps ran in step."""
    race = witness.fault
    exchange = "read" in (race.first.kind, race.second.kind) or race.first.site != race.second.site
    if race.level != "warp" or not exchange or widest_level(witness) != "warp":
        return False
    return race.memory.space == "shared" or is_volatile(witness.analysis, race.first.site)
