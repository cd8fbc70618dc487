"""Tensor maps: what `cuTensorMapEncodeTiled` takes, its rules, and our own layout for the opaque result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from warplens_rules.model.types import BUILT_IN_TYPES, VOID, Field, IntType, StructType, Type, pointer_to

MOST_AXES = 5
# Their place among the arguments of `cuTensorMapEncodeTiled`.
STRIDES = 5
# The formats of the elements, in the order of `CUtensorMapDataType`. The packed ones are left out.
ELEMENTS = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16", "f32", "tf32", "tf32")
_NAMES = "uint8_t uint16_t uint32_t int32_t uint64_t int64_t half float double nv_bfloat16 float float float"
TYPES = tuple(BUILT_IN_TYPES[name] for name in _NAMES.split())
_ENUMS = {
    "DATA_TYPE": "UINT8 UINT16 UINT32 INT32 UINT64 INT64 FLOAT16 FLOAT32 FLOAT64 BFLOAT16 FLOAT32_FTZ "
    "TFLOAT32 TFLOAT32_FTZ 16U4_ALIGN8B 16U4_ALIGN16B 16U6_ALIGN16B",
    "INTERLEAVE": "NONE 16B 32B",
    "SWIZZLE": "NONE 32B 64B 128B 128B_ATOM_32B 128B_ATOM_32B_FLIP_8B 128B_ATOM_64B",
    "L2_PROMOTION": "NONE L2_64B L2_128B L2_256B",
    "FLOAT_OOB_FILL": "NONE NAN_REQUEST_ZERO_FMA",
}
CONSTANTS = {
    f"CU_TENSOR_MAP_{kind}_{name}": code
    for kind, names in _ENUMS.items()
    for code, name in enumerate(names.split())
}
# The bytes within which each of the first swizzles moves pieces of 16.
SWIZZLE_SPANS = (0, 32, 64, 128)
_LONGEST_BOX, _LONGEST_STEP, _GRAIN = 256, 8, 16


def _layout() -> StructType:
    # Types of their own, so that no number of an unknown map is sampled as a size.
    wide, short, byte = (IntType(f"{8 * size} bits", size, False) for size in (8, 2, 1))
    members: list[tuple[str, Type]] = [("address", pointer_to(VOID))]
    for name, type_, count in (("size", wide, 5), ("stride", wide, 4), ("box", short, 5), ("step", byte, 5)):
        members += [(f"{name}{axis}", type_) for axis in range(count)]
    members += [(name, byte) for name in ("element", "rank", "interleave", "swizzle", "fill")]
    struct, offset = StructType("CUtensorMap"), 0
    for name, member in members:
        struct.fields[name] = Field(name, member, offset)
        offset += member.size or 0
    struct.size = struct.extent = struct.alignment = 128
    return struct


TENSOR_MAP = _layout()


class Mistake(NamedTuple):
    """`text` is a whole clause. `argument` counts those of `cuTensorMapEncodeTiled` from 0."""

    text: str
    argument: int
    axis: int = 0
    # Whether the driver accepts it.
    is_accepted: bool = False


class TensorMap(NamedTuple):
    """All but the address. The innermost axis is first, and has no stride. The last four are enums."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    steps: tuple[int, ...]
    element: int
    interleave: int = 0
    swizzle: int = 0
    fill: int = 0

    @classmethod
    def of(cls, numbers: Sequence[int]) -> TensorMap:
        """The reverse of `numbers`."""
        element, rank, *rest = numbers[19:]
        parts = ((0, rank), (5, max(rank - 1, 0)), (9, rank), (14, rank))
        sizes, strides, box, steps = (tuple(numbers[start : start + count]) for start, count in parts)
        return cls(sizes, strides, box, steps, element, *rest)

    @classmethod
    def dense(
        cls,
        element: Type,
        span: int,
        sizes: tuple[int, ...],
        box: tuple[int, ...],
        strides: tuple[int, ...] = (),
    ) -> TensorMap:
        """With no padding unless `strides` has some. Raises ValueError with what is wrong."""
        sized = (
            at for at, each in enumerate(TYPES) if each.size == element.size and not element.is_aggregate
        )
        code = TYPES.index(element) if element in TYPES else next(sized, None)
        strides = strides or tuple((element.size or 0) * prod(sizes[:end]) for end in range(1, len(sizes)))
        if code is None:
            raise ValueError(f"the elements can't be of type `{element.name}`")
        if span not in SWIZZLE_SPANS:
            raise ValueError("the swizzle has to be 0, 32, 64 or 128 bytes")
        if not len(sizes) == len(box) == len(strides) + 1:
            raise ValueError("the box needs as many numbers as the sizes, and the strides one less")
        made = cls(sizes, strides, box, (1,) * len(box), code, 0, SWIZZLE_SPANS.index(span))
        for mistake in made.mistakes():
            raise ValueError(mistake.text)
        return made

    @property
    def numbers(self) -> list[int]:
        """The fields of `TENSOR_MAP` after the address."""
        lists = zip(self[:4], (5, 4, 5, 5), strict=True)
        padded = [number for items, count in lists for number in (*items, *[0] * count)[:count]]
        return [*padded, self.element, len(self.sizes), *self[5:]]

    @property
    def is_modelled(self) -> bool:
        return self.element < len(ELEMENTS) and not self.interleave and self.swizzle < len(SWIZZLE_SPANS)

    @property
    def width(self) -> int:
        return int(ELEMENTS[self.element].lstrip("usfbt")) // 8

    @property
    def counts(self) -> tuple[int, ...]:
        """How many elements a copy moves along each axis. The innermost takes no steps."""
        return (
            self.box[0],
            *(-(-size // step) for size, step in zip(self.box[1:], self.steps[1:], strict=True)),
        )

    def mistakes(self) -> Iterator[Mistake]:
        if not 0 < len(self.sizes) <= MOST_AXES:
            yield Mistake(f"a tensor map has 1 to {MOST_AXES} axes", 2)
            return
        limits = (("size", 4, self.sizes, 1 << 32), ("box", 6, self.box, _LONGEST_BOX))
        for noun, argument, given, most in (*limits, ("step", 7, self.steps, _LONGEST_STEP)):
            for axis, number in enumerate(given):
                if not 0 < number <= most:
                    yield Mistake(
                        f"the {noun} of axis {axis} is {number}, and must be 1 to {most}", argument, axis
                    )
        if not self.is_modelled:
            return
        for axis, stride in enumerate(self.strides):
            if self.width > 1 and stride == prod(self.sizes[: axis + 1]):
                text = f"stride {axis} is {stride}, which counts elements, but strides are in bytes"
                yield Mistake(
                    f"{text}: it should be {stride * self.width}", STRIDES, axis, not stride % _GRAIN
                )
            elif stride % _GRAIN or stride >> 40:
                yield Mistake(
                    f"stride {axis} is {stride} bytes, and must be a multiple of 16 below 2^40", STRIDES, axis
                )
        row, span = self.box[0] * self.width, SWIZZLE_SPANS[self.swizzle]
        if row % _GRAIN:
            yield Mistake(f"a row of the box has {row} bytes, and must have a multiple of 16", 6)
        elif 0 < span < row:
            yield Mistake(f"a row of the box has {row} bytes, but the swizzle spans only {span}", 6)
        if self.fill and ELEMENTS[self.element][0] in "us":
            yield Mistake("only floats can be filled with NaN", 11)

    @property
    def extent(self) -> int:
        """The bytes from the first element to the end of the last."""
        outer = zip(self.sizes[1:], self.strides, strict=True)
        return self.sizes[0] * self.width + sum((size - 1) * stride for size, stride in outer)
