"""Directives and includes. Each file's output is kept, along with the macros that it rests on."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from warplens_rules.syntax.limits import (
    MAX_INCLUDE_DEPTH,
    MAX_INCLUDES,
    MAX_MACRO_TOKENS,
    MAX_UNIT_MACRO_TOKENS,
    MAX_UNIT_SIZE,
    Refusal,
)
from warplens_rules.syntax.preprocessing.blocks import blocks, deferred, heads_and_bodies
from warplens_rules.syntax.preprocessing.conditions import holds
from warplens_rules.syntax.preprocessing.expansion import Expanded, ExpansionLimit, defined_among, expand
from warplens_rules.syntax.preprocessing.libraries import is_installed, library_macros
from warplens_rules.syntax.preprocessing.macros import UNEXPANDED, Macro
from warplens_rules.syntax.preprocessing.packing import PACK
from warplens_rules.syntax.preprocessing.passage import Passage, Piece
from warplens_rules.syntax.preprocessing.source import Directive, Source
from warplens_rules.syntax.preprocessing.targets import (
    CHOOSING_MACRO,
    DEVICE_MACRO,
    TARGET_MACROS,
    written_tests,
)
from warplens_rules.syntax.recent import Recent
from warplens_rules.syntax.span import Span
from warplens_rules.syntax.text import IDENTIFIER, blank

# The including file and the header's name with its quotes or angle brackets give the header's path.
Resolve: TypeAlias = Callable[[str, str], str | None]
_HEADER_NAME = re.compile(r'\s*("[^"]+"|<[^>]+>)')
_MACRO_STACK = re.compile(r'\s*(push|pop)_macro\s*\(\s*"(\w+)"')
_ONCE = Macro("once", None, "")
_READINGS_PER_FILE = 4
# Of those for other targets, enough for the headers that all files share.
_PASSING_READINGS = 64


class Include(NamedTuple):
    """`span` covers the name with its quotes or angle brackets. `path` is None for a header not read."""

    span: Span
    name: str
    path: str | None
    angled: bool


class LeftOut(NamedTuple):
    """A branch that is not taken: the directive that heads it, and where it ends."""

    directive: Directive
    end: int


class TargetTest(NamedTuple):
    """A condition that rests on the target, with the other macros that it names."""

    condition: str
    macros: tuple[Macro, ...]


class Overrun(NamedTuple):
    """A use of a macro that was left out, being past a limit."""

    name: str
    reason: str
    span: Span


@dataclass(eq=False)
class Reading:
    """What a file and its includes gave, and all that this depends on."""

    passages: list[Passage] = field(default_factory=list)
    includes: list[Include] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    # Every macro that was defined, even if only for a while; and the net effect, None for `#undef`.
    definitions: dict[str, Macro] = field(default_factory=dict)
    changes: dict[str, Macro | None] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    given: dict[str, Macro] = field(default_factory=dict)
    lookups: dict[tuple[str, str], str | None] = field(default_factory=dict)
    # For each pass over a file, its path and what was left out. A header may be included several times.
    left_out: list[tuple[str, list[LeftOut]]] = field(default_factory=list)
    target_tests: list[TargetTest] = field(default_factory=list)
    pragmas: list[tuple[str, Span]] = field(default_factory=list)
    overruns: list[Overrun] = field(default_factory=list)
    size: int = 0
    cost: int = 0

    def leaving_out(self, path: str, offset: int) -> Directive | None:
        """The directive that keeps this place out, if no pass over the file takes it in."""
        found = [
            next((directive for directive, end in branches if directive.start <= offset < end), None)
            for other, branches in self.left_out
            if other == path
        ]
        return found[0] if found and all(found) else None

    def absorb(self, other: Reading) -> None:
        self.passages += other.passages
        self.includes += other.includes
        self.sources |= other.sources
        self.definitions |= other.definitions
        self.changes |= other.changes
        self.names |= other.names
        self.lookups |= other.lookups
        self.left_out += other.left_out
        self.target_tests += other.target_tests
        self.pragmas += other.pragmas
        self.overruns += other.overruns
        self.size += other.size
        self.cost += other.cost


@dataclass(eq=False)
class _File:
    source: Source
    readings: list[Reading] = field(default_factory=list)
    # Expansions by input text. Those of the version before an edit last until the next edit.
    blocks: dict[str, Expanded] = field(default_factory=dict)
    earlier_blocks: dict[str, Expanded] = field(default_factory=dict)


class Preprocessor:
    def __init__(self, read: Callable[[str], str | None]) -> None:
        self._read = read
        self._files: Recent[str, _File] = Recent(400)
        self._joined: Recent[tuple[Reading, ...], Reading] = Recent(64)
        self.passing: Recent[tuple[str, str], Reading] = Recent(0)

    def share_other_targets(self) -> None:
        """Pays when many files are read in a row. In an editor it would only hold memory."""
        self.passing = Recent(_PASSING_READINGS)

    def read(
        self,
        path: str,
        macros: dict[str, Macro],
        resolve: Resolve,
        forced: Sequence[str] = (),
        target: str = "",
    ) -> Reading:
        """Returns the same object as before while nothing that it depends on has changed.

        The `forced` headers are read first, as with `-include`. What is read for another `target` than the
        build's displaces nothing, and is soon forgotten.
        """
        run, start = _Run(self, macros, resolve, target), Span(path, 0, 0)
        headers = dict.fromkeys(resolve(path, f'"{name}"') for name in forced)
        before = [
            run.include(each, start) for each in headers if each and each != path and f"#{each}" not in macros
        ]
        own = run.include(path, None)
        if not before:
            return own
        parts = (*before, own)
        joined = self._joined.get(parts)
        if joined is None:
            joined = Reading(sources={path: own.sources[path]})
            for part in parts:
                joined.absorb(part)
        return joined if target else self._joined.put(parts, joined)

    def file(self, path: str) -> _File | None:
        text = self._read(path)
        if text is None:
            return None
        known = self._files.get(path)
        if known and known.source.text == text:
            return known
        return self._files.put(path, _File(Source(path, text), earlier_blocks=known.blocks if known else {}))


class _Run:
    """One pass over a translation unit."""

    def __init__(
        self, preprocessor: Preprocessor, macros: dict[str, Macro], resolve: Resolve, target: str
    ) -> None:
        self._target = target
        self.macros = macros
        self.resolve = resolve
        self._preprocessor = preprocessor
        self._files: dict[str, _File | None] = {}
        self._open: list[str] = []
        self.overrun: set[str] = set()

    def _file(self, path: str) -> _File | None:
        if path not in self._files:
            self._files[path] = self._preprocessor.file(path)
        return self._files[path]

    def include(self, path: str, span: Span | None) -> Reading:
        try:
            file = self._file(path)
        except Refusal as refusal:
            raise Refusal(str(refusal), span) from None
        if file is None:
            raise Refusal(f"{path} is not a readable file", span)
        passing = self._preprocessor.passing.get((path, self._target))
        for reading in (passing, *file.readings) if passing else file.readings:
            if self._still_holds(reading):
                for name, macro in reading.changes.items():
                    self.set_macro(name, macro)
                return reading
        if len(self._open) >= MAX_INCLUDE_DEPTH:
            cause = "includes itself with no guard" if path in self._open else "is included too deeply"
            raise Refusal(f"{path} {cause}: the limit is {MAX_INCLUDE_DEPTH} levels of includes", span)
        before = dict(self.macros)
        self._open.append(path)
        reading = _FilePass(self, file, included=span is not None).run()
        self._open.pop()
        reading.given = {name: before[name] for name in before.keys() & reading.names}
        if not self._target:
            file.readings = [reading, *file.readings[: _READINGS_PER_FILE - 1]]
        elif span:
            self._preprocessor.passing.put((path, self._target), reading)
        return reading

    def set_macro(self, name: str, macro: Macro | None) -> None:
        if macro:
            self.macros[name] = macro
        else:
            self.macros.pop(name, None)

    def _still_holds(self, reading: Reading) -> bool:
        return (
            reading.given == {name: self.macros[name] for name in reading.names.intersection(self.macros)}
            and all(self.resolve(*question) == path for question, path in reading.lookups.items())
            and all(
                (file := self._file(path)) and file.source is old for path, old in reading.sources.items()
            )
        )


class _FilePass:
    """One pass over one file. Text waits, with directives blanked, until a macro is about to change."""

    def __init__(self, run: _Run, file: _File, included: bool) -> None:
        self._included = included
        self._run = run
        self._file = file
        self._source = file.source
        self._path = file.source.path
        self._reading = Reading(sources={self._path: file.source}, size=len(file.source.text))
        # Stretches of the file, each with whether it is active text.
        self._waiting: list[tuple[int, int, bool]] = []
        self._pieces: list[Piece] = []
        self._pushed: dict[str, list[Macro | None]] = {}

    def run(self) -> Reading:
        # For each open conditional: whether one of its branches has been taken, or none may be.
        settled: list[bool] = []
        skipping_from: int | None = None
        position, heading = 0, None
        left_out: list[LeftOut] = []
        self._reading.left_out.append((self._path, left_out))
        for directive in self._source.directives:
            keyword = directive.keyword
            if heading and skipping_from == len(settled) and keyword.startswith(("el", "endif")):
                left_out.append(LeftOut(heading, directive.start))
                heading = None
            if skipping_from is None:
                self._waiting.append((position, directive.start, True))
                position = directive.start
            if keyword in ("if", "ifdef", "ifndef"):
                settled.append(skipping_from is not None or self._is_met(directive))
                if skipping_from is None and not settled[-1]:
                    skipping_from = len(settled)
            elif keyword in ("elif", "elifdef", "elifndef", "else"):
                if settled and skipping_from in (None, len(settled)):
                    taken = not settled[-1] and self._is_met(directive)
                    settled[-1] |= taken
                    skipping_from = None if taken else len(settled)
            elif keyword == "endif":
                if skipping_from == len(settled):
                    skipping_from = None
                del settled[-1:]
            elif skipping_from is None:
                # Compilers need this one, so it stays in the text.
                if keyword == "pragma" and directive.rest.lstrip().startswith("unroll"):
                    continue
                self._obey(directive)
            if skipping_from is None:
                self._waiting.append((position, directive.end, False))
                position = directive.end
            else:
                heading = heading or directive
        if heading:
            left_out.append(LeftOut(heading, len(self._source.code)))
        else:
            self._waiting.append((position, len(self._source.code), True))
        self._end_passage()
        return self._reading

    def _span(self, directive: Directive) -> Span:
        rest = directive.rest
        return Span(
            self._path, directive.end - len(rest.lstrip()), directive.end - len(rest) + len(rest.rstrip())
        )

    def _is_met(self, directive: Directive) -> bool:
        if directive.keyword == "else":
            return True
        macros, condition, names = self._run.macros, directive.rest, set[str]()
        if directive.keyword.endswith("def"):
            name, negated = "".join(IDENTIFIER.findall(condition)[:1]), directive.keyword.endswith("ndef")
            names.add(name)
            condition, is_met = f"defined {name}", (name in macros or name in UNEXPANDED) != negated
        else:
            try:
                is_met = holds(condition, macros, self._has_include, names)
            except ExpansionLimit as limit:
                self._reading.overruns.append(Overrun(limit.name, limit.reason, self._span(directive)))
                self._spend(MAX_MACRO_TOKENS, directive.start)
                # Any macro may have had a part in it.
                is_met, names = False, set(macros)
                condition = "0"
        self._reading.names |= names
        self._note_test(condition, names)
        return is_met

    def _note_test(self, condition: str, names: Collection[str]) -> None:
        if any(name.startswith(TARGET_MACROS) for name in names):
            macros = self._run.macros
            named = tuple(macros[x] for x in sorted(names) if x in macros and not x.startswith(TARGET_MACROS))
            self._reading.target_tests.append(TargetTest(condition, named))

    def _note_written_tests(self, code: str, used: dict[str, Macro]) -> None:
        """Those in `if constexpr` or `NV_IF_TARGET`."""
        texts = (code, *(macro.body for macro in used.values()))
        for condition in written_tests(texts, used, self._source.code):
            with suppress(ExpansionLimit):
                self._note_test(condition, expand(condition, used).names)

    def _has_include(self, header: str) -> bool:
        return self._find(header) is not None or is_installed(header[1:-1])

    def _find(self, header: str) -> str | None:
        path = self._reading.lookups[self._path, header] = self._run.resolve(self._path, header)
        return path

    def _set(self, name: str, macro: Macro | None) -> None:
        self._flush()
        self._run.set_macro(name, macro)
        self._reading.changes[name] = macro

    def _obey(self, directive: Directive) -> None:
        keyword, rest = directive.keyword, directive.rest
        if keyword == "pragma":
            self._reading.pragmas.append((rest.strip(), self._span(directive)))
        if keyword == "define":
            # A project empties CUDA's specifiers for a build without CUDA, which is not the one to check.
            if (macro := self._source.macro(directive)) and (macro.body or macro.name not in UNEXPANDED):
                self._set(macro.name, macro)
                self._reading.definitions[macro.name] = macro
        elif keyword == "undef":
            self._set(rest.strip(), None)
        elif keyword in ("include", "import"):
            self._include(directive)
        elif keyword == "pragma" and rest.strip() == "once":
            # Kept among the macros, under a name that no text can spell, so that it is cached like them.
            self._set(f"#{self._path}", _ONCE)
        elif keyword == "pragma" and (pack := PACK.match(rest)):
            self._flush()
            self._pieces.append(Piece(self._path, directive.start, expand(" ", {}), pack[1]))
        elif keyword == "pragma" and (stack := _MACRO_STACK.match(rest)):
            self._reading.names.add(stack[2])
            saved = self._pushed.setdefault(stack[2], [])
            if stack[1] == "push":
                saved.append(self._run.macros.get(stack[2]))
            elif saved:
                self._set(stack[2], saved.pop())

    def _include(self, directive: Directive) -> None:
        reading, span = self._reading, self._span(directive)
        header = _HEADER_NAME.match(directive.rest)
        if not header:
            start = directive.end - len(directive.rest)
            expanded = self._expand(directive.rest, self._source.code[start : directive.end], start)
            header = _HEADER_NAME.match(expanded.text)
        if not header:
            return
        path = self._find(header[1])
        reading.includes.append(Include(span, header[1][1:-1], path, header[1][0] == "<"))
        if path is None:
            for macro in library_macros(header[1][1:-1]):
                reading.names.add(macro.name)
                if macro.name not in self._run.macros:
                    self._set(macro.name, macro)
                    reading.definitions[macro.name] = macro
            return
        reading.names.add(f"#{path}")
        if f"#{path}" in self._run.macros:
            return
        self._end_passage()
        reading.absorb(self._run.include(path, span))
        if len(reading.includes) > MAX_INCLUDES:
            raise Refusal(f"{self._path} follows more than the limit of {MAX_INCLUDES:,} includes", span)
        if reading.size > MAX_UNIT_SIZE:
            raise Refusal(
                f"{self._path} and its includes exceed the limit of {MAX_UNIT_SIZE >> 20} MiB", span
            )

    def _end_passage(self) -> None:
        self._flush()
        if self._pieces:
            self._reading.passages.append(Passage(self._pieces))
            self._pieces = []

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        plain, masked = self._source.plain, self._source.code
        if not any(active and plain[start:end].strip() for start, end, active in waiting):
            return
        text, code = (
            "".join(each[start:end] if active else blank(plain[start:end]) for start, end, active in waiting)
            for each in (plain, masked)
        )
        offset = waiting[0][0]
        for block in blocks(code):
            # Most functions in headers are never looked at.
            for start, end, is_body in (
                heads_and_bodies(code, *block) if self._included else [(*block, False)]
            ):
                expanded = self._expand(text[start:end], code[start:end], offset + start, is_body)
                self._pieces.append(Piece(self._path, offset + start, expanded))

    def _expand(self, block: str, code: str, offset: int, may_wait: bool = False) -> Expanded:
        file, macros, reading = self._file, self._run.macros, self._reading
        expanded = file.blocks.get(block) or file.earlier_blocks.get(block)
        if not expanded or expanded.macros != defined_among(expanded.names, macros):
            waiting = deferred(block, code, macros) if may_wait else None
            expanded = waiting or expand(block, macros, code, self._run.overrun)
        file.blocks[block] = expanded
        reading.names |= expanded.names
        for limit in expanded.overruns:
            span = Span(self._path, offset + limit.start, offset + limit.end)
            reading.overruns.append(Overrun(limit.name, limit.reason, span))
        if DEVICE_MACRO in expanded.macros or CHOOSING_MACRO in expanded.macros:
            self._note_written_tests(code, expanded.macros)
        self._spend(expanded.cost, offset)
        return expanded

    def _spend(self, tokens: int, offset: int) -> None:
        self._reading.cost += tokens
        if self._reading.cost > MAX_UNIT_MACRO_TOKENS:
            message = f"the macros of {self._path} expand past the limit of {MAX_UNIT_MACRO_TOKENS:,} tokens"
            raise Refusal(message, Span(self._path, offset, offset))
