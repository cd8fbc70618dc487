"""A run with no comment has the data that the host code wrote, and owns up to what it made up."""

import json

import numpy as np
import pytest

from warplens.cli import main
from warplens.worker.running.elements import decode, filled

COPY = """#include <algorithm>
#include <numeric>
#include <vector>
__global__ void copy(int n, const T *in, T *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i];
}
void ramp(T *v, int n) { for (int i = 0; i < n; i++) v[i] = 3 * i; }
int main(int argc, char **argv) {
    const int n = COUNT;
    T *in, *out;
    cudaMalloc(&in, n * sizeof(T));
    cudaMalloc(&out, n * sizeof(T));
    FILL
    copy<<<(n + 255) / 256, 256>>>(n, in, out);
}
"""
UP = "cudaMemcpy(in, &h[0], n * sizeof(T), cudaMemcpyHostToDevice);"
HEAP = "T *h = (T *)malloc(n * sizeof(T));"
EACH = "for (int i = 0; i < n; i++)"


def planned(cpu, type_, count, fill):
    text = f"typedef {type_} T;\n" + COPY.replace("COUNT", str(count)).replace("FILL", fill)
    plan = cpu.plan(text)
    buffer = plan.launch.buffers[0]
    return plan, decode(buffer.layout, filled(buffer, 0)).ravel()


@pytest.mark.parametrize(
    ("type_", "count", "fill", "expected"),
    [
        ("int", 5, f"T h[n] = {{4, -2, 7}}; {UP}", lambda i: [4, -2, 7, 0, 0]),
        ("double", 3, f"static const T h[] = {{0.1, 2, 1e300}}; {UP}", lambda i: [0.1, 2, 1e300]),
        ("float", 1 << 18, f"{HEAP} {EACH} h[i] = 2.5f; {UP}", lambda i: i * 0 + 2.5),
        (
            "int",
            100_000,
            f"{HEAP} {EACH} {{ int r = i % 7; h[n - 1 - i] = r * r; }} {UP}",
            lambda i: (i[::-1] % 7) ** 2,
        ),
        (
            "int",
            600,
            f"T h[n]; h[0] = 1; for (int i = 1; i < n; i++) h[i] = h[i - 1] + 2; {UP}",
            lambda i: 2 * i + 1,
        ),
        ("int", 600, f"T h[n], sum = 0; {EACH} {{ h[i] = sum; sum += i; }} {UP}", lambda i: i.cumsum() - i),
        ("int", 600, f"T h[n]; {EACH} h[i] = i % 3 ? 5 : i; {UP}", lambda i: np.where(i % 3, 5, i)),
        (
            "float",
            6400,
            f"{HEAP} for (int y = 0; y < 80; y++) for (int x = 0; x < 80; x++) h[x * 80 + y] = x ^ y; {UP}",
            lambda i: i // 80 ^ i % 80,
        ),
        (
            "long long",
            5000,
            f"T *h = new T[n]; ramp(h, n); h[9] = -1; {UP}",
            lambda i: np.where(i == 9, -1, 3 * i),
        ),
        ("int", 5000, f"{HEAP} T g[n]; ramp(g, n); {EACH} h[i] = g[i] + 1; {UP}", lambda i: 3 * i + 1),
        ("float", 999, f"std::vector<T> h(n, 0.5f); {UP}", lambda i: i * 0 + 0.5),
        ("int", 999, f"std::vector<T> h(n); std::iota(h.begin(), h.end(), 4); {UP}", lambda i: i + 4),
        ("int", 300, f"std::vector<T> h; {EACH} h.push_back(-i); {UP}", lambda i: -i),
        ("int", 300, f"std::vector<T> h(n); for (auto &x : h) x = 6; {UP}", lambda i: i * 0 + 6),
        ("int", 4, f"std::vector<T> h = {{3, 1}}; h.resize(n, 9); {UP}", lambda i: [3, 1, 9, 9]),
        ("short", 99, f"T h[n]; std::fill(h, h + n, 8); memset(h, 0, 4); {UP}", lambda i: (i > 1) * 8),
        ("int", 999, "cudaMemset(in, 0xff, n * sizeof(T));", lambda i: i * 0 - 1),
        ("float", 999, f"cudaMallocManaged(&in, n * sizeof(T)); {EACH} in[i] = i / 4.0f;", lambda i: i / 4),
    ],
)
def test_what_the_host_wrote_is_what_the_kernel_gets(cpu, type_, count, fill, expected):
    plan, values = planned(cpu, type_, count, fill)
    assert "chosen" not in plan.origin
    assert np.array_equal(values, expected(np.arange(count)))


@pytest.mark.parametrize(
    "fill",
    [
        f"{HEAP} {EACH} h[i] = rand(); {UP}",
        f"{HEAP} {EACH} h[i] = 1; load(h); {UP}",
        f"{HEAP} {EACH} h[i] = 1; fread(h, 4, 9, stdin); {UP}",
        f"{HEAP} for (int i = 0; i < n / 2; i++) h[i] = 1; {UP}",
        f"{HEAP} {EACH} h[i] = 1; if (argc > 1) h[7] = 2; {UP}",
        f"{HEAP} {EACH} h[i] = 1; if (argc > 1) {EACH} h[i] = 2; {UP}",
        f"{HEAP} {EACH} h[i] = 1; h[rand() % n] = 2; {UP}",
        f"{HEAP} h[0] = 1; for (int i = 1; i < n; i++) h[i] = h[i - 1] + 2; {UP}",
        f"{HEAP} T sum = 0; {EACH} {{ h[i] = sum; sum += i; }} {UP}",
        f"{HEAP} {EACH} h[i] = 1; {UP} other<<<1, 1>>>(in);",
    ],
)
def test_what_is_not_plain_is_said_to_be_made_up(cpu, fill):
    plan, _ = planned(cpu, "int", 10_000, fill)
    assert plan.origin.endswith("with `in` chosen by Warplens")


SPMV = """
__constant__ float gain[2];
__global__ void spmv(const int *starts, const int *columns, const float *x, float *y, float bias) {
    float sum = 0;
    for (int j = starts[threadIdx.x]; j < starts[threadIdx.x + 1]; j++) sum += x[columns[j]];
    y[threadIdx.x] = gain[1] * sum;
}
int main() {
    int hs[] = {0, 2, 3, 5}, hc[] = {0, 2, 1, 1, 2}, *s, *c;
    float hx[] = {1, 10, 100}, hg[] = {0, 2}, *x, *y;
    UNSEEN
    cudaMemcpyToSymbol(gain, hg, sizeof hg);
    cudaMalloc(&s, sizeof hs); cudaMemcpy(s, hs, sizeof hs, cudaMemcpyHostToDevice);
    cudaMalloc(&c, sizeof hc); cudaMemcpy(c, hc, sizeof hc, cudaMemcpyHostToDevice);
    cudaMalloc(&x, sizeof hx); cudaMemcpy(x, hx, sizeof hx, cudaMemcpyHostToDevice);
    cudaMalloc(&y, sizeof hx);
    spmv<<<1, 3>>>(s, c, x, y, measured());
}"""


def test_literal_arrays_give_the_programs_own_result(cpu):
    result = cpu.run(SPMV.replace("UNSEEN", ""))
    assert (result.status, result.buffers[3].head) == ("ok", (202, 20, 220))
    assert "starts = {0, 2, 3, 5}" in result.comment
    assert result.origin.endswith("with `bias` chosen by Warplens")


def test_made_up_indices_give_way_to_some_that_suit(cpu):
    result = cpu.run(SPMV.replace("UNSEEN", "read_matrix(hs, hc);"))
    [doubt] = result.problems
    assert (result.status, doubt.severity) == ("inconclusive", "information")
    assert "starts = iota(4)" in result.launch_text
    assert "`starts`, `columns`" in doubt.message and "columns[j]" in cpu.marked(doubt)


def test_a_run_that_failed_with_some_integers_is_not_ok(tmp_path, capsys):
    (tmp_path / "a.cu").write_text(LOOKUP.replace("BODY", "y[index[i] % 33] = 1;"))
    command = ["run", "--on", "cpu", str(tmp_path / "a.cu")]
    assert main(command) == 1
    headline, *_, last = capsys.readouterr().out.splitlines()
    assert headline.endswith(": inconclusive") and "a.cu:2:" in last
    assert main([*command, "--format", "json"]) == 1
    assert json.loads(capsys.readouterr().out)["status"] == "inconclusive"


def test_a_device_variable_is_not_known_after_another_kernel(cpu):
    plan = cpu.plan("""
        __device__ int table[2];
        __global__ void change() { table[0] = 5; }
        __global__ void k(int *out) { *out = table[0]; }
        int main() {
            int h[] = {1, 2}, *out;
            cudaMalloc(&out, 4);
            cudaMemcpyToSymbol(table, h, sizeof h);
            change<<<1, 1>>>();
            k<<<1, 1>>>(out);
        }""")
    assert "table" not in plan.launch_text


LOOKUP = """
__global__ void k(const int *index, float *y) { int i = threadIdx.x; BODY }
void go() { int *index; float *y; cudaMalloc(&index, 128); cudaMalloc(&y, 128); k<<<1, 32>>>(index, y); }"""


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("y[i + 1] = index[i];", "out-of-bounds"),
        ("if (index[i]) y[i + 1] = 1;", "out-of-bounds"),
        ("y[index[i] - 100] = 1;", "bad-arguments"),
        ("assert(index[i] == i);", "inconclusive"),
        ("y[index[i] % 8] += 1;", "race"),
        ("float v = y[index[i]]; __syncthreads(); y[i + 1] = v;", "out-of-bounds"),
    ],
)
def test_a_kernel_is_blamed_only_for_what_any_integers_would_show(cpu, body, status):
    assert cpu.run(LOOKUP.replace("BODY", body)).status == status
