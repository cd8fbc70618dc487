"""Decides when each open document is analysed, and keeps its last snapshot."""

from __future__ import annotations

import asyncio
import gc
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from warplens.lsp.analyses import Analyses, Inputs, PlainCpp
from warplens.lsp.analysis_thread import AnalysisThread, Job
from warplens.lsp.diagnostics import Diagnostics
from warplens.lsp.documents import Document, Snapshot
from warplens.lsp.peer import Peer
from warplens.lsp.sweep_effect import SweepEffect
from warplens.lsp.tasks import log, timed
from warplens.lsp.window import Window
from warplens.project.checker import Checker
from warplens.project.projects import Project
from warplens_rules.analysis.analysis import Analysis, Cancelled
from warplens_rules.checks.finding import Finding
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.span import Span

T = TypeVar("T")

# Other files are refreshed, and sampled inputs swept, once the user has stopped typing for this long.
_PAUSE = 0.3
# After this long, so are the files that the edits have no evident bearing on.
_REST = 2.0
# eglot blocks on requests and gives up after ten seconds.
_LONGEST_WAIT = 8.0
_SETTINGS_WAIT = 1.0


class Scheduler:
    """Edits have no debounce: a new one cancels the analysis of the last."""

    def __init__(self, peer: Peer, window: Window, diagnostics: Diagnostics) -> None:
        self._peer = peer
        self._window = window
        self._diagnostics = diagnostics
        self._thread = AnalysisThread()
        self._analyses = Analyses()
        self._results: dict[str, SweepEffect] = {}
        # What the solver adds to each of those, which is what the user sees.
        self._solved: dict[str, SweepEffect] = {}
        # Set once the latest version's first analysis has ended, well or badly.
        self._settled: dict[str, asyncio.Event] = {}
        # The documents that wait for `catch_up`.
        self._behind: dict[str, None] = {}
        self._last_edit = ("", 0.0)
        self._disk_changes = 0
        self.configured = asyncio.Event()

    def snapshot(self, uri: str) -> Snapshot | None:
        return self._solved[uri].snapshot if uri in self._solved else None

    def took_solver(self, document: Document, finding: Finding) -> bool:
        return document.uri in self._solved and finding in self._solved[document.uri].added

    async def fresh_snapshot(self, uri: str) -> Snapshot | None:
        if settled := self._settled.get(uri):
            with suppress(TimeoutError):
                await asyncio.wait_for(settled.wait(), _LONGEST_WAIT)
        snapshot = self.snapshot(uri)
        return snapshot if snapshot and self._peer.is_current(snapshot.document) else None

    async def query(
        self, document: Document, ask: Callable[[Analysis], T], *, speculative: bool, saved: bool
    ) -> T:
        inputs = self._inputs(document, saved=saved)

        def job(cancelled: Callable[[], bool]) -> T:
            def unwanted() -> bool:
                return cancelled() or (speculative and not self._peer.is_current(document))

            if unwanted():
                raise Cancelled
            return ask(self._analyses.analysis(inputs, unwanted))

        try:
            return await self._thread.run(job)
        except Cancelled:
            raise asyncio.CancelledError from None

    async def query_swept(
        self, document: Document, ask: Callable[[Checker, Analysis], T], *, solves: bool
    ) -> T | None:
        """Sees what `check` would, and makes way for typing. None once the document has changed."""
        inputs = self._inputs(document)

        def job(cancelled: Callable[[], bool]) -> T | None:
            is_current = self._peer.is_current(document)
            return self._analyses.ask_swept(inputs, ask, cancelled, solves=solves) if is_current else None

        return await self._thread.run_when_calm(job)

    def schedule(self, document: Document) -> None:
        if document.is_source:
            if not self._is_pending(document):
                self._settled[document.uri] = asyncio.Event()
            self._start(document, self._analyse_edit)

    def refresh(self, project: Project) -> None:
        """After a change on disk."""
        self._disk_changes += 1
        for document in self._peer.documents.values():
            if document.project is project and document.is_source:
                self._start_again(document)

    def follow_edit(self, edited: Document) -> None:
        """Has the other documents analysed again: soon where the edit bears on them, else at `catch_up`."""
        self._last_edit = (edited.uri, time.monotonic())
        self._peer.tasks.cancel("catch up")
        for document in self._peer.documents.values():
            if document.uri != edited.uri and document.is_source:
                if self._bears_on(edited, document):
                    self._start_again(document)
                else:
                    self._behind[document.uri] = None

    def _bears_on(self, edited: Document, document: Document) -> bool:
        """As a header, as an includer, or through a launch."""
        theirs, own = self.snapshot(edited.uri), self.snapshot(document.uri)
        if own is None:
            return document.is_cuda
        return (
            edited.path in own.texts
            or (theirs is not None and document.path in theirs.texts)
            or any(kernel.name in edited.text for kernel in own.kernels)
        )

    @property
    def is_resting(self) -> bool:
        return time.monotonic() - self._last_edit[1] >= _REST

    def catch_up(self) -> None:
        """Any edit may define what another file lacked, or include it. Only an analysis can tell."""

        async def one_by_one() -> None:
            # The edited one comes last, so that the caches are as the next keystroke needs them.
            for uri in [*self._behind, self._last_edit[0]]:
                if document := self._peer.documents.get(uri):
                    await asyncio.wait([self._start_again(document, pause=0)])

        if self._behind and not self._peer.tasks.is_running("catch up"):
            self._peer.tasks.spawn(one_by_one(), key="catch up")

    async def has_new_flags(self, project: Project) -> tuple[bool, float]:
        """Whether the build now gives a document other flags than its findings had, and what asking cost."""
        idle = (result.snapshot for uri, result in self._results.items() if not self._is_running(uri))
        if not (snapshots := [snapshot for snapshot in idle if snapshot.document.project is project]):
            return False, 0.0
        ask = partial(self._analyses.has_new_flags, self._inputs(snapshots[0].document), snapshots)
        return await self._thread.run_when_calm(lambda cancelled: timed(partial(ask, cancelled)))

    def forget(self, uri: str) -> None:
        self._peer.tasks.cancel(("analysis", uri))
        if settled := self._settled.pop(uri, None):
            settled.set()
        self._results.pop(uri, None)
        self._solved.pop(uri, None)
        self._behind.pop(uri, None)

    def _is_running(self, uri: str) -> bool:
        return self._peer.tasks.is_running(("analysis", uri))

    def _is_pending(self, document: Document) -> bool:
        return document.uri in self._settled and not self._settled[document.uri].is_set()

    def _start_again(self, document: Document, pause: float = _PAUSE) -> asyncio.Task[None]:
        again = partial(self._analyse_again, pause=pause)
        return self._start(document, self._analyse_edit if self._is_pending(document) else again)

    def _start(
        self, document: Document, analyse: Callable[[Document], Awaitable[None]]
    ) -> asyncio.Task[None]:
        async def guarded() -> None:
            await self._wait_for_settings()
            try:
                await analyse(document)
            except PlainCpp:
                self._do_without(document, [])
            except Refusal as refusal:
                self._fail(document, f"Warplens can't analyse this file: {refusal}", refusal.span)
            except Exception as error:
                log.exception("The analysis of %s crashed", document.path)
                self._fail(document, f"Warplens crashed on this file, which is its own bug: {error!r}", None)

        self._behind.pop(document.uri, None)
        return self._peer.tasks.spawn(guarded(), key=("analysis", document.uri))

    async def _wait_for_settings(self) -> None:
        """For the editor's first answer, so that the first findings already follow its settings."""
        if not self.configured.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self.configured.wait(), _SETTINGS_WAIT)
            self.configured.set()

    async def _analyse_edit(self, document: Document) -> None:
        quick = await self._thread.run(self._job(document, sweep=False))
        last = self._results.get(document.uri) or SweepEffect(quick)
        if last.is_in_doubt(quick):
            self._accept(SweepEffect.between(quick, await self._thread.run(self._job(document, sweep=True))))
            await asyncio.sleep(_PAUSE)
        else:
            self._accept(last.carried_to(quick))
            await asyncio.sleep(_PAUSE)
            swept = await self._sweep(quick)
            self._accept(swept, announce=not swept.snapshot.rests_on_the_same(quick))
        await self._solve(document)
        if quick.program.readings[1].target_tests:
            # The programs of other GPUs are left in cycles: large, but too few objects to stir the collector.
            await self._thread.run_when_calm(lambda _: gc.collect())

    async def _analyse_again(self, document: Document, pause: float) -> None:
        await asyncio.sleep(pause)
        self._accept(await self._sweep(await self._thread.run_when_calm(self._job(document, sweep=False))))
        await self._solve(document)

    async def _solve(self, document: Document) -> None:
        """Comes last, so that nothing waits for the solver."""
        solved = await self._thread.run_when_idle(self._job(document, sweep=True, solves=True))
        self._show(SweepEffect.between(self._results[document.uri].snapshot, solved), announce=False)

    async def _sweep(self, quick: Snapshot) -> SweepEffect:
        swept = await self._thread.run_when_calm(self._job(quick.document, sweep=True))
        return SweepEffect.between(quick, swept)

    def _job(self, document: Document, *, sweep: bool, solves: bool = False) -> Job[Snapshot]:
        return partial(self._analyses.snapshot, self._inputs(document), sweep=sweep, solves=solves)

    def _inputs(self, document: Document, *, saved: bool = False) -> Inputs:
        documents = (*self._peer.documents.values(), document)
        overlays = {each.path: each.text for each in ([document] if saved else documents) if each.is_source}
        projects = frozenset(each.project for each in documents)
        return Inputs(document, document.project.settings, overlays, projects, self._disk_changes)

    def _accept(self, result: SweepEffect, *, announce: bool = True) -> None:
        uri = result.snapshot.document.uri
        self._results[uri] = result
        solved = self._solved.get(uri) or SweepEffect(result.snapshot)
        self._show(solved.carried_to(result.snapshot), announce=announce)

    def _show(self, result: SweepEffect, *, announce: bool) -> None:
        snapshot, document = result.snapshot, result.snapshot.document
        last = self.snapshot(document.uri)
        self._solved[document.uri] = result
        for failure in set(snapshot.report.failures).difference(last.report.failures if last else ()):
            log.error("%s: %s", document.path, failure)
        self._diagnostics.set_static(document, snapshot.report.findings)
        self._settled[document.uri].set()
        if last is None or (
            last.document.version == document.version
            and (announce or last.report.kernels != snapshot.report.kernels)
        ):
            self._window.refresh()
        if announce:
            self._peer.events.analysed.emit(snapshot)

    def _fail(self, document: Document, message: str, span: Span | None) -> None:
        if span is None or span.path != document.path:
            span = Span(document.path, 0, min(len(document.lines.line_text(0)), 80))
        self._do_without(document, [Finding("not-analysed", "robustness", "information", span, message)])

    def _do_without(self, document: Document, findings: list[Finding]) -> None:
        self._solved.pop(document.uri, None)
        if self._results.pop(document.uri, None):
            self._window.refresh()
        self._diagnostics.set_static(document, findings, alone=True)
        self._settled[document.uri].set()
        self._peer.events.not_analysed.emit(document)
