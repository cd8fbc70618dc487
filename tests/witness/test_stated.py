"""With a given shape, a kernel that stands alone is either proved or has a witness."""

import pytest

from tests.support.rules import analyse
from warplens_rules.checks.engine import check_with_gaps

RULES = ["data-race", "divergent-barrier", "warp-synchronous", "launch-assumption"]


def judged(body, above="", below="", **shape):
    text = f"""#include <cassert>
{above}
__global__ void k(int *out, int *in, int n, int m, bool flag) {{
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    __shared__ int s[256];
    {body}
}}
{below}"""
    analysis = analyse(text, solves=True, **shape)
    report = check_with_gaps(analysis, RULES)
    assert not report.failures
    return report.kernels[0].verdicts[0].verdict, report.findings


def stated(body, *around):
    return judged(body, *around, block=(64, 1, 1), grid=(4, 1, 1))


@pytest.mark.parametrize(
    ("body", "severity", "words"),
    [
        ("assert(n >= 0); out[i * n] = t;", "warning", "`n = 0`"),
        (
            "assert(n == 64 && m >= 63); for (int j = 0; j < n; j++) out[i * m + j] = t;",
            "warning",
            "`m = 63`",
        ),
        ("for (int j = 0; j < 1000; j++) { if (j == 500) out[i + 1] = j; out[i] = t; }", "warning", "`out["),
        ("s[t] = t; if (flag) __syncthreads(); out[i] = s[t ^ 32];", "warning", "`flag = 0`"),
        ("for (int j = 0; j < n; j++) out[i * m + j] = t;", "information", "`m = 1`"),
        ("if (in[i] == 42) out[0] = t;", "information", "is 42"),
        ("if (out[i] == 42) out[1000] = t;", "information", "is 42"),
        ("out[in[i]] = t;", "information", "distinct(in)"),
    ],
)
def test_a_model_is_replayed(body, severity, words):
    verdict, (finding,) = stated(body)
    assert (verdict, finding.severity) == ("found", severity)
    assert words in finding.message


@pytest.mark.parametrize(
    "body",
    [
        "assert(m >= n); for (int j = 0; j < n; j++) out[i * m + j] = t;",
        "__builtin_assume(in[i] == i); out[in[i]] = t;",
        "assert(n > 0 && (n & (n - 1)) == 0); int j = 2 * i - (i & (n - 1)); out[j] += out[j + n];",
        "s[t] = t; out[i] = s[t * (n == 0)]; assert(n == 0);",
        """for (int level = 0, busy = 32, step = 1; level < 6; level++) {
            if (t < busy) { s[2 * t * step] += s[2 * t * step + step]; busy >>= 1; step <<= 1; }
            __syncthreads();
        }""",
    ],
)
def test_written_conditions_give_a_proof(body):
    assert stated(body) == ("proved", ())


@pytest.mark.parametrize("condition", ["n == 0", "n == -1", "n % 7 == 3 && n > 5000 && n < 5010"])
def test_samples_keep_to_conditions_that_only_rare_values_meet(condition):
    body = f"s[t] = t; if ({condition}) __syncthreads(); out[i] = s[t ^ 32];"
    assert stated(body, f"// warplens: assume {condition}") == ("proved", ())


@pytest.mark.parametrize(("second", "verdict"), [(2, "proved"), (0, "found")])
def test_each_explicit_instantiation_counts(second, verdict):
    below = "".join(f"template __global__ void k<{n}>(int *, int *, int, int, bool);" for n in (1, second))
    assert stated("out[i * N] = t;", "template <int N>", below)[0] == verdict


def test_one_power_of_two_that_fails_ends_the_proof():
    assert stated("assert(n > 0 && (n & (n - 1)) == 0); out[n == 4096 ? 0 : i] = t;")[0] == "found"


def test_a_model_that_no_replay_confirms_is_no_finding():
    assert stated("s[t] = i; __syncthreads(); out[s[t]] = t;") == ("sampled", ())


def test_pointers_that_are_asserted_to_be_equal_get_no_proof():
    assert stated("assert(out == in); out[i] = in[i + 1];")[0] == "unknown"


def test_a_free_pitch_is_nothing_without_a_shape():
    assert judged("for (int j = 0; j < n; j++) out[i * m + j] = t;") == ("sampled", ())


def test_samples_keep_to_the_assertions_of_a_kernel_that_stands_alone():
    assert judged("assert(n < 100); s[t] = n + t; out[i] = s[t ^ 32];")[0] == "found"
