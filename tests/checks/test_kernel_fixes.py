"""The fixes of the rules that run kernels: each gives the expected text, leaves no bug, and compiles."""

from functools import cache

import pytest

from tests.support.bugs import assert_no_bugs, launched
from tests.support.rules import assert_compiles, fixed, needs_nvcc, report

S = "__shared__ float s[256];\n"
REVERSE = "extern __shared__ float s[]; s[t] = in[t]; __syncthreads(); out[t] = s[255 - t];"
ROWS = "__global__ void k(char *x, int w) { %s }\nvoid run(char *x) { k<<<100000, 256>>>(x, 50000); }"
GUARDED = "if (i < n) out[i] = 1;"

FIXES = {
    "barrier": ("data-race", launched(S + "s[t] = in[t];\nout[t] = s[255 - t];"), "__syncthreads(); out[t]"),
    "barrier outside a branch": (
        "data-race",
        launched(S + "s[t] = in[t];\nif (t < 9) {\nout[t] = s[255 - t];\n}"),
        "__syncthreads(); if (t < 9)",
    ),
    "barrier between rounds": (
        "data-race",
        launched(
            S + "for (int r = 0; r < n; r++) {\ns[t] = in[r];\n__syncthreads();\nout[t] += s[255 - t];\n}"
        ),
        "s[255 - t]; __syncthreads(); }",
    ),
    "barrier in a tree": (
        "data-race",
        launched(
            S + "s[t] = in[t];\n__syncthreads();\nfor (int d = 128; d; d /= 2) {\n"
            "if (t < d) s[t] += s[t + d];\n}\nout[t] = s[0];"
        ),
        "s[t + d]; __syncthreads(); }",
    ),
    "atomic sum": ("data-race", launched("out[0] += in[t];"), "atomicAdd(&out[0], in[t]);"),
    "atomic difference": ("data-race", launched("*out -= in[t] + 1;"), "atomicAdd(out, -(in[t] + 1));"),
    "atomic count": ("data-race", launched("((int *)out)[t % 4]++;"), "atomicAdd(&((int *)out)[t % 4], 1);"),
    "warp barrier": (
        "warp-synchronous",
        launched(S + "s[t] = in[t];\nout[t] = s[t ^ 1];"),
        "__syncwarp(); out[t]",
    ),
    "strict guard": ("out-of-bounds", launched("if (i <= n) out[i] = 1;", "2, 256"), "if (i < n)"),
    "mirrored guard": ("out-of-bounds", launched("if (n >= i) out[i] = 1;", "2, 256"), "if (n > i)"),
    "early exit": ("out-of-bounds", launched("if (i > n) return; out[i] = 1;", "2, 256"), "if (i >= n)"),
    "new guard": ("out-of-bounds", launched("out[i] = in[i];", "2, 256"), "if (i >= n) return;"),
    "wide product": (
        "index-overflow",
        ROWS % "x[blockIdx.x * w + threadIdx.x] = 0;",
        "(long long)blockIdx.x",
    ),
    "wide variable": (
        "index-overflow",
        ROWS % "const int at = blockIdx.x * w; x[at + threadIdx.x] = 0;",
        "const long long at = (long long)blockIdx.x * w;",
    ),
    "signed clamp": ("unsigned-wrap", launched("out[t] = in[max(threadIdx.x - 1, 0)];"), "(int)threadIdx.x"),
    "literal block": ("grid-coverage", launched(GUARDED, "1000 / 256, 256", n=1000), "(1000 + 255) / 256"),
    "macro block": (
        "grid-coverage",
        launched(GUARDED, "1000 / BLOCK, BLOCK", "#define BLOCK 256", 1000),
        "(1000 + BLOCK - 1) / BLOCK",
    ),
    "flat index": (
        "unused-dimension",
        launched("out[i] = 1;", "1, dim3(16, 16)"),
        "threadIdx.y * blockDim.x",
    ),
    "bytes": ("shared-size", launched(REVERSE, "1, 256, 255 + 1"), "(255 + 1) * sizeof(float)"),
    "missing size": ("shared-size", launched(REVERSE), "<<<1, 256, 1024>>>"),
    "opt-in": ("shared-size", launched(REVERSE, "1, 256, 65536"), "MaxDynamicSharedMemorySize, 65536);"),
    "cleared sum": (
        "uninitialized-read",
        launched("atomicAdd(out, in[t]);").replace("cudaMemset(out, 0, 256 * sizeof(float));", ""),
        "cudaMemset(out, 0, 256 * sizeof(float));",
    ),
    "assertion": (
        "launch-assumption",
        "__global__ void k(float *x) { x[blockIdx.x * 64 + threadIdx.x] = 0; }\n"
        "void run(float *x, int n) { k<<<n / 64, 64>>>(x); }",
        "assert(n % 64 == 0);",
    ),
    "padding": ("bank-conflict", launched("__shared__ float s[256][32]; s[t][0] = 0;"), "s[256][32 + 1]"),
}


@cache
def mended(name):
    rule, text, _ = FIXES[name]
    return fixed(text, rule)


@pytest.mark.parametrize("name", FIXES)
def test_a_fix_ends_the_finding_and_brings_no_bug(name):
    rule, text, expected = FIXES[name]
    assert expected not in " ".join(text.split())
    assert expected in " ".join(mended(name).split())
    assert report(mended(name), rule).findings == ()
    assert_no_bugs(mended(name))


@needs_nvcc
def test_the_fixed_programs_compile():
    programs = (f"namespace case{index} {{\n{mended(name)}\n}}\n" for index, name in enumerate(FIXES))
    assert_compiles("#include <cassert>\n" + "".join(programs).replace("#include <cassert>", ""))


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("data-race", launched(S + "if (t < 200) {\ns[t] = in[t];\nout[t] = s[199 - t];\n}")),
        ("data-race", launched("if (t == 0) out[0] = i;", "2, 128")),
        ("data-race", launched("out[t] = out[0] += 1;")),
        ("data-race", launched("out[0] *= in[t];")),
        ("data-race", launched("((short *)out)[0] += t;")),
        ("out-of-bounds", launched("out[i] = 1; __syncthreads();", "2, 256")),
        ("grid-coverage", launched("out[i] = 1;", "1000 / 256, 256", n=1000)),
    ],
)
def test_no_fix_is_offered_where_it_would_be_wrong(rule, text):
    findings = report(text, rule).findings
    assert findings
    assert [fix.title for finding in findings for fix in finding.fixes] == []
