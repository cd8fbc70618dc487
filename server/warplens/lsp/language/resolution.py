"""Which declaration a name means, and where else it is meant. For the analysis thread."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from warplens.lsp.language.cursor import Word, member_base, qualifier
from warplens.lsp.language.symbols import Scan
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.tree import tree_of
from warplens_rules.model import ir
from warplens_rules.model.program import Program
from warplens_rules.model.workspace import Workspace
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.span import Span


class References(NamedTuple):
    definitions: list[Span]
    uses: list[Span]


def definitions(analysis: Analysis, scan: Scan, word: Word) -> list[Span]:
    return _Name(analysis.workspace, analysis.program, scan, word.text).meaning(word.start)


def references(analysis: Analysis, scan: Scan, word: Word) -> References:
    """Searches the whole project. A kernel of the same name in another program is another kernel."""
    workspace, program = analysis.workspace, analysis.program
    name = _Name(workspace, program, scan, word.text)
    targets = name.meaning(word.start)
    paths = [program.path]
    if targets and word.start not in name.locals:
        paths += (*program.files, *workspace.mentioning(word.text))
    # A macro means the same wherever its header is included, which spares preprocessing those files.
    macro = program.macros.get(word.text)
    sharing = workspace.includers(macro.span.path) if macro and macro.span else set()
    uses = []
    for path in dict.fromkeys(paths):
        with suppress(Refusal):
            text = workspace.reader.read(path) or ""
            if word.text not in text:
                continue
            other = Scan(path, text)
            places = _places(other, word.text)
            if path not in sharing or re.search(rf"#\s*define\s+{word.text}\b", other.code):
                unit = program if path in program.files else workspace.program(path, program.build)
                name = _Name(workspace, unit, other, word.text)
                places = [start for start in places if not set(targets).isdisjoint(name.meaning(start))]
            uses += [Span(path, start, start + len(word.text)) for start in places]
    return References(targets, [use for use in uses if use not in targets])


def _places(scan: Scan, name: str) -> list[int]:
    """Where the name is written in code and in `// warplens:` comments."""
    pattern = re.compile(rf"\b{name}\b")
    found = list(pattern.finditer(scan.code))
    for comment in scan.source.comments:
        found += pattern.finditer(scan.source.text, comment.span.end - len(comment.text), comment.span.end)
    return sorted(match.start() for match in found)


class _Name:
    """One identifier, wherever it is written in one file."""

    def __init__(self, workspace: Workspace, program: Program, scan: Scan, name: str) -> None:
        self._workspace = workspace
        self._program = program
        self._scan = scan
        self._path = scan.source.path
        self._name = name
        self._bodies: dict[ir.Function, Span] = {}

    def meaning(self, start: int) -> list[Span]:
        """Every overload, since telling them apart takes a C++ compiler."""
        if (macro := self._program.macros.get(self._name)) and macro.span:
            # A file may define it several times, with `#undef` between.
            above = [span for span in self._written if span.start <= start]
            return above[-1:] if above and macro.span.path == self._path else [macro.span]
        if start in self.locals:
            return [self.locals[start]]
        is_member = member_base(self._scan.code, start) is not None
        declared = self._members if is_member else self._in_scope(start) or self._members
        prototypes = [each for each in declared if isinstance(each, ir.Function) and not each.lower_body]
        spans = [_name_span(self._program, each) for each in declared if each not in prototypes]
        # On a definition's own name, the overload is known.
        spans = [span for span in spans if span[:2] == (self._path, start)] or spans
        spans = spans or [self._body_of(prototype) for prototype in prototypes]
        if not spans and not is_member:
            # It stands in a branch of `#if` that is switched off.
            spans = self._written
        return list(dict.fromkeys(spans))

    @cached_property
    def _written(self) -> list[Span]:
        starts = (each.at for each in self._scan.all_symbols() if each.name == self._name)
        return [Span(self._path, start, start + len(self._name)) for start in starts]

    @cached_property
    def locals(self) -> dict[int, Span]:
        """For each place where the name is a parameter or a local variable, its declaration."""
        found = {}
        for function in dict.fromkeys(self._functions()):
            tree = tree_of(function)
            for variable in tree.all(ir.Variable):
                if variable.name == self._name:
                    for place in (variable.name_at, *(use.at for use in tree.uses(variable))):
                        if not (span := self._program.span(place)).from_macro:
                            found[span.start] = _name_span(self._program, variable)
        return found

    def _functions(self) -> Iterator[ir.Function]:
        for device in (True, False):
            yield from self._program.functions(device, self._path, mentioning=self._name)

    @cached_property
    def _declared(self) -> list[ir.Declaration]:
        readings = (self._program.declarations(self._name, device) for device in (True, False))
        return list(dict.fromkeys(declaration for reading in readings for declaration in reading))

    @cached_property
    def _members(self) -> list[ir.Declaration]:
        classes = [
            declaration
            for chunk in self._program.chunks(device=True)
            if not chunk.is_function and self._name in chunk.identifiers
            for declaration in chunk.declarations
            if isinstance(declaration, ir.Struct)
        ]
        inside = [member for each in classes for member in each.members if member.name == self._name]
        owners = {each.name for each in classes}
        return [*inside, *(each for each in self._declared if owners.intersection(each.scope[-1:]))]

    def _in_scope(self, start: int) -> list[ir.Declaration]:
        """Those of the namespace written before the name, or else of the innermost one around it."""
        if written := qualifier(self._scan.code, start):
            return [each for each in self._declared if each.scope[-1:] == (written,)] or self._declared
        scope = next((each.scope for each in self._scan.symbols if each.start <= start < each.end), ())
        for depth in reversed(range(len(scope) + 1)):
            if found := [each for each in self._declared if each.scope == scope[:depth]]:
                return found
        return self._declared

    def _body_of(self, prototype: ir.Function) -> Span:
        if prototype not in self._bodies:
            found = self._workspace.definition(self._program, prototype) or (self._program, prototype)
            self._bodies[prototype] = _name_span(*found)
        return self._bodies[prototype]


def _name_span(program: Program, declaration: ir.Declaration) -> Span:
    span = program.span(declaration.name_at)
    return Span(span.path, span.start, span.end)
