"""What the language server offers, and that the adapter takes the launch which it sends."""

import asyncio

import pytest

KERNEL = """\
// warplens: run <<<1, 8>>>(y = zeros(8), n = 8)
// warplens: run <<<1, 8>>>(y = zeros(8), n = 5)
// warplens: expect y == 1
__global__ void fill(int *y, int n)
{
    y[threadIdx.x] = threadIdx.x < n;
}
// warplens: run <<<1, 8>>>(y = zeros(8))
__global__ void past(int *y) { y[threadIdx.x + 1] = 1; }
"""


@pytest.fixture
async def ask(start_editor, debug):
    """Applies an action, and starts the adapter with what the server sends."""
    editor, sent = await start_editor(experimental={"warplensDebug": True}), asyncio.Queue()
    editor.client.feature("warplens/debug")(lambda params: sent.put_nowait(params))
    debug.write(KERNEL)
    editor.open("kernel.cu")

    async def apply(place, title):
        await editor.idle()
        await editor.apply("kernel.cu", await editor.action("kernel.cu", place, title))
        launch = (await sent.get())._asdict()
        assert launch.pop("program") == str(debug.path)
        return debug.launch(**launch)

    return editor, apply


async def test_a_kernel_a_finding_and_a_failed_run(ask, debug):
    editor, apply = ask
    assert (await apply("n = 5", "Debug `fill`"))[0] == "entry"
    assert debug.value("n") == "5"
    assert (await apply("y[threadIdx.x + 1]", "Debug this (out-of-bounds)"))[:2] == (
        "exception",
        "thread (7,0,0)",
    )
    await editor.command("warplens.runOnCpu", "kernel.cu", "n = 5")
    assert (await apply("expect y", "Debug this (failed run)"))[:2] == ("exception", "thread (5,0,0)")
    (shown,) = await editor.diagnostics("kernel.cu", "run")
    assert shown.message.endswith("Thread (5,0,0) wrote `y[5]` last, on line 6.")
    assert shown.related_information[0].location.range.start.line == 5

    editor.replace("kernel.cu", "< n", "<= n")
    await editor.command("warplens.debug", "kernel.cu", "<= n")
    await editor.idle()
    assert editor.messages[-1].endswith("first: the debugger reads files from the disk.")
