import pytest

from tests.support.rules import expect, fixed, report

RULE = "double-promotion"


def kernel(statement):
    return (
        "typedef float real; struct P { real mass; double d; }; __device__ void wide(double);\n"
        f"template <class T> __global__ void k(real *x, double *d, P *p, float4 v, T t, int n)"
        f"{{ {statement} }}"
    )


def test_one_finding_covers_an_expression_and_its_fix_all_literals():
    fixture = """
        __global__ void k(float *x) {
            x[0] = 0.3 * x[1] + sqrt(2.0) * M_PI * x[2];
            //     ^^^ double-promotion: information: `0.3` is a `double`, so `x[1]` is converted
        }
    """
    [finding] = expect(fixture)
    assert not finding.fixes[0].safe
    assert "0.3f * x[1] + sqrt(2.0f) * float(M_PI) * x[2]" in fixed(fixture)


def test_what_the_optimiser_undoes_is_a_hint():
    [finding] = report(kernel("x[0] = 0.5 * x[1];"), RULE).findings
    assert (finding.severity, finding.fixes[0].safe) == ("hint", False)


@pytest.mark.parametrize(
    "statement",
    [
        "x[0] *= 0.1;",
        "float y = 1.0 / (1.0 + exp(-x[0]));",
        "x[0] = expf(-0.5 * p->mass * v.x);",
        "x[0] = pow(x[1], 2.0);",
        "if (x[0] < 1e-6) x[0] = 0;",
        "auto y = x[0]; n = (int)(y * 0.1);",
    ],
)
def test_promotions_are_found(statement):
    assert len(report(kernel(statement), RULE).findings) == 1
    expect(fixed(kernel(statement), RULE), RULE)


@pytest.mark.parametrize(
    "statement",
    [
        "x[0] = 0.5; float y = -1.0; x[1] = 1.0 / 3.0;",
        "x[0] = sqrt(x[1]) + exp(x[2]) * 0.5f;",
        "d[0] = 0.1 * x[0]; d[1] += 0.1 * x[0]; auto y = 0.1 * x[0];",
        "x[0] = 0.1 * x[1] * d[0] + 0.1 * p->d;",
        "x[0] = 0.1 * x[1] * t;",
        "x[0] = 0.1 * (double)x[1];",
        "x[0] = (float)0.1 * x[1] + real(0.1) * x[2];",
        "x[0] = 1.0 / n;",
        "x[0] = x[1] > 0.5 ? x[1] : 0.0;",
        "x[0] = x[1] * 1e-50 * x[2];",
        'printf("%f", x[0] * 0.1); wide(x[0] * 0.1);',
    ],
)
def test_other_arithmetic_is_quiet(statement):
    expect(kernel(statement), RULE)


def test_host_code_and_a_template_parameter_that_hides_a_typedef_are_quiet():
    expect("float f(float x) { return x * 0.1; }", RULE)
    expect("typedef float T; template <class T> __device__ float f(T x) { return x * 0.1; }", RULE)


def test_a_literal_from_a_macro_has_no_fix():
    [finding] = report("#define PI 3.14\n" + kernel("x[0] = PI * x[1];"), RULE).findings
    assert finding.fixes == ()
