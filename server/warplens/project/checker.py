"""Analyses a project's files as its settings say. The command line and the server share it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from warplens.project.build import Build, build_for
from warplens.project.languages import refuse_hip, refuse_other_language
from warplens.project.projects import Project
from warplens.project.toolkit_api import toolkit_api
from warplens.settings.installation import find_toolkit, toolkit_version
from warplens_rules.analysis.analysis import Analyser, Analysis
from warplens_rules.analysis.options import Options
from warplens_rules.checks.engine import check, check_with_gaps
from warplens_rules.checks.finding import Report
from warplens_rules.checks.other_targets import EVERY_TARGET, with_other_targets
from warplens_rules.checks.unused_ignores import UNUSED_IGNORE, unused_ignore
from warplens_rules.model.workspace import Workspace


class Checker:
    """Keeps results between edits. For one thread at a time."""

    def __init__(self, project: Project, *, offers: bool = True) -> None:
        self.project = project
        self._offers = offers
        self.workspace = Workspace(project.reader)
        self._analyser = Analyser(self.workspace)
        self._builds: dict[str, Build] = {}
        self._toolkit_versions: dict[str | None, tuple[int, int]] = {}

    def build(self, path: str) -> Build:
        if self.project.reader.notices_changes or path not in self._builds:
            self._builds[path] = build_for(self.project, path, lambda: self.workspace.includers(path))
        return self._builds[path]

    def last_build(self, path: str) -> Build:
        """That of the file's last analysis."""
        return self._builds[path]

    def analyse(
        self,
        path: str,
        *,
        sweep: bool = True,
        solves: bool = False,
        cancelled: Callable[[], bool] | None = None,
    ) -> Analysis:
        refuse_other_language(path)
        settings, build = self.project.settings, self.build(path)
        if settings.toolkit not in self._toolkit_versions:
            toolkit = find_toolkit(settings.toolkit)
            self._toolkit_versions[settings.toolkit] = toolkit.version if toolkit else Options.toolkit
        version = self._toolkit_versions[settings.toolkit]
        options = Options(
            arch=build.arch,
            block=settings.block,
            grid=settings.grid,
            toolkit=version,
            has_toolkit=toolkit_version(settings.toolkit) is not None,
            # The shipped table is that of the default toolkit, and needs no parse.
            api=None if version == Options.toolkit else toolkit_api(settings.toolkit),
            sweep=sweep,
            solves=solves,
            offers=self._offers,
        )
        analysis = self._analyser.analyse(path, build.options, options, cancelled)
        refuse_hip(analysis.program)
        return analysis

    def findings(self, analysis: Analysis) -> Report:
        """What fixes rest on. It spares the other targets, unless an ignore may be there for one of them."""
        report = check(analysis, self._rules(analysis))
        return self.report(analysis) if report.unused_ignores else report

    def report(self, analysis: Analysis) -> Report:
        """A sweep also takes in the code for other GPUs: all, or those of the build, unless one is set."""
        accounted = partial(check_with_gaps, select=self._rules(analysis))
        report = accounted(analysis)
        if analysis.options.sweep and analysis.program.readings[1].target_tests:
            build = self.build(analysis.path)
            targets = {"default": EVERY_TARGET, "build": build.architectures}.get(build.arch_source, ())
            report = with_other_targets(analysis, report, targets, accounted)
        return self._with_unused_ignores(analysis, report)

    def _rules(self, analysis: Analysis) -> list[str]:
        return [rule for rule in self.project.rules_for(analysis.path) if rule != UNUSED_IGNORE]

    def _with_unused_ignores(self, analysis: Analysis, report: Report) -> Report:
        # Without the solver, an ignore may seem unused only because its finding needs it.
        if not analysis.options.solves or UNUSED_IGNORE not in self.project.rules_for(analysis.path):
            return report
        unused = (unused_ignore(analysis.text(span.path), span, rule) for span, rule in report.unused_ignores)
        findings = sorted((*report.findings, *unused), key=lambda finding: finding.span.start)
        return replace(report, findings=tuple(findings))
