"""Versions of files, as a search across the project sees them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from warplens_rules.syntax.text import occurrences

_INCLUDE = re.compile(r'#[ \t]*include[ \t]*("[^"\n]+"|<[^>\n]+>)')
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/")
_CONTEXT = 400
# A fingerprint costs about as much as this many searches.
_ANSWERS_KEPT = 12
# Digits go too: tables of numbers hold most of the words of some projects.
_LETTERS = bytes(code if code < 128 and chr(code).isidentifier() else ord(" ") for code in range(256))

_NO_HASHES = np.empty(0, np.uint16)


def _runs_of_letters(text: str) -> list[bytes]:
    return text.encode("ascii", "replace").translate(_LETTERS).split()


class IndexedFile:
    def __init__(self, text: str) -> None:
        self.text = text
        self.headers = tuple(_INCLUDE.findall(text))
        # The low 16 bits of the hash of each of its runs of letters.
        self.fingerprint: Any = None
        self._answers: dict[tuple[str, str | None], bool] = {}

    def take_fingerprint(self) -> None:
        if self.fingerprint is None:
            runs = set(_runs_of_letters(self.text))
            self.fingerprint = np.fromiter(map(hash, runs), np.int64, len(runs)).astype(np.uint16)

    def mentions(self, name: str, line: str | None) -> bool:
        """Whether it holds the word `name`; with `line`, on a line that matches that pattern."""
        if (name, line) not in self._answers:
            if len(self._answers) == _ANSWERS_KEPT:
                self._answers.clear()
                self.take_fingerprint()
            self._answers[name, line] = self._search(name, line)
        return self._answers[name, line]

    def _search(self, name: str, line: str | None) -> bool:
        for at in occurrences(self.text, name):
            earliest = max(at - _CONTEXT, 0)
            start = self.text.rfind("\n", earliest, at) + 1 or earliest
            around = self.text[start : at + len(name) + 10 * _CONTEXT]
            if line is None or re.match(line, _COMMENT.sub("", around)):
                return True
        return False


class FileSearch:
    """Searches many files. One scan of all their fingerprints rules most of them out."""

    def __init__(self, files: Sequence[tuple[str, IndexedFile]]) -> None:
        self.files = files
        self._hashes: Any = None
        self._ends: Any = None
        # The positions of the files that `_hashes` says nothing of.
        self._unknown: list[int] = []

    def mentioning(self, name: str, line: str | None) -> list[str]:
        files = map(self.files.__getitem__, self._candidates(name))
        return [path for path, file in files if file.mentions(name, line)]

    def _candidates(self, name: str) -> Sequence[int]:
        run = max(_runs_of_letters(name), key=len, default=None)
        if run is None or not self.files:
            return range(len(self.files))
        if self._hashes is None or any(self.files[at][1].fingerprint is not None for at in self._unknown):
            self._join_fingerprints()
        hits = np.flatnonzero(self._hashes == hash(run) & 0xFFFF)
        return sorted({*self._ends.searchsorted(hits, "right").tolist(), *self._unknown})

    def _join_fingerprints(self) -> None:
        taken = [file.fingerprint for _, file in self.files]
        self._unknown = [at for at, each in enumerate(taken) if each is None]
        parts = [_NO_HASHES if each is None else each for each in taken]
        self._hashes, self._ends = np.concatenate(parts), np.cumsum([len(part) for part in parts])
