"""Finds a launch inside the `#define` that supplies it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from warplens_rules.model import ir
from warplens_rules.syntax.span import Span

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_TOKEN = re.compile(r"""/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|<<<|>>>|##|::|\w+|[^\s\\]""", re.S)
_REST_OF_MACRO = re.compile(r"(?:\\[ \t]*\r?\n|\\\r|[^\r\n])*")
_CLOSERS = {")": "(", ">": "<", "]": "["}


def launch_in_macro(analysis: Analysis, launch: ir.KernelCall) -> Span | None:
    """From the kernel's name to the end of the arguments; None unless one macro's body holds all of that.

    The text is read around the `<<<`, since pasted names and other macros' arguments lead elsewhere.
    """
    chunk = launch.at.chunk
    offset = chunk.text.find("<<<", launch.callee.at.end)
    opening = analysis.span(ir.Place(chunk, offset, offset + 3)).definition
    if opening is None:
        return None
    text = analysis.text(opening.path)
    head = re.compile(r"define\s+\w+(?:\([^)]*\))?").match(text, text.rfind("define", 0, opening.start))
    rest = _REST_OF_MACRO.match(text, opening.start)
    if not head or not rest:
        return None
    before = [each for each in _TOKEN.finditer(text, head.end(), opening.start) if each[0][:2] != "/*"]
    start = _callee_start([each[0] for each in before])
    end = _arguments_end(list(_TOKEN.finditer(text, opening.start, rest.end())))
    return None if start is None or end is None else Span(opening.path, before[start].start(), end)


def _callee_start(tokens: list[str]) -> int | None:
    """The index of the first token of `a::b##c<T>`, `NAME(x)`, `(kernel)` or `table[i]` at the list's end."""
    start, index = None, len(tokens) - 1
    while index >= 0:
        if tokens[index] in _CLOSERS:
            start = _opener(tokens, index)
            if start is None or (tokens[start] == "(" and not _is_name(tokens[start - 1] if start else "")):
                break
            index = start
        elif _is_name(tokens[index]):
            start = index
            if not index or tokens[index - 1] not in ("::", "##", "."):
                break
            start = index = index - 1
            # A leading `::` may follow the condition of an `if`.
            if tokens[index] == "::" and tokens[index - 1] == ")":
                break
        else:
            break
        index -= 1
    return start


def _is_name(token: str) -> bool:
    return re.fullmatch(r"(?!else$|do$|return$)\w+", token) is not None


def _opener(tokens: list[str], closer: int) -> int | None:
    """Inside parentheses, `<` and `>` compare."""
    pending: list[str] = []
    for index in range(closer, -1, -1):
        token = tokens[index]
        if token in _CLOSERS and not (token == ">" and "(" in pending):
            pending.append(_CLOSERS[token])
        elif token == pending[-1]:
            pending.pop()
        if not pending:
            return index
    return None


def _arguments_end(tokens: list[re.Match[str]]) -> int | None:
    depth, configured = 0, False
    for token in tokens:
        depth += (token[0] == "(") - (token[0] == ")")
        if configured and depth == 0 and token[0] != ">":
            return token.end() if token[0] == ")" else None
        configured = configured or (depth == 0 and token[0] == ">>>")
    return None
