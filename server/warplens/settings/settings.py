"""Every setting, and how layers of them combine. docs/settings.md describes each key."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from warplens.settings import values

T = TypeVar("T")


def _key(default: T, read: Callable[[object], T], *, user_only: bool = False, path: bool = False) -> T:
    """A repository's files can't set a `user_only` key. A `path` is made absolute."""
    return field(default=default, metadata={"read": read, "user_only": user_only, "path": path})


@dataclass(frozen=True)
class Settings:
    # None leaves the choice to the build's flags, the local GPU or the default.
    arch: str | None = _key(None, values.architecture)
    include_dirs: tuple[str, ...] = _key((), values.texts, path=True)
    defines: tuple[str, ...] = _key((), values.defines)
    std: str | None = _key(None, values.one_of("c++11", "c++14", "c++17", "c++20"))
    compile_commands: str | None = _key(None, values.text, path=True)

    select: tuple[str, ...] | None = _key(None, values.rule_names)
    ignore: tuple[str, ...] = _key((), values.rule_names)
    per_file_ignores: tuple[tuple[str, tuple[str, ...]], ...] = _key((), values.rule_names_by_pattern)
    exclude: tuple[str, ...] = _key((), values.texts)
    block: tuple[int, int, int] | None = _key(None, values.shape)
    grid: tuple[int, int, int] | None = _key(None, values.shape)
    fail_on: str = _key("warning", values.one_of("error", "warning", "information", "hint", "never"))

    beside_clangd: bool = _key(False, values.boolean)
    compiler_diagnostics: bool | None = _key(None, values.boolean)
    background_compile: bool = _key(True, values.boolean)
    code_lenses: bool = _key(True, values.boolean)
    inlay_hints: bool = _key(True, values.boolean)
    run_on: str = _key("auto", values.one_of("auto", "gpu", "cpu"))

    toolkit: str | None = _key(None, values.text, user_only=True, path=True)
    command_prefix: tuple[str, ...] = _key((), values.command, user_only=True)
    remote_python: str = _key("python3", values.text, user_only=True)
    # None compiles behind the prefix only where this machine has no compiler.
    compile_remotely: bool | None = _key(None, values.boolean, user_only=True)
    compile_timeout: float = _key(60.0, values.seconds, user_only=True)
    cache_size_mb: int = _key(1024, values.integer_from(0), user_only=True)
    run_on_save: str = _key("after-run", values.one_of("after-run", "always", "never"), user_only=True)
    run_timeout: float = _key(10.0, values.seconds, user_only=True)
    run_memory_mb: int = _key(2048, values.integer_from(1), user_only=True)
    gpu: int = _key(0, values.integer_from(0), user_only=True)

    @property
    def shows_compiler_diagnostics(self) -> bool:
        return not self.beside_clangd if self.compiler_diagnostics is None else self.compiler_diagnostics


KEYS = {entry.name.replace("_", "-"): entry for entry in fields(Settings)}

# A later layer adds to these, ahead of what the earlier ones gave, and replaces all others.
_ACCUMULATING = ("include-dirs", "defines", "ignore", "per-file-ignores", "exclude")
# Each entry of these stands by itself, unlike a word of a command.
_OF_ENTRIES = (*_ACCUMULATING, "select")
# Keys of the editors' own plug-ins, in the same section.
_PLUGIN_KEYS = ("server", "serverPath", "trace", "views")


@dataclass(frozen=True)
class Layer:
    """Settings from one place. Relative paths start at `folder`, or else at the project's root."""

    origin: str
    values: Mapping[str, object]
    trusted: bool
    folder: str | None = None


def editor_layer(section: object, *, trusted: bool) -> Layer:
    if isinstance(section, dict) and "warplens" in section:
        section = section["warplens"]
    items = section.items() if isinstance(section, dict) else ()
    return Layer("the editor's settings", {k: v for k, v in items if k not in _PLUGIN_KEYS}, trusted)


@dataclass(frozen=True)
class Combined:
    settings: Settings
    # Where each key that was set came from.
    origins: Mapping[str, str]
    # One line for each setting, or entry of one, that was wrong and so left out.
    problems: tuple[str, ...]


def combine(layers: Iterable[Layer], root: str) -> Combined:
    """Later layers win."""
    chosen: dict[str, Any] = {}
    origins: dict[str, str] = {}
    problems: list[str] = []
    for layer in layers:
        for spelling, raw in layer.values.items():
            if raw is None or raw in ("", [], {}):  # What editors send for a setting that is not set.
                continue
            key = re.sub(r"_|(?<=[a-z])(?=[A-Z])", "-", spelling).lower()
            slips: list[ValueError] = []
            try:
                sound = _sound_entries(KEYS[key].metadata["read"], raw, slips) if key in _OF_ENTRIES else raw
                value = None if slips and not sound else _read(key, sound, layer, root)
            except ValueError as error:
                value, slips = None, [error]
            problems += (f"{layer.origin}: setting `{spelling}`: {slip}" for slip in slips)
            if value is None:
                continue
            if key in _ACCUMULATING and key in chosen:
                value = _accumulated(key, chosen[key], value)
            chosen[key], origins[key] = value, layer.origin
    settings = Settings(**{KEYS[key].name: value for key, value in chosen.items()})
    return Combined(settings, origins, tuple(problems))


def _sound_entries(read: Callable[[object], object], raw: object, slips: list[ValueError]) -> object:
    """A list, or a table of lists, without the entries that `read` refuses. Those go to `slips`."""

    def is_sound(alone: object) -> bool:
        try:
            read(alone)
        except ValueError as slip:
            slips.append(slip)
            return False
        return True

    if isinstance(raw, list | tuple):
        return [entry for entry in raw if is_sound([entry])]
    if not isinstance(raw, dict):
        return raw
    return {
        name: [entry for entry in entries if is_sound({name: [entry]})]
        for name, entries in raw.items()
        if is_sound({name: [] if isinstance(entries, list) else entries})
    }


def _accumulated(key: str, earlier: tuple[Any, ...], later: tuple[Any, ...]) -> tuple[Any, ...]:
    if key == "defines":
        redefined = {define.partition("=")[0] for define in later}
        earlier = tuple(define for define in earlier if define.partition("=")[0] not in redefined)
    return tuple(dict.fromkeys(later + earlier))


def _read(key: str, raw: object, layer: Layer, root: str) -> Any:
    if key not in KEYS:
        close = get_close_matches(key, KEYS, n=1)
        raise ValueError("there is no such setting" + (f"; did you mean `{close[0]}`?" if close else ""))
    about = KEYS[key].metadata
    if about["user_only"] and not layer.trusted:
        raise ValueError("ignored, because a repository can't choose this; set it in your user settings")
    value = about["read"](raw)
    if not about["path"]:
        return value
    folder = layer.folder or root
    return _absolute(value, folder) if isinstance(value, str) else tuple(_absolute(v, folder) for v in value)


def _absolute(path: str, folder: str) -> str:
    return os.path.normpath(Path(folder) / (Path(path).expanduser() if path.startswith("~/") else path))
