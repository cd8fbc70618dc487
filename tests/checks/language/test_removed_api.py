import json

import pytest

from tests.support.rules import expect, fixed, report
from warplens_rules.model.api import Api

RULE = "removed-api"


def test_what_is_gone_is_an_error_with_its_successor():
    fixture = """
        texture<float, 2> image;
        //^^^^^^^^^^^^^^^ removed-api: error: A `texture<>` reference was removed in CUDA 12
        #define WAIT() cudaThreadSynchronize()
        //             ^^^^^^^^^^^^^^^^^^^^^ removed-api: `cudaDeviceSynchronize`
        int f(cudaDeviceProp *p, int device) {
            WAIT(); WAIT();
            cudaMemPrefetchAsync(p, 4, device, 0);
            //^^^^^^^^^^^^^^^^^^ removed-api: `cudaMemLocation`
            cudaMemcpyToArray(0, 0, 0, p, 4, cudaMemcpyDefault);
            //^^^^^^^^^^^^^^^ removed-api: information
            return p->clockRate;
            //     ^^^^^^^^^^^^ removed-api: `cudaDevAttrClockRate`
        }
        __global__ void k(int *x) { *x = __shfl_down(*x, 1); cudaDeviceSynchronize(); }
        //                               ^^^^^^^^^^^ removed-api: error
        //                                                   ^^^^^^^^^^^^^^^^^^^^^ removed-api: in device code
    """
    expect(fixture)
    after = fixed(fixture)
    assert "#define WAIT() cudaDeviceSynchronize()" in after
    assert "__shfl_down_sync(0xffffffff, *x, 1)" in after


def test_severity_follows_the_toolkit_and_the_architecture():
    text = "void f() { cudaThreadExit(); }\n__device__ int g(int x) { return __any(x); }"
    old = report(text, RULE, toolkit=(12, 4), arch="sm_61").findings
    assert [each.severity for each in old] == ["information", "information"]
    expect(text, RULE, toolkit=(8, 0), arch="sm_61")


def test_nothing_is_an_error_without_a_toolkit_that_lacks_it():
    text = "void f(CUcontext c) { cudaThreadExit(); cuCtxCreate(&c, 0, 0); }"
    assert [each.severity for each in report(text, RULE).findings] == ["error"] * 2
    assert [each.severity for each in report(text, RULE, has_toolkit=False).findings] == ["information"] * 2
    table = {"version": [13, 1], "enums": {}, "flags": [], "functions": {"cudaThreadExit": ["int", [], True]}}
    kept = report(text, RULE, toolkit=(13, 1), api=Api(json.dumps(table))).findings
    assert [each.severity for each in kept] == ["information", "error"]


@pytest.mark.parametrize(
    "code",
    [
        "void f() {\n#if CUDART_VERSION < 4000\ncudaThreadSynchronize();\n#endif\n}",
        "void f() {\n#if MY_CUDA_VERSION >= 10\n#else\ncudaThreadSynchronize();\n#endif\n}",
        "__device__ int f(int x) {\n#if __CUDA_ARCH__ < 700\nx = __shfl(x, 0);\n#endif\nreturn x; }",
        "#define __shfl(x, l) __shfl_sync(~0u, x, l)\n__device__ int f(int x) { return __shfl(x, 0); }",
        "#define CUDA_FORCE_CDP1_IF_SUPPORTED\n__global__ void k() { cudaDeviceSynchronize(); }",
        "int cudaThreadSynchronize(); void f() { cudaThreadSynchronize(); }",
        "struct Mine { int clockRate; }; int f(Mine m, Unread u) { return m.clockRate + u.clockRate; }",
        "template <class T> struct texture {}; texture<float> t; int surface;",
        "void f(cudaMemLocation at) { cudaMemPrefetchAsync(0, 4, at, 0); cudaDeviceSynchronize(); }",
        "void f(CUcontext c) { cuCtxCreate(&c, nullptr, 0, 0); }",
    ],
)
def test_guarded_replaced_and_current_code_is_quiet(code):
    expect(code, RULE)


@pytest.mark.parametrize(
    ("macro", "severity"),
    [("HAVE_SHFL_SYNC", "information"), ("MODERN", "information"), ("__HIPCC__", "error")],
)
def test_a_switch_that_the_build_may_set_leaves_only_a_note(macro, severity):
    text = f"#ifdef {macro}\n#else\n__device__ int f(int x) {{ return __shfl(x, 0); }}\n#endif"
    assert [each.severity for each in report(text, RULE).findings] == [severity]
