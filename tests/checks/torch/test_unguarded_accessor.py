import pytest

from tests.support.rules import report

TEXT = """#include <torch/extension.h>
__global__ void k(at::PackedTensorAccessor32<float, 2> out, int n)
{
    int row = blockIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    %s
}
void run(torch::Tensor out, int n)
{
    %s
    k<<<dim3(%s, out.size(0)), 64>>>(out.packed_accessor32<float, 2>(), n);
}"""
STORE, CEILING = "out[row][column] = 0;", "(n + 63) / 64"


def found(body=STORE, before="", blocks=CEILING):
    return report(TEXT % (body, before, blocks), "unguarded-accessor", solves=True).findings


@pytest.mark.parametrize("blocks", [CEILING, "(n + 64 - 1) >> 6", "1 + (n - 1) / 64"])
def test_a_rounded_grid_needs_a_guard(blocks):
    (finding,) = found(blocks=blocks)
    assert "rounded up in x" in finding.message


@pytest.mark.parametrize(
    "change",
    [
        {"body": "if (column < n) " + STORE},
        {"body": "if (column >= out.size(1)) return; " + STORE},
        {"body": "out[row][min(column, n - 1)] = 0;"},
        {"body": "if (threadIdx.x == 0) out[row][blockIdx.x] = 0;"},
        {"blocks": "n / 64"},
        {"before": "TORCH_CHECK(n % 64 == 0);"},
        {"before": "out = at::empty({4, (n + 63) / 64 * 64}, out.options());"},
    ],
)
def test_threads_that_stay_inside(change):
    assert found(**change) == ()
