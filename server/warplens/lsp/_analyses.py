"""The work that the analysis thread does. Nothing here may be called from another thread."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from warplens.lsp._documents import Document, Kernel, Snapshot
from warplens.settings._checker import Checker
from warplens.settings._project import Project
from warplens.settings._settings import Settings
from warplens_rules.checks._ignores import Ignores
from warplens_rules.evaluate._analysis import Analysis, Cancelled

T = TypeVar("T")


@dataclass(frozen=True)
class Inputs:
    """What the editor held when a job was asked for."""

    document: Document
    settings: Settings
    overlays: Mapping[str, str]
    open_projects: frozenset[Project]


class Analyses:
    def __init__(self) -> None:
        self._checkers: dict[Project, Checker] = {}
        # Features ask about a document right after its analysis, and share what that worked out.
        self._latest: tuple[Inputs, Analysis] | None = None
        self._cancelled: Callable[[], bool] = lambda: False

    def snapshot(self, inputs: Inputs, cancelled: Callable[[], bool], *, sweep: bool) -> Snapshot:
        """Only a sweep, which makes way for typing, reads all of a large project."""
        workspace = self._checker(inputs).workspace
        if not sweep:
            with workspace.hurried_for(inputs.document.path):
                return self._snapshot(inputs, self._analyse(inputs, cancelled, sweep=False))
        if workspace.finish_index(cancelled):
            self._latest = None
        if cancelled():
            raise Cancelled
        return self._snapshot(inputs, self._analyse(inputs, cancelled, sweep=True))

    def _snapshot(self, inputs: Inputs, analysis: Analysis) -> Snapshot:
        report = self._checker(inputs).report(analysis)
        kernels = tuple(Kernel(k, analysis.span(k.name_at), analysis.span(k)) for k in analysis.kernels)
        files = frozenset(analysis.files)
        return Snapshot(inputs.document, analysis.program, report, kernels, Ignores(analysis), files)

    def analysis(self, inputs: Inputs, cancelled: Callable[[], bool]) -> Analysis:
        if self._latest is None or self._latest[0] != inputs:
            return self._analyse(inputs, cancelled, sweep=False)
        self._cancelled = cancelled
        return self._latest[1]

    def ask_swept(
        self, inputs: Inputs, ask: Callable[[Checker, Analysis], T], cancelled: Callable[[], bool]
    ) -> T:
        checker = self._checker(inputs)
        if checker.workspace.finish_index(cancelled):
            self._latest = None
        if cancelled():
            raise Cancelled
        return ask(checker, self._analyse(inputs, cancelled, sweep=True))

    def _analyse(self, inputs: Inputs, cancelled: Callable[[], bool], *, sweep: bool) -> Analysis:
        self._cancelled = cancelled
        if not sweep:
            self._latest = None
        checker = self._checker(inputs)
        analysis = checker.analyse(inputs.document.path, sweep=sweep, cancelled=lambda: self._cancelled())
        if not sweep:
            self._latest = inputs, analysis
        return analysis

    def _checker(self, inputs: Inputs) -> Checker:
        project = inputs.document.project
        project.reader.overlays = inputs.overlays
        if project not in self._checkers:
            self._checkers = {p: kept for p, kept in self._checkers.items() if p in inputs.open_projects}
            self._checkers[project] = Checker(project)
        return self._checkers[project]
