"""The deep check: launches in which the source's interpreter left gaps run from their PTX, on made-up data.

A fault counts only if it does not come of what was made up: the data, or a guessed shape.
"""

from __future__ import annotations

import math
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.compiled.loading import Ptx, run_compiled
from warplens_rules.analysis.compiled.places import Places
from warplens_rules.analysis.made_up import shapes_for
from warplens_rules.analysis.runner import Outcome
from warplens_rules.analysis.viewing import launch_view
from warplens_rules.judge import facts
from warplens_rules.model import ir
from warplens_rules.model.types import (
    FLOAT,
    LONG,
    UNSIGNED,
    FloatType,
    IntType,
    PointerType,
    Type,
    extent,
    innermost,
)
from warplens_rules.modes.exact.data_memory import scatter
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.stops import Halt
from warplens_rules.modes.launch import Launch, is_missing
from warplens_rules.semantics.layout import scalars
from warplens_rules.values.conversions import convert
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import LOADED, SIGNALLED
from warplens_rules.values.threads import edge_blocks, sampled_blocks, whole_clusters
from warplens_rules.values.value import Value, lanes_value, number

_MOST_LAUNCHES, _MOST_INSTANCES, _MOST_SHAPES = 4, 2, 4
# A run ends after this many instructions, and what has happened by then is judged.
_BUDGET = 60_000
# For a buffer whose size is not in sight. No more than `_MOST_FILLED` elements of any are other than zero.
_UNKNOWN_BYTES, _MOST_FILLED, _MOST_BYTES = 32 << 20, 1 << 19, 1 << 30
# What made-up integers hold: their index, or one number.
_FILLS = (None, 0, 1)
_ON_DATA = "what it does depends on data that is not in sight"


class Depth(NamedTuple):
    """An outcome with the one fault that was found, or why the launch could not be run to its end."""

    found: Outcome | None = None
    obstacle: str | None = None


def instance_of(launch: Launch) -> tuple[str, ...] | None:
    """The template arguments to compile it with, if they can be spelled."""
    return launch_view(launch).template_arguments


def launches_to_deepen(analysis: Analysis, kernel: ir.Function) -> list[Outcome]:
    usable = [
        each
        for each in analysis.outcomes(kernel)
        if each.launch.sample != "huge" and not each.launch.forced and instance_of(each.launch) is not None
        if not any(is_missing(value) or not _has_layout(value.type) for value in each.launch.arguments)
        if number(each.launch.shared) is not None
    ]
    usable.sort(key=lambda each: (not each.run.gaps, each.launch.sample != "round"))
    instances = [*dict.fromkeys(instance_of(each.launch) for each in usable)][:_MOST_INSTANCES]
    return [each for each in usable if instance_of(each.launch) in instances][:_MOST_LAUNCHES]


def _has_layout(type_: Type) -> bool:
    return type_.size is not None


def deepen(analysis: Analysis, outcome: Outcome, ptx: Ptx) -> Depth:
    trial, launch = _Trial(analysis, outcome, ptx), outcome.launch
    halt = trial.run(launch, _FILLS[0])
    if halt is None or halt.kind == "limit":
        return Depth()
    if halt.fault is None or halt.run is None:
        return Depth(obstacle=f"{halt.message[0].lower()}{halt.message[1:-1]} ({analysis.where(halt.node)})")
    fault, path = halt.fault, halt.run.path
    is_guessed = trial.rests_on_guess(fault, path)
    for fill in _FILLS[1:] if is_guessed or path & LOADED else ():
        if (other := trial.run(launch, fill)) is None or other.kind == "limit":
            return Depth()
        is_guessed = is_guessed or not _alike(halt, other)
    if is_guessed:
        return Depth(obstacle=_ON_DATA)
    shapes = shapes_for(replace(launch, block=(Value(UNSIGNED, None),) * 3)) if launch.guessed_block else ()
    for shaped in islice(shapes, _MOST_SHAPES):
        if shaped.block_shape != launch.block_shape and not _alike(halt, trial.run(shaped, _FILLS[0])):
            return Depth(obstacle="no launch is in sight, and not every shape of block fits it")
    return Depth(Outcome(launch, replace(outcome.run, faults=[trial.at_element(fault)], path=path)))


def _alike(one: Halt, other: Halt | None) -> bool:
    return other is not None and other.node is one.node and type(other.fault) is type(one.fault)


class _Trial:
    def __init__(self, analysis: Analysis, outcome: Outcome, ptx: Ptx) -> None:
        self._analysis, self._ptx, self._shared = analysis, ptx, outcome.run.shared
        self._places = Places(analysis, outcome.launch.kernel)
        self._unsized: set[Memory] = set()
        self._is_whole = True

    def run(self, launch: Launch, fill: int | None) -> Halt | None:
        grid, block = launch.grid_shape, launch.block_shape
        assert grid is not None and block is not None
        # Blocks that only a guess has added may meet each other, or run past the end.
        chosen = [*sampled_blocks(grid, block), *edge_blocks(grid, block, 0)]
        blocks = whole_clusters(chosen[:1] if launch.guessed_grid else chosen, launch.cluster_shape)
        self._is_whole = len(blocks) == math.prod(grid)
        sized = {buffer: self._sized(buffer) for buffer in launch.buffers}
        if sum(buffer.size or 0 for buffer in sized.values()) > _MOST_BYTES:
            return Halt("unsupported", launch.kernel, "Its buffers take more than 1 GiB.")
        for buffer in sized.values():
            buffer.slots = {at: _made_up(item, sized, fill) for at, item in buffer.slots.items()}
        arguments = [_made_up(value, sized, fill) for value in launch.arguments]
        pointed = {x.memory: x.type.target for x in arguments if isinstance(x.type, PointerType)}
        contents: dict[Memory, Any] = {x: _contents(x, pointed.get(x, x.type), fill) for x in sized.values()}
        launch = replace(launch, arguments=arguments, buffers=[*sized.values()])
        try:
            device = Device(self._analysis.where, math.inf, contents)
            run_compiled(
                self._ptx, self._places, launch, device, blocks=blocks, like=self._shared, budget=_BUDGET
            )
        except Halt as halt:
            return halt
        return None

    def _sized(self, buffer: Buffer) -> Buffer:
        sized = copy(buffer)
        sized.filled = None
        if buffer.size is None:
            sized.size = _UNKNOWN_BYTES
            self._unsized.add(sized)
        return sized

    def rests_on_guess(self, fault: facts.Fault, path: int) -> bool:
        if isinstance(fault, facts.OutOfBounds) and fault.memory in self._unsized:
            return True
        # The block that it waits for may be one of those that were left out.
        is_cut_off = isinstance(fault, facts.Deadlock) and not self._is_whole and path & SIGNALLED
        return bool(fault.taint & LOADED or is_cut_off)

    def at_element(self, fault: facts.Fault) -> facts.Fault:
        if isinstance(fault, facts.Access):
            fault.site = fault.site._replace(node=self._places.narrowed(fault.site.node, fault.memory.name))
        return fault


def _made_up(value: Value, sized: dict[Buffer, Buffer], fill: int | None) -> Value:
    made = value.retyped(value.type)
    made.memory = sized.get(value.memory, value.memory)  # type: ignore[arg-type]
    if value.type.is_aggregate:
        held = value.data if value.data.__class__ is dict else {}
        rest = {} if value.fill and value.fill.data is not None else dict(islice(scalars(value.type), 1024))
        items = {at: Value(part, None) for at, part in rest.items()} | held
        made.data = {at: _made_up(item, sized, fill) for at, item in items.items()}
    elif value.data is None:
        number_ = 0 if isinstance(value.type, PointerType) or fill == 0 else 1
        made = convert(Value(LONG, number_, value.taint | LOADED), value.type)
    return made


def _contents(buffer: Buffer, element: Type, fill: int | None) -> Any:
    """Neighbours differ, since two stores of one value are no race."""
    data, element = np.zeros(buffer.size or 0, np.uint8), innermost(element)
    element = element if element.size else UNSIGNED
    index = np.arange(min(data.size // extent(element), _MOST_FILLED))
    for at, part in islice(scalars(element), 64) if index.size else ():
        if isinstance(part, FloatType):
            value = convert(Value(FLOAT, ((index * 37 + at) % 251 + 1).astype(np.float32) / 256), part)
        elif isinstance(part, IntType):
            value = convert(lanes_value(LONG, index, 0) if fill is None else Value(LONG, fill), part)
        else:
            continue
        if value.data is not None:
            scatter(data, index * extent(element) + at, value, True, index.size)
    return data
