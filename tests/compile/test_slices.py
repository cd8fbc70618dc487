"""Slices of ordinary files go through NVRTC, and lead back to the user's lines."""

import re

import pytest

from tests.support.compiling import line_of, needs_nvrtc, opcodes, planner_for, sliced
from warplens.compile.listing import SourceLine

pytestmark = needs_nvrtc

COMPILING = {
    "host code and missing headers": """
        #include <cstdio>
        #include <vector>
        #include <not/installed.h>
        std::vector<float> data;
        void size() { puts("host"); }
        struct Buffer {
            float *items; int size;
            Buffer(std::vector<float> &from) { cudaMalloc(&items, from.size()); }
            ~Buffer();
            __device__ float &at(int i);
        };
        Buffer::~Buffer() { cudaFree(items); }
        __device__ float &Buffer::at(int i) { return items[i % size]; }
        __global__ void k(Buffer data, int size) { data.at(size) = 1; }""",
    "the C library": """
        #include <cfloat>
        #include <cstdint>
        constexpr int twice(int n) { return 2 * n; }
        __global__ void k(float *x, uint n, std::size_t m, std::uint8_t *y) {
            constexpr float low = -INFINITY;
            assert(n < INT_MAX && y != NULL);
            x[twice(1)] = std::max(low, FLT_MAX * x[0]) + std::sqrt(float(M_PI)) + NAN + UINT32_MAX;
            printf("%d", int64_t(m));
        }""",
    "the C++ library": """
        #include <limits>
        #include <type_traits>
        using namespace std;
        __global__ void k(float *x) {
            if constexpr (std::is_same_v<decltype(x), float *>) *x = numeric_limits<float>::lowest();
        }""",
    "PyTorch with no PyTorch": """
        #include <torch/extension.h>
        template <class scalar_t>
        __global__ void k(torch::PackedTensorAccessor32<scalar_t, 2, torch::RestrictPtrTraits> a,
                          scalar_t *sum) {
            CUDA_KERNEL_LOOP(i, a.size(0)) {
                at::acc_type<scalar_t, true> v = a[i][0] * a[i][1] + 1;
                if (a[i][0] > a[i][1]) gpuAtomicAdd(sum, v);
            }
        }
        template __global__ void k<at::Half>(
            torch::PackedTensorAccessor32<at::Half, 2, torch::RestrictPtrTraits>, at::Half *);
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("f", &f); }""",
    "half types and tensor cores": """
        #include <mma.h>
        using namespace nvcuda;
        __global__ void k(half *a, __nv_bfloat16 *b) {
            wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> f;
            wmma::load_matrix_sync(f, a, 16);
            *b = __float2bfloat16(__half2float(f.x[0]));
        }""",
    "cooperative groups": """
        #include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        namespace cg = cooperative_groups;
        __global__ void k(int *x) {
            *x = cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), *x, cg::plus<int>());
        }""",
    "CUB": """
        #include <cub/cub.cuh>
        __global__ void k(int *x) {
            __shared__ cub::BlockReduce<int, 64>::TempStorage storage;
            *x = cub::BlockReduce<int, 64>(storage).Sum(x[threadIdx.x]);
        }""",
    "namespaces, linkage and operators": """
        namespace unused { void f(); }
        namespace a::b { enum class Mode { on }; namespace { __constant__ float table[2]; } }
        using namespace unused;
        using namespace a;
        inline __device__ float2 operator+(float2 p, float2 q) { return make_float2(p.x + q.x, p.y + q.y); }
        extern "C" { namespace n { __global__ void k(float *x, b::Mode) {
            *x = (make_float2(b::table[0], 1) + make_float2(*x, 1)).x;
        } } }""",
    "overloads and prototypes": """
        __global__ void k(float *x);
        __global__ void k(int *x, int n = 1);
        __global__ void k(int *x, int n) { *x = n; }
        __global__ void k(float *x) { *x = 1; }""",
    "a specialisation": """
        template <int N> __global__ void k(int *x);
        template <> __global__ void k<4>(int *x) { *x = 4; }""",
    "a kernel that launches another": """
        __global__ void child(int *x) { *x = 1; }
        __global__ void k(int *x) { *x = 0; child<<<1, 1>>>(x); }""",
    "a newer architecture's feature": """
        __global__ void __cluster_dims__(2, 1, 1) k(int *x) { *x = 0; }""",
    "GNU extensions and device lambdas": """
        struct Pair { __extension__ union { struct { int a, b; }; long both; }; };
        __global__ void k(Pair *x) { [=] __device__(int n) { x->a = n; }(1); }""",
    "a raw string": """
        __global__ void k(const char **x) { *x = R"(a

          b)"; }""",
}


@pytest.mark.parametrize("text", COMPILING.values(), ids=COMPILING)
def test_the_slice_compiles(compilers, tmp_path, text):
    code = sliced(compilers, planner_for(tmp_path, text), "k")
    assert any(re.search(r"\b(st|atom)\.", line.text) for line in code.ptx.instructions)


HEADER = """#pragma once
#define SCALE(x) \\
    ((x) * 3.0f)

__device__ __forceinline__ float inner(float x) { return __sinf(x); }
__device__ __forceinline__ float outer(float x) {

    return inner(x) + 1.0f;
}
"""
SOURCE = """#include "math.cuh"
/* a comment
   of two lines */
__global__ void k(float *x) {
#if 0
    never;
#endif
    float v = SCALE(
        x[0]);
#pragma unroll
    for (int i = 1; i < 3; i++)
        x[i] = outer(v * i);
}
"""


@pytest.mark.parametrize("folder", ["plain", 'a "b" 100%20 é\\'])
@pytest.mark.parametrize(
    "encode", [str.encode, lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()]
)
def test_lines_lead_back_through_macros_and_inlined_helpers(compilers, tmp_path, folder, encode):
    root = tmp_path / folder
    code = sliced(compilers, planner_for(root, encode(SOURCE), {"math.cuh": encode(HEADER)}), output="sass")
    call = SourceLine(str(root / "a.cu"), line_of(SOURCE, "x[i] ="))
    inner, outer = (
        SourceLine(str(root / "math.cuh"), line_of(HEADER, text)) for text in ("__sinf", "inner(x)")
    )
    assert "mul.f32" in opcodes(code.ptx.made_by(SourceLine(call.path, line_of(SOURCE, "SCALE("))))
    assert opcodes(code.ptx.made_by(inner)) == ["sin.approx.f32"] * 2
    assert {line.origins for line in code.ptx.made_by(inner)} == {(inner, outer, call)}
    assert {line.origins for line in code.sass.made_by(inner) if "MUFU.SIN" in line.text} == {
        (inner, outer, call)
    }


def test_a_library_of_the_projects_environment_is_used_and_its_host_header_is_not(compilers, tmp_path):
    include = "env/lib/python3.11/site-packages/nvidia/lib/include"
    library = "#include <cstdint>\n#define LIB_ONE 1\n__device__ int32_t lib_two() { return 2; }"
    files = {
        "env/pyvenv.cfg": "",
        ".gitignore": "env\n",
        f"{include}/lib/device.h": library,
        f"{include}/lib/host.h": "#include <iostream>\n",
    }
    text = "#include <lib/host.h>\n#include <lib/device.h>\n"
    text += "__global__ void k(int *x) { *x = lib_two() + LIB_ONE; }"
    code = sliced(compilers, planner_for(tmp_path, text, files))
    assert any(line.text.endswith(", 3;") for line in code.ptx.instructions)


def test_flags_and_switches_are_in_force(compilers, tmp_path):
    text = "#define NDEBUG\n__global__ void k(float *x) { assert(x); *x = __CUDA_ARCH__ + STEP; }"
    code = sliced(compilers, planner_for(tmp_path, text, defines=["STEP=2"], arch="sm_90"))
    texts = [line.text for line in code.ptx.lines]
    assert ".target sm_90" in texts
    assert any("1147240448" in text for text in texts)  # 902.0f
    assert not any("assert" in text for text in texts)


def test_a_template_is_instantiated_as_its_launches_do(compilers, tmp_path):
    text = """
        struct Add { __device__ float operator()(float a) const { return a + 1; } };
        template <class T, int N, class F> __global__ void k(T *x, F f) {
            __shared__ T s[N]; s[threadIdx.x] = *x; __syncthreads(); *x = f(s[1]); }
        void both(float *f, double *d) {
            constexpr int n = 64;
            k<float, n * 2><<<1, 128>>>(f, Add{});
            k<double, n><<<1, n>>>(d, Add{});
        }"""
    planner = planner_for(tmp_path, text)
    choices = planner.plan("k").instances
    assert [(choice.arguments, choice.threads) for choice in choices] == [
        (("float", "128", "Add"), 128),
        (("double", "64", "Add"), 64),
    ]
    code = compilers.slice(planner.plan("k", choices[1].arguments), "cubin")
    assert (code.name, code.resources.shared, code.occupancy.threads) == ("k<double, 64, Add>", 512, 64)


def test_a_template_that_nothing_instantiates_gets_guessed_arguments(compilers, tmp_path):
    text = "template <class T, int N, bool B = false> __global__ void k(T *x) { *x = N; }"
    code = sliced(compilers, planner_for(tmp_path, text))
    assert (code.name, code.plan.instance.guessed) == ("k<float, 32>", True)


def test_moving_a_kernel_or_editing_another_changes_nothing_to_compile(tmp_path):
    text = "__global__ void j(int *x) { *x = 1; }\n__global__ void k(int *x) {\n*x = 2;\n}"
    edited = "\n\n" + text.replace("= 1", "= 3").replace("*x = 2", "// why\n\n  *x = 2")
    before, after = (planner_for(tmp_path, version) for version in (text, edited))
    assert before.plan("k").code == after.plan("k").code
    assert before.plan("j").code != after.plan("j").code
