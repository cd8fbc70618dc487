"""The mutation benchmark finds the right mutants, and excuses only those that can do no harm."""

import re
import subprocess
import sys
from pathlib import Path

# Each line with a mutant says what becomes of it.
PROGRAM = """
__device__ void put(float *out, int at, int n) { if (at < n) out[at] = 1; }  // guard caught
__global__ void helper(float *out, int n) { put(out, threadIdx.x, n); }
__global__ void exact(float *out, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 1;  // guard harmless
    for (int j = 0; j < 4; j++) if (out[i] < 2) out[i] += 1;
}
__global__ void middle(float *out)
{
    out[blockIdx.x * 32 + threadIdx.x] = blockIdx.x < 50 ? 1 : 2;  // guard missed
}
__global__ void reverse(float *out, int n)
{
    __shared__ float s[64];
    s[threadIdx.x] = 1;
    __syncthreads();  // barrier harmless
    s[threadIdx.x] += 1;
    __syncthreads();  // barrier caught
    out[threadIdx.x] = s[63 - threadIdx.x];
    if (n > 1000) __syncthreads();  // barrier harmless
}
__global__ void hand_over(float *out)
{
    out[1 + threadIdx.x] = 1;
    __syncthreads();  // barrier missed
    if (threadIdx.x == 0) atomicAdd(out, 1);
}
__global__ void partial(float *out) { out[unseen()] = 1; __syncthreads(); }
int main()
{
    float *small, *large;
    cudaMalloc(&small, 100 * sizeof(float));
    cudaMalloc(&large, 3200 * sizeof(float));
    cudaMemset(large, 0, 3200 * sizeof(float));
    helper<<<1, 128>>>(small, 100);
    exact<<<100, 32>>>(large, 3200);
    middle<<<100, 32>>>(large);
    reverse<<<1, 64>>>(small, 100);
    hand_over<<<1, 64>>>(large);
}
"""


def test_each_mutant_gets_its_verdict_and_the_file_stays_as_it_is(tmp_path):
    (tmp_path / "a.cu").write_text(PROGRAM)
    command = [sys.executable, Path(__file__).with_name("mutation.py"), "--verbose", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    lines = enumerate(PROGRAM.split("\n"), 1)
    expected = [(str(number), line.partition("// ")[2]) for number, line in lines if "//" in line]
    assert re.findall(r"a\.cu:(\d+):\d+: (\w+ \w+)", result.stdout) == expected, result.stderr
    assert "barriers: caught 1 of 2, 50%; 2 harmless left out" in result.stdout
    assert "barrier missed (proved free of races)" in result.stdout
    assert "wrongly proved: 0" in result.stdout
    assert result.returncode == 1
    assert (tmp_path / "a.cu").read_text() == PROGRAM
