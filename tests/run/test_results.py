import struct
import zlib

import numpy as np
import pytest

from tests.support.runs import SAXPY, need_no_gpu
from warplens.run import npy, pictures, wording


def test_saxpy(bench):
    result = bench.run(SAXPY.read_text())
    y = result.buffers[1]
    assert (result.status, result.passed) == ("ok", ("`y[10] == 21` holds.",))
    assert (y.head, y.min, y.max, y.sum) == ((1, 3, 5, 7, 9, 11, 13, 15), 1, 1999, 1_000_000)
    assert result.simulated == (result.timing is None) == (bench.on == "cpu")


def test_auto_simulates_without_a_gpu_and_says_what_is_missing(cpu):
    need_no_gpu()
    plan = cpu.plan(SAXPY.read_text())
    automatic, insisted = cpu.runner.run(plan), cpu.runner.run(plan, "gpu")
    assert (automatic.status, automatic.simulated, insisted.status) == ("ok", True, "unavailable")
    assert automatic.notes == (insisted.problems[0].message,)
    assert "pip install pycuda" in automatic.notes[0]


def test_unwritten_elements_and_nan_are_counted_apart(bench):
    result = bench.run("""
        // warplens: run <<<1, 32>>>(out = empty(1024), sums = empty(4), bytes = empty(300))
        __global__ void k(float *out, float *sums, unsigned char *bytes) {
            out[threadIdx.x] = -1;
            if (threadIdx.x < 2) sums[threadIdx.x] += 1;
            for (int i = threadIdx.x; i < 256; i += 32) bytes[i] = i;
        }""")
    out, sums, narrow = result.buffers
    assert wording.coverage(out) == "32 of 1024 written: 0 to 31"
    assert (out.min, out.max, out.sum, out.nan) == (-1, -1, -32, 0)
    assert (sums.nan, sums.unwritten, sums.head[2:]) == (2, 2, (None, None))
    assert wording.coverage(narrow) == "256 of 300 written: 0 to 255"


def test_wide_integers_are_exact(bench):
    (out,) = bench.run("""
        // warplens: run <<<1, 3>>>(out = empty(3))
        __global__ void k(unsigned long long *out) { out[threadIdx.x] = ~0ull - threadIdx.x; }""").buffers
    assert (out.max, out.sum) == (2**64 - 1, 3 * 2**64 - 6)


@pytest.mark.parametrize("index", ["threadIdx.x", "(int)threadIdx.x - 1"])
def test_a_write_just_outside_a_buffer_is_put_on_its_line(bench, index):
    result = bench.run(f"""
        // warplens: run <<<1, 32>>>(y = zeros(31))
        __global__ void k(float *y) {{
            y[{index}] += 0;
        }}""")
    (problem,) = result.problems
    assert (result.status, bench.marked(problem)) == ("out-of-bounds", f"y[{index}] += 0;")
    assert ("y[-1]" if "-" in index else "y[31]") in problem.message


def test_printf_is_shown_once(bench):
    result = bench.run(r"""
        #include <cstdio>
        // warplens: run <<<1, 2>>>(n = -3)
        __global__ void k(int n) {
            printf("%u: %5.2f %s %lld %x%%\n", threadIdx.x, n * 0.5f, "of", 1ll << 40, n);
        }""")
    assert result.output == "".join(f"{thread}: -1.50 of 1099511627776 fffffffd%\n" for thread in (0, 1))


def test_output_is_capped(bench):
    result = bench.run(r"""
        #include <cstdio>
        // warplens: run <<<8, 256>>>()
        __global__ void k() { printf("%64d\n", threadIdx.x); }""")
    assert result.output.endswith("[cut off at 64 KiB]\n") and len(result.output) < 66_000


def test_a_failed_assert_is_put_on_its_line_and_the_next_run_works(bench):
    result = bench.run("""
        #include <cassert>
        // warplens: run <<<2, 32>>>()
        __global__ void k() {
            assert(threadIdx.x + 32 * blockIdx.x != 37);
        }""")
    (problem,) = result.problems
    assert (result.status, bench.marked(problem)[:6]) == ("assert", "assert")
    assert "(5,0,0)" in problem.message
    assert bench.run(SAXPY.read_text()).status == "ok"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("__shared__ int s[32]; s[threadIdx.x] = 1; y[threadIdx.x] = s[31 - threadIdx.x];", "race"),
        ("y[0] += threadIdx.x;", "race"),
        ("y[blockIdx.x] = __shfl_xor_sync(~0u, threadIdx.x, 1);", "race"),
        ("y[threadIdx.x] = blockIdx.x;", "race"),
        ("if (threadIdx.x < 7) __syncthreads(); else y[64 * blockIdx.x] = 1;  __syncthreads();", "barrier"),
        ("int local[4] = {}; y[blockIdx.x * 32 + threadIdx.x] = local[threadIdx.x];", "out-of-bounds"),
        ("y[blockIdx.x * 32 + threadIdx.x] = mystery(1);", "unsupported"),
        ("int sum; sum += 1; y[blockIdx.x * 32 + threadIdx.x] = sum;", "uninitialized"),
        ("while (atomicCAS(y, 0, 1)) {} y[1] += 1; __threadfence(); atomicExch(y, 0);", "race"),
        ("while (atomicCAS(y, 0, 1)) {}", "deadlock"),
    ],
)
def test_a_simulation_stops_at_what_is_wrong_or_cannot_be_modelled(cpu, body, status):
    result = cpu.run(
        f"// warplens: run <<<2, 32>>>(y = zeros(128))\n__global__ void k(int *y) {{\n{body}\n}}"
    )
    assert (result.status, cpu.marked(result.problems[0]), result.buffers) == (status, body, ())
    assert ("mystery" in result.problems[0].message) == ("mystery" in body)


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("*y = 5 / *y;", "division by zero"),
        ("if (*y + tex1Dfetch<int>(0, 1)) *y = 1;", "a texture object that nothing has made"),
        ("*y = surf1Dread<int>(0, 4);", "`suld.b.1d.b32.trap`"),
        ('asm("multimem.red.add.s32 [%0], 1;" :: "l"(y));', "`multimem.red.add.s32`"),
    ],
)
def test_a_simulation_refuses_by_name(cpu, statement, name):
    result = cpu.run(
        f"// warplens: run <<<1, 1>>>(y = zeros(1))\n__global__ void k(int *y) {{ {statement} }}"
    )
    assert result.status == "unsupported" and name in result.problems[0].message


@pytest.mark.parametrize(
    ("statement", "status"),
    [
        ("y[i] = y[i] + 1;", "ok"),
        ("y[0] = 1;", "ok"),
        ("y[i % 32768] = i;", "race"),
        ("y[i] = y[i ^ 32768] + 1;", "race"),
    ],
)
def test_a_simulation_sees_races_between_distant_blocks(cpu, statement, status):
    result = cpu.run(f"""
        // warplens: run <<<256, 256>>>(y = zeros(65536))
        __global__ void k(int *y) {{ int i = blockIdx.x * 256 + threadIdx.x; {statement} }}""")
    assert result.status == status


def test_a_read_of_unwritten_shared_memory_is_a_warning_once_it_shows(cpu):
    text = """
        // warplens: run <<<1, 32>>>(y = zeros(32))
        __global__ void k(float *y) {
            __shared__ float slots[32];
            if (threadIdx.x < 30) slots[threadIdx.x] = 1;
            __syncthreads();
            float v = slots[threadIdx.x];
            if (threadIdx.x < KEPT) y[threadIdx.x] = v;
        }"""
    dropped, kept = (cpu.run(text.replace("KEPT", count)) for count in ("30", "32"))
    assert (dropped.status, kept.status, kept.buffers[0].nan) == ("ok", "uninitialized", 2)
    assert "reads `slots[30]` before" in kept.problems[0].message


def test_device_variables_last_through_a_large_launch(bench):
    values = bench.values("""
        __device__ int tickets = 5;
        // warplens: run <<<200, 256>>>(most = zeros(1))
        __global__ void k(int *most) { atomicMax(most, atomicAdd(&tickets, 1)); }""")
    assert values["most"] == [200 * 256 + 4]


def test_buffers_are_saved_in_their_shape(cpu, tmp_path):
    plan = cpu.plan("""
        // warplens: run <<<1, dim3(4, 3)>>>(w = 4, out = empty(12))
        __global__ void k(int w, short *out) { out[threadIdx.y * w + threadIdx.x] = threadIdx.y; }""")
    (file,) = npy.save(cpu.runner.run(plan.fetching_all(), "cpu"), tmp_path)
    saved = np.load(file)
    assert (file.name, saved.dtype, saved.tolist()) == ("k.out.npy", np.int16, [[0] * 4, [1] * 4, [2] * 4])


def test_pictures_show_values_gaps_and_nan(cpu):
    text = """
        // warplens: run <<<1, dim3(4, ROWS)>>>(w = 5, out = empty(5 * ROWS))
        __global__ void k(int w, float *out) {
            out[threadIdx.y * w + threadIdx.x] = threadIdx.x == 3 ? NAN : threadIdx.x * 1.0f;
        }"""
    plot, heat = (cpu.run(text.replace("ROWS", rows)).buffers[0].picture for rows in "12")
    assert (pictures.characters(plot), pictures.characters(heat)) == ("▁▅█!?", "·▒█!?\n·▒█!?")
    image = pictures.png(heat)
    width, height = struct.unpack(">II", image[16:24])
    rows = np.frombuffer(zlib.decompress(image[41:-16]), np.uint8).reshape(height, 1 + 3 * width)
    assert (width * 2, rows[0, -3:].tolist()) == (height * 5, [150, 150, 150])


BY_TARGET = """
// warplens: run <<<1, 1>>>(y = zeros(1))
__global__ void k(int *y) {
#if __CUDA_ARCH__ >= 900
    *y = __CUDA_ARCH__;
#else
    *y = 111;
#endif
}"""


@pytest.mark.parametrize(("settings", "value"), [({}, 900), ({"arch": "sm_80"}, 111)])
def test_a_plan_takes_the_branches_of_the_gpu_at_hand(cpu, settings, value):
    plan = cpu.plan(BY_TARGET, gpu_arch="sm_90", **settings)
    assert f"*y = {value};" in plan.slice.source
    assert cpu.runner.run(plan, "cpu").buffers[0].head == (value,)


def test_a_kernel_that_the_gpu_at_hand_lacks_is_refused(cpu):
    text = "#if __CUDA_ARCH__ < 900\n__global__ void k(int *y) { *y = 1; }\n#endif"
    assert cpu.run(text, gpu_arch="sm_90").status == "mismatch"
