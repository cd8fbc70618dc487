"""Completion in code and in `// warplens:` comments. It reads the text, and waits for no analysis."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from lsprotocol import types
from lsprotocol.types import CompletionItemKind as Kind

from warplens.lsp.documents import Document
from warplens.lsp.language.comments import Suggestion, comment_before, suggestions
from warplens.lsp.language.cursor import member_base, open_calls, qualifier, word_at
from warplens.lsp.language.help import Help, api_help, builtins
from warplens.lsp.language.index import api_of, read_toolkit_api, scan_of, symbol_help, visible_symbols
from warplens.lsp.language.symbols import Scan, Symbol
from warplens.lsp.server import Server
from warplens_rules.syntax.text import IDENTIFIER

# With more, the list is cut and the editor asks again as the user types.
_MOST_ITEMS = 200
_VECTOR = r"(?:dim|u?char|u?short|u?int|u?long|u?longlong|float|double|_*half|_*nv_bfloat16)([1-4])"
_MEMBER_KINDS = (types.SymbolKind.Field, types.SymbolKind.Method)


def register(server: Server) -> None:
    @server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=[".", "["]))
    def complete(params: types.CompletionParams) -> types.CompletionList | None:
        document = server.documents.get(params.text_document.uri)
        if document is None or (scan := scan_of(document)) is None:
            return None
        offset = document.offset(params.position)
        start = word_at(document.text, offset).start
        if (comment := comment_before(document, scan, offset)) is not None:
            if rule := re.search(r"^\s*ignore\s*\[(?:.*[\s,])?([\w-]*)$", comment):
                start = offset - len(rule[1])
            offered = suggestions(comment[: len(comment) - (offset - start)], scan, offset)
            return _completions(document, start, offset, offered)
        after_bracket = params.context is not None and params.context.trigger_character == "["
        if document.project.settings.beside_clangd or after_bracket or not _is_code(scan, start, offset):
            return None
        server.tasks.spawn(read_toolkit_api(document))
        return _completions(document, start, offset, map(Suggestion, _in_code(server, document, scan, start)))


def _is_code(scan: Scan, start: int, offset: int) -> bool:
    """False in comments, literals, numbers and `#include` lines."""
    text, line = scan.source.text, scan.code.rfind("\n", 0, start) + 1
    last = line + len(text[line:offset].rstrip()) - 1
    hidden = last >= line and scan.code[last] != text[last] and not text.endswith("*/", line, last + 1)
    in_literal = scan.code.count('"', line, offset) % 2 == 1
    in_number = text[start:offset][:1].isdigit() or (member_base(scan.code, start) or "")[:1].isdigit()
    return not (hidden or in_literal or in_number or re.match(r"\s*#\s*include", scan.code[line:offset]))


def _in_code(server: Server, document: Document, scan: Scan, start: int) -> Iterator[Help]:
    """The likeliest come first."""
    symbols = list(visible_symbols(server, document))
    around = next((each for each in scan.symbols if each.start <= start < each.end), None)
    above = scan.code[around.start if around else start : start]
    if (base := member_base(scan.code, start)) is not None:
        yield from _members(base, above, symbols)
        return
    if scope := qualifier(scan.code, start):
        yield from (symbol_help(each) for each in symbols if each.scope[-1:] == (scope,))
        return
    api = api_of(document)
    known = {**api_help(api), **builtins()}
    calls = open_calls(scan.code, start)
    if calls and calls[0].part == "shape":
        types_ = ("dim3", "dim3", "size_t", "cudaStream_t")[calls[0].argument : calls[0].argument + 1]
        for type_ in types_:
            yield from (Help(name, Kind.Variable, f"{type_} {name}") for name in _variables(type_, above))
    elif calls and (function := api.functions.get(calls[0].callee.text)):
        for parameter in function.parameters[calls[0].argument : calls[0].argument + 1]:
            yield from (known[name] for name in api.values_for(parameter))
    own = {each.name: symbol_help(each) for each in reversed(symbols) if each.kind not in _MEMBER_KINDS}
    known |= own
    for name in reversed(IDENTIFIER.findall(above)):
        yield known.get(name) or Help(name, Kind.Text, "")
    yield from reversed(own.values())
    yield from builtins().values()
    yield from sorted(
        api_help(api).values(), key=lambda each: (not each.summary or each.deprecated, len(each.name))
    )


def _variables(type_: str, code: str) -> Iterator[str]:
    for declaration in re.finditer(rf"\b{type_}\s+([^;]+)", code):
        declarators = re.sub(r"\((?:[^()]|\([^()]*\))*\)|\{[^{}]*\}", "", declaration[1])
        yield from re.findall(r"(?:^|,)\s*(\w+)\s*(?=[,=)]|$)", declarators)


def _members(base: str, above: str, symbols: list[Symbol]) -> Iterator[Help]:
    """Goes by the type that stands before `base` where it was last declared."""
    written = "\n".join([*(each.head for each in symbols if each.name == base), above])
    if base in builtins():
        written = builtins()[base].declaration
    declared = (
        rf"\b(\w+)(?:<[^;(){{}}]*>)?(?:[\s*&]|\bconst\b|__restrict__)+(?:\w+(?:\([^;]*?\))?\s*,\s*)*?{base}\b"
    )
    for type_ in reversed(re.findall(declared, written) if base else []):
        if vector := re.fullmatch(_VECTOR, type_):
            yield from (Help(axis, Kind.Field, f"{type_}::{axis}") for axis in "xyzw"[: int(vector[1])])
            return
        if members := [member for each in symbols if each.name == type_ for member in each.members]:
            yield from (symbol_help(each) for each in members if each.name.lstrip("~") != type_)
            return


def _completions(
    document: Document, start: int, end: int, offered: Iterable[Suggestion]
) -> types.CompletionList:
    typed = document.text[start:end].lower()
    fitting: dict[str, Suggestion] = {}
    for suggestion in offered:
        if typed in suggestion.help.name.lower():
            fitting.setdefault(suggestion.help.name, suggestion)
    ranked = sorted(fitting.values(), key=lambda each: not each.help.name.lower().startswith(typed))
    replaced = document.range(start, end)
    items = [
        types.CompletionItem(
            label=about.name,
            kind=about.kind,
            detail=about.declaration[:200] or None,
            documentation=about.summary or None,
            tags=[types.CompletionItemTag.Deprecated] if about.deprecated else None,
            sort_text=f"{rank:03}",
            text_edit=types.TextEdit(range=replaced, new_text=text or about.name),
        )
        for rank, (about, text) in enumerate(ranked[:_MOST_ITEMS])
    ]
    return types.CompletionList(is_incomplete=len(ranked) > _MOST_ITEMS, items=items)
