import asyncio
import shutil
import sys

import pytest
from lsprotocol import types

from tests.support.runs import need_no_gpu

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="needs Linux and g++"
)

PROGRAM = """#include <cstdio>
#include <unistd.h>
__global__ void fill(int *x, int n) { x[threadIdx.x] = n; }
int main() {
    int *x;
    puts("under way");
    pause();
    cudaMalloc(&x, 8);
    fill<<<1, getchar() + 4>>>(x, 1);
}
"""


async def test_run_program_simulates_shows_its_output_and_can_be_cancelled(start_editor, tmp_path):
    need_no_gpu()
    # Without nvcc, which is slower.
    editor = await start_editor(
        settings={"backgroundCompile": False, "runTimeout": 3600, "toolkit": str(tmp_path)}
    )
    editor.open("a.cu", PROGRAM)
    await editor.command("warplens.runProgram", "a.cu")
    reports = editor.client.progress_reports
    while not any(getattr(step, "message", "") == "under way" for each in reports.values() for step in each):
        await asyncio.wrap_future(editor.client.protocol.wait_for_notification(types.PROGRESS))
    await editor.command("warplens.cancelRun", "a.cu")
    editor.replace("a.cu", "pause();", "")
    await editor.command("warplens.runProgram", "a.cu")
    await editor.idle()
    (found,) = await editor.diagnostics("a.cu", "run")
    assert found.range.start.line == 2 and "writes `x[2]`" in found.message
