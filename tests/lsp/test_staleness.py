"""Findings, views and results of runs follow what they were made of, or say that they are stale."""

import asyncio
import json

import numpy as np
import pytest

from tests.lsp.test_any_history import MAIN, STAGE, TILE
from tests.support.compiling import needs_nvrtc, needs_toolkit

QUIET = {"runOn": "cpu", "backgroundCompile": False, "toolkit": "/nowhere", "arch": "sm_80"}
FILL = """\
#include "factor.h"
__global__ void fill(int *y)
{
    y[threadIdx.x] = FACTOR * threadIdx.x;
}
"""
FACTOR = "#ifndef FACTOR\n#define FACTOR 3\n#endif\n"
LAUNCHER = "__global__ void fill(int *y);\nint main() { int *y; cudaMalloc(&y, 32); fill<<<1, 8>>>(y); }\n"


@pytest.fixture
async def editor(start_editor):
    started = await start_editor(settings=QUIET)
    started.write("factor.h", FACTOR)
    return started


async def perform(editor, command, place="fill(", **options):
    await editor.command(f"warplens.{command}", "a.cu", place, **options)
    await editor.idle()


async def labels(editor):
    await editor.idle()
    return [hint.label for hint in await editor.hints("a.cu")]


async def test_the_server_notices_a_move_by_itself(editor):
    async def until(is_found):
        while (
            any(d.code == "out-of-bounds" for d in editor.pushes[editor.uri("k/stage.cu")][-1].diagnostics)
            != is_found
        ):
            await asyncio.wait_for(editor.next_push(), 60)

    editor.write("tile.h", TILE)
    editor.open("k/stage.cu", STAGE)
    await editor.idle()
    editor.write("app/main.cu", MAIN)
    await until(is_found=True)
    (editor.root / "app").rename(editor.root / ".attic")
    await until(is_found=False)


async def test_plain_cpp_is_left_alone_unless_cuda_includes_it(editor):
    for name in ("plain.cpp", "plain.h", "used.h"):
        editor.open(name, "// warplens: ignore[data-race]\nint main() { return 0; }\n", language="cpp")
    editor.write("a.cu", '#include "used.h"\n')
    assert await editor.diagnostics("used.h", "unused-ignore")
    for name in ("plain.cpp", "plain.h"):
        assert not await editor.diagnostics(name) and not await editor.lenses(name)
        assert not await editor.hover(name, "main")


@pytest.mark.parametrize("name", ["in.npy", "out.npy"])
async def test_a_result_is_stale_once_a_file_of_its_data_changes(editor, name):
    for each in ("in.npy", "out.npy"):
        np.save(editor.root / each, np.arange(4))
    comments = '// warplens: run <<<1, 4>>>(y = load("in.npy"))\n// warplens: expect y == load("out.npy")\n'
    editor.open("a.cu", comments + "__global__ void fill(int *y) { y[threadIdx.x] *= 1; }")
    await perform(editor, "run", "void fill(")
    assert await labels(editor) == ["run: ok, simulated"]
    np.save(editor.root / name, np.arange(5))
    assert await labels(editor) == ["run: ok, simulated (stale)"]
    assert f"{name} has changed" in await editor.hover("a.cu", "fill(")


async def test_a_result_is_stale_while_its_flags_headers_or_launch_differ(editor):
    fresh, stale = ["run: ok, simulated"], ["run: ok, simulated (stale)"]
    editor.open("main.cu", LAUNCHER)
    editor.open("a.cu", FILL)
    await perform(editor, "run")
    await perform(editor, "showRunReport")
    assert await labels(editor) == fresh
    editor.configure(QUIET | {"defines": ["FACTOR=5"]})
    assert await labels(editor) == stale
    assert "its flags have changed" in editor.views[0].read_text()
    editor.configure(QUIET)
    assert await labels(editor) == fresh
    editor.replace("main.cu", "1, 8", "1, 4")
    assert await labels(editor) == stale
    editor.change("main.cu", "// The launch is as it was.\n" + LAUNCHER)
    assert await labels(editor) == fresh
    (editor.root / "factor.h").unlink()
    assert await labels(editor) == stale
    assert "factor.h has changed" in await editor.hover("a.cu", "fill(")
    editor.close("a.cu")
    await editor.idle()
    assert "closed or renamed" in editor.views[0].read_text()


async def test_a_failure_goes_with_its_kernels_name(editor):
    comments = "// warplens: run <<<1, 4>>>(y = empty(9))\n// warplens: expect y[1] == 2\n__global__"
    editor.open("a.cu", FILL.replace("__global__", comments))
    await perform(editor, "run")
    editor.change("a.cu", editor.texts["a.cu"] + "\n")
    [label] = await labels(editor)
    assert label.endswith("(stale)") and len(label) < 43
    assert await editor.diagnostics("a.cu", "run")
    editor.replace("a.cu", "fill", "filled")
    assert not await editor.diagnostics("a.cu", "run")


async def test_the_picked_instantiation_is_the_one_that_runs(editor):
    editor.open(
        "a.cu",
        """template <class T, int N> __global__ void fill(T *y) { y[threadIdx.x] = N; }
        void f(float *a, int *b) { fill<float, 3><<<1, 4>>>(a); fill<int, 5><<<1, 8>>>(b); }
        template __global__ void fill<short, 7>(short *);""",
    )
    for arguments in ("int, 5", "short, 7"):
        await perform(editor, "pickInstantiation", arguments=arguments)
        assert not any(label == "run: ok, simulated" for label in await labels(editor))
        await perform(editor, "run")
        assert f"`fill<{arguments}>`" in editor.messages[-1]
        assert f"{arguments[-1]}, {arguments[-1]}" in editor.messages[-1]


@needs_nvrtc
async def test_a_view_follows_or_says_that_it_is_stale(editor):
    editor.open("a.cu", FILL)
    await perform(editor, "showPtx")
    (view,) = editor.views
    editor.configure(QUIET | {"arch": "sm_90"})
    await perform(editor, "showPtx")
    assert "sm_90" in view.read_text() and "sm_80" not in view.read_text()
    entry = {"directory": ".", "file": "a.cu", "command": "nvcc -DFACTOR=77 a.cu"}
    editor.write("compile_commands.json", json.dumps([entry]))
    await editor.idle()
    assert ", 77;" in view.read_text()

    await perform(editor, "run")
    assert await labels(editor) == ["run: ok, simulated"], "the lens has the resources"

    editor.replace("a.cu", "fill", "filled")
    await editor.idle()
    assert "Stale: the file no longer has this kernel" in view.read_text()
    editor.close("a.cu")
    await editor.idle()
    assert "Stale: its file was closed" in view.read_text()
    editor.open("a.cu")
    await editor.idle()
    assert "Stale" not in view.read_text()


@needs_nvrtc
async def test_a_comparison_sees_unsaved_headers_and_goes_stale(editor):
    editor.open("factor.h", language="cpp")
    editor.open("a.cu", FILL)
    editor.replace("factor.h", "3", "y[9] / 77")
    await perform(editor, "comparePtx")
    assert "PTX instructions" in editor.messages[-1] and "(+" in editor.messages[-1]
    assert "Stale" not in editor.views[0].read_text()
    editor.close("factor.h")
    await editor.idle()
    assert editor.views[0].read_text().startswith("// Stale")


@needs_nvrtc
async def test_each_comparison_has_files_of_its_own(start_editor):
    editor = await start_editor(settings=QUIET, experimental={"warplensShowDiff": True})
    editor.write("factor.h", FACTOR)
    editor.open("a.cu", FILL)
    await perform(editor, "comparePtx")
    editor.replace("a.cu", "] =", "] +=")
    await perform(editor, "comparePtx")
    first, second = editor.diffs
    assert first.after != second.after and "(+" not in first.title and "(+" in second.title


@needs_toolkit
async def test_compiler_errors_follow_headers_reloads_and_settings(start_editor):
    editor = await start_editor()
    editor.write("value.h", "")
    editor.open("a.cu", '#include "value.h"\nint get() { return value; }\n')
    assert await editor.diagnostics("a.cu", "compiler-error")
    editor.write("value.h", "int value;\n")
    assert not await editor.diagnostics("a.cu", "compiler-error")
    reloaded = editor.texts["a.cu"].replace("value;", "other;")
    editor.write("a.cu", reloaded)
    editor.change("a.cu", reloaded)
    assert await editor.diagnostics("a.cu", "compiler-error")
    editor.replace("a.cu", "int get", "int other;\nint get")
    [error] = await editor.diagnostics("a.cu", "compiler-error")
    assert error.message.endswith("(as of the last save)")
    editor.configure({"backgroundCompile": False})
    assert not await editor.diagnostics("a.cu", "compiler-error")
