"""The functions of `// warplens:` comments that give one value for each that they are given."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_ONE = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"
_ROUNDINGS = "floor ceil trunc rint fabs"
_TWO = "pow atan2 hypot fmod copysign fmin fmax"


def _of_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*(np.asarray(each, np.float64) for each in values))


# Each with the number of its arguments.
_MATH: dict[str, tuple[int, Callable[..., Any]]] = {
    **{name: (1, getattr(np, name)) for name in f"{_ONE} {_ROUNDINGS}".split()},
    **{name: (2, getattr(np, name)) for name in _TWO.split()},
    "rsqrt": (1, lambda x: 1 / np.sqrt(x)),
    "round": (1, lambda x: np.trunc(x + np.copysign(0.5, x))),
    "erf": (1, np.vectorize(math.erf, "d")),
    "erfc": (1, np.vectorize(math.erfc, "d")),
}
# These take one whole buffer.
ORDERINGS: dict[str, Callable[[Any], Any]] = {"sorted": np.sort, "cumsum": np.cumsum, "reversed": np.flip}


def math_function(name: str) -> tuple[int, Callable[..., Any]] | None:
    """`expf` is `exp`: all compute in `double`."""
    count, function = _MATH.get(name) or _MATH.get(name.removesuffix("f")) or (0, None)
    return (count, _of_floats(function)) if function else None
