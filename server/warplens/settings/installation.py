"""Finds the CUDA toolkit and NVIDIA's wheels on this machine, without running anything."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_EXE = ".exe" if sys.platform == "win32" else ""
_WRAPPER_BYTES = 4096


@dataclass(frozen=True)
class Toolkit:
    nvcc: Path
    include: Path
    version: tuple[int, int]


def find_toolkit(setting: str | None) -> Toolkit | None:
    """From the setting, else CUDA_HOME or CUDA_PATH, PATH, the usual folder, or NVIDIA's nvcc wheel."""
    if setting:
        return _toolkit_at(Path(setting))
    return next(filter(None, map(_toolkit_at, _candidates())), None)


def toolkit_version(setting: str | None) -> tuple[int, int] | None:
    """Cheap enough for every keystroke."""
    return _version_under(setting, *map(os.environ.get, ("CUDA_HOME", "CUDA_PATH", "PATH")))


@cache
def _version_under(setting: str | None, *_environment: str | None) -> tuple[int, int] | None:
    toolkit = find_toolkit(setting)
    return toolkit.version if toolkit else None


def why_no_toolkit(setting: str | None) -> str:
    if setting:
        return f"The `toolkit` setting names {setting}, which has no bin/nvcc and CUDA headers."
    return (
        "No CUDA toolkit was found. Install one, and put nvcc on PATH or its folder in the `toolkit` setting."
    )


@cache
def wheel_folder() -> Path | None:
    """Where NVIDIA's wheels put NVRTC, its headers and nvdisasm."""
    folders = (Path(entry, "nvidia", "cu13") for entry in sys.path if Path(entry).is_absolute())
    return next((folder for folder in folders if (folder / "include" / "cuda_fp16.h").is_file()), None)


def find_nvdisasm(toolkit: Toolkit | None) -> Path | None:
    """The wheel's comes first: a newer nvdisasm reads older cubins, but not the other way round."""
    wheel = wheel_folder()
    folders = [*([wheel / "bin"] if wheel else []), *([toolkit.nvcc.parent] if toolkit else [])]
    return next((tool for folder in folders if (tool := folder / f"nvdisasm{_EXE}").is_file()), None)


def on_path(program: str) -> Path | None:
    """Relative entries of PATH are skipped, since they lead into whichever repository is open."""
    folders = (Path(entry) for entry in os.get_exec_path() if Path(entry).is_absolute())
    return next((Path(found) for folder in folders if (found := shutil.which(str(folder / program)))), None)


def _candidates() -> Iterator[Path]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if (home := Path(os.environ.get(variable, ""))).is_absolute():
            yield home
    if nvcc := on_path(f"nvcc{_EXE}"):
        yield nvcc.resolve().parent.parent
        yield nvcc.parent.parent
        # Distributions and module systems put a script on PATH that starts the real one.
        if nvcc.stat().st_size < _WRAPPER_BYTES:
            for home in re.findall(rb"(/[^\s\"']+)/bin/nvcc", nvcc.read_bytes()):
                yield Path(os.fsdecode(home))
    yield Path("/usr/local/cuda")
    if wheel := wheel_folder():
        yield wheel


def _toolkit_at(home: Path) -> Toolkit | None:
    nvcc = home / "bin" / f"nvcc{_EXE}"
    if not nvcc.is_file():
        return None
    for include in (home / "include", *sorted(home.glob("targets/*/include"))):
        header = include / "cuda_runtime_api.h"
        if header.is_file() and (version := _runtime_version(header, header.stat().st_mtime_ns)):
            return Toolkit(nvcc, include, version)
    return None


@cache
def _runtime_version(header: Path, _modified: int) -> tuple[int, int] | None:
    match = re.search(rb"#define\s+CUDART_VERSION\s+(\d+)", header.read_bytes())
    return (int(match[1]) // 1000, int(match[1]) % 1000 // 10) if match else None
