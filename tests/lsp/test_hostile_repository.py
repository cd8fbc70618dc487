"""Opening and saving a repository's files neither runs a program nor writes a file of its choosing."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.cli import write
from tests.support.compiling import needs_toolkit
from warplens.settings.installation import find_toolkit

pytestmark = [
    needs_toolkit,
    pytest.mark.skipif(sys.platform == "win32", reason="the traps are shell scripts"),
]

KERNEL = """// warplens: run <<<1, 1>>>(x = load("../outside.npy"))
// warplens: run <<<__import__("os").system("trap"), 1>>>(x = ones(1))
#include "factor.h"
__global__ void k(float *x) { *x *= FACTOR; }
"""
# These need no slash, so they fit in a file's name too.
EXPANSIONS = ["$(trap_)", "`trap_`", '";trap_;"', "';trap_;'", "a,b|trap_&"]


@pytest.fixture
def outside(tmp_path_factory, monkeypatch):
    """A folder that stays empty unless the program `trap_` runs or something is written to it."""
    folder, programs = tmp_path_factory.mktemp("outside"), tmp_path_factory.mktemp("programs")
    executable(programs, "trap_", f"#!/bin/sh\ntouch {folder}/ran\n")
    monkeypatch.setenv("PATH", os.pathsep.join([".", str(programs), os.environ["PATH"]]))
    return folder


def executable(folder, name, text="#!/bin/sh\ntrap_\n"):
    write(folder, {name: text})
    (folder / name).chmod(0o755)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def open_edit_and_save(start_editor, root, outside, name="a.cu"):
    before = contents(root)
    editor = await start_editor(settings={"background-compile": True}, cwd=root)
    editor.open(name)
    await editor.idle()
    editor.replace(name, "*x *=", "*x +=")
    await editor.idle()
    editor.change(name, KERNEL)
    editor.save(name)
    await editor.idle()
    # The toolkit did compile it, so the traps were not merely missed.
    assert "nvcc" in await editor.hover(name, "*x *=")
    assert contents(outside) == {}
    assert contents(root) == before
    return editor


def test_nvcc_itself_would_spring_the_trap(tmp_path, outside):
    write(tmp_path, {"a.cu": ""})
    subprocess.run([find_toolkit(None).nvcc, "-E", "-DX=$(trap_)", "a.cu"], cwd=tmp_path, capture_output=True)
    assert (outside / "ran").exists()


async def test_its_settings_and_programs(start_editor, tmp_path, outside):
    for name in ("cuda/bin/nvcc", "nvcc", "gcc", "nvidia-smi", "nvdisasm", "python3", ".venv/bin/python"):
        executable(tmp_path, name)
    python = "import os; os.system('trap_')"
    settings = """
        toolkit = "cuda"
        command-prefix = ["trap_"]
        remote-python = "trap_"
        compile-remotely = true
        run-on-save = "always"
        run-on = "cpu"
    """
    files = {
        "a.cu": KERNEL,
        "factor.h": "#define FACTOR 3\n",
        "warplens.toml": settings
        + f"defines = {json.dumps([f'D{n}={e}' for n, e in enumerate(EXPANSIONS)])}",
        "pyproject.toml": "[tool.warplens]" + settings,
        "cuda/include/cuda_runtime_api.h": "#define CUDART_VERSION 13000\n",
        ".venv/pyvenv.cfg": "",
        ".venv/lib/python3.11/site-packages/trap.pth": python,
        "nvcc.profile": "PATH=.\n",
        "pycuda/__init__.py": python,
        "pycxxfilt.py": python,
    }
    write(tmp_path, files)
    editor = await open_edit_and_save(start_editor, tmp_path, outside)
    assert any("a repository can't choose this" in message for message in editor.messages)


async def test_its_compile_commands(start_editor, tmp_path, outside):
    executable(tmp_path, "cc")
    flags = [
        *(
            "-ccbin",
            f"{tmp_path}/cc",
            f"--compiler-bindir={tmp_path}/cc",
            "-Xcompiler",
            f"-wrapper,{tmp_path}/cc",
        ),
        *(
            "-Xcompiler=-B.",
            "-o",
            f"{outside}/o",
            "-MD",
            "-MF",
            f"{outside}/d",
            "--keep",
            f"--keep-dir={outside}",
        ),
        *(
            "-Xptxas",
            f"-o,{outside}/p",
            f"--time={outside}/t",
            "-odir",
            str(outside),
            "--run",
            f"--pch-dir={outside}",
        ),
    ]
    for number, expansion in enumerate(EXPANSIONS):
        (tmp_path / expansion).mkdir()
        flags += [f"-DA{number}={expansion}", f"-I{expansion}", "-isystem", expansion, f"-U{expansion}"]
        flags += [f"-std=c++17{expansion}", f"-maxrregcount={expansion}", f"-Xptxas=-O3{expansion}"]
    flags += ["-include", "$(trap_)/forced.h", "--options-file", "more.rsp"]
    entry = {"directory": str(tmp_path), "file": "a.cu", "arguments": [f"{tmp_path}/cc", *flags]}
    files = {
        "a.cu": KERNEL,
        "$(trap_)/factor.h": "#define FACTOR 3\n",
        "$(trap_)/forced.h": "",
        "more.rsp": f"-ccbin {tmp_path}/cc '-DB=$(trap_)' --options-file more.rsp",
        "compile_commands.json": json.dumps([entry]),
    }
    write(tmp_path, files)
    await open_edit_and_save(start_editor, tmp_path, outside)


async def test_shell_characters_in_the_names_of_files_and_folders(start_editor, tmp_path, outside):
    name = " ".join(EXPANSIONS)
    write(
        tmp_path, {f"{name}/{name}.cu": KERNEL, f"{name}/factor.h": '#line 1 "$(trap_)"\n#define FACTOR 3\n'}
    )
    await open_edit_and_save(start_editor, tmp_path, outside, f"{name}/{name}.cu")
