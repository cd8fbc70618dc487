import pytest

from tests.support.front_end import program_of
from tests.support.rules import analyse
from warplens_rules.checks.engine import check_with_gaps
from warplens_rules.model import ir
from warplens_rules.syntax.limits import MAX_FILE_SIZE, Refusal

BOMB = "#define A0 x\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(60))
FAN = {f"h{n}.h": f'#include "h{n + 1}.h"\n#include "h{n + 1}.h"\n' for n in range(40)}
REFUSED = {
    "many bombs": (
        BOMB + "".join(f"int a{n} = A{n};" for n in range(40, 60)),
        {},
        "limit of 2,000,000 tokens",
    ),
    "cycle": ('#include "a.h"', {"a.h": '#include "b.h"', "b.h": '#include "a.h"'}, "includes itself"),
    "chain": ('#include "h0.h"', {f"h{n}.h": f'#include "h{n + 1}.h"' for n in range(99)}, "64 levels"),
    "fan": ('#include "h0.h"', FAN, "20,000 includes"),
    "brackets": ("int a = " + "(" * 9000 + "1" + ")" * 9000 + ";", {}, "nests brackets"),
    "size": (" " * (MAX_FILE_SIZE + 1), {}, "larger than"),
    "binary": ("\x7fELF\0\0\1", {}, "binary"),
    "binary header": ('#include "a.h"', {"a.h": "ab\0\0"}, "a.h is a binary"),
    "UTF-16": ("int a;".encode("utf-16").decode("utf-8", "surrogateescape"), {}, "UTF-16"),
    "UTF-16 with no mark": ("int a;".encode("utf-16-le").decode(), {}, "UTF-16"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_input_past_a_limit_is_refused(case):
    text, headers, message = REFUSED[case]
    with pytest.raises(Refusal, match=message):
        program_of(text, headers)


def test_a_refusal_points_at_its_cause():
    text = '#include "a.h"'
    with pytest.raises(Refusal) as refused:
        program_of(text, {"a.h": "ab\0\0"})
    assert text[refused.value.span.start : refused.value.span.end] == '"a.h"'


OVERRUNS = {
    "object": (BOMB + "int a = A60;", "A60"),
    "used again and again": (BOMB + "A60\n" * 200, "A60"),
    "condition": (BOMB + "#if A60\n#endif", "A60"),
    "argument": ("#define D(x) x x\nint a = " + "D(" * 50 + "1" + ")" * 50 + ";", "D"),
    "pasting": ("#define J(x) x##x\n#define D(x) J(x)\n" + "D(" * 50 + "a" + ")" * 50, "D"),
    "nesting": ("#define F(x) x\nvoid f() { " + "F(" * 200 + "1" + ")" * 200 + "; }", "F"),
}


@pytest.mark.parametrize("case", OVERRUNS)
def test_a_macro_past_the_limit_costs_only_its_own_expansion(case):
    text, name = OVERRUNS[case]
    text += "\n#define N 32\n__global__ void k() { __shared__ int s[N]; s[N] = 0; }"
    found = check_with_gaps(analyse(text), ["out-of-bounds"])
    assert [each.rule for each in found.findings] == ["out-of-bounds"]
    macros = [gap for gap in found.gaps if gap.kind == "macro"]
    assert {(gap.name, text[gap.span.start : gap.span.end]) for gap in macros} == {(name, name)}


def test_a_kernel_with_a_macro_past_the_limit_is_not_judged():
    (kernel,) = program_of(BOMB + "__global__ void k() { A60; }").kernels
    assert kernel.body.damaged


def test_a_for_each_macro_that_rescans_is_within_the_limit():
    scans = "".join(f"#define SCAN{n + 1}(...) " + f"SCAN{n}(" * 4 + "__VA_ARGS__))))\n" for n in range(4))
    text = f"""#define SCAN0(...) __VA_ARGS__\n{scans}#define PARENS ()
        #define EACH(f, x, ...) f(x) __VA_OPT__(AGAIN PARENS(f, __VA_ARGS__))
        #define AGAIN() EACH
        #define DECLARE(n) void f##n({", ".join(["const float *"] * 20)});
        SCAN4(EACH(DECLARE, {", ".join(map(str, range(30)))}))"""
    assert [each.name for each in program_of(text).all_declarations()] == [f"f{n}" for n in range(30)]


@pytest.mark.parametrize(
    ("before", "condition", "is_read"),
    [
        ("", "ifdef USE_PLUGIN", True),
        ("#include <cstdio>", "if defined(A) && B", True),
        ("", "if WITH_CUDA || WITH_OTHER", True),
        ("", "ifdef _WIN32", False),
        ("", "if 0", False),
        ("", "if VERSION > 3", False),
        ("#define OLD 0", "if OLD", False),
        ("int other;", "ifdef USE_PLUGIN", False),
    ],
)
def test_a_file_that_lies_wholly_under_a_build_option_is_read_with_it(before, condition, is_read):
    assert bool(program_of(f"{before}\n#{condition}\n__global__ void k() {{}}\n#endif\n").kernels) == is_read


@pytest.mark.parametrize(
    ("first", "second", "last", "kernels"),
    [
        ("WITH_CUDA", "WITH_ROCM", '#error "no backend"', ["first"]),
        ("WITH_ROCM", "WITH_CUDA", '#error "no backend"', ["second"]),
        ("WITH_CUDA", "WITH_ROCM", "__global__ void last() {}", ["last"]),
        ("WITH_CUDA", "1", '#error "no backend"', ["second"]),
        ("!WITH_OTHER", "WITH_OTHER", '#error "no backend"', ["first"]),
    ],
)
def test_a_file_that_demands_a_build_option_is_read_with_one(first, second, last, kernels):
    program = program_of(
        f"#if {first}\n__global__ void first() {{}}\n#elif {second}\n__global__ void second() {{}}\n"
        f"#else\n{last}\n#endif\n"
    )
    assert [kernel.name for kernel in program.kernels] == kernels


def test_guarded_cycles_are_fine():
    headers = {
        "a.h": '#pragma once\n#include "b.h"\nint a;',
        "b.h": '#ifndef B\n#define B\n#include "a.h"\nint b;\n#endif',
    }
    program = program_of('#include "a.h"\n#include "b.h"', headers)
    assert [each.name for each in program.all_declarations()] == ["b", "a"]


DEEP = {
    "parentheses": "x = " + "(" * 240 + "1" + ")" * 240 + ";",
    "calls": "f(" * 240 + ")" * 240 + ";",
    "blocks": "{;" * 240 + "}" * 240,
    "lambdas": "[&] {" * 200 + "};" * 200,
    "negations": "x = " + "!" * 3000 + "1;",
    "sum": "x = " + "1 + " * 3000 + "1;",
    "members": "x" + ".a" * 3000 + ";",
    "conditions": "if (x) " * 3000 + ";",
    "branches": "if (x) f(); else " * 3000 + ";",
    "templates": "A<" * 500 + "int" + ">" * 500 + " a;",
    "pointers": "int " + "*" * 3000 + "p;",
}


@pytest.mark.parametrize("case", DEEP)
def test_code_too_deep_to_lower_is_unsupported(case):
    (kernel,) = program_of(f"__global__ void k() {{ {DEEP[case]} }}").kernels
    assert any(isinstance(node, ir.Unsupported) and "nested" in node.what for node in kernel.walk())
