"""Removes a slice's statements for as long as something stays true of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from warplens_rules.model import ir
from warplens_rules.model.program import Program
from warplens_rules.slicing.slice import Slice

_PRAGMA_ABOVE = re.compile(r"#[ \t]*pragma[ \t]+unroll[^\n]*\s*\Z")


def shrink(program: Program, piece: Slice, holds: Callable[[dict[str, str]], bool]) -> dict[str, str]:
    """Gives the changed files by path, as `holds` is given them.

    Statements are overwritten with spaces, so all else keeps its line and column.
    """
    texts: dict[str, str] = {}
    removed: set[ir.Statement] = set()

    def prune(statements: Sequence[ir.Statement]) -> None:
        """Tries all at once, then halves, then what is inside a statement that has to stay."""
        statements = [statement for statement in statements if statement not in removed]
        if not statements:
            return
        trial = _without(program, texts, statements)
        if holds(trial):
            texts.update(trial)
            removed.update(statements)
        elif len(statements) > 1:
            # The later half goes first, since it uses what the earlier one declares.
            prune(statements[len(statements) // 2 :])
            prune(statements[: len(statements) // 2])
        else:
            prune(list(_removable(statements[0])))

    declarations = (found for chunk in piece.chunks if not chunk.is_data for found in chunk.declarations)
    outermost = [statement for found in declarations for statement in _removable(found)]
    before = -1
    while len(removed) > before:
        before = len(removed)
        prune(outermost)
    return texts


def _removable(node: ir.Node) -> Iterator[ir.Statement]:
    """The outermost statements below `node` that stand in a list of statements."""
    for child in node.children():
        if isinstance(child, ir.Statement) and isinstance(node, ir.Block | ir.Case):
            yield child
        else:
            yield from _removable(child)


def _without(program: Program, texts: dict[str, str], statements: Sequence[ir.Statement]) -> dict[str, str]:
    texts = dict(texts)
    for statement in statements:
        path, start, end, *_ = program.span(statement)
        text = texts.get(path) or program.text(path)
        if pragma := _PRAGMA_ABOVE.search(text, max(start - 200, 0), start):
            start = pragma.start()
        texts[path] = text[:start] + re.sub(r"[^\r\n]", " ", text[start:end]) + text[end:]
    return texts
