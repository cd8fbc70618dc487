"""Each case computes an index, and the evaluator has to say which element the last thread writes."""

import pytest

from tests.support.rules import analyse

CASES = {
    "function template": ("template <int N, class T> __device__ T by(T x) { return N * x; }", "by<3>(t)", 21),
    "specialisation": (
        "template <class T> struct Width { static constexpr int of = 1; };"
        "template <> struct Width<double> { static constexpr int of = 5; };",
        "t * Width<double>::of + Width<char>::of",
        36,
    ),
    "partial specialisation": (
        "template <class T, int N> struct Pick { enum { it = N }; };"
        "template <class T> struct Pick<T *, 2> { enum { it = 50 }; };",
        "t + Pick<int *, 2>::it + Pick<int, 2>::it",
        59,
    ),
    "if constexpr": (
        "template <class T> __device__ int f(int x)"
        "{ if constexpr (sizeof(T) > 4) return 2 * x; else return x; }",
        "f<double>(t) + f<float>(1)",
        15,
    ),
    "fold": ("template <class... T> __device__ int sum(T... x) { return (x + ...); }", "sum(t, 2, 30)", 39),
    "recursion": ("constexpr int lg(int x) { return x < 2 ? 0 : 1 + lg(x / 2); }", "t + lg(1024)", 17),
    "overloads": (
        "__device__ int f(int x) { return x; } __device__ int f(float) { return 100; }",
        "f(t) + f(1.0f)",
        107,
    ),
    "default argument": ("__device__ int f(int x, int by = 4) { return x * by; }", "f(t)", 28),
    "methods": (
        "struct Grid { int w; __device__ Grid(int w) : w(w) {}"
        "__device__ int operator()(int y, int x) const { return y * w + x; } };",
        "Grid(10)(t, 3)",
        73,
    ),
    "base class": (
        "struct A { int a = 5; }; struct B : A { __device__ int f() { return a; } };",
        "t + B().f()",
        12,
    ),
    "layout": ("struct P { char c; double d; short s; };", "t + sizeof(P) + alignof(P)", 39),
    "reference": ("__device__ int twice(int &x) { x *= 2; return 0; }", "(twice(t), t)", 14),
    "lambda": ("", "([=](int by) { return t * by; })(6)", 42),
    "namespaces": ("namespace a { enum class E { x = 4, y }; } namespace b = a;", "t + int(b::E::y)", 12),
    "vector": ("", "make_int2(t, 9).x * make_int2(t, 9).y", 63),
    "switch": (
        "__device__ int f(int x)"
        "{ switch (x) { case 7: x += 10; case 8: x += 20; break; default: ; } return x; }",
        "f(t)",
        37,
    ),
    "shuffle": ("", "__shfl_xor_sync(0xff, t, 1) + 2 * t", 20),
    "table": ("__device__ int f(int x) { int a[3] = {0, 10, 20}; return x + a[x / 3]; }", "f(t)", 27),
}


def furthest(before, body):
    """The last element of `out` that any of 8 threads writes; None when an index is unknown."""
    analysis = analyse(f"""{before}
        __global__ void k(char *out, int n) {{ int t = threadIdx.x; {body} }}
        void run(char *out) {{ k<<<1, 8>>>(out, 1000000); }}""")
    (kernel,) = analysis.kernels
    ((_, run),) = analysis.outcomes(kernel)
    assert analysis.status(kernel)[0] == ("partial" if run.uses[0].vague else "complete")
    return None if run.uses[0].vague else run.uses[0].high - 1


@pytest.mark.parametrize("name", CASES)
def test_an_index_is_followed_through(name):
    before, index, expected = CASES[name]
    assert furthest(before, f"out[{index}] = 0;") == expected


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        ("for (int j = t; j < n; j += 8) out[j] = 0;", 999999),
        ("for (int j = t; j <= n; j += blockDim.x) out[j] = 0;", 1000000),
        ("for (int j = n; j > 0; j -= 8) out[n - j + t] = 0;", 999999),
        ("char *p = out + t; for (int j = 0; j != n; j++, p += 8) *p = 0;", 7999999),
        ("int j = t; while (j < n) j += 24; out[j] = 0;", 1000015),
        ("int j = 0; do { out[j + t] = 0; j += 8; } while (j < n);", 999999),
        ("for (int y = 0; y < 1000; y++) for (int x = t; x < 1000; x += 8) out[y * 1000 + x] = 0;", 999999),
        ("for (int j = 8; j < n; j *= 2) out[j + t] = 0;", 524295),
    ],
)
def test_a_long_loop_is_seen_to_its_last_round(loop, expected):
    assert furthest("", loop) == expected


def test_what_skipped_rounds_compute_is_unknown():
    assert (
        furthest("", "int at = 0; for (int j = 0; j < n; j++) at = at * 3 % 101 + j % 2; out[at] = 0;")
        is None
    )


@pytest.mark.parametrize(
    ("before", "setup", "change"),
    [
        ("__device__ void set(int &x) { x = 5; }", "", "set(s.at)"),
        ("", "", "s.set()"),
        ("", "auto set = [&] { s = {5}; };", "set()"),
    ],
)
def test_what_a_skipped_round_may_change_by_reference_is_unknown(before, setup, change):
    struct = "struct S { int at; __device__ void set() { at = 5; } };"
    loop = f"S s{{900}}; {setup} for (int j = 0; j < n; j++) if (j == 5000) {change}; out[s.at] = 0;"
    assert furthest(struct + before, loop) is None
