"""How many kernels in a folder get PTX with no configuration.

    python -m tests.benchmarks.ptx_coverage FOLDER... [--every N] [--slices-only] [--details FILE]

It counts the kernels that are no templates or have a launch in sight, and goes the way of `warplens ptx`.
"""

import argparse
import json
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from warplens.compile.plan import Planner
from warplens.compile.results import Failure
from warplens.compile.service import Compilers, or_failure
from warplens.project.checker import Checker
from warplens.project.files import absolute, read_text, sources_under
from warplens.project.projects import Project
from warplens_rules.syntax.limits import Refusal


def outcomes(folder, every, slices_only):
    """For each kernel: its file, its name, whether it counts, how it got PTX, and why not."""
    project = Project(absolute(folder))
    checker = Checker(project)
    paths = [path for path in sorted(sources_under(project.root)) if "__global__" in (read_text(path) or "")]
    with Compilers(project.settings) as compilers:
        for path in paths[::every]:
            try:
                analysis = checker.analyse(path, sweep=False)
            except Refusal as refusal:
                print(f"{path}: {refusal}")
                continue
            planner = Planner(analysis, project)
            own = {key: kernel for key, kernel in planner.kernels.items() if kernel in analysis.kernels}
            plans = [planner.plan(key) for key in own]
            if slices_only:
                results = [or_failure(compilers.slice, plan, "ptx") for plan in plans]
            else:
                results = compilers.kernels(plans, planner.file_job(), "ptx")
            for kernel, plan, result in zip(own.values(), plans, results, strict=True):
                failed = isinstance(result, Failure)
                way = (
                    "none"
                    if failed
                    else "whole file"
                    if result.from_whole_file
                    else result.compiler.split()[0]
                )
                yield {
                    "path": path,
                    "kernel": plan.name,
                    "counts": not kernel.template or bool(analysis.launches(kernel)),
                    "guessed": plan.instance.guessed,
                    "way": way,
                    "reason": result.reason if failed else None,
                }


def summary(name, rows):
    counted = [row for row in rows if row["counts"]]
    ways = Counter(row["way"] for row in counted)
    share = 1 - ways["none"] / len(counted) if counted else 1
    of_all = sum(row["way"] != "none" for row in rows)
    return f"{name}: {share:.1%} of {len(counted)} kernels {dict(ways)}; of all {len(rows)} kernels, {of_all}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--every", type=int, default=1, help="sample every N-th file")
    parser.add_argument("--slices-only", action="store_true", help="as on a machine with no toolkit")
    parser.add_argument("--details", type=Path, help="write one line of JSON for each kernel")
    arguments = parser.parse_args()
    everything = []
    with ExitStack() as stack:
        details = stack.enter_context(arguments.details.open("w")) if arguments.details else None
        for folder in arguments.folders:
            rows = []
            for row in outcomes(folder, arguments.every, arguments.slices_only):
                rows.append(row)
                if details:
                    print(json.dumps(row), file=details, flush=True)
            print(summary(Path(folder).name, rows), flush=True)
            everything += rows
    print(summary("all", everything))


if __name__ == "__main__":
    main()
