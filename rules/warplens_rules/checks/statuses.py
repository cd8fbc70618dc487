"""Accounts for every kernel and launch in a file's text: each was analysed, or is a gap with a reason."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.runner import can_run
from warplens_rules.analysis.status import UNPARSED
from warplens_rules.checks.finding import Gap, KernelStatus, Report
from warplens_rules.checks.tree import called_name, functions_in_file, remembered, tree_of
from warplens_rules.model import ir
from warplens_rules.model.chunk import SourceChunk
from warplens_rules.model.program import defined_functions
from warplens_rules.modes.launch import Launch
from warplens_rules.syntax.span import Span
from warplens_rules.syntax.text import without_literals
from warplens_rules.syntax.written import LAUNCH_FUNCTION, Written, kernels_in, launches_in

_GPU_CODE = re.compile(r"__global__|__device__|<\s*<\s*<|\bcu(?:da)?[A-Z]")
_MAY_LAUNCH = re.compile(r"<\s*<\s*<|Launch")
_FUNCTION_NAME = re.compile(r"\b(?!__|decltype|requires|alignas)([^\W\d]\w*)\s*\(")
_LONGEST_CONDITION = 80


def with_gaps(analysis: Analysis, report: Report) -> Report:
    unparsed = [*_unparsed_functions(analysis), *_overrun_macros(analysis)]
    unseen = [*_hidden(analysis, "kernel"), *_unparsed(analysis, "kernel"), *_quoted_kernels(analysis)]
    skipped = [
        Gap("kernel", each.name, each.span, each.reason, each.reason == UNPARSED)
        for each in report.kernels
        if each.analysis == "skipped" and each.reason
    ]
    launches = [*_hidden(analysis, "launch"), *_unparsed(analysis, "launch"), *_unfollowed_launches(analysis)]
    kernels = [*report.kernels, *(KernelStatus(x.name, x.span, "skipped", x.reason) for x in unseen)]
    return replace(
        report,
        kernels=tuple(sorted(kernels, key=lambda each: each.span.start)),
        gaps=tuple(sorted(dict.fromkeys(unseen + skipped + launches + unparsed), key=lambda x: x.span.start)),
    )


def _hidden(analysis: Analysis, kind: Literal["kernel", "launch"]) -> Iterator[Gap]:
    """Those that the preprocessor does not hand on."""
    program, path = analysis.program, analysis.path
    source = program.source(path)
    for written in (kernels_in if kind == "kernel" else launches_in)(source.code):
        if reason := _why_hidden(analysis, written, kind):
            yield Gap(kind, written.name, Span(path, written.start, written.end), reason)


def _overrun_macros(analysis: Analysis) -> Iterator[Gap]:
    for reading in analysis.program.readings:
        for name, reason, span in reading.overruns:
            if span.path == analysis.path:
                yield Gap("macro", name, span, f"it {reason}")


def _quoted_kernels(analysis: Analysis) -> Iterator[Gap]:
    """Source text for NVRTC."""
    source = analysis.program.source(analysis.path)
    if source.plain.count("__global__") > source.code.count("__global__"):
        for name, start, end, mark in kernels_in(source.plain):
            if not source.code.startswith("__global__", mark):
                yield Gap("kernel", name, Span(analysis.path, start, end), "it stands in a string")


def _why_hidden(analysis: Analysis, written: Written, kind: Literal["kernel", "launch"]) -> str | None:
    program, path, at = analysis.program, analysis.path, written.mark
    source = program.source(path)
    heading = [reading.leaving_out(path, at) for reading in program.readings]
    if (directive := heading[1]) and (kind == "kernel" or heading[0]):
        text = " ".join(f"#{directive.keyword} {directive.rest}".split())[:_LONGEST_CONDITION]
        return f"the `{text}` on line {source.lines.position(directive.start)[0] + 1} leaves it out"
    if directive := source.directive_at(at):
        macro = source.macro(directive) if directive.keyword == "define" else None
        if macro and not any(macro.name in reading.names for reading in program.readings):
            return f"it stands in the macro `{macro.name}`, which is not used here"
        return None
    if not any(span.start <= at < span.end for span in _holders(analysis)[kind]):
        return "a macro leaves it out"
    return None


@remembered
def _holders(analysis: Analysis) -> dict[str, list[Span]]:
    """The declarations that hold a kernel or a launch once their macros are expanded."""
    chunks = dict.fromkeys([*_own_chunks(analysis, True), *_own_chunks(analysis, False)])
    return {
        kind: [analysis.span(ir.Place(x, 0, len(x.text))) for x in chunks if find(x.code)]
        for kind, find in (("kernel", kernels_in), ("launch", launches_in))
    }


def _own_chunks(analysis: Analysis, device: bool) -> list[SourceChunk]:
    return [chunk for chunk in analysis.program.chunks(device) if chunk.path == analysis.path]


def _functions_of(chunk: SourceChunk) -> list[ir.Function]:
    return list(defined_functions(chunk.declarations))


def _unparsed(analysis: Analysis, kind: Literal["kernel", "launch"]) -> Iterator[Gap]:
    """Those that the preprocessor hands on, and that stand in no function that was read."""
    is_kernel = kind == "kernel"
    for chunk in _own_chunks(analysis, is_kernel):
        for written in (kernels_in if is_kernel else launches_in)(chunk.code):
            around = [x for x in _functions_of(chunk) if x.at.start <= written.mark < x.at.end]
            span = analysis.span(ir.Place(chunk, written.start, written.end))
            if is_kernel and not any(function.is_kernel for function in around):
                yield Gap(kind, written.name, span, UNPARSED, unparsed=True)
            elif not is_kernel and any(x.body and x.body.damaged for x in around):
                yield Gap(kind, written.name, span, f"`{around[0].name}` does not parse")
            elif not is_kernel and not any(_holds_launch(x, written) for x in around):
                reason = (
                    "a macro that is not known takes it"
                    if around
                    else "it stands in no function that was read"
                )
                yield Gap(kind, written.name, span, reason)


def _launches(function: ir.Function) -> list[ir.KernelCall | ir.Call]:
    if not _MAY_LAUNCH.search(function.text) or not function.body or function.body.damaged:
        return []
    tree = tree_of(function)
    calls = [call for call in tree.all(ir.Call) if LAUNCH_FUNCTION.fullmatch(called_name(call))]
    return [*tree.all(ir.KernelCall), *calls]


def _holds_launch(function: ir.Function, written: Written) -> bool:
    return any(launch.at.start <= written.mark < launch.at.end for launch in _launches(function))


def _unfollowed_launches(analysis: Analysis) -> Iterator[Gap]:
    run = {
        _place_of(analysis, outcome.launch.site.node)
        for outcome in analysis.all_outcomes
        if outcome.launch.site
    }
    reached: dict[tuple[str, Span], list[Launch]] = {}
    for launch in analysis.all_launches:
        if launch.site:
            reached.setdefault(_place_of(analysis, launch.site.node), []).append(launch)
    keys = {outcome.launch.key for outcome in analysis.all_outcomes}
    for function in functions_in_file(analysis):
        for node in _launches(function):
            place = _place_of(analysis, node)
            launches = reached.get(place, [])
            if place in run or any(launch.key in keys for launch in launches):
                continue
            if reason := _why_not_run(analysis, function, node, launches):
                yield Gap("launch", *place, reason)


def _place_of(analysis: Analysis, node: ir.Node) -> tuple[str, Span]:
    """One use of a macro has one launch of a kernel: more mostly stand for a choice among instantiations."""
    return _launched_name(node), analysis.span(node)._replace(definition=None)


def _why_not_run(
    analysis: Analysis, function: ir.Function, node: ir.KernelCall | ir.Call, launches: list[Launch]
) -> str | None:
    if tree_of(function).on_device(node) and not function.runs_on_host:
        return "launches from device code are not followed"
    if any(launch.kernel.body is None for launch in launches):
        return "the kernel's definition was not found"
    if any(launch.kernel.body and launch.kernel.body.damaged for launch in launches):
        return "the kernel does not parse"
    if any(map(can_run, launches)):
        return "its shape was checked, but the kernel was run with other launches only"
    if launches:
        # The shape can't be launched, which is a finding.
        return None
    if isinstance(node, ir.Call) and not called_name(node).startswith("cuda"):
        return "launches through the driver API are not followed"
    declared = analysis.program.declarations(_launched_name(node).rpartition("::")[2])
    if not any(isinstance(each, ir.Function) and each.is_kernel for each in declared):
        return "it is not known which kernel that is"
    return f"no evaluated path through `{function.name}` gets there with arguments that fit the kernel"


def _launched_name(node: ir.Node) -> str:
    written = launches_in(without_literals(node.text))
    return written[0].name if written else "?"


def _unparsed_functions(analysis: Analysis) -> Iterator[Gap]:
    """A keystroke does not wait for plain host code to be parsed."""

    def matters(code: str) -> bool:
        return analysis.options.sweep or _GPU_CODE.search(code) is not None

    for function in functions_in_file(analysis):
        code = without_literals(function.text)
        if not function.is_kernel and matters(code) and function.body and function.body.damaged:
            uses_gpu = function.runs_on_device or _GPU_CODE.search(code) is not None
            yield Gap("function", function.name, analysis.span(function.name_at), UNPARSED, uses_gpu)
    for chunk in _own_chunks(analysis, False):
        if (
            chunk.is_function
            and "__global__" not in chunk.head
            and matters(chunk.code)
            and not _functions_of(chunk)
        ):
            name = _FUNCTION_NAME.search(chunk.head)
            span = analysis.span(ir.Place(chunk, *(name.span(1) if name else (0, 1))))
            yield Gap(
                "function", name[1] if name else "?", span, UNPARSED, bool(_GPU_CODE.search(chunk.code))
            )
