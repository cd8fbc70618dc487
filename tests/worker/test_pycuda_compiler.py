"""The toolkit through pycuda, which imports only where NVIDIA's driver is installed."""

import importlib.util
import subprocess
import sys

import pytest

from tests.support.compiling import needs_toolkit, planner_for
from warplens.compile.service import Compilers
from warplens.settings.settings import Settings


def pycuda_imports():
    command = [sys.executable, "-c", "import pycuda.driver"]
    return importlib.util.find_spec("pycuda") and not subprocess.run(command, capture_output=True).returncode


pytestmark = [
    needs_toolkit,
    pytest.mark.skipif(not pycuda_imports(), reason="needs pycuda and NVIDIA's driver"),
]

SOURCE = b"""#include "factor.cuh" // caf\xe9
template <class T> __global__ void scale(T *x) {
    int unused;
    x[threadIdx.x] *= FACTOR;
}
int main() { scale<<<1, 32>>>((float *)nullptr); }
"""


def compile_file(folder, source, output):
    planner = planner_for(folder, source, {"factor.cuh": "#define FACTOR 3\n"}, cache_size_mb=0)
    with Compilers(Settings()) as compilers:
        return planner.named("scale<float>")[0], compilers.run(planner.file_job(), planner.build, output)


@pytest.mark.parametrize("output", ["ptx", "sass"])
def test_it_gives_code_and_warnings_on_the_users_lines(tmp_path, output):
    plan, result = compile_file(tmp_path, SOURCE, output)
    assert result.compiled.compiler.endswith("through pycuda")
    assert [(m.path, m.line) for m in result.compiled.messages] == [(str(tmp_path / "a.cu"), 3)]
    code = result.code(plan)
    assert any("mul.f32" in line.text for line in code.ptx.made_by((str(tmp_path / "a.cu"), 4)))
    assert bool(code.sass and code.resources.registers) == (output == "sass")


def test_its_errors_are_read(tmp_path):
    _, result = compile_file(tmp_path, SOURCE.replace(b"FACTOR", b"factor"), "ptx")
    assert [(m.line, m.text) for m in result.compiled.errors] == [(4, 'identifier "factor" is undefined')]
