import gc
import operator
import random

import pytest

from tests.support.rules import analyse
from warplens_rules.analysis.analysis import Analyser
from warplens_rules.model.memory_reader import MemoryReader
from warplens_rules.model.workspace import Workspace
from warplens_rules.values import terms
from warplens_rules.values.events import Access, Gap
from warplens_rules.values.sums import conjuncts, in_units, normal


def kernel(body, before=""):
    return f"{before}\n__global__ void k(int *out, const int *in, int n) {{ int t = threadIdx.x; {body} }}"


def summary_in(analysis):
    return analysis.summary(analysis.outcomes(analysis.kernels[0])[0].launch)


def summary(body, before=""):
    return summary_in(analyse(kernel(body, before)))


def stores(body, before=""):
    found = [each for each in summary(body, before).events if isinstance(each, Access) and each.stores]
    return [(in_units(normal(x.offsets), 4), conjuncts(normal(x.guard))) for x in found]


VIEW = """template <class T> struct View {
    T *p; int pitch;
    __device__ T &operator()(int r, int c) const { return p[r * pitch + c]; }
};
__device__ void advance(int &i, int by) { i += by; }
struct Pair { int a, b; };"""


@pytest.mark.parametrize(
    "body",
    [
        "*(out + 2 + n * t) = 0;",
        "View<int> v{out, n}; v(t, 2) = 0;",
        "auto at = [&](int r) { return r * n; }; out[at(t) + 2] = 0;",
        "int i = 2; advance(i, t * n); out[i] = 0;",
        "int &r = out[(t << 1) * n - t * n + 2]; r = 0;",
        "((Pair *)(out + t * n + 1))->b = 0;",
    ],
)
def test_an_index_has_one_normal_form_however_it_is_written(body):
    assert stores(body, VIEW) == stores("out[t * n + 2] = 0;")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if (t >= n) return; out[t] = 0;", "threadIdx.x if [(threadIdx.x < n)]"),
        ("if (t < n) t = 0; out[t] = 0;", "((threadIdx.x < n) ? 0 : threadIdx.x) if []"),
        ("out[min(in[t], n)] = 0;", "min(in((4 * threadIdx.x)), n) if []"),
        ("for (int i = 0; i < n; i += 2) out[i] = 0;", "(2 * round1) if [((2 * round1) < n)]"),
        ("int i = 0; while (i < n) { out[i] = 0; advance(i, 2); }", "(2 * round1) if [((2 * round1) < n)]"),
    ],
)
def test_guards_selects_loads_and_rounds(body, expected):
    ((index, guards),) = stores(body, VIEW)
    assert f"{index} if {guards}" == expected


def test_terms_keep_the_type_that_they_wrap_in():
    (event,) = summary("out[(unsigned char)(n + 1u)] = 0;").events
    types = {each.op: each.type.name for each in event.offsets.parts if each.operands and each.depth <= 3}
    assert types == {"+": "unsigned int", "cast": "unsigned char"}


def test_a_load_after_a_store_is_another_value():
    _, (index, _) = stores("int a = out[0]; out[0] = 1; out[out[0] - a] = 0;")
    assert "unknown" in index.kinds


@pytest.mark.parametrize("body", ["mystery(t);", "*((int **)in)[t] = 0;"])
def test_what_is_not_modelled_is_a_gap(body):
    assert any(isinstance(each, Gap) for each in summary(body).events)


def test_a_summary_is_printed_in_order():
    text = str(summary("__shared__ int s[4]; s[1] = 0; __syncthreads(); atomicAdd(out, 1);"))
    assert text.splitlines() == ["write s + 4 if 1", "arrive if 1", "wait if 1", "atomic out + 0 if 1"]


def test_edits_keep_the_summary_of_other_code_and_leave_no_terms_behind():
    reader = MemoryReader({"a.cu": ""})
    analyser = Analyser(Workspace(reader))

    def after_edit(added, elsewhere=0):
        helper = f"__device__ int at(int t) {{ return t + {added}; }}\nint other = {elsewhere};\n"
        reader.texts[reader.path("a.cu")] = kernel("out[at(t)] = 0;", helper)
        return summary_in(analyser.analyse(reader.path("a.cu")))

    assert after_edit(1) is after_edit(1, elsewhere=5) is not after_edit(2)
    counts = []
    for start in (100, 200):
        for added in range(start, start + 20):
            after_edit(added)
        gc.collect()
        counts.append(sum(bool(each.operands) for each in terms._interned.values()))
    assert counts[1] <= counts[0]


OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "&&": lambda *x: all(x),
    "||": lambda *x: any(x),
    "?": lambda c, a, b: a if c else b,
    "cast": int,
}


def evaluated(term, known):
    if term.operands and term not in known:
        known[term] = OPERATORS[term.op](*(evaluated(each, known) for each in term.operands))
    return known[term] if term.operands else known.get(term.label, term.label)


def random_block(rng, depth, indent):
    """The same statements in C++ and in Python."""
    ours, python = "", ""
    for _ in range(rng.randint(1, 3)):
        a, b, c = rng.choice("xy"), rng.choice("xytn12"), rng.choice("xytn3")
        kind = rng.choice(["set", "store", "return"] + ["if", "if"] * bool(depth))
        if kind == "set":
            ours, python = f"{ours}{a} = {b} - {c};", f"{python}{indent}{a} = {b} - {c}\n"
        elif kind == "store":
            ours, python = f"{ours}out[{a}] = 0;", f"{python}{indent}seen.append({a})\n"
        elif kind == "return":
            ours += f"if ({a} == {b}) return {c};"
            python += f"{indent}if {a} == {b}: return {c}, x\n"
        else:
            (one, first), (other, second) = (random_block(rng, depth - 1, indent + " ") for _ in "12")
            ours += f"if ({b} < {c}) {{ {one} }} else {{ {other} }}"
            python += f"{indent}if {b} < {c}:\n{first}{indent}else:\n{second}"
    return ours, python


@pytest.mark.parametrize("seed", range(25))
def test_branches_and_early_returns_give_each_thread_its_own_stores(seed, monkeypatch):
    monkeypatch.setattr(terms, "_LARGEST", 1 << 40)
    ours, python = random_block(random.Random(seed), 3, " ")
    helper = f"__device__ int f(int *out, int &x, int y, int t, int n) {{ {ours} return y; }}"
    events = summary("int x = t, r = f(out, x, n, t, n); out[r] = 0; out[x] = 0;", helper).events
    scope = {}
    exec(f"def f(seen, x, y, t, n):\n{python} return y, x", scope)
    for t, n in [(t, n) for t in range(4) for n in range(-1, 4)]:
        seen, symbols = [], {"threadIdx.x": t, "n": n}
        seen += scope["f"](seen, t, n, t, n)
        assert [evaluated(x.offsets, symbols) // 4 for x in events if evaluated(x.guard, symbols)] == seen
