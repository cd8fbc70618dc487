"""Faults that only some data shows, and what each is worth."""

import pytest

from tests.witness.support import alarms, assert_alarm, assert_assumes, findings, launched

BINS = "__shared__ int s[%d]; for (int b = t; b < %d; b += 64) s[b] = 0; __syncthreads();"
TABLE = "__shared__ float s[64]; s[t] = x[t];"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (BINS % (256, 256) + "s[bytes[i]]++;", ("warning data-race", "`bytes[", "are equal")),
        ("y[(int)(x[i] * 100)] += 1;", ("warning data-race", "are equal")),
        ("y[index[i] % 16] += 1;", ("warning data-race",)),
        (TABLE + "y[i] = s[index[i]];", ("warning data-race", "`s`")),
        (
            "float *p = y + index[blockIdx.x]; if (t == 0) p[0] = 1; const_cast<float *>(x)[i] = p[0];",
            ("warning data-race",),
        ),
        (
            "for (int j = t; j < index[blockIdx.x]; j += 64) __syncthreads();",
            ("warning divergent-barrier", "when `index[0]` is 3"),
        ),
        ("if (x[i] > 0.5f) __syncthreads(); y[i] = 0;", ("warning divergent-barrier",)),
        ("__shared__ float s[32]; if (index[t] < 0) return; s[t] = 1;", ("warning out-of-bounds", "s[32]")),
        ("__shared__ float s[32]; if (x[0] < 0.5f) s[40] = 1; else s[41] = 1;", ("warning out-of-bounds",)),
        (BINS % (16, 16) + "atomicAdd(&s[index[i] % 17], 1);", ("out-of-bounds", "`s[16]`")),
        (BINS % (16, 16) + "int v = index[i]; if (v >= 0 && v <= 16) atomicAdd(&s[v], 1);", ("`s[16]`",)),
        (BINS % (256, 256) + "atomicAdd(&s[((const signed char *)bytes)[i]], 1);", ("`s[-",)),
        (
            "float v = x[i]; for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d); y[i / 32] = v;",
            ("data-race", "different values"),
        ),
    ],
)
def test_ordinary_data_is_a_bug(body, words):
    assert_alarm(launched(body), *words)


@pytest.mark.parametrize(
    "body",
    [
        BINS % (256, 256) + "atomicAdd(&s[bytes[i]], 1);",
        BINS % (16, 16) + "atomicAdd(&s[index[i]], 1);",
        BINS % (16, 16) + "atomicAdd(&s[index[i] % 16], 1);",
        BINS % (16, 16) + "atomicAdd(&s[index[i] / 1024], 1);",
        TABLE + "__syncthreads(); y[i] = s[index[i]];",
        "y[index[i]] = 1;",
        "for (int j = index[i]; j < index[i + 1]; j++) y[j] += 1;",
        "y[index[blockIdx.x] + t] += 1;",
        "y[index[0] + i] = y[index[1] + i];",
        "if (index[i] == 7) y[0] = i;",
        "if (x[i] <= 0.5f && 0.5f < x[i + 1]) y[0] = i;",
        "if (index[i] == 1) y[i] = y[i + 1];",
        "__shared__ float s[32]; if (t < index[0]) s[t] = 1;",
        "float best[4]; int n = 0; for (int j = 0; j < 6; j++) if (x[j] > 0) best[n++] = 1; y[i] = n;",
        "if (index[blockIdx.x] > 0) __syncthreads(); y[i] = 0;",
        "float v = x[i]; for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d); y[i / 32] = v;",
    ],
)
def test_what_callers_may_well_keep_to_is_no_bug(body):
    assert alarms(launched(body)) == []


@pytest.mark.parametrize("body", ["y[index[i]] += x[i];", "y[index[i]] = x[i];"])
def test_an_index_array_is_assumed_to_have_no_repeats(body):
    assert_assumes(
        launched(body), "needs `distinct(index)`", "// warplens: assume distinct(index)\n__global__"
    )


def test_no_repeats_is_not_asked_for_where_it_would_not_be_enough():
    assert findings(launched("y[index[blockIdx.x] + t] += 1;")) == ()


GATHER = """
__global__ void k(const int *to, float *y) { y[to[threadIdx.x]] = threadIdx.x; }
int main() {
    int places[3] = {%s}, *to;
    float *y;
    cudaMalloc(&to, sizeof places);
    cudaMalloc(&y, 3 * sizeof(float));
    cudaMemcpy(to, places, sizeof places, cudaMemcpyHostToDevice);
    k<<<1, 3>>>(to, y);
}"""


def test_what_the_host_plainly_wrote_is_the_data():
    assert findings(GATHER % "2, 0, 1") == ()
    assert_alarm(GATHER % "1, 2, 3", "error out-of-bounds", "`y[3]`")
    assert_alarm(GATHER % "1, 0, 1", "error data-race", "`y[1]`")
