"""Tries fixes in memory. One passes if the result parses, its finding is gone, and no new alarm appears.

A rule only proposes fixes. Whoever shows or applies one asks `tried`, `passing` or `mend` first.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from warplens_rules.analysis.analysis import Analysis, Cancelled
from warplens_rules.analysis.runner import Outcome, Runner
from warplens_rules.analysis.trace_cache import TraceCache
from warplens_rules.checks.engine import all_rules, check_for_harm
from warplens_rules.checks.finding import Edit, Finding, Fix, Report
from warplens_rules.checks.fixing.edits import Patch
from warplens_rules.checks.other_targets import EVERY_TARGET, with_other_targets
from warplens_rules.checks.rule import Problem
from warplens_rules.checks.tree import functions_around, has_device_code
from warplens_rules.interpret.stack import with_deep_stack

if TYPE_CHECKING:
    from warplens_rules.model.program import Program
    from warplens_rules.modes.launch import Launch

# One fix may cure another's alarm, so up to this many in a function are tried apart.
_MOST_TRIED_APART = 8
# Fixes that overlap take a pass each.
_MOST_PASSES = 100


class Proposal(NamedTuple):
    """An offer has no finding."""

    fix: Fix
    finding: Finding | None = None


class Mended(NamedTuple):
    text: str
    fixes: int
    # The same change as edits, if it took a single pass.
    edits: Sequence[Edit] | None


def tried(analysis: Analysis, report: Report, *, brief: bool = False) -> Report:
    """The report with only the fixes that pass, and without its offers.

    A `brief` trial is for output that only names fixes. It looks for new alarms only after an alarm's fix.
    Otherwise a note's fix that only adds to host code is tried on the host code, and runs no kernel again.
    """
    proposals = [Proposal(fix, finding) for finding in report.findings for fix in finding.fixes]
    notes = [each for each in proposals if each.finding and not _is_alarm(each.finding)]
    light = dict.fromkeys(notes if brief else _about_host_code(analysis, notes))
    passed = {*passing(analysis, report, [each for each in proposals if each not in light])}
    passed.update(
        *map(_Trial(analysis, report, "brief" if brief else "host").sift, _batches(analysis, light))
    )
    findings = (
        replace(finding, fixes=tuple(fix for fix in finding.fixes if (fix, finding) in passed))
        for finding in report.findings
    )
    return replace(report, findings=tuple(findings), offers=())


def passing(analysis: Analysis, report: Report, proposals: Sequence[Proposal]) -> list[Proposal]:
    """Those that pass, in their order. Fixes that don't get in each other's way share one analysis."""
    trial = _Trial(analysis, report)
    passed = {each for batch in _batches(analysis, proposals) for each in trial.sift(batch)}
    return [each for each in proposals if each in passed]


def mend(
    analysis: Analysis, report_of: Callable[[Analysis], Report], wanted: Callable[[Proposal], bool]
) -> Mended:
    """Applies each finding's first wanted fix that passes, until none is left. Nothing is written."""
    text, count = analysis.text(analysis.path), 0
    seen, passes = {text}, list[list[Edit]]()
    chosen = _next_fixes(analysis, report_of(analysis), wanted)
    while chosen and len(passes) < _MOST_PASSES:
        patch = Patch(each.fix for each in chosen)
        text, count = patch.applied_to(text), count + len({each.fix for each in chosen})
        passes.append(patch.edits)
        # Fixes that undo each other stop where a second run would stop too.
        if text in seen:
            break
        seen.add(text)
        with analysis.as_if(text) as edited:
            chosen = _next_fixes(edited, report_of(edited), wanted)
    return Mended(text, count, passes[0] if len(passes) == 1 else None)


def _next_fixes(analysis: Analysis, report: Report, wanted: Callable[[Proposal], bool]) -> list[Proposal]:
    """Fixes that have passed together."""
    proposals = (Proposal(fix, finding) for finding in report.findings for fix in finding.fixes)
    batches = _batches(analysis, filter(wanted, proposals))
    return next(filter(None, map(_Trial(analysis, report).sift, batches)), [])


@dataclass
class _Batch:
    proposals: list[Proposal] = field(default_factory=list)
    patch: Patch = field(default_factory=Patch)


def _batches(analysis: Analysis, proposals: Iterable[Proposal]) -> list[list[Proposal]]:
    """The fixes of one batch don't overlap. A finding's later fixes come in later batches."""
    batches: list[_Batch] = []
    earliest: dict[Finding, int] = {}
    alarms: Counter[object] = Counter()
    for proposal in proposals:
        finding, index = proposal.finding, 0
        if finding and finding in earliest:
            index = earliest[finding]
        elif finding and _is_alarm(finding):
            place = (finding.rule, *functions_around(analysis, finding.span))
            index = alarms[place] % _MOST_TRIED_APART
            alarms[place] += 1
        index = min(index, len(batches))
        while index < len(batches) and not batches[index].patch.add(proposal.fix):
            index += 1
        if index == len(batches):
            batches.append(_Batch(patch=Patch([proposal.fix])))
        batches[index].proposals.append(proposal)
        if finding:
            earliest[finding] = index + 1
    return [batch.proposals for batch in batches]


def _is_alarm(finding: Finding) -> bool:
    return finding.severity in ("error", "warning")


class _NoRuns(Runner):
    def outcomes(self, launches: Sequence[Launch]) -> list[Outcome]:
        return []


def _host_only(analysis: Analysis) -> Analysis:
    """It evaluates the host code as a keystroke does, and no kernel."""
    runner = _NoRuns(replace(analysis.options, sweep=False), {}, analysis.runner.cancelled)
    host = Analysis(analysis.workspace, analysis.program, runner, TraceCache())
    host.kernels = []
    return host


def _about_host_code(analysis: Analysis, proposals: Sequence[Proposal]) -> list[Proposal]:
    """Those that only add to host code, for a finding that shows in the host code alone."""
    adding = {
        each: each.finding
        for each in proposals
        if each.finding
        and _are_in_host_code(analysis, each.fix.edits)
        and all(_only_adds(analysis.text(analysis.path), edit) for edit in each.fix.edits)
    }
    rules = {finding.rule for finding in adding.values()} & all_rules().keys()
    shown = {
        (each.rule, each.span) for each in with_deep_stack(lambda: _problems(_host_only(analysis), rules))
    }
    return [each for each, finding in adding.items() if (finding.rule, finding.span) in shown]


def _only_adds(text: str, edit: Edit) -> bool:
    return text[edit.span.start : edit.span.end].strip() in edit.text


def _are_in_host_code(analysis: Analysis, edits: Sequence[Edit]) -> bool:
    """An added `#include` stands in no function, and changes none. A macro that launches is host code."""

    def is_in_host_code(edit: Edit) -> bool:
        if around := functions_around(analysis, edit.span):
            return not any(map(has_device_code, around))
        directive = analysis.program.source(analysis.path).directive_at(edit.span.start - 1)
        return directive is not None and "<<<" in directive.rest and "__global__" not in directive.rest

    return all(is_in_host_code(edit) for edit in edits if "#include" not in edit.text)


class _Trial:
    def __init__(
        self, analysis: Analysis, report: Report, depth: Literal["brief", "host", "whole"] = "whole"
    ) -> None:
        self._analysis = analysis
        self._depth = depth
        self._report = report
        self._results: dict[frozenset[Proposal], set[Finding] | None] = {}
        self._text = analysis.text(analysis.path)
        # Rules that are switched off count too: a fix must not do harm that only they would see.
        rules = all_rules().values()
        self._alarming = {
            each.name for each in rules if each.category != "performance" and not each.only_advises
        }

    def sift(self, batch: Sequence[Proposal], accepted: Sequence[Proposal] = ()) -> list[Proposal]:
        """`accepted`, and all of the batch that passes together with it."""
        together = frozenset((*accepted, *batch))
        if together not in self._results:
            self._results[together] = self._uncured([*accepted, *batch]) if batch else set()
        uncured = self._results[together]
        if uncured == set():
            return [*accepted, *batch]
        if uncured and (len(rest := [each for each in batch if each.finding not in uncured]) < len(batch)):
            return self.sift(rest, accepted)
        if len(batch) == 1:
            return [*accepted]
        # An alarm's fix is the likeliest to uncover another alarm.
        alarms = [each for each in batch if each.finding and _is_alarm(each.finding)]
        if 0 < len(alarms) < len(batch):
            return self.sift(alarms, self.sift([each for each in batch if each not in alarms], accepted))
        middle = len(batch) // 2
        return self.sift(batch[middle:], self.sift(batch[:middle], accepted))

    def _uncured(self, proposals: Sequence[Proposal]) -> set[Finding] | None:
        """The findings that outlast their fixes; None if the fixes do harm."""
        patch = Patch(each.fix for each in proposals)
        mended = [each.finding for each in proposals if each.finding]
        own_rules, origins = {each.rule for each in mended if each.rule in all_rules()}, _Origins(patch.edits)
        try:
            with self._analysis.as_if(patch.applied_to(self._text)) as edited:
                if not with_deep_stack(lambda: _parses_as_well(edited.program, self._analysis.program)):
                    return None
                if self._depth == "brief":
                    return self._left(mended, with_deep_stack(lambda: _problems(edited, own_rules)), origins)
                after = self._check(edited, self._alarming | own_rules)
                if any(map(_is_alarm, mended)) or not _are_in_host_code(self._analysis, patch.edits):
                    after = self._with_other_targets(edited, after)
        except Exception:
            # Text that is refused, or that crashes a rule, is no text to give the user.
            return None
        if left := self._left(mended, after.findings, origins):
            return left
        # Most often the report explains all that is left, and the rules that it lacks need not run.
        is_worse = _is_worse(after, self._report, origins) and _is_worse(after, self._complete, origins)
        return None if is_worse else set()

    def _left(self, mended: Sequence[Finding], after: Sequence[Finding], origins: _Origins) -> set[Finding]:
        """A finding that has only moved a little is still there."""
        known = {origins.of_old(each) for each in self._report.findings}
        left = {origins.of_new(each) for each in after}
        moved = [each for each in after if origins.of_new(each) not in known]
        return {
            old
            for old in mended
            if origins.of_old(old) in left
            or any(
                new.rule == old.rule
                and origins.offset(new.span.start) <= old.span.end
                and old.span.start <= origins.offset(new.span.end)
                for new in moved
            )
        }

    @cached_property
    def _complete(self) -> Report:
        report = self._check(self._analysis, self._alarming)
        return report if self._depth == "host" else self._with_other_targets(self._analysis, report)

    def _with_other_targets(self, analysis: Analysis, report: Report) -> Report:
        """All of them, whatever is built today: the code for each must stay right."""
        if not analysis.program.readings[1].target_tests:
            return report
        return with_other_targets(analysis, report, EVERY_TARGET, lambda x: self._check(x, self._alarming))

    def _check(self, analysis: Analysis, rules: set[str]) -> Report:
        report = check_for_harm(_host_only(analysis) if self._depth == "host" else analysis, rules)
        if (cancelled := analysis.runner.cancelled) and cancelled():
            raise Cancelled
        return report


def _problems(analysis: Analysis, rules: set[str]) -> list[Finding]:
    """Unlike `check`, this evaluates no kernel that the rules don't ask about."""
    return [
        Finding(name, all_rules()[name].category, each.severity, each.span, each.message)
        for name in rules
        for each in all_rules()[name].check(analysis)
        if isinstance(each, Problem) and each.span.path == analysis.path
    ]


def _is_worse(after: Report, before: Report, origins: _Origins) -> bool:
    alarms = {origins.of_old(each) for each in before.findings if _is_alarm(each)}
    skipped = [sum(each.analysis == "skipped" for each in report.kernels) for report in (after, before)]
    return (
        any(_is_alarm(each) and origins.of_new(each) not in alarms for each in after.findings)
        or len(after.failures) > len(before.failures)
        or skipped[0] > skipped[1]
    )


def _parses_as_well(edited: Program, original: Program) -> bool:
    """Compares only the declarations that differ, so that the others need no parse."""
    return all(
        _sound_parts(edited, original, device) >= _sound_parts(original, edited, device)
        for device in (False, True)
    )


def _sound_parts(program: Program, other: Program, device: bool) -> Counter[str]:
    """The names of what is declared, less the functions that have a syntax error."""
    shared = set(other.chunks(device))
    own = (chunk for chunk in program.chunks(device) if chunk not in shared)
    pending = [declaration for chunk in own for declaration in chunk.declarations]
    names: Counter[str] = Counter()
    while pending:
        declaration = pending.pop()
        pending += getattr(declaration, "members", ())
        if not getattr(getattr(declaration, "body", None), "damaged", False):
            names[declaration.name] += 1
    return names


class _Origins:
    """Gives a finding the same key before and after edits. All that lies in an edit counts as its start."""

    def __init__(self, edits: Sequence[Edit]) -> None:
        self._edits = edits
        self._old_starts = [edit.span.start for edit in edits]
        self._new_starts: list[int] = []
        growth = 0
        for edit in edits:
            self._new_starts.append(edit.span.start + growth)
            growth += len(edit.text) - (edit.span.end - edit.span.start)

    def of_old(self, finding: Finding) -> tuple[str, int]:
        start = finding.span.start
        index = bisect_right(self._old_starts, start) - 1
        is_edited = index >= 0 and start < self._edits[index].span.end
        return finding.rule, self._old_starts[index] if is_edited else start

    def of_new(self, finding: Finding) -> tuple[str, int]:
        return finding.rule, self.offset(finding.span.start)

    def offset(self, new: int) -> int:
        if (index := bisect_right(self._new_starts, new) - 1) < 0:
            return new
        edit = self._edits[index]
        past = new - self._new_starts[index] - len(edit.text)
        return edit.span.start if past < 0 else edit.span.end + past
