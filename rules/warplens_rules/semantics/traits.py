"""What the standard library's type traits and constants mean, since its headers are not read."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np

from warplens_rules.model import types
from warplens_rules.model.formats import tensor_maps
from warplens_rules.model.types import (
    BOOL,
    UNKNOWN,
    ArrayType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
)
from warplens_rules.semantics.entities import (
    CALLABLE,
    DISABLED,
    Foreign,
    Pack,
    Qualified,
    qualified,
    simplest,
    spelling,
    unqualified,
)
from warplens_rules.semantics.runtime_structs import RUNTIME_STRUCTS, accessor_of, tuple_of
from warplens_rules.semantics.world import World
from warplens_rules.values.arithmetic import common_type
from warplens_rules.values.conversions import convert
from warplens_rules.values.value import Value, number

FLOAT_MAX = 3.4028234663852886e38
_ACCESSORS = frozenset(
    ("TensorAccessor", "GenericPackedTensorAccessor", *(f"PackedTensorAccessor{n}" for n in ("", 32, 64)))
)
_LIMITS = {
    "INT": types.INT,
    "UINT": types.UNSIGNED,
    "LONG": types.LONG,
    "ULONG": types.UNSIGNED_LONG,
    "LLONG": types.LONG_LONG,
    "ULLONG": types.UNSIGNED_LONG_LONG,
    "SIZE": types.UNSIGNED_LONG,
    "SHRT": types.SHORT,
    "USHRT": types.UNSIGNED_SHORT,
    "CHAR": types.CHAR,
    "UCHAR": types.UNSIGNED_CHAR,
    **{
        f"{u}INT{n}": types.BUILT_IN_TYPES[f"{u.lower()}int{n}_t"] for u in ("", "U") for n in (8, 16, 32, 64)
    },
}
COPY_KINDS = ("HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default")
_INTEGERS = {
    "warpSize": 32,
    "C10_WARP_SIZE": 32,
    "CHAR_BIT": 8,
    "RAND_MAX": 2**31 - 1,
    "EXIT_SUCCESS": 0,
    "EXIT_FAILURE": 1,
    "cudaSuccess": 0,
    "cudaCpuDeviceId": -1,
    "CUDA_SUCCESS": 0,
    "CUBLAS_STATUS_SUCCESS": 0,
    "cudaStreamDefault": 0,
    "cudaDriverEntryPointSuccess": 0,
    **tensor_maps.CONSTANTS,
    "cudaStreamNonBlocking": 1,
    "cudaHostAllocDefault": 0,
    "cudaHostAllocPortable": 1,
    "cudaHostAllocMapped": 2,
    "cudaHostAllocWriteCombined": 4,
    "cudaFuncAttributeMaxDynamicSharedMemorySize": 8,
    "cudaFuncAttributePreferredSharedMemoryCarveout": 9,
    **{f"cudaMemcpy{kind}": code for code, kind in enumerate(COPY_KINDS)},
}
DOUBLE_CONSTANTS = {
    "M_PI": math.pi,
    "CUDART_PI": math.pi,
    "M_PI_2": math.pi / 2,
    "M_PI_4": math.pi / 4,
    "M_1_PI": 1 / math.pi,
    "M_2_PI": 2 / math.pi,
    "M_2_SQRTPI": 2 / math.sqrt(math.pi),
    "M_E": math.e,
    "M_LN2": math.log(2),
    "M_LN10": math.log(10),
    "M_LOG2E": math.log2(math.e),
    "M_LOG10E": math.log10(math.e),
    "M_SQRT2": math.sqrt(2),
    "M_SQRT1_2": math.sqrt(0.5),
}
# Those of `math_constants.h` that it has for both `float` and `double`.
_TOOLKIT_FLOATS = {
    "INF": math.inf,
    "NAN": math.nan,
    "ZERO": 0.0,
    "NEG_ZERO": -0.0,
    "ONE": 1.0,
    "THIRD": 1 / 3,
    "PI": math.pi,
    "PIO2": math.pi / 2,
    "PIO4": math.pi / 4,
    "2_OVER_PI": 2 / math.pi,
    "SQRT_TWO": math.sqrt(2),
    "SQRT_HALF": math.sqrt(0.5),
    "LN2": math.log(2),
    "LNT": math.log(10),
    "L2E": math.log2(math.e),
    "L2T": math.log2(10),
    "LG2": math.log10(2),
    "LGE": math.log10(math.e),
}
_CONSTANTS: dict[str, tuple[Type, Any]] = {
    **{name: (types.INT, value) for name, value in _INTEGERS.items()},
    **{
        f"{prefix}_{end}": (types.INT if type_.size < 4 else type_, limit)
        for prefix, type_ in _LIMITS.items()
        if isinstance(type_, IntType)
        for end, limit in (("MIN", type_.lowest), ("MAX", type_.highest))
    },
    "FLT_MAX": (types.FLOAT, FLOAT_MAX),
    "FLT_MIN": (types.FLOAT, 2.0**-126),
    "FLT_EPSILON": (types.FLOAT, 2.0**-23),
    "DBL_MAX": (types.DOUBLE, sys.float_info.max),
    "DBL_MIN": (types.DOUBLE, sys.float_info.min),
    "DBL_EPSILON": (types.DOUBLE, sys.float_info.epsilon),
    "INFINITY": (types.FLOAT, math.inf),
    "HUGE_VALF": (types.FLOAT, math.inf),
    **{f"CUDART_{name}": (types.DOUBLE, value) for name, value in _TOOLKIT_FLOATS.items()},
    **{f"CUDART_{name}_F": (types.FLOAT, float(np.float32(x))) for name, x in _TOOLKIT_FLOATS.items()},
    "CUDART_MAX_NORMAL_F": (types.FLOAT, FLOAT_MAX),
    "CUDART_NORM_HUGE_F": (types.FLOAT, FLOAT_MAX),
    "HUGE_VAL": (types.DOUBLE, math.inf),
    "NAN": (types.FLOAT, math.nan),
    **{name: (types.DOUBLE, value) for name, value in DOUBLE_CONSTANTS.items()},
}
_UNSIGNED: dict[Type, Type] = {
    types.CHAR: types.UNSIGNED_CHAR,
    types.SIGNED_CHAR: types.UNSIGNED_CHAR,
    types.SHORT: types.UNSIGNED_SHORT,
    types.INT: types.UNSIGNED,
    types.LONG: types.UNSIGNED_LONG,
    types.LONG_LONG: types.UNSIGNED_LONG_LONG,
}
_SIGNED = {unsigned: signed for signed, unsigned in _UNSIGNED.items()} | {types.CHAR: types.SIGNED_CHAR}
_FLOAT_DIGITS = {types.FLOAT: 24, types.DOUBLE: 53}
_MEMBER_TYPES = ("type", "value_type", "size_type", "difference_type", "pointer", "reference")
_OTHER_INTEGER = re.compile(r"u?int(?:max|_fast\d+|_least\d+)_t")
_LONGEST_SEQUENCE = 1024
# Their objects hold nothing.
EMPTY_TEMPLATES = ("integer_sequence", "integral_constant")


def _is_integral(type_: Type) -> bool:
    return isinstance(type_, IntType) and type_.enum is None


def _is_floating(type_: Type) -> bool:
    return type_.name in ("float", "double", "long double")


# These hold of a type under any qualifiers, and of no reference.
_KINDS: dict[str, Callable[[Any], Any]] = {
    "is_integral": _is_integral,
    "is_floating_point": _is_floating,
    "is_arithmetic": lambda a: _is_integral(a) or _is_floating(a),
    "is_signed": lambda a: _is_floating(a) or (_is_integral(a) and a.signed),
    "is_unsigned": lambda a: _is_integral(a) and not a.signed,
    "is_pointer": lambda a: isinstance(a, PointerType) and a is not types.NULL_POINTER,
    "is_void": lambda a: a is types.VOID,
    "is_enum": lambda a: isinstance(a, IntType) and a.enum is not None,
    "is_array": lambda a: isinstance(a, ArrayType) and a.decays,
    "is_class": lambda a: isinstance(a, StructType) and not (a.declaration and a.declaration.union),
}
_PREDICATES: dict[str, Callable[..., Any]] = {
    **{name: lambda a, test=test: not a.reference and test(a.type) for name, test in _KINDS.items()},
    "is_const": lambda a: not a.reference and a.cv & types.CONST,
    "is_reference": lambda a: a.reference,
    "is_lvalue_reference": lambda a: a.reference == "&",
    "is_rvalue_reference": lambda a: a.reference == "&&",
    "is_same": lambda a, b: a[:3] == b[:3],
    "is_base_of": lambda a, b: isinstance(a.type, StructType) and types.derives(b.type, a.type),
}
_BINARY_PREDICATES = ("is_same", "is_base_of")


def _pointed_to(pointer: Qualified) -> Qualified:
    type_ = pointer.type
    return (
        Qualified(type_.target, type_.cv)
        if isinstance(type_, PointerType) and not pointer.reference
        else pointer
    )


def _without(cv: int) -> Callable[[Qualified], Qualified]:
    return lambda a: a if a.reference else a._replace(cv=a.cv & ~cv)


_TRANSFORMS: dict[str, Callable[[Qualified], Qualified]] = {
    "type_identity": lambda a: a,
    "remove_const": _without(types.CONST),
    "remove_volatile": _without(types.VOLATILE),
    "remove_cv": _without(types.CV),
    "remove_reference": lambda a: a._replace(reference=""),
    "remove_cvref": lambda a: Qualified(a.type),
    "decay": lambda a: Qualified(types.decayed(a.type, a.cv)),
    "remove_pointer": _pointed_to,
    "add_const": lambda a: a if a.reference else a._replace(cv=a.cv | types.CONST),
    "add_pointer": lambda a: Qualified(types.pointer_to(a.type, a.cv)),
    "add_lvalue_reference": lambda a: a._replace(reference="&"),
    "make_unsigned": lambda a: a._replace(
        type=_UNSIGNED.get(a.type, a.type if a.type in _SIGNED else UNKNOWN)
    ),
    "make_signed": lambda a: a._replace(type=_SIGNED.get(a.type, a.type if a.type in _UNSIGNED else UNKNOWN)),
    "underlying_type": lambda a: Qualified(getattr(getattr(a.type, "enum", None), "underlying", UNKNOWN)),
}
_KEEP_QUALIFIERS = {
    *_PREDICATES,
    *_TRANSFORMS,
    "conditional",
    "enable_if",
    "forward",
    "declval",
    "tuple",
    "pair",
}


def takes_qualifiers(template: str) -> bool:
    """Whether our model of a library's template tells `const T` and `T &` from `T`."""
    return template.removesuffix("_t").removesuffix("_v") in _KEEP_QUALIFIERS


def foreign_constant(name: Foreign) -> Value | None:
    known = _CONSTANTS.get(name.identifier)
    if known is not None:
        return Value(*known)
    if name.identifier == "value" and isinstance(name.owner, Foreign) and not name.owner.arguments:
        truths = _canonical(name.owner).arguments
        return truths[-1] if truths else None
    trait = name.identifier.removesuffix("_v")
    return _predicate(trait, name.arguments) if trait != name.identifier and trait in _PREDICATES else None


def _predicate(trait: str, arguments: tuple[Any, ...]) -> Value:
    given = [qualified(argument) for argument in arguments]
    if len(given) != 1 + (trait in _BINARY_PREDICATES) or not all(isinstance(x.type, Type) for x in given):
        return Value(BOOL, None)
    # A library's type is no number, but may be a class, or an alias of one, or have bases.
    unread = trait in ("is_class", "is_enum", "is_base_of") and any(x.type.size is None for x in given)
    # Functions, pointers to them and lambdas all have one type here.
    callables = [x.type is CALLABLE for x in given]
    if unread or all(callables) or not all(spelling(x.type) for x in given):
        return Value(BOOL, None)
    return Value(BOOL, int(bool(_PREDICATES[trait](*given))))


@cache
def _aligned_storage(size: int, alignment: int) -> StructType:
    storage = StructType(f"std::aligned_storage_t<{size}, {alignment}>")
    storage.size = storage.extent = storage.data_size = -(-size // alignment) * alignment
    storage.alignment = alignment
    storage.fields = {"data": types.Field("data", types.array_of(types.UNSIGNED_CHAR, storage.size), 0)}
    return storage


def _transformed(trait: str, arguments: tuple[Any, ...]) -> Any:
    if trait == "aligned_storage" and len(arguments) == 2:
        size, alignment = (number(each) if isinstance(each, Value) else None for each in arguments)
        return _aligned_storage(size, alignment) if size and alignment else None
    """None if it is no trait that gives a type."""
    first = arguments[0] if arguments else None
    holds = number(first) if isinstance(first, Value) else None
    if trait == "conditional" and len(arguments) == 3:
        return UNKNOWN if holds is None else arguments[1 if holds else 2]
    if trait == "enable_if" and arguments:
        return UNKNOWN if holds is None else (*arguments[1:], types.VOID)[0] if holds else DISABLED
    if trait == "void":
        return UNKNOWN if any(isinstance(unqualified(x), OpaqueType) for x in arguments) else types.VOID
    if trait == "common_type" and arguments:
        return reduce(lambda a, b: a if a is b else common_type(a, b), map(unqualified, arguments))
    is_type = isinstance(unqualified(first), Type)
    return simplest(_TRANSFORMS[trait](qualified(first))) if trait in _TRANSFORMS and is_type else None


def _limit_member(type_: Any, name: str) -> Value | None:
    if not isinstance(type_, IntType) and type_ not in _FLOAT_DIGITS:
        return None
    whole = isinstance(type_, IntType)
    digits = type_.highest.bit_length() if whole else _FLOAT_DIGITS[type_]
    truths = {"is_signed": not whole or type_.signed, "is_integer": whole, "has_infinity": not whole}
    return (
        Value(BOOL, int(truths[name]))
        if name in truths
        else Value(types.INT, digits)
        if name == "digits"
        else None
    )


def foreign_member(owner: Foreign, name: str) -> Any:
    trait, arguments = owner.identifier, owner.arguments
    found: Any = None
    if name == "value" and trait in _PREDICATES:
        found = _predicate(trait, arguments)
    elif name == "value" and trait == "integral_constant" and len(arguments) == 2:
        found = convert(arguments[1], arguments[0]) if isinstance(arguments[1], Value) else None
    elif arguments and (name, trait.rpartition("_")[2]) in (("value", "constant"), ("value_type", "vector")):
        found = arguments[0]
    elif name == "size_type":
        found = types.UNSIGNED_LONG
    elif name == "type":
        found = _transformed(trait, arguments)
    elif trait == "numeric_limits" and arguments:
        found = _limit_member(arguments[0], name)
    return found or types.BUILT_IN_TYPES.get(name) or Foreign(name, (), owner)


def foreign_qualified(name: Foreign, world: World) -> Qualified:
    is_alias = name.identifier.endswith("_t")
    found = (
        _transformed(name.identifier.removesuffix("_t"), name.arguments)
        if is_alias and name.arguments
        else None
    )
    return qualified(found) if isinstance(unqualified(found), Type) else Qualified(foreign_type(name, world))


def _canonical(name: Foreign) -> Foreign:
    """Spells the aliases of the standard library's constants as the templates that they stand for."""
    identifier, arguments = name.identifier, name.arguments
    if identifier in ("true_type", "false_type"):
        identifier, arguments = "bool_constant", (Value(BOOL, int(identifier == "true_type")),)
    if identifier in _PREDICATES and arguments:
        identifier, arguments = "bool_constant", (_predicate(identifier, arguments),)
    if identifier == "bool_constant" and arguments:
        return Foreign("integral_constant", (BOOL, *arguments), Foreign("std"))
    if identifier in ("make_index_sequence", "index_sequence"):
        identifier, arguments = identifier.replace("index", "integer"), (types.UNSIGNED_LONG, *arguments)
    if identifier == "make_integer_sequence" and len(arguments) == 2 and isinstance(arguments[1], Value):
        count = number(arguments[1])
        if count is not None and count <= _LONGEST_SEQUENCE:
            identifier = "integer_sequence"
            arguments = (arguments[0], *(Value(arguments[0], index) for index in range(count)))
    return Foreign(identifier, arguments, Foreign("std")) if identifier in EMPTY_TEMPLATES else name


def _is_unread_alias(name: Foreign) -> bool:
    """Whether the standard has it stand for another type. Other unread names count as classes."""
    if name.arguments:
        return name.identifier.endswith("_t") and name.path.startswith(("std::", "cuda::std::"))
    return (name.owner is not None and name.identifier in _MEMBER_TYPES) or bool(
        _OTHER_INTEGER.fullmatch(name.identifier)
    )


def foreign_type(name: Foreign, world: World) -> Type:
    if name.identifier == "auto" or _is_unread_alias(name):
        return UNKNOWN
    name = _canonical(name)
    if not name.arguments and not name.owner and name.identifier not in RUNTIME_STRUCTS:
        return world.built_in_types.get(name.identifier) or world.opaque(name.identifier, name.identifier)
    known = world.built_in_types.get(name.identifier) or RUNTIME_STRUCTS.get(name.identifier)
    if name.identifier in ("pair", "tuple") and name.path.startswith(("std::", "thrust::", "cuda::std::")):
        known = tuple_of(world, name.identifier, name.arguments)
    if name.identifier in _ACCESSORS and len(name.arguments) > 1 and isinstance(name.arguments[1], Value):
        known = accessor_of(name.arguments[0], number(name.arguments[1]))
    if known is not None:
        return known
    if name.identifier == "array" and len(name.arguments) == 2 and isinstance(name.arguments[0], Type):
        length = number(name.arguments[1]) if isinstance(name.arguments[1], Value) else None
        return types.array_of(name.arguments[0], length, decays=False)
    written = f"<{spelling(Pack(name.arguments)) or '?'}>" if name.arguments else ""
    return world.opaque(name.path + written, name.identifier, name.arguments)


def numeric_limit(type_: Any, which: str) -> Value:
    """`std::numeric_limits<type_>::which()`."""
    if isinstance(type_, IntType):
        return Value(type_, {"max": type_.highest, "min": type_.lowest, "lowest": type_.lowest}.get(which, 0))
    if type_ not in _FLOAT_DIGITS:
        return Value(type_ if isinstance(type_, Type) else UNKNOWN, None)
    prefix = "FLT" if type_ is types.FLOAT else "DBL"
    limits = {name: _CONSTANTS[f"{prefix}_{name.upper()}"][1] for name in ("max", "min", "epsilon")}
    limits |= {"lowest": -limits["max"], "denorm_min": limits["min"] * limits["epsilon"], "round_error": 0.5}
    return Value(type_, (limits | {"infinity": math.inf, "quiet_NaN": math.nan}).get(which))
