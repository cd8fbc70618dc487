import pytest

from tests.support.rules import expect, fixed, report

RULE = "narrowing-accumulator"


def kernel(body):
    return f"template <class T> __global__ void k(float *x, int *n, T *t) {{ int s = 0; {body} }}"


def test_the_fix_gives_the_sum_the_type_of_its_terms_and_is_unsafe():
    fixture = """
        __global__ void k(const double *x, float *out) {
            long total = 0;
            for (int i = 0; i < 9; i++) total += x[i] * x[i];
            //                          ^^^^^^^^^^^^^^^^^^^^ narrowing-accumulator: Make it `double`
            *out = total;
        }
    """
    assert not expect(fixture)[0].fixes[0].safe
    assert "double total = 0;" in fixed(fixture)


@pytest.mark.parametrize(
    ("body", "safety"),
    [
        ("for (;;) s = s + x[0] * 2; x[0] = s / 2;", [False]),
        ("for (;;) { float term = x[0]; s -= term; } x[s] = 0;", []),
        ('for (;;) s += sqrtf(n[0]); printf("%d", s);', []),
        ("int a = 0, b = 0; for (;;) a += x[0];", []),
        ("for (;;) n[0] += x[0];", []),
        ("atomicAdd(&n[1], x[0]);", []),
        ("x[0] = std::accumulate(x, x + 9, 0);", [False]),
    ],
)
def test_sums_are_found_and_fixed_where_possible(body, safety):
    [finding] = report(kernel(body), RULE).findings
    assert [fix.safe for fix in finding.fixes] == safety


@pytest.mark.parametrize(
    "body",
    [
        "for (;;) s += n[0];",
        "for (;;) s += t[0];",
        "for (;;) s += (int)x[0];",
        "for (;;) s += x[0] > 0.5f;",
        "for (;;) s += floorf(x[0]) * 2 + ceil(n[0] / 32.0);",
        "for (;;) s += x[0] + 0.5f;",
        "for (;;) s += pow(2, n[0]) + 1e3;",
        "for (;;) { float whole = rintf(x[0]); s += whole; }",
        "float step; step = n[0] > 0 ? 1.0f : -1.0f; for (;;) s = s + step;",
        "for (;;) { int pixel = n[0]; pixel += x[0]; }",
        "float2 step = make_float2(sign(x[0]), sign(x[1])); for (;;) s += step.x;",
        "for (;;) s = x[0] + 1;",
        "s += x[0];",
        "{ float s = 0; for (;;) s += x[0]; }",
        "atomicAdd(x, x[1]); s = std::accumulate(n, n + 9, 0);",
    ],
)
def test_other_additions_are_quiet(body):
    expect(kernel(body), RULE)


@pytest.mark.parametrize(("result", "count"), [("v < 0 ? -1.0f : 1.0f", 0), ("v / 2", 1)])
def test_a_helper_is_judged_by_what_it_returns(result, count):
    helper = f"__device__ float sign(float v) {{ return {result}; }}\n"
    assert len(report(helper + kernel("for (;;) s += sign(x[0]);"), RULE).findings) == count
