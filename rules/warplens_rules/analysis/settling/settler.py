"""Chooses the small launch, runs it in two orders, and keeps what it shows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any
from weakref import WeakKeyDictionary
from zlib import crc32

import numpy as np

from warplens_rules.analysis.host_data import HostData
from warplens_rules.analysis.made_up import completed, dimensions
from warplens_rules.analysis.runner import Outcome, Runner, can_run
from warplens_rules.analysis.settling.claims import Claims
from warplens_rules.analysis.settling.data import Data, with_data
from warplens_rules.interpret.flow import OutOfBudget
from warplens_rules.judge.facts import Deadlock, Fault, KernelRun
from warplens_rules.judge.wording import Where
from warplens_rules.model.ir import Function
from warplens_rules.model.run_request import Shape
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.grid import run_grid
from warplens_rules.modes.exact.stops import Halt
from warplens_rules.modes.exact.strands import Plan
from warplens_rules.modes.launch import Input, Launch, taint_of
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.values.memory import Buffer
from warplens_rules.values.taint import CHOSEN
from warplens_rules.values.threads import WARP, all_blocks
from warplens_rules.values.value import Value, number

# In operations, for one run and for all those of a file. Each counts once more for so many lanes.
_RUN_BUDGET, _FILE_BUDGET, _LANES_AN_OPERATION = 60_000, 200_000, 1024
_FEW_LANES, _MOST_LANES, _LANES_WHEN_SHRUNK, _BLOCKS_WHEN_SHRUNK = 4096, 1 << 15, 512, 4
_MOST_LAUNCHES = 3
# For following the host's code to a launch with its data.
_HOST_BUDGET = 40_000
# Sampled sizes for blocks that keep to themselves, and for a grid that is too large with the usual ones.
_SMALL_SIZE, _TINY_SIZE = 256, 64
_MOST_STRANDS = 8


@dataclass
class Settled:
    """`outcomes` hold the faults of exact runs. The sampled runs that are `closed` have only lasting gaps."""

    outcomes: list[Outcome] = field(default_factory=list)
    closed: set[KernelRun] = field(default_factory=set)

    def without_closed_gaps(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """What is settled for one launch of a kernel is so for its other sizes."""
        places = {gap for run in self.closed for gap in run.gaps.keys() - run.lasting_gaps.keys()}
        return [
            Outcome(
                launch, replace(run, gaps={key: gap for key, gap in run.gaps.items() if key not in places})
            )
            for launch, run in outcomes
        ]


@dataclass
class _Attempt:
    faults: list[Fault]
    path: int
    device: Device
    halt: Halt | None


# A sampled run is kept while nothing that it depends on changes, and these with it, by their data.
# Their cost counts again each time, so that the budget reaches the same kernels as in a fresh analysis.
_KEPT: WeakKeyDictionary[KernelRun, dict[Any, tuple[Data, list[_Attempt], int]]] = WeakKeyDictionary()


class Settler:
    def __init__(self, host: HostData, runner: Runner, where: Where, traces: Sequence[Trace]) -> None:
        self._runner = runner
        self._host, self._where, self._traces = host, where, traces
        self._spent = 0
        # The host functions whose data has taken too long to follow.
        self._too_long: set[Function] = set()
        self._settled: dict[Function, Settled] = {}

    def settle(self, kernel: Function, outcomes: Sequence[Outcome]) -> Settled:
        if kernel in self._settled:
            return self._settled[kernel]
        settled = self._settled[kernel] = Settled()
        wanted = [x for x in outcomes if x.run.wants_values and x.launch.sample == "round"]
        for launch, run in wanted[:_MOST_LAUNCHES]:
            is_worth_it = self._spent < _FILE_BUDGET and not (launch.forced and launch.guessed_block)
            # What stops one launch of a kernel stops the next.
            if is_worth_it and not self._settle(launch, run, settled):
                break
        return settled

    def _settle(self, seen: Launch, sampled: KernelRun, settled: Settled) -> bool:
        """Gives whether a run came to its end."""
        trace = next((each for each in self._traces if seen in each.launches), None)
        is_local = all(memory.space == "shared" for memory in sampled.signals) and not sampled.spans_blocks
        largest = _SMALL_SIZE if is_local else _TINY_SIZE if _lanes(seen) > _MOST_LANES else None
        left = self._set_up(seen, trace, sampled, largest) if trace and not is_local else {}
        for launch, is_shrunk in self._small_launches(seen, trace, is_local, largest):
            blocks = all_blocks(launch.cluster_shape) if is_local else None
            data, attempts = self._attempts(with_data(launch, sampled, _for(seen, left)), sampled, blocks)
            claims, first = Claims(seen, trace, data, is_shrunk), attempts[0]
            faults = [x for each in attempts for x in each.faults if claims.holds(x, each.path)]
            faults += claims.missed_tickets(first.device) if first.halt is None and not is_local else ()
            assert launch.grid_shape and launch.block_shape
            run = KernelRun(
                launch.grid_shape, launch.block_shape, faults, path=first.path | CHOSEN * is_shrunk
            )
            run.barriers = sampled.barriers
            settled.outcomes.append(Outcome(data.launch, run))
            if first.halt is None or first.halt.fault in faults:
                settled.closed.add(sampled)
            is_long = first.halt is not None and first.halt.kind == "limit"
            # The kernel may have its own idea of how many blocks there are.
            is_unmet = not all(each.is_met for each in (first.device.tickets or {}).values())
            lacks_blocks = is_unmet or (first.halt is not None and first.halt.kind == "deadlock")
            if faults or not (lacks_blocks if is_shrunk else is_long):
                break
        return sampled in settled.closed

    def _set_up(
        self, seen: Launch, trace: Trace, sampled: KernelRun, largest: int | None
    ) -> dict[object, Any]:
        """Runs the last other kernels that write what it reads. Gives their bytes, by allocation or name."""
        read = {
            seen.allocations[at]
            for at, use in sampled.uses.items()
            if use.reads and at < len(seen.allocations)
        }
        names = {memory.name for memory in sampled.signals if not isinstance(memory, Buffer)}
        earlier = {x.kernel: x for x in reversed(trace.launches[: trace.launches.index(seen)]) if x.is_known}
        left: dict[object, Any] = {}
        for first in reversed([x for x in earlier.values() if x.kernel is not seen.kernel][:_MOST_LAUNCHES]):
            shares = read.intersection(first.allocations) or names.intersection(
                first.kernel.at.chunk.identifiers
            )
            launch = self._replayed(trace, first, largest) if shares and can_run(first) else None
            if launch is None or not launch.is_known or not can_run(launch) or _lanes(launch) > _MOST_LANES:
                continue
            data = with_data(launch, self._runner.run(first), _for(first, left))
            device = self._device(data, _RUN_BUDGET // 4 // (weight := _weight(_lanes(launch))))
            before = device.budget
            with suppress(Halt):
                run_grid(data.launch, device)
                buffers = zip(first.allocations, data.launch.buffers[-len(launch.buffers) :], strict=False)
                left |= {allocation: device.bytes[x] for allocation, x in buffers if x in device.bytes}
                left |= {x.qualified_name: device.bytes[memory] for x, memory in device.variables.items()}
            self._spent += (before - device.budget) * weight
        return left

    def _replayed(self, trace: Trace, launch: Launch, largest: int | None = None) -> Launch | None:
        if trace.root in self._too_long or self._spent >= _FILE_BUDGET:
            return None
        before = self._host.spent
        found = self._host.replayed(trace, launch, largest, _HOST_BUDGET)
        self._spent += self._host.spent - before
        if self._host.spent - before >= _HOST_BUDGET:
            self._too_long.add(trace.root)
        return found

    def _device(self, data: Data, budget: int) -> Device:
        device = Device(self._where, math.inf, data.bytes, budget=budget, cancelled=self._host.cancelled)
        device.made_up, device.goes_past_races, device.plan.blocks_at_once = data.made_up, True, _MOST_LANES
        return device

    def _small_launches(
        self, seen: Launch, trace: Trace | None, is_local: bool, largest: int | None
    ) -> Iterator[tuple[Launch, bool]]:
        """The likeliest to end first. Each comes with whether it has fewer blocks than the host's."""
        replayed = trace and self._replayed(trace, seen, largest)
        if trace and largest and not (replayed and can_run(replayed)):
            replayed = self._replayed(trace, seen)
        launch = completed(replayed) if replayed and can_run(replayed) else seen
        if launch.origin == "made-up" and is_local:
            launch = replace(launch, arguments=[_held_to(each, _SMALL_SIZE) for each in launch.arguments])
        grid, cluster = launch.grid_shape, launch.cluster_shape
        assert grid is not None
        if launch.guessed_grid:
            x, y, z = (-(-size // part) * part for size, part in zip(grid, cluster, strict=True))
            launch = replace(launch, grid=dimensions((x, y, z), taint_of(launch.grid)))
        own = [(launch, False)] if is_local or _lanes(launch) <= _MOST_LANES else []
        shrunk = [(smaller, True)] if not is_local and (smaller := _shrunk(launch)) else []
        yield from (*own, *shrunk) if _lanes(launch) <= _FEW_LANES else (*shrunk, *own)

    def _attempts(
        self, data: Data, sampled: KernelRun, blocks: list[Shape] | None
    ) -> tuple[Data, list[_Attempt]]:
        """A fence that one side lacks shows only if that side goes first, so both get their turn."""
        key = (data.launch.key, *map(crc32, data.bytes.values()), len(data.made_up))
        kept, before = _KEPT.setdefault(sampled, {}), self._spent
        if key not in kept:
            lanes = prod(data.launch.block_shape or ()) * len(blocks) if blocks else _lanes(data.launch)
            attempts = [self._attempt(data, Plan(), blocks, lanes)]
            # Each strand costs as much as all lanes in lockstep.
            strands = min(_RUN_BUDGET // 2 // max(self._spent - before, 1), _MOST_STRANDS)
            if sampled.signals and attempts[0].halt is None and min(lanes, strands) > 1:
                attempts.append(self._attempt(data, _backwards(data.launch, lanes, strands), blocks, lanes))
            kept[key] = replace(data, bytes={}), attempts, self._spent - before
        data, attempts, cost = kept[key]
        self._spent = before + cost
        return data, attempts

    def _attempt(self, data: Data, plan: Plan, blocks: list[Shape] | None, lanes: int) -> _Attempt:
        weight, halt = _weight(lanes), None
        device = self._device(data.copy(), _RUN_BUDGET // weight)
        device.plan, device.tickets = replace(plan, blocks_at_once=_MOST_LANES), {}
        try:
            run_grid(data.launch, device, blocks=blocks)
        except Halt as ended:
            halt = ended.with_traceback(None)
        self._spent += _RUN_BUDGET - device.budget * weight
        faults = [*device.passed.values()]
        if halt and halt.lanes:
            # What was run before it stopped is a part of a real run.
            halt.lanes.m.budget = halt.lanes.m.ops + _RUN_BUDGET // weight
            with suppress(OutOfBudget):
                halt.lanes.judge.find_races() if not isinstance(halt.fault, Deadlock) else None
            faults += halt.lanes.run.faults
            halt.lanes = halt.__context__ = None
        counters = {each.fact.memory for each in device.tickets.values()}
        rest = Device(str, math.inf, {x: device.bytes[x] for x in counters}, tickets=device.tickets)
        return _Attempt(faults, device.path, rest, halt)


def _for(launch: Launch, left: dict[object, Any]) -> dict[object, Any]:
    """What earlier launches have `left`, by the index of this one's buffer or by a variable's name."""
    by_index: dict[object, Any] = {
        at: left[each] for at, each in enumerate(launch.allocations) if each in left
    }
    by_index.update((name, data) for name, data in left.items() if isinstance(name, str))
    return by_index


def _weight(lanes: int) -> int:
    return 1 + lanes // _LANES_AN_OPERATION


def _lanes(launch: Launch) -> int:
    return prod(launch.grid_shape or ()) * prod(launch.block_shape or ())


def _held_to(argument: Value, largest: int) -> Value:
    is_large = isinstance(argument.origin, Input) and argument.origin.is_size and number(argument) > largest
    return Value(argument.type, largest, argument.taint) if is_large else argument


def _shrunk(launch: Launch) -> Launch | None:
    """A few blocks along x. An argument that gives the number of blocks goes with them."""
    grid, (width, height, depth) = launch.grid_shape or (1, 1, 1), launch.cluster_shape
    wanted = min(max(_LANES_WHEN_SHRUNK // prod(launch.block_shape or ()), 2), _BLOCKS_WHEN_SHRUNK)
    across = min(-(-wanted // width) * width, grid[0])
    smaller = (across, min(grid[1], height * (1 + (across == 1))), depth)
    if prod(smaller) >= prod(grid):
        return None
    arguments = [
        Value(each.type, prod(smaller), CHOSEN)
        if each.data.__class__ is int and number(each) == prod(grid)
        else each
        for each in launch.arguments
    ]
    return replace(launch, grid=dimensions(smaller, CHOSEN), arguments=arguments)


def _backwards(launch: Launch, lanes: int, most: int) -> Plan:
    """The last threads, warps or blocks run first, in at `most` so many strands."""
    per_block, lane = prod(launch.block_shape or ()), np.arange(lanes)
    block, warp = lane // per_block, lane // per_block * per_block + lane % per_block // WARP
    for labels in (lane, warp, block):
        if 1 < len(np.unique(labels)) <= most:
            return Plan(labels=labels, backwards=True)
    return Plan(labels=np.minimum(block if lanes > per_block else warp, min(most, 3) - 1), backwards=True)
