"""A table of C++ constructs, each built for the host with g++ and compared with every evaluator.

A case is `== name`, declarations, and after `--` a body. Each of four threads `t` runs the body, and `put(x)`
records a number. `[refused: words]` after the name marks what the CPU run has to refuse in those words.
"""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from tests.support.rules import analyse
from warplens_rules.analysis.simulation import simulate
from warplens_rules.modes.sampled.machine import SampledMachine
from warplens_rules.values.events import Access
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import number

THREADS, ROOM, UNSET = 4, 24, -12345.0
HEADERS = "array cstddef limits new tuple type_traits utility"
CASE = re.compile(r"^== (.*?)(?: \[refused: (.*)\])?\n((?s:.*?))^-- ((?s:.*?))(?=^== |\Z)", re.MULTILINE)


class Case(NamedTuple):
    name: str
    refusal: str
    declarations: str
    body: str


CASES = [
    Case(*found)
    for table in sorted((Path(__file__).parent / "constructs").glob("*.txt"))
    for found in CASE.findall(table.read_text())
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """By case: a row of numbers for each thread. One program holds all cases, each in a namespace."""
    text = "".join(f"#include <{header}>\n" for header in [*HEADERS.split(), "cstdio"])
    text += "#define D\n#define put(x) (*o++ = (x))\n"
    for index, case in enumerate(CASES):
        code = f"{case.declarations}\nvoid probe(int t, double *o) {{ {case.body} }}"
        code = re.sub(r"(?<![\w>)])::", f" ::c{index}::", code)
        text += f"namespace c{index} {{\n{code}\n}}\n"
    text += f"double all[{len(CASES)}][{THREADS}][{ROOM}];\nint main() {{\n"
    text += f"for (auto &one : all) for (auto &row : one) for (double &x : row) x = {UNSET};\n"
    for index in range(len(CASES)):
        text += f"for (int t = 0; t < {THREADS}; t++) c{index}::probe(t, all[{index}][t]);\n"
    folder = tmp_path_factory.mktemp("constructs")
    (folder / "all.cpp").write_text(text + "fwrite(all, sizeof all, 1, stdout); }")
    # nvcc's default is C++17, which decides what counts as an aggregate.
    subprocess.run(["g++", "-std=c++17", "-fconcepts", "-w", "all.cpp"], cwd=folder, check=True)
    output = subprocess.run([folder / "a.out"], capture_output=True, check=True).stdout
    return dict(zip(CASES, np.frombuffer(output).reshape(len(CASES), THREADS, ROOM), strict=True))


def on_device(case):
    analysis = analyse(f"""#define D __host__ __device__
#define put(x) (*o++ = (x))
{case.declarations}
__global__ void probe(double *o) {{ int t = threadIdx.x; o += t * {ROOM}; {case.body} }}
void start(double *o) {{ probe<<<1, {THREADS}>>>(o); }}""")
    return analysis, analysis.kernels[0]


def rows(table):
    return [[x for x in row if x != UNSET] for row in table.tolist()]


@each_case
def test_the_cpu_run_gives_the_compilers_numbers_or_refuses_by_name(case, expected):
    analysis, kernel = on_device(case)
    found = np.full((THREADS, ROOM), UNSET)
    stop = simulate(
        analysis, kernel, (), (1, 1, 1), (THREADS, 1, 1), 0, [found.reshape(-1).view(np.uint8)]
    ).stop
    if case.refusal:
        assert stop.kind == "unsupported" and case.refusal in stop.message
    else:
        assert stop is None, stop.message
        assert rows(found) == rows(expected[case])


class Recorder(SampledMachine):
    """Keeps each known value that the sampling lanes store."""

    def see(self, access):
        offsets, value, spread = access.offsets, access.value, self.lanes.threads.spread
        if (
            offsets is not None
            and value
            and value.data is not None
            and not (self.doubts or self.facts.stopped)
        ):
            lanes = spread(access.guard)
            self.stored[spread(offsets)[lanes] // 8] = spread(value.data)[lanes]


@each_case
def test_what_the_lanes_know_is_right(case, expected):
    analysis, kernel = on_device(case)
    ((launch, run),) = analysis.outcomes(kernel)
    assert run.faults == [] or case.refusal
    machine = Recorder(launch, Threads((1, 1, 1), (THREADS, 1, 1), [(0, 0, 0)]), 10**6)
    machine.stored = np.full(THREADS * ROOM, UNSET)
    machine.judge.listeners[Access].append(machine.see)
    machine.execute()
    known = machine.stored != UNSET
    assert machine.stored[known].tolist() == expected[case].reshape(-1)[known].tolist()
    assert known.any() or case.refusal


@each_case
def test_what_the_host_evaluator_knows_is_right(case, expected):
    analysis = analyse(f"""#define D
#define put(x) show<<<1, 1>>>(x)
__global__ void show(double) {{}}
{case.declarations}
int main() {{ int t = 2; {case.body} }}""")
    found = [number(launch.arguments[0]) for launch in analysis.traces[0].launches]
    right = rows(expected[case])[2]
    if not case.refusal:
        assert len(found) == len(right)
    assert found == [None if ours is None else theirs for ours, theirs in zip(found, right, strict=False)]
