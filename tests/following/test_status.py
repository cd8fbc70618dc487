"""Unknown data is a gap only until a replay with data has got through the place, or the solver has."""

import pytest

from tests.support.rules import analyse, report

HEAD = "__global__ void k(float *x, const float *y, const int *at, int n) { int i = threadIdx.x; "
CLOSED = {
    "gather": "x[i] = y[at[i]];",
    "scatter": "x[at[i]] = y[i];",
    "rows": "float sum = 0; for (int j = at[i]; j < at[i + 1]; ++j) sum += y[j]; x[i] = sum;",
    "table": "__shared__ float s[32]; s[i % 32] = 0; __syncthreads(); x[i] = s[at[i] & 31];",
}


def status(body, **options):
    (kernel,) = report(
        f"{HEAD}{body} }} void f(float *x, float *y, int *at) {{ k<<<1, 32>>>(x, y, at, 9); }}", **options
    ).kernels
    return kernel.analysis, kernel.reason


@pytest.mark.parametrize("case", CLOSED)
def test_loaded_indices_and_counts(case):
    assert status(CLOSED[case])[0] == "partial"
    assert status(CLOSED[case], solves=True) == ("complete", None)


def test_code_that_is_not_followed_stays_a_gap():
    assert "`elsewhere` can't be followed" in status("x[i] = y[at[i]]; elsewhere(x);", solves=True)[1]


def test_a_store_that_no_data_reached_stays_a_gap():
    body = "if (at[i] * at[i] == %d * %d * n) x[at[i + 1]] = i;"
    assert "nor whether threads meet" in status(body % (1001, 1001), solves=True)[1]
    assert status(body % (7, 7), solves=True) == ("complete", None)


def test_a_range_of_indices_is_a_loop_to_the_solver():
    text = """struct Step { int at; __device__ int operator*() const { return at; }
        __device__ void operator++() { at += blockDim.x; }
        __device__ bool operator!=(const Step &end) const { return at < end.at; } };
    struct Range { int n; __device__ Step begin() const { return {(int)threadIdx.x}; }
        __device__ Step end() const { return {n}; } };
    __global__ void k(float *x, int n) { for (int i : Range{n}) x[i] += 1; }
    void f(float *x, int n) { k<<<1, 64>>>(x, n); }"""
    analysis = analyse(text, solves=True)
    assert analysis.verdicts(analysis.kernels[0]).by_rule["data-race"] == "proved"
    analysis = analyse(text.replace("+= blockDim.x", "+= 63"), solves=True)
    assert analysis.verdicts(analysis.kernels[0]).by_rule["data-race"] != "proved"
