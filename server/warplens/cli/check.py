"""`warplens check`."""

from __future__ import annotations

import argparse
import json
import re
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import get_args

from warplens.cli import data_formats, text_format
from warplens.cli.baseline import Baseline
from warplens.cli.checking import Plan, check_files, core_count
from warplens.cli.common import (
    BAD_USAGE,
    CLEAN,
    FAILED,
    UsageError,
    add_common_flags,
    existing,
    flag_type,
    overrides,
    report_settings,
    shown,
    warn,
)
from warplens.cli.fixing import Fixes, write_fixes
from warplens.cli.results import FileResult
from warplens.cli.rewriting import patch
from warplens.cli.text_format import counted, print_pieces
from warplens.project.cuda_text import holds_cuda
from warplens.project.files import CUDA_SUFFIXES, SOURCE_SUFFIXES, read_text, sources_under
from warplens.project.languages import GPU_SUFFIXES, SCRIPT_SUFFIXES, holds_other_kernels
from warplens.project.projects import Projects
from warplens.settings import values
from warplens_rules.checks.finding import Severity
from warplens_rules.syntax.limits import Refusal

_MOST_LEFT_OUT_NAMED = 5
_SEVERITIES: tuple[str, ...] = get_args(Severity)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", default=["."], metavar="PATH", help="files or folders; by default this folder")
    add("--fix", action="store_true", help="apply the safe fixes of the selected rules")
    add("--unsafe-fixes", action="store_true", help="with --fix or --diff, take the unsafe fixes too")
    add("--diff", action="store_true", help="print the fixes as a patch, and write nothing")
    rules = flag_type(lambda word: values.rule_names(re.split(r"\s*,\s*", word.strip(", "))))
    add("--select", type=rules, action="extend", metavar="R,..", help="only these rules or categories")
    add("--ignore", type=rules, action="extend", metavar="R,..", help="not these rules or categories")
    for name in ("block", "grid"):
        about = f"the {name} of kernels with no launch in sight"
        add(f"--{name}", type=flag_type(values.shape), metavar="X[,Y[,Z]]", help=about)
    add("--quick", action="store_true", help="only sample sizes and data: no solver, and no proofs")
    add("--deep", action="store_true", help="also compile the kernels that have gaps, and run their PTX")
    add("--baseline", metavar="FILE", help="report only what FILE lacks")
    add("--update-baseline", action="store_true", help="write today's findings to the baseline")
    add("--fail-on", choices=(*_SEVERITIES, "never"), help="the least severity that gives exit status 1")
    add("--statistics", action="store_true", help="count the findings per rule")
    jobs = flag_type(lambda word: values.integer_from(1)(int(word) if word.isdecimal() else word))
    add("-j", "--jobs", type=jobs, default=core_count(), metavar="N", help="use this many processes")
    add_common_flags(parser, ("text", "json", "sarif", "github"))


def run(arguments: argparse.Namespace) -> int:
    if arguments.update_baseline and not arguments.baseline:
        raise UsageError("--update-baseline needs --baseline FILE")
    if arguments.statistics and arguments.format not in ("text", "json"):
        raise UsageError("--statistics needs --format text or json")
    named = [existing(name) for name in arguments.paths]
    plan = Plan(
        overrides(arguments),
        folders=[path for path in named if Path(path).is_dir()],
        fixes=Fixes.asked_for(arguments),
        solves=not arguments.quick,
        deep=arguments.deep,
    )
    projects = Projects(plan.overrides, plan.folders, notices_changes=False)
    paths = _files_to_check(named, plan.folders, projects)
    baseline = None
    if arguments.baseline:
        baseline = Baseline(arguments.baseline, lambda path: projects.of(path).rules_for(path))
        if not baseline.exists and not arguments.update_baseline:
            raise UsageError(f"the baseline {arguments.baseline} does not exist; --update-baseline writes it")

    files = _with_progress(check_files(paths, plan, arguments.jobs), len(paths))
    if plan.fixes.write:
        write_fixes(files, lambda again: check_files(again, plan, arguments.jobs))
    files = _without_other_languages(files, named)
    notes = _apply(baseline, files, arguments) if baseline else []
    _print(files, arguments, notes)

    if any(file.errors for file in files):
        return BAD_USAGE
    return (
        FAILED if any(_fails(file, projects) for file in files if file.findings or file.unparsed) else CLEAN
    )


def _files_to_check(named: Sequence[str], folders: Sequence[str], projects: Projects) -> list[str]:
    found = {path for path in named if path not in folders}
    for suffixes in ((*SOURCE_SUFFIXES, *GPU_SUFFIXES), SCRIPT_SUFFIXES):
        listed = (path for folder in folders for path in sources_under(folder, suffixes=suffixes))
        found.update(filter(_holds_cuda, listed))
        if found:
            break
    owners = {path: projects.of(path) for path in sorted(found)}
    report_settings(*dict.fromkeys(owners.values()))
    # A file that links reach by several names is checked, and fixed, once.
    by_links = sorted(owners, key=lambda path: not Path(path).is_symlink())
    distinct = {Path(path).resolve(): path for path in by_links if not owners[path].excludes(path)}
    if not distinct:
        warn("every file is excluded by the settings" if found else "found no CUDA files")
    return sorted(distinct.values())


def _holds_cuda(path: str) -> bool:
    if path.endswith((*CUDA_SUFFIXES, ".hip")):
        return True
    try:
        text = read_text(path) or ""
    except Refusal:
        return False
    if path.endswith(SOURCE_SUFFIXES):
        return holds_cuda(text)
    return holds_other_kernels(path, text)


def _without_other_languages(files: list[FileResult], named: Sequence[str]) -> list[FileResult]:
    """Those that only lie beside CUDA files are named, and fail nothing."""
    if all(file.is_other_language for file in files):
        return files
    beside = {file.path: file.error for file in files if file.is_other_language and file.path not in named}
    for path, error in list(beside.items())[:_MOST_LEFT_OUT_NAMED]:
        warn(f"left out: {(error or '').replace(path, shown(path))}")
    if len(beside) > _MOST_LEFT_OUT_NAMED:
        warn(f"left out: {counted(len(beside) - _MOST_LEFT_OUT_NAMED, 'more file')} in other languages")
    return [file for file in files if file.path not in beside]


def _with_progress(results: Iterable[FileResult], total: int) -> list[FileResult]:
    if total > 1 and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        results = track(results, "Checking", total, console=Console(stderr=True), transient=True)
    try:
        return list(results)
    except BrokenExecutor as error:
        raise UsageError("a checking process died, perhaps for lack of memory; try --jobs 1") from error


def _apply(baseline: Baseline, files: Sequence[FileResult], arguments: argparse.Namespace) -> list[str]:
    if arguments.update_baseline:
        accepted = baseline.update(files)
        baseline.subtract(files)
        return [f"Wrote {counted(accepted, 'finding')} to the baseline {arguments.baseline}."]
    hidden, unneeded = baseline.subtract(files)
    notes = [f"The baseline hides {counted(hidden, 'finding')}."] if hidden else []
    if unneeded:
        notes.append(
            f"No longer needed in the baseline: {counted(unneeded, 'finding')}. Run --update-baseline."
        )
    return notes


def _print(files: Sequence[FileResult], arguments: argparse.Namespace, notes: list[str]) -> None:
    if arguments.diff:
        # As bytes: a patch must keep the file's line ends on Windows too.
        patches = "".join(patch(shown(file.path), *file.rewrite) for file in files if file.rewrite)
        sys.stdout.buffer.write(patches.encode("utf-8", "surrogateescape"))
        notes.append(f"Would apply {counted(sum(file.fix_count for file in files), 'fix')}.")
    elif arguments.format == "json":
        counts = {"statistics": data_formats.statistics(files)} if arguments.statistics else {}
        print(json.dumps(data_formats.as_json(files) | counts, indent=2))
    elif arguments.format == "sarif":
        from warplens.cli.sarif import as_sarif

        print(json.dumps(as_sarif(files), indent=2))
    elif arguments.format == "github":
        sys.stdout.writelines(f"{line}\n" for line in data_formats.github_annotations(files))
    elif not all(file.error for file in files):
        _print_text(files, arguments)
    sys.stdout.flush()
    for warning in dict.fromkeys(warning for file in files for warning in file.warnings):
        warn(warning)
    for file in files:
        for error in file.errors:
            named = error.replace(file.path, shown(file.path))
            warn(named if file.path in error else f"{shown(file.path)}: {named}")
    for note in notes:
        print(note, file=sys.stderr)


def _print_text(files: Sequence[FileResult], arguments: argparse.Namespace) -> None:
    if arguments.statistics:
        for row in data_formats.statistics(files):
            fixable = f"{row['fixable']} fixable" if row["fixable"] else ""
            print(f"{row['count']:>6}  {row['rule']:<26}{row['category']:<13}{fixable}".rstrip())
    else:
        print_pieces([*text_format.gaps(files), *text_format.findings(files)])
    for line in text_format.summary(files, fixed=arguments.fix, unsafe=arguments.unsafe_fixes):
        print(line)


def _fails(file: FileResult, projects: Projects) -> bool:
    least = projects.of(file.path).settings.fail_on
    failing = () if least == "never" else _SEVERITIES[: _SEVERITIES.index(least) + 1]
    return any(finding.severity in failing for finding in (*file.findings, *file.unparsed))
