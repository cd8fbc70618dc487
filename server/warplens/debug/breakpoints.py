"""The client's breakpoints, and where each really stops."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from itertools import count
from typing import Any

from warplens.debug.targets import Target
from warplens.project.checker import Checker
from warplens.project.files import SOURCE_SUFFIXES, absolute
from warplens.project.projects import Projects
from warplens_rules.analysis.debugging.recordings import Breakpoint, CannotShow
from warplens_rules.analysis.debugging.source import expression, stopping_line
from warplens_rules.model.program import Program
from warplens_rules.syntax.limits import Refusal


@dataclass
class Asked:
    """Lines count from 0. `line` and `why_not` are what has come of it."""

    id: int
    wanted: int
    condition: str | None
    message: str | None
    line: int = 0
    why_not: str | None = None
    placed: tuple[str, Breakpoint] | None = None


class Breakpoints:
    def __init__(self) -> None:
        self._by_file: dict[str, list[Asked]] = {}
        self._ids = count(1)

    def set(
        self, path: str, wanted: list[tuple[int, str | None, str | None]], target: Target | None
    ) -> list[Asked]:
        """Replaces those of the file. Before the launch they are held to the file alone."""
        path = absolute(path)
        asked = self._by_file[path] = [Asked(next(self._ids), *each) for each in wanted]
        _place(path, asked, target)
        return asked

    def place_all(self, target: Target) -> list[Asked]:
        """Gives those that have changed."""
        changed = []
        for path, asked in self._by_file.items():
            before = [(each.line, each.why_not) for each in asked]
            _place(path, asked, target)
            changed += [
                each for each, old in zip(asked, before, strict=True) if (each.line, each.why_not) != old
            ]
        return changed

    def by_line(self) -> dict[tuple[str, int], list[Breakpoint]]:
        found: dict[tuple[str, int], list[Breakpoint]] = {}
        for each in (each for asked in self._by_file.values() for each in asked):
            if each.placed:
                found.setdefault((each.placed[0], each.line), []).append(each.placed[1])
        return found


def _place(path: str, asked: list[Asked], target: Target | None) -> None:
    kernel = target.source.analysis.span(target.recording.launch.kernel.name_at) if target else None
    for each in asked:
        each.line, each.why_not, each.placed = each.wanted, None, None
    try:
        program, path = _program_with(path, target) if asked else (None, path)
    except (CannotShow, Refusal) as error:
        for each in asked:
            each.why_not = str(error)
        return
    for each in asked:
        assert program is not None
        try:
            line = stopping_line(program, path, each.wanted, kernel)
            condition = expression(program, each.condition) if each.condition else None
            message = _message(program, each.message) if each.message else None
            each.line, each.placed = line, (path, Breakpoint(each.id, condition, message))
        except CannotShow as error:
            each.why_not = str(error)


def _program_with(path: str, target: Target | None) -> tuple[Program, str]:
    """With the path as the program spells it, since the client may have followed a link."""
    if target:
        program, real = target.source.analysis.program, os.path.realpath(path)
        if own := next((each for each in program.files if os.path.realpath(each) == real), None):
            return program, own
    if not path.endswith(SOURCE_SUFFIXES):
        raise CannotShow("This is no CUDA file.")
    checker = Checker(target.project if target else Projects().of(path))
    return checker.workspace.program(path, checker.build(path).options), path


def _message(program: Program, text: str) -> tuple[Any, ...]:
    pieces = re.split(r"\{([^{}]*)\}", text)
    return tuple(expression(program, piece) if index % 2 else piece for index, piece in enumerate(pieces))
