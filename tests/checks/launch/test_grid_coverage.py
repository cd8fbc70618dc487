import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched
from tests.support.rules import expect, report

GUARDED = "if (i < n) out[i] = 1;"
IMAGE = """
    __global__ void k(float *out, int width, int height)
    {
        int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
        if (x < width && y < height) out[y * width + x] = 0;
    }
    void run(float *out) { k<<<dim3(%s), dim3(16, 16)>>>(out, 640, 480); }"""
WRAPPER = """
    __global__ void k(float *out, int n) { int i = blockIdx.x * 256 + threadIdx.x; if (i < n) out[i] = 0; }
    void run(float *out, int n) { %s }"""


def test_a_truncating_division_is_blamed():
    expect("""
        __global__ void k(float *out, int n)
        {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) out[i] = 0;
        }
        void run(float *out)
        {
            int n = 1000, blocks = n / 256;
            //                     ^^^^^^^ grid-coverage: No thread gets indices 768 to 999
            k<<<blocks, 256>>>(out, n);
        }
    """)


@pytest.mark.parametrize("shape", ["3, 256", "ceil(1000 / 256), 256", "1, 512", "(1000 + 255) / 256, 128"])
def test_the_grid_ends_before_the_guard(shape):
    assert_only("grid-coverage", "to 999", launched(GUARDED, shape, n=1000))


def test_an_unguarded_kernel_misses_the_remainder():
    assert_only("grid-coverage", "768 of 1000", launched("out[i] = 1;", "1000 / 256, 256", n=1000))


def test_crossed_axes_leave_columns_out():
    assert_only("grid-coverage", "480 to 639", IMAGE % "30, 40")
    assert_no_bugs(IMAGE % "40, 30")


def test_a_guard_admits_sizes_that_the_wrapper_truncates():
    assert_only("grid-coverage", "warning", WRAPPER % "k<<<n / 256, 256>>>(out, n);")


@pytest.mark.parametrize(
    "host",
    [
        "k<<<(n + 255) / 256, 256>>>(out, n);",
        "k<<<n / 256 + 1, 256>>>(out, n);",
        "k<<<(n - 1) / 256 + 1, 256>>>(out, n);",
        "k<<<n / 256 + (n % 256 != 0), 256>>>(out, n);",
        "k<<<ceil(n / 256.0), 256>>>(out, n);",
        "int blocks = n / 256; if (n % 256) blocks++; k<<<blocks, 256>>>(out, n);",
        "assert(n % 256 == 0); k<<<n / 256, 256>>>(out, n);",
        "if (n % 256) return; k<<<n / 256, 256>>>(out, n);",
        "k<<<n / 256, 256>>>(out, n); if (n % 256) k<<<1, 256>>>(out + n / 256 * 256, n % 256);",
    ],
)
def test_wrappers_that_cover_every_size_are_quiet(host):
    assert_no_bugs(WRAPPER % host)


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("for (; i < n; i += gridDim.x * blockDim.x) out[i] = 1;", "1000 / 256, 256"),
        ("while (i < n) { out[i] = 1; i += 512; }", "2, 256"),
        ("for (int j = t; j < n; j += blockDim.x) out[j] = 1;", "1, 256"),
        ("for (int j = 0; j < 4; j++) if (4 * i + j < n) out[4 * i + j] = 1;", "1, 256"),
        ("if (i < n) out[i] = 1; if (i + 512 < n) out[i + 512] = 1;", "2, 256"),
        ("if (i < n) out[i] = in[i] + in[n - 1 - i];", "1000 / 250, 250"),
    ],
)
def test_threads_that_take_several_elements_are_quiet(body, shape):
    assert_no_bugs(launched(body, shape, n=1000))


MATRIX = """
    __global__ void k(float *c, int m, int n) {
        int col = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
        if (row < m && col < n) c[row * n + col] = 0;
    }
    void run(float *c, int m, int n) {
        %s k<<<dim3((%s + 15) / 16, (%s + 15) / 16), dim3(16, 16)>>>(c, m, n);
    }"""


def test_a_grid_with_x_and_y_crossed_is_found_with_no_sizes_in_sight():
    assert_only("grid-coverage", "`gridDim.x` is sized for `m`", MATRIX % ("", "m", "n"))


@pytest.mark.parametrize(
    "launch", [("", "n", "m"), ("assert(m == n);", "m", "n"), ("", "max(m, n)", "max(m, n)")]
)
def test_a_grid_that_covers_both_sizes_is_quiet(launch):
    assert_no_bugs(MATRIX % launch)


TAILS = """
    __global__ void k(float *v, int n) { int i = blockIdx.x * 128 + threadIdx.x; %s v[i] += 1; }
    __global__ void rest(float *v, int from, int n) { int i = from + threadIdx.x; if (i < n) v[i] += 1; }
    int whole(int n) { return n >> 7 << 7; }
    int main() {
        int n = 1000, blocks = n / 128; float *v;
        cudaMallocManaged(&v, n * sizeof(float));
        k<<<blocks, 128>>>(v, n);
        cudaDeviceSynchronize();
        %s
    }"""


@pytest.mark.parametrize("guard", ["if (i < n)", ""])
@pytest.mark.parametrize(
    "tail",
    [
        "rest<<<1, 128>>>(v, whole(n), n);",
        "rest<<<1, 128>>>(v + whole(n), 0, n - whole(n));",
        "for (int j = blocks * 128; j < n; j++) v[j] += 1;",
        "int done = 128 * blocks; library::bump(v + done, n - done);",
        "library::bump_last(v, n, n & 127);",
    ],
)
def test_a_remainder_that_other_code_takes_is_covered(guard, tail):
    assert not report(TAILS % (guard, tail), "grid-coverage").findings


@pytest.mark.parametrize("after", ["rest<<<1, 128>>>(v, 0, 128);", 'printf("%d threads", blocks * 128);'])
def test_other_work_does_not_take_the_remainder(after):
    (finding,) = report(TAILS % ("if (i < n)", after), "grid-coverage").findings
    assert [fix.safe for fix in finding.fixes] == [False]
