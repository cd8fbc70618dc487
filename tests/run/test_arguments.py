import numpy as np
import pytest


def test_every_scalar_type_arrives(bench):
    values = bench.values("""
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        // warplens: run <<<1, 1>>>(b = true, c = -5, d = 0.1, s = -1, l = 1 << 40, h = 1.5, f = 0.25f,
        //     w = 3.01, out = empty(8))
        __global__ void k(bool b, char c, double d, unsigned short s, long long l, half h, float f,
                          __nv_bfloat16 w, double *out) {
            out[0] = b; out[1] = c; out[2] = d; out[3] = s; out[4] = l;
            out[5] = __half2float(h); out[6] = f; out[7] = __bfloat162float(w);
        }""")
    assert values["out"] == [1, -5, 0.1, 65535, 1 << 40, 1.5, 0.25, 3.015625]


def test_vectors_and_nested_structs_are_laid_out_as_the_compiler_does(bench):
    values = bench.values("""
        struct Base { char tag; };
        struct View : Base { int sizes[2]; float *data; };
        struct Job { short id; View view; float4 bias; };
        // warplens: run <<<1, 1>>>(c = 1, job = {2, {3, {4, 5}, empty(8)}, {6, 7}}, shape = {8})
        __global__ void k(char c, Job job, dim3 shape) {
            float all[] = {(float)c, (float)job.id, (float)job.view.tag, (float)job.view.sizes[1],
                           job.bias.y, job.bias.w, (float)shape.x, (float)shape.z};
            for (int i = 0; i < 8; i++) job.view.data[i] = all[i];
        }""")
    assert values["job.view.data"] == [1, 2, 3, 5, 7, 0, 8, 1]


def test_a_static_template_in_namespaces_with_constant_and_dynamic_shared_memory(bench):
    values = bench.values("""
        namespace outer { namespace {
        static __constant__ int table[4];
        // warplens: run k<short, 3><<<1, 4, 60000>>>(out = empty(4), table = {5, 6, 7})
        template <class T, int N> static __global__ void k(T *out) {
            extern __shared__ int slots[];
            slots[14000 + threadIdx.x] = table[threadIdx.x];
            __syncthreads();
            out[threadIdx.x] = N * slots[14003 - threadIdx.x];
        } } }""")
    assert values["out"] == [0, 21, 18, 15]


def test_a_kernel_needs_no_parameters(bench):
    assert bench.run('// warplens: run <<<1, 1>>>()\nextern "C" __global__ void k() {}').status == "ok"


def test_fills(cpu):
    text = """
        // warplens: run <<<1, 1>>>(zeros(2), ones(2), iota(2), random(999), random(999), {1, 2, 3, 4})
        __global__ void k(int *a, double *b, float2 *c, float *d, int *e, short2 *f) {}"""
    result = cpu.run(text)
    a, b, c, d, e, f = result.buffers
    assert (a.head, b.head, c.head, f.head, f.count) == ((0, 0), (1, 1), (0, 1, 2, 3), (1, 2, 3, 4), 2)
    assert 0 <= d.min < 0.01 and 0.99 < d.max < 1 and (e.min, e.max) == (0, 99)
    assert cpu.run(text).buffers == result.buffers


def test_naming_a_buffer_twice_makes_two_pointers_to_it(bench):
    values = bench.values("""
        // warplens: run <<<1, 2>>>(in = iota(2), out = in)
        __global__ void k(const int *in, int *out) { out[threadIdx.x] = in[threadIdx.x] + 5; }""")
    assert values == {"in": [5, 6]}


def test_npy_files_are_converted_to_the_parameter_type(cpu):
    np.save(cpu.path.with_name("x.npy"), np.asfortranarray(np.arange(6, dtype=">f8").reshape(2, 3)))
    text = '// warplens: run <<<1, 1>>>(x = load("x.npy"))\n__global__ void k(float *x) { x[0] = 9; }'
    assert cpu.values(text)["x"] == [9, 1, 2, 3, 4, 5]
    assert "holds float64, but `x` holds `int`" in cpu.run(text.replace("float", "int")).problems[0].message


@pytest.mark.parametrize("content", [None, b"", b"not numpy", "pickle", "cut"])
def test_a_bad_npy_file_is_named(cpu, content):
    file = cpu.path.with_name("x.npy")
    if content == "pickle":
        np.save(file, np.array([{}]))
    elif content == "cut":
        np.save(file, np.zeros(100))
        file.write_bytes(file.read_bytes()[:200])
    elif content is not None:
        file.write_bytes(content)
    result = cpu.run('// warplens: run <<<1, 1>>>(x = load("x.npy"))\n__global__ void k(float *x) {}')
    assert "`x.npy` is not a" in result.problems[0].message


@pytest.mark.parametrize(
    ("launch", "parameter", "status", "words"),
    [
        ("<<<1, 1>>>(p = 0)", "cudaSurfaceObject_t p", "unsupported", "`p` can't be passed"),
        ("<<<1, 1>>>(p = zeros(1))", "float **p", "unsupported", "`p` can't be passed"),
        ("<<<1, 1>>>(p = 1)", "int &p", "unsupported", "`p` can't be passed: it is a reference"),
        ("<<<1, 1>>>()", "float *p", "bad-arguments", "no value for `p`; add `p = zeros(1024)`"),
        ("<<<1, 1>>>(p = 3)", "float *p", "bad-arguments", "`p` is a pointer"),
        ("<<<1, 1>>>(p = ones(3))", "int p", "bad-arguments", "`p` takes a number"),
        ("<<<1, 1>>>(p = 1 << 33)", "int p", "bad-arguments", "can't hold 8589934592"),
        ("<<<1, 1>>>(p = 2.5)", "int p", "bad-arguments", "can't hold 2.5"),
        ("<<<1, 1>>>(p = {1, 2, 3})", "int2 p", "bad-arguments", "its 2 members"),
        ("<<<1, 1>>>(p = {1, 2, 3})", "int2 *p", "bad-arguments", "each `int2` takes 2"),
        ("<<<1, 1>>>(p = zeros(1 << 40))", "int *p", "out-of-memory", "`run-memory-mb`"),
        ("<<<0, 1>>>(p = 1)", "int p", "launch-error", "gridDim.x is 0"),
        ("<<<1, dim3(64, 32)>>>(p = 1)", "int p", "launch-error", "is 2048, and must be 1 to 1024"),
    ],
)
def test_what_cannot_be_passed_is_named(cpu, launch, parameter, status, words):
    result = cpu.run(f"// warplens: run {launch}\n__global__ void k({parameter}) {{}}")
    assert result.status == status
    assert words in result.problems[0].message
