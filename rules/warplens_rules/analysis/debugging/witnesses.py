"""Gives the launch behind a finding real bytes, so that it can be run exactly."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.debugging.source import Source
from warplens_rules.analysis.made_up import completed
from warplens_rules.analysis.settling.data import with_data
from warplens_rules.judge.facts import DivergentBarrier, Fault, KernelRun, Race
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import DOUBLE, LONG, Type, extent, innermost
from warplens_rules.modes.exact.grid import LANES_AT_ONCE
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.stepping.execution import Recording
from warplens_rules.semantics.layout import scalars
from warplens_rules.values.conversions import convert, to_bits
from warplens_rules.values.memory import Buffer
from warplens_rules.values.threads import whole_clusters
from warplens_rules.values.value import Value, lanes_value

# How much of a buffer gets a replay's numbers, and how many scalars of an element.
_MOST_NUMBERED_BYTES, _MOST_SCALARS = 1 << 24, 16


def witness_recording(source: Source, launch: Launch, run: KernelRun, fault: object) -> Recording:
    """Of a large grid, only the witness's blocks are run."""
    analysis = source.analysis
    launch, run, left = launch.made_from or (_with_host_data(analysis, launch), run, {})
    data, originals = with_data(launch, run, left), {buffer.index: buffer for buffer in launch.buffers}
    copies = {x: originals[x.index] for x in data.bytes if isinstance(x, Buffer) and not x.symbol}
    for buffer, original in copies.items():
        use = run.uses.get(original.index)
        # A caller's buffer is as long as the kernel needs, and any other as long as it was made.
        needed = max(buffer.size or 0, (use and use.high) or 0)
        buffer.size = needed if original.size is None else original.size
        data.bytes[buffer] = data.bytes[buffer][: buffer.size]
        if launch.data and use and use.reads and original.filled != 0:
            _number(launch, original, use.type or original.type, data.bytes[buffer])
    return Recording(data.launch, data.bytes, source.locate, analysis.where, blocks=_blocks(launch, fault))


def _with_host_data(analysis: Analysis, launch: Launch) -> Launch:
    trace = next((each for each in analysis.traces if launch in each.launches), None)
    replayed = trace and not launch.data and analysis.host_data.replayed(trace, launch)
    is_same = replayed and (replayed.grid_shape, replayed.block_shape) == (
        launch.grid_shape,
        launch.block_shape,
    )
    return completed(replayed) if replayed and is_same else launch


def _number(launch: Launch, buffer: Buffer, type_: Type, data: Any) -> None:
    """Writes what the replay loaded, wherever the host's own bytes are not known."""
    assert launch.data is not None
    element, end = innermost(type_), min(data.size, _MOST_NUMBERED_BYTES)
    known = np.zeros(end, bool)
    if contents := buffer.contents:
        known[:] = contents.rest_is_zero
        known[: len(contents.known)] = contents.known[:end]
    starts = np.arange(end // extent(element)) * extent(element)
    for _, (at, part) in zip(range(_MOST_SCALARS * bool(starts.size)), scalars(element), strict=False):
        numbers = launch.data.numbers(buffer.index, starts + at, extent(part))
        value = lanes_value(LONG, numbers, 0) if numbers.dtype.kind == "i" else Value(DOUBLE, numbers)
        if (bits := to_bits(convert(value, part))) is not None:
            for byte in range(extent(part)):
                places = starts + at + byte
                data[places] = np.where(known[places], data[places], bits >> 8 * byte & 0xFF)


def _blocks(launch: Launch, fault: object) -> list[Shape] | None:
    """The order is the grid's."""
    if prod(launch.grid_shape or ()) * prod(launch.block_shape or ()) <= LANES_AT_ONCE:
        return None
    threads = [fault.thread] if isinstance(fault, Fault) else []
    threads += [fault.first.thread, fault.second.thread] if isinstance(fault, Race) else []
    threads += [fault.absent] if isinstance(fault, DivergentBarrier) else []
    blocks = sorted({each.block for each in threads}, key=lambda block: block[::-1])
    return whole_clusters(blocks, launch.cluster_shape) or None
