"""The pure functions of the C library and of CUDA, by name."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from warplens_rules.library.numbers.functions import (
    Function,
    define_pure,
    greatest,
    least,
    of_doubles,
    operands,
    real,
    saturated,
    taking,
    vector_of,
)
from warplens_rules.library.table import DEVICE, Call, is_standard, primitive
from warplens_rules.model import types
from warplens_rules.model.ir import Node
from warplens_rules.model.types import BOOL, DOUBLE, FLOAT, INT, LONG, FloatType, IntType, StructType, Type
from warplens_rules.semantics.entities import BRACES
from warplens_rules.values.arithmetic import binary, common_type, promoted, unary
from warplens_rules.values.conversions import convert, select, spoiled_by, truth
from warplens_rules.values.formulas import with_formula
from warplens_rules.values.rounding import MODES, multiply_add
from warplens_rules.values.taint import CLAMPED, POSITION
from warplens_rules.values.value import NOTHING, Array, Value, bounds, derived, number, unknown_from


def _each(function: Callable[..., float], at_pole: Callable[[float], float]) -> Callable[..., Any]:
    """A function of Python's, which raises where C gives an infinity or NaN."""

    def guarded(*numbers: float) -> float:
        try:
            return function(*numbers)
        except (OverflowError, ValueError):
            return at_pole(numbers[0])

    return lambda *data: np.vectorize(guarded, otypes=[float])(*data)


def _round(x: Any) -> Any:
    whole = np.trunc(x)
    return whole + np.copysign(abs(x - whole) >= 0.5, x)


def _sin_pi(x: Any) -> Any:
    """Whole turns go before the product with pi blurs them."""
    whole = np.rint(x)
    return np.where(x == whole, x * 0, np.sin(np.pi * (x - whole)) * (1 - 2 * (whole % 2)))


def _cos_pi(x: Any) -> Any:
    return _sin_pi(0.5 - abs(np.fmod(x, 2)))


def _logb(x: Any) -> Any:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(abs(x)))


def _scaled(x: Any, exponent: Any) -> Any:
    return np.ldexp(x, np.clip(exponent, -4096, 4096).astype(int))


_AS_IN_NUMPY = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh floor ceil trunc rint fabs"
)
_NOT_COMPUTED = "erfinv erfcinv erfcx normcdfinv j0 j1 y0 y1 cyl_bessel_i0 cyl_bessel_i1 nan"
REAL: dict[str, Callable[..., Any] | None] = {
    **{name: getattr(np, name) for name in (*_AS_IN_NUMPY.split(), "fmod", "hypot", "copysign")},
    **{f"a{x}": getattr(np, f"arc{x}") for x in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: _each(getattr(math, name), lambda x: math.nan) for name in ("erf", "erfc", "remainder")},
    **dict.fromkeys(("norm3d", "norm4d"), lambda *sides: reduce(np.hypot, sides)),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *sides: 1 / reduce(np.hypot, sides)),
    **dict.fromkeys(_NOT_COMPUTED.split()),
    "pow": np.power,
    "fmin": least,
    "fmax": greatest,
    "nearbyint": np.rint,
    "round": _round,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "exp10": lambda x: np.power(10.0, x),
    "logb": _logb,
    "sinpi": _sin_pi,
    "cospi": _cos_pi,
    "fma": multiply_add,
    "fdim": lambda a, b: np.where(a <= b, 0.0, a - b),
    "fdivide": np.divide,
    "lgamma": _each(math.lgamma, lambda x: math.inf),
    "tgamma": _each(math.gamma, lambda x: math.nan if x <= -1 else math.copysign(math.inf, x)),
    "normcdf": _each(lambda x: math.erfc(-x / math.sqrt(2)) / 2, lambda x: math.nan),
}
_TO_INTEGER: dict[str, tuple[Callable[..., Any], Type]] = {
    "lrint": (np.rint, LONG),
    "llrint": (np.rint, types.LONG_LONG),
    "lround": (_round, LONG),
    "llround": (_round, types.LONG_LONG),
    "ilogb": (_logb, INT),
}
_FAST: dict[str, Callable[..., Any] | None] = {
    **{name: REAL[name] for name in ("sin", "cos", "tan", "tanh", "exp", "exp10", "log", "log2", "log10")},
    "pow": lambda x, y: np.exp2(y * np.log2(x)),
    "fdivide": lambda a, b: np.where(abs(b) > 2.0**126, a * np.copysign(0, b), a / b),
    "saturate": saturated,
}
_ROUNDED: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}
_PREFIXES = {"u": types.UNSIGNED, "ll": types.LONG_LONG, "ull": types.UNSIGNED_LONG_LONG}
# Pure, but with results that are not computed.
_UNCOMPUTED = """
    __fns __hcmadd __vimin* __vimax* __viaddmin* __viaddmax* __isShared __isGlobal
    __isLocal __isConstant __isGridConstant __isCtaShared jnf ynf htanh_approx h2tanh_approx
    cuCreal* cuCimag* cuConj* cuCadd* cuCsub* cuCmul* cuCdiv* cuCabs* cuCfma*
    cuComplexFloatToDouble cuComplexDoubleToFloat
"""


def _type_of(*given: Value) -> FloatType:
    """C++ picks the overload for `float` only if all arguments are; an integer counts as a `double`."""
    return FLOAT if all(isinstance(x.type, FloatType) and x.type.size <= 4 for x in given) else DOUBLE


def _of_type(apply: Callable[..., Any] | None, type_: Type | None, result: Type | None = None) -> Function:
    def run(*given: Value) -> Value:
        if type_ is None and isinstance(given[0].type, StructType):
            return unknown_from(given[0].type, *given)
        answer = real(apply, type_ or _type_of(*given), result)(*given)
        # `ceil(n / 256)` hides a division that has already truncated.
        answer.origin = given[0].origin if apply is np.ceil and answer.data is not None else None
        return answer

    return run


def _with_exponent(type_: Type | None, x: Value, exponent: Value) -> Value:
    chosen = type_ or _type_of(x)
    return of_doubles(_scaled, chosen, [convert(x, chosen), convert(exponent, INT)])


def _next_after(type_: Type | None, x: Value, towards: Value) -> Value:
    chosen = type_ or _type_of(x, towards)
    return real(lambda a, b: np.nextafter(a, b, dtype=f"f{chosen.size}"), chosen)(x, towards)


def _reals() -> Iterator[tuple[str, Function]]:
    yield from ((f"{name}f", _of_type(apply, FLOAT)) for name, apply in REAL.items())
    for suffix, type_ in (("", None), ("f", FLOAT)):
        yield from ((name + suffix, _of_type(apply, type_, to)) for name, (apply, to) in _TO_INTEGER.items())
        yield from ((name + suffix, partial(_with_exponent, type_)) for name in ("ldexp", "scalbn"))
        yield f"nextafter{suffix}", partial(_next_after, type_)
    for name in ("isnan", "isinf", "isfinite", "signbit"):
        yield name, _of_type(getattr(np, name), None, BOOL)
    yield from ((f"__{name}f", real(apply, FLOAT)) for name, apply in _FAST.items())
    yield from ((f"__{name}f", real(getattr(np, name), FLOAT, INT)) for name in ("isnan", "isinf"))
    for name, test in (("finite", np.isfinite), ("signbit", np.signbit)):
        yield from ((f"__{name}", real(test, DOUBLE, INT)), (f"__{name}f", real(test, FLOAT, INT)))
    yield from ((f"__{name}", real(getattr(np, name), DOUBLE, INT)) for name in ("isnan", "isinf"))
    yield "__frsqrt_rn", real(REAL["rsqrt"], FLOAT)
    for mode in MODES:
        for name, operation in _ROUNDED.items():
            yield f"__f{name}_{mode}", real(operation, FLOAT, mode=mode)
            yield f"__d{name}_{mode}", real(operation, DOUBLE, mode=mode)
        for name, precision in (("fmaf", FLOAT), ("fmaf_ieee", FLOAT), ("fma", DOUBLE)):
            yield f"__{name}_{mode}", real(multiply_add, precision, mode=mode)


def _extreme(name: str, a: Value, b: Value, *, standard: bool = False, node: Node | None = None) -> Value:
    """CUDA's passes over a NaN. The standard library's keeps the first unless the second beats it."""
    type_ = a.type if standard and a.type is b.type else common_type(a.type, b.type)
    a, b = convert(a, type_, node), convert(b, type_, node)
    if isinstance(type_, FloatType) and not standard:
        return of_doubles(REAL[f"f{name}"], type_, [a, b])
    holds = truth(binary("<" if name == "min" else ">", b, a))
    if holds is None:
        result = unknown_from(type_, a, b)
        return derived(result, name, type_, a, b) if a.term or b.term else result
    result = select(holds, b, a, 0).retyped(type_, a.taint | b.taint)
    if result.data.__class__ is Array and holds.__class__ is Array and isinstance(type_, IntType):
        result.low, result.high = map(min if name == "min" else max, bounds(a), bounds(b))
    return with_formula(result, name, type_, a, b) if a.term or b.term else result


@primitive("min max", takes=1, pure=True, generic=True, overloads=True)
@primitive("umin umax llmin llmax ullmin ullmax", takes=2, pure=True, overloads=True)
def _min_or_max(call: Call) -> Value | None:
    given, prefix, name = operands(call), call.name.identifier[:-3], call.name.identifier[-3:]
    on_device = call.m.side == "device"
    if len(given) == 1 and given[0].type is BRACES and given[0].data and given[0].data[0]:
        given = [call.m.read(item, call.node) for item in given[0].data[0]]
    elif len(given) != 2:
        return None
    elif on_device and name == "max":
        for one, other in (given, given[::-1]):
            if number(other) is not None and not other.taint:
                call.lanes.clamped(one, call.node)
    given = [convert(item, _PREFIXES[prefix]) for item in given] if prefix else given
    standard = bool(call.name.arguments) or is_standard(call.name)
    result = spoiled_by(reduce(partial(_extreme, name, standard=standard, node=call.node), given), *given)
    is_clamped = on_device and name == "min" and result.taint & POSITION
    return result.retyped(result.type, CLAMPED) if is_clamped else result


def _clamp(value: Value, low: Value, high: Value) -> Value:
    return _extreme("min", _extreme("max", value, low, standard=True), high, standard=True)


def _absolute(x: Value) -> Value:
    if not isinstance(x.type, IntType):
        return _of_type(np.fabs, None)(x)
    x = convert(x, promoted(x.type))
    return _extreme("max", x, unary("-", x)) if getattr(x.type, "signed", True) else x


define_pure({"abs": _absolute} | {name: _of_type(x, None) for name, x in REAL.items()}, generic=True)
define_pure(dict(_reals()) | {"labs": taking(LONG, _absolute), "llabs": taking(types.LONG_LONG, _absolute)})
define_pure({"clamp": _clamp}, overloads=False)
define_pure(dict.fromkeys(_UNCOMPUTED.split(), partial(unknown_from, types.UNKNOWN)))
_VECTORS = {name: x for name, x in types.BUILT_IN_TYPES.items() if isinstance(x, StructType)}
define_pure({f"make_{name}": partial(vector_of, x) for name, x in _VECTORS.items()})


def _define_with_outputs(
    name: str, returned: Callable[..., Any] | None, *written: Callable[..., Any]
) -> None:
    """A function of one number that writes its other results through pointers."""

    @primitive(f"{name} {name}f", where=DEVICE, takes=1 + len(written))
    def run(call: Call) -> Value:
        x, refs = call.value(0), [call.target(1 + index) for index in range(len(written))]
        type_ = refs[0].type
        if not isinstance(type_, FloatType):
            type_ = FLOAT if call.name.identifier != name else _type_of(x)
        given = [convert(x, type_)]
        for ref, apply in zip(refs, written, strict=True):
            call.m.store(ref, of_doubles(apply, ref.type, given), call.node)
        return of_doubles(returned, type_, given) if returned else NOTHING


_define_with_outputs("sincos", None, np.sin, np.cos)
_define_with_outputs("__sincos", None, np.sin, np.cos)
_define_with_outputs("sincospi", None, _sin_pi, _cos_pi)
_define_with_outputs("frexp", lambda x: np.frexp(x)[0], lambda x: np.frexp(x)[1])
_define_with_outputs("modf", lambda x: np.modf(x)[0], np.trunc)
