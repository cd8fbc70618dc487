"""Correct programs whose sizes and indices take some C++ to work out."""

import pytest

from tests.support.rules import report

QUIET = {
    "a bit field wraps": """
        struct Cursor { unsigned at : 3; };
        __global__ void k(int *out) { int ring[8] = {}; Cursor c = {7}; c.at++; *out = ring[c.at]; }
        void go(int *p) { k<<<1, 1>>>(p); }""",
    "a packed record": """
        #pragma pack(push, 1)
        struct Sample { unsigned char channel; float level; };
        #pragma pack(pop)
        __global__ void mute(Sample *samples) { samples[threadIdx.x].level = 0; }
        int main() { Sample *p; cudaMalloc(&p, 256 * 5); mute<<<1, 256>>>(p); }""",
    "a size from a statement expression": """
        __global__ void k(int width) { __shared__ int slot[128]; slot[width] = 1; }
        void go(int cells) { k<<<1, 1>>>(({ int chosen = 32; if (cells > 4096) chosen = 64; chosen; })); }""",
    "a static that is set once": """
        __global__ void k() { extern __shared__ float stage[]; stage[2047 - threadIdx.x] = 0; }
        size_t stage_bytes() { return 2048 * sizeof(float); }
        void go() { static size_t bytes = stage_bytes(); k<<<1, 256, bytes>>>(); }""",
    "one class name in two namespaces": """
        namespace cpu { struct Angle { static int wrap(int x) { return x % 360; } }; }
        namespace gpu { struct Angle {
            static __device__ int wrap(int x) { return x % 360; }
            static __device__ int opposite(int x) { return wrap(x + 180); } }; }
        __global__ void turn(int *p) { p[threadIdx.x] = gpu::Angle::opposite(gpu::Angle::wrap(1)); }""",
    "a long on Windows": """
        #include <windows.h>
        int main() { long h[8], *d; cudaMalloc(&d, 8 * 4); cudaMemcpy(d, h, sizeof h, cudaMemcpyDefault); }
    """,
}


@pytest.mark.parametrize("name", QUIET)
def test_no_alarm(name):
    found = report(QUIET[name])
    assert [each.message for each in found.findings if each.category == "bug"] == []
    assert all(kernel.analysis == "complete" for kernel in found.kernels)


def test_a_kernel_defined_through_an_alias_of_its_namespace_gets_its_launches():
    found = report("""
        namespace project { namespace kernels { __global__ void clear(); } }
        namespace pk = project::kernels;
        __global__ void pk::clear() { __shared__ float tile[64]; tile[threadIdx.x] = 0; }
        void run() { project::kernels::clear<<<1, 128>>>(); }""")
    assert [each.rule for each in found.findings if each.severity == "error"] == ["out-of-bounds"]
