"""A run's result as the editor shows it: hover text, diagnostics, and the full report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from warplens.lsp.documents import Document
from warplens.lsp.markup import Code, Section, escape, fenced
from warplens.lsp.running.orders import Order
from warplens.lsp.window import Window
from warplens.project.build import Build
from warplens.project.files import Stamp
from warplens.run import wording
from warplens.run.results import RunResult
from warplens.run.sources import Sources
from warplens_rules.checks.finding import Finding, Related

_HOVER_OUTPUT_LINES = 10
_HOVER_RANK = 30
# VS Code cuts a line's hints at 43 characters.
_LONGEST_HINT = 40


@dataclass
class Record:
    """A kernel's last run, and all that it was made of."""

    document: Document
    order: Order
    sources: Sources
    build: Build
    launch: str
    result: RunResult
    # The `.npy` files, as they were.
    data: Mapping[str, Stamp]
    # Why a run might end otherwise now.
    stale: str | None = None
    # Whether the file no longer has the kernel, so that no new run could take its problems away.
    is_orphaned: bool = False
    report_is_open: bool = False

    @property
    def staleness(self) -> str:
        return f" (stale: {self.stale})" if self.stale else ""

    @property
    def hint(self) -> str:
        """Details make way for the mark, which must stay in sight."""
        parts, mark = wording.verdict(self.result).split(", "), " (stale)" if self.stale else ""
        labels = [f"run: {', '.join(parts[:count])}{mark}" for count in range(len(parts), 0, -1)]
        return next((label for label in labels if not mark or len(label) <= _LONGEST_HINT), labels[-1])


def hover_section(record: Record) -> Section:
    result = record.result
    body: list[str | Code] = [*(problem.message for problem in result.problems), *wording.facts(result)]
    body += [*map(wording.contents, result.buffers), *result.passed, *result.notes]
    if lines := result.output.splitlines():
        more = ["..."] if len(lines) > _HOVER_OUTPUT_LINES else []
        body.append(Code("\n".join([line[:200] for line in lines[:_HOVER_OUTPUT_LINES]] + more), "text"))
    return Section(wording.headline(result) + record.staleness, body, _HOVER_RANK)


def findings(record: Record) -> Iterator[Finding]:
    """A machine that lacks something is no fault of the code, so that gets a message and no squiggle."""
    result = record.result
    stale = record.staleness
    for problem in result.problems:
        if problem.kind == "unavailable":
            continue
        span, message = problem.span, problem.message
        related = [Related(other, "also involved") for other in problem.related]
        if span.path != record.document.path:
            message = f"{Path(span.path).name}:{record.sources.position(span)[0]}: {message}"
            related.insert(0, Related(span, "here"))
            span = next((other for other in problem.related if other.path == result.span.path), result.span)
        yield Finding("run", "bug", problem.severity, span, message + stale, tuple(related))
    for summary in result.buffers:
        if summary.unwritten:
            message = f"`{summary.name}`: {wording.coverage(summary)}.{stale}"
            yield Finding("run", "bug", "information", result.span, message)


def write_report(window: Window, record: Record) -> Path:
    from warplens.run import pictures

    result = record.result
    stem = f"{Path(record.document.path).stem}.{result.kernel.partition('<')[0]}"
    blocks = [
        f"# {escape(wording.headline(result))}",
        escape(f"From {record.document.path}{record.staleness}."),
    ]
    blocks += map(escape, (*wording.facts(result), *result.notes))
    checks = [
        f"{problem.severity}, {Path(problem.span.path).name}:{record.sources.position(problem.span)[0]}: "
        + problem.message
        for problem in result.problems
    ]
    if checks := [*checks, *result.passed]:
        blocks += ["## Checks", "\n".join(f"- {escape(check)}" for check in checks)]
    blocks += ["## Buffers"] if result.buffers else []
    for summary in result.buffers:
        blocks.append(escape(wording.contents(summary)))
        if picture := summary.picture:
            columns = result.buffer(summary.name).columns or 1
            kind = "Plot" if picture.is_plot else f"Heat map of {summary.count // columns} rows of {columns}"
            file = window.write_view(record.document, f"{stem}.{summary.name}.png", pictures.png(picture))
            blocks += [f"![{kind}]({file.name})", fenced(Code(pictures.characters(picture), "text"))]
            blocks += [pictures.LEGEND] if any(picture.marks) else []
    if result.output:
        blocks += ["## Output", fenced(Code(result.output, "text"))]
    return window.write_view(record.document, f"{stem}.run.md", "\n\n".join(blocks) + "\n")
