"""The logs are what compute-sanitizer of CUDA 13.0 printed, with shorter paths."""

from pathlib import Path

import pytest

from warplens.worker.running.sanitizer import read_log


@pytest.mark.parametrize(
    ("tool", "lines", "words"),
    [
        ("memcheck", [6, 8], "Invalid __global__ write of size 4 bytes by thread (63,0,0) in block (0,0,0)"),
        ("racecheck", [2, 3], "This write of shared memory races with the read on line 3"),
        ("initcheck", [3], "Uninitialized __global__ memory read of size 4 bytes by thread (0,0,0)"),
        ("synccheck", [4], "Barrier error detected"),
    ],
)
def test_repeated_reports_become_one_fault_with_its_lines(tool, lines, words):
    (fault,) = read_log(tool, (Path(__file__).parent / "sanitizer_logs" / f"{tool}.txt").read_text())
    assert [line for path, line in fault.places if path == "/project/a.cu"] == lines
    assert fault.message.startswith(f"{tool}: {words}")
