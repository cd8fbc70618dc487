"""Tells a kernel's own fault from one that rests on integers which Warplens made up."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Literal

from warplens.run.results import INCONCLUSIVE, Problem, RunResult
from warplens.worker.running.job import Launch
from warplens_rules.model.run_request import ArgumentRequest, BufferRequest, RunRequest

# What indices most often may be, the most telling first.
REFILLS: tuple[Literal["iota", "ones", "zeros"], ...] = ("iota", "ones", "zeros")
_BAD_ACCESS = ("out-of-bounds", "fault")
_MAY_REST_ON_DATA = (*_BAD_ACCESS, "assert", "race", "unstable", "barrier", "deadlock", "uninitialized")


def refilled(
    request: RunRequest, launch: Launch, names: Collection[str], fill: Literal["iota", "ones", "zeros"]
) -> RunRequest:
    """`launch` is the packed request, which names its buffers."""

    def changed(value: ArgumentRequest, packed: object) -> ArgumentRequest:
        if isinstance(value, tuple) and isinstance(packed, list):
            return tuple(map(changed, value, packed))
        return replace(value, fill=fill) if isinstance(value, BufferRequest) and packed in names else value

    # The parameters come first, and then the variables.
    packed = [*launch.arguments, *list(request.arguments)[len(launch.arguments) :]]
    arguments = dict(zip(request.arguments, map(changed, request.arguments.values(), packed), strict=True))
    return replace(request, arguments=arguments)


def may_rest_on_data(result: RunResult) -> bool:
    return result.status in _MAY_REST_ON_DATA


def settled(
    first: RunResult, names: Collection[str], run: Callable[[str], RunResult]
) -> tuple[str | None, RunResult]:
    """The refill that was settled on, if any, and the result. `first` failed with random `names`."""
    fault, listed = first.failures[0], ", ".join(f"`{name}`" for name in names)
    results = {"ones": run("ones")}
    # Ones are small as indices and true as flags, so a bad access that they repeat needs no bad index.
    if fault.kind in _BAD_ACCESS and results["ones"].failures[:1] == [fault]:
        return None, first
    for fill in REFILLS:
        result = results[fill] = results.get(fill) or run(fill)
        if not result.failures:
            message = (
                f"Warplens does not know what the program has in {listed}: give it in a run comment. "
                f"The run passes with `{fill}` there, and fails with random values: {fault.message}"
            )
            doubt = replace(fault, kind=INCONCLUSIVE, severity="information", message=message)
            return fill, replace(result, problems=(doubt, *result.problems))
    plain = [results[fill].failures[0] for fill in ("ones", "zeros")]
    if fault.kind not in _BAD_ACCESS and all(other.span == fault.span for other in plain):
        return None, first
    if len({result.failures[0] for result in results.values()}) == 1:
        return "iota", results["iota"]
    message = (
        f"Warplens does not know what the program has in {listed}, and nothing that it made up suits the "
        f"kernel. Give the contents in a run comment. With random values: {fault.message}"
    )
    return None, replace(first, problems=(Problem("bad-arguments", "error", first.span, message),))
