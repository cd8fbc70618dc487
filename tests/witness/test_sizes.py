"""Faults that only some sizes show, and what each is worth."""

import pytest

from tests.witness.support import alarms, assert_alarm, assert_assumes, findings, launched

CLEAR = """#include <cassert>
__global__ void k(float *y, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x; %s }
void run(int n) {
    float *y;
    cudaMalloc(&y, n * sizeof(float));
    k<<<%s>>>(y, n);
}
"""
GUARDED, ROUNDED = "if (i < n) y[i] = 0;", "(n + 255) / 256, 256"
MAIN = "int main(int, char **argv) { run(atoi(argv[1])); }"
TORCH = """#include <torch/extension.h>
__global__ void k(float *y, int n) { extern __shared__ float s[]; if (threadIdx.x < n) y[threadIdx.x] = 0; }
void run(torch::Tensor y) {
    const int n = y.size(0);
    %s
    k<<<%s>>>(y.data_ptr<float>(), n);
}
"""


def sized(body, shape="4, 64", names="n"):
    return launched(body, shape, *("".join(f", {int_}{x}" for x in names.split()) for int_ in ("int ", "")))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAR % (GUARDED, "(n + 255) / 256, 128"), ("warning grid-coverage", "`n = 129`", "index 128")),
        (CLEAR % (GUARDED, "min((n + 255) / 256, 65535), 256"), ("grid-coverage", "`n = 16776961`")),
        (CLEAR % (GUARDED, "4, 256") + MAIN, ("warning grid-coverage", "= 1025`")),
        (CLEAR % (GUARDED, "(n + 127) / 128, n"), ("warning launch-config", "`n = 1025`")),
        (CLEAR % (GUARDED, "1, n") + MAIN, ("warning launch-config", "= 1025`")),
        (CLEAR % ("if (i == 0) y[0] = y[1];", ROUNDED) + MAIN, ("warning out-of-bounds", "= 1`")),
        (CLEAR % ("if (i < n) y[i] = 0; if (i == 0 && n % 7 == 3) y[n] = 1;", ROUNDED), ("`n = 3`",)),
        (sized("__shared__ float s[64]; s[n == 5 ? t + 1 : t] = 0;"), ("out-of-bounds", "`n = 5`")),
        (
            sized("__shared__ float s[64]; s[t] = x[t]; if (n) __syncthreads(); y[i] = s[63 - t];"),
            ("`n = 0`",),
        ),
        (
            sized("__shared__ float s[64]; s[t] = x[t]; if (n % 9 != 4) __syncthreads(); y[i] = s[63 - t];"),
            ("warning data-race", "`n = 4`"),
        ),
        (
            sized(
                "__shared__ float s[64]; if (i < n) s[t] = x[i]; __syncthreads();"
                "if (!t) y[blockIdx.x] = s[63];",
                "(n + 63) / 64, 64",
            ),
            ("warning uninitialized-read", "`n = 1`"),
        ),
        (
            "__global__ void k(float *y, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x;"
            "if (i < n) { y[i] = 0; __syncthreads(); } }",
            ("warning divergent-barrier", "`n = 1`"),
        ),
        (
            TORCH % ('TORCH_CHECK(n > 0 && n <= 16384, "n");', "1, 256, n * sizeof(float)"),
            ("warning shared-size", "= 12289`"),
        ),
    ],
)
def test_ordinary_sizes_and_the_code_s_own_evidence_make_a_bug(text, words):
    assert_alarm(text, *words)


def test_rows_and_columns_differ():
    text = """
    __global__ void k(float *y, size_t rows, size_t columns) {
        size_t r = blockIdx.x, c = threadIdx.x + blockIdx.y * blockDim.x;
        if (r < rows && c < columns) y[c * %s + r] = 0;
    }
    void run(size_t rows, size_t columns) {
        float *y;
        cudaMalloc(&y, rows * columns * sizeof(float));
        k<<<dim3(rows, (columns + 63) / 64), 64>>>(y, rows, columns);
    }"""
    assert alarms(text % "rows") == []
    assert alarms(text % "columns")


@pytest.mark.parametrize(
    ("text", "words", "written"),
    [
        (CLEAR % (GUARDED, "4, 256"), "needs `n <= 1024`", "assert(n <= 1024);"),
        (CLEAR % (GUARDED, "1, n"), "`n = 1025`", "assert(n <= 1024);"),
        (CLEAR % ("y[blockIdx.y] = 0;", "dim3(1, n), 1"), "`n = 65536`", "assert(n <= 65535);"),
        (CLEAR % ("if (i == 0) y[0] = y[2] = 1;", ROUNDED), "needs `n >= 3`", "// warplens: assume n >= 3"),
        (CLEAR % (GUARDED, ROUNDED + ", n * 4"), "`n = 12289`", "assert((n * 4) <= 49152);"),
        (
            sized("__shared__ float s[40]; if (t < n) s[t] = 0;"),
            "needs `n <= 40`",
            "// warplens: assume n <= 40",
        ),
        (
            sized("for (int j = 0; j < window; j++) y[(size_t)i * step + j] += 1;", names="window step"),
            "With `window = 2` and `step = 1`",
            "// warplens: assume window <= step",
        ),
        (
            sized("y[(int)blockIdx.x * columns] = 0;", "rows, 1", "rows columns"),
            "under 2^31",
            "* columns <= 2147483647",
        ),
        (TORCH % ("", "(n + 255) / 256, 256"), "`y.size(0) = 0`", "TORCH_CHECK(((n + 255) / 256) > 0, "),
    ],
)
def test_extreme_sizes_and_relations_are_assumptions_that_can_be_written_down(text, words, written):
    assert_assumes(text, words, written)


@pytest.mark.parametrize(
    "text",
    [
        CLEAR % (GUARDED, ROUNDED) + MAIN,
        CLEAR % ("for (; i < n; i += gridDim.x * blockDim.x) y[i] = 0;", "min((n + 255) / 256, 1024), 256"),
        CLEAR
        % (
            "i += blockIdx.x * 256; if (i < n) y[i] = 0; if (i + 256 < n) y[i + 256] = 0;",
            "(n + 511) / 512, 256",
        ),
        TORCH % ("if (n == 0) return;", "(n + 255) / 256, 256"),
        TORCH % ('TORCH_CHECK(n > 0 && n <= 8192, "n");', "1, 256, n * sizeof(float)"),
        sized("if (i < n) y[i] = 0;", "blocks, 64", "n blocks"),
        sized("if (t < width) y[(size_t)blockIdx.x * pitch + t] += 1;", names="width pitch"),
        sized("if (i < n) y[i] = y[(size_t)i + offset];", "(n + 63) / 64, 64", "n offset"),
    ],
)
def test_absurd_inputs_and_sound_code_give_nothing(text):
    assert [each.message for each in findings(text)] == []


def test_a_buffer_of_fixed_length_bounds_the_size_unless_the_others_grow():
    text = """
    __global__ void k(float *y, float *sums) { if (threadIdx.x == 0) sums[blockIdx.x] = 0; }
    void run(int n) {
        float *y, *sums;
        cudaMalloc(&y, %s * sizeof(float));
        cudaMalloc(&sums, 2 * sizeof(float));
        k<<<(n + 255) / 256, 256>>>(y, sums);
    }"""
    assert_alarm(text % "n", "warning out-of-bounds", "`n = 513`")
    assert_assumes(text % "512", "needs `n <= 512`", "assert(n <= 512);")
