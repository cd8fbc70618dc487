"""`warplens run`."""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import shutil
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from warplens.cli.common import (
    CLEAN,
    FAILED,
    UsageError,
    add_common_flags,
    existing,
    open_file,
    shown,
    warn,
    without_controls,
)
from warplens.project.checker import Checker
from warplens.run import npy, wording
from warplens.run.plan import Planner, ProgramPlan
from warplens.run.results import CannotRun, Problem, RunResult, refused
from warplens.run.runner import Runner, Watch
from warplens.run.sources import Sources, lines_of
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model.ir import Function
from warplens_rules.model.run_comments import comment_errors, kernel_comments


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument(
        "others",
        nargs="*",
        metavar="OTHER",
        help="with --program: source files that are not found by themselves",
    )
    parser.add_argument("--kernel", metavar="NAME", help="the kernel, when the file has several")
    parser.add_argument(
        "--line", type=int, metavar="N", help="use the run comment or the kernel on this line"
    )
    parser.add_argument(
        "--on",
        dest="run_on",
        choices=("auto", "gpu", "cpu"),
        help="where to run; auto takes a GPU if there is one",
    )
    parser.add_argument("--sanitize", action="store_true", help="also run compute-sanitizer's four tools")
    parser.add_argument("--save", metavar="DIR", help="write each buffer to a .npy file in this folder")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--compare", action="store_true", help="run on both the GPU and the CPU, and compare"
    )
    instead.add_argument(
        "--program",
        action="store_true",
        help="build the file and run its main, with the arguments after `--`",
    )
    add_common_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.compare and arguments.sanitize:
        warn("--sanitize has no effect with --compare; run it on its own")
    if arguments.others and not arguments.program:
        raise UsageError("name one file; only --program takes several")
    project, path = open_file(arguments, arguments.file)
    analysis = Checker(project).analyse(path)
    with Runner(project.settings, _own_input() if arguments.program else None) as runner:
        on = "gpu" if arguments.compare else project.settings.run_on
        planner = Planner(analysis, project, runner.gpu_arch(analysis.program, on))
        if planner.build.problem:
            warn(planner.build.problem)
        if arguments.program:
            try:
                plan = planner.program([*map(existing, arguments.others)], arguments.program_arguments)
            except CannotRun as reason:
                raise UsageError(f"{shown(path)}: {reason}") from None
            result, sources = _run_program(arguments, plan, runner), plan.sources
        else:
            result, sources = _run_kernel(arguments, analysis, planner, runner), planner.sources
    try:
        saved = list(npy.save(result, Path(arguments.save))) if arguments.save else []
    except OSError as error:
        raise UsageError(f"can't write to {arguments.save}: {error.strerror}") from None
    if arguments.format == "json":
        print(json.dumps(_as_json(result, sources), indent=2, allow_nan=False))
    else:
        print(_as_text(result, sources), *(f"Saved {file}" for file in saved), sep="\n")
    return CLEAN if result.status == "ok" else FAILED


def _own_input() -> int | None:
    """A worker's standard input is its line to us, so it gets ours under another number."""
    try:
        return os.dup(0) if sys.platform == "linux" else None
    except OSError:
        return None


def _run_program(arguments: argparse.Namespace, plan: ProgramPlan, runner: Runner) -> RunResult:
    """As text, what it prints on the CPU is shown as it comes, and so is left out of the result."""
    last, has_progress = "", False

    def progress(text: str) -> None:
        nonlocal has_progress
        # On a line of its own, which the next output replaces.
        if sys.stderr.isatty() and (has_progress or (text and last in ("", "\n"))):
            line = without_controls(text)[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
            has_progress = bool(text)

    def output(text: str) -> None:
        nonlocal last
        if arguments.format == "text":
            progress("")
            print(_harmless(text), end="", flush=True)
            last = text[-1]

    try:
        watch = Watch(progress=progress, output=output)
        result = runner.run_program(plan, runner.settings.run_on, sanitize=arguments.sanitize, watch=watch)
    finally:
        progress("")
    if last not in ("", "\n"):
        print()
    return replace(result, output="") if last else result


def _harmless(printed: str) -> str:
    """What a kernel or a program prints must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", printed.replace("\r\n", "\n"))


def _run_kernel(
    arguments: argparse.Namespace, analysis: Analysis, planner: Planner, runner: Runner
) -> RunResult:
    line = None if arguments.line is None else arguments.line - 1
    if line is not None and not 0 <= line < analysis.lines(analysis.path).line_count:
        raise UsageError(f"{shown(analysis.path)} has no line {arguments.line}")
    kernel = _chosen_kernel(analysis, arguments.kernel, line)
    try:
        plan = planner.plan(kernel, planner.comment_at(kernel, line))
    except CannotRun as reason:
        return refused(kernel.qualified_name, analysis.span(kernel.name_at), reason)
    plan = plan.fetching_all() if arguments.save else plan
    if arguments.compare:
        return runner.compare(plan)
    return runner.run(plan, runner.settings.run_on, sanitize=arguments.sanitize)


def _chosen_kernel(analysis: Analysis, name: str | None, line: int | None) -> Function:
    """With no name and no line: the only kernel, or the only one that has a run comment."""
    program, file = analysis.program, shown(analysis.path)
    kernels = [k for k in analysis.kernels if name is None or f"::{k.qualified_name}".endswith(f"::{name}")]
    if not kernels:
        others = f"; it has {_listed(analysis.kernels)}" if analysis.kernels else ""
        raise UsageError(f"{file} has no kernel{f' `{name}`' if name else ''}{others}")
    comments = {kernel: kernel_comments(program, kernel, analysis.constant) for kernel in kernels}
    if line is not None:
        spans = {k: [analysis.span(k), *(run.span for run in comments[k].runs)] for k in kernels}
        kernels = [k for k in kernels if any(span and line in lines_of(analysis, span) for span in spans[k])]
        if not kernels:
            raise UsageError(f"{file} has no kernel and no run comment on that line")
    commented = [kernel for kernel in kernels if comments[kernel].runs or comments[kernel].errors]
    if not commented and not name and (strays := comment_errors(program, analysis.constant)):
        raise UsageError(f"{file}:{lines_of(analysis, strays[0].span).start + 1}: {strays[0]}")
    if len(kernels := commented or kernels) > 1:
        raise UsageError(f"{file} has several kernels: {_listed(kernels)}. Pick one with --kernel or --line.")
    return kernels[0]


def _listed(kernels: list[Function]) -> str:
    return ", ".join(kernel.qualified_name for kernel in kernels)


def _as_text(result: RunResult, sources: Sources) -> str:
    details = [
        *wording.facts(result),
        *map(wording.contents, result.buffers),
        *result.passed,
        *result.notes,
    ]
    lines = [wording.headline(result), *(f"  {line}" for line in details)]
    if result.output:
        lines += ["  Output:", *(f"    {line}" for line in _harmless(result.output).splitlines())]
    for problem in result.problems:
        lines.append("{path}:{line}:{column}: {severity}: {message}".format(**_problem(problem, sources)))
    return "\n".join(lines)


def _as_json(result: RunResult, sources: Sources) -> dict[str, Any]:
    launch = result.launch
    return {
        "kernel": result.kernel,
        "device": result.device or None,
        "simulated": result.simulated,
        "status": result.status,
        "time_ms": result.timing and result.timing.median,
        "timing": result.timing and asdict(result.timing),
        "compiler": result.compiler or None,
        "launch": launch
        and {
            "grid": launch.grid,
            "block": launch.block,
            "shared_bytes": launch.shared_bytes,
            "comment": result.comment,
        },
        "buffers": {
            summary.name: {
                "type": summary.type,
                "head": [_finite(value) for value in summary.head],
                **{key: _finite(getattr(summary, key)) for key in ("min", "max", "sum")},
                **{key: getattr(summary, key) for key in ("count", "nan", "unwritten", "changed")},
            }
            for summary in result.buffers
        },
        "output": result.output,
        "problems": [_problem(problem, sources) for problem in result.problems],
        "passed": result.passed,
        "notes": result.notes,
    }


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _problem(problem: Problem, sources: Sources) -> dict[str, object]:
    line, column = sources.position(problem.span)
    return {
        "path": shown(problem.span.path),
        "line": line,
        "column": column,
        "kind": problem.kind,
        "severity": problem.severity,
        "message": problem.message,
    }
