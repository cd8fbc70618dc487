"""Operators and built-in functions give the types and the bits that a GPU gave, or are refused by name."""

import random
import re
from functools import cache

import numpy as np
import pytest

from tests.run.conformance import built_ins as table
from tests.run.conformance.built_ins import CASES, CLOSE, LANES, RESULTS
from tests.support.rules import analyse
from warplens_rules.analysis.simulation import simulate

# As in docs/running.md.
TOLERANCES = {"double": 1e-12, "float": 1e-5, "__half": 2e-3, "__nv_bfloat16": 1.6e-2}
ACROSS_LANES = re.compile(r"_sync|__syncthreads|tile|cg::")
# Where the bits of a NaN depend on the instructions that the compiler picks.
ANY_NAN = re.compile(r"copysign|clamp|__double2")
PARTS = 4


@cache
def recorded():
    with np.load(table.RECORDED) as file:
        return dict(file)


def numbers(bits, type_):
    """One row for each lane, with the floats that its result holds."""
    if "bfloat16" in type_:
        return (bits.view(np.uint16).reshape(-1, 4)[:, :2].astype(np.uint32) << 16).view(np.float32)
    return bits.view({"double": "f8", "float": "f4"}.get(type_, "f2")).reshape(len(bits), -1)


def differing(case, type_, ours, theirs):
    differs = ours != theirs
    if differs.any() and (
        case in CLOSE or type_ == "double" or (ANY_NAN.search(case) and type_ in TOLERANCES)
    ):
        allowed = TOLERANCES[type_.removesuffix("2")] * (case in CLOSE)
        with np.errstate(all="ignore"):
            a, b = (np.clip(numbers(bits, type_).astype(float), -1e308, 1e308) for bits in (ours, theirs))
            alike = np.isclose(a, b, allowed, allowed) & (allowed > 0) | (np.isnan(a) & np.isnan(b))
        differs &= ~(alike if allowed else alike[:, :1]).all(axis=1)
    return differs


def faults(cases, single_lanes):
    """Runs each case for all lanes at once, and for some alone, since shared values take other paths."""
    record, rng = recorded(), random.Random(0)
    analysis = analyse(table.PRELUDE + "".join(table.kernel(f"k{at}", c) for at, c in enumerate(cases)))
    rows = {case: at for at, case in enumerate(record["cases"])}
    given = record["operands"].reshape(-1).view(np.uint8)
    for case, kernel in zip(cases, analysis.kernels, strict=True):
        theirs, type_ = record["bits"][rows[case]], RESULTS[record["types"][rows[case]]]
        alone = [] if ACROSS_LANES.search(case) else rng.sample(range(LANES), single_lanes)
        for first, count in [(0, LANES), *((lane, 1) for lane in alone)]:
            out, types = np.zeros(2 * LANES, np.uint64), np.zeros(LANES, np.uint8)
            arguments = (given, out.view(np.uint8), types, first)
            stop = simulate(analysis, kernel, (), (1, 1, 1), (count, 1, 1), 0, arguments).stop
            lanes = slice(first, first + count)
            wrong = first + np.flatnonzero(differing(case, type_, out[lanes], theirs[lanes]))
            if stop or RESULTS[types[first]] != type_:
                yield case, stop.message if stop else f"{RESULTS[types[first]]}, not {type_}"
            elif wrong.size:
                yield case, [f"lane {lane} of {count}: {out[lane]:x}, not {theirs[lane]:x}" for lane in wrong]
            else:
                continue
            break


@pytest.mark.parametrize("part", range(PARTS))
def test_results_are_those_of_a_gpu(part):
    assert dict(faults(CASES[part::PARTS], single_lanes=1)) == {}


def test_printf_prints_what_a_gpu_printed():
    analysis = analyse(table.printing_kernel())
    result = simulate(analysis, analysis.kernels[0], (), (1, 1, 1), (1, 1, 1), 0, ())
    assert result.output == recorded()["printed"]


VALUES = {
    "if (t < 2) o[t] = __shfl_sync(15, t, 3); else o[t] = __shfl_sync(15, 10 * t, 1);": [30, 30, 1, 1],
    "o[t + 4] = t; cub::CTA_SYNC(); o[t] = o[7 - t];": [3, 2, 1, 0],
    "o[t] = (float)(-1 - t);": [-1, -2, -3, -4],
    "o[t] = __float_as_int(1.00000005960464478f) & 1;": [1] * 4,
    "o[t] = t ? t > 1 ? L'\\x1234' : 'é' : U'\\U0001F600';": [0x1F600, 0xC3A9 - 65536, 0x1234, 0x1234],
    "float zero = -0.0f; if (t & 1) zero = 0; o[t] = 1 / zero > 0;": [0, 1, 0, 1],
    "int a, b, *p = t & 1 ? &a : nullptr, *q = t & 2 ? &b : nullptr; o[t] = p == q;": [1, 0, 0, 0],
    "union { int i; float f; } u; u.i = 1; if (t & 1) u.f = 2; o[t] = u.i;": [1, 1 << 30] * 2,
    "int2 a = {}, b = {}; a.x = 1; b.y = 2; if (t & 1) a = b; o[t] = a.x + a.y;": [1, 2] * 2,
    "int a[2]; memset(a, 0xfe + t % 2, 8); o[t] = a[1];": [-0x01010102, -1] * 2,
    "o[t] = std::max<unsigned>(t - 2, 1) / 2;": [2**31 - 1, 2**31 - 1, 0, 0],
    "o[t] = (size_t)(o + t) % 16 + ((size_t)(o + t) - (size_t)o);": [0, 8, 16, 24],
    "__shared__ int2 s[4]; o[2 * t + 8] = 5; o[2 * t + 9] = 6;"
    "__pipeline_memcpy_async(s + t, o + 8 + 2 * t, 8, 4);"
    "__pipeline_commit(); __pipeline_wait_prior(0); o[t] = s[t].x + s[t].y;": [5] * 4,
    # The lanes that read past the last thread drop what they get.
    "int v = t + 1; v += __shfl_down_sync(15, v, 2); v += __shfl_down_sync(15, v, 1); if (!t) *o = v;": [
        10,
        0,
        0,
        0,
    ],
    "int v = __shfl_down_sync(15, t, 1); o[t] = t < 3 ? v * 2 : 9;": [2, 4, 6, 9],
    "o[t] = __shfl_down_sync(15, t, 1) * (t < 3);": [1, 2, 3, 0],
    "int v = __shfl_down_sync(15, t, 1); if (t < 3 && v > 1) o[t] = 1;": [0, 1, 1, 0],
    "int a[4]; a[t] = t + 1; o[t] = a[t] * 2;": [2, 4, 6, 8],
    'asm volatile("" : "+r"(t)); o[t] = t;': [0, 1, 2, 3],
    "int v; if (t < 2) v = 1; if (t >= 2) v = 1; o[t] = v + t;": [1, 2, 3, 4],
}
STOPS = {
    "o[t] = erfinvf(0.5f);": "`erfinvf`",
    "o[t] = (size_t)o >> 12;": "`(size_t)o >> 12`",
    "int a; o[t] = (size_t)o < (size_t)&a;": "`(size_t)o < (size_t)&a`",
    "o[t] = (__int128)t << 70 >> 69;": "__int128",
    "o[t] = elsewhere::round(t * 0.5f);": "`elsewhere::round`",
    "o[t] = elsewhere::atomicAdd(o + 8, 1);": "`elsewhere::atomicAdd`",
    "o[t] = std::max(t, 2, [](int a, int b) { return a > b; });": "max`",
    "__syncthreads_of_mine(); o[t] = 1;": "`__syncthreads_of_mine`",
    "o[t] = __float2int_rn(tex1Dfetch<float>(0, t));": "`tex1Dfetch`",
    'printf("%d", 0.5);': "gives `%d` an argument of type `double`",
    'printf("%d %d", sizeof(int), t);': "gives `%d` an argument of type `unsigned long`",
    'printf("%zu", sizeof(int));': "`%zu`",
    'printf("%d");': "no argument for `%d`",
    'printf("%lld", clock64());': "`clock64`",
    "o[t] = 1 + __shfl_down_sync(15, t, 1);": "reads a lane that takes no part",
    "__shared__ float s[4]; s[t] = fabsf(__shfl_down_sync(15, t, 1)); o[t] = s[t];": "no part",
    "BlockCopy(o, o + 4);": "`BlockCopy`",
    "cub::ThreadExit();": "`cub::ThreadExit`",
    "int v; if (t < 2) v = t; o[t] = -v + 1;": "before anything was written",
    "int v; if (t < 2) v = t; if (v > 0) o[t] = 1;": "before anything was written",
}


def run_body(body):
    analysis = analyse(f"__global__ void k(int *o) {{ int t = threadIdx.x; {body} }}")
    out = np.zeros(16, np.int32)
    result = simulate(analysis, analysis.kernels[0], (), (1, 1, 1), (4, 1, 1), 0, (out.view(np.uint8),))
    return result, out[:4].tolist()


@pytest.mark.parametrize(("body", "expected"), VALUES.items())
def test_threads_keep_their_own_values(body, expected):
    result, values = run_body(body)
    assert (result.stop, values) == (None, expected)


@pytest.mark.parametrize(("body", "words"), STOPS.items())
def test_what_is_not_modelled_or_not_defined_is_named(body, words):
    assert words in run_body(body)[0].stop.message
