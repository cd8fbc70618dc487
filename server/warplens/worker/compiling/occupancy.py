"""How many blocks of a kernel fit on one multiprocessor, and what keeps more from fitting."""

from __future__ import annotations

from dataclasses import dataclass

from warplens.worker.compiling.job import Resources
from warplens_rules.model.architectures import Architecture

_WARP = 32
_REGISTER_UNIT = 256


@dataclass(frozen=True)
class Occupancy:
    threads: int
    blocks: int
    # Resident warps as a share of the most that a multiprocessor holds.
    fraction: float
    # Each of these alone would allow no more blocks: "registers", "shared memory", "block size", "barriers".
    limits: tuple[str, ...]


def occupancy(target: Architecture, resources: Resources, threads: int, dynamic_shared: int = 0) -> Occupancy:
    """Takes the kernel to have opted in to as much shared memory as it asks for."""
    warps = _divide_up(threads, _WARP)
    by_warps = target.max_warps_per_sm // warps if threads <= target.max_threads_per_block else 0
    allowed = {
        "registers": _by_registers(target, resources.registers, warps),
        "shared memory": _by_shared_memory(target, resources.shared + dynamic_shared),
        "barriers": _by_barriers(target, resources.barriers),
        "block size": min(by_warps, target.max_blocks_per_sm),
    }
    blocks = min(count for count in allowed.values() if count is not None)
    limits = tuple(name for name, count in allowed.items() if count == blocks)
    return Occupancy(threads, blocks, blocks * warps / target.max_warps_per_sm, limits)


def _by_registers(target: Architecture, registers: int, warps: int) -> int | None:
    per_warp = _round_up(registers * _WARP, _REGISTER_UNIT)
    if not per_warp:
        return None
    # The register file is split among the schedulers, and a block's warps are dealt out to them in turn.
    if per_warp * _round_up(warps, 4) > target.registers_per_block:
        return 0
    schedulers = 2 if target.number == 60 else 4
    return target.registers_per_sm // schedulers // per_warp * schedulers // warps


def _by_shared_memory(target: Architecture, size: int) -> int | None:
    reserved = target.shared_reserved_per_block
    allocated = _round_up(size + reserved, 128 if target.number >= 80 else 256)
    if allocated > target.shared_opt_in + reserved:
        return 0
    return target.shared_per_sm // allocated if allocated else None


def _by_barriers(target: Architecture, barriers: int) -> int | None:
    if target.number < 90 or not barriers:
        return None
    return target.max_blocks_per_sm * (2 if target.number in (90, 100, 103) else 1) // barriers


def _divide_up(size: int, unit: int) -> int:
    return -(-size // unit)


def _round_up(size: int, unit: int) -> int:
    return _divide_up(size, unit) * unit
