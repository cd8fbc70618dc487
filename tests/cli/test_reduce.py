import subprocess

import pytest

from tests.support.cli import write
from tests.support.compiling import needs_nvrtc, needs_toolkit
from warplens.cli import main
from warplens.settings.installation import find_toolkit

HEADER = """#define TILE 32
#define UNUSED 1
struct Scale { float by; int *table; };
enum class Mode { plain, doubled };
__device__ inline float clip(float x) { return x < 0 ? 0 : x; }
__device__ inline float unrelated(float x) { return x; }
"""
SOURCE = """#include <torch/extension.h>
#include <cuda_fp16.h>
#include "common.cuh"
namespace ns {
template <class T> __global__ void k(const T *in, half *out, Scale scale, Mode mode, int n) {
    __shared__ T tile[TILE];  // one for each thread
    int i = threadIdx.x;
    float first = clip(in[i]);
#pragma unroll
    for (int r = 0; r < 2; r++) first += r;
    if (i < n) {
        tile[i] = first * scale.by;
        out[i] = tile[(i + 1) % TILE];
    }
}
}
void host(torch::Tensor t) {
    float *in; half *out; int *table;
    cudaMalloc(&in, 128); cudaMalloc(&out, 64); cudaMalloc(&table, 4);
    ns::k<<<1, TILE>>>(in, out, Scale{2.5f, table}, Mode::doubled, 32);
}
"""


@pytest.fixture
def reduce(tmp_path, capsys):
    def run(*words, text=SOURCE):
        write(tmp_path, {"project/a.cu": text, "project/common.cuh": HEADER})
        status = main(["reduce", str(tmp_path / "project/a.cu"), "--kernel", "k", *words])
        assert (tmp_path / "project/a.cu").read_text() == text
        return status, *capsys.readouterr()

    return run


def nvcc(folder, text):
    write(folder, {"alone/k.cu": text})
    command = [find_toolkit(None).nvcc, *text.split(" && ")[0].split()[2:]]
    return subprocess.run(command, cwd=folder / "alone", capture_output=True, text=True)


@needs_toolkit
def test_the_file_stands_alone_and_reads_as_it_was_written(reduce, tmp_path):
    status, out, _ = reduce()
    assert status == 0
    assert "#define TILE 32" in out
    assert "    __shared__ T tile[TILE];  // one for each thread" in out
    assert "ns::k<float><<<1, 32>>>(d_in, d_out, {2.5f, d_scale_table}, (Mode)1, 32);" in out
    assert "cudaGetLastError" in out
    assert not any(word in out for word in ("torch", "common.cuh", "unrelated", "UNUSED", str(tmp_path)))
    built = nvcc(tmp_path, out)
    assert built.returncode == 0, built.stderr


@needs_toolkit
def test_a_run_comments_values_are_kept(reduce, tmp_path):
    text = """__constant__ float table[2];
// warplens: run <<<2, dim3(4, 2), 64>>>(x = iota(16), y = {1, 2}, table = {0.5f, 2})
__global__ void k(float *x, int *y) { x[threadIdx.x] *= table[*y]; }
"""
    _, out, _ = reduce(text=text)
    for piece in (
        "h_x[i] = float(i);",
        "h_y = {1, 2};",
        "ToSymbol(table",
        "k<<<2, dim3(4, 2), 64>>>",
        "warplens: run",
    ):
        assert piece in out
    assert nvcc(tmp_path, out).returncode == 0


def test_a_run_comment_of_several_lines_is_kept_whole(reduce):
    comments = "// warplens: run <<<1, 4>>>(n = 4,\n//     x = iota(n))\n// warplens: expect x[1] == 4\n"
    _, out, _ = reduce(text=comments + "__global__ void k(int n, int *x) { x[threadIdx.x] *= n; }\n")
    assert comments + "__global__" in out


def test_pointers_that_share_a_buffer_in_the_run_comment_still_do(reduce):
    text = """// warplens: run <<<1, 4>>>(x = iota(5), y = x, z = iota(5))
__global__ void k(const int *x, int *y, int *z) { y[threadIdx.x] = x[threadIdx.x + 1] + *z; }
"""
    assert "k<<<1, 4>>>(d_x, d_x, d_z);" in reduce(text=text)[1]


@needs_nvrtc
def test_keep_error_leaves_what_the_error_needs(reduce):
    status, out, _ = reduce(
        "--keep-error", "must have class type", text=SOURCE.replace("first * scale.by", "i.by")
    )
    assert status == 0
    body = out[out.index("__global__") : out.index("static void check")]
    assert [line.strip() for line in body.splitlines()[1:5]] == [
        "__shared__ T tile[TILE];  // one for each thread",
        "int i = threadIdx.x;",
        "if (i < n) {",
        "tile[i] = i.by;",
    ]
    assert not any(word in out for word in ("clip", "pragma", "out[i]"))


@needs_toolkit
def test_keep_error_keeps_the_host_function_that_nvcc_objects_to(reduce, tmp_path):
    text = "int on_host() { return 1; }\n__global__ void k(int *x) { x[0] = 2; x[1] = on_host(); }\n"
    _, out, _ = reduce("--keep-error", "calling a __host__ function", text=text)
    assert "x[0]" not in out
    assert "calling a __host__ function" in nvcc(tmp_path, out).stderr


@needs_nvrtc
def test_an_error_that_is_not_there_is_refused(reduce):
    status, out, err = reduce("--keep-error", "no such thing", text="__global__ void k() { oops; }")
    assert (status, out) == (1, "")
    assert 'it says:\n  error: identifier "oops" is undefined' in err


def test_keep_failure_leaves_what_the_race_needs(reduce):
    status, out, err = reduce("--keep-failure", "--on", "cpu")
    assert status == 0, err
    assert "out[i] = tile[(i + 1) % TILE];" in out
    assert "first += r" not in out


def test_a_run_that_passes_has_no_failure_to_keep(reduce):
    status, _, err = reduce(
        "--keep-failure", "--on", "cpu", text="__global__ void k(int *x) { x[threadIdx.x] = 1; }"
    )
    assert status == 1
    assert "does not fail" in err


PARAMETERS = """#include <torch/extension.h>
enum class Edge { clamp, wrap };
struct Rule { Edge edge; float gain; };
class Span {
    float *first;
    int count;
public:
    Span(float *first, int count) : first(first), count(count) {}
    __device__ float at(int i) const { return i < count ? first[i] : 0; }
};
__global__ void k(torch::PackedTensorAccessor32<float, 2, torch::RestrictPtrTraits> out, Span in, Rule rule) {
    out[0][threadIdx.x] = in.at(threadIdx.x) * rule.gain;
}
void go(torch::Tensor out, float *in) {
    k<<<1, 32>>>(out.packed_accessor32<float, 2, torch::RestrictPtrTraits>(), Span(in, 20), {Edge::wrap, 2});
}
"""


@needs_toolkit
def test_accessors_classes_and_enumerators_are_passed_in_a_way_that_compiles(reduce, tmp_path):
    status, out, _ = reduce(text=PARAMETERS)
    assert status == 0
    assert "(bytes_in + 8) = 20;" in out
    (tmp_path / "alone.cu").write_text(out)
    command = [find_toolkit(None).nvcc, "--cuda", "-std=c++17", "--expt-relaxed-constexpr", "alone.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
