"""Lays a job out in a temporary folder for nvcc.

nvcc hands its arguments to a shell. So no text from a repository becomes an argument: defines go into a
header, the source has a fixed name, and a folder is reached through a link unless its path is plain.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from warplens.settings.installation import find_toolkit, why_no_toolkit
from warplens.worker.compiling.compiler_log import read_messages
from warplens.worker.compiling.job import CompileJob, CompilerMessage
from warplens.worker.compiling.prelude import definitions
from warplens.worker.protocol import WorkerError
from warplens_rules.syntax.line_directive import line_directive, spell_path

_PLAIN_PATH = re.compile(r"[\w.+:\\/ ()~-]+" if sys.platform == "win32" else r"[\w.+/-]+", re.ASCII)
_PLAIN_OPTION = re.compile(r"--[\w-]+(=[\w.+,=-]+)?", re.ASCII)


class Stage:
    """`arguments` hold the job's flags but for the architecture's; `source` is the file to compile."""

    def __init__(self, job: CompileJob, folder: Path, prelude: str) -> None:
        self._toolkit = job.flags.toolkit
        self.folder = folder
        self.source = folder / "warplens_source.cu"
        self._links: dict[str, str] = {}
        flags = job.flags

        # Headers are copied when the disk has other text: they are unsaved, or this is another machine.
        self._copies = not all(_is_on_disk(path, text) for path, text in job.files.items())
        if self._copies:
            for path, text in job.files.items():
                _write(self._copy_of(path), line_directive(1, path) + text.removeprefix("\ufeff"))
        own_folder = str(Path(job.path).parent)
        searched = list(dict.fromkeys([own_folder, *flags.include_dirs]))
        if self._copies:
            for path in searched:
                self._copy_of(path).mkdir(parents=True, exist_ok=True)
            searched = [*(str(self._copy_of(path)) for path in searched), *searched]

        forced = (
            str(self._copy_of(path)) if self._copies and path in job.files else path
            for path in flags.forced_includes
        )
        _write(
            folder / "warplens_flags.h",
            definitions(flags.defines) + "".join(f'#include "{path}"\n' for path in forced),
        )
        text = job.source.removeprefix("\ufeff")
        _write(self.source, (line_directive(1, job.path) if job.headers is None else prelude) + text)

        if refused := [option for option in flags.options if not _PLAIN_OPTION.fullmatch(option)]:
            raise WorkerError(f"The compiler option {refused[0]!r} is not allowed.")
        self.arguments = [
            *flags.options,
            "--generate-line-info",
            f"--pre-include={folder / 'warplens_flags.h'}",
            *(f"--include-path={self._plain(path)}" for path in searched if Path(path).is_dir()),
            *(f"--system-include={self._plain(path)}" for path in flags.library_dirs if Path(path).is_dir()),
        ]

    @property
    def nvcc(self) -> str:
        if not (toolkit := find_toolkit(self._toolkit)):
            raise WorkerError(why_no_toolkit(self._toolkit))
        return str(toolkit.nvcc)

    def restore_paths(self, text: str) -> str:
        """Puts the user's paths in place of the links."""
        for link, target in self._links.items():
            text = text.replace(link + os.sep, spell_path(target) + os.sep)
        return text

    def messages(self, log: str) -> tuple[CompilerMessage, ...]:
        return read_messages(self.restore_paths(log))

    def _copy_of(self, path: str) -> Path:
        parts = re.split(r"[\\/:]+", os.path.normpath(path))
        return self.folder.joinpath("copies", *(part for part in parts if part != ".."))

    def _plain(self, path: str) -> str:
        if _PLAIN_PATH.fullmatch(path):
            return path
        link = self.folder / f"link{len(self._links)}"
        link.symlink_to(path, target_is_directory=True)
        self._links[str(link)] = path
        return str(link)


@contextmanager
def staged(job: CompileJob, prelude: str = "") -> Iterator[Stage]:
    with tempfile.TemporaryDirectory() as folder:
        yield Stage(job, Path(folder), prelude)


def _is_on_disk(path: str, text: str) -> bool:
    file = Path(path)
    return file.is_file() and file.read_bytes() == text.encode("utf-8", "surrogateescape")


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode("utf-8", "surrogateescape"))
