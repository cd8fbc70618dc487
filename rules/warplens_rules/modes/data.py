"""The data that a replay gives the buffers whose contents are not in sight."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.model.types import DOUBLE, FloatType, Type
from warplens_rules.semantics.layout import scalars
from warplens_rules.values.conversions import convert
from warplens_rules.values.taint import FIRST_BUFFER, MADE_UP, SCALED
from warplens_rules.values.value import Value

_MOST_MEMBERS = 64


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
    # Whether floating-point arguments and constants are made up too, and short loops are run whole.
    is_thorough: bool = False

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


def made_up_float(type_: Type, place: int) -> Value:
    """Near 1, which suits a scale. Of two bounds, the later one is the larger."""
    return convert(Value(DOUBLE, 1 + place % 64 / 16, SCALED), type_)


def with_floats(arguments: Sequence[Value]) -> list[Value]:
    """With a number in place of each unknown floating-point argument, or such a member of one."""
    places = count()

    def filled(value: Value) -> Value:
        if isinstance(value.type, FloatType) and value.data is None and not value.garbage:
            return made_up_float(value.type, next(places))
        if value.data.__class__ is not dict:
            return value
        whole = value.retyped(value.type)
        members = islice(scalars(value.type), _MOST_MEMBERS) if value.fill and value.fill.data is None else ()
        lost = {at: Value(type_, None) for at, type_ in members if isinstance(type_, FloatType)}
        whole.data = {at: filled(item) for at, item in sorted((lost | value.data).items())}
        return whole

    return [*map(filled, arguments)]


def bit_of(buffer: int) -> int:
    return 1 << FIRST_BUFFER + buffer


def buffers_in(taint: int) -> Iterator[int]:
    bits = (taint & MADE_UP) >> FIRST_BUFFER
    return (index for index in range(bits.bit_length()) if bits >> index & 1)
