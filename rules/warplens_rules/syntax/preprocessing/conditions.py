"""The value of an `#if` condition."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from warplens_rules.syntax.c_expression import OPERATORS, parse_c_expression, quotient
from warplens_rules.syntax.literals import character_value, integer_value
from warplens_rules.syntax.preprocessing.expansion import expand
from warplens_rules.syntax.preprocessing.libraries import CURRENT_VERSIONS
from warplens_rules.syntax.preprocessing.macros import UNEXPANDED, Macro

_DEFINED = re.compile(r"\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_HAS_INCLUDE = re.compile(r'\b__has_include(?:_next)?\s*\(\s*([<"][^>"]*[>"])\s*\)')
_NAME = re.compile(r"'(?:\\.|[^'])+'|(?<![\w.])([^\W\d]\w*)(\s*\([^()]*\))?")
_WORDS = {
    **CURRENT_VERSIONS,
    "true": "1",
    "and": "&&",
    "or": "||",
    "not": "!",
    "__LINE__": "1",
    "CHAR_BIT": "8",
    "INT_MAX": "0x7fffffff",
    "UINT_MAX": "0xffffffff",
    "UINT32_MAX": "0xffffffff",
    "LONG_MAX": "0x7fffffffffffffff",
    **dict.fromkeys(("ULONG_MAX", "SIZE_MAX", "UINTPTR_MAX", "UINT64_MAX"), "0xffffffffffffffffu"),
}


def holds(
    condition: str, macros: Mapping[str, Macro], has_include: Callable[[str], bool], names: set[str]
) -> bool:
    """A malformed condition is false. The names that the answer rests on are added to `names`."""

    def defined(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        names.add(name)
        return " 1 " if name in macros or name in UNEXPANDED else " 0 "

    def settled(text: str) -> str:
        return _HAS_INCLUDE.sub(lambda match: str(int(has_include(match[1]))), _DEFINED.sub(defined, text))

    expanded = expand(settled(condition), macros)
    names |= expanded.names
    return _is_true(" ".join(_NAME.sub(_number_for, settled(expanded.text)).split()))


def _number_for(match: re.Match[str]) -> str:
    if match[1] is None:
        return match.group()
    if match[1] in ("and", "or", "not"):
        return _WORDS[match[1]] + _NAME.sub(_number_for, match[2] or "")
    return _WORDS.get(match[1], "0")


@lru_cache(maxsize=2048)
def _is_true(expression: str) -> bool:
    # Most conditions only ask whether one name is defined, and are not worth loading a parser.
    if simple := re.fullmatch(r"(!?) ?([01])", expression):
        return bool(simple[1]) == (simple[2] == "0")
    try:
        return _value(parse_c_expression(expression))[0] != 0
    except (ValueError, ZeroDivisionError, RecursionError):
        return False


def _wrapped(value: int, unsigned: bool) -> tuple[int, bool]:
    value &= (1 << 64) - 1
    return (value if unsigned or value < 1 << 63 else value - (1 << 64)), unsigned


def _value(node: Any) -> tuple[int, bool]:
    """The value in 64 bits, and whether it is unsigned."""
    match type(node).__name__:
        case "Constant" if node.value.endswith("'"):
            return character_value(node.value), False
        case "Constant":
            value, suffix = integer_value(node.value)
            return _wrapped(value, "u" in suffix or value >= 1 << 63)
        case "UnaryOp" if node.op in ("!", "-", "+", "~"):
            value, unsigned = _value(node.expr)
            if node.op == "!":
                return int(not value), False
            return _wrapped({"-": -value, "+": value, "~": ~value}[node.op], unsigned)
        case "TernaryOp":
            return _value(node.iftrue if _value(node.cond)[0] else node.iffalse)
        case "BinaryOp":
            return _binary(node)
    raise ValueError("not an integer constant expression")


def _binary(node: Any) -> tuple[int, bool]:
    left, unsigned = _value(node.left)
    if node.op in ("&&", "||"):
        decided = bool(left) == (node.op == "||")
        return int(bool(left if decided else _value(node.right)[0])), False
    right, right_unsigned = _value(node.right)
    if node.op in ("<<", ">>"):
        return _wrapped(left << min(right, 64) if node.op == "<<" else left >> right, unsigned)
    unsigned |= right_unsigned
    left, right = _wrapped(left, unsigned)[0], _wrapped(right, unsigned)[0]
    if node.op in ("/", "%"):
        return _wrapped(
            quotient(left, right) if node.op == "/" else left - right * quotient(left, right), unsigned
        )
    result = OPERATORS[node.op](left, right)
    return (int(result), False) if isinstance(result, bool) else _wrapped(result, unsigned)
