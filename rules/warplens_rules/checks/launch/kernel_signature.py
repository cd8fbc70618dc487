"""A kernel that returns a value, or a launch that does not fit its kernel.

A launch returns at once, before any thread has run, so a kernel returns `void` and writes its results through
pointers. The rule also reports a launch with too few or too many arguments, one with an argument that can't
convert to its parameter, and a launch of a function that is not `__global__`.

## Example

```cuda
__global__ float first(const float *values)
{
    return values[0];
}
```

## Instead

```cuda
__global__ void first(const float *values, float *result)
{
    if (blockIdx.x == 0 && threadIdx.x == 0)
        *result = values[0];
}
```
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.changes import takes
from warplens_rules.checks.finding import Related
from warplens_rules.checks.fixing.edits import quoted
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.spaces import is_plain_host
from warplens_rules.checks.tree import trees_in_file, typer_of
from warplens_rules.model import ir, types
from warplens_rules.model.types import (
    ArrayType,
    FloatType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
)
from warplens_rules.semantics.typer import Typer, element_type

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_CONTAINER_ADVICE = {
    "vector": "Copy its elements to device memory and pass that pointer.",
    "host_vector": "Copy its elements to device memory and pass that pointer.",
    "device_vector": "Pass `thrust::raw_pointer_cast` of its `data()`.",
    "device_ptr": "Pass `thrust::raw_pointer_cast` of it.",
}
_LAUNCH = re.compile(r"<\s*<\s*<")


def check(analysis: Analysis) -> Iterator[Problem]:
    for kernel in analysis.program.all_declarations(True, analysis.path):
        if isinstance(kernel, ir.Function) and kernel.is_kernel:
            yield from _result(analysis, kernel)
    for tree in trees_in_file(analysis, lambda function: _LAUNCH.search(function.text)):
        typer = typer_of(analysis, tree.function)
        for launch in tree.all(ir.KernelCall):
            if candidates := typer.functions(launch.callee):
                yield from _launch(analysis, typer, launch, candidates)


def _result(analysis: Analysis, kernel: ir.Function) -> Iterator[Problem]:
    if kernel.result is None or kernel.result.text == "void":
        return
    result = typer_of(analysis, kernel).resolve(kernel.result)
    parameters = {each.name for each in kernel.template or ()}
    is_value = result is not types.VOID and not isinstance(result, OpaqueType)
    if is_value or kernel.result.text in parameters:
        yield Problem(
            "error",
            analysis.span(kernel.result),
            f"A kernel returns `void`, because the launch returns before its threads have run. Make"
            f" `{kernel.name}` `void` and write the result through a pointer to device memory.",
        )


def _launch(
    analysis: Analysis, typer: Typer, launch: ir.KernelCall, candidates: list[ir.Function]
) -> Iterator[Problem]:
    kernels = [each for each in candidates if each.is_kernel]
    first = (kernels or candidates)[0]
    related = (Related(analysis.span(first.name_at), f"`{first.name}` is declared here"),)
    if not kernels:
        if all(each.runs_on_device or is_plain_host(analysis, each) for each in candidates):
            message = f"`{first.name}` is not a kernel. Declare it `__global__`, or call it without `<<<>>>`."
            yield Problem("error", analysis.span(launch.callee), message, related)
        return
    if any(_may_be_several(typer, each) for each in (*launch.arguments, *launch.configuration)):
        return
    if not 2 <= len(launch.configuration) <= 4:
        message = "A launch takes two to four values: `<<<grid, block, shared bytes, stream>>>`."
        yield Problem("error", analysis.span(launch), message)
    given = len(launch.arguments)
    fitting = [each for each in kernels if _takes(each, given)]
    if not fitting:
        missing = ", ".join(
            f"`{each.name}`" for each in first.parameters[given:] if each.name and not each.initial
        )
        advice = f"Pass {missing} too." if missing else "Match the launch to its parameters."
        count = len(first.parameters)
        message = (
            f"`{first.name}` takes {count} argument{'s' * (count != 1)}, and this launch passes {given}."
        )
        yield Problem("error", analysis.span(launch), f"{message} {advice}", related)
        return
    mismatches = [next(_mismatches(analysis, typer, launch, each), None) for each in fitting]
    if all(mismatches) and mismatches[0]:
        yield mismatches[0]


def _may_be_several(typer: Typer, argument: ir.Expr) -> bool:
    """A pack, or what may be a macro from an unread header."""
    name = argument.callee if isinstance(argument, ir.Call) else argument
    if isinstance(name, ir.Name) and re.fullmatch(r"[A-Z][A-Z0-9_]{2,}", name.text):
        return not typer.meanings(name) and name.text not in typer.template_parameters
    return isinstance(argument, ir.Expansion | ir.Unsupported)


def _takes(kernel: ir.Function, count: int) -> bool:
    # A macro from an unread header looks like a type with no name.
    return takes(kernel, count) or any(not x.name and x.type.text.isupper() for x in kernel.parameters)


def _mismatches(
    analysis: Analysis, typer: Typer, launch: ir.KernelCall, kernel: ir.Function
) -> Iterator[Problem]:
    for position, (parameter, argument) in enumerate(zip(kernel.parameters, launch.arguments, strict=False)):
        if parameter.pack or not parameter.name:
            return
        wanted, given = typer.parameter_type(kernel, position), typer.of(argument)
        if advice := _why_not(wanted, given, argument):
            yield Problem(
                "error",
                analysis.span(argument),
                f"{quoted(analysis, argument)} has type `{given.name}`, but the parameter "
                f"`{parameter.name}` of `{kernel.name}` is `{wanted.name}`. {advice}",
                (Related(analysis.span(parameter.name_at), f"`{parameter.name}` is declared here"),),
            )


def _why_not(wanted: Type, given: Type, argument: ir.Expr) -> str | None:
    """What to do when the argument certainly does not convert."""
    order = "Check the order of the arguments."
    if not isinstance(wanted, PointerType | ArrayType):
        number = isinstance(wanted, IntType | FloatType) and wanted is not types.BOOL
        return order if number and isinstance(given, PointerType | ArrayType) else None
    if isinstance(given, IntType | FloatType):
        return None if isinstance(argument, ir.Number) and argument.value == 0 else order
    if given.name == "at::Tensor":
        return "Pass its `data_ptr`."
    if isinstance(given, OpaqueType):
        return _CONTAINER_ADVICE.get(given.identifier)
    if not isinstance(given, PointerType | ArrayType):
        return None
    target, pointed = element_type(wanted), element_type(given)
    if target is types.VOID or not _differ(target, pointed):
        return None
    if pointed is types.VOID:
        return "Cast it."
    if isinstance(argument, ir.Unary) and argument.operator == "&" and isinstance(pointed, PointerType):
        return "Pass the pointer itself, without `&`."
    return "Give both the same type: a cast would only reinterpret the bytes."


def _differ(one: Type, other: Type) -> bool:
    if one is other or isinstance(one, OpaqueType) or isinstance(other, OpaqueType):
        return False
    if type(one) is not type(other):
        return True
    if isinstance(one, PointerType | ArrayType):
        return _differ(element_type(one), element_type(other))
    if isinstance(one, IntType) and isinstance(other, IntType):
        # Which of `long` and `long long` is `int64_t` depends on the platform.
        return (one.size, one.signed) != (other.size, other.signed)
    # A struct may derive from the other.
    return not (isinstance(other, StructType) and other.declaration)


RULE = Rule("kernel-signature", "bug", check)
