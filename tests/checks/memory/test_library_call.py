"""The host's calls of cuBLAS, CUB and Thrust, CUDA arrays, and what the runtime really waits for."""

import pytest

from tests.support.bugs import assert_no_bugs, assert_only
from tests.support.host import PRELUDE, after_fix
from tests.support.rules import report

BEFORE = """
float *a = on_device(), *b = on_device(), *c = on_device(), *m = managed(), one = 1, h[N] = {};
cublasHandle_t blas; cublasCreate(&blas);
cudaStream_t s; cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking);
void *temp = nullptr; size_t bytes = 0;
"""
ARRAY = """cudaArray_t r; cudaChannelFormatDesc f = cudaCreateChannelDesc<float>();
cudaMallocArray(&r, &f, 32, 8);"""


def program(body, top=""):
    return f"{top}\n{PRELUDE}int main(int argc, char **argv) {{{BEFORE}{body}\n}}"


def gemm(ops="N N", sizes="8, 32, 4", a="a, 8", b="b, 4", c="c, 8", alpha="&one"):
    first, second = (f"CUBLAS_OP_{op}" for op in ops.split())
    return f"cublasSgemm(blas, {first}, {second}, {sizes}, {alpha}, {a}, {b}, &one, {c});"


def gemm_ex(scalar, compute, data="CUDA_R_32F"):
    return f"""{scalar} x = 1; cublasGemmEx(blas, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &x, a, {data}, 8,
    b, CUDA_R_32F, 8, &x, c, CUDA_R_32F, 8, {compute}, CUBLAS_GEMM_DEFAULT);"""


def batches(count):
    return f"""cublasSgemmStridedBatched(blas, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, a, 8, 0, b, 8, 64,
    &one, c, 8, 64, {count});"""


def cub(call, rest, between="cudaMalloc(&temp, bytes);", asked=None):
    return f"cub::{call}(temp, bytes, {asked or rest}); {between}\ncub::{call}(temp, bytes, {rest});"


@pytest.mark.parametrize(
    ("rule", "words", "body"),
    [
        ("library-call", "writes 264 elements of `d`, which has 256", gemm(sizes="8, 33, 4")),
        ("library-call", "`4` is 4, but `cublasSgemm` takes that matrix to have 8", gemm(a="a, 4")),
        ("library-call", "have 32 rows", gemm("N T")),
        ("library-call", "320 elements", batches(5)),
        ("library-call", "reads 511 elements", "cublasSaxpy(blas, N, &one, a, 2, b, 1);"),
        ("library-call", "`&x` points to a `double`", gemm_ex("double", "CUBLAS_COMPUTE_32F_FAST_TF32")),
        ("library-call", "takes it for a `__half`", gemm_ex("float", "CUDA_R_32F", "CUDA_R_16F")),
        ("library-call", "2048 bytes", "cublasGetVector(N, sizeof(double), a, 1, h, 1);"),
        ("library-call", "512 elements", "curandGenerator_t g; curandGenerateUniform(g, a, 2 * N);"),
        ("memory-space", "`h` is host memory", gemm(a="h, 8")),
        ("memory-space", "The host reads", gemm(alpha="a")),
        ("missing-sync", "`cublasSgemm`", gemm(c="m, 8") + "return m[0];"),
        ("missing-sync", "another stream", "ones<<<1, N, 0, s>>>(m, N);" + gemm(a="m, 8")),
        ("lifetime", "was freed", "cudaFree(a);" + gemm()),
        ("library-call", "computes nothing", cub("DeviceReduce::Sum", "a, b, N", "")),
        ("library-call", "reads 257", cub("DeviceReduce::Max", "a, b, N + 1", asked="h, b, 2 * N")),
        ("library-call", "sized for 8", cub("DeviceScan::ExclusiveSum", "a, b, N", asked="a, b, 8")),
        ("library-call", "0 bytes", "cub::DeviceRadixSort::SortKeys(c, bytes, a, b, N);"),
        ("missing-sync", "may still be running", cub("DeviceReduce::Sum", "a, m, N, s") + "return *m;"),
        ("memory-space", "`h` is host memory", cub("DeviceReduce::Sum", "a, h, N")),
        (
            "library-call",
            "writes 256 elements of `y`, which has 8",
            "thrust::device_vector<int> x(N), y(8); thrust::copy(x.begin(), x.end(), y.begin());",
        ),
        ("library-call", "257 elements", "thrust::device_ptr<float> p(a); thrust::sort(p, p + N + 1);"),
        ("library-call", "another buffer", "thrust::sort(thrust::device, a, b + N);"),
        ("memory-space", "CUDA array", ARRAY + "cudaMemcpy(r, h, BYTES, H2D);"),
        ("lifetime", "`cudaFreeArray`", ARRAY + "cudaFree(r);"),
        ("library-call", "counts bytes", ARRAY + "cudaMemcpy2DToArray(r, 0, 0, h, 128, 32, 8, H2D);"),
        ("library-call", "up to row 9", ARRAY + "cudaMemcpy2DToArray(r, 0, 1, h, 128, 128, 8, H2D);"),
        ("library-call", "The pitch", ARRAY + "cudaMemcpy2DFromArray(h, 32, r, 0, 0, 128, 8, D2H);"),
        (
            "missing-sync",
            "The host reads",
            "ones<<<1, N>>>(m, N); cudaMemcpy(a, b, 4, cudaMemcpyDefault); return *m;",
        ),
        (
            "missing-sync",
            "warning: This writes",
            "cudaMemcpy(a, h, BYTES, H2D); scale<<<1, N, 0, s>>>(a, N);",
        ),
    ],
)
def test_reports(rule, words, body):
    assert_only(rule, words, program(f"cudaDeviceSynchronize();\n{body}"))


@pytest.mark.parametrize(
    "body",
    [
        gemm(),
        gemm("T T", a="a, 4", b="b, 32"),
        gemm(sizes="4, 32, 4", a="a + 4, 8", c="c + 4, 8"),
        gemm(sizes="8, 0, 4"),
        gemm(sizes="8, argc, 4"),
        gemm(sizes="argc > 1 ? 16 : 8, 4, 4", a="a, argc > 1 ? 16 : 8", c="c, 16"),
        gemm(c="m, 8") + "cudaDeviceSynchronize(); return m[0];",
        "cublasSetStream(blas, s); ones<<<1, N, 0, s>>>(m, N);" + gemm(a="m, 8"),
        "set_up(blas, s); ones<<<1, N, 0, s>>>(m, N);" + gemm(a="m, 8"),
        "cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE); cublasSscal(blas, N, a, b, 1);",
        "cublasSdot(blas, N, a, 1, b, 1, m); return *m;",
        "float *d; cudaMalloc(&d, BYTES); cublasScopy(blas, N, a, 1, d, 1); scale<<<1, N>>>(d, N);",
        "cublasSaxpy(blas, N / 2, &one, a + 1, 2, b, -1);",
        "cublasSgemv(blas, CUBLAS_OP_T, 2, 128, &one, a, 2, b + 254, 1, &one, c, 1);",
        "cublasSscal(N, 2.f, a, 1);",
        "cublasSetMatrix(8, 32, sizeof(float), h, 8, a, 8);",
        batches(4),
        gemm_ex("float", "CUBLAS_COMPUTE_32F_FAST_16F"),
        gemm_ex("float", "argc > 1 ? CUBLAS_COMPUTE_16F : CUBLAS_COMPUTE_32F"),
        cub("DeviceReduce::Sum", "a, b + 255, N"),
        cub("DeviceReduce::Sum", "a, b, 8", asked="a, b, 4096"),
        cub("DeviceScan::InclusiveSum", "a, N, s"),
        cub("DeviceSelect::Unique", "a, b + 250, (int *)c, N"),
        cub("DeviceReduce::Sum", "a, m, N, s") + "cudaStreamSynchronize(s); return *m;",
        "cub::DoubleBuffer<float> k(a, b);" + cub("DeviceRadixSort::SortKeys", "k, N"),
        "float *d; cudaMalloc(&d, BYTES);"
        + cub("DeviceScan::ExclusiveSum", "a, d, N")
        + "scale<<<1, N>>>(d, N);",
        "cub::DeviceReduce::Sum(temp, bytes, a, b, N); cub::DeviceReduce::Sum(temp, bytes, a, b, 8);",
        "for (int i : {0, 1}) { cub::DeviceReduce::Sum(temp, bytes, a, b, N); cudaMalloc(&temp, bytes); }",
        "thrust::device_vector<int> x(N), y(8); thrust::copy(x.begin(), x.begin() + 8, y.begin());",
        "thrust::device_vector<int> x(N), y(8); thrust::copy_if(x.begin(), x.end(), y.begin(), Odd());",
        "thrust::device_vector<int> x(N), y(8); thrust::gather(y.begin(), y.end(), x.end() - 1, y.begin());",
        "thrust::device_vector<float> x(N); thrust::copy(x.begin(), x.end(), h);",
        "thrust::transform(thrust::device, a, a + N, b, c, thrust::plus<float>());",
        "ones<<<1, N, 0, s>>>(a, N); thrust::sort(thrust::cuda::par.on(s), a, a + N);",
        ARRAY + "cudaMemcpy2DToArray(r, 0, 0, h, 128, 32 * sizeof(float), 8, H2D); cudaFreeArray(r);",
        ARRAY + "cudaMemcpy2DToArray(r, 64, 4, h, 128, 32, 4, H2D);",
        "ones<<<1, N>>>(m, N); cudaMemcpy(a, h, 4, H2D); return *m;",
        ARRAY + "cudaMemcpy2DToArray(r, 0, 0, h, 0, 128, 1, H2D);",
        "cudaMemcpy(a, h, BYTES, H2D); cudaMalloc(&b, 4); scale<<<1, N, 0, s>>>(a, N);",
        "cudaMemcpy(a, pinned(), BYTES, H2D); scale<<<1, N, 0, s>>>(a, N);",
        "cudaMemcpy(a, h, BYTES, H2D); cudaStreamCreate(&s); scale<<<1, N, 0, s>>>(a, N);",
        "cudaMemcpy(a, b, BYTES, cudaMemcpyDeviceToDevice); scale<<<1, N>>>(a, N);",
    ],
)
def test_stays_quiet(body):
    assert_no_bugs(program(f"cudaDeviceSynchronize();\n{body}"))


@pytest.mark.parametrize(("stream", "races"), [("0", True), ("cudaStreamLegacy", False)])
def test_a_default_stream_per_thread_waits_for_no_other(stream, races):
    body = f"""cudaDeviceSynchronize(); cudaStreamCreate(&s);
    ones<<<1, N, 0, s>>>(a, N); scale<<<1, N, 0, {stream}>>>(a, N);"""
    assert_no_bugs(program(body))
    text = program(body, "#define CUDA_API_PER_THREAD_DEFAULT_STREAM")
    assert_only("missing-sync", "per-thread", text) if races else assert_no_bugs(text)


@pytest.mark.parametrize(
    ("setting", "fails"),
    [
        ("cudaFuncAttributeMaxDynamicSharedMemorySize, 1024", True),
        ("cudaFuncAttributeMaxDynamicSharedMemorySize, 2048", False),
        ("cudaFuncAttributeNonPortableClusterSizeAllowed, 1", False),
    ],
)
def test_an_opt_in_is_a_limit(setting, fails):
    text = program(f"cudaFuncSetAttribute(ones, {setting}); ones<<<1, N, 2048>>>(a, N);")
    assert_only("shared-size", "only 1024", text) if fails else assert_no_bugs(text)


@pytest.mark.parametrize(("wait", "found"), [("", ["information"]), ("cudaStreamSynchronize(s);", [])])
def test_a_callers_buffer_may_be_pinned(wait, found):
    text = f"""int fetch(int *h, const int *d, cudaStream_t s)
    {{ cudaMemcpyAsync(h, d, 4, cudaMemcpyDeviceToHost, s); {wait} return *h; }}"""
    assert [x.severity for x in report(text, "missing-sync").findings] == found


def test_a_constructor_out_of_sight_may_set_the_pointer_of_a_wrapper():
    top = "struct Wrapper { Wrapper(int n, bool own = true); float *p; operator float *() { return p; } };"
    assert_no_bugs(program("Wrapper w(N); cublasSscal(blas, N, &one, w, 1);", top))


def test_the_fix_allocates_the_storage():
    assert "cudaMalloc(&temp, bytes);" in after_fix(
        BEFORE + cub("DeviceReduce::Sum", "a, b, N", ""), "library-call"
    )
