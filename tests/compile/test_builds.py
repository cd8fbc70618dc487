"""A build's flags and the machine reach the analysis and the compilers, which agree with nvcc."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.cli import write
from tests.support.compiling import needs_nvrtc, needs_toolkit, planner_for, sliced
from warplens.compile.findings import compiler_findings
from warplens.compile.plan import Planner
from warplens.compile.service import Compilers
from warplens.compile.summary import target_line
from warplens.project.checker import Checker
from warplens.project.projects import Project
from warplens.settings.installation import find_toolkit
from warplens.worker.listed_gpus import listed_gpu
from warplens_rules.model.architectures import architecture

needs_sh = pytest.mark.skipif(sys.platform == "win32", reason="it takes links or shell scripts")

FILL = """#ifndef THREADS
#define THREADS 2048
#endif
__global__ void fill(float *v) { v[threadIdx.x] = 1.0f; }
void go(float *v) { fill<<<1, THREADS>>>(v); }
"""
BRANCHES = """__global__ void k(int *o) {
#if __CUDA_ARCH__ >= 860
    *o = 111;
#elif __CUDA_ARCH__ >= 750
    *o = 222;
#else
    *o = 333;
#endif
}
"""


def database(flags):
    entry = {"directory": ".", "file": "a.cu", "command": f"nvcc {flags} -c a.cu"}
    return {"compile_commands.json": json.dumps([entry])}


def analysed(folder, files, name="a.cu"):
    write(folder, files)
    checker = Checker(Project(str(folder)))
    return checker, checker.analyse(str(folder / name), sweep=False)


def errors(checker, analysis):
    return [finding.rule for finding in checker.report(analysis).findings if finding.severity == "error"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", ["launch-config"]),
        ("-include inc/tuning.h", []),
        ("-Iinc --pre-include=tuning.h,inc/tuning.h", []),
        ("-Xcompiler -include,inc/tuning.h", []),
        ("-Xcompiler -DTHREADS=256", []),
    ],
)
def test_the_builds_macros_reach_the_analysis(tmp_path, flags, expected):
    header = "#pragma once\n#define THREADS 256\n"
    assert errors(*analysed(tmp_path, {"a.cu": FILL, "inc/tuning.h": header, **database(flags)})) == expected


@needs_nvrtc
def test_a_forced_header_is_in_the_slice_once(tmp_path, compilers):
    files = {"pre.h": "struct Pair { int a, b; };\n#define B 4242\n", **database("-include pre.h")}
    planner = planner_for(tmp_path, "__global__ void k(Pair *p) { p->b = B; }", files)
    assert "4242" in sliced(compilers, planner).ptx.text


@needs_toolkit
@pytest.mark.parametrize(
    "flags",
    [
        "-gencode arch=compute_90a,code=sm_90a -std=c++20 -rdc=true --extended-lambda",
        "-gencode arch=compute_80,code=sm_86 -gencode arch=compute_90,code=sm_90 -std=c++14 -G",
        "-arch=compute_100f -code=sm_103 --expt-relaxed-constexpr --default-stream per-thread",
    ],
)
def test_predefined_macros_are_those_of_nvcc(tmp_path, flags):
    if find_toolkit(None).version < (12, 9):
        pytest.skip("the toolkit lacks these targets")
    _, analysis = analysed(tmp_path, {"a.cu": "", **database(flags)})
    command = [find_toolkit(None).nvcc, "--dryrun", *flags.split(), "-c", "a.cu"]
    steps = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    device = next(step for step in steps.splitlines() if "-D__CUDA_ARCH__" in step)
    theirs = {name: value or "1" for name, value in re.findall(r" -D(\w+)=?(\S*)", device)}
    del theirs["__CUDACC_VER_BUILD__"], theirs["CUDA_DOUBLE_MATH_FUNCTIONS"]
    ours = {name: macro.body for name, macro in analysis.program.macros.items()}
    assert {name: ours.get(name) for name in theirs} == theirs
    assert {name for name in ours if name.startswith(("__CUDA_ARCH", "__CUDACC"))} - set(theirs) == {
        "__CUDACC_VER_BUILD__"
    }
    assert (
        ours["__cplusplus"]
        == {"20": "202002L", "14": "201402L", "": "201703L"}["".join(re.findall(r"c\+\+(\d+)", flags))]
    )


@needs_nvrtc
@needs_toolkit
def test_arch_chooses_the_branch_and_code_the_machine(tmp_path, compilers):
    planner = planner_for(tmp_path, BRANCHES, database("-gencode arch=compute_80,code=sm_86"))
    plan = planner.named("k")[0]
    whole = compilers.run(planner.file_job(), plan.build, "cubin").code(plan)
    for code in (sliced(compilers, planner), whole):
        assert (code.arch, re.findall("111|222|333", code.ptx.text)) == ("sm_86", ["222"])


@needs_nvrtc
@pytest.mark.parametrize(
    ("flags", "gpu", "label", "branch"),
    [
        ("--generate-code=arch=compute_52,code=[compute_52,sm_52]", None, "the build has sm_52", "222"),
        ("", "sm_70", "your GPU is sm_70", "222"),
        ("", "sm_90", "sm_90 (your GPU)", "111"),
    ],
)
def test_the_target_is_one_that_compiles_and_its_branches_are_taken(
    tmp_path, compilers, flags, gpu, label, branch
):
    if min(compilers.machine().versions) < (13, 0):
        pytest.skip("the toolkit still compiles these")
    checker, analysis = analysed(tmp_path, {"a.cu": BRANCHES, **database(flags)})
    code = sliced(compilers, Planner(analysis, checker.project, gpu))
    assert label in target_line(code)
    assert target_line(code).startswith("sm_75 (the oldest") == (branch == "222")
    assert re.findall("111|222|333", code.ptx.text) == [branch]


@pytest.mark.parametrize(
    ("arch", "limit"), [("sm_90", 49152), ("sm_90a", 232448), ("sm_100f", 49152), ("sm_120a", 101376)]
)
def test_static_shared_memory_has_the_limit_of_ptxas(arch, limit):
    assert architecture(arch).static_shared == limit


@needs_sh
@needs_toolkit
def test_a_host_compiler_that_is_too_new_gives_one_note(tmp_path, monkeypatch):
    write(tmp_path, {"bin/gcc": f'#!/bin/sh\nexec {shutil.which("gcc")} -U__GNUC__ -D__GNUC__=99 "$@"\n'})
    (tmp_path / "bin/gcc").chmod(0o755)
    monkeypatch.setenv("NVCC_CCBIN", str(tmp_path / "bin/gcc"))
    checker, analysis = analysed(tmp_path, {"a.cu": FILL, **database("-ccbin /usr/bin/g++")})
    planner = Planner(analysis, checker.project)
    with Compilers(checker.project.settings) as own:
        messages = own.run(planner.file_job(), planner.build, "ptx").compiled.messages
    [note] = compiler_findings(messages, analysis.program, {})
    assert note.severity == "information"
    assert "NVCC_CCBIN" in note.message


@needs_sh
@pytest.mark.parametrize(
    ("visible", "index", "arch"),
    [
        (None, 0, "sm_75"),
        (None, 1, "sm_90"),
        ("2,0", 0, "sm_86"),
        ("2,0", 1, "sm_75"),
        ("GPU-bb", 0, "sm_90"),
        ("1,7,0", 1, None),
        ("", 0, None),
    ],
)
def test_the_gpu_is_the_one_that_a_run_would_get(tmp_path, monkeypatch, visible, index, arch):
    rows = "T4, 7.5, GPU-aaa\\nH100, 9.0, GPU-bbb\\nA10, 8.6, GPU-ccc\\n"
    write(tmp_path, {"nvidia-smi": f"#!/bin/sh\nprintf '{rows}'\n"})
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert getattr(listed_gpu(index), "arch", None) == arch


@needs_sh
def test_a_header_is_one_file_by_any_path(tmp_path):
    header = "#pragma once\n#ifdef THREADS\n#define TWICE\n#endif\n#define THREADS 256\n"
    write(tmp_path, {"real/t.h": header})
    (tmp_path / "link").symlink_to("real")
    checker, analysis = analysed(tmp_path, {"a.cu": '#include "link/t.h"\n#include "real/t.h"\n' + FILL})
    assert "TWICE" not in analysis.program.macros
    assert errors(checker, analysis) == []

    checker.project.reader.overlays = {str(tmp_path / "real/t.h"): header.replace("256", "4096")}
    assert errors(checker, checker.analyse(str(tmp_path / "a.cu"), sweep=False)) == ["launch-config"]


@needs_sh
def test_an_open_header_finds_the_source_that_includes_it_through_a_link(tmp_path):
    write(tmp_path, {"real/k.cuh": "__global__ void k() {}"})
    (tmp_path / "link").symlink_to("real")
    _, analysis = analysed(tmp_path, {"a.cu": '#include "link/k.cuh"\n'}, "real/k.cuh")
    assert analysis.program.root == str(tmp_path / "a.cu")


@needs_nvrtc
def test_diagnostic_pragmas_hold_in_a_slice_where_they_hold_in_the_file(tmp_path, compilers):
    text = """
        #include "quiet.h"
        __global__ void first(float *v) { int spare; *v = 1; }
        #pragma nv_diagnostic pop
        #if 0
        #pragma nv_diag_suppress 177
        #endif
        __global__ void second(float *v) { int spare; *v = 1; }
        __global__ void third(float *v) {
        #pragma nv_diag_suppress declared_but_not_referenced
            int spare;
            *v = 1;
        }
        #pragma nv_diag_default 177
        #define HUSH _Pragma("nv_diag_suppress 177")
        HUSH
        __device__ void other() {}
        __global__ void fourth(float *v) { int spare; *v = 1; }"""
    header = "#pragma nv_diagnostic push\n#pragma nv_diag_suppress 177\n"
    planner = planner_for(tmp_path, text, {"quiet.h": header})
    warned = {name: [m.line for m in sliced(compilers, planner, name).messages] for name in planner.kernels}
    assert warned == {"first": [], "second": [8], "third": [], "fourth": []}


@needs_nvrtc
def test_packing_holds_in_a_slice(tmp_path, compilers):
    text = """
        #pragma pack(push, 1)
        struct Tight { char c; int i; };
        #pragma pack(pop)
        struct Loose { char c; int i; };
        __global__ void k(int *o) { *o = 1000 * sizeof(Tight) + sizeof(Loose); }"""
    assert "5008" in sliced(compilers, planner_for(tmp_path, text)).ptx.text
