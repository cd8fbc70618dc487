"""Puts the sizes and the data of a witness into words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from warplens_rules.analysis.witness.found import Operand, operand_for
from warplens_rules.judge.facts import Fault, Race
from warplens_rules.model.types import extent
from warplens_rules.modes.data import buffers_in
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampled.replay import Load, Replayed
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.values.value import at_lane

_MOST_NAMED = 4


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def with_sizes(source: Launch | Trace, taint: int) -> str:
    """As in "with `n = 1`"; empty for none."""
    inputs = (item for item in source.inputs if item.bit & taint and (item.is_size or item.value))
    operands = (operand_for(source, x) if isinstance(source, Launch) else Operand(None, x) for x in inputs)
    return with_numbers((str(each), each.input.value) for each in operands if each.input)


def with_numbers(numbers: Iterable[tuple[str, int]]) -> str:
    named = [f"`{name} = {value}`" for name, value in numbers][:_MOST_NAMED]
    return f"with {_listed(named)}" if named else ""


def parameter_of(launch: Launch, buffer: int) -> str | None:
    pairs = zip(launch.kernel.parameters, launch.arguments, strict=False)
    return next((each.name for each, value in pairs if getattr(value.memory, "index", None) == buffer), None)


def _cell(launch: Launch, buffer: int, load: Load, lane: int) -> str:
    name = parameter_of(launch, buffer) or launch.buffers[buffer].name or "data"
    pointer = next((x for x in launch.arguments if getattr(x.memory, "index", None) == buffer), None)
    step = extent(getattr(pointer and pointer.type, "target", load.value.type))
    return f"`{name}[{(int(load.offsets[lane]) - ((pointer and pointer.data) or 0)) // step}]`"


def _loads(run: Replayed, buffer: int, lane: int) -> Iterator[Load]:
    return (load for load in run.flow.loads[buffer] if load.active[lane])


def when_data(launch: Launch, run: Replayed, fault: Fault, steering: int) -> str:
    """As in "when `data[0]` and `data[1]` are equal"; empty where no made-up data matters."""
    parties = (fault.first.thread, fault.second.thread) if isinstance(fault, Race) else (fault.thread,)
    threads = (*parties, *filter(None, [getattr(fault, "absent", None)]))
    lanes = [run.lane_of(each) for each in threads if each.block in run.flow.blocks]
    told: dict[str, None] = {}
    for buffer in dict.fromkeys((*buffers_in(fault.taint), *buffers_in(steering))):
        loads = [(load, lane) for lane in lanes if (load := next(_loads(run, buffer, lane), None))]
        cells = {_cell(launch, buffer, *each): at_lane(each[0].value.data, each[1]) for each in loads}
        is_index = buffer in buffers_in(fault.taint) and isinstance(fault, Race)
        if is_index and len(cells) == 2 and len({*cells.values()}) == 1:
            return f"when {_listed(sorted(cells, key=lambda cell: (len(cell), cell)))} are equal"
        told |= {f"{cell} is {np.format_float_positional(x, 6, trim='-')}": None for cell, x in cells.items()}
    return f"when {_listed([*told][:_MOST_NAMED])}" if told else ""
