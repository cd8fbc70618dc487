"""A CPU run takes its numbers from the PTX, and the faults that the optimiser hides from the source."""

from dataclasses import replace

import pytest

from tests.support.compiling import needs_nvrtc
from warplens.settings.installation import wheel_folder

pytestmark = needs_nvrtc

RUN = "// warplens: run <<<1, 4>>>(y = empty(4))\n"


def test_the_numbers_are_the_compilers(cpu):
    """The product is fused with the sum, so its last bits are not lost."""
    body = "float a = 1 + (threadIdx.x + 1) * 0x1p-13f; y[threadIdx.x] = a * a + -1.0f;"
    result = cpu.run(f"{RUN}__global__ void k(float *y) {{ {body} }}")
    assert result.compiler.startswith("NVRTC")
    assert result.buffers[0].head[0] == pytest.approx(2.0**-12 + 2.0**-26, rel=1e-6)


def test_what_only_the_ptx_can_run(cpu):
    text = f"{RUN}__global__ void k(float *y) {{ y[threadIdx.x] = erfinvf(0.5f * threadIdx.x / 3); }}"
    assert cpu.values(text)["y"] == pytest.approx([0, 0.1488, 0.30457, 0.47694], abs=1e-4)


def test_the_source_adds_what_the_optimiser_hides(cpu):
    body = "float a[2] = {1, 2}, sum = 0; for (int i = 0; i <= 2; ++i) sum += a[i]; y[threadIdx.x] = sum;"
    assert cpu.run(f"{RUN}__global__ void k(float *y) {{ {body} }}").status == "out-of-bounds"


LONG = """// warplens: run <<<1024, 256>>>(y = zeros(1024 * 256), odd = BLOCK)
__global__ void k(float *y, int odd) {
    int i = blockIdx.x * 256 + threadIdx.x;
    for (int round = 0; round < 60; ++round) y[i] += round * 0.5f;
    if (blockIdx.x == odd) y[i ^ 64] = 1;
}"""


def test_a_long_launch_is_run_whole_from_the_ptx(cpu):
    result = cpu.run(LONG.replace("BLOCK", "-1"))
    assert (result.status, result.notes, result.buffers[0].min) == ("ok", (), 885)


def test_a_fault_in_the_middle_of_a_long_launch(cpu):
    assert cpu.run(LONG.replace("BLOCK", "400")).status == "race"


def test_the_source_stands_in_for_code_that_does_not_compile(cpu):
    result = cpu.run(
        f'{RUN}__global__ void k(float *y) {{ y[threadIdx.x] = 3; static_assert(false, "no"); }}'
    )
    assert (result.status, result.compiler, result.buffers[0].sum) == ("ok", "", 12)
    assert "The numbers come from the source: NVRTC" in result.notes[0]


def test_a_missing_library_is_named_with_its_package(cpu):
    plan = cpu.plan(
        f"#include <cute/tensor.hpp>\n{RUN}__global__ void k(float *y) {{ cute::clear(cute::wrap(y)); }}"
    )
    jobs = tuple(replace(job, flags=replace(job.flags, library_dirs=())) for job in plan.cpu.jobs)
    result = cpu.runner.run(replace(plan, cpu=replace(plan.cpu, jobs=jobs)), "cpu")
    assert result.status == "unsupported"
    assert "pip install nvidia-cutlass" in result.notes[0]


def test_textures(cpu):
    values = cpu.values("""// warplens: run <<<1, 4>>>(y = empty(4), z = empty(4),
    //     line = iota(3), plane = {iota(6), 3})
    __global__ void k(int *y, float *z, cudaTextureObject_t line, cudaTextureObject_t plane) {
        y[threadIdx.x] = tex1Dfetch<int2>(line, threadIdx.x).y;
        z[threadIdx.x] = tex2D<float>(plane, threadIdx.x + 0.5f, 1.5f);
    }""")
    assert (values["y"], values["z"]) == ([1, 3, 5, 0], [3, 4, 5, 5])


def test_curand(cpu):
    if not (wheel_folder() / "include" / "curand_kernel.h").is_file():
        pytest.skip("needs the package nvidia-curand")
    values = cpu.values("""#include <curand_kernel.h>
    // warplens: run <<<1, 1>>>(y = empty(4))
    __global__ void k(unsigned *y) {
        curandStatePhilox4_32_10_t state;
        curand_init(0, 0, 0, &state);
        for (int i = 0; i < 4; ++i) y[i] = curand(&state);
    }""")
    # What Philox 4x32 with ten rounds is published to give for a counter and a key of zeros.
    assert values["y"] == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_a_block_past_the_launch_bounds_fails_as_on_a_gpu(cpu):
    result = cpu.run(f"{RUN}__global__ void __launch_bounds__(2) k(float *y) {{ y[threadIdx.x] = 1; }}")
    assert result.status == "launch-error"
