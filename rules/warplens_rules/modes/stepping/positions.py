"""Where lanes stand in the code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from warplens_rules.interpret.compile.code import Locals
from warplens_rules.interpret.frames import Frame
from warplens_rules.model import ir


class Location(NamedTuple):
    """The line and the column count from 0, the latter in UTF-16."""

    path: str
    line: int
    column: int


@dataclass(eq=False, slots=True)
class Position:
    """Lanes are about to run `node`: a statement, a loop's test, or for a kernel its closing brace.

    A `tick` numbers the positions of a run. `entry` is the tick at which this pass over the line began.
    """

    node: ir.Node
    location: Location
    names: Locals
    frame: Frame
    caller: Position | None
    depth: int
    tick: int
    entry: int

    @property
    def is_end(self) -> bool:
        return isinstance(self.node, ir.Function)

    def stack(self) -> Iterator[Position]:
        """From this one outwards."""
        position: Position | None = self
        while position:
            yield position
            position = position.caller


def own_text(node: ir.Node) -> ir.Place:
    """That of a statement without the statements that it steers."""
    chunk, start, end = node.at
    match node:
        case ir.Loop(tests_first=False) | ir.Function():
            end = start
        case ir.If(then=inner) | ir.Loop(body=inner) | ir.RangeLoop(body=inner):
            end = inner.at.start
        case ir.Switch():
            end = node.value.at.end
    return ir.Place(chunk, start, end)


def covers(statement: ir.Node, node: ir.Node) -> bool:
    chunk, start, end = own_text(statement)
    return statement is node or (node.at.chunk is chunk and start <= node.at.start < end)
