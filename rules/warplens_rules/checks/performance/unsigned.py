"""Turns a variable unsigned: what becomes of its uses, and the edits to its declaration."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from warplens_rules.checks.changes import takes_values
from warplens_rules.checks.fixing.edits import Edits, replace, wrap
from warplens_rules.checks.performance.signs import Signs
from warplens_rules.checks.tree import called_name
from warplens_rules.model import ir
from warplens_rules.model.types import BUILT_IN_TYPES, ArrayType, FloatType, IntType, PointerType, Type
from warplens_rules.values.arithmetic import COMPARISONS

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

# These have overloads for `unsigned` and its mixes with `int`, or only one signature.
_TAKES_UNSIGNED = ("printf", "min", "max", "assert", "curand_init", "atomic", "make_", "tex", "surf", "__")
_SIGNED_WORD = re.compile(r"\b(signed|int|long|int32_t|int64_t|ptrdiff_t|ssize_t)\b")
_UNSIGNED_WORDS = {
    "signed": "unsigned",
    "long": "unsigned long",
    "int32_t": "uint32_t",
    "int64_t": "uint64_t",
    "ptrdiff_t": "size_t",
    "ssize_t": "size_t",
}


class Risk(NamedTuple):
    """An expression whose meaning may change. If it `may_not_compile`, there is no fix at all."""

    node: ir.Node
    may_not_compile: bool = False


def risks(signs: Signs, variable: ir.Variable) -> list[Risk]:
    size = signs.typer.declared(variable).size or 0
    found = (_risk(signs, use, size) for use in signs.changes.uses[variable])
    return [each for each in found if each]


def _risk(signs: Signs, node: ir.Expr, size: int) -> Risk | None:
    """`node` keeps its value but turns unsigned. Follows that outwards until a conversion ends it."""
    parent = signs.tree.parent[node]
    match parent:
        case ir.Binary(operator=",", right=right):
            return _risk(signs, parent, size) if right is node else None
        case ir.Binary(operator="&&" | "||") | ir.Unary(operator="!"):
            return None
        case ir.Binary(operator="<<" | ">>", right=right) | ir.Assign(operator="<<" | ">>", value=right) if (
            right is node
        ):
            return None
        case ir.Binary(left=left, right=right):
            return _operand_risk(signs, parent, right if left is node else left, size)
        case ir.Conditional(condition=condition, then=then, otherwise=otherwise):
            other = otherwise if then is node else then
            return None if condition is node else _operand_risk(signs, parent, other, size)
        case ir.Assign(operator=symbol, target=target, value=value):
            other = value if target is node else target
            if symbol in ("/", "%") and not (
                signs.is_natural(other) or _absorbs(signs.typer.of(other), size)
            ):
                return Risk(parent)
            return (
                _risk(signs, parent, size) if target is node else _converted(parent, signs.typer.of(target))
            )
        case ir.Step() | ir.Unary(operator="+"):
            return _risk(signs, parent, size)
        case ir.Variable(type=ir.NamedType(parts=[("auto", _)])):
            return Risk(parent, may_not_compile=True)
        case ir.Cast(type=written) | ir.Variable(type=written):
            return _converted(parent, signs.typer.resolve(written))
        case ir.Return():
            return _converted(parent, signs.typer.declared(signs.tree.owner(parent)))
        case ir.Call():
            return _argument_risk(signs, parent, node)
        case ir.Index(base=base):
            # A class may have an `operator[]` for each type.
            return None if isinstance(signs.typer.of(base), PointerType | ArrayType) else Risk(parent)
        case ir.Evaluate() | ir.If() | ir.Loop():
            return None
    return Risk(parent, may_not_compile=not isinstance(parent, ir.Unary | ir.AsmOperand))


def _absorbs(other: Type, size: int) -> bool:
    """Whether arithmetic with this type is done in the same type before and after."""
    if isinstance(other, IntType):
        return other.size > size or (other.size == size and not other.signed)
    return isinstance(other, FloatType | PointerType | ArrayType)


def _operand_risk(
    signs: Signs, operation: ir.Binary | ir.Conditional, other: ir.Expr, size: int
) -> Risk | None:
    if _absorbs(signs.typer.of(other), size):
        return None
    symbol = operation.operator if isinstance(operation, ir.Binary) else ""
    if symbol in COMPARISONS:
        # A test of the sign is there to catch an index that has wrapped around.
        is_zero = isinstance(other, ir.Number) and other.value == 0
        on_right = isinstance(operation, ir.Binary) and operation.right is other
        tests_sign = is_zero and symbol in (("<", ">=") if on_right else (">", "<="))
        return None if signs.is_natural(other) and not tests_sign else Risk(operation)
    outer = _risk(signs, operation, size)
    if outer and outer.may_not_compile:
        return outer
    keeps_value = signs.is_natural(operation) and (symbol in ("&", "<<", ">>") or signs.is_natural(other))
    return outer if keeps_value else Risk(operation)


def _converted(node: ir.Node, target: Type) -> Risk | None:
    return None if isinstance(target, IntType | FloatType | PointerType) else Risk(node)


def _argument_risk(signs: Signs, call: ir.Call, argument: ir.Expr) -> Risk | None:
    name, functions = called_name(call), signs.callees(call)
    if not functions:
        if name in BUILT_IN_TYPES or (name.startswith(("make_", "tex")) and takes_values(name)):
            return None
        plain = isinstance(call.callee, ir.Name) and len(call.callee.parts) == 1
        return Risk(call, may_not_compile=not (plain and name.startswith(_TAKES_UNSIGNED)))
    position = call.arguments.index(argument)
    types = {signs.typer.parameter_type(each, position) for each in functions}
    one_number = len(types) == 1 and isinstance(types.pop(), IntType | FloatType)
    return None if one_number else Risk(call, may_not_compile=True)


def specifiers(statement: ir.Declare) -> str:
    """The words that all of a statement's variables share, or nothing if they do not spell a signed type."""
    first = statement.declarations[0]
    words = first.at.chunk.text[statement.at.start : first.name_at.start].rstrip("*& \t\r\n")
    return words if re.fullmatch(r"[\w:\s]+", words) and _SIGNED_WORD.search(words) else ""


def _respelling(words: str) -> tuple[int, int, str]:
    found = list(_SIGNED_WORD.finditer(words))
    word = next((each for each in found if each[0] == "signed"), found[0])
    alone = "unsigned" if len(found) == 1 else "unsigned int"
    return word.start(), word.end(), _UNSIGNED_WORDS.get(word[0], alone)


def whole_statement(analysis: Analysis, statement: ir.Declare) -> list[Edits]:
    start, end, text = _respelling(specifiers(statement))
    chunk, offset, _ = statement.at
    return [replace(analysis, ir.Place(chunk, offset + start, offset + end), text)]


def one_variable(analysis: Analysis, statement: ir.Declare, variable: ir.Variable) -> list[Edits]:
    """Splits `int a, b, c;` into a statement for the variable and one for the others on either side."""
    signed = specifiers(statement)
    start, end, text = _respelling(signed)
    position = statement.declarations.index(variable)
    following = statement.declarations[position + 1 : position + 2]
    # The words are copied, so they must be the ones that the user wrote.
    if analysis.span(
        ir.Place(statement.at.chunk, statement.at.start, statement.at.start + len(signed))
    ).from_macro:
        return [None]
    if position == 0:
        parts = whole_statement(analysis, statement)
    else:
        parts = _split_before(analysis, variable, signed[:start] + text + signed[end:])
    return parts + [edits for each in following for edits in _split_before(analysis, each, signed)]


def _split_before(analysis: Analysis, declaration: ir.Declaration, words: str) -> list[Edits]:
    chunk, name, _ = declaration.name_at
    start = chunk.text.rindex(",", 0, name)
    comma, words = ir.Place(chunk, start, start + 1), " ".join(words.split())
    head = name - len(chunk.text[comma.end : name].lstrip())
    if head == comma.end:
        return [replace(analysis, comma, f"; {words} ")]
    return [
        replace(analysis, comma, ";"),
        wrap(analysis, ir.Place(chunk, head, declaration.name_at.end), f"{words} ", ""),
    ]
