"""A fix is safe only if it is so under every `#if` branch and for every launch."""

import pytest

from tests.support.rules import report


def branches(one, other=""):
    return f"\n#ifdef OTHER\n{other}\n#else\n{one}\n#endif\n"


def is_safe(text, rule, **settings):
    (finding,) = report(text, rule, **settings).findings
    (fix,) = finding.fixes
    return fix.safe


NEGATIVE = "if (i - 4 < 0) out[i] = -1;"
INDEXED = {
    "a use that is left out": (False, "", branches("", NEGATIVE)),
    "a use for another GPU": (False, "", f"\n#if __CUDA_ARCH__ >= 900\n{NEGATIVE}\n#endif\n"),
    "a value that is left out": (False, "", branches("", "i = -1;") + "out[0] = i / 2;"),
    "a local that differs": (False, "", branches("int low = 4;", "int low = -4;") + "*out = i > low;"),
    "a local that is changed": (False, "", "int low = 4;" + branches("", "low = -4;") + "*out = i > low;"),
    "a macro that differs": (False, branches("#define LOW 4", "#define LOW -4"), "*out = i > LOW;"),
    "a constant that differs": (
        False,
        branches("const int A = 4;", "const int A = -4;") + "const int LOW = A;",
        "*out = i > LOW;",
    ),
    "a type that differs": (
        False,
        branches("using T = unsigned;", "using T = int;"),
        "T low = n; *out = i > low;",
    ),
    "a macro that drops it": (
        False,
        branches("#define LOG(x)", "#define LOG(x) *out = x - 4 < 0"),
        "LOG(i);",
    ),
    "a macro that names it": (False, branches("#define EDGE", f"#define EDGE {NEGATIVE}"), "EDGE"),
    "another overload": (
        False,
        "__device__ int f(int) { return 0; }" + branches("", "__device__ int f(unsigned) { return 1; }"),
        "*out = f(i);",
    ),
    "a branch in a statement": (False, "", "*out = i" + branches("", "- 4 < 0") + ";"),
    "a test of its sign": (False, "", "if (i < 0) return;"),
    "an operator for each type": (
        False,
        "struct A { __device__ int operator[](int); __device__ int operator[](size_t); };",
        "A a; *out = a[i];",
    ),
    "a branch about something else": (True, "", branches("out[0] = 1;", "out[0] = n;")),
    "a macro for something else": (True, branches("#define V 4", "#define V -4"), "out[i + 1] = V;"),
    "a default for a macro": (False, "#ifndef LOW\n#define LOW 4\n#endif", "*out = i > LOW;"),
    "a member of its name": (True, "struct P { int i; };" + branches(""), "P p; p.i = 1; out[i] = p.i;"),
}


@pytest.mark.parametrize("name", INDEXED)
def test_an_unsigned_index(name):
    safe, before, use = INDEXED[name]
    text = f"{before}\n__global__ void k(int *out, int n) {{ int i = threadIdx.x; out[i] = i % 4; {use} }}"
    assert is_safe(text, "signed-index") == safe


def test_an_include_guard_is_no_branch():
    files = {"sizes.h": "#ifndef SIZES_H\n#define SIZES_H\nconstexpr int W = 8;\n#endif\n"}
    text = '#include "sizes.h"\n__global__ void k(int *out) { int i = threadIdx.x; out[i] = i % W; }'
    assert is_safe(text, "signed-index", files=files)


ROWS = "__global__ void rows(float *v) { v[blockIdx.x * 256 + threadIdx.x] = 1; }\n"
WHOLE, HALF = "rows<<<4, 256>>>(v);", "rows<<<4, 128>>>(v);"
LAUNCHES = {
    "a literal": (True, "", WHOLE),
    "a local": (True, "", "int n = 256; dim3 block(n); rows<<<4, block>>>(v);"),
    "a constant": (True, "constexpr int N = 256;\n#define M N", "rows<<<4, M>>>(v);"),
    "a query": (True, "", f"cudaFuncSetCacheConfig(rows, cudaFuncCachePreferL1); {WHOLE}"),
    "a local of its name": (True, "int twice(int rows) { return 2 * rows; }", f'{WHOLE} puts("rows");'),
    "a launch that is left out": (False, "", branches(WHOLE, HALF)),
    "a launch that is not reached": (False, "const bool small = false;", f"{WHOLE} if (small) {HALF}"),
    "a macro that differs": (False, branches("#define N 256", "#define N 128"), "rows<<<4, N>>>(v);"),
    "a local that differs": (False, "", "int n = 256;" + branches("", "n = 128;") + "rows<<<4, n>>>(v);"),
    "a parameter": (False, "void go(float *v, int n) { rows<<<4, n>>>(v); }", "go(v, 256);"),
    "a template": (False, "template <int N> void go(float *v) { rows<<<4, N>>>(v); }", "go<256>(v);"),
    "a variable of the file": (False, "int n = 256;", "rows<<<4, n>>>(v);"),
    "a table": (False, "void (*table[])(float *) = {rows};", WHOLE),
    "a launch on the device": (False, f"__global__ void parent(float *v) {{ {HALF} }}", WHOLE),
}


def program(before, body):
    return f"{ROWS}{before}\nint main() {{ float *v; cudaMalloc(&v, 4096); {body} }}"


@pytest.mark.parametrize("name", LAUNCHES)
def test_a_literal_block_size(name):
    safe, before, body = LAUNCHES[name]
    assert is_safe(program(before, body), "hardcoded-block-size") == safe


@pytest.mark.parametrize(
    ("other", "safe"),
    [(f"__global__ void rows(float *);\nvoid half(float *v) {{ {HALF} }}", False), (ROWS, True)],
)
def test_another_file_that_names_the_kernel(other, safe):
    assert is_safe(program("", WHOLE), "hardcoded-block-size", files={"far/a/b/other.cu": other}) == safe


@pytest.mark.parametrize(
    "use", ["cudaKernelNodeParams p = {}; p.func = (void *)rows;", "library::launch(rows, v);"]
)
def test_a_kernel_whose_address_is_taken_may_have_any_block(use):
    assert not report(program("", WHOLE + use), "hardcoded-block-size").findings
