"""Inline PTX runs through the table of instructions, in the CPU run and in `check`."""

import numpy as np
import pytest

from tests.support.rules import analyse, report
from warplens_rules.analysis.simulation import simulate

WAIT = """asm volatile("{ .reg .pred p; .reg .b32 v;\\n AGAIN: ld.acquire.gpu.b32 v, [%0];"
                       "setp.eq.s32 p, v, 0; @p bra AGAIN; }" :: "l"(flag));"""
VALUES = {
    'asm("mad.lo.s32 %0, %1, 3, -1;" : "=r"(r) : "r"(t));': [-1, 2, 5, 8],
    'asm("mov.u32 %0, %%laneid; // the lane\\n add.s32 %0, %0, %1;" : "=r"(r) : "n"(7));': [7, 8, 9, 10],
    'asm("{ .reg .pred p; setp.lt.s32 p, %1, 2; @!p mov.s32 %0, 5; }" : "+r"(r) : "r"(t));': [1, 1, 5, 5],
    'asm("{ .reg .pred p, q; setp.gt.s32 p|q, %1, 0; selp.s32 %0, 8, 9, q; }" : "=r"(r) : "r"(t));': [
        8,
        9,
        9,
        9,
    ],
    'asm("{ .reg .pred p; L: shl.b32 %0, %0, 1; sub.s32 %1, %1, 1; setp.ge.s32 p, %1, 0; @p bra L; }"'
    ': "+r"(r), "+r"(n));': [2, 4, 8, 16],
    'asm("{ .reg .pred p; L: setp.le.s32 p, %1, 0; @p bra DONE; mul.lo.s32 %0, %0, 3; sub.s32 %1, %1, 1;"'
    '"bra L; DONE: }" : "+r"(r), "+r"(n));': [1, 3, 9, 27],
    'asm("{ .reg .pred p; setp.eq.s32 p, %1, 1; @p bra S; mov.s32 %0, 4; S: }" : "+r"(r) : "r"(t));': [
        4,
        1,
        4,
        4,
    ],
    'asm("add.cc.u32 %0, %1, -2; addc.u32 %0, 0, 0;" : "=r"(r) : "r"(t));': [0, 0, 1, 1],
    'asm("bfe.s32 %0, %1, 1, 1;" : "=r"(r) : "r"(t));': [0, 0, -1, -1],
    'asm("lop3.b32 %0, %1, 1, 8, 0xEA;" : "=r"(r) : "r"(t));': [8, 9, 8, 9],
    'asm("prmt.b32 %0, 0x04030201, 0, %1;" : "=r"(r) : "r"(t + 0x4440));': [1, 2, 3, 4],
    'asm("cvt.rni.s32.f32 %0, %1;" : "=r"(r) : "f"(t + 0.5f));': [0, 2, 2, 4],
    'short h; asm("cvt.rn.satfinite.e4m3x2.f32 %0, 0.0, %1;" : "=h"(h) : "f"(t * t * 100.f)); r = h;': [
        0,
        0x6C,
        0x7C,
        0x7E,
    ],
    'asm("{ .reg .f16 a, b; .reg .b32 p; cvt.rn.f16x2.f32 p, %1, %1; add.f16x2 p, p, p; mov.b32 {a, b}, p;"'
    '"cvt.rzi.s32.f16 %0, b; }" : "=r"(r) : "f"(t * 1.f));': [0, 2, 4, 6],
    'asm("shfl.sync.bfly.b32 %0, %1, 1, 31, 15;" : "=r"(r) : "r"(t));': [1, 0, 3, 2],
    'asm("{ .reg .pred p; elect.sync _|p, 15; selp.b32 %0, 1, 0, p; }" : "=r"(r));': [1, 0, 0, 0],
    'asm("atom.global.add.s32 %0, [%1 + 8 * 4], 2;" : "=r"(r) : "l"(o));': [0, 2, 4, 6],
    "__shared__ int s[8]; unsigned a = __cvta_generic_to_shared(s + 2 * t);"
    'asm("st.shared.v2.b32 [%0], {%1, 6};" :: "r"(a), "r"(t)); asm("bar.sync 0;");'
    "r = s[6 - 2 * t] + s[1];": [9, 8, 7, 6],
}


def run(body):
    analysis = analyse(f"__global__ void k(int *o) {{ int t = threadIdx.x, r = 1, n = t; {body} o[t] = r; }}")
    out = np.zeros(16, np.int32)
    result = simulate(analysis, analysis.kernels[0], (), (1, 1, 1), (4, 1, 1), 0, (out.view(np.uint8),))
    return result.stop, out[:4].tolist()


def rules_of(body):
    text = f"""__managed__ int done;
    __global__ void k(int *x, int *flag) {{ int t = threadIdx.x; {body} }}
    int main() {{ int *x; cudaMallocManaged(&x, 400); k<<<1, 128>>>(x, &done); }}"""
    return [finding.rule for finding in report(text, "out-of-bounds", "data-race").findings]


@pytest.mark.parametrize(("body", "expected"), VALUES.items())
def test_values(body, expected):
    assert run(body) == (None, expected)


@pytest.mark.parametrize(
    "opcode", ["wobble.s32", "add.wobbly.s32", "multimem.ld_reduce.add.u32", "tcgen05.alloc.b32"]
)
def test_an_unknown_instruction_or_modifier_is_refused_by_name(opcode):
    stop, _ = run(f'asm("{opcode} %0, %0, 1;" : "+r"(r));')
    assert stop.kind == "unsupported"
    assert f"`{opcode}`" in stop.message


@pytest.mark.parametrize(
    "template", ["add.s32 %0, %0;", "ld.s32 %0, %0;", "bra L;", ".reg x;", "@ add", "mov.b32 {"]
)
def test_half_typed_assembly_is_refused(template):
    assert run(f'asm("{template}" : "+r"(r));')[0].kind == "unsupported"


@pytest.mark.parametrize(("limit", "expected"), [(100, []), (101, ["out-of-bounds"])])
def test_a_predicate_guards_its_store(limit, expected):
    store = '"{ .reg .pred p; setp.lt.s32 p, %1, %2; @p st.global.b32 [%0], %1; }"'
    assert rules_of(f'asm({store} :: "l"(x + t), "r"(t), "n"({limit}));') == expected


def test_an_index_is_followed_through_arithmetic():
    assert rules_of('int i; asm("shr.u32 %0, %1, 1;" : "=r"(i) : "r"(t)); x[i] = t;') == ["data-race"]


def test_check_goes_on_after_a_wait_loop():
    assert rules_of(f"{WAIT} x[t] = 1;") == ["out-of-bounds"]
