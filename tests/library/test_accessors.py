"""PyTorch's tensor accessors, without its headers."""

import pytest

from tests.support.bugs import assert_no_bugs, assert_only

KERNEL = """
    template <class T> __global__ void k(
        const torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> in,
        torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> out)
    {
        int row = blockIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
        if (column < in.size(1)) { %s }
    }
    void run(torch::Tensor in, torch::Tensor out) {
        dim3 grid((in.size(1) + 255) / 256, in.size(0));
        AT_DISPATCH_FLOATING_TYPES(in.scalar_type(), "k", [&] {
            k<scalar_t><<<grid, 256>>>(
                in.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(),
                out.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>());
        });
    }"""


@pytest.mark.parametrize(
    "body",
    [
        "out[row][column] = in[row][column];",
        "auto line = out[row]; line[column] += in[row].size(0);",
        "at::TensorAccessor<T, 1> line = out[row]; line[column] = row;",
        "out.data()[row * out.stride(0) + column] = row;",
        "atomicAdd(&out[row][0], in[row][column]);",
        # The output is wider than the input, which the sampled sizes do not know.
        "for (int c = 0; c < 3; c++) out[row][3 * column + c] = in[row][column];",
    ],
)
def test_accessors_are_followed(body):
    assert_no_bugs(KERNEL % body, "partial" if "3 * column" in body else "complete")


def test_a_race_shows_through_an_accessor():
    text = """
        __global__ void k(at::PackedTensorAccessor32<float, 1> x) { x[threadIdx.x / 2] += 1; }
        void run(at::Tensor x) { k<<<1, 64>>>(x.packed_accessor32<float, 1>()); }"""
    assert_only("data-race", "Updates get lost", text)


def test_a_lone_kernel_gets_sampled_sizes():
    assert_no_bugs("""
        __global__ void k(at::PackedTensorAccessor64<float, 3> x) {
            for (int i = threadIdx.x; i < x.size(2); i += blockDim.x) x[blockIdx.x][0][i] = i;
        }""")


def test_an_accessor_from_code_out_of_sight_is_followed_like_a_pointer():
    text = """
        __global__ void k(at::PackedTensorAccessor64<float, 1> x) { x[threadIdx.x / %d] += 1; }
        void run() { k<<<1, 32>>>(library::accessor()); }"""
    assert_no_bugs(text % 1)
    assert_only("data-race", "Updates get lost", text % 2)
