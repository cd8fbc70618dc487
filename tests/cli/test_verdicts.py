import json

from tests.support.cli import warplens, write

KERNELS = """\
__global__ void scale(float *x, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2;
}
__global__ void shift(float *x) { x[threadIdx.x] = x[threadIdx.x + 1]; } IGNORE
__device__ void unseen(float *x);
__global__ void hands_on(float *x) { unseen(x); }
void all(int n)
{
    float *x, *y;
    cudaMalloc(&x, n * sizeof(float));
    cudaMemset(x, 0, n * sizeof(float));
    scale<<<(n + 255) / 256, 256>>>(x, n);
    cudaMallocManaged(&y, 1024);
    shift<<<1, 128>>>(y);
    hands_on<<<1, 128>>>(y);
}
"""


def verdicts(folder, *flags, ignore=""):
    write(folder, {"a.cu": KERNELS.replace("IGNORE", ignore)})
    kernels = json.loads(warplens(folder, "check", "--format", "json", *flags).stdout)["kernels"]
    assert all(bool(each["assumes"]) <= ("proved" in each["verdicts"].values()) for each in kernels)
    return {each["name"]: each["verdicts"] for each in kernels}


def test_each_kernel_has_verdicts_and_an_ignored_race_is_still_found(tmp_path):
    found = verdicts(tmp_path, ignore="// warplens: ignore[data-race]")
    assert found["scale"] == dict.fromkeys(("data-race", "divergent-barrier", "out-of-bounds"), "proved")
    assert found["shift"]["data-race"] == "found"
    assert set(found["hands_on"].values()) == {"unknown"}


def test_a_quick_check_proves_nothing(tmp_path):
    found = verdicts(tmp_path, "--quick")
    assert set(found["scale"].values()) == {"sampled"}
    assert found["shift"]["data-race"] == "found"
    assert set(found["hands_on"].values()) == {"unknown"}
