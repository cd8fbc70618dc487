"""The toolkit's part: whole files, the fallback, and the cache."""

import os
from dataclasses import replace

import pytest

from tests.support.cli import write
from tests.support.compiling import needs_nvrtc, needs_toolkit, opcodes, planner_for
from warplens.compile.jobs import slice_job
from warplens.compile.results import Failure
from warplens.worker.compiling.job import Compiled, CompileJob, Flags
from warplens.worker.compiling.result_cache import ResultCache

HOST_ONLY = """#include <bitset>
__global__ void other(int *x) { *x = 1; }
__global__ void k(int *x) { *x = sizeof(std::bitset<256>); }
"""


def outcome(compilers, planner, output="ptx"):
    return compilers.kernels(planner.named("k"), planner.file_job(), output)[0]


@needs_toolkit
def test_a_slice_that_nvrtc_refuses_comes_from_the_whole_file(compilers, tmp_path):
    code = outcome(compilers, planner_for(tmp_path, HOST_ONLY), "sass")
    assert (code.from_whole_file, code.name) == (True, "k")
    assert any(line.text.endswith(", 32;") for line in code.ptx.made_by((str(tmp_path / "a.cu"), 3)))
    assert code.resources.registers
    assert "STG.E" in opcodes(code.sass.instructions)


@needs_toolkit
def test_headers_that_were_found_by_searching_the_project_reach_nvcc(compilers, tmp_path):
    files = {"lib/include/lib/a.h": '#include "b.h"\n', "other/b.h": ""}
    planner = planner_for(tmp_path, "#include <lib/a.h>\n" + HOST_ONLY, files, name="src/a.cu")
    assert outcome(compilers, planner).from_whole_file


@needs_toolkit
def test_and_from_nvcc_alone_when_the_host_code_lacks_headers(compilers, tmp_path):
    code = outcome(compilers, planner_for(tmp_path, "#include <torch/extension.h>\n" + HOST_ONLY))
    assert code.compiler.startswith("nvcc")
    assert not code.from_whole_file


@needs_nvrtc
@needs_toolkit
def test_when_all_fails_the_reason_names_both_causes(compilers, tmp_path):
    failure = outcome(
        compilers, planner_for(tmp_path, "#include <lib.h>\n__global__ void k() { lib_call(); }")
    )
    assert failure.reason == (
        'identifier "lib_call" is undefined (a.cu:2); not installed: `lib.h`. '
        "The whole file: `lib.h` was not found (a.cu:1)"
    )


@needs_nvrtc
def test_an_architecture_that_is_too_old_names_the_toolkit_it_needs(compilers, tmp_path):
    failure = outcome(compilers, planner_for(tmp_path, "__global__ void k() {}", arch="sm_37"))
    assert isinstance(failure, Failure)
    assert "sm_37, which needs CUDA 11.8 or older" in failure.reason


@needs_nvrtc
@needs_toolkit
@pytest.mark.parametrize("compiler", ["nvrtc", "toolkit"])
def test_both_compilers_name_kernels_and_symbols_and_report_resources(compilers, tmp_path, compiler):
    text = """namespace n { static __constant__ float table[4];
        template <class T> static __global__ void k(T *x) { __shared__ T s[8]; s[threadIdx.x] = table[1];
            __syncthreads(); *x = s[1]; } }"""
    planner = planner_for(tmp_path, text)
    analysis = planner._analysis
    job = slice_job(
        analysis.program, analysis.kernels[0], Flags(), ["float"], symbols=["n::table"], compiler=compiler
    )
    compiled = compilers.run(job, planner.build, "cubin").compiled
    assert compiled.demangled[compiled.names["n::table"]] == "n::table"
    used = compiled.resources[compiled.names["n::k<float>"]]
    assert (used.shared, used.barriers, used.spill_stores) == (32, 1, 0)


@needs_toolkit
def test_the_cache_notices_a_change_of_a_header_that_only_the_compiler_reads(compilers, tmp_path):
    planner = planner_for(tmp_path / "project", "#include <lib.h>\n__global__ void k(int *x) { *x = VALUE; }")
    job = planner.file_job()
    job = replace(job, flags=replace(job.flags, library_dirs=(str(tmp_path / "lib"),)))
    for value in (12345, 678901):
        write(tmp_path, {"lib/lib.h": f"#define VALUE {value}\n"})
        assert str(value) in compilers.run(job, planner.build, "ptx").compiled.ptx


def test_the_cache_is_keyed_on_source_headers_flags_and_compiler(tmp_path):
    cache, job = ResultCache(tmp_path, 1 << 20), CompileJob("a", "a.cu", Flags(), "toolkit")
    cache.put(job, "nvcc 13.0", Compiled("nvcc 13.0", cubin=b"\0\1"), [])
    assert cache.get(job, "nvcc 13.0").cubin == b"\0\1"
    assert cache.get(job, "nvcc 12.9") is None
    for change in ({"source": "b"}, {"files": {"a.h": ""}}, {"flags": Flags(defines=("A",))}):
        assert cache.get(replace(job, **change), "nvcc 13.0") is None
    next(tmp_path.iterdir()).write_bytes(b"damaged")
    assert cache.get(job, "nvcc 13.0") is None


def test_the_cache_stays_within_its_size(tmp_path):
    cache = ResultCache(tmp_path, 200_000)
    for number in range(100):
        job = CompileJob(str(number), "a.cu", Flags(), "nvrtc")
        cache.put(job, "NVRTC", Compiled("NVRTC", cubin=os.urandom(5000)), [])
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 200_000
    assert cache.get(job, "NVRTC")
