"""What is out of sight is an input, and what the unit says of a kernel is used without a call to follow."""

import pytest

from tests.support.rules import analyse, report
from warplens_rules.analysis.analysis import Analyser
from warplens_rules.checks.engine import check
from warplens_rules.model.memory_reader import MemoryReader
from warplens_rules.model.workspace import Workspace
from warplens_rules.semantics.entities import Pack, spelling


def racy(count, parameters=""):
    """Shows its race only if `count` has a value."""
    return f"""__global__ void k(float *out{parameters}) {{
        __shared__ float s[64];
        for (int i = threadIdx.x; i < {count} && i < 64; i += 64) s[i] = i;
        if (threadIdx.x < 64) out[threadIdx.x] = s[63 - threadIdx.x];
    }}"""


GIVEN = racy("n", ", int n")
COUNTS = {
    "constant": f"__constant__ int n; {racy('n')} void f(float *p) {{ k<<<1, 64>>>(p); }}",
    "constant, no launch": f"__constant__ int n; {racy('n')}",
    "field of a constant": f"struct P {{ float x; int n; }}; __constant__ P c; {racy('c.n')}",
    "shared pointer": f"struct T {{ int n; }}; {GIVEN}"
    "void f(float *p, std::shared_ptr<T> t) { k<<<1, 64>>>(p, t->n); }",
    "unseen struct": f"struct T {{ int n; }}; T shape(); {racy('t.n', ', T t')}"
    "void f(float *p) { k<<<1, 64>>>(p, shape()); }",
    "stored by a call": f"void ask(int &); {GIVEN} void f(float *p) {{ int n; ask(n); k<<<1, 64>>>(p, n); }}",
    "read": f'{GIVEN} void f(float *p) {{ int n; scanf("%d", &n); k<<<1, 64>>>(p, n); }}',
    "library's field": f"{GIVEN} void f(float *p, cv::Mat m) {{ k<<<1, 64>>>(p, m.rows); }}",
    "tie": f"""{GIVEN} void f(float *p, std::vector<std::tuple<int, int>> plan) {{
        int at, n; std::tie(at, n) = plan[0]; k<<<1, 64>>>(p, n); }}""",
}


@pytest.mark.parametrize("case", COUNTS)
def test_a_count_from_out_of_sight_is_an_input(case):
    analysis = analyse(COUNTS[case])
    assert [each.rule for each in check(analysis, ["data-race"]).findings] == ["data-race"]
    assert all(launch.is_known for launch in analysis.all_launches)


def test_a_constant_that_is_set_in_sight_keeps_its_value():
    text = """__constant__ int n; __global__ void k(int *x) { x[n] = 0; }
    int main() { int *p, last = 3; cudaMalloc(&p, 16); cudaMemcpyToSymbol(n, &last, 4); k<<<1, 1>>>(p); }"""
    assert report(text, "out-of-bounds").findings == ()
    assert report(text.replace("= 3", "= 4"), "out-of-bounds").findings[0].severity == "error"


def test_a_constant_that_counts_bits_is_not_taken_for_a_size():
    text = """struct P { int mask, bits, n; }; __constant__ P c;
    __global__ void k(int *x) { if ((threadIdx.x & c.mask) == 0) x[threadIdx.x >> c.bits] = c.n; }
    void f(int *p) { k<<<1, 64>>>(p); }"""
    assert [each.name for each in analyse(text).all_launches[0].inputs] == ["c.n"]


def test_asking_an_object_twice_gives_one_input():
    text = "__global__ void k(int, int) {} void f(Image &m) { k<<<m.size(0), 32>>>(m.size(0), m.size(1)); }"
    assert [each.name for each in analyse(text).all_launches[0].inputs] == ["m.size(0)", "m.size(1)"]


TEMPLATE = "template <class T, int N> __global__ void k(T *x) { x[N] = 0; }"
INSTANCES = {
    "explicit, in part deduced": "template <int N, class T> __global__ void k(T *x) {}"
    "template __global__ void k<7>(double *);",
    "address taken": f"{TEMPLATE} void *chosen() {{ return (void *)k<double, 7>; }}",
    "through a caller": f"""{TEMPLATE} template <int N> void *chosen() {{ return (void *)k<double, N>; }}
        void *f() {{ return chosen<7>(); }}""",
    "class": f"""{TEMPLATE} template <class T> struct S {{ void go(T *p) {{ k<T, 7><<<1, 1>>>(p); }} }};
        template struct S<double>;""",
    "namespace alias": f"""namespace a::b {{ template <class T, int N> __global__ void k(T *x); }}
        namespace c = a::b;
        {TEMPLATE.replace("void k", "void c::k")} void f(double *p) {{ a::b::k<double, 7><<<1, 1>>>(p); }}""",
}


@pytest.mark.parametrize("case", INSTANCES)
def test_template_arguments_come_from_the_unit(case):
    analysis = analyse(INSTANCES[case])
    launch, _ = analysis.outcomes(analysis.kernels[0])[0]
    assert sorted(spelling(Pack(launch.instance.arguments)).split(", ")) == ["7", "double"]


def test_a_stored_pointer_launches_the_only_kernel_that_fits():
    text = """__global__ void k(float *x) { x[threadIdx.x] = 0; }
    struct Plan { void (*kernel)(float *); };
    void choose(Plan *plan) { plan->kernel = k; }
    void go(Plan *plan) { float *p; cudaMalloc(&p, 128); plan->kernel<<<1, 64>>>(p); }"""
    assert len(report(text, "out-of-bounds").findings) == 1
    rival = "__global__ void other(float *x) {} void choose_other(Plan *plan) { plan->kernel = other; }"
    assert report(text + rival, "out-of-bounds").findings == ()


def test_a_file_included_once_for_each_type_is_checked_with_each():
    body = "__global__ void NAME(T *x) { __shared__ char s[128]; ((T *)s)[threadIdx.x] = x[0]; }\n"
    body += "void go(T *p) { NAME<<<1, 32>>>(p); }"
    types = "".join(
        f'#define T {t}\n#define NAME k_{t}\n#include "generic.cuh"\n#undef T\n#undef NAME\n'
        for t in ("float", "double")
    )
    (finding,) = report(body, "out-of-bounds", name="generic.cuh", files={"all.cu": types}).findings
    assert "(16,0,0)" in finding.message


def test_device_functions_in_another_file_are_followed_through_their_edits():
    texts = {
        "a.h": "__device__ int at(int i); struct Row { int step; __device__ int at(int i) const; };",
        "a.cu": '#include "a.h"\n__device__ int at(int i) { return i; }\n'
        "__device__ int Row::at(int i) const { return i * step; }",
        "main.cu": """#include "a.h"
        __global__ void k() { __shared__ int s[32]; s[Row{1}.at(at(threadIdx.x))] = 0; }
        void f() { k<<<1, 32>>>(); }""",
    }
    reader = MemoryReader(texts)
    analyser = Analyser(Workspace(reader))
    before = check(analyser.analyse(reader.path("main.cu")), ["out-of-bounds"])
    assert (before.findings, before.kernels[0].analysis) == ((), "complete")
    reader.texts[reader.path("a.cu")] = texts["a.cu"].replace("i * step", "i + step")
    assert len(check(analyser.analyse(reader.path("main.cu")), ["out-of-bounds"]).findings) == 1


def test_a_grid_from_a_helper_in_another_file_is_known():
    text = """int blocks_for(int n, int each);
    __global__ void k(float *x) { x[blockIdx.x * 32 + threadIdx.x] = 0; }
    void f() { float *p; cudaMalloc(&p, 400); k<<<blocks_for(100, 32), 32>>>(p); }"""
    helper = "int blocks_for(int n, int each) { return (n + each - 1) / each; }"
    assert report(text, "out-of-bounds", files={"util.cpp": helper}).findings[0].severity == "error"


COMPLETE = {
    "a loop up to a constant": """__constant__ int n;
        __global__ void k(float *x) { for (int i = 0; i < n; ++i) x[threadIdx.x * n + i] = 0; }""",
    "a pointer in a device variable": "__device__ float *x; __global__ void k() { x[threadIdx.x] = 0; }",
    "defaults in a declaration with no body": """template <int N, class T = float> struct V;
        template <class T> struct V<2, T> { T a, b; };
        __global__ void k(V<2> *x) { x[threadIdx.x].a = 0; }""",
    "a texture": "texture<float, 2> t; __global__ void k(float *x) { x[threadIdx.x] = tex2D(t, 0, 0); }",
    "aligned storage": """__global__ void k(float *x, float *y) {
        using Four = std::aligned_storage<16, 16>::type;
        ((Four *)x)[threadIdx.x] = ((Four *)y)[threadIdx.x]; }""",
    "a view's accessor in a long loop": """struct View {
        float *p; int width; __device__ float *at(int y, int x) { return &p[y * width + x]; } };
        __global__ void k(View v) { for (int y = 0; y < 999; ++y) *v.at(y, 0) = 1; }""",
    "a type from a library's result": """template <class T> __global__ void k(T *x) { x[threadIdx.x] = 0; }
        void f(Tensor *t) { k<<<1, 32>>>(data_of(t)); }""",
    "a header under a build option": """#include "optional.h"
        __global__ void k(float *x) { x[place()] = 0; }""",
}


@pytest.mark.parametrize("case", COMPLETE)
def test_it_leaves_no_gap(case):
    files = {"optional.h": "#ifdef WITH_GPU\n__device__ int place() { return threadIdx.x; }\n#endif"}
    assert [(each.analysis, each.reason) for each in report(COMPLETE[case], files=files).kernels] == [
        ("complete", None)
    ]


def test_a_functor_is_checked_in_the_kernel_of_a_header():
    header = """template <class F> __global__ void each(F f) { f(threadIdx.x); }
    template <class F, class... A> void launch(int n, A... a) { each<<<1, n>>>(F{a...}); }"""
    text = """#include "each.cuh"
    struct Clear { float *p; __device__ void operator()(int i) const { p[i] = 0; } };
    void f(float *p) { launch<Clear>(64, p); }
    void g() { float *p; cudaMalloc(&p, 128); f(p); }"""
    (finding,) = report(text, "out-of-bounds", files={"each.cuh": header}).findings
    assert text[finding.span.start : finding.span.end] == "p[i] = 0"


def test_typeid_tells_types_apart():
    text = """__global__ void k(int) {}
    template <class T> void f() { k<<<1, 1>>>((typeid(T) == typeid(float))
        + 2 * (typeid(T) != typeid(int))); }
    template void f<float>();"""
    assert analyse(text).all_launches[0].arguments[0].data == 3


def test_a_range_of_two_inputs_is_not_empty():
    text = """__global__ void k(float *x, int first, int last) {
        int i = blockIdx.x * blockDim.x + threadIdx.x + first; if (i < last) x[i] = 0; }
    void f(float *x, int a, int b) { k<<<(b - a - 1) / 64 + 1, 64>>>(x, a, b); }"""
    assert analyse(text).all_launches[0].grid_shape == (16, 1, 1)


def test_a_table_of_function_pointers_is_a_variable():
    program = analyse("int one(int); int (*table[2])(int) = {one, one}; int after;").program
    assert [chunk.text for chunk in program.chunks()][1] == "int (*table[2])(int) = {one, one};"
