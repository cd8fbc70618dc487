"""Compiled PTX alone, with no help from the source's interpreter."""

import math
import re
import struct
import subprocess

import numpy as np
import pytest

from tests.support.compiling import needs_nvrtc, needs_toolkit
from tests.support.rules import analyse
from warplens.compile.jobs import simulation_jobs
from warplens.settings.installation import find_toolkit
from warplens.worker.compiling.job import Flags
from warplens.worker.running.sent_sources import first_ptx
from warplens_rules.analysis.simulation import simulate
from warplens_rules.modes.compiled.kernel import Parameter, bare_launch, run_kernel
from warplens_rules.modes.compiled.loaded import LoadedModule
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.stops import Halt

pytestmark = needs_nvrtc

HEAD = "__global__ void k(int *o) {\nint t = threadIdx.x + blockIdx.x * blockDim.x;\n"
FIB = "__device__ __noinline__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }"
SHAPES = """struct A { __device__ virtual int f(int x) { return x + 1; } };
struct B : A { __device__ int f(int x) override { return x * 10; } };
struct Three { int a, b, c; };
__device__ __noinline__ Three turned(Three x) { return {x.c, x.a, x.b}; }
__device__ __noinline__ int use(A *a, int x) { return a->f(x); }"""
VARIABLES = """__constant__ float table[4] = {1.5f, 2.5f, 3.5f, 4.5f};
__device__ int seven = 7;
__device__ int *where = &seven;"""
# What comes before the kernel, its body, and what eight threads leave in `o`.
VALUES = {
    "recursion": (FIB, "o[t] = fib(t);", [0, 1, 1, 2, 3, 5, 8, 13]),
    "virtual calls": (SHAPES, "A a; B b; o[t] = use(t & 1 ? &b : &a, t);", [1, 10, 3, 30, 5, 50, 7, 70]),
    "structs": (SHAPES, "Three x = turned({t, 5, 2 * t}); o[t] = x.a + x.c;", [5, 7, 9, 11, 13, 15, 17, 19]),
    "variables": (VARIABLES, "o[t] = 2 * table[t & 3] + *where;", [10, 12, 14, 16] * 2),
    "local memory": (
        "",
        "int a[8]; for (int i = 0; i < 8; ++i) a[(i + t) % 8] = i; o[t] = a[o[t] + 3];",
        [3, 2, 1, 0, 7, 6, 5, 4],
    ),
    "the heap": (
        "",
        "int *volatile p = (int *)malloc(8); p[1] = t * t; o[t] = p[1]; free(p);",
        [t * t for t in range(8)],
    ),
    "loops that part and meet again": (
        "",
        "int n = t + 1, steps = 0; while (n != 1) { ++steps;\n"
        "if (n & 1) { n = 3 * n + 1; continue; } n /= 2; }\n"
        "o[t] = steps + (__activemask() == 255 ? 0 : 100);",
        [0, 1, 7, 2, 5, 8, 16, 3],
    ),
    "a loop with two ways in": (
        "",
        "int n = 0; if (t & 1) goto in; do { n += 10 + o[8 + n % 2];\n"
        "in: n += 1 + o[9 + n % 3]; } while (n < t * 4); o[t] = n;",
        [11, 12, 11, 12, 22, 23, 33, 34],
    ),
    "pointers into two arrays": (
        "",
        "__shared__ int a[8], b[8]; a[t] = t; b[t] = -t; o[t + 8] = 50; __syncthreads();\n"
        "int *p = t % 3 == 0 ? a : t % 3 == 1 ? b : o + 8; o[t] = p[7 - t];",
        [7, -6, 50, 4, -3, 50, 1, 0],
    ),
    "a barrier after threads have left": (
        "",
        "__shared__ int s[4]; if (t >= 4) return; s[t] = t; __syncthreads(); o[t] = s[3 - t];",
        [3, 2, 1, 0, 0, 0, 0, 0],
    ),
    "a lock": (
        "",
        "while (atomicCAS(o + 8, 0, 1)); __threadfence(); o[0] += t; __threadfence(); atomicExch(o + 8, 0);",
        [28, 0, 0, 0, 0, 0, 0, 0],
    ),
    "a delay": ("", "long long start = clock64(); while (clock64() - start < 1000000); o[t] = 1;", [1] * 8),
    "a load that the optimiser widens": (
        "",
        "__shared__ __align__(16) int s[4]; if (t < 3) s[t] = t + 1; __syncthreads();\n"
        "if (t == 7) s[3] = 9; if (t == 0) o[0] = s[0] + s[1] + s[2];",
        [6, 0, 0, 0, 0, 0, 0, 0],
    ),
}
# The body, the kind of stop, the text of its place, and words of its message.
STOPS = {
    "overrun": ("o[0] = 1;\no[t + 9] = 2;", "access", "o[t + 9] = 2", "`o[16]`"),
    "shared overrun": (
        "__shared__ int a[8], b[8];\na[t + 1] = t;\nb[t] = t; __syncthreads();\no[t] = a[t] + b[7 - t];",
        "access",
        "a[t + 1] = t",
        "`a[8]`",
    ),
    "race": ("__shared__ int s[8];\ns[t] = t;\no[t] = s[7 - t];", "race", "o[t] = s[7 - t]", "line 5"),
    "null": ("int *p = *(int **)o;\np[t] = 1;", "access", "p[t] = 1", "null"),
    "assertion": ("assert(t < 5);\no[t] = 1;", "assert", "assert(t < 5)", "Thread (5,0,0)"),
    "barrier": (
        "if (t < 4) {\n__syncthreads();\no[t] = 1; }\no[8 + t] = 2;\n__syncthreads();",
        "barrier",
        "__syncthreads()",
        "waits",
    ),
    "instruction": ('asm volatile("wobble.b32 %0;" : "=r"(o[t]));', "unsupported", "asm", "`wobble.b32`"),
}


def run(before, body, grid=1):
    text = f"{before}\n{HEAD}{body}\n}}"
    analysis = analyse(text)
    kernel, out = analysis.kernels[0], np.zeros(16, np.int32)
    ptx, _ = first_ptx(simulation_jobs(analysis.program, kernel, Flags(), ())[:1])
    result = simulate(analysis, kernel, (), (grid, 1, 1), (8, 1, 1), 0, (out.view(np.uint8),), ptx=ptx)
    return result, out[:8].tolist(), result.stop and text[result.stop.span.start : result.stop.span.end]


@pytest.mark.parametrize("name", VALUES)
def test_values(name):
    before, body, expected = VALUES[name]
    result, values, _ = run(before, body)
    assert (result.stop, values) == (None, expected)


@pytest.mark.parametrize("name", STOPS)
def test_a_stop_stands_at_the_users_line(name):
    body, kind, place, words = STOPS[name]
    result, _, marked = run("", body)
    assert result.stop.kind == kind
    assert marked.startswith(place)
    assert words in result.stop.message


def test_a_library_function_that_is_inlined_twice_keeps_its_calls_apart():
    result, _, marked = run(
        "", "for (int i = 0; i < 4; ++i) {\natomicAdd(o + i, 1);\natomicAdd(o + 13 + i, 1);\n}"
    )
    assert (result.stop.kind, marked) == ("access", "atomicAdd(o + 13 + i, 1)")


def test_printf():
    result, _, _ = run(
        "", 'if (t < 2) printf("%d %s %.1f %lld|", t, t ? "odd" : "even", t + 0.5, 1LL << 40);'
    )
    assert result.output == "0 even 0.5 1099511627776|1 odd 1.5 1099511627776|"


@needs_toolkit
def test_a_launch_from_raw_bytes_keeps_its_module(tmp_path):
    text = """struct Job { char add; float *to; };
    __device__ int launches;
    extern "C" __global__ void k(Job job) {
        job.to[threadIdx.x] += job.add + launches;
        __syncthreads(); if (threadIdx.x == 0) ++launches;
    }"""
    (tmp_path / "a.cu").write_text(text)
    subprocess.run([find_toolkit(None).nvcc, "-ptx", "-lineinfo", "a.cu"], cwd=tmp_path, check=True)
    kernel, numbers = analyse(text).kernels[0], np.zeros(4, np.float32)
    loaded = LoadedModule((tmp_path / "a.ptx").read_text(), lambda path, line: None)
    address = loaded.windows.address_of(loaded.allocate("numbers", numbers.view(np.uint8)))

    def launch(threads):
        job = Parameter(np.frombuffer(struct.pack("bQ", 2, address), np.uint8))
        run_kernel(
            loaded, "k", [job], bare_launch(kernel, (1, 1, 1), (threads, 1, 1), 0), Device(str, math.inf)
        )

    launch(4)
    launch(2)
    assert numbers.tolist() == [5, 5, 2, 2]
    with pytest.raises(Halt) as stop:
        launch(5)
    assert re.search(r"`numbers\[4\]`", stop.value.message)


def test_a_cluster_gets_a_target_that_has_them():
    meet = 'asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");'
    body = f"""__shared__ int s[8]; s[threadIdx.x] = t; {meet}
    o[t] = ((int *)__cluster_map_shared_rank(s, blockIdx.x ^ 1))[threadIdx.x]; {meet}"""
    result, values, _ = run("__cluster_dims__(2, 1, 1)", body, grid=2)
    assert (result.stop, values) == (None, list(range(8, 16)))
