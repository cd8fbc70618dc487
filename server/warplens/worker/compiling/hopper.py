"""Code that only compiles for Hopper gets that target, where nobody has asked for another."""

from __future__ import annotations

import re
from dataclasses import replace

from warplens.worker.compiling.job import CompileJob
from warplens_rules.model.architectures import architecture

_SPECIFIC = re.compile(r"\b(wgmma|setmaxnreg)\.")
_FROM_HOPPER = re.compile(
    r"async[._]bulk|proxy[._]async|\bstmatrix\.|(expect|arrive|async)_tx|mbarrier[._]try_wait"
    r"|\.e[45]m[23](x2)?\.|m16n8k\d+\.row\.col\.f64"
)


def for_its_instructions(job: CompileJob) -> CompileJob:
    number, texts = architecture(job.flags.arch).number, (job.source, *job.files.values())
    for pattern, arch, last_to_change in ((_SPECIFIC, "sm_90a", 90), (_FROM_HOPPER, "sm_90", 89)):
        if number <= last_to_change and any(map(pattern.search, texts)):
            return replace(job, flags=replace(job.flags, arch=arch, virtual_arch=None))
    return job
