"""How calls find their entries in the table of primitives."""

from tests.support.rules import analyse
from warplens_rules.checks.engine import check
from warplens_rules.library import dispatch


def statuses(bodies, before=""):
    kernels = (f"__global__ void k{at}(int *y, int n) {{ {body}; }}\n" for at, body in enumerate(bodies))
    report = check(analyse(before + "".join(kernels)))
    assert not report.failures
    return [kernel.analysis for kernel in report.kernels]


def test_a_half_typed_call_of_any_device_built_in_fails_no_rule():
    calls = [f"{name}({given})" for name in sorted(dispatch.DEVICE_ONLY) for given in ("", "y", "n, y")]
    assert len(statuses(calls)) == len(calls)


def test_a_group_whose_value_is_unknown_is_a_gap():
    known = "cg::thread_group known = cg::this_thread_block(); known.sync()"
    assert statuses(["((cg::thread_group *)y)->sync()", known]) == ["partial", "complete"]


def test_a_function_of_another_library_is_not_taken_for_the_built_in_of_its_name():
    bodies = [f"y[{library}::min(threadIdx.x, 5u) + threadIdx.x] = 1" for library in ("std", "other")]
    assert statuses(bodies) == ["complete", "partial"]


def test_a_host_function_may_not_call_what_only_the_device_has():
    found = check(analyse("void count(int *total) { atomicAdd(total, 1); }\n__global__ void k() {}")).findings
    assert [each.rule for each in found] == ["host-code-on-device"]


def test_min_takes_any_arguments_without_failing_a_rule():
    given = [
        "y",
        "nullptr",
        '"text"',
        "make_float2(1, 2)",
        "[] {}",
        "{1, n}",
        "{}",
        "threadIdx.x",
        "1.f",
        "Other()",
    ]
    calls = [f"{name}({a}, {b})" for name in ("min", "std::max") for a in given for b in given]
    assert len(statuses([*calls, *(f"std::min({a})" for a in given)])) == len(calls) + len(given)
