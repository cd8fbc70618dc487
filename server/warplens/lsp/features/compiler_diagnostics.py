"""Compiler errors and warnings, and `register-spill`, as diagnostics."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from warplens.compile.findings import compiler_findings, missing_headers_note, spill_facts, without_doubles
from warplens.compile.listing import SourceLine
from warplens.compile.plan import Planner
from warplens.lsp.compiling.compilations import compilations_of
from warplens.lsp.compiling.state import KernelState, Session
from warplens.lsp.documents import Snapshot
from warplens.lsp.server import Server
from warplens.lsp.shift import Shift
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.finding import Finding
from warplens_rules.checks.performance import register_spill


def register(server: Server) -> None:
    compilations = compilations_of(server)

    async def publish(uri: str) -> None:
        session, snapshot = compilations.sessions.get(uri), server.snapshot(uri)
        if session and session.halted:
            for source in ("compiler", "register-spill"):
                server.diagnostics.set(server.documents[uri], source, [])
        if not session or not snapshot or session.document is not snapshot.document:
            return
        document, settings = snapshot.document, snapshot.document.project.settings
        states = [
            s
            for s in session.kernels.values()
            if not s.is_gone and s.plan.texts.get(document.path) == document.text
        ]
        found: list[Finding] = []
        if settings.shows_compiler_diagnostics:
            found += _of_file(session, states, snapshot)
            found += (finding for state in states for finding in _of_slice(session, state, snapshot))
        server.diagnostics.set(
            document, "compiler", without_doubles(found, snapshot.report.findings, snapshot.program)
        )

        facts = {s.plan.key: seen for s in states if s.fresh and (seen := spill_facts(s.fresh))}
        if settings.select is not None and register_spill.RULE.name not in settings.select:
            facts = {}

        def spill_findings(analysis: Analysis) -> list[Finding]:
            kernels = Planner(analysis, document.project).kernels
            each = (
                register_spill.findings(analysis, kernels[key], facts[key]) for key in facts if key in kernels
            )
            return list({finding.span: finding for findings in each for finding in findings}.values())

        # Until the assembler has answered, the last findings stay, so that they don't flicker.
        if all(state.assembled or state.failure for state in states):
            spills = await server.query(document, spill_findings, speculative=True) if facts else []
            server.diagnostics.set(document, "register-spill", spills)

    compilations.updated.listen(lambda uri: server.tasks.spawn(publish(uri), key=("compiler findings", uri)))


def _is_judged(session: Session, state: KernelState) -> bool:
    """Whether the whole file's compile saw this kernel as it is now."""
    return session.verdict is not None and session.verdict.codes.get(state.plan.key) == state.plan.code


def _of_file(session: Session, states: list[KernelState], snapshot: Snapshot) -> Iterator[Finding]:
    """Those of the last open or save, but for the lines that a newer slice speaks for."""
    verdict, document = session.verdict, snapshot.document
    if verdict is None:
        return
    shift = Shift(verdict.document.text, document.text)
    changed = [state for state in states if verdict.codes and not _is_judged(session, state)]
    superseded = {line for state in changed for line in state.plan.lines}
    # An edit elsewhere in the file may have mended it.
    age = "" if shift.same else " (as of the last save)"
    for finding in filter(None, map(shift.finding, verdict.findings)):
        if SourceLine(document.path, document.line(finding.span.start) + 1) not in superseded:
            yield replace(finding, message=finding.message + age)


def _of_slice(session: Session, state: KernelState, snapshot: Snapshot) -> list[Finding]:
    plan, program, failure = state.plan, snapshot.program, state.failure
    is_half_typed = plan.damaged and snapshot.document.text != session.saved_text
    if is_half_typed or plan.instance.guessed or _is_judged(session, state):
        return []
    anchor = {k.name: k.name_span for k in snapshot.kernels if k.name_span == plan.name_span}
    if state.fresh:
        # Elsewhere, a warning such as "never referenced" may hold for the slice alone.
        messages = [
            message
            for message in state.fresh.messages
            if message.severity == "error" or plan.holds(SourceLine(message.path or "", message.line))
        ]
        return compiler_findings(messages, program, anchor)
    if failure is None or not (state.slice_has_worked or state.fell_back):
        return []
    if failure.missing_headers and not state.slice_has_worked:
        return [missing_headers_note(failure.missing_headers, program, f"`{plan.name}`")]
    return compiler_findings((m for m in failure.messages if m.severity == "error"), program, anchor)
