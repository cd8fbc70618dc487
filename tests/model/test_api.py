import pytest

from warplens_rules.model.api import HEADERS, Api, shipped_api
from warplens_rules.model.api_headers import read_headers

RUNTIME = """
#ifndef GUARD
#define GUARD
#define CUDART_VERSION 12040
#define cudaMemcpy __CUDART_API_PTDS(cudaMemcpy)
#define cudaStreamDefault 0x00 /* prose */
#if defined(__cplusplus)
extern "C" {
#endif
enum __device_builtin__ cudaError { cudaSuccess = 0, cudaErrorUnknown = 999 };
typedef __device_builtin__ enum cudaError cudaError_t;
/** Prose; with (brackets). */
extern __host__ cudaError_t CUDARTAPI cudaMemcpy(void *dst, enum cudaError kind __dv(f(0)));
#if __CUDART_API_VERSION >= 11010
extern __CUDA_DEPRECATED __host__ const char* CUDARTAPI cudaOld(void);
#elif 1
not C
#else
not C
#endif
#endif
"""


def read(runtime):
    return Api(read_headers(lambda name: runtime if name == "cuda_runtime_api.h" else ""))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_headers_give_signatures_constants_and_the_version(newline):
    api = read(RUNTIME.replace("\n", newline))
    assert api.version == (12, 4)
    assert [(each.signature, each.deprecated, each.returns_status) for each in api.functions.values()] == [
        ("cudaError_t cudaMemcpy(void *dst, cudaError kind)", False, True),
        ("const char *cudaOld()", True, False),
    ]
    assert api.constants == {
        "cudaStreamDefault": "",
        "cudaSuccess": "cudaError_t",
        "cudaErrorUnknown": "cudaError_t",
    }


def test_bad_headers_are_refused_with_the_cause():
    with pytest.raises(ValueError, match=f"has no {HEADERS[0]}"):
        read_headers(lambda name: None)
    with pytest.raises(ValueError, match="no CUDART_VERSION"):
        read("")
    with pytest.raises(ValueError, match="can't parse"):
        read(RUNTIME + "class A {};")


def test_the_shipped_table_has_both_apis_under_the_names_that_users_write():
    api = shipped_api()
    assert api.functions["cuMemAlloc"].signature == "CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)"
    assert "cudaMemcpyDeviceToHost" in api.values_for(api.functions["cudaMemcpy"].parameters[3])
