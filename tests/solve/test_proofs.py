"""Each kernel that is proved has a twin with the fault, which must not be."""

from collections import Counter
from pathlib import Path

import pytest

from tests.solve.random_kernels import RULES, trial
from tests.support.rules import analyse

START = "int t = threadIdx.x, i = blockIdx.x * blockDim.x + threadIdx.x; __shared__ int s[256];"
HELPERS = """
namespace cg = cooperative_groups;
struct Image { int *p; int width, height; __device__ int &at(int y, int x) { return p[y * width + x]; } };
"""


def verdicts(body, more="", host="", **options):
    parameters = f"int *out, const int *in, int n, int m{more and ', '}{more}"
    text = f"{HELPERS}\n__global__ void k({parameters}) {{ {START} {body} }}\n{host}"
    analysis = analyse(text, solves=True, **options)
    return analysis.verdicts(analysis.kernels[0])


def twins(text):
    """`[[right|wrong]]` marks where they differ."""
    before, _, rest = text.partition("[[")
    right, _, rest = rest.partition("|")
    wrong, _, after = rest.partition("]]")
    return before + right + after, before + wrong + after


XY = "int y = blockIdx.y * blockDim.y + threadIdx.y;"
USE = "out[i] = s[255 - t];"
RACES = [
    "if (i < n) out[i [[|/ 2]] ] = t;",
    "out[ [[i|t]] ] += 1;",
    XY + "if (i < n && y < m) out[y * [[n|m]] + i] = t;",
    "for (int j = i; j < n; j += [[gridDim.x *|]] blockDim.x) out[j] += 1;",
    "if (i < n * m) out[i % n * [[m|n]] + i / n] = t;",
    "for (int j = 0; j [[<|<=]] n; j++) out[i * n + j] = t;",
    "s[t] = t; [[__syncthreads();|]]" + USE,
    "for (int j = 0; j < n; j++) { s[t] = j; __syncthreads();" + USE + "[[__syncthreads();|]] }",
    "for (int j = 0; j < n; j++) { [[__syncthreads();|]] s[t] = j; __syncthreads();" + USE + "}",
    "for (int j = 0; j < n; j++) { s[t] = j; __syncthreads();"
    + USE
    + "[[|if (m) continue;]] __syncthreads(); }",
    "s[t] = t; for (int j = 0; j < [[2|n]]; j++) __syncthreads();" + USE,
    "s[t] = t; if ([[n > 0 or n < 1|n > 0]]) __syncthreads();" + USE,
    "for (int d = 128; d > 0; d >>= 1) { if (t < d) s[t] += s[t + d]; [[__syncthreads();|]] }",
    "for (int d = n / 2; d > 0; d /= 2) { if (t [[<|<=]] d) s[t] += s[t + d]; __syncthreads(); }",
    "for (int d = 1; d < n; d *= 2) { if (t % ([[2 *|]] d) == 0) s[t] += s[t + d]; __syncthreads(); }",
    """int b = 0; __shared__ int two[2][256];
    for (int j = 0; j < n; j++) { two[b][t] = j; __syncthreads(); out[i] = two[b][1]; b ^= [[1|0]]; }""",
    "s[(unsigned char)(t * [[3|2]])] = t;",
    "s[t * [[2654435761u|2147483648u]] % 256] = t;",
    "if (t - 1[[u|]] < 0 or t == 1) s[0] = t;",
    "s[t ^ [[5|(t & 1)]] ] = t;",
    "int j = t ^ n; if (j [[>|!=]] t) { s[j] = s[t]; s[t] = 0; }",
    "for (unsigned j = 4; j > 0; j -= [[1|3]]) out[4 * i + j] = t;",
    "int j = 0; while (j < 4) { if (in[j] == t) break; j++; } out[ [[5|4]] * i + j] = t;",
    "if (t > [[0|1]]) return; out[blockIdx.x] = t;",
    "s[t] = t; __syncwarp(); out[i] = s[t ^ [[1|32]] ];",
    "s[t] = t; [[__syncwarp()|__shfl_sync(~0u, t, 0)]]; out[i] = s[t ^ 1];",
    "auto g = cg::tiled_partition<8>(cg::this_thread_block()); s[t] = t; g.sync(); out[i] = s[t ^ [[4|8]] ];",
    "out[i] = t; [[cg::this_grid()|cg::this_thread_block()]].sync(); int v = out[0];",
    "atomicAdd(out, 1); int v = [[in|out]][0];",
    "[[atomicAdd|atomicAdd_block]](out, 1);",
    "((int4 *)out)[2 * i] = make_int4(t, t, t, t); out[8 * i + [[4|8]] ] = t + 1;",
    "out[0] = [[n|t]];",
    "s[in[ [[blockIdx.x|t]] ] + t] = t;",
    "if (t == 0) s[0] = in[i]; __syncthreads(); if (blockIdx.x == 0) out[s[ [[0|t]] ] + t] = t;",
    "int *p = n ? s : out; p[ [[i|t]] ] = i;",
    "extern __shared__ int d[]; int *e = d + [[256|255]]; d[t] = t; e[t] = t;",
    "assert(m [[>=|<=]] n);" + XY + "if (i < n) out[y * m + i] = t;",
    "__builtin_assume(n == [[256|128]]); out[blockIdx.x * n + t] = t;",
    "Image v{out, n, m};" + XY + "if (i [[<|<=]] n) v.at(y, i) = t;",
    """using R = cub::BlockReduce<int, 256>; __shared__ R::TempStorage r;
    int a = R(r).Sum(t); [[__syncthreads();|]] a += R(r).Sum(i); if (t == 0) out[blockIdx.x] = a;""",
    "for (int j = 0; j < n; j++) { int at = out[8 * i]; out[8 * i] = 0; if (j [[< 0|> 0]]) out[at] = t; }",
    "out[atomicAdd((int *)in, [[1|0]])] = t;",
    "int at = atomicAdd((int *)in, 2); out[at] = t; out[at + [[1|2]] ] = t;",
    "out[atomicAdd((int *)in, 1)] = t; [[|atomicSub((int *)in, 1);]]",
    "__shared__ int c; if (!t) c = 0; __syncthreads(); [[s|out]][atomicAdd(&c, 1)] = i;",
    "unsigned k = n, c = 0; for (; k; k <<= 1) c++; if (c > 0 [[and !t|]]) s[0] = t;",
    'int lane; asm("mov.u32 %0, %%laneid;" : "=r"(lane)); if (lane [[==|>=]] 0) s[t / 32] = t;',
    "if (t == 0) s[(t + n - 1u) ^ ~0u] = 1; if (t == 1 && n == 0) s[ [[1|0]] ] = 2;",
    "int at[4]; for (int j = 0; j < 4; j++) at[j] = 4 * i + j [[|+ j]]; out[at[n & 3]] = out[at[3]];",
    """__shared__ int b[256]; int *p = s, *q = b;
    for (int j = 0; j < n; j++) { q[t] = p[255 - t]; [[__syncthreads();|]] int *x = p; p = q; q = x; }""",
    """__shared__ int b[256]; int *p = s, *q = b;
    for (int j = 0; j < n; j++) { q[t] = p[0]; __syncthreads(); int *x = p; p = q; q = x; }
    out[i] = p[0]; [[q|p]][t] = t;""",
]
BARRIERS = [
    "if ([[blockIdx.x|t]] < n) __syncthreads();",
    "if (i >= n) [[return|goto end]]; __syncthreads(); end: out[i] = 1;",
    "for (int j = t; j < [[1024|1000]]; j += 256) __syncthreads();",
    "for (int j = 0; j < n; j++) { __syncthreads(); if (j == [[m|t]]) break; }",
    "for (int j = 0; j < n; j++) { if (j == [[m|t]]) continue; __syncthreads(); }",
    "if (in[ [[blockIdx.x|i]] ] > 0) __syncthreads();",
    "int v = n; while (v > 1) { v = v % 2 ? 3 * v + [[1|t]] : v / 2; __syncthreads(); }",
    "int j = 0; while (in[j] != [[n|t]]) j++; if (j > 3) __syncthreads();",
    "if (t == 0) s[0] = in[i]; [[__syncthreads();|]] if (s[0]) __syncthreads();",
    "while ([[__syncthreads_or|]](out[i] > 0)) { out[i]--; __syncthreads(); }",
    "if (t < [[32|16]]) __syncwarp();",
    "if (__any_sync(~0u, in[i])) [[__syncwarp|__syncthreads]]();",
    "if (((size_t)(in + [[0|t]]) & 15) == 0) __syncthreads();",
]


@pytest.mark.parametrize("text", RACES)
def test_races(text):
    found = [verdicts(each, block=(256, 1, 1)).by_rule["data-race"] for each in twins(text)]
    assert found == ["proved", "sampled"]


@pytest.mark.parametrize("text", BARRIERS)
def test_barriers(text):
    found = [verdicts(each, block=(256, 1, 1)).by_rule["divergent-barrier"] for each in twins(text)]
    assert found == ["proved", "sampled"]


def host(call, parameters="int n"):
    made = "int *a, *b; cudaMalloc(&a, n * sizeof(int)); cudaMalloc(&b, n * sizeof(int));"
    return f"void run({parameters}) {{ {made} {call} }}"


COVERING = host("k<<<(n + 255) / 256, 256>>>(a, b, n, 0);")


@pytest.mark.parametrize(
    "text",
    [
        "if (i [[<|<=]] n) out[i] = in[i];",
        "if (i < n && i > [[0|-1]]) out[i - 1] = 0;",
        "s[t + [[0|1]] ] = 0;",
        "int own[4]; for (int j = 0; j [[<|<=]] 4; j++) own[j] = j;",
        "if (i < n) s[in[i] [[& 255|% 256]] ] = 0;",
    ],
)
def test_bounds_follow_from_the_hosts_formulas(text):
    found = [verdicts(each, host=COVERING).by_rule["out-of-bounds"] for each in twins(text)]
    assert found == ["proved", "sampled"]


def test_a_proof_says_what_it_is_for_and_what_it_assumes():
    found = verdicts("if (i < n) out[i] = in[i + 1];", host=COVERING)
    assert found.holds_for["data-race"] == "for all n"
    assert found.assumes == (
        "blockDim is (256, 1, 1)",
        "gridDim.y and gridDim.z are 1",
        "`in` and `out` do not overlap",
        "no index passes 2^31",
        "accesses stay inside their arrays",
    )


@pytest.mark.parametrize(
    ("body", "call"),
    [
        ("if (i < n) out[i] = in[i + 1];", "k<<<4, 256>>>(a, [[b|a]], n, 0);"),
        ("if (i < n) out[i] = in[i];", "k<<<4, 256>>>(a, a + [[0|1]], n, 0);"),
        ("out[t] = i;", "k<<<1, 256>>>(a, b, n, 0); k<<<[[1|2]], 256>>>(a, b, n, 0);"),
        ("out[t] = t + threadIdx.y;", "k<<<1, dim3(16, [[1|2]])>>>(a, b, n, 0);"),
        ("out[t * m] = t;", "for (int j = [[1|-50]]; j < 50; j++) k<<<1, 32>>>(a, b, n, j);"),
        ("if (t == 0) out[blockIdx.x * 1048576u] = i;", "k<<<[[2048|8192]], 32>>>(a, b, n, 0);"),
    ],
)
def test_a_proof_covers_every_launch_in_sight(body, call):
    found = [verdicts(body, host=host(each)).by_rule["data-race"] for each in twins(call)]
    assert found == ["proved", "sampled"]


def test_a_lone_kernel_gets_the_block_that_its_arrays_imply():
    found = verdicts("s[t] = t; out[blockIdx.x * 256 + t] = s[t];")
    assert found.by_rule["data-race"] == "proved"
    assert "blockDim is (256, 1, 1)" in found.assumes


def test_assumptions_that_no_launch_meets_prove_nothing():
    assert "proved" not in verdicts("assert(n > 4 && n < 2); out[0] = t;").by_rule.values()
    assert (
        "proved" not in verdicts("assert(blockDim.x == 64); out[0] = t;", block=(32, 1, 1)).by_rule.values()
    )


@pytest.mark.parametrize(
    "body", ["mystery(out);", "elsewhere = t;", "int *p = out; while (n--) { *p = 1; p = s; }"]
)
def test_code_that_is_not_followed_is_never_proved(body):
    assert set(verdicts(body).by_rule.values()) == {"unknown"}


def test_nothing_is_proved_without_the_solver():
    analysis = analyse("__global__ void k(int *out) { out[threadIdx.x] = 0; }")
    assert set(analysis.verdicts(analysis.kernels[0]).by_rule.values()) == {"sampled"}


def test_no_exact_run_of_a_random_kernel_contradicts_a_proof():
    proved = Counter(rule for seed in range(16) for rule in trial(seed))
    assert min(proved[rule] for rule in RULES.values()) >= 4


def test_the_manuals_example_needs_its_assumption():
    example = (
        (Path(__file__).parents[2] / "docs/proofs.md").read_text().split("```")[1].removeprefix("cuda\n")
    )
    analyses = [analyse(each, solves=True) for each in (example, example.partition("\n")[2])]
    found = [each.verdicts(each.kernels[0]) for each in analyses]
    assert [each.by_rule["data-race"] for each in found] == ["proved", "sampled"]
    assert "`pitch >= width`" in found[0].assumes


def test_an_index_array_is_proved_only_if_it_has_no_repeats():
    kernel = "__global__ void k(int *out, const int *at) { out[at[threadIdx.x]] += 1; }"
    analyses = [analyse(each + kernel, solves=True) for each in ("// warplens: assume distinct(at)\n", "")]
    assert [each.verdicts(each.kernels[0]).by_rule["data-race"] for each in analyses] == ["proved", "sampled"]


@pytest.mark.parametrize(
    "copy",
    [
        "__pipeline_memcpy_async(s + t, in + t, 4); __pipeline_commit();",
        """unsigned to = __cvta_generic_to_shared(s + t);
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(to), "l"(in + t));""",
        "cg::memcpy_async(cg::this_thread_block(), s, in, 1024);",
    ],
)
def test_a_copy_that_nobody_waits_for_is_not_proved(copy):
    assert verdicts(f"{copy} __syncthreads(); {USE}", block=(256, 1, 1)).by_rule["data-race"] != "proved"
