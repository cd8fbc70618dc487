"""The races that several rules share out between them."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.made_up import dimensions
from warplens_rules.analysis.race_reach import is_admitted, reach
from warplens_rules.checks.evidence import Witness, witnesses
from warplens_rules.judge.facts import F, KernelRun, Race
from warplens_rules.model import ir
from warplens_rules.modes.launch import taint_of
from warplens_rules.values.taint import SAMPLED


def order_witnesses(analysis: Analysis, kind: type[F]) -> list[Witness[F]]:
    """The `witnesses`, and those of the exact runs that settle how threads wait for each other."""
    outcomes = analysis.all_outcomes if analysis.options.solves else []
    kernels = dict.fromkeys(launch.kernel for launch, run in outcomes if run.wants_values)
    exact = [outcome for kernel in kernels for outcome in analysis.settled(kernel).outcomes]
    found = [Witness(analysis, launch, run, fault) for launch, run in exact for fault in run.of(kind)]
    return [*witnesses(analysis, kind), *(each for each in found if not each.launch.forced)]


def real_races(analysis: Analysis) -> list[Witness[Race]]:
    races = order_witnesses(analysis, Race)
    return [x for x in races if x.fault.flaw is None and is_admitted(x.fault, x.launch, x.run)]


def flawed_orders(analysis: Analysis) -> list[Witness[Race]]:
    """A signal that goes from one thread to the other shows that they are meant to meet, in any launch."""
    return [
        each
        for each in order_witnesses(analysis, Race)
        if (flaw := each.fault.flaw)
        and (flaw.store is not each.fault.first or is_admitted(each.fault, each.launch, each.run))
    ]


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
    return race.memory.space == "shared" or race.first.volatile
