"""A slice as a job for NVRTC."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from warplens.worker.compiling.job import CompileJob, Flags

if TYPE_CHECKING:
    from warplens_rules.model.program import Program
    from warplens_rules.slicing.slice import Slice


def job_for(piece: Slice, program: Program, flags: Flags) -> CompileJob:
    defines = tuple(dict.fromkeys([*flags.defines, *piece.defines]))
    read = {Path(path).name for path in program.files}
    unread = [header for header in flags.forced_includes if Path(header).name not in read]
    return CompileJob(
        source=piece.source,
        path=program.root,
        flags=replace(flags, defines=defines, forced_includes=()),
        compiler="nvrtc",
        headers=(*unread, *piece.headers),
        kernels=(piece.name,),
    )
