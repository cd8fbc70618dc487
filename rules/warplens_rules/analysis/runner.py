"""Chooses the launches of a kernel that are worth running, and runs each at most once between edits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from warplens_rules.analysis.following.linked_code import linked_code
from warplens_rules.analysis.following.unreached import unreached_barriers
from warplens_rules.analysis.made_up import completed, shapes_for
from warplens_rules.analysis.options import Options
from warplens_rules.analysis.race_reach import is_too_small, reach
from warplens_rules.judge.facts import FailedAssertion, KernelRun, LeftOut, OutOfBounds, Uninitialised
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import StructType, is_size_type
from warplens_rules.modes.launch import Input, Launch, taint_of
from warplens_rules.modes.sampled.machine import SampledMachine
from warplens_rules.modes.sampled.pacing import EVERY_ROUND
from warplens_rules.modes.sampled.replay import ReplayMachine
from warplens_rules.semantics.entities import Overloads, Pack
from warplens_rules.values.taint import NOT_FROM_SOURCE
from warplens_rules.values.threads import WARP, Threads, edge_blocks, sampled_blocks
from warplens_rules.values.value import number

_RUN_BUDGET = {False: 12_000, True: 40_000}
# After this many operations, a kernel's further launches are left out.
_KERNEL_BUDGET = {False: 1_200, True: 12_000}
_BUDGET_FOR_BARRIERS = 80_000
_MOST_RUNS = {False: 3, True: 10}
_PATIENCE = {False: 1, True: 2}
_MOST_THREADS = 1024
# What a kernel does when its block is of the wrong size.
_MISFITS = (OutOfBounds, Uninitialised, LeftOut, FailedAssertion)


class Outcome(NamedTuple):
    launch: Launch
    run: KernelRun


class Runner:
    def __init__(
        self, options: Options, kept: dict[Any, KernelRun], cancelled: Callable[[], bool] | None
    ) -> None:
        self.options = options
        self.cancelled = cancelled
        self._kept = kept
        self.used: dict[Any, KernelRun] = {}

    def fork(self) -> Runner:
        return Runner(self.options, self._kept | self.used, self.cancelled)

    def run(
        self, launch: Launch, blocks: Sequence[Shape] | None = None, *, every_round: bool = False
    ) -> KernelRun:
        grid, block, sweep = launch.grid_shape, launch.block_shape, self.options.sweep
        assert grid is not None and block is not None
        names = tuple(buffer.name for buffer in launch.buffers)
        root = launch.instance.scope.world.program.root
        # Other sizes move the ends of loops, and what happens between two rounds shows with round ones.
        patience = EVERY_ROUND if every_round else _PATIENCE[sweep and launch.sample == "round"]
        key = (
            launch.key,
            code_behind(launch),
            root,
            names,
            sweep,
            patience,
            launch.sample,
            launch.data,
            blocks and tuple(blocks),
        )
        run = self.used.get(key) or self._kept.get(key)
        if run is None:
            threads = Threads(grid, block, blocks or _blocks_of(launch, grid, block))
            machine = (ReplayMachine if launch.data else SampledMachine)(
                launch, threads, _RUN_BUDGET[sweep], patience
            )
            machine.cancelled, machine.follows_cycles = self.cancelled, sweep
            run = machine.execute()
            machine.discard()
        self.used[key] = run
        return run

    def outcomes(self, launches: Sequence[Launch]) -> list[Outcome]:
        """Runs the launches that differ most from each other, within the budget."""
        found: list[Outcome] = []
        sweep = self.options.sweep
        telling = _most_telling(launches)
        for launch in telling:
            owed = launch.sample == "odd" and not any(other.sample == "odd" for other, _ in found)
            narrow = [
                prod(each.block_shape or (2 * WARP,)) <= WARP for each in (launch, *(o for o, _ in found))
            ]
            owed = owed or (sweep and narrow[0] and not any(narrow[1:]))
            if not owed and (
                len(found) >= _MOST_RUNS[sweep] or sum(run.ops for _, run in found) > _KERNEL_BUDGET[sweep]
            ):
                continue
            launch = completed(launch)
            if launch.grid_shape and launch.block_shape:
                found.append(Outcome(launch, self.run(launch)))
            else:
                found.append(self.best_fit(launch))
        for launch in telling if sweep else ():
            # A barrier that no run got to may be that of an instantiation which there was no budget for.
            is_new = launch.is_known and all(launch.key[1] != other.key[1] for other, _ in found)
            is_affordable = is_new and sum(run.ops for _, run in found) < _BUDGET_FOR_BARRIERS
            if is_affordable and next(unreached_barriers(found, launches), None):
                found.append(Outcome(launch, self.run(launch)))
        return found

    def best_fit(self, launch: Launch) -> Outcome:
        """Tries shapes until one is clean. What is left in its run went wrong with every shape that fits."""
        tried: list[Outcome] = []
        made_up = launch.origin == "made-up"
        block, grid = (self.options.block, self.options.grid) if made_up else (None, None)
        for shaped in shapes_for(launch, block, grid):
            run = self.run(shaped)
            if shaped.guessed_block and run.expected_block:
                shaped = next(shapes_for(launch, run.expected_block, grid))
                return Outcome(shaped, self.run(shaped))
            if is_too_small(shaped, run, (earlier for _, earlier in tried if _fits(earlier))):
                continue
            tried.append(Outcome(shaped, run))
            if not tried[-1].run.faults or sum(run.ops for _, run in tried) > 4 * _KERNEL_BUDGET[True]:
                break
        if len(tried) == 1:
            return tried[0]
        judged = [outcome for outcome in tried if _fits(outcome.run)] or tried
        common = set.intersection(*({(type(f), f.site.node) for f in run.faults} for _, run in judged))
        kept = {run: [f for f in run.faults if (type(f), f.site.node) in common] for _, run in judged}
        # What mends a race depends on how far it reaches.
        shaped, run = min(judged, key=lambda outcome: (-reach(kept[outcome.run]), len(outcome.run.faults)))
        return Outcome(shaped, replace(run, faults=kept[run]))


def _fits(run: KernelRun) -> bool:
    return not any(isinstance(fault, _MISFITS) for fault in run.faults)


def _blocks_of(launch: Launch, grid: Shape, block: Shape) -> list[Shape]:
    """A guessed grid is too large on purpose, so what goes wrong along its edges tells nothing."""
    counts = [x.data for x in launch.arguments if is_size_type(x.type) and (number(x) or 0) > 0]
    edges = [] if launch.guessed_grid else edge_blocks(grid, block, max(counts, default=0))
    return list(dict.fromkeys([*sampled_blocks(grid, block), *edges]))


def can_run(launch: Launch) -> bool:
    body = launch.kernel.body
    shapes = [shape for shape in (launch.grid_shape, launch.block_shape) if shape]
    fits = (
        all(min(shape) > 0 and max(shape) < 1 << 31 for shape in shapes)
        and prod(launch.block_shape or (1,)) <= _MOST_THREADS
    )
    return fits and body is not None and not body.damaged


def _has_odd_block(launch: Launch) -> bool:
    """Whether an input that is only a block size was given a value that nobody would choose for one."""
    passed = [value.origin for value in launch.arguments]
    return launch.sample != "round" and any(
        isinstance(size.origin, Input) and size.origin.is_size and size.origin not in passed
        for size in launch.block
    )


def _most_telling(launches: Sequence[Launch]) -> list[Launch]:
    """Those from the source first; and one of each instantiation, place and shape before any second."""
    distinct = {
        launch.key: launch for launch in reversed(launches) if can_run(launch) and not _has_odd_block(launch)
    }
    ordered = [launch for launch in launches if distinct.get(launch.key) is launch]
    if any(launch.block_shape and not launch.forced for launch in ordered):
        ordered = [launch for launch in ordered if launch.block_shape and not launch.forced]
    if any(launch.is_known for launch in ordered):
        ordered = [launch for launch in ordered if launch.is_known or launch.site is None]
    # A block of one warp hides every race between warps.
    wide = next((launch for launch in ordered if prod(launch.block_shape or (1,)) > 2 * WARP), None)
    if wide is not None and wide.site and ordered[0].site and wide.site.node is ordered[0].site.node:
        ordered = [wide, *(launch for launch in ordered if launch is not wide)]
    seen: dict[Any, int] = {}
    ranks = {}
    for launch in ordered:
        kinds = [
            (launch.sample,),
            (launch.sample, launch.site and launch.site.node),
            (launch.sample, launch.key[1], launch.block_shape),
        ]
        fixed = not (taint_of(launch.grid) | taint_of(launch.block)) & NOT_FROM_SOURCE
        ranks[launch] = (
            min(seen.get(kinds[0], 0), 1),
            min(seen.get(kinds[2], 0), 1),
            seen.get(kinds[1], 0),
            seen.get(kinds[2], 0),
            not fixed,
        )
        for kind in kinds:
            seen[kind] = seen.get(kind, 0) + 1
    return sorted(ordered, key=ranks.__getitem__)


def code_behind(launch: Launch) -> tuple[Any, ...]:
    """The declarations that a run depends on. An edit elsewhere leaves them as they are."""
    program = launch.instance.scope.world.program
    declarations = [launch.kernel, *handed_code(launch)]
    own = (program.dependencies(d) if program.owns(d) else d for d in declarations)
    return *own, linked_code(launch.instance)


def handed_code(launch: Launch) -> list[Any]:
    """The classes, functions and lambdas among a kernel's arguments."""
    declarations: list[Any] = []
    pending = [*launch.instance.arguments, *(value.data for value in launch.arguments)]
    while pending:
        item = pending.pop()
        if isinstance(item, Pack):
            pending += item.items
        elif isinstance(item, StructType) and item.declaration:
            declarations.append(item.declaration)
            pending += item.scope.arguments
        elif isinstance(item, Overloads):
            declarations += item.functions
        elif hasattr(item, "function"):
            declarations.append(item.function)
    return declarations
