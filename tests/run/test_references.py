"""Formulas in inputs and expectations, and host functions to compare with."""

import shutil
import sys

import pytest

needs_compiler = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="needs Linux and g++"
)


def outcomes(cpu, kernel, holding, failing=()):
    """All in one run. `failing` maps conditions to words of their messages."""
    result = cpu.run(
        kernel.replace("EXPECT\n", "".join(f"// warplens: expect {x}\n" for x in (*holding, *failing)))
    )
    assert result.passed == tuple(f"`{each}` holds." for each in holding)
    for problem, words in zip(result.problems, dict(failing).values(), strict=True):
        assert words in problem.message
    return result


def test_inputs_take_a_range_a_value_and_arithmetic(cpu):
    kernel = """
// warplens: run <<<1, 1>>>(n = 200, twice = 2 * k, a = random(n, -3, 5), k = random(n, -2, 2),
//     h = full(3, 0.5), s = iota(4, 10, -2), m = iota(6) % 4 / 2.0,
//     o = sorted(random(n)), r = random(n) - random(n))
EXPECT
__global__ void none(int n, float *twice, float *a, int *k, float *h, int *s, double *m, int *o, float *r) {}
"""
    holding = [
        "a >= -3 && a < 5 && min(a) < -2 && max(a) > 4",
        "min(k) == -2 && max(k) == 1 && twice == 2 * k",
        "h == {0.5, 0.5, 0.5} && h == full(3, 0.5)",
        "s == {10, 8, 6, 4} && m == {0, 0.5, 1, 1.5, 0, 0.5}",
        "o[1:] >= o[:-1] && max(o) > 1 && max(r) > 0",
    ]
    result = outcomes(cpu, kernel, holding)
    assert "m = ((iota(6) % 4) / 2.0)" in result.comment


@pytest.mark.parametrize(
    ("value", "status", "words"),
    [
        ("iota(4) + iota(5)", "bad-arguments", "of 4 and of 5 elements"),
        ("empty(4) + 1", "bad-arguments", "no values"),
        ("random(4, 2, 1)", "bad-arguments", "from 2 to below 1"),
        ("random(4) % 2", "bad-arguments", "takes integers"),
        ("full(1 << 40, 1)", "out-of-memory", "run-memory-mb"),
    ],
)
def test_a_wrong_input_is_named(cpu, value, status, words):
    result = cpu.run(f"// warplens: run <<<1, 1>>>(x = {value})\n__global__ void k(float *x) {{}}")
    assert result.status == status and words in result.problems[0].message


PRODUCT = """
#include <algorithm>
#include <cstdio>
#include <vector>
namespace sizes { constexpr int LAST = 5; }
void gold(const float *left, const float *right, double *out, int m, int k, int n) {
    for (int i = 0; i < m * n; ++i) {
        out[i] = 0;
        for (int at = 0; at < k; ++at) out[i] += left[i / n * k + at] * right[at * n + i % n];
    }
}
float grown(float x) { return expf(x); }
float median(const float *x, int n) {
    std::vector<float> all(x, x + n);
    std::sort(all.begin(), all.end());
    return all[n / 2];
}
int opens() { return fopen("PATH", "w") != nullptr; }
// warplens: run <<<m, n>>>(a = random(m * k, -1, 1), b = random(k * n), c = empty(m * n), m = 2, k = 50,
//     n = 3, e = iota(m * n, 5, -1))
EXPECT
__global__ void product(const float *a, const float *b, float *c, int m, int k, int n, float *e) {
    int i = blockIdx.x * n + threadIdx.x;
    c[i] = 0;
    for (int at = 0; at < k; ++at) c[i] += a[blockIdx.x * k + at] * b[at * n + threadIdx.x];
    e[i] = expf(e[i]);
}
"""


def test_math_and_slices(cpu):
    holding = [
        "c == matmul(a, b, m) && c == matmul(a, b, m, n, k)",
        "transpose(c, m) == matmul(transpose(b, k), transpose(a, m), n)",
        "e == exp(before(e)) && log(e[0]) == 5 && e[0] == pow(expf(1), 5)",
        "sorted(e) == reversed(e) && e[::-1] == sorted(e)",
        "cumsum(before(e))[1:6:2] == {9, 14, 15} && mean(before(e)) == 2.5",
        "c[0] == dot(a[:k], b[0::n])",
        "max(before(e) - 3, 0) == {2, 1, 0, 0, 0, 0} && (e > 3 ? 1 : 0) == {1, 1, 1, 1, 0, 0}",
        "e[sizes::LAST] == 1 && e[m > 1 ? 5 : 0] == 1",
    ]
    failing = {
        "c == matmul(a, b, m) + 0.001": "`c[0]` is",
        "e[2:][1:] > 2": "`e[5]` is 1.0",
        "c == matmul(a, b)": "write `matmul(a, b, rows)`",
        "c[:7] == 0": "does not fit the 6 elements",
        "c[3:3] == 0": "is empty",
    }
    outcomes(cpu, PRODUCT, holding, failing)


@needs_compiler
def test_a_host_function_is_compared_with_and_can_only_compute(cpu):
    file = cpu.path.with_name("made")
    holding = [
        "c == gold.out",
        "c == gold(a, b, c, m, k, n)",
        "e == grown(e)",
        "median(e, 6) == 3",
        "opens() == 0",
    ]
    failing = {
        "c == gold(a, 2 * b, c, m, k, n)": "`c[0]` is",
        "c == gold(a, b, c, m, k, n + 1)": "(kernel.cu:9). It goes",
    }
    outcomes(cpu, PRODUCT.replace("PATH", str(file)), holding, failing)
    assert not file.exists()
