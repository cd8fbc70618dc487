"""The work that the analysis thread does. Nothing here may be called from another thread."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from warplens.lsp.documents import Document, Kernel, Snapshot
from warplens.project.checker import Checker
from warplens.project.files import CUDA_SUFFIXES
from warplens.project.projects import Project
from warplens.settings.settings import Settings
from warplens_rules.analysis.analysis import Analysis, Cancelled
from warplens_rules.checks.finding import Finding, Report
from warplens_rules.checks.ignores import Ignores

T = TypeVar("T")


_PLAIN_SOURCES = (".c", ".cc", ".cpp", ".cxx")


class PlainCpp(Exception):
    """The file holds no CUDA, and is no header of a file that does."""


@dataclass(frozen=True)
class Inputs:
    """What the editor held when a job was asked for."""

    document: Document
    settings: Settings
    overlays: Mapping[str, str]
    open_projects: frozenset[Project]
    # Counts the changes on disk.
    disk: int


def _with_gaps_shown(document: Document, report: Report) -> Report:
    """Until it is saved, code that does not parse may be half typed."""
    is_saved = any(gap.unparsed for gap in report.gaps) and document.is_saved()
    notes = (
        Finding(
            "not-analysed",
            "robustness",
            "information" if gap.unparsed and is_saved else "hint",
            gap.span,
            gap.message,
        )
        for gap in report.gaps
    )
    return replace(report, findings=(*report.findings, *notes))


class Analyses:
    def __init__(self) -> None:
        self._checkers: dict[Project, Checker] = {}
        # Features ask about a document right after its analysis, and share what that worked out.
        self._latest: tuple[Inputs, Analysis] | None = None
        self._cancelled: Callable[[], bool] = lambda: False

    def snapshot(
        self, inputs: Inputs, cancelled: Callable[[], bool], *, sweep: bool, solves: bool = False
    ) -> Snapshot:
        """Only a sweep, which makes way for typing, reads all of a large project."""
        workspace, document = self._checker(inputs).workspace, inputs.document
        if not sweep:
            with workspace.hurried_for(document.path):
                if not document.is_cuda and not self._is_header_of_cuda(inputs):
                    raise PlainCpp
                return self._snapshot(inputs, self._analyse(inputs, cancelled, sweep=False))
        if workspace.finish_index(cancelled):
            self._latest = None
        if cancelled():
            raise Cancelled
        workspace.reconsider(document.path)
        swept = self._snapshot(inputs, self._analyse(inputs, cancelled, sweep=True, solves=solves))
        # The hurried analysis may have taken another includer, or missed a launch.
        quick = self._latest[1] if self._latest and self._latest[0] == inputs else None
        if quick and (quick.program is not swept.program or quick.files != swept.texts.keys()):
            self._latest = None
        return swept

    def has_new_flags(self, inputs: Inputs, snapshots: list[Snapshot], cancelled: Callable[[], bool]) -> bool:
        """The snapshots are all of one project."""
        checker = self._checker(inputs)
        for snapshot in snapshots:
            if cancelled():
                raise Cancelled
            with checker.workspace.hurried_for(snapshot.document.path):
                if checker.build(snapshot.document.path) != snapshot.build:
                    return True
        return False

    def _is_header_of_cuda(self, inputs: Inputs) -> bool:
        path = inputs.document.path
        includers = () if path.endswith(_PLAIN_SOURCES) else self._checker(inputs).workspace.includers(path)
        return any(includer.endswith(CUDA_SUFFIXES) for includer in includers)

    def _snapshot(self, inputs: Inputs, analysis: Analysis) -> Snapshot:
        checker = self._checker(inputs)
        build, report = checker.last_build(analysis.path), checker.report(analysis)
        if analysis.options.sweep and not checker.project.excludes(analysis.path):
            report = _with_gaps_shown(inputs.document, report)
        kernels = tuple(Kernel(k, analysis.span(k.name_at), analysis.span(k)) for k in analysis.kernels)
        texts = {path: analysis.text(path) for path in analysis.files}
        return Snapshot(inputs.document, analysis.program, report, kernels, Ignores(analysis), texts, build)

    def analysis(self, inputs: Inputs, cancelled: Callable[[], bool]) -> Analysis:
        if self._latest is None or self._latest[0] != inputs:
            return self._analyse(inputs, cancelled, sweep=False)
        self._cancelled = cancelled
        return self._latest[1]

    def ask_swept(
        self,
        inputs: Inputs,
        ask: Callable[[Checker, Analysis], T],
        cancelled: Callable[[], bool],
        *,
        solves: bool,
    ) -> T:
        checker = self._checker(inputs)
        if checker.workspace.finish_index(cancelled):
            self._latest = None
        if cancelled():
            raise Cancelled
        return ask(checker, self._analyse(inputs, cancelled, sweep=True, solves=solves))

    def _analyse(
        self, inputs: Inputs, cancelled: Callable[[], bool], *, sweep: bool, solves: bool = False
    ) -> Analysis:
        self._cancelled = cancelled
        if not sweep:
            self._latest = None
        checker = self._checker(inputs)
        analysis = checker.analyse(
            inputs.document.path, sweep=sweep, solves=solves, cancelled=lambda: self._cancelled()
        )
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
