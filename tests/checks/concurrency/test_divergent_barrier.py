import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched
from tests.support.rules import expect

MEET = "__device__ void meet(int limit) { if (threadIdx.x >= limit) return; __syncthreads(); }"


def test_the_two_sides_of_a_branch_have_different_barriers():
    expect("""
        __global__ void k(float *out)
        {
            if (threadIdx.x < 64) {
                __syncthreads();
                //^^^^^^^^^^^^^ divergent-barrier: (64,0,0) waits at the one on line 6
            } else {
                __syncthreads();
            }
            out[threadIdx.x] = 1;
        }
        void run(float *out) { k<<<1, 128>>>(out); }
    """)


@pytest.mark.parametrize(
    "body",
    [
        "if (t < 100) __syncthreads(); out[t] = 1;",
        "for (int j = t; j < 300; j += 256) __syncthreads(); out[t] = 1;",
        "for (int j = 0; j < 4; j++) { if (t == j) continue; __syncthreads(); } out[t] = 1;",
        "for (int j = 0; j < 4; j++) { if (t == j) break; __syncthreads(); } __syncthreads(); out[t] = 1;",
        "meet(100); out[t] = 1;",
        "switch (t / 128) { case 0: __syncthreads(); } out[t] = 1;",
        "if (t < 100) cooperative_groups::this_thread_block().sync(); out[t] = 1;",
    ],
)
def test_live_threads_skip_a_barrier(body):
    assert_only("divergent-barrier", "waits at this barrier", launched(body, before=MEET))


def test_only_the_last_block_is_split_by_a_guard():
    body = "if (i < n) { out[i] = 1; __syncthreads(); } __syncthreads();"
    assert_only("divergent-barrier", "block (39,0,0)", launched(body, "40, 256", n=10000))
    assert_no_bugs(launched(body, "40, 256", n=10240))


@pytest.mark.parametrize(
    "body",
    [
        "if (t >= 100) return; __syncthreads(); out[i] = 1;",
        "if (blockIdx.x == 1) __syncthreads(); out[i] = 1;",
        "if (in[0] > 0) __syncthreads(); out[i] = 1;",
        "if (in[i] > 0) __syncthreads(); out[i] = 1;",
        "for (int j = 0; j < blockIdx.x; j++) __syncthreads(); out[i] = 1;",
        "for (int j = t; j < 1024; j += blockDim.x) __syncthreads(); out[i] = 1;",
        "if (t < 100) out[i] = 1; __syncthreads();",
        "meet(128); out[i] = 1;",
        "while (__syncthreads_or(out[i] < in[i])) out[i] += 1;",
        "if (t < 32) __syncwarp(); out[i] = 1;",
    ],
)
def test_uniform_unknown_and_exited_threads_are_quiet(body):
    assert_no_bugs(launched(body, "2, 128", MEET), "partial" if "in[i]" in body else "complete")
