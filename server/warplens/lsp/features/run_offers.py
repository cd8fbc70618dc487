"""Lenses and actions that start a run, and hovers and hints with its result."""

from __future__ import annotations

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from warplens.lsp.documents import Kernel, Snapshot
from warplens.lsp.extensions import Command, Hint, Lens
from warplens.lsp.features.runs import runs_of
from warplens.lsp.markup import Section
from warplens.lsp.running import debugging
from warplens.lsp.running.orders import (
    KERNEL_COMMANDS,
    PROGRAM,
    PROGRAM_COMMANDS,
    main_function,
)
from warplens.lsp.running.views import hover_section
from warplens.lsp.server import Server
from warplens.run import wording
from warplens_rules.model.program import Program
from warplens_rules.syntax.span import Span


def register(server: Server) -> None:
    debugging.register(server, runs_of(server).records)
    offers = _Offers(server)
    server.providers.hover.append(offers.hover)
    server.providers.hints.append(offers.hints)
    server.providers.lenses.append(offers.lenses)
    server.providers.actions.append(offers.actions)
    server.events.analysed.listen(offers.find_main)


class _Offers:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._runs = runs_of(server)
        self._mains: WeakKeyDictionary[Program, Kernel | None] = WeakKeyDictionary()

    async def find_main(self, snapshot: Snapshot) -> None:
        if snapshot.program not in self._mains and PROGRAM in snapshot.document.text:
            main = await self._server.query(snapshot.document, main_function, speculative=True)
            self._mains[snapshot.program] = main
            if main:
                self._server.window.refresh()

    def hover(self, snapshot: Snapshot, offset: int) -> Iterator[Section]:
        line = snapshot.document.line(offset)
        kernel = snapshot.kernel_at(offset)
        on_comment = "warplens:" in snapshot.document.lines.line_text(line)
        for name, span in self._runnable(snapshot):
            above = on_comment and kernel and kernel.name_span == span and offset < kernel.span.start
            record = self._runs.records[snapshot.document.uri].get(name)
            if record and (above or span.start <= offset <= span.end):
                yield hover_section(record)

    def hints(self, snapshot: Snapshot) -> Iterator[Hint]:
        document = snapshot.document
        for name, span in self._runnable(snapshot):
            if record := self._runs.records[document.uri].get(name):
                line = document.line(span.start)
                end = document.lines.line_start(line) + len(document.lines.line_text(line).rstrip())
                yield Hint(end, record.hint, wording.headline(record.result) + record.staleness)

    def lenses(self, snapshot: Snapshot) -> Iterator[Lens]:
        uri = snapshot.document.uri
        for name, span in self._runnable(snapshot):
            options = {"kernel": name}
            if name in self._runs.running[uri]:
                yield Lens(span, Command("Cancel run", "warplens.cancelRun"))
            elif name == PROGRAM:
                yield Lens(span, Command("Run program", "warplens.runProgram"))
            else:
                yield Lens(span, Command("Run", "warplens.run", options))
            if name in self._runs.records[uri]:
                yield Lens(span, Command("Report", "warplens.showRunReport", options))

    def actions(self, snapshot: Snapshot, start: int, _end: int) -> Iterator[Command]:
        uri, main = snapshot.document.uri, self._mains.get(snapshot.program)
        name = None
        if kernel := snapshot.kernel_at(start):
            name = kernel.function.qualified_name
            for command, (title, _) in KERNEL_COMMANDS.items():
                yield Command(title.format(kernel.name), command, {"kernel": name})
        elif main and main.span.start <= start < main.span.end:
            name = PROGRAM
            yield from (Command(title, command) for command, (title, _) in PROGRAM_COMMANDS.items())
        if name in self._runs.records[uri]:
            yield Command("Show the run's report", "warplens.showRunReport", {"kernel": name})
        if self._runs.running[uri]:
            yield Command("Cancel the run", "warplens.cancelRun")

    def _runnable(self, snapshot: Snapshot) -> Iterator[tuple[str, Span]]:
        for kernel in (*snapshot.kernels, self._mains.get(snapshot.program)):
            if kernel:
                yield kernel.function.qualified_name, kernel.name_span
