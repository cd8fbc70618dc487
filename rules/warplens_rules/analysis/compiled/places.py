"""From the lines that a compiler names back to the nodes of the user's code."""

from __future__ import annotations

import os
from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model import ir


def _heads(node: ir.Node) -> Iterator[ir.Node]:
    """What a statement evaluates itself, apart from the statements in it."""
    match node:
        case ir.Evaluate():
            yield node.expression
        case ir.Asm():
            yield node
        case ir.Variable():
            yield from [node.initial] if node.initial else [node] * (node.arguments is not None)
        case ir.Statement():
            yield from (child for child in node.children() if isinstance(child, ir.Expr))


def _may_access(node: ir.Node) -> bool:
    return any(isinstance(each, ir.Index | ir.Call | ir.Asm) for each in node.walk())


class Places:
    """Of the kernel and all that it uses, or with None of the whole unit.

    Columns are of no help, since macros are expanded by then.
    """

    def __init__(self, analysis: Analysis, kernel: ir.Function | None) -> None:
        self._analysis = analysis
        self._chunks: dict[str, list[ir.Chunk]] = {}
        self._lines: dict[str, dict[int, list[ir.Node]]] = {}
        program = analysis.program
        chunks = (kernel.at.chunk, *program.dependencies(kernel)) if kernel else program.chunks(device=True)
        for chunk in dict.fromkeys(chunks):
            self._chunks.setdefault(os.path.normpath(chunk.path), []).append(chunk)

    def on_line(self, path: str, line: int) -> list[ir.Node]:
        """`line` counts from 1."""
        path = os.path.normpath(path)
        if path not in self._lines:
            lines = self._lines[path] = {}
            declarations = (
                x for chunk in self._chunks.get(path, ()) for x in getattr(chunk, "declarations", ())
            )
            nodes = (x for each in declarations if not isinstance(each, ir.Variable) for x in each.walk())
            for head in (head for node in nodes for head in _heads(node)):
                for number in self._lines_of(head):
                    lines.setdefault(number, []).append(head)
        return self._lines[path].get(line, [])

    def _lines_of(self, node: ir.Node) -> range:
        span = self._analysis.span(node)
        lines = self._analysis.lines(span.path)
        return range(lines.position(span.start)[0] + 1, lines.position(span.end)[0] + 2)

    def locate(self, path: str, line: int) -> ir.Node | None:
        """A line's last statement that can go wrong, which in `if (...) x[i] = 0;` is the store."""
        heads = self.on_line(path, line)
        return next((head for head in reversed(heads) if _may_access(head)), heads[-1] if heads else None)

    def narrowed(self, node: ir.Node, name: str) -> ir.Node:
        """The element of that array, if the node's line names just one."""
        heads = self.on_line(node.at.chunk.path, self._lines_of(node).start)
        indices = [each for head in heads for each in head.walk() if isinstance(each, ir.Index)]
        whole = {x: None for x in indices if not any(other.base is x for other in indices)}
        named = [x for x in whole if x.text.partition("[")[0].strip() == name]
        return named[0] if len(named) == 1 else node
