"""Arithmetic on whole buffers, for the inputs of a run and for what is expected of it."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from warplens.worker.running.elements import Numbers
from warplens_rules.model.comment_math import ORDERINGS, math_function
from warplens_rules.model.comment_values import BadValue
from warplens_rules.model.run_request import BufferRequest
from warplens_rules.syntax.c_expression import OPERATORS


def widened(array: Numbers) -> Numbers:
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int64)


def applied(operation: str, operands: list[Numbers]) -> Numbers:
    """An operator of C, or a function of `comment_math`, element by element."""
    if len(sizes := sorted({each.size for each in operands} - {1})) > 1:
        raise BadValue(f"`{operation}` is given {sizes[0]} values on one side and {sizes[1]} on another")
    a, *others = operands = [*map(widened, operands)]
    if operation in ("min", "max"):
        return reduce(np.minimum if operation == "min" else np.maximum, operands)
    if function := (np.abs if operation == "abs" else ORDERINGS.get(operation)):
        return np.asarray(function(a))
    if found := math_function(operation):
        return np.asarray(found[1](*operands))
    if operation == "?":
        return np.where(a, *others)
    b = others[0]
    whole = a.dtype.kind == b.dtype.kind == "i"
    if operation in ("%", "<<", ">>", "&", "|", "^") and not whole:
        raise BadValue(f"`{operation}` takes integers")
    if operation in ("/", "%") and whole:  # C rounds towards zero.
        return np.asarray(np.fmod(a, b) if operation == "%" else (a - np.fmod(a, b)) // b)
    return np.asarray(OPERATORS[operation](a, b))


def computed(value: Any, given: Callable[[BufferRequest], Numbers | None], width: int = 1) -> Numbers:
    """The numbers of a buffer with `width` of them in each element.

    `given` has the first say on each buffer in it, and must know those that are random or loaded.
    """
    if not isinstance(value, BufferRequest):
        return np.array([value if abs(value) < 1 << 63 else float(value)])
    if (known := given(value)) is not None:
        return known
    count, operands = (value.count or 0) * width, [computed(each, given, width) for each in value.operands]
    if "iota" in (value.fill, value.operation):
        steps = np.arange(count) * (operands[1] if operands[1:] else 1)
        return np.asarray(steps + (operands[0] if operands else 0))
    if value.operation == "full" or value.fill in ("zeros", "ones"):
        return np.full(count, operands[0] if operands else int(value.fill == "ones"))
    if not value.operation or value.operation == "random":
        raise BadValue(f"`{value.operation or value.fill}({value.count})` has no values here")
    return applied(value.operation, operands)


def product(a: Numbers, b: Numbers, sizes: list[int]) -> Numbers:
    """Of two matrices that lie row by row. `sizes` starts with the rows of `a`; none stands for squares."""
    rows = sizes[0] if sizes else round(a.size**0.5)
    inner = a.size // rows if rows > 0 else 0
    columns = b.size // inner if inner else 0
    fits = inner and (rows * inner, inner * columns) == (a.size, b.size)
    if (
        not fits
        or (sizes[1:] and sorted(sizes[1:]) != sorted((inner, columns)))
        or not (sizes or rows == inner == columns)
    ):
        shape = f"the sizes {', '.join(map(str, sizes))}" if sizes else "squares; write `matmul(a, b, rows)`"
        raise BadValue(f"{a.size} and {b.size} values do not fit {shape}")
    return np.asarray(widened(a).reshape(rows, inner) @ widened(b).reshape(inner, columns)).ravel()


def transposed(a: Numbers, rows: int) -> Numbers:
    if rows <= 0 or a.size % rows:
        raise BadValue(f"{a.size} values make no {rows} rows")
    return a.reshape(rows, -1).T.ravel()
