"""The structs of the CUDA runtime and of libraries that hold sizes, as their headers are not read."""

from __future__ import annotations

from functools import cache
from typing import Any

from warplens_rules.model.formats.tensor_maps import TENSOR_MAP
from warplens_rules.model.types import (
    DIM3,
    INT,
    LONG,
    UNKNOWN,
    UNSIGNED,
    UNSIGNED_LONG,
    VOID,
    Field,
    FloatType,
    IntType,
    StructType,
    Type,
    extent,
    pointer_to,
)
from warplens_rules.semantics.entities import Qualified, qualified, spelling, unqualified
from warplens_rules.semantics.world import World

ACCESSOR = "at::TensorAccessor"
_HIGHEST_RANK = 8
_POINTER = pointer_to(VOID)


def _struct(name: str, **members: Type | Qualified) -> StructType:
    struct, end, stored = StructType(name), 0, []
    for member, (type_, cv, reference, *_) in zip(members, map(qualified, members.values()), strict=True):
        stored.append(pointer_to(type_) if reference else type_)
        offset = end + -end % stored[-1].alignment
        struct.fields[member] = Field(member, type_, offset, None, bool(reference), cv)
        end = offset + extent(stored[-1])
    struct.alignment = max(type_.alignment for type_ in stored)
    struct.extent = end + -end % struct.alignment
    struct.size = struct.extent if all(type_.size for type_ in stored) else None
    return struct


def tuple_of(world: World, kind: str, types: tuple[Any, ...]) -> StructType | None:
    """`std::pair` or `std::tuple` of those types."""
    if not types or not all(
        isinstance(each, Type) and each is not UNKNOWN for each in map(unqualified, types)
    ):
        return None
    kept, names = world.scope().cache, ("first", "second") if kind == "pair" else map(str, range(len(types)))
    if (kind, types) not in kept:
        name = f"std::{kind}<{', '.join(spelling(each) or '?' for each in types)}>"
        kept[kind, types] = _struct(name, **dict(zip(names, types, strict=False)))
    found: StructType = kept[kind, types]
    return found


def accessor_of(element: Any, rank: Any) -> StructType | None:
    """PyTorch's accessor of a contiguous tensor. Its layout is ours, so it has no size."""
    if not isinstance(element, (IntType, FloatType)) or rank not in range(1, _HIGHEST_RANK + 1):
        return None
    return _accessor(element, rank)


@cache
def _accessor(element: Type, rank: int) -> StructType:
    sizes = {f"size({axis})": LONG for axis in range(rank)}
    struct = _struct(f"{ACCESSOR}<{element.name}, {rank}>", **{"data()": pointer_to(element)}, **sizes)
    struct.size = None
    return struct


def is_tuple(type_: Type) -> bool:
    return isinstance(type_, StructType) and type_.name.startswith(("std::pair<", "std::tuple<"))


EXTENT = _struct("cudaExtent", width=UNSIGNED_LONG, height=UNSIGNED_LONG, depth=UNSIGNED_LONG)
POSITION = _struct("cudaPos", x=UNSIGNED_LONG, y=UNSIGNED_LONG, z=UNSIGNED_LONG)
PITCHED = _struct(
    "cudaPitchedPtr", ptr=_POINTER, pitch=UNSIGNED_LONG, xsize=UNSIGNED_LONG, ysize=UNSIGNED_LONG
)
_COPY_3D = _struct(
    "cudaMemcpy3DParms",
    srcArray=_POINTER,
    srcPos=POSITION,
    srcPtr=PITCHED,
    dstArray=_POINTER,
    dstPos=POSITION,
    dstPtr=PITCHED,
    extent=EXTENT,
    kind=INT,
)
_LAUNCH = _struct(
    "cudaLaunchConfig_t",
    gridDim=DIM3,
    blockDim=DIM3,
    dynamicSmemBytes=UNSIGNED_LONG,
    stream=_POINTER,
    attrs=_POINTER,
    numAttrs=UNSIGNED,
)
RUNTIME_STRUCTS = {struct.name: struct for struct in (EXTENT, POSITION, PITCHED, _COPY_3D, _LAUNCH)}
RUNTIME_STRUCTS |= {"CUtensorMap": TENSOR_MAP, "CUtensorMap_st": TENSOR_MAP}
