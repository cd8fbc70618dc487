import asyncio
import os
from pathlib import Path

import numpy as np
import pytest
from lsprotocol import types

from tests.support.runs import SAXPY, need_gpu, need_no_gpu

FILL = """\
// warplens: run <<<1, 4>>>(y = empty(4))
// warplens: expect y[1] == 2
__global__ void fill(int *y)
{
    y[threadIdx.x] = 2 * threadIdx.x;
}
"""
# It counts, since a CPU run ends a loop that only waits, as a deadlock.
ENDLESS = FILL.replace("y[threadIdx.x] = 2 * threadIdx.x;", "for (;;) atomicAdd(y, 1);")
QUIET = {"runOn": "cpu", "backgroundCompile": False}


@pytest.fixture
async def editor(start_editor):
    return await start_editor(settings=QUIET)


async def run(editor, text=FILL, command="warplens.run"):
    editor.open("a.cu", text)
    await editor.command(command, "a.cu", "fill(")
    await editor.idle()


async def running(editor):
    """Waits until a kernel has started, and gives the token of its progress."""
    while True:
        for token, steps in editor.client.progress_reports.items():
            if any(getattr(step, "message", "") == "Running" for step in steps):
                return token
        await asyncio.wrap_future(editor.client.protocol.wait_for_notification(types.PROGRESS))


async def hint(editor):
    await editor.idle()
    return next((hint.label for hint in await editor.hints("a.cu") if hint.label.startswith("run:")), None)


async def test_a_result_reaches_the_hover_and_a_hint_and_goes_stale(editor):
    editor.open("a.cu", FILL)
    await editor.apply("a.cu", await editor.action("a.cu", "fill(", "Run `fill`"))
    assert "0, 2, 4, 6" in editor.messages[0] and "`y[1] == 2` holds" in editor.messages[0]
    hover = await editor.hover("a.cu", "fill(")
    assert "simulation" in hover and "0, 2, 4, 6" in hover and "stale" not in hover
    assert await hint(editor) == "run: ok, simulated"
    editor.replace("a.cu", "2 * thread", "3 * thread")
    assert await hint(editor) == "run: ok, simulated (stale)"
    assert "stale: edited since version 1" in await editor.hover("a.cu", "fill(")
    editor.change("a.cu", FILL)
    assert await hint(editor) == "run: ok, simulated"


async def test_an_edit_to_a_header_makes_a_result_stale(editor):
    editor.open("two.cuh", "#define TWO 2\n")
    await run(editor, '#include "two.cuh"\n' + FILL.replace("2 * thread", "TWO * thread"))
    editor.replace("two.cuh", "2", "3")
    assert await hint(editor) == "run: ok, simulated (stale)"


async def test_a_lens_runs_and_progress_is_shown(editor):
    editor.open("a.cu", FILL)
    await editor.idle()
    await editor.apply(
        "a.cu", next(lens for lens in await editor.lenses("a.cu") if lens.command.title == "Run")
    )
    assert "Report" in [lens.command.title for lens in await editor.lenses("a.cu")]
    (steps,) = editor.client.progress_reports.values()
    assert (steps[0].title, steps[-1].kind) == ("Running fill", "end")


async def test_a_saved_kernel_reruns_once_it_was_asked_for(editor):
    editor.open("a.cu", FILL)
    editor.save("a.cu")
    assert await hint(editor) is None
    await editor.command("warplens.run", "a.cu", "fill(")
    await editor.idle()
    editor.replace("a.cu", "2 * thread", "3 * thread")
    editor.save("a.cu")
    (failure,) = await editor.diagnostics("a.cu", "run")
    assert editor.text_at("a.cu", failure.range) == "// warplens: expect y[1] == 2"
    assert "`y[1]` is 3, not 2" in failure.message
    editor.change("a.cu", FILL)
    assert "stale" in (await editor.diagnostics("a.cu", "run"))[0].message
    editor.save("a.cu")
    assert not await editor.diagnostics("a.cu", "run")


@pytest.mark.parametrize("place", ["// warplens: run <<<1, 2", "//     y = "])
async def test_the_cursor_picks_a_comment_that_takes_several_lines(editor, place):
    second = "// warplens: run <<<1, 2>>>(\n//     y = empty(2))\n__global__"
    editor.open("a.cu", FILL.replace("__global__", second) + "__global__ void other() {}\n")
    await editor.command("warplens.run", "a.cu", place)
    await editor.idle()
    assert "(2 x int)" in editor.messages[0]


async def test_the_overload_that_ran_is_the_one_that_reruns(editor):
    editor.open("a.cu", "__global__ void fill(float *y) { y[threadIdx.x] = 1; }\n" + FILL)
    await editor.command("warplens.run", "a.cu", "fill(int")
    await editor.idle()
    editor.replace("a.cu", "2 * thread", "3 * thread")
    editor.save("a.cu")
    (failure,) = await editor.diagnostics("a.cu", "run")
    assert "`y[1]` is 3, not 2" in failure.message


async def test_only_the_user_can_switch_on_running_on_save(editor):
    editor.write("warplens.toml", 'run-on-save = "always"\n')
    editor.open("a.cu", FILL)
    editor.save("a.cu")
    assert await hint(editor) is None
    editor.configure(QUIET | {"runOnSave": "always"})
    assert await hint(editor) is None
    editor.save("a.cu")
    assert await hint(editor) == "run: ok, simulated"


async def test_a_failure_in_a_header_is_shown_on_the_kernel(editor):
    editor.write("put.cuh", "__device__ void put(int *y)\n{\n    y[y[9]] = 1;\n}\n")
    await run(editor, '#include "put.cuh"\n' + FILL.replace("y[threadIdx.x] = 2 * threadIdx.x", "put(y)"))
    (failure,) = await editor.diagnostics("a.cu", "run")
    assert failure.message.startswith("put.cuh:3: ")
    assert failure.related_information[0].location.uri == editor.uri("put.cuh")


async def test_a_malformed_comment_is_a_diagnostic(editor):
    editor.open("a.cu", FILL.replace("empty(4)", "empty(m)"))
    (error,) = await editor.diagnostics("a.cu", "run-comment")
    assert editor.text_at("a.cu", error.range) == "empty(m)"


async def test_an_action_writes_the_chosen_launch_as_a_comment(editor):
    editor.open("a.cu", "namespace n {\r\n\t__global__ void fill(int *y) { y[threadIdx.x] = 1; }\r\n}\r\n")
    await editor.apply("a.cu", await editor.action("a.cu", "fill(", "Write a run comment"))
    comment = editor.texts["a.cu"].split("\r\n")[1]
    assert comment.startswith("\t// warplens: run <<<") and "y = empty(" in comment
    await editor.command("warplens.run", "a.cu", "// warplens")
    assert await hint(editor) == "run: ok, simulated"


async def test_the_report_has_a_picture_and_goes_with_the_server(editor):
    await run(editor, FILL.replace("empty(4)", "empty(6)"))
    (gap,) = await editor.diagnostics("a.cu", "run")
    assert (gap.severity, gap.message) == (
        types.DiagnosticSeverity.Information,
        "`y`: 4 of 6 written: 0 to 3.",
    )
    await editor.apply("a.cu", await editor.action("a.cu", "fill(", "report"))
    (report,) = editor.views
    assert "![Plot](a.fill.y.png)" in report.read_text() and "▁▃▆█??" in report.read_text()
    assert report.with_name("a.fill.y.png").read_bytes().startswith(b"\x89PNG")
    await editor.stop()
    assert not report.exists()


async def test_buffers_are_saved_beside_the_source(editor):
    await run(editor, command="warplens.saveBuffers")
    assert np.load(editor.root / "a-buffers" / "fill.y.npy").tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("by", ["command", "progress"])
async def test_an_endless_run_can_be_cancelled_and_the_next_works(editor, by):
    editor.configure(QUIET | {"runTimeout": 3600})
    editor.open("a.cu", ENDLESS)
    await editor.idle()
    await editor.command("warplens.run", "a.cu", "fill(")
    token = await running(editor)
    if by == "command":
        await editor.command("warplens.cancelRun", "a.cu")
    else:
        editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(token))
    assert await hint(editor) is None
    editor.change("a.cu", FILL)
    await editor.command("warplens.run", "a.cu", "fill(")
    assert await hint(editor) == "run: ok, simulated"


@pytest.mark.parametrize("on", ["cpu", "gpu"])
async def test_no_worker_or_temporary_file_outlives_the_server(start_editor, tmp_path_factory, on):
    if on == "gpu":
        need_gpu()
    temporary = tmp_path_factory.mktemp("temporary")
    editor = await start_editor(
        settings=QUIET | {"runOn": on, "runTimeout": 3600}, env=os.environ | {"TMPDIR": str(temporary)}
    )
    editor.open("a.cu", ENDLESS)
    await editor.command("warplens.run", "a.cu", "fill(")
    await running(editor)
    assert list(temporary.iterdir())
    listings = Path(f"/proc/{editor.process.pid}/task").glob("*/children")
    workers = [Path("/proc", child) for listing in listings for child in listing.read_text().split()]
    await editor.stop()
    assert workers and not any(worker.exists() for worker in workers)
    assert not list(temporary.iterdir())


async def test_no_gpu_is_a_message_and_no_squiggle(editor):
    need_no_gpu()
    await run(editor, command="warplens.compareGpuWithCpu")
    assert not await editor.diagnostics("a.cu", "run")
    (message,) = editor.messages
    assert "pip install pycuda" in message


async def test_ptx_through_pycuda_and_a_saxpy_run_on_the_gpu(start_editor):
    need_gpu()
    editor = await start_editor()
    editor.open("saxpy.cu", SAXPY.read_text())
    await editor.idle()
    ptx = await editor.hover("saxpy.cu", "y[i] = a")
    await editor.command("warplens.run", "saxpy.cu", "saxpy(")
    await editor.idle()
    result = await editor.hover("saxpy.cu", "saxpy(")
    print(ptx, *editor.messages, result, *(hint.label for hint in await editor.hints("saxpy.cu")), sep="\n\n")
    assert "fma.rn.f32" in ptx and "pycuda" in ptx + result.partition("Run of")[0]
    assert "1, 3, 5, 7, 9" in result and "`y[10] == 21` holds" in result and " ms" in result
