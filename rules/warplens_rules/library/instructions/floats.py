"""Arithmetic on floats. What a GPU only approximates is computed as exactly as the rest."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from warplens_rules.library.instructions.formats import element_type
from warplens_rules.library.instructions.table import Form, Refused, Step, by_element, computing, instruction
from warplens_rules.library.numbers.functions import greatest, least, of_doubles, saturated
from warplens_rules.model.types import BOOL, DOUBLE, FLOAT, HALF, FloatType, Type
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import computed
from warplens_rules.values.rounding import multiply_add
from warplens_rules.values.value import Array, Value

# From PTX's names to CUDA's.
ROUNDINGS = {"rn": "rn", "rz": "rz", "rm": "rd", "rp": "ru"}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_MEANINGS: dict[str, tuple[Callable[..., Any], int]] = {
    "add": (np.add, 2),
    "sub": (np.subtract, 2),
    "mul": (np.multiply, 2),
    "div": (np.divide, 2),
    "fma": (multiply_add, 3),
    "mad": (multiply_add, 3),
    "neg": (np.negative, 1),
    "abs": (np.abs, 1),
    "rcp": (np.reciprocal, 1),
    "sqrt": (np.sqrt, 1),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 1),
    "ex2": (np.exp2, 1),
    "lg2": (np.log2, 1),
    "sin": (np.sin, 1),
    "cos": (np.cos, 1),
    "tanh": (np.tanh, 1),
    "copysign": (lambda sign, x: np.copysign(x, sign), 2),
}
# The bits that a double has beyond a float's, moved to the top, when it lies halfway between two floats.
_SPARE_BITS, _HALFWAY = 64 - 29, -(1 << 63)


def _least_normal(type_: Type) -> float:
    return 2.0 ** (-1022 if type_ is DOUBLE else -14 if type_ is HALF else -126)


def flushed(value: Value) -> Value:
    """`.ftz`"""
    tiny = _least_normal(value.type)
    return of_doubles(lambda x: np.where(abs(x) < tiny, np.copysign(0, x), x), value.type, [value])


def finishing(form: Form, apply: Callable[..., Value]) -> Callable[..., Value]:
    """Adds what `.sat` and `.relu` do to a float that comes out."""
    if form.has("sat"):
        return lambda *given: of_doubles(saturated, (result := apply(*given)).type, [result])
    if form.has("relu"):
        return lambda *given: of_doubles(_not_negative, (result := apply(*given)).type, [result])
    return apply


def _not_negative(x: Any) -> Any:
    return np.where(x <= 0, 0.0, x)


def _whole(form: Form, type_: Type, apply: Callable[..., Value], count: int) -> Step:
    flushes = form.has("ftz")
    inner = (lambda *given: flushed(apply(*map(flushed, given)))) if flushes else apply
    return computing(form, by_element(type_, finishing(form, inner)), *[type_] * count)


def _fused_floats(a: Value, b: Value, c: Value) -> Value:
    """Most of a product of matrices. To round twice does harm only to a tie or to a subnormal number."""
    if a.data.__class__ is Array and b.data is not None and c.data is not None:
        total = np.multiply(a.data, b.data, dtype=np.float64)
        total += c.data
        try:
            with np.errstate(under="raise"):
                nearest = total.astype(np.float32)
            if (total.view(np.int64) << _SPARE_BITS).min() != _HALFWAY:
                return Value(FLOAT, computed(nearest, FLOAT), a.taint | b.taint | c.taint)
        except FloatingPointError:
            pass
    return of_doubles(multiply_add, FLOAT, [a, b, c])


def _roughly_divided(a: Any, b: Any) -> Any:
    return np.where(abs(b) > 2.0**126, a * np.copysign(0, b), a / b)


@instruction(" ".join(_MEANINGS))
def _arithmetic(form: Form) -> Step | None:
    type_ = form.type()
    if not isinstance(part := element_type(type_), FloatType):
        return None
    (meaning, count), mode = _MEANINGS[form.name], form.pick(ROUNDINGS, "rn")
    if form.word("approx full") == "approx" and form.name == "div":
        meaning = _roughly_divided
    elif mode == "rn" and form.name in _OPERATORS:
        return _whole(form, type_, partial(binary, _OPERATORS[form.name]), count)
    elif mode == "rn" and meaning is multiply_add and part is FLOAT:
        return _whole(form, type_, _fused_floats, count)
    return _whole(form, type_, lambda *given: of_doubles(meaning, part, given, mode), count)


@instruction("min max")
def _extreme(form: Form) -> Step | None:
    type_ = form.type()
    if not isinstance(part := element_type(type_), FloatType):
        return None
    pick = least if form.name == "min" else greatest
    keeps_nan, of_sizes, signs = form.has("NaN"), form.has("abs"), form.has("xorsign")

    def apply(*numbers: Any) -> Any:
        result = reduce(pick, map(abs, numbers) if of_sizes else numbers)
        if signs:
            result = np.where(np.signbit(numbers[0]) ^ np.signbit(numbers[1]), -result, result)
        return (
            np.where(reduce(np.logical_or, map(np.isnan, numbers)), np.nan, result) if keeps_nan else result
        )

    form.takes(3, 4)
    return _whole(form, type_, lambda *given: of_doubles(apply, part, given), len(form.operands) - 1)


@instruction("testp")
def _classify(form: Form) -> Step:
    type_ = form.type()
    if not isinstance(type_, FloatType):
        raise Refused

    def is_subnormal(x: Any) -> Any:
        return (x != 0) & (abs(x) < _least_normal(type_))

    tests: dict[str, Callable[[Any], Any]] = {
        "finite": np.isfinite,
        "infinite": np.isinf,
        "number": lambda x: x == x,
        "notanumber": np.isnan,
        "normal": lambda x: np.isfinite(x) & ~is_subnormal(x),
        "subnormal": is_subnormal,
    }
    test = form.pick(tests)
    return computing(form, lambda x: of_doubles(test, BOOL, [x]), type_)
