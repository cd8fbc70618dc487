"""A reader for text that is on no disk."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path


class MemoryReader:
    """Holds files by their names in a project folder that need not exist."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = {self.path(name): text for name, text in texts.items()}

    @staticmethod
    def path(name: str) -> str:
        return str(Path("/project", name).absolute())

    def read(self, path: str) -> str | None:
        return self.texts.get(path)

    def files(self) -> Sequence[str]:
        return sorted(self.texts)
