"""The `__constant__` sizes and pointers that a kernel reads. Those not set in sight are inputs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from warplens_rules.model import ir
from warplens_rules.model.chunk import SourceChunk
from warplens_rules.model.program import Program
from warplens_rules.model.types import PointerType, StructType, Type, is_size_type
from warplens_rules.semantics.entities import Static
from warplens_rules.semantics.layout import stored_type
from warplens_rules.semantics.resolve import resolve_type
from warplens_rules.semantics.world import World

# A size is no likely value for the right side of `>>`, `<<` or `&`.
_BITS = re.compile(r"(?:<<|>>|[\w)\]] *&)=? *(?:\w+\.)*(\w+)\b(?![.(\[])")


class Constant(NamedTuple):
    static: Static
    type: Type
    # The offset, name and type of each. An array holds data, and is left out.
    scalars: list[tuple[int, str, Type]]


def declares_unset_constants(chunk: SourceChunk) -> bool:
    return "__constant__" in chunk.head and "=" not in chunk.head and not chunk.is_function


def names_behind(kernel: ir.Chunk, program: Program) -> frozenset[str]:
    """Those in the kernel and the device functions that it leads to, but for masks and counts of bits."""
    chunks = [
        each for each in program.units[1].closure(kernel) if each is kernel or "__device__" in each.text
    ]
    bits = (name for each in chunks for name in _BITS.findall(each.text))
    return frozenset().union(*(each.identifiers for each in chunks)).difference(bits)


def constants_of(kernel: ir.Function, world: World) -> list[Constant]:
    cache = world.scope().cache
    if "__constant__" not in cache:
        cache["__constant__"] = list(filter(declares_unset_constants, world.program.chunks(world.device)))
    if not cache["__constant__"] or kernel.lower_body is None:
        return []
    if (key := ("constants", kernel)) not in cache:
        named = names_behind(kernel.at.chunk, world.program)
        declared = (each for chunk in cache["__constant__"] for each in chunk.declarations)
        variables = {x.qualified_name: x for x in declared if isinstance(x, ir.Variable) and x.name in named}
        cache[key] = []
        for variable in variables.values():
            scope = world.scope(variable.scope)
            type_ = resolve_type(variable.type, scope)
            if found := list(_scalars(0, variable.name, type_, named)):
                cache[key].append(Constant(Static(variable, scope), type_, found))
    constants: list[Constant] = cache[key]
    return constants


def _scalars(at: int, name: str, type_: Type, named: frozenset[str]) -> Iterator[tuple[int, str, Type]]:
    if isinstance(type_, PointerType) or is_size_type(type_):
        yield at, name, type_
    for field in type_.fields.values() if isinstance(type_, StructType) else ():
        if field.name in named and field.bits is None:
            yield from _scalars(at + field.offset, f"{name}.{field.name}", stored_type(field), named)
