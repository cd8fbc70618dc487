"""The values of the C expressions in `// warplens:` comments."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from warplens_rules.model.formats.tensor_maps import TensorMap
from warplens_rules.model.run_request import BufferRequest
from warplens_rules.model.types import BOOL, BUILT_IN_TYPES, IntType
from warplens_rules.syntax.c_expression import OPERATORS, parse_c_expression, quotient
from warplens_rules.syntax.literals import character_value

STRING = r'"(?:[^"\\\n]|\\.)*"' + r"|'(?:[^'\\\n]|\\.)+'"

# C has no `{...}` expression and no `::`, so they reach pycparser under these names.
_BRACES = "__warplens_braces"
_SCOPE = "__warplens_scope__"
_AS_C = {"{": f" {_BRACES}(", "}": ")", "::": _SCOPE}
_NOT_C = re.compile(rf"{STRING}|\{{|(?:,\s*)?\}}|\s*::\s*|\bsizeof\s*\(([\w\s:*]+)\)")
_MAP_TYPE = re.compile(r"\b(tensor_map\s*\()([\w\s:]+),")

_WORDS = {"true": 1, "false": 0, "nullptr": 0, "NULL": 0, "INFINITY": math.inf, "NAN": math.nan}
_FILLS = ("zeros", "ones", "iota", "random", "empty")
_INTEGER_LIMIT = 1 << 64


class BadValue(Exception):
    """The message is for the user."""


def parse(text: str) -> Any:
    """The pycparser tree of an expression whose macros are already expanded."""

    def as_c(match: re.Match[str]) -> str:
        if match[1]:
            return f'{_SCOPE}sizeof("{" ".join(match[1].split())}")'
        return _AS_C.get(match[0].strip().lstrip(",").strip(), match[0])

    try:
        return parse_c_expression(_NOT_C.sub(as_c, _MAP_TYPE.sub(r'\1"\2",', text)))
    except (ValueError, RecursionError):
        shown = " ".join(text.split())
        raise BadValue(f"`{shown[:60]}` is not an expression" if shown else "a value is missing") from None


def identifier(node: Any) -> str:
    """The C++ name that an `ID` node stands for."""
    return str(node.name).replace(_SCOPE, "::").removeprefix("::")


class Values:
    """Evaluates a tree to a number, a string, a `BufferRequest` or a tuple of those."""

    def __init__(self, lookup: Callable[[str], Any]) -> None:
        self._lookup = lookup

    def of(self, tree: Any) -> Any:
        try:
            return self.value(tree)
        except RecursionError:
            raise BadValue("the expression is nested too deeply") from None

    def value(self, node: Any) -> Any:
        match type(node).__name__:
            case "Constant":
                return _literal(node.type, node.value)
            case "ID":
                return self.name(identifier(node))
            case "UnaryOp" if node.op in ("+", "-", "!", "~"):
                return self.unary(node.op, self.value(node.expr))
            case "BinaryOp" if node.op in ("&&", "||"):
                left = bool(self.number(self.value(node.left)))
                decided = left == (node.op == "||")
                return int(left if decided else bool(self.number(self.value(node.right))))
            case "BinaryOp":
                return self.binary(node.op, self.value(node.left), self.value(node.right))
            case "TernaryOp":
                return self.value(node.iftrue if self.number(self.value(node.cond)) else node.iffalse)
            case "Cast" if names := getattr(node.to_type.type.type, "names", None):
                return self._cast(" ".join(names), self.value(node.expr))
            case "FuncCall" if getattr(node.name, "name", "") == "tensor_map":
                return self._tensor_map(node.args.exprs if node.args else [])
            case "FuncCall" if type(node.name).__name__ == "ID":
                arguments = [self.value(item) for item in (node.args.exprs if node.args else ())]
                return self.call(node.name.name.replace(f"std{_SCOPE}", ""), arguments)
        raise BadValue("only numbers, names, arithmetic and `{...}` can stand here")

    def name(self, name: str) -> Any:
        value = _WORDS[name] if name in _WORDS else self._lookup(name)
        if value is None:
            raise BadValue(f"`{name}` is not an argument, a macro or a constant")
        return value

    def number(self, value: Any) -> int | float:
        if not isinstance(value, int | float):
            raise BadValue("a number is needed here")
        return value

    def integer(self, value: Any) -> int:
        number = self.number(value)
        if isinstance(number, float) and not number.is_integer():
            raise BadValue(f"{number} is not a whole number")
        return _bounded(int(number))

    def unary(self, sign: str, operand: Any) -> Any:
        if sign == "~":
            return ~self.integer(operand)
        number = self.number(operand)
        return {"+": number, "-": -number, "!": int(not number)}[sign]

    def binary(self, sign: str, left: Any, right: Any) -> Any:
        convert = self.integer if sign in ("%", "<<", ">>", "&", "|", "^") else self.number
        left, right = convert(left), convert(right)
        if sign in ("/", "%") and right == 0:
            raise BadValue("division by zero")
        if sign in ("<<", ">>") and not 0 <= right < 64:
            raise BadValue(f"a shift by {right} is out of range")
        if sign in ("/", "%") and isinstance(left, int) and isinstance(right, int):
            return quotient(left, right) if sign == "/" else left - quotient(left, right) * right
        result = OPERATORS[sign](left, right)
        return _bounded(int(result)) if isinstance(result, int) else result

    def call(self, name: str, arguments: list[Any]) -> Any:
        if name in (_BRACES, "dim3") or name.startswith("make_"):
            return tuple(arguments)
        if name in ("min", "max") and len(arguments) > 1:
            return (min if name == "min" else max)(self.number(argument) for argument in arguments)
        if name not in (*_FILLS, "load", "abs", "min", "max", f"{_SCOPE}sizeof"):
            known = ", ".join(f"`{fill}(n)`" for fill in _FILLS)
            raise BadValue(f'`{name}` is not known; buffers are {known}, `{{1, 2, 3}}` or `load("x.npy")`')
        if name in ("min", "max") or len(arguments) != 1:
            raise BadValue(f"`{name}` takes {'two values' if name in ('min', 'max') else 'one value'}")
        (argument,) = arguments
        if name == "abs":
            return abs(self.number(argument))
        if name in _FILLS:
            if (count := self.integer(argument)) < 0:
                raise BadValue(f"`{name}({count})` has a negative size")
            return BufferRequest(name, count)  # type: ignore[arg-type]
        if not isinstance(argument, str):
            raise BadValue('`load` takes a file name in quotes, as in `load("x.npy")`')
        return BufferRequest("load", None, argument) if name == "load" else self._size_of(argument)

    def _tensor_map(self, given: list[Any]) -> tuple[Any, ...]:
        """The fields of a `CUtensorMap`, whose buffer has to be one with a name."""
        if not 4 <= len(given) <= 6 or type(given[1]).__name__ != "ID":
            raise BadValue(
                "write `tensor_map(type, buffer, {sizes}, {box}, swizzle, {strides})` with a named buffer; "
                "the last two may be left out"
            )
        element = BUILT_IN_TYPES.get(" ".join(str(self.value(given[0])).split()).removeprefix("std::"))
        values = [self.value(each) for each in given[1:]] + [0] * (len(given) == 4)
        buffer, sizes, box, swizzle, *strides = values
        if element is None or not isinstance(buffer, BufferRequest):
            raise BadValue("`tensor_map` starts with a type of numbers and a buffer")
        lists = [
            tuple(map(self.integer, x if isinstance(x, tuple) else (x,))) for x in (sizes, box, *strides)
        ]
        try:
            return buffer, *TensorMap.dense(element, self.integer(swizzle), *lists).numbers
        except ValueError as error:
            raise BadValue(f"in this tensor map, {error}") from None

    def _size_of(self, spelling: str) -> Any:
        if spelling.endswith("*"):
            return 8
        type_ = BUILT_IN_TYPES.get(spelling.removeprefix("std::"))
        return type_.size if type_ and type_.size else self.name(f"sizeof({spelling})")

    def _cast(self, spelling: str, operand: Any) -> int | float:
        number = self.number(operand)
        type_ = BUILT_IN_TYPES.get(spelling) or BUILT_IN_TYPES.get(spelling.removesuffix(" int"))
        if type_ is None:
            raise BadValue(f"a cast to `{spelling}` is not supported here")
        if not isinstance(type_, IntType):
            return float(number)
        if type_ is BOOL:
            return int(bool(number))
        if not math.isfinite(number):
            raise BadValue(f"{number} is not a whole number")
        return (int(number) - type_.lowest) % (1 << type_.bits) + type_.lowest


def _bounded(value: int) -> int:
    if abs(value) >= _INTEGER_LIMIT:
        raise BadValue("an integer does not fit in 64 bits")
    return value


def _literal(kind: str, text: str) -> int | float | str:
    if text.startswith('"'):
        return re.sub(r"\\(.)", r"\1", text[1:-1])
    if text.endswith("'"):
        return character_value(text)
    try:
        if "int" in kind:
            digits = text.rstrip("uUlL")
            return _bounded(int(digits, 8 if digits.isdigit() and digits.startswith("0") else 0))
        digits = text.rstrip("fFlL")
        return float.fromhex(digits) if digits[:2] in ("0x", "0X") else float(digits)
    except (ValueError, OverflowError):
        raise BadValue(f"`{text[:40]}` is not a number") from None
