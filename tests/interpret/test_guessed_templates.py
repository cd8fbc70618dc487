import pytest

from tests.support.rules import analyse


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("out[a[0] + 1] = 1;", "int"),
        ("for (int i = 0; i < b; i++) out[i] = 1;", "int"),
        ("out[0] = b % 2;", "int"),
        ("out[0] = a[0] * b;", "float"),
        ("out[(int)b] = 1;", "float"),
    ],
)
@pytest.mark.parametrize("name", ["T", "Index"])
def test_a_type_parameter_is_guessed_from_its_uses(name, body, wanted):
    analysis = analyse(
        f"template <class {name}> __global__ void k(float *out, {name} *a, {name} b) {{{body}}}"
    )
    assert [each.name for each in analysis.instance(analysis.kernels[0]).arguments] == [wanted]
