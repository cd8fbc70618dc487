"""Which threads of a launch are the lanes."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.model.run_request import Shape
from warplens_rules.syntax.cached import cached_property
from warplens_rules.values.events import Reach
from warplens_rules.values.taint import BLOCK_AXES, THREAD_AXES, VARYING
from warplens_rules.values.value import Mask

WARP = 32
FULL_WARP = 0xFFFFFFFF
# Keeps the offsets of different blocks or warps apart in one key.
GROUP_STRIDE = 1 << 44
# An offset into the shared memory of the block with rank `r` in the cluster has `r + 1` from this bit up.
CLUSTER_SHIFT = 24
# A grid with no more threads than this is run whole.
_WHOLE_GRID = 2048


class Thread(NamedTuple):
    position: Shape
    block: Shape


def ascending(numbers: Any) -> Any:
    """Each once. Asked for no counts, `np.unique` imports `numpy.ma`, which a keystroke would wait for."""
    return np.unique(numbers, return_counts=True)[0]


def all_blocks(grid: Shape) -> list[Shape]:
    return [(x, y, z) for z in range(grid[2]) for y in range(grid[1]) for x in range(grid[0])]


def sampled_blocks(grid: Shape, block: Shape) -> list[Shape]:
    """The first block, its neighbour along each axis, and the last."""
    if prod(grid) * prod(block) <= _WHOLE_GRID and prod(grid) <= 64:
        return all_blocks(grid)
    neighbours = [(int(axis == 0), int(axis == 1), int(axis == 2)) for axis in range(3) if grid[axis] > 1]
    return list(dict.fromkeys([(0, 0, 0), *neighbours, (grid[0] - 1, grid[1] - 1, grid[2] - 1)]))


def edge_blocks(grid: Shape, block: Shape, size: int) -> list[Shape]:
    """The other two corners of a plane, and the block to which a loop over the grid deals element `size`."""
    return [(grid[0] - 1, 0, 0), (0, grid[1] - 1, 0), (size // block[0] % grid[0], 0, 0)]


def whole_clusters(blocks: list[Shape], cluster: Shape) -> list[Shape]:
    (a, b, c), inside = cluster, all_blocks(cluster)
    corners = dict.fromkeys((x - x % a, y - y % b, z - z % c) for x, y, z in blocks)
    return [(x + i, y + j, z + k) for x, y, z in corners for i, j, k in inside]


class Threads:
    """Lanes run block after block, and inside a block in the order that forms its warps."""

    # The blocks of one cluster. A mode sets it before the kernel runs.
    cluster: Shape = (1, 1, 1)

    def __init__(self, grid: Shape, block: Shape, blocks: Sequence[Shape]) -> None:
        self.grid = grid
        self.block = block
        self.blocks = blocks
        self.per_block = prod(block)
        self.count = self.per_block * len(blocks)
        self.lanes = np.arange(self.count)
        # Each lane's block, as an index into `blocks`, and its rank inside it.
        self.block_of = self.lanes // self.per_block
        self.rank = self.lanes - self.block_of * self.per_block
        # The taint of what may differ inside a block, and inside the grid.
        self.in_block = VARYING | sum(bit for bit, size in zip(THREAD_AXES, block, strict=True) if size > 1)
        self.in_grid = self.in_block | sum(
            bit for bit, size in zip(BLOCK_AXES, grid, strict=True) if size > 1
        )

    @cached_property
    def lane_in_warp(self) -> Any:
        return self.rank & (WARP - 1)

    @cached_property
    def warp_starts(self) -> Any:
        return np.flatnonzero(self.lane_in_warp == 0)

    @cached_property
    def warp_of(self) -> Any:
        return self.block_of * -(-self.per_block // WARP) + (self.rank >> 5)

    @cached_property
    def cluster_of(self) -> Any:
        if self.cluster == (1, 1, 1):
            return self.block_of
        return np.unique(np.array(self.blocks) // self.cluster, axis=0, return_inverse=True)[1].ravel()[
            self.block_of
        ]

    @cached_property
    def rank_in_cluster(self) -> Any:
        """That of each lane's block."""
        x, y, z = (np.array(self.blocks) % self.cluster).T
        return (x + self.cluster[0] * (y + self.cluster[1] * z))[self.block_of]

    def block_in_cluster(self, rank: Any) -> Any:
        """For each lane, the index of that block of its cluster. One that is not run is past all others."""
        size = prod(self.cluster)
        found = len(self.blocks) + np.arange(size * len(self.blocks))
        found[self.cluster_of * size + self.rank_in_cluster] = self.block_of
        return found[self.cluster_of * size + np.clip(rank, 0, size - 1)]

    def groups(self, scope: Reach) -> Any:
        """For each lane, a number that it shares with just those of that scope."""
        if scope >= Reach.GRID:
            return 0
        return getattr(self, ("lanes", "warp_of", "block_of", "cluster_of")[scope])

    def whole(self, scope: Reach, lanes: Mask) -> Any:
        """All lanes that share that scope with one in `lanes`."""
        groups, there = self.spread(self.groups(scope)), np.zeros(self.count, bool)
        there[groups[self.spread(lanes)]] = True
        return there[groups]

    def thread_index(self, axis: int) -> Any:
        if self.block[axis] == 1:
            return 0
        below = prod(self.block[:axis])
        return self.rank if self.block[axis] == self.per_block else self.rank // below % self.block[axis]

    def block_index(self, axis: int) -> Any:
        return np.repeat([block[axis] for block in self.blocks], self.per_block)

    def spread(self, data: Any) -> Any:
        """A mask, or a value that all lanes share, as one entry per lane."""
        return data if isinstance(data, np.ndarray) else np.full(self.count, data)

    def ballot(self, lanes: Mask) -> Any:
        """For each lane, the bits of its warp's lanes that are set in `lanes`."""
        bits = self.spread(lanes).astype(np.int64) << self.lane_in_warp
        return np.add.reduceat(bits, self.warp_starts)[self.warp_of]

    def union_in_warp(self, bits: Any) -> Any:
        return np.bitwise_or.reduceat(bits, self.warp_starts)[self.warp_of]

    def whole_blocks(self, lanes: Mask) -> Any:
        """All lanes of the blocks that have one in `lanes`."""
        return self.spread(lanes).reshape(-1, self.per_block).any(axis=1)[self.block_of]

    def whole_warps(self, lanes: Mask) -> Any:
        """All lanes of the warps that have one in `lanes`."""
        return self.ballot(lanes) != 0

    def thread(self, lane: int) -> Thread:
        block, rank = divmod(lane, self.per_block)
        x, y, _ = self.block
        return Thread((rank % x, rank // x % y, rank // (x * y)), self.blocks[block])
