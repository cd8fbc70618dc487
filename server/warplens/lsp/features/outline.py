"""The outline of a file, and the search for a symbol in the project."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lsprotocol import types

from warplens.lsp.documents import Document, text_range
from warplens.lsp.language.index import scan_of
from warplens.lsp.language.symbols import Scan, Symbol
from warplens.lsp.server import Server
from warplens.project.files import Stamp, read_text, stamp
from warplens.project.projects import Project
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.lines import LineIndex

_MOST_MATCHES = 500
_Match = tuple[bool, types.SymbolInformation]


def register(server: Server) -> None:
    search = _Search(server)

    @server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
    def outline(
        params: types.DocumentSymbolParams,
    ) -> list[types.DocumentSymbol] | list[types.SymbolInformation] | None:
        document = server.documents.get(params.text_document.uri)
        if not document or document.project.settings.beside_clangd or not (scan := scan_of(document)):
            return None
        if server.supports("text_document.document_symbol.hierarchical_document_symbol_support"):
            return _tree(document, scan.symbols, depth=0)
        return [entry for _, entry in _entries(scan, document.uri, document.lines, document.encoding)]

    @server.feature(types.WORKSPACE_SYMBOL)
    async def workspace_symbols(params: types.WorkspaceSymbolParams) -> list[types.SymbolInformation]:
        return await search.find(params.query)


def _tree(document: Document, symbols: Iterable[Symbol], depth: int) -> list[types.DocumentSymbol]:
    return [
        types.DocumentSymbol(
            name="::".join((*symbol.scope[depth:], symbol.name)),
            detail=symbol.role or None,
            kind=symbol.kind,
            range=document.range(symbol.start, symbol.end),
            selection_range=document.range(symbol.at, symbol.at + len(symbol.name)),
            children=_tree(document, symbol.members, len(symbol.scope) + 1) or None,
        )
        for symbol in symbols
    ]


def _entries(scan: Scan, uri: str, lines: LineIndex, encoding: str) -> Iterator[_Match]:
    for symbol in scan.all_symbols():
        if not symbol.is_prototype:
            place = types.Location(
                uri=uri, range=text_range(lines, symbol.at, symbol.at + len(symbol.name), encoding)
            )
            container = "::".join(symbol.scope) or symbol.role or None
            yield (
                symbol.is_kernel,
                types.SymbolInformation(
                    name=symbol.name, kind=symbol.kind, location=place, container_name=container
                ),
            )


class _Search:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._on_disk: dict[str, tuple[Stamp, list[_Match]]] = {}
        # An editor asks again at each keystroke, and the first answer reads the whole project.
        self._one_at_a_time = asyncio.Lock()

    async def find(self, query: str) -> list[types.SymbolInformation]:
        server = self._server
        documents = {document.path: document for document in server.documents.values() if document.is_source}
        folders = server.configuration.projects.folders
        projects = {document.project for document in documents.values()} or {
            server.configuration.project_of(str(Path(folder, "warplens.toml"))) for folder in folders
        }
        wanted = [project for project in projects if not project.settings.beside_clangd]
        async with self._one_at_a_time:
            return await asyncio.to_thread(self._matches, query, wanted, documents)

    def _matches(
        self, query: str, projects: list[Project], documents: dict[str, Document]
    ) -> list[types.SymbolInformation]:
        query = query.rpartition("::")[2].strip().lower()
        letters_in_order = re.compile(
            "".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in query)
        )
        paths = [path for path, document in documents.items() if document.project in projects]
        paths += (path for project in projects for path in project.reader.files() if path not in documents)
        found = [
            (name != query, query not in name, not is_kernel, name, entry)
            for path in dict.fromkeys(paths)
            for is_kernel, entry in self._entries(path, documents.get(path))
            if letters_in_order.match(name := entry.name.lower())
        ]
        return [ranked[-1] for ranked in sorted(found, key=lambda ranked: ranked[:-1])[:_MOST_MATCHES]]

    def _entries(self, path: str, document: Document | None) -> Iterable[_Match]:
        if document:
            scan = scan_of(document)
            return _entries(scan, document.uri, document.lines, document.encoding) if scan else ()
        now = stamp(path)
        if path not in self._on_disk or self._on_disk[path][0] != now:
            self._on_disk[path] = now, []
            with suppress(Refusal):
                scan = Scan(path, (read_text(path) or "").removeprefix("\ufeff"))
                encoding = types.PositionEncodingKind(self._server.workspace.position_encoding).value
                self._on_disk[path] = (
                    now,
                    list(_entries(scan, Path(path).as_uri(), scan.source.lines, encoding)),
                )
        return self._on_disk[path][1]
