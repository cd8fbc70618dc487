"""`warplens run`."""

from __future__ import annotations

import argparse
import json
import math
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from warplens.cli.common import CLEAN, FAILED, UsageError, add_common_flags, open_file, shown, warn
from warplens.project.checker import Checker
from warplens.run import npy, wording
from warplens.run.plan import Planner
from warplens.run.results import CannotRun, Problem, RunResult, refused
from warplens.run.runner import Runner
from warplens.run.sources import Sources, lines_of
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model.ir import Function
from warplens_rules.model.run_comments import comment_errors, kernel_comments


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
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
    instead.add_argument("--program", action="store_true", help="build the file with nvcc and run its main")
    add_common_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.compare and arguments.sanitize:
        warn("--sanitize has no effect with --compare; run it on its own")
    project, path = open_file(arguments, arguments.file)
    analysis = Checker(project).analyse(path)
    with Runner(project.settings) as runner:
        on = "gpu" if arguments.compare else project.settings.run_on
        planner = Planner(analysis, project, runner.gpu_arch(analysis.program, on))
        if planner.build.problem:
            warn(planner.build.problem)
        if arguments.program:
            try:
                result = runner.run_program(planner.program(), sanitize=arguments.sanitize)
            except CannotRun as reason:
                raise UsageError(f"{shown(path)}: {reason}") from None
        else:
            result = _run_kernel(arguments, analysis, planner, runner)
    try:
        saved = list(npy.save(result, Path(arguments.save))) if arguments.save else []
    except OSError as error:
        raise UsageError(f"can't write to {arguments.save}: {error.strerror}") from None
    if arguments.format == "json":
        print(json.dumps(_as_json(result, planner.sources), indent=2, allow_nan=False))
    else:
        print(_as_text(result, planner.sources), *(f"Saved {file}" for file in saved), sep="\n")
    return CLEAN if result.status == "ok" else FAILED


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
        # What a kernel prints must not steer the terminal.
        printed = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", result.output.replace("\r\n", "\n"))
        lines += ["  Output:", *(f"    {line}" for line in printed.splitlines())]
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
