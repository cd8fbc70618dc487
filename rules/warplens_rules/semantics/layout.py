"""Where a struct's fields lie, by the Itanium C++ ABI, which nvcc follows on the host and on the device."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from warplens_rules.model import ir
from warplens_rules.model.types import (
    PACKED,
    UNSIGNED_CHAR,
    ArrayType,
    Field,
    IntType,
    StructType,
    Type,
    extent,
    innermost,
    pointer_to,
)
from warplens_rules.semantics.entities import CALLABLE, Qualified

_POINTER_SIZE = 8


def _aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def is_empty(type_: Type) -> bool:
    return (
        isinstance(type_, StructType)
        and type_.size is not None
        and type_.declaration is not None
        and not type_.data_size
    )


def _empty_parts(type_: Type, start: int) -> Iterator[tuple[Type, int]]:
    """No two of these may be the same, since two objects of one type have different addresses."""
    if isinstance(type_, ArrayType):
        yield from _empty_parts(type_.element, start)
    elif isinstance(type_, StructType) and type_.declaration is not None:
        if is_empty(type_):
            yield type_, start
        for inner, offset in (*type_.bases, *((x.type, x.offset) for x in type_.own if not x.reference)):
            yield from _empty_parts(inner, start + offset)


def _is_plain_old_data(type_: Type) -> bool:
    """As C++03 had it. Only the padding at the end of such a base is left alone."""
    type_ = innermost(type_)
    declaration = type_.declaration if isinstance(type_, StructType) else None
    if declaration is None:
        return True
    assert isinstance(type_, StructType)
    special = (declaration.name, f"~{declaration.name}")
    for item in declaration.members:
        if isinstance(item, ir.Function) and not item.specifiers & {"default", "delete"}:
            copies = item.name == "operator=" and declaration.name in item.parameters[0].type.text
            if copies or item.name in special:
                return False
    hidden = (
        x.reference or "private" in x.declaration.specifiers or x.declaration.initial
        for x in type_.own
        if x.declaration
    )
    return not (type_.bases or type_.is_polymorphic or any(hidden)) and all(
        _is_plain_old_data(x.type) for x in type_.own
    )


class _Layout:
    def __init__(self, struct: StructType, number_of: Callable[[ir.Expr], Any]) -> None:
        assert struct.declaration is not None
        self.struct, self.declaration, self._number_of = struct, struct.declaration, number_of
        # Where the data ends, in bits, and the least size, which empty parts can raise.
        self.end = self.least = 0
        self.alignment = 1
        self.exact = not struct.declaration.has_virtual_base
        self._empty: set[tuple[Type, int]] = set()

    def number(self, written: ir.Expr | None) -> int:
        found = self._number_of(written) if written else 1
        self.exact = self.exact and isinstance(found, int)
        return found if isinstance(found, int) else 1

    def _capped(self, alignment: int) -> int:
        return min(alignment, self.declaration.packing or alignment)

    def place(self, type_: Type, alignment: int, size: int, overlaps: bool = False) -> int:
        alignment = self._capped(alignment)
        offset = 0 if self.declaration.union else _aligned(-(-self.end // 8), alignment)
        if overlaps and self._empty.isdisjoint(_empty_parts(type_, 0)):
            offset = 0
        while (
            self._empty
            and not self.declaration.union
            and not self._empty.isdisjoint(_empty_parts(type_, offset))
        ):
            offset += alignment
        self._empty.update(_empty_parts(type_, offset))
        self.end = self.end if overlaps else max(self.end, 8 * (offset + size))
        self.least, self.alignment = (
            max(self.least, offset + (type_.size or 0)),
            max(self.alignment, alignment),
        )
        return offset

    def add_bases(self, bases: list[Type]) -> None:
        primary = next((x for x in bases if isinstance(x, StructType) and x.is_polymorphic), None)
        virtual = any("virtual" in item.specifiers for item in self.declaration.members)
        self.struct.is_polymorphic = virtual or primary is not None
        if virtual and primary is None:
            self.place(UNSIGNED_CHAR, _POINTER_SIZE, _POINTER_SIZE)
        offsets = {}
        for base in sorted(bases, key=lambda base: base is not primary):
            known = isinstance(base, StructType) and base.size is not None
            size = base.data_size if isinstance(base, StructType) and base.declaration else extent(base)
            offsets[base] = self.place(base, base.alignment, size, overlaps=is_empty(base))
            self.exact = self.exact and known
        self.struct.bases += [(base, offsets[base]) for base in bases]
        declared = {item.name for item in self.declaration.members if not getattr(item, "imports", False)}
        for base, offset in self.struct.bases:
            for key, field in base.fields.items() if isinstance(base, StructType) else ():
                hidden = key in declared or key in self.struct.fields
                self.struct.fields[f"{base.name}::{key}" if hidden else key] = _moved(field, offset)

    def add_field(self, item: ir.Variable, written: Qualified) -> None:
        type_, packed = written.type, "packed" in item.specifiers | self.declaration.specifiers
        stored = pointer_to(type_) if written.reference else type_
        natural = 1 if packed else written.alignment or stored.alignment
        field = Field(item.name, type_, 0, item, bool(written.reference), written.cv)
        if item.bits is not None and isinstance(type_, IntType):
            width = self.number(item.bits)
            start = self._place_bits(type_, width, packed, named=bool(item.name))
            field = replace(field, offset=start // 8, bits=(start % 8, min(width, type_.bits)))
        else:
            is_flexible = isinstance(item.type, ir.ArrayOf) and item.type.length is None
            is_pointer = type_ is CALLABLE and written.signature is not None
            size = 0 if is_flexible else _POINTER_SIZE if is_pointer else extent(stored)
            overlaps = "no_unique_address" in item.specifiers and is_empty(stored)
            alignment = max(natural, self.number(item.alignment))
            cv = written.cv | (PACKED if self._capped(alignment) < stored.alignment else 0)
            field = replace(field, offset=self.place(stored, alignment, size, overlaps), cv=cv)
            self.exact = (
                self.exact and item.bits is None and (stored.size is not None or is_flexible or is_pointer)
            )
        if item.name or field.bits is None:
            self.struct.own.append(field)
        if item.name:
            self.struct.fields[item.name] = field
        elif isinstance(type_, StructType):
            self.struct.fields |= {key: _moved(inner, field.offset) for key, inner in type_.fields.items()}

    def _place_bits(self, type_: IntType, width: int, packed: bool, named: bool) -> int:
        start, unit = 0 if self.declaration.union else self.end, type_.bits
        straddles = start // unit != (start + width - 1) // unit
        if not width or (straddles and not packed and self.declaration.packing is None):
            start = _aligned(start, unit)
        self.end = max(self.end, start + width)
        if named and not packed:
            self.alignment = max(self.alignment, self._capped(type_.alignment))
        return start


def _moved(field: Field, offset: int) -> Field:
    return replace(field, offset=field.offset + offset) if offset else field


def lay_out(
    struct: StructType, type_of: Callable[[ir.TypeExpr], Qualified], number_of: Callable[[ir.Expr], Any]
) -> None:
    layout = _Layout(struct, number_of)
    declaration = layout.declaration
    layout.add_bases([type_of(written).type for written in declaration.bases])
    for item in declaration.members:
        if isinstance(item, ir.Variable) and not item.specifiers & {"static", "constexpr"}:
            layout.add_field(item, type_of(item.type))
    end = -(-layout.end // 8)
    struct.alignment = max(layout.alignment, layout.number(declaration.alignment))
    struct.extent = _aligned(max(end, layout.least, 1), struct.alignment)
    struct.size = struct.extent if layout.exact else None
    struct.data_size = struct.extent if end and _is_plain_old_data(struct) else end


def stored_type(field: Field) -> Type:
    return pointer_to(field.type) if field.reference else field.type


def parts(type_: Type) -> Iterator[tuple[int, Type]]:
    """The offsets and types of an aggregate's fields or elements. Of a union's members, only the first.

    Bit fields come as the bytes that hold them.
    """
    if isinstance(type_, ArrayType):
        step = extent(type_.element)
        yield from ((i * step, type_.element) for i in range(type_.length or 0))
    elif isinstance(type_, StructType):
        end = 0
        for field in sorted(type_.fields.values(), key=_offset) if type_.bases else type_.fields.values():
            if field.bits is not None:
                start, end = max(end, field.offset), max(end, field.offset + -(-sum(field.bits) // 8))
                yield from ((offset, UNSIGNED_CHAR) for offset in range(start, end))
            elif field.offset >= end:
                yield field.offset, stored_type(field)
                end = field.offset + (0 if is_empty(field.type) else extent(stored_type(field)))


def _offset(field: Field) -> int:
    return field.offset


def scalars(type_: Type, start: int = 0) -> Iterator[tuple[int, Type]]:
    """Scalars that cover all of a value's data, each byte once."""
    if isinstance(type_, StructType) and _has_larger_alternatives(type_):
        yield from ((start + offset, UNSIGNED_CHAR) for offset in range(type_.extent))
    elif isinstance(type_, (ArrayType, StructType)):
        for offset, part in parts(type_):
            yield from scalars(part, start + offset)
    else:
        yield start, type_


def _has_larger_alternatives(struct: StructType) -> bool:
    """Whether the first member of a union in it leaves out bytes that another has."""
    if struct.declaration is None or struct.size is None:
        return False
    if struct.declaration.union and struct.own:
        first = [extent(part) for _, part in scalars(stored_type(struct.own[0]))]
        return sum(first) < struct.size or struct.own[0].bits is not None
    inner = (*(base for base, _ in struct.bases), *(field.type for field in struct.own if not field.name))
    return any(isinstance(each, StructType) and _has_larger_alternatives(each) for each in inner)
