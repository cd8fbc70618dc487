"""Decides whether, and for which threads, a run stops at a line."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warplens_rules.model import ir
from warplens_rules.modes.stepping.execution import Execution
from warplens_rules.modes.stepping.inspector import CannotShow, Inspector, UnknownName
from warplens_rules.modes.stepping.views import View
from warplens_rules.values.threads import Thread
from warplens_rules.values.value import Mask, at_lane, both, first_lane

_MOST_LOGGED = 32


@dataclass(eq=False)
class Breakpoint:
    """With a `message`, which is text and expressions by turns, it logs and does not stop."""

    id: int
    condition: ir.Expr | None = None
    message: tuple[str | ir.Expr, ...] | None = None
    # The pass over its line in which it was last met, and the tick. A line may hold several statements.
    met: tuple[int, int] = (0, 0)


class Hit(NamedTuple):
    id: int
    thread: Thread
    # Why its condition could not be tested.
    trouble: str | None = None


class Breakpoints:
    def __init__(self) -> None:
        self.by_line: dict[tuple[str, int], list[Breakpoint]] = {}

    def hit(
        self, run: Execution, focus: Thread, alone: bool, log: Callable[[str], None] | None
    ) -> Hit | None:
        """The `focus` is preferred, and with `alone` no other thread counts."""
        points = self.by_line.get(run.here.location[:2])
        return (
            next(filter(None, [_hit(each, run, focus, alone, log) for each in points]), None)
            if points
            else None
        )


def _hit(
    point: Breakpoint, run: Execution, focus: Thread, alone: bool, log: Callable[[str], None] | None
) -> Hit | None:
    here, lanes, trouble = run.here, run.machine.active, None
    if point.met[0] == here.entry and point.met[1] < here.tick:
        return None
    if point.condition is not None:
        try:
            lanes = Inspector(run, lanes).holds(point.condition, here)
        except CannotShow as error:
            if isinstance(error, UnknownName) and _declares(here.node, error.name):
                return None
            trouble = f"The breakpoint's condition can't be tested. {error}"
    if alone and point.message is None:
        lanes = both(lanes, run.threads.lanes == run.lane_of(focus))
    if lanes is False:
        return None
    point.met = here.entry, here.tick
    if point.message is None or trouble:
        return Hit(point.id, nearest(run, lanes, focus), trouble)
    if log:
        log(_logged(run, lanes, point.message))
    return None


def nearest(run: Execution, lanes: Mask, focus: Thread) -> Thread:
    """The focus if it is among the lanes, else the first of them in its block, else the first."""
    threads, lane = run.threads, run.lane_of(focus)
    if lane is None:
        return threads.thread(first_lane(lanes))
    if at_lane(lanes, lane):
        return focus
    beside = both(lanes, threads.block_of == threads.block_of[lane])
    return threads.thread(first_lane(lanes if beside is False else beside))


def _declares(statement: ir.Node, name: str) -> bool:
    """As a `for` does its counter, which comes into scope later on the line."""
    setup = getattr(statement, "setup", None) or getattr(statement, "variable", None) or statement
    return any(
        each.name == name for each in getattr(setup, "declarations", (setup,)) if hasattr(each, "name")
    )


def _logged(run: Execution, lanes: Mask, message: tuple[str | ir.Expr, ...]) -> str:
    def text(view: View, part: str | ir.Expr) -> str:
        try:
            return part if isinstance(part, str) else view.evaluate(part, part.text).text
        except CannotShow as error:
            return f"<{error}>"

    chosen = np.flatnonzero(run.threads.spread(lanes)).tolist()
    views = (View(run, run.threads.thread(lane), run.here) for lane in chosen[:_MOST_LOGGED])
    lines = ["".join(text(view, part) for part in message) for view in views]
    more = [f"... and {len(chosen) - _MOST_LOGGED} more threads"] if len(chosen) > _MOST_LOGGED else []
    return "\n".join(lines + more)
