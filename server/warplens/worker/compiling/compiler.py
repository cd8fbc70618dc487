"""The one interface of NVRTC, nvcc and pycuda."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import pycxxfilt

from warplens.worker.compiling.job import CompileJob
from warplens.worker.compiling.prelude import Needs


@dataclass(frozen=True)
class Output:
    succeeded: bool
    log: str
    ptx: str = ""
    cubin: bytes = b""
    names: dict[str, str] = field(default_factory=dict)
    # The files on disk that the result depends on.
    inputs: tuple[str, ...] = ()


class Compiler(Protocol):
    name: str
    version: tuple[int, int]

    def header_folders(self, job: CompileJob) -> Sequence[str | Path]:
        """Where the job's third-party headers may be."""

    def prelude(self, job: CompileJob, needs: Needs, others: Sequence[str] | None) -> str:
        """What goes before a slice: the least that may do when `others` is None, else all that may help."""

    def compile(self, job: CompileJob, prelude: str) -> Output: ...


def demangle(name: str) -> str | None:
    try:
        plain = pycxxfilt.demangle(name)
    except ValueError:
        return None
    # The compilers put what has internal linkage into namespaces of their own making.
    return re.sub(r"_INTERNAL\w+::|\(anonymous namespace\)::", "", plain) if plain else None
