import json
import sys

import pytest

from tests.support.cli import write
from warplens.compile.flags import compiler_flags
from warplens.project.build import build_for
from warplens.project.projects import Project
from warplens.settings.installation import find_toolkit
from warplens.settings.settings import Layer


def build(folder, command, path="a.cu", includers=(), files=None, **settings):
    commands = command if isinstance(command, dict) else {"a.cu": command}
    entries = [
        {
            "directory": str(folder / "build"),
            "file": f"../{file}",
            "command" if isinstance(c, str) else "arguments": c,
        }
        for file, c in commands.items()
    ]
    write(folder, {"build/compile_commands.json": json.dumps(entries), **(files or {})})
    project = Project(str(folder), [Layer("the test", settings, trusted=True)])
    return build_for(project, str(folder / path), lambda: [str(folder / name) for name in includers])


def test_a_cmake_nvcc_command(tmp_path):
    command = (
        '/usr/local/cuda/bin/nvcc -forward-unknown-to-host-compiler -DA -DNAME=\\"x\\" -D B=2,C=3 -UA '
        '--options-file flags.rsp -O3 -std=c++17 "--generate-code=arch=compute_86,code=[compute_86,sm_86]" '
        "-use_fast_math -Xptxas=-v,-maxrregcount=40 -x cu -rdc=true -c ../a.cu -o a.o"
    )
    found = build(tmp_path, command, files={"build/flags.rsp": '-I"../my include" -isystem /opt/lib -I=gen'})
    assert (found.arch, found.arch_source) == ("sm_86", "build")
    assert found.defines == ('NAME="x"', "B=2", "C=3")
    assert found.include_dirs == (str(tmp_path / "my include"), str(tmp_path / "build/gen"))
    assert found.library_dirs == ("/opt/lib",)
    assert found.compiler_options == (
        "--std=c++17",
        "--use_fast_math",
        "--ptxas-options=-maxrregcount=40",
        "--relocatable-device-code=true",
    )


def test_a_clang_command(tmp_path):
    words = [
        "clang++",
        "-x",
        "cuda",
        "--cuda-gpu-arch=sm_90a",
        "-std=gnu++20",
        "-DP=f(1),2",
        "-ffast-math",
        "@more",
    ]
    found = build(tmp_path, words, files={"build/more": "-iquote ../inc @more"})
    assert (found.arch, found.defines, found.include_dirs) == (
        "sm_90a",
        ("P=f(1),2",),
        (str(tmp_path / "inc"),),
    )
    assert {"--std=c++20", "--use_fast_math"} <= set(found.compiler_options)


def test_what_is_not_on_the_allow_list_is_dropped(tmp_path):
    command = (
        "nvcc -ccbin ./cc -Xcompiler -fplugin=./p.so -o out -odir here --keep -MF d "
        "-Xptxas -o,out -std='c++17;id' -maxrregcount='$(id)' -arch='sm_80`id`' "
        "--ftz=maybe -D'1 bad' --time t -run"
    )
    found = build(tmp_path, command)
    assert (found.compiler_options, found.defines, found.arch) == ((), (), "sm_80")


@pytest.mark.parametrize(("gpu", "expected"), [(None, "sm_75"), ("sm_90", "sm_90a"), ("sm_86", "sm_75")])
def test_of_several_architectures_the_gpus_or_else_the_oldest_current_one(tmp_path, gpu, expected):
    command = "nvcc " + " ".join(f"-gencode arch=compute_{n},code=sm_{n}" for n in ("61", "90a", "75"))
    assert build(tmp_path, command).on_gpu(gpu).arch == expected


def test_the_architecture_comes_from_the_setting_the_build_the_gpu_or_the_default(tmp_path):
    def chosen(command, gpu, **settings):
        found = build(tmp_path, command, **settings).on_gpu(gpu)
        return found.arch, found.arch_source

    assert chosen("nvcc -arch=sm_86", "sm_90", arch="sm_89") == ("sm_89", "setting")
    assert chosen("nvcc -arch sm_86", "sm_90") == ("sm_86", "build")
    assert chosen("nvcc -arch=native", "sm_90") == ("sm_90", "GPU")
    assert chosen("nvcc", None) == ("sm_80", "default")


def test_settings_win_over_the_build(tmp_path):
    found = build(tmp_path, "nvcc -DN=1 -DM -std=c++14", defines=["N=2"], std="c++20")
    assert (found.defines, found.compiler_options) == (("N=2", "M"), ("--std=c++20",))


def test_a_header_takes_its_includers_flags_and_a_new_file_its_neighbours(tmp_path):
    commands = {"x/a.cu": "nvcc -DX", "y/b.cu": "nvcc -DY", "y/c.cpp": "g++ -DZ"}
    assert build(tmp_path, commands, "y/k.cuh", includers=["x/a.cu"]).defines == ("X",)
    assert build(tmp_path, commands, "y/new.cu").defines == ("Y",)


def test_windows_paths_keep_their_backslashes(tmp_path):
    assert build(tmp_path, r"nvcc.exe -DHOME=C:\cuda\v13").defines == (r"HOME=C:\cuda\v13",)


@pytest.mark.parametrize("text", ["[{", "{}", "[" * 100_000])
def test_a_broken_database_is_named_and_the_defaults_stand(tmp_path, text):
    found = build(tmp_path, "nvcc", files={"compile_commands.json": text})
    assert "compile_commands.json: can't read" in found.problem
    assert found.arch_source == "default"


def test_the_projects_environment_supplies_headers(tmp_path):
    headers = ".venv/lib/python3.12/site-packages/torch/include"
    found = build(tmp_path, "nvcc", files={".venv/pyvenv.cfg": "", f"{headers}/ATen/ATen.h": ""})
    assert str(tmp_path / headers) in compiler_flags(Project(str(tmp_path)), found).library_dirs


def test_the_toolkit_comes_from_the_setting_then_cuda_home_then_path(tmp_path, monkeypatch):
    for name, version in {"set": 11080, "home": 12040, "path": 12090}.items():
        write(
            tmp_path / name,
            {"bin/nvcc": "", "include/cuda_runtime_api.h": f"#define CUDART_VERSION  {version}"},
        )
        (tmp_path / name / "bin/nvcc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "path/bin"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CUDA_PATH", raising=False)
    assert find_toolkit(str(tmp_path / "set")).version == (11, 8)
    assert find_toolkit(str(tmp_path)) is None
    assert find_toolkit(None).version == (12, 4)
    monkeypatch.delenv("CUDA_HOME")
    assert find_toolkit(None).version == (12, 9)


@pytest.mark.parametrize(
    ("word", "defines"),
    [
        ('-DT="80,90"', ('T="80,90"',)),
        (r"-DV=a\,b,W", ("V=a,b", "W")),
        (r"-DS=\"x\"", ('S="x"',)),
        ("-Xcompiler=-O2,-DA=1 -DB,-Wp,-DC", ("A=1", "B", "C")),
        ("-Wp,-DZ=3", ("Z=3",)),
        ("--default-stream=per-thread", ("CUDA_API_PER_THREAD_DEFAULT_STREAM",)),
    ],
)
def test_macros_arrive_as_nvcc_passes_them(tmp_path, word, defines):
    assert build(tmp_path, ["nvcc", word]).defines == defines


def test_nvccs_own_macros_win_over_the_host_compilers(tmp_path):
    assert build(tmp_path, "nvcc -DA=2 -Xcompiler -DA=1,-DB -UB").defines == ("A=2",)


def test_a_windows_command_follows_windows_rules(tmp_path):
    command = (
        r'"C:\Program Files\CUDA\bin\NVCC.EXE" -I..\O\'Neil\inc /DA=1 /D B -I"..\my dir\\" -DS=\"x\" '
        r"""-Xcompiler="/EHsc /I..\host /FI..\pch.h" -DQ="a ""b"" c" /std:c++20"""
    ).replace("\\'", "'")
    found = build(tmp_path, command, files={"pch.h": ""})
    assert found.defines == ("A=1", "B", 'S="x"', 'Q=a "b" c')
    assert found.include_dirs == tuple(str(tmp_path / name) for name in ("host", "O'Neil/inc", "my dir"))
    assert (found.forced_includes, found.compiler_options) == ((str(tmp_path / "pch.h"),), ("--std=c++20",))
    assert found.windows


@pytest.mark.skipif(sys.platform == "win32", reason="every command there is one of Windows")
def test_elsewhere_a_slash_starts_a_path(tmp_path):
    found = build(tmp_path, "nvcc /Data/a.cu /Include/b.cu")
    assert (found.defines, found.include_dirs, found.windows) == ((), (), False)
