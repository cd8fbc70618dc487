"""`warplens ptx`: the PTX or SASS of a file's kernels, or of one line."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from typing import Any

from warplens.cli.common import CLEAN, FAILED, UsageError, add_common_flags, open_file, shown, warn
from warplens.compile.findings import spill_facts
from warplens.compile.jobs import Output
from warplens.compile.listing import Listing, SourceLine
from warplens.compile.plan import Plan, Planner
from warplens.compile.results import Failure, KernelCode
from warplens.compile.service import Compilers
from warplens.compile.summary import NO_SASS, count, target_line
from warplens.compile.view import kernel_view, line_excerpt
from warplens.project.checker import Checker
from warplens.worker.protocol import WorkerError
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.performance import register_spill


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--kernel", metavar="NAME", help="one kernel; NAME<ARGUMENTS> picks an instantiation")
    parser.add_argument("--line", type=int, metavar="N", help="only the instructions of this line")
    parser.add_argument("--sass", action="store_true", help="show machine code instead of PTX")
    add_common_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    project, path = open_file(arguments, arguments.file)
    analysis = Checker(project).analyse(path, sweep=False)
    line = None if arguments.line is None else SourceLine(path, arguments.line)
    output: Output = "sass" if arguments.sass else "cubin"
    with Compilers(project.settings) as compilers:
        try:
            planner = Planner(analysis, project, compilers.machine().gpu_arch)
        except WorkerError as error:
            warn(str(error))
            return FAILED
        if planner.build.problem:
            warn(planner.build.problem)
        plans = _chosen(planner, arguments, line)
        outcomes = compilers.kernels(plans, planner.file_job(), output)

    entries, status = [], CLEAN
    for plan, outcome in zip(plans, outcomes, strict=True):
        listing = None if isinstance(outcome, Failure) else outcome.sass if arguments.sass else outcome.ptx
        entry = {
            "path": shown(plan.span.path),
            "name": plan.name,
            "line": plan.line_at(plan.name_span.start).number,
        }
        errors = [message.text for message in outcome.messages if message.severity == "error"]
        reason = outcome.reason if isinstance(outcome, Failure) else errors[0] if errors else None
        reason = reason or (None if listing else NO_SASS)
        if reason:
            status = FAILED
            warn(f"{plan.name}: {reason}")
        if isinstance(outcome, KernelCode) and listing:
            entry |= _described(outcome, listing, line)
            if register_spill.RULE.name in project.rules_for(path):
                _report_spills(analysis, planner, outcome)
            if arguments.format == "text":
                print(_text(outcome, listing, line))
        entries.append(entry | {"error": reason})
    if arguments.format == "json":
        print(json.dumps({"kernels": entries}, indent=2))
    return status


def _chosen(planner: Planner, arguments: argparse.Namespace, line: SourceLine | None) -> list[Plan]:
    try:
        plans = planner.named(arguments.kernel)
    except LookupError as error:
        raise UsageError(f"{arguments.file}: {error}") from None
    if line is not None:
        own = [plan for plan in plans if plan.holds(line)]
        plans = own or [plan for plan in plans if line in plan.lines]
        if not plans:
            raise UsageError(
                f"{arguments.file}: line {line.number} is not in a kernel or in code that one uses"
            )
    return plans


def _text(code: KernelCode, listing: Listing, line: SourceLine | None) -> str:
    if line is None:
        return kernel_view(code, listing).text
    instructions = listing.made_by(line)
    size = count(len(instructions), f"{listing.language.upper()} instruction")
    head = f"// {code.name}, line {line.number}: {size}; {target_line(code)}"
    return "".join(f"{text}\n" for text in [head, *line_excerpt(code.plan, instructions, line)])


def _described(code: KernelCode, listing: Listing, line: SourceLine | None) -> dict[str, Any]:
    instructions = listing.made_by(line) if line else listing.instructions
    return {
        "name": code.name,
        "arch": code.arch,
        "compiler": code.compiler,
        "flags": code.plan.build.describe(),
        "resources": asdict(code.resources) if code.resources else None,
        "occupancy": asdict(code.occupancy) if code.occupancy else None,
        "instructions": [
            {
                "text": text.strip(),
                "lines": [{"path": shown(path), "line": number} for path, number in origins],
            }
            for text, origins, _ in instructions
        ],
    }


def _report_spills(analysis: Analysis, planner: Planner, code: KernelCode) -> None:
    if facts := spill_facts(code):
        for finding in register_spill.findings(analysis, planner.kernels[code.plan.key], facts):
            number = analysis.lines(analysis.path).position(finding.span.start)[0] + 1
            warn(f"{shown(analysis.path)}:{number}: {finding.rule}: {finding.message}")
