"""Where launches come from, what a status says, and what an edit costs."""

import pytest

from tests.support.bugs import alarms
from tests.support.rules import analyse, report
from warplens_rules.analysis.analysis import Analyser, Cancelled
from warplens_rules.checks.engine import check
from warplens_rules.model.memory_reader import MemoryReader
from warplens_rules.model.workspace import Workspace

STAGE = "__global__ void stage(float *x) { __shared__ float s[64]; s[threadIdx.x] = x[threadIdx.x]; }\n"
PROTOTYPE = "__global__ void stage(float *x);\n"


def blocks(text, **settings):
    analysis = analyse(text, **settings)
    return [run.block for _, run in analysis.outcomes(analysis.kernels[0])]


def messages(text, **settings):
    return [each.message for each in alarms(report(text, **settings))]


@pytest.mark.parametrize(
    ("body", "verdict", "reason"),
    [
        ("x[threadIdx.x] = sinf(x[0 * threadIdx.x + 999]);", "complete", None),
        ("x[(int)x[threadIdx.x]] = 0;", "partial", "is not known, nor whether threads meet there (line 1)"),
        ("\nx[library::index()] = 0;", "partial", "`library::index` can't be followed (line 2)"),
        ('asm volatile("tcgen05.wait::ld.sync.aligned;");', "partial", "`tcgen05.wait::ld` is not modelled"),
        ("x[threadIdx.x] = ;", "skipped", "syntax error"),
    ],
)
def test_a_status_says_what_stopped_the_analysis(body, verdict, reason):
    (kernel,) = report(f"__global__ void k(float *x) {{ {body} }}").kernels
    assert kernel.analysis == verdict
    assert reason in kernel.reason if reason else kernel.reason is None


def test_a_template_is_complete_only_with_an_instantiation():
    text = "template <int N> __global__ void k(float *x) { x[N * threadIdx.x] = 0; }\n"
    assert "instantiation" in report(text).kernels[0].reason
    assert report(text + "void run(float *x) { k<2><<<1, 32>>>(x); }").kernels[0].analysis == "complete"


def test_each_instantiation_is_checked():
    text = """
        template <int N> __global__ void k() { __shared__ int s[N]; s[threadIdx.x] = 0; }
        void run() { k<64><<<1, 64>>>(); k<32><<<1, 64>>>(); }"""
    (message,) = messages(text)
    assert "has 32 elements" in message


def test_a_run_comment_is_a_launch():
    text = "// warplens: run <<<1, 64>>>(x = zeros(%d))\n" + STAGE
    assert messages(text % 64) == []
    (message,) = messages(text % 50)
    assert "`x[50]`" in message
    assert "the `run` comment" in message


def test_a_lone_kernel_gets_a_shape_that_fits_it():
    assert messages(STAGE) == []
    assert blocks(STAGE) == [(64, 1, 1)]


def test_launch_bounds_give_a_lone_kernel_its_shape():
    assert blocks(STAGE.replace("void", "void __launch_bounds__(48)")) == [(48, 1, 1)]


def test_given_shapes_serve_kernels_with_no_launch():
    (message,) = messages(STAGE, block=(128, 1, 1), grid=(1, 1, 1))
    assert "1 block of 128 threads" in message
    assert blocks(STAGE + "void run(float *x) { stage<<<1, 32>>>(x); }", block=(128, 1, 1)) == [(32, 1, 1)]


@pytest.mark.parametrize(
    "host",
    [
        "#define GO(k, n, ...) k<<<1, n>>>(__VA_ARGS__)\nvoid run(float *x) { GO(stage, 96, x); }",
        "void run(float *x) { void *a[] = {&x}; cudaLaunchKernel((void *)stage, 1, dim3(96), a, 0, 0); }",
        "void run(float *x) { void *a[] = {&x}; cudaLaunchCooperativeKernel((void *)stage, 1, 96, a); }",
        "void run(float *x) { auto k = &stage; k<<<1, 96>>>(x); }",
        "template <class K> void go(K k, float *x) { k<<<1, 96>>>(x); } void run(float *x) { go(stage, x); }",
        "struct Op { int n = 96; void go(float *x) { stage<<<1, n>>>(x); } };"
        "void run(float *x) { Op().go(x); }",
        "void run(float *x) { dim3 b; b.x = 96; auto go = [&] { stage<<<1, b>>>(x); }; go(); }",
    ],
)
def test_a_launch_is_found_however_it_is_spelled(host):
    assert blocks(STAGE + host) == [(96, 1, 1)]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("stage.cuh", {"app.cu": '#include "stage.cuh"\nvoid run(float *x) { stage<<<1, 96>>>(x); }'}),
        ("stage.cu", {"app.cu": PROTOTYPE + "void run(float *x) { stage<<<1, 96>>>(x); }"}),
        (
            "stage.cu",
            {
                "stage.h": PROTOTYPE,
                "app.cu": '#include "stage.h"\nvoid run(float *x) { stage<<<1, 96>>>(x); }',
            },
        ),
    ],
)
def test_a_launch_in_another_file_counts(name, files):
    (message,) = messages(STAGE, name=name, files=files)
    assert "the launch on app.cu:2" in message


@pytest.mark.parametrize("prefix", ["", "static "])
def test_a_namesake_in_an_unrelated_file_stays_apart(prefix):
    other = prefix + "__global__ void stage(float *x) {}\nvoid run(float *x) { stage<<<1, 96>>>(x); }"
    assert messages(STAGE, files={"other.cu": other}) == []


def test_namesakes_in_namespaces_stay_apart():
    text = f"namespace a {{ {STAGE} }} namespace b {{ __global__ void stage(float *x) {{}} }}\n"
    assert messages(text + "void run(float *x) { b::stage<<<1, 96>>>(x); }") == []
    assert messages(text + "void run(float *x) { a::stage<<<1, 96>>>(x); }")


class Session:
    TEXT = """
        __device__ int slot() { return threadIdx.x; }
        __global__ void first(float *x) { x[threadIdx.x] = 1; }
        __global__ void second(float *x) { __shared__ float s[64]; s[slot()] = 2; }
        void run(float *x) { first<<<1, 32>>>(x); second<<<1, 64>>>(x); }"""

    def __init__(self):
        self.reader = MemoryReader({"a.cu": self.TEXT})
        self.path = self.reader.path("a.cu")
        self.analyser = Analyser(Workspace(self.reader))

    def analyse(self, old="", new="", cancelled=None):
        self.reader.texts[self.path] = self.TEXT.replace(old, new, 1)
        return self.analyser.analyse(self.path, cancelled=cancelled)


@pytest.mark.parametrize(
    ("old", "new", "evaluated"),
    [
        ("= 1;", "= 10;", ["first"]),
        ("return threadIdx.x", "return 63 - threadIdx.x", ["second"]),
        ("1, 64", "1, 32", ["second"]),
        ("__device__", "// Moves every line.\n__device__", []),
    ],
)
def test_an_edit_evaluates_only_the_kernels_that_it_changes(old, new, evaluated):
    session = Session()
    before = [run for _, run in session.analyse().all_outcomes]
    after = session.analyse(old, new).all_outcomes
    assert [launch.kernel.name for launch, run in after if run not in before] == evaluated


def test_an_undo_evaluates_nothing():
    session = Session()
    before = [run for _, run in session.analyse().all_outcomes]
    assert session.analyse("= 1;", "= 10;").all_outcomes[0].run not in before
    assert [run for _, run in session.analyse().all_outcomes] == before


def test_a_kept_result_moves_with_its_kernel_and_ends_with_its_cause():
    session = Session()
    session.TEXT = session.TEXT.replace("1, 64", "1, 96")
    (before,) = alarms(check(session.analyse()))
    (after,) = alarms(check(session.analyse("__device__", "\n\n__device__")))
    assert after.span.start == before.span.start + 2
    assert "line 5" in before.message
    assert "line 7" in after.message
    assert alarms(check(session.analyse("s[64]", "s[96]"))) == []


def test_an_analysis_can_be_cancelled_at_any_point_and_leaves_nothing_wrong_behind():
    edit = ("s[slot()] = 2;", "for (int j = 0; j < 3; j++) s[slot() + j] = 2;")
    expected = check(Session().analyse(*edit))
    assert alarms(expected)
    for patience in range(100):
        session, polls = Session(), iter(range(patience))
        try:
            check(session.analyse(*edit, cancelled=lambda polls=polls: next(polls, None) is None))
        except Cancelled:
            assert check(session.analyse(*edit)) == expected
        else:
            break
    assert 0 < patience < 99


@pytest.mark.parametrize("index", ["blockIdx.x * 64 + threadIdx.x + a", "a + blockIdx.x * 64 + threadIdx.x"])
def test_a_range_is_not_left_empty(index):
    text = f"__global__ void k(int *x, int a, int b) {{ int i = {index}; if (i < b) x[i] = 0; }}"
    assert report(text).kernels[0].analysis == "complete"
    assert messages(text) == []


@pytest.mark.parametrize(("inside", "is_gap"), [("__CUDA_ARCH__", True), ("OTHER", False)])
def test_a_lambda_made_on_the_host_is_not_run_with_the_hosts_text(inside, is_gap):
    text = f"""template <class F> __global__ void k(F f) {{ f(threadIdx.x); }}
void run() {{
#ifndef __CUDA_ARCH__
    int unused;
#endif
    k<<<1, 32>>>([] __device__(int i) {{
        __shared__ int x[32];
#ifdef {inside}
        i -= 1;
#endif
        x[i + 1] = 0;
    }});
}}"""
    assert bool(messages(text)) != is_gap
    assert ("__CUDA_ARCH__" in (report(text).kernels[0].reason or "")) == is_gap


def test_a_lambda_takes_its_captures_to_the_device():
    text = """template <class F> __global__ void k(F f) { f(threadIdx.x); }
void run() {
    int *x;
    cudaMalloc(&x, 128);
    const int shift = SHIFT;
    k<<<1, 32>>>([=] __device__(int i) { x[i + shift] = 0; });
}"""
    assert messages(text.replace("SHIFT", "1"))
    assert report(text.replace("SHIFT", "0")).kernels[0].analysis == "complete"
