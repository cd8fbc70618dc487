"""A slice for people to read: with its comments, its layout and its macros, where those can be kept."""

from __future__ import annotations

import re
from itertools import groupby

from warplens_rules.model import ir
from warplens_rules.model.chunk import SourceChunk
from warplens_rules.model.program import Program
from warplens_rules.slicing.closure import trimmed
from warplens_rules.slicing.slice import Slice, scope_brackets
from warplens_rules.syntax.preprocessing.macros import Macro
from warplens_rules.syntax.text import LITERAL, words

_COMMENT_OR_LITERAL = re.compile(rf"//[^\n]*|/\*(?s:.*?)\*/|{LITERAL}")
# A run comment may go on over plain `//` lines.
_DIRECTIVES_ABOVE = re.compile(r"^[ \t]*// warplens: .*\n(?:[ \t]*//.*\n)*[ \t]*\Z", re.MULTILINE)


def as_written(program: Program, piece: Slice, *, host_code: bool = False) -> str:
    """Like `piece.source`, it includes nothing."""
    macros: dict[str, Macro] = {}
    blocks = []
    for scopes, group in groupby(piece.chunks, key=lambda chunk: chunk.scopes):
        opening, closing = scope_brackets(scopes)
        texts = (_text(program, chunk, host_code, macros) for chunk in group)
        blocks.append((opening + "\n\n".join(texts) + "\n" + closing).rstrip())
    definitions = "".join(_definition(macro) for macro in reversed(macros.values()))
    return "\n\n".join(filter(None, [definitions.rstrip(), piece.preamble.rstrip(), *blocks])) + "\n"


def _text(program: Program, chunk: SourceChunk, host_code: bool, macros: dict[str, Macro]) -> str:
    """As written where the unit's last macros expand it to the same tokens; else expanded."""
    expanded = trimmed(chunk, host_code).text
    span = program.span(ir.Place(chunk, 0, len(chunk.text)))
    source = program.text(span.path)
    written = source[span.start : span.end].replace("\r\n", "\n")
    code = _COMMENT_OR_LITERAL.sub(lambda match: " " if match[0][0] == "/" else match[0], written)
    if "".join(program.expand(code).split()) == "".join(expanded.split()):
        _collect_macros(program, code, macros)
    else:
        written = expanded
    # `warplens run` then works on the new file too.
    above = _DIRECTIVES_ABOVE.search(source, max(span.start - 2000, 0), span.start)
    lines = ((above[0] if above else "") + written).split("\n")
    # A line of nothing but spaces is what a removed statement or method leaves.
    lines = [line.rstrip() for line in lines if not line.isspace()]
    if pack := chunk.pack_at(0):
        lines = [f"#pragma pack(push, {pack})", *lines, "#pragma pack(pop)"]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))


def _collect_macros(program: Program, code: str, macros: dict[str, Macro]) -> None:
    given = {define.partition("=")[0].partition("(")[0] for define in program.build.defines}
    for name in sorted(words(code)):
        macro = program.macros.get(name)
        if macro and name not in macros and (macro.span or name in given):
            macros[name] = macro
            # A pasted name may be that of any macro.
            pasted = [other for other in program.macros if "##" in macro.body and _may_paste(macro, other)]
            _collect_macros(program, " ".join([macro.body, *pasted]), macros)


def _may_paste(macro: Macro, name: str) -> bool:
    stems = words(macro.body) - set(macro.parameters or ())
    return not stems or any(name.startswith(stem) or name.endswith(stem) for stem in stems)


def _definition(macro: Macro) -> str:
    parameters = "" if macro.parameters is None else f"({', '.join(macro.parameters)})"
    body = " ".join(part.strip() for part in macro.body.split("\n"))
    return f"#define {macro.name}{parameters} {body}".rstrip() + "\n"
