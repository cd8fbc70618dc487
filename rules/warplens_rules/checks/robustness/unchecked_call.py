"""A call whose `cudaError_t` or `CUresult` is dropped.

A failed `cudaMalloc` or `cudaMemcpy` says so only through its result. If that is dropped, the program goes on
with a null pointer or stale data and fails somewhere else. The rule covers the project's own functions that
return a status too. It is quiet when `cudaGetLastError` is read later in the same function, and for a cast to
`void`. A function gets one hint, at its first such call. An ignore comment covers only the call on its line.

## Example

```cuda
cudaError_t clear(float *values, size_t count)
{
    cudaMemset(values, 0, count * sizeof(float));
    return cudaSuccess;
}
```

## Instead

```cuda
cudaError_t clear(float *values, size_t count)
{
    return cudaMemset(values, 0, count * sizeof(float));
}
```

## Fix

Tests every dropped status of the function: with the project's own check if that evaluates its argument in
every build, else by returning the error if the function can, else by printing it. In a destructor or a
`noexcept` function it only prints. It is unsafe, since a correct program may let a call fail, as one does
that asks for a GPU and goes on without.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from warplens_rules.checks.finding import Related
from warplens_rules.checks.fixing.edits import fixes
from warplens_rules.checks.ignores import Ignores
from warplens_rules.checks.robustness.dropped_status import (
    LAUNCHING_CALLS,
    Dropped,
    dropped_calls,
    handling_test,
    is_written_plainly,
    printing_test,
)
from warplens_rules.checks.robustness.error_flow import LAST_ERROR, error_flow
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, called_name, trees_in_file, typer_of
from warplens_rules.model import ir
from warplens_rules.model.api import shipped_api

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_STATUS_TYPES = ("cudaError_t", "CUresult")
# Templates of cuda_runtime.h, which the C headers lack.
_ONLY_IN_CPP = ("cudaOccupancyMaxPotentialBlockSize", "cudaOccupancyMaxPotentialBlockSizeVariableSMem")
_STATUS_TYPE = re.compile("|".join(_STATUS_TYPES))
_CALL_STATEMENT = re.compile(r"[;{}):\]]\s*+(?:else\s+|do\s+|for\s*\(\s*)*(\w++)\s*[(<]")


def check(analysis: Analysis) -> Iterator[Problem]:
    ignores = Ignores(analysis)
    for tree in trees_in_file(analysis, partial(_may_drop, analysis)):
        heeded = []
        for each in _dropped(analysis, tree):
            span = analysis.span(each.call.callee)
            if ignores.silences(RULE.name, span):
                # The engine drops it, and so learns that the comment is needed.
                yield Problem("hint", span, "")
            else:
                heeded.append(each)
        if heeded:
            yield _problem(analysis, heeded)


def _dropped(analysis: Analysis, tree: Tree) -> Iterator[Dropped]:
    for statement, call in dropped_calls(tree):
        name = called_name(call)
        # A bare `cudaGetLastError()` is the way to clear an error.
        if name in LAST_ERROR or name in LAUNCHING_CALLS:
            continue
        status = _status_type(analysis, tree.function, call)
        if not status or not is_written_plainly(analysis, statement):
            continue
        if not (status == "cudaError_t" and error_flow(analysis).is_read_locally(tree, call)):
            yield Dropped(tree, statement, call, status)


def _problem(analysis: Analysis, dropped: list[Dropped]) -> Problem:
    first, *others = dropped
    message = f"The `{first.type}` from `{called_name(first.call)}` is dropped"
    if others:
        message += (
            f", and {len(others)} more in `{first.tree.function.name}`, so a failure would pass unseen."
        )
        message += " Test each, or cast it to `void` if it does not matter."
    else:
        message += (
            ", so a failure here would pass unseen. Test it, or cast it to `void` if it does not matter."
        )
    tests = [handling_test(analysis, each) or printing_test(analysis, each) for each in dropped]
    title = f"Check the {len(dropped)} calls" if others else "Check the call"
    if len(manners := {each.manner for each in tests}) == 1:
        manner = manners.pop()
        title += f" {manner}" + (
            "" if manner.startswith("with") else " their errors" if others else " its error"
        )
    return Problem(
        "hint",
        analysis.span(first.call.callee),
        message,
        tuple(Related(analysis.span(each.call.callee), "this status is dropped too") for each in others),
        fixes(title, *(each.edits for each in tests), safe=False),
    )


def _may_drop(analysis: Analysis, function: ir.Function) -> bool:
    """Whether one of its statements starts with the name of a function that may give a status."""
    names = set(_CALL_STATEMENT.findall(function.text))
    heads = (head for name in names for head in analysis.program.heads(name))
    return any(name.startswith("cu") for name in names) or any(map(_STATUS_TYPE.search, heads))


def _status_type(analysis: Analysis, caller: ir.Function, call: ir.Call) -> str | None:
    name = called_name(call)
    if analysis.program.declarations(name):
        functions = typer_of(analysis, caller).functions(call.callee)
        results = {each.result.text if each.result else "" for each in functions}
        # A function that is handed a status is a check that passes it through.
        checks = any(
            each.type.text.endswith(_STATUS_TYPES) for function in functions for each in function.parameters
        )
        return results.pop() if len(results) == 1 and results <= set(_STATUS_TYPES) and not checks else None
    if not name.startswith("cu") or "::" in call.callee.text.partition("<")[0].removeprefix("::"):
        return None
    function = (analysis.options.api or shipped_api()).functions.get(name)
    if function and function.returns_status:
        return function.result
    return "cudaError_t" if name in _ONLY_IN_CPP else None


RULE = Rule("unchecked-call", "robustness", check, only_advises=True, gathers=True)
