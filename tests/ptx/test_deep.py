"""`check --deep`, and the same check in the editor after a save."""

import importlib.util
import json

import pytest

from tests.support.cli import findings, warplens, write
from tests.support.compiling import needs_nvrtc

pytestmark = needs_nvrtc

# A gap: the source's interpreter follows no register from one `asm` statement to the next.
TURN = """__global__ void turn(const float *in, float *out) {
    __shared__ float tile[64];
    int t; asm volatile("{ .reg .b32 x; mov.u32 x, %tid.x;"); asm volatile("mov.u32 %0, x; }" : "=r"(t));
    tile[t] = in[t];
    BARRIER
    out[t] = tile[LAST - t];
}
void go(const float *in, float *out) { turn<<<1, 64>>>(in, out); }
"""
GOOD = TURN.replace("BARRIER", "__syncthreads();").replace("LAST", "63")
RACING = GOOD.replace("__syncthreads();", "")
OVERRUNNING = GOOD.replace("63 -", "64 -")
GATHER = """__global__ void gather(const int *index, const float *in, float *out) {
    int t = threadIdx.x;
    if (index[t] >= 0) out[index[t] / 2] = in[index[t] * 40];
}
int main() {
    int *index; float *in, *out;
    cudaMallocManaged(&index, 128); cudaMallocManaged(&in, 128); cudaMallocManaged(&out, 128);
    fill(index, in);
    gather<<<1, 32>>>(index, in, out);
}
"""
CUTE = """#include <cute/layout.hpp>
__global__ void turn(const float *in, float *out) {
    __shared__ float tile[64];
    auto rows = cute::make_layout(cute::make_shape(8, 8), cute::LayoutRight{});
    tile[rows(threadIdx.x)] = in[threadIdx.x];
    out[threadIdx.x] = tile[threadIdx.x];
}
void go(const float *in, float *out) { turn<<<1, 64>>>(in, out); }
"""


def bugs(folder, *words):
    found = findings(folder, "--select", "bug", *words)
    return [(each["path"], each["rule"], each["line"], each["severity"]) for each in found]


def test_it_finds_what_gaps_hide_and_blames_no_made_up_data(tmp_path):
    ignoring = RACING.replace("63 - t];", "63 - t];  // warplens: ignore[data-race]")
    files = {
        "good.cu": GOOD,
        "race.cu": RACING,
        "over.cu": OVERRUNNING,
        "ignore.cu": ignoring,
        "data.cu": GATHER,
    }
    write(tmp_path, files)
    assert [each for each in bugs(tmp_path) if each[3] != "information"] == []
    assert "unused-ignore" not in [each["rule"] for each in findings(tmp_path, "ignore.cu")]
    assert [each for each in bugs(tmp_path, "--deep") if each[3] != "information"] == [
        ("over.cu", "out-of-bounds", 6, "error"),
        ("race.cu", "data-race", 6, "error"),
    ]


def test_it_says_why_it_leaves_a_kernel_out(tmp_path):
    write(tmp_path, {"a.cu": GOOD.replace("__syncthreads();", 'asm volatile("wobble.sync;");')})
    done = warplens(tmp_path, "check", "--deep", "--format", "json")
    assert "--deep leaves out `turn`" in done.stderr
    assert "the PTX instruction `wobble.sync` (line 5)" in json.loads(done.stdout)["kernels"][0]["reason"]


@pytest.mark.skipif(
    not importlib.util.find_spec("cutlass_library"), reason="needs the package nvidia-cutlass"
)
def test_cute(tmp_path):
    write(tmp_path, {"a.cu": CUTE})
    assert bugs(tmp_path, "--deep") == [("a.cu", "data-race", 6, "error")]


async def test_the_editor_checks_after_a_save_and_not_before(editor):
    editor.open("a.cu", RACING)
    assert not await editor.diagnostics("a.cu", "data-race")
    editor.save("a.cu")
    (race,) = await editor.diagnostics("a.cu", "data-race")
    assert race.range.start.line == 5
    editor.change("a.cu", GOOD)
    (old,) = await editor.diagnostics("a.cu", "data-race")
    assert old.message.endswith("(as of the last save)")
    editor.save("a.cu")
    assert not await editor.diagnostics("a.cu", "data-race")


async def test_the_editor_compiles_nothing_when_told_not_to(start_editor, tmp_path):
    (tmp_path / "warplens.toml").write_text("background-compile = false\n")
    editor = await start_editor()
    editor.open("a.cu", RACING)
    editor.save("a.cu")
    assert not await editor.diagnostics("a.cu", "data-race")
