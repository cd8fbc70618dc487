import pytest

from tests.support.dap import Failed

SHAPES = """\
#include <cooperative_groups.h>
struct Body { float3 at; int id; __device__ float height() const { return at.z; } };
__constant__ float gain[2] = {0.5f, 4};
__device__ int counter;
__device__ int bump(int &k) { return ++k; }
template <typename T, int N> __device__ T pick(T (&a)[N], int at) { return a[at]; }
// warplens: run <<<2, 40>>>(x = iota(5000), bodies = ones(3), out = empty(80), n = 70)
__global__ void shapes(const float *x, Body *bodies, float *out, int n)
{
    extern __shared__ int spare[];
    __shared__ int grid[2][40];
    auto block = cooperative_groups::this_thread_block();
    int i = blockIdx.x * 40 + threadIdx.x, later, warp = 7;
    const float tenth = 0.1f * i;
    bool odd = i & 1;
    unsigned long all = -1;
    float own[3] = {1, 2, x[i]};
    const float *row = x + i;
    Body body = bodies[1];
    grid[0][threadIdx.x] = i;
    auto plus = [&](int k) {
        return k + i;
    };
    if (odd) {
        int inner = plus(100);
        out[i] = pick(own, 2) + inner + gain[1];
    }
}
"""


@pytest.fixture
def paused(debug):
    debug.write(SHAPES)
    debug.break_at("out[i] =", condition="i == 43")
    debug.launch()
    return debug


def test_locals_have_types_and_lanes(paused):
    found = paused.scope("Locals")
    assert {
        name: (each["type"], each["value"]) for name, each in found.items() if name not in ("block", "plus")
    } == {
        "x": ("const float *", "&x[0] of 5000 elements"),
        "bodies": ("Body *", "&bodies[0] of 3 elements"),
        "out": ("float *", "&out[0] of 80 elements"),
        "n": ("int", "70"),
        "spare": ("int[]", "{}"),
        "grid": (
            "int[2][40]",
            "{{40, 41, 42, 43, ...}, {<unwritten>, <unwritten>, <unwritten>, <unwritten>, ...}}",
        ),
        "i": ("int", "43"),
        "later": ("int", "<unset>"),
        "warp": ("int", "7"),
        "tenth": ("const float", "4.3"),
        "odd": ("bool", "true"),
        "all": ("unsigned long", "18446744073709551615"),
        "own": ("float[3]", "{1.0, 2.0, 43.0}"),
        "row": ("const float *", "&x[43] of 5000 elements"),
        "body": ("Body", "{at = {x = 1.0, y = 1.0, z = 1.0}, id = 1}"),
        "inner": ("int", "143"),
    }
    assert paused.values(found["i"]) == [str(i) for i in range(40, 72)]
    assert paused.values(paused.children(found["own"])["[2]"])[:2] == ["40.0", "41.0"]
    warp = paused.scope("Warp")
    assert (warp["inner"]["value"][:14], warp["n"]["value"]) == ("-, 141, -, 143", "70 in all lanes")
    assert paused.value("lanes i % 2")[:7] == "0, 1, 0"
    assert paused.scope("Thread")["blockIdx"]["value"] == "(1,0,0)"
    paused.command("thread 33")
    assert len(paused.values(paused.scope("Locals")["i"])) == 8


def test_memory_is_paged(paused):
    buffers = paused.scope("Buffers")
    assert (buffers["x"]["indexedVariables"], buffers["x"]["type"]) == (5000, "float[5000]")
    assert paused.values(buffers["x"], filter="indexed", start=4998, count=100) == ["4998.0", "4999.0"]
    assert paused.values(buffers["x"], filter="named") == []
    ranges = paused.children(buffers["x"])
    assert [*ranges][-1] == "[4096..4999]"
    assert paused.children(ranges["[4096..4999]"], count=1)["[4096]"]["evaluateName"] == "x[4096]"
    assert paused.values(buffers["out"], start=43, count=1) == ["<unwritten>"]
    rows = paused.children(paused.scope("Shared memory")["grid"])
    assert paused.children(rows["[0]"])["[39]"]["evaluateName"] == "grid[0][39]"
    paused.move("next")
    assert paused.value("out[43]") == "190.0"
    with pytest.raises(Failed, match="earlier stop"):
        paused.values(buffers["x"])


def test_watches_read_and_change_nothing(paused):
    for expression, value in {
        "row[2] * gain[0]": "22.5",
        "i < n && warp > 3": "true",
        "(float)(i) / 2": "21.5",
        "sqrtf(x[49])": "7.0",
        "body.height() + pick(own, 1)": "3.0",
        "plus(1)": "44",
        "block.thread_rank()": "3",
        "sizeof(Body) + warpSize": "48",
        "counter": "0",
        "x[5000]": "<out of bounds>",
        "own[3]": "<out of bounds>",
        "later + 1": "<unset>",
        "&grid[1][0] - &grid[0][0]": "40",
    }.items():
        assert paused.value(expression, context="watch") == value, expression
    for expression, reason in {
        "i++": "would change",
        "1 + (out[0] = 1)": "would change `out`",
        "bump(i)": "would change `i`",
        "atomicAdd(&counter, 1)": "only reads",
        'printf("x")': "only reads",
        "__syncthreads()": "only reads",
        "nothing": "no `nothing` here",
        "i +": "no C\\+\\+ expression",
        "i; int b": "no C\\+\\+ expression",
        "i) + (2": "no C\\+\\+ expression",
        "": "Give an expression",
        "barrier": "no `barrier` here",
    }.items():
        with pytest.raises(Failed, match=reason):
            paused.value(expression, context="watch")
    assert [paused.value(each) for each in ("i", "counter", "out[0]")] == ["43", "0", "<unwritten>"]
    assert paused.move("continue") == 0


def test_lambdas_and_templates_are_stepped_into(debug):
    debug.write(SHAPES)
    debug.break_at("return k + i", "return a[at]")
    debug.launch()
    assert (debug.frames[0]["name"], debug.value("k + i")) == ("a lambda", "101")
    debug.move("continue")
    assert (debug.frames[0]["name"], debug.value("a[N - 1]")) == ("pick<float, 3>", "1.0")
