"""An old target, a host compiler that is too new and a linked header, as an editor meets them."""

import json
import shutil
import sys

import pytest

from tests.support.cli import write
from tests.support.compiling import needs_toolkit

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it takes links and shell scripts")

FILL = """#include "link/size.h"
__global__ void fill(float *v) { v[threadIdx.x] = 1.0f; }
void go(float *v) { fill<<<1, THREADS>>>(v); cudaGetLastError(); }
"""


@pytest.fixture(autouse=True)
def project(tmp_path):
    entry = {"directory": ".", "file": "a.cu", "command": "nvcc -ccbin g++ -arch=sm_52 -c a.cu"}
    files = {
        "a.cu": FILL,
        "real/size.h": "#define THREADS 32\n",
        "compile_commands.json": json.dumps([entry]),
    }
    write(tmp_path, files)
    (tmp_path / "link").symlink_to("real")


@needs_toolkit
async def test_there_is_ptx_and_one_note(start_editor, tmp_path, monkeypatch):
    write(tmp_path, {"bin/gcc": f'#!/bin/sh\nexec {shutil.which("gcc")} -U__GNUC__ -D__GNUC__=99 "$@"\n'})
    (tmp_path / "bin/gcc").chmod(0o755)
    monkeypatch.setenv("NVCC_CCBIN", str(tmp_path / "bin/gcc"))
    editor = await start_editor(settings={"background-compile": True, "ignore": ["robustness"]})
    editor.open("a.cu")
    await editor.idle()
    assert [each.code for each in await editor.diagnostics("a.cu")] == ["host-compiler"]
    assert "st.global" in await editor.hover("a.cu", "v[threadIdx.x]")
    assert not editor.messages


async def test_unsaved_text_reaches_a_file_that_includes_it_through_a_link(editor):
    editor.open("a.cu")
    editor.open("real/size.h", language="cpp")
    assert not await editor.diagnostics("a.cu", "launch-config")
    editor.replace("real/size.h", "32", "4096")
    assert await editor.diagnostics("a.cu", "launch-config")
