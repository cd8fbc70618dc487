"""Where no allocation is in sight, the kernel's own guard or count tells how long a buffer is."""

import pytest

from tests.support.rules import report

ROUNDED_UP = "k<<<(n + 127) / 128, 128>>>(a, b, out, n, m);"


def findings(body, host=ROUNDED_UP):
    text = f"""__global__ void k(float *a, const int *b, float *out, int n, int m) {{
        __shared__ float s[128];
        int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
        {body}
    }}"""
    text += f"void f(float *a, const int *b, float *out, int n, int m) {{ {host} }}" if host else ""
    found = report(text, "out-of-bounds").findings
    return [(each.severity, text[each.span.start : each.span.end]) for each in found]


TILES = "for (int base = 0; base < m; base += 128) {{ {} __syncthreads(); {} __syncthreads(); }}"
PAST_THE_END = {
    "before the guard": "float x = a[i]; if (i < n) out[i] = x;",
    "before a return": "float x = a[i]; if (i >= n) return; out[i] = x;",
    "in the guard": "if (a[i] > 0 && i < n) out[i] = 1;",
    "no braces": "float x = 0, y = 0; if (i < n) x = b[i]; y = a[i]; if (i < n) out[i] = x + y;",
    "loaded in one loop, stored in the next": """float x[4]; i *= 4;
        for (int j = 0; j < 4; ++j) x[j] = a[i + j];
        for (int j = 0; j < 4; ++j) if (i + j < n) out[i + j] = x[j];""",
    "selected afterwards": "float x = a[i]; s[t] = i < n ? x : 0;",
    "staged, then stored back": "s[t] = a[i]; __syncthreads(); if (i < n) a[i] = s[127 - t];",
    "last tile": TILES.format(
        "s[t] = a[base + t];", "for (int j = 0; j < 128 && base + j < m; ++j) if (i < n) out[i] += s[j];"
    ),
    "last tile, with min": TILES.format(
        "s[t] = a[base + t];", "for (int j = 0; j < min(128, m - base); ++j) if (i < n) out[i] += s[j];"
    ),
}
INSIDE = {
    "guarded": "if (i < n) out[i] = a[i];",
    "guard first": "if (i < n && a[i] > 0) out[i] = 1;",
    "selected": "s[t] = i < n ? a[i] : 0;",
    "clamped": "float x = a[min(i, n - 1)]; if (i < n) out[i] = x;",
    "a part of the elements": "if (i >= n) return; float x = a[i]; if (i < m) out[i] = x;",
    "a state for each thread": "float x = a[i]; if (i < n) out[i] = x; a[i] = x + 1;",
    "a state and a stride": "float x = a[i]; for (int j = i; j < n; j += gridDim.x * 128) out[j] = x;",
    "input longer than output": "s[t] = a[i]; __syncthreads(); if (i < n) out[i] = s[t] + s[127 - t];",
    "padded rows": "float x = a[blockIdx.y * m + i]; if (i < n) out[blockIdx.y * n + i] = x;",
    "whole blocks apart": "if ((blockIdx.x + 1) * 128 <= n) out[i] = a[i]; else if (i < n) out[i] = a[i];",
    "guard kept in an array": "bool in[2]; in[m & 1] = i < n;"
    "float x = in[m & 1] ? a[i] : 0; if (i < n) out[i] = x;",
    "guarded tile": TILES.format(
        "if (base + t < m) s[t] = a[base + t];",
        "for (int j = 0; j < 128 && base + j < m; ++j) if (i < n) out[i] += s[j];",
    ),
}


@pytest.mark.parametrize("host", [ROUNDED_UP, ""])
@pytest.mark.parametrize("case", PAST_THE_END)
def test_a_read_that_its_guard_comes_too_late_for(case, host):
    ((severity, read),) = findings(PAST_THE_END[case], host)
    assert (severity, read[:2]) == ("warning", "a[")


@pytest.mark.parametrize("case", INSIDE)
def test_a_read_that_the_guard_says_nothing_of(case):
    assert findings(INSIDE[case]) == []


@pytest.mark.parametrize(
    "host",
    [
        f"assert(n % 128 == 0); {ROUNDED_UP}",
        "k<<<4, 128>>>(a, b, out, 512, m);",
        f"cudaMalloc(&a, (n + 127) / 128 * 512); cudaMalloc(&out, (n + 127) / 128 * 512); {ROUNDED_UP}",
    ],
)
@pytest.mark.parametrize("body", [PAST_THE_END["before the guard"], "out[i] = a[i];"])
def test_an_exact_grid_or_a_padded_buffer_needs_no_guard(body, host):
    assert findings(body, host) == []


@pytest.mark.parametrize("host", [ROUNDED_UP, "k<<<8, 128>>>(a, b, out, 1000, m);"])
def test_a_count_that_is_never_tested(host):
    assert findings("out[i] = 1;", host) == [("warning", "out[i] = 1")]


def test_a_number_that_only_happens_to_be_near_the_size_of_the_grid():
    assert findings("out[i] = b[0] * n;", "k<<<8, 128>>>(a, b, out, 1000, m);") == []


def test_a_functor_that_gets_its_buffers_from_a_table():
    text = """struct Lists { float *buffers[4]; int sizes[4]; };
    template <class F, class... A> __global__ void each(Lists lists, F f, A... more) { f(lists, more...); }
    struct Scale { __device__ void operator()(Lists &lists, float by, int chunk) {
        float *x = lists.buffers[blockIdx.x]; int n = lists.sizes[blockIdx.x], i = chunk + threadIdx.x;
        float old = x[i];
        if (i < n) x[i] = old * by;
    } };
    void f(Lists lists, int chunk) { each<<<4, 64>>>(lists, Scale(), 2.0f, chunk); }"""
    assert [text[x.span.start : x.span.end] for x in report(text, "out-of-bounds").findings] == ["x[i]"]
