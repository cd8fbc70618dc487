"""A reader that can tell whether anything that it has answered is no longer so."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import suppress

from warplens.project.files import DiskReader
from warplens_rules.syntax.limits import Refusal


class WatchedReader(DiskReader):
    """A file that was missing or refused counts as an answer too: it may come back."""

    def __init__(self, root: str, *, recursive: bool = True) -> None:
        super().__init__(root, recursive=recursive)
        # Set by whichever thread first meets a difference, and cleared by the one that acts on it.
        self.has_changed = False
        self._answers: dict[str, object] = {}
        self._surveying = threading.Lock()

    def read(self, path: str) -> str | None:
        if not self.notices_changes or path in self.overlays:
            self._answers.pop(path, None)
            return super().read(path)
        answer: object = None
        try:
            answer = text = super().read(path)
        except Refusal as refusal:
            answer = refusal.args
            raise
        finally:
            if self._answers.setdefault(path, answer) != answer:
                self.has_changed = True
            self._answers[path] = answer
        return text

    def reread(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(Refusal):
                self.read(path)

    def survey(self) -> None:
        """Looks again at all that was ever asked for, and for files that came or went."""
        with self._surveying:
            self.reread(list(self._answers))
            if self.relist():
                self.has_changed = True
