"""Makes and applies the edits of fixes.

A helper returns None where it would have to edit text that a macro's body supplied, and `fixes` then gives
no fix. Lines to insert come without indentation; a leading tab stands for one more level.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from warplens_rules.checks.finding import Edit, Fix
from warplens_rules.checks.fixing import layout
from warplens_rules.checks.tree import tree_of
from warplens_rules.model import ir
from warplens_rules.syntax.span import Span

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

Edits: TypeAlias = tuple[Edit, ...] | None


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Insertions at one offset keep their order. Raises ValueError when edits overlap."""
    pieces, done = [], 0
    for edit in sorted(edits, key=_range):
        if edit.span.start < done:
            raise ValueError(f"edits overlap at offset {edit.span.start}")
        pieces += [text[done : edit.span.start], edit.text]
        done = edit.span.end
    return "".join([*pieces, text[done:]])


class Patch:
    """The edits of fixes that don't clash, in the order of the text. An edit that fixes share comes once."""

    def __init__(self, candidates: Iterable[Fix] = ()) -> None:
        self.edits: list[Edit] = []
        self._seen: set[Edit] = set()
        for fix in candidates:
            self.add(fix)

    def add(self, fix: Fix) -> bool:
        """Whether the fix was taken."""
        new = [edit for edit in fix.edits if edit not in self._seen]
        if any(map(self._clashes, new)):
            return False
        self._seen.update(new)
        for edit in new:
            insort(self.edits, edit, key=_range)
        return True

    def applied_to(self, text: str) -> str:
        return apply_edits(text, self.edits)

    def _clashes(self, edit: Edit) -> bool:
        """Edits that only touch clash too, since their order would be a guess."""
        after = bisect_left(self.edits, _range(edit), key=_range)
        near = self.edits[max(after - 1, 0) : after + 1]
        return any(each.span.start <= edit.span.end and edit.span.start <= each.span.end for each in near)


def _range(edit: Edit) -> tuple[int, int]:
    return edit.span.start, edit.span.end


def fixes(title: str, *parts: Edits, safe: bool) -> tuple[Fix, ...]:
    """One fix made of all the parts, or none if a part is None. An edit that parts share comes once."""
    edits = tuple(dict.fromkeys(edit for part in parts for edit in part or ()))
    return (Fix(title, edits, safe),) if edits and None not in parts else ()


def insertion(path: str, offset: int, text: str) -> Edit:
    return Edit(Span(path, offset, offset), text)


def written(analysis: Analysis, node: ir.Node | ir.Place) -> Span | None:
    """The source text that stands for exactly this node. It may hold whole uses of macros."""
    chunk, start, end = node.at if isinstance(node, ir.Node) else node
    first = analysis.span(ir.Place(chunk, start, start + 1))
    last = analysis.span(ir.Place(chunk, end - 1, end))
    before, after = neighbours(ir.Place(chunk, start, end))
    cut_before = first.from_macro and before is not None and analysis.span(before).end > first.start
    cut_after = last.from_macro and after is not None and analysis.span(after).start < last.end
    if cut_before and cut_after and before and after:
        parenthesised = chunk.text[before.start] + chunk.text[after.start] == "()"
        return written(analysis, ir.Place(chunk, before.start, after.end)) if parenthesised else None
    if cut_before or cut_after or first.path != last.path or first.start > last.start or first.end > last.end:
        return None
    # A range that starts inside a macro's argument and ends outside it has a parenthesis too many.
    source, expanded = analysis.text(first.path)[first.start : last.end], chunk.text[start:end]
    if source.count("(") - source.count(")") not in (0, expanded.count("(") - expanded.count(")")):
        return None
    return Span(first.path, first.start, last.end)


def neighbours(place: ir.Place) -> tuple[ir.Place | None, ir.Place | None]:
    """The nearest characters on either side that are not blank."""
    chunk, before, after = place
    while before and chunk.text[before - 1].isspace():
        before -= 1
    while after < len(chunk.text) and chunk.text[after].isspace():
        after += 1
    return (
        ir.Place(chunk, before - 1, before) if before else None,
        ir.Place(chunk, after, after + 1) if after < len(chunk.text) else None,
    )


def source_text(analysis: Analysis, node: ir.Node | ir.Place) -> str | None:
    """The node as the user wrote it, with macros unexpanded."""
    span = written(analysis, node)
    return analysis.text(span.path)[span.start : span.end] if span else None


def quoted(analysis: Analysis, node: ir.Node, longest: int = 60) -> str:
    """The node for a message: in backticks, on one short line."""
    text = " ".join((source_text(analysis, node) or node.text).replace("`", "'").split())
    return f"`{text}`" if len(text) <= longest else f"`{text[: longest - 3]}...`"


def replace(analysis: Analysis, node: ir.Node | ir.Place, text: str) -> Edits:
    span = analysis.span(node)
    return None if span.from_macro else (Edit(Span(span.path, span.start, span.end), text),)


def swap(analysis: Analysis, one: ir.Node, other: ir.Node) -> Edits:
    """Exchanges the text of two nodes, either of which may be the whole use of a macro."""
    first, second = written(analysis, one), written(analysis, other)
    if first is None or second is None or first.path != second.path or first.end > second.start:
        return None
    text = analysis.text(first.path)
    return Edit(first, text[second.start : second.end]), Edit(second, text[first.start : first.end])


def wrap(analysis: Analysis, node: ir.Node | ir.Place, before: str, after: str) -> Edits:
    """Inserts text on either side of the node, which may be the whole use of a macro."""
    span = written(analysis, node)
    if span is None:
        return None
    sides = ((span.start, before), (span.end, after))
    return tuple(insertion(span.path, offset, text) for offset, text in sides if text)


def insert_before(analysis: Analysis, function: ir.Function, statement: ir.Statement, *lines: str) -> Edits:
    return surround(analysis, function, statement, lines, ())


def insert_after(analysis: Analysis, function: ir.Function, statement: ir.Statement, *lines: str) -> Edits:
    return surround(analysis, function, statement, (), lines)


def can_grow(parent: ir.Node, statement: ir.Statement) -> bool:
    """Not in the head of a loop or `if`, nor as its labelled body, whose block has no braces."""
    is_labelled_body = isinstance(parent, ir.Block) and parent.statements[0].at.start == parent.at.start
    return getattr(parent, "setup", None) is not statement and not is_labelled_body


def surround(
    analysis: Analysis,
    function: ir.Function,
    statement: ir.Statement,
    before: Sequence[str],
    after: Sequence[str],
) -> Edits:
    """Puts lines around a statement of `function`, and braces around them all where they are needed."""
    span = written(analysis, statement)
    parent = tree_of(function).parent[statement]
    if span is None or not can_grow(parent, statement):
        return None
    path, text, newline = span.path, analysis.text(span.path), analysis.lines(span.path).newline
    own_line, line_end = layout.starts_line(text, span.start), layout.line_end_after(text, span.end)
    closing: list[str] = []
    edits = []
    if not isinstance(parent, ir.Block | ir.Case):
        if layout.has_unpaired_conditional(text[span.start : span.end]):
            return None
        previous = neighbours(statement.at)[0]
        header = analysis.span(previous) if previous else span
        apart = header.end <= span.start and "#" not in text[header.end : span.start]
        if not (own_line and line_end and apart):
            opening = layout.above_pragmas(text, span.start)
            if opening < layout.line_start(text, span.start):
                return None
            return (
                insertion(path, span.start, layout.on_one_line(["{", *before]) + " "),
                insertion(path, span.end, " " + layout.on_one_line([*after, "}"])),
            )
        edits.append(insertion(path, header.end, " {"))
        keyword = header if text.endswith("else", 0, header.end) else analysis.span(parent)
        closing = [layout.indentation(text, keyword.start) + "}"]
    indent = layout.indentation(text, span.start)
    if before and own_line:
        inserted = "".join(line + newline for line in layout.indented(text, before, indent))
        edits.append(insertion(path, layout.above_pragmas(text, span.start), inserted))
    elif before:
        edits.append(insertion(path, span.start, layout.on_one_line(before) + " "))
    if line_end and own_line and (after or closing):
        lines = [*layout.indented(text, after, indent), *closing]
        edits.append(insertion(path, line_end, "".join(newline + line for line in lines)))
    elif after:
        edits.append(insertion(path, span.end, " " + layout.on_one_line(after)))
    return tuple(edits)


def add_include(analysis: Analysis, header: str, *equivalents: str) -> tuple[Edit, ...]:
    """Includes `<header>` in the analysed file, unless it or an equivalent is already included at the top."""
    text, newline = analysis.text(analysis.path), analysis.lines(analysis.path).newline
    offset, present = layout.include_place(text)
    if not present.isdisjoint((header, *equivalents)):
        return ()
    line = f"#include <{header}>"
    return (insertion(analysis.path, offset, newline + line if offset > 1 else line + newline),)
