"""Grows one statement into several lines, and gives it the braces and line breaks that this needs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from warplens_rules.checks.finding import Edit
from warplens_rules.checks.fixing import layout
from warplens_rules.checks.fixing.edits import Edits, can_grow, insertion, neighbours, written
from warplens_rules.model import ir
from warplens_rules.syntax.span import Span

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis
    from warplens_rules.checks.tree import Tree

_DIRECTIVE = re.compile(r"[\r\n][ \t]*#")
_CONTINUED_LINE = re.compile(r"(?:\r\n?|\n)([ \t]+)(?=\S)")
# An `#if` may have left out the head of an `if` before the statement, and its `else` after it.
_BEFORE_ELSE = re.compile(r"\s*#[^\r\n]*\s+else\b")


def spread(
    analysis: Analysis,
    tree: Tree,
    statement: ir.Statement,
    after: Sequence[str],
    *,
    prefix: str = "",
    ending: str = ";",
    own_scope: bool = False,
) -> Edits:
    """Puts `prefix` before the statement, `ending` in place of its semicolon, and the lines `after` below."""
    span, parent = written(analysis, statement), tree.parent[statement]
    if span is None or not can_grow(parent, statement):
        return None
    path, text, newline = span.path, analysis.text(span.path), analysis.lines(span.path).newline
    line_end = layout.line_end_after(text, span.end)
    is_body = not isinstance(parent, ir.Block | ir.Case)
    braced = is_body or own_scope or bool(line_end and _BEFORE_ELSE.match(text, line_end))
    if (ending != ";" and text[span.end - 1] != ";") or (
        (braced or prefix) and layout.has_unpaired_conditional(text[span.start : span.end])
    ):
        return None

    def inside(indent: str) -> str:
        return layout.indented(text, ["\t"], indent)[0]

    own_line, outer = layout.starts_line(text, span.start), layout.indentation(text, span.start)
    gap = span._replace(start=span.start if own_line else _blanks_before(text, span.start), end=span.start)
    head = _head(analysis, statement, span) if is_body else None
    opens_here = analysis.span(parent).start >= layout.line_start(text, span.start)
    edits: list[Edit] = []
    if head and own_line:
        edits.append(insertion(path, head.end, " {"))
        keyword = head if text.endswith("else", 0, head.end) else analysis.span(parent)
        indent, outer, lead = outer, layout.indentation(text, keyword.start), ""
    elif head:
        outer = inside(outer) if _follows_a_brace(text, span.start) else outer
        indent = inside(outer)
        lead = " {" + newline + indent
    else:
        if not own_line and (opens_here or _follows_a_brace(text, span.start)):
            outer = inside(outer)
        indent = inside(outer) if braced else outer
        lead = ("" if own_line else newline + outer) + ("{" + newline + indent if braced else "")
    edits += [Edit(gap, lead)] if lead and not own_line else []
    if opening := (lead if own_line else "") + prefix:
        edits.append(insertion(path, span.start, opening))
    column = span.start - layout.line_start(text, span.start)
    edits += realigned(text, span, len(indent) - column + len(prefix))
    if ending != ";":
        edits.append(Edit(span._replace(start=span.end - 1), ending))
    lines = [*layout.indented(text, after, indent), *([outer + "}"] if braced else [])]
    edits.append(insertion(path, line_end or span.end, "".join(newline + line for line in lines)))
    if not line_end and not is_body:
        rest = next(at for at in range(span.end, len(text)) if text[at] not in " \t")
        closes = text.startswith("}", rest) and opens_here
        next_indent = layout.indentation(text, span.start) if closes else outer
        edits.append(Edit(Span(path, span.end, rest), newline + next_indent))
    return tuple(edits)


def realigned(text: str, span: Span, shift: int) -> Iterator[Edit]:
    """Moves the further lines of a call whose start moves by `shift`, if they line up with its arguments."""
    code = text[span.start : span.end]
    if not shift or 'R"' in code or re.search(r"\\[\r\n]", code):
        return
    first_line = re.split(r"[\r\n]", code)[0]
    bracket = re.search(r"(?:\(|<<<)(?=\s*\S)", first_line)
    if bracket is None:
        return
    column = len(text[layout.line_start(text, span.start) : span.start + bracket.end()].expandtabs(4))
    for line in _CONTINUED_LINE.finditer(text, span.start, span.end):
        if len(line[1].expandtabs(4)) >= column and line[1].endswith(" " * max(-shift, 0)):
            yield Edit(Span(span.path, line.end() + min(shift, 0), line.end()), " " * shift)


def _head(analysis: Analysis, statement: ir.Statement, span: Span) -> Span | None:
    """The end of the `if`, `else` or loop head, unless a directive or a macro's edge lies in between."""
    previous = neighbours(statement.at)[0]
    head = analysis.span(previous) if previous else None
    if head is None or head.path != span.path or head.end > span.start:
        return None
    between = analysis.text(span.path)[head.end : span.start]
    return None if _DIRECTIVE.search(between) or (head.from_macro and "(" in between) else head


def _blanks_before(text: str, offset: int) -> int:
    while text[offset - 1] in " \t":
        offset -= 1
    return offset


def _follows_a_brace(text: str, offset: int) -> bool:
    line = text[layout.line_start(text, offset) : offset]
    return line.count("{") > line.count("}")
