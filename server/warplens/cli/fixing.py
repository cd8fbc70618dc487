"""What `check` does with fixes: it tries them, and lists, applies or writes those that pass."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from warplens.cli.common import shown
from warplens.cli.results import FileResult
from warplens.cli.rewriting import write_atomically
from warplens.project.checker import Checker
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.finding import Report
from warplens_rules.checks.trial import mend, tried

# A fix in one file may uncover one in another, which takes a further round.
_MOST_ROUNDS = 10


@dataclass(frozen=True)
class Fixes:
    apply: bool = False
    unsafe: bool = False
    write: bool = False
    # Whether the output names the findings' fixes. If not, they need no trial.
    listed: bool = True
    # Whether only a person reads that list, who then asks for the edits and gets their whole trial.
    brief: bool = False
    # The folders, with links resolved, in which files may be written.
    folders: frozenset[Path] = frozenset()

    @classmethod
    def asked_for(cls, arguments: argparse.Namespace) -> Fixes:
        """A link that is named itself, as pre-commit does, may lead anywhere below the current folder."""
        named = [Path(name) for name in arguments.paths]
        folders = {path if path.is_dir() else path.parent for path in named}
        folders |= {Path() for path in named if not path.is_dir()}
        return cls(
            apply=arguments.fix or arguments.diff,
            unsafe=arguments.unsafe_fixes,
            write=arguments.fix and not arguments.diff,
            listed=not arguments.diff and arguments.format != "github",
            brief=arguments.format == "text" and not arguments.fix,
            folders=frozenset(folder.resolve() for folder in folders),
        )


@contextmanager
def fixing(
    checker: Checker, analysis: Analysis, result: FileResult, fixes: Fixes
) -> Iterator[tuple[Analysis, Report]]:
    """Notes the fixed text in `result`, and gives the analysis of the file as this run will leave it."""
    refusals = []
    if fixes.apply:
        before, target = analysis.text(result.path), Path(result.path).resolve()
        mended = mend(analysis, checker.findings, lambda proposal: proposal.fix.safe or fixes.unsafe)
        result.inputs = frozenset(analysis.files)
        if mended.text != before and fixes.folders.isdisjoint(target.parents):
            refusals.append(f"{shown(result.path)} is not fixed: it is {target}, outside the checked folders")
        elif mended.text != before:
            result.rewrite, result.fix_count = (before, mended.text), mended.fixes
    rewrite = result.rewrite if fixes.write else None
    with analysis.as_if(rewrite[1]) if rewrite else nullcontext(analysis) as final:
        yield final, _report(checker, final, fixes)
    result.warnings += refusals


def _report(checker: Checker, analysis: Analysis, fixes: Fixes) -> Report:
    report = checker.report(analysis)
    if fixes.listed:
        return tried(analysis, report, brief=fixes.brief)
    return replace(report, findings=tuple(replace(finding, fixes=()) for finding in report.findings))


def write_fixes(files: list[FileResult], check: Callable[[Sequence[str]], Iterable[FileResult]]) -> None:
    """Files that rest on a rewritten one are fixed again, so that a second run has nothing to do."""
    places = {file.path: index for index, file in enumerate(files)}
    fresh = files[:]
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        written = {file.path for file in fresh if file.rewrite and _write(file, *file.rewrite)}
        stale = [file.path for file in files if not file.error and file.inputs & (written - {file.path})]
        if not (stale and rounds_left):
            return
        fresh = list(check(stale))
        for file in fresh:
            file.fix_count += files[places[file.path]].fix_count
            files[places[file.path]] = file


def _write(file: FileResult, before: str, after: str) -> bool:
    try:
        # Another hard link to it may have been fixed already.
        if Path(file.path).read_bytes() != after.encode("utf-8", "surrogateescape"):
            write_atomically(file.path, after, replacing=before)
    except OSError as error:
        file.error, file.fix_count, file.findings = f"can't write the fixes: {error.strerror}", 0, []
    return not file.error
