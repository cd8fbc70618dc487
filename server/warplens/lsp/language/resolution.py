"""Which declaration a name means, and where else it is meant. For the analysis thread."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from warplens.lsp.language.cursor import Word, member_base
from warplens.lsp.language.symbols import Scan
from warplens_rules.analysis.analysis import Analyser, Analysis
from warplens_rules.checks.tree import functions_around
from warplens_rules.model import ir
from warplens_rules.semantics.mentions import Meaning, Mentions, name_place
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.span import Span


class References(NamedTuple):
    definitions: list[Span]
    uses: list[Span]


def definitions(analysis: Analysis, scan: Scan, word: Word, *, chosen: bool = True) -> list[Span]:
    """Of the overloads only the one that is `chosen`, if that can be told."""
    return _Name(analysis, scan, word.text).meaning(word.start, chosen=chosen)


def references(analysis: Analysis, scan: Scan, word: Word) -> References:
    """Searches the whole project. A kernel of the same name in another program is another kernel."""
    workspace, program = analysis.workspace, analysis.program
    targets = definitions(analysis, scan, word)
    paths = [program.path]
    if not all(_is_local(analysis, target) for target in targets):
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
                unit = analysis if path in program.files else Analyser(workspace).analyse(path, program.build)
                name = _Name(unit, other, word.text)
                places = [start for start in places if not set(targets).isdisjoint(name.meaning(start))]
            uses += [Span(path, start, start + len(word.text)) for start in places]
    return References(targets, [use for use in uses if use not in targets])


def _is_local(analysis: Analysis, target: Span) -> bool:
    around = functions_around(analysis, target) if target.path == analysis.path else ()
    return any(analysis.span(each.name_at).end <= target.start for each in around)


def _places(scan: Scan, name: str) -> list[int]:
    """Where the name is written in code and in `// warplens:` comments."""
    pattern = re.compile(rf"\b{name}\b")
    found = list(pattern.finditer(scan.code))
    for comment in scan.source.comments:
        found += pattern.finditer(scan.source.text, comment.span.end - len(comment.text), comment.span.end)
    return sorted(match.start() for match in found)


class _Name:
    """One identifier, wherever it is written in one file."""

    def __init__(self, analysis: Analysis, scan: Scan, name: str) -> None:
        self._workspace, self._program = analysis.workspace, analysis.program
        self._scan, self._path, self._name = scan, scan.source.path, name
        self._mentions = Mentions(analysis.world(None, False), analysis.world(None, True), self._path, name)
        self._spans: dict[Meaning, Span] = {}

    def meaning(self, start: int, *, chosen: bool = True) -> list[Span]:
        if (macro := self._program.macros.get(self._name)) and macro.span:
            # A file may define it several times, with `#undef` between.
            above = [span for span in self._written if span.start <= start]
            return above[-1:] if above and macro.span.path == self._path else [macro.span]
        found = self._mentions.meanings(start, chosen=chosen)
        if found is not None:
            return list(dict.fromkeys(map(self._span, found)))
        is_member = member_base(self._scan.code, start) is not None
        spans = dict.fromkeys(map(self._span, self._mentions.namesakes(members=is_member)))
        # With none, it stands in a branch of `#if` that is switched off.
        return list(spans) or ([] if is_member else self._written)

    @cached_property
    def _written(self) -> list[Span]:
        starts = (each.at for each in self._scan.all_symbols() if each.name == self._name)
        return [Span(self._path, start, start + len(self._name)) for start in starts]

    def _span(self, meaning: Meaning) -> Span:
        """Of its name. A prototype leads to its body in another unit."""
        if meaning not in self._spans:
            program, found = self._program, meaning
            if isinstance(meaning, ir.Function) and not meaning.lower_body:
                program, found = self._workspace.definition(program, meaning) or (program, meaning)
            self._spans[meaning] = Span(*program.span(name_place(found, self._name))[:3])
        return self._spans[meaning]
