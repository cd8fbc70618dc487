"""The project that a file belongs to: its root, its settings and its files."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from warplens.project.files import Stamp, absolute, patterns, read_text, stamp
from warplens.project.watched_reader import WatchedReader
from warplens.settings.settings import Layer, Settings, combine
from warplens.settings.values import rule_names
from warplens_rules.syntax.limits import Refusal

_MAX_SETTINGS_BYTES = 2**20


def user_settings_path() -> str:
    from platformdirs import user_config_path

    default = user_config_path("warplens", appauthor=False) / "warplens.toml"
    return absolute(os.environ.get("WARPLENS_CONFIG") or default)


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("WARPLENS_CACHE") or user_cache_path("warplens", appauthor=False))


def _is_root(folder: Path) -> bool:
    """Whether it holds settings or is a git checkout."""
    if stamp(str(folder / "warplens.toml")) or os.access(folder / ".git", os.F_OK):
        return True
    try:
        return "[tool.warplens" in (read_text(str(folder / "pyproject.toml"), _MAX_SETTINGS_BYTES) or "")
    except Refusal:
        return False


class Project:
    """`overrides`, from the editor or the command line, win over the project's and the user's files."""

    settings: Settings
    origins: Mapping[str, str]
    problems: tuple[str, ...]
    # Whether a settings file could not be read at all.
    unreadable: bool

    def __init__(self, root: str, overrides: Sequence[Layer] = (), *, recursive: bool = True) -> None:
        self.root = root
        self.reader = WatchedReader(root, recursive=recursive)
        self._files = (
            user_settings_path(),
            *(str(Path(root, n)) for n in ("pyproject.toml", "warplens.toml")),
        )
        self._loaded: tuple[list[Stamp], Sequence[Layer]] | None = None
        self.reload(overrides)

    def reload(self, overrides: Sequence[Layer]) -> bool:
        """Whether the settings' files or `overrides` have changed. Cheap when they have not."""
        state = ([stamp(file) for file in self._files], overrides)
        if state == self._loaded:
            return False
        self._loaded = state
        layers, failures = [], []
        for file in self._files:
            try:
                layers.append(_layer(file, is_user=file == self._files[0]))
            except (Refusal, ValueError, RecursionError) as error:
                failures.append(f"{file}: can't read the settings: {error}")
        combined = combine([*layers, *overrides], self.root)
        self.settings, self.origins = combined.settings, combined.origins
        self.problems, self.unreadable = (*failures, *combined.problems), bool(failures)
        return True

    def excludes(self, path: str) -> bool:
        return self._matches(self.settings.exclude, path)

    def ignored_rules(self, path: str) -> frozenset[str]:
        if self.excludes(path):
            return frozenset(rule_names(["all"]))
        by_path = (
            names for pattern, names in self.settings.per_file_ignores if self._matches([pattern], path)
        )
        return frozenset(self.settings.ignore).union(*by_path)

    def rules_for(self, path: str) -> list[str]:
        ignored = self.ignored_rules(path)
        return [rule for rule in self.settings.select or rule_names(["all"]) if rule not in ignored]

    def _matches(self, lines: Sequence[str], path: str) -> bool:
        if not lines or not Path(path).is_relative_to(self.root):
            return False
        return patterns(*lines).match_file(Path(path).relative_to(self.root))


def _layer(file: str, *, is_user: bool) -> Layer:
    text = (read_text(file, _MAX_SETTINGS_BYTES) or "").removeprefix("\ufeff")
    if is_user or Path(file).name != "pyproject.toml":
        table = tomllib.loads(text)
    else:
        tools = tomllib.loads(text).get("tool") if "warplens" in text else None
        table = tools.get("warplens", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise ValueError("expected a table of settings")
    return Layer(file, table, trusted=is_user, folder=str(Path(file).parent))


class Projects:
    """Finds and keeps each file's project. `folders` serve as roots for files that have none."""

    def __init__(
        self, overrides: Sequence[Layer] = (), folders: Iterable[str] = (), *, notices_changes: bool = True
    ) -> None:
        self.overrides = overrides
        self.folders = list(folders)
        self._known: dict[tuple[str, bool], Project] = {}
        self._root_of = self._find_root if notices_changes else cache(self._find_root)

    def _find_root(self, path: str) -> str | None:
        """The nearest one, from `path` up."""
        folder, parent = Path(path), os.path.split(path)[0]
        if _is_root(folder):
            return str(folder)
        return self._root_of(parent) if parent != path else None

    def of(self, path: str) -> Project:
        folder = os.path.split(path)[0] if stamp(path) else path
        enclosing = (top for top in self.folders if Path(path).is_relative_to(top))
        root = self._root_of(folder) or min(enclosing, key=len, default=None)
        key = (root or str(Path(path).parent), root is not None)
        if key not in self._known:
            self._known[key] = Project(key[0], self.overrides, recursive=key[1])
        return self._known[key]

    def keep_only(self, projects: Iterable[Project]) -> None:
        kept = set(projects)
        self._known = {key: project for key, project in self._known.items() if project in kept}
