"""A guard that admits a row or a column too many, where only the formulas show it."""

import pytest

from tests.support.rules import offered


def messages(body):
    text = f"""__global__ void k(float *a, int n, int m, int pitch) {{
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    {body}
}}"""
    return [each.message for each in offered(text, "out-of-bounds")]


@pytest.mark.parametrize(
    "body",
    [
        "for (int j = 0; j <= n; j++) a[i * n + j] = 0;",
        "for (int y = blockIdx.y; y <= n; y += gridDim.y) a[(blockIdx.z * n + y) * m + t] = 0;",
        "int x = i % pitch, y = i / pitch; if (n >= x) a[y * n + x] = 0;",
        "if (t < n) a[t * m] = 0; if (32 + t <= n) a[(32 + t) * m] = 0;",
    ],
)
def test_a_row_or_a_column_past_the_count(body):
    (message,) = messages(body)
    assert "one past the end" in message


@pytest.mark.parametrize(
    "body",
    [
        "for (int j = 0; j <= n; j++) a[i * (n + 1) + j] = 0;",
        "for (int j = 1; j <= n; j++) a[i * n + j - 1] = 0;",
        "for (int j = 0; j + 4 <= n; j += 4) a[i * n + j] = 0;",
        "for (int j = 0; j <= n; j++) if (j != n) a[i * n + j] = 0;",
        "for (int j = 0; j <= n; j++) a[i * n + min(j, n - 1)] = 0;",
        "for (int j = 0; j <= n - 1; j++) a[i * n + j] = 0;",
        "for (int j = 0; j <= m; j++) a[i * pitch + j] = 0;",
        "if (i > n) return; for (int j = i; j < n; j += gridDim.x * blockDim.x) a[j * 3] = 0;",
    ],
)
def test_formulas_that_allow_for_the_bound(body):
    assert messages(body) == []
