import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched
from tests.support.rules import expect, report

WRAPPER = """
    void run(int n)
    {
        float *x;
        cudaMalloc(&x, n * sizeof(float));
        k<<<(n + 255) / 256, 256>>>(x, n);
    }"""


def wrapped(body):
    return f"__global__ void k(float *x, int n) {{ int i = blockIdx.x * 256 + threadIdx.x; {body} }}{WRAPPER}"


def test_the_witness_names_the_thread_the_size_and_the_call():
    (finding,) = expect("""
        __global__ void clear(float *x)
        {
            x[blockIdx.x * 256 + threadIdx.x] = 0;
            //^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ out-of-bounds: error: Thread (232,0,0) of block (3,0,0)
        }
        void clear_all(float *x, int n) { clear<<<(n + 255) / 256, 256>>>(x); }
        int main()
        {
            float *x;
            cudaMalloc(&x, 1000 * sizeof(float));
            clear_all(x, 1000);
        }
    """)
    assert "writes `x[1000]`, but `x` has 1000 elements" in finding.message
    assert "the launch on line 5, called from line 10" in finding.message


OVERRUNS = {
    "inclusive guard": ("if (i <= n) out[i] = 1;", "`i <= n`"),
    "early exit": ("if (i > n) return; out[i] = 1;", "`i > n`"),
    "next element": ("if (i < n) out[i] = in[i + 1];", "`in[1000]`"),
    "previous element": ("if (i < n) out[i] = in[i - 1];", "`in[-1]`"),
    "unsigned test": ("size_t at = i; if (i < n) out[i] = at - 1 >= 0 ? in[at - 1] : 0;", "`in[-1]`"),
    "read before the guard": ("float v = in[i]; if (i < n) out[i] = v;", "`in[1000]`"),
    "wrong order": ("if (in[i] > 0 && i < n) out[i] = 1;", "`in[1000]`"),
    "strided loop": ("for (int j = i; j <= n; j += 1024) out[j] = 1;", "`out[1000]`"),
    "last round": ("if (i == 0) for (int j = 0; j <= n; j++) out[j] = 1;", "`out[1000]`"),
    "moved pointer": ("out += 4; if (i < n) *(out + i) = 1;", "`out[1000]`"),
    "vector": ("if (i * 4 <= n) ((float4 *)out)[i] = make_float4(0, 0, 0, 0);", "16 bytes"),
    "shared": ("__shared__ float s[128]; s[t] = 1; if (i < n) out[i] = s[t];", "`s[128]`"),
    "shared rows": ("__shared__ float s[8][16]; s[t / 16][t % 16] = 1;", "`s[8][0]`"),
    "local": ("float a[4]; for (int j = 0; j <= 4; j++) a[j] = j; if (i < n) out[i] = a[0];", "`a[4]`"),
    "constant": ("if (i < n) out[i] = weights[t];", "`weights[9]`"),
    "atomic": ("atomicAdd(&out[i], 1);", "`out[1000]`"),
    "several buffers": ("out[i] = in[i];", "[1000]`"),
}


@pytest.mark.parametrize("name", OVERRUNS)
def test_an_overrun_is_reported_once(name):
    body, words = OVERRUNS[name]
    assert_only("out-of-bounds", words, launched(body, "4, 256", "__constant__ float weights[9];", 1000))


@pytest.mark.parametrize(
    "body",
    [
        "if (i < n) out[i] = in[i];",
        "if (i >= n) return; out[i] = in[n - 1 - i];",
        "if (i <= n - 1) out[i] = 1;",
        "if (!(n > i)) return; out[i] = 1;",
        "if (i > 0 && i + 1 < n) out[i] = in[i - 1] + in[i + 1];",
        "if (i < n) out[i] = in[min(i + 1, n - 1)] + in[max(i - 1, 0)];",
        "if (i < n) out[i] = i + 1 < n ? in[i + 1] : 0;",
        "if (i < n && in[i] > 0) out[i] = in[(i + 1) % n];",
        "for (int j = i; j < n; j += gridDim.x * blockDim.x) out[j] = 1;",
        "float *p = &out[i]; if (p < out + n) *p = 1;",
        "const float &v = in[min(i, n - 1)]; if (i < n) out[i] = v;",
        "if (i < n) out[i] = in[(int)in[i]];",
        "if (i < in[0]) out[i] = 1;",
        "if (i < n) out[i] = sizeof(in[5000]);",
        "if (i >= 1 && i <= n) out[i - 1] = 1;",
        "if (i < n / 4) ((float4 *)out)[i] = ((const float4 *)in)[i];",
        "if (i == 0) for (int j = 0; j < 5000; j++) { if (j == n) break; out[j] = 1; }",
    ],
)
def test_guarded_clamped_and_unknown_indices_are_quiet(body):
    is_open = any(part in body for part in ("(int)in[i]", "in[0]", "break"))
    assert_no_bugs(launched(body, "4, 256", n=1000), "partial" if is_open else "complete")


@pytest.mark.parametrize("grid", ["100", "blocks"])
@pytest.mark.parametrize("n", [256000, 270000])
def test_whichever_block_meets_the_bound_of_a_grid_stride_loop(grid, n):
    loop = "for (; i %s n; i += gridDim.x * blockDim.x) out[i] = 1;"
    assert_only("out-of-bounds", "`i <= n`", launched(loop % "<=", f"{grid}, 256", "extern int blocks;", n))
    assert_no_bugs(launched(loop % "<", f"{grid}, 256", "extern int blocks;", n))


def test_a_guard_that_falls_short_for_sampled_sizes_is_a_warning():
    assert_only("out-of-bounds", "warning", wrapped("if (4 * i < n) ((float4 *)x)[i] = float4{};"))


def test_a_count_that_is_never_tested_is_a_warning():
    assert_only("out-of-bounds", "never tests", wrapped("x[i] = 0;"))


def test_sampled_sizes_alone_are_no_bug():
    assert_no_bugs(wrapped("if (4 * i + 3 < n) ((float4 *)x)[i] = float4{};"))


UNSIZED = "__global__ void k(float *x, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x; %s }"


def severities(text):
    return [each.severity for each in report(text, "out-of-bounds").findings]


@pytest.mark.parametrize("name", ["n", "last", "pos"])
def test_an_inclusive_bound_is_a_warning_by_any_name(name):
    kernel = UNSIZED.replace("int n", f"int {name}")
    assert severities(kernel % f"if (i <= {name}) x[i] = 0;") == ["warning"]
    assert severities(kernel % f"if (i < {name}) x[i] = 0;") == []


@pytest.mark.parametrize(
    ("body", "grid"),
    [
        ("x[i] = 0;", "(n + 255) / 256"),
        ("x[i] /= n;", ""),
        ("x[i] = i == n - 1;", ""),
        ("x[blockIdx.y * n + i] = 0;", ""),
        ("for (int j = 0; j < n; j++) x[i] += j;", ""),
    ],
)
def test_a_bound_that_the_code_treats_as_a_count_is_a_warning(body, grid):
    launch = f"void run(float *x, int n) {{ k<<<{grid}, 256>>>(x, n); }}" if grid else ""
    assert severities(UNSIZED % f"if (i <= n) {body}" + launch) == ["warning"]


@pytest.mark.parametrize(("count", "last"), [("n", "n - 1"), ("n + 1", "n")])
def test_the_last_index_that_the_host_passes_is_quiet(count, last):
    launch = f"void run(float *x, int n) {{ int all = {count}; k<<<(all + 255) / 256, 256>>>(x, {last}); }}"
    assert severities(UNSIZED % "if (i <= n) x[i] = 0;" + launch) == []


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        ("if (i <= n) x[i] = 0;", "0, count - 1"),
        ("if (i >= from && i <= n) x[i] = 0;", ""),
        ("if (i < from || i > n) return; x[i] = 0;", ""),
        ("int at = from + i; if (at <= n) x[at] = 0;", ""),
        ("if (i <= n) x[i] = i == n;", ""),
        ("if (i <= n) x[i] = table[min(i + 1, n)];", ""),
        ("if (i <= n) x[i] = 1.0f / (n + 1);", ""),
    ],
)
def test_a_bound_that_the_code_treats_as_an_index_may_be_reached(body, arguments):
    launch = f"void run(float *x, int count) {{ k<<<count / 256 + 1, 256>>>(x, {arguments}); }}"
    assert_no_bugs(f"""__device__ float table[4096]; __global__ void k(float *x, int from, int n) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x; {body} }} {launch if arguments else ""}""")


def test_a_buffer_with_room_for_the_bound_is_quiet():
    assert_no_bugs(wrapped("if (i <= n) x[i] = 0;").replace("n * sizeof", "(n + 1) * sizeof"))


def test_the_last_round_of_a_loop_over_a_row_meets_its_bound():
    body = "int width = n / 8; for (int j = t; j %s width; j += 256) out[i] += in[blockIdx.x * width + j];"
    text = launched(body, "4, 256", n=40000)
    assert_only("out-of-bounds", "`j <= width`", text % "<=")
    assert_no_bugs(text % "<")


def test_a_guard_that_admits_the_slot_of_a_warp_that_is_not_there():
    body = """__shared__ float s[32]; if (t %% 32 == 0) s[t / 32] = in[t]; __syncthreads();
        if (t %s blockDim.x / 32 && s[t] > 0) out[t] = 1;"""
    assert_only("out-of-bounds", "`t <= blockDim.x / 32`", launched(body % "<="))
    assert_no_bugs(launched(body % "<"))


LOADED_COUNT = """
    __global__ void k(const int *table, const float *in, float *out) {
        int b = blockIdx.x, t = threadIdx.x, m = %s;
        if (%s) out[b * 256 + %s] = %s;
    }"""
DISTANCE = "table[b + 1] - table[b]"


@pytest.mark.parametrize(
    ("count", "value"), [(DISTANCE, "0"), ("table[b]", "1.0f / m"), ("table[b]", "t == m - 1")]
)
def test_an_inclusive_guard_on_a_loaded_count(count, value):
    assert_only("out-of-bounds", "`t <= m`", LOADED_COUNT % (count, "t <= m", "t", value))


@pytest.mark.parametrize(
    ("count", "test", "index"),
    [
        (DISTANCE, "t < m", "t"),
        ("table[b]", "t <= m", "t"),
        (DISTANCE, "t >= 1 && t <= m", "t - 1"),
        (DISTANCE, "t + 1 <= m", "t"),
        (DISTANCE, "t <= m && in[m + 1] > 0", "t"),
    ],
)
def test_a_loaded_bound_that_may_be_an_index_is_quiet(count, test, index):
    assert_no_bugs(LOADED_COUNT % (count, test, index, 0), "partial" if "in[m + 1]" in test else "complete")


def test_an_overrun_that_only_a_corner_block_makes():
    body = "int y = blockIdx.y; if (i < 64 && y < %d) out[y * 64 + i] = 1;"
    assert_only("out-of-bounds", "block (0,39,0)", launched(body % 64, "dim3(3, 40), 64", n=64 * 30))
    assert_no_bugs(launched(body % 30, "dim3(3, 40), 64", n=64 * 30))


@pytest.mark.parametrize(
    "body",
    [
        "if (i + 4 * blockDim.x <= n) x[i + blockDim.x] = x[i + 3 * blockDim.x];",
        "int Imax = n - 1; if (i <= Imax) x[i] = 0;",
        "int stopx = n - 1; if (i <= stopx) x[i] = 0;",
        "int w = min(i, 3); for (int j = 0; j < w; j++) x[4 * i + j] = 0;",
    ],
)
def test_inclusive_tests_that_admit_no_count_are_quiet(body):
    index = "int i = blockIdx.x * blockDim.x + threadIdx.x;"
    assert_no_bugs(f"__global__ void k(float *x, int n) {{ {index} {body} }}")


def test_steps_over_elements_of_unknown_size_are_no_overrun():
    body = "auto *p = (const lib::Packed *)in; out[t] = ((const char4 *)%s)->x;"
    assert_no_bugs(launched(body % "&p[t]"), "partial")
    assert_no_bugs(launched(body % "(p + t)"), "partial")


RING = """
    __global__ void k(float *ring, int step) {
        int slot = blockIdx.x;
        if (threadIdx.x == 0 && slot <= step) { %s }
    }
    void run(float *ring, int step, int slots) { k<<<slots, 32>>>(ring, step %% slots + 1); }"""


@pytest.mark.parametrize(
    "body", ["ring[step - slot] += 1;", "int at = 4096 + step - slot; atomicAdd(&ring[at], 1);"]
)
def test_an_index_that_counts_back_from_the_bound_may_reach_it(body):
    assert_no_bugs(RING % body)


def test_an_index_that_counts_back_from_the_last_element_may_not():
    assert_only("out-of-bounds", "", RING % "ring[step - slot - 1] += 1;")


PIXELS = """
    __global__ void k(const unsigned char *bytes, float *out, int n) {
        int x = blockIdx.x * blockDim.x + threadIdx.x;
        if (4 * x + %d > n) return;
        out[x] = *(const unsigned *)(bytes + 4 * x);
    }"""


@pytest.mark.parametrize("added", [1, 4])
def test_an_end_may_equal_the_count(added):
    assert_no_bugs(PIXELS % added)


def test_the_last_index_of_a_wide_access_may_not():
    assert severities(PIXELS % 3) == ["warning"]


def test_an_array_whose_length_the_build_defines_is_not_as_short_as_its_list():
    kernel = "__global__ void k(float *out) { float sums[%s] = {0}; out[threadIdx.x] = sums[1]; }"
    assert_no_bugs(kernel % "STEPS - 1")
    assert_only("out-of-bounds", "", kernel % "")


LONG_LOOPS = {
    "counts in floats": (
        """__shared__ float taps[200];
        for (float at = -100; at %s 100; at++) taps[(int)at + 100] = at;""",
        1,
        "<",
        "<=",
    ),
    "counts in floats in few threads": (
        """__shared__ float taps[32][200];
        if (threadIdx.x < 30) return;
        for (float at = -100; at %s 100; at++) taps[threadIdx.x][(int)at + 100] = at;""",
        32,
        "<",
        "<=",
    ),
    "an inner loop reuses the counter's name": (
        """__shared__ float sums[500];
        for (int i = 0; i < %d; i++) {
            float sum = 0;
            for (int i = 0; i < 2; i++) sum += out[i];
            sums[i] = sum;
        }""",
        1,
        500,
        501,
    ),
}


@pytest.mark.parametrize(("body", "threads", "fits", "overruns"), LONG_LOOPS.values(), ids=LONG_LOOPS)
def test_a_long_loop_is_followed_to_its_last_round(body, threads, fits, overruns):
    kernel = f"""
        __global__ void k(float *out) {{ {body} }}
        void run(float *out) {{ k<<<1, {threads}>>>(out); }}"""
    assert_no_bugs(kernel % fits)
    assert_only("out-of-bounds", "", kernel % overruns)


def test_a_long_loop_spares_an_outer_variable_whose_name_it_reuses():
    body = """int last = %d;
        for (int round = 0; round < 1000; round++)
            for (int last = 0; last < 2; last++) out[t] += in[last];
        if (t == 0) out[last] = 0;"""
    assert_no_bugs(launched(body % 0))
    assert_only("out-of-bounds", "`out[256]`", launched(body % 256))


BY_DTYPE = """
    template <typename T> __global__ void fill(T *out, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i %s n) out[i] = 0;
    }
    torch::Tensor zeros(torch::Tensor like, int n) {
        auto out = torch::empty({n}, like.options());
        if (like.scalar_type() == at::ScalarType::Short)
            fill<<<n / 256 + 1, 256>>>(out.data_ptr<short>(), n);
        else
            fill<<<n / 256 + 1, 256>>>(%s, n);
        return out;
    }"""


@pytest.mark.parametrize("pointer", ["out.data_ptr<float>()", "(float *)out.data_ptr()"])
def test_each_branch_gives_a_tensor_its_own_element_type(pointer):
    assert_no_bugs(BY_DTYPE % ("<", pointer))
    assert_only("out-of-bounds", "admits its bound", BY_DTYPE % ("<=", pointer))


ODD_SIZES_ONLY = """
    __global__ void k(float *points, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) points[%s] = 0;
    }
    void run(torch::Tensor points) {
        int n = points.size(0);
        if (n %% 2) k<<<(n + 255) / 256, 256>>>(points.data_ptr<float>(), n);
    }
    __global__ void other(int n) {}
    void both(torch::Tensor points) { other<<<points.size(0), 32>>>(1); run(points); }"""


def test_a_tensor_may_have_more_dimensions_in_a_kernel_for_odd_sizes():
    assert_no_bugs(ODD_SIZES_ONLY % "4 * i")
    assert_only("out-of-bounds", "falls short", ODD_SIZES_ONLY % "i + 1")


@pytest.mark.parametrize("eight", ["__builtin_ctz(256)", "__builtin_popcountll(0xFF00000000)"])
def test_the_compilers_bit_counts_are_constants(eight):
    body = f"constexpr int SHIFT = {eight}; if (t == 0) out[(1 << SHIFT) - %d] = 0;"
    assert_no_bugs(launched(body % 1))
    assert_only("out-of-bounds", "`out[256]`", launched(body % 0))


def test_a_lambda_from_the_host_calls_the_devices_version_of_a_function():
    text = """
        __host__ __device__ int slot() {
        #ifdef __CUDA_ARCH__
            return 32;
        #endif
            return 0;
        }
        template <class T> __global__ void k(T f) { __shared__ int s[32]; s[f() + threadIdx.x] = 1; }
        void start() { k<<<1, 32>>>([] __device__() { return slot(); }); }
    """
    assert [each.severity for each in report(text, "out-of-bounds").findings] == ["error"]
