import pytest

from tests.support.rules import assert_compiles, expect, fixed, needs_nvcc, report
from warplens_rules.checks.fixing.edits import apply_edits

RULE = "signed-index"
HELPERS = """#include <cstdint>
#include <cstdio>
#define DECLARE(name) int name = threadIdx.x
#define LANE(i) ((i) % 32)
constexpr int WIDTH = 16;
constexpr int BACK = -1;
__device__ int position() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int before() { return (int)threadIdx.x - 1; }
__device__ int twice(int value) { return 2 * value; }
__device__ void lower(int &value) { value -= 5; }
__device__ int kind(int) { return 0; }
__device__ int kind(unsigned) { return 1; }
template <class T> __device__ T least(T a, T b) { return a < b ? a : b; }
"""


def kernel(body):
    return f"{HELPERS}__global__ void k(int *out, int n, unsigned size)\n{{\n    {body}\n}}\n"


def test_only_a_power_of_two_is_promised_a_saving():
    expect("""
        __global__ void k(int *out)
        {
            int i = threadIdx.x, j = blockIdx.x;
            out[0] = i % 3 + i % 8;
            //               ^^^^^ signed-index: information: `i` is never negative, yet its `%`
            out[1] = j / 3;
            //       ^^^^^ signed-index: hint: `j` is never negative, yet its `/`
        }
    """)


def test_a_position_that_only_grows_is_found_and_a_negative_offset_is_not():
    text = """
        __global__ void mark(int *flags, int length)
        {
            int position = threadIdx.x;
            for (int *slot = flags + threadIdx.x; slot < flags + length; slot += blockDim.x) {
                *slot = (position % 5 == 4) + 2 * (position % 89 == 88);
                //       ^^^^^^^^^^^^ signed-index: certain only for a constant power of two
                position += blockDim.x;
            }
        }
        __global__ void ring(int *out)
        {
            int offset = (int)threadIdx.x - 3;
            out[threadIdx.x] = offset % 7;
        }
    """
    (finding,) = expect(text)
    assert finding.fixes[0].safe
    assert "unsigned position = threadIdx.x;" in fixed(text)
    assert "int offset" in fixed(text)


@pytest.mark.parametrize(
    "declaration",
    [
        "int i = position();",
        "int i = twice(threadIdx.x);",
        "int t = threadIdx.x; int i = t * WIDTH + 1;",
        "int i; i = threadIdx.x; i++;",
        "int i{(int)threadIdx.x};",
        "int i = n > 0 ? threadIdx.x : blockIdx.x;",
        "int i = max((int)threadIdx.x - 1, 0);",
        "int i = threadIdx.x; out[1] = twice(i);",
    ],
)
def test_the_proof_follows_every_value(declaration):
    (finding,) = report(kernel(f"{declaration} out[0] = i % WIDTH;"), RULE).findings
    assert finding.severity == "information"


@pytest.mark.parametrize(
    "declaration",
    [
        "int i = threadIdx.x - 1;",
        "unsigned u = threadIdx.x - 1; int i = u;",
        "int i = threadIdx.x + n;",
        "int i = threadIdx.x + size;",
        "int i = threadIdx.x + BACK;",
        "int i = out[threadIdx.x];",
        "int i = before();",
        "int i = twice(threadIdx.x - 1);",
        "int i = (signed char)threadIdx.x;",
        "int i = ~threadIdx.x;",
        "int i = threadIdx.x << 28;",
        "int i = threadIdx.x * 1103515245;",
        "int i = threadIdx.x; while (n--) i = i * 31 + blockIdx.x;",
        "int i = threadIdx.x; if (n) i = -1;",
        "int i = threadIdx.x; i--;",
        "int i = threadIdx.x; i += n;",
        "int i = threadIdx.x; lower(i);",
        "int i = threadIdx.x; unseen(i);",
        "int i = threadIdx.x; int &r = i; r = -1;",
        "int i = threadIdx.x; int *p = &i; *p = -1;",
        "int i = threadIdx.x, j = 0; (n ? i : j) = -1;",
        "int i = threadIdx.x; (i += 1) -= 2;",
        "int i = threadIdx.x; [&] { i = -1; }();",
        'int i = threadIdx.x; asm("mov.s32 %0, -1;" : "=r"(i));',
        "int j = 0, i = threadIdx.x; while (n--) { i += j; j--; }",
    ],
)
def test_a_value_that_may_be_negative_gets_neither_finding_nor_offer(declaration):
    text = kernel(f"{declaration} out[0] = i % 8;")
    expect(text, RULE)
    assert not [each for each in report(text, RULE).offers if "`i`" in each.fix.title]


@pytest.mark.parametrize(
    "body",
    [
        "unsigned i = threadIdx.x; out[0] = i % 8;",
        "int i = threadIdx.x; out[0] = i % 8u + i / blockDim.x + i % size;",
        "int i = threadIdx.x; out[0] = i / 2.0f;",
        "int i = threadIdx.x; out[0] = (i - 1) % 8 + n % i;",
        "int i = threadIdx.x % 32; out[0] = i / 4;",
        "int i = threadIdx.x; out[0] = LANE(i);",
        "for (int i = 0; i < 8; i++) out[i] = i % 2;",
    ],
)
def test_a_division_with_nothing_to_gain_is_quiet(body):
    expect(kernel(body), RULE)


def test_the_plain_idiom_gets_only_the_action():
    text = kernel("int band = blockIdx.y;\n    out[band * 16] = 1;")
    result = report(text, RULE)
    (offer,) = result.offers
    assert not result.findings
    assert (offer.fix.title, text[offer.span.start : offer.span.end]) == (
        "Make `band` unsigned",
        "int band = blockIdx.y;",
    )
    assert "unsigned band" in apply_edits(text, offer.fix.edits)


USES = {
    "out[i + 1] = i;": True,
    "if (i < 100 && i < size) out[0] = 0.5f * i;": True,
    "out[1] = twice(i) + (long long)i * n;": True,
    "out += i; i += 2;": True,
    "out[i - 1] = 0;": False,
    "out[i + n] = 0;": False,
    "if (i < n) out[1] = 0;": False,
    "if (i == -1) out[1] = 0;": False,
    "out[1] = -i / 2;": False,
    "n /= i;": False,
    "float f = n ? i : -1; out[1] = f;": False,
    'printf("%d", i);': False,
    "out[1] = min(i, n);": False,
    "out[1] = kind(i);": None,
    "out[1] = least(i + 1, n);": None,
    "out[1] = abs(i - n);": None,
    "auto j = i; out[1] = j - 9 < 0;": None,
    "int2 p{i, 0}; out[1] = p.x;": None,
}


@pytest.mark.parametrize(("use", "safe"), USES.items())
def test_the_fix_is_safe_only_if_no_use_changes(use, safe):
    (finding,) = report(kernel(f"int i = threadIdx.x; out[0] = i % 8; {use}"), RULE).findings
    assert [fix.safe for fix in finding.fixes] == ([] if safe is None else [safe])
    assert ("may change" in finding.message) == (not safe)


SPELLINGS = {
    "const int i = threadIdx.x;": "const unsigned i = threadIdx.x;",
    "int const i = threadIdx.x;": "unsigned const i = threadIdx.x;",
    "signed int i = threadIdx.x;": "unsigned int i = threadIdx.x;",
    "std::int32_t i = threadIdx.x;": "std::uint32_t i = threadIdx.x;",
    "int64_t i = blockIdx.x * 2L + threadIdx.x;": "uint64_t i =",
    "long long i = blockIdx.x * 2L + threadIdx.x;": "unsigned long long i =",
    "int i = threadIdx.x, a = -1;": "unsigned i = threadIdx.x; int a = -1;",
    "const int a = min(n, 1),i = blockIdx.x, *p = 0;": "); const unsigned i = blockIdx.x; const int *p = 0;",
    "int a = -1,\r\n\t    i = threadIdx.x;": "int a = -1;\r\n\t    unsigned i = threadIdx.x;",
    "for (int i = threadIdx.x; i < 99; i += 32)": "for (unsigned i = threadIdx.x;",
    "for (int i = threadIdx.x, j = 0; j < 9; j++)": "for (unsigned i = threadIdx.x, j = 0;",
}


@pytest.mark.parametrize(("before", "after"), SPELLINGS.items())
def test_the_fix_changes_that_variable_alone(before, after):
    assert after in fixed(kernel(f"{before} out[0] = i % 8;"), RULE)


@pytest.mark.parametrize("declaration", ["DECLARE(i);", "for (int i = threadIdx.x, j = -1; j < 9; j++)"])
def test_a_declaration_that_cannot_be_split_has_no_fix(declaration):
    (finding,) = report(kernel(f"{declaration} out[0] = i % 8;"), RULE).findings
    assert not finding.fixes


@needs_nvcc
def test_the_fixes_compile():
    bodies = [f"{each} out[0] = i % 8;" for each in SPELLINGS]
    bodies += [f"int i = threadIdx.x; out[0] = i % 8; {use}" for use in USES]
    assert_compiles(fixed(kernel("".join(f"{{ {body} }}\n" for body in bodies)), RULE))
