"""What the checks make of CUB's collectives. `run/conformance/cub.cu` holds their values to a GPU's."""

import numpy as np
import pytest

from tests.support.rules import analyse
from warplens_rules.analysis.simulation import simulate
from warplens_rules.checks.engine import check

PROGRAM = """#include <cub/cub.cuh>
using Reduce = cub::BlockReduce<float, 128>;
using Scan = cub::BlockScan<float, 128>;
__global__ void k(const float *in, float *out, int n)
{{
    __shared__ Reduce::TempStorage sums;
    __shared__ Scan::TempStorage scans;
    int t = threadIdx.x;
    {body}
}}
"""
LAUNCH = """void run(int n)
{{
    float *in, *out;
    cudaMalloc(&in, 512 * sizeof(float));
    cudaMalloc(&out, 512 * sizeof(float));
    cudaMemset(in, 0, 512 * sizeof(float));
    k<<<1, {threads}>>>(in, out, n);
}}
"""
SUM = "float s = Reduce(sums).Sum(in[t]); if (t == 0) *out = s;"
LOAD = "float v[4]; cub::BlockLoad<float, 128, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>().Load"


def reported(body, threads=128):
    text = PROGRAM.format(body=body) + (LAUNCH.format(threads=threads) if threads else "")
    report = check(analyse(text))
    assert not report.failures
    found = [x for x in report.findings if x.category in ("bug", "performance")]
    assert all(related.span.path == x.span.path for x in found for related in x.related)
    return [(x.rule, text[x.span.start : x.span.end]) for x in found], report.kernels[0]


@pytest.mark.parametrize("threads", [128, None])
@pytest.mark.parametrize(
    "body",
    [
        SUM,
        "float a = Reduce(sums).Sum(in[t]); __syncthreads(); float b = Reduce(sums).Sum(1.f);",
        "float v; if (t < n) v = in[t]; float s = Reduce(sums).Sum(v, n); if (t == 0) *out = s;",
        "float v; if (t < 70) v = in[t]; float s = Reduce(sums).Sum(v, 70); if (t == 0) *out = s;",
        "float s = Reduce(sums).Reduce(in[t], cub::Max()); if (t == 0) *out = s;",
        "Scan(scans).ExclusiveSum(in[t], out[t]);",
        "float v; Scan(scans).InclusiveSum(in[t], v); v = Reduce(sums).Sum(v); if (t == 0) *out = v;",
        "for (int i = 0; i < 4; ++i) { Scan(scans).InclusiveSum(in[t], out[i * 128 + t]); __syncthreads(); }",
        f"{LOAD}(in, v); out[t] = v[0] + v[3];",
        f"{LOAD}(in + 12, v, 500, 0.f); out[t] = v[0] + v[3];",
    ],
)
def test_right_uses_are_quiet_and_complete(body, threads):
    found, kernel = reported(body, threads)
    assert (found, kernel.analysis) == ([], "complete")


@pytest.mark.parametrize(
    ("body", "threads", "rule", "marked"),
    [
        (
            f"{SUM} s = Reduce(sums).Sum(2.f); if (t == 0) out[1] = s;",
            128,
            "data-race",
            "Reduce(sums).Sum(2.f)",
        ),
        (
            "for (int i = 0; i < 4; ++i) Scan(scans).InclusiveSum(in[t], out[i * 128 + t]);",
            None,
            "data-race",
            "Scan(scans).InclusiveSum(in[t], out[i * 128 + t])",
        ),
        ("out[t] = Reduce(sums).Sum(in[t]);", 128, "uninitialized-read", "out[t] = Reduce(sums).Sum(in[t])"),
        (f"if (t < 64) {{ {SUM} }} out[t + 1] = 0;", 128, "divergent-barrier", "Reduce(sums).Sum(in[t])"),
        (SUM, 256, "out-of-bounds", "Reduce(sums).Sum(in[t])"),
        (SUM, 64, "uninitialized-read", "Reduce(sums).Sum(in[t])"),
        (f"{LOAD}(in + 1, v); out[t] = v[0];", 128, "out-of-bounds", f"{LOAD[12:]}(in + 1, v)"),
        (
            "float s = Reduce(sums).Reduce(in[t], [&](float a, float b) { return a + in[t + 500]; });",
            128,
            "out-of-bounds",
            "in[t + 500]",
        ),
    ],
)
def test_a_fault_is_marked_in_the_code_of_the_user(body, threads, rule, marked):
    assert reported(body, threads)[0] == [(rule, marked)]


@pytest.mark.parametrize(
    "body",
    [
        "float v[1] = {in[t]}; cub::BlockShuffle<float, 128>().Up(v, v); out[t] = v[0];",
        "float s = Reduce(sums).Reduce(in[t], Elsewhere()); if (t == 0) *out = s;",
        "float s = Reduce(sums).Reduce(in[t], (Elsewhere *)0); if (t == 0) *out = s;",
        "Reduce(sums).Sum();",
    ],
)
def test_what_the_model_lacks_is_a_gap(body):
    found, kernel = reported(body)
    assert (found, kernel.analysis) == ([], "partial")


@pytest.mark.parametrize(
    ("outside", "inside"),
    [("using namespace cub;", ""), ("", "using namespace cub;"), ("using cub::BlockReduce;", "")],
)
def test_a_name_without_its_namespace_reaches_the_model(outside, inside):
    text = f"""{outside}
    __global__ void k(int *y)
    {{
        {inside}
        __shared__ BlockReduce<int, 64>::TempStorage sums;
        int a = BlockReduce<int, 64>(sums).Sum(1), b = BlockReduce<int, 64>(sums).Sum(2);
        if (threadIdx.x == 0) y[blockIdx.x] = a + b;
    }}"""
    assert [x.rule for x in check(analyse(text)).findings] == ["data-race"]


def test_a_copy_in_the_project_comes_before_the_model():
    own = "namespace cub { template <class, int> struct BlockReduce { int *out; }; }\n"
    text = own + "__global__ void k(int *y) { cub::BlockReduce<int, 2> r{y}; *r.out = threadIdx.x; }"
    assert "data-race" in [x.rule for x in check(analyse(text)).findings]


def test_a_file_that_names_no_library_reads_no_model():
    for text, reads in (("std::max(1, 2)", False), ("cub::BLOCK_LOAD_STRIPED", True)):
        analysis = analyse(f"__global__ void k(int *y) {{ y[threadIdx.x] = {text}; }}")
        check(analysis)
        assert bool(analysis.world(analysis.kernels[0], True).modelled) == reads


@pytest.mark.parametrize("threads", [32, 96, 1024])
def test_a_block_that_no_launch_gives_is_the_one_of_the_collective(threads):
    text = PROGRAM.format(body=SUM).replace("128", str(threads))
    analysis = analyse(text)
    assert {launch.block_shape for launch, _ in analysis.outcomes(analysis.kernels[0])} == {(threads, 1, 1)}


@pytest.mark.parametrize(
    ("body", "kind", "marked"),
    [
        ("out[t] = Reduce(sums).Sum(in[t]);", "uninitialized", "Reduce(sums).Sum(in[t])"),
        (f"{SUM} Reduce(sums).Sum(2.f);", "race", "Reduce(sums).Sum(2.f)"),
        (
            "Reduce(sums).Reduce(1.f, (Elsewhere *)0);",
            "unsupported",
            "Reduce(sums).Reduce(1.f, (Elsewhere *)0)",
        ),
        ("Reduce(sums).Sum(1.f, clock());", "unsupported", "clock()"),
    ],
)
def test_a_run_stops_in_the_code_of_the_user(body, kind, marked):
    analysis = analyse(text := PROGRAM.format(body=body))
    buffers = [np.zeros(512, np.uint8), np.zeros(512, np.uint8)]
    stop = simulate(analysis, analysis.kernels[0], (), (1, 1, 1), (128, 1, 1), 0, [*buffers, 0]).stop
    assert (stop.kind, text[stop.span.start : stop.span.end]) == (kind, marked)
