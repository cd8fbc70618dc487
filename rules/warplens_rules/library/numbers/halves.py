"""The functions of `cuda_fp16.h` and `cuda_bf16.h`, and CUDA's conversions between all numeric types."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from warplens_rules.interpret.flow import Flow
from warplens_rules.library.numbers.functions import (
    Function,
    cast,
    components,
    define_pure,
    greatest,
    least,
    of_doubles,
    reciprocal,
    saturated,
    taking,
    then,
    vector_of,
)
from warplens_rules.library.numbers.integers import halving_sum
from warplens_rules.model import types
from warplens_rules.model.ir import Node
from warplens_rules.model.types import (
    BFLOAT16,
    BFLOAT162,
    BOOL,
    DOUBLE,
    FLOAT,
    HALF,
    HALF2,
    INT,
    UNKNOWN,
    UNSIGNED,
    IntType,
    Type,
)
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert, reinterpret, rounded_by
from warplens_rules.values.rounding import MODES, multiply_add
from warplens_rules.values.value import Value, unknown_from

_FLOAT2 = types.VECTORS["float2"]
_REALS = {"float": FLOAT, "double": DOUBLE, "half": HALF, "bfloat16": BFLOAT16}
_INTEGERS = {
    "char": types.SIGNED_CHAR,
    "uchar": types.UNSIGNED_CHAR,
    "short": types.SHORT,
    "ushort": types.UNSIGNED_SHORT,
    "int": INT,
    "uint": UNSIGNED,
    "ll": types.LONG_LONG,
    "longlong": types.LONG_LONG,
    "ull": types.UNSIGNED_LONG_LONG,
}
_UNARY: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(np, name) for name in ("sqrt", "exp", "exp2", "log", "log2", "log10", "sin", "cos")},
    **{name: getattr(np, name) for name in ("tanh", "floor", "ceil", "trunc", "rint")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcp": reciprocal,
    "exp10": lambda x: np.power(10.0, x),
}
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

    def run(m: Flow, given: list[Value], node: Node) -> Value:
        type_ = next((item.type for item in given if item.type in (HALF, BFLOAT16)), None)
        if type_ is None:
            return unknown_from(result or UNKNOWN, *given)
        return of_doubles(apply, result or type_, [convert(item, type_) for item in given])

    return run


def _paired(single: Function, merge: Callable[[Value, Value], Value] | None = None) -> Function:
    def run(m: Flow, given: list[Value], node: Node) -> Value:
        type_ = given[0].type
        if type_ not in (HALF2, BFLOAT162) or any(item.type is not type_ for item in given):
            return unknown_from(UNKNOWN if merge else type_, *given)
        columns = zip(*(components(m, item, node) for item in given), strict=True)
        results = [single(m, list(column), node) for column in columns]
        return merge(*results) if merge else vector_of(type_, results)

    return run


def _mask(low: Value, high: Value) -> Value:
    return binary("*", binary("|", low, binary("<<", high, Value(INT, 16))), Value(UNSIGNED, 0xFFFF))


def _unordered(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: test(a, b) | np.isnan(a) | np.isnan(b)


def _keeping_nan(apply: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, apply(a, b))


def _arithmetic() -> Iterator[tuple[str, str, Function]]:
    """The name for one number, the name for a pair, and the function on one."""
    for name, unary in _UNARY.items():
        yield f"h{name}", f"h2{name}", _single(unary)
    for name, apply in _ARITHMETIC.items():
        plain = _single(apply)
        variants = {"": plain}
        if name in ("min", "max"):
            variants["_nan"] = _single(_keeping_nan(apply))
        elif name == "fma":
            variants["_relu"] = then(plain, _single(lambda x: np.where(x <= 0, 0.0, x)))
        elif name in ("add", "sub", "mul"):
            variants["_rn"] = plain
        if name in ("add", "sub", "mul", "fma"):
            variants["_sat"] = then(plain, _single(saturated))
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

    def run(m: Flow, given: list[Value], node: Node) -> Value:
        result = type_ or given[0].type
        if not all(item.type in (HALF2, BFLOAT162, _FLOAT2) for item in given):
            return unknown_from(result, *given)
        halves = [half for item in given for half in components(m, item, node)]
        chosen = [halves[place] for place in places]
        return vector_of(result, chosen) if chosen[1:] else convert(chosen[0], result)

    return run


def _packed(source: Type, pair: Type, copies: int) -> Function:
    return taking(source, lambda m, given, node: vector_of(pair, given * copies))


def _packing(name: str, one: Type, pair: Type) -> dict[str, Function]:
    return {
        f"__float2{name}2_rn": _packed(FLOAT, pair, 2),
        f"__floats2{name}2_rn": _packed(FLOAT, pair, 1),
        f"__{name}2{name}2": _packed(one, pair, 2),
        f"__halves2{name}2": _packed(one, pair, 1),
        f"make_{name}2": _packed(one, pair, 1),
        f"__float22{name}2_rn": _picked(pair, 0, 1),
        f"__{name}22float2": _picked(_FLOAT2, 0, 1),
        f"__low2{name}": _picked(one, 0),
        f"__high2{name}": _picked(one, 1),
        f"__low2{name}2": _picked(pair, 0, 0),
        f"__high2{name}2": _picked(pair, 1, 1),
        f"__lows2{name}2": _picked(pair, 0, 2),
        f"__highs2{name}2": _picked(pair, 1, 3),
        f"__float2{name}": taking(FLOAT, cast(one)),
        f"__double2{name}": taking(DOUBLE, cast(one)),
        f"__{name}2float": taking(one, cast(FLOAT)),
    }


def _conversion(source: Type, target: Type, mode: str | None) -> Function:
    """With no mode, it keeps the bits."""

    def run(m: Flow, given: list[Value], node: Node) -> Value:
        (value,) = (convert(item, source) for item in given)
        return rounded_by(value, target, mode) if mode else reinterpret(value, target)

    return run


def _conversions() -> Iterator[tuple[str, Function]]:
    for real_name, real in _REALS.items():
        for name, whole in _INTEGERS.items():
            if whole.size == real.size:
                yield f"__{real_name}_as_{name}", _conversion(real, whole, None)
                yield f"__{name}_as_{real_name}", _conversion(whole, real, None)
            for mode in MODES:
                yield f"__{real_name}2{name}_{mode}", _conversion(real, whole, mode)
                yield f"__{name}2{real_name}_{mode}", _conversion(whole, real, mode)
    for source, target in (("double", "float"), ("float", "half"), ("float", "bfloat16")):
        for mode in MODES:
            yield f"__{source}2{target}_{mode}", _conversion(_REALS[source], _REALS[target], mode)


def _table() -> dict[str, Function]:
    table = dict(_comparisons()) | dict(_conversions())
    table |= _packing("half", HALF, HALF2) | _packing("bfloat16", BFLOAT16, BFLOAT162)
    for name, pair_name, function in _arithmetic():
        table[name], table[pair_name] = function, _paired(function)
    add = table["__hadd"]
    return table | {
        **{f"operator{symbol}": table[name] for symbol, name in _OPERATORS.items()},
        "operator+": lambda m, given, node: table["__hadd2"](m, given, node) if given[1:] else given[0],
        "operator-": lambda m, given, node: table["__hsub2" if given[1:] else "__hneg2"](m, given, node),
        "__hadd": lambda m, given, node: (
            halving_sum if all(isinstance(item.type, IntType) for item in given) else add
        )(m, given, node),
        "__hisinf": _single(lambda x: np.isinf(x) * np.copysign(1, x), INT),
        "__low2float": _picked(FLOAT, 0),
        "__high2float": _picked(FLOAT, 1),
        "__lowhigh2highlow": _picked(None, 1, 0),
    }


define_pure(_table())
