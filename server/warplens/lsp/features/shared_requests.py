"""Hovers, lenses, inlay hints and definitions, put together from what the features provide."""

from __future__ import annotations

from lsprotocol import types

from warplens.lsp.extensions import Hint, Lens, collect
from warplens.lsp.markup import Section, render
from warplens.lsp.server import Server
from warplens.lsp.shift import Shift


def register(server: Server) -> None:
    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> types.Hover | None:
        if (document := server.documents.get(params.text_document.uri)) is None:
            return None
        offset = document.offset(params.position)
        sections: list[Section] = await collect(server.providers.text_hover, document, offset)
        if snapshot := server.snapshot(document.uri):
            then = Shift(document.text, snapshot.document.text).offset(offset)
            sections += await collect(server.providers.hover, snapshot, then)
        if not sections:
            return None
        formats = server.supports("text_document.hover.content_format") or ()
        kind = next((f for f in formats if isinstance(f, types.MarkupKind)), types.MarkupKind.PlainText)
        text = render(sections, markdown=kind == types.MarkupKind.Markdown)
        return types.Hover(contents=types.MarkupContent(kind=kind, value=text))

    @server.feature(types.TEXT_DOCUMENT_CODE_LENS)
    async def lenses(params: types.CodeLensParams) -> list[types.CodeLens]:
        uri = params.text_document.uri
        snapshot = await server.fresh_snapshot(uri) or server.snapshot(uri)
        if snapshot is None or not snapshot.document.project.settings.code_lenses:
            return []
        provided: list[Lens] = await collect(server.providers.lenses, snapshot)
        # They share one line, whose end is cut off in a narrow window.
        provided.sort(key=lambda lens: (not lens.command.name, len(lens.command.title)))
        document = server.documents.get(uri, snapshot.document)
        shift = Shift(snapshot.document.text, document.text)
        return [
            types.CodeLens(
                range=document.range(span.start, span.end),
                command=lens.command.at(document, span.start),
            )
            for lens in provided
            if (span := shift.span(lens.span))
        ]

    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    async def hints(params: types.InlayHintParams) -> list[types.InlayHint]:
        uri = params.text_document.uri
        snapshot = await server.fresh_snapshot(uri) or server.snapshot(uri)
        if snapshot is None or not snapshot.document.project.settings.inlay_hints:
            return []
        provided: list[Hint] = await collect(server.providers.hints, snapshot)
        provided.sort(key=lambda hint: hint.repeats_a_lens)
        if snapshot.document.project.settings.code_lenses and server.supports("text_document.code_lens"):
            line = snapshot.document.line
            taken = {line(hint.offset) for hint in provided if not hint.repeats_a_lens}
            provided = [hint for hint in provided if not (hint.repeats_a_lens and line(hint.offset) in taken)]
        document = server.documents.get(uri, snapshot.document)
        shift = Shift(snapshot.document.text, document.text)
        first, last = document.offset(params.range.start), document.offset(params.range.end)
        return [
            types.InlayHint(
                position=document.range(offset, offset).start,
                label=hint.label,
                tooltip=hint.tooltip,
                padding_left=True,
            )
            for hint in provided
            if first <= (offset := shift.offset(hint.offset)) <= last
        ]

    @server.feature(types.TEXT_DOCUMENT_DEFINITION)
    async def definition(params: types.DefinitionParams) -> list[types.Location] | None:
        if (document := server.documents.get(params.text_document.uri)) is None:
            return None
        return await collect(server.providers.definition, document, document.offset(params.position)) or None
