"""Resolved C++ types with their sizes and layout, as on a 64-bit host and every CUDA device."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from warplens_rules.model.ir import Enum, Struct, Variable

_FLOAT_RANK = 100
NO_RANK = 200
# The bits of a `cv`. What is `PACKED` may lie at any address.
CONST, VOLATILE, PACKED = 1, 2, 4
CV = CONST | VOLATILE


class Type:
    """Types are interned, so `is` compares them. `name` is the C++ spelling, without const."""

    __slots__ = ("alignment", "derived", "is_aggregate", "name", "rank", "size", "takes_operators")

    def __init__(self, name: str, size: int | None, alignment: int | None = None) -> None:
        self.name = name
        self.size = size
        self.alignment = alignment or size or 1
        self.is_aggregate = isinstance(self, (StructType, ArrayType))
        # Whether operators can be overloaded for it: a struct or an enum.
        self.takes_operators = isinstance(self, StructType)
        # In arithmetic the operand of the higher rank decides the type. What is no number outranks all.
        self.rank = _FLOAT_RANK + (size or 0) if isinstance(self, FloatType) else NO_RANK
        # Its pointer and array types. They are kept here so that they go when it does.
        self.derived: dict[object, Any] = {}

    def __repr__(self) -> str:
        return self.name

    @property
    def spelling(self) -> str:
        """`name` with the qualifiers of what it points to."""
        return self.name


class IntType(Type):
    __slots__ = ("bits", "enum", "highest", "lowest", "signed")
    size: int

    def __init__(self, name: str, size: int, signed: bool) -> None:
        super().__init__(name, size)
        self.signed = signed
        self.enum: Enumeration | None = None
        self.rank = 4 * size + 2 * (not signed) + name.endswith("long long") if size >= 4 else 16
        self.bits = size * 8
        self.lowest = -(1 << self.bits - 1) if signed else 0
        self.highest = 1 if name == "bool" else self.lowest + (1 << self.bits) - 1


@dataclass(frozen=True, slots=True)
class Enumeration:
    """What makes an integer type an enum. `scope` is the evaluator's view of the names around it."""

    declaration: Enum
    scope: Any
    underlying: IntType
    promoted: IntType


class FloatType(Type):
    __slots__ = ()
    size: int


class PointerType(Type):
    """`cv` is that of the target."""

    __slots__ = ("cv", "target")

    def __init__(self, target: Type, cv: int = 0) -> None:
        super().__init__(f"{target.name} *", 8)
        self.target = target
        self.cv = cv

    @property
    def spelling(self) -> str:
        return f"{with_qualifiers(self.target, self.cv)} *"


def with_qualifiers(type_: Type, cv: int) -> str:
    words = ["const"] * bool(cv & CONST) + ["volatile"] * bool(cv & VOLATILE)
    return " ".join([type_.spelling, *words] if isinstance(type_, PointerType) else [*words, type_.spelling])


class ArrayType(Type):
    """`length` is None when it is missing or unknown. All but a `std::array` `decays` to a pointer."""

    __slots__ = ("decays", "element", "length")

    def __init__(self, element: Type, length: int | None, decays: bool = True) -> None:
        size = None if length is None or element.size is None else length * element.size
        base, bracket, rest = element.name.partition("[")
        super().__init__(
            f"{base}[{'' if length is None else length}]{bracket}{rest}", size, element.alignment
        )
        self.element = element
        self.length = length
        self.decays = decays

    @property
    def spelling(self) -> str:
        return self.name if self.decays else f"std::array<{self.element.spelling}, {self.length or '?'}>"


class OpaqueType(Type):
    """A type from a header that is not read. `arguments` are its resolved template arguments."""

    __slots__ = ("arguments", "identifier")

    def __init__(self, name: str, identifier: str, arguments: tuple[Any, ...] = ()) -> None:
        super().__init__(name, None, 8)
        self.identifier = identifier
        self.arguments = arguments


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: Type
    offset: int
    declaration: Variable | None = field(default=None, compare=False)
    # A reference field is stored as a pointer.
    reference: bool = False
    cv: int = 0
    # For a bit field: the lowest bit in the byte at `offset`, and the width.
    bits: tuple[int, int] | None = None


class StructType(Type):
    """`size` is None when a field's size is unknown; the offsets then only keep the fields apart.

    `fields` holds those of bases and of anonymous members too. A hidden one has a key such as `Base::x`.
    """

    __slots__ = ("_own", "bases", "data_size", "declaration", "extent", "fields", "is_polymorphic", "scope")

    def __init__(self, name: str, declaration: Struct | None = None) -> None:
        super().__init__(name, None)
        self.declaration = declaration
        self.fields: dict[str, Field] = {}
        self.bases: list[tuple[Type, int]] = []
        self.extent = 0
        # The evaluator's view of the names inside the struct.
        self.scope: Any = None
        self._own: list[Field] | None = [] if declaration else None
        # The bytes that it takes as a base: an heir's fields may lie in the padding after them.
        self.data_size = 0
        self.is_polymorphic = False

    @property
    def own(self) -> list[Field]:
        """The fields that it declares itself, in order. An anonymous struct or union is one, with no name."""
        return [*self.fields.values()] if self._own is None else self._own


VOID = Type("void", None)
UNKNOWN = OpaqueType("?", "?")
BOOL = IntType("bool", 1, False)
CHAR = IntType("char", 1, True)
SIGNED_CHAR = IntType("signed char", 1, True)
UNSIGNED_CHAR = IntType("unsigned char", 1, False)
SHORT = IntType("short", 2, True)
UNSIGNED_SHORT = IntType("unsigned short", 2, False)
INT = IntType("int", 4, True)
UNSIGNED = IntType("unsigned int", 4, False)
LONG = IntType("long", 8, True)
UNSIGNED_LONG = IntType("unsigned long", 8, False)
LONG_LONG = IntType("long long", 8, True)
UNSIGNED_LONG_LONG = IntType("unsigned long long", 8, False)
FLOAT = FloatType("float", 4)
DOUBLE = FloatType("double", 8)
HALF = FloatType("__half", 2)
BFLOAT16 = FloatType("__nv_bfloat16", 2)
# The type of `nullptr`.
NULL_POINTER = PointerType(VOID)

# Room for an object of unknown size among the fields of a struct or the elements of an array.
_OPAQUE_EXTENT = 64


def extent(type_: Type) -> int:
    """The bytes that the evaluator sets aside for a value: its size wherever that is known."""
    if type_.size is not None:
        return type_.size
    if isinstance(type_, StructType):
        return type_.extent or _OPAQUE_EXTENT
    if isinstance(type_, ArrayType):
        return extent(type_.element) * (type_.length or 1 << 16)
    return 1 if type_ is VOID else _OPAQUE_EXTENT


def pointer_to(target: Type, cv: int = 0) -> PointerType:
    found: PointerType = target.derived.get(cv) or target.derived.setdefault(cv, PointerType(target, cv))
    return found


def array_of(element: Type, length: int | None, decays: bool = True) -> ArrayType:
    key = (length, decays)
    found: ArrayType = element.derived.get(key) or element.derived.setdefault(
        key, ArrayType(element, length, decays)
    )
    return found


def decayed(type_: Type, cv: int = 0) -> Type:
    return pointer_to(type_.element, cv & CV) if isinstance(type_, ArrayType) and type_.decays else type_


def derives(struct: Type, base: Type) -> bool:
    return base_offset(struct, base) is not None


def base_offset(struct: Type, base: Type) -> int | None:
    """Where `base` lies in `struct`, which may be that very type; None if it is no base."""
    if struct is base:
        return 0
    for inner, start in struct.bases if isinstance(struct, StructType) else ():
        if (offset := base_offset(inner, base)) is not None:
            return start + offset
    return None


def innermost(type_: Type) -> Type:
    """The element type of an array of any rank; any other type itself."""
    while isinstance(type_, ArrayType):
        type_ = type_.element
    return type_


def is_size_type(type_: Type) -> bool:
    """Whether it is an integer that could hold a size, rather than a flag, a character or an enumerator."""
    return isinstance(type_, IntType) and type_.size > 1 and type_.name in BUILT_IN_TYPES


def _vector(name: str, element: IntType | FloatType, count: int, alignment: int | None = None) -> StructType:
    vector = StructType(name)
    vector.fields = {axis: Field(axis, element, i * element.size) for i, axis in enumerate("xyzw"[:count])}
    vector.size = vector.extent = element.size * count
    vector.alignment = alignment or (element.size if count == 3 else min(vector.size, 16))
    return vector


_VECTOR_ELEMENTS: dict[str, IntType | FloatType] = {
    "char": SIGNED_CHAR,
    "uchar": UNSIGNED_CHAR,
    "short": SHORT,
    "ushort": UNSIGNED_SHORT,
    "int": INT,
    "uint": UNSIGNED,
    "long": LONG,
    "ulong": UNSIGNED_LONG,
    "longlong": LONG_LONG,
    "ulonglong": UNSIGNED_LONG_LONG,
    "float": FLOAT,
    "double": DOUBLE,
}
VECTORS = {
    f"{prefix}{count}": _vector(f"{prefix}{count}", element, count)
    for prefix, element in _VECTOR_ELEMENTS.items()
    for count in (1, 2, 3, 4)
}
VECTORS |= {
    f"{prefix}4_{alignment}a": _vector(f"{prefix}4_{alignment}a", element, 4, alignment)
    for prefix, element in _VECTOR_ELEMENTS.items()
    if element.size == 8
    for alignment in (16, 32)
}
DIM3 = _vector("dim3", UNSIGNED, 3)
HALF2 = _vector("__half2", HALF, 2)
BFLOAT162 = _vector("__nv_bfloat162", BFLOAT16, 2)

_SPELLINGS: dict[Type, str] = {
    VOID: "",
    BOOL: "",
    CHAR: "",
    SIGNED_CHAR: "int8_t",
    UNSIGNED_CHAR: "uint8_t u_char __nv_fp8_storage_t",
    SHORT: "int16_t",
    UNSIGNED_SHORT: "uint16_t ushort __nv_fp8x2_storage_t",
    INT: "int32_t cudaError_t cudaError CUresult cudaMemcpyKind CUtensorMapDataType CUtensorMapInterleave "
    "CUtensorMapSwizzle CUtensorMapL2promotion CUtensorMapFloatOOBfill cudaDriverEntryPointQueryResult",
    UNSIGNED: "uint32_t uint unsigned cuuint32_t __nv_fp8x4_storage_t",
    LONG: "int64_t ptrdiff_t ssize_t intptr_t clock_t time_t",
    UNSIGNED_LONG: "uint64_t size_t uintptr_t ulong cuuint64_t",
    LONG_LONG: "",
    UNSIGNED_LONG_LONG: "",
    FLOAT: "",
    DOUBLE: "",
    HALF: "half Half __nv_half",
    BFLOAT16: "nv_bfloat16 BFloat16",
    DIM3: "",
    HALF2: "half2",
    BFLOAT162: "nv_bfloat162",
    VECTORS["float2"]: "cuFloatComplex cuComplex cufftComplex",
    VECTORS["double2"]: "cuDoubleComplex cufftDoubleComplex",
}
# The commonest of the names that no declaration can hide.
KEYWORD_TYPES = frozenset({"void", "bool", "char", "int", "unsigned int", "float", "double"})
_FP8 = {name: FloatType(name, 1) for name in ("__nv_fp8_e4m3", "__nv_fp8_e5m2")}
# With the name that each has in PTX.
SMALL_FLOATS: dict[Type, str] = {type_: name[-4:] for name, type_ in _FP8.items()}
BUILT_IN_TYPES: dict[str, Type] = {
    **VECTORS,
    **{name: type_ for type_, others in _SPELLINGS.items() for name in (type_.name, *others.split())},
    # The host's has more digits than a `double` and the device's has not, so its values stay unknown.
    "long double": FloatType("long double", 16),
    "wchar_t": IntType("wchar_t", 4, True),
    "char16_t": IntType("char16_t", 2, False),
    "char32_t": IntType("char32_t", 4, False),
    "nullptr_t": NULL_POINTER,
    **_FP8,
}


def _on_windows() -> dict[str, Type]:
    long, unsigned_long = IntType("long", 4, True), IntType("unsigned long", 4, False)
    spellings: dict[Type, str] = {
        long: "long LONG clock_t",
        unsigned_long: "ulong ULONG DWORD",
        LONG_LONG: "int64_t ptrdiff_t intptr_t time_t",
        UNSIGNED_LONG_LONG: "uint64_t size_t uintptr_t",
    }
    vectors = (
        (f"{prefix}{count}", element, count)
        for prefix, element in (("long", long), ("ulong", unsigned_long))
        for count in (1, 2, 3, 4)
    )
    return {
        **{name: type_ for type_, others in spellings.items() for name in (type_.name, *others.split())},
        **{vector[0]: _vector(*vector) for vector in vectors},
        "long double": DOUBLE,
        "wchar_t": IntType("wchar_t", 2, False),
    }


# There a `long` has 4 bytes, on the device too.
WINDOWS_TYPES = BUILT_IN_TYPES | _on_windows()
