"""The ranges that Thrust's algorithms read and write.

Each goes on as a call that is not followed: it may wait, and its functors are not run.
"""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial

from warplens_rules.library.host.api import ApiCall, models, stream_of
from warplens_rules.library.host.containers import Owner, bare
from warplens_rules.library.host.libraries.job import Job, count_at, pointer_at
from warplens_rules.model.types import LONG, PointerType
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.taint import CHOSEN
from warplens_rules.values.value import ZERO, Value

_ON_DEVICE = re.compile(r"thrust::(device$|cuda::par)")
# The parameters after the policy, the longest overload first. `last` or `n` gives the length of each `in` and
# `out`, and data decides how much of a `some` is touched.
_ALGORITHMS = {
    "reduce transform_reduce count count_if all_of any_of none_of find find_if is_sorted": ("in last",),
    "min_element max_element minmax_element lower_bound upper_bound binary_search": ("in last",),
    "for_each copy_if remove_copy_if unique_copy": ("in last",),
    "fill sequence generate tabulate sort stable_sort reverse replace replace_if": ("out last",),
    "remove remove_if unique partition stable_partition": ("out last",),
    "fill_n generate_n": ("out n",),
    "for_each_n": ("in n",),
    "copy_n": ("in n out",),
    "copy reverse_copy inclusive_scan exclusive_scan adjacent_difference": ("in last out",),
    "transform_inclusive_scan transform_exclusive_scan": ("in last out",),
    "transform": ("in last in out _", "in last out _"),
    "inner_product equal mismatch": ("in last in",),
    "sort_by_key stable_sort_by_key unique_by_key swap_ranges": ("out last out",),
    "inclusive_scan_by_key exclusive_scan_by_key": ("in last in out",),
    "reduce_by_key": ("in last in some some",),
    "gather": ("in last some out",),
    "scatter": ("in last in some",),
}


def moved(symbol: str, iterator: Value, other: Value) -> Value | None:
    """`iterator + other` and its kin, for one that holds an `Owner`."""
    if symbol not in ("+", "-"):
        return None
    result = binary(symbol, bare(iterator), bare(other))
    if isinstance(other.data, Owner):
        return result
    return Value(iterator.type, replace(iterator.data, pointer=result), iterator.taint)


def _length(call: ApiCall, start: int, role: str) -> Value:
    first, last = pointer_at(call, start), pointer_at(call, start + 1)
    if role == "n":
        return count_at(call, start + 1)
    if first.memory and first.memory is last.memory:
        return binary("-", last, first)
    if all(x.memory and x.memory.size and not x.taint & CHOSEN for x in (first, last)):
        call.reject("other-range", start + 1)
    return Value(LONG, None)


def _algorithm(overloads: tuple[str, ...], call: ApiCall) -> None:
    policy = call.written(0).text
    start = int(_ON_DEVICE.match(policy) is not None)
    roles = next((x for x in map(str.split, overloads) if start + len(x) <= len(call.operands)), None)
    has_iterator = any(isinstance(call.value(x).data, Owner) for x in range(len(call.operands)))
    if not roles or not (start or has_iterator) or not isinstance(pointer_at(call, start).type, PointerType):
        return
    # A copy may cross between the host and the device.
    job = Job(call, on_device=bool(start) and not call.name.startswith("copy"))
    count = _length(call, start, roles[1])
    for index, role in enumerate(roles, start):
        if role in ("in", "out", "some"):
            job.uses(index, Value(LONG, None) if role == "some" else count, writes=role == "out")
    job.start(None if ".on" in policy else stream_of(ZERO, call.f))


models(
    {
        f"thrust::{name}": partial(_algorithm, overloads)
        for names, overloads in _ALGORITHMS.items()
        for name in names.split()
    }
)
