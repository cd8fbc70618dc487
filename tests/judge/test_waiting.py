"""Threads that wait for each other in the CPU run: in warps, across blocks and in clusters."""

import numpy as np
import pytest

from tests.support.bugs import alarms
from tests.support.rules import analyse, report
from warplens_rules.analysis.simulation import simulate

TAKE, GIVE = "while (atomicCAS(&flag, 0, 1)) {} __threadfence();", "__threadfence(); atomicExch(&flag, 0);"


def kernel(body, attribute=""):
    return f"""namespace cg = cooperative_groups;
    __device__ int flag; __device__ volatile int turn;
    __global__ void {attribute} k(int *out) {{ int t = threadIdx.x, b = blockIdx.x; {body} }}"""


def run(body, blocks, threads, attribute=""):
    analysis, out = analyse(kernel(body, attribute), arch="sm_90"), np.zeros(256, np.int32)
    shape = ((blocks, 1, 1), (threads, 1, 1), 0)
    stop = simulate(analysis, analysis.kernels[0], [], *shape, [out.view(np.uint8)], seconds=30).stop
    return stop, out


@pytest.mark.parametrize(
    ("body", "blocks", "threads", "first"),
    [
        (f"out[1 + b * 40 + t] += 1; {TAKE} out[0] += out[1 + b * 40 + t]; {GIVE}", 2, 40, [80, 1]),
        (f"if (t == 0) for (int r = 0; r < 3; r++) {{ {TAKE} out[0]++; {GIVE} }}", 20, 1024, [60]),
        (
            "if (t == 0) { while (turn != 5 - b) {} __threadfence(); out[turn] = b;"
            "__threadfence(); turn = 6 - b; }",
            6,
            64,
            [5, 4, 3, 2, 1, 0],
        ),
        (
            "if (t == 0 && b == 0) { while (!turn) {} out[0] = 7; } if (t == 0 && b == 19) turn = 1;",
            20,
            1024,
            [7],
        ),
        (
            "if (t < 2) { for (int pause = 1; !turn; pause++) __nanosleep(pause); out[t] = 3;"
            "} if (t == 9) turn = 1;",
            1,
            32,
            [3, 3],
        ),
        (
            f"{TAKE} int mine = ++out[40];"
            f"{GIVE} out[t] = __reduce_add_sync(~0u, mine) + __shfl_xor_sync(~0u, t, 1);",
            1,
            32,
            [529, 528],
        ),
        (
            f"if (t % 32 == 0) {{ {TAKE} out[1]++; {GIVE} }} int n = __syncthreads_count(t < 70);"
            "if (!t) out[0] = n + out[1];",
            1,
            96,
            [73, 3],
        ),
        (
            "__shared__ int s[32]; if (t < 16) { s[t] = t; __syncwarp(); out[t] = s[t + 16];"
            "} else { s[t] = t; __syncwarp(); out[t] = s[t - 16]; }",
            1,
            32,
            [16, 17],
        ),
        (
            "if (t % 2) out[t] = __shfl_xor_sync(~0u, t + 10, 1);"
            "else out[t] = __shfl_xor_sync(~0u, t + 20, 1);",
            1,
            32,
            [11, 20],
        ),
        (
            "if (t == 0) out[b + 1] = b; cg::this_grid().sync(); if (b + t == 0) out[0] = out[20];",
            20,
            1024,
            [19],
        ),
        (
            "__shared__ int s[32]; s[t] = t; __syncwarp();"
            "int v = __reduce_add_sync(~0u, s[31 - t]); s[t] = v; out[t] = s[t];",
            1,
            32,
            [496],
        ),
    ],
)
def test_threads_wait_and_go_on(body, blocks, threads, first):
    stop, out = run(body, blocks, threads)
    assert (stop, out[: len(first)].tolist()) == (None, first)


@pytest.mark.parametrize(
    ("body", "blocks", "threads", "kind", "words"),
    [
        (f"{TAKE} __syncthreads(); {GIVE}", 1, 4, "deadlock", "Thread (1,0,0) and 2 others wait for ever"),
        (
            "if (t == 0) while (turn != 1) {} __syncthreads(); turn = 1;",
            1,
            64,
            "deadlock",
            "`turn` to change from 0",
        ),
        (
            "if (b == 1) while (turn != 2) {} else turn = 1;",
            2,
            1,
            "deadlock",
            "stored that on line 3, and has ended",
        ),
        ("if (t == 0) while (!out[0]) {} if (t == 32) out[0] = 1;", 1, 64, "race", "`out[0]`"),
        ("__shared__ int s[32]; s[t] = t; __any_sync(~0u, t); out[t] = s[t ^ 1];", 1, 32, "race", "`s["),
        (
            "__shared__ int s[32]; s[t] = t; __syncwarp(0xffffu << (t & 16)); out[t] = s[t ^ 16];",
            1,
            32,
            "race",
            "`s[",
        ),
        (
            "__shared__ int s[64]; s[t] = t; if (b == 0) __syncthreads(); out[b * 64 + t] = s[63 - t];",
            2,
            64,
            "race",
            "`s[",
        ),
        ("out[t] = __shfl_sync(t < 16 ? ~0u : ~0u << 16, t, 16);", 1, 32, "barrier", "gives 0xffff0000"),
        ("if (t == 0 && b % 19 == 0) atomicAdd_block(out, 1);", 20, 1024, "race", "only within its block"),
        (
            "if (t == 0 && b == 0) { out[0] = 1; __threadfence(); flag = 1;"
            "} if (t == 0 && b == 19) { while (turn) {} out[0] = 2; }",
            20,
            1024,
            "race",
            "`out[0]`",
        ),
    ],
)
def test_what_goes_wrong_is_named(body, blocks, threads, kind, words):
    stop, _ = run(body, blocks, threads)
    assert stop.kind == kind and words in stop.message, stop.message


PAIRS = "__cluster_dims__(2, 1, 1)"
TRADE = """__shared__ int s[32]; auto cluster = cg::this_cluster();
    int *theirs = cluster.map_shared_rank(s, %s);
    %s theirs[t] = b * 100 + t; %s out[b * 32 + t] = s[31 - t];"""
SYNC, OTHER = "cluster.sync();", "cluster.block_rank() ^ 1"
SPLIT = 'asm volatile("barrier.cluster.arrive;"); asm volatile("barrier.cluster.wait;");'


@pytest.mark.parametrize(
    ("parts", "kind", "rule"),
    [
        ((OTHER, SYNC, SYNC), None, None),
        ((OTHER, "cluster.barrier_arrive(); cluster.barrier_wait();", SPLIT), None, None),
        ((OTHER, SYNC, "__syncthreads();"), "access", "data-race"),
        ((OTHER, "", SYNC), "access", "cluster-access"),
        (("b ^ 1", SYNC, SYNC), "access", "cluster-access"),
    ],
)
def test_blocks_of_a_cluster_share_their_memory(parts, kind, rule):
    stop, out = run(TRADE % parts, 4, 32, PAIRS)
    assert (stop and stop.kind) == kind
    assert stop or out[:128:32].tolist() == [131, 31, 331, 231]
    found = report(
        kernel(TRADE % parts, PAIRS) + "void go(int *out) { k<<<4, 32>>>(out); }", arch="sm_90", solves=True
    )
    assert [each.rule for each in alarms(found)] == [rule] * bool(rule)
    assert rule or found.kernels[0].analysis == "complete"


def test_a_grid_is_a_whole_number_of_clusters():
    assert run("out[b] = 1;", 3, 1, PAIRS)[0].kind == "launch"
    found = report(kernel("out[b] = 1;", PAIRS) + "void go(int *out) { k<<<3, 1>>>(out); }", "launch-config")
    assert "no whole number of clusters of 2" in found.findings[0].message


def test_a_cluster_that_the_kernel_does_not_declare_is_a_gap():
    found = report(kernel(TRADE % (OTHER, SYNC, SYNC)), solves=True)
    assert alarms(found) == [] and "size of the launch's clusters" in found.kernels[0].reason
