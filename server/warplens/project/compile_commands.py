"""Finds a project's compile_commands.json, and in it the command for a file."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from warplens.project.command_words import is_for_windows, split_command
from warplens.project.compiler_arguments import Arguments, read_arguments
from warplens.project.files import DiskReader, Stamp, read_text, stamp
from warplens_rules.syntax.limits import Refusal

_NAME = "compile_commands.json"
_MAX_BYTES = 256 << 20


class Command(NamedTuple):
    """`file` is the one that the command compiles, which may be another than was asked for."""

    file: str
    arguments: Arguments
    is_for_windows: bool


class _Entry(NamedTuple):
    folder: str
    command: str | tuple[str, ...]


def find_database(path: str, reader: DiskReader, setting: str | None) -> str | None:
    if setting:
        return str(Path(setting, _NAME)) if Path(setting).is_dir() else setting
    return next(filter(stamp, _usual_places(path, reader)), None)


def _usual_places(path: str, reader: DiskReader) -> Iterator[str]:
    top, file = Path(reader.root), Path(path)
    for folder in file.parents[: -len(top.parts) + 1 or None] if file.is_relative_to(top) else ():
        yield f"{folder}{os.sep}{_NAME}"
        yield f"{folder}{os.sep}build{os.sep}{_NAME}"
    for pattern in ("build*", "cmake-build-*", "build/*", "out/build/*"):
        yield from reader.matching(f"{pattern}/{_NAME}")


def command_for(database: str, path: str, includers: Callable[[], Iterable[str]]) -> Command | None:
    """The file's own, else an includer's, else that of the nearest CUDA file. Raises ValueError."""
    entries = _load(database, stamp(database))
    if isinstance(entries, str):
        raise ValueError(entries)
    file: str | None = os.path.realpath(path)
    if file not in entries:
        including = () if path.endswith(".cu") else sorted(map(os.path.realpath, includers()))
        candidates = [file for file in including if file in entries]
        candidates = candidates or [file for file in entries if file.endswith(".cu")]
        file = max(candidates, key=lambda file: _closeness(file, os.path.realpath(path)), default=None)
    if file is None:
        return None
    folder, command = entries[file]
    return _read(file, folder, command)


def _read(file: str, folder: str, command: str | tuple[str, ...]) -> Command:
    windows = is_for_windows(command if isinstance(command, str) else " ".join(command))
    words = split_command(command, windows=windows) if isinstance(command, str) else command
    return Command(file, read_arguments(words, folder, windows=windows), windows)


def _closeness(file: str, path: str) -> tuple[bool, int]:
    return file.endswith(".cu"), len(set(Path(file).parents) & set(Path(path).parents))


@lru_cache(maxsize=4)
def _load(database: str, _stamp: Stamp) -> dict[str, _Entry] | str:
    """The entries by file, or why there are none."""
    try:
        text = read_text(database, _MAX_BYTES)
        if text is None:
            return "there is no such file"
        listed = json.loads(text.removeprefix("\ufeff"))
    except (Refusal, ValueError, RecursionError) as error:
        return str(error)
    if not isinstance(listed, list):
        return "expected a list of commands"
    entries: dict[str, _Entry] = {}
    for item in listed:
        match item:
            case {"file": str(file), "directory": str(directory), "arguments": list(words)}:
                command: str | tuple[str, ...] = tuple(map(str, words))
            case {"file": str(file), "directory": str(directory), "command": str(command)}:
                pass
            case _:
                continue
        if "\0" not in file + directory:
            folder = str(Path(database).parent / directory)
            entries.setdefault(os.path.realpath(Path(folder, file)), _Entry(folder, command))
    return entries
