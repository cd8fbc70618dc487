"""The scans of files, kept while the files stay as they are."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from lsprotocol.types import CompletionItemKind, SymbolKind

from warplens.lsp.documents import Document
from warplens.lsp.language.cursor import Word, member_base
from warplens.lsp.language.help import Help, api_help, builtins
from warplens.lsp.language.resolution import definitions
from warplens.lsp.language.symbols import Scan, Symbol
from warplens.lsp.server import Server
from warplens.project.toolkit_api import toolkit_api
from warplens_rules.model.api import Api, shipped_api
from warplens_rules.syntax.limits import Refusal

_COMPLETION_KINDS = {
    kind: CompletionItemKind[kind.name] for kind in SymbolKind if kind.name in CompletionItemKind.__members__
}
# By the setting `toolkit`; None while it is being read.
_toolkit_apis: dict[str | None, Api | None] = {}


@lru_cache(maxsize=4)
def scan_of(document: Document) -> Scan | None:
    """None for a view, for plain C++, and for a file that was refused."""
    with suppress(Refusal):
        return Scan(document.path, document.text) if document.is_cuda else None
    return None


@lru_cache(maxsize=512)
def _header_symbols(path: str, text: str) -> list[Symbol]:
    return list(Scan(path, text).all_symbols())


def visible_symbols(server: Server, document: Document, mentioning: str = "") -> Iterator[Symbol]:
    """Those of the text as it is now, then those of the files that its last analysis read."""
    if scan := scan_of(document):
        yield from scan.all_symbols()
    if snapshot := server.snapshot(document.uri):
        for path in snapshot.program.files:
            if path != document.path and mentioning in snapshot.program.text(path):
                yield from _header_symbols(path, snapshot.program.text(path))


def symbol_help(symbol: Symbol) -> Help:
    return Help(symbol.name, _COMPLETION_KINDS[symbol.kind], symbol.head)


def api_of(document: Document) -> Api:
    """The shipped table stands in until `read_toolkit_api` has ended."""
    return _toolkit_apis.get(document.project.settings.toolkit) or shipped_api()


async def read_toolkit_api(document: Document) -> None:
    """Parsing a toolkit's headers for the first time takes too long for a keystroke to wait."""
    setting = document.project.settings.toolkit
    if setting not in _toolkit_apis:
        _toolkit_apis[setting] = None
        _toolkit_apis[setting] = await asyncio.to_thread(toolkit_api, setting)


async def helps_for(server: Server, document: Document, word: Word, *, chosen: bool) -> list[Help]:
    """One for each overload, or only for the `chosen` one. The project's own declarations hide CUDA's."""
    name, scan = word.text, scan_of(document)
    own = [symbol for symbol in visible_symbols(server, document, name) if symbol.name == name]
    own = [symbol for symbol in own if not symbol.is_prototype] or own
    is_member = scan and member_base(scan.code, word.start) is not None
    # Only a name that the text leaves in doubt waits for the analysis thread.
    if scan and own and (len(own) > 1 or is_member):
        with suppress(Refusal):
            meant = await server.query(document, lambda it: definitions(it, scan, word, chosen=chosen))
            own = [each for each in own if any(span.start == each.at for span in meant)] or own * bool(meant)
    if own:
        return list(dict.fromkeys(map(symbol_help, own)))
    known = builtins().get(name) or api_help(api_of(document)).get(name)
    return [known] if known and not is_member else []
