import itertools
import shutil
import subprocess

import pytest

from tests.support.compiling import needs_nvrtc
from warplens.settings.installation import wheel_folder
from warplens.worker.compiling.job import Resources
from warplens.worker.compiling.occupancy import occupancy
from warplens_rules.model.architectures import ARCHITECTURES, architecture

CALCULATOR = r"""
#include <cstdio>
#include <iostream>
#include <cuda_occupancy.h>
int main() {
    cudaOccDeviceProp d;
    cudaOccFuncAttributes f;
    cudaOccDeviceState state;
    int threads;
    size_t dynamic;
    d.warpSize = 32, d.numSms = 1, f.maxThreadsPerBlock = 1024, f.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    while (std::cin >> d.computeMajor >> d.computeMinor >> d.maxThreadsPerBlock
           >> d.maxThreadsPerMultiprocessor >> d.regsPerBlock >> d.regsPerMultiprocessor
           >> d.sharedMemPerBlock >> d.sharedMemPerMultiprocessor >> d.sharedMemPerBlockOptin
           >> d.reservedSharedMemPerBlock >> f.numRegs >> f.numBlockBarriers >> f.sharedSizeBytes
           >> threads >> dynamic) {
        cudaOccResult r;
        f.maxDynamicSharedSizeBytes = dynamic;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&r, &d, &f, &state, threads, dynamic)) return 1;
        printf("%d %d\n", r.activeBlocksPerMultiprocessor, r.limitingFactors);
    }
}
"""
FACTORS = {"block size": 0x01 | 0x08, "registers": 0x02, "shared memory": 0x04, "barriers": 0x10}


@needs_nvrtc
@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
def test_it_agrees_with_the_toolkits_calculator(tmp_path):
    (tmp_path / "calculator.cpp").write_text(CALCULATOR)
    subprocess.run(["g++", f"-I{wheel_folder()}/include", "calculator.cpp"], cwd=tmp_path, check=True)
    # The calculator of CUDA 13.0 calls sm_101 sm_110, and is older than sm_107.
    targets = [each for each in ARCHITECTURES.values() if each.number >= 30 and each.number not in (101, 107)]
    shared = [(0, 0), (1, 0), (2049, 0), (4096, 9000), (49152, 0), (100, 65000), (0, 101376), (1, 232448)]
    cases = [
        (target, Resources(registers, static, barriers=barriers), threads, dynamic)
        for target, registers, (static, dynamic), threads, barriers in itertools.product(
            targets,
            (0, 16, 32, 33, 41, 64, 72, 129, 168, 255),
            shared,
            (1, 32, 33, 96, 128, 160, 256, 288, 416, 768, 1024, 1025),
            (0, 1, 5),
        )
    ]
    rows = "".join(
        f"{t.number // 10} {t.number % 10} {t.max_threads_per_block} {t.max_warps_per_sm * 32} "
        f"{t.registers_per_block} {t.registers_per_sm} {t.shared_per_block} {t.shared_per_sm} "
        f"{t.shared_opt_in} {t.shared_reserved_per_block} "
        f"{used.registers} {used.barriers} {used.shared} {threads} {dynamic}\n"
        for t, used, threads, dynamic in cases
    )
    answers = subprocess.run(
        [tmp_path / "a.out"], input=rows, capture_output=True, text=True, check=True
    ).stdout
    for case, answer in zip(cases, answers.splitlines(), strict=True):
        blocks, factors = map(int, answer.split())
        ours = occupancy(*case)
        assert ours.blocks == blocks, case
        if blocks and "barriers" not in ours.limits:
            assert set(ours.limits) == {name for name, bits in FACTORS.items() if factors & bits}, case


def test_it_names_what_limits_it():
    fit = occupancy(architecture("sm_80"), Resources(registers=128), 256)
    assert (fit.blocks, fit.fraction, fit.limits) == (2, 0.25, ("registers",))
