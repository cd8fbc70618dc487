"""The functions of `cuda_fp16.h` and `cuda_bf16.h`, and CUDA's conversions between all numeric types."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from warplens_rules.library.numbers.functions import (
    Function,
    components,
    define_pure,
    greatest,
    least,
    real,
    saturated,
    taking,
    vector_of,
)
from warplens_rules.library.numbers.integers import halving_sum
from warplens_rules.library.numbers.math import REAL
from warplens_rules.model import types
from warplens_rules.model.types import BFLOAT16, BFLOAT162, BOOL, FLOAT, HALF, HALF2, INT, IntType, Type
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert, reinterpret, rounded_by
from warplens_rules.values.rounding import MODES, multiply_add
from warplens_rules.values.value import Value, unknown_from

_FLOAT2 = types.VECTORS["float2"]
_REALS = {"float": FLOAT, "double": types.DOUBLE, "half": HALF, "bfloat16": BFLOAT16}
_INTEGERS = {
    "char": types.SIGNED_CHAR,
    "uchar": types.UNSIGNED_CHAR,
    "short": types.SHORT,
    "ushort": types.UNSIGNED_SHORT,
    "int": INT,
    "uint": types.UNSIGNED,
    "ll": types.LONG_LONG,
    "longlong": types.LONG_LONG,
    "ull": types.UNSIGNED_LONG_LONG,
}
_UNARY = "sqrt rsqrt exp exp2 exp10 log log2 log10 sin cos tanh floor ceil trunc rint rcp"
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "fma": multiply_add,
    "neg": np.negative,
    "abs": np.abs,
    "max": greatest,
    "min": least,
}
_TESTS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")},
    "ne": lambda a, b: (a < b) | (a > b),
}
_OPERATORS = {
    "*": "__hmul2",
    "/": "__h2div",
    "==": "__hbeq2",
    "!=": "__hbneu2",
    "<": "__hblt2",
    "<=": "__hble2",
    ">": "__hbgt2",
    ">=": "__hbge2",
}


def _single(apply: Callable[..., Any], result: Type | None = None) -> Function:
    """A function that is overloaded for `__half` and `__nv_bfloat16`."""

    def run(*given: Value) -> Value:
        type_ = next((item.type for item in given if item.type in (HALF, BFLOAT16)), None)
        if type_ is None:
            return unknown_from(result or types.UNKNOWN, *given)
        return real(apply, type_, result)(*given)

    return run


def _paired(single: Function, merge: Callable[[Value, Value], Value] | None = None) -> Function:
    def run(*given: Value) -> Value:
        type_ = given[0].type
        if type_ not in (HALF2, BFLOAT162) or any(item.type is not type_ for item in given):
            return unknown_from(types.UNKNOWN if merge else type_, *given)
        results = list(map(single, *map(components, given)))
        return merge(*results) if merge else vector_of(type_, *results)

    return run


def _then(first: Function, apply: Callable[..., Any]) -> Function:
    return lambda *given: _single(apply)(first(*given))


def _mask(low: Value, high: Value) -> Value:
    return binary("*", binary("|", low, binary("<<", high, Value(INT, 16))), Value(types.UNSIGNED, 0xFFFF))


def _unordered(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: test(a, b) | np.isnan(a) | np.isnan(b)


def _keeping_nan(apply: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, apply(a, b))


def _arithmetic() -> Iterator[tuple[str, str, Function]]:
    """The name for one number, the name for a pair, and the function on one."""
    for name in _UNARY.split():
        yield f"h{name}", f"h2{name}", _single(REAL.get(name) or np.reciprocal)
    for name, apply in _ARITHMETIC.items():
        plain = _single(apply)
        variants = {"": plain}
        if name in ("min", "max"):
            variants["_nan"] = _single(_keeping_nan(apply))
        elif name == "fma":
            variants["_relu"] = _then(plain, lambda x: np.where(x <= 0, 0.0, x))
        elif name in ("add", "sub", "mul"):
            variants["_rn"] = plain
        if name in ("add", "sub", "mul", "fma"):
            variants["_sat"] = _then(plain, saturated)
        for suffix, function in variants.items():
            yield f"__h{name}{suffix}", f"__h{name}2{suffix}", function
    yield "__hdiv", "__h2div", _single(np.divide)
    yield "__hisnan", "__hisnan2", _single(np.isnan, BOOL)


def _comparisons() -> Iterator[tuple[str, Function]]:
    for name, test in (_TESTS | {f"{name}u": _unordered(test) for name, test in _TESTS.items()}).items():
        single = _single(test, BOOL)
        yield f"__h{name}", single
        yield f"__h{name}2", _paired(single)
        yield f"__h{name}2_mask", _paired(single, _mask)
        yield f"__hb{name}2", _paired(single, lambda low, high: convert(binary("&", low, high), BOOL))


def _picked(type_: Type | None, *places: int) -> Function:
    """The halves at `places` among those of all arguments, as a number or a pair."""

    def run(*given: Value) -> Value:
        result = type_ or given[0].type
        if not all(item.type in (HALF2, BFLOAT162, _FLOAT2) for item in given):
            return unknown_from(result, *given)
        halves = [half for item in given for half in components(item)]
        chosen = [halves[place] for place in places]
        return vector_of(result, *chosen) if chosen[1:] else convert(chosen[0], result)

    return run


def _packing(name: str, one: Type, pair: Type) -> dict[str, Function]:
    return {
        f"__float2{name}2_rn": taking(FLOAT, lambda x: vector_of(pair, x, x)),
        f"__floats2{name}2_rn": taking(FLOAT, partial(vector_of, pair)),
        f"__{name}2{name}2": taking(one, lambda x: vector_of(pair, x, x)),
        f"__halves2{name}2": taking(one, partial(vector_of, pair)),
        f"make_{name}2": taking(one, partial(vector_of, pair)),
        f"__float22{name}2_rn": _picked(pair, 0, 1),
        f"__{name}22float2": _picked(_FLOAT2, 0, 1),
        f"__low2{name}": _picked(one, 0),
        f"__high2{name}": _picked(one, 1),
        f"__low2{name}2": _picked(pair, 0, 0),
        f"__high2{name}2": _picked(pair, 1, 1),
        f"__lows2{name}2": _picked(pair, 0, 2),
        f"__highs2{name}2": _picked(pair, 1, 3),
        f"__float2{name}": taking(FLOAT, lambda x: convert(x, one)),
        f"__double2{name}": taking(types.DOUBLE, lambda x: convert(x, one)),
        f"__{name}2float": taking(one, lambda x: convert(x, FLOAT)),
    }


def _conversion(source: Type, target: Type, mode: str | None) -> Function:
    """With no mode, it keeps the bits."""
    return taking(source, lambda x: rounded_by(x, target, mode) if mode else reinterpret(x, target))


def _conversions() -> Iterator[tuple[str, Function]]:
    for real_name, floating in _REALS.items():
        for name, whole in _INTEGERS.items():
            if whole.size == floating.size:
                yield f"__{real_name}_as_{name}", _conversion(floating, whole, None)
                yield f"__{name}_as_{real_name}", _conversion(whole, floating, None)
            for mode in MODES:
                yield f"__{real_name}2{name}_{mode}", _conversion(floating, whole, mode)
                yield f"__{name}2{real_name}_{mode}", _conversion(whole, floating, mode)
    for source, target in (("double", "float"), ("float", "half"), ("float", "bfloat16")):
        for mode in MODES:
            yield f"__{source}2{target}_{mode}", _conversion(_REALS[source], _REALS[target], mode)


_TABLE = dict(_comparisons()) | dict(_conversions())
_TABLE |= _packing("half", HALF, HALF2) | _packing("bfloat16", BFLOAT16, BFLOAT162)
for _name, _pair_name, _function in _arithmetic():
    _TABLE[_name], _TABLE[_pair_name] = _function, _paired(_function)


def _add(a: Value, b: Value) -> Value:
    return (halving_sum if isinstance(a.type, IntType) and isinstance(b.type, IntType) else _TABLE["__hadd"])(
        a, b
    )


_MORE: dict[str, Function] = {
    "operator+": lambda *given: _TABLE["__hadd2"](*given) if given[1:] else given[0],
    "operator-": lambda *given: _TABLE["__hsub2" if given[1:] else "__hneg2"](*given),
    "__hadd": _add,
    "__hisinf": _single(lambda x: np.isinf(x) * np.copysign(1, x), INT),
    "__low2float": _picked(FLOAT, 0),
    "__high2float": _picked(FLOAT, 1),
    "__lowhigh2highlow": _picked(None, 1, 0),
}
define_pure(_TABLE | _MORE | {f"operator{symbol}": _TABLE[name] for symbol, name in _OPERATORS.items()})
