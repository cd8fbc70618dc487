"""The texts that a run was made from, to place what it reports."""

from __future__ import annotations

import os
from dataclasses import dataclass

from warplens.run.results import Problem
from warplens.worker.running.job import Fault
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model.ir import Function
from warplens_rules.model.program import Program
from warplens_rules.syntax.lines import LineIndex
from warplens_rules.syntax.span import Span


def main_of(program: Program) -> Function | None:
    mains = (d for d in program.declarations("main") if isinstance(d, Function) and d.lower_body)
    return next((main for main in mains if not main.scope and program.span(main).path == program.path), None)


def lines_of(analysis: Analysis, span: Span) -> range:
    """Counted from 0."""
    lines = analysis.lines(span.path)
    return range(lines.position(span.start)[0], lines.position(span.end)[0] + 1)


@dataclass(frozen=True)
class Sources:
    texts: dict[str, str]

    def position(self, span: Span) -> tuple[int, int]:
        """The line and column where it starts, from 1."""
        line, column = LineIndex(self.texts[span.path]).position(span.start)
        return line + 1, column + 1

    def problem(self, fault: Fault, fallback: Span) -> Problem:
        """Places in the toolkit's headers are passed over for the line that led there."""
        spans = [span for path, line in fault.places if (span := self._line(os.path.normpath(path), line))]
        if spans and fault.extent:
            spans[0] = Span(spans[0].path, *fault.extent)
        first, *others = dict.fromkeys(spans or [fallback])
        return Problem(fault.kind, fault.severity, first, fault.message, tuple(others))

    def _line(self, path: str, line: int) -> Span | None:
        lines = LineIndex(self.texts[path]) if path in self.texts else None
        if lines is None or not 1 <= line <= lines.line_count:
            return None
        start, text = lines.line_start(line - 1), lines.line_text(line - 1).rstrip()
        return Span(path, start + len(text) - len(text.lstrip()), start + len(text))
