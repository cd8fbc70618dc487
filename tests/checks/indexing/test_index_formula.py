import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched
from tests.support.rules import analyse, assert_compiles, expect, fixed, needs_nvcc, report

RULE = "index-formula"
GLOBAL = "blockIdx.x * blockDim.x + threadIdx.x"
SQUARE, WIDE, TALL = "dim3(4, 4), dim3(16, 16)", "dim3(4, 4), dim3(32, 8)", "dim3(4, 4), dim3(8, 32)"


def program(body, *launches, before=""):
    calls = "".join(f"    k<<<{each}>>>(out, in, n, m);\n" for each in launches)
    host = f"void run(float *out, float *in)\n{{\n    int n = 1 << 20, m = 300;\n{calls}}}\n"
    kernel = f"__global__ void k(float *out, const float *in, int n, int m)\n{{\n    {body}\n}}\n"
    return f"{before}{kernel}{host if launches else ''}"


def copy_at(index):
    return f"int i = {index}; if (i < n) out[i] = in[i];"


def image_at(x, y):
    return f"int x = {x}, y = {y}; if (x < m && y < n) out[y * m + x] = 1;"


def summed(start, step):
    return f"float s = 0; for (int i = {start}; i < n; i += {step}) s += in[i]; atomicAdd(out, s);"


def only_finding(text):
    (finding,) = report(text, RULE).findings
    return finding


def test_the_report_names_both_threads_and_the_remedy():
    (finding,) = expect("""
        __global__ void k(float *out)
        {
            int i = blockIdx.x + blockDim.x + threadIdx.x;
            //      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ index-formula: error
            out[i] = 1;
        }
        void run(float *out) { k<<<8, 128>>>(out); }
    """)
    assert (
        "thread (1,0,0) of block (0,0,0) and thread (0,0,0) of block (1,0,0) both get 129" in finding.message
    )
    assert [(fix.title, fix.safe) for fix in finding.fixes] == [(f"Use `{GLOBAL}`", False)]
    assert [each.message for each in finding.related] == ["launched here"]


WRONG = [
    (copy_at("blockIdx.x + blockDim.x + threadIdx.x"), "1, 128", "no thread gets 0", GLOBAL),
    (copy_at("blockIdx.x * blockDim.x * threadIdx.x"), "8, 128", "both get 0", GLOBAL),
    (copy_at("blockIdx.x * blockIdx.x + threadIdx.x"), "8, 128", "both get 1", GLOBAL),
    (copy_at("blockIdx.x + threadIdx.x"), "8, 128", "both get 1", GLOBAL),
    (copy_at("blockIdx.x * gridDim.x + threadIdx.x"), "8, 128", "both get 8", GLOBAL),
    (copy_at("blockIdx.x * gridDim.x + threadIdx.x"), "512, 128", "no thread gets 128", GLOBAL),
    (copy_at("threadIdx.x * blockDim.x + blockIdx.x"), "8, 128", "no thread gets 8", GLOBAL),
    (copy_at("threadIdx.x * blockDim.x + blockIdx.x"), "2048, 1024", "both get 1024", GLOBAL),
    (copy_at("blockIdx.x * 128 + threadIdx.x"), "8, 256", "both get 128", GLOBAL),
    (copy_at("blockIdx.x * 256 + threadIdx.x"), "8, 128", "no thread gets 128", GLOBAL),
    (copy_at("(blockIdx.x << 7) + threadIdx.x"), "8, 256", "both get 128", ""),
    (copy_at("__umul24(blockIdx.x, gridDim.x) + threadIdx.x"), "8, 256", "both get 8", GLOBAL),
    (copy_at("4 * (blockIdx.x * gridDim.x + threadIdx.x)"), "8, 256", "both get 8", f"4 * ({GLOBAL})"),
    (copy_at("blockIdx.x * blockDim.x + threadIdx.x * 4"), "8, 256", "both get 256", ""),
    (copy_at("threadIdx.y * blockDim.y + threadIdx.x"), "1, dim3(32, 8)", "both get 8", "y * blockDim.x"),
    (
        copy_at("(blockIdx.y * gridDim.y + blockIdx.x) * blockDim.x + threadIdx.x"),
        "dim3(8, 2), 64",
        "both get 2",
        "blockIdx.y * gridDim.x",
    ),
    (image_at(GLOBAL, "blockIdx.y * blockDim.x + threadIdx.y"), TALL, "both get 8", "y * blockDim.y"),
    (image_at(GLOBAL, "blockIdx.y * blockDim.x + threadIdx.y"), WIDE, "no thread gets 8", "y * blockDim.y"),
    (summed(GLOBAL, "blockDim.x"), "8, 128", "in round 2", "+= blockDim.x * gridDim.x"),
    (summed(GLOBAL, "gridDim.x"), "8, 128", "both get 8", "+= blockDim.x * gridDim.x"),
    (summed(GLOBAL, "gridDim.x + blockDim.x"), "8, 128", "both get 136", "+= blockDim.x * gridDim.x"),
    (summed("threadIdx.x", "gridDim.x * blockDim.x"), "8, 128", "no thread gets 128", ""),
    (summed("blockIdx.x + blockDim.x + threadIdx.x", "blockDim.x * gridDim.x"), "8, 128", "129", GLOBAL),
    (f"int i = {GLOBAL}; while (i < n) {{ out[i] += 1; i += gridDim.x; }}", "8, 128", "both get 8", ""),
    ("int b = blockIdx.x, t = threadIdx.x; int i = b * gridDim.x; i += t; out[i] = 1;", "8, 64", "get 8", ""),
    ("int i = blockIdx.x * 32 + threadIdx.x; if (i >= n) return; *(out + i) = 1;", "8, 64", "get 32", GLOBAL),
]


@pytest.mark.parametrize(("body", "launch", "witness", "mended"), WRONG)
def test_a_wrong_formula_is_reported_once_with_its_witness(body, launch, witness, mended):
    text = program(body, launch)
    assert witness in only_finding(text).message
    if mended:
        after = fixed(text, RULE)
        assert mended in after
        expect(after, RULE)


@needs_nvcc
def test_the_fixes_compile():
    texts = (fixed(program(body, launch), RULE) for body, launch, *_ in WRONG)
    assert_compiles("".join(f"namespace n{number} {{\n{text}}}\n" for number, text in enumerate(texts)))


def test_a_formula_is_followed_through_helpers_and_constants():
    expect("""
        constexpr int TILE = 128;
        __device__ int position(int size) { return blockIdx.x * size + threadIdx.x; }
        //                                         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ index-formula: both get 128
        __device__ void put(float *to, int i) { to[i] = 1; }
        __global__ void k(float *out) { put(out, position(TILE)); }
        void run(float *out) { k<<<8, 256>>>(out); }
    """)


def test_a_grid_that_follows_a_free_input_is_tried_in_several_sizes():
    kernel = program(copy_at("blockIdx.x * gridDim.x + threadIdx.x"))
    host = "void run(float *out, int n) { k<<<(n + 1023) / 1024, 1024>>>(out, out, n, 0); }"
    assert only_finding(kernel + host).severity == "warning"


def test_a_template_argument_counts_for_its_launch():
    kernel = "template <int B> __global__ void k(float *out) { out[blockIdx.x * B + threadIdx.x] = 1; }\n"
    expect(kernel + "void run(float *out) { k<64><<<8, 64>>>(out); k<128><<<8, 128>>>(out); }", RULE)
    assert only_finding(kernel + "void run(float *out) { k<64><<<8, 128>>>(out); }")


@pytest.mark.parametrize(
    "body",
    [
        copy_at("blockIdx.x + blockDim.x + threadIdx.x"),
        copy_at("blockIdx.y * blockDim.y * threadIdx.y"),
        copy_at("blockIdx.x * gridDim.x + threadIdx.x"),
        summed(GLOBAL, "blockDim.x"),
    ],
)
def test_what_is_wrong_for_nearly_every_launch_needs_none(body):
    assert only_finding(program(body)).severity == "warning"


@pytest.mark.parametrize(
    "body",
    [
        copy_at("blockIdx.x * 256 + threadIdx.x"),
        copy_at("blockIdx.x + threadIdx.x"),
        image_at(GLOBAL, "blockIdx.y * blockDim.x + threadIdx.y"),
        "out[blockIdx.x * gridDim.x + threadIdx.x] = 1;",
        summed("threadIdx.x", "blockDim.x * gridDim.x"),
    ],
)
def test_what_some_launch_makes_right_is_quiet_without_one(body):
    expect(program(body), RULE)


RIGHT = {
    "the usual index": (copy_at(GLOBAL), "8, 128"),
    "a transposed layout": (copy_at("threadIdx.x * gridDim.x + blockIdx.x"), "8, 128"),
    "as many blocks as threads": (copy_at("blockIdx.x * gridDim.x + threadIdx.x"), "64, 64"),
    "one block": (copy_at("blockIdx.x + threadIdx.x"), "1, 64"),
    "one thread": (copy_at("blockIdx.x + threadIdx.x"), "64, 1"),
    "a square block": (image_at(GLOBAL, "blockIdx.y * blockDim.x + threadIdx.y"), SQUARE),
    "a warp per row": ("int r = blockIdx.x * blockDim.y + threadIdx.y; if (!threadIdx.x) out[r] = 1;", WIDE),
    "two items": (
        "int i = blockIdx.x * 256 + threadIdx.x; if (i < n) { out[i] = 1; out[i + 128] = 1; }",
        "8, 128",
    ),
    "two items by a step": (
        "int i = blockIdx.x * 256 + threadIdx.x; if (i < n) out[i] = 1; i += 128;if (i < n) out[i] = 1;",
        "8, 128",
    ),
    "items in a loop": (
        "int i = blockIdx.x * 512 + threadIdx.x;for (int j = 0; j < 4; j++) if (i < n) out[i + j * 128] = 1;",
        "8, 128",
    ),
    "items by a moving pointer": (
        "int i = blockIdx.x * 512 + threadIdx.x; if (i >= n) return; float *p = out + i;"
        "for (int j = 0; j < 4; j++) { *p = 1; p += blockDim.x; }",
        "8, 128",
    ),
    "items in a lambda": (
        "int i = blockIdx.x * 256 + threadIdx.x; auto f = [&] { out[i + 128] = 1; };"
        "if (i < n) out[i] = 1; f();",
        "8, 128",
    ),
    "items in a call": (
        "int i = blockIdx.x * 256 + threadIdx.x; if (i < n) out[i] = 1; rest(out, i);",
        "8, 128",
    ),
    "a tile in row steps": (
        "int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;"
        "for (int j = 0; j < 32; j += 8) if (y < n) out[(y + j) * m + x] = 1;",
        WIDE,
    ),
    "a gap that another axis fills": (
        "int i = blockIdx.x * 256 + threadIdx.x; if (i < n) out[i + 32 * threadIdx.y] = 1;",
        "8, dim3(32, 8)",
    ),
    "a halo": (
        "int i = blockIdx.x * 128 + threadIdx.x; if (threadIdx.x >= 16 && threadIdx.x < 144) out[i] = in[i];",
        "8, 160",
    ),
    "a halo by an unsigned test": (
        "if (threadIdx.x - 1 < 128) out[blockIdx.x * 128 + threadIdx.x] = 1;",
        "8, 130",
    ),
    "a halo by an early return": (
        "int i = blockIdx.x * 128 + threadIdx.x; if (m) { if (threadIdx.x >= 128) return; }"
        "else return; out[i] = 1;",
        "8, 160",
    ),
    "a halo by a flag": (
        "bool inner = true; if (threadIdx.x >= 64) inner = false;"
        "if (inner) out[blockIdx.x * 64 + threadIdx.x] = 1;",
        "8, 96",
    ),
    "a guard by an argument": ("if (threadIdx.x < m) out[blockIdx.x * 64 + threadIdx.x] = 1;", "8, 128"),
    "a guard by data": ("if (in[threadIdx.x] > 0) out[blockIdx.x * 64 + threadIdx.x] = 1;", "8, 128"),
    "a guard by a call": ("if (leader()) out[blockIdx.x + threadIdx.x] = 1;", "8, 128"),
    "a guard by a switch": ("switch (threadIdx.x) { case 0: out[blockIdx.x + threadIdx.x] = 1; }", "8, 128"),
    "overlapping windows": (f"out[{GLOBAL}] = in[blockIdx.x * 64 + threadIdx.x];", "8, 128"),
    "a filter's taps": ("atomicAdd(&out[blockIdx.x], in[blockIdx.x + threadIdx.x]);", "8, 128"),
    "a product of polynomials": ("atomicAdd(&out[blockIdx.x + threadIdx.x], in[threadIdx.x]);", "8, 128"),
    "twiddle factors": (f"out[{GLOBAL}] = in[blockIdx.x * threadIdx.x % n];", "8, 128"),
    "a diagonal": (
        f"int x = {GLOBAL}, y = blockIdx.y * blockDim.y + threadIdx.y; out[y * m + x] = in[x + y];",
        SQUARE,
    ),
    "padded rows": ("out[blockIdx.x * 128 + threadIdx.x] = 1;", "8, 100"),
    "a block per row": (
        "for (int c = threadIdx.x; c < m; c += blockDim.x) out[blockIdx.x * m + c] = 1;",
        "8, 512",
    ),
    "a missing guard": ("out[blockIdx.x * 100 + threadIdx.x] = 1;", "8, 128"),
    "a seed": (f"out[{GLOBAL}] = blockIdx.x + blockDim.x + threadIdx.x;", "8, 128"),
    "shared memory": ("__shared__ float s[512]; s[blockIdx.x + threadIdx.x] = 1;", "8, 128"),
    "a grid-stride loop": (summed(GLOBAL, "blockDim.x * gridDim.x"), "8, 128"),
    "a block-stride loop in one block": (summed(GLOBAL, "blockDim.x"), "1, 128"),
    "a loop over rows": (summed("blockIdx.x", "gridDim.x"), "8, 128"),
    "a loop within the block's part": (
        f"for (int i = {GLOBAL}; i < (blockIdx.x + 2) * blockDim.x; i += blockDim.x) atomicAdd(out, in[i]);",
        "8, 128",
    ),
    "an unrolled grid-stride loop": (
        f"int s = blockDim.x * gridDim.x; for (int i = {GLOBAL}; i < n; i += 2 * s) out[i] = out[i + s] = 1;",
        "8, 128",
    ),
    "a stride mended later": (f"int s = blockDim.x; s *= gridDim.x; {summed(GLOBAL, 's')}", "8, 128"),
    "a stride set by reference": (f"int s = blockDim.x; widen(s); {summed(GLOBAL, 's')}", "8, 128"),
    "a triangle": (f"int i = {GLOBAL}; for (int j = i; j < n; j++) out[i] += in[j];", "8, 128"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_legitimate_layout_is_quiet(name):
    expect(program(*RIGHT[name]), RULE)


def image(index, width, height, elements="width * height"):
    return f"""
        __global__ void k(float *out, int width, int height)
        {{
            int x = {GLOBAL}, y = blockIdx.y * blockDim.y + threadIdx.y;
            if (x >= width || y >= height) return;
            out[{index}] = 1;
        }}
        int main()
        {{
            int width = {width}, height = {height};
            float *out;
            cudaMalloc(&out, {elements} * sizeof(float));
            k<<<dim3((width + 15) / 16, (height + 15) / 16), dim3(16, 16)>>>(out, width, height);
        }}
    """


@pytest.mark.parametrize(
    ("width", "height", "witness"),
    [(640, 480, "row 0, column 480 and row 1, column 0"), (480, 640, "no row and column give 480")],
)
def test_rows_flattened_with_their_own_number(width, height, witness):
    text = image("y * height + x", width, height)
    assert witness in only_finding(text).message
    assert "out[y * width + x]" in fixed(text, RULE)


@pytest.mark.parametrize(
    "text",
    [
        image("y * width + x", 640, 480),
        image("x * height + y", 640, 480),
        image("y * height + x", 500, 500),
        image("y * height + x", 20, 500, "height * height"),
    ],
    ids=["row-major", "column-major", "square", "the first columns of a square"],
)
def test_right_flattenings_are_quiet(text):
    expect(text, RULE)


def unguarded(text):
    return text.replace("if (x >= width || y >= height) return;", "")


def test_without_guards_the_launch_and_the_buffer_show_the_extents():
    assert "both give 480" in only_finding(unguarded(image("y * height + x", 640, 480))).message
    expect(unguarded(image("y * width + x", 640, 480)), RULE)
    expect(unguarded(image("x * height + y", 640, 480)), RULE)
    expect(unguarded(image("y * width + x", 100, 100)), RULE)


def split(row, column):
    return program(f"int i = {GLOBAL}; if (i < n * m) out[i] = in[{row}] * in[{column}];", "8, 128")


def test_an_index_split_with_two_extents():
    assert "0 and 300 both give (0, 0)" in only_finding(split("i / n", "i % m")).message
    expect(split("i / m", "i % m"), RULE)
    expect(split("i / n + i % n", "i / m + i % m"), RULE)


VOTE = "unsigned v = __ballot_sync(0xffffffff, in[0] > 0); if (threadIdx.x % 32 == 0) atomicAdd(out, v);"


def shuffled(first, width=""):
    return (
        f"float v = in[0]; for (int d = {first}; d > 0; d /= 2) v += __shfl_down_sync(~0u, v, d{width});"
        "if ((threadIdx.x & 31) == 0) atomicAdd(out, v);"
    )


@pytest.mark.parametrize("body", [VOTE, shuffled(16)])
def test_a_lane_number_needs_the_row(body):
    text = program(body, SQUARE)
    assert "thread (0,1,0) gets 0 but is in lane 16" in only_finding(text).message
    assert "(threadIdx.y * blockDim.x + threadIdx.x)" in fixed(text, RULE)


@pytest.mark.parametrize(
    ("body", "launch"),
    [
        (VOTE, WIDE),
        (VOTE, "8, 48"),
        (shuffled(8), SQUARE),
        (shuffled(16, ", 16"), SQUARE),
        ("out[threadIdx.x % 32] = 1;", SQUARE),
    ],
)
def test_a_lane_number_within_a_row_is_quiet(body, launch):
    expect(program(body, launch), RULE)


@pytest.mark.parametrize(
    "helper",
    [
        "struct At { int x, y; }; __device__ At at() { At c; c.x = %s; c.y = %s; return c; }",
        "__device__ int2 at() { return make_int2(%s, %s); }",
    ],
)
def test_a_formula_is_followed_through_a_struct(helper):
    text = (
        helper
        + """
        __global__ void k(float *a) { auto c = at(); if (c.y < 300 && c.x < 512) a[c.y * 512 + c.x] = 0; }
        void run(float *a) { k<<<dim3(16, 38), dim3(32, 8)>>>(a); }"""
    )
    x = "blockIdx.x * blockDim.x + threadIdx.x"
    assert_only("index-formula", "`blockDim.y`", text % (x, "blockIdx.y * blockDim.x + threadIdx.y"))
    assert_no_bugs(text % (x, "blockIdx.y * blockDim.y + threadIdx.y"))


@pytest.mark.parametrize("step", ["s = s * s * n;", "s = s * s + t + n;", "s = (s + n) * (s - t);"])
def test_repeated_squaring_is_not_expanded(step):
    assert_no_bugs(launched(f"float s = in[i]; {step * 200} out[i] = s;"))


@pytest.mark.parametrize("step", ["s = (v - n * s) * s;", "s = s * s * v;", "if (n) { if (i) s = v; }"])
def test_a_chain_that_doubles_at_each_step_stays_small_enough_to_compare(step):
    analysis = analyse(launched(f"float s = in[i], v = in[0]; {step * 100} out[i] = s;"))
    (*_, stored) = analysis.summary(analysis.launches_of(analysis.kernels[0])[0]).events
    assert stored.value.term.size <= 2000


PRODUCT = """
    __global__ void k(const float *a, const float *b, float *c, int columns) {
        int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
        c[y * columns + x] = %(value)s;
    }
    int main() {
        const int rows = %(rows)d, columns = %(columns)d;
        float *a, *b, *c;
        cudaMalloc(&a, 4 * rows), cudaMalloc(&b, 4 * columns), cudaMalloc(&c, 4 * rows * columns);
        k<<<dim3(%(x)s / 16, %(y)s / 8), dim3(16, 8)>>>(a, b, c, columns);
    }"""


@pytest.mark.parametrize(("rows", "columns"), [(192, 64), (64, 192)])
@pytest.mark.parametrize(
    ("value", "words"), [("a[y] * b[x]", "The grid's axes are swapped"), ("1", "or, if")]
)
def test_a_right_formula_under_a_swapped_grid(rows, columns, value, words):
    sizes = {"rows": rows, "columns": columns, "value": value}
    (finding,) = report(PRODUCT % (sizes | {"x": "rows", "y": "columns"}), "index-formula").findings
    assert words in finding.message
    assert f"size the grid's x for {columns} and its y for {rows}" in finding.message
    assert not report(
        PRODUCT % (sizes | {"x": "columns", "y": "rows"}), "index-formula", "out-of-bounds"
    ).findings
