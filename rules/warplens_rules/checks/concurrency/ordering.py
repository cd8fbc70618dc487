"""The races that several rules share out between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import prod

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.made_up import dimensions
from warplens_rules.analysis.race_reach import is_admitted, reach
from warplens_rules.analysis.runner import can_run
from warplens_rules.checks.evidence import Witness, witnesses
from warplens_rules.judge.facts import F, KernelRun, Race
from warplens_rules.model import ir
from warplens_rules.modes.launch import taint_of
from warplens_rules.values.taint import SAMPLED

_MOST_INPUTS_TRIED, _AWKWARD_SIZE = 3, 75


def order_witnesses(analysis: Analysis, kind: type[F]) -> list[Witness[F]]:
    """The `witnesses`, and those of the exact runs that settle how threads wait for each other."""
    outcomes = analysis.all_outcomes if analysis.options.solves else []
    kernels = dict.fromkeys(launch.kernel for launch, run in outcomes if run.wants_values)
    exact = [outcome for kernel in kernels for outcome in analysis.settled(kernel).outcomes]
    found = [Witness(analysis, launch, run, fault) for launch, run in exact for fault in run.of(kind)]
    return [*witnesses(analysis, kind), *(each for each in found if not each.launch.forced)]


def real_races(analysis: Analysis) -> list[Witness[Race]]:
    races = order_witnesses(analysis, Race)
    admitted = [x for x in races if x.fault.flaw is None and is_admitted(x.fault, x.launch, x.run)]
    # A size and a step that have the same sample leave all work to one block.
    others = _with_another_size(analysis, 1, lambda run: run.wants_blocks)
    return admitted + [
        x for x in others if x.fault.condition and not (x.fault.flaw or x.fault.taint & SAMPLED)
    ]


def _with_another_size(
    analysis: Analysis, size: int, wants: Callable[[KernelRun], bool]
) -> list[Witness[Race]]:
    """The races between blocks that show when one sampled input at a time has that size."""
    found: list[Witness[Race]] = []
    for launch, run in analysis.all_outcomes if analysis.options.solves else ():
        if not wants(run) or launch.sample != "round" or launch.forced or not launch.is_sampled:
            continue
        for trace in (each for each in analysis.traces if launch in each.launches):
            used = launch.inputs_of(taint_of(launch.grid) | run.path)
            for item in [each for each in used if each.is_size][:_MOST_INPUTS_TRIED]:
                others = analysis.rerun(trace, {item.name: size}).launches
                other = next((x for x in others if x.site == launch.site and x.is_known and can_run(x)), None)
                if other is not None:
                    again = analysis.runner.run(other)
                    found += [Witness(analysis, other, again, x) for x in again.of(Race) if x.level == "grid"]
    return found


def flawed_orders(analysis: Analysis) -> list[Witness[Race]]:
    """A signal that goes from one thread to the other shows that they are meant to meet, in any launch."""
    return [
        each
        for each in order_witnesses(analysis, Race)
        if (flaw := each.fault.flaw)
        and (flaw.store is not each.fault.first or is_admitted(each.fault, each.launch, each.run))
    ] + [each for each in _with_another_size(analysis, _AWKWARD_SIZE, _is_kept_apart) if each.fault.flaw]


def _is_kept_apart(run: KernelRun) -> bool:
    """Round sizes may be all that keeps the atomics of one block from those of the next."""
    return run.has_narrow_atomics and not any(race.flaw for race in run.of(Race))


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
