"""The two formats of FP8."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np


@cache
def small_floats(name: str) -> Any:
    """The numbers that the 256 bytes stand for, in `e4m3` or `e5m2`."""
    byte = np.arange(256)
    if name == "e5m2":
        return (byte << 8).astype(np.uint16).view(np.float16).astype(np.float32)
    exponent, fraction = byte >> 3 & 15, byte & 7
    size = np.ldexp(np.where(exponent, fraction + 8, fraction), np.maximum(exponent, 1) - 10)
    return np.copysign(np.where(byte & 127 == 127, np.nan, size), 127.5 - byte).astype(np.float32)


def nearest_small_float(numbers: Any, name: str) -> Any:
    """The byte for each number. Ties go to the even byte, and what is too large to the largest number."""
    sizes = small_floats(name)[:128]
    sizes = sizes[np.isfinite(sizes)].astype(np.float64)
    between = (sizes[1:] + sizes[:-1]) / 2
    low, high = (between.searchsorted(np.abs(numbers), side) for side in ("left", "right"))
    return np.where(np.isnan(numbers), 127, np.where(low & 1, high, low) | np.signbit(numbers) * 128)


def small_float_bits(numbers: Any, name: str) -> Any:
    """The byte that each of `small_floats` came from. A NaN keeps its bits, as it may be other data."""
    numbers = np.asarray(numbers, np.float32)
    bits = numbers.view(np.uint32).astype(np.int64)
    special = 127 if name == "e4m3" else 0x7C | bits >> 21 & 3
    return np.where(np.isfinite(numbers), nearest_small_float(numbers, name), special | bits >> 31 << 7)
