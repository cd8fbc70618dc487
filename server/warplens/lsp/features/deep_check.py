"""After a save, the kernels whose analysis has gaps are run from their PTX."""

from __future__ import annotations

import asyncio
import threading
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from warplens.lsp.documents import Document
from warplens.lsp.server import Server
from warplens.project.checker import Checker
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.finding import Finding

if TYPE_CHECKING:
    from warplens.run.deep import DeepChecker, DeepPlan

_SOURCE = "deep check"


def register(server: Server) -> None:
    checks = _DeepChecks(server)
    server.events.saved.listen(checks.start)
    server.events.changed.listen(checks.outdate)
    server.events.closed.listen(checks.forget)
    server.events.shutdown.listen(checks.stop)


def _plans(checker: Checker, analysis: Analysis) -> list[DeepPlan]:
    from warplens.run.deep import deep_plans

    return deep_plans(checker, analysis)


class _DeepChecks:
    def __init__(self, server: Server) -> None:
        self._server = server
        # What was found in each document's saved text, until it is edited.
        self._fresh: dict[str, tuple[Document, list[Finding]]] = {}

    @cached_property
    def _checker(self) -> DeepChecker:
        from warplens.run.deep import DeepChecker

        return DeepChecker()

    def start(self, document: Document) -> None:
        if document.is_source:
            self._server.tasks.spawn(self._check(document), key=(_SOURCE, document.uri))

    def outdate(self, document: Document) -> None:
        """An edit elsewhere in the kernel may have mended the fault."""
        saved, found = self._fresh.get(document.uri, (document, []))
        self.forget(document)
        if found:
            aged = (replace(each, message=f"{each.message} (as of the last save)") for each in found)
            self._server.diagnostics.set(saved, _SOURCE, aged)

    def forget(self, document: Document) -> None:
        self._server.tasks.cancel((_SOURCE, document.uri))
        self._fresh.pop(document.uri, None)

    def stop(self, _: None) -> None:
        if "_checker" in vars(self):
            self._checker.stop()

    async def _check(self, document: Document) -> None:
        server, found = self._server, list[Finding]()
        snapshot = await server.fresh_snapshot(document.uri)
        has_gaps = snapshot and any(status.analysis == "partial" for status in snapshot.report.kernels)
        plans = None
        if has_gaps and document.project.settings.background_compile:
            plans = await server.scheduler.query_swept(document, _plans, solves=True)
        for plan in plans or ():
            found += await self._findings(document, plan)
        self._fresh[document.uri] = (document, found)
        server.diagnostics.set(document, _SOURCE, found)

    async def _findings(self, document: Document, plan: DeepPlan) -> list[Finding]:
        from warplens.run.deep import not_yet_known

        cancelled, settings = threading.Event(), document.project.settings
        try:
            outcome = await asyncio.to_thread(self._checker.check, plan, settings, cancelled.is_set)
        finally:
            cancelled.set()
        if outcome.obstacle and plan.request:
            message = f"The kernel `{plan.kernel}` was not checked from its PTX: {outcome.obstacle}."
            return [Finding("not-analysed", "robustness", "hint", plan.name_span, message)]
        snapshot = self._server.snapshot(document.uri)
        return not_yet_known(plan, outcome.findings, snapshot.report.findings if snapshot else ())
