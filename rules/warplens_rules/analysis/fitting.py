"""Finds a launch that can really be run: one from the host code, or one with sizes that the kernel allows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, combinations_with_replacement, islice, product
from math import prod

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.launch_view import LaunchView
from warplens_rules.analysis.made_up import dimensions, sampled_arguments
from warplens_rules.analysis.runner import Outcome, can_run
from warplens_rules.analysis.viewing import launch_view
from warplens_rules.judge import facts
from warplens_rules.model.ir import Function
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import UNSIGNED_LONG, IntType, extent
from warplens_rules.modes.launch import Launch, taint_of
from warplens_rules.modes.sampler import Sampler
from warplens_rules.modes.survey.replay import REPLAY_BUDGET
from warplens_rules.values.taint import BLOCK_AXES, NOT_FROM_SOURCE, POSITION, SAMPLED
from warplens_rules.values.threads import all_blocks
from warplens_rules.values.value import Value, number

# Up to this many threads, every block is evaluated to see what the launch touches.
_FEW_THREADS = 1 << 15
_MOST_THREADS = 1 << 17
_MOST_BYTES = 1 << 26
# For a buffer whose indices come from data, and for dynamic shared memory of unknown size.
_UNKNOWN_COUNT = 1 << 16
_UNKNOWN_SHARED_BYTES = 1 << 15
_MANY_SIZES = 4
# They are dealt to the integer parameters in order; the last serves all that remain.
_AWKWARD = {1: ((1000,), (70,)), 2: ((45, 70, 37), (70,)), _MANY_SIZES: ((7, 13, 22, 5, 3), (13,), (3,))}
_ROUND = {1: ((1024,), (128,)), 2: ((128,), (256,), (32,)), _MANY_SIZES: ((32,), (128,), (8,))}
# Multiples of the usual tiles, for a kernel with no guards. Equal sizes would hide one taken for another.
_UNEQUAL = {1: (), 2: ((128, 192, 64), (256, 384, 128)), _MANY_SIZES: ((32, 96, 64, 160),)}
_MOST_BLOCKS_PER_AXIS = {1: 1024, 2: 48, 3: 12}
_FATAL = (
    facts.Race,
    facts.OutOfBounds,
    facts.Misaligned,
    facts.FailedAssertion,
    facts.DivergentBarrier,
    facts.LeftOut,
)


def is_instantiation(arguments: tuple[str, ...] | None, template: tuple[str, ...]) -> bool:
    """Whether the arguments are known, and spelt as `template` has them. An empty one admits any."""
    given, wanted = ("".join(",".join(each).split()) for each in (arguments or (), template))
    return arguments is not None and wanted in ("", given)


def host_launch(analysis: Analysis, kernel: Function, template: tuple[str, ...] = ()) -> LaunchView | None:
    """The host code's launch: with the values in the source, else with odd sizes if those work."""
    launches = [
        launch
        for launch in analysis.launches_of(kernel)
        if launch.origin == "source" and not launch.forced
        if launch.grid_shape and launch.block_shape and number(launch.shared) is not None
        if is_instantiation(launch_view(launch).template_arguments, template)
    ]
    for launch in sorted(launches, key=lambda launch: (not _is_fixed(launch), launch.sample != "odd")):
        if not can_run(launch):
            if _is_fixed(launch):
                return replace(launch_view(launch), made_up=_made_up(launch))
            continue
        outcome = _evaluated(analysis, replace(launch, arguments=list(map(_decided, launch.arguments))))
        suits = _is_fixed(launch) or launch.sample != "odd" or not _faults(outcome)
        if suits and not _reaches_back(outcome):
            if (exact := with_contents(analysis, launch)) is not launch and can_run(exact):
                launch = exact
                outcome = _evaluated(analysis, replace(exact, arguments=list(map(_decided, exact.arguments))))
            return replace(_covered(outcome), made_up=_made_up(launch))
    return None


def made_up_launch(analysis: Analysis, kernel: Function, template: tuple[str, ...] = ()) -> LaunchView | None:
    """A small launch, in the block shape and the instantiation that the analysis found or settled on."""
    rounds = [launch for launch, _ in analysis.outcomes(kernel) if launch.sample == "round"]
    if not rounds:
        return None
    seen = rounds[0]
    if template:
        same = (each for each in rounds if is_instantiation(launch_view(each).template_arguments, template))
        seen = next(same, None) or replace(seen, instance=analysis.instance(kernel, template))
    names = [item.name for item in sampled_arguments(seen.instance, Sampler()).inputs]
    how_many = _MANY_SIZES if len(names) >= _MANY_SIZES else 2 if len(names) > 1 else 1
    tried = []
    for sizes in (*_AWKWARD[how_many], *_UNEQUAL[how_many], *_ROUND[how_many]):
        chosen = {name: sizes[min(position, len(sizes) - 1)] for position, name in enumerate(names)}
        start = sampled_arguments(seen.instance, Sampler(chosen=chosen))
        arguments = list(map(_decided, start.arguments))
        start = replace(start, arguments=arguments, block=seen.block, shared=_shared_bytes(analysis, seen))
        outcome = _with_grid(analysis, start, sizes, is_round=sizes not in _AWKWARD[how_many])
        if outcome is not None:
            tried.append(outcome)
            if not _faults(outcome):
                break
    return _covered(min(tried, key=_faults)) if tried else None


def with_contents(analysis: Analysis, launch: Launch, budget: int = REPLAY_BUDGET) -> Launch:
    """The launch with `contents` in its buffers; itself where the host code does not lead there again."""
    trace = next((trace for trace in analysis.traces if launch in trace.launches), None)
    return (trace and analysis.host_data.replayed(trace, launch, budget=budget)) or launch


def _is_fixed(launch: Launch) -> bool:
    return not (taint_of(launch.grid) | taint_of(launch.block)) & NOT_FROM_SOURCE


def _made_up(launch: Launch) -> tuple[str, ...]:
    def is_open(value: Value) -> bool:
        if isinstance(value.data, dict):
            return not value.data or any(map(is_open, value.data.values()))
        memory = value.memory
        is_sampled = value.taint & SAMPLED or (
            memory and (memory.size is None or memory.size_taint & SAMPLED)
        )
        return value.data is None or bool(is_sampled)

    pairs = zip(launch.kernel.parameters, launch.arguments, strict=False)
    return tuple(parameter.name for parameter, value in pairs if is_open(value))


def _decided(value: Value) -> Value:
    """A flag that nothing decides is switched on."""
    if isinstance(value.data, dict):
        value = value.retyped(value.type)
        value.data = {at: _decided(item) for at, item in value.data.items()}
    return Value(value.type, 1) if value.data is None and isinstance(value.type, IntType) else value


def _shared_bytes(analysis: Analysis, seen: Launch) -> Value:
    if number(seen.shared) and not seen.shared.taint & NOT_FROM_SOURCE:
        return seen.shared
    chunks = analysis.program.dependencies(seen.kernel)
    dynamic = any({"extern", "__shared__"} <= chunk.identifiers for chunk in chunks)
    return Value(UNSIGNED_LONG, _UNKNOWN_SHARED_BYTES * dynamic)


def _threads(launch: Launch) -> int:
    return prod(launch.grid_shape or ()) * prod(launch.block_shape or ())


def _evaluated(analysis: Analysis, launch: Launch) -> Outcome:
    grid = launch.grid_shape
    assert grid is not None
    if _threads(launch) <= _FEW_THREADS:
        return Outcome(launch, analysis.runner.run(launch, all_blocks(grid)))
    ends = (sorted({0, max(size - 2, 0), size - 1}) for size in grid)
    return Outcome(launch, analysis.runner.run(launch, [(x, y, z) for x, y, z in product(*ends)]))


def _faults(outcome: Outcome) -> int:
    return sum(isinstance(fault, _FATAL) for fault in outcome.run.faults)


def _reaches_back(outcome: Outcome) -> bool:
    """Whether it goes from the middle of an allocation towards its start. A run has no such pointer."""
    launch, run = outcome
    uses = ((run.uses.get(getattr(value.memory, "index", -1)), value.data) for value in launch.arguments)
    return any(use and isinstance(start, int) and 0 <= (use.low or 0) < start for use, start in uses)


def _with_grid(
    analysis: Analysis, launch: Launch, sizes: tuple[int, ...], *, is_round: bool
) -> Outcome | None:
    """Grows the grid until it reaches all that the guards admit. None when these sizes do not suit."""

    def attempt(grid: list[int]) -> Outcome:
        shape: Shape = (grid[0], grid[1], grid[2])
        return _evaluated(analysis, replace(launch, grid=dimensions(shape)))

    grid = [1, 1, 1]
    outcome = attempt(grid)
    guards = [guard for guard in outcome.run.guards.values() if guard.index_taint & POSITION]
    if launch.inputs and not is_round and not any(guard.bound_taint & SAMPLED for guard in guards):
        return None
    used = [axis for axis in range(3) if any(taint & BLOCK_AXES[axis] for taint in outcome.run.built_ins)]
    free = [axis for axis in used if not any(guard.index_taint & BLOCK_AXES[axis] for guard in guards)]
    for axis in used:
        if axis not in free:
            wider = attempt([2 if other == axis else count for other, count in enumerate(grid)])
            grid[axis] = max(_blocks_needed(outcome, wider), default=1)
    if prod(grid) * prod(launch.block_shape or ()) > _MOST_THREADS:
        return None
    outcome, size = attempt(grid), max(sizes)
    if free and is_round and len(sizes) > 1:
        stepped = [attempt([count + (other == axis) for other, count in enumerate(grid)]) for axis in free]
        for counts in islice(_exact_counts(outcome, stepped), 3):
            exact = dict(zip(free, counts, strict=True))
            filling = attempt([exact.get(axis, count) for axis, count in enumerate(grid)])
            if not _faults(filling):
                return filling
        return None
    # With no guard to go by, the grid doubles until the output is as large as the sizes suggest.
    room = size ** min(max(len(used), len(launch.inputs)), 2) if launch.inputs else 0
    if len(free) > 1 and room > _MOST_THREADS:
        return None
    while free and 2 ** len(free) * _threads(outcome.launch) <= _FEW_THREADS:
        # With one size or none, it may be that of a row, and then a second block is welcome.
        first = len(launch.inputs) < 2 and prod(grid[axis] for axis in free) == 1
        grid = [count * 2 if axis in free else count for axis, count in enumerate(grid)]
        larger = attempt(grid)
        ends = ((larger.run.uses.get(buffer.index), extent(buffer.type)) for buffer in launch.buffers)
        written = max((use.written_end // step for use, step in ends if use), default=0)
        if _faults(larger) > _faults(outcome) or (written > room and not first):
            break
        outcome = larger
        if not is_round or not launch.inputs:
            break
    return outcome if sum(use.high or 0 for use in outcome.run.uses.values()) <= _MOST_BYTES else None


def _exact_counts(one: Outcome, wider: list[Outcome]) -> Iterator[tuple[int, ...]]:
    """The counts of blocks with which each buffer ends at a product of the sizes, the largest first.

    `wider` has a second block along each of the axes to be counted.
    """
    launch = one.launch
    sizes = [item.value for item in launch.inputs]
    natural = {prod(each) for rank in (1, 2, 3, 4) for each in combinations(sizes, rank)}
    lines = []
    for buffer in launch.buffers:
        uses = [outcome.run.uses.get(buffer.index) for outcome in (one, *wider)]
        first, *others = (
            (use.high or 0) // extent(buffer.type) if use and not use.vague else 0 for use in uses
        )
        if first and any(other != first for other in others):
            lines.append((first, [other - first for other in others]))
    options = product(range(_MOST_BLOCKS_PER_AXIS[len(wider)], 0, -1), repeat=len(wider))
    for counts in options if lines else ():
        ends = (
            first + sum((n - 1) * step for n, step in zip(counts, steps, strict=True))
            for first, steps in lines
        )
        if prod(counts) * _threads(launch) <= _MOST_THREADS and natural.issuperset(ends):
            yield counts


def _blocks_needed(one: Outcome, two: Outcome) -> Iterator[int]:
    """For each guard that one block falls short of, by how far a second block takes it."""
    for site, guard in one.run.guards.items():
        wider = two.run.guards.get(site)
        if wider and not guard.rejects and (step := wider.highest - guard.highest) > 0:
            yield 1 + -(-(guard.limit - 1 - guard.highest) // step)


def _covered(outcome: Outcome) -> LaunchView:
    """The launch, with a size for each buffer that had none."""
    launch, run = outcome
    scalars = {value.data for value in launch.arguments if isinstance(value.type, IntType) and number(value)}
    natural = sorted(
        prod(sizes) for rank in (1, 2, 3) for sizes in combinations_with_replacement(scalars, rank)
    )
    plausible = [prod(sizes) for rank in (1, 2, 3) for sizes in combinations(scalars, rank)]
    uses = {}
    for buffer in launch.buffers:
        use = run.uses.get(buffer.index) or facts.Use()
        step = buffer.type.size or extent(use.type or buffer.type)
        count = -(-(use.high or 0) // step)
        # Of a large grid only some blocks were evaluated, and another may reach a little further.
        beyond = 0 if _threads(launch) <= _FEW_THREADS else min(count, 4 * _threads(launch))
        count = next((size for size in natural if count <= size < 2 * count), count + beyond)
        unsure = run.stopped is not None or not (use.reads or use.writes)
        if use.vague or unsure:
            count = max(
                count, _UNKNOWN_COUNT, *(size for size in plausible if size * step < _MOST_BYTES // 4)
            )
        uses[buffer.index] = facts.Use(use.reads or unsure, use.writes or unsure, high=count * step)
    return launch_view(launch, facts.KernelRun(run.grid, run.block, uses=uses))
