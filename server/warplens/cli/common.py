"""What the subcommands share: flags, exit statuses, and the way from a file to its project."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from warplens.project.files import absolute
from warplens.project.projects import Project, Projects
from warplens.settings import values
from warplens.settings.settings import KEYS, Layer

T = TypeVar("T")

CLEAN, FAILED, BAD_USAGE = 0, 1, 2

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class UsageError(Exception):
    """Ends the command with this message and exit status 2."""


def flag_type(read: Callable[[str], T]) -> Callable[[str], T]:
    """Makes argparse show the reader's own message."""

    def convert(word: str) -> T:
        try:
            return read(word)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


def add_common_flags(parser: argparse.ArgumentParser, formats: Sequence[str] = ("text", "json")) -> None:
    parser.add_argument(
        "--arch", type=flag_type(values.architecture), metavar="sm_XX", help="the GPU architecture"
    )
    parser.add_argument(
        "-I", dest="include_dirs", action="append", metavar="DIR", help="look for headers in this folder"
    )
    parser.add_argument(
        "-D",
        dest="defines",
        action="append",
        type=flag_type(lambda word: values.defines([word])[0]),
        metavar="NAME[=V]",
        help="define a macro",
    )
    parser.add_argument("--format", choices=formats, default="text", help="the output's format")


def overrides(arguments: argparse.Namespace) -> list[Layer]:
    """Each flag whose `dest` is a field of `Settings` overrides that setting."""
    given = {key: getattr(arguments, entry.name, None) for key, entry in KEYS.items()}
    return [Layer("the command line", given, trusted=True, folder=str(Path.cwd()))]


def existing(name: str) -> str:
    """The absolute path of a file or folder that the user named."""
    if not os.access(name, os.F_OK):
        raise UsageError(f"{name}: no such file or folder")
    return absolute(name)


def open_file(arguments: argparse.Namespace, name: str) -> tuple[Project, str]:
    """The project of the file that the user named, and the file's absolute path."""
    path = existing(name)
    if Path(path).is_dir():
        raise UsageError(f"{name} is a folder; name a file")
    project = Projects(overrides(arguments)).of(path)
    report_settings(project)
    return project, path


def report_settings(*projects: Project) -> None:
    """A wrong setting is left out with a warning; a settings file that can't be read ends the command."""
    for project in projects:
        if project.unreadable:
            raise UsageError(project.problems[0])
    for problem in dict.fromkeys(problem for project in projects for problem in project.problems):
        warn(problem)


def warn(message: str) -> None:
    print(f"warplens: {without_controls(message)}", file=sys.stderr)


def without_controls(text: str) -> str:
    """A file's own control characters must not drive the terminal."""
    return _CONTROL.sub(" ", text)


def shown(path: str) -> str:
    """A path as output spells it: relative when it lies under the current folder."""
    return _seen_from(os.getcwd(), path)  # noqa: PTH109 (making a `Path` is the cost that the cache spares)


@lru_cache(maxsize=64)
def _seen_from(folder: str, path: str) -> str:
    file = Path(path)
    return (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()
