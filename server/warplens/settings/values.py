"""Readers for the values of settings and flags. Each raises ValueError with what it expected."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable

from warplens_rules.model import architectures
from warplens_rules.model.run_request import Shape

DEFINE = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?(=[^\r\n\0]*)?", re.ASCII)


def boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("expected true or false")
    return value


def text(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("expected a string")
    return value


def texts(value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        raise ValueError("expected a list of strings")
    return tuple(text(item) for item in value)


def seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e9:
        raise ValueError("expected a number of seconds above 0")
    return float(value)


def integer_from(lowest: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or value < lowest:
            raise ValueError(f"expected a whole number, {lowest} or more")
        return value

    return read


def one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if value not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}")
        return str(value)

    return read


def architecture(value: object) -> str:
    return architectures.architecture(text(value)).name


def defines(value: object) -> tuple[str, ...]:
    for define in texts(value):
        if not DEFINE.fullmatch(define):
            raise ValueError(f"expected NAME or NAME=VALUE on one line, not {define!r}")
    return texts(value)


def shape(value: object) -> Shape:
    """From `256`, `[16, 16]` or `"16,16"`."""
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    if not 1 <= len(parts) <= 3 or not all(re.fullmatch(r" *[1-9][0-9]{0,9} *", str(p)) for p in parts):
        raise ValueError("expected one to three whole numbers above 0, such as 16,16")
    x, y, z, *_ = (*map(int, parts), 1, 1)
    return x, y, z


def command(value: object) -> tuple[str, ...]:
    return tuple(shlex.split(value)) if isinstance(value, str) else texts(value)


def rule_names(value: object) -> tuple[str, ...]:
    # Loading the rules is slow, and most settings files name none.
    from warplens.settings.selection import expand

    return expand(texts(value))


def rule_names_by_pattern(value: object) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(value, dict):
        raise ValueError('expected a table such as { "legacy/**" = ["unchecked-call"] }')
    return tuple((text(pattern), rule_names(names)) for pattern, names in value.items())
