"""What orders two accesses, for the rules and for the CPU run alike."""

import numpy as np
import pytest

from tests.support.bugs import alarms, assert_no_bugs, assert_only, launched
from tests.support.rules import analyse, report
from warplens_rules.analysis.simulation import simulate

SIGNALS = "__device__ int flag, other; __device__ volatile int ready; __device__ unsigned done;"


def stop_of(body, blocks, threads):
    """How the CPU run ends, and the floats that it leaves."""
    analysis = analyse(launched(body, before=SIGNALS))
    given, out = np.ones(max(blocks * threads, 256), np.float32), np.zeros(max(blocks, 256), np.float32)
    arguments = [given.view(np.uint8), out.view(np.uint8), out.size]
    stop = simulate(
        analysis, analysis.kernels[0], [], (blocks, 1, 1), (threads, 1, 1), 0, arguments, seconds=60
    ).stop
    return stop and stop.kind, out


@pytest.mark.parametrize(
    "between",
    [
        "atomicExch(&flag, 1);",
        "if (t == 0) atomicCAS(&flag, 0, 1);",
        "__threadfence(); atomicAdd(&flag, 1);",
        "__threadfence(); atomicExch(&flag, 1); __threadfence(); atomicExch(&flag, 2);",
        "if (atomicCAS(&flag, 0, 1) == 0) other = 1;",
        "int old = 0, seen; do { seen = old; old = atomicCAS(&flag, seen, seen + 1); } while (old != seen);",
        "while (ready < 0);",
    ],
)
def test_an_unrelated_signal_hides_no_race(between):
    body = f"__shared__ float s[256]; s[t] = in[t]; {between} out[t] = s[255 - t];"
    assert_only("data-race", "`s[", launched(body, before=SIGNALS))
    assert stop_of(body, 1, 256)[0] == "race"


ADD = "__threadfence(); out[0] += in[i]; __threadfence();"
LOCKS = {
    "a spin": f"while (atomicCAS(&flag, 0, 1)); {ADD} atomicExch(&flag, 0);",
    "a break": f"for (;;) if (!atomicExch(&flag, 1)) break; {ADD} atomicExch(&flag, 0);",
    "a retry": f"bool got; do {{ got = !atomicCAS(&flag, 0, 1); if (got) {{ {ADD} atomicExch(&flag, 0); }} }}"
    "while (!got);",
    "a goto": f"again: if (atomicCAS(&flag, 0, 1)) goto again; {ADD} atomicExch(&flag, 0);",
    "tickets": f"int mine = atomicAdd(&flag, 1); while (ready != mine); {ADD} ready = mine + 1;",
    "a plain store": f"while (atomicCAS(&flag, 0, 1)); {ADD} flag = 0;",
    "a cast": f"while (*(volatile int *)&flag != blockIdx.x); {ADD} atomicAdd(&flag, 1);",
    "one of many": f"int *l = &flag + (int)in[0]; while (atomicCAS(l, 0, 1)); {ADD} atomicExch(l, 0);",
    "a maximum": "while (atomicCAS(&flag, 0, 1)); if (in[i] > *out) *out = in[i]; __threadfence();"
    "atomicExch(&flag, 0);",
    "PTX": 'int v; do asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(v) : "l"(&flag));'
    "while (v != blockIdx.x);"
    'out[0] += in[i]; asm volatile("st.release.gpu.b32 [%0], %1;" :: "l"(&flag), "r"(v + 1));',
}


@pytest.mark.parametrize("name", LOCKS)
def test_a_lock_of_any_shape_is_a_gap_and_no_alarm(name):
    assert_no_bugs(launched(f"if (t == 0) {{ {LOCKS[name]} }}", "4, 64", SIGNALS), "partial")


@pytest.mark.parametrize(
    "body",
    [
        "while (atomicCAS(&flag, 0, 1)); atomicExch(&flag, 0); out[0] += in[i];",
        "out[0] += in[i]; while (atomicCAS(&flag, 0, 1)); atomicExch(&flag, 0);",
        f"while (atomicCAS(&flag, 0, 1)); {ADD} atomicExch(&other, 0);",
    ],
)
def test_a_lock_guards_only_what_lies_inside(body):
    found = alarms(report(launched(f"if (t == 0) {{ {body} }}", "4, 64", SIGNALS)))
    assert [each.rule for each in found] == ["data-race"]


def test_a_wait_may_stand_before_its_signal():
    body = """__shared__ float v;
        if (t == 0) { while (!ready); __threadfence_block(); out[0] = v; }
        if (t == 32) { v = in[0]; __threadfence_block(); ready = 1; }"""
    assert_no_bugs(launched(body, "1, 64", SIGNALS), "partial")


def test_blocks_may_meet_through_a_leader():
    body = """out[i] = in[i]; __syncthreads();
        if (t == 0) {
            __threadfence();
            if (atomicAdd(&flag, 1) == gridDim.x - 1) ready = 1;
            while (!ready);
        }
        __syncthreads();
        if (i == 0) other = out[255];"""
    assert_no_bugs(launched(body, "4, 64", SIGNALS), "partial")


LAST_BLOCK = """
    __shared__ bool last;
    if (t == 0) { out[blockIdx.x] = in[i]; %s last = atomicInc(&done, gridDim.x) == gridDim.x - 1; }
    __syncthreads();
    if (last && t == 1) { for (int b = 1; b < gridDim.x; b++) out[0] += out[b]; done = 0; }"""


@pytest.mark.parametrize(("blocks", "threads"), [(8, 64), (40, 1024)])
def test_the_cpu_run_pairs_a_release_with_its_acquire(blocks, threads):
    stop, out = stop_of(LAST_BLOCK % "__threadfence();", blocks, threads)
    assert (stop, out[0]) == (None, blocks)
    assert stop_of(LAST_BLOCK % "", blocks, threads)[0] == "race"


def test_the_cpu_run_wants_a_fence_that_reaches_the_reader():
    assert stop_of(LAST_BLOCK % "__threadfence_block();", 8, 64)[0] == "race"


def test_the_cpu_run_passes_a_lock_that_lanes_take_in_turn():
    stop, out = stop_of(LOCKS["a retry"], 2, 64)
    assert (stop, out[0]) == (None, 128)
    assert stop_of(LOCKS["a retry"] + "out[0]++;", 2, 32)[0] == "race"


def test_the_cpu_run_passes_a_flag():
    body = """if (blockIdx.x == 0) { out[0] = 5; __threadfence(); ready = 1; }
        else { while (!ready); __threadfence(); out[1] = out[0]; }"""
    stop, out = stop_of(body, 2, 1)
    assert (stop, out[1]) == (None, 5)


def test_an_unrelated_signal_hides_no_race_between_batches():
    body = "__threadfence(); atomicExch(&flag, 1); if (t == 0 && blockIdx.x % 32 == 0) out[0] = blockIdx.x;"
    assert stop_of(body, 40, 1024)[0] == "race"
