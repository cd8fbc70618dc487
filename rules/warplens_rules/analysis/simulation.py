"""The CPU run: every block of a launch, a batch at a time, on real data."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.made_up import Arguments, dimensions
from warplens_rules.model import ir
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import UNSIGNED_LONG, VOID, IntType, PointerType, Type
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.grid import run_grid
from warplens_rules.modes.exact.stops import Halt, StopKind
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampler import Sampler
from warplens_rules.semantics.layout import parts
from warplens_rules.semantics.signatures import parameter_types
from warplens_rules.syntax.span import Span
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.value import Value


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
) -> Simulation:
    """Buffers and `symbols` are uint8 arrays, changed in place. A struct is a tuple of its fields."""
    start = time.monotonic()
    device, builder = Device(analysis.where, start + seconds), Arguments(Sampler())
    instance = analysis.instance(kernel, template_arguments)
    described = zip(kernel.parameters, parameter_types(kernel, instance.scope), arguments, strict=False)
    values = [_argument(builder, each.name, type_, given, device.bytes) for each, type_, given in described]
    for name, data in (symbols or {}).items():
        buffer = Buffer(name, "global", data.size, VOID, None)
        buffer.index, buffer.symbol, device.bytes[buffer] = len(builder.buffers), name, data
        builder.buffers.append(buffer)
    shared = Value(UNSIGNED_LONG, shared_bytes)
    launch = Launch(instance, None, dimensions(grid), dimensions(block), shared, values, builder.buffers)

    try:
        if kernel.body is None or kernel.body.damaged:
            raise Halt("unsupported", kernel, "The kernel has a syntax error.")
        run_grid(launch, device)
    except Halt as halt:
        if halt.lanes and not analysis.has(halt.node):
            halt.node = halt.lanes.m.site(kernel).node
        return Simulation(device.output, _stop(analysis, halt))
    for variable, memory in device.variables.items():
        if symbols and (data := symbols.get(variable.qualified_name)) is not None:
            data[:] = device.bytes[memory][: data.size]
    read = device.unwritten_read
    return Simulation(device.output, None, _stop(analysis, read) if read else None)


def _stop(analysis: Analysis, halt: Halt) -> Stop:
    place = halt.node.name_at if isinstance(halt.node, ir.Declaration) else halt.node
    if isinstance(place, ir.Loop):
        place = place.condition or ir.Place(place.at.chunk, place.at.start, place.at.start + len("for"))
    return Stop(halt.kind, analysis.span(place), halt.message)


def _argument(builder: Arguments, name: str, type_: Type, given: Any, bytes_: dict[Memory, Any]) -> Value:
    if isinstance(given, np.ndarray) and isinstance(type_, PointerType):
        pointer = Value(type_, 0)
        pointer.memory = next((memory for memory, data in bytes_.items() if data is given), None)
        pointer.memory = pointer.memory or builder.buffer(name, type_, given.size).memory
        assert pointer.memory is not None
        bytes_[pointer.memory] = given
        return pointer
    if not isinstance(given, tuple):
        return Value(type_, given) if isinstance(type_, IntType) else builder.make(name, type_, given)
    names = {x.offset: f"{name}.{x.name}" for x in getattr(type_, "fields", {}).values()}
    result = Value(type_, {})
    for (offset, part), item in zip(parts(type_), given, strict=False):
        value = _argument(builder, names.get(offset, name), part, item, bytes_)
        result.data |= {offset + at: x for at, x in (value.data if part.is_aggregate else {0: value}).items()}
    return result
