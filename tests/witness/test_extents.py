"""Faults that take a size or data of a kind which the first samples lack."""

from tests.witness.support import alarms, assert_alarm, findings, launched

COUNT = """__shared__ int bins[{0}];
for (int j = t; j < {0}; j += 64) bins[j] = 0;
__syncthreads();
{2} atomicAdd(&bins[{1}], 1);"""


def test_a_histogram_of_bytes_needs_a_bin_for_each():
    assert_alarm(launched(COUNT.format(128, "bytes[i]", "")), "warning out-of-bounds", "`bytes[")


def test_bytes_that_are_labels_or_are_held_to_the_bins():
    assert alarms(launched(COUNT.format(10, "bytes[i]", ""))) == []
    assert alarms(launched(COUNT.format(128, "bytes[i] / 2", ""))) == []
    assert alarms(launched(COUNT.format(128, "bytes[i]", "if (bytes[i] < 128)"))) == []


def test_bins_that_a_mask_picks_are_read_with_no_barrier():
    body = """__shared__ int bins[64];
    bins[t] = 0;
    __syncthreads();
    for (int j = 0; j < index[0]; j++) atomicAdd(&bins[index[i + j] >> 2 & 63], 1);
    {}
    y[i] = bins[t];"""
    assert_alarm(launched(body.format("")), "warning data-race")
    assert alarms(launched(body.format("__syncthreads();"))) == []


def test_a_fixed_grid_that_strides_over_rows_can_overflow():
    body = "for (int row = blockIdx.x; row < rows; row += gridDim.x) y[row * width + t] = 0;"
    (found,) = findings(launched(body, "256, 64", ", int rows, int width", ", rows, width"))
    assert "`row * width` has to stay under 2^31" in found.message


def test_an_entry_of_a_shape_is_no_chosen_number_of_threads():
    text = """#include <vector>
__global__ void k(float *y) { y[threadIdx.x] = 0; }
void run(float *y, const std::vector<int> &shape) { k<<<1, shape[1]>>>(y); }"""
    assert ["at most 1024" in each.message for each in findings(text)] == [True]


def test_a_ragged_end_splits_a_barrier_whatever_the_tile():
    text = """template <int TILE> __global__ void k(float *y, int n) {
    __shared__ float s[TILE];
    for (int start = 0; start < n; start += TILE)
        if (start + threadIdx.x < n) { s[threadIdx.x] = y[start]; __syncthreads(); }
}"""
    assert_alarm(text, "warning divergent-barrier")
    assert alarms(text.replace("__syncthreads(); }", "}\n__syncthreads();")) == []
