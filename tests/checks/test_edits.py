import pytest

from tests.support.rules import analyse
from warplens_rules.checks.finding import Edit, Fix
from warplens_rules.checks.fixing import edits
from warplens_rules.checks.tree import tree_of
from warplens_rules.model import ir
from warplens_rules.syntax.span import Span


def edit(start, end, text):
    return Edit(Span("a", start, end), text)


def find(text, kind, expanded):
    analysis = analyse(text)
    [function] = analysis.program.functions()
    return (
        analysis,
        function,
        next(each for each in tree_of(function).all(kind) if each.text.split() == expanded.split()),
    )


def test_clashing_fixes_are_skipped_whole_and_shared_edits_come_once():
    shared = edit(0, 0, "#")
    fixes = [
        Fix("a", (shared, edit(1, 3, "X")), True),
        Fix("b", (edit(2, 4, "no"), edit(7, 7, "no")), True),
        Fix("c", (shared, edit(5, 6, "Y")), True),
    ]
    assert edits.Patch(fixes).applied_to("abcdefg") == "#aXdeYg"
    with pytest.raises(ValueError, match="overlap"):
        edits.apply_edits("abcdefg", [edit(1, 3, ""), edit(2, 4, "")])


@pytest.mark.parametrize(
    ("definition", "use", "expanded", "source"),
    [
        ("N (4 * 8)", "N", "4 * 8", "N"),
        ("N 4", "a * N", "a * 4", "a * N"),
        ("ID(x) x", "ID(a + 1)", "a + 1", "a + 1"),
        ("ID(x) x", "ID(a) + 1", "a + 1", None),
        ("N 4 * 8 + 1", "N", "4 * 8", None),
        ("NEXT(x) x + 1", "NEXT(a)", "a + 1", None),
    ],
)
def test_source_text_spells_exactly_the_node_or_is_none(definition, use, expanded, source):
    analysis, _, node = find(f"#define {definition}\nint f(int a) {{ return {use}; }}", ir.Binary, expanded)
    assert edits.source_text(analysis, node) == source


def test_text_from_a_macros_body_is_not_edited():
    analysis, function, statement = find("#define TWO a(); b();\nvoid f() { TWO }", ir.Evaluate, "a();")
    assert edits.replace(analysis, statement, "") is None
    assert (
        edits.fixes(
            "t", edits.insert_after(analysis, function, statement, "c();"), (edit(0, 0, ""),), safe=True
        )
        == ()
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("  a(); // why\n", "  b();\n  a(); // why\n  if (c)\n    c();\n"),
        ("  x(); a(); y();\n", "  x(); b(); a(); if (c) c(); y();\n"),
        ("  if (x) a();\n", "  if (x) { b(); a(); if (c) c(); }\n"),
        ("  while (x)\n    a();\n", "  while (x) {\n    b();\n    a();\n    if (c)\n      c();\n  }\n"),
    ],
)
def test_inserted_lines_follow_the_layout(body, expected):
    text = f"void f() {{\n{body}}}"
    analysis, function, statement = find(text, ir.Evaluate, "a();")
    made = edits.surround(analysis, function, statement, ["b();"], ["if (c)", "\tc();"])
    assert edits.apply_edits(text, made) == f"void f() {{\n{expected}}}"


def test_a_pragma_stays_with_its_loop():
    text = "void f() {\n#pragma unroll\n  for (;;) {}\n}"
    analysis, function, loop = find(text, ir.Loop, "for (;;) {}")
    made = edits.insert_before(analysis, function, loop, "a();")
    assert edits.apply_edits(text, made) == text.replace("#pragma", "  a();\n#pragma")


@pytest.mark.parametrize(
    "expected",
    [
        "@\n// warplens: run <<<1, 1>>>()\nint a;",
        "\ufeff@\nint a;",
        "/* Licence. */\n@\n\nint a;",
        "#include <a>\n#include <b> // why\n@\n#ifdef X\n#include <c>\n#endif\nint a;\n#include <d>\n",
        "#ifndef A_H\n#define A_H\n@\nint a;\n#endif\n",
        "@\n#ifndef N\n#define N 4\n#endif\nint a;",
        "#pragma once\r\n@\r\nint a;",
    ],
)
def test_an_include_goes_where_it_always_applies(expected):
    text = expected.replace("@\r\n", "").replace("@\n", "")
    after = edits.apply_edits(text, edits.add_include(analyse(text), "cstdio"))
    assert after == expected.replace("@", "#include <cstdio>")
    assert edits.add_include(analyse(after), "stdio.h", "cstdio") == ()
