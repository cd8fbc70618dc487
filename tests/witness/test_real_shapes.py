"""Shapes of real projects that once gave a false alarm, an absurd assumption or a gap."""

import warnings

from tests.support.rules import expect, report
from tests.witness.support import alarms, assert_alarm, assert_assumes, launched

TABLE = """
__global__ void k(float **rows) { float *row = rows[%s]; row[%s] = threadIdx.x; }
void run(float **rows) { k<<<dim3(4, 3), 64>>>(rows); }
"""
SQUARE = """
__global__ void k(float *y, int side) {
    for (int first = 0; first < side * side; first += blockDim.x)
        if (first + threadIdx.x < side * side) {
            y[blockIdx.x * side * side + first + threadIdx.x] = 0;
            __syncthreads();
        }
}
"""
WEIGHTS = """
__global__ void k(const float *weights, int *out) {
    int total = 0;
    for (int j = 0; j < 3; j++) total += weights[j];
    out[threadIdx.x] = total;
}
void run(int *out) {
    const float table[3] = {1, %s, 1};
    float *weights;
    cudaMalloc(&weights, sizeof table);
    cudaMemcpy(weights, table, sizeof table, cudaMemcpyHostToDevice);
    k<<<1, 32>>>(weights, out);
}
"""


def analysis_of(text):
    (kernel,) = report(text, "data-race", solves=True).kernels
    return kernel.reason or kernel.analysis


def test_each_entry_of_a_table_of_pointers_has_its_own_buffer():
    text = TABLE % ("blockIdx.y", "blockIdx.x * 64 + threadIdx.x")
    assert (alarms(text), analysis_of(text)) == ([], "complete")


def test_blocks_that_share_an_entry_of_a_table_race():
    assert_alarm(
        TABLE % ("blockIdx.y", "(blockIdx.x + threadIdx.x) % 64"), "data-race", "`rows[blockIdx.y][0]`"
    )


def test_a_barrier_may_rest_on_a_block_that_the_host_fits_to_the_size():
    host = "bool fits(int); void run(float *y, int s) { if (fits(s)) k<<<8, s * s>>>(y, s); }"
    assert alarms(SQUARE + host) == []
    assert_alarm(SQUARE, "divergent-barrier")


def test_a_table_of_whole_floats_loses_no_fraction():
    expect(WEIGHTS % "4", "narrowing-accumulator")
    assert len(report(WEIGHTS % "0.25f", "narrowing-accumulator").findings) == 1


def test_an_accessor_at_a_loaded_index_is_no_gap():
    text = """#include <torch/extension.h>
    using Floats = torch::PackedTensorAccessor32<float, 2>;
    __global__ void k(torch::PackedTensorAccessor32<int, 1> index, Floats table, float *y) {
        y[blockIdx.x * 4 + threadIdx.x] = table[index[blockIdx.x]][threadIdx.x];
    }
    void run(torch::Tensor index, torch::Tensor table, float *y) {
        k<<<index.size(0), 4>>>(index.packed_accessor32<int, 1>(), table.packed_accessor32<float, 2>(), y);
    }
    """
    assert analysis_of(text) == "complete"


def test_an_index_that_is_divided_after_it_wraps_is_bounded_by_the_threads():
    body = "int row = i / c; if (row < n) y[row * c + i % c] = x[row];"
    text = launched(body, "(int)ceil((double)n * c / 256), 256", ", int n, int c", ", n, c")
    assert_assumes(text, "n * c <= 2147483647", "<= 2147483647")


def test_float_constants_that_overflow_print_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert alarms(launched("float far = 1e40; y[i] = fminf(x[i], far + 1.0f / 0.0f);")) == []


def test_bins_by_a_scale_that_is_an_argument_collide():
    body = "int bin = (int)((x[i] - low) * scale); %s;"
    floats = (", float low, float scale", ", low, scale")
    assert_alarm(launched(body % "y[bin] += 1", "4, 64", *floats), "warning data-race")
    quiet = launched(
        body % "__shared__ float s[8]; s[t % 8] = 0; __syncthreads(); y[i] = s[bin]", "4, 64", *floats
    )
    assert (alarms(quiet), analysis_of(quiet)) == ([], "complete")


def test_a_counter_of_short_loops_is_no_gap():
    body = """float kept[16]; int count = 0;
    for (int a = 0; a < 4; a++) for (int b = 0; b < 4; b++)
        if (x[i + a] * x[i + a] + x[i + b] * x[i + b] > y[i] * y[i]) kept[count++] = x[i + a] * x[i + b];
    y[i] = count ? kept[count - 1] : 0;"""
    assert (alarms(launched(body)), analysis_of(launched(body))) == ([], "complete")


def test_an_assertion_after_a_read_is_no_late_guard():
    text = """#include <cassert>
    __global__ void k(const float *x, float *y, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        float first = x[i];
        %s y[i] = first;
    }
    """
    assert alarms(text % "assert(i < n);") == []
    assert_alarm(text % "if (i < n)", "out-of-bounds")


def test_the_toolkit_s_float_constants_are_known():
    assert analysis_of(launched("if (x[i] < CUDART_INF && x[i] > CUDART_PIO2_F) y[i] = 0;")) == "complete"


def test_a_kernel_that_only_flattens_its_threads_may_have_one_row():
    text = """
    __global__ void k(int *next, int *out) {
        __shared__ int work[128];
        if (threadIdx.x == 0) work[0] = atomicAdd(next, 1);
        __syncthreads();
        int first = work[0], t = threadIdx.y * blockDim.x + threadIdx.x;
        __syncthreads();
        work[t] = first;
    }
    """
    assert alarms(text) == []


def test_a_count_that_passes_through_floats_loses_no_fraction():
    text = """
    __global__ void k(const %s *x, int *out) {
        __shared__ float scratch[32];
        int total = 0;
        scratch[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        for (int j = 0; j < 32; j++) total += scratch[j];
        out[threadIdx.x] = total;
    }
    """
    expect(text % "int", "narrowing-accumulator")
    assert len(report(text % "float", "narrowing-accumulator").findings) == 1


def test_a_loop_that_retries_a_swap_is_no_gap():
    body = """int *most = (int *)y, seen = 0, expected;
    do { expected = seen; seen = atomicCAS(most, expected, max(expected, index[i])); }
    while (seen != expected);"""
    (kernel,) = report(launched(body), "data-race").kernels
    assert kernel.reason is None


def test_the_place_of_a_minimum_is_known_in_a_short_row():
    body = """int best = 0;
    for (int j = 1; j < n; j++) if (x[i * n + j] < x[i * n + best]) best = j;
    y[i] = x[i * n + best];"""
    text = launched(body, "4, 64", ", int n", ", n")
    assert (alarms(text), analysis_of(text)) == ([], "complete")


def test_a_shape_from_a_caller_has_only_the_axes_that_its_kernel_uses():
    text = """
    __global__ void k(float *y, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] += 1;
    }
    struct Config { int id; dim3 blocks; int threads; };
    struct Step { Config config; float *y; int n; void run(); };
    void Step::run() { k<<<config.blocks, config.threads>>>(y, n); }
    void run(dim3 blocks, float *y, int n) { k<<<blocks, 64>>>(y, n); }
    """
    assert (alarms(text), analysis_of(text)) == ([], "complete")


def test_scratch_memory_in_a_parameter_that_is_freed_again_is_not_lost():
    text = """
    bool fails();
    void use(float *given) {
        bool own = false;
        if (given == nullptr) { own = true; cudaMalloc(&given, 64); }
        if (own && !fails()) cudaFree(given);
    }
    void run(float *given) { use(given); }
    """
    expect(text, "lifetime")


def test_a_copy_of_a_caller_s_large_object_has_no_unset_pointer():
    text = """
    struct State { int table[200]; char *host, *device; };
    void fetch(State state) { cudaMemcpy(state.host, state.device, 8, cudaMemcpyDeviceToHost); }
    void run(State *state) { fetch(*state); }
    """
    expect(text, "lifetime")


def test_a_device_vector_may_be_made_of_plain_device_pointers():
    text = """#include <thrust/device_vector.h>
    void run() { float *x; cudaMalloc(&x, 64); cudaMemset(x, 0, 64); %s<float> copy(x, x + 16); }
    """
    expect(text % "thrust::device_vector", "memory-space")
    assert len(report(text % "std::vector", "memory-space").findings) == 1


def test_a_kernel_that_only_numbers_the_grid_s_rows_may_have_one_in_a_block():
    text = """
    __global__ void k(const float *x, float *y, int rows) {
        __shared__ float staged[100];
        int row = blockDim.y * blockIdx.y + threadIdx.y, t = blockIdx.x * blockDim.x + threadIdx.x;
        if (row >= rows) return;
        if (t < 100) staged[t] = x[row * 100 + t];
        __syncthreads();
        if (t < 100) y[row * 100 + t] = staged[99 - t];
    }
    """
    assert alarms(text) == []


def test_rows_of_a_loaded_length_are_no_gap():
    text = launched("for (int j = index[i]; j < index[i + 1]; j++) y[j] *= x[bytes[j]];")
    assert (alarms(text), analysis_of(text)) == ([], "complete")


def test_a_flag_that_is_out_of_sight_may_choose_the_right_release():
    text = """
    bool is_pinned();
    void run() { float *x = new float[8]; if (is_pinned()) cudaFreeHost(x); %s }
    """
    expect(text % "else delete[] x;", "lifetime")
    assert len(report(text % "", "lifetime").findings) == 1


def test_a_buffer_for_a_vector_that_is_filled_elsewhere_is_not_empty():
    text = """#include <vector>
    __global__ void k(float *y) { y[0] = 1; }
    struct Scene {
        std::vector<int> items; float *y;
        Scene() {}
        void add(int item) { items.push_back(item); }
        void prepare() { cudaMalloc(&y, items.size() * sizeof(float)); }
        void run() { k<<<1, 1>>>(y); }
    };
    """
    assert alarms(text) == []


def test_wide_vectors_with_a_stated_alignment_are_known():
    text = "__global__ void k(double4_32a *y) { y[threadIdx.x].w = 0; }"
    assert analysis_of(text) == "complete"
