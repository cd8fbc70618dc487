"""Host-only code on the device, device-only code on the host, or a kernel called without `<<<>>>`.

A function with no specifier is compiled for the host alone, and so is the standard library: device code can't
call either, can't use a host variable, and has no exceptions. nvcc often stops at the first of these. The
rule shows them all, each with what to use instead. It trusts no declaration that carries a macro from a
header it has not read, and leaves `constexpr` functions alone, since `--expt-relaxed-constexpr` allows them.

## Example

```cuda
float squared(float x) { return x * x; }

__global__ void square_all(float *values)
{
    values[threadIdx.x] = squared(values[threadIdx.x]);
}
```

## Instead

```cuda
__host__ __device__ float squared(float x) { return x * x; }

__global__ void square_all(float *values)
{
    values[threadIdx.x] = squared(values[threadIdx.x]);
}
```

## Fix

Marks the called function `__host__ __device__`, when it is in this file and holds nothing that the other side
is known to lack. It is safe for a plain function of a `.cu` file that holds no `#if`, uses only built-in
types, and calls nothing that is out of sight.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from warplens_rules.checks.changes import takes
from warplens_rules.checks.finding import Fix, Related
from warplens_rules.checks.fixing.edits import Edits, fixes, insertion, quoted
from warplens_rules.checks.language import host_library as library
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.spaces import is_plain_host
from warplens_rules.checks.tree import (
    Tree,
    called_name,
    has_device_code,
    remembered,
    tree_of,
    trees_in_file,
    typer_of,
)
from warplens_rules.model import ir
from warplens_rules.model.types import ArrayType, FloatType, IntType, OpaqueType, PointerType, StructType
from warplens_rules.semantics.typer import INDEX_VARIABLES, Typer

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis
    from warplens_rules.model.chunk import SourceChunk

# What must stay ahead of a declaration's specifiers.
_LINKAGE = re.compile(r'\s*(?:extern\s*"C"\s*)?(?:\[\[.*?\]\]\s*)*')
_DEVICE_SPECIFIERS = ("__device__", "__global__", "DEVICE", "_GLOBAL")
_HOST_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
_CALLED = re.compile(r"\b(\w++)\s*[(<]")


class _Use(NamedTuple):
    """Something that only one side can do. `declared` are the project's declarations that it refers to."""

    node: ir.Node
    what: str
    advice: str
    declared: tuple[ir.Declaration, ...] = ()


def check(analysis: Analysis) -> Iterator[Problem]:
    for tree in trees_in_file(analysis, partial(_may_cross, _device_words(analysis))):
        function = tree.function
        typer = typer_of(analysis, function)
        yield from _kernels_called(analysis, tree, typer)
        on_both = function.runs_on_device and function.runs_on_host
        # The compiler judges such a template only on the side that uses it.
        if on_both and typer.template_parameters:
            continue
        if any(each.runs_on_device for each in tree.all(ir.Function)):
            for use in _host_only(analysis, tree, typer):
                if tree.on_device(use.node) and _is_evaluated(tree, use.node):
                    yield _problem(analysis, use, "device code", certain=not on_both)
        if not function.runs_on_device and "constexpr" not in function.specifiers:
            for use in _device_only(tree, typer):
                # A lambda's specifier often comes from a macro.
                direct = tree.owner(use.node) is function and _is_evaluated(tree, use.node)
                # A member of a class template is compiled only if something calls it.
                dormant = use.declared and typer.template_parameters and not function.template
                ignored = use.declared and _is_plain_cpp(analysis)
                if direct and not dormant and not ignored and is_plain_host(analysis, function):
                    yield _problem(analysis, use, f"the host function `{function.name}`", certain=True)


def _is_plain_cpp(analysis: Analysis) -> bool:
    """Whether the unit is for the host compiler, to which `__device__` means nothing."""
    program = analysis.program
    return program.root.endswith(_HOST_SUFFIXES) and not program.kernels


def _device_words(analysis: Analysis) -> frozenset[str]:
    """The names of the built-ins, and of whatever is declared in or beside device code."""
    return frozenset(library.DEVICE_ONLY).union(*map(_device_functions, analysis.program.chunks()))


@remembered
def _device_functions(chunk: SourceChunk) -> Iterable[str]:
    text = chunk.head if chunk.is_function else chunk.sketch
    return _CALLED.findall(text) if any(word in text for word in _DEVICE_SPECIFIERS) else ()


def _may_cross(device_words: frozenset[str], function: ir.Function) -> bool:
    return has_device_code(function) or not device_words.isdisjoint(function.at.chunk.identifiers)


def _is_evaluated(tree: Tree, node: ir.Node) -> bool:
    return not any(isinstance(each, ir.SizeOf | ir.TypeOf) for each in tree.ancestors(node))


def _kernels_called(analysis: Analysis, tree: Tree, typer: Typer) -> Iterator[Problem]:
    for call in tree.all(ir.Call):
        name = called_name(call)
        if any(getattr(each, "is_kernel", False) for each in analysis.program.declarations(name)):
            candidates = typer.functions(call.callee)
            if candidates and all(each.is_kernel for each in candidates) and _is_evaluated(tree, call):
                advice = f"Launch it: `{name}<<<blocks, threads>>>(...)`"
                if tree.on_device(call):
                    advice += ", or move the shared work into a `__device__` function"
                yield Problem(
                    "error",
                    analysis.span(call.callee),
                    f"`{name}` is a kernel and can't be called. {advice}.",
                )


def _host_only(analysis: Analysis, tree: Tree, typer: Typer) -> Iterator[_Use]:
    for node in (*tree.all(ir.Throw), *tree.all(ir.Try)):
        yield _Use(node, "exceptions", "Use `assert`, or write an error code to memory that the host reads.")
    for variable in tree.all(ir.Variable):
        if isinstance(tree.parent[variable], ir.Declare) or variable in tree.function.parameters:
            yield from _host_object(analysis, tree, typer, variable)
    for call in tree.all(ir.Call):
        name = called_name(call)
        if typer.meanings(call.callee):
            candidates = typer.functions(call.callee)
            built_in = isinstance(call.callee, ir.Name) and library.may_be_built_in(name)
            # A library that is not read may have a device function of the same name.
            fits = any(takes(each, len(call.arguments)) for each in candidates)
            if fits and not built_in and _all_host(analysis, candidates):
                yield _Use(call.callee, f"`{name}`, a host function", "", tuple(candidates))
        elif isinstance(call.callee, ir.Name) and name not in typer.template_parameters:
            qualifier = [part.identifier for part in call.callee.parts[:-1]]
            advice = library.FUNCTIONS.get(name) if qualifier in ([], ["std"]) else None
            if advice := advice or (library.ALGORITHMS.get(name) if qualifier == ["std"] else None):
                yield _Use(call.callee, f"`{call.callee.text}`", advice)
    for use in tree.all(ir.Name):
        if use.identifier in library.STREAMS and _is_standard(analysis, typer, use):
            yield _Use(use, f"`{use.text}`", library.STREAMS[use.identifier])
        elif analysis.program.declarations(use.identifier, True):
            yield from _host_variable(analysis, typer, use)


def _all_host(analysis: Analysis, functions: list[ir.Function]) -> bool:
    exempt = {"constexpr", "consteval", "default"}
    return all(
        exempt.isdisjoint(each.specifiers)
        and is_plain_host(analysis, each)
        and not _is_defined_for_device(analysis, each)
        for each in functions
    )


def _is_defined_for_device(analysis: Analysis, function: ir.Function) -> bool:
    """nvcc takes a method's `__device__` from its definition when the class leaves it out."""
    return function.lower_body is None and any(
        isinstance(each, ir.Function) and each.runs_on_device and each.scope == function.scope
        for each in analysis.program.declarations(function.name, True)
    )


def _is_standard(analysis: Analysis, typer: Typer, name: ir.Name | ir.NamedType) -> bool:
    qualifier = [part.identifier for part in name.parts[:-1]]
    if qualifier:
        return qualifier in (["std"], ["thrust"]) and "cuda" not in typer.context.scope
    known = typer.meanings(name) or name.parts[0].identifier in typer.template_parameters
    return not known and "using namespace std" in analysis.text(analysis.path)


def _host_object(analysis: Analysis, tree: Tree, typer: Typer, variable: ir.Variable) -> Iterator[_Use]:
    parameter = variable in tree.function.parameters
    written = variable.type
    while isinstance(written, ir.ReferenceTo if parameter else ir.ArrayOf):
        written = written.target if isinstance(written, ir.ReferenceTo) else written.element
    if not isinstance(written, ir.NamedType):
        return
    type_ = typer.resolve(written)
    if isinstance(type_, OpaqueType) and type_.identifier in library.TYPES:
        aliased = (
            type_.name.startswith(("std::", "thrust::")) and written.parts[-1].identifier != type_.identifier
        )
        if aliased or _is_standard(analysis, typer, written):
            yield _Use(written, f"`{type_.name}`", library.TYPES[type_.identifier])
    elif isinstance(type_, StructType) and (struct := type_.declaration) and not parameter:
        constructors = [
            each for each in struct.members if isinstance(each, ir.Function) and each.name == struct.name
        ]
        constructs = not variable.initial and not variable.specifiers and len(variable.arguments or ()) != 1
        if constructs and constructors and _all_host(analysis, constructors):
            yield _Use(
                written, f"the constructor of `{struct.name}`, a host function", "", tuple(constructors)
            )


def _host_variable(analysis: Analysis, typer: Typer, use: ir.Name) -> Iterator[_Use]:
    found = typer.meanings(use)
    if len(found) != 1 or not isinstance(variable := found[0], ir.Variable) or typer.is_local(variable):
        return
    # A header that stands in for the compiler's may declare the built-in variables.
    if (
        variable.scope
        or variable.template
        or variable.name in (*INDEX_VARIABLES, "warpSize")
        or "const" in variable.text
    ):
        return
    plain = isinstance(typer.of(use), IntType | FloatType | PointerType | ArrayType)
    if plain and not {"constexpr", "extern"} & variable.specifiers and is_plain_host(analysis, variable):
        advice = "Pass it as an argument, or declare it `__device__` or `__constant__`."
        yield _Use(use, f"`{variable.name}`, a host variable", advice, (variable,))


def _device_only(tree: Tree, typer: Typer) -> Iterator[_Use]:
    built_ins = (each for each in tree.all(ir.Name) if each.identifier in library.DEVICE_ONLY)
    if use := next((each for each in built_ins if len(each.parts) == 1 and not typer.meanings(each)), None):
        yield _Use(
            use, f"`{use.text}`", "Declare the function `__device__`, or `__global__` if it is a kernel."
        )
    for call in tree.all(ir.Call):
        candidates = [] if library.may_be_built_in(called_name(call)) else typer.functions(call.callee)
        usable = (
            each.runs_on_host or each.is_kernel or "constexpr" in each.specifiers for each in candidates
        )
        # A library that is not read may have a host function of the same name.
        if (
            candidates
            and not any(usable)
            and any(len(each.parameters) == len(call.arguments) for each in candidates)
        ):
            yield _Use(call.callee, f"`{called_name(call)}`, a `__device__` function", "", tuple(candidates))


def _problem(analysis: Analysis, use: _Use, user: str, certain: bool) -> Problem:
    advice = use.advice
    offered: tuple[Fix, ...] = ()
    functions = [each for each in use.declared if isinstance(each, ir.Function)]
    related = [
        Related(analysis.span(each.name_at), f"`{each.name}` is declared here") for each in use.declared[:1]
    ]
    if functions:
        advice = f"Mark `{functions[0].name}` as `__host__ __device__`."
        if obstacle := next(
            (each for function in functions for each in _obstacles(analysis, function)), None
        ):
            advice = f"Marking it `__host__ __device__` is not enough, since it uses {obstacle.what}."
            advice += f" {obstacle.advice}" if obstacle.advice and functions[0].runs_on_host else ""
            related.append(
                Related(analysis.span(obstacle.node), f"{quoted(analysis, obstacle.node)} is used here")
            )
        else:
            offered = _mark_for_both(analysis, functions)
    message = f"{user[0].upper()}{user[1:]} can't use {use.what}. {advice}"
    place = use.node.at
    if isinstance(use.node, ir.Throw | ir.Try):
        place = place._replace(end=place.start + len("throw" if isinstance(use.node, ir.Throw) else "try"))
    return Problem("error" if certain else "warning", analysis.span(place), message, tuple(related), offered)


def _obstacles(analysis: Analysis, function: ir.Function) -> Iterator[_Use]:
    """What keeps the function from the side that it is not declared for."""
    tree, typer = tree_of(function), typer_of(analysis, function)
    return _device_only(tree, typer) if function.runs_on_device else _host_only(analysis, tree, typer)


def _mark_for_both(analysis: Analysis, functions: list[ir.Function]) -> tuple[Fix, ...]:
    defined = [each for each in functions if each.body]
    if not defined or len(functions) > 2 or any(each.at.chunk.path != analysis.path for each in functions):
        return ()
    edits = [_add_specifiers(analysis, each) for each in functions]
    safe = analysis.path.endswith(".cu") and all(_is_all_in_sight(analysis, each) for each in defined)
    return fixes(f"Mark {functions[0].name} __host__ __device__", *edits, safe=safe)


def _add_specifiers(analysis: Analysis, function: ir.Function) -> Edits:
    chunk, start, _ = function.at
    if function.template is not None and chunk.text.startswith("template", start):
        last = function.template[-1].at.end if function.template else start
        start = chunk.text.index(">", last) + 1
    start += len(_LINKAGE.findall(chunk.text, start, function.name_at.start)[0])
    missing = " ".join(word for word in ("__host__", "__device__") if word not in function.specifiers)
    first = analysis.span(ir.Place(chunk, start, start + 1))
    return None if first.from_macro else (insertion(first.path, first.start, f"{missing} "),)


def _is_all_in_sight(analysis: Analysis, function: ir.Function) -> bool:
    """A class may hide calls in its constructors and operators, and an overrider must match its base."""
    typer, tree, span = typer_of(analysis, function), tree_of(function), analysis.span(function)
    if (
        function.scope
        or function.template is not None
        or "#" in analysis.text(span.path)[span.start : span.end]
    ):
        return False
    types = (typer.resolve(each) for each in tree.all(ir.NamedType) if each.text != "void")
    return all(isinstance(each, IntType | FloatType) and "half" not in each.name for each in types) and all(
        typer.meanings(use) or use.identifier in library.ON_BOTH_SIDES for use in tree.all(ir.Name)
    )


RULE = Rule("host-code-on-device", "bug", check)
