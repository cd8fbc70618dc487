"""Random programs give the same values here as from g++."""

import shutil
import subprocess
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest

from tests.differential.random_programs import PRELUDE, SLOTS, Program
from tests.support.rules import analyse
from warplens_rules.analysis.simulation import simulate
from warplens_rules.modes.sampled.machine import SampledMachine
from warplens_rules.values.conversions import as_int64
from warplens_rules.values.events import Access
from warplens_rules.values.threads import Threads

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")

# The last one has a tested counter that wraps around in some threads.
SEEDS = [*range(24), 359]
LANES = 12
HIDDEN = np.array([0x9E3779B9 * (lane + 1) % 2**32 for lane in range(LANES)], np.uint32)


def noted_by_gcc(programs, folder, *flags):
    """For each program, by thread, the slots and values that it noted, in order."""
    functions = "".join(
        f"{p.declarations}void {p.name}(int t, unsigned hidden) {{\n{p.body}\n}}\n" for p in programs
    )
    (folder / "main.cpp").write_text(f"""
        #include <cstdio>
        #include <cstring>
        #define __device__
        #define NOTE(slot, value) std::printf("%s %d %d %llu\\n", __func__, t, slot, (Word)(value))
        {PRELUDE}{functions}
        int main() {{
            unsigned hidden[] = {{{", ".join(map(str, HIDDEN))}}};
            for (int t = 0; t < {LANES}; t++) {{ {"".join(f"{p.name}(t, hidden[t]);" for p in programs)} }}
        }}""")
    # Without the second flag, g++ turns `0.0 - 0` into -0.
    subprocess.run(
        ["g++", "-w", "-ffp-contract=off", "-frounding-math", *flags, "main.cpp", "-o", "main"],
        cwd=folder,
        check=True,
    )
    notes = defaultdict(lambda: [[] for _ in range(LANES)])
    for line in subprocess.check_output([folder / "main"], text=True).splitlines():
        name, lane, slot, value = line.split()
        notes[name][int(lane)].append((int(slot), int(value)))
    return notes


def analysed(program):
    return analyse(f"""
        #define NOTE(slot, value) sums[t] = sums[t] * 31 + (last[t * {SLOTS} + slot] = (value))
        {PRELUDE}{program.declarations}
        // warplens: run <<<1, {LANES}>>>(in = random({LANES}), last = zeros({LANES * SLOTS}),
        //     sums = zeros({LANES}))
        __global__ void k(const unsigned *in, Word *last, Word *sums) {{
            int t = threadIdx.x;
            unsigned hidden = in[t];
            {program.body}
        }}""")


def run_differences(analysis, notes):
    last, sums = np.zeros((LANES, SLOTS), np.uint64), np.zeros(LANES, np.uint64)
    arguments = [array.reshape(-1).view(np.uint8) for array in (HIDDEN, last, sums)]
    if stop := simulate(analysis, analysis.kernels[0], (), (1, 1, 1), (LANES, 1, 1), 0, arguments).stop:
        yield stop.message
        return
    for lane, noted in enumerate(notes):
        total = 0
        for _, value in noted:
            total = (total * 31 + value) % 2**64
        for slot, value in dict(noted).items():
            if last[lane, slot] != value:
                yield f"thread {lane} has {last[lane, slot]} in slot {slot}, not {value}"
        if sums[lane] != total:
            yield f"thread {lane} noted other values on its way"


class Witness(SampledMachine):
    """Keeps what the sampling evaluator is sure that each thread notes."""

    def see(self, access):
        ref, value, spread = access.address, access.value, self.lanes.threads.spread
        known = ref.data is not None and value and value.data is not None
        if ref.memory.name == "last" and known and not self.doubts:
            offsets, values = spread(ref.data), spread(as_int64(value.data))
            for lane in np.flatnonzero(spread(access.guard)).tolist():
                self.claims.append((lane, int(offsets[lane]) // 8 % SLOTS, int(values[lane]) % 2**64))


def claims(analysis, patience):
    launch = analysis.launches_of(analysis.kernels[0])[0]
    machine = Witness(launch, Threads((1, 1, 1), (LANES, 1, 1), [(0, 0, 0)]), 40_000, patience)
    machine.claims = []
    machine.judge.listeners[Access].append(machine.see)
    machine.execute()
    return machine.claims


def false_claims(made, notes):
    true = {(lane, *note) for lane, noted in enumerate(notes) for note in noted}
    return [claim for claim in made if claim not in true]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    programs = [Program(seed) for seed in SEEDS]
    notes = noted_by_gcc(programs, tmp_path_factory.mktemp("random"))
    return {program.name: (analysed(program), notes[program.name]) for program in programs}


def test_the_cpu_run_agrees_with_gcc(cases):
    assert {
        name: found for name, case in cases.items() if (found := next(run_differences(*case), None))
    } == {}


@pytest.mark.parametrize("patience", [1, 2])
def test_the_sampling_evaluator_knows_no_value_that_gcc_does_not_give(cases, patience):
    made = {name: claims(analysis, patience) for name, (analysis, _) in cases.items()}
    assert sum(map(len, made.values())) > 20 * len(cases)
    assert {name: wrong[0] for name in cases if (wrong := false_claims(made[name], cases[name][1]))} == {}


# What happens in one round in the middle, or grows unevenly, is out of reach of the random programs.
LONG_LOOPS = [
    "int x = 0, *p = &x; for (int i = 0; i < 200; i++) if (i == 100) *p = 1;",
    "int a[2] = {}, *p = a; for (int i = 0; i < 200; i++) if (i == 100) p[1] = 4; int x = a[1];",
    "int a[2] = {}; for (int i = 0; i < 200; i++) if (i == 100) a[0] += 1; int x = a[0];",
    "int x = 0; auto set = [](int *p) { *p = 1; }; for (int i = 0; i < 200; i++) if (i == 100) set(&x);",
    "int x = 0; for (int i = 0; i < 200; i++, i > 100 && x++) {}",
    "int x = 0, i = 0, *p = &i; for (; i < 200; i++) x += *p;",
    "int x = 0, i = 0, &r = i; for (; i < 200; i++) x += r;",
    "int x = 0, i = 0; auto get = [&] { return i; }; for (; i < 200; i++) x += get();",
    "bool x = false; for (int i = 0; i < 201; i++) x -= 1;",
    "int x = 0; for (int i = 0; i < 200; i++) { switch (i) { case 100: continue; } x++; }",
    "int x = 0; for (int j = 0; x < 200 && j < 25; x++, j += x > 40) {}",
    "auto find = [] { for (int i = 0; i < 200; i++) if (i == 100) return i; return -1; }; int x = find();",
]


def test_skipping_rounds_leaves_no_stale_value(tmp_path):
    programs = [
        SimpleNamespace(name=f"loop{at}", declarations="", body=f"{loop} NOTE(1, x); NOTE(2, t);")
        for at, loop in enumerate(LONG_LOOPS)
    ]
    notes = noted_by_gcc(programs, tmp_path)
    for program in programs:
        made = claims(analysed(program), 1)
        assert made and not false_claims(made, notes[program.name]), program.body
