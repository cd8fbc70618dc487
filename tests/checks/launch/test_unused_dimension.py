import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched

ROW = "int y = blockIdx.y * blockDim.y + threadIdx.y, height = n / 32; if (y < height) out[y * 32 + i] = 1;"


@pytest.mark.parametrize(
    ("body", "shape", "words"),
    [
        ("out[i] = 1;", "1, dim3(32, 32)", "never reads `threadIdx.y`"),
        ("out[i] += in[i];", "dim3(2, 4), 128", "never reads `blockIdx.y`"),
        ("out[i + 32 * threadIdx.y] = 1;", "1, dim3(32, 8, 4)", "never reads `threadIdx.z`"),
        (ROW, "1, 32", "`threadIdx.y` is always 0"),
    ],
)
def test_the_launch_and_the_kernel_disagree(body, shape, words):
    assert_only("unused-dimension", words, launched(body, shape, n=1024))


def test_blocks_repeat_the_work_of_a_kernel_that_reads_only_its_thread():
    text = """
        __global__ void k(float *out) { out[threadIdx.x] += 1; }
        void run(float *out) { k<<<8, 128>>>(out); }"""
    assert_only("unused-dimension", "never reads `blockIdx.x`", text)


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("out[threadIdx.y * 32 + t] = 1;", "1, dim3(32, 32)"),
        ("out[row() * 32 + t] = 1;", "1, dim3(32, 32)"),
        ("out[cooperative_groups::this_thread_block().thread_rank()] = 1;", "1, dim3(32, 32)"),
        ("dim3 me = threadIdx; out[me.y * 32 + me.x] = 1;", "1, dim3(32, 32)"),
        ("out[threadIdx.y * blockDim.x + t] = 1;", "1, 1024"),
        ("out[(blockIdx.y * gridDim.x) * blockDim.x + i] = 1;", "4, 256"),
        ("for (int y = threadIdx.y; y < n / 32; y += blockDim.y) out[y * 32 + t] = 1;", "1, 32"),
        (ROW, "dim3(1, 32), 32"),
        ('printf("%d", t);', "1, dim3(32, 32)"),
    ],
)
def test_dimensions_that_are_read_or_not_needed_are_quiet(body, shape):
    assert_no_bugs(launched(body, shape, "__device__ int row() { return threadIdx.y; }", 1024))


TICKET = """
    __global__ void k(int *next, float *out) {
        __shared__ int tile, count;
        %s
        __syncthreads();
        out[tile * blockDim.x + threadIdx.x] = 1;
    }
    void run(int *next, float *out) { k<<<8, 128>>>(next, out); }"""


@pytest.mark.parametrize("leader", ["threadIdx.x == 0", "0 == threadIdx.x", "!threadIdx.x"])
def test_a_block_may_draw_its_number_from_a_counter(leader):
    assert_no_bugs(TICKET % f"if ({leader}) tile = atomicAdd(next, 1);", "partial")


def test_room_for_results_is_not_a_block_number():
    body = "if (threadIdx.x == 0) { count = next[1]; tile = atomicAdd(next, count); }"
    assert_only("unused-dimension", "never reads `blockIdx.x`", TICKET % body)
