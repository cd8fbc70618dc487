"""Reduces a buffer to what the user is shown, so that the buffer itself need not travel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warplens.worker.running.elements import Bytes, Numbers, decode, differing, filled, width
from warplens.worker.running.job import NOT_FINITE, PLAIN, UNWRITTEN, Buffer, Launch, Picture, Summary

_HEAD = 8
_STRETCHES = 5
_PLOT_CELLS = 512
_MAP_CELLS = 256


def initial_contents(launch: Launch, first_salt: int = 0) -> list[Bytes]:
    return [filled(buffer, first_salt + index) for index, buffer in enumerate(launch.buffers)]


def summarise(
    launch: Launch,
    before: Sequence[Bytes],
    after: Sequence[Bytes],
    run_again: Callable[[list[Bytes]], Sequence[Bytes]],
) -> tuple[Summary, ...]:
    """`run_again` takes other contents and returns what the kernel makes of them."""
    buffers = launch.buffers
    changed = [
        differing(b.layout, x, y, exactly=True) for b, x, y in zip(buffers, before, after, strict=True)
    ]
    if doubtful := [
        index for index, buffer in enumerate(buffers) if _may_hide_writes(buffer, changed[index])
    ]:
        other = initial_contents(launch, first_salt=1)
        again = run_again(other)
        for index in doubtful:
            changed[index] |= differing(buffers[index].layout, other[index], again[index], exactly=True)
    with np.errstate(all="ignore"):
        return tuple(
            _summary(buffer, data, marks, buffer.name in launch.fetch)
            for buffer, data, marks in zip(buffers, after, changed, strict=True)
        )


def _may_hide_writes(buffer: Buffer, changed: NDArray[np.bool_]) -> bool:
    """A kernel may well store the very byte that a narrow integer was poisoned with."""
    narrow = any("int" in scalar.kind and width(scalar.kind) <= 2 for scalar in buffer.layout.scalars)
    return buffer.fill == "empty" and narrow and not changed.all()


def _summary(buffer: Buffer, data: Bytes, changed: NDArray[np.bool_], fetch: bool) -> Summary:
    values = decode(buffer.layout, data)
    poisoned = ~changed if buffer.fill == "empty" else np.zeros(changed.shape, bool)
    unwritten = np.asarray(poisoned.all(axis=1))
    nan = np.isnan(values) & ~poisoned
    left_out = nan | poisoned
    known = values[~left_out] if left_out.any() else values
    head = zip(values[:_HEAD].flat[:_HEAD], poisoned[:_HEAD].flat[:_HEAD], strict=True)
    return Summary(
        name=buffer.name,
        type=buffer.layout.name,
        count=buffer.count,
        head=tuple(None if hidden else value.item() for value, hidden in head),
        min=known.min().item() if known.size else None,
        max=known.max().item() if known.size else None,
        sum=_sum(known),
        nan=int(nan.sum()),
        unwritten=int(unwritten.sum()),
        written=_stretches(~unwritten) if unwritten.any() else (),
        changed=int(changed.any(axis=1).sum()),
        picture=None if buffer.read_only or not buffer.count else _picture(buffer, values, poisoned),
        data=data.tobytes() if fetch else None,
    )


def _sum(values: Numbers) -> Any:
    if values.dtype.kind == "f":
        return float(values.sum(dtype=np.float64))
    if values.itemsize < 8:
        return int(values.sum(dtype=np.int64))
    return (int((values >> 32).sum()) << 32) + int((values & 0xFFFFFFFF).sum())


def _stretches(marked: NDArray[np.bool_]) -> tuple[tuple[int, int], ...]:
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))[: 2 * _STRETCHES]
    return tuple((int(start), int(end) - 1) for start, end in edges.reshape(-1, 2))


def _picture(buffer: Buffer, values: Numbers, poisoned: NDArray[np.bool_]) -> Picture:
    rows = buffer.count // buffer.columns if buffer.columns else 1
    grid = values.astype(np.float32).reshape(rows, -1)
    marks = np.full(grid.shape, PLAIN, np.uint8)
    marks[~np.isfinite(grid)] = NOT_FINITE
    marks[poisoned.reshape(grid.shape)] = UNWRITTEN
    grid[marks != PLAIN] = np.nan
    cells = _MAP_CELLS if rows > 1 else _PLOT_CELLS

    def shrunk(combine: np.ufunc, array: Numbers) -> Numbers:
        for axis in (1, 0):
            length = array.shape[axis]
            kept = min(length, cells)
            array = combine.reduceat(array, np.arange(kept) * length // kept, axis=axis)
        return array

    low = shrunk(np.fmin, grid)
    high = shrunk(np.fmax, grid).tobytes()
    return Picture(
        low.shape[1], len(low), rows == 1, low.tobytes(), high, shrunk(np.maximum, marks).tobytes()
    )
