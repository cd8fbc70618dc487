"""Models of libraries, written in C++ over the primitives. `models/NAME.h` supplies `namespace NAME`.

Only the device's reading sees them, since the host would launch with the sizes of our types.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

from warplens_rules.model.memory_reader import MemoryReader
from warplens_rules.model.program import Program
from warplens_rules.model.workspace import Workspace

_FOLDER = Path(__file__).with_name("models")


@cache
def _files() -> dict[str, Path]:
    return {file.stem: file for file in _FOLDER.glob("*.h")}


def model_of(namespace: str) -> Program | None:
    return _read(_files()[namespace]) if namespace in _files() else None


@cache
def _read(file: Path) -> Program:
    """A unit of its own, out of reach of the user's macros. Its declarations are parsed as they are named."""
    reader = MemoryReader({file.name: file.read_text(encoding="utf-8")})
    return Workspace(reader).program(reader.path(file.name))
