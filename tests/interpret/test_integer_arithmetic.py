"""Random integer expressions give the same values here as from gcc, for one lane and for many."""

import random
import shutil
import subprocess

import numpy as np
import pytest

from tests.support.rules import analyse
from warplens_rules.analysis.simulation import simulate

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")

TYPES = ["bool", "signed char", "unsigned char", "short", "unsigned short", "int", "unsigned", "long"]
TYPES += ["unsigned long", "long long", "unsigned long long"]
OPERATORS = ["+", "-", "*", "&", "|", "^", "<", "<=", ">", ">=", "==", "!=", "&&", "||"]
LITERALS = [
    "0",
    "1",
    "3",
    "7u",
    "255",
    "'a'",
    "65536",
    "2147483647",
    "2147483648",
    "0x80000000",
    "5L",
    "9ull",
]
EDGES = [(1 << bits) + step for bits in (0, 7, 8, 15, 16, 31, 32, 63) for step in (-1, 0, 1)]
LANES, STATEMENTS = 16, 120


def expression(rng, depth):
    if not depth:
        return rng.choice(LITERALS) if rng.random() < 0.2 else f"v{rng.randrange(len(TYPES))}"
    a, b = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    forms = [
        f"({a} {rng.choice(OPERATORS)} {b})",
        f"({a} {rng.choice('+-*')} {b})",
        f"({rng.choice('-~!+')}{a})",
        f"(({rng.choice(TYPES)}){a})",
        f"({a} {rng.choice(['<<', '>>'])} ({b} & (sizeof(+{a}) * 8 - 1)))",
        # Never by 0, nor by -1, which traps for the lowest value.
        f"({a} {rng.choice('/%')} (({b} | 2) ^ ({b} & 1)))",
        f"({a} ? {b} : {expression(rng, 0)})",
    ]
    return rng.choice(forms)


def statement(rng, index):
    result, value = f"out[{index} * {LANES} + t]", expression(rng, rng.randint(1, 3))
    if index % 4:
        return f"{result} = {value};"
    change = rng.choice([*(f"w {symbol}= {value}" for symbol in "+-*&|^"), "w++", "--w", "w >>= 3", "w /= 7"])
    return f"{{ {rng.choice(TYPES[1:])} w = {expression(rng, 1)}; {change}; {result} = w; }}"


def operands(rng):
    edges = [sign * edge % (1 << 64) for edge in EDGES for sign in (1, -1)]
    choices = (lambda: rng.choice(edges), lambda: rng.getrandbits(rng.choice([4, 12, 33, 64])))
    return np.array([rng.choice(choices)() for _ in range(len(TYPES) * LANES)], np.uint64)


def from_gcc(body, given, folder):
    (folder / "main.cpp").write_text(f"""
        #include <cstdio>
        unsigned long long in[] = {{{", ".join(f"{value}ull" for value in given)}}};
        unsigned long long out[{STATEMENTS * LANES}];
        int main() {{
            for (int t = 0; t < {LANES}; t++) {{ {body} }}
            for (auto value : out) std::printf("%llu\\n", value);
        }}""")
    subprocess.run(["g++", "-w", "-fwrapv", "main.cpp", "-o", "main"], cwd=folder, check=True)
    return [int(word) for word in subprocess.check_output([folder / "main"]).split()]


def from_evaluator(body, given, at_once):
    signature = "__global__ void k(const unsigned long long *in, unsigned long long *out, int first)"
    analysis = analyse(f"{signature} {{ int t = first + threadIdx.x; {body} }}")
    out = np.zeros(STATEMENTS * LANES, np.uint64)
    for first in range(0, LANES, at_once):
        arguments = (given.view(np.uint8), out.view(np.uint8), first)
        assert (
            simulate(analysis, analysis.kernels[0], (), (1, 1, 1), (at_once, 1, 1), 0, arguments).stop is None
        )
    return out.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_every_width_promotion_shift_and_division_agrees_with_gcc(seed, tmp_path):
    rng = random.Random(seed)
    given, statements = operands(rng), [statement(rng, index) for index in range(STATEMENTS)]
    variables = [f"{name} v{i} = ({name})in[{i} * {LANES} + t];" for i, name in enumerate(TYPES)]
    body = "\n".join([*variables, *statements])
    expected = from_gcc(body, given, tmp_path)
    for at_once in (LANES, 1):
        pairs = enumerate(zip(from_evaluator(body, given, at_once), expected, strict=True))
        assert {statements[at // LANES] for at, (ours, theirs) in pairs if ours != theirs} == set()
