"""The values of the C expressions in `// warplens:` comments."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from warplens_rules.model.comment_math import ORDERINGS, math_function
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
# What may follow a buffer's size.
_SHAPED = {"random": ("low, high", (2,)), "iota": ("start, step", (1, 2)), "full": ("value", (1,))}
_MOST_STEPS = 100
# `y[a:b]` reaches pycparser as a call, with a name for what is left out.
SLICE, LEFT_OUT = "__warplens_slice", "__warplens_left_out"
# `::` is a scope before a name, unless no namespace stands before it and it is not the index's start.
_IN_INDEX = re.compile(rf"{STRING}|(?:\b[A-Za-z_]\w*|(?<=[\[(+*/,-]))\s*::(?=\s*[A-Za-z_])|[()\[\]{{}}?:]")


class BadValue(Exception):
    """The message is for the user."""


def parse(text: str) -> Any:
    """The pycparser tree of an expression whose macros are already expanded."""

    def as_c(match: re.Match[str]) -> str:
        if match[1]:
            return f'{_SCOPE}sizeof("{" ".join(match[1].split())}")'
        return _AS_C.get(match[0].strip().lstrip(",").strip(), match[0])

    try:
        return parse_c_expression(_NOT_C.sub(as_c, _MAP_TYPE.sub(r'\1"\2",', _with_slices(text))))
    except (ValueError, RecursionError):
        shown = " ".join(text.split())
        raise BadValue(f"`{shown[:60]}` is not an expression" if shown else "a value is missing") from None


def _with_slices(text: str) -> str:
    """A colon in `[...]` that no `?` has a claim on makes a slice."""
    opened: list[list[int]] = []
    for mark in _IN_INDEX.finditer(text):
        if mark[0] in ("(", "[", "{", "?"):
            opened.append([mark.start()])
        elif mark[0] == ":" and opened and text[opened[-1][0]] != "?":
            opened[-1].append(mark.start())
        elif mark[0] in (")", "]", "}", ":") and opened and (cuts := opened.pop())[1:] and mark[0] == "]":
            parts = (
                text[start + 1 : end].strip() or LEFT_OUT for start, end in pairwise([*cuts, mark.start()])
            )
            return _with_slices(f"{text[: cuts[0]]}[{SLICE}({', '.join(parts)}){text[mark.start() :]}")
    return text


def _formula(operation: str, operands: Sequence[Any], count: int | None = None) -> BufferRequest:
    buffers = [each for each in operands if isinstance(each, BufferRequest)]
    if not all(isinstance(each, int | float | BufferRequest) for each in operands):
        raise BadValue(f"`{operation}` takes numbers and buffers such as `iota(n)`")
    if any(each.fill == "empty" for each in buffers):
        raise BadValue("`empty(n)` has no values to compute with")
    if len(counts := sorted({each.count for each in buffers if each.count is not None})) > 1:
        raise BadValue(f"`{operation}` is given buffers of {counts[0]} and of {counts[1]} elements")
    if (steps := 1 + sum(each.steps for each in buffers)) > _MOST_STEPS:
        raise BadValue(f"a buffer may take at most {_MOST_STEPS} operations")
    return BufferRequest(
        "formula", counts[0] if counts else count, None, b"", operation, tuple(operands), steps
    )


def _has_buffer(*values: Any) -> bool:
    return any(isinstance(each, BufferRequest) for each in values)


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
                return self.choice(self.value(node.cond), node.iftrue, node.iffalse)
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

    def choice(self, condition: Any, then: Any, otherwise: Any) -> Any:
        """`then` and `otherwise` are trees."""
        if _has_buffer(condition):
            return _formula("?", [condition, self.value(then), self.value(otherwise)])
        return self.value(then if self.number(condition) else otherwise)

    def unary(self, sign: str, operand: Any) -> Any:
        if sign == "-" and _has_buffer(operand):
            return _formula("-", [0, operand])
        if sign == "~":
            return ~self.integer(operand)
        number = self.number(operand)
        return {"+": number, "-": -number, "!": int(not number)}[sign]

    def binary(self, sign: str, left: Any, right: Any) -> Any:
        if _has_buffer(left, right):
            return _formula(sign, [left, right])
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
        name = "full" if name == "fill" else name
        if name == "full" or (name in _SHAPED and arguments[1:]):
            return self._shaped(name, arguments)
        if name in ORDERINGS and not (len(arguments) == 1 and _has_buffer(*arguments)):
            raise BadValue(f"`{name}` takes one buffer")
        count, function = math_function(name) or (len(arguments), None)
        if count != len(arguments):
            raise BadValue(f"`{name}` takes {'one value' if count == 1 else 'two values'}")
        is_elementwise = function or name in ORDERINGS or name in (("abs",) if count == 1 else ("min", "max"))
        if is_elementwise and _has_buffer(*arguments):
            return _formula(name, arguments)
        if function:
            with np.errstate(all="ignore"):
                return float(function(*map(self.number, arguments)))
        if name in ("min", "max") and len(arguments) > 1:
            return (min if name == "min" else max)(self.number(argument) for argument in arguments)
        if name not in (*_FILLS, "load", "abs", "min", "max", f"{_SCOPE}sizeof"):
            known = ", ".join(f"`{fill}(n)`" for fill in _FILLS) + ", `full(n, value)`"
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

    def _shaped(self, name: str, arguments: list[Any]) -> BufferRequest:
        form, counts = _SHAPED[name]
        if len(arguments) - 1 not in counts:
            raise BadValue(f"write it as `{name}(n, {form})`")
        count, numbers = self.integer(arguments[0]), [*map(self.number, arguments[1:])]
        if count < 0:
            raise BadValue(f"`{name}({count}, ...)` has a negative size")
        if name == "random" and not -math.inf < numbers[0] < numbers[1] < math.inf:
            raise BadValue(f"no number lies from {numbers[0]} to below {numbers[1]}")
        return _formula(name, numbers, count)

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
