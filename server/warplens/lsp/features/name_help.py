"""Hover help for the name under the cursor."""

from __future__ import annotations

import re

from warplens.lsp.documents import Document
from warplens.lsp.language.cursor import member_base, word_at
from warplens.lsp.language.help import Help, builtins
from warplens.lsp.language.index import helps_for, scan_of
from warplens.lsp.markup import Code, Section
from warplens.lsp.server import Server

_MOST_OVERLOADS = 4
_LONGEST_DECLARATION = 400
_ARGUMENTS = re.compile(r"\s*\(|<")


def register(server: Server) -> None:
    async def hover(document: Document, offset: int) -> list[Section]:
        if (scan := scan_of(document)) is None or (word := word_at(scan.code, offset)).end == offset:
            return []
        base = member_base(scan.code, word.start)
        if built_in := builtins().get(word.text if base is None else base):
            return [_section(built_in)]
        # Any other name is likely a local variable, which must not be taken for a global of that name.
        is_global = word.text.isupper() or _ARGUMENTS.match(scan.code, word.end)
        if not is_global or any(each.at == word.start for each in scan.all_symbols()):
            return []
        helps = (await helps_for(server, document, word, chosen=True))[:_MOST_OVERLOADS]
        return [
            _section(each) for each in helps if each.summary or not document.project.settings.beside_clangd
        ]

    server.providers.text_hover.append(hover)


def _section(about: Help) -> Section:
    if not about.summary:
        return Section(f"`{about.declaration[:_LONGEST_DECLARATION]}`", rank=40)
    code = [Code(about.declaration, "cpp")] if "(" in about.declaration else []
    return Section(f"`{about.name}`: {about.summary}", [*code, *filter(None, [about.details])], rank=40)
