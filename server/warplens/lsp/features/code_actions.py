"""Quick fixes, "fix all", "ignore here", and the actions that other features provide."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from lsprotocol import types

from warplens.lsp.documents import Document, Snapshot
from warplens.lsp.extensions import Command, collect
from warplens.lsp.server import Server
from warplens.lsp.shift import Shift
from warplens.project.checker import Checker
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.engine import all_rules
from warplens_rules.checks.finding import Edit, Finding, Fix
from warplens_rules.checks.trial import Mended, Proposal, mend, passing
from warplens_rules.syntax.span import Span

T = TypeVar("T")

_QUICK_FIX = types.CodeActionKind.QuickFix.value
_REWRITE = types.CodeActionKind.RefactorRewrite.value
_FIX_ALL = "source.fixAll.warplens"
# eglot gives up on a request after ten seconds.
_LONGEST_WAIT = 8.0
# For the fixes of a whole file, when the user may want only those of one line.
_SHORT_WAIT = 2.0


def register(server: Server) -> None:
    options = types.CodeActionOptions(code_action_kinds=[_QUICK_FIX, _REWRITE, _FIX_ALL])
    known: WeakKeyDictionary[Snapshot, dict[object, Any]] = WeakKeyDictionary()

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, options)
    async def code_actions(params: types.CodeActionParams) -> list[types.CodeAction | types.Command]:
        asked_of = server.documents.get(params.text_document.uri)
        snapshot = await server.fresh_snapshot(params.text_document.uri)
        if snapshot is None or asked_of is None or snapshot.document.text != asked_of.text:
            return []
        document, only = snapshot.document, params.context.only
        start, end = document.offset(params.range.start), document.offset(params.range.end)
        request = _Request(server, snapshot, known.setdefault(snapshot, {}))
        actions = await request.at(start, end, only)
        # Editors ask by themselves at each move of the cursor, and then show no action for the whole file.
        automatic = params.context.trigger_kind == types.CodeActionTriggerKind.Automatic
        if _is_wanted(_FIX_ALL, only) and (only or not automatic):
            edits = await request.safe_edits(None, _LONGEST_WAIT if only else _SHORT_WAIT)
            actions += (
                [request.editing("Fix all in this file (safe fixes)", edits, _FIX_ALL)] if edits else []
            )
        providers = server.providers.actions if _is_wanted(_REWRITE, only) else ()
        provided: list[Command | Fix] = await collect(providers, snapshot, start, end)
        rewrites = (item for item in provided if isinstance(item, Fix))
        actions += (request.editing(fix.title, fix.edits, _REWRITE) for fix in rewrites)
        commands = [item.at(document, start) for item in provided if isinstance(item, Command) and not only]
        return [*actions, *commands] if server.is_current(document) else []


def _is_wanted(kind: str, only: Sequence[str] | None) -> bool:
    return not only or any(not prefix or f"{kind}.".startswith(prefix + ".") for prefix in only)


class _Request:
    """Offers only fixes that have passed their trial. `known` keeps the trials of one snapshot."""

    def __init__(self, server: Server, snapshot: Snapshot, known: dict[object, Any]) -> None:
        self._server = server
        self._snapshot = snapshot
        self._document = snapshot.document
        self._known = known
        self._shown = server.diagnostics.findings(self._document)
        self._deadline = asyncio.get_running_loop().time() + _LONGEST_WAIT

    async def at(self, start: int, end: int, only: Sequence[str] | None) -> list[types.CodeAction]:
        """Findings anywhere on the selection's lines count; those under the selection itself come first."""
        document = self._document
        shown = self._shown if _is_wanted(_QUICK_FIX, only) else ()
        here = [finding for finding in shown if document.shares_a_line(finding.span, start, end)]
        here.sort(key=lambda finding: not (finding.span.start <= end and start <= finding.span.end))
        offers = self._snapshot.report.offers if _is_wanted(_REWRITE, only) else ()
        proposals = (
            *(Proposal(fix, finding) for finding in here for fix in finding.fixes),
            *(Proposal(offer.fix) for offer in offers if document.shares_a_line(offer.span, start, end)),
        )
        passed = await self._passing(proposals)
        actions = list(self._quick_fixes(passed))
        for rule, finding in {f.rule: f for fix, f in passed if f and fix.safe}.items():
            fixes = {fix for each in shown if each.rule == rule for fix in each.fixes if fix.safe}
            if len(fixes) > 1 and (edits := await self.safe_edits(rule, _SHORT_WAIT)):
                actions.append(self.editing(f"Fix every {rule} in this file", edits, _QUICK_FIX, finding))
        for rule, finding in {finding.rule: finding for finding in here}.items():
            if rule in all_rules():
                ignore = self._snapshot.ignores.fix(finding, with_related=all_rules()[rule].gathers)
                actions.append(self.editing(ignore.title, ignore.edits, _QUICK_FIX, finding))
        rewrites = dict.fromkeys(fix for fix, finding in passed if finding is None)
        return [*actions, *(self.editing(fix.title, fix.edits, _REWRITE) for fix in rewrites)]

    def _quick_fixes(self, passed: Sequence[Proposal]) -> Iterator[types.CodeAction]:
        for fix, finding in {fix: finding for fix, finding in passed if finding}.items():
            action = self.editing(fix.title, fix.edits, _QUICK_FIX, finding)
            action.is_preferred = fix == next((each for each in finding.fixes if each.safe), None)
            yield action

    async def _passing(self, proposals: tuple[Proposal, ...]) -> Sequence[Proposal]:
        def ask(_: Checker, analysis: Analysis) -> list[Proposal]:
            return passing(analysis, self._snapshot.report, proposals)

        took_solver = self._server.scheduler.took_solver
        solves = any(finding and took_solver(self._document, finding) for _, finding in proposals)
        return (await self._once(proposals, ask, _LONGEST_WAIT, solves=solves) or ()) if proposals else ()

    async def safe_edits(self, rule: str | None, patience: float) -> Sequence[Edit]:
        """What `check --fix` would do, for one rule or for all."""

        def wanted(proposal: Proposal) -> bool:
            return (
                proposal.fix.safe and proposal.finding is not None and rule in (None, proposal.finding.rule)
            )

        def ask(checker: Checker, analysis: Analysis) -> Mended:
            return mend(analysis, checker.findings, wanted)

        if not any(wanted(Proposal(fix, finding)) for finding in self._shown for fix in finding.fixes):
            return ()
        mended = await self._once(rule, ask, patience)
        if mended is None or mended.text == self._document.text:
            return ()
        return mended.edits or [_as_one_edit(self._document, mended.text)]

    async def _once(
        self, key: object, ask: Callable[[Checker, Analysis], T], patience: float, *, solves: bool = False
    ) -> T | None:
        if self._known.get(key) is None:
            left = min(patience, self._deadline - asyncio.get_running_loop().time())
            with suppress(TimeoutError):
                query = self._server.scheduler.query_swept(self._document, ask, solves=solves)
                self._known[key] = await asyncio.wait_for(query, left)
        answer: T | None = self._known.get(key)
        return answer

    def editing(
        self, title: str, edits: Iterable[Edit], kind: str, finding: Finding | None = None
    ) -> types.CodeAction:
        document = self._document
        changes = [
            types.TextEdit(range=document.range(edit.span.start, edit.span.end), new_text=edit.text)
            for edit in edits
        ]
        if self._server.supports("workspace.workspace_edit.document_changes"):
            target = types.OptionalVersionedTextDocumentIdentifier(uri=document.uri, version=document.version)
            edit = types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(target, changes)])
        else:
            edit = types.WorkspaceEdit(changes={document.uri: changes})
        diagnostics = [self._server.diagnostics.convert(document, finding)] if finding else None
        return types.CodeAction(title=title, kind=kind, edit=edit, diagnostics=diagnostics)


def _as_one_edit(document: Document, text: str) -> Edit:
    shift = Shift(document.text, text)
    # Whole lines, so that the edit can't start or end inside a CRLF.
    start = document.lines.line_start(document.line(shift.start))
    end = document.lines.line_start(document.line(shift.old_end) + 1)
    return Edit(Span(document.path, start, end), text[start : shift.offset(end)])
