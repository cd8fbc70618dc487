"""The lanes of a warp access global memory far apart, so most of what is moved goes unused.

Global memory moves in sectors of 32 bytes. A warp that reads 32 neighbouring floats takes 4 sectors; one that
reads down a column takes 32. The rule reports a request that takes at least 16 sectors and uses at most a
quarter of them, counting what the kernel's other accesses use of the same sectors. It judges the first warp
that gets there. It is a hint where the stride is a sampled size, and quiet where the block's shape is a guess
or the stride is a free argument that may well be 1.

## Example

```cuda
__global__ void brighten(float *image)
{
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    int column = blockIdx.y * blockDim.y + threadIdx.y;
    image[row * 1024 + column] += 0.5f;
}

void brighten_all(float *image) { brighten<<<dim3(32, 128), dim3(32, 8)>>>(image); }
```

## Instead

```cuda
__global__ void brighten(float *image)
{
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    image[row * 1024 + column] += 0.5f;
}

void brighten_all(float *image) { brighten<<<dim3(32, 128), dim3(32, 8)>>>(image); }
```
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.evidence import node_in_file
from warplens_rules.checks.performance.requests import Request, requests, stride
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import Pattern
from warplens_rules.judge.wording import name_of
from warplens_rules.model.types import extent
from warplens_rules.modes.launch import taint_of
from warplens_rules.values.taint import SAMPLED

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_SECTOR = 32
_LEAST_SECTORS = 16
_LEAST_WASTE = 4


def _check(analysis: Analysis) -> Iterator[Problem]:
    reported = set()
    for request in requests(analysis, ("global", "managed", "pinned", "unknown")):
        pattern = request.pattern
        subject = (request.launch.kernel, pattern.memory.name or pattern.site.node)
        if subject not in reported and _is_wasteful(request) and node_in_file(analysis, pattern.site):
            reported.add(subject)
            yield from _report(analysis, request)


def _bytes(pattern: Pattern) -> set[int]:
    size = extent(pattern.type)
    return {byte for offset in pattern.offsets.values() for byte in range(offset, offset + size)}


def _sectors(pattern: Pattern) -> set[int]:
    return {byte // _SECTOR for byte in _bytes(pattern)}


def _is_wasteful(request: Request) -> bool:
    pattern = request.pattern
    span = max(pattern.offsets.values()) - min(pattern.offsets.values())
    if (
        span < (_LEAST_SECTORS - 2) * _SECTOR
        or stride(pattern) == pattern.type.size
        or not _is_proof(request)
    ):
        return False
    sectors = _sectors(pattern)
    used = {byte for other in request.alike() for byte in _bytes(other) if byte // _SECTOR in sectors}
    return len(sectors) >= _LEAST_SECTORS and len(used) * _LEAST_WASTE <= len(sectors) * _SECTOR


def _is_proof(request: Request) -> bool:
    """A sampled value that also bounds a loop, a guard or the grid is a size. Any other may well be 1."""
    launch, run, pattern = request
    sizes = run.path | taint_of(launch.grid)
    return not (pattern.taint & ~sizes | taint_of(launch.block)) & SAMPLED


def _report(analysis: Analysis, request: Request) -> Iterator[Problem]:
    pattern = request.pattern
    step, ideal = stride(pattern), -(-len(_bytes(pattern)) // _SECTOR)
    apart = f": its lanes are {step} bytes apart" if step else ""
    yield from request.problem(
        analysis,
        "hint" if pattern.taint & SAMPLED else "information",
        f"A warp {'writes' if pattern.writes else 'reads'} {len(_sectors(pattern))} sectors of "
        f"{name_of(pattern.memory)} here, where {ideal} would do{apart}.",
        "Let neighbouring threads take neighbouring elements, or go through shared memory.",
    )


RULE = Rule("uncoalesced-access", "performance", _check, consequence_of=("index-formula", "unused-dimension"))
