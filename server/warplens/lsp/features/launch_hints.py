"""An inlay hint after each launch, with the shape that it resolves to."""

from __future__ import annotations

import re
from collections import defaultdict
from math import prod

from warplens.lsp.documents import Snapshot
from warplens.lsp.extensions import Hint
from warplens.lsp.server import Server
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.launch_view import LaunchView
from warplens_rules.model.run_request import Shape

_STATEMENT_END = re.compile(r"(?:[ \t)]*;)?")
_MOST_IN_TOOLTIP = 12


def register(server: Server) -> None:
    async def hints(snapshot: Snapshot) -> list[Hint]:
        # An older text would have to be analysed again, ahead of the one that the user is waiting for.
        return await server.query(snapshot.document, _hints) if server.is_current(snapshot.document) else []

    server.providers.hints.append(hints)


def _hints(analysis: Analysis) -> list[Hint]:
    labels: dict[int, dict[str | None, None]] = defaultdict(dict)
    for launch in analysis.launches():
        if launch.node and (span := analysis.span(launch.node)).path == analysis.path:
            end = _STATEMENT_END.match(analysis.text(span.path), span.end)
            labels[end.end() if end else span.end][_label(launch)] = None
    hints = []
    for offset, shapes in labels.items():
        known = [label for label in shapes if label]
        if known and len(shapes) == 1:
            hints.append(Hint(offset, known[0]))
        elif known:
            others = f"{len(shapes) - 1} other shape{'s' * (len(shapes) > 2)}"
            hints.append(Hint(offset, f"{known[0]}, and {others}", "\n".join(known[:_MOST_IN_TOOLTIP])))
    return hints


def _label(launch: LaunchView) -> str | None:
    """Says only what follows from the source: a sampled size would read as a fact."""
    grid = launch.grid if launch.grid_is_fixed else None
    block = launch.block if launch.block_is_fixed else None
    if grid and block:
        threads = _counted((prod(grid) * prod(block), 1, 1), "thread")
        return f"{_counted(grid, 'block')} x {_shown(block)} = {threads}"
    if block:
        return f"{_counted(block, 'thread')} per block"
    return _counted(grid, "block") if grid else None


def _counted(shape: Shape, noun: str) -> str:
    return f"{_shown(shape)} {noun}{'s' * (prod(shape) != 1)}"


def _shown(shape: Shape) -> str:
    x, y, z = shape
    return f"({x}, {y}, {z})" if z != 1 else f"({x}, {y})" if y != 1 else f"{x:,}"
