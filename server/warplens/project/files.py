"""Reads a project's files for the analysis: from the editor's unsaved text, else from disk."""

from __future__ import annotations

import os
import re
import stat
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from warplens_rules.syntax.limits import MAX_FILE_SIZE, Refusal

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

CUDA_SUFFIXES = (".cu", ".cuh")
SOURCE_SUFFIXES = (*CUDA_SUFFIXES, ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl")
# Bounds the walk when a home folder or a whole disk is opened as the project.
MAX_LISTED_ENTRIES = 300_000

# Changes whenever a file does; None for a missing one.
Stamp: TypeAlias = tuple[int, int, int, int] | None
# Each .gitignore in force, outermost first: the folder that its patterns start at, and each pattern with
# some text that a path needs to match it. Compiling and trying all would take most of a listing's time.
_Ignores: TypeAlias = tuple[tuple[str, list[tuple[str, str]]], ...]
_NOT_LITERAL = re.compile(r"^!|[*?/\s]|[\[\\].*")


def absolute(path: str | os.PathLike[str]) -> str:
    """The one spelling of a path that the analysis uses. Links stay, so that editors recognise it."""
    return os.path.normpath(Path(path).absolute())


def _status(path: str) -> os.stat_result | None:
    """None for a folder too."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a `Path` takes longer to make than the call does)
    except (OSError, ValueError):
        return None
    return None if stat.S_ISDIR(status.st_mode) else status


def stamp(path: str) -> Stamp:
    status = _status(path)
    return (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino) if status else None


def read_text(path: str, limit: int = MAX_FILE_SIZE) -> str | None:
    """None when there is no such file. Encoding the text with `surrogateescape` gives the bytes back."""
    status = _status(path)
    if status is None:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise Refusal(f"{path} is a pipe or a device, not a regular file")
    if status.st_size > limit:
        raise Refusal(f"{path} is larger than the limit of {limit >> 20} MiB")
    try:
        with open(path, "rb") as stream:  # noqa: PTH123 (likewise)
            # Files under /proc claim to be regular and empty, and some never end.
            return stream.read(status.st_size).decode("utf-8", "surrogateescape")
    except OSError as error:
        raise Refusal(f"can't read {path}: {error.strerror}") from error


@lru_cache(maxsize=256)
def patterns(*lines: str) -> GitIgnoreSpec:
    """Patterns in the syntax of .gitignore. As in git, a malformed one matches nothing."""
    from pathspec import GitIgnoreSpec

    valid: list[Any] = []
    for line in lines:
        try:
            valid += GitIgnoreSpec.from_lines([line]).patterns
        except ValueError:
            continue
    return GitIgnoreSpec(valid)


class DiskReader:
    """`overlays` maps paths to unsaved text. A lone file's folder is listed without `recursive`."""

    def __init__(self, root: str, *, recursive: bool = True) -> None:
        self.root = root
        self._overlays: Mapping[str, str] = {}
        self._overlaid: dict[str, str] = {}
        self._identities: dict[str, tuple[Stamp, str]] = {}
        # A single pass over a project has no need to look at the disk twice.
        self.notices_changes = True
        self._recursive = recursive
        self._texts: dict[str, tuple[Stamp, str]] = {}
        self._listing: Sequence[str] | None = None
        self._matches: dict[str, list[str]] = {}

    @property
    def overlays(self) -> Mapping[str, str]:
        return self._overlays

    @overlays.setter
    def overlays(self, texts: Mapping[str, str]) -> None:
        self._overlays = texts
        self._overlaid = {self._identify(path, stamp(path)): text for path, text in texts.items()}

    def identity(self, path: str) -> str:
        """Equal for all paths of one file, as of its last read: through links, and in any case on Windows."""
        known = self._identities.get(path)
        return known[1] if known else self._identify(path, stamp(path))

    def _identify(self, path: str, now: Stamp) -> str:
        known = self._identities.get(path)
        if known is None or known[0] != now:
            known = self._identities[path] = (now, os.path.normcase(os.path.realpath(path)))
        return known[1]

    def read(self, path: str) -> str | None:
        # Each overlay is looked up once, since another thread may replace them.
        if (unsaved := self._overlays.get(path)) is not None:
            return unsaved
        if not self.notices_changes and path in self._texts:
            return self._overlaid.get(self.identity(path), self._texts[path][1])
        now = stamp(path)
        if now is None:
            self._texts.pop(path, None)
            return None
        if (unsaved := self._overlaid.get(self._identify(path, now))) is not None:
            self._texts.pop(path, None)
            return unsaved
        if (known := self._texts.get(path)) and known[0] == now:
            return known[1]
        text = read_text(path)
        if text is not None:
            self._texts[path] = (now, text)
        return text

    def matching(self, pattern: str) -> Sequence[str]:
        """The paths that a glob pattern gives, from the root."""
        if self.notices_changes or pattern not in self._matches:
            self._matches[pattern] = [*map(str, sorted(Path(self.root).glob(pattern)))]
        return self._matches[pattern]

    def files(self) -> Sequence[str]:
        """The same object until `relist` finds a difference."""
        if self._listing is None:
            self._listing = self._list()
        return self._listing

    def relist(self) -> bool:
        """Whether files came or went."""
        if self._listing is None or (listing := self._list()) == self._listing:
            return False
        self._listing = listing
        return True

    def _list(self) -> Sequence[str]:
        return tuple(sorted(sources_under(self.root, recursive=self._recursive)))


def sources_under(
    top: str, *, recursive: bool = True, suffixes: tuple[str, ...] = SOURCE_SUFFIXES
) -> Iterator[str]:
    """Leaves out hidden folders, Python environments, linked folders and what .gitignore files name."""
    pending: deque[tuple[str, _Ignores]] = deque([(top, _ignores_above(top))])
    budget = MAX_LISTED_ENTRIES
    while pending and budget > 0:
        folder, ignores = pending.popleft()
        try:
            with os.scandir(folder) as scan:
                entries = {entry.name: entry for entry in scan}
        except OSError:
            continue
        budget -= len(entries)
        if folder != top and ("pyvenv.cfg" in entries or "conda-meta" in entries):
            continue
        if ".gitignore" in entries:
            ignores += _ignores_of(Path(folder))
        for name, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                if recursive and not name.startswith(".") and not _ignored(entry.path + os.sep, ignores):
                    pending.append((entry.path, ignores))
            elif name.endswith(suffixes) and _is_file(entry) and not _ignored(entry.path, ignores):
                yield entry.path


def _is_file(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file()
    except OSError:  # A link that leads to itself, or through a closed folder.
        return False


def _ignores_above(folder: str) -> _Ignores:
    """Those of the enclosing checkout, unless they hide `folder` itself, which was asked for."""
    ignores: _Ignores = ()
    for parent in (Path(folder), *Path(folder).parents):
        if parent != Path(folder):
            ignores = _ignores_of(parent) + ignores
        if (parent / ".git").exists():
            ignores = _ignores_of(parent, ".git/info/exclude") + ignores
            return () if _ignored(folder + os.sep, ignores) else ignores
    return ()


def _ignores_of(folder: Path, name: str = ".gitignore") -> _Ignores:
    try:
        text = read_text(str(folder / name))
    except Refusal:
        return ()
    lines = [line for line in (text or "").splitlines() if line and not line.startswith("#")]
    needs = [(line, max(_NOT_LITERAL.split(line), key=len)) for line in lines]
    return ((str(folder).rstrip(os.sep) + os.sep, needs),) if lines else ()


def _ignored(path: str, ignores: _Ignores) -> bool:
    for folder, needs in reversed(ignores):
        relative = path[len(folder) :]
        lines = [line for line, needed in needs if needed in relative]
        if lines and (verdict := patterns(*lines).check_file(relative).include) is not None:
            return verdict
    return False
