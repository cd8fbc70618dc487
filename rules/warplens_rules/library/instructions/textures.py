"""Fetches from texture objects, as the programming guide's appendix on texture fetching defines them."""

from __future__ import annotations

from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from warplens_rules.library.instructions.formats import element_type, unpacked
from warplens_rules.library.instructions.table import Form, Op, Refused, Step, instruction
from warplens_rules.model.types import FLOAT, INT, LONG, UNSIGNED_LONG, IntType, extent
from warplens_rules.values.conversions import convert, select
from warplens_rules.values.textures import Texture
from warplens_rules.values.value import Value, both, lanes_value, ref_at


def _inside(index: Any, size: int, mode: str) -> Any:
    """-1 for a place on the border."""
    if mode == "wrap":
        return index % size
    if mode == "mirror":
        return np.where(index // size & 1, size - 1 - index % size, index % size)
    return (
        np.clip(index, 0, size - 1) if mode == "clamp" else np.where((index >= 0) & (index < size), index, -1)
    )


def _texel(op: Op, texture: Texture, indices: list[Any], modes: tuple[str, ...], taint: int) -> list[Value]:
    """Its channels. Those on the border are zero."""
    places = [
        op.lanes.threads.spread(_inside(*each)) for each in zip(indices, texture.sizes, modes, strict=False)
    ]
    exists = reduce(np.logical_and, [place >= 0 for place in places])
    offsets = sum(place * step for place, step in zip(places, texture.steps, strict=False)) * exists
    pointer = lanes_value(LONG, offsets + texture.offset, taint)
    pointer.memory, channel = texture.memory, element_type(texture.element)
    channels = unpacked(op.m.load(ref_at(pointer, texture.element), op.node), channel)
    channels = [select(both(True, exists), each, convert(Value(INT, 0), channel), 0) for each in channels]
    if not isinstance(channel, IntType):
        return [convert(each, FLOAT) for each in channels]
    if not texture.reads_normalised:
        return channels
    scaled = (np.maximum(op.lanes.threads.spread(each.data) / channel.highest, -1) for each in channels)
    return [Value(FLOAT, each.astype(np.float32), channels[0].taint) for each in scaled]


def _filtered(op: Op, texture: Texture, places: list[Any], taint: int) -> list[Value]:
    """The weights have eight binary digits."""
    firsts = [np.floor(place - 0.5) for place in places]
    weights = [
        np.rint((place - 0.5 - first) * 256) / 256 for place, first in zip(places, firsts, strict=True)
    ]
    total: Any = 0
    for corner in product((0, 1), repeat=len(places)):
        indices = [first.astype(np.int64) + step for first, step in zip(firsts, corner, strict=True)]
        weight = reduce(np.multiply, [w if step else 1 - w for w, step in zip(weights, corner, strict=True)])
        channels = _texel(op, texture, indices, texture.modes, taint)
        total = total + weight * np.array([op.lanes.threads.spread(each.data) for each in channels])
    return [Value(FLOAT, each.astype(np.float32), channels[0].taint) for each in total]


@instruction("tex")
def _fetch(form: Form) -> Step:
    form.takes(2)
    form.words("v4")
    rank, (result, coordinate), source = (
        form.pick({"1d": 1, "2d": 2, "3d": 3}),
        form.types(),
        form.operands[1],
    )
    (handle,), (given,) = source.terms, source.items
    if extent(result) != 4:
        raise Refused

    def run(op: Op) -> None:
        texture, values = (
            op.texture(op.read(handle, UNSIGNED_LONG)),
            [op.read(x, coordinate) for x in given.parts[:rank]],
        )
        taint = reduce(lambda bits, value: bits | value.taint, values, 0)
        places = [op.lanes.threads.spread(value.data) for value in values]
        if coordinate is INT:
            channels = _texel(op, texture, places, ("border",) * rank, taint)
        else:
            scales = texture.sizes if texture.is_normalised else (1, 1, 1)
            places = [
                np.nan_to_num(x.astype(np.float64) * n).clip(-(2**40), 2**40)
                for x, n in zip(places, scales, strict=False)
            ]
            whole = [np.floor(place).astype(np.int64) for place in places]
            linear = texture.is_linear
            channels = (
                _filtered(op, texture, places, taint)
                if linear
                else _texel(op, texture, whole, texture.modes, taint)
            )
        op.give(0, *channels, *[Value(INT, 0)] * 3)

    return run
