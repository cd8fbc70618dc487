import random
import subprocess
import sys

import pytest

from tests.support.rules import analyse
from warplens_rules.interpret.flow import Cancelled
from warplens_rules.model.types import INT, LONG, SHORT, UNSIGNED, UNSIGNED_CHAR, UNSIGNED_LONG
from warplens_rules.solve.answers import IMPOSSIBLE, OPEN
from warplens_rules.solve.inquiry import ask, other
from warplens_rules.values.events import Reach
from warplens_rules.values.formulas import value_of
from warplens_rules.values.terms import built_in, constant, term

N, M = (term("parameter", INT, label=name) for name in "nm")


def applied(op, *operands, type_=INT):
    return term(op, type_, *(constant(x) if isinstance(x, int) else x for x in operands))


def inquiry(body, **options):
    parameters = "int *out, const int *in, const float *x, int n, int m"
    text = f"__global__ void k({parameters}) {{ int t = threadIdx.x; __shared__ int s[32]; {body} }}"
    analysis = analyse(text, solves=True, **{"block": (64, 1, 1), **options})
    return analysis.inquiry(analysis.lone(analysis.kernels[0]))


def test_a_model_is_the_smallest():
    model = ask([applied(">", applied("*", N, N), 1000), applied("==", applied("%", N, 7), 3)])
    assert model.symbols[N] == model.value(N) == 38
    assert ask([applied("<", N, M), applied("<", M, N)]) is IMPOSSIBLE


def test_a_hard_question_runs_out_of_budget():
    a, b, c = (term("parameter", LONG, label=name) for name in "abc")
    x, y, z = (applied("*", each, applied("*", each, each, type_=None), type_=None) for each in (a, b, c))
    positive = [applied(">", each, 0, type_=None) for each in (a, b, c)]
    assert ask([applied("==", applied("+", x, y, type_=None), z, type_=None), *positive]) is OPEN


def test_a_question_can_be_cancelled_and_asked_again():
    found = inquiry("out[t / 2] = t;")
    found.cancelled = lambda: True
    with pytest.raises(Cancelled):
        next(found.races())
    found.cancelled = None
    assert next(found.races()).reach == Reach.BLOCK


def test_a_race_names_its_threads_sizes_and_data():
    found = inquiry("if (t < n) out[in[t]]++;")
    question = next(found.races())
    model = found.model(question)
    assert model.value(N) == 2
    assert {model.thread(0), model.thread(1)} == {(0, 0, 0), (1, 0, 0)}
    assert [(x.memory, x.offset, x.value) for x in model.loads] == [("in", 0, 0), ("in", 4, 0)]
    load = next(part for part in question.events[0].offsets.parts if part.op == "load")
    assert not found.may(question, applied("!=", load, other(load)))


def test_floats_get_values_that_pass_their_tests():
    found = inquiry("if (x[t] > 2.5f) __syncthreads();")
    model = found.model(next(found.barriers()))
    values = {load.offset // 4: load.value for load in model.loads}
    assert values[model.thread(0)[0]] == 3 > values[model.thread(1)[0]]


def test_overruns_shuffles_and_overflows():
    found = inquiry("if (t < n) s[t] = __shfl_sync(~0u, t, 0); out[(blockIdx.x * 64 + t) * m] = 0;")
    assert found.model(next(found.overruns())).value(N) == 33
    assert found.model(next(found.shuffles())).value(N) == 1
    question = next(found.overflows())
    model = found.model(question)
    assert question.node.text.endswith("* m")
    assert (model.block(0)[0] * 64 + model.thread(0)[0]) * model.value(M) >= 1 << 31
    assert model.block(0)[0] < model.value(built_in("gridDim", "x"))


def test_a_keystroke_loads_no_solver():
    script = """
import sys
from tests.support.rules import report
report("__global__ void k(int *out) { out[threadIdx.x / 2] += 1; }", sweep=False)
assert not [name for name in sys.modules if name == "z3" or name.startswith("warplens_rules.solve.")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


TYPES = (INT, UNSIGNED, LONG, UNSIGNED_LONG)
OPERATORS = ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "min", "max", "<", "<=", "==", "?", "cast"]


def random_term(rng, depth, symbols):
    if not depth:
        return rng.choice([*symbols, *symbols, constant(rng.choice([0, 1, 3, 8, 255, -1, -16, 2654435761]))])
    op, type_ = rng.choice(OPERATORS), rng.choice(TYPES)
    operands = [random_term(rng, rng.randrange(depth), symbols) for _ in range(3)]
    if op in ("<<", ">>"):
        operands[1] = term("&", INT, operands[1], constant(31))
    if op == "cast":
        return term(op, rng.choice([*TYPES, SHORT, UNSIGNED_CHAR]), operands[0])
    return term(op, None, *operands) if op == "?" else term(op, type_, *operands[:2])


@pytest.mark.parametrize("seed", range(2))
def test_the_solver_computes_as_cpp_does(seed):
    rng, symbols = random.Random(seed), [term("parameter", UNSIGNED_CHAR, label=name) for name in "ab"]
    for _ in range(20):
        formula, values = random_term(rng, 4, symbols), {name: rng.randrange(256) for name in "ab"}
        if (expected := value_of(formula, values)) is not None:
            # As a remainder, so that the numbers are not simply put in.
            fixed = [
                applied("==", applied("%", applied("+", x, 1), 256), (values[x.label] + 1) % 256)
                for x in symbols
            ]
            model = ask([*fixed, applied("==", formula, expected, type_=None)])
            assert model is not IMPOSSIBLE, (formula, values)
            assert model is OPEN or model.value(formula) == expected
