"""What a compiler is told about a file: the build's flags, and the headers of the project's environment."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

from warplens.project.build import Build
from warplens.project.projects import Project
from warplens.worker.compiling.job import Flags

_CUTLASS = "cutlass_library/source/include"
# Where Python packages keep the headers that kernels include.
_PACKAGE_HEADERS = (
    "torch/include",
    "torch/include/torch/csrc/api/include",
    "nvidia/*/include",
    _CUTLASS,
    "cutlass_library/source/tools/util/include",
    "flashinfer/data/include",
    "pybind11/include",
)
_VENDORED_HEADERS = ("cutlass/include", "*/cutlass/include")


def compiler_flags(project: Project, build: Build) -> Flags:
    return Flags(
        arch=build.arch,
        virtual_arch=None if build.virtual_arch == build.arch else build.virtual_arch,
        include_dirs=build.include_dirs,
        defines=build.defines,
        options=build.language_options,
        forced_includes=build.forced_includes,
        library_dirs=tuple(dict.fromkeys([*build.library_dirs, *_environment_headers(Path(project.root))])),
        toolkit=project.settings.toolkit,
        cache_bytes=project.settings.cache_size_mb << 20,
    )


def _environment_headers(root: Path) -> list[str]:
    """Found by looking alone: the environment's Python, which the repository could supply, is never run."""
    folders: list[Path] = []
    with suppress(OSError):
        environments = [file.parent for file in sorted(root.glob("*/pyvenv.cfg"))]
        environments += [folder.parent for folder in sorted(root.glob("*/conda-meta"))]
        environments += sorted(root.glob(".pixi/envs/*"))
        environments += [
            Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)
        ]
        for environment in environments:
            for packages in (
                *environment.glob("lib/python3*/site-packages"),
                environment / "Lib/site-packages",
            ):
                folders += (found for pattern in _PACKAGE_HEADERS for found in sorted(packages.glob(pattern)))
            folders += (*environment.glob("include"), *environment.glob("include/python3*"))
        folders += (found for pattern in _VENDORED_HEADERS for found in sorted(root.glob(pattern)))
        # CUTLASS may also be installed beside Warplens.
        own = (Path(entry, _CUTLASS) for entry in sys.path if Path(entry).is_absolute())
        folders += (folder for folder in own if folder.is_dir())
    return [str(folder) for folder in folders]
