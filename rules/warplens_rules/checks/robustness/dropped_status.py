"""Writes the test of a status that is dropped: in the project's own way, or as a plain `if`."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from itertools import chain, count
from typing import TYPE_CHECKING, NamedTuple

from warplens_rules.checks.finding import Edit
from warplens_rules.checks.fixing.edits import Edits, add_include, insertion, written
from warplens_rules.checks.fixing.spreading import realigned, spread
from warplens_rules.checks.robustness.idiom import may_leave, project_wrapper, torch_include
from warplens_rules.checks.tree import Tree, called_name, remembered
from warplens_rules.model import ir

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

LAUNCHING_CALLS = frozenset(
    {"cudaLaunchKernel", "cudaLaunchKernelEx", "cudaLaunchKernelExC", "cudaLaunchCooperativeKernel"}
    | {"cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel"}
)
_STDIO = ("cstdio", "stdio.h")


class Dropped(NamedTuple):
    """`type` is `cudaError_t` or `CUresult`."""

    tree: Tree
    statement: ir.Evaluate
    call: ir.Call
    type: str


class Test(NamedTuple):
    """`manner` ends a fix's title: `with CHECK`, `and print`."""

    manner: str
    edits: Edits


def dropped_calls(tree: Tree) -> Iterator[tuple[ir.Evaluate, ir.Call]]:
    for statement in tree.all(ir.Evaluate):
        if isinstance(statement.expression, ir.Call) and isinstance(statement.expression.callee, ir.Name):
            yield statement, statement.expression


def is_written_plainly(analysis: Analysis, statement: ir.Evaluate) -> bool:
    """False when a macro supplies or wraps the call: another build of it may well test the status."""
    whole, call = written(analysis, statement), analysis.span(statement.expression)
    return whole is not None and not call.from_macro and whole.start == call.start


def handling_test(analysis: Analysis, dropped: Dropped) -> Test | None:
    """One that acts on a failure in the way of the project, or of the function."""
    tree, statement, call, status_type = dropped
    if not may_leave(tree, call):
        return None
    if status_type == "cudaError_t":
        wrapper = project_wrapper(analysis, tree, analysis.span(statement).start)
        if wrapper and wrapper.evaluates_once and wrapper.name != called_name(call):
            return Test(f"with {wrapper.name}", _wrapped(analysis, dropped, wrapper.name))
        if not tree.on_device(call) and (include := torch_include(analysis)) is not None:
            return Test("with C10_CUDA_CHECK", (*_wrapped(analysis, dropped, "C10_CUDA_CHECK"), *include))
    if not returns_status(tree.owner(call), status_type):
        return None
    name = free_name(analysis, tree.function.at.chunk.identifiers)
    return Test("and return", _tested(analysis, dropped, name, f"return {name};"))


def printing_test(analysis: Analysis, dropped: Dropped) -> Test:
    tree, _, call, status_type = dropped
    name = free_name(analysis, tree.function.at.chunk.identifiers)
    line = printing(analysis, tree, call, f"{called_name(call)} failed", name, status_type)
    edits, include = _tested(analysis, dropped, name, line), stdio_include(analysis, tree.function)
    return Test("and print", None if edits is None or include is None else (*edits, *include))


def _tested(analysis: Analysis, dropped: Dropped, name: str, action: str) -> Edits:
    tree, statement, _, status_type = dropped
    declared = f"{status_type} {name} = "
    # C declares nothing in a condition.
    if may_be_c(analysis):
        lines = (f"if ({name}) {{", f"\t{action}", "}")
        return spread(analysis, tree, statement, lines, prefix=declared, own_scope=True)
    return spread(analysis, tree, statement, (f"\t{action}", "}"), prefix=f"if ({declared}", ending=") {")


def _wrapped(analysis: Analysis, dropped: Dropped, wrapper: str) -> tuple[Edit, ...]:
    tree, statement, call, _ = dropped
    whole, span = analysis.span(statement), analysis.span(call)
    # A macro would take the commas of template arguments for its own.
    before, after = (f"{wrapper}((", "))") if "," in call.callee.text else (f"{wrapper}(", ")")
    closing = [insertion(span.path, span.end, after)]
    if _may_break_an_else(tree, statement):
        before = "{ " + before
        closing.append(insertion(span.path, whole.end, " }"))
    moved = realigned(analysis.text(span.path), span, len(before))
    return insertion(span.path, span.start, before), *moved, *closing


def _may_break_an_else(tree: Tree, statement: ir.Statement) -> bool:
    """Many checking macros are a bare block or `if`, which spoils an `else` or a `while` that follows."""
    inner: ir.Node = statement
    for outer in tree.ancestors(statement):
        if isinstance(outer, ir.Block | ir.Case):
            break
        if isinstance(outer, ir.If) and outer.then is inner and outer.otherwise is not None:
            return True
        if isinstance(outer, ir.Loop) and not outer.tests_first:
            return True
        inner = outer
    return False


def may_be_c(analysis: Analysis) -> bool:
    return analysis.path.endswith((".c", ".h")) or analysis.program.root.endswith(".c")


def free_name(analysis: Analysis, taken: Container[str]) -> str:
    names = chain(("error", "status", "cuda_error"), (f"cuda_error{number}" for number in count(2)))
    return next(name for name in names if name not in taken and name not in analysis.program.macros)


def returns_status(function: ir.Function, status_type: str = "cudaError_t") -> bool:
    return function.result is not None and function.result.text in (
        status_type,
        status_type.removesuffix("_t"),
    )


def printing(analysis: Analysis, tree: Tree, node: ir.Node, what: str, name: str, status_type: str) -> str:
    """A statement for the place of `node`."""
    function, first = ("printf", "") if tree.on_device(node) else ("fprintf", "stderr, ")
    owners = (each for scope in tree.function.scope for each in analysis.program.declarations(scope))
    members = (member for owner in owners for member in getattr(owner, "members", ()))
    hidden = any(x.name == function and x.scope for x in (*members, *analysis.program.declarations(function)))
    printer = f"{'::' if hidden else ''}{function}({first}"
    if status_type == "CUresult":
        return f'{printer}"{what}: error %d\\n", (int){name});'
    return f'{printer}"{what}: %s\\n", cudaGetErrorString({name}));'


def stdio_include(analysis: Analysis, user: ir.Function) -> Edits:
    """None where the header is needed, but the file is itself included inside a namespace."""
    text, program = analysis.text(analysis.path), analysis.program
    if user.at.chunk.path == analysis.path != program.root and not all(name in text for name in user.scope):
        return () if any(each.name in _STDIO for each in program.includes) else None
    return _stdio_include(analysis)


@remembered
def _stdio_include(analysis: Analysis) -> Edits:
    return add_include(analysis, *(reversed(_STDIO) if may_be_c(analysis) else _STDIO))


@remembered
def is_in_every_build(analysis: Analysis) -> bool:
    """A project that also builds for HIP may map CUDA's names itself, and then only those that it uses."""
    workspace = analysis.workspace
    texts = [workspace.reader.read(path) or "" for path in workspace.mentioning("hipError_t")]
    mapped = {name for text in texts for name in re.findall(r"define\s+(cuda\w+)", text)}
    return "cudaError_t" not in mapped or {"cudaPeekAtLastError", "cudaGetErrorString"} <= mapped
