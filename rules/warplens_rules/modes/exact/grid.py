"""Runs the blocks of a launch a batch at a time, and starts again whenever its plan has to change."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from math import prod
from typing import Any

from warplens_rules.interpret.flow import OutOfBudget
from warplens_rules.model.run_request import Shape
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.machine import ExactMachine
from warplens_rules.modes.exact.stops import Halt
from warplens_rules.modes.exact.strands import Again
from warplens_rules.modes.launch import Launch
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import number

LANES_AT_ONCE = 1 << 14
_SHARED_BYTES_AT_ONCE = 1 << 26
_STATIC_SHARED_BYTES = 48 << 10

Make = Callable[[Launch, Threads, Device], Any]


def run_grid(
    launch: Launch, device: Device, make: Make = ExactMachine, blocks: Sequence[Shape] | None = None
) -> None:
    """Raises `Halt` at a fault, and at what it can't run. `blocks` are those to run, if not all."""
    grid, block, shared = launch.grid_shape, launch.block_shape, number(launch.shared) or 0
    assert grid is not None and block is not None
    if any(size % part for size, part in zip(grid, launch.cluster_shape, strict=True)):
        raise Halt("launch", launch.kernel, "The grid is no whole number of this kernel's clusters.")
    fitting = min(LANES_AT_ONCE // prod(block), _SHARED_BYTES_AT_ONCE // (shared + _STATIC_SHARED_BYTES))
    device.plan.blocks_at_once = device.plan.blocks_at_once or fitting
    device.block_count = prod(grid) if blocks is None else len(blocks)
    device.mark()
    while True:
        try:
            _run_batches(launch, device, make, iter(blocks or _by_cluster(grid, launch.cluster_shape)))
        except Again:
            device.roll_back()
        else:
            return


def _by_cluster(grid: Shape, cluster: Shape) -> Iterator[Shape]:
    inside = list(product(*map(range, reversed(cluster))))
    for z in range(0, grid[2], cluster[2]):
        for y in range(0, grid[1], cluster[1]):
            for x in range(0, grid[0], cluster[0]):
                yield from ((x + i, y + j, z + k) for k, j, i in inside)


def _run_batches(launch: Launch, device: Device, make: Make, blocks: Iterator[Shape]) -> None:
    grid, block, cluster = launch.grid_shape, launch.block_shape, prod(launch.cluster_shape)
    assert grid is not None and block is not None
    start, total = time.monotonic(), device.block_count
    seconds = device.deadline - start
    while batch := list(islice(blocks, max(device.plan.blocks_at_once // cluster, 1) * cluster)):
        # The first batch pays for compiling the kernel, so it alone says little of the rest.
        spent, done = time.monotonic() - start, device.batches.blocks_done
        needed = spent * total / max(done, 1)
        if done and spent > seconds / 10 and needed > seconds:
            raise Halt("limit", launch.kernel, f"All {total} blocks would take about {needed:.0f} s.")
        if device.watcher:
            device.watcher.begin_batch()
        machine = make(launch, Threads(grid, block, batch), device)
        try:
            machine.execute()
        except Halt as halt:
            halt.lanes = machine.lanes
            raise
        except OutOfBudget:
            raise Halt("limit", launch.kernel, "It takes more operations than the run allows.") from None
        finally:
            device.budget -= machine.ops
        machine.discard()
