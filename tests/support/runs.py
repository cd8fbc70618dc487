"""Runs kernels through real workers."""

from functools import cache
from pathlib import Path

import pytest

from warplens.project.checker import Checker
from warplens.project.projects import Projects
from warplens.run import wording
from warplens.run.plan import Planner
from warplens.run.results import CannotRun, refused
from warplens.settings.settings import Layer
from warplens.worker.client import Worker
from warplens.worker.running.job import FIND_GPU, GpuQuery

SAXPY = Path(__file__).parents[2] / "examples" / "saxpy.cu"


@cache
def missing_gpu():
    with Worker("run") as worker:
        return worker.call(FIND_GPU, GpuQuery(), timeout=60).missing


def need_gpu():
    if missing_gpu():
        pytest.skip("needs a GPU and pycuda")


def need_no_gpu():
    if not missing_gpu():
        pytest.skip("needs a machine with no GPU")


def planner_for(path, gpu_arch=None, **settings):
    """The planner, and the file's kernels by name."""
    project = Projects([Layer("the test", settings, trusted=True)]).of(str(path))
    analysis = Checker(project).analyse(str(path))
    return Planner(analysis, project, gpu_arch), {kernel.name: kernel for kernel in analysis.kernels}


class Bench:
    """Runs the last kernel of a text on one device, and prints each result for the test's log."""

    def __init__(self, runner, folder, on):
        self.runner, self.path, self.on = runner, folder / "kernel.cu", on

    def plan(self, text, **settings):
        self.path.write_text(text)
        planner, kernels = planner_for(self.path, **settings)
        return planner.plan([*kernels.values()][-1])

    def run(self, text, *, sanitize=False, **settings):
        try:
            result = self.runner.run(self.plan(text, **settings), self.on, sanitize=sanitize)
        except CannotRun as reason:
            return refused("", None, reason)
        print(wording.headline(result), *(problem.message for problem in result.problems), sep="\n  ")
        return result

    def values(self, text):
        """Each buffer's first values, from a run that must pass."""
        result = self.run(text)
        assert result.status == "ok", result.problems
        return {summary.name: list(summary.head) for summary in result.buffers}

    def marked(self, problem):
        """The line on which a problem starts."""
        text = self.path.read_text()
        return text.splitlines()[text.count("\n", 0, problem.span.start)].strip()
