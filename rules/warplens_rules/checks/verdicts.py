"""Gives each kernel its verdicts: what the rules found in it, and else what the solver proved."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.verdicts import BARRIERS, BOUNDS, FAULTS, RACES
from warplens_rules.analysis.witness.search import found_in
from warplens_rules.checks.catalogue import rule_named
from warplens_rules.checks.evidence import shared_memory_of
from warplens_rules.checks.finding import Judgement, KernelStatus, Report
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.model import ir

# The rules whose alarms answer each question.
_RULES = {
    RACES: ("data-race", "warp-synchronous", "memory-order"),
    BARRIERS: ("divergent-barrier",),
    BOUNDS: ("out-of-bounds", "shared-size"),
}
_WEAKEST_FIRST = ("found", "unknown", "sampled", "proved")


def with_verdicts(
    analysis: Analysis, report: Report, problems: Callable[[Rule], Iterable[Problem]]
) -> Report:
    """A fault counts though its finding is ignored, or is left out as the consequence of another."""

    @cache
    def alarms(question: str) -> list[Problem]:
        found = (each for name in _RULES[question] for each in problems(rule_named(name)))
        return [each for each in found if each.severity in ("error", "warning")]

    def judged(status: KernelStatus, kernel: ir.Function) -> KernelStatus:
        verdicts = analysis.verdicts(kernel)
        judgements = []
        for question, verdict in verdicts.by_rule.items():
            is_alarming = may_have_faults and _has_any(analysis, kernel, alarms(question))
            if is_alarming or _is_refuted(analysis, kernel, question):
                judgements.append(Judgement(question, "found"))
            elif verdict == "sampled" and status.analysis != "complete" and not analysis.options.solves:
                judgements.append(Judgement(question, "unknown"))
            else:
                judgements.append(Judgement(question, verdict, verdicts.holds_for.get(question, "")))
        return _with(status, judgements, verdicts.assumes)

    may_have_faults = any(each.severity in ("error", "warning") for each in report.findings) or bool(
        analysis.program.comments(analysis.path)
    )
    kernels = {analysis.span(each.name_at): each for each in analysis.kernels}
    statuses, failures = [], []
    for status in report.kernels:
        try:
            statuses.append(status if status.analysis == "skipped" else judged(status, kernels[status.span]))
        except Exception as error:
            statuses.append(status)
            failures.append(f"the verdicts of {status.name}: {error!r}")
    return replace(report, kernels=tuple(statuses), failures=(*report.failures, *failures))


def _is_refuted(analysis: Analysis, kernel: ir.Function, question: str) -> bool:
    """Where the shape is given, only what is written down is assumed, so any witness counts."""
    found = found_in(analysis) if analysis.options.block else ()
    own = (each for each in found if each.launch.kernel is kernel and each.launch.origin == "made-up")
    return any(isinstance(each.fault, FAULTS[question]) for each in own)


def _has_any(analysis: Analysis, kernel: ir.Function, problems: Iterable[Problem]) -> bool:
    whole, own = analysis.span(kernel), (kernel, shared_memory_of(kernel))
    return any(
        any(subject in own for subject in each.subjects)
        or (each.span.path == whole.path and whole.start <= each.span.start < whole.end)
        for each in problems
    )


def _with(status: KernelStatus, judgements: list[Judgement], assumes: Iterable[str]) -> KernelStatus:
    is_proved = any(each.verdict == "proved" for each in judgements)
    return replace(status, verdicts=tuple(judgements), assumes=tuple(dict.fromkeys(assumes)) * is_proved)


def for_both(status: KernelStatus, other: KernelStatus) -> KernelStatus:
    """With what holds for the code of both targets."""
    pairs = zip(status.verdicts, other.verdicts, strict=True)
    weaker = [min(pair, key=lambda each: _WEAKEST_FIRST.index(each.verdict)) for pair in pairs]
    return _with(status, weaker, (*status.assumes, *other.assumes))
