"""What becomes of a variable's uses when it turns unsigned."""

from __future__ import annotations

from typing import NamedTuple

from warplens_rules.checks.changes import takes_values
from warplens_rules.checks.performance.signs import Signs
from warplens_rules.checks.tree import called_name
from warplens_rules.model import ir
from warplens_rules.model.types import BUILT_IN_TYPES, ArrayType, FloatType, IntType, PointerType, Type
from warplens_rules.values.arithmetic import COMPARISONS

# These have overloads for `unsigned` and its mixes with `int`, or only one signature.
_TAKES_UNSIGNED = ("printf", "min", "max", "assert", "curand_init", "atomic", "make_", "tex", "surf", "__")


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
