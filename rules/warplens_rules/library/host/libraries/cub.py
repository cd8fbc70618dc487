"""CUB's device-wide calls. With no storage, each only says how much it needs."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from warplens_rules.library.host.api import ApiCall, models
from warplens_rules.library.host.libraries.job import ONE, Job, count_at, pointer_at
from warplens_rules.model.types import LONG, UNSIGNED_CHAR, IntType, PointerType
from warplens_rules.values.host_records import Phase
from warplens_rules.values.origins import UNSET
from warplens_rules.values.taint import NOT_FROM_SOURCE, UNMODELLED
from warplens_rules.values.value import ZERO, Ref, Value, number

# The parameters between the storage's size and the stream, for each overload. It reads `n` items of an `in`,
# writes as many of an `out` and a single one of a `one`. Data decides how much of a `some` it touches.
_BUFFERS = ("in", "out", "one", "some")
_SEGMENTS = "_ some some"
_CALLS: dict[str, dict[str, tuple[str, ...]]] = {
    "DeviceReduce": {
        "Sum Min Max": ("in one n",),
        "ArgMin ArgMax": ("in one one n", "in one n"),
        "Reduce": ("in one n _ _",),
        "TransformReduce": ("in one n _ _ _",),
        "ReduceByKey": ("in some in some one _ n",),
    },
    "DeviceScan": {
        "ExclusiveSum InclusiveSum": ("in out n", "out n"),
        "ExclusiveScan InclusiveScanInit": ("in out _ _ n",),
        "InclusiveScan": ("in out _ n",),
        "ExclusiveSumByKey InclusiveSumByKey": ("in in out n _",),
    },
    "DeviceRadixSort": {
        "SortKeys SortKeysDescending": ("in out n _ _", "out n _ _"),
        "SortPairs SortPairsDescending": ("in out in out n _ _", "out out n _ _"),
    },
    "DeviceSegmentedRadixSort": {
        "SortKeys SortKeysDescending": (f"in out n {_SEGMENTS} _ _",),
        "SortPairs SortPairsDescending": (f"in out in out n {_SEGMENTS} _ _",),
    },
    "DeviceSegmentedReduce": {
        "Sum Min Max ArgMin ArgMax": ("some out n in in",),
        "Reduce": ("some out n in in _ _",),
    },
    "DeviceMergeSort": {
        "SortKeys StableSortKeys": ("out n _",),
        "SortPairs StableSortPairs": ("out out n _",),
    },
    "DeviceSelect": {
        "Flagged": ("in in some one n", "out in one n"),
        "If": ("in some one n _", "out one n _"),
        "Unique": ("in some one n",),
    },
    "DevicePartition": {"Flagged": ("in in out one n",), "If": ("in out one n _",)},
    "DeviceRunLengthEncode": {"Encode NonTrivialRuns": ("in some some one n",)},
}


class _Asked(NamedTuple):
    """The origin of a storage's size."""

    function: str
    items: Value


def _fits(call: ApiCall, roles: list[str]) -> bool:
    if not roles.index("n") < len(call.operands) - 2 <= len(roles) + 2:
        return False
    types = [call.value(index).type for index in range(2, len(call.operands))]
    return isinstance(types[roles.index("n")], IntType) and not any(
        isinstance(type_, IntType) for role, type_ in zip(roles, types, strict=False) if role in _BUFFERS
    )


def _call(function: str, overloads: tuple[str, ...], call: ApiCall) -> Value | None:
    roles = next((x for x in map(str.split, overloads) if _fits(call, x)), None)
    if roles is None or not isinstance(size := call.operands[1], Ref):
        return None
    storage, given, count = call.value(0), call.value(1), count_at(call, 2 + roles.index("n"))
    job = Job(call, is_plan=number(storage) == 0)
    job.count = call.written(2 + roles.index("n"))
    buffers = {index: role for index, role in enumerate(roles, 2) if role in _BUFFERS}
    for index, role in buffers.items():
        items = ONE if role == "one" else Value(LONG, None) if role == "some" else count
        job.uses(index, items, writes=role != "in")
    if not storage.taint & NOT_FROM_SOURCE and (job.is_plan or storage.memory):
        data = tuple((x.memory, x.data) for x in map(partial(pointer_at, call), buffers) if x.memory)
        is_empty = not job.is_plan and number(given) == 0 and not given.taint
        call.h.log.emit(Phase(job.site, function, not job.is_plan, (*data, number(count)), is_empty))
    if job.is_plan:
        answer = Value(size.type, None, UNMODELLED)
        answer.origin = _Asked(function, count)
        call.m.store(size, answer, call.node)
        return ZERO
    if storage.origin is UNSET:
        call.reject("unset-pointer", 0)
    elif isinstance(given.origin, _Asked) and given.origin.function == function:
        job.needs(2 + roles.index("n"), "items", given.origin.items, count)
    # Calls in two streams can't share their storage.
    job.uses(0, ONE, writes=True, element=UNSIGNED_CHAR)
    for index in range(2, min(len(call.operands), 2 + len(roles))):
        if not isinstance(call.value(index).type, PointerType):
            job.may_write(index)
    job.start(call.stream(2 + len(roles)))
    return ZERO


models(
    {
        f"{owner}::{name}": partial(_call, f"{owner}::{name}", overloads)
        for owner, calls in _CALLS.items()
        for names, overloads in calls.items()
        for name in names.split()
    }
)
