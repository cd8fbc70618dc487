"""A kernel with the very data that a program gave it."""

import asyncio
import shutil
import sys

import pytest

from tests.support.dap import Failed

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="needs Linux and g++"
)

PROGRAM = """\
#include <cstdio>
#include <cstdlib>
__constant__ int bias;
__global__ void add(const int *x, int *y, int n)
{
    int i = threadIdx.x;
    if (i < n) y[i] += x[i] + bias;
}
int main(int argc, char **argv)
{
    int host[8], *x, *y, first = argc > 1 ? atoi(argv[1]) : 0;
    for (int i = 0; i < 8; i++) sscanf("7", "%d", host + i), host[i] *= first + i;
    cudaMalloc(&x, sizeof host), cudaMalloc(&y, sizeof host);
    cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);
    cudaMemset(y, 0, sizeof host);
    cudaMemcpyToSymbol(bias, &first, sizeof first);
    puts("launching");
    add<<<1, 8>>>(x, y, 8);
    add<<<1, 8>>>(x + 2, y, 7);
    return cudaDeviceSynchronize();
}
"""


def test_a_later_launch_has_what_the_program_and_earlier_launches_left(debug):
    debug.write(PROGRAM)
    debug.launch(programLaunch=2, args=["10"], stopOnEntry=True)
    assert [debug.value(each) for each in ("n", "bias", "x[0]", "y[1]")] == ["7", "10", "84", "87"]
    assert "launching" in debug.output
    assert debug.move("continue")[:2] == ("exception", "thread (6,0,0)")
    with pytest.raises(Failed, match="does not come to launch 3 of `add`"):
        debug.launch(programLaunch=3)


async def test_a_failed_program_opens_at_its_witness(start_editor, debug):
    settings = {"run_on": "cpu", "run_timeout": 60}
    editor, sent = (
        await start_editor(experimental={"warplensDebug": True}, settings=settings),
        asyncio.Queue(),
    )
    editor.client.feature("warplens/debug")(lambda params: sent.put_nowait(params))
    debug.write(PROGRAM)
    editor.open("kernel.cu")
    await editor.command("warplens.runProgram", "kernel.cu")
    await editor.idle()
    await editor.apply("kernel.cu", await editor.action("kernel.cu", "y[i] +=", "Debug this (failed run)"))
    launch = (await sent.get())._asdict()
    del launch["program"]
    assert debug.launch(**launch | {"settings": launch["settings"]._asdict()})[:2] == (
        "exception",
        "thread (6,0,0)",
    )
    assert debug.value("y[1]") == "7"
