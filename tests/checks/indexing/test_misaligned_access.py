import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched
from tests.support.rules import report

TYPES = "struct Loose { float a, b, c, d; }; struct alignas(16) Tight { float a, b, c, d; };"


def program(body):
    return launched(body, "1, 32, 1024", TYPES, 1024)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("((float4 *)out)[t] = ((const float4 *)(in + 1))[t];", "`float4` at byte 4 of `in`"),
        ("*(float2 *)&out[3 * t] = make_float2(0, 0);", "Thread (1,0,0) writes a `float2` at byte 12"),
        ("((Tight *)out)[t] = *(const Tight *)(in + 2);", "no multiple of 16"),
        ("__shared__ float s[32][33]; *(float4 *)s[t] = float4{};", "at byte 132"),
        ("extern __shared__ char raw[]; ((double *)(raw + 36))[t] = 0;", "`double` at byte 36"),
        ("out[t] = *(const int *)((const char *)in + t);", "`int` at byte 1"),
        ("out[t] = ((const float4 *)(in + 1))[t].x + __ldg((const float4 *)(in + 1)).y;", "`float4`"),
    ],
)
def test_an_offset_breaks_the_alignment(body, words):
    assert_only("misaligned-access", words, program(body))


def test_the_host_supplies_the_offset():
    text = program("((float4 *)out)[t] = ((const float4 *)in)[t];").replace(">>>(in,", ">>>(in + 3,")
    assert_only("misaligned-access", "byte 12", text)


@pytest.mark.parametrize(
    "body",
    [
        "((float4 *)out)[t] = ((const float4 *)(in + 4))[t];",
        "((float3 *)out)[t] = ((const float3 *)(in + 1))[t];",
        "((Loose *)out)[t] = *(const Loose *)(in + 1);",
        "float4 v; memcpy(&v, in + 1, sizeof v); ((float4 *)out)[t] = v;",
        "const float *p = in + t; if ((size_t)p % 16 == 0) ((float4 *)out)[t] = *(const float4 *)p;",
        "if (t % 4 == 0) *(float4 *)(out + t) = float4{};",
        "((float4 *)out)[t] = *(const float4 *)(in + (int)in[t]);",
        "__shared__ float s[32][36]; *(float4 *)s[t] = float4{};",
    ],
)
def test_aligned_tested_and_unknown_offsets_are_quiet(body):
    assert_no_bugs(program(body), "partial" if "(int)in[t]" in body else "complete")


def test_a_sampled_row_length_is_no_bug():
    assert_no_bugs("""
        __global__ void k(float *x, int width) { ((float4 *)(x + blockIdx.x * width))[0] = float4{}; }
        void run(float *x, int rows, int width) { k<<<rows, 1>>>(x, width); }
    """)


def test_a_view_keeps_its_fields_while_a_long_loop_fills_its_data():
    found = report(
        """
        struct View { float *data; int skip; };
        __global__ void copy(View from, float2 *to) {
            to[threadIdx.x] = ((float2 *)(from.data + from.skip))[threadIdx.x];
        }
        int main() {
            View view{nullptr, 1};
            float2 *to;
            cudaMallocManaged(&view.data, 4000);
            cudaMalloc(&to, 256);
            for (int i = 0; i < 1000; ++i) view.data[i] = i;
            copy<<<1, 32>>>(view, to);
        }
        """,
        "misaligned-access",
    ).findings
    assert [finding.severity for finding in found] == ["error"]
