"""Pairs and tuples carry values in device code."""

import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched

SPLIT = """
__device__ thrust::tuple<int, float> split(int i) { return thrust::make_tuple(i, 1.0); }
__device__ cuda::std::pair<int, int> around(int i) { return {i, i + 1}; }"""
BODIES = [
    "auto both = split(%s); out[thrust::get<0>(both)] = thrust::get<1>(both);",
    "int at; float v; thrust::tie(at, v) = split(%s); out[at] = v;",
    "auto [at, v] = split(%s); out[at] = v;",
    "out[around(%s).second - 1] = 1;",
    "thrust::tuple<int> one(%s); out[thrust::get<0>(one)] = 1;",
]


@pytest.mark.parametrize("body", BODIES)
def test_an_index_inside_is_quiet(body):
    assert_no_bugs(launched(body % "i", before=SPLIT))


@pytest.mark.parametrize("body", BODIES)
def test_an_index_outside_is_found(body):
    assert_only("out-of-bounds", "`out[256]`", launched(body % "i + 1", before=SPLIT))


def test_a_tuple_from_code_out_of_sight_is_unknown():
    body = "int at = 999; float v; thrust::tie(at, v) = library::split(i); out[at] = v;"
    assert_no_bugs(launched(body), "partial")
