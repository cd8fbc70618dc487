"""How well an argument converts to a parameter without the help of the user's code."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

from warplens_rules.model.types import (
    BOOL,
    CONST,
    CV,
    DOUBLE,
    FLOAT,
    INT,
    NULL_POINTER,
    VOID,
    ArrayType,
    FloatType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    decayed,
)
from warplens_rules.semantics.entities import BRACES, CALLABLE, Qualified
from warplens_rules.values.value import RVALUE, WRITTEN_ZERO, Value

_FURTHEST_BASE = 100


class Rank(IntEnum):
    EXACT = 0
    PROMOTION = 1
    CONVERSION = 2
    USER = 3
    # One of the types is from a header that is not read.
    UNSURE = 4
    ELLIPSIS = 5
    # C++ has no such conversion. The code compiles, so if nothing else fits, one of our types is too coarse.
    LAST_RESORT = 6


class Argument(NamedTuple):
    """An argument as overloading sees it. `detail` is the items of braces, or true for a null `0`."""

    type: Type
    cv: int = RVALUE
    detail: Any = None


class Conversion(NamedTuple):
    """`distance` counts the bases passed. `via` is the user's function that converts, if there is one."""

    rank: Rank
    wanted: Qualified
    distance: int = 0
    via: Any = None


def argument_of(value: Value) -> Argument:
    if value.type is BRACES and isinstance(value.data, tuple):
        return Argument(BRACES, RVALUE, tuple(map(argument_of, value.data[0])))
    return tuple.__new__(Argument, (value.type, value.cv & (CV | RVALUE), value is WRITTEN_ZERO or None))


def is_alike(one: Type, other: Type) -> bool:
    """The host's and the device's reading each have their own copy of a struct or an enum."""
    if one is other or one.spelling != other.spelling:
        return one is other
    if isinstance(one, StructType) and isinstance(other, StructType) and one.scope and other.scope:
        # A local class may have the name of another.
        is_namesake = one.scope.world is other.scope.world and one.declaration is not other.declaration
        return not is_namesake and "?" not in one.name
    return "?" not in one.name and one is not NULL_POINTER


def base_distance(struct: Type, base: Type) -> int | None:
    if is_alike(struct, base):
        return 0
    found = (base_distance(inner, base) for inner, _ in getattr(struct, "bases", ()))
    return min((distance + 1 for distance in found if distance is not None), default=None)


def standard_conversion(given: Argument, wanted: Qualified) -> Conversion | None:
    source, target = given.type, wanted.type
    is_rvalue = bool(given.cv & RVALUE)
    takes_rvalue = wanted.reference != "&" or wanted.cv == CONST
    distance = base_distance(source, target) if wanted.reference or source.is_aggregate else None
    if distance is not None:
        binds = takes_rvalue if is_rvalue else wanted.reference != "&&"
        if wanted.reference and (given.cv & CV & ~wanted.cv or not binds):
            return Conversion(Rank.LAST_RESORT, wanted, distance)
        if wanted.reference or not (isinstance(source, ArrayType) and source.decays):
            return Conversion(Rank.CONVERSION if distance else Rank.EXACT, wanted, distance)
    if isinstance(target, ArrayType) and wanted.reference and isinstance(source, ArrayType):
        unsure = None in (source.size, target.size)
        return Conversion(Rank.UNSURE, wanted) if unsure else None
    found = _between(decayed(source, given.cv), target, bool(given.detail))
    if found is None:
        return None
    rank, distance = found
    return Conversion(rank if takes_rvalue or rank is Rank.UNSURE else Rank.LAST_RESORT, wanted, distance)


def _between(source: Type, target: Type, is_null: bool) -> tuple[Rank, int] | None:
    if is_alike(source, target):
        return Rank.EXACT, 0
    if target is CALLABLE and (is_null or source is NULL_POINTER):
        return Rank.CONVERSION, 0
    if source is CALLABLE and not isinstance(target, OpaqueType):
        return (Rank.CONVERSION, 0) if target is BOOL or isinstance(target, PointerType) else None
    if all(
        getattr(side, "identifier", "") == "integral_constant" and "?" not in side.name
        for side in (source, target)
    ):
        return None
    if isinstance(source, OpaqueType) or (isinstance(target, OpaqueType) and target is not CALLABLE):
        return Rank.UNSURE, 0
    if isinstance(target, PointerType):
        if is_null or source is NULL_POINTER:
            return Rank.CONVERSION, 0
        return _between_pointers(source, target) if isinstance(source, PointerType) else None
    if isinstance(source, PointerType):
        return (Rank.CONVERSION, _FURTHEST_BASE + 1) if target is BOOL else None
    if isinstance(source, (IntType, FloatType)) and isinstance(target, (IntType, FloatType)):
        return _between_numbers(source, target)
    return None


def _between_pointers(source: PointerType, target: PointerType) -> tuple[Rank, int] | None:
    one, other = source.target, target.target
    distance = base_distance(one, other)
    if distance is None and other is VOID:
        distance = _FURTHEST_BASE
    if distance is None and one.name == other.name:
        # Qualifiers differ further in, as between `float **` and `const float *const *`.
        return Rank.PROMOTION if target.cv & CONST or "?" in one.name else Rank.LAST_RESORT, 0
    if distance is None:
        return (Rank.UNSURE, 0) if _is_unread(one) or _is_unread(other) else None
    if source.cv & ~target.cv:
        return Rank.LAST_RESORT, distance
    return Rank.CONVERSION if distance else Rank.EXACT, distance


def _is_unread(type_: Type) -> bool:
    if isinstance(type_, PointerType):
        return _is_unread(type_.target)
    if isinstance(type_, StructType):
        return "?" in type_.name or any(_is_unread(base) for base, _ in type_.bases)
    return type_.size is None and type_ is not VOID


def _between_numbers(source: IntType | FloatType, target: IntType | FloatType) -> tuple[Rank, int]:
    enum = getattr(source, "enum", None)
    if getattr(target, "enum", None) or (enum and enum.declaration.scoped):
        return Rank.LAST_RESORT, 0
    if any(isinstance(side, FloatType) and side.size < FLOAT.size for side in (source, target)):
        # `__half` and its kin are classes, which convert to `float` and only from there to `double`.
        return Rank.USER, target is not FLOAT
    if enum is not None and (
        target is enum.promoted or (enum.declaration.underlying and target is enum.underlying)
    ):
        return Rank.PROMOTION, target is not enum.underlying
    widens = (source, target) == (FLOAT, DOUBLE) or (target is INT and source.size < INT.size and not enum)
    return Rank.PROMOTION if widens else Rank.CONVERSION, 0


def compare(one: Conversion, other: Conversion, given: Argument) -> int | None:
    """Below zero if `one` is the better, zero if neither is, and None if that can't be told."""
    mine, theirs = one.wanted, other.wanted
    same_type = is_alike(mine.type, theirs.type) or mine.type is theirs.type
    if Rank.UNSURE in (one.rank, other.rank) and not same_type:
        sure = other if one.rank is Rank.UNSURE else one
        if sure.rank is Rank.UNSURE or (sure.rank is Rank.USER and isinstance(given.type, OpaqueType)):
            return None
    if one.rank != other.rank:
        return one.rank - other.rank
    if one.via != other.via and not same_type:
        return 0
    if one.distance != other.distance:
        return one.distance - other.distance
    if mine.reference and theirs.reference and mine.reference != theirs.reference:
        is_rvalue = given.cv & RVALUE or base_distance(given.type, mine.type) is None
        return (-1 if mine.reference == "&&" else 1) * (1 if is_rvalue else -1)
    if isinstance(mine.type, PointerType) and isinstance(theirs.type, PointerType) and not same_type:
        return _by_qualifiers(mine.type.cv, theirs.type.cv) if mine.type.name == theirs.type.name else 0
    return _by_qualifiers(mine.cv, theirs.cv) if same_type and mine.reference and theirs.reference else 0


def _by_qualifiers(mine: int, theirs: int) -> int:
    return bool(mine & ~theirs) - bool(theirs & ~mine)
