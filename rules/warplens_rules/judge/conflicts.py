"""Finds the accesses to one memory at which different threads meet. What orders them is not its concern."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.judge.precedence.timeline import grouped
from warplens_rules.values.events import Access, Reach
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import EXCHANGED, UNMODELLED, VARYING
from warplens_rules.values.threads import CLUSTER_SHIFT, GROUP_STRIDE, Threads, ascending
from warplens_rules.values.value import Array, unknown_from

# An access of many bytes is followed for this many cells in each lane, or else in all lanes together.
_MOST_CELLS_PER_LANE, _MOST_CELLS = 16, 1 << 18
_MOST_PAIRS = 24
_LARGEST_TABLE = 1 << 18


class LoadedAt(NamedTuple):
    """Among a value's sources: the offsets that it was loaded from."""

    offsets: Any


class Pair(NamedTuple):
    """`one` changes memory. Each of its `lanes` meets the one at the same place in `others`."""

    one: Access
    lanes: Any
    other: Access
    others: Any


def is_per_block(memory: Memory, accesses: Sequence[Access]) -> bool:
    """Whether each block has its own, which no other block of a cluster reaches into."""
    return memory.space == "shared" and all(access.homes is None for access in accesses)


class Conflicts:
    """A `thorough` search also pairs stores that others of the same value stand between."""

    def __init__(
        self, threads: Threads, memory: Memory, accesses: Sequence[Access], thorough: bool = False
    ) -> None:
        self.threads = threads
        self.memory = memory
        self._shared = is_per_block(memory, accesses)
        self._thorough = thorough
        self._grain = gcd(*(access.size for access in accesses)) or 1
        self._cells: dict[Access, tuple[Any, Any]] = {}

    def _cells_of(self, access: Access) -> tuple[Any, Any]:
        found = self._cells.get(access)
        if found is None:
            lanes, cells = self.threads.lanes, self.threads.spread(access.offsets)
            if self.memory.space == "shared" and not self._shared:
                homes = self.threads.block_of if access.homes is None else access.homes
                cells = cells + (homes * self._grain << CLUSTER_SHIFT)
            if access.guard is not True:
                lanes, cells = lanes[access.guard], cells[access.guard]
            cells = cells // self._grain
            width = min(access.size // self._grain, max(_MOST_CELLS_PER_LANE, _MOST_CELLS // len(lanes)))
            if width > 1:
                lanes, cells = np.repeat(lanes, width), (cells[:, None] + np.arange(width)).ravel()
            found = self._cells[access] = (lanes, cells)
        return found

    def may_meet(self, accesses: Sequence[Access]) -> bool:
        threads = self.threads
        if not self._shared or not 0 < (self.memory.size or 0) <= _LARGEST_TABLE:
            if self._each_has_its_own(accesses) and all(t.homes is None for t in accesses):
                return False
            group = threads.block_of if self._shared else 0
            return next(self.pairs(accesses, group, threads.lanes), None) is not None
        # Shared memory is small enough for a table of each cell's writer, which needs no sorting.
        per_block = (self.memory.size or 0) // self._grain + 1
        writes = [self._cells_of(t) for t in accesses if t.kind != "read"]
        reads = [self._cells_of(t) for t in accesses if t.kind == "read"]
        lanes, cells = map(np.concatenate, zip(*writes, *reads, strict=True))
        keys = cells.clip(0, per_block - 1) + threads.block_of[lanes] * per_block
        written = sum(len(piece) for piece, _ in writes)
        writers = np.full(per_block * len(threads.blocks), -1, np.int32)
        writers[keys[:written]] = lanes[:written]
        found = writers[keys]
        return bool(((found != lanes) & (found >= 0)).any())

    @staticmethod
    def _each_has_its_own(accesses: Sequence[Access]) -> bool:
        """Whether all are of one element for each lane, as in `y[i] += x[i]`."""
        offsets, size = accesses[0].offsets, accesses[0].size
        return (
            offsets.__class__ is Array
            and all(
                t.size == size and (t.offsets is offsets or np.array_equal(t.offsets, offsets))
                for t in accesses
            )
            and bool((offsets[1:] - offsets[:-1] >= size).all())
        )

    def _keys(self, access: Access, group: Any) -> tuple[Any, Any]:
        lanes, cells = self._cells_of(access)
        return lanes, cells + group[lanes] * GROUP_STRIDE if isinstance(group, Array) else cells

    def pairs(self, accesses: Sequence[Access], group: Any, owner: Any) -> Iterator[Pair]:
        """Pairs of accesses, with the lanes of each at which different owners in a group meet at one cell."""
        stores = [t for t in accesses if t.stores]
        others = [t for t in accesses if not t.stores]
        yield from self.against(stores, others, group, owner, True)
        atomics = [t for t in accesses if t.kind == "atomic"]
        yield from self.against(atomics, [t for t in others if t.kind == "read"], group, owner, False)

    def in_turn(self, writers: Sequence[Access], accesses: Sequence[Access]) -> Iterator[Pair]:
        """Pairs each access with the one of `writers` just before it at its place, and the one just after.

        If all of those are ordered, so are all others. `accesses` hold the writers, oldest first.
        """
        if not writers:
            return
        group, turns = self.threads.block_of if self._shared else 0, {x: i for i, x in enumerate(accesses)}
        pieces = [self._keys(t, group) for t in writers]
        lanes, keys = (np.concatenate(column) for column in zip(*pieces, strict=True))
        turn = np.repeat([turns[t] for t in writers], [len(piece[0]) for piece in pieces])
        order = keys.argsort(kind="stable")
        lanes, keys, turn = lanes[order], keys[order], turn[order]
        is_new = np.concatenate([[True], keys[1:] != keys[:-1]])
        places, place = keys[is_new], np.cumsum(is_new) - 1
        stamps = place * len(accesses) + turn
        for index, some in grouped(turn, at := np.flatnonzero(stamps[1:] == stamps[:-1])):
            if accesses[index].stores:
                yield Pair(accesses[index], lanes[at[some]], accesses[index], lanes[at[some] + 1])
        for access in accesses:
            own, wanted = self._keys(access, group)
            near = np.minimum(places.searchsorted(wanted), places.size - 1)
            found = np.flatnonzero(places[near] == wanted)
            own, near = own[found], near[found]
            after = stamps.searchsorted(near * len(accesses) + turns[access])
            for at in (after - 1, after):
                inside = at.clip(0, stamps.size - 1)
                meets = (inside == at) & (place[inside] == near) & (turn[inside] != turns[access])
                meets &= lanes[inside] != own
                for index, some in grouped(turn, at[meets]):
                    yield Pair(accesses[index], lanes[at[meets][some]], access, own[meets][some])

    def out_of_scope(self, accesses: Sequence[Access]) -> Iterator[Pair]:
        """The pairs of atomic or `volatile` accesses of which one has a scope that leaves out the other."""
        threads, widest = self.threads, Reach.BLOCK if self._shared else Reach.GRID
        group, strong = threads.block_of if self._shared else 0, [t for t in accesses if t.order != "plain"]
        for scope in sorted({t.scope for t in strong if t.scope < widest}):
            narrow = [t for t in strong if t.scope == scope]
            for writers, others in ((narrow, strong), (strong, [t for t in narrow if t.kind == "read"])):
                writers = [t for t in writers if t.kind != "read"]
                yield from self.against(writers, others, group, threads.groups(scope), False)

    def against(
        self,
        writers: Sequence[Access],
        readers: Sequence[Access],
        group: Any,
        owner: Any,
        among_themselves: bool,
    ) -> Iterator[Pair]:
        if not writers or not (readers or among_themselves):
            return
        pieces = [self._keys(t, group) for t in writers]
        lanes, keys = (np.concatenate(column) for column in zip(*pieces, strict=True))
        which = np.repeat(np.arange(len(writers)), [len(piece[0]) for piece in pieces])
        order = keys.argsort(kind="stable")
        repeated = keys[order[1:]] == keys[order[:-1]]
        if repeated.any():
            order = np.lexsort((owner[lanes], keys))
        lanes, keys, which = lanes[order], keys[order], which[order]
        owners = owner[lanes]
        if among_themselves:
            hits = np.flatnonzero(repeated & (owners[1:] != owners[:-1]))
            pairs = which[hits] * len(writers) + which[hits + 1]
            for pair in ascending(pairs)[:_MOST_PAIRS].tolist() if hits.size else ():
                at = hits[pairs == pair]
                one, other = divmod(pair, len(writers))
                yield Pair(writers[one], lanes[at], writers[other], lanes[at + 1])
            if self._thorough and hits.size:
                # Neighbours that store the same value may stand between two that don't.
                readers = [*readers, *writers]
        for reader in readers:
            alike = reader.offsets is writers[0].offsets and reader.guard is writers[0].guard
            if len(writers) == 1 and alike and reader.size == writers[0].size and not repeated.any():
                continue
            reading, wanted = self._keys(reader, group)
            start = np.minimum(keys.searchsorted(wanted), keys.size - 1)
            found = (keys[start] == wanted).nonzero()[0]
            if not found.size:
                continue
            reading, start = reading[found], start[found]
            end = keys.searchsorted(wanted[found], "right") - 1
            at = np.where(owners[start] != owner[reading], start, end)
            clash = owners[at] != owner[reading]
            at, reading = at[clash], reading[clash]
            for index in ascending(which[at])[:_MOST_PAIRS].tolist() if at.size else ():
                chosen = which[at] == index
                yield Pair(writers[index], lanes[at[chosen]], reader, reading[chosen])


def differing(pair: Pair) -> Any:
    """For each two lanes, whether they leave different results. None where that can't be told."""
    one, lanes, other, others = pair
    if one.kind != "write" or other.kind != "write":
        return np.ones(len(lanes), bool)
    assert one.value is not None and other.value is not None
    first, second = (
        v if isinstance(v.data, (int, float, Array)) else unknown_from(v.type, v)
        for v in (one.value, other.value)
    )
    if (first.taint | second.taint) & (EXCHANGED | UNMODELLED):
        return None
    if (first.data is None) != (second.data is None) or (first.taint | second.taint) & VARYING:
        return np.ones(len(lanes), bool)
    columns = (
        [(first.data, second.data)]
        if first.data is not None
        else zip(first.sources, second.sources, strict=False)
    )
    differs = np.zeros(len(lanes), bool)
    for mine, theirs in columns:
        mine, theirs = (getattr(x, "offsets", x) for x in (mine, theirs))
        differs |= (mine[lanes] if isinstance(mine, Array) else mine) != (
            theirs[others] if isinstance(theirs, Array) else theirs
        )
    return differs
