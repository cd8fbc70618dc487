"""`cp.async` and what is built on it."""

import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched
from tests.support.rules import expect, fixed

HELPERS = """#include <cuda_pipeline.h>
#include <cuda/pipeline>
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
namespace cg = cooperative_groups;
__device__ void copy(void *to, const void *from, int size = 4) {
    unsigned slot = __cvta_generic_to_shared(to);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" :: "r"(slot), "l"(from), "r"(size));
}
__device__ void commit() { asm volatile("cp.async.commit_group;"); }
template <int N> __device__ void wait() { asm volatile("cp.async.wait_group %0;" :: "n"(N)); }"""


def kernel(body):
    return launched(
        f"__shared__ float s[3][256]; float sum = 0;\n{body}\nout[t] = sum;", before=HELPERS, n=1 << 14
    )


def stages(waits="wait<1>(); __syncthreads();", ends="commit();", read="j % 3", rounds=40):
    inside = "" if ends else "commit();"
    return f"""for (int j = 0; j < 2; j++) {{ copy(&s[j][t], in + 256 * j + t); commit(); }}
        for (int j = 0; j < {rounds}; j++) {{
            {waits}
            if (j + 2 < {rounds}) {{ copy(&s[(j + 2) % 3][t], in + 256 * (j + 2) + t); {inside} }}
            {ends}
            sum += s[{read}][255 - t];
        }}"""


def toggled(advance, read="stage"):
    return f"""int stage = 0; copy(&s[0][t], in + t); commit();
        for (int j = 1; j < 50; j++) {{
            wait<0>(); __syncthreads();
            sum += s[stage][255 - t];
            {advance}
            copy(&s[stage][t], in + 256 * j + t); commit();
        }}
        sum += s[{read}][0];"""


ONE = "copy(&s[0][t], in + t);"
THREAD_PIPELINE = """auto pipe = cuda::make_pipeline();
    for (int j = 0; j < 2; j++) {
        pipe.producer_acquire(); cuda::memcpy_async(&s[j][t], in + t, sizeof(float), pipe);
        pipe.producer_commit();
    }
    pipe.consumer_wait();"""
GROUP_COPY = "auto block = cg::this_thread_block(); cg::memcpy_async(block, s[0], in, sizeof(s[0]));"
QUIET = {
    "three stages": stages(),
    "a stage that flips": toggled("stage ^= 1;", "1 - stage"),
    "a stage that counts round": toggled("if (++stage == 2) stage = 0;", "1 - stage"),
    "fewer rounds than stages": stages(rounds=2),
    "a wait for all in each round": stages("wait<0>(); __syncthreads();", ends=""),
    "a thread's own element": f"{ONE} commit(); wait<0>(); sum = s[0][t];",
    "its warp's elements": f"{ONE} commit(); wait<0>(); __syncwarp(); sum = s[0][t ^ 1];",
    "wait_all, which commits": f'{ONE} asm volatile("cp.async.wait_all;"); sum = s[0][t];',
    "another stage": f"s[1][t] = 1; {ONE} commit(); sum = s[1][t]; wait<0>();",
    "half of the threads copy": "if (t < 128) { "
    + ONE
    + " commit(); wait<0>(); } __syncthreads(); sum = s[0][t / 2];",
    "a source that is not read": "copy(&s[0][t], in + (t < 9 ? t : 1 << 20), 4 * (t < 9));"
    "commit(); wait<0>(); sum = s[0][t];",
    "the same bytes twice": f"{ONE} {ONE} commit(); wait<0>(); sum = s[0][t];",
    "the oldest stage of a pipeline": f"{THREAD_PIPELINE} sum = s[0][t];",
    "a group's copy": f"{GROUP_COPY} cg::wait(block); sum = s[0][255 - t];",
}
FAULTS = {
    "no wait": (stages("__syncthreads();"), "unfinished-copy", "nothing has waited for it"),
    "too many pending": (stages("wait<2>(); __syncthreads();"), "unfinished-copy", "leaves 2 groups pending"),
    "no empty commit at the end": (stages(ends=""), "unfinished-copy", "the copy is in the newest"),
    "the wrong stage": (stages(read="j % 2"), "unfinished-copy", "may still be writing"),
    "the last stage after a flip": (toggled("stage = (stage + 1) % 2;"), "unfinished-copy", "`s[1][0]`"),
    "no commit": (f"{ONE} wait<0>(); sum = s[0][t];", "unfinished-copy", "in no committed group"),
    "a store under a copy": (
        f"{ONE} commit(); s[0][t] = 1; wait<0>();",
        "unfinished-copy",
        "writes `s[0][0]`",
    ),
    "no barrier after the wait": (
        stages("__syncthreads(); wait<1>();"),
        "data-race",
        "only for its own copies",
    ),
    "a pipeline's later stage": (f"{THREAD_PIPELINE} sum = s[1][t];", "unfinished-copy", "only the oldest"),
    "a group that does not wait": (
        f"{GROUP_COPY} block.sync(); sum = s[0][t];",
        "unfinished-copy",
        "nothing has",
    ),
    "swapped addresses": ("copy(out + t, &s[0][t]);", "asm-operand", "needs one in shared memory"),
    "a size that does not exist": (
        "__pipeline_memcpy_async(s[0] + t, in, 2);",
        "asm-operand",
        "only 4, 8 or 16",
    ),
    "a source past the end": ("copy(&s[0][t], in + n - 255 + t);", "out-of-bounds", "Thread (255,0,0)"),
}


@pytest.mark.parametrize("name", QUIET)
def test_quiet(name):
    assert_no_bugs(kernel(QUIET[name]))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_once(name):
    body, rule, words = FAULTS[name]
    assert_only(rule, words, kernel(body))


def test_a_stage_that_hangs_on_the_counter_is_not_taken_for_a_cycle():
    assert_no_bugs(kernel(toggled("stage ^= 1; if (j == 20) stage = 2 - stage;", "2")), "partial")


def test_the_fix_lowers_the_count_at_the_call_of_a_wrapper():
    assert "wait<1>(); __syncthreads();" in fixed(kernel(FAULTS["too many pending"][0]), "unfinished-copy")


def test_a_finding_stands_at_the_call_of_a_wrapper():
    expect("""
        __device__ void copy(unsigned to, const void *from) {
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(to), "l"(from));
        }
        __global__ void k(const float4 *in) {
            __shared__ float s[32][5];
            copy(__cvta_generic_to_shared(s[threadIdx.x]), in + threadIdx.x);
        //  ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ misaligned-access
        }
        void run(const float4 *in) { k<<<1, 32>>>(in); }
        """)
