import pytest

from tests.support.rules import expect, fixed, report


def severities(text, rule, **settings):
    return [each.severity for each in report(text, rule, **settings).findings]


def test_a_barrier_that_is_only_named_explains_its_race():
    text = """
    __global__ void reverse(float *v) {
        __shared__ float s[256];
        s[threadIdx.x] = v[threadIdx.x];
        __syncthreads;
    //  ^^^^^^^^^^^^^ uncalled-function: nothing waits here
        v[threadIdx.x] = s[255 - threadIdx.x];
    }
    void run(float *v) { reverse<<<1, 256>>>(v); }
    """
    expect(text, "uncalled-function", "data-race", "uninitialized-read")
    assert "__syncthreads();" in fixed(text)


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("cudaDeviceSynchronize;", 1),
        ("if (n) helper;", 1),
        ("n;", 0),
        ("int helper = 0; helper;", 0),
        ("(void)helper;", 0),
        ("helper();", 0),
        ("auto f = ({ n++; helper; }); f();", 0),
        ("UNSEEN_MACRO;", 0),
    ],
)
def test_names_as_statements(body, count):
    text = f"void helper() {{}}\nvoid run(int n) {{ {body} }}"
    assert len(severities(text, "uncalled-function")) == count


@pytest.mark.parametrize(
    ("statement", "count"),
    [
        ("a[0] = a[i, j];", 1),
        ("a[i + 1, j] = 0;", 1),
        ("a[0] = a[max(i, j)];", 0),
        ("a[0] = a[i++, j];", 0),
        ("a[0] = a[(assert(i < j), i)];", 0),
        ("a[0] = m[i, j];", 0),
    ],
)
def test_commas_in_an_index(statement, count):
    text = f"__global__ void k(float *a, Matrix m, int i, int j) {{ {statement} }}"
    assert len(severities(text, "comma-index")) == count


def test_an_array_of_arrays_gets_its_brackets():
    text = "__global__ void k(float *a) { __shared__ float t[4][4]; a[0] = *t[1, 2]; }"
    assert "t[1][2]" in fixed(text, "comma-index")


STRIDING = """
__global__ void k(const int *in, int *out, int *found, int n, int width) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) { BODY }
}
"""


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("if (in[i] < 0) return; out[i] = 1;", 1),
        ("if (i % width == 0) { out[i] = 0; return; } out[i] = in[i - 1];", 1),
        ("int bin = in[i]; if (bin < 0) return; atomicAdd(found, bin);", 1),
        ("if (in[i] < 0) continue; out[i] = 1;", 0),
        ("if (i >= width) return; out[i] = 1;", 0),
        ("if (i / width >= 4) return; out[i] = 1;", 0),
        ("if (width < 0) return; out[i] = 1;", 0),
        ("if (in[i] == 7) { *found = i; return; }", 0),
        ("if (in[i] < 0) { *found = 1; return; } out[i] = 1;", 0),
        ('if (in[i] < 0) { printf("bad"); return; } out[i] = 1;', 0),
        ("[&] { if (in[i] < 0) return; out[i] = 1; }();", 0),
    ],
)
def test_returns_in_a_grid_stride_loop(body, count):
    assert severities(STRIDING.replace("BODY", body), "stride-loop-return") == ["warning"] * count


@pytest.mark.parametrize(("grid", "severity"), [("(n + 63) / 64", "information"), ("48", "warning")])
def test_a_return_is_latent_while_each_element_has_a_thread(grid, severity):
    text = STRIDING.replace("BODY", "if (in[i] < 0) return; out[i] = 1;")
    text += f"void run(int *a, int *b, int n) {{ k<<<{grid}, 64>>>(a, b, b, n, 1); }}"
    assert severities(text, "stride-loop-return") == [severity]


@pytest.mark.parametrize(
    ("start", "leader", "after", "count"),
    [
        ("int row = blockIdx.x;", "if (in[row]) row = 3;", "out[t] = in[row * 64 + t];", 1),
        ("int row = 0;", "row = in[0] / 2;", "out[t] = in[t] - row;", 1),
        ("__shared__ int row;", "row = in[0];", "out[t] = in[row + t];", 0),
        ("int row = 0;", "row = in[0];", "row = __shfl_sync(~0u, row, 0); out[t] = in[row + t];", 0),
        ("int row = 0;", "row = in[0];", "out[t] = in[__shfl_sync(~0u, row, 0) + t];", 0),
        ("int row = 0;", "row = in[0];", "if (t == 0) out[row] = 1;", 0),
        ("int row = t - 1;", "row = 0;", "out[t] = in[row];", 0),
        ("__shared__ int s[64]; s[t] = in[t]; int row = 0;", "row = in[64];", "out[t] = s[63 - t] + row;", 0),
    ],
)
def test_values_of_a_leader(start, leader, after, count):
    text = f"""
    __global__ void k(const int *in, int *out) {{
        int t = threadIdx.x; {start}
        if (t == 0) {{ {leader} }}
        __syncthreads();
        {after}
    }}
    void run(int *a, int *b) {{ k<<<1, 64>>>(a, b); }}
    """
    assert len(severities(text, "leader-value")) == count


DRAW = "out[i] = curand_uniform(&s);"
AGAIN = "for (int r = 0; r < 5; r++) k<<<4, 64>>>(out, all);"


@pytest.mark.parametrize(
    ("body", "host", "expected"),
    [
        (f"curandState s = all[blockIdx.x]; {DRAW}", "", ["warning"]),
        (f"curandState s = all[i]; {DRAW}", AGAIN, ["warning"]),
        (f"curandState s = all[i]; {DRAW}", "k<<<4, 64>>>(out, all);", ["information"]),
        ("curand_init(7, 0, 0, &all[i]);", "", ["warning"]),
        (f"curandState s = all[i]; {DRAW} all[i] = s;", AGAIN, []),
        (f"curandState &s = all[i]; {DRAW}", AGAIN, []),
        (f"if (threadIdx.x == 0) {{ curandState s = all[blockIdx.x]; {DRAW} all[blockIdx.x] = s; }}", "", []),
        (f"curandState s = all[0]; skipahead(i, &s); {DRAW}", "", []),
        ("curand_init(7, i, 0, &all[i]);", "", []),
        ("curand_init(7 + i, 0, 0, &all[i]);", "", []),
        ("curand_init(clock64(), 0, 0, &all[i]);", "", []),
    ],
)
def test_random_states(body, host, expected):
    text = f"""
    #include <curand_kernel.h>
    __global__ void k(float *out, curandState *all) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        {body}
    }}
    void run(float *out, curandState *all) {{ {host} }}
    """
    assert severities(text, "random-state") == expected


STEP = "k<<<1, 64>>>(in, count); cudaMemcpy(&n, count, 4, cudaMemcpyDeviceToHost);"


@pytest.mark.parametrize(
    ("change", "loop", "expected"),
    [
        ("atomicAdd(count, 1);", f"while (n > 0) {{ {STEP} }}", ["warning"]),
        ("*count = 1;", f"do {{ {STEP} }} while (n);", ["warning"]),
        ("*count = 1;", f"for (int r = 0; r < 9; r++) {{ {STEP} if (!n) break; }}", ["warning"]),
        ("atomicAdd(count, 1);", f"for (int r = 0; r < 9; r++) {{ {STEP} use(n); }}", ["information"]),
        ("atomicAdd(count, 1);", f"while (n > 0) {{ cudaMemset(count, 0, 4); {STEP} }}", []),
        ("atomicAdd(count, 1);", f"while (n > 0) {{ clear(count); {STEP} }}", []),
        ("atomicAdd(count, -1);", f"while (n > 0) {{ {STEP} }}", []),
        ("*count = in[0];", f"while (n > 0) {{ {STEP} }}", []),
        ("*count = 1;", f"do {{ {STEP} }} while (!n);", []),
        ("*count = 1;", f"for (int r = 0; r < 9; r++) {{ {STEP} if (n) break; }}", []),
        ("atomicMax(count, in[0]);", f"int old; do {{ old = n; {STEP} }} while (n > old);", []),
    ],
)
def test_counters_between_launches(change, loop, expected):
    text = f"""
    __global__ void k(const int *in, int *count) {{ if (in[threadIdx.x]) {{ {change} }} }}
    void run(int *in, int *count) {{ int n = 1; {loop} }}
    """
    assert severities(text, "stale-counter") == expected


@pytest.mark.parametrize(
    ("first", "between", "second", "count"),
    [
        ("if (in[t] > 0) mid[t] = 1;", "", "out[t] = mid[t];", 1),
        ("if (t < 60) mid[t] = 1;", "", "out[t] = mid[t];", 1),
        ("if (in[t] > 0) mid[t] = 1; else mid[t] = 0;", "", "out[t] = mid[t];", 0),
        ("if (in[t] > 0) mid[t] = 1;", "", "if (in[t] > 0) out[t] = mid[t];", 0),
        ("if (t < 60) mid[t] = 1;", "", "if (t < 60) out[t] = mid[t];", 0),
        ("if (t < 60) mid[t] = 1;", "", "int v = mid[t]; out[t] = t < 60 ? v : 0;", 0),
        ("if (t < 60) mid[t] = 1;", "cudaMemset(mid + 60, 0, 16);", "out[t] = mid[t];", 0),
        ("if (t < 60) mid[t] = 1;", "finish(mid);", "out[t] = mid[t];", 0),
        ("mid[in[t]] = 1;", "", "out[t] = mid[t];", 0),
    ],
)
def test_outputs_between_launches(first, between, second, count):
    text = f"""
    __global__ void fill(const int *in, int *mid) {{ int t = threadIdx.x; {first} }}
    __global__ void read(const int *in, const int *mid, int *out) {{ int t = threadIdx.x; {second} }}
    void run(int *in, int *out) {{
        int *mid;
        cudaMalloc(&mid, 64 * sizeof(int));
        fill<<<1, 64>>>(in, mid);
        {between}
        read<<<1, 64>>>(in, mid, out);
    }}
    """
    assert len(severities(text, "unwritten-output")) == count


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("int at; out[at] = 1;", 1),
        ("int at; if (t > 3) at = t; atomicAdd(out + at, 1);", 1),
        ("int *p; *p = t;", 1),
        ("int at; if (t > 3) at = t; if (t > 3) out[at] = 1;", 0),
        ("int at; int *p = out + at; p = out; p[t] = 1;", 0),
        ("int at; if (in[t]) at = t; if (in[t]) out[at] = 1;", 0),
    ],
)
def test_unset_locals_as_addresses(body, count):
    text = f"""
    __global__ void k(const int *in, int *out) {{ int t = threadIdx.x; {body} }}
    void run(int *a, int *b) {{ k<<<1, 64>>>(a, b); }}
    """
    assert len(severities(text, "uninitialized-read")) == count
