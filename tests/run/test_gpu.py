"""What only a GPU can show: timing, faults, and the sanitizer."""

import os
import signal
from dataclasses import replace

import pytest

from tests.support.runs import SAXPY, Bench, planner_for
from warplens.cli import main
from warplens.run.runner import Runner, Watch
from warplens.worker.protocol import WorkerCancelled
from warplens.worker.running.gpu import find_gpu
from warplens.worker.running.job import GpuQuery

# It counts, since a CPU run ends a loop that only waits, as a deadlock.
LOOP = "while (!*flag) flag[1] += 1;"
ENDLESS = f"""
// warplens: run <<<1, 1>>>(flag = zeros(2))
__global__ void k(volatile int *flag) {{
    {LOOP}
}}"""


def assert_one_problem(bench, result, status, words):
    """And that the next run works."""
    planner, kernels = planner_for(SAXPY)
    (problem,) = result.problems
    assert (result.status, words in problem.message) == (status, True), problem
    assert bench.runner.run(planner.plan(kernels["saxpy"]), bench.on).status == "ok"
    return problem


def test_the_first_run_compiles_through_pycuda_and_reruns_show_the_change(gpu):
    text = """
        // warplens: run <<<64, 256>>>(y = ones(64 * 256))
        __global__ void k(float *y) {
            float v = y[blockIdx.x * 256 + threadIdx.x];
            for (int i = 0; i < 10000; i++) v = sinf(v) + 1;
            y[blockIdx.x * 256 + threadIdx.x] = v;
        }"""
    first, second = gpu.run(text), gpu.run(text.replace("10000", "40000"))
    assert "pycuda" in first.compiler and "NVRTC" in second.compiler
    assert 0 < first.timing.low <= first.timing.median <= first.timing.high
    assert (first.previous_ms, second.previous_ms) == (None, first.timing.median)
    assert second.timing.median > 2 * first.timing.median


def test_every_launch_starts_from_the_same_state(gpu):
    result = gpu.run("""
        __device__ int next;
        // warplens: run <<<1, 1>>>(y = ones(1))
        __global__ void k(int *y) { y[atomicAdd(&next, 1) * 100000000] += 1; }""")
    assert (result.problems, result.buffers[0].head) == ((), (2,))


def test_outputs_that_differ_between_repeats_are_flagged(gpu):
    result = gpu.run("""
        // warplens: run <<<4096, 256>>>(y = zeros(1))
        __global__ void k(int *y) {
            y[0] += threadIdx.x + blockIdx.x;
        }""")
    problem = assert_one_problem(gpu, result, "unstable", "differs between repeats")
    assert gpu.marked(problem).startswith("y[0] +=")


def test_the_order_of_atomic_float_additions_is_no_failure(gpu):
    result = gpu.run("""
        // warplens: run <<<4096, 256>>>(x = random(1 << 20), sums = zeros(8))
        __global__ void k(const float *x, float *sums) {
            atomicAdd(sums + threadIdx.x % 8, 1000 * (x[blockIdx.x * 256 + threadIdx.x] - 0.5f));
        }""")
    assert_one_problem(gpu, result, "ok", "round by their order")


def test_a_compile_error_is_put_on_its_line(gpu):
    result = gpu.run("// warplens: run <<<1, 1>>>(y = zeros(1))\n__global__ void k(int *y) {\n*y = nope;\n}")
    assert gpu.marked(assert_one_problem(gpu, result, "compile-error", "nope")) == "*y = nope;"


@pytest.mark.parametrize(
    ("launch", "words"), [("1, 256", "at most 64"), ("1, 32, 1 << 20", "1048576 bytes of shared memory")]
)
def test_a_launch_error_is_put_on_the_comment(gpu, launch, words):
    result = gpu.run(f"// warplens: run <<<{launch}>>>()\n__global__ void __launch_bounds__(64) k() {{}}")
    assert "warplens: run" in gpu.marked(assert_one_problem(gpu, result, "launch-error", words))


@pytest.mark.parametrize(
    ("statement", "words"),
    [("y[1ll << 40] = 1;", "illegal memory access"), ("*(int2 *)(y + 1) = make_int2(1, 2);", "misaligned")],
)
def test_a_bad_address_is_put_on_its_line(gpu, statement, words):
    result = gpu.run(
        f"// warplens: run <<<1, 1>>>(y = zeros(4))\n__global__ void k(int *y) {{\n{statement}\n}}"
    )
    assert gpu.marked(assert_one_problem(gpu, result, "fault", words)) == statement


def test_an_endless_kernel_is_stopped(bench, tmp_path):
    with Runner(replace(bench.runner.settings, run_timeout=2)) as runner:
        hasty = Bench(runner, tmp_path, bench.on)
        problem = assert_one_problem(hasty, hasty.run(ENDLESS), "timeout", "did not finish in 2 s")
    assert ENDLESS[problem.span.start : problem.span.end] in LOOP


def test_an_endless_kernel_can_be_cancelled(bench):
    steps = []
    with pytest.raises(WorkerCancelled):
        bench.runner.run(bench.plan(ENDLESS), bench.on, watch=Watch(lambda: "Running" in steps, steps.append))
    assert bench.run(SAXPY.read_text()).status == "ok"


def test_a_dead_worker_is_replaced(bench):
    worker = bench.runner._gpu if bench.on == "gpu" else bench.runner._cpu

    def kill(step):
        if step == "Running":
            os.kill(worker._connection._process.pid, signal.SIGKILL)

    result = bench.runner.run(bench.plan(ENDLESS), bench.on, watch=Watch(progress=kill))
    print(result.problems[0].message)
    assert_one_problem(bench, result, "worker-died", "ended unexpectedly")


def test_out_of_memory(gpu):
    text = "// warplens: run <<<1, 1>>>(y = zeros(1ll << 38))\n__global__ void k(int *y) {}"
    assert_one_problem(gpu, gpu.run(text, run_memory_mb=1 << 22), "out-of-memory", "MiB are free")


@pytest.mark.parametrize(
    ("arch", "status", "words"),
    [("sm_121", "mismatch", "built for sm_121"), ("sm_35", "compile-error", "needs CUDA")],
)
def test_an_architecture_that_does_not_match(gpu, arch, status, words):
    assert_one_problem(gpu, gpu.run(SAXPY.read_text(), arch=arch), status, words)


def test_an_older_architecture_runs_through_its_ptx(gpu):
    assert gpu.run(SAXPY.read_text(), arch="sm_75").status == "ok"


def test_the_comparison_with_the_cpu_shows_the_first_difference(gpu):
    assert "agree" in gpu.runner.compare(gpu.plan(SAXPY.read_text())).passed[-1]
    # The GPU's fast sine is far off for so large an angle, and the simulation's is not.
    plan = gpu.plan("""
        // warplens: run <<<1, 3>>>(x = {0, 0, 123456789}, y = empty(3))
        __global__ void k(const float *x, float *y) {
            y[threadIdx.x] = __sinf(x[threadIdx.x]);
        }""")
    (problem,) = gpu.runner.compare(plan).problems
    assert problem.message.startswith("`y[2]` is ") and "1 of 3 elements differ" in problem.message


FAULTY = """
// warplens: run <<<1, 64>>>(x = {}(64), y = empty(64))
__global__ void k(const int *x, int *y) {{
    __shared__ int slots[64];
    slots[threadIdx.x] = threadIdx.x;
    {}
}}"""


@pytest.mark.parametrize(
    ("tool", "fill", "statement"),
    [
        ("memcheck", "ones", "y[threadIdx.x] = x[threadIdx.x + 1];"),
        ("racecheck", "ones", "y[threadIdx.x] = slots[63 - threadIdx.x];"),
        ("initcheck", "empty", "y[threadIdx.x] = x[threadIdx.x];"),
        ("synccheck", "ones", "if (threadIdx.x % 32 < 17) __syncwarp(0xffff * x[0]);"),
    ],
)
def test_each_sanitizer_tool_reports_on_the_line(gpu, tool, fill, statement):
    result = gpu.run(FAULTY.format(fill, statement), sanitize=True)
    problem = next(problem for problem in result.problems if problem.message.startswith(tool))
    places = [replace(problem, span=span) for span in (problem.span, *problem.related)]
    assert statement in map(gpu.marked, places)


def test_the_sanitizer_passes_a_sound_kernel(gpu):
    result = gpu.run(SAXPY.read_text(), sanitize=True)
    assert result.status == "ok" and "found nothing" in result.passed[0]


def test_a_program_runs_with_and_without_the_sanitizer(gpu):
    result = gpu.runner.run_program(planner_for(SAXPY)[0].program())
    assert (result.status, result.output) == ("ok", "y[0] = 7\n")
    gpu.path.write_text(SAXPY.read_text().replace("i < n", "i <= n").replace("1 << 20", "1000"))
    result = gpu.runner.run_program(planner_for(gpu.path)[0].program(), sanitize=True)
    print(*(problem.message for problem in result.problems), sep="\n")
    assert (result.status, gpu.marked(result.problems[0])) == ("sanitizer", "y[i] = a * x[i] + y[i];")


def test_a_program_is_built_for_the_gpu(gpu):
    gpu.path.write_text("""#include <cstdio>
__global__ void k() {}
int main()
{
    cudaFuncAttributes built;
    cudaFuncGetAttributes(&built, k);
    cudaDeviceProp device;
    cudaGetDeviceProperties(&device, 0);
    printf("%d", built.ptxVersion - 10 * device.major - device.minor);
}
""")
    assert gpu.runner.run_program(planner_for(gpu.path)[0].program()).output == "0"


def test_reduce_keeps_what_a_fault_on_the_gpu_needs(gpu, capsys):
    gpu.path.write_text("""
// warplens: run <<<1, 32>>>(y = zeros(32))
__global__ void k(int *y)
{
    y[threadIdx.x] = 12345;
    y[threadIdx.x + (1ll << 40)] = 1;
}""")
    assert main(["reduce", str(gpu.path), "--kernel", "k", "--keep-failure", "--on", "gpu"]) == 0
    reduced = capsys.readouterr().out
    assert "1ll << 40" in reduced and "12345" not in reduced


def test_a_run_takes_the_branches_of_the_gpu(gpu, capsys):
    gpu.path.write_text("__global__ void k(int *y) { *y = __CUDA_ARCH__; }")
    assert main(["run", "--on", "gpu", str(gpu.path)]) == 0
    assert f"): {find_gpu(GpuQuery()).arch.removeprefix('sm_')}0" in capsys.readouterr().out
