"""A kernel's `printf`, for the CPU run."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from warplens_rules.model import types
from warplens_rules.model.ir import String
from warplens_rules.model.types import DOUBLE, FLOAT, IntType
from warplens_rules.modes.exact.data_memory import Unmodelled
from warplens_rules.values.conversions import wrapped
from warplens_rules.values.value import Value, at_lane

# A GPU prints garbage for C's other sizes, such as `%zu` and `%hhd`, and for `%.*f`.
_FIELD = re.compile(
    r"%([-+ #0]*)(\d{0,4}|\*)(?:\.(\d{0,3}))?(h|ll|l|)([diuxXocfFeEgGsp%])|%[^a-zA-Z\s]*\w{0,3}"
)
_LONGS = (types.LONG, types.UNSIGNED_LONG)
_INTEGERS = {"h": (types.SHORT, types.UNSIGNED_SHORT), "": (types.INT, types.UNSIGNED)}
_WIDEST = 9999


def printed(form: str, arguments: Sequence[Value], lane: int) -> str:
    """An address prints as `?`. Raises ValueError for a field that is not modelled or does not fit."""
    waiting = list(reversed(arguments))
    return _FIELD.sub(lambda field: _filled(field, waiting, lane), form)


def _number(field: str, waiting: list[Value], lane: int, size: int | None) -> Any:
    """The next argument: an integer of that size, or with none a float."""
    value = waiting.pop()
    if value.data is None or value.memory is not None:
        raise Unmodelled(value)
    type_ = value.type
    if size is None:
        fits = type_ in (FLOAT, DOUBLE)
    else:
        # The rest of an argument that is too wide would run into the fields after it.
        fits = isinstance(type_, IntType) and (max(type_.size, 4) == size or (size == 4 and not waiting))
    if not fits:
        raise ValueError(f"a `printf` that gives `{field}` an argument of type `{type_.name}`")
    return at_lane(value.data, lane)


def _filled(field: re.Match[str], waiting: list[Value], lane: int) -> str:
    flags, written_width, precision, length, kind = field.groups()
    if kind == "%":
        return "%"
    if kind is None:
        raise ValueError(f"the `printf` field `{field[0]}`")
    if len(waiting) <= (written_width == "*"):
        raise ValueError(f"a `printf` with no argument for `{field[0]}`")
    width = _number(field[0], waiting, lane, 4) if written_width == "*" else int(written_width or 0)
    flags += "-" * (width < 0)
    digits = None if precision is None else int(precision or 0)
    prefix, pads_with_zeros = "", False
    if kind == "p":
        waiting.pop()
        text = "?"
    elif kind == "s":
        string = waiting.pop()
        if not isinstance(string.origin, String):
            raise ValueError("a `%s` that is not given one literal for all threads")
        text = string.origin.value.partition("\0")[0][:digits]
    elif kind in "fFeEgG":
        real = _number(field[0], waiting, lane, None)
        prefix, pads_with_zeros = _sign(math.copysign(1, real), flags), math.isfinite(real)
        text = f"%{'#' * ('#' in flags)}.{6 if digits is None else digits}{kind}" % abs(real)
    else:
        type_ = _INTEGERS.get(length, _LONGS)[kind not in "di"]
        whole = wrapped(_number(field[0], waiting, lane, max(type_.size, 4)), type_)
        prefix, text = ("", chr(whole & 255)) if kind == "c" else _integer(whole, flags, digits, kind)
        pads_with_zeros = digits is None and kind != "c"
    width = min(abs(width), _WIDEST)
    if "-" in flags:
        return (prefix + text).ljust(width)
    return (
        prefix + text.zfill(width - len(prefix))
        if pads_with_zeros and "0" in flags
        else (prefix + text).rjust(width)
    )


def _sign(number: float, flags: str) -> str:
    return "-" if number < 0 else "+" if "+" in flags else " " * (" " in flags)


def _integer(whole: int, flags: str, digits: int | None, kind: str) -> tuple[str, str]:
    """What stands before any padding with zeros, and what stands after it."""
    text = (f"%{kind}" % abs(whole) if whole else "").zfill(1 if digits is None else digits)
    if kind in "di":
        return _sign(whole, flags), text
    if "#" in flags and kind == "o":
        return "", text if text.startswith("0") else f"0{text}"
    return f"0{kind}" if "#" in flags and whole and kind != "u" else "", text
