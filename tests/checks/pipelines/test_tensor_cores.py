import pytest

from tests.support.bugs import alarms, assert_no_bugs, assert_only, launched
from tests.support.rules import expect, fixed, report

WMMA = """__shared__ half s[32][40]; int warp = t / 32;
    for (int j = t; j < 1024; j += 64) s[j / 32][j % 32] = in[j];
    {filled}
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
    {start}
    if ({who}) {{
        wmma::load_matrix_sync(a, {left}, {stride});
        wmma::load_matrix_sync(b, s[0], 40);
        wmma::mma_sync(c, a, b, c);
        wmma::store_matrix_sync(out + {place}, c, {pitch}, wmma::mem_row_major);
    }}"""
SOUND = {
    "filled": "__syncthreads();",
    "start": "wmma::fill_fragment(c, 0);",
    "who": "true",
    "left": "&s[16 * warp][16]",
    "stride": 40,
    "place": "512 * warp + 16",
    "pitch": 32,
}
QUIET = {
    "as it should be": {},
    "one warp": {"who": "warp == 1"},
    "a loaded accumulator": {"start": "wmma::load_matrix_sync(c, in, 16, wmma::mem_col_major);"},
    "a bias from one row": {"start": "wmma::load_matrix_sync(c, in, 0, wmma::mem_row_major);"},
    "an accumulator set by element": {"start": "for (int j = 0; j < c.num_elements; j++) c.x[j] = 0;"},
    "every other row": {"left": "&s[warp][0]", "stride": 80},
    "the array as mere storage": {"left": "(half *)s", "stride": 16},
    "a condition on data": {"who": "in[0] > 0"},
    "tiles side by side": {"place": "16 * warp"},
}
FAULTS = {
    "no fill": ({"start": ""}, "tensor-core", "adds to `c`"),
    "half a warp": ({"who": "t < 48"}, "tensor-core", "only 16 of the 32"),
    "a pointer for each lane": ({"left": "&s[t % 2 * 16][0]"}, "tensor-core", "another pointer"),
    "rows without their padding": ({"stride": 32}, "tensor-core", "40 elements apart"),
    "an odd start": ({"left": "&s[0][4]"}, "tensor-core", "no multiple of 16 bytes"),
    "an odd pitch": ({"pitch": 18}, "tensor-core", "no multiple of 4"),
    "no barrier": ({"filled": ""}, "data-race", "`s["),
    "tiles that overlap": ({"place": "8 * warp"}, "data-race", "`out["),
    "a tile past the end": ({"place": "512 * warp + 32"}, "out-of-bounds", "`out`"),
}


def wmma(changes):
    return launched(
        WMMA.format(**SOUND | changes), "1, 64", "#include <mma.h>\nusing namespace nvcuda;", 1024
    )


@pytest.mark.parametrize("name", QUIET)
def test_quiet(name):
    assert_no_bugs(wmma(QUIET[name]))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_once(name):
    changes, rule, words = FAULTS[name]
    assert_only(rule, words, wmma(changes))


@pytest.mark.parametrize("name", ["no fill", "rows without their padding"])
def test_a_fix_ends_every_alarm(name):
    assert_no_bugs(fixed(wmma(FAULTS[name][0]), "tensor-core"))


def wgmma(shape="1, 128", sums="= {}", adds=1, fences=("proxy.async", "wgmma.fence"), pending=0, start=0):
    proxy = 'asm volatile("fence.proxy.async;");' * ("proxy.async" in fences)
    fence = "wgmma.fence.sync.aligned;" * ("wgmma.fence" in fences)
    body = f"""__shared__ alignas(1024) half s[64 * 64]; float d[4] {sums};
        for (int j = t; j < 4096; j += blockDim.x) s[j] = in[j];
        {proxy} __syncthreads();
        uint64_t tile = (__cvta_generic_to_shared(s + {start}) & 0x3ffff) >> 4 | 64ull << 32 | 1ull << 62;
        asm volatile("{fence} wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{%0,%1,%2,%3}}, %4, %4,"
            "{adds}, 1, 1, 0, 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(tile));
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned {pending};");
        out[t] = d[0];"""
    return launched(body, shape, n=4096)


@pytest.mark.parametrize("changes", [{}, {"shape": "1, 256"}, {"sums": "", "adds": 0}, {"start": 48}])
def test_a_sound_wgmma_is_quiet(changes):
    assert_no_bugs(wgmma(**changes))


@pytest.mark.parametrize(
    ("changes", "rule", "words"),
    [
        ({"shape": "1, 64"}, "tensor-core", "only 64 of the 128"),
        ({"sums": ""}, "tensor-core", "`d`, which has no value"),
        ({"fences": ["proxy.async"]}, "tensor-core", "no `wgmma.fence`"),
        ({"fences": ["wgmma.fence"]}, "proxy-fence", "starts a `wgmma`"),
        ({"pending": 1}, "unfinished-copy", "stores a result"),
        ({"start": 512}, "out-of-bounds", "`s`"),
    ],
)
def test_a_fault_of_wgmma_is_named_once(changes, rule, words):
    assert_only(rule, words, wgmma(**changes))


def test_an_output_that_is_read_needs_a_plus():
    text = """
        __global__ void k(int *x) {
            int a = x[0], b = x[1];
            asm("add.s32 %0, %0, %1; mov.b32 %1, 0;" : "=r"(a), "=r"(b));
            //                                         ^^^^^^^ asm-operand: what `a` held before is lost
            x[0] = a + b;
        }
        """
    expect(text)
    assert '"+r"(a), "+r"(b)' in fixed(text)


@pytest.mark.parametrize(
    "statement",
    [
        '"mov.b32 %0, %1; add.s32 %0, %0, 1;" : "=r"(a) : "r"(b)',
        '"add.s32 %0, %0, 1;" : "+r"(a)',
        '"add.s32 %0, %0, 1;" : "=r"(a) : "0"(a)',
        '"{ .reg .pred p; setp.ne.s32 p, %1, 0; @p mov.b32 %0, 1; }" : "=r"(a) : "r"(b)',
        '"shfl.sync.bfly.b32 %0, %1, 1, 31, -1;" : "=r"(a) : "r"(b)',
        '"mov.b64 {%0, %1}, %2;" : "=r"(a), "=r"(b) : "l"(x)',
    ],
)
def test_an_output_that_is_set_first_needs_none(statement):
    expect(f"__global__ void k(int *x) {{ int a = 1, b = 2; asm({statement}); *x = a + b; }}", "asm-operand")


@pytest.mark.parametrize(
    "statement",
    [
        'asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0}, {%1};" : "+f"(x) : "r"(t));',
        'asm("mma.sync.aligned.m16n8k16.row.col.f32" : "+f"(x));',
        'asm("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0}, [%1];" : "=f"(x) : "r"(t));',
        'asm("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0};" : "+f"(x));',
        'asm("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0], [%1];" :: "l"(in), "r"(t));',
        'asm("cp.async.ca.shared.global %0, %1, %2;" :: "r"(t), "l"(in), "r"(t));',
        'asm("mbarrier.try_wait.parity.b64 _, [%0], %1;" :: "l"(in), "f"(x));',
        'asm("mbarrier.init.b64 [%0], %1;" :: "r"(7), "r"(t));',
        'asm("bar.sync %0, %1;" :: "r"(-1), "r"(-32));',
        "wmma::fragment<wmma::matrix_a, 16, 16> a; wmma::load_matrix_sync(a, in, 16);",
        "wmma::fragment<wmma::accumulator, 3, 5, 7, float> c; wmma::mma_sync(c, c, c, c);",
        "wmma::fragment<wmma::accumulator, 16, 16, 16, float> c; wmma::store_matrix_sync(x, c, in, 0);",
        "wmma::load_matrix_sync(x, t, n); wmma::fill_fragment(out, 0); __pipeline_memcpy_async(t, x, in);",
    ],
)
def test_half_typed_code_is_a_gap_or_a_finding(statement):
    result = report(launched(f"float x = 0; {statement} out[t] = x;", before="using namespace nvcuda;"))
    assert alarms(result) or result.kernels[0].analysis != "complete"
