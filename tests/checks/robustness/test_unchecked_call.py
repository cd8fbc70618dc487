import re
import subprocess
from textwrap import dedent

import pytest

from tests.support.rules import assert_compiles, expect, fixed, mended, needs_nvcc, report

RULE = "unchecked-call"
DROPPED = """
    cudaError_t upload();
    void f(float *p, CUdeviceptr d) {
        cudaMalloc(&p, 4);
        //^^^^^^^^ unchecked-call: hint
        if (p) upload(); else cudaFree(p);
        do cudaFree(p); while (0);
        cuMemFree(d);
    }
"""
CHECK = "\n    #define CHECK(x) { cudaError_t e = x; if (e != cudaSuccess) throw e; }"


def test_a_function_gets_one_hint_and_one_fix_for_all_its_dropped_statuses():
    [finding] = expect(DROPPED)
    assert "and 4 more in `f`" in finding.message
    assert len(finding.related) == 4
    assert [(fix.title, fix.safe) for fix in finding.fixes] == [
        ("Check the 5 calls and print their errors", False)
    ]


def test_an_ignore_comment_covers_its_own_call_and_counts_as_used():
    ignore = "  // warplens: ignore[unchecked-call]\n"
    text = f"void f(float *a) {{\n  cudaFree(a);{ignore}  cudaFree(0);\n  cudaDeviceReset();{ignore}}}\n"
    result = report(text, RULE)
    [finding] = result.findings
    assert (finding.span.start, finding.related, result.unused_ignores) == (text.index("cudaFree(0)"), (), ())
    assert mended(text, RULE, unsafe=True).count("if (") == 1


@pytest.mark.parametrize(
    "code",
    [
        CHECK + "\nstruct Buffer { float *p; ~Buffer() { cudaFree(p); } };",
        CHECK + "\nvoid f(float *p) noexcept { cudaFree(p); }",
        f"#ifdef NDEBUG\n#define CHECK(x)\n#else{CHECK}\n#endif\nvoid f(float *p) {{ cudaFree(p); }}",
        "int main(int, char **p) { cudaFree(p); }",
    ],
)
def test_the_fix_only_prints_where_more_would_do_harm(code):
    after = mended(code, RULE, unsafe=True)
    assert "if (cudaError_t error = cudaFree(p)) {" in after
    assert "return" not in after


def test_the_fix_keeps_the_layout():
    before = """
        void f(float *a, float *b) {
          for (int r = 0; r < 2; r++)
            cudaMemset(a, 0,
                       4);  // why
          cudaFree(a);  cudaFree(b);
        }
    """
    after = """
        void f(float *a, float *b) {
          for (int r = 0; r < 2; r++) {
            if (cudaError_t error = cudaMemset(a, 0,
                                               4)) {  // why
              PRINT
            }
          }
          if (cudaError_t error = cudaFree(a)) {
            PRINT
          }
          if (cudaError_t error = cudaFree(b)) {
            PRINT
          }
        }
    """
    for newline in ("\n", "\r\n"):
        old, new = ("#include <cstdio>" + dedent(each).replace("\n", newline) for each in (before, after))
        assert re.sub(r"fprintf.*;", "PRINT", mended(old, RULE, unsafe=True)) == new


@needs_nvcc
@pytest.mark.parametrize("name", ["a.c", "a.h"])
def test_the_fix_is_c_where_the_file_may_be(name, tmp_path):
    text = "#include <cuda_runtime_api.h>\n"
    text += "void f(void *p) {\n  cudaFree(p);\n  if (p) cudaFree(p); else cudaFree(0);\n}\n"
    after = mended(text, RULE, name=name, unsafe=True)
    assert after.count("fprintf") == 3
    (tmp_path / "a.c").write_text(after)
    subprocess.run(
        ["nvcc", "-Xcompiler=-Werror=declaration-after-statement", "-c", "a.c"], cwd=tmp_path, check=True
    )


def test_the_fix_wraps_the_call_in_the_projects_macro():
    assert "    CHECK(cudaMalloc(&p, 4));\n" in fixed(CHECK + DROPPED)


@needs_nvcc
@pytest.mark.parametrize("prelude", ["", CHECK])
def test_the_fixes_compile(prelude):
    assert_compiles(fixed(f"\n    #include <cuda.h>{prelude}{DROPPED}"))


@pytest.mark.parametrize(
    "code",
    [
        "void f(float *p) { (void)cudaFree(p); }",
        "int f(float *p) { return cudaFree(p); }",
        "void f(float *p) { auto e = cudaFree(p); e = cudaFree(p); }",
        "void f(float *p) { UNREAD(cudaFree(p)); }",
        "#define CHECK(x) x\nvoid f(float *p) { CHECK(cudaFree(p)); }",
        "void f() { cudaGetLastError(); cudaGetErrorString(cudaSuccess); }",
        "int f() { cudaDeviceSynchronize(); return cudaGetLastError(); }",
        "void cudaFree(int); void f() { cudaFree(1); }",
        "void f(Pool pool) { pool.cudaFree(0); mine::cudaFree(0); }",
        "cudaError_t check(cudaError_t e) { return e; } void f() { check(cudaFree(0)); }",
    ],
)
def test_other_calls_are_quiet(code):
    expect(code, RULE)
