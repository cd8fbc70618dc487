"""`check --deep`."""

from __future__ import annotations

import atexit
from dataclasses import replace
from functools import cache

from warplens.cli.common import shown
from warplens.project.checker import Checker
from warplens.run.deep import DeepChecker, deep_plans, not_yet_known
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.finding import Report


@cache
def _deep_checker() -> DeepChecker:
    """One for each checking process, whose worker keeps the headers that it has compiled."""
    checker = DeepChecker()
    atexit.register(checker.stop)
    return checker


def deepened(checker: Checker, analysis: Analysis, report: Report, warnings: list[str]) -> Report:
    """Adds what the PTX shows. A kernel's status stays, and its reason says what came of the PTX."""
    findings, additions = list(report.findings), {}
    for plan in deep_plans(checker, analysis):
        outcome = _deep_checker().check(plan, checker.project.settings)
        findings += not_yet_known(plan, outcome.findings, findings)
        additions[plan.name_span] = "its PTX was run on made-up data"
        if outcome.obstacle:
            additions[plan.name_span] = f"its PTX was not checked: {outcome.obstacle}"
            warnings.append(f"{shown(analysis.path)}: --deep leaves out `{plan.kernel}`: {outcome.obstacle}")
    kernels = (
        replace(each, reason=f"{each.reason}; {additions[each.span]}") if each.span in additions else each
        for each in report.kernels
    )
    findings.sort(key=lambda finding: finding.span.start)
    return replace(report, findings=tuple(findings), kernels=tuple(kernels))
