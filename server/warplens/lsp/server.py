"""The server object that every feature is handed."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from pygls.exceptions import JsonRpcInvalidParams, JsonRpcMethodNotFound

from warplens.lsp.configuration import Configuration
from warplens.lsp.diagnostics import Diagnostics
from warplens.lsp.disk import Disk
from warplens.lsp.documents import Document, Snapshot
from warplens.lsp.extensions import CommandError, Providers, Target
from warplens.lsp.peer import Peer
from warplens.lsp.scheduler import Scheduler
from warplens.lsp.tasks import log
from warplens.lsp.window import Window
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.syntax.limits import Refusal

T = TypeVar("T")


class Server(Peer):
    """Every method is for the event loop's thread."""

    def __init__(self, version: str) -> None:
        super().__init__(version)
        self.providers = Providers()
        self.diagnostics = Diagnostics(self)
        self.window = Window(self)
        self.scheduler = Scheduler(self, self.window, self.diagnostics)
        self.configuration = Configuration(self, self.window, self.scheduler)
        self.disk = Disk(self, self.configuration, self.scheduler)
        self._released = False

    def snapshot(self, uri: str) -> Snapshot | None:
        """The last finished analysis, at once. It may be of an older version."""
        return self.scheduler.snapshot(uri)

    async def fresh_snapshot(self, uri: str) -> Snapshot | None:
        """The current version's analysis; None when the file was refused or closed, or takes too long."""
        return await self.scheduler.fresh_snapshot(uri)

    async def query(
        self,
        document: Document,
        ask: Callable[[Analysis], T],
        *,
        speculative: bool = False,
        saved: bool = False,
    ) -> T:
        """Calls `ask` on the analysis thread; it must return plain data, not the `Analysis`.

        A `speculative` query cancels the calling task once the user has edited the document again. A `saved`
        one reads all other files from disk.
        """
        return await self.scheduler.query(document, ask, speculative=speculative, saved=saved)

    def add_command(self, name: str, perform: Callable[[Target], Awaitable[object]]) -> None:
        """The request returns at once, and `perform` goes on as a task that reports for itself.

        Its one argument is an object: `uri`, `position` or `line`, and any further options.
        """

        async def guarded(target: Target) -> None:
            try:
                self.disk.glance()
                await perform(target)
            except (CommandError, Refusal) as error:
                self.window.tell(str(error), warning=True)
            except Exception as error:
                log.exception("%s crashed", name)
                self.window.tell(f"{name} failed, which is a bug in Warplens: {error!r}", warning=True)

        def start(*arguments: Any) -> None:
            options = arguments[0] if arguments else None
            place = options.get("position") or options if isinstance(options, dict) else None
            if not isinstance(options, dict) or not isinstance(place, dict):
                raise JsonRpcInvalidParams(f'{name} takes one argument, {{"uri": ..., "position": ...}}')
            if (document := self.documents.get(str(options.get("uri")))) is None:
                raise JsonRpcInvalidParams(f"{name}: {options.get('uri')} is not open")
            line = place.get("line")
            self.tasks.spawn(guarded(Target(document, line if isinstance(line, int) else None, options)))

        self.command(name)(start)

    def release(self) -> None:
        """Ends the workers and removes temporary files."""
        if not self._released:
            self._released = True
            self.tasks.close()
            self.events.shutdown.emit(None)
            self.window.remove_views()

    def report_server_error(self, error: Exception, source: object) -> None:
        is_the_clients = isinstance(error, JsonRpcInvalidParams | JsonRpcMethodNotFound)
        log.error("%s", error, exc_info=not is_the_clients)
