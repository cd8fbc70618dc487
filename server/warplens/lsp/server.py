"""The server object that every feature is handed."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams, JsonRpcMethodNotFound
from pygls.lsp.server import LanguageServer

from warplens.lsp.configuration import Configuration
from warplens.lsp.diagnostics import Diagnostics
from warplens.lsp.disk import Disk
from warplens.lsp.documents import Document, Snapshot, text_range
from warplens.lsp.extensions import CommandError, Events, Providers, Target
from warplens.lsp.protocol import Protocol, tolerant_converter
from warplens.lsp.scheduler import Scheduler
from warplens.lsp.tasks import Tasks, log
from warplens.lsp.window import Window
from warplens.project.files import Stamp, read_text, stamp
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.lines import LineIndex
from warplens_rules.syntax.span import Span

T = TypeVar("T")


@lru_cache(maxsize=4)
def _lines_on_disk(path: str, _: Stamp) -> tuple[LineIndex, int] | None:
    """With the length of the byte order mark, which editors hide. References come by the thousand."""
    try:
        text = read_text(path)
    except Refusal:
        return None
    return None if text is None else (LineIndex(text.removeprefix("\ufeff")), int(text.startswith("\ufeff")))


class Server(LanguageServer):
    """Every method is for the event loop's thread."""

    def __init__(self, version: str) -> None:
        # pygls splits lines at form feeds, which corrupts incremental edits.
        super().__init__(
            "warplens",
            version,
            text_document_sync_kind=types.TextDocumentSyncKind.Full,
            protocol_cls=Protocol,
            converter_factory=tolerant_converter,
        )
        self.documents: dict[str, Document] = {}
        self.tasks = Tasks()
        self.events = Events(self.tasks)
        self.providers = Providers()
        self.diagnostics = Diagnostics(self)
        self.window = Window(self)
        self.configuration = Configuration(self)
        self.scheduler = Scheduler(self)
        self.disk = Disk(self)
        self.was_shut_down = False
        self._released = False

    def supports(self, capability: str) -> Any:
        """The client's capability at a dotted path in lsprotocol's spelling, or None."""
        found: Any = self.client_capabilities
        for name in capability.split("."):
            found = getattr(found, name, None)
        return found

    def is_current(self, document: Document) -> bool:
        return self.documents.get(document.uri) is document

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

    def location(self, span: Span, origin: Document) -> types.Location | None:
        """Where a span of `origin`, or of any other file, is for the client."""
        for document in (origin, *self.documents.values()):
            if document.path == span.path:
                return types.Location(uri=document.uri, range=document.range(span.start, span.end))
        if (found := _lines_on_disk(span.path, stamp(span.path))) is None:
            return None
        lines, mark = found
        place = text_range(lines, max(span.start - mark, 0), max(span.end - mark, 0), origin.encoding)
        return types.Location(uri=Path(span.path).as_uri(), range=place)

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
