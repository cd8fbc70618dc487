"""Programs on the CPU. Most run in this process, which spares each the start of a worker."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.support.cli import warplens, write
from tests.support.rules import needs_nvcc
from tests.support.runs import need_no_gpu, planner_for
from warplens.run.runner import Runner
from warplens.settings.settings import Settings
from warplens.worker.programs.job import CpuProgram
from warplens.worker.programs.session import simulate_program

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="needs Linux and g++"
)

FAULTS, CALLS = (Path(__file__).with_name(name) for name in ("faults.cu", "runtime_calls.cu"))
NO_NVCC = {"toolkit": str(FAULTS.parent)}
both_compilers = pytest.mark.parametrize(
    "settings", [pytest.param({}, marks=needs_nvcc), NO_NVCC], ids=["nvcc", "g++"]
)


@cache
def planner(path, **settings):
    return planner_for(path, **settings)[0]


def simulated(path, *arguments, seconds=60, **settings):
    units = planner(path, **settings).program().units
    return simulate_program(CpuProgram(units, arguments, seconds, 256 << 20)).outcome


def assert_passes(outcome):
    assert [x for x in outcome.faults if x.severity != "information"] == [], outcome.output


@both_compilers
def test_the_runtime_does_as_documented(settings):
    outcome = simulated(CALLS, **settings)
    assert_passes(outcome)
    assert outcome.output == "from the host\nfrom thread 0\nfrom thread 1\n"
    assert any("simulated" in note for note in outcome.notes)
    assert outcome.compiler.startswith("g++" if settings else "nvcc")


@pytest.mark.parametrize(
    ("name", "status", "witness"),
    [
        ("overrun", "out-of-bounds", "Thread (64,0,0) writes `x[64]`, but `x` has 64 elements."),
        ("freed", "out-of-bounds", "has been freed"),
        ("host-pointer", "out-of-bounds", "points to host memory"),
        ("race", "race", "launch 1 of `shift`"),
        ("unset", "uninitialized", "`total[0]`"),
        ("unset-shared", "uninitialized", "`tile[63]`"),
        ("own-array", "out-of-bounds", "`own[4]`"),
        ("host-use", "fault", "byte 12 of the 256 bytes of device memory"),
        ("early", "race", "`fill` on faults.cu:"),
        ("streams", "race", "in another stream"),
        ("host-copy", "out-of-bounds", "only 128 bytes"),
        ("crash", "fault", "null pointer"),
        ("memory", "out-of-memory", "run-memory-mb"),
        ("lacking", "unsupported", "`cudaGraphCreate`"),
        ("exit", "exit-status", "status 3"),
        ("endless-kernel", "timeout", "run-timeout"),
        ("endless-host", "timeout", "The host code did not finish in 1 s"),
    ],
)
def test_a_fault_stops_the_run_on_its_line(name, status, witness):
    outcome = simulated(FAULTS, name, seconds=1 if status == "timeout" else 60)
    assert_on_its_line(outcome.faults[0], name, status, witness)
    assert "the end" not in outcome.output


@pytest.mark.parametrize(
    ("name", "status", "witness", "output"),
    [
        ("assert", "assert", "fails this assertion", "710 710\n"),
        ("copy", "out-of-bounds", "bytes 0 to 259 of the 256", ""),
        ("no-launch", "launch-error", "never asks for the error", ""),
    ],
)
def test_an_error_code_lets_the_program_go_on_and_fails_the_run(name, status, witness, output):
    outcome = simulated(FAULTS, name)
    assert_on_its_line(outcome.faults[0], name, status, witness)
    assert outcome.output == f"{output}the end\n"


def assert_on_its_line(fault, name, status, witness):
    assert (fault.kind, fault.severity) == (status, "error") and witness in fault.message, fault
    assert name in FAULTS.read_text().splitlines()[fault.places[0][1] - 1].rpartition("//")[2].split(), fault


@both_compilers
def test_the_other_files_are_found_in_a_folder_of_any_name(tmp_path, settings):
    folder = tmp_path / "a $(b) 'c"
    files = {
        "main.cpp": '#include "parts.h"\nint main() { return run() != 6 + bias; }\n',
        "parts.h": 'int run();\nextern int bias;\nextern "C" int three(void);\n',
        "three.c": "int three(void) { int class = 3; return class; }\n",
        "bias.cpp": "int bias = 1;\n",
        "unused.cu": "int unused() { return nope; }\n",
        "step.cu": "__device__ int step(int x) { return x + 1; }\n",
        "run.cu": '#include "parts.h"\n__device__ int step(int);\n'
        "__global__ void k(int *x) { *x = step(*x * 2); }\n"
        "int run() { int *x; cudaMallocManaged(&x, 4); *x = three(); k<<<1, 1>>>(x);\n"
        "  cudaDeviceSynchronize(); return *x; }\n",
    }
    write(folder, files)
    assert_passes(simulated(folder / "main.cpp", **settings))


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    write(tmp_path, {"a.cu": "#include <thrust/sort.h>\nint main() {}\n"})
    (fault,) = simulated(tmp_path / "a.cu", **NO_NVCC).faults
    assert fault.kind == "unavailable" and "<thrust/sort.h> needs nvcc" in fault.message
    monkeypatch.setenv("PATH", str(tmp_path))
    (fault,) = simulated(tmp_path / "a.cu", **NO_NVCC).faults
    assert fault.kind == "unavailable" and "Install g++" in fault.message


def test_a_launch_is_captured_with_its_data():
    with Runner(Settings(run_timeout=60)) as runner:
        run = runner.capture_launch(planner(FAULTS).program(arguments=["race"]), "shift")
    (buffer,) = run.launch.buffers
    assert (run.launch.block, run.launch.arguments) == ((63, 1, 1), ("x",))
    assert np.frombuffer(buffer.data, np.int32).tolist() == [*range(1, 65)]
    assert FAULTS.read_text()[run.kernel_offset :].startswith("shift(")


def test_with_no_gpu_the_command_simulates_and_hands_on_its_input(tmp_path):
    need_no_gpu()
    write(tmp_path, {"own/a.cu": FAULTS.read_text(), "own/data.txt": "d"})
    done = warplens(
        tmp_path, "run", "own/a.cu", "--program", "--format", "json", "--", "echo", "--on $x", input=b"i"
    )
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["simulated"]) == (0, "ok", True)
    assert result["output"] == "--on $x id\nthe end\n"


def test_output_comes_at_once_and_a_kill_leaves_nothing(tmp_path):
    command = [sys.executable, "-m", "warplens", "run", FAULTS, "--program", "--on", "cpu", "--", "wait"]
    # Every process of the run inherits this pipe as its input, so it breaks when the last has ended.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={**os.environ, "TMPDIR": str(tmp_path)}
    ) as cli:
        assert int(cli.stdout.readline()) and list(tmp_path.iterdir())
        cli.kill()
        with pytest.raises(BrokenPipeError):
            os.write(cli.stdin.fileno(), bytes(1 << 20))
            os.write(cli.stdin.fileno(), bytes(1 << 20))
    assert list(tmp_path.iterdir()) == []
