"""Go to definition, and find references."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress

from lsprotocol import types

from warplens.lsp.documents import Document
from warplens.lsp.language.comments import comment_before
from warplens.lsp.language.cursor import Word, word_at
from warplens.lsp.language.index import scan_of
from warplens.lsp.language.resolution import definitions, references
from warplens.lsp.language.symbols import Scan
from warplens.lsp.server import Server
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.span import Span


def register(server: Server) -> None:
    async def locate(
        document: Document, offset: int, find: Callable[[Analysis, Scan, Word], Iterable[Span]]
    ) -> list[types.Location]:
        if document.project.settings.beside_clangd or not (scan := scan_of(document)):
            return []
        in_comment = comment_before(document, scan, offset) is not None
        word = word_at(document.text if in_comment else scan.code, offset)
        spans: list[Span] = []
        with suppress(Refusal):
            spans = await server.query(document, lambda analysis: list(find(analysis, scan, word)))
        return [location for span in spans if (location := server.location(span, document))]

    async def definition(document: Document, offset: int) -> list[types.Location]:
        def find(analysis: Analysis, scan: Scan, word: Word) -> Iterable[Span]:
            for include in analysis.program.includes:
                if include.span.path == document.path and document.line(include.span.start) == document.line(
                    offset
                ):
                    return [Span(include.path, 0, 0)] if include.path else []
            return definitions(analysis, scan, word) if word.text else []

        return await locate(document, offset, find)

    server.providers.definition.append(definition)

    @server.feature(types.TEXT_DOCUMENT_REFERENCES)
    async def find_references(params: types.ReferenceParams) -> list[types.Location] | None:
        if (document := server.documents.get(params.text_document.uri)) is None:
            return None

        def find(analysis: Analysis, scan: Scan, word: Word) -> Iterable[Span]:
            if not word.text:
                return []
            found = references(analysis, scan, word)
            return [*(found.definitions if params.context.include_declaration else ()), *found.uses]

        return await locate(document, document.offset(params.position), find) or None
