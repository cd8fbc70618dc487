"""IEEE 754 rounding in its four modes, on numpy arrays of doubles of any rank."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from warplens_rules.model.types import BFLOAT16, DOUBLE, FLOAT, HALF, Type

# By CUDA's suffixes: to the nearest, toward zero, up and down.
MODES: dict[str, Callable[[Any], Any]] = {"rn": np.rint, "rz": np.trunc, "ru": np.ceil, "rd": np.floor}
# The binary digits, the least normal exponent as `frexp` counts it, and the largest number.
_FORMATS: dict[Type, tuple[int, int, float]] = {
    HALF: (11, -13, 65504.0),
    BFLOAT16: (8, -125, 255 * 2.0**120),
    FLOAT: (24, -125, (2**24 - 1) * 2.0**104),
}
# Below this, the error of a product of doubles may itself be rounded.
_TINY_PRODUCT = 2.0**-900


def fitted(nearest: Any, type_: Type, mode: str = "rn", excess: Any = None) -> Any:
    """A real number as `type_` holds it. It lies beside the double `nearest`, by the sign of `excess`."""
    if type_ is DOUBLE:
        if excess is None or mode == "rn":
            return nearest
        way = {"ru": 1, "rd": -1, "rz": -np.sign(nearest)}[mode]
        return np.where(np.sign(excess) * way > 0, np.nextafter(nearest, way * np.inf), nearest)
    wide = nearest if excess is None else _to_odd(nearest, excess)
    digits, least, largest = _FORMATS[type_]
    shift = np.maximum(np.frexp(wide)[1], least) - digits
    result = np.ldexp(MODES[mode](np.ldexp(wide, -shift)), shift)
    held_back = np.isfinite(wide) & {"rn": False, "rz": True, "ru": wide < 0, "rd": wide > 0}[mode]
    return np.where(abs(result) > largest, np.copysign(np.where(held_back, largest, np.inf), wide), result)


def fitted_integer(whole: Any, type_: Type, mode: str = "rn") -> Any:
    """Both halves of a 64-bit integer are exact as doubles."""
    nearest, excess = _sum(np.float64(whole >> 32) * 2.0**32, np.float64(whole & 0xFFFFFFFF))
    return fitted(nearest, type_, mode, excess)


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    return a * b + c


def directed(apply: Callable[..., Any], operands: Sequence[Any], type_: Type, mode: str) -> Any:
    """The result of `apply` rounded once. It has to take fractions too, unless it is `np.sqrt`."""
    nearest = _fused(*operands, type_) if apply is multiply_add else apply(*operands)  # type: ignore[call-arg]
    if mode == "rn":
        return nearest
    excess = np.vectorize(lambda *row: _excess(apply, *row), otypes=[int])(nearest, *operands)
    if mode == "rd" and apply in (np.add, np.subtract, multiply_add):
        # Terms that cancel give -0 in this mode alone.
        opposite = apply(-operands[0], *operands[1:-1], -operands[-1])
        nearest = np.where((nearest == 0) & (excess == 0), np.copysign(0, -opposite), nearest)
    return fitted(nearest, type_, mode, excess)


def _excess(apply: Callable[..., Any], nearest: float, *operands: float) -> int:
    if math.isnan(nearest) or not all(map(math.isfinite, operands)):
        return 0
    exact = [Fraction(operand) for operand in operands]
    try:
        wanted = exact[0] if apply is np.sqrt else apply(*exact)
    except ZeroDivisionError:
        return 0
    got = nearest if math.isinf(nearest) else Fraction(nearest) ** (2 if apply is np.sqrt else 1)
    return int(wanted > got) - int(wanted < got)


def _sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The nearest double, and what it leaves out."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _to_odd(nearest: Any, excess: Any) -> Any:
    """An odd last digit records that more follow, so that rounding again to fewer digits does no harm."""
    moves = (abs(excess) > 0) & (np.asarray(nearest).view(np.int64) & 1 == 0)
    return np.where(moves, np.nextafter(nearest, excess * np.inf), nearest) if np.any(moves) else nearest


def _split(x: Any) -> tuple[Any, Any]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _fused(a: Any, b: Any, c: Any, type_: Type) -> Any:
    """Boldo and Melquiond's method. A product of narrower floats is exact as a double."""
    product = a * b
    total, rest = _sum(product, c)
    if type_ is not DOUBLE:
        return _to_odd(total, rest)
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    result = np.where(product == 0, total, total + _to_odd(*_sum(rest, lost)))
    extreme = ~np.isfinite(result) | ((abs(product) < _TINY_PRODUCT) & (a != 0) & (b != 0))
    if extreme.any():
        columns = (column[extreme].tolist() for column in np.broadcast_arrays(a, b, c))
        result[extreme] = list(map(_fused_slowly, *columns))
    return result


def _fused_slowly(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
