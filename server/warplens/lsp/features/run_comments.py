"""Run comments in the editor: what is wrong with them, and the action that writes one."""

from __future__ import annotations

import asyncio
import re
from functools import partial
from weakref import WeakKeyDictionary

from warplens.lsp.documents import Kernel, Snapshot
from warplens.lsp.server import Server
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.finding import Edit, Finding, Fix
from warplens_rules.model.program import Program
from warplens_rules.model.run_comments import comment_errors, kernel_comments
from warplens_rules.syntax.span import Span

_MENTION = re.compile(r"warplens\s*:\s*(?:run|expect)\b")
# The other actions wait no longer than this for a launch to be chosen.
_PATIENCE = 3.0


def register(server: Server) -> None:
    chosen: WeakKeyDictionary[Program, dict[Span, str | None]] = WeakKeyDictionary()

    async def check(snapshot: Snapshot) -> None:
        document = snapshot.document
        errors = []
        if _MENTION.search(document.text):
            errors = await server.query(document, _errors, speculative=True)
        server.diagnostics.set(document, "run-comment", errors)

    async def offer(snapshot: Snapshot, start: int, _end: int) -> list[Fix]:
        kernel, document = snapshot.kernel_at(start), snapshot.document
        # Choosing a launch takes an evaluation, and editors ask for actions at every move of the cursor.
        if (
            kernel is None
            or document.line(start) > document.line(kernel.name_span.start)
            or kernel.span.from_macro
        ):
            return []
        known = chosen.setdefault(snapshot.program, {})
        if kernel.name_span not in known:
            asking = server.query(document, partial(_chosen_comment, kernel), speculative=True)
            try:
                known[kernel.name_span] = await asyncio.wait_for(asking, _PATIENCE)
            except TimeoutError:
                return []
        if (text := known[kernel.name_span]) is None:
            return []
        line = document.line(kernel.span.start)
        offset, written = document.lines.line_start(line), document.lines.line_text(line)
        indent = written[: len(written) - len(written.lstrip())]
        edit = Edit(
            Span(document.path, offset, offset), f"{indent}// warplens: {text}{document.lines.newline}"
        )
        return [Fix(f"Write a run comment for `{kernel.name}`", (edit,), safe=True)]

    server.events.analysed.listen(check)
    server.providers.actions.append(offer)


def _errors(analysis: Analysis) -> list[Finding]:
    errors = comment_errors(analysis.program, analysis.constant)
    return [Finding("run-comment", "robustness", "warning", error.span, str(error)) for error in errors]


def _chosen_comment(kernel: Kernel, analysis: Analysis) -> str | None:
    from warplens.run.choices import choose, comment_text
    from warplens.run.results import CannotRun

    function = next((k for k in analysis.kernels if analysis.span(k.name_at) == kernel.name_span), None)
    comments = function and kernel_comments(analysis.program, function, analysis.constant)
    if not function or not comments or comments.runs or comments.errors:
        return None
    try:
        return comment_text(function, choose(analysis, function)[0])
    except CannotRun:
        return None
