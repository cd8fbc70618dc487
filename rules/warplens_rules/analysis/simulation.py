"""The CPU run: every block of a launch, a batch at a time, on real data."""

from __future__ import annotations

import math
import operator
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.compiled.loading import Ptx, run_compiled
from warplens_rules.analysis.compiled.places import Places
from warplens_rules.analysis.made_up import Arguments, dimensions
from warplens_rules.model import ir
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import (
    BUILT_IN_TYPES,
    UNSIGNED_LONG,
    VOID,
    IntType,
    PointerType,
    Type,
    extent,
    pointer_to,
)
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.grid import LANES_AT_ONCE, run_grid
from warplens_rules.modes.exact.stops import Halt, StopKind
from warplens_rules.modes.exact.strands import Plan
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampler import Sampler
from warplens_rules.semantics.layout import parts
from warplens_rules.semantics.signatures import parameter_types
from warplens_rules.syntax.span import Span
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.textures import Texture
from warplens_rules.values.threads import edge_blocks, whole_clusters
from warplens_rules.values.value import Value

# A sample takes this many operations times lanes, which is about half a second.
_SAMPLED_WORK = 80_000_000
_LANES_LIKE_AN_OPERATION = 2000


@dataclass(frozen=True)
class Stop:
    kind: StopKind
    span: Span
    message: str


@dataclass(frozen=True)
class Simulation:
    output: str
    stop: Stop | None
    # The first read of shared memory that nothing wrote, which the run went past.
    unwritten_read: Stop | None = None
    # Whether only a part of the launch was run, so that the buffers hold no results.
    is_sample: bool = False


class TextureShape(NamedTuple):
    """The argument for a texture object: the bytes, the element's type by name, and each axis's length."""

    data: Any
    element: str
    sizes: Sequence[int]


class Inside(NamedTuple):
    """The argument for a pointer that is `offset` bytes into a buffer."""

    data: Any
    offset: int


def simulate(
    analysis: Analysis,
    kernel: ir.Function,
    template_arguments: Sequence[str],
    grid: Shape,
    block: Shape,
    shared_bytes: int,
    arguments: Sequence[Any],
    symbols: Mapping[str, Any] | None = None,
    seconds: float = math.inf,
    *,
    ptx: Ptx | None = None,
    judges: bool = True,
    samples: bool = False,
) -> Simulation:
    """Buffers and `symbols` are uint8 arrays, changed in place. A struct is a tuple of its fields.

    It runs the source, or with `samples` only a part of a long launch. With `ptx` it runs that, and unless it
    `judges` it then minds only bounds.
    """
    start = time.monotonic()
    launch, bytes_ = launch_with(
        analysis, kernel, template_arguments, grid, block, shared_bytes, arguments, symbols
    )
    device = Device(analysis.where, start + seconds, bytes_)
    is_sample = False
    try:
        if ptx:
            run_compiled(ptx, Places(analysis, kernel), launch, device, judges=judges)
        elif kernel.body is None or kernel.body.damaged:
            raise Halt("unsupported", kernel, "The kernel has a syntax error.")
        elif samples and (is_sample := not run_within_budget(launch, device, None)):
            run_edges(launch, device)
        elif not samples:
            run_grid(launch, device)
    except Halt as halt:
        if halt.lanes and not analysis.has(halt.node):
            halt.node = halt.lanes.m.site(kernel).node
        return Simulation(device.output, stop_at(analysis, halt), is_sample=is_sample)
    for variable, memory in device.variables.items():
        if symbols and (data := symbols.get(variable.qualified_name)) is not None:
            data[:] = device.bytes[memory][: data.size]
    read = device.unwritten_read
    return Simulation(device.output, None, stop_at(analysis, read) if read else None, is_sample)


def launch_with(
    analysis: Analysis,
    kernel: ir.Function,
    template_arguments: Sequence[str],
    grid: Shape,
    block: Shape,
    shared_bytes: int,
    arguments: Sequence[Any],
    symbols: Mapping[str, Any] | None,
) -> tuple[Launch, dict[Memory, Any]]:
    """The launch that `simulate` runs, and the very arrays behind its buffers."""
    bytes_: dict[Memory, Any] = {}
    builder, instance = Arguments(Sampler()), analysis.instance(kernel, template_arguments)
    described = zip(kernel.parameters, parameter_types(kernel, instance.scope), arguments, strict=False)
    values = [_argument(builder, each.name, type_, given, bytes_) for each, type_, given in described]
    for name, data in (symbols or {}).items():
        buffer = Buffer(name, "global", data.size, VOID, None)
        buffer.index, buffer.symbol, bytes_[buffer] = len(builder.buffers), name, data
        builder.buffers.append(buffer)
    shape = dimensions(grid), dimensions(block), Value(UNSIGNED_LONG, shared_bytes)
    return Launch(instance, None, *shape, values, builder.buffers), bytes_


def run_within_budget(launch: Launch, device: Device, blocks: Sequence[Shape] | None) -> bool:
    """Whether it came to its end."""
    threads = math.prod(launch.block_shape or ()) * (
        len(blocks) if blocks else math.prod(launch.grid_shape or ())
    )
    device.budget = _SAMPLED_WORK // (min(threads, LANES_AT_ONCE) + _LANES_LIKE_AN_OPERATION)
    try:
        run_grid(launch, device, blocks=blocks)
    except Halt as halt:
        # Some blocks alone may be refused where all together are not.
        if not (device.budget <= 0 if halt.kind == "limit" else blocks and halt.kind == "unsupported"):
            raise
        return False
    return True


def run_edges(launch: Launch, device: Device) -> None:
    """Guards and tails show in the last blocks."""
    grid, block = launch.grid_shape, launch.block_shape
    assert grid is not None and block is not None
    last = (grid[0] - 1, grid[1] - 1, grid[2] - 1)
    blocks = whole_clusters([last, *edge_blocks(grid, block, 0)[:2]], launch.cluster_shape)
    if math.prod(grid + block) > LANES_AT_ONCE:
        device.roll_back()
        device.plan = Plan()
        run_within_budget(launch, device, blocks)


def stop_at(analysis: Analysis, halt: Halt) -> Stop:
    place = halt.node.name_at if isinstance(halt.node, ir.Declaration) else halt.node
    if isinstance(place, ir.Loop):
        place = place.condition or ir.Place(place.at.chunk, place.at.start, place.at.start + len("for"))
    return Stop(halt.kind, analysis.span(place), halt.message)


def _argument(builder: Arguments, name: str, type_: Type, given: Any, bytes_: dict[Memory, Any]) -> Value:
    given, start = given if isinstance(given, Inside) else (given, 0)
    if isinstance(given, np.ndarray) and isinstance(type_, PointerType):
        pointer = Value(type_, start)
        pointer.memory = next((memory for memory, data in bytes_.items() if data is given), None)
        pointer.memory = pointer.memory or builder.buffer(name, type_, given.size).memory
        assert pointer.memory is not None
        bytes_[pointer.memory] = given
        return pointer
    if isinstance(given, TextureShape):
        element = BUILT_IN_TYPES[given.element]
        memory = _argument(builder, name, pointer_to(element), given.data, bytes_).memory
        assert memory is not None
        steps = tuple(accumulate((extent(element), *given.sizes[:-1]), operator.mul))
        return Value(type_, Texture(memory, element, tuple(given.sizes), steps))
    if not isinstance(given, tuple):
        return Value(type_, given) if isinstance(type_, IntType) else builder.make(name, type_, given)
    names = {x.offset: f"{name}.{x.name}" for x in getattr(type_, "fields", {}).values()}
    result = Value(type_, {})
    for (offset, part), item in zip(parts(type_), given, strict=False):
        value = _argument(builder, names.get(offset, name), part, item, bytes_)
        result.data |= {offset + at: x for at, x in (value.data if part.is_aggregate else {0: value}).items()}
    return result
