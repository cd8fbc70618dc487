"""Running kernels and programs from the editor, and keeping what came of it."""

from __future__ import annotations

import asyncio
import threading
from collections import defaultdict
from collections.abc import Awaitable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from warplens.lsp.compiling.compilations import compilations_of
from warplens.lsp.documents import Document, Snapshot
from warplens.lsp.extensions import CommandError, Target
from warplens.lsp.running.orders import (
    KERNEL_COMMANDS,
    PROGRAM,
    PROGRAM_COMMANDS,
    Order,
    Prepared,
    commented_kernels,
    main_function,
    prepare,
)
from warplens.lsp.running.views import Record, findings, write_report
from warplens.lsp.server import Server
from warplens.project.files import stamp
from warplens.run import wording
from warplens.settings.settings import Settings

if TYPE_CHECKING:
    from warplens.run.runner import Runner

# Of each piece of a program's output.
_MOST_LOGGED, _LONGEST_PROGRESS = 4096, 80


def register(server: Server) -> None:
    runs = runs_of(server)
    for name, (_, order) in KERNEL_COMMANDS.items():
        server.add_command(name, partial(runs.run_kernel, order))
    for name, (_, order) in PROGRAM_COMMANDS.items():
        server.add_command(name, partial(runs.run_program, order))
    server.add_command("warplens.showRunReport", runs.show_report)
    server.add_command("warplens.cancelRun", runs.cancel)
    server.events.changed.listen(runs.note_edit)
    server.events.analysed.listen(runs.review)
    compilations_of(server).picked.listen(runs.review)
    server.events.not_analysed.listen(lambda document: runs.outdate(document, "the file can't be analysed"))
    server.events.glanced.listen(runs.look_at_data)
    server.events.saved.listen(runs.rerun)
    server.events.closed.listen(runs.forget)
    server.events.shutdown.listen(runs.stop)


class Runs:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._runners: dict[Settings, Runner] = {}
        # All by document, then by kernel.
        self.records: defaultdict[str, dict[str, Record]] = defaultdict(dict)
        self._asked: defaultdict[str, dict[str, Order]] = defaultdict(dict)
        self.running: defaultdict[str, dict[str, threading.Event]] = defaultdict(dict)

    async def run_kernel(self, order: Order, target: Target) -> None:
        snapshot = await self._snapshot(target)
        name = target.kernel(snapshot).function.qualified_name
        await self._start(snapshot.document, replace(order, kernel=name, line=target.line), asked=True)

    async def run_program(self, order: Order, target: Target) -> None:
        snapshot = await self._snapshot(target)
        if await self._server.query(snapshot.document, main_function) is None:
            raise CommandError("This file has no `main`.")
        await self._start(snapshot.document, order, asked=True)

    async def show_report(self, target: Target) -> None:
        snapshot = await self._snapshot(target)
        records = self.records[target.document.uri]
        kernel = snapshot.kernel_at(target.offset) if target.line is not None else None
        name = target.options.get("kernel") or (kernel and kernel.function.qualified_name)
        record = records.get(str(name)) if name else next(reversed(records.values()), None)
        if record is None:
            raise CommandError("There is no report yet: run the kernel first.")
        await self._show(record)

    async def cancel(self, target: Target) -> None:
        if not any(self.running.values()):
            raise CommandError("Nothing is running.")
        for uri in self.running:
            self._cancel(uri)
        self._server.window.tell("The run was cancelled.")

    async def rerun(self, document: Document) -> None:
        """Only for kernels that the user has run, unless their own settings say "always"."""
        choice = document.project.settings.run_on_save
        orders = dict(self._asked[document.uri]) if choice != "never" else {}
        if choice == "always" and document.is_cuda:
            commented = await self._server.query(document, commented_kernels)
            orders = {name: Order(name) for name in commented} | orders
        for order in orders.values():
            self._start(document, order, asked=False)

    def forget(self, document: Document) -> None:
        self._cancel(document.uri)
        self._server.tasks.cancel(("review", document.uri))
        self.outdate(document, "its file was closed or renamed")
        for store in (self.records, self._asked):
            store.pop(document.uri, None)

    def stop(self, _: None) -> None:
        for uri in self.running:
            for cancelled in self.running[uri].values():
                cancelled.set()
        for runner in self._runners.values():
            runner.stop()

    def note_edit(self, document: Document) -> None:
        self._server.tasks.cancel(("review", document.uri))
        for record in self.records[document.uri].values():
            if edited := _edited(record, document):
                self._mark(record, edited)

    def look_at_data(self, _: None) -> None:
        for record in (record for records in self.records.values() for record in records.values()):
            self._mark(record, record.stale or _changed_data(record))

    def outdate(self, document: Document, reason: str) -> None:
        for record in self.records[document.uri].values():
            self._mark(record, reason)

    def review(self, snapshot: Snapshot) -> None:
        if self.records[snapshot.document.uri] and self._server.is_current(snapshot.document):
            self._server.tasks.spawn(self._review(snapshot), key=("review", snapshot.document.uri))

    async def _review(self, snapshot: Snapshot) -> None:
        document = snapshot.document
        present = {PROGRAM, *(kernel.function.qualified_name for kernel in snapshot.kernels)}
        for record in list(self.records[document.uri].values()):
            stale = _edited(record, document) or _changed_data(record)
            if not stale:
                now = await self._prepare(document, record.order, speculative=True)
                stale = _changed_plan(record, now)
            if (is_orphaned := record.order.kernel not in present) != record.is_orphaned:
                record.is_orphaned = is_orphaned
                self._publish(record)
            self._mark(record, stale)

    def _mark(self, record: Record, stale: str | None) -> None:
        if stale != record.stale:
            record.stale = stale
            self._publish(record)

    async def _prepare(
        self, document: Document, order: Order, *, speculative: bool = False
    ) -> Prepared | None:
        session = compilations_of(self._server).sessions.get(document.uri)
        ask = partial(prepare, document, order, dict(session.chosen) if session else {})
        return await self._server.query(document, ask, speculative=speculative)

    async def _snapshot(self, target: Target) -> Snapshot:
        if (snapshot := await self._server.fresh_snapshot(target.document.uri)) is None:
            raise CommandError("This file could not be analysed, so nothing in it can be run.")
        return snapshot

    def _start(self, document: Document, order: Order, *, asked: bool) -> Awaitable[None]:
        return self._server.tasks.spawn(
            self._perform(document, order, asked), key=("run", document.uri, order.kernel)
        )

    def _cancel(self, uri: str) -> None:
        for name in self.running[uri]:
            self._server.tasks.cancel(("run", uri, name))

    async def _perform(self, document: Document, order: Order, asked: bool) -> None:
        from warplens.run.runner import Watch

        server, running = self._server, self.running[document.uri]
        cancelled = running[order.kernel] = threading.Event()
        try:
            server.window.refresh()
            async with server.window.progress(f"Running {order.kernel}", cancellable=True) as report:
                if order.kernel != PROGRAM and (snapshot := await server.fresh_snapshot(document.uri)):
                    on = "gpu" if order.compare else order.on or document.project.settings.run_on
                    ask = partial(
                        self._runner(document).gpu_arch, snapshot.program, on, Watch(cancelled.is_set)
                    )
                    order = replace(order, gpu_arch=await asyncio.to_thread(ask))
                prepared = await self._prepare(document, order)
                if prepared is None:
                    return
                order = prepared.order
                if asked and order.kernel != PROGRAM:
                    self._asked[document.uri][order.kernel] = order.again()
                loop = asyncio.get_running_loop()

                def progress(text: str) -> None:
                    loop.call_soon_threadsafe(lambda: cancelled.is_set() or report(text))

                def output(text: str) -> None:
                    loop.call_soon_threadsafe(server.window.log, text[-_MOST_LOGGED:].removesuffix("\n"))
                    if last := text.strip().rpartition("\n")[2]:
                        progress(last[:_LONGEST_PROGRESS])

                result = await asyncio.to_thread(
                    prepared.work, self._runner(document), Watch(cancelled.is_set, progress, output)
                )
        finally:
            cancelled.set()
            if running.get(order.kernel) is cancelled:
                del running[order.kernel]
            server.window.refresh()
        await self._finish(
            Record(document, order, prepared.sources, prepared.build, prepared.launch, result, prepared.data),
            asked,
        )

    async def _finish(self, record: Record, asked: bool) -> None:
        from warplens.run import npy

        document, result, window = record.document, record.result, self._server.window
        order, records = record.order, self.records[document.uri]
        last = records.pop(order.kernel, None)
        record.report_is_open = bool(last and last.report_is_open)
        record.stale = _edited(record, self._server.documents[document.uri])
        record.result = replace(
            result, buffers=tuple(replace(summary, data=None) for summary in result.buffers)
        )
        records[order.kernel] = record
        self._publish(record)
        # Anything may have changed while it ran.
        if snapshot := self._server.snapshot(document.uri):
            self.review(snapshot)
        if not asked:
            return
        said = [f"{wording.headline(result)}.", *wording.gist(result)]
        for note in result.notes:
            window.tell(note, once=True)
        if order.save and result.buffers:
            folder = Path(document.path).parent / f"{Path(document.path).stem}-buffers"
            try:
                saved = await asyncio.to_thread(list, npy.save(result, folder))
                said.append(f"Saved {len(saved)} buffers in {folder}.")
            except OSError as error:
                said.append(f"The buffers can't be saved in {folder}: {error.strerror}.")
        window.tell(" ".join(said), warning=result.status != "ok")
        if order.kernel == PROGRAM:
            await self._show(record)

    def _publish(self, record: Record) -> None:
        found = () if record.is_orphaned else findings(record)
        self._server.diagnostics.set(record.document, f"run {record.order.kernel}", found)
        self._server.window.refresh()
        if record.report_is_open:
            write_report(self._server.window, record)

    async def _show(self, record: Record) -> None:
        record.report_is_open = True
        await self._server.window.show(write_report(self._server.window, record))

    def _runner(self, document: Document) -> Runner:
        from warplens.run.runner import Runner

        settings = document.project.settings
        in_use = {other.project.settings for other in self._server.documents.values()} | {settings}
        for outdated in self._runners.keys() - in_use:
            self._server.tasks.spawn(asyncio.to_thread(self._runners.pop(outdated).stop))
        if settings not in self._runners:
            self._runners[settings] = Runner(settings)
        return self._runners[settings]


def _edited(record: Record, now: Document) -> str | None:
    is_same = now.text == record.document.text
    return None if is_same else f"edited since version {record.document.version}, which ran"


def _changed_plan(record: Record, plan: Prepared | None) -> str | None:
    if plan is None:
        return "its launch has changed since"
    if plan.build != record.build:
        return "its flags have changed since"
    now, then = plan.sources.texts, record.sources.texts
    if changed := next((path for path in (*then, *now) if now.get(path) != then.get(path)), None):
        return f"{Path(changed).name} has changed since"
    return None if plan.launch == record.launch else "its launch has changed since"


def _changed_data(record: Record) -> str | None:
    changed = (path for path, then in record.data.items() if stamp(path) != then)
    return next((f"{Path(path).name} has changed since" for path in changed), None)


@cache
def runs_of(server: Server) -> Runs:
    return Runs(server)
