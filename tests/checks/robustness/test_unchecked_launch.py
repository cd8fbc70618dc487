import pytest

from tests.support.rules import assert_compiles, expect, fixed, mended, needs_nvcc, offered, report

RULE = "unchecked-launch"
KERNEL = "__global__ void k(float *out) { out[0] = 1; }\n"
CHECK = """#include <cstdio>
#include <cstdlib>
#define CHECK(call) do { cudaError_t e = (call); if (e != cudaSuccess) { puts("x"); exit(1); } } while (0)
"""
LAUNCH = "k<<<1, 1>>>(p);"


def lines(text, **settings):
    return [text.count("\n", 0, each.span.start) + 1 for each in report(text, RULE, **settings).findings]


def test_the_message_names_the_output_and_says_that_synchronising_is_not_enough():
    [finding] = expect("""
        __global__ void k(const float *in, float *out) { out[0] = in[0]; }
        cudaError_t f(float *a, float *rows) {
            k<<<1, 1>>>(a, rows);
            //^^^^^^^^^^^^^^^^^^ unchecked-launch: garbage in `rows`
            return cudaDeviceSynchronize();
        }
    """)
    assert finding.severity == "information"
    assert "synchronising does not" in finding.message


@pytest.mark.parametrize(
    "code",
    [
        "int f(float *p) { L return cudaGetLastError(); }",
        "void f(float *p) { L L cudaDeviceSynchronize(); CHECK(cudaPeekAtLastError()); }",
        "void f(float *p, int n) { if (n) L else { L } CHECK(cudaGetLastError()); }",
        "void f(float *p, int n) { switch (n) { case 0: L break; default: L } CHECK(cudaGetLastError()); }",
        "void f(float *p, int n) { switch (n) { case 0: L case 1: CHECK(cudaGetLastError()); } }",
        "void f(float *p) { for (;;) { L if (p) break; } CHECK(cudaGetLastError()); }",
        "void f(float *p) { L if (!p) return; CHECK(cudaGetLastError()); }",
        "int f(float *p) { if (p) { L goto done; } return 0; done: return cudaGetLastError(); }",
        "void look() { CHECK(cudaGetLastError()); } void after() { look(); } void f(float *p) { L after(); }",
        "struct S { void look() { CHECK(cudaGetLastError()); } }; void f(float *p, S s) { L s.look(); }",
        "void f(float *p) { auto look = [] { CHECK(cudaGetLastError()); }; L look(); }",
        "void f(float *p) { L } void g(float *p) { f(p); } int main() { g(0); return cudaGetLastError(); }",
        "void f(float *p) { L } bool g() { if (f(0), true) return cudaGetLastError(); return 0; }",
        "struct S { void run(float *p) { L } }; void g(S s) { s.run(0); CHECK(cudaGetLastError()); }",
        "template <class F> int time(F f) { f(); return cudaGetLastError(); } void f() { time([&] { L }); }",
        "void time(void (*f)()) { f(); CHECK(cudaGetLastError()); } void f() { L } void g() { time(f); }",
        'void f(float *p) { AT_DISPATCH_ALL_TYPES(t, "f", [&] { L }); C10_CUDA_KERNEL_LAUNCH_CHECK(); }',
        'void f(float *p) { L getLastCudaError("k"); }',
        'void f(float *p) { L cudaCheckErrors("k"); }',
        "void f(float *p) { L CUDA_POST_KERNEL_CHECK; }",
        "void f(float *p) { L look(__FILE__, __LINE__); }",
        "void f(float *p) { L UNREAD_MACRO(cudaGetLastError()); }",
        "#define RELEASE_CHECK(x) x\nvoid f(float *p) { L RELEASE_CHECK(cudaGetLastError()); }",
        "void f() { L }\nint g() {\n#ifdef OTHER_BUILD\n  f();\n#endif\n  return cudaGetLastError();\n}",
        "#define GO(p) L\nvoid f(float *p) { GO(p) CHECK(cudaGetLastError()); }",
        "void f(void **a) { CHECK(cudaLaunchKernel((void *)k, 1, 1, a, 0, 0)); }",
        "void f(void **a) { cudaLaunchKernel((void *)k, 1, 1, a, 0, 0); CHECK(cudaGetLastError()); }",
    ],
)
def test_a_checked_launch_is_quiet(code):
    expect(CHECK + KERNEL + code.replace(" L", f" {LAUNCH}") + "\n", RULE)


@pytest.mark.parametrize(
    "code",
    [
        "void f(float *p) { CHECK(cudaGetLastError()); L }",
        "void f(float *p) { L CHECK(cudaDeviceSynchronize()); }",
        "void f(float *p) { L checkCudaErrors(cudaDeviceSynchronize()); check_result(p); }",
        "void f(float *p) { L cudaGetLastError(); }",
        "void f(float *p) { if (p) L else CHECK(cudaGetLastError()); }",
        "void f(float *p) { if (p) { L return; } CHECK(cudaGetLastError()); }",
        "void f(float *p, int n) { switch (n) { case 0: L break; case 1: CHECK(cudaGetLastError()); } }",
        'void f(float *p) { L cudaDeviceSynchronize(); puts("done"); glFinish(); }',
        "void check_launch() {} void f(float *p) { L check_launch(); }",
        "void f(float *p) { L if (p) f(p); } void g() { CHECK(cudaGetLastError()); f(0); }",
        "void f(void **a) { cudaLaunchKernel((void *)k, 1, 1, a, 0, 0); }",
    ],
)
def test_an_unchecked_launch_is_reported_and_fixed(code):
    text = CHECK + KERNEL + code.replace(" L", f" {LAUNCH}") + "\n"
    assert lines(text) == [5]
    assert lines(fixed(text, RULE)) == []


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("void f(float *);\nint main() {\n    f(0);\n    return cudaGetLastError();\n}\n", []),
        (
            "void f(float *);\nint ok() { return !cudaGetLastError(); }\nint g() { f(0); return ok(); }",
            [],
        ),
        ("void f(float *);\nint main() {\n    f(0);\n}\n", [2]),
        ("void f(float *);\nint main() {\nf(0);\n{\n}\nreturn cudaGetLastError();\n}\n", []),
        ("  void f(float *);\n  void g() { f(0); } int h() { return cudaGetLastError(); }", [2]),
        ("void f(float *);\nint main() {\n    f(0);  // cudaGetLastError();\n}\n", [2]),
        ("void f(float *) {}\nint main() {\n    f(0);\n    return cudaGetLastError();\n}\n", [2]),
    ],
)
def test_a_caller_in_another_file_counts(other, expected):
    assert lines(f"{KERNEL}void f(float *p) {{ {LAUNCH} }}\n", files={"other.cpp": other}) == expected


@pytest.mark.parametrize(("length", "expected"), [(8, [2]), (200, [])])
def test_a_chain_of_callers_too_long_to_follow_is_given_the_benefit_of_the_doubt(length, expected):
    chain = "".join(f"void f{i + 1}() {{ f{i}(); }}\n" for i in range(length))
    assert lines(f"{KERNEL}void f0() {{ {LAUNCH} }}\n{chain}") == expected


@pytest.mark.parametrize(("body", "expected"), [("return cudaGetLastError();", []), ("return 0;", [3])])
def test_a_helper_in_another_file_counts(body, expected):
    other = f"int finish() {{ {body} }}\nint unrelated() {{ return cudaGetLastError(); }}\n"
    text = f"{KERNEL}int finish();\nvoid f(float *p) {{ {LAUNCH} finish(); }}\n"
    assert lines(text, files={"other.cpp": other}) == expected


def added(prelude, signature="void f(float *p)", **settings):
    text = fixed(f"{prelude}\n{KERNEL}{signature}\n{{\n    {LAUNCH}\n}}\n", RULE, **settings)
    return " ".join(text.partition(LAUNCH)[2].split()[:-1])


@pytest.mark.parametrize(
    ("prelude", "expected"),
    [
        (CHECK, "CHECK(cudaGetLastError());"),
        (
            "void report(cudaError_t e, int n) { if (e) throw n; }\n#define gpuErrchk(x) report(x, 1)",
            "gpuErrchk(cudaGetLastError());",
        ),
        (
            "template <class T> void test(T r) { if (r) throw r; }\n#define checkCudaErrors(v) test((v))",
            "checkCudaErrors(cudaGetLastError());",
        ),
        (
            "void checkCuda(cudaError_t r) { if (r != cudaSuccess) throw r; }",
            "checkCuda(cudaGetLastError());",
        ),
        ("void insist(cudaError_t);\nvoid g() { insist(cudaFree(0)); }", "insist(cudaGetLastError());"),
        ("void insist(cudaError_t, int);\n#define CK(x) insist(x, __LINE__)", "CK(cudaGetLastError());"),
        ("#define CK(x) if (x != cudaSuccess) puts(cudaGetErrorString(x))", "CK(cudaPeekAtLastError());"),
        (
            "#include <torch/all.h>\nvoid g() { AT_CUDA_CHECK(cudaFree(0)); }",
            "C10_CUDA_KERNEL_LAUNCH_CHECK();",
        ),
        ("#include <torch/extension.h>", "C10_CUDA_KERNEL_LAUNCH_CHECK();"),
    ],
)
def test_the_fix_uses_the_projects_idiom(prelude, expected):
    assert added(prelude) == expected


@pytest.mark.parametrize(
    "prelude",
    [
        "#define CUDA_CHECK(x) x",
        "#define CUDA_CHECK(x) { x; if (cudaGetLastError() != cudaSuccess) throw 1; }",
        "#define CHECK_CUDA(x) TORCH_CHECK(x.is_cuda(), #x)",
        "#define CHECK(x) { cublasStatus_t s = x; if (s != CUBLAS_STATUS_SUCCESS) throw 1; }",
        "#define TRY(x) { cudaError_t e = x; if (e != cudaSuccess) return e; }",
        "#define CHECK(x) if ((status = x) != cudaSuccess) throw 1",
        CHECK + "#undef CHECK",
        "bool cuda_ok(cudaError_t e) { if (e) return false; return true; }",
    ],
)
def test_a_macro_that_would_not_work_is_not_used(prelude):
    assert added(prelude).startswith("if (cudaError_t error = cudaPeekAtLastError()) { fprintf(")


def test_a_macro_counts_only_where_it_is_visible():
    assert added('#include "check.h"', files={"check.h": CHECK}) == "CHECK(cudaGetLastError());"
    assert "fprintf" in fixed(f"{KERNEL}void f(float *p) {{ {LAUNCH} }}\n{CHECK}", RULE)


def test_the_plain_check_returns_the_error_only_as_a_status():
    assert (
        added("", "cudaError_t f(float *p)")
        == "if (cudaError_t error = cudaGetLastError()) { return error; }"
    )
    assert "return" not in added("float *p;", "int main()")
    assert "return" not in added("", "int f(float *p)")


def test_the_fix_keeps_tabs_line_ends_and_comments_and_adds_braces():
    text = f"{CHECK}{KERNEL}void f(float *p) {{\n\tif (p)\n\t\t{LAUNCH}  // go\n\telse\n\t\tputs(0);\n}}\n"
    wanted = text.replace("if (p)\n", "if (p) {\n").replace(
        "go\n", "go\n\t\tCHECK(cudaGetLastError());\n\t}\n"
    )
    assert fixed(text.replace("\n", "\r\n"), RULE) == wanted.replace("\n", "\r\n")


IN_MACROS = f"""{KERNEL}#define GO(kernel, p) kernel<<<1, 1>>>(p)
#define BLOCK(p) do {{ \\
    k<<<1, 1>>>(p); \\
}} while (0)
#define CASE(n) case n: k<<<n, 1>>>(p); break;
#define CONFIG(n) <<<n, n>>>
void f(float *p, int n) {{
    if (p) GO(k, p); else GO(k, p + 1);
    if (p) BLOCK(p); else BLOCK(p);
    switch (n) {{ CASE(1) CASE(2) }}
    k CONFIG(1)(p);
}}
"""


def test_a_launch_in_a_macro_is_reported_and_fixed_once_there():
    assert lines(IN_MACROS) == [2, 4, 6, 12]
    after = fixed(IN_MACROS, RULE)
    assert lines(after) == []
    assert after.count("cudaPeekAtLastError") == 4


@pytest.mark.parametrize(
    "callee", ["k_##name##_f32", "::ns::k<(1 > 0), A<int>>", "(name)", "PICK(name)", "table[0]"]
)
def test_the_launch_is_found_in_nested_macros_whatever_names_the_kernel(callee):
    launch = f"{callee} \\\n  <<<1, f(1)>>>((p), name)"
    text = f"#define GO(name) if (p) {launch};\n#define ALL GO(a) GO(b)\nvoid f(float *p) {{ ALL }}\n"
    [finding] = report(text, RULE).findings
    assert text[finding.span.start : finding.span.end] == launch
    assert lines(fixed(text, RULE)) == []


def test_a_launch_in_a_headers_macro_is_reported_in_the_header():
    header = "#define GO(p) k<<<1, 1>>>(p)\n"
    source = f'#include "go.cuh"\n{KERNEL}void f(float *p) {{ GO(p); }}\n'
    assert lines(source, files={"go.cuh": header}) == []
    assert lines(header, name="go.cuh", files={"main.cu": source}) == [1]


@needs_nvcc
def test_the_fixes_compile():
    more = """
cudaError_t g(float *p, int error) { for (;;) k<<<1, 1>>>(p); }
void h(void **a) { if (a) cudaLaunchKernel((void *)k, 1, 1, a, 0, 0); else [&] { k<<<1, 1>>>(0); }(); }
int main() { switch (1) { case 0: k<<<1, 1>>>(0); break; default: break; } }
"""
    assert_compiles(fixed(IN_MACROS + more, RULE))
    assert_compiles(fixed(CHECK + IN_MACROS + more, RULE))
    assert_compiles(mended(CHECK + IN_MACROS + more, RULE))


@pytest.mark.parametrize(
    ("prelude", "signature", "unsafe"),
    [
        ("", "int main()", []),
        (CHECK, "void f()", ["Check the launch with CHECK"]),
        (CHECK, "void f() noexcept", []),
        (CHECK + "struct S { ~S(); };", "S::~S()", []),
        ("", "cudaError_t f()", ["Check the launch and return its error"]),
        ("#include <torch/all.h>", "void f()", ["Check the launch with C10_CUDA_KERNEL_LAUNCH_CHECK"]),
    ],
)
def test_only_the_check_that_peeks_and_prints_is_safe(prelude, signature, unsafe):
    text = f"{prelude}\n{KERNEL}float *p;\n{signature} {{\n    {LAUNCH}\n}}\n"
    [finding] = offered(text, RULE)
    assert [fix.title for fix in finding.fixes if not fix.safe] == unsafe
    assert mended(text, RULE).partition(LAUNCH)[2] == (
        "\n    if (cudaError_t error = cudaPeekAtLastError()) {\n"
        '        fprintf(stderr, "CUDA error after launching k: %s\\n", cudaGetErrorString(error));\n'
        "    }\n}\n"
    )


BRANCHES = f"""{KERNEL}void f(float *p, int n) {{
    if (n)
#ifdef A
        k<<<2, 1>>>(p);
#else
        {LAUNCH}
#endif
    else
        do {LAUNCH} while (n--);
#ifdef A
    if (n)
#endif
    {LAUNCH}
#ifdef A
    else n++;
#endif
    if (n) goto done;
    switch (n) {{ case 0: {LAUNCH} case 1: {LAUNCH}{LAUNCH} }}
done:
    {LAUNCH}
}}
struct Log {{ void fprintf(int); void f(float *p) {{ {LAUNCH} }} }};
"""


@needs_nvcc
@pytest.mark.parametrize("branch", ["", "#define A\n"])
def test_the_safe_fix_compiles_under_every_branch(branch):
    after = mended(BRANCHES, RULE)
    assert after.count("cudaPeekAtLastError") == BRANCHES.count(LAUNCH)
    assert_compiles(branch + after)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("void f(float *p) {\n if (p)\n#if 1\n k<<<1, 1>>>(\n#else\n k<<<2, 1>>>(\n#endif\n p);\n}", {}),
        (
            "#define GO(p) k<<<1, 1>>>(p)\nvoid f() { GO(0); }\n#ifdef A\nvoid g() { return GO(0); }\n#endif",
            {},
        ),
        ("void f(float *p) { if (p) again: k<<<1, 1>>>(p); else goto again; }", {}),
        ("void f() { k<<<1, 1>>>(0); }", {"files": {"hip.h": "#define cudaError_t hipError_t\n"}}),
        (
            "void f() { k<<<1, 1>>>(0); }",
            {"name": "part.cuh", "files": {"main.cu": 'namespace n {\n#include "part.cuh"\n}\n'}},
        ),
    ],
)
def test_no_fix_is_safe_that_some_build_would_not_compile(text, settings):
    [finding] = report(KERNEL + text + "\n", RULE, **settings).findings
    assert not any(fix.safe for fix in finding.fixes)


def test_the_safe_fix_hides_no_alarm():
    text = f"{KERNEL}void f(float *p) {{ k<<<1, 2048>>>(p); }}\n"
    assert [each.rule for each in report(mended(text), "launch-config", RULE).findings] == ["launch-config"]
