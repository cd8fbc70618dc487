"""C++ types as the numbers that make them up."""

from __future__ import annotations

from collections.abc import Iterator

from warplens.worker.running.job import Layout, Scalar
from warplens_rules.model import types
from warplens_rules.model.types import ArrayType, IntType, PointerType, StructType, Type

_FLOATS: dict[Type, str] = {
    types.FLOAT: "float32",
    types.DOUBLE: "float64",
    types.HALF: "float16",
    types.BFLOAT16: "bfloat16",
    **types.SMALL_FLOATS,
}
_MOST_SCALARS = 4096


class Unsupported(Exception):
    """The message completes "`x` can't be passed: ..."."""


def scalar_kind(type_: Type) -> str:
    if isinstance(type_, IntType):
        return "bool" if type_ is types.BOOL else f"{'' if type_.signed else 'u'}int{type_.bits}"
    if type_ in _FLOATS:
        return _FLOATS[type_]
    if isinstance(type_, PointerType):
        raise Unsupported("memory that holds pointers is not supported")
    if type_ is types.UNKNOWN:
        raise Unsupported("its type could not be resolved")
    raise Unsupported(f"the type `{type_.name}` is not supported")


def members(type_: StructType | ArrayType) -> list[tuple[str, Type, int]]:
    """What `{...}` lists, in order: each member's suffix (`.x` or `[0]`), type and offset."""
    if isinstance(type_, ArrayType):
        if type_.length is None or type_.element.size is None:
            raise Unsupported(f"the size of `{type_.name}` is not known")
        if type_.length > _MOST_SCALARS:
            raise Unsupported(f"an array of more than {_MOST_SCALARS} elements can't be one value")
        return [(f"[{i}]", type_.element, i * type_.element.size) for i in range(type_.length)]
    found = []
    for base, start in type_.bases:
        if not isinstance(base, StructType):
            raise Unsupported(f"the base class `{base.name}` is not supported")
        found += [(suffix, member, start + offset) for suffix, member, offset in members(base)]
    for field in type_.own:
        if field.reference or field.bits:
            raise Unsupported(f"`{type_.name}::{field.name}` is a reference or a bit field")
        if all(field.offset != offset for _, _, offset in found):  # A union is its first field.
            found.append((f".{field.name}" if field.name else "", field.type, field.offset))
    return found


def layout_of(element: Type) -> Layout:
    """`void` counts as bytes."""
    element = types.UNSIGNED_CHAR if element is types.VOID else element
    scalars: list[Scalar] = []
    for scalar in _scalars(element, "", 0):
        scalars.append(scalar)
        if len(scalars) > _MOST_SCALARS:
            raise Unsupported(f"`{element.name}` holds more than {_MOST_SCALARS} numbers")
    if not scalars or not element.size:
        raise Unsupported(f"`{element.name}` holds no numbers")
    return Layout(element.name, element.size, tuple(scalars))


def _scalars(type_: Type, path: str, offset: int) -> Iterator[Scalar]:
    if isinstance(type_, StructType | ArrayType):
        for suffix, member, start in members(type_):
            yield from _scalars(member, path + suffix, offset + start)
    else:
        yield Scalar(path, scalar_kind(type_), offset)
