"""Paths as code hosts read them: from the root of the repository, wherever the command was run."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path


def repository_root(path: str) -> Path:
    """The current folder's checkout; outside any, the file's own; else the current folder."""
    return _checkout(Path.cwd()) or _checkout(Path(path).parent) or Path.cwd()


def in_repository(path: str) -> str:
    """Absolute for a file outside it."""
    root = repository_root(path)
    for file in (Path(path), Path(path).resolve()):
        if file.is_relative_to(root):
            return file.relative_to(root).as_posix()
    return Path(path).as_posix()


@lru_cache(maxsize=256)
def _checkout(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
