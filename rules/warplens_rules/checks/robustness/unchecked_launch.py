"""A kernel launch whose failure nothing would notice.

`<<<>>>` has no result. A launch that fails, for too many threads, too much shared memory or a binary built
for another GPU, reports it only through `cudaGetLastError`. `cudaDeviceSynchronize` then returns success, and
the program goes on with whatever its buffers held.

A launch counts as checked when `cudaGetLastError` or `cudaPeekAtLastError` is read after it: directly, in a
macro or a helper, or in a caller, also in another file. One check after several launches covers them all.
Wrappers such as `C10_CUDA_KERNEL_LAUNCH_CHECK` and `getLastCudaError` count without their headers. For
`cudaLaunchKernel` it is enough to use the result. A launch inside a `#define` is reported once, there.

## Example

```cuda
__global__ void fill(float *values) { values[threadIdx.x] = 1.0f; }

void prepare(float *values)
{
    fill<<<1, 256>>>(values);
}
```

## Instead

```cuda
__global__ void fill(float *values) { values[threadIdx.x] = 1.0f; }

cudaError_t prepare(float *values)
{
    fill<<<1, 256>>>(values);
    return cudaGetLastError();
}
```

## Fix

The safe fix looks at the error with `cudaPeekAtLastError` and prints it. The error stays for whoever asks
next, and the program goes on as before.

Where it can, a second fix acts on the error: with the project's own macro or function, with
`C10_CUDA_KERNEL_LAUNCH_CHECK` in a PyTorch extension, or by returning it from a function that returns
`cudaError_t`. That is unsafe, since it clears the error and may return, throw or exit. It is not offered in a
destructor or a `noexcept` function.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from warplens_rules.checks.finding import Edit, Fix, Related
from warplens_rules.checks.fixing import layout
from warplens_rules.checks.fixing.edits import Edits, fixes, insert_after, insertion, quoted
from warplens_rules.checks.fixing.spreading import spread
from warplens_rules.checks.robustness.dropped_status import (
    LAUNCHING_CALLS,
    Dropped,
    dropped_calls,
    free_name,
    handling_test,
    is_in_every_build,
    is_written_plainly,
    printing,
    printing_test,
    returns_status,
    stdio_include,
)
from warplens_rules.checks.robustness.error_flow import error_flow
from warplens_rules.checks.robustness.idiom import may_leave, project_wrapper, torch_include
from warplens_rules.checks.robustness.macro_launch import launch_in_macro
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, called_name, naming, tree_of, trees_in_file
from warplens_rules.model import ir
from warplens_rules.syntax.span import Span
from warplens_rules.syntax.text import words

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_PRINTS = "Check the launch and print its error"
_CONTINUATION = re.compile(r"[ \t]*\\(?=[\r\n])")
_SEMICOLON = re.compile(r"(?:[ \t]|\\\r?\n)*;")


def check(analysis: Analysis) -> Iterator[Problem]:
    flow = error_flow(analysis)
    in_macros: dict[Span, list[tuple[Tree, ir.KernelCall]]] = {}
    for tree in _launching_functions(analysis):
        for launch in tree.all(ir.KernelCall):
            definition = launch_in_macro(analysis, launch)
            span = definition or analysis.span(launch)
            if span.path != analysis.path or flow.is_read_after(tree, launch):
                continue
            if definition:
                in_macros.setdefault(definition, []).append((tree, launch))
            else:
                message = _message(
                    analysis, tree, launch, f"this launch of {quoted(analysis, launch.callee)}"
                )
                yield Problem("information", span, message, fixes=_check_after(analysis, tree, launch))
    for definition, uses in in_macros.items():
        related = tuple(Related(analysis.span(each), "the macro is used here") for _, each in uses[:3])
        message = _message(analysis, *uses[0], "the launch in this macro")
        yield Problem(
            "information", definition, message, related, _check_in_macro(analysis, definition, uses)
        )
    yield from _launching_calls(analysis)


def _launching_functions(analysis: Analysis) -> Iterator[Tree]:
    """Those of this file, and of the whole unit if a macro here holds a launch."""
    program = analysis.program
    macros = (each for each in program.macros.values() if each.span and each.span.path == analysis.path)
    path = None if any("<<<" in each.body for each in macros) else analysis.path
    for function in program.functions(path=path, mentioning="<<<"):
        if function.body and not function.body.damaged:
            yield tree_of(function)


def _launching_calls(analysis: Analysis) -> Iterator[Problem]:
    for tree in trees_in_file(analysis, naming(LAUNCHING_CALLS)):
        for statement, call in dropped_calls(tree):
            name = called_name(call)
            if name not in LAUNCHING_CALLS or not is_written_plainly(analysis, statement):
                continue
            runtime = name.startswith("cuda")
            status = "cudaError_t" if runtime else "CUresult"
            if not (runtime and error_flow(analysis).is_read_after(tree, call)):
                yield Problem(
                    "information",
                    analysis.span(call),
                    f"The status from `{name}` is dropped. If the launch fails, the kernel never runs and the"
                    " program goes on with garbage in its output. Test the status.",
                    fixes=_test_status(analysis, Dropped(tree, statement, call, status)),
                )


def _message(analysis: Analysis, tree: Tree, launch: ir.KernelCall, subject: str) -> str:
    output = _output(analysis, launch)
    garbage = f"garbage in {quoted(analysis, output, 30)}" if output else "garbage in its output"
    advice = "Test `cudaGetLastError()` after it"
    if any(
        called_name(each).endswith("Synchronize") and each.at.start > launch.at.start
        for each in tree.all(ir.Call)
    ):
        advice += ": synchronising does not report a launch that never started"
    return f"Nothing checks {subject}. If it fails, the kernel never runs and leaves {garbage}. {advice}."


def _output(analysis: Analysis, launch: ir.KernelCall) -> ir.Expr | None:
    """The first argument that the kernel visibly stores through."""
    for kernel in analysis.program.declarations(called_name(launch), device=True)[:1]:
        if isinstance(kernel, ir.Function):
            for parameter, argument in zip(kernel.parameters, launch.arguments, strict=False):
                store = rf"\b{parameter.name}\s*\[[^;=]*\]\s*[-+*/]?=(?!=)"
                if parameter.name and re.search(store, kernel.text):
                    return argument
    return None


class _Check(NamedTuple):
    """Lines that test the last error, and the edits that add what they need."""

    title: str
    lines: tuple[str, ...]
    includes: Edits = ()
    safe: bool = False


def _test_status(analysis: Analysis, dropped: Dropped) -> tuple[Fix, ...]:
    offered = fixes(_PRINTS, printing_test(analysis, dropped).edits, safe=True)
    if handling := handling_test(analysis, dropped):
        title = f"Check the launch {handling.manner}".replace("and return", "and return its error")
        return fixes(title, handling.edits, safe=False) + offered
    return offered


def _handling(analysis: Analysis, tree: Tree | None, launch: ir.KernelCall, offset: int) -> Iterator[_Check]:
    """At most one. `tree` is None inside a `#define`, which may be used in any function."""
    wrapper = project_wrapper(analysis, tree, offset)
    # PyTorch has a check of its own for launches.
    if wrapper and not (wrapper.name.startswith(("C10_", "AT_")) and torch_include(analysis) is not None):
        read = "cudaGetLastError()" if wrapper.evaluates_once else "cudaPeekAtLastError()"
        yield _Check(f"Check the launch with {wrapper.name}", (f"{wrapper.name}({read});",))
    elif not (tree and tree.on_device(launch)) and (include := torch_include(analysis)) is not None:
        macro = "C10_CUDA_KERNEL_LAUNCH_CHECK"
        yield _Check(f"Check the launch with {macro}", (f"{macro}();",), include)
    elif tree and returns_status(tree.owner(launch)):
        name = free_name(analysis, tree.function.at.chunk.identifiers)
        lines = (f"if (cudaError_t {name} = cudaGetLastError()) {{", f"\treturn {name};", "}")
        yield _Check("Check the launch and return its error", lines)


def _printing(analysis: Analysis, tree: Tree, launch: ir.KernelCall, kernel: str, name: str) -> _Check:
    # The error may be an earlier call's, so the words don't blame the launch.
    what = f"CUDA error after launching {kernel or 'a kernel'}"
    report = printing(analysis, tree, launch, what, name, "cudaError_t")
    lines = (f"if (cudaError_t {name} = cudaPeekAtLastError()) {{", f"\t{report}", "}")
    return _Check(_PRINTS, lines, stdio_include(analysis, tree.function), is_in_every_build(analysis))


def _check_after(analysis: Analysis, tree: Tree, launch: ir.KernelCall) -> tuple[Fix, ...]:
    """The project's own way comes first, so that `--unsafe-fixes` takes it."""
    statement, name = tree.parent[launch], free_name(analysis, tree.function.at.chunk.identifiers)
    if not isinstance(statement, ir.Evaluate):
        return ()
    handling = (
        _handling(analysis, tree, launch, analysis.span(launch).start) if may_leave(tree, launch) else ()
    )
    offered: list[Fix] = []
    for title, lines, includes, safe in (
        *handling,
        _printing(analysis, tree, launch, called_name(launch), name),
    ):
        if len(lines) == 1:
            edits = insert_after(analysis, tree.function, statement, *lines)
        else:
            edits = spread(analysis, tree, statement, lines)
        offered += fixes(title, edits, includes, safe=safe)
    return tuple(offered)


def _check_in_macro(
    analysis: Analysis, span: Span, uses: list[tuple[Tree, ir.KernelCall]]
) -> tuple[Fix, ...]:
    text, path = analysis.text(span.path), span.path
    if any(not isinstance(tree.parent[each], ir.Evaluate) or tree.on_device(each) for tree, each in uses):
        return ()
    # A macro needs what it names only where it is used.
    first_use = min(
        analysis.span(each).start if each.at.chunk.path == path else span.start for _, each in uses
    )
    preceding = text[text.rfind("define", 0, span.start) : span.start]
    # Without braces of the macro's own, a second statement would fall outside an `if` around its use.
    in_braces = preceding.count("{") > preceding.count("}") and all(
        isinstance(tree.parent[tree.parent[each]], ir.Block | ir.Case) for tree, each in uses
    )
    # A bare launch is an expression, and may be used as one where this analysis does not look.
    stays_valid = bool(_SEMICOLON.match(text, span.end)) or _is_used_only_as_statement(analysis, preceding)
    handling = (
        _handling(analysis, None, uses[0][1], first_use) if all(may_leave(*use) for use in uses) else ()
    )
    checks = (*handling, _printing(analysis, *uses[0], "", free_name(analysis, words(preceding))))
    return tuple(
        fix
        for title, lines, includes, safe in checks
        for fix in fixes(
            title, _in_macro(analysis, span, lines, in_braces), includes, safe=safe and stays_valid
        )
    )


def _is_used_only_as_statement(analysis: Analysis, definition: str) -> bool:
    """Under every `#if`. What other files do with a header's macro is unknown."""
    name, text = re.findall(r"\w+", definition)[1], analysis.text(analysis.path)
    as_value = re.search(rf"(?:\breturn|[(,?=&|]|\(void\))[\s\\]*\b{name}\b", text)
    return analysis.path.endswith(".cu") and not as_value


def _in_macro(analysis: Analysis, span: Span, check: Sequence[str], in_braces: bool) -> tuple[Edit, ...]:
    text, path = analysis.text(span.path), span.path
    semicolon = _SEMICOLON.match(text, span.end)
    newline, indent = analysis.lines(path).newline, layout.indentation(text, span.start)
    lines = layout.indented(text, check, indent)
    if not (semicolon and in_braces):
        gap = f" \\{newline}{indent}" if layout.starts_line(text, span.start) else " "
        tail = f";{gap}{layout.on_one_line(lines)} }} while (0)"
        return insertion(path, span.start, "do { "), insertion(path, span.end, tail)
    if backslash := _CONTINUATION.match(text, semicolon.end()):
        column = backslash.end() - layout.line_start(text, backslash.end()) - 2
        return (insertion(path, backslash.end(), "".join(f"{newline}{line:{column}} \\" for line in lines)),)
    return (insertion(path, semicolon.end(), " " + layout.on_one_line(lines)),)


RULE = Rule("unchecked-launch", "robustness", check, only_advises=True)
