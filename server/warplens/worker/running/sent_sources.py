"""The analysis of sources that came with a request, and the PTX of one of their kernels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from warplens.worker.compiling.compiler_log import newer_architecture
from warplens.worker.compiling.compilers import compile_job
from warplens.worker.compiling.job import NVRTC_VERSION, Compiled, CompileJob, how_to_get
from warplens.worker.protocol import WorkerError
from warplens_rules.analysis.analysis import Analyser, Analysis
from warplens_rules.analysis.compiled.loading import Ptx
from warplens_rules.model.architectures import oldest_compiled
from warplens_rules.model.ir import Function
from warplens_rules.model.workspace import Workspace


@dataclass(frozen=True)
class _SentFiles:
    texts: dict[str, str]

    def read(self, path: str) -> str | None:
        return self.texts.get(path)

    def files(self) -> Sequence[str]:
        return list(self.texts)


class NotCompiled(Exception):
    """`str()` is a clause that says why."""


def analyser_of(files: dict[str, str]) -> Analyser:
    return Analyser(Workspace(_SentFiles(files)))


def kernel_at(analysis: Analysis, offset: int) -> Function:
    return next(kernel for kernel in analysis.kernels if analysis.span(kernel.name_at).start == offset)


def first_ptx(jobs: Sequence[CompileJob]) -> tuple[Ptx, str]:
    """That of the first job that compiles, and its compiler's name."""
    reasons = []
    for job in jobs:
        try:
            compiled = _compiled(job)
        except WorkerError as error:
            reasons.append(str(error).rstrip("."))
            continue
        if not compiled.errors and job.kernels[0] in compiled.names:
            return Ptx(compiled.ptx, compiled.names[job.kernels[0]], compiled.names), compiled.compiler
        missing = [*compiled.missing_headers, *filter(None, (x.missing_header for x in compiled.errors))]
        if advice := how_to_get(missing):
            raise NotCompiled(advice.rstrip("."))
        # What a compiler says of the code tells more than that another compiler is absent.
        reasons.insert(sum(" says " in reason for reason in reasons), _complaint(compiled, missing))
    raise NotCompiled(reasons[0] if reasons else "no compiler was asked")


def _compiled(job: CompileJob) -> Compiled:
    """No GPU has to take this code, so the target gives way to what the compilers and the code need."""
    flags = replace(job.flags, arch=oldest_compiled(job.flags.arch, (NVRTC_VERSION,)))
    compiled = compile_job(job := replace(job, flags=flags, output="ptx"))
    if newer := newer_architecture(compiled):
        retried = compile_job(replace(job, flags=replace(flags, arch=newer, virtual_arch=None)))
        return compiled if retried.errors else retried
    return compiled


def _complaint(compiled: Compiled, missing: Sequence[str]) -> str:
    if not compiled.errors:
        return f"{compiled.compiler} says nothing of the kernel"
    error = compiled.errors[0]
    place = f" ({PurePath(error.path).name}:{error.line})" if error.path else ""
    absent = f", and can't find <{missing[0]}>" if missing else ""
    return f"{compiled.compiler} says {re.sub(r'[.]$', '', error.text)}{place}{absent}"
