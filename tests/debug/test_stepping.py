import pytest

from tests.support.dap import Failed

REDUCE = """\
#define TILE 64
__device__ float twice(float v) { return 2 * v; }
__device__ float scaled(float v, int by)
{
    float r = twice(v);
    return r * by;
}
// warplens: run <<<4, TILE>>>(x = iota(250), sums = empty(4), n = 250)
__global__ void reduce(const float *x, float *sums, int n)
{
    __shared__ float tile[TILE];
    int t = threadIdx.x, i = blockIdx.x * TILE + t;
    tile[t] = i < n ? scaled(x[i], 3) : 0;
    __syncthreads();

    for (int s = TILE / 2; s > 0; s /= 2) {
        if (t < s)
            tile[t] += tile[t + s];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = tile[0];
}
"""
FIRST = "thread (0,0,0) of block (0,0,0)"
STAGE = "tile[t] = i < n ? scaled(x[i], 3) : 0;"
LOOP = "for (int s = TILE / 2; s > 0; s /= 2) {"
ADD = "tile[t] += tile[t + s];"


def test_steps_in_over_and_out(debug):
    debug.write(REDUCE)
    assert debug.launch(kernel="reduce", stopOnEntry=True) == ("entry", FIRST, "__shared__ float tile[TILE];")
    assert "from its run comment" in debug.output
    assert debug.lines("next", 2)[-1] == STAGE
    assert debug.move("stepIn") == ("step", FIRST, "float r = twice(v);")
    debug.move("stepIn")
    assert [each["name"] for each in debug.frames] == ["twice", "scaled", "reduce"]
    assert (debug.value("by", frame=1), debug.value("n", frame=2)) == ("3", "250")
    assert debug.lines("stepOut", 2) == ["return r * by;", "__syncthreads();"]
    assert debug.lines("next", 5) == [LOOP, "if (t < s)", ADD, "__syncthreads();", LOOP]
    assert debug.value("s") == "16"
    assert debug.move("stepOut")[2] == "}"
    assert debug.value("sums[0]") == "12096.0"
    assert debug.move("next") == 0


def test_steps_back_to_the_very_same_state(debug):
    debug.write(REDUCE)
    debug.launch(stopOnEntry=True, thread=3, block=1)
    seen = [(debug.line, debug.scope("Shared memory").get("tile", {}).get("value"))]
    for _ in range(10):
        debug.move("next")
        seen.append((debug.line, debug.scope("Shared memory")["tile"]["value"]))
    for earlier in reversed(seen[:-1]):
        assert debug.move("stepBack")[1] == "thread (3,0,0) of block (1,0,0)"
        assert (debug.line, debug.scope("Shared memory").get("tile", {}).get("value")) == earlier
    assert debug.move("stepBack")[0] == "entry"


def test_conditions_choose_the_thread_and_the_round_in_both_directions(debug):
    debug.write(REDUCE)
    (placed,) = debug.break_at(ADD, condition="threadIdx.x == 5 && blockIdx.x > 1 && s < TILE / 2")
    assert debug.launch() == ("breakpoint", "thread (5,0,0) of block (2,0,0)", ADD)
    assert (debug.stop["hitBreakpointIds"], debug.value("s")) == ([placed["id"]], "16")
    debug.move("continue")
    assert debug.value("s") == "8"
    assert (debug.move("reverseContinue")[0], debug.value("s")) == ("breakpoint", "16")
    assert debug.move("reverseContinue")[0] == "entry"
    debug.break_at(LOOP, condition="s == 2")
    assert (debug.move("continue")[2], debug.value("s")) == (LOOP, "2")
    debug.break_at("if (t == 0)")
    debug.move("continue")
    assert debug.move("continue") == 0


def test_breakpoints_are_verified_or_say_why_not(debug):
    debug.write(REDUCE + "__global__ void other() { int a = 1; }\nint main() {\n  return 0;\n}\n")
    debug.launch(kernel="reduce", stopOnEntry=True)
    placed = debug.break_at("\n    for (", "__device__ float scaled", "#define", "int a", "return 0")
    assert [(each["verified"], each["line"]) for each in placed[:2]] == [(True, 16), (True, 5)]
    assert [each["message"] for each in placed[2:]] == [
        "This line is in no function.",
        "`other` is not the kernel that is being debugged.",
        "Only device code is debugged.",
    ]
    assert "no C++ expression" in debug.break_at(ADD, condition="t ==")[0]["message"]
    assert "write `==`" in debug.break_at(ADD, condition="t = 5")[0]["message"]
    debug.break_at(ADD, condition="tt == 5")
    assert debug.move("continue")[2] == ADD
    assert "There is no `tt` here." in debug.output


def test_a_breakpoint_in_a_header_and_a_logpoint(debug):
    debug.write(REDUCE.partition("// warplens")[0], "helpers.cuh")
    debug.break_at("return r * by")
    debug.write('#include "helpers.cuh"\n// warplens' + REDUCE.partition("// warplens")[2])
    debug.break_at(ADD, condition="i == 0 && s < 3", logMessage="s is {s}")
    assert debug.launch()[2] == "return r * by;"
    assert debug.move("continue") == 0
    assert "s is 2\ns is 1\n" in debug.output


def test_runs_from_barrier_to_barrier(debug):
    debug.write(REDUCE)
    debug.launch(stopOnEntry=True)
    assert debug.command("barrier")[2] == "__syncthreads();"
    assert debug.value("tile[63]") == "378.0"
    assert [debug.command("barrier") and debug.value("s") for _ in range(6)] == [
        "32",
        "16",
        "8",
        "4",
        "2",
        "1",
    ]
    assert debug.command("barrier")[2] == "}"


def test_any_thread_of_a_large_grid_can_be_chosen(debug):
    debug.write(REDUCE.replace("<<<4,", "<<<600,").replace("empty(4)", "empty(600)"))
    debug.break_at(ADD, condition="s == 32 && blockIdx.x == 0")
    debug.launch()
    assert len(debug.threads) == 32
    assert debug.command("thread 40") == ("goto", "thread (40,0,0) of block (0,0,0)", "if (t < s)")
    assert debug.frames[0]["name"] == "reduce (waiting after this line)"
    assert debug.move("next")[2] == "__syncthreads();"
    assert debug.command("thread 2 block 599") == (
        "goto",
        "thread (2,0,0) of block (599,0,0)",
        "__syncthreads();",
    )
    assert debug.value("i") == str(599 * 64 + 2)
    assert debug.command("block 1")[1] == "thread (2,0,0) of block (1,0,0)"
    with pytest.raises(Failed, match=r"no block \(600,0,0\): there are 600 x 1 x 1"):
        debug.evaluate("block 600")
    assert (
        debug.launch(block=[599], onlyBlock=True, stopOnEntry=True)[1] == "thread (0,0,0) of block (599,0,0)"
    )


def test_who_wrote_an_element_and_going_there(debug):
    debug.write(REDUCE)
    debug.break_at("if (t == 0)", condition="blockIdx.x == 2")
    debug.launch()
    said = "`tile[5]` was last written by thread (5,0,0) of block (2,0,0), on line 18: " + ADD
    assert debug.value("who tile[5]") == said
    assert "thread (40,0,0) of block (2,0,0), on line 13" in debug.value("who tile[40]")
    assert "on line 12" in debug.value("who i")
    assert debug.value("who sums[2]").startswith("No thread has written `sums[2]`.")
    debug.move("next")
    assert "thread (0,0,0) of block (3,0,0), on line 21" in debug.value("who sums[3]")
    assert debug.command("origin tile[5]") == ("goto", "thread (5,0,0) of block (2,0,0)", ADD)
    assert debug.value("s") == "8"


def test_threads_that_wait_for_each_other(debug):
    debug.write("""\
// warplens: run <<<2, 32>>>(lock = zeros(1), total = zeros(1))
__global__ void locked(int *lock, volatile int *total)
{
    if (threadIdx.x == 0) {
        while (atomicCAS(lock, 0, 1) != 0) {}
        __threadfence();
        *total += 1;
        __threadfence();
        atomicExch(lock, 0);
    }
}
""")
    debug.break_at("*total += 1")
    assert debug.launch()[1] == FIRST
    assert (debug.move("continue")[1], debug.value("*total")) == ("thread (0,0,0) of block (1,0,0)", "1")
    assert "block (0,0,0), on line 7" in debug.value("who *total")
    assert debug.move("reverseContinue")[1] == FIRST
    debug.move("continue")
    assert debug.move("continue") == 0


def test_output_comes_once_and_a_pause_stops_an_endless_loop(debug):
    debug.write("""\
// warplens: run <<<1, 2>>>(x = zeros(2))
__global__ void endless(int *x)
{
    printf("thread %d\\n", threadIdx.x);
    for (unsigned long k = 0; k != 1; k += 2) x[threadIdx.x] = k;
}
""")
    debug.launch(stopOnEntry=True)
    assert debug.lines("next", 1) + debug.lines("stepBack", 1) + debug.lines("next", 1)
    debug.request("continue", threadId=debug.thread)
    assert debug.move("pause")[0] == "pause"
    assert debug.output.count("thread 0\nthread 1\n") == 1
    debug.request("continue", threadId=debug.thread)
    debug.request("restart")
    assert debug.wait()[0] == "entry"
