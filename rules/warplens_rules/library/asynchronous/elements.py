"""The elements of tensors and matrices, by their names in PTX: from bytes to numbers and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.library.table import Call, method
from warplens_rules.model.formats.small_floats import small_floats
from warplens_rules.model.types import BFLOAT16, SMALL_FLOATS, UNSIGNED_CHAR
from warplens_rules.values.conversions import reinterpret
from warplens_rules.values.rounding import fitted
from warplens_rules.values.value import Ref, Value, ref_at

BITS = {
    **{f"{letter}{bits}": bits for letter in "us" for bits in (4, 8, 16, 32, 64)},
    "f16": 16,
    "bf16": 16,
    "f32": 32,
    "tf32": 32,
    "f64": 64,
    "e4m3": 8,
    "e5m2": 8,
}
_KINDS = {"u": "u", "s": "i", "f": "f"}


def _native(element: str) -> str:
    return f"<{_KINDS[element[0]]}{BITS[element] // 8}"


def from_bytes(data: Any, element: str) -> Any:
    """The last axis holds the bytes. Floats come as doubles and integers as int64."""
    data = np.ascontiguousarray(data)
    if element in ("e4m3", "e5m2"):
        return small_floats(element)[data].astype(np.float64)
    if element in ("u4", "s4"):
        halves = np.stack([data & 15, data >> 4], axis=-1).reshape(*data.shape[:-1], -1).astype(np.int64)
        return (halves ^ 8) - 8 if element == "s4" else halves
    if element in ("bf16", "tf32"):
        # A tensor core ignores the last 13 bits of a `float`.
        bits = (
            data.view("<u2").astype(np.uint32) << 16 if element == "bf16" else data.view("<u4") & 0xFFFFE000
        )
        return bits.view(np.float32).astype(np.float64)
    numbers = data.view(_native(element))
    return numbers if element == "u64" else numbers.astype(np.float64 if element[0] == "f" else np.int64)


def to_bytes(numbers: Any, element: str) -> Any:
    """For the formats that a result may have. Integers wrap around."""
    if element == "bf16":
        narrow = (fitted(numbers, BFLOAT16).astype(np.float32).view(np.uint32) >> 16).astype("<u2")
    else:
        narrow = numbers.astype(_native(element))
    return np.ascontiguousarray(narrow).view(np.uint8)


@method(" ".join(each.name for each in SMALL_FLOATS), ".__x")
def _bits(call: Call) -> Value:
    """The one field of an FP8 number."""
    this = call.this
    return ref_at(this, UNSIGNED_CHAR, this.cv) if isinstance(this, Ref) else reinterpret(this, UNSIGNED_CHAR)
