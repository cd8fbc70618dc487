"""The flags in force for a file, from the settings and the project's build. Starts no process."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from warplens.project.compile_commands import command_for, find_database
from warplens.project.compiler_arguments import Arguments, Target
from warplens.project.projects import Project
from warplens.settings.installation import toolkit_version
from warplens_rules.model.architectures import architecture
from warplens_rules.model.workspace import BuildOptions

DEFAULT_ARCH = "sm_80"


@dataclass(frozen=True)
class Build:
    arch: str
    arch_source: Literal["setting", "build", "GPU", "default"]
    # All that the build compiles for.
    targets: tuple[Target, ...]
    include_dirs: tuple[str, ...]
    # Those of the toolkit and of third parties, which only compilers read.
    library_dirs: tuple[str, ...]
    defines: tuple[str, ...]
    forced_includes: tuple[str, ...]
    compiler_options: tuple[str, ...]
    # The file whose entry in compile_commands.json was used.
    command_of: str | None
    # Why compile_commands.json could not be used.
    problem: str | None
    toolkit: tuple[int, int]
    windows: bool

    @property
    def architectures(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(target.real for target in self.targets))

    @property
    def virtual_arch(self) -> str:
        """The one that sets `__CUDA_ARCH__`."""
        built = self.targets if self.arch_source == "build" else ()
        return next((target.virtual for target in built if target.real == self.arch), self.arch)

    @property
    def language_options(self) -> tuple[str, ...]:
        """With no command to go by, code that the project may well compile is not made an error."""
        assumed = () if self.command_of else ("--expt-relaxed-constexpr", "--extended-lambda")
        return (*self.compiler_options, *assumed)

    @property
    def options(self) -> BuildOptions:
        return BuildOptions(
            include_dirs=self.include_dirs,
            defines=self.defines,
            arch=self.virtual_arch,
            other_archs=tuple(target.virtual for target in self.targets if self.arch_source == "build"),
            forced_includes=self.forced_includes,
            compiler_options=self.language_options,
            toolkit=self.toolkit,
            windows=self.windows,
        )

    def on_gpu(self, arch: str | None) -> Build:
        """The local GPU decides where nothing else does, and among the build's architectures."""
        if arch and self.arch_source == "default":
            return replace(self, arch=arch, arch_source="GPU")
        built = [name for name in self.architectures if name.rstrip("af") == arch]
        return replace(self, arch=built[0]) if built and self.arch_source == "build" else self

    def describe(self) -> str:
        """The flags as a command line, without the architecture."""
        words = [*self.compiler_options, *(f"-D{define}" for define in self.defines)]
        words += (f"-I{folder}" for folder in self.include_dirs)
        return shlex.join([*words, *(f"--pre-include={file}" for file in self.forced_includes)])


def build_for(project: Project, path: str, includers: Callable[[], Iterable[str]] = tuple) -> Build:
    """`includers` gives the files that include this one; it is called only for a header with no command."""
    settings, command, problem = project.settings, None, None
    if database := find_database(path, project.reader, settings.compile_commands):
        try:
            command = command_for(database, path, includers)
        except ValueError as error:
            problem = f"{database}: can't read the build's flags: {error}"
    given = command.arguments if command else Arguments()

    options = {_option_key(option): option for option in given.options}
    if settings.std:
        options["--std"] = f"--std={settings.std}"
    defines = given.defines | {re.split("[=(]", define)[0]: define for define in settings.defines}
    folders = list(dict.fromkeys([*settings.include_dirs, *given.include_dirs]))
    libraries = [folder for folder in folders if _is_library(folder)]
    built = _preferred([target.real for target in given.targets])
    return Build(
        arch=settings.arch or built or DEFAULT_ARCH,
        arch_source="setting" if settings.arch else "build" if built else "default",
        targets=tuple(given.targets),
        include_dirs=tuple(folder for folder in folders if folder not in libraries),
        library_dirs=tuple(dict.fromkeys([*libraries, *given.system_dirs])),
        defines=tuple(defines.values()),
        forced_includes=tuple(given.forced_includes),
        compiler_options=tuple(options.values()),
        command_of=command.file if command else None,
        problem=problem,
        toolkit=toolkit_version(settings.toolkit) or BuildOptions.toolkit,
        # The machine behind a prefix is taken to run Linux.
        windows=command.is_for_windows
        if command
        else sys.platform == "win32" and not settings.command_prefix,
    )


def _option_key(option: str) -> str:
    """Of options with one key, the last stands."""
    return option if option.startswith(("--ptxas-options", "--diag-")) else option.partition("=")[0]


def _is_library(folder: str) -> bool:
    marks = ("cuda_runtime.h", "cuda/std/cstdint", "torch/extension.h", "torch/types.h", "Python.h")
    try:
        return "site-packages" in Path(folder).parts or any(Path(folder, mark).exists() for mark in marks)
    except OSError:
        return False


def _preferred(names: list[str]) -> str | None:
    """The oldest that today's toolkits compile, since the code has to work there; else the newest."""
    ordered = sorted(map(architecture, names), key=lambda target: target.number)
    current = [target for target in ordered if target.newest_toolkit is None]
    return current[0].name if current else ordered[-1].name if ordered else None
