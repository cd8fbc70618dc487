"""The data that a replay gives the buffers whose contents are not in sight."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.values.taint import FIRST_BUFFER, MADE_UP


class Data(NamedTuple):
    """A buffer holds rising numbers, which suit indices, offsets and lengths alike, unless it is named."""

    start: int = 3
    step: int = 37
    # By `Buffer.index`: values that are dealt out in no order. With none, its own numbers are shuffled.
    dealt: tuple[tuple[int, tuple[float, ...]], ...] = ()
    # Single numbers, by buffer and byte offset.
    cells: tuple[tuple[int, int, int], ...] = ()
    # The buffers that the kernel may write to.
    written: frozenset[int] = frozenset()
    # Tells apart what the host wrote, which is in `Buffer.contents`.
    digest: int = 0

    def numbers(self, buffer: int, offsets: Any, size: int) -> Any:
        """For an array of byte offsets, the numbers of that size."""
        places, values = offsets // size, dict(self.dealt).get(buffer)
        scattered = (places * 0x9E3779B1 >> 16) & 0xFFFF
        if values:
            found = np.asarray(values)[scattered % len(values)]
        else:
            # In a pair such as `begin` and `end`, the later buffer has the larger number.
            found = self.start + 2 * buffer + self.step * (places if values is None else scattered % 97)
        for _, at, value in (cell for cell in self.cells if cell[0] == buffer):
            found = np.where(offsets == at, value, found)
        return found


def bit_of(buffer: int) -> int:
    return 1 << FIRST_BUFFER + buffer


def buffers_in(taint: int) -> Iterator[int]:
    bits = (taint & MADE_UP) >> FIRST_BUFFER
    return (index for index in range(bits.bit_length()) if bits >> index & 1)
