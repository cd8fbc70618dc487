"""Tests proofs against exact runs of random kernels, most of which are only a slip away from being right.

Usage: python -m tests.solve.random_kernels FIRST_SEED COUNT
"""

import random
import sys
from collections import Counter

import numpy as np

from tests.support.rules import analyse
from warplens_rules.analysis.simulation import simulate

BLOCK, GRID, LENGTH = (64, 1, 1), (2, 1, 1), 4096
RULES = {"race": "data-race", "barrier": "divergent-barrier", "access": "out-of-bounds"}
BARRIER, LEAVES = "__syncthreads();", "break; continue; return"
# Each is a list of choices. `@` is an index, and `J` the counter of a loop.
STATEMENTS = {
    "store": "p[@] = t; s[@] += 1; s[@] = J; out[blockIdx.x * 1024 + (@)] = t",
    "load": "v = p[@]; v = s[@]; v = s[@]; v = out[blockIdx.x * 1024 + (@)]",
    "set": """x += 64; x = t + J; x ^= 1; y = 1 - y; y++; y = J; u <<= 1; u = u * 3 % 7; p += 64;
        x = pick(y, n, t); x += y; y = s[0]; x = @; r = p, p = q, q = r""",
    "other": "__syncwarp(); atomicAdd(s + (@), 1); atomicAdd(out + (@), 1); p = n > 1 ? s + 64 : s",
}
SOURCE = """
__device__ int pick(int &x, int a, int b)
{{
    for (int k = 0; k < 3; k++, x++) if (k == a) return b + k;
    return b;
}}
__global__ void k(int *out, const int *in, int n, int m)
{{
    __shared__ int s[512];
    int t = threadIdx.x, x = t, y = 0, v = t; unsigned u = 1; int *p = s, *q = s + 128, *r;
    for (int k = 0; k < 8; k++) s[64 * k + t] = in[t];
    __syncthreads();
    {body}
}}
void run()
{{
    int *out, *in;
    cudaMalloc(&out, {length} * 4); cudaMalloc(&in, {length} * 4);
    k<<<2, 64>>>(out, in, {n}, {m});
}}
"""


class Writer:
    def __init__(self, seed):
        self.rng, self.counters, self.loops = random.Random(seed), ["y"], 0

    def one_of(self, text):
        return self.rng.choice(text.split(";")).strip().replace("J", self.rng.choice(self.counters[-2:]))

    def index(self):
        return self.one_of(
            """t; t; t; t; x; x; t + 64; t ^ 1; t ^ 32; 63 - t; t + J; t ^ J; 2 * t; 2 * t + 1; t / 2; J; y;
            t + 64 * (J & 1); t + 64 * y; t * n + J; (t + 1) % 64; (t + J) & 63; t + u; min(t, n); t * m;
            (unsigned char)(t * u); (t - 1u) % 64; 2 * t - (t & (J - 1)); t + in[J & 63]; t + in[t];
            t + s[511]; t % 8 * 8 + t / 8; (t << J) & 511; t | 64 * y; (t - n) / 2 + 8;
            t * 2654435761u >> 26"""
        )

    def test(self):
        return self.one_of(
            """t < J; t < n; t == 0; t == J; n > 1; m == J; J < 2; J & 1; t % 2; t - 1u < 31; t < 32; x > 63;
            in[J & 63] > 1; in[t] > 1; s[511] > 1; y; u > 2; blockIdx.x; t % (2 * J + 2) == 0; v > 1; x == t;
            t >= 32 && n; __syncthreads_or(t == n); t / 32 == J"""
        )

    def loop(self, depth):
        self.loops += 1
        head = self.rng.choice(
            [
                *["int K = 0; K < n; K++", "int K = 0; K < 3; K++"] * 2,
                *["int K = 32; K > 0; K >>= 1", "int K = 1; K < n + m; K *= 2", "int K = 4 * n; K; K /= 2"],
                *["int K = t; K < 100; K += 64", "int K = t; K < 128; K += 64", "unsigned K = n; K > 0; K--"],
                *["int K = 0; K != m; K++", "int K = n; K > 1; K = (K + 1) / 2", "int K = in[t]; K < 3; K++"],
                "int K = 0; K < 3; K++, y ^= 1",
            ]
        )
        self.counters.append(f"j{self.loops}")
        text = f"for ({head.replace('K', self.counters[-1])}) {{ {self.block(depth - 1)} }}"
        self.counters.pop()
        return text

    def statement(self, depth):
        kinds = ["store", "store", "store", "load", "load", "set", "set", "other"]
        kind = self.rng.choice(kinds + ["loop", "loop", "loop", "if"] * bool(depth) + ["leave"] * (depth < 2))
        if kind == "loop":
            return self.loop(depth)
        if kind == "if":
            rest = f"else {{ {self.block(0)} }}" * (self.rng.random() < 0.3)
            return f"if ({self.test()}) {{ {self.block(depth - 1)} }} {rest}"
        if kind == "leave":
            return f"if ({self.test()}) {self.one_of(LEAVES if self.counters[1:] else 'return')};"
        return self.one_of(STATEMENTS[kind]).replace("@", self.index()) + ";"

    def block(self, depth):
        statements = (self.statement(depth) for _ in range(self.rng.randint(1 + bool(depth), 3)))
        return " ".join(each + BARRIER * (self.rng.random() < 0.75) for each in statements)


def verdicts_of(source):
    analysis = analyse(source, solves=True)
    return analysis, analysis.verdicts(analysis.kernels[0])


def on_the_edge(writer, n, m):
    """The kernel with as few of its barriers as a proof of its freedom from races needs."""
    parts = writer.block(2).split(BARRIER)
    kept = set(range(1, len(parts)))

    def source():
        body = "".join((BARRIER if at in kept else ";") + part for at, part in enumerate(parts))
        return SOURCE.format(body=body, n=n, m=m, length=LENGTH)

    best = source(), *verdicts_of(source())
    for at in (
        writer.rng.sample(sorted(kept), len(kept))[:6] if best[2].by_rule["data-race"] == "proved" else ()
    ):
        kept.remove(at)
        fewer = source(), *verdicts_of(source())
        if fewer[2].by_rule["data-race"] == "proved":
            best = fewer
        else:
            kept.add(at)
    return best


def trial(seed):
    """Gives the rules that are proved. Fails if a run contradicts one."""
    writer, data = Writer(seed), np.random.default_rng(seed)
    n, m = writer.rng.randint(0, 4), writer.rng.randint(0, 3)
    source, analysis, verdicts = on_the_edge(writer, n, m)
    proved = {rule for rule, verdict in verdicts.by_rule.items() if verdict == "proved"}
    general = {rule for rule in proved if verdicts.holds_for[rule].startswith("for all")}
    for sizes, claimed in (((n, m), proved), (((n + 2) % 5, (m + 1) % 4), general)):
        if claimed:
            arrays = [data.integers(0, 4, LENGTH, np.int32).view(np.uint8) for _ in range(2)]
            stop = simulate(
                analysis, analysis.kernels[0], (), GRID, BLOCK, 0, [*arrays, *sizes], seconds=20
            ).stop
            assert not stop or RULES.get(stop.kind) not in claimed, (
                f"{seed} {sizes}: {stop.message}\n{source}"
            )
    return proved


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    tally = Counter()
    for each in range(first, first + count):
        try:
            tally.update(trial(each))
        except AssertionError as error:
            tally["wrong"] += 1
            print(error, flush=True)
    print(f"{count} kernels: {dict(tally)}")
    sys.exit(bool(tally["wrong"]))
