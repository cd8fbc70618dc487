"""Findings that a project has accepted for now. They are known by their code, so lines may move."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from warplens.cli.common import UsageError
from warplens.cli.results import NOT_ANALYSED, FileResult, Result
from warplens.cli.rewriting import write_atomically
from warplens.project.files import absolute, read_text

_VERSION = 1
_MAX_BYTES = 256 << 20


class Entry(NamedTuple):
    """`path` starts at the baseline's folder."""

    path: str
    rule: str
    function: str
    code: str


def code_of(finding: Result) -> str:
    """The finding's line, without its spacing or a comment at its end."""
    place = finding.place
    comment = place.source.find("//", place.column)
    return "".join(place.source[: comment if comment >= 0 else None].split())


class Baseline:
    def __init__(self, name: str, rules_for: Callable[[str], Collection[str]]) -> None:
        self._name = name
        self._file = Path(absolute(name))
        self._rules_for = rules_for
        text = read_text(str(self._file), _MAX_BYTES)
        self.exists = text is not None
        self._entries = self._parse(text) if text and text.strip() else []

    def _parse(self, text: str) -> list[Entry]:
        try:
            content = json.loads(text.removeprefix("\ufeff"))
            if content["version"] != _VERSION:
                raise UsageError(f"{self._name} was written by a newer Warplens")
            return [Entry(*(str(entry[key]) for key in Entry._fields)) for entry in content["accepted"]]
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            advice = "name a new file, and --update-baseline writes it"
            raise UsageError(f"{self._name} is not a Warplens baseline ({error!r}); {advice}") from error

    def update(self, files: Sequence[FileResult]) -> int:
        """Accepts these findings, and says how many. What this run did not look for stays as it is."""
        kept = Counter(self._entries) - Counter(self._in_scope([x for x in files if not x.failures]))
        entries = [entry for entry in kept.elements() if (self._file.parent / entry.path).exists()]
        accepted = [self._entry(finding) for file in files for finding in (*file.findings, *file.unparsed)]
        self._entries = sorted((Counter(entries) | Counter(accepted)).elements())
        rows = ",\n".join(f"  {json.dumps(entry._asdict())}" for entry in self._entries)
        try:
            write_atomically(str(self._file), f'{{"version": {_VERSION}, "accepted": [\n{rows}\n]}}\n')
        except OSError as error:
            raise UsageError(f"can't write {self._name}: {error.strerror}") from error
        return len(accepted)

    def subtract(self, files: Sequence[FileResult]) -> tuple[int, int]:
        """Takes accepted findings out of `files`. Says how many, and how many entries matched nothing."""
        left = Counter(self._in_scope(files))
        total = left.total()
        # The second round finds those whose function was renamed.
        for blanks in ({}, {"function": ""}):
            left = Counter(entry._replace(**blanks) for entry in left.elements())
            for findings in (each for file in files for each in (file.findings, file.unparsed)):
                new = []
                for finding in findings:
                    if left[entry := self._entry(finding)._replace(**blanks)] > 0:
                        left[entry] -= 1
                    else:
                        new.append(finding)
                findings[:] = new
        return total - left.total(), left.total()

    def _in_scope(self, files: Sequence[FileResult]) -> list[Entry]:
        rules = {
            self._relative(file.path): {*self._rules_for(file.path), NOT_ANALYSED}
            for file in files
            if not file.error
        }
        return [entry for entry in self._entries if entry.rule in rules.get(entry.path, ())]

    def _entry(self, finding: Result) -> Entry:
        return Entry(self._relative(finding.place.path), finding.rule, finding.function, code_of(finding))

    def _relative(self, path: str) -> str:
        same_drive = Path(path).drive == self._file.drive
        return Path(os.path.relpath(path, self._file.parent) if same_drive else path).as_posix()
