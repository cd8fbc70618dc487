"""The way in to the stepping mode for the server, which never interprets."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from math import prod
from typing import Any

from warplens_rules.analysis.debugging.source import Source
from warplens_rules.judge.facts import Fault
from warplens_rules.judge.wording import triple
from warplens_rules.model.run_request import Shape
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.stepping.breakpoints import Breakpoint
from warplens_rules.modes.stepping.debugger import Debugger, Failure, Stop
from warplens_rules.modes.stepping.execution import Recording
from warplens_rules.modes.stepping.inspector import CannotShow
from warplens_rules.modes.stepping.positions import Position
from warplens_rules.modes.stepping.searches import Cell, Moment, last_write, settled
from warplens_rules.modes.stepping.views import Item, View, group
from warplens_rules.values.threads import WARP, Thread, whole_clusters

__all__ = [
    "WARP",
    "Breakpoint",
    "CannotShow",
    "Cell",
    "Debugger",
    "Failure",
    "Fault",
    "Item",
    "Moment",
    "Position",
    "Recording",
    "Stop",
    "Thread",
    "View",
    "cell_in",
    "final_writer",
    "group",
    "only_block",
    "recording_of",
    "thread_name",
    "triple",
]


def recording_of(
    source: Source, launch: Launch, contents: dict[Any, Any], blank: Collection[Any] = ()
) -> Recording:
    """From what `launch_with` gives. `blank` are the arrays that only mark what is unwritten."""
    marked = frozenset(memory for memory, data in contents.items() if any(data is each for each in blank))
    return Recording(launch, contents, source.locate, source.analysis.where, marked)


def only_block(recording: Recording, block: Shape) -> Recording:
    return replace(recording, blocks=whole_clusters([block], recording.launch.cluster_shape))


def cell_in(recording: Recording, data: Any, offset: int) -> Cell:
    """One byte of the buffer that starts as that very array."""
    return Cell(next(memory for memory, start in recording.contents.items() if start is data), offset, 1)


def final_writer(recording: Recording, cell: Cell, attend: Callable[[], None]) -> Moment | None:
    """Raises `CannotShow` if the source can't be run to its end."""
    return settled(recording, lambda each: last_write(each, cell, None, attend))


def thread_name(recording: Recording, thread: Thread) -> str:
    """As findings give it."""
    block = f" of block {triple(thread.block)}" if prod(recording.shape[0]) > 1 else ""
    return f"thread {triple(thread.position)}{block}"
