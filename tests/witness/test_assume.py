"""`// warplens: assume` and its kin: quiet in the kernel, and checked at every launch."""

import pytest

from tests.support.rules import analyse, expect, report
from warplens_rules.model.run_comments import comment_errors

KERNEL = """
constexpr int TILE = 256;
struct Shape { int rows; };
%s
__global__ void k(float *x, const int *to, int n, Shape shape) { %s x[blockIdx.x * 256 + threadIdx.x] = 0; }
void run(int n) {
    float *x;
    cudaMalloc(&x, n * sizeof(float));
    k<<<(n + 255) / 256, 256>>>(x, nullptr, n, Shape{n});
}
"""
WAYS = [
    ("// warplens: assume n % TILE == 0", ""),
    ("// warplens: assume distinct(to) && !(shape.rows & (blockDim.x - 1))", ""),
    ("", "// warplens: assume n == gridDim.x * blockDim.x\n"),
    ("", "__builtin_assume(n % 256 == 0);"),
]


def findings(text, **options):
    return report(text, "launch-assumption", "out-of-bounds", **options).findings


@pytest.mark.parametrize("way", WAYS)
def test_it_is_quiet_once_written_and_a_launch_that_breaks_it_is_reported(way):
    assert len(findings(KERNEL % ("", ""))) == 1
    assert findings(KERNEL % way, solves=True) == ()
    assert findings(KERNEL % way + "int main() { run(512); }") == ()
    (broken,) = findings(KERNEL % way + "int main() { run(1000); }")
    assert (broken.rule, broken.severity) == ("launch-assumption", "warning")


def test_a_size_from_the_user_has_to_be_checked():
    (found,) = findings(KERNEL % WAYS[0] + "int main(int, char **argv) { run(atoi(argv[1])); }")
    assert found.severity == "information"
    assert "can give it `n = 1001`" in found.message


def test_a_kernel_with_no_launch_gets_values_and_a_block_that_it_assumes():
    text = """
        // warplens: assume n <= 40 && n % 8 == 0 && blockDim.x == 96
        __global__ void k(float *x, int n) { x[threadIdx.x] = n; }"""
    analysis = analyse(text)
    ((launch, _),) = analysis.outcomes(analysis.kernels[0])
    assert (launch.block_shape, launch.arguments[1].data) == ((96, 1, 1), 40)


def test_a_run_comment_is_checked_too():
    expect("""
        // warplens: assume n > 1
        // warplens: run <<<1, 1>>>(n = 1)
        //^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ launch-assumption: gives it `n = 1`
        __global__ void k(int n) {}
    """)


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("", "a value is missing"),
        ("n >", "is not an expression"),
        ("m > 0", "can't use `m`"),
        ("threadIdx.x < n", "can't use `threadIdx.x`"),
        ("blockDim == 32", "needs an axis"),
        ("to[0] > 0", "a condition on whole numbers"),
        ("to != 0", "only `distinct(to)`"),
        ("n > 1.5", "a condition on whole numbers"),
        ("distinct(n)", "takes one pointer parameter"),
        ("n > 0 || distinct(to)", "must stand alone"),
        ("n" + " + n" * 200, "at most 400 characters"),
    ],
)
def test_a_malformed_comment_is_named_and_assumes_nothing(condition, words):
    analysis = analyse(KERNEL % (f"// warplens: assume {condition}", ""))
    (error,) = comment_errors(analysis.program, analysis.constant)
    assert words in str(error)
    assert analysis.preconditions(analysis.kernels[0]).texts == ()


def test_a_comment_with_no_kernel_is_named():
    analysis = analyse("// warplens: assume n > 0\nvoid f(int n) {}")
    assert "just above a kernel" in str(*comment_errors(analysis.program, analysis.constant))
