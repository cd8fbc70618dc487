"""The values and types of C++ literals. Malformed ones raise ValueError."""

from __future__ import annotations

import math
import re
import struct
from decimal import Decimal
from functools import lru_cache

_INTEGER = re.compile(r"(0x[0-9a-f]+|0b[01]+|\d{1,40})([ulz]*)")
_FLOAT = re.compile(r"(0x[0-9a-f.]+p[-+]?\d+|[\d.]+(?:e[-+]?\d+)?)(f|l|f32|f64|)")
_ESCAPE = re.compile(
    r"\\(?:([0-7]{1,3})|x0*([0-9a-fA-F]{1,5})|(u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|(.))",
    re.DOTALL,
)
_ESCAPED = dict(zip("abefnrtv", "\a\b\x1b\f\n\r\t\v", strict=True))
_INTEGER_TYPES = (
    ("int", 31),
    ("unsigned int", 32),
    ("long", 63),
    ("unsigned long", 64),
    ("long long", 63),
    ("unsigned long long", 64),
)


def integer_value(text: str) -> tuple[int, str]:
    """The value, and the suffix in lower case."""
    match = _INTEGER.fullmatch(text.lower().replace("'", ""))
    if not match:
        raise ValueError(f"{text} is no integer")
    digits = match[1]
    return int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0), match[2]


@lru_cache(maxsize=1024)
def number(text: str) -> tuple[int | float, str]:
    """The value, and the type that C++ gives it on LP64."""
    text = text.lower().replace("'", "")
    if _INTEGER.fullmatch(text):
        value, suffix = integer_value(text)
        for name, bits in _INTEGER_TYPES[2 * (suffix.count("l") + suffix.count("z")) :]:
            unsigned = name.startswith("unsigned")
            allowed = unsigned if "u" in suffix else not unsigned or text[0] == "0"
            if allowed and value < 1 << bits:
                return value, name
        return value % (1 << 64), "unsigned long"
    match = _FLOAT.fullmatch(text)
    if not match:
        raise ValueError(f"{text} is no number")
    single = match[2] in ("f", "f32")
    try:
        real = float.fromhex(match[1]) if text.startswith("0x") else float(match[1])
        if single:
            real = _single(real, match[1])
    except OverflowError:
        real = float("inf")
    return real, "float" if single else "double"


def _single(real: float, digits: str) -> float:
    """A double that lies halfway between two floats may have been rounded there; the digits decide."""
    if (
        not digits.startswith("0x")
        and (math.frexp(real)[0] * 2**24) % 1 == 0.5
        and Decimal(digits) != Decimal(real)
    ):
        real = math.nextafter(real, math.inf if Decimal(digits) > Decimal(real) else 0)
    return float(struct.unpack("f", struct.pack("f", real))[0])


def _unescaped(match: re.Match[str]) -> str:
    octal, hexadecimal, universal, other = match.groups()
    if other:
        return _ESCAPED.get(other, other)
    return chr(int(octal, 8) if octal else int(hexadecimal or universal[1:], 16))


def string_value(text: str) -> str:
    """The contents of one string literal, with any prefix."""
    prefix, _, rest = text.partition('"')
    if prefix.endswith("R"):
        return rest[rest.find("(") + 1 : rest.rfind(")")]
    return _ESCAPE.sub(_unescaped, rest[:-1])


def character_value(text: str) -> int:
    prefix, _, rest = text.partition("'")
    # Without a prefix, each byte of UTF-8 counts as a character, and nvcc takes the first as signed.
    body = rest[:-1] if prefix else rest[:-1].encode(errors="replace").decode("latin-1")
    codes = [ord(character) for character in _ESCAPE.sub(_unescaped, body)]
    value = -1 if codes and not prefix and 128 <= codes[0] < 256 else 0
    for code in codes:
        value = value << 8 | code
    return value
