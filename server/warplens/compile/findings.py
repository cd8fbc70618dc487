"""Turns what a compiler said into findings in the user's file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from warplens.compile.ptx import local_memory_lines
from warplens.compile.results import KernelCode
from warplens.worker.compiling.job import CompilerMessage, how_to_get
from warplens_rules.checks.finding import Finding, Related
from warplens_rules.checks.performance.register_spill import CompilerFacts
from warplens_rules.model.program import Program
from warplens_rules.syntax.span import Span

COMPILER_ERROR, COMPILER_WARNING, MISSING_HEADER = "compiler-error", "compiler-warning", "missing-header"
HOST_COMPILER = "host-compiler"
# Notes that a compile ended before it reached the code.
NOT_COMPILED = (MISSING_HEADER, HOST_COMPILER)

# What a compiler says of the same mistakes as these rules, which say it better.
_DOUBLES = {
    "host-code-on-device": r"__host__|__device__|__global__|is undefined|device code|must be configured",
    "kernel-signature": r"return type|arguments? (in|of type)|no instance of|return value type",
    "removed-api": r"is undefined|deprecated|no member|not a template|not supported on \.target",
    "shared-size": r"too much shared data",
    "shared-size-not-constant": r"constant value|variable length",
    "symbol-misuse": r"cannot be directly (read|written|taken)|address of a",
    "unsigned-wrap": r"pointless comparison",
    "uninitialized-read": r"used before its value is set",
    "out-of-bounds": r"subscript out of range",
    "index-overflow": r"out of range|truncat|change of sign",
}


def compiler_findings(
    messages: Iterable[CompilerMessage], program: Program, kernels: Mapping[str, Span]
) -> list[Finding]:
    """For `program.path`. `kernels` gives the place of each compiled kernel's name there."""
    found = []
    for message in messages:
        line = _line_span(program, message.path, message.line)
        if message.is_about_host_compiler:
            start = _line_span(program, program.path, 1) or Span(program.path, 0, 0)
            return [Finding(HOST_COMPILER, "robustness", "information", start, message.text)]
        if message.missing_header:
            return [missing_headers_note([message.missing_header], program, "the whole file")]
        if line and line.path == program.path:
            span = _narrowed(line, message, program)
            if message.severity == "warning":
                found.append(Finding(COMPILER_WARNING, "robustness", "warning", span, message.text))
            else:
                found.append(Finding(COMPILER_ERROR, "bug", "error", span, message.text))
        elif message.severity == "error" and (way := _way_in(message, program, kernels)):
            file = Path(message.path or "")
            where = f"{file.name}:{message.line}: " if file.is_absolute() else ""
            related = (Related(line, message.text),) if line else ()
            found.append(Finding(COMPILER_ERROR, "bug", "error", way, where + message.text, related))
    return list(dict.fromkeys(found))


def missing_headers_note(headers: Sequence[str], program: Program, what: str) -> Finding:
    own = [include for include in program.includes if include.span.path == program.path]
    span = next((include.span for include in own if include.name in headers), own[0].span if own else None)
    names = ", ".join(f"`{header}`" for header in headers[:3])
    message = f"{names} can't be found, so {what} is not compiled. Add the folder to `include-dirs`."
    message += f" {advice}" if (advice := how_to_get(headers)) else ""
    return Finding(MISSING_HEADER, "robustness", "information", span or Span(program.path, 0, 0), message)


def without_doubles(
    findings: Iterable[Finding], static: Sequence[Finding], program: Program
) -> list[Finding]:
    """Drops what a static finding on the same line, or an earlier finding, says already."""
    lines = program.lines(program.path)

    def line(finding: Finding) -> int:
        return lines.position(finding.span.start)[0]

    def doubles(finding: Finding, other: Finding) -> bool:
        # ptxas names no line for a kernel's total of shared memory.
        near = line(other) == line(finding) or other.rule == "shared-size"
        return near and other.rule in _DOUBLES and bool(re.search(_DOUBLES[other.rule], finding.message))

    unique: dict[object, Finding] = {}
    for finding in findings:
        if not any(doubles(finding, other) for other in static):
            key = finding.rule if finding.rule in NOT_COMPILED else (line(finding), finding.message)
            unique.setdefault(key, finding)
    return list(unique.values())


def spill_facts(code: KernelCode) -> CompilerFacts | None:
    """None when there is nothing for `register-spill` to report, or no telling."""
    used = code.resources
    if not used or not used.stack or (code.plan.instance.guessed and not code.from_whole_file):
        return None
    local = local_memory_lines(code.ptx)
    return CompilerFacts(
        code.name, code.arch, used.registers, used.spill_stores, used.spill_loads, used.stack, local
    )


def _line_span(program: Program, path: str | None, number: int) -> Span | None:
    if path is None or path not in program.files:
        return None
    lines = program.lines(path)
    line = min(max(number, 1), lines.line_count) - 1
    start, text = lines.line_start(line), lines.line_text(line)
    return Span(
        path,
        start + len(text) - len(text.lstrip()),
        start + max(len(text.rstrip()), len(text) - len(text.lstrip())),
    )


def _narrowed(line: Span, message: CompilerMessage, program: Program) -> Span:
    """To the name that the message quotes, where that stands on the line."""
    text = program.text(line.path)[line.start : line.end]
    for name in re.findall(r'"(\w+)"', message.text):
        if match := re.search(rf"\b{name}\b", text):
            return Span(line.path, line.start + match.start(), line.start + match.end())
    return line


def _way_in(message: CompilerMessage, program: Program, kernels: Mapping[str, Span]) -> Span | None:
    """For an error that is not in the file: the line that led to it, else its include, else its kernel."""
    for path, number in message.context:
        if path == program.path:
            return _line_span(program, path, number)
    header = message.path
    for _ in program.files:
        include = next((include for include in program.includes if header and include.path == header), None)
        if include and include.span.path == program.path:
            return include.span
        header = include.span.path if include else None
    # ptxas names no line, but the kernel.
    named = [span for name, span in kernels.items() if re.search(rf"['\d]{name}", message.text)]
    if named or len(kernels) == 1:
        return next(iter(named or kernels.values()))
    return Span(program.path, 0, 0) if program.path == program.root else None
