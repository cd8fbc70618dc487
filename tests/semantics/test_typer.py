"""The static view of a function: types, meanings and chosen overloads, with nothing run."""

import random
from pathlib import Path

import pytest

from tests.support.front_end import MAIN, workspace_of
from warplens_rules.analysis.analysis import Analyser
from warplens_rules.checks.tree import tree_of, typer_of
from warplens_rules.model import ir
from warplens_rules.semantics.mentions import Mentions
from warplens_rules.semantics.typer import Typer
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.text import IDENTIFIER

DECLARED = """
namespace geometry {
struct Vec { float x; __device__ double operator[](int) const; __device__ short size() const; };
__device__ Vec operator+(Vec, Vec);
__device__ long length(Vec);
using Real = float;
}
namespace other { __device__ char length(int); using Real = double; }
template <class T, int N> struct Box {
    T items[N]; using Item = T; static constexpr int size = N;
};
template <int N> struct Box<bool, N> { unsigned items; };
template <class T> struct Pair { T first; int count; };
using Floats = Box<float, 4>;
template <class T> __device__ T twice(T value) { return 2 * value; }
__device__ auto ratio(int a) { return a / 2.0; }
__device__ float pick(float);
__device__ int pick(int);
enum { TILE = 16 };
__device__ unsigned char total;
"""


def analysis_of(text):
    return Analyser(workspace_of({"main.cu": text})).analyse(MAIN)


def last_expression(body, head="__device__ void f(int i, float x, const float *p, geometry::Vec v)"):
    analysis = analysis_of(f"{DECLARED}{head} {{ {body}; }}")
    (function,) = analysis.program.declarations("f", True)
    return analysis, function, tree_of(function).all(ir.Evaluate)[-1].expression


@pytest.mark.parametrize(
    ("body", "expected"),
    {
        "i * x": "float",
        "threadIdx.x + i": "unsigned int",
        "i / TILE": "int",
        "total << 1L": "int",
        "p + i": "const float *",
        "(v + v).x": "float",
        "v[0] + 1": "double",
        "v.size()": "short",
        "length(v)": "long",
        "using namespace other; Real r; r + 1": "double",
        "{ using namespace other; } using namespace geometry; Real r; r + 1": "float",
        "Floats::Item item; item + 1": "float",
        "Box<bool, 2> bits; bits.items": "unsigned int",
        "constexpr int n = 2 * Floats::size; Box<char, n> box; box.items": "char[8]",
        "Floats box; for (auto &x : box.items) x + 1": "float",
        "long x[2]; for (auto x : x) x + 1": "long",
        "auto *q = p + 1; *q": "float",
        "auto total = 1L; ::total + 1": "int",
        "struct Own { double y; } own; own.y": "double",
        "enum class Kind { total }; total + 1": "int",
        "[x = x * 2.0] { x + 1; }": "double",
        "twice(twice(x))": "float",
        "ratio(i)": "double",
        "pick(x)": "float",
        "pick('a')": "int",
        "sqrt(i)": "double",
        "fmaxf(x, 1.0)": "float",
        "min(i, threadIdx.x)": "unsigned int",
        "__shfl_down_sync(~0u, x, 1)": "float",
        "make_float4(0, 0, 0, 0).w": "float",
        "std::vector<float> all; std::sqrt(all[0])": "float",
        "unread(x) + 1": "?",
    }.items(),
)
def test_types(body, expected):
    analysis, function, expression = last_expression(body)
    assert typer_of(analysis, function).of(expression).spelling == expected


@pytest.mark.parametrize(
    ("body", "dependent", "instantiated"),
    [
        ("t + 1", "?", "float"),
        ("pick(t)", "?", "float"),
        ("sqrt(t)", "?", "float"),
        ("sqrtf(t)", "float", "float"),
        ("N / 2", "int", "int"),
        ("Box<T *, N> box; box.items[0] + 1", "?", "float *"),
        ("Pair<T> pair; pair.count", "int", "int"),
        ("Box<T, N> box; box.items[0]", "?", "float"),
        ("std::conditional_t<sizeof(T) == 4, int, long> n; n + 1", "?", "int"),
    ],
)
def test_template_parameters_stay_dependent_unless_an_instance_is_given(body, dependent, instantiated):
    analysis, kernel, expression = last_expression(body, "template <class T, int N> __global__ void f(T t)")
    assert typer_of(analysis, kernel).of(expression).name == dependent
    scope = analysis.instance(kernel, ["float", "3"]).scope
    assert Typer(scope.world, tree_of(kernel), scope).of(expression).name == instantiated


def test_a_method_sees_the_specialisation_that_it_is_written_for():
    analysis = analysis_of("""
        template <class T> struct S { int v; __device__ void outside(); };
        template <class T> struct S<T *> { long v; __device__ void inside() { v + 0; } };
        template <> struct S<char> { double v; __device__ void special(); };
        template <class T> __device__ void S<T>::outside() { this->v + 0; }
        __device__ void S<char>::special() { v + 0; }""")
    found = {
        each.name: typer_of(analysis, each).of(tree_of(each).all(ir.Evaluate)[0].expression).name
        for each in analysis.program.functions(True)
    }
    assert found == {"inside": "long", "outside": "int", "special": "double"}


def test_a_question_lowers_no_other_body():
    analysis, function, expression = last_expression("twice(pick(x))")
    assert typer_of(analysis, function).of(expression).name == "float"
    assert "body" not in vars(analysis.program.declarations("twice", True)[0])


def test_code_that_is_cut_off_anywhere_has_answers():
    text, chance = (
        Path(__file__).parents[1].joinpath("differential/constructs/templates.txt").read_text(),
        random.Random(1),
    )
    answers = 0
    for _ in range(30):
        start = text.index("\n", chance.randrange(len(text) - 1500))
        piece = text[start : start + chance.randrange(300, 1500)]
        try:
            analysis = analysis_of(f"{DECLARED}{piece}")
        except Refusal:
            continue
        for name in IDENTIFIER.finditer(piece):
            mentions = Mentions(analysis.world(None, False), analysis.world(None, True), MAIN, name[0])
            found = mentions.meanings(len(DECLARED) + name.start()) or ()
            assert all(name[0] in each.text or name[0] == each.name for each in found)
            answers += len(found)
    assert answers > 200
