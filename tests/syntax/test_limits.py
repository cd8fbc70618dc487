import pytest

from tests.support.front_end import program_of
from warplens_rules.model import ir
from warplens_rules.syntax.limits import MAX_FILE_SIZE, Refusal

BOMB = "#define A0 x\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(60))
FAN = {f"h{n}.h": f'#include "h{n + 1}.h"\n#include "h{n + 1}.h"\n' for n in range(40)}
REFUSED = {
    "object bomb": (BOMB + "int a = A60;", {}, "the macro `A60` expands past"),
    "bomb in a condition": (BOMB + "#if A60\n#endif", {}, "expands past"),
    "bomb in a header": (
        '#include "a.h"',
        {"a.h": BOMB + "void f() { A60;" + " " * 300 + "}"},
        "expands past",
    ),
    "argument bomb": ("#define D(x) x x\nint a = " + "D(" * 50 + "1" + ")" * 50 + ";", {}, "expands past"),
    "pasting bomb": (
        "#define J(x) x##x\n#define D(x) J(x)\nint " + "D(" * 50 + "a" + ")" * 50,
        {},
        "expands past",
    ),
    "nested arguments": ("#define F(x) x\nint a = " + "F(" * 200 + "1" + ")" * 200 + ";", {}, "100 levels"),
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
    text = BOMB + "int a = A60;"
    with pytest.raises(Refusal) as refused:
        program_of(text)
    assert text[refused.value.span.start : refused.value.span.end] == "A60"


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
