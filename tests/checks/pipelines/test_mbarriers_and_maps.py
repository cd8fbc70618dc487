"""mbarriers, named barriers, bulk copies and tensor maps."""

import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched
from tests.support.rules import fixed

PROGRAM = """#include <cuda.h>
#include <cuda/barrier>
namespace cde = cuda::device::experimental;
namespace ptx = cuda::ptx;
__global__ void k({constant} const CUtensorMap map, float *out)
{{
    __shared__ alignas(128) float s[2][8][32];
    __shared__ uint64_t full[2];
    int t = threadIdx.x;
    if (t < 2) ptx::mbarrier_init(&full[t], {arrivals});
    {initialised}
    float sum = 0;
    for (int j = 0; j < 6; j++) {{
        if (t == 0) {{
            ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared,
                                           &full[j % 2], {bytes});
            int corner[] = {{{column}, 8 * j}};
            ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, s[j % 2], &map,
                                      corner, &full[j % 2]);
        }}
        if ({waiters}) while (!ptx::mbarrier_try_wait_parity(&full[j % 2], {parity})) {{}}
        {landed}
        sum += s[j % 2][t / 32][t % 32];
        {used}
    }}
    s[0][t / 32][t % 32] = sum;
    {published}
    if (t == 0) {{
        cde::cp_async_bulk_tensor_2d_shared_to_global(&map, 0, 0, s[0]);
        cde::cp_async_bulk_commit_group();
        cde::cp_async_bulk_wait_group_read<{pending}>();
    }}
    __syncthreads();
    s[0][t / 32][t % 32] = out[t] = 0;
}}

int main()
{{
    float *in, *out;
    cudaMalloc(&in, 64 * 44 * sizeof(float));
    cudaMalloc(&out, 256 * sizeof(float));
    cudaMemset(in, 0, 64 * 44 * sizeof(float));
    {encoder}
    CUtensorMap map{{}};
    cuuint64_t sizes[] = {{64, {rows}}}, strides[] = {{{stride}}};
    cuuint32_t box[] = {{{box}}}, steps[] = {{1, 1}};
    encode(&map, CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, in, sizes, strides, box, steps,
           CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_{swizzle}, CU_TENSOR_MAP_L2_PROMOTION_NONE,
           CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    k<<<1, 256>>>(map, out);
}}"""
FENCE, BARRIER = "cde::fence_proxy_async_shared_cta();", "__syncthreads();"
SOUND = {
    "constant": "__grid_constant__",
    "arrivals": 1,
    "initialised": BARRIER,
    "bytes": 1024,
    "column": 0,
    "waiters": "true",
    "parity": "j / 2 % 2",
    "landed": "",
    "used": BARRIER,
    "published": FENCE + BARRIER,
    "pending": 0,
    "encoder": "#define encode cuTensorMapEncodeTiled",
    "rows": 44,
    "stride": 256,
    "box": "32, 8",
    "swizzle": "NONE",
}
ENTRY_POINT = """void *entry; cudaDriverEntryPointQueryResult found;
    cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &entry, cudaEnableDefault, &found);
    if (found != cudaDriverEntryPointSuccess) return 1;
    auto encode = reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(entry);"""
QUIET = {
    "as it should be": {},
    "through the driver's entry point": {"encoder": ENTRY_POINT},
    "a box over the edge": {"column": 48},
    "a box before the start": {"column": -16},
    "a swizzle": {"swizzle": "128B"},
    "rows that overlap": {"stride": 16},
    "one thread waits before a barrier": {"waiters": "t == 0", "landed": BARRIER},
    "one lane waits for its warp": {"waiters": "t % 32 == 0", "landed": "__syncwarp();"},
    "the fence after the barrier": {"published": f"{BARRIER} if (t == 0) {FENCE}"},
    "bytes from sizeof": {"bytes": "sizeof(s[0])"},
    "a parity that is kept in bits": {"parity": "0b1100 >> j % 4 & 1"},
    "a fence in PTX": {"published": f'asm volatile("fence.proxy.async;"); {BARRIER}'},
}
FAULTS = {
    "a stage that is still in use": ({"used": "if (j == 5) __syncthreads();"}, "data-race", "`s["),
    "too high a count": ({"arrivals": 256}, "barrier-count", "1 of its 256 arrivals"),
    "too few bytes": ({"bytes": 512}, "barrier-count", "copies bring 1024 bytes, but line 15 announces 512"),
    "too many bytes": ({"bytes": 2048}, "barrier-count", "2048 bytes were announced and 1024 copied"),
    "no barrier after init": ({"initialised": ""}, "data-race", "`full["),
    "a parity that stays": ({"parity": 0}, "unfinished-copy", "phase 1 of `full[0]`"),
    "one thread waits alone": ({"waiters": "t == 0"}, "unfinished-copy", "but this one has not"),
    "no fence": ({"published": BARRIER}, "proxy-fence", "plain store"),
    "one thread's fence": ({"published": f"if (t == 0) {FENCE} {BARRIER}"}, "proxy-fence", "plain store"),
    "a store that is not awaited": ({"pending": 1}, "unfinished-copy", "may still be reading it"),
    "a copy of the map": ({"constant": ""}, "tensor-map", "thread's own memory"),
    "a stride in elements": ({"stride": 64, "encoder": ENTRY_POINT}, "tensor-map", "it should be 256"),
    "an odd stride": ({"stride": 260, "rows": 8}, "tensor-map", "multiple of 16"),
    "a box past its swizzle": ({"swizzle": "64B"}, "tensor-map", "spans only 64"),
    "too long a box": ({"box": "32, 512"}, "tensor-map", "must be 1 to 256"),
    "more rows than there are": ({"rows": 48}, "tensor-map", "only 11264 are there"),
}


def program(changes):
    return PROGRAM.format(**SOUND | changes)


@pytest.mark.parametrize("name", QUIET)
def test_quiet(name):
    assert_no_bugs(program(QUIET[name]))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_once(name):
    changes, rule, words = FAULTS[name]
    assert_only(rule, words, program(changes))


@pytest.mark.parametrize("name", ["no fence", "a copy of the map"])
def test_a_fix_ends_every_alarm(name):
    changes, rule, _ = FAULTS[name]
    assert_no_bugs(fixed(program(changes), rule))


def test_a_map_that_is_not_known_is_a_gap_and_still_has_to_be_awaited():
    kernel = (
        program({}).partition("int main")[0] + "void run(CUtensorMap m, float *x) { k<<<1, 256>>>(m, x); }"
    )
    assert_no_bugs(kernel, "partial")


def halves(meeting, partner):
    return launched(f"""__shared__ float s[256]; s[t] = in[t];
        asm volatile("bar.sync %0, %1;" :: {meeting});
        out[t] = s[t ^ {partner}];""")


def test_a_named_barrier_orders_just_its_own_threads():
    each_half = '"r"(1 + t / 128), "n"(128)'
    assert_no_bugs(halves(each_half, 127))
    assert_no_bugs(halves('"r"(1), "r"(blockDim.x)', 255))
    assert_only("data-race", "`s[", halves(each_half, 255))


@pytest.mark.parametrize(
    ("meeting", "words"),
    [
        ('"n"(1), "n"(100)', "multiple of 32"),
        ('"n"(1), "n"(512)', "above the 256"),
        ('"n"(16), "n"(128)', "last"),
    ],
)
def test_a_named_barrier_has_limits(meeting, words):
    assert_only("barrier-count", words, halves(meeting, 0))
