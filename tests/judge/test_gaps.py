"""Whatever is not modelled leaves a gap with a line and a reason, and raises no alarm."""

import pytest

from tests.support.bugs import alarms, assert_no_bugs, launched
from tests.support.rules import report

S = "__shared__ float s[256]; "
SWAP = S + "s[t] = in[t]; %s out[t] = s[t ^ 1];"
GAPS = {
    "a call": (SWAP % "library::meet();", "`library::meet` can't be followed"),
    "a loaded index": ("out[t] = in[(int)in[t]];", "an index into `in` is not known"),
    "a private index": ("float a[2] = {}; out[t] = a[(int)in[t]];", "an index into `a` is not known"),
    "a loaded pointer": ("out[t] = *((float **)in)[t / 2];", "what a pointer points to"),
    "an overrun for some data": ("if (in[t] == 7) out[t + 1] = 0;", "may miss `out`"),
    "a race for some data": (
        S + "s[t] = 0; if (in[t] == 7) out[t] = s[t ^ 1];",
        "whether threads race on `s`",
    ),
    "a barrier for some data": (SWAP % "if (in[0] > 0) __syncthreads();", "whether threads race on `s`"),
    "a barrier for some threads": ("if (in[t] > 0) __syncthreads();", "have to meet"),
    "a barrier of other lanes": (SWAP % "if (t < 16) __syncwarp(0xffff);", "whether threads race on `s`"),
    "unwritten memory": (S + "if (in[t] == 7) out[t] = s[t];", "nothing wrote"),
    "an unset variable": ("float v; if (in[t] == 7) out[t] = v;", "before it is set"),
    "a loaded count": ("for (int j = 0; j < in[0]; j++) out[t] += j;", "number of a loop's rounds"),
    "a loop given up": (
        "for (unsigned j = 1; j != 7; j = j * 5 + 3) out[t] += 1;",
        "not followed to its end",
    ),
    "a copy of some size": ("memcpy(out, in, (int)in[0]);", "number of bytes"),
}


@pytest.mark.parametrize("name", GAPS)
def test_a_gap_has_a_reason_and_a_line(name):
    body, reason = GAPS[name]
    found = report(launched(body))
    assert alarms(found) == []
    assert found.kernels[0].analysis == "partial"
    assert reason in found.kernels[0].reason and found.kernels[0].reason.endswith("(line 5)")


@pytest.mark.parametrize(
    "body",
    [
        "if (in[t] > 0) out[t] = 1;",
        "if (in[0] > 0) return;" + SWAP % "__syncthreads();",
        S + "if (t < 32) { s[t] = in[t]; __syncwarp(); out[t] = s[t ^ 1]; }",
        SWAP % "__syncwarp(0xffffu << (t & 16));",
        "out[t] = __shfl_xor_sync(~0u, in[t], 1);",
        "float v = in[t]; for (unsigned j = 1; j != 7; j = j * 5 + 3) v *= 2; out[t] = v;",
        "for (int j = 0; j < 9999; j++) out[t] += in[t];",
    ],
)
def test_data_that_can_change_no_verdict_leaves_no_gap(body):
    assert_no_bugs(launched(body))


def test_stores_of_one_value_hide_no_store_of_another():
    body = "if (i == 0) *out = 0; __syncthreads(); if (in[i] < 0) *out = 1;"
    assert [each.rule for each in alarms(report(launched(body, "4, 64")))] == ["data-race"]
    assert_no_bugs(launched(body))


def test_values_loaded_from_one_of_two_buffers_still_race():
    body = "__shared__ float s[128]; const float *from = t < 128 ? in : out; s[t % 128] = from[t];"
    assert [each.rule for each in alarms(report(launched(body)))] == ["data-race"]


def test_a_gap_hides_only_the_races_that_cross_it():
    found = report(launched("library::meet();" + SWAP.replace("t ^ 1", "255 - t") % ""))
    assert ([each.rule for each in alarms(found)], found.kernels[0].analysis) == (["data-race"], "partial")
