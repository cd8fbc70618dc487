"""Findings for a person at a terminal, with excerpts of the source."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from warplens.cli.common import shown, without_controls
from warplens.cli.results import FileResult, Place, Result

# Text and its style, as rich spells it.
Piece: TypeAlias = tuple[str, str]

_COLOURS = {"error": "bold red", "warning": "bold yellow", "information": "bold blue", "hint": "bold cyan"}
_WIDEST_EXCERPT = 160


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith(("x", "ch")) else "s")


def print_pieces(pieces: Iterable[Piece]) -> None:
    cleaned = [(without_controls(text), style) for text, style in pieces]
    if not sys.stdout.isatty():
        sys.stdout.write("".join(text for text, _ in cleaned))
        return
    from rich.console import Console
    from rich.text import Text

    Console(soft_wrap=True).print(Text.assemble(*cleaned), end="")


def gaps(files: Sequence[FileResult]) -> list[Piece]:
    """One line for each thing that was not analysed, or only in part."""
    pieces: list[Piece] = []
    for file in files:
        failing = {result.place for result in file.unparsed}
        lines = [(gap.place.line, gap.message) for gap in file.gaps if gap.place not in failing]
        lines += [
            (kernel.line, f"The kernel `{kernel.name}` was analysed in part: {kernel.reason}.")
            for kernel in file.kernels
            if kernel.analysis == "partial"
        ]
        pieces += [(f"{shown(file.path)}:{line}: {message}\n", "dim") for line, message in sorted(lines)]
    return [*pieces, ("\n", "")] if pieces else []


def findings(files: Sequence[FileResult]) -> Iterator[Piece]:
    for file in files:
        for finding in sorted((*file.findings, *file.unparsed), key=lambda each: each.place.line):
            yield from _finding(finding)


def _finding(finding: Result) -> Iterator[Piece]:
    colour = _COLOURS[finding.severity]
    yield from _heading(finding.place, finding.severity, colour, finding.message)
    yield f" [{finding.rule}]\n", "dim"
    yield from _excerpt(finding.place, "^", colour)
    for place, message in finding.related:
        yield from _heading(place, "note", "bold", message + "\n")
        yield from _excerpt(place, "-", "bold")
    for fix in finding.fixes:
        yield ("      fix: " if fix.safe else "      unsafe fix: "), "green"
        yield fix.title + "\n", ""
    yield "\n", ""


def _heading(place: Place, label: str, style: str, message: str) -> Iterator[Piece]:
    yield f"{shown(place.path)}:{place.line}:{place.column}: ", "bold"
    yield f"{label}: ", style
    yield message, ""


def _excerpt(place: Place, mark: str, style: str) -> Iterator[Piece]:
    start = place.column - 1
    end = place.end_column - 1 if place.end_line == place.line else len(place.source.rstrip())
    first = start - _WIDEST_EXCERPT // 4 if start > _WIDEST_EXCERPT * 3 // 4 else 0
    last = first + _WIDEST_EXCERPT
    before, through = _width(place.source[first:start]), _width(place.source[first : min(end, last)])
    yield f"{place.line:>5} | ", "dim"
    yield place.source[first:last].expandtabs(4) + "\n", ""
    yield f"{'':>{max(5, len(str(place.line)))}} | ", "dim"
    yield " " * before + mark * max(through - before, 1) + "\n", style


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text.expandtabs(4))


def summary(files: Sequence[FileResult], *, fixed: bool, unsafe: bool) -> Iterator[str]:
    found = [finding for file in files for finding in (*file.findings, *file.unparsed)]
    kernels = [kernel for file in files for kernel in file.kernels]
    complete = sum(kernel.analysis == "complete" for kernel in kernels)
    if fixed:
        changed = [file.fix_count for file in files if file.fix_count]
        yield f"Applied {counted(sum(changed), 'fix')} in {counted(len(changed), 'file')}."
    nouns = {"error": "error", "warning": "warning", "information": "note", "hint": "hint"}
    tally = {noun: sum(finding.severity == severity for finding in found) for severity, noun in nouns.items()}
    counts = ", ".join(counted(count, noun) for noun, count in tally.items() if count)
    checked = counted(sum(not file.error for file in files), "file")
    coverage = f" {complete:,} of {counted(len(kernels), 'kernel')} analysed completely." if kernels else ""
    if proved := sum(x.verdicts["data-race"] == x.verdicts["divergent-barrier"] == "proved" for x in kernels):
        coverage += f" {proved:,} proved free of races and divergent barriers."
    kinds = [gap.kind for file in files for gap in file.gaps]
    unread = [
        counted(kinds.count(kind), kind)
        for kind in ("kernel", "launch", "function", "macro")
        if kind in kinds
    ]
    coverage += f" Not analysed: {', '.join(unread)}." if unread else ""
    nothing = "Incomplete: nothing found" if unread or any(x.errors for x in files) else "No findings"
    yield f"{counts or nothing} in {checked}.{coverage}"
    safe = sum(any(fix.safe for fix in finding.fixes) for finding in found)
    risky = sum(bool(finding.fixes) for finding in found) - safe
    offers = [f"--fix mends {safe:,}"] if safe and not fixed else []
    if risky and not (fixed and unsafe):
        offers.append(f"--fix --unsafe-fixes mends {risky:,}{' more' if offers else ''}")
    if offers:
        yield "; ".join(offers) + "."
