"""Turns a kernel, or its whole file, into a job for a compiler."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias

from warplens.worker.compiling.job import CompileJob, Flags
from warplens.worker.compiling.slices import job_for
from warplens_rules.model.ir import Function
from warplens_rules.model.program import Program
from warplens_rules.slicing.slice import instance_name, slice_kernel

Output: TypeAlias = Literal["ptx", "cubin", "sass"]


def twin_of(kernel: Function, analysed: Program, program: Program) -> Function | None:
    """The kernel as another target's `program` has it."""
    if program is analysed:
        return kernel
    place = analysed.span(kernel.name_at)
    twins = [other for other in program.kernels if other.qualified_name == kernel.qualified_name]
    return min(twins, key=lambda other: program.span(other.name_at) != place, default=None)


def slice_job(
    program: Program,
    kernel: Function,
    flags: Flags,
    template_arguments: Sequence[str] = (),
    *,
    symbols: Sequence[str] = (),
    compiler: Literal["nvrtc", "toolkit"] = "nvrtc",
) -> CompileJob:
    """`symbols` are the qualified names of device variables to keep and to look up."""
    job = job_for(slice_kernel(program, kernel, template_arguments, symbols), program, flags)
    return replace(job, symbols=tuple(symbols), compiler=compiler, output="cubin")


def simulation_jobs(
    program: Program,
    kernel: Function,
    flags: Flags,
    template_arguments: Sequence[str],
    symbols: Sequence[str] = (),
) -> tuple[CompileJob, ...]:
    """The ways to the PTX that a simulation runs, the quickest first."""
    piece = slice_kernel(program, kernel, template_arguments, symbols, marked=True)
    job = replace(job_for(piece, program, flags), symbols=tuple(symbols))
    whole = file_job(program, flags, kernel, template_arguments, symbols=symbols)
    return job, replace(job, compiler="toolkit"), whole


def file_job(
    program: Program,
    flags: Flags,
    kernel: Function | None = None,
    template_arguments: Sequence[str] = (),
    *,
    symbols: Sequence[str] = (),
    output: Output = "cubin",
) -> CompileJob:
    """The translation unit as the editor has it. With a `kernel`, that is instantiated and looked up."""
    return CompileJob(
        source=program.text(program.root),
        path=program.root,
        flags=replace(
            flags, include_dirs=tuple(dict.fromkeys([*flags.include_dirs, *_found_folders(program)]))
        ),
        compiler="toolkit",
        files={path: program.text(path) for path in program.files if path != program.root},
        kernels=(instance_name(kernel, template_arguments),) if kernel else (),
        symbols=tuple(symbols),
        output=output,
    )


def _found_folders(program: Program) -> Iterator[str]:
    """Where the front end found headers by searching the project, which no flag tells the compiler."""
    for include in program.includes:
        beside = os.path.normpath(Path(include.span.path).parent / include.name)
        if include.path and (include.angled or include.path != beside):
            folders = Path(include.path).parents
            yield from (str(f) for f in folders if os.path.normpath(f / include.name) == include.path)
