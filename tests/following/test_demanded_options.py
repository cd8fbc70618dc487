import pytest

from tests.support.rules import analyse

KERNEL = "__global__ void k(int *x) { *x = 1; }"


@pytest.mark.parametrize(("option", "count"), [("HAVE_GPU", 1), ("USE_ROCM", 0), ("__OTHER_COMPILER__", 0)])
def test_code_beside_an_error_for_a_missing_option_is_read(option, count):
    text = f'#ifndef {option}\n#error "It is required"\n#else\n{KERNEL}\n#endif\n'
    assert len(analyse(text).kernels) == count
