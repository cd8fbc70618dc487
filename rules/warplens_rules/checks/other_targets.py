"""Checks the code that tests of `__CUDA_ARCH__` keep for other GPUs than the one assumed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import chain
from typing import TYPE_CHECKING

from warplens_rules.checks.finding import KernelStatus, Report
from warplens_rules.checks.tree import functions_in_file
from warplens_rules.model import ir
from warplens_rules.model.architectures import architecture
from warplens_rules.model.program import BuildOptions, Program
from warplens_rules.syntax.preprocessing.conditions import holds
from warplens_rules.syntax.preprocessing.libraries import is_installed
from warplens_rules.syntax.preprocessing.macros import Macro, initial_macros
from warplens_rules.syntax.preprocessing.preprocessor import TARGET_MACROS, TargetTest
from warplens_rules.syntax.span import Span

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

# The likeliest first: a finding names the first target that takes its branch.
_NUMBERS = "90 100 120 75 70 60 50 86 89 61 53 52 90a 100a 120a 103 110 121 87 72 62"
EVERY_TARGET = tuple(f"sm_{number}" for number in _NUMBERS.split())


def with_other_targets(
    analysis: Analysis, report: Report, targets: Sequence[str], check: Callable[[Analysis], Report]
) -> Report:
    """Adds what `check` says of the device code that differs for one of `targets`."""
    source = analysis.program.source(analysis.path).code
    has_device_code = any(x.runs_on_device for x in functions_in_file(analysis)) or "__global__" in source
    if not has_device_code and not analysis.all_launches:
        return report
    programs = _programs(analysis, targets)
    if (first := next(programs, None)) is None:
        return report
    launched = {launch.kernel.name for launch in analysis.all_launches}
    seen = _Seen(analysis.path, launched)
    seen.changed(analysis.program)
    for program in chain([first], programs):
        if changed := seen.changed(program):
            target = architecture(program.build.arch)
            toolkit = min(analysis.options.toolkit, target.newest_toolkit or analysis.options.toolkit)
            options = replace(analysis.options, arch=target.name, toolkit=toolkit, offers=False)
            own = [each for each in changed if each.is_kernel and each.at.chunk.path == analysis.path]
            other = check(analysis.for_program(program, options, own))
            report = _merged(report, other, target.name, [program.span(each) for each in changed])
    return report


@lru_cache(maxsize=64)
def _macros_of(target: str) -> dict[str, Macro]:
    macros = initial_macros(BuildOptions(arch=target), True)
    return {name: macro for name, macro in macros.items() if name.startswith(TARGET_MACROS)}


@lru_cache(maxsize=2048)
def _answers(test: TargetTest, targets: tuple[str, ...]) -> tuple[bool, ...]:
    macros = {macro.name: macro for macro in test.macros}
    return tuple(
        holds(test.condition, macros | _macros_of(target), lambda name: is_installed(name[1:-1]), set())
        for target in targets
    )


def _programs(analysis: Analysis, targets: Sequence[str]) -> Iterator[Program]:
    """One for each way through the tests. A branch that is taken may hold more tests."""
    program, build = analysis.program, analysis.program.build
    listed, taken = (build.arch, *targets), [0]
    answers: set[tuple[bool, ...]] = set()
    while True:
        answers |= {_answers(test, listed) for test in program.readings[1].target_tests}
        ways = list(zip(*answers, strict=True))
        new = next((at for at, way in enumerate(ways) if all(way != ways[other] for other in taken)), None)
        if new is None:
            return
        taken.append(new)
        program = analysis.workspace.program(analysis.path, replace(build, arch=listed[new]))
        yield program


class _Seen:
    """The declarations that each device function has been checked with: in some target, and in all."""

    def __init__(self, path: str, launched: set[str]) -> None:
        self._path, self._launched = path, launched
        self._chunks: dict[Span, tuple[set[str], set[str]]] = {}

    def changed(self, program: Program) -> list[ir.Function]:
        functions = [each for each in program.functions(True, self._path) if each.runs_on_device]
        functions += [
            each
            for name in sorted(self._launched)
            for each in program.declarations(name, True)
            if isinstance(each, ir.Function) and each.is_kernel and each.lower_body
        ]
        found = []
        # An error message that prints `__CUDA_ARCH__` is no reason to check a kernel for every target.
        number = re.compile(rf"\b{architecture(program.build.arch).number}0\b")
        text_of = cache(lambda chunk: number.sub("", chunk.text))
        for function in dict.fromkeys(functions):
            place, chunks = program.span(function.name_at), set(map(text_of, program.dependencies(function)))
            some, every = self._chunks.get(place, (set(), chunks))
            if not every <= chunks <= some:
                found.append(function)
            self._chunks[place] = some | chunks, every & chunks
        return found


def _merged(report: Report, other: Report, target: str, changed: list[Span]) -> Report:
    def is_changed(span: Span) -> bool:
        return any(x.path == span.path and x.start <= span.start < x.end for x in changed)

    # Host code is the same for all, so what else differs there comes from the limits of a GPU nobody named.
    known = {(each.rule, each.span.start) for each in report.findings}
    findings = [
        replace(each, message=f"On {target}: {each.message}", fixes=())
        for each in other.findings
        if (each.rule, each.span.start) not in known
        and any(map(is_changed, (each.span, *(related.span for related in each.related))))
    ]
    kernels = {each.span.start: each for each in report.kernels}
    gaps = {(each.kind, each.span.start): each for each in report.gaps}
    for status in (each for each in other.kernels if is_changed(each.span)):
        before = kernels.get(status.span.start)
        hidden = gaps.get(("kernel", status.span.start))
        if (
            not before
            or (hidden and not hidden.unparsed)
            or (before.analysis == "complete" and status.reason)
        ):
            reason = status.reason and f"on {target}, {status.reason}"
            kernels[status.span.start] = KernelStatus(status.name, status.span, status.analysis, reason)
            gaps.pop(("kernel", status.span.start), None)
    for gap in (each for each in other.gaps if each.unparsed and is_changed(each.span)):
        gaps.setdefault((gap.kind, gap.span.start), replace(gap, reason=f"on {target}, {gap.reason}"))
    return replace(
        report,
        findings=tuple(sorted((*report.findings, *findings), key=lambda each: each.span.start)),
        kernels=tuple(kernels[start] for start in sorted(kernels)),
        gaps=tuple(sorted(gaps.values(), key=lambda each: each.span.start)),
        unused_ignores=tuple(each for each in report.unused_ignores if each in other.unused_ignores),
        failures=tuple(dict.fromkeys((*report.failures, *other.failures))),
    )
