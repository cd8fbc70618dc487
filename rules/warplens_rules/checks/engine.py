"""Runs the rules on one file and decides what is reported."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, get_args

from warplens_rules.analysis.witness.search import found_in
from warplens_rules.checks.catalogue import all_rules, manual, rule_named
from warplens_rules.checks.finding import Finding, Fix, KernelStatus, Offer, Report, Severity
from warplens_rules.checks.ignores import EVERY_RULE, Ignores
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.statuses import with_gaps
from warplens_rules.checks.tree import functions_around
from warplens_rules.checks.verdicts import with_verdicts
from warplens_rules.interpret.stack import with_deep_stack
from warplens_rules.syntax.span import Span

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

__all__ = ["all_rules", "check", "check_for_harm", "check_with_gaps", "manual"]

_MOST_SEVERE_FIRST: tuple[Severity, ...] = get_args(Severity)


def check(analysis: Analysis, select: Collection[str] | None = None, ignore: Collection[str] = ()) -> Report:
    """Runs the selected rules, or all, less the ignored ones. Raises ValueError for an unknown name."""
    chosen = _named(select) - _named(ignore)
    return with_deep_stack(lambda: _report(analysis, _Run(analysis), chosen))


def check_for_harm(analysis: Analysis, select: Collection[str]) -> Report:
    """Of the kernels it lists only those that were skipped, which spares the proofs."""
    return with_deep_stack(lambda: _report(analysis, _Run(analysis), set(select), tells_gaps=False))


def check_with_gaps(analysis: Analysis, select: Collection[str] | None = None) -> Report:
    """Also gives verdicts, and accounts for each kernel and launch in the text that was not analysed."""
    run, chosen = _Run(analysis), _named(select)
    return with_deep_stack(
        lambda: with_gaps(analysis, with_verdicts(analysis, _report(analysis, run, chosen), run.all_problems))
    )


def _named(names: Collection[str] | None) -> set[str]:
    return {rule_named(name).name for name in (all_rules() if names is None else names)}


def _report(analysis: Analysis, run: _Run, chosen: set[str], tells_gaps: bool = True) -> Report:
    rules = [rule for rule in all_rules().values() if rule.name in chosen]
    ignores = Ignores(analysis)
    findings = [
        finding
        for rule in rules
        for finding in run.findings(rule)
        if not ignores.silences(rule.name, finding.span)
    ]
    offers = dict.fromkeys(offer for rule in rules for offer in run.offers(rule))
    kernels = tuple(run.statuses(tells_gaps))
    run.failures |= {f"function {root.name}": _describe(error) for root, error in analysis.failures}
    undecided = {
        rule.name
        for rule in all_rules().values()
        if rule.from_compiler or rule.name not in chosen or rule.name in run.failures
    }
    if run.failures or len(chosen) < len(all_rules()):
        undecided.add(EVERY_RULE)
    return Report(
        findings=tuple(sorted(findings, key=lambda each: (each.span.start, each.span.end, each.rule))),
        kernels=kernels,
        offers=tuple(sorted(offers, key=lambda each: (each.span.start, each.span.end, each.rule))),
        unused_ignores=tuple(
            (span, name)
            for span, name in ignores.unused()
            if name not in undecided
            and run.reportable(span)
            and not _is_in_gap(analysis, kernels, span, name)
        ),
        failures=tuple(f"{name}: {failure}" for name, failure in run.failures.items()),
    )


def _is_in_gap(analysis: Analysis, kernels: tuple[KernelStatus, ...], span: Span, name: str) -> bool:
    """An ignore in a kernel with gaps may be there for what only the deep check finds."""
    partial = {status.span for status in kernels if status.analysis == "partial"}
    is_bug = name in all_rules() and all_rules()[name].category == "bug"
    return is_bug and any(analysis.span(each.name_at) in partial for each in functions_around(analysis, span))


class _Run:
    """Runs each rule at most once, whether it was selected or only explains another rule's problems."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._results: dict[str, list[Problem | Offer]] = {}
        self.failures: dict[str, str] = {}

    def findings(self, rule: Rule) -> Iterator[Finding]:
        by_place: dict[tuple[int, int], Problem] = {}
        for problem in sorted(self._problems(rule), key=lambda each: _MOST_SEVERE_FIRST.index(each.severity)):
            if self.reportable(problem.span) and not self._is_consequence(rule, problem):
                by_place.setdefault((problem.span.start, problem.span.end), problem)
        for problem in by_place.values():
            fixes = tuple(filter(self._applicable, problem.fixes))
            yield Finding(
                rule.name,
                rule.category,
                problem.severity,
                problem.span,
                problem.message,
                tuple(dict.fromkeys(problem.related)),
                fixes,
            )

    def offers(self, rule: Rule) -> Iterator[Offer]:
        for result in self._results_of(rule):
            if isinstance(result, Offer) and self.reportable(result.span) and self._applicable(result.fix):
                yield result
            elif isinstance(result, Problem) and result.offers and not self._is_consequence(rule, result):
                offered = filter(self._applicable, result.offers if self.reportable(result.span) else ())
                yield from (Offer(rule.name, result.span, fix) for fix in offered)

    def statuses(self, tells_gaps: bool) -> Iterator[KernelStatus]:
        for kernel in self._analysis.kernels:
            span = self._analysis.span(kernel.name_at)
            try:
                # Its replays close gaps, whichever rules were chosen.
                found_in(self._analysis)
                if tells_gaps or not self._analysis.outcomes(kernel):
                    yield KernelStatus(kernel.name, span, *self._analysis.status(kernel))
            except Exception as error:
                self.failures[f"kernel {kernel.name}"] = _describe(error)
                yield KernelStatus(kernel.name, span, "skipped", f"an internal error: {_describe(error)}")

    def reportable(self, span: Span) -> bool:
        return span.path == self._analysis.path and not any(
            each.body and each.body.damaged for each in functions_around(self._analysis, span)
        )

    def _applicable(self, fix: Fix) -> bool:
        return all(edit.span.path == self._analysis.path and not edit.span.from_macro for edit in fix.edits)

    def _is_consequence(self, rule: Rule, problem: Problem) -> bool:
        return any(
            subject in cause.subjects
            for subject in problem.subjects
            for name in rule.consequence_of
            if name in all_rules()
            for cause in self._problems(all_rules()[name])
            if cause.severity in ("error", "warning")
        )

    def all_problems(self, rule: Rule) -> list[Problem]:
        """Raises RuntimeError if the rule has failed, and so may have missed some."""
        found = list(self._problems(rule))
        if rule.name in self.failures:
            raise RuntimeError(f"{rule.name}: {self.failures[rule.name]}")
        return found

    def _problems(self, rule: Rule) -> Iterator[Problem]:
        return (result for result in self._results_of(rule) if isinstance(result, Problem))

    def _results_of(self, rule: Rule) -> list[Problem | Offer]:
        if rule.name not in self._results:
            results = self._results[rule.name] = []
            try:
                results.extend(rule.check(self._analysis))
            except Exception as error:
                self.failures[rule.name] = _describe(error)
        return self._results[rule.name]


def _describe(error: Exception) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})"
