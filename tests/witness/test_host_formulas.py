"""With the solver on, a host launch knows how it follows from the inputs."""

from tests.support.rules import analyse
from warplens_rules.values.formulas import value_of

SOURCE = """
__global__ void k(float *x, int n) { x[threadIdx.x] = n; }
void f(int n, long m) {
    if (n <= 0) return;
    assert(n % 4 == 0 && m < 5000);
    if (m > 2000) printf("large");
    float *x;
    cudaMalloc(&x, n * m * sizeof(float));
    k<<<dim3(min((n + 127) / 128, 100), m), 128, ~(-n)>>>(x, n / 4);
}
"""


def launch(**options):
    return analyse(SOURCE, **options).all_launches[0]


def test_the_shape_the_arguments_and_the_lengths_are_terms():
    formulas, inputs = launch(solves=True).formulas, {"n": 300, "m": 7}
    terms = (*formulas.grid, formulas.block[0], formulas.shared, formulas.arguments[1][0], *formulas.lengths)
    assert [value_of(each, inputs) for each in terms] == [3, 7, 1, 128, 299, 75, 8400]
    assert value_of(formulas.grid[0], {"n": 1 << 20}) == 100


def test_assertions_and_early_returns_are_required_and_other_branches_are_not():
    formulas = launch(solves=True).formulas
    assert sorted(map(repr, formulas.required)) == ["((n % 4) == 0)", "(m < 5000)", "(n > 0)"]
    assert [*map(repr, set(formulas.conditions) - set(formulas.required))] == ["(m <= 2000)"]


def test_a_keystroke_keeps_no_terms():
    assert launch(sweep=False).formulas is None
    assert launch().grid[0].term is None
