"""A PyTorch extension launches a kernel without switching to the device of its tensors.

A launch goes to the current device, and `getCurrentCUDAStream` gives that device's stream. PyTorch does not
switch before it calls an extension. With a tensor on `cuda:1` the kernel then runs on another GPU, and faults
or races. A guard or a `cudaSetDevice` in a caller counts, in any file of the project.

It is a note, since one process for each GPU never meets the fault. A guard that has no name, and so is gone
before the next statement, is a warning.

## Example

```cuda
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>

__global__ void clear_first(float *x) { x[0] = 0; }

void clear(torch::Tensor x)
{
    clear_first<<<1, 1, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());
}
```

## Instead

```cuda
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>

__global__ void clear_first(float *x) { x[0] = 0; }

void clear(torch::Tensor x)
{
    const c10::cuda::CUDAGuard device_guard(x.device());
    clear_first<<<1, 1, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());
}
```

## Fix

Declares a guard before the function's first use of the GPU, or names the one that is there. Unsafe, since a
guard throws for a tensor on the CPU.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import add_include, fixes, insert_before, wrap
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.torch.callers import callers_of, reaches
from warplens_rules.checks.torch.extension import (
    ACCESSORS,
    POINTERS,
    host_trees,
    is_extension,
    is_tensor,
    receiver,
)
from warplens_rules.checks.tree import Tree, called_name, contains, remembered
from warplens_rules.model import ir
from warplens_rules.model.program import Program

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_GUARDS = frozenset(
    f"{optional}{kind}Guard"
    for optional in ("", "Optional")
    for kind in ("CUDA", "Device", "CUDAStream", "Stream")
)
_SWITCHES = _GUARDS | {"cudaSetDevice", "set_device", "SetDevice", "cuCtxSetCurrent"}
# These make sure that the tensors are on the current device, or may.
_COMPARES = frozenset(("current_device", "cudaGetDevice", "THCudaTensor_checkGPU"))
_USES_GPU = re.compile(r"\bcuda[A-Z]|getCurrent|<<\s*<")
_GUARD_NAME = "device_guard"


def _check(analysis: Analysis) -> Iterator[Problem]:
    for tree in host_trees(analysis, _GUARDS):
        for guard in _unnamed(tree)[:1]:
            kind = guard.callee if isinstance(guard, ir.Call) else guard.type
            assert kind is not None
            yield Problem(
                "warning",
                analysis.span(guard),
                "This guard has no name, so it ends with its statement, and the device is switched back "
                "before any kernel runs. Give it a name.",
                fixes=fixes("Name the guard", wrap(analysis, kind, "", f" {_GUARD_NAME}"), safe=False),
            )
    for tree, launch in unguarded(analysis).values():
        yield Problem(
            "information",
            analysis.span(launch.callee),
            f"`{called_name(launch)}` runs on the current device, which nothing sets to that of the tensors "
            f"of `{tree.function.name}`. With tensors on another GPU it faults or races. Declare a "
            "`c10::cuda::CUDAGuard` for their device first.",
            fixes=_add_guard(analysis, tree, launch),
        )


@remembered
def unguarded(analysis: Analysis) -> dict[ir.Function, tuple[Tree, ir.Call | ir.KernelCall]]:
    """The first such launch of each function. Other files are searched for callers only in a sweep."""
    found: dict[ir.Function, tuple[Tree, ir.Call | ir.KernelCall]] = {}
    if not analysis.options.sweep or not is_extension(analysis):
        return found
    for tree in host_trees(analysis, POINTERS | ACCESSORS):
        function = tree.function
        takes_tensors = any("Tensor" in each.type.text for each in function.parameters)
        # PyTorch generates the guards of its own operators.
        if not takes_tensors or function.scope[:2] == ("at", "native") or _unnamed(tree):
            continue
        taken = [each.at.end for each in tree.all(ir.Call) if receiver(each, POINTERS | ACCESSORS)]
        launches = (each for each in _launches(analysis, tree) if taken and min(taken) <= each.at.end)
        launch = next((each for each in launches if not _is_guarded(analysis.program, tree, each)), None)
        if launch and not any(_is_guarded(*each) for each in callers_of(analysis).above(function)):
            found[function] = tree, launch
    return found


def _launches(analysis: Analysis, tree: Tree) -> Iterator[ir.Call | ir.KernelCall]:
    """Its own, then its calls of launchers that take no tensors, and so can't tell the device."""
    yield from tree.all(ir.KernelCall)
    program = analysis.program
    for call in tree.all(ir.Call):
        named = program.declarations(called_name(call)) if isinstance(call.callee, ir.Name) else ()
        for callee in (each for each in named if isinstance(each, ir.Function)):
            if any("Tensor" in each.type.text for each in callee.parameters) or not _has_pointer(callee):
                continue
            home, body = (program, callee) if callee.lower_body else _defined(analysis, callee)
            if "<<<" in body.text and not reaches(home, body.name, _SWITCHES):
                yield call


def _has_pointer(function: ir.Function) -> bool:
    return any(isinstance(each.type, ir.PointerTo) for each in function.parameters)


def _defined(analysis: Analysis, prototype: ir.Function) -> tuple[Program, ir.Function]:
    return analysis.workspace.definition(analysis.program, prototype) or (analysis.program, prototype)


def _unnamed(tree: Tree) -> list[ir.Call | ir.Braces]:
    made = (each.expression for each in tree.all(ir.Evaluate))
    return [
        each
        for each in made
        if (isinstance(each, ir.Call) and isinstance(each.callee, ir.Name) and called_name(each) in _GUARDS)
        or (isinstance(each, ir.Braces) and each.type and each.type.text.rpartition(":")[2] in _GUARDS)
    ]


def _is_guarded(program: Program, tree: Tree, work: ir.Node) -> bool:
    """By a guard that still lives there, or by an earlier call that switches the device or tests it."""
    # A lambda may run later than it stands.
    end = tree.function.at.end if tree.owner(work) is not tree.function else work.at.start
    for variable in tree.all(ir.Variable):
        names = {each.parts[-1].identifier for each in variable.type.walk() if isinstance(each, ir.NamedType)}
        if isinstance(variable.initial, ir.Call):
            names.add(called_name(variable.initial))
        is_guard = any(name in _GUARDS or reaches(program, name, _SWITCHES) for name in names)
        if (
            is_guard
            and variable.at.start < end
            and (work.at.start in tree.reach(variable) or end > work.at.end)
        ):
            return True
    for call in (each for each in tree.all(ir.Call) if each.at.end <= end and not contains(each, work)):
        name = called_name(call)
        is_unseen_macro = name.isupper() and "DEVICE" in name and "GUARD" in name
        if name in _SWITCHES or name in _COMPARES or is_unseen_macro:
            return True
        if isinstance(call.callee, ir.Name) and reaches(program, name, _SWITCHES - _GUARDS):
            return True
    return False


def _add_guard(analysis: Analysis, tree: Tree, launch: ir.Node) -> tuple[Fix, ...]:
    function, body = tree.function, tree.function.body
    tensors = [each for each in function.parameters if each.name and is_tensor(each)]
    passed = {tree.variable(each) for each in launch.walk()}
    tensor = next((each for each in tensors if each in passed), tensors[0] if tensors else None)
    if tensor is None or body is None or _GUARD_NAME in function.at.chunk.identifiers:
        return ()
    first = next(x for x in body.block.statements if contains(x, launch) or _USES_GPU.search(x.text))
    line = f"const c10::cuda::CUDAGuard {_GUARD_NAME}({tensor.name}.device());"
    return fixes(
        f"Switch to the device of `{tensor.name}`",
        insert_before(analysis, function, first, line),
        add_include(analysis, "c10/cuda/CUDAGuard.h"),
        safe=False,
    )


RULE = Rule("device-guard", "bug", _check)
