"""Checks the code that tests of `__CUDA_ARCH__` keep for other GPUs than the one assumed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

from warplens_rules.checks.finding import Report
from warplens_rules.checks.tree import functions_in_file
from warplens_rules.checks.verdicts import for_both
from warplens_rules.interpret.frames import Closure
from warplens_rules.model import ir
from warplens_rules.model.architectures import architecture
from warplens_rules.model.chunk import SourceChunk
from warplens_rules.model.program import BuildOptions, Program
from warplens_rules.model.types import StructType
from warplens_rules.semantics.entities import Overloads
from warplens_rules.syntax.preprocessing.conditions import holds
from warplens_rules.syntax.preprocessing.libraries import is_installed
from warplens_rules.syntax.preprocessing.macros import Macro, initial_macros
from warplens_rules.syntax.preprocessing.preprocessor import TargetTest
from warplens_rules.syntax.preprocessing.targets import LIST_MACRO, TARGET_MACROS
from warplens_rules.syntax.span import Span
from warplens_rules.syntax.text import words

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis
    from warplens_rules.modes.launch import Launch

# The likeliest first: a finding names the first target that takes its branch.
_NUMBERS = "90 100 120 75 70 60 50 86 89 61 53 52 90a 100a 120a 103 110 121 87 72 62"
EVERY_TARGET = tuple(f"sm_{number}" for number in _NUMBERS.split())
# Tells a function from the others, in whichever target it is read.
_Place: TypeAlias = tuple[str, str, int]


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
    seen = _Seen(analysis)
    seen.changed(analysis.program)
    for program in chain([first], programs):
        if changed := seen.changed(program):
            target = architecture(program.build.arch)
            toolkit = min(analysis.options.toolkit, target.newest_toolkit or analysis.options.toolkit)
            options = replace(analysis.options, arch=target.name, toolkit=toolkit, offers=False)
            other = analysis.for_target(program, options, [each for each in changed if each.is_kernel])
            # Evaluating the host code, where that is needed, looks at all functions. The rules need not.
            other.traces  # noqa: B018
            program.only = set(changed)
            report = _merged(report, check(other), target.name, [program.span(each) for each in changed])
    return report


@lru_cache(maxsize=64)
def _macros_of(target: str) -> dict[str, Macro]:
    macros = initial_macros(BuildOptions(arch=target), True)
    return {
        name: macro for name, macro in macros.items() if name.startswith(TARGET_MACROS) and name != LIST_MACRO
    }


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
        program = analysis.workspace.for_target(analysis.program, listed[new])
        yield program


class _Seen:
    """The declarations that each device function has been checked with: in some target, and in all."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        # For each kernel that is launched, the names that lead to the functors and lambdas that it is given.
        self._handed: dict[str, set[str]] = {}
        for launch in analysis.all_launches:
            self._handed.setdefault(launch.kernel.name, set()).update(_names_behind(launch))
        self._chunks: dict[_Place, tuple[set[str], set[str]]] = {}
        self._first: dict[_Place, tuple[ir.Function, set[ir.Chunk]]] = {}

    def changed(self, program: Program) -> list[ir.Function]:
        unit, found = program.units[1], []
        functions = [each for each in program.functions(True, self._analysis.path) if each.runs_on_device]
        functions += [
            each
            for name in sorted(self._handed)
            for each in program.declarations(name, True)
            if isinstance(each, ir.Function) and each.is_kernel and each.lower_body
        ]
        # An error message that prints `__CUDA_ARCH__` is no reason to check a kernel for every target.
        number = f"{architecture(program.build.arch).number}0"
        argument = re.compile(rf"{number}(?<=[(, ]{number})(?=\s*[,)])(?<![<>=] {number})")
        text_of = cache(lambda chunk: argument.sub("", chunk.text) if number in chunk.text else chunk.text)
        closure = cache(unit.closure)
        for function in dict.fromkeys(functions):
            own = function.at.chunk
            assert isinstance(own, SourceChunk)
            handed = (
                chunk for name in self._handed.get(function.name, ()) for chunk in unit.candidates(name)
            )
            needed = closure(own).union(*map(closure, handed))
            place = (own.head, function.qualified_name, function.name_at.start)
            if program is self._analysis.program:
                self._first[place] = function, needed
            elif place in self._first and self._runs_alike(*self._first[place], program, needed):
                continue
            chunks = set(map(text_of, needed))
            some, every = self._chunks.get(place, (set(), chunks))
            if not every <= chunks <= some:
                found.append(function)
            self._chunks[place] = some | chunks, every & chunks
        return found

    def _runs_alike(
        self, function: ir.Function, before: set[ir.Chunk], program: Program, after: set[ir.Chunk]
    ) -> bool:
        """Whether it differs only in the bodies of other functions, which no run of it called."""
        gone = {chunk for chunk in before - after if chunk not in program.units[1]}
        heads = set(map(_plain_head, gone))
        new = (chunk for chunk in after - before if chunk not in self._analysis.program.units[1])
        if function.at.chunk in gone or None in heads or not heads.issuperset(map(_plain_head, new)):
            return False
        if not function.is_kernel:
            return True
        runs = [run for _, run in self._analysis.outcomes(function)]
        return bool(runs) and gone.isdisjoint(each.at.chunk for run in runs for each in run.functions)


def _plain_head(chunk: ir.Chunk) -> str | None:
    """That of a device function whose body bears on no type and no constant."""
    assert isinstance(chunk, SourceChunk)
    is_plain = words(chunk.head).isdisjoint(("__global__", "constexpr", "consteval", "auto"))
    return chunk.head if chunk.is_function and is_plain else None


def _names_behind(launch: Launch) -> Iterator[str]:
    for item in (*launch.instance.arguments, *(value.data for value in launch.arguments)):
        if isinstance(item, Closure):
            yield from words(item.function.text)
        elif isinstance(item, StructType) and item.declaration:
            yield item.declaration.name
        elif isinstance(item, Overloads):
            yield from (function.name for function in item.functions)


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
            kernels[status.span.start] = replace(status, reason=reason)
            gaps.pop(("kernel", status.span.start), None)
        if before and not hidden:
            kernels[status.span.start] = for_both(for_both(kernels[status.span.start], before), status)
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
