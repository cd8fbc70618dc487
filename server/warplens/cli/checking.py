"""Checks files, in several processes when there are enough of them."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby

from warplens.cli.comment_warnings import comment_warnings
from warplens.cli.fixing import Fixes, fixing
from warplens.cli.results import NOT_ANALYSED, FileResult, GapResult, KernelResult, Place, Remedy, Result
from warplens.project.checker import Checker
from warplens.project.languages import OtherLanguage, refuse_other_text
from warplens.project.projects import Project, Projects
from warplens.settings.settings import Layer
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.finding import Finding, Report
from warplens_rules.checks.tree import functions_around
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.span import Span

_SMALLEST_BATCH, _LARGEST_BATCH = 2, 16
_BATCHES_PER_JOB = 6
_FEWEST_FILES_PER_JOB = 4
_MANY_FILES = 32
_LARGE_BLOCK = 31 << 20


@dataclass(frozen=True)
class Plan:
    overrides: Sequence[Layer]
    folders: Sequence[str]
    fixes: Fixes
    solves: bool
    deep: bool = False


class _Session:
    def __init__(self, plan: Plan, file_count: int) -> None:
        self._plan = plan
        self._has_many_files = file_count >= _MANY_FILES
        self._projects = Projects(plan.overrides, plan.folders, notices_changes=False)
        self._checker: Checker | None = None

    def check(self, path: str) -> FileResult:
        result, project = FileResult(path), self._projects.of(path)
        try:
            self._check(self._checker_of(project), result)
        except Refusal as refusal:
            result.error, result.is_other_language = str(refusal), isinstance(refusal, OtherLanguage)
        except Exception as error:
            result.error = f"crashed, which is a bug in Warplens: {error!r}"
        return result

    def _checker_of(self, project: Project) -> Checker:
        """Files come in order, so only the last project is worth keeping."""
        if self._checker is None or self._checker.project is not project:
            self._checker = Checker(project, offers=False)
            project.reader.notices_changes = False
            self._checker.workspace.freeze(index=self._has_many_files)
            self._projects.keep_only([project])
        return self._checker

    def _check(self, checker: Checker, result: FileResult) -> None:
        original = checker.analyse(result.path, solves=self._plan.solves)
        with fixing(checker, original, result, self._plan.fixes) as (analysis, report):
            if self._plan.deep:
                from warplens.cli.deep import deepened

                report = deepened(checker, analysis, report, result.warnings)
            self._record(checker, analysis, report, result)

    def _record(self, checker: Checker, analysis: Analysis, report: Report, result: FileResult) -> None:
        refuse_other_text(analysis.program)
        result.findings = _results(analysis, report)
        result.kernels = [
            KernelResult(
                status.name,
                _place(analysis, status.span).line,
                status.analysis,
                status.reason,
                {each.rule: each.verdict for each in status.verdicts},
                [*map(_printable, status.assumes)],
            )
            for status in report.kernels
        ]
        for gap in report.gaps:
            place, message = _place(analysis, gap.span), _printable(gap.message)
            result.gaps.append(GapResult(gap.kind, gap.name, place, _printable(gap.reason), message))
            if gap.unparsed:
                result.unparsed.append(
                    Result(NOT_ANALYSED, "robustness", "warning", place, gap.name, message, (), ())
                )
        result.failures = [f"internal error in {failure}" for failure in report.failures]
        result.warnings += filter(None, [checker.build(result.path).problem])
        result.warnings += comment_warnings(analysis)


def _results(analysis: Analysis, report: Report) -> list[Result]:
    def result(finding: Finding) -> Result:
        holders = (each.qualified_name for each in functions_around(analysis, finding.span))
        return Result(
            finding.rule,
            finding.category,
            finding.severity,
            _place(analysis, finding.span),
            next(holders, ""),
            _printable(finding.message),
            tuple((_place(analysis, other.span), _printable(other.message)) for other in finding.related),
            tuple(
                Remedy(fix.title, fix.safe, tuple((_place(analysis, e.span), e.text) for e in fix.edits))
                for fix in finding.fixes
            ),
        )

    return [result(finding) for finding in report.findings]


def _place(analysis: Analysis, span: Span) -> Place:
    lines = analysis.lines(span.path)
    mark = analysis.text(span.path).startswith("\ufeff")

    def position(offset: int) -> tuple[int, int]:
        line, column = lines.position(offset)
        return line + 1, max(column + 1 - (mark and line == 0), 1)

    start = position(span.start)
    source = lines.line_text(start[0] - 1).removeprefix("\ufeff")
    return Place(span.path, *start, *position(span.end), _printable(source))


def _printable(text: str) -> str:
    """Each byte that was not UTF-8 becomes one `?`, so that columns stay."""
    return text.encode("utf-8", "replace").decode()


def core_count() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def check_files(paths: Sequence[str], plan: Plan, jobs: int) -> Iterator[FileResult]:
    """In the order of `paths`."""
    _tune_memory()
    jobs = min(jobs, len(paths) // _FEWEST_FILES_PER_JOB, 61)  # Windows takes no more.
    if jobs < 2:
        return map(_Session(plan, len(paths)).check, paths)
    from concurrent.futures import ProcessPoolExecutor

    # The processes start here, before the caller's progress bar starts a thread that a fork could break.
    pool = ProcessPoolExecutor(jobs, initializer=_start_process, initargs=(plan, len(paths) // jobs))
    results = pool.map(_check_in_process, _batches(paths, len(paths) // (jobs * _BATCHES_PER_JOB)))

    def drain() -> Iterator[FileResult]:
        try:
            yield from chain.from_iterable(results)
        finally:
            pool.shutdown(cancel_futures=True)

    return drain()


def _batches(paths: Sequence[str], most: int) -> Iterator[Sequence[str]]:
    """The files of a folder share headers and launches, so one process takes them, within reason."""
    size = min(max(most, _SMALLEST_BATCH), _LARGEST_BATCH)
    for _, neighbours in groupby(paths, key=lambda path: os.path.split(path)[0]):
        files = list(neighbours)
        yield from (files[start : start + size] for start in range(0, len(files), size))


def _tune_memory() -> None:
    gc.freeze()
    # Nearly all that is built stays in use for several files, so frequent scans would find little.
    gc.set_threshold(4_000_000, 1, 1)
    # Collecting the caches as Python exits would take seconds.
    atexit.register(gc.freeze)
    # glibc keeps free memory in proportion to the largest block that it has freed. Without this one, it
    # would hand the lanes' arrays back to the system after each run, and the next would fault them in again.
    bytes(_LARGE_BLOCK)


_sessions: list[_Session] = []


def _start_process(plan: Plan, file_count: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _tune_memory()
    _sessions.append(_Session(plan, file_count))


def _check_in_process(paths: Sequence[str]) -> list[FileResult]:
    return list(map(_sessions[0].check, paths))
