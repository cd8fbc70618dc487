"""Plans and compiles kernels of files in a folder, through real workers and compilers."""

import pytest

from tests.support.cli import write
from warplens.compile.plan import Planner
from warplens.compile.results import Failure
from warplens.project.checker import Checker
from warplens.project.projects import Project
from warplens.settings.installation import find_toolkit, wheel_folder
from warplens.settings.settings import Layer

needs_nvrtc = pytest.mark.skipif(wheel_folder() is None, reason="NVIDIA's wheels are not installed")
needs_toolkit = pytest.mark.skipif(find_toolkit(None) is None, reason="no CUDA toolkit is installed")


def planner_for(folder, text, files=None, name="a.cu", **settings):
    write(folder, {name: text, **(files or {})})
    project = Project(str(folder), [Layer("the test", settings, trusted=True)])
    assert not project.problems
    return Planner(Checker(project).analyse(str(folder / name), sweep=False), project)


def sliced(compilers, planner, kernel=None, output="ptx"):
    """The kernel's code, from its slice alone."""
    code = compilers.slice(planner.named(kernel)[0], output)
    assert not isinstance(code, Failure), code.reason
    return code


def line_of(text, piece):
    """Counts from 1."""
    return text[: text.index(piece)].count("\n") + 1


def opcodes(lines):
    return [next(word for word in line.text.split() if word[0] not in "@/") for line in lines]
