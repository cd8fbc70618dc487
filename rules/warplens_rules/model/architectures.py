"""The limits of each GPU architecture.

The limits agree with the technical specifications in NVIDIA's CUDA Programming Guide: edition 6.5 for sm_13
to sm_21, 10.2 for sm_30 to sm_70, 12.6 for sm_72 to sm_90, and that of September 2026 for the rest. It omits
sm_88, which follows libcu++'s architecture traits, and sm_101, which follows sm_110. The registers of sm_13
to sm_21 follow NVIDIA's occupancy calculator.

The toolkits agree with the release history in the PTX ISA, with NVIDIA's toolkit and architecture matrix for
the last that has each, and with the targets of ptxas 11.8, 12.0, 12.8, 12.9, 13.0 and 13.4. The history omits
sm_21, which is dated by edition 3.2 of the guide.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache

_KB = 1024


@dataclass(frozen=True)
class Architecture:
    """Sizes are in bytes, and toolkits are (major, minor)."""

    # As nvcc takes it, with any suffix: `sm_90a`.
    name: str
    # Ten times the compute capability: 86 for `sm_86`.
    number: int
    max_threads_per_block: int
    max_block: tuple[int, int, int]
    max_grid: tuple[int, int, int]
    shared_per_block: int
    # What ptxas lets a kernel declare with a fixed size.
    static_shared: int
    # What a block may use after `cudaFuncSetAttribute`.
    shared_opt_in: int
    shared_per_sm: int
    # What the system takes from an SM's shared memory for each resident block.
    shared_reserved_per_block: int
    registers_per_sm: int
    registers_per_block: int
    max_warps_per_sm: int
    max_blocks_per_sm: int
    oldest_toolkit: tuple[int, int]
    # None while the newest toolkit still compiles it.
    newest_toolkit: tuple[int, int] | None

    def compiles_with(self, toolkit: tuple[int, int]) -> bool:
        return self.oldest_toolkit <= toolkit <= (self.newest_toolkit or toolkit)


_ROWS = (
    # number; KB shared per SM, by opt-in; K registers per SM, per block; warps, blocks; toolkits
    (13, 16, 16, 16, 16, 32, 8, (2, 0), (6, 5)),
    (20, 48, 48, 32, 32, 48, 8, (3, 0), (8, 0)),
    (21, 48, 48, 32, 32, 48, 8, (3, 2), (8, 0)),
    (30, 48, 48, 64, 64, 64, 16, (4, 2), (10, 2)),
    (32, 48, 48, 64, 32, 64, 16, (6, 0), (10, 2)),
    (35, 48, 48, 64, 64, 64, 16, (5, 0), (11, 8)),
    (37, 112, 48, 128, 64, 64, 16, (6, 5), (11, 8)),
    (50, 64, 48, 64, 64, 64, 32, (6, 0), (12, 9)),
    (52, 96, 48, 64, 64, 64, 32, (6, 5), (12, 9)),
    (53, 64, 48, 64, 32, 64, 32, (7, 0), (12, 9)),
    (60, 64, 48, 64, 64, 64, 32, (8, 0), (12, 9)),
    (61, 96, 48, 64, 64, 64, 32, (8, 0), (12, 9)),
    (62, 64, 48, 64, 32, 64, 32, (8, 0), (12, 9)),
    (70, 96, 96, 64, 64, 64, 32, (9, 0), (12, 9)),
    (72, 96, 96, 64, 64, 64, 32, (9, 1), (12, 9)),
    (75, 64, 64, 64, 64, 32, 16, (10, 0), None),
    (80, 164, 163, 64, 64, 64, 32, (11, 0), None),
    (86, 100, 99, 64, 64, 48, 16, (11, 1), None),
    (87, 164, 163, 64, 64, 48, 16, (11, 4), None),
    (88, 100, 99, 64, 64, 48, 16, (13, 0), None),
    (89, 100, 99, 64, 64, 48, 24, (11, 8), None),
    (90, 228, 227, 64, 64, 64, 32, (11, 8), None),
    (100, 228, 227, 64, 64, 64, 32, (12, 8), None),
    # CUDA 13 renamed it sm_110.
    (101, 228, 227, 64, 64, 48, 24, (12, 8), (12, 9)),
    (103, 228, 227, 64, 64, 64, 32, (12, 9), None),
    # More than 228 KB needs the oversized shared memory mode, so libcu++ gives 228 and 227.
    (107, 328, 327, 64, 64, 32, 16, (13, 4), None),
    (110, 228, 227, 64, 64, 48, 24, (13, 0), None),
    (120, 100, 99, 64, 64, 48, 24, (12, 8), None),
    (121, 100, 99, 64, 64, 48, 24, (12, 9), None),
)

ARCHITECTURES = {
    f"sm_{number}": Architecture(
        name=f"sm_{number}",
        number=number,
        max_threads_per_block=512 if number < 20 else 1024,
        max_block=(512, 512, 64) if number < 20 else (1024, 1024, 64),
        max_grid=(65535 if number < 30 else 2**31 - 1, 65535, 1 if number < 20 else 65535),
        shared_per_block=min(opt_in, 48) * _KB,
        static_shared=min(opt_in, 48) * _KB,
        shared_opt_in=opt_in * _KB,
        shared_per_sm=shared * _KB,
        shared_reserved_per_block=0 if number < 80 else _KB,
        registers_per_sm=per_sm * _KB,
        registers_per_block=per_block * _KB,
        max_warps_per_sm=warps,
        max_blocks_per_sm=blocks,
        oldest_toolkit=oldest,
        newest_toolkit=newest,
    )
    for number, shared, opt_in, per_sm, per_block, warps, blocks, oldest, newest in _ROWS
}

# The first architecture and the first toolkit that have each suffix.
_SUFFIXES = {"": (0, (0, 0)), "a": (90, (12, 0)), "f": (100, (12, 9))}


@lru_cache(maxsize=64)
def architecture(name: str) -> Architecture:
    """The architecture spelled `sm_86`, `compute_86`, `sm_90a` or `sm_100f`; raises ValueError for others."""
    match = re.fullmatch(r"(?:sm|compute)_([0-9]+)([af]?)", name)
    base = ARCHITECTURES.get(f"sm_{match[1]}") if match else None
    if not match or not base:
        raise ValueError(f"unknown architecture {name!r}: choose one of {', '.join(ARCHITECTURES)}")
    first, toolkit = _SUFFIXES[match[2]]
    if base.number < first:
        raise ValueError(f"unknown architecture {name!r}: the suffix {match[2]!r} starts with sm_{first}")
    return replace(
        base,
        name=base.name + match[2],
        static_shared=min(base.shared_opt_in, 227 * _KB) if match[2] == "a" else base.static_shared,
        oldest_toolkit=max(base.oldest_toolkit, toolkit),
    )


def oldest_compiled(name: str, toolkits: Collection[tuple[int, int]]) -> str:
    """`name` itself, unless it is older than all that these toolkits compile: then the oldest of those."""
    compiled = (each for each in ARCHITECTURES.values() if any(map(each.compiles_with, toolkits)))
    oldest = next(compiled, None)
    return oldest.name if oldest and oldest.number > architecture(name).number else name
