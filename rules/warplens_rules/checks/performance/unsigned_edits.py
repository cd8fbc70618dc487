"""Rewrites a declaration so that one of its variables is unsigned."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from warplens_rules.checks.fixing.edits import Edits, replace, wrap
from warplens_rules.model import ir

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_SIGNED_WORD = re.compile(r"\b(signed|int|long|int32_t|int64_t|ptrdiff_t|ssize_t)\b")
_UNSIGNED_WORDS = {
    "signed": "unsigned",
    "long": "unsigned long",
    "int32_t": "uint32_t",
    "int64_t": "uint64_t",
    "ptrdiff_t": "size_t",
    "ssize_t": "size_t",
}


def specifiers(statement: ir.Declare) -> str:
    """The words that all of a statement's variables share, or nothing if they do not spell a signed type."""
    first = statement.declarations[0]
    words = first.at.chunk.text[statement.at.start : first.name_at.start].rstrip("*& \t\r\n")
    return words if re.fullmatch(r"[\w:\s]+", words) and _SIGNED_WORD.search(words) else ""


def _respelling(words: str) -> tuple[int, int, str]:
    found = list(_SIGNED_WORD.finditer(words))
    word = next((each for each in found if each[0] == "signed"), found[0])
    alone = "unsigned" if len(found) == 1 else "unsigned int"
    return word.start(), word.end(), _UNSIGNED_WORDS.get(word[0], alone)


def whole_statement(analysis: Analysis, statement: ir.Declare) -> list[Edits]:
    start, end, text = _respelling(specifiers(statement))
    chunk, offset, _ = statement.at
    return [replace(analysis, ir.Place(chunk, offset + start, offset + end), text)]


def one_variable(analysis: Analysis, statement: ir.Declare, variable: ir.Variable) -> list[Edits]:
    """Splits `int a, b, c;` into a statement for the variable and one for the others on either side."""
    signed = specifiers(statement)
    start, end, text = _respelling(signed)
    position = statement.declarations.index(variable)
    following = statement.declarations[position + 1 : position + 2]
    # The words are copied, so they must be the ones that the user wrote.
    if analysis.span(
        ir.Place(statement.at.chunk, statement.at.start, statement.at.start + len(signed))
    ).from_macro:
        return [None]
    if position == 0:
        parts = whole_statement(analysis, statement)
    else:
        parts = _split_before(analysis, variable, signed[:start] + text + signed[end:])
    return parts + [edits for each in following for edits in _split_before(analysis, each, signed)]


def _split_before(analysis: Analysis, declaration: ir.Declaration, words: str) -> list[Edits]:
    chunk, name, _ = declaration.name_at
    start = chunk.text.rindex(",", 0, name)
    comma, words = ir.Place(chunk, start, start + 1), " ".join(words.split())
    head = name - len(chunk.text[comma.end : name].lstrip())
    if head == comma.end:
        return [replace(analysis, comma, f"; {words} ")]
    return [
        replace(analysis, comma, ";"),
        wrap(analysis, ir.Place(chunk, head, declaration.name_at.end), f"{words} ", ""),
    ]
