"""From the addresses in a built program to its names and lines."""

from __future__ import annotations

import os
import re
import subprocess
from bisect import bisect_right
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from warplens.worker.programs.building import tool

Place = tuple[str, int]


class Symbol(NamedTuple):
    address: int
    size: int
    name: str


class Binary:
    """`files` are the user's."""

    def __init__(self, executable: Path, files: Collection[str]) -> None:
        self._executable, self._files = executable, files
        # Where the program has been loaded.
        self.start = 0
        # An address in each function that stands for a kernel in the host code.
        self.stubs: set[int] = set()

    def _ask(self, *command: str | Path) -> str:
        return os.fsdecode(subprocess.run(command, capture_output=True, check=False).stdout)

    @cached_property
    def symbols(self) -> list[Symbol]:
        table = self._ask(tool("nm"), "--portability", "--defined-only", self._executable)
        rows = re.findall(r"^(\S+) \w (\w+) (\w+)", table, re.MULTILINE)
        return sorted(
            Symbol(self.start + int(address, 16), int(size, 16), name) for name, address, size in rows
        )

    def symbol_at(self, address: int) -> Symbol | None:
        index = bisect_right(self.symbols, address, key=lambda symbol: symbol.address) - 1
        symbol = self.symbols[index] if index >= 0 else None
        return symbol if symbol and address < symbol.address + symbol.size else None

    def places(self, frames: Sequence[int]) -> tuple[Place, ...]:
        """The user's lines among return addresses, innermost first. A launch starts at its call."""
        stubs = {*map(self.symbol_at, self.stubs)} - {None}
        inside = [at for at, frame in enumerate(frames) if stubs and self.symbol_at(frame - 1) in stubs]
        frames = frames[inside[-1] + 1 :] if inside else frames
        addresses = [hex(frame - 1 - self.start) for frame in frames if frame > self.start]
        lines = self._ask(tool("addr2line"), "-i", "-e", self._executable, *addresses) if addresses else ""
        found = (
            (self._own(path), int(line))
            for path, line in re.findall(r"^(.*):(\d+)(?: \(.*\))?$", lines, re.MULTILINE)
        )
        return tuple(dict.fromkeys((path, line) for path, line in found if path))

    def _own(self, path: str) -> str | None:
        """The compiler has reached a folder with an odd name through a link."""
        if (path := os.path.normpath(path)) in self._files:
            return path
        linked = re.search(r"/link\d+(/.*)", path)
        return next((file for file in self._files if linked and file.endswith(linked[1])), None)

    def where(self, frames: Sequence[int]) -> str:
        """`main.cu:7`."""
        return next(
            (f"{Path(path).name}:{line}" for path, line in self.places(frames)), "a line out of sight"
        )
