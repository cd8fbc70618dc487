"""Nothing is skipped in silence."""

import json

import pytest

from tests.support.cli import warplens, write
from warplens.cli import main
from warplens.project.checker import Checker
from warplens.project.projects import Projects
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model.run_comments import comment_errors, kernel_comments

FILL = "__global__ void fill(float *o) { o[threadIdx.x] = 1; }\n"
SHIFT = """__global__ void shift(float *v) {
    __shared__ float tile[64];
%s
    tile[threadIdx.x + 1] = v[threadIdx.x];
#else
    tile[threadIdx.x] = v[threadIdx.x];
#endif
    __syncthreads();
    v[threadIdx.x] = tile[63 - threadIdx.x];
}
void run(float *v) { shift<<<1, 64>>>(v); }
"""


def analysed(folder, text, **files):
    write(folder, {"a.cu": text, **{name.replace("_", "."): each for name, each in files.items()}})
    checker = Checker(Projects().of(str(folder / "a.cu")))
    return checker, checker.analyse(str(folder / "a.cu"))


def report_of(folder, text, **files):
    checker, analysis = analysed(folder, text, **files)
    report = checker.report(analysis)
    assert report.failures == ()
    return report


def alarms(report):
    return [(x.rule, x.message.partition(":")[0]) for x in report.findings if x.severity == "error"]


@pytest.mark.parametrize(
    ("text", "kind", "name", "words"),
    [
        ("#ifdef X\n__global__ void k() {}\n#endif", "kernel", "k", "`#ifdef X` on line 2"),
        ("#if 1\n#else\nvoid f() { fill<<<1, 1>>>(0); }\n#endif", "launch", "fill", "`#else` on line 3"),
        ("#define K __global__ void k() {}", "kernel", "k", "macro `K`"),
        ('auto text = R"(__global__ void k() {})";', "kernel", "k", "in a string"),
        ("#define GO fill<<<1, 1>>>(0)", "launch", "fill", "macro `GO`"),
        ("#define DROP(x)\nDROP(__global__ void k() {})", "kernel", "k", "a macro leaves it out"),
        ("UNKNOWN(a, __global__ void k() { f(); });", "kernel", "k", "parse"),
        ("__global__ void k() { int i = 1 }", "kernel", "k", "syntax error"),
        ("__device__ int f() { return 1 }", "function", "f", "syntax error"),
        ("void f(float *o) { fill<<<1, 1>>>(o); 1 }", "launch", "fill", "`f` does not parse"),
        ("void f(float *o) { if (0) fill<<<1, 1>>>(o); }", "launch", "fill", "no evaluated path"),
        ("#define GO fill<<<1, 1>>>(o); g<<<1, 1>>>()\nvoid f(float *o) { GO; }", "launch", "g", "not known"),
        ("void f(void (*g)()) { g<<<1, 1>>>(); }", "launch", "g", "not known which"),
        ("void f(void *g) { cudaLaunchKernel(g, 1, 1, 0, 0, 0); }", "launch", "g", "not known which"),
        ("__global__ void k(); void f() { k<<<1, 1>>>(); }", "launch", "k", "definition was not found"),
        ("__global__ void k(float *o) { fill<<<1, 1>>>(o); }", "launch", "fill", "from device code"),
        ("auto f = [](float *o) { fill<<<1, 1>>>(o); };", "launch", "fill", "no function"),
    ],
)
def test_what_is_not_analysed_is_named(tmp_path, text, kind, name, words):
    gaps = report_of(tmp_path, FILL + text).gaps
    assert [(gap.name, words in gap.reason) for gap in gaps if gap.kind == kind] == [(name, True)], gaps


def test_what_is_analysed_is_no_gap(tmp_path):
    text = """#define KERNEL(name) __global__ void name(float *o) { o[threadIdx.x] = 1; }
#define GO(k) k<<<1, 32>>>(o)
KERNEL(a) // __global__ void no() {}
template <class T> __global__ void b(T *o);
template <class T> __global__ void b(T *o) { o[threadIdx.x] = 1; }
template __global__ void b<int>(int *);
struct S { template <class T> friend S operator<<<T>(S, T); };
void f(float *o) { puts("k<<<1, 1>>>()"); GO(a); b<float><<<1, 32>>>(o); auto c = [&] { GO(a); }; c(); }
"""
    assert report_of(tmp_path, text).gaps == ()


def test_a_header_that_is_included_twice_is_not_left_out(tmp_path):
    checker, _ = analysed(tmp_path, '#include "k.h"\n' * 2, k_h=f"#ifndef K\n#define K\n{FILL}#endif\n")
    assert checker.report(checker.analyse(str(tmp_path / "k.h"))).gaps == ()


@pytest.mark.parametrize(
    ("test", "target"),
    [
        ("#if __CUDA_ARCH__ >= 900", "sm_90"),
        ("#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700", "sm_60"),
        ("#if __CUDA_ARCH__ == 890", "sm_89"),
        ("#ifdef __CUDA_ARCH_FEAT_SM90_ALL", "sm_90a"),
        ("#if __CUDA_ARCH__ >= 800\ntile[threadIdx.x] = 0;\n#elif __CUDA_ARCH__ >= 700", "sm_75"),
        ('#include "arch.h"\n#ifdef NEWEST', "sm_100"),
    ],
)
def test_the_branch_for_another_gpu_is_checked(tmp_path, test, target):
    header = "#define ARCH __CUDA_ARCH__\n#if ARCH >= 900\n#if ARCH >= 1000\n#define NEWEST\n#endif\n#endif\n"
    assert alarms(report_of(tmp_path, SHIFT % test, arch_h=header)) == [("out-of-bounds", f"On {target}")]


@pytest.mark.parametrize(
    ("statement", "target"),
    [
        ("if constexpr (__CUDA_ARCH__ >= 900) BAD;", "sm_90"),
        ("if (ARCH / 10 < 70) BAD;", "sm_60"),
        ("constexpr int arch = __CUDA_ARCH__; if constexpr (arch == 860) BAD;", "sm_86"),
        ("NV_IF_TARGET(NV_PROVIDES_SM_100, (int a, b; BAD;))", "sm_100"),
        ("NV_IF_ELSE_TARGET(NV_PROVIDES_SM_80, s[0] = 1;, (BAD;));", "sm_75"),
        (
            "NV_DISPATCH_TARGET(NV_IS_HOST, (abort();), NV_IS_EXACTLY_SM_89, (BAD;), NV_ANY_TARGET, ())",
            "sm_89",
        ),
        ("NV_IF_TARGET(NV_IS_HOST, (BAD;), (s[0] = 1;))", None),
    ],
)
def test_a_test_outside_the_preprocessor_adds_its_target(tmp_path, statement, target):
    text = f"""#define ARCH __CUDA_ARCH__
__global__ void k() {{ __shared__ int s[2]; {statement.replace("BAD", "s[2] = 1")} }}
void f() {{ k<<<1, 1>>>(); }}"""
    report = report_of(tmp_path, text)
    assert alarms(report) == [("out-of-bounds", f"On {target}")] * bool(target) and not report.gaps


SLOT = """__host__ __device__ int slot() {
#if __CUDA_ARCH__ >= 900
return 32;
#endif
return 0; }
"""
TAKES = "template <class T> __global__ void k(T f) { __shared__ int s[32]; s[f() + threadIdx.x] = 1; }\n"


@pytest.mark.parametrize(
    "text",
    [
        SLOT + TAKES + "void f() { k<<<1, 32>>>([] __device__ () { return slot(); }); }",
        SLOT
        + TAKES
        + "struct F { __device__ int operator()() { return slot(); } }; void f() { k<<<1, 32>>>(F()); }",
        f"struct F {{ {SLOT.replace('slot', 'operator()')} }};" + TAKES + "void f() { k<<<1, 32>>>(F()); }",
    ],
)
def test_a_branch_in_code_that_a_kernel_is_handed_is_checked(tmp_path, text):
    assert alarms(report_of(tmp_path, text)) == [("out-of-bounds", "On sm_90")]


def test_a_branch_that_no_run_reaches_adds_no_target(tmp_path, monkeypatch):
    kernel = (
        '#include "slot.h"\n__global__ void k(int *o) { *o = slot(1); } void f(int *o) { k<<<1, 1>>>(o); }'
    )
    checker, analysis = analysed(tmp_path, kernel, slot_h=SLOT + "__device__ int slot(int i) { return i; }")
    monkeypatch.delattr("warplens_rules.analysis.analysis.Analysis.for_target")
    assert analysis.program.readings[1].target_tests and checker.report(analysis).failures == ()


def test_another_target_takes_the_launch_from_another_file(tmp_path):
    kernel, launch = (SHIFT % "#if __CUDA_ARCH__ >= 900").split("void run")
    other = "__global__ void shift(float *v);\nvoid run" + launch
    assert alarms(report_of(tmp_path, kernel, b_cu=other)) == [("out-of-bounds", "On sm_90")]


def test_another_target_leaves_the_host_code_unevaluated(tmp_path, monkeypatch):
    checker, analysis = analysed(tmp_path, SHIFT % "#if __CUDA_ARCH__ >= 900")
    assert analysis.traces
    monkeypatch.delattr("warplens_rules.analysis.survey.Survey.cover")
    assert alarms(checker.report(analysis)) == [("out-of-bounds", "On sm_90")]


def test_a_target_that_is_set_is_the_only_one(tmp_path):
    assert (
        alarms(report_of(tmp_path, SHIFT % "#if __CUDA_ARCH__ >= 900", warplens_toml='arch = "sm_80"')) == []
    )


def test_a_branch_in_a_header_is_checked(tmp_path):
    header = "__device__ int slot() {\n#if __CUDA_ARCH__ >= 900\nreturn 32;\n#endif\nreturn 0; }"
    text = """#include "slot.h"
__global__ void k() { __shared__ int s[32]; s[slot() + threadIdx.x] = 1; }
void f() { k<<<1, 32>>>(); }"""
    assert alarms(report_of(tmp_path, text, slot_h=header)) == [("out-of-bounds", "On sm_90")]


def test_a_kernel_for_another_gpu_is_no_gap_and_its_ignore_is_used(tmp_path):
    kernel = "__global__ void k() { __shared__ int s[2]; s[2] = 1; } // warplens: ignore[out-of-bounds]"
    report = report_of(tmp_path, f"#if __CUDA_ARCH__ >= 900\n{kernel}\n#endif\n")
    assert ([x.analysis for x in report.kernels], report.gaps, report.findings) == (["complete"], (), ())


def test_every_format_names_a_kernel_that_does_not_parse(tmp_path):
    write(
        tmp_path,
        {"a.cu": FILL + "__global__ void k() { int i = 1 }\n#if 0\n__global__ void old() {}\n#endif"},
    )
    done = warplens(tmp_path, "check")
    assert (done.returncode, "No findings" in done.stdout) == (1, False)
    assert "a.cu:2:17: warning: The kernel `k`" in done.stdout and "a.cu:4: The kernel `old`" in done.stdout
    found = json.loads(warplens(tmp_path, "check", "--format", "json").stdout)
    assert [(x["name"], x["line"]) for x in found["not_analysed"]] == [("k", 2), ("old", 4)]
    assert [x["analysis"] for x in found["kernels"]] == ["complete", "skipped", "skipped"]


@pytest.mark.parametrize("name", ["a.hip", "a.ipynb", "a.py", "a.cpp"])
def test_another_language_is_refused_and_left_alone(tmp_path, monkeypatch, capsys, name):
    text = f"#include <hip/hip_runtime.h>\n{FILL}void f(float *o) {{ fill<<<1, 32>>>(o); }}\n"
    write(tmp_path, {name: text})
    monkeypatch.chdir(tmp_path)
    assert (main(["check", "--fix", name]), main(["check"])) == (2, 2)
    assert "reads only CUDA C++" in capsys.readouterr().err and (tmp_path / name).read_text() == text
    write(tmp_path, {"b.cu": FILL})
    assert main(["check"]) == 0


def test_text_of_no_known_kind_is_refused(tmp_path):
    write(tmp_path, {"a.js": "let a = 1;", "b.kernel": FILL})
    assert (main(["check", str(tmp_path / "a.js")]), main(["check", str(tmp_path / "b.kernel")])) == (2, 0)


def test_a_crash_of_a_command_gives_status_2(monkeypatch, capsys):
    monkeypatch.setattr("warplens.cli.explain.run", lambda _: 1 / 0)
    assert (main(["explain"]), "internal error" in capsys.readouterr().err) == (2, True)


def test_an_internal_error_gives_status_2(tmp_path, monkeypatch, capsys):
    write(tmp_path, {"a.cu": FILL})
    monkeypatch.setattr(Analysis, "status", lambda *_: 1 / 0)
    assert main(["check", str(tmp_path), "--fail-on", "never"]) == 2
    assert "No findings" not in capsys.readouterr().out


@pytest.mark.parametrize(
    "comment",
    [
        "// warplens: expects o[0] == 5",
        "// warplens expect o[0] == 5",
        "// Warplens: expect o[0] == 5",
        "/* warplens: run <<<1, 1>>>() */",
    ],
)
def test_a_misspelt_comment_is_reported_and_stops_a_run(tmp_path, comment):
    _, analysis = analysed(tmp_path, f"{comment}\n{FILL}// Warplens runs it.\n")
    assert len(comment_errors(analysis.program, analysis.constant)) == 1
    assert len(kernel_comments(analysis.program, analysis.kernels[0], analysis.constant).errors) == 1


def test_a_sampled_shared_size_takes_no_memory(tmp_path):
    resource = pytest.importorskip("resource")
    text = """__global__ void k(long *o, long n) { extern __shared__ long s[]; s[threadIdx.x] = n; }
void f(long *o, size_t h, size_t w) { k<<<h * w / 128, 128, 8 * h * w>>>(o, h * w); }"""
    write(tmp_path, {"a.cu": text})
    done = warplens(
        tmp_path, "check", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30,) * 2)
    )
    assert done.returncode < 2, done.stderr
