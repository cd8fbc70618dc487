"""`cudaMemset` is given a value that no repeated byte gives.

`cudaMemset` converts its value to one byte and stores that in every byte. So a value of 1 makes each `int`
16843009, and `1.0f` makes each `float` 2.4e-38. Zero and -1 work for any integer type. The rule takes a value
in hexadecimal, a `char`, and 63, 127, 128 and 255 for byte patterns that were meant. It also reports a call
whose value and size are swapped.

## Example

```cuda
void reset(float *weights, int n) { cudaMemset(weights, 1.0f, n * sizeof(float)); }
```

## Instead

```cuda
__global__ void fill(float *values, float value, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] = value;
}

void reset(float *weights, int n) { fill<<<(n + 255) / 256, 256>>>(weights, 1.0f, n); }
```

## Fix

Swaps a swapped value and size. It is unsafe, as it changes what the program does.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.fixing.edits import fixes, quoted, swap
from warplens_rules.checks.host_evidence import Seen, sightings
from warplens_rules.checks.memory.copies import ends
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.model import ir
from warplens_rules.model.types import FloatType, IntType, Type
from warplens_rules.values.host_records import Fill
from warplens_rules.values.taint import NOT_FROM_SOURCE, SAMPLED, SIZEOF
from warplens_rules.values.value import number

_USUAL_PATTERNS = (0x3F, 0x7F, 0x80, 0xFF)
_FLOAT_FORMATS = {"__half": "<e", "float": "<f", "double": "<d"}
_ADVICE = "Fill it with a kernel, with `thrust::fill`, or by a copy from the host."


def _check(analysis: Analysis) -> Iterator[Problem]:
    for seen in sightings(analysis, Fill):
        event = seen.event
        value, element = number(event.value), ends(event)[0].element
        if number(event.size) == 0 and isinstance(event.nodes["size"], ir.Number) and value != 0:
            yield from _swapped(seen)
        elif event.value.taint & (SAMPLED | SIZEOF):
            continue
        elif value is not None and _is_lost(event, value, element):
            yield from seen.problem(
                f"`cudaMemset` sets bytes, so {_outcome(value, element)}.", _ADVICE, taint=event.value.taint
            )
        elif (
            value is None
            and isinstance(event.value.type, FloatType)
            and not (seen.trace.root.template or event.context)
        ):
            yield from seen.problem(
                f"`cudaMemset` sets bytes, so it can store no `{event.value.type.name}` but zero, and "
                f"{quoted(analysis, event.nodes['value'])} may be any.",
                _ADVICE,
                severity="warning",
            )


def _swapped(seen: Seen[Fill]) -> Iterator[Problem]:
    analysis, nodes = seen.analysis, seen.event.nodes
    yield from seen.problem(
        f"this sets 0 bytes to the value {quoted(analysis, nodes['value'])}.",
        "The value comes before the size: swap them.",
        fixes=fixes("Swap the value and the size", swap(analysis, nodes["value"], nodes["size"]), safe=False),
        subjects=seen.consequences(seen.event.target.memory),
    )


def _stored(byte: int, element: Type) -> int | float | None:
    data = bytes([byte]) * (element.size or 1)
    if isinstance(element, IntType):
        return int.from_bytes(data, "little", signed=element.signed)
    layout = _FLOAT_FORMATS.get(element.name)
    return struct.unpack(layout, data)[0] if layout else None


def _is_lost(event: Fill, value: float, element: Type) -> bool:
    if isinstance(value, float):
        return value != 0 and not (value.is_integer() and element.size == 1)
    if not -128 <= value <= 255:
        return not any(len(set((value % 256**n).to_bytes(n, "little"))) == 1 for n in _widths(event, value))
    if not isinstance(element, IntType | FloatType) or element.size == 1 or event.value.type.size == 1:
        return False
    is_pattern = value in (0, -1, *_USUAL_PATTERNS) or isinstance(event.value.origin, ir.Number)
    return not is_pattern and not event.value.taint & NOT_FROM_SOURCE


def _widths(event: Fill, value: int) -> list[int]:
    """The sizes of the integers that the value may stand for, as 0xFFFF does for a `short`."""
    sizes = (ends(event)[0].element.size, event.value.type.size)
    return [size for size in sizes if size and -(256**size) // 2 <= value < 256**size]


def _outcome(value: float, element: Type) -> str:
    wanted = f"{value:g}" if isinstance(value, float) else str(value)
    if not math.isfinite(value) or (isinstance(value, float) and abs(value) >= 2**31):
        return f"it can't store {wanted}"
    byte = int(value) & 0xFF
    stored = _stored(byte, element)
    if stored is None:
        return f"every byte becomes 0x{byte:02X}, and no element becomes {wanted}"
    shown = f"{stored:.3g}" if isinstance(stored, float) else stored
    return f"every byte becomes 0x{byte:02X} and each `{element.name}` {shown}, not {wanted}"


RULE = Rule("memset-value", "bug", _check)
