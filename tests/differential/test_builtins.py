"""Operators and built-in functions give the types and the bits that a GPU gave, or are refused by name."""

import random
import re
from functools import cache

import numpy as np
import pytest

from tests.run.conformance import built_ins as table
from tests.run.conformance.built_ins import CASES, CLOSE, LANES, RESULTS
from tests.support.rules import analyse
from warplens_rules.evaluate._simulation import simulate

# As in docs/running.md.
TOLERANCES = {"double": 1e-12, "float": 1e-5, "__half": 2e-3, "__nv_bfloat16": 1.6e-2}
ACROSS_LANES = re.compile(r"_sync|__syncthreads|tile|cg::")
# Where the bits of a NaN depend on the instructions that the compiler picks.
ANY_NAN = re.compile(r"copysign|clamp|__double2")
REFUSED = re.compile(r"[-+]\((hh|bb)0\)|(hh|bb)0 [=!<>]=? (hh|bb)1")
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
            if stop and stop.kind == "unsupported" and REFUSED.fullmatch(case):
                break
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


def run(text):
    analysis = analyse(text)
    out = np.zeros(256, np.uint8)
    return simulate(analysis, analysis.kernels[0], (), (1, 1, 1), (1, 1, 1), 0, (out,))


def test_printf_prints_what_a_gpu_printed():
    assert run(table.printing_kernel()).output == recorded()["printed"]
