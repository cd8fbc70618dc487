"""The connection to the editor and its open documents: what each part of the server is handed."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from warplens.lsp.documents import Document, text_range
from warplens.lsp.extensions import Events
from warplens.lsp.protocol import Protocol, tolerant_converter
from warplens.lsp.tasks import Tasks
from warplens.project.files import Stamp, read_text, stamp
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.lines import LineIndex
from warplens_rules.syntax.span import Span


@lru_cache(maxsize=4)
def _lines_on_disk(path: str, _: Stamp) -> tuple[LineIndex, int] | None:
    """With the length of the byte order mark, which editors hide. References come by the thousand."""
    try:
        text = read_text(path)
    except Refusal:
        return None
    return None if text is None else (LineIndex(text.removeprefix("\ufeff")), int(text.startswith("\ufeff")))


class Peer(LanguageServer):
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
        self.was_shut_down = False

    def supports(self, capability: str) -> Any:
        """The client's capability at a dotted path in lsprotocol's spelling, or None."""
        found: Any = self.client_capabilities
        for name in capability.split("."):
            found = getattr(found, name, None)
        return found

    def is_current(self, document: Document) -> bool:
        return self.documents.get(document.uri) is document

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
