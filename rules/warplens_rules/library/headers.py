"""Models of libraries, written in C++ over the primitives, and when each comes into sight.

A header under `models/` says so in comments that each fill a line:

    // namespaces: at torch    when the code names or opens one of them; by default the file's own name
    // names: gpuAtomicAdd     when it looks up one of these names, which stand in no namespace
    // headers: glm/           when it includes a header that is not read, and whose name starts so
    // sides: host device      by default `device`, since the host would launch with the sizes of our types

Several may fill one namespace. They may include each other, by their paths under `models/`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from warplens_rules.model.memory_reader import MemoryReader
from warplens_rules.model.program import Program
from warplens_rules.model.workspace import Workspace

_FOLDER = Path(__file__).with_name("models")
_SETTING = re.compile(r"\n// (namespaces|names|headers|sides): (.*)")


@cache
def _texts() -> dict[str, str]:
    files = sorted(_FOLDER.rglob("*.h"))
    return {file.relative_to(_FOLDER).as_posix(): file.read_text(encoding="utf-8") for file in files}


@cache
def _settings(file: str) -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {}
    for key, listed in _SETTING.findall("\n" + _texts()[file]):
        settings.setdefault(key, []).extend(listed.split())
    if settings.keys() <= {"sides"}:
        settings["namespaces"] = [Path(file).stem]
    return settings


@cache
def triggers(kind: str, device: bool) -> dict[str, list[str]]:
    """The models for each of the `namespaces`, `names` or `headers`."""
    found: dict[str, list[str]] = {}
    for file in _texts():
        settings = _settings(file)
        if ("device" if device else "host") in settings.get("sides", ["device"]):
            for word in settings.get(kind, ()):
                found.setdefault(word, []).append(file)
    return found


def included_by(program: Program, device: bool) -> Iterator[str]:
    unread = {each.name for each in program.readings[device].includes if each.path is None}
    for start, files in triggers("headers", device).items():
        if any(name.startswith(start) for name in unread):
            yield from files


@cache
def _workspace() -> Workspace:
    return Workspace(MemoryReader(_texts()))


@cache
def read(file: str) -> Program:
    """A unit of its own, out of reach of the user's macros. Its declarations are parsed as they are named."""
    return _workspace().rooted_at(MemoryReader.path(file))
