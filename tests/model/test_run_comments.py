import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warplens_rules.model.memory_reader import MemoryReader
from warplens_rules.model.run_comments import comment_errors, kernel_comments, run_requests
from warplens_rules.model.run_request import BufferRequest
from warplens_rules.model.workspace import Workspace

KERNEL = "__global__ void k(int n, float a, float *y) { y[0] = a * n; }\n"
CONSTANTS = {"SIDE": 12, "tuning::WARPS": 4, "sizeof(Cell)": 24}.get


def program_of(text):
    return Workspace(MemoryReader({"a.cu": text})).program(MemoryReader.path("a.cu"))


def requests(text, position=0):
    program = program_of(text)
    assert not comment_errors(program, CONSTANTS)
    return run_requests(program, program.kernels[position], CONSTANTS)


def value(expression, before=""):
    return requests(f"{before}// warplens: run <<<1, 1>>>(a = {expression})\n{KERNEL}")[0].arguments["a"]


def errors(text):
    found = comment_errors(program_of(text), CONSTANTS)
    return [(text[error.span.start : error.span.end], str(error)) for error in found]


def test_shape_and_arguments_may_name_each_other_in_any_order():
    comment = "// warplens: run <<<(n + 255) / 256, dim3(16, 2), 4 * n>>>(y = ones(n), a = 2.0f, n = 1000)\n"
    (request,) = requests(comment + KERNEL)
    assert (request.grid, request.block, request.shared_bytes) == ((4, 1, 1), (16, 2, 1), 4000)
    assert request.arguments == {"y": BufferRequest("ones", 1000), "a": 2.0, "n": 1000}


def test_values_may_be_given_by_place():
    (request,) = requests('// warplens: run <<<{2, 3}, 1>>>(5, -1, y = load("a, b}.npy"))\n' + KERNEL)
    assert request.grid == (2, 3, 1)
    assert request.arguments == {"n": 5, "a": -1, "y": BufferRequest("load", None, "a, b}.npy")}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-7 / 2", -3),
        ("-7 % 4", -3),
        ("7 / 2.0", 3.5),
        ("1 << 20", 1 << 20),
        ("0x10u + 010 + 0b11", 27),
        ("0x1.8p1f", 3.0),
        ("'a'", 97),
        ("(int)3.9", 3),
        ("(unsigned char)-1", 255),
        ("(size_t)3 * sizeof(float4) + sizeof(unsigned long long) + sizeof(Cell)", 80),
        ("SIDE > 10 && !false ? tuning::WARPS : 1 / 0", 4),
        ("std::min(SIDE, 5)", 5),
        ("-INFINITY", -math.inf),
        ("{1, {2.5, zeros(3)}, {},}", (1, (2.5, BufferRequest("zeros", 3)), ())),
        ("make_float2(1, 2)", (1, 2)),
    ],
)
def test_values_follow_c(expression, expected):
    assert value(expression) == expected


def test_macros_expand():
    assert value("UP(N, 32)", "#define N 100\n#define UP(a, b) (((a) + (b) - 1) / (b))\n") == 4


def test_template_arguments_pick_an_instantiation_and_serve_as_values():
    (request,) = requests(
        "#define T16 16\n"
        "// warplens: run k<Pair<int, float>, double, T16><<<64 / TILE, TILE, sizeof(T)>>>()\n"
        "template <class P, class T, int TILE> __global__ void k(T *y) {}\n"
    )
    assert request.template_arguments == ("Pair<int, float>", "double", "16")
    assert (request.grid[0], request.block[0], request.shared_bytes) == (4, 16, 8)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("mark", ["//", "// warplens:"])
def test_a_comment_goes_on_while_a_bracket_is_open(newline, mark):
    text = f"// warplens: run <<<1, 1>>>(n = 3,\n{mark}   y = iota(n))  // small\n// Prose.\n{KERNEL}"
    assert requests(text.replace("\n", newline))[0].arguments["y"] == BufferRequest("iota", 3)


def test_comments_belong_to_the_next_kernel_or_to_the_one_named():
    text = (
        f"{KERNEL}// warplens: run <<<2, 1>>>()\n__global__ void other() {{}}\n"
        "// warplens: run k<<<3, 1>>>()\n// warplens: expect y[0] == 1 within 2%\nint main() {}\n"
    )
    assert [request.grid[0] for request in requests(text, 1)] == [2]
    program = program_of(text)
    comments = kernel_comments(program, program.kernels[0], CONSTANTS)
    (expectation,) = comments.expectations
    assert (comments.runs[0].grid[0], expectation.run, expectation.in_percent) == (
        3,
        comments.runs[0].span,
        True,
    )


@pytest.mark.parametrize(
    ("comment", "marked", "words"),
    [
        ("run <<<1, 1>>>(n = 1 +)", "1 +", "not an expression"),
        ("run <<<1, 1>>>(n = m)", "m", "`m` is not an argument"),
        ("run <<<1, 1>>>(x = ones(1))", "x", "no parameter `x`; it has `n`, `a`, `y`"),
        ("run <<<1, 1>>>(n = 1, n = 2)", "n = 2", "given twice"),
        ("run <<<1, 1>>>(n = a, a = n + 1)", "a", "depends on itself"),
        ("run <<<1, 1>>>(y = twos(4))", "twos(4)", "`twos` is not known"),
        ("run <<<1, 1>>>(y = zeros(-4))", "zeros(-4)", "negative"),
        ('run <<<1, 1>>>(y = "a.npy")', '"a.npy"', "`load"),
        ('run <<<1, 1>>>(n = __import__("os"))', '__import__("os")', "is not known"),
        ("run <<<1 / 0, 1>>>()", "1 / 0", "division by zero"),
        ("run <<<1.5, 1>>>()", "1.5", "not a whole number"),
        ("run <<<1, dim3(1, 2, 3, 4)>>>()", "dim3(1, 2, 3, 4)", "one to three"),
        ("run <<<1, 1>>>(n = 1 << 63 << 63)", "1 << 63 << 63", "64 bits"),
        ("run k<int><<<1, 1>>>()", "int", "takes 0 template arguments"),
        ("run <<<1>>>()", "// warplens: run <<<1>>>()", "a grid, a block"),
        ("run it", "// warplens: run it", "write it as"),
        ("run j<<<1, 1>>>()", "// warplens: run j<<<1, 1>>>()", "no kernel named `j`"),
        ("expect y[0] ==", "y[0] ==", "not an expression"),
    ],
)
def test_an_error_marks_its_cause(comment, marked, words):
    ((found, message),) = errors(f"// warplens: {comment}\n{KERNEL}")
    assert found == marked
    assert words in message


def test_a_comment_above_other_code_is_an_error():
    ((_, message),) = errors(f"// warplens: run <<<1, 1>>>()\nint helper();\n{KERNEL}")
    assert "just above a kernel" in message


def test_template_arguments_cannot_carry_code():
    ((_, message),) = errors(
        "// warplens: run k<1>; int x = f<1><<<1, 1>>>()\ntemplate <int> __global__ void k() {}"
    )
    assert "a type or a constant" in message


@pytest.mark.parametrize(
    "filler", ["(" * 5000, "{" * 5000, "1+" * 5000 + "1", "<" * 15000, "1," * 50000, "9" * 9000]
)
def test_huge_comments_are_refused(filler):
    assert errors(f"// warplens: run <<<1, 1>>>(n = {filler})\n{KERNEL}")


PIECES = st.sampled_from(
    [
        *"(){}[]<>,=+-*/%!~&|^?:.;'\"\\#@ ",
        *[
            "<<<",
            ">>>",
            "::",
            "<<",
            "==",
            "n",
            "a",
            "y",
            "k",
            "SIDE",
            "zeros(",
            "load(",
            "dim3(",
            "sizeof(",
            "min(",
        ],
        *[
            "0",
            "1",
            "-1",
            "64",
            "1e999",
            "0x",
            "08",
            "1.5f",
            "NAN",
            '"x"',
            "(int)",
            "(float *)",
            "within",
            "é",
            "\f",
        ],
    ]
)
FORMS = [
    "run {}",
    "run <<<{}, 1>>>()",
    "run <<<1, 1>>>({})",
    "run <<<1, 1>>>(n = {})",
    "run k<{}><<<1, 1>>>",
    "expect {}",
]


@settings(derandomize=True, max_examples=600, deadline=None, database=None)
@given(st.sampled_from(FORMS), st.lists(PIECES, max_size=10).map("".join))
def test_any_comment_is_read_or_refused_within_its_line(form, noise):
    comment = f"// warplens: {form.format(noise)} \n"
    program = program_of(f"{comment}\n{KERNEL}")
    found = comment_errors(program, CONSTANTS)
    read = kernel_comments(program, program.kernels[0], CONSTANTS)
    assert len(found) + len(read.runs) + len(read.expectations) == 1
    assert all(0 <= error.span.start < error.span.end <= len(comment) and str(error) for error in found)
