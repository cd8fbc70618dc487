import random
from contextlib import suppress

import pytest

from tests.support.front_end import MAIN, workspace_of
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.preprocessing.macros import TOKEN

BEFORE = "#define CHECK(x) check(x)\n__global__ void before(int *a) {\n    a[0] = 1;\n}\n\n"
EDITED = """template <int N>
__global__ void edited(const float *in, float *out) {
    /* a note */
    if (threadIdx.x < N) {
        CHECK(printf("%d {", in[0]));
    }
    out[0] = 'x';
}"""
AFTER = """

/* the next one */
template <class T>
__global__ void after(T *a) {
    a[0] = 2;
}

int main() {
    after<<<1, 1>>>(p);
}
"""
FRAMES = {"plain": "{}", "namespace": "namespace n {{\n{}\n}}\n"}


def functions_after_each(edits, frame):
    """The functions of the intact file, and then those after each edit of the middle one."""
    workspace = workspace_of({})
    for text in (EDITED, *edits):
        workspace.reader.texts[MAIN] = frame.format(BEFORE + text + AFTER)
        yield text, {function.name: function for function in workspace.program(MAIN).functions()}


@pytest.mark.parametrize("frame", FRAMES)
def test_typing_a_kernel_leaves_its_neighbours_untouched(frame):
    (_, intact), *states = functions_after_each((EDITED[:end] for end in range(len(EDITED))), FRAMES[frame])
    for text, functions in states:
        assert all(functions.get(name) is intact[name] for name in ("before", "after", "main")), text
        assert "edited" not in functions or functions["edited"].body.damaged, text


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("stray", ["{", "}", "(", ")", '"', "'", "/*", "CHECK(", "if (x) {", "out["])
def test_a_stray_token_damages_only_its_function(stray, frame):
    edit = EDITED.replace("    out[0]", f"    {stray}\n    out[0]")
    (_, intact), (_, functions) = functions_after_each([edit], FRAMES[frame])
    assert functions.pop("edited").body.damaged
    assert functions == {name: intact[name] for name in ("before", "after", "main")}
    assert not any(function.body.damaged for function in functions.values())


def test_a_broken_method_leaves_its_class():
    text = "struct S {\n  int a() {\n    if (x) {\n  }\n  int b() {\n    return 1;\n  }\n};\nint main() {}\n"
    functions = workspace_of({"main.cu": text}).program(MAIN).functions()
    assert {each.name: each.body.damaged for each in functions} == {"a": True, "b": False, "main": False}


SEED_TEXT = (
    BEFORE
    + EDITED
    + """
#if defined(A) && B > 1
#define J(a, ...) a ## __VA_ARGS__ #a
#endif
typedef struct __align__(8) { union { int a : 2; }; enum E { X = 1 } e; } S;
template <class T = S *> struct V : B<T> {
    V() : m{1} {}
    operator int() const { return (T)(m) * sizeof(T); } };
void g() { auto l = [&, n = 1](int i) { switch (i) { case 1: asm("a" : "=r"(i)); } };
    V<int> v(n, l); new T[2]; }
"""
    + AFTER
)


@pytest.mark.parametrize("seed", range(4))
def test_mangled_text_never_crashes_and_spans_stay_inside(seed):
    chooser = random.Random(seed)
    tokens = [match.group() for match in TOKEN.finditer(SEED_TEXT)]
    extra = [
        *tokens,
        "\\\n",
        "\r",
        "/*",
        "*/",
        "//",
        '"',
        "é",
        "\n#else\n",
        '\n#include "a.h"\n',
        "\n#define a a(",
        'R"(',
    ]
    workspace = workspace_of({"main.cu": '#include "a.h"'})
    checked = 0
    for _ in range(100):
        mangled = list(tokens)
        for _ in range(chooser.randint(1, 8)):
            at = chooser.randrange(len(mangled))
            mangled[at : at + chooser.choice((0, 1, 1, 5))] = chooser.choices(extra, k=chooser.randint(0, 2))
        workspace.reader.texts[chooser.choice((MAIN, "/project/a.h"))] = "".join(mangled)
        with suppress(Refusal):
            program = workspace.program(MAIN)
            for node in (node for declaration in program.all_declarations() for node in declaration.walk()):
                span = program.span(node)
                assert 0 <= span.start <= span.end <= len(program.text(span.path)), "".join(mangled)
                checked += 1
    assert checked > 1000
