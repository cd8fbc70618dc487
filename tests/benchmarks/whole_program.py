"""Times a program that adds a million elements, from the command to its verdict, with no GPU.

Usage: python -m tests.benchmarks.whole_program [ROUNDS]
The peer is nvcc building the same file, which is the least that a run with a GPU takes. Each round edits the
file, so that only the runtime comes from the cache.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_SECONDS = 5
PROGRAM = """#include <cstdio>
#include <cstdlib>
__global__ void add(const float *a, const float *b, float *c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}
int main() {
    const int n = 1 << 20, bytes = n * sizeof(float);
    float *host = (float *)malloc(bytes), *a, *b, *c;
    for (int i = 0; i < n; ++i) host[i] = i % ROUND;
    cudaMalloc(&a, bytes), cudaMalloc(&b, bytes), cudaMalloc(&c, bytes);
    cudaMemcpy(a, host, bytes, cudaMemcpyHostToDevice), cudaMemcpy(b, host, bytes, cudaMemcpyHostToDevice);
    add<<<n / 256, 256>>>(a, b, c, n);
    cudaMemcpy(host, c, bytes, cudaMemcpyDeviceToHost);
    for (int i = 0; i < n; ++i)
        if (host[i] != 2 * (i % ROUND)) return 1;
    puts("all equal");
}
"""


def timed(command, folder):
    """Seconds on the clock, and of the processor."""
    start, spent = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    environment = {**os.environ, "WARPLENS_CACHE": str(folder / "cache")}
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - spent


def main():
    commands = {
        "warplens": [sys.executable, "-m", "warplens", "run", "add.cu", "--program", "--on", "cpu"],
        "nvcc": ["nvcc", "-arch=sm_80", "-o", "add", "add.cu"],
    }
    times = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as name:
        for number in range(int(sys.argv[1]) if sys.argv[1:] else 5):
            Path(name, "add.cu").write_text(PROGRAM.replace("ROUND", str(1000 + number)))
            for who, command in commands.items():
                times[who].append(timed(command, Path(name)))
    ours, peer = (
        [statistics.median(column) for column in zip(*each, strict=True)] for each in times.values()
    )
    for what, one, other in zip(("on the clock", "of the processor"), ours, peer, strict=True):
        print(f"{what}: run {one:.1f} s, nvcc's build {other:.1f} s, ratio {one / other:.1f}")
    sys.exit(ours[0] >= TARGET_SECONDS)


if __name__ == "__main__":
    main()
