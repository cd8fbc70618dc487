import random
import re
import shutil
import subprocess

import pytest

from tests.support.front_end import MAIN, program_of, written
from warplens_rules.model import ir
from warplens_rules.syntax.c_expression import parse_c_expression


def output(text, device=False, **options):
    return "".join("".join(chunk.text for chunk in program_of(text, **options).chunks(device)).split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#define N 4\nint a[N], NN;", "inta[4],NN;"),
        ('#define N 4\nauto s = "N"; // N', 'autos="N";'),
        ("#define F(a, b) b - a\nint x = F(g(1, 2), 3);", "intx=3-g(1,2);"),
        ("#define F(a) a\nint F;", "intF;"),
        ("#define F(a) a + 1\n#define G F\nint x = G(2);", "intx=2+1;"),
        ("#define x x + y\n#define y x\nint a = x;", "inta=x+x;"),
        ("#define f(a) a*g\n#define g(a) f(a)\nint a = f(2)(9);", "inta=2*9*g;"),
        ('#define S(a) #a\nauto s = S(f("x"));', 'autos="f(\\"x\\")";'),
        ("#define J(a, b) a##b\n#define xy 7\nint a = J(x, y) + J(, z) + J(1, );", "inta=7+z+1;"),
        ("#define P(f, ...) p(f, ##__VA_ARGS__)\nint a = P(1) + P(1, 2, 3);", "inta=p(1)+p(1,2,3);"),
        ("#define P(...) p(0 __VA_OPT__(,) __VA_ARGS__)\nint a = P() + P(1);", "inta=p(0)+p(0,1);"),
        ("#define P(rest...) p(rest)\nint a = P(1, 2);", "inta=p(1,2);"),
        ("#define A 1 /* one\n two */ + \\\r\n 2\nint a = A;", "inta=1+2;"),
        ("#define A 1\nint a = A;\n#undef A\nint b = A;", "inta=1;intb=A;"),
        ("#define F(a) a\nint a = F(1\n#if 0\n+ 2\n#endif\n);", "inta=1;"),
        ('#define A 1\n#pragma push_macro("A")\n#undef A\n#pragma pop_macro("A")\nint a = A;', "inta=1;"),
        ('auto s = R"(\n#define A 1\n)"; int a = A;', 'autos=R"(#defineA1)";inta=A;'),
        (
            "#if 0\nit's\n#if 1\nint a;\n#else\nint b;\n#endif\n#elif 1\nint c;\n#else\nint d;\n#endif",
            "intc;",
        ),
        ("int a = INT_MAX + 1'000'000;", "inta=INT_MAX+1'000'000;"),
    ],
)
def test_expansion(text, expected):
    assert output(text) == expected


def test_an_expansion_never_joins_its_neighbours():
    assert "- -1" in program_of("#define M -1\nint a = -M;").chunks()[0].text


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("defined(A) && !defined B && A == 3", True),
        ("-1 < 0u", False),
        ("-7 / 2 == -3 && -7 % 2 == -1", True),
        ("0 && 1 / 0", False),
        ("1 || 1 / 0", True),
        ("'a' == 97 ? 0x10 == 020 : 0", True),
        ("UNKNOWN || __has_feature(x)", False),
        ("true and not false", True),
        ('__has_include("there.h") && !__has_include(<absent/absent.h>)', True),
        ("__cplusplus >= 201103L && CUDART_VERSION >= 11000 && defined(__CUDACC__)", True),
        ("__has_include(<cub/cub.cuh>) && __has_include(<mma.h>) && __has_include(<unistd.h>)", True),
        ("__has_include(<windows.h>) || __has_include(<hip/hip_runtime.h>)", False),
        ("CUB_VERSION >= 101300 && !defined(CUDNN_MAJOR)", True),
        ("1 +", False),
    ],
)
def test_conditions(condition, holds):
    text = f"#if {condition}\nint a;\n#endif"
    assert bool(output(text, headers={"there.h": ""}, defines=("A=3",))) == holds


def test_only_the_device_reading_has_an_architecture():
    text = "#if __CUDA_ARCH__ >= 900\nint a;\n#elif __CUDA_ARCH__\nint b;\n#else\nint c;\n#endif\nint d;"
    assert [output(text), output(text, True)] == ["intc;intd;", "intb;intd;"]
    assert output(text, True, arch="sm_90a") == "inta;intd;"
    program = program_of(text)
    assert program.declarations("d") == program.declarations("d", device=True)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_random_macros_expand_as_in_gcc():
    chooser = random.Random(7)

    def terms(names, depth):
        choices = [*names, "A", "B", "1", "+", *(["F({})", "G({}, {})", "({})"] if depth else [])]
        picked = chooser.choices(choices, k=chooser.randint(1, 3))
        return " ".join(
            each.format(*(terms(names, depth - 1) for _ in range(each.count("{")))) for each in picked
        )

    texts = [
        f"#define A {terms([], 1)}\n#define B {terms([], 1)}\n#define F(x) {terms(['x'], 1)}\n"
        f"#define G(x, y) {terms(['x', 'y', '#y'], 1)}\n"
        f"int a = {terms([], 2)};\n#undef A\n#undef B\n#undef F\n#undef G\n"
        for _ in range(150)
    ]
    gcc = subprocess.run(
        ["gcc", "-E", "-P", "-xc", "-"], input="".join(texts), text=True, capture_output=True, check=True
    )
    assert [output(text) for text in texts] == [re.sub(r"\s", "", line) for line in gcc.stdout.splitlines()]


@pytest.mark.parametrize("header", [False, True])
def test_spans_lead_back_through_macros(header):
    padding = "pad();" * 50
    text = (
        f"#define N 32\n#define AT(i) data[(i) * N]\nvoid f() {{ /* é */ AT(x + 1) = y[N] + z; {padding} }}"
    )
    program = program_of('#include "a.h"', {"a.h": text}) if header else program_of(text)
    nodes = {" ".join(node.text.split()): node for node in program.functions()[0].walk()}
    found = {key: (written(program, node), program.span(node).from_macro) for key, node in nodes.items()}
    assert found["x + 1"] == ("x + 1", False)
    assert found["data[(x + 1) * 32]"] == found["data"] == ("AT(x + 1)", True)
    assert found["32"] == ("N", True)
    assert found["y[32] + z"] == ("y[N] + z", False)
    inside = program.span(nodes["data"]).definition
    assert text[inside.start : inside.end] == "data"


def test_text_between_two_arguments_is_from_the_macro():
    program = program_of("#define ADD(a, b) a + b\nint x = ADD(p, q);")
    sum_ = program.declarations("x")[0].initial
    assert (written(program, sum_), program.span(sum_).from_macro) == ("ADD(p, q)", True)
    assert not program.span(sum_.left).from_macro


@pytest.mark.parametrize(
    "vary",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: text.replace("\n__global__", "\n\f__global__"),
        lambda text: text.replace("note", b"\xd6\xd0\xe9".decode("utf-8", "surrogateescape") + "😀"),
    ],
)
def test_encodings_and_line_ends_change_nothing(vary):
    clean = "#define N \\\n  4 // note\n__global__ void k(int *a) { /* note */\n  a[N] = i;\n}\n"
    program = program_of(vary(clean))
    (kernel,) = program.kernels
    leaves = [written(program, node) for node in kernel.walk() if isinstance(node, ir.Name | ir.Number)]
    assert leaves == ["a", "N", "i"]


def test_comments_macros_and_includes_are_listed():
    text = '#include <cstdio>\n#include "a.h"\n#define F(x, ...) x\n'
    text += 'int a; // warplens: ignore[r]  \r\nauto s = "// warplens: no";'
    program = program_of(text, {"a.h": ""})
    assert [(each.name, each.path) for each in program.includes] == [
        ("cstdio", None),
        ("a.h", "/project/a.h"),
    ]
    assert [comment.text for comment in program.comments(MAIN)] == ["ignore[r]"]
    assert (program.macros["F"].parameters, program.expand("F(1, 2)")) == (("x", "..."), "1")


@pytest.mark.parametrize("text", ["", "1; } int g() { return 2", "a b", "}", "(" * 5000, "1; x = 2"])
def test_only_one_c_expression_is_accepted(text):
    with pytest.raises(ValueError, match="expression"):
        parse_c_expression(text)


@pytest.mark.parametrize(
    ("header", "condition"),
    [
        ("cub/cub.cuh", "defined(CUB_VERSION) && THRUST_MAJOR_VERSION >= 2"),
        ("torch/extension.h", "defined(TORCH_VERSION_MAJOR) && TORCH_VERSION_MAJOR > 1"),
        ("nccl.h", "NCCL_VERSION_CODE >= NCCL_VERSION(2, 10, 0) && NCCL_VERSION(2, 8, 4) == 2804"),
        ("cudnn.h", "CUDNN_MAJOR == 7"),
    ],
)
def test_a_library_has_its_current_version_unless_the_build_says_another(header, condition):
    assert output(f"#include <{header}>\n#if {condition}\nint a;\n#endif", defines=("CUDNN_MAJOR=7",))
