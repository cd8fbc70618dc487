"""The arguments of `launch`, and the file and kernel that they name."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from warplens.debug.wire import Refused, field
from warplens.project.files import absolute
from warplens.project.projects import Project, Projects
from warplens.run.sources import lines_of
from warplens.settings.settings import editor_layer
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model.ir import Function
from warplens_rules.model.run_comments import kernel_comments
from warplens_rules.model.run_request import Shape


@dataclass(frozen=True)
class Configuration:
    """`line` and `comment` count from 0 here. `stops_on_entry` is None for "where no breakpoint is set"."""

    path: str
    kernel: str | None
    line: int | None
    comment: int | None
    template: tuple[str, ...]
    finding: str | None
    program_launch: int | None
    program_arguments: tuple[str, ...]
    block: Shape | None
    thread: Shape | None
    only_block: bool
    stops_on_entry: bool | None
    never_stops: bool
    settings: dict[str, Any] | None

    def project(self) -> Project:
        """A repository can ship a launch.json, so its settings are trusted no more than a warplens.toml."""
        project = Projects([editor_layer(self.settings, trusted=False)]).of(self.path)
        if project.unreadable:
            raise Refused(project.problems[0])
        return project


def configuration(arguments: dict[str, Any]) -> Configuration:
    if not (program := field(arguments, "program", str)):
        raise Refused('The launch needs `program`, the CUDA file with the kernel, such as "saxpy.cu".')
    path = absolute(Path(field(arguments, "cwd", str) or "", program))
    if "\0" in path or not Path(path).exists():
        raise Refused(f"{path}: there is no such file.")
    if Path(path).is_dir():
        raise Refused(f"{path} is a folder. `program` is the CUDA file with the kernel.")
    line, comment = _counted(arguments, "line"), _counted(arguments, "comment")
    is_auto = arguments.get("stopOnEntry") == "auto"
    return Configuration(
        path=path,
        kernel=field(arguments, "kernel", str) or None,
        line=line and line - 1,
        comment=comment and comment - 1,
        template=tuple(map(str, field(arguments, "template", list) or ())),
        finding=field(arguments, "finding", str),
        program_launch=_counted(arguments, "programLaunch"),
        program_arguments=tuple(map(str, field(arguments, "args", list) or ())),
        block=_index(arguments, "block"),
        thread=_index(arguments, "thread"),
        only_block=bool(field(arguments, "onlyBlock", bool)),
        stops_on_entry=None if is_auto else bool(field(arguments, "stopOnEntry", bool)),
        never_stops=bool(field(arguments, "noDebug", bool)),
        settings=field(arguments, "settings", dict),
    )


def _counted(arguments: dict[str, Any], name: str) -> int | None:
    """VS Code's `${lineNumber}` comes as text."""
    value = arguments.get(name)
    is_written = isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}", value)
    number = int(str(value)) if is_written else field(arguments, name, int)
    if number is not None and number < 1:
        raise Refused(f"`{name}` counts from 1.")
    return number


def _index(arguments: dict[str, Any], name: str) -> Shape | None:
    value = arguments.get(name)
    return None if value is None or value is False else index_in(str(value), name)


def index_in(text: str, what: str) -> Shape:
    """`5`, `5,2` or `(5, 2, 0)`."""
    words = text.strip(" ()[]").replace(",", " ").split()
    if not 1 <= len(words) <= 3 or not all(re.fullmatch(r"[0-9]{1,10}", word) for word in words):
        raise Refused(f"A {what} is one to three whole numbers, such as `5` or `5,2`, not `{text.strip()}`.")
    x, y, z, *_ = *map(int, words), 0, 0
    return x, y, z


def chosen_kernel(analysis: Analysis, name: str | None, line: int | None) -> Function:
    """Of those with the name: the one on the line, the only one, or the only one with a run comment."""
    file = Path(analysis.path).name
    kernels = [k for k in analysis.kernels if name is None or f"::{k.qualified_name}".endswith(f"::{name}")]
    if not kernels:
        others = f"; it has {_listed(analysis.kernels)}" if analysis.kernels else ""
        raise Refused(f"{file} has no kernel{f' `{name}`' if name else ''}{others}.")
    runs = {k: kernel_comments(analysis.program, k, analysis.constant).runs for k in kernels}
    spans = {k: [analysis.span(k), *(run.span for run in runs[k] if run.span)] for k in kernels}
    here = [k for k in kernels if any(line in lines_of(analysis, span) for span in spans[k])]
    if not here and line is not None:
        words = re.findall(r"\w+", analysis.lines(analysis.path).line_text(line))
        here = [kernel for kernel in kernels if kernel.name in words]
    if len(kernels := here[:1] or [kernel for kernel in kernels if runs[kernel]] or kernels) > 1:
        raise Refused(
            f"{file} has several kernels: {_listed(kernels)}. "
            "Put the cursor in one, or give `kernel` or `line`."
        )
    return kernels[0]


def _listed(kernels: list[Function]) -> str:
    return ", ".join(f"`{kernel.qualified_name}`" for kernel in kernels)
