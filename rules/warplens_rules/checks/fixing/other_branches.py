"""Whether code would read the same under the `#if` branches that this build does not take."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from warplens_rules.checks.changes import changes_of
from warplens_rules.checks.tree import Tree, remembered
from warplens_rules.model import ir
from warplens_rules.syntax.preprocessing.source import Source
from warplens_rules.syntax.span import Span
from warplens_rules.syntax.text import occurrences, words

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_MEMBER_ACCESS = re.compile(r"(?:\.|->)\s*\Z")
_DEFINED = re.compile(r"#\s*define\s+(\w+)")
_DEFINITION = re.compile(r"\s*(\w+)(.*)", re.DOTALL)


class _Group(NamedTuple):
    """From an `#if` to its `#endif`."""

    start: int
    end: int
    words: frozenset[str]
    defines: frozenset[str]
    # Whether it starts in the middle of a statement.
    splits: bool


def sources_of(analysis: Analysis) -> dict[str, Source]:
    host, device = analysis.program.readings
    return host.sources | device.sources


def mentions(code: str, name: str, start: int = 0, end: int | None = None) -> Iterator[int]:
    """Where `name` stands in the code, other than as a member."""
    found = (start + at for at in occurrences(code[start:end], name))
    return (at for at in found if not _MEMBER_ACCESS.search(code, max(at - 80, 0), at))


@remembered
def _groups(source: Source) -> list[_Group]:
    """Without an include guard, which has no other branch."""
    found, opened, directives = [], [], source.directives
    for position, directive in enumerate(directives):
        if directive.keyword.startswith("if"):
            opened.append(position)
        elif directive.keyword == "endif" and opened:
            first = opened.pop()
            start, defined = directives[first].start, directives[first + 1]
            guards = defined.keyword == "define" and defined.rest.strip() in words(directives[first].rest)
            if not (guards and position == len(directives) - 1):
                inside = source.code[start : directive.end]
                before = source.code[directives[first - 1].end if first else 0 : start].rstrip()
                splits = bool(before) and not before.endswith((";", "{", "}"))
                found.append(
                    _Group(start, directive.end, words(inside), frozenset(_DEFINED.findall(inside)), splits)
                )
    return found


@remembered
def _definitions(source: Source) -> dict[str, set[str]]:
    """What follows each macro's name in its definitions, whether they are active or not."""
    found = defaultdict(set)
    for directive in source.directives:
        if directive.keyword == "define" and (match := _DEFINITION.match(directive.rest)):
            found[match[1]].add(re.sub(r"\s+", " ", match[2]).rstrip())
    return found


@remembered
def _macros(analysis: Analysis) -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for source in sources_of(analysis).values():
        for name, bodies in _definitions(source).items():
            found[name] |= bodies
    return dict(found)


def _with_macros(analysis: Analysis, names: Iterable[str]) -> set[str]:
    """The names, and all that any definition of a macro among them may bring in."""
    macros, found = _macros(analysis), set(names)
    pending = list(found)
    while pending:
        new = {word for body in macros.get(pending.pop(), ()) for word in words(body)} - found
        found |= new
        pending += new
    return found


def _written(analysis: Analysis, node: ir.Node) -> frozenset[str]:
    span = analysis.span(node)
    return words(sources_of(analysis)[span.path].code[span.start : span.end])


def whole_expression(tree: Tree, node: ir.Node) -> ir.Node:
    """The expression or initialised variable through which the node's type spreads."""
    while isinstance(outer := tree.parent[node], ir.Expr | ir.Variable) and not isinstance(outer, ir.Index):
        node = outer
    return node


def may_differ(analysis: Analysis, tree: Tree, nodes: Iterable[ir.Node]) -> bool:
    """Whether the values or types in these expressions of a function may be others under another branch."""
    changes, span = changes_of(tree), analysis.span(tree.function)
    source = sources_of(analysis)[span.path]
    if any(span.start < each.start < span.end and each.splits for each in _groups(source)):
        return True
    seen: set[ir.Node] = set()
    names: set[str] = set()
    pending = list(nodes)
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        names |= _written(analysis, node)
        for variable in filter(None, map(changes.variable.get, node.walk())):
            if isinstance(variable.type, ir.NamedType | ir.ReferenceTo):
                pending += (variable, *changes.writes[variable])
    locals_ = {each.name for each in seen if isinstance(each, ir.Variable)}
    return _has_unseen_use(analysis, tree, span, locals_) or _is_redefined(analysis, span, names - locals_)


def _has_unseen_use(analysis: Analysis, tree: Tree, span: Span, names: set[str]) -> bool:
    """In text that is left out, as an argument that a macro drops, or in the body of a macro."""
    code = sources_of(analysis)[span.path].code
    places: list[ir.Node | ir.Place] = [each for each in tree.all(ir.Name) if each.identifier in names]
    places += [each.name_at for each in tree.all(ir.Variable) if each.name in names]
    read = {analysis.span(each).start for each in places}
    if any(at not in read for name in names for at in mentions(code, name, span.start, span.end)):
        return True
    macros = _macros(analysis)
    used = _with_macros(analysis, words(code[span.start : span.end])) & macros.keys()
    return any(not names.isdisjoint(_free_words(body)) for name in used for body in macros[name])


def _free_words(body: str) -> frozenset[str]:
    return words(body) - words(body.partition(")")[0]) if body.startswith("(") else words(body)


def _is_redefined(analysis: Analysis, span: Span, names: set[str]) -> bool:
    """Whether a macro or a declaration that the names lead to comes from the build, or stands in a branch."""
    program = analysis.program
    given = {each.partition("=")[0] for each in program.build.defines}
    groups = [
        group
        for path, source in sources_of(analysis).items()
        for group in _groups(source)
        if not (path == span.path and group.start < span.start and span.end < group.end)
    ]
    pending = _with_macros(analysis, names) if groups or given else set()
    seen = set(pending)
    while pending:
        if not pending.isdisjoint(given) or any(not pending.isdisjoint(each.defines) for each in groups):
            return True
        found = [
            x for name in pending for x in (*program.declarations(name, True), *program.declarations(name))
        ]
        declared = {each.name for each in found}
        if any(not declared.isdisjoint(each.words) for each in groups):
            return True
        pending = _with_macros(analysis, {word for each in found for word in _written(analysis, each)}) - seen
        seen |= pending
    return False
