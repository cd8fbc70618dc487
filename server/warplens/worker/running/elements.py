"""Between numbers and the bytes of a buffer: fills, poison, and comparison within a tolerance."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from warplens.worker.running.job import Buffer, Layout, Scalar
from warplens_rules.model.formats.small_floats import nearest_small_float, small_floats

Bytes: TypeAlias = NDArray[np.uint8]
Numbers: TypeAlias = NDArray[Any]

# How far two correct results may differ, as a fraction of the larger of the value and 1.
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
_SMALL_FLOATS = {"e4m3": 0.125, "e5m2": 0.25}
TOLERANCES |= _SMALL_FLOATS

# Signalling NaNs: arithmetic on one gives another pattern, so even `y[i] += 0` counts as a write.
_FLOAT_POISON = {"float64": 0x7FF5A5A5A5A5A580, "float32": 0x7FA5A580, "float16": 0x7D40, "bfloat16": 0x7F80}
_SCALARS_AT_ONCE = 1 << 22
_RANDOM_INTEGERS = 100


def width(kind: str) -> int:
    return 2 if kind == "bfloat16" else 1 if kind in _SMALL_FLOATS else np.dtype(kind).itemsize


def bits(layout: Layout, data: Bytes, scalar: Scalar) -> Numbers:
    """A view of one scalar of every element, as unsigned integers."""
    count = len(data) // layout.size
    offset = scalar.offset if count else 0
    return np.ndarray((count,), f"u{width(scalar.kind)}", data, offset, (layout.size,))


def decode(layout: Layout, data: Bytes) -> Numbers:
    """One row for each element, one column for each of its scalars."""
    columns = []
    for scalar in layout.scalars:
        raw = bits(layout, data, scalar)
        if scalar.kind == "bfloat16":
            columns.append((raw.astype(np.uint32) << 16).view(np.float32))
        elif scalar.kind in _SMALL_FLOATS:
            columns.append(small_floats(scalar.kind)[raw])
        else:
            columns.append(raw if scalar.kind == "bool" else raw.view(scalar.kind))
    with np.errstate(invalid="ignore"):
        return columns[0][:, None] if len(columns) == 1 else np.stack(columns, axis=1)


def encode(layout: Layout, rows: Numbers) -> Bytes:
    """The inverse of `decode`, converting as C++ does."""
    data = np.zeros(len(rows) * layout.size, np.uint8)
    for column, scalar in enumerate(layout.scalars):
        bits(layout, data, scalar)[:] = to_bits(scalar.kind, rows[:, column])
    return data


def to_bits(kind: str, values: Numbers) -> Numbers:
    with np.errstate(all="ignore"):
        if kind in _SMALL_FLOATS:
            return np.asarray(nearest_small_float(values, kind), np.uint8)
        if kind != "bfloat16":
            return values.astype(kind).view(f"u{width(kind)}")
        single = values.astype(np.float32).view(np.uint32)
        rounded = (single + 0x7FFF + (single >> 16 & 1)) >> 16
        return np.where(np.isnan(values), 0x7FFF, rounded).astype(np.uint16)


def poison(layout: Layout, count: int, salt: int) -> Bytes:
    """Each buffer has its own `salt`, so that a copy of one's poison into another shows as a write."""
    element = np.zeros(layout.size, np.uint8)
    for scalar in layout.scalars:
        integer = int.from_bytes(bytes([0xA5 + salt % 63]) * width(scalar.kind))
        # FP8 has no NaNs to spare, so its poison is one of them for all buffers.
        integer = 0xFF if scalar.kind in _SMALL_FLOATS else integer
        floating = _FLOAT_POISON.get(scalar.kind)
        bits(layout, element, scalar)[:] = floating + 1 + salt % 63 if floating else integer
    return np.tile(element, count)


def filled(buffer: Buffer, salt: int) -> Bytes:
    layout = buffer.layout
    if buffer.fill == "data":
        return np.frombuffer(buffer.data, np.uint8).copy()
    if buffer.fill == "empty":
        return poison(layout, buffer.count, salt)
    data = np.zeros(buffer.size, np.uint8)
    if buffer.fill == "zeros":
        return data
    # Only a bit generator's raw stream is promised to stay the same in every numpy.
    generator = np.random.PCG64(buffer.seed)
    scalars = len(layout.scalars)
    step = max(1, _SCALARS_AT_ONCE // scalars)
    for start in range(0, buffer.count, step):
        stop = min(buffer.count, start + step)
        rows: Numbers
        if buffer.fill == "random":
            rows = generator.random_raw((stop - start, scalars))
        elif buffer.fill == "iota":
            rows = np.arange(start * scalars, stop * scalars).reshape(-1, scalars)
        else:
            rows = np.ones((stop - start, scalars), np.uint8)
        for column, scalar in enumerate(layout.scalars):
            values = _random(scalar.kind, rows[:, column]) if buffer.fill == "random" else rows[:, column]
            bits(layout, data, scalar)[start:stop] = to_bits(scalar.kind, values)
    return data


def uniform(seed: int, count: int, low: float, high: float, whole: bool) -> Numbers:
    """From `low` to below `high`."""
    raw = np.random.PCG64(seed).random_raw(count)
    if whole:
        first, end = math.ceil(low), math.ceil(high)
        return np.asarray(
            (raw % min(max(end - first, 1), (1 << 64) - 1) + first % (1 << 64)).astype(np.int64)
        )
    return np.asarray(low + (high - low) * _random("float64", raw))


def _random(kind: str, raw: Numbers) -> Numbers:
    if kind in TOLERANCES:
        return (raw >> 40) / (1 << 24)
    return (raw >> 32) % (2 if kind == "bool" else _RANDOM_INTEGERS)


def differing(layout: Layout, first: Bytes, second: Bytes, *, exactly: bool = False) -> NDArray[np.bool_]:
    """Shaped like `decode`'s result. Unless `exactly`, floats have their tolerance and NaNs match."""
    columns = []
    for scalar in layout.scalars:
        differs = bits(layout, first, scalar) != bits(layout, second, scalar)
        if not exactly and scalar.kind in TOLERANCES and differs.any():
            alone = Layout(layout.name, layout.size, (scalar,))
            with np.errstate(all="ignore"):
                a, b = (decode(alone, data)[:, 0].astype(np.float64) for data in (first, second))
                near = np.abs(a - b) / np.maximum(1, np.abs(a)) <= TOLERANCES[scalar.kind]
            differs &= ~(near | (np.isnan(a) & np.isnan(b)))
        columns.append(differs)
    return np.stack(columns, axis=1)


def first_difference(
    buffer: Buffer, first: Bytes, second: Bytes, differs: NDArray[np.bool_]
) -> tuple[str, ...]:
    """The first scalar that `differs` marks, as in `y[3].x`, and its two values, all as text."""
    row, column = divmod(int(differs.argmax()), differs.shape[1])
    layout = buffer.layout
    scalar = layout.scalars[column]
    alone = Layout(layout.name, layout.size, (scalar,))
    values = (
        decode(alone, data[row * layout.size : (row + 1) * layout.size])[0, 0] for data in (first, second)
    )
    return f"{buffer.name}[{row}]{scalar.field}", *map(str, values)
