"""Runs of kernels that use asynchronous copies, tensor maps and tensor cores."""

from pathlib import Path

import pytest

from tests.support.runs import Bench, planner_for

GEMM = Path(__file__).parents[2] / "examples" / "gemm.cu"
STEPS = ["with_wmma", "with_mma", "with_wgmma"]


@pytest.mark.parametrize("step", STEPS)
def test_each_step_of_the_example_gives_the_naive_product(bench, step):
    planner, kernels = planner_for(GEMM)
    result = bench.runner.run(planner.plan(kernels[step]), bench.on)
    assert result.status == "ok", result.problems
    assert len(result.passed) == 1


@pytest.mark.parametrize(
    ("step", "right", "wrong", "status", "line"),
    [
        ("with_mma", '"n"(STAGES - 2)', '"n"(STAGES - 1)', "race", "ldmatrix"),
        ("with_wgmma", "tile / STAGES % 2);", "0);", "barrier", "wait(&"),
        ("with_wgmma", " + sizeof(right[0])", "", "barrier", "wait(&filled"),
        ("with_wgmma", "threadIdx.x], 128)", "threadIdx.x], 160)", "deadlock", "wait(&"),
    ],
)
def test_the_simulation_stops_at_a_broken_pipeline(runner, tmp_path, step, right, wrong, status, line):
    bench = Bench(runner, tmp_path, "cpu")
    text = GEMM.read_text().replace("m = 128, n = 192", "m = 64, n = 64").replace("warplens: expect", "")
    assert text.count(right) == 1
    bench.path.write_text(text.replace(right, wrong))
    planner, kernels = planner_for(bench.path)
    result = runner.run(planner.plan(kernels[step]), "cpu")
    assert result.status == status, result.problems
    assert line in bench.marked(result.problems[0])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("tensor_map(float, x, {64, 4}, {64, 4}, 128)", "the swizzle spans only 128"),
        ("tensor_map(float, x, {64, 4}, {16})", "as many numbers"),
        ("tensor_map(float, zeros(256), {256}, {16})", "with a named buffer"),
        ("x", "give it as `tensor_map("),
    ],
)
def test_a_wrong_tensor_map_in_a_comment_is_explained(runner, tmp_path, given, words):
    result = Bench(runner, tmp_path, "cpu").run(f"""
        // warplens: run <<<1, 1>>>(x = zeros(256), map = {given})
        __global__ void k(const __grid_constant__ CUtensorMap map) {{}}""")
    assert result.status == "bad-arguments"
    assert words in result.problems[0].message
