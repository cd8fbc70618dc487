"""Faults, findings and failed expectations open just before the harm is done."""

import re

import pytest

from tests.support.dap import Failed

TILES = """\
// warplens: run <<<1, 64>>>(x = iota(256), y = zeros(64))
__global__ void tiles(const float *x, float *y)
{
    __shared__ float tile[64];
    for (int round = 0; round < 4; round++) {
        tile[threadIdx.x] = x[round * 64 + threadIdx.x];
        __syncthreads();
        y[threadIdx.x] += tile[63 - threadIdx.x];
    }
}
"""
SHIFT = """\
// warplens: run <<<2, 32>>>(x = iota(64), y = empty(64))
// warplens: expect y == 2 * x
__global__ void doubled(const int *x, int *y)
{
    int i = blockIdx.x * 32 + threadIdx.x;
    y[i] = 2 * x[i];
    if (i == 40)
        y[i] += 1;
}
"""


@pytest.mark.parametrize(
    ("body", "kind", "thread", "line"),
    [
        ("x[t + 1] = 1;", "access", 63, "x[t + 1] = 1;"),
        ("int a[4] = {};\nfor (int k = 0; k < 9; k++)\n  a[k] = t;", "access", 0, "a[k] = t;"),
        ("assert(t != 9);\nx[t] = 1;", "assert", 9, "assert(t != 9);"),
        ("if (t < 7)\n  __syncthreads();\nx[t] = 1;", "barrier", 0, "__syncthreads();"),
        ("int v;\nif (t != 3) v = 1;\nx[t] = v;", "uninitialized", 3, "x[t] = v;"),
        ("if (t == 2)\n  while (atomicAdd(x, 0) == 0) {}", "deadlock", 2, "while (atomicAdd(x, 0) == 0) {}"),
    ],
)
def test_a_fault_is_an_exception_before_its_statement(debug, body, kind, thread, line):
    head = "// warplens: run <<<1, 64>>>(x = zeros(64))\n__global__ void k(int *x) {\nint t = threadIdx.x;\n"
    debug.write(f"{head}{body}\n}}\n")
    assert debug.launch() == ("exception", f"thread ({thread},0,0)", line)
    assert debug.request("exceptionInfo", threadId=debug.thread)["exceptionId"] == kind
    assert debug.move("continue") == 1


def test_a_race_opens_in_the_round_where_it_happens(debug):
    debug.write(TILES)
    for how in ({}, {"finding": "run"}, {"finding": "data-race", "line": 6}):
        assert debug.launch(**how)[::2] == ("exception", "tile[threadIdx.x] = x[round * 64 + threadIdx.x];")
        assert debug.value("round") == "1"
        assert debug.threads[debug.thread][1:] in debug.stop["text"]
    assert debug.move("stepBack")[2].startswith("for")
    assert debug.move("continue")[0] == "exception"
    assert debug.launch(noDebug=True) == 1


def test_a_finding_opens_at_its_witness_in_a_large_grid(debug):
    debug.write("""\
__global__ void scale(float *x, float by)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] *= by;
}
int main() { float *x; cudaMalloc(&x, 100000000 * sizeof(float)); scale<<<390626, 256>>>(x, 3); }
""")
    debug.break_at("int i")
    found = debug.launch(finding="out-of-bounds", line=4)
    assert found == ("exception", "thread (0,0,0) of block (390625,0,0)", "x[i] *= by;")
    assert [debug.value(each) for each in ("i", "by", "x[i]")] == ["100000000", "3.0", "<out of bounds>"]
    with pytest.raises(Failed, match="no `out-of-bounds` finding on line 3"):
        debug.launch(finding="out-of-bounds", line=3)


def test_a_finding_brings_the_data_of_its_witness(debug):
    debug.write("""\
__global__ void count(const unsigned char *text, int *out)
{
    __shared__ int bins[64];
    bins[threadIdx.x] = 0;
    __syncthreads();
    int bin = text[threadIdx.x] % 64;
    bins[bin] += 1;
    __syncthreads();
    out[threadIdx.x] = bins[threadIdx.x];
}
void launch(const unsigned char *text, int *out) { count<<<1, 64>>>(text, out); }
""")
    assert debug.launch(finding="data-race")[::2] == ("exception", "bins[bin] += 1;")
    own = debug.value("bin")
    for other in re.findall(r"hread (\(\d+,0,0\))", debug.stop["text"]):
        if other not in debug.threads[debug.thread]:
            debug.command(f"thread {other}")
            assert debug.value("bin") == own
            break
    else:
        pytest.fail("the finding names no second thread")


def test_a_failed_expect_leads_to_the_last_write(debug):
    debug.write(SHIFT)
    for how in ({}, {"finding": "run"}):
        assert debug.launch(**how) == ("exception", "thread (8,0,0) of block (1,0,0)", "y[i] += 1;")
        assert debug.value("y[40]") == "80"
        assert debug.stop["text"].endswith("Thread (8,0,0) of block (1,0,0) wrote `y[40]` last, on line 8.")
        assert debug.move("continue") == 1
    debug.write(SHIFT.replace("y[i] = 2", "if (i) y[i] = 2"))
    assert debug.launch()[::2] == ("exception", "}")
    assert debug.stop["text"].endswith("No thread wrote `y[0]`.")
    debug.write(SHIFT.replace("i == 40", "i == 400"))
    assert debug.launch() == 0
    assert "`y == 2 * x` holds." in debug.output


def test_made_up_indices_are_not_held_against_the_kernel(debug):
    debug.write("""\
__global__ void take(const int *at, float *y) { __shared__ float s[32]; s[threadIdx.x] = 1; __syncthreads();
    y[threadIdx.x] = s[at[threadIdx.x]]; }
void launch(const int *at, float *y) { take<<<1, 32>>>(at, y); }
""")
    assert debug.launch() == 0
    assert "does not know what the program has in `at`" in debug.output


def test_a_failed_run_opens_at_its_read_of_unwritten_shared_memory(debug):
    debug.write("""\
// warplens: run <<<1, 32>>>(y = zeros(32))
__global__ void k(float *y)
{
    __shared__ float s[32];
    if (threadIdx.x < 20) s[threadIdx.x] = 1;
    __syncthreads();
    y[threadIdx.x] = s[threadIdx.x];
}
""")
    assert debug.launch(finding="run") == ("exception", "thread (20,0,0)", "y[threadIdx.x] = s[threadIdx.x];")
    assert debug.value("s[threadIdx.x]") == "<unwritten>"
