"""When a library's model comes into sight."""

import pytest

from tests.support.bugs import assert_no_bugs, assert_only, launched
from warplens_rules.library import headers

MODELS = {
    "base.h": """#pragma once
        namespace inner { template <int N> __device__ int times(int x) { return N * x; } }""",
    "pair/one.h": """// namespaces: outer inner
        #include "../base.h"
        namespace outer { using namespace inner; __device__ int pick(int x) { return times<2>(x); } }""",
    "pair/two.h": """// namespaces: outer
        #include "../base.h"
        namespace outer { __device__ int pick(int x, int y) { return x + y; } }""",
    "loose.h": "// names: doubled\n__device__ int doubled(int x) { return 2 * x; }",
    "wanted.h": "// headers: wanted/\n__device__ int twice(int x) { return 2 * x; }",
    "both.h": "// sides: host device\nnamespace both { inline int threads() { return 512; } }",
}


@pytest.fixture(autouse=True)
def models(monkeypatch):
    def forget():
        for each in (headers.triggers, headers._workspace, headers.read):
            each.cache_clear()

    monkeypatch.setattr(headers, "_texts", lambda: MODELS)
    forget()
    yield
    forget()


@pytest.mark.parametrize(
    ("before", "index"),
    [
        ("", "outer::pick(t)"),
        ("", "outer::pick(t, t)"),
        ("", "outer::times<2>(t)"),
        ("", "0 + ::inner::times<2>(t)"),
        ("using namespace outer;", "times<2>(t)"),
        ("namespace outer { __device__ int own(int x) { return pick(x); } }\nusing outer::own;", "own(t)"),
        ("", "doubled(t)"),
        ("#include <wanted/all.h>", "twice(t)"),
    ],
)
def test_a_model_is_followed(before, index):
    assert_only("out-of-bounds", "`out`", launched(f"out[{index}] = 0;", before=before))


def test_a_model_stays_out_of_sight_without_its_header():
    assert_no_bugs(launched("out[twice(t)] = 0;"), "partial")


def test_the_project_comes_first():
    assert_no_bugs(launched("out[doubled(t)] = 0;", before="__device__ int doubled(int x) { return x; }"))


def test_a_model_may_serve_the_host():
    assert_only("out-of-bounds", "512 threads", launched("out[t] = 0;", "1, both::threads()"))


def test_a_header_that_is_not_read_brings_its_macros():
    before = "#include <ATen/cuda/detail/KernelUtils.h>"
    assert_no_bugs(launched("CUDA_KERNEL_LOOP(j, n) { out[j] = 0; }", "1, 64", before))
    assert_only(
        "out-of-bounds", "`out`", launched("CUDA_KERNEL_LOOP(j, n + 1) { out[j] = 0; }", "1, 64", before)
    )
