import pytest

from tests.support.bugs import assert_no_bugs, assert_only
from tests.support.rules import expect, report

CLEAR = """
    __global__ void k(float *x, int n) { size_t i = blockIdx.x * 256ull + threadIdx.x; %s x[i] = 0; }
    void run(int n)
    {
        float *x;
        cudaMalloc(&x, n * sizeof(float));
        %s
        k<<<(n + 255) / 256, 256>>>(x, n);
    }"""


def assumptions(text, **options):
    assert_no_bugs(text)
    return " ".join(each.message for each in report(text, "launch-assumption", **options).findings)


def test_a_truncating_grid_needs_a_multiple():
    expect("""
        __global__ void clear(float *x) { x[blockIdx.x * blockDim.x + threadIdx.x] = 0; }
        void run(float *x, int n)
        {
            clear<<<n / 128, 128>>>(x);
            //^^^ launch-assumption: information: This launch needs `n % 128 == 0`
        }
    """)


def test_an_unguarded_kernel_needs_a_multiple():
    assert "`n % 256 == 0`" in assumptions((CLEAR % ("", "")).replace(", int n)", ")").replace(", n)", ")"))


def test_a_tiled_loop_needs_a_multiple_of_its_tile():
    assert "`n % 32 == 0`" in assumptions("""
        __global__ void k(float *x, int n) { for (int at = 0; at < n; at += 32) x[at + threadIdx.x] = 0; }
        void run(int n) { float *x; cudaMalloc(&x, n * sizeof(float)); k<<<1, 32>>>(x, n); }""")


def test_large_sizes_pass_the_limits():
    text = """
        __global__ void k(float *x, int width)
        {
            for (int j = threadIdx.x; j < width; j += 256) x[%s * width + j] = 0;
        }
        void run(float *x, int rows, int width) { k<<<%s, 256>>>(x, width); }"""
    assert "under 2^31" in assumptions(text % ("(int)blockIdx.x", "rows"), solves=True)
    assert "at most 65535" in assumptions(text % ("(size_t)blockIdx.y", "dim3(1, rows)"), solves=True)
    assert assumptions(text % ("(size_t)blockIdx.x", "rows"), solves=True) == ""


@pytest.mark.parametrize(
    ("guard", "check"),
    [
        ("if (i < n)", ""),
        ("", "assert(n % 256 == 0);"),
        ("", "assert((n & 511) == 0);"),
        ("", "if (n % 256 != 0) return;"),
        ("", 'if (n % 256) throw std::invalid_argument("n");'),
        ("", 'TORCH_CHECK(n % 256 == 0, "n");'),
        ("assert(n % 256 == 0);", ""),
    ],
)
def test_guards_assertions_and_early_exits_end_it(guard, check):
    assert assumptions(CLEAR % (guard, check)) == ""


def test_a_search_that_ends_in_a_skipped_round_gives_no_false_value():
    search = "int main() { int n = 1; for (; n < 5000; n++) if (n == 1024) break; run(n); }"
    text = CLEAR % ("", "assert(n % 256 == 0);") + search
    assert assumptions(text) == ""


def test_a_real_caller_makes_it_a_bug():
    text = CLEAR % ("", "") + "int main() { run(1000); }"
    assert_only("out-of-bounds", "error", text)
    assert report(text, "launch-assumption").findings == ()


@pytest.mark.parametrize("places", [("assert(n % 256 == 0);", ""), ("", "assert(n % 256 == 0);")])
def test_a_caller_that_breaks_an_assertion_is_reported(places):
    text = CLEAR % places + "int main() { run(%d); }"
    (finding,) = report(text.replace("%d", "1000"), "launch-assumption").findings
    assert finding.severity == "warning"
    assert "assertion" in finding.message
    assert report(text.replace("%d", "1024"), "launch-assumption").findings == ()


def test_a_remainder_that_a_second_launch_takes_is_no_assumption():
    text = """
        __global__ void twice(float *v) { v[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }
        void run(float *v, int n) {
            twice<<<n / 128, 128>>>(v);
            if (n % 128) twice<<<1, n % 128>>>(v + n / 128 * 128);
        }
    """
    assert not [each for each in report(text, "launch-assumption").findings if "% 128 == 0" in each.message]
