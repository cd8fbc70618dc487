"""`warplens reduce`: one kernel as a file that stands alone, shrunk while an error or a failure stays."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import replace
from typing import Literal

from warplens.cli.common import CLEAN, FAILED, UsageError, add_common_flags, open_file, warn
from warplens.compile.flags import compiler_flags
from warplens.compile.plan import Plan, Planner, keyed
from warplens.compile.reproducer import launch_to_reproduce, reproducer
from warplens.compile.service import Compilers
from warplens.project.checker import Checker
from warplens.project.projects import Project
from warplens.worker.compiling.slices import job_for
from warplens.worker.protocol import WorkerError
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model.ir import Function
from warplens_rules.slicing.shrink import shrink
from warplens_rules.slicing.slice import slice_kernel


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument(
        "--kernel", metavar="NAME", required=True, help="NAME<ARGUMENTS> picks an instantiation"
    )
    keep = parser.add_mutually_exclusive_group()
    keep.add_argument(
        "--keep-error", metavar="TEXT", help="remove statements while the compiler still says this"
    )
    keep.add_argument(
        "--keep-failure", action="store_true", help="remove statements while the run fails alike"
    )
    parser.add_argument(
        "--on", dest="run_on", choices=("auto", "gpu", "cpu"), help="where --keep-failure runs"
    )
    add_common_flags(parser)


class _NothingToKeep(Exception):
    pass


def run(arguments: argparse.Namespace) -> int:
    project, path = open_file(arguments, arguments.file)
    checker = Checker(project)
    analysis = checker.analyse(path, sweep=False)
    planner = Planner(analysis, project)
    if planner.build.problem:
        warn(planner.build.problem)
    try:
        plan = planner.named(arguments.kernel)[0]
    except LookupError as error:
        raise UsageError(f"{arguments.file}: {error}") from None
    reduction = _Reduction(project, checker, path, plan)
    # Before shrinking, which changes the sizes that would be chosen for the buffers.
    launch = launch_to_reproduce(analysis, planner.kernels[plan.key], plan.instance.arguments)
    try:
        with ExitStack() as workers:
            if arguments.keep_error is not None:
                reduction.keep_error(workers.enter_context(Compilers(project.settings)), arguments.keep_error)
            elif arguments.keep_failure:
                reduction.keep_failure(workers)
    except (_NothingToKeep, WorkerError) as error:
        warn(str(error))
        return FAILED
    source = reproducer(*reduction.current(), launch, plan.build.arch, host_code=reduction.host_code)
    if arguments.format == "json":
        print(json.dumps({"kernel": plan.name, "source": source}))
    else:
        print(source, end="")
    return CLEAN


class _Reduction:
    """Works on overlays: the user's files are never written."""

    def __init__(self, project: Project, checker: Checker, path: str, plan: Plan) -> None:
        self._project = project
        self._checker = checker
        self._path = path
        self._plan = plan
        self.host_code = False

    def current(self) -> tuple[Analysis, Function]:
        analysis = self._checker.analyse(self._path, sweep=False)
        return analysis, Planner(analysis, self._project).kernels[self._plan.key]

    def keep_error(self, compilers: Compilers, text: str) -> None:
        machine, flags = compilers.machine(), compiler_flags(self._project, self._plan.build)

        def said(compiler: Literal["nvrtc", "toolkit"]) -> set[str]:
            analysis, kernel = self.current()
            piece = slice_kernel(
                analysis.program, kernel, self._plan.instance.arguments, host_code=self.host_code
            )
            job = replace(job_for(piece, analysis.program, replace(flags, cache_bytes=0)), compiler=compiler)
            messages = compilers.run(
                job, replace(self._plan.build, arch_source="setting"), "cubin"
            ).compiled.messages
            return {f"{message.severity}: {message.text}" for message in messages}

        # NVRTC is the quickest, but only nvcc knows host code.
        ways: list[tuple[Literal["nvrtc", "toolkit"], bool]] = [("nvrtc", False)] if machine.nvrtc else []
        ways += [("toolkit", False), ("toolkit", True)] if machine.toolkit or not ways else []
        first: set[str] = set()
        for compiler, self.host_code in ways:
            first = said(compiler)
            if any(text in message for message in first):
                break
        else:
            others = "".join(f"\n  {message}" for message in sorted(first)[:5])
            raise _NothingToKeep(
                f"the compiler does not say {text!r} of `{self._plan.name}`"
                + (others and f"; it says:{others}")
            )

        def stays() -> bool:
            now = said(compiler)
            is_new = (message.startswith("error") and text not in message for message in now - first)
            return any(text in message for message in now) and not any(is_new)

        self._shrink(stays)

    def keep_failure(self, workers: ExitStack) -> None:
        from warplens.run.failure import failure_signature
        from warplens.run.runner import Runner

        runner = workers.enter_context(Runner(self._project.settings))
        compilers = workers.enter_context(Compilers(self._project.settings))

        def failure() -> Hashable:
            return failure_signature(*self.current(), self._project, runner)

        def compiles() -> bool:
            """The CPU run takes code that has lost a declaration, which the reproducer must not."""
            plan = Planner(self.current()[0], self._project).plan(
                self._plan.key, self._plan.instance.arguments
            )
            job = replace(plan.job, flags=replace(plan.job.flags, cache_bytes=0))
            return not compilers.run(job, plan.build, "ptx").compiled.errors

        first = failure()
        if first is None:
            raise _NothingToKeep(
                f"the run of `{self._plan.name}` does not fail; `warplens run` shows how it goes"
            )
        checked = bool(compilers.machine().nvrtc) and compiles()
        self._shrink(lambda: (not checked or compiles()) and failure() == first)

    def _shrink(self, stays: Callable[[], bool]) -> None:
        def holds(texts: dict[str, str]) -> bool:
            self._project.reader.overlays = texts
            analysis = self._checker.analyse(self._path, sweep=False)
            return self._plan.key in keyed(analysis.program.kernels) and stays()

        analysis, kernel = self.current()
        piece = slice_kernel(
            analysis.program, kernel, self._plan.instance.arguments, host_code=self.host_code
        )
        self._project.reader.overlays = shrink(analysis.program, piece, holds)
