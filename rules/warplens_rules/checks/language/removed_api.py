"""A call, type or field that the toolkit in use has removed or deprecated.

Old code and old tutorials stop compiling as CUDA moves on. CUDA 12 removed texture and surface references.
CUDA 13 removed `cudaThreadSynchronize` and its kin and several fields of `cudaDeviceProp`, and changed the
parameters of `cudaMemPrefetchAsync` and others. Shuffles and votes without `_sync` do not exist from `sm_70`
on.

It is an error only if the toolkit in use lacks the name for the target. What that toolkit still has is
information, and so is everything when no toolkit is installed, or under an `#ifdef` of a macro that the build
may define. Code that a comparison with an unknown version may leave out is not reported.

## Example

```cuda
cudaError_t wait_for_gpu() { return cudaThreadSynchronize(); }
```

## Instead

```cuda
cudaError_t wait_for_gpu() { return cudaDeviceSynchronize(); }
```

## Fix

Writes the successor's name, which is safe. For a shuffle or a vote it also passes a mask of all 32 lanes,
which is unsafe: the mask must name just the lanes that take part.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from warplens_rules.checks.finding import Edit, Fix, Severity
from warplens_rules.checks.fixing.edits import fixes
from warplens_rules.checks.language import retired
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, naming, trees_in_file, typer_of
from warplens_rules.model import ir
from warplens_rules.model.architectures import architecture
from warplens_rules.model.types import IntType
from warplens_rules.semantics.typer import Typer, element_type
from warplens_rules.syntax.span import Span

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_WORDS = frozenset(
    {
        *retired.FUNCTIONS,
        *retired.PROPERTIES,
        *retired.UNSYNCHRONISED,
        *retired.LONGER_IN_13,
        *retired.LOCATED_IN_13,
    }
    | {"cudaDeviceSynchronize"}
)
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(if|elif|endif)(.*)", re.M)
_COMPARED = re.compile(r"\b([A-Za-z_]\w*)\s*(?:[<>]|[=!]=)")
# Names that start with `_` are the compiler's, and those are all known.
_BUILD_SWITCH = re.compile(r"(?:^n?def\s+|\bdefined[\s(]+)([A-Za-z]\w*)", re.M)


def check(analysis: Analysis) -> Iterator[Problem]:
    for problem in _problems(analysis):
        conditions, known = _conditions_around(analysis, problem.span), analysis.program.macros
        if all(each in known for each in _COMPARED.findall(conditions)):
            is_certain = all(each in known for each in _BUILD_SWITCH.findall(conditions))
            yield (
                problem
                if analysis.options.has_toolkit and is_certain
                else replace(problem, severity="information")
            )


def _problems(analysis: Analysis) -> Iterator[Problem]:
    for each in analysis.program.all_declarations(path=analysis.path):
        if isinstance(each, ir.Variable | ir.Alias):
            match each.type:
                case ir.NamedType(parts=[(name, [_, *_])]) if name in retired.TYPES:
                    if not analysis.program.declarations(name):
                        yield from _report(
                            analysis, each.type, f"A `{name}<>` reference", retired.TYPES[name]
                        )
    for tree in trees_in_file(analysis, naming(_WORDS)):
        typer = typer_of(analysis, tree.function)
        for member in tree.all(ir.Member):
            if (field := member.member.identifier) in retired.PROPERTIES:
                owner = typer.of(member.base)
                if (element_type(owner) if member.arrow else owner).name == "cudaDeviceProp":
                    yield from _report(
                        analysis, member, f"`cudaDeviceProp::{field}`", retired.PROPERTIES[field]
                    )
        for use in tree.all(ir.Name):
            if use.identifier in _WORDS and len(use.parts) == 1 and not typer.meanings(use):
                yield from _function(analysis, tree, typer, use)


def _function(analysis: Analysis, tree: Tree, typer: Typer, use: ir.Name) -> Iterator[Problem]:
    name, call = use.identifier, tree.parent[use]
    if name in retired.FUNCTIONS:
        yield from _report(analysis, use, f"`{name}`", retired.FUNCTIONS[name])
    elif not isinstance(call, ir.Call) or call.callee is not use:
        return
    elif name in retired.UNSYNCHRONISED:
        yield from _unsynchronised(analysis, use)
    elif name == "cudaDeviceSynchronize":
        if not tree.function.runs_on_host and not _keeps_old_device_runtime(analysis):
            yield from _report(analysis, use, f"`{name}` in device code", retired.DEVICE_SYNCHRONIZE)
    elif analysis.options.toolkit >= (13, 0) and (advice := _changed_in_13(typer, name, call)):
        yield Problem("error", _place(analysis, use), f"CUDA 13 changed the parameters of `{name}`. {advice}")


def _keeps_old_device_runtime(analysis: Analysis) -> bool:
    return "CUDA_FORCE_CDP1_IF_SUPPORTED" in analysis.program.macros and analysis.architecture.number < 90


def _changed_in_13(typer: Typer, name: str, call: ir.Call) -> str | None:
    if name in retired.LONGER_IN_13:
        count, advice = retired.LONGER_IN_13[name]
        return advice if len(call.arguments) == count else None
    device = call.arguments[retired.LOCATED_IN_13.get(name, len(call.arguments)) :]
    if device and isinstance(typer.of(device[0]), IntType):
        flags = ", and then 0 for the flags" if name == "cudaMemPrefetchAsync" else ""
        return (
            f"Pass a `cudaMemLocation` such as `{{cudaMemLocationTypeDevice, device}}` for the device{flags}."
        )
    return None


def _report(analysis: Analysis, node: ir.Node, what: str, entry: retired.Retired) -> Iterator[Problem]:
    toolkit, span = analysis.options.toolkit, _place(analysis, node)
    severity: Severity
    is_declared = analysis.options.api is not None and node.text in analysis.options.api.functions
    if (
        entry.removed
        and toolkit >= entry.removed
        and (entry is retired.DEVICE_SYNCHRONIZE or not is_declared)
    ):
        severity, state = "error", f"was removed in CUDA {_version(entry.removed)}"
    elif toolkit >= entry.deprecated:
        severity = "information"
        state = (
            f"is deprecated, and gone from CUDA {_version(entry.removed)}"
            if entry.removed
            else "is deprecated"
        )
    else:
        return
    offered: tuple[Fix, ...] = ()
    if entry.drop_in and analysis.text(span.path)[span.start : span.end] == node.text:
        offered = fixes(f"Use {entry.drop_in}", (Edit(span, entry.drop_in),), safe=True)
    yield Problem(severity, span, f"{what} {state}. {entry.advice}", fixes=offered)


def _unsynchronised(analysis: Analysis, use: ir.Name) -> Iterator[Problem]:
    if analysis.options.toolkit < (9, 0):
        return
    name, span, target = use.identifier, _place(analysis, use), architecture(analysis.options.arch)
    gone = target.number >= 70
    state = f"does not exist on {target.name}, whose lanes need not run in step" if gone else "is deprecated"
    opening = re.compile(rf"{name}\s*\(").match(analysis.text(span.path), span.start)
    edits = (Edit(span._replace(end=opening.end()), f"{name}_sync(0xffffffff, "),) if opening else None
    yield Problem(
        "error" if gone else "information",
        span,
        f"`{name}` {state}. Call `{name}_sync` with a mask of the lanes that take part.",
        fixes=fixes(f"Use {name}_sync with all lanes", edits, safe=False),
    )


def _place(analysis: Analysis, node: ir.Node) -> Span:
    """Inside the `#define` when a macro of this file supplies the node, so that it is reported once."""
    span = analysis.span(node)
    return span.definition if span.definition and span.definition.path == analysis.path else span


def _version(toolkit: tuple[int, int]) -> str:
    return f"{toolkit[0]}.{toolkit[1]}".removesuffix(".0")


def _conditions_around(analysis: Analysis, span: Span) -> str:
    """Those of the enclosing `#if`s, one a line. The build or an unread header may define their macros."""
    conditions: list[str] = []
    for keyword, condition in _CONDITIONAL.findall(analysis.text(span.path), 0, span.start):
        if keyword == "if":
            conditions.append(condition)
        elif conditions:
            conditions[-1:] = [conditions[-1] + condition] if keyword == "elif" else []
    return "\n".join(conditions)


RULE = Rule("removed-api", "bug", check)
