import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched
from tests.support.rules import report

S = "__shared__ float s[256]; "
ACCUMULATOR = """
    __global__ void add(float *total) { atomicAdd(total, 1.0f); }
    __global__ void clear(float *total) { *total = 0; }
    int main()
    {
        float *total, zero = 0;
        cudaMalloc(&total, sizeof(float));
        %s
        add<<<4, 64>>>(total);
    }"""


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (S + "out[t] = s[t];", "`s[0]`, which no thread of its block has written"),
        (S + "s[t] += in[t]; out[t] = s[t];", "adds to `s[0]`"),
        (S + "if (t < 100) s[t] = in[t]; __syncthreads(); out[t] = s[255 - t];", "`s[255]`"),
        ("__shared__ float v; atomicAdd(&v, in[t]); __syncthreads(); out[t] = v;", "adds to `v`"),
        ("float sum; for (int j = 0; j < n; j++) sum += in[j]; out[t] = sum;", "`sum`"),
        ("float a[4]; for (int j = 0; j < 3; j++) a[j] = j; out[t] = a[3];", "`a[3]`"),
        ("float v; if (t < 100) v = in[t]; out[t] = v;", "Thread (100,0,0) reads `v`"),
        ("float v = v + in[t]; out[t] = v;", "its own initialiser"),
    ],
)
def test_an_unwritten_value_reaches_the_result(body, words):
    assert_only("uninitialized-read", words, launched(body))


@pytest.mark.parametrize(
    "body",
    [
        S + "s[t] = t < 100 ? in[t] : 0; __syncthreads(); out[t] = s[255 - t];",
        S + "if (t < 100) s[t] = in[t]; __syncthreads(); float v = s[t]; if (t < 100) out[t] = v;",
        S + "if (t == 0) for (int j = 0; j < n; j++) s[j] = j; __syncthreads(); out[t] = s[t];",
        S + "s[(int)in[t]] = 1; __syncthreads(); out[t] = s[t];",
        S + "if (t < 64) ((float4 *)s)[t] = float4{}; __syncthreads(); out[t] = s[t];",
        "float v; if (in[t] > 0) v = 1; if (in[t] > 0) out[t] = v;",
        "float v; if (t < 100) v = 1; else v = 2; out[t] = v;",
        "float v; set(&v); out[t] = v;",
        "float s, c; sincosf(in[t], &s, &c); out[t] = s + c;",
        "float a[4] = {1}; out[t] = a[3];",
        "float a[500]; for (int j = 0; j < 500; j++) a[j] = j; out[t] = a[t];",
        "float v; if (t % 32 == 0) v = in[t]; out[t] = __shfl_sync(~0u, v, 0);",
        "out[t] = table[t];",
        'float v; asm("mov.f32 %0, 0f3F800000;" : "=f"(v)); out[t] = v;',
    ],
)
def test_written_discarded_and_unknown_values_are_quiet(body):
    before = "__device__ float table[256]; __device__ void set(float *p) { *p = 1; }"
    assert_no_bugs(launched(body, before=before), "partial" if "(int)in[t]" in body else "complete")


def test_a_fresh_allocation_is_accumulated_into():
    assert_only("uninitialized-read", "adds to `total[0]`", ACCUMULATOR % "")


@pytest.mark.parametrize(
    "filling",
    [
        "cudaMemset(total, 0, sizeof(float));",
        "cudaMemsetAsync(total, 0, sizeof(float));",
        "cudaMemcpy(total, &zero, sizeof(float), cudaMemcpyHostToDevice);",
        "clear<<<1, 1>>>(total);",
        "library_fill(total);",
    ],
)
def test_anything_that_may_fill_an_allocation_counts(filling):
    assert_no_bugs(ACCUMULATOR % filling)


@pytest.mark.parametrize(
    "body",
    [
        "float *sums; cudaError_t status = cudaMalloc(&sums, 128); add<<<1, 32>>>(sums);",
        "auto sums = at::empty({32}, like.options()); add<<<1, 32>>>(sums.data_ptr<float>());",
    ],
)
def test_a_buffer_is_named_after_its_variable(body):
    text = f"__global__ void add(float *v) {{ v[threadIdx.x] += 1; }}\nvoid run(at::Tensor like) {{ {body} }}"
    (finding,) = report(text, "uninitialized-read").findings
    assert "`sums[0]`" in finding.message


def test_an_unwritten_slot_spoils_a_group_reduction():
    body = """__shared__ float s[32]; if (t %% 32 == 0) s[t / 32] = in[t]; __syncthreads();
        auto warp = cg::tiled_partition<32>(cg::this_thread_block());
        out[t] = cg::reduce(warp, %s, cg::plus<float>());"""
    before = "#include <cooperative_groups.h>\nnamespace cg = cooperative_groups;"
    assert_only("uninitialized-read", "`s[8]`", launched(body % "s[t % 32]", before=before))
    assert_no_bugs(launched(body % "t % 32 < 8 ? s[t % 32] : 0.0f", before=before))


def test_a_write_through_a_pointer_that_a_long_loop_lost_may_fill_anything():
    before = """struct Best {
        float best, *slot;
        __device__ void add(float v) { best = v > best ? v : best; }
    };"""
    body = """__shared__ float s[4]; Best b = {0, s};
        for (int j = t; j < n; j += 256) b.add(in[j]);
        if (t == 0) { *b.slot = b.best; *out = s[0]; }"""
    assert_no_bugs(launched(body, before=before, n=1 << 20), "partial")
