"""C expressions through pycparser, for `#if` conditions and `// warplens:` comments."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

_STANDARD_TYPEDEF = re.compile(r"\b(?:u?int(?:8|16|32|64|ptr)_t|s?size_t|ptrdiff_t|uint|ushort|ulong|bool)\b")
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def quotient(left: int, right: int) -> int:
    """C rounds towards zero."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def parse_c_expression(text: str) -> Any:
    """The pycparser node of one expression. Raises ValueError when `text` is anything else."""
    from pycparser import c_ast, c_parser

    typedefs = "".join(f"typedef int {name};" for name in set(_STANDARD_TYPEDEF.findall(text)))
    try:
        unit = c_parser.CParser().parse(f"{typedefs} void f() {{ return {text}\n; }}")
    except RecursionError:
        raise ValueError("the expression is nested too deeply") from None
    # pycparser asserts, or indexes past its scopes, on some unbalanced braces.
    except (c_parser.ParseError, AssertionError, IndexError) as error:
        raise ValueError(f"`{text.strip()}` is not a C expression") from error
    match [item for item in unit.ext if not isinstance(item, c_ast.Typedef)]:
        case [c_ast.FuncDef(body=c_ast.Compound(block_items=[c_ast.Return(expr=expression)]))] if expression:
            return expression
    raise ValueError(f"`{text.strip()}` is not a C expression")
