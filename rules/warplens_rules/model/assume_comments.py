"""Says what is wrong with the condition of a `// warplens: assume` comment."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from warplens_rules.model.comment_values import BadValue, Values, identifier
from warplens_rules.model.ir import ArrayOf, Function, PointerTo

SHAPES = ("blockDim", "gridDim")
DISTINCT = "distinct"
_NAMES = "it can name parameters, `blockDim`, `gridDim`, macros and constants"


def kind_of(tree: Any) -> str:
    return type(tree).__name__


def conjuncts_of(tree: Any) -> Iterator[Any]:
    if kind_of(tree) == "BinaryOp" and tree.op == "&&":
        yield from conjuncts_of(tree.left)
        yield from conjuncts_of(tree.right)
    else:
        yield tree


def called(tree: Any) -> tuple[str, list[Any]]:
    """The function and the arguments of a call; no name for anything else."""
    if kind_of(tree) != "FuncCall" or kind_of(tree.name) != "ID":
        return "", []
    return identifier(tree.name).removeprefix("std::"), list(tree.args.exprs if tree.args else ())


def dotted(tree: Any) -> str | None:
    """`n`, `shape.rows` or `blockDim.x`."""
    if kind_of(tree) == "StructRef" and tree.type == "." and (base := dotted(tree.name)):
        return f"{base}.{tree.field.name}"
    return identifier(tree) if kind_of(tree) == "ID" else None


def operands_of(tree: Any) -> list[Any] | None:
    """None for what is no operator that a condition may use."""
    match kind_of(tree):
        case "BinaryOp":
            return [tree.left, tree.right]
        case "UnaryOp" if tree.op in ("+", "-", "!", "~"):
            return [tree.expr]
        case "Cast":
            return [tree.expr]
        case "TernaryOp":
            return [tree.cond, tree.iftrue, tree.iffalse]
    name, arguments = called(tree)
    return arguments if name in ("min", "max") and len(arguments) == 2 else None


def own_names(kernel: Function) -> set[str]:
    return {each.name for each in kernel.parameters} | {each.name for each in kernel.template or ()}


def check_condition(tree: Any, kernel: Function, constant: Callable[[str], int | float | None]) -> None:
    """Raises `BadValue`."""
    pointers = {each.name for each in kernel.parameters if isinstance(each.type, PointerTo | ArrayOf)}
    numbers = own_names(kernel) - pointers
    pending = []
    for part in conjuncts_of(tree):
        name, arguments = called(part)
        if name != DISTINCT:
            pending.append(part)
        elif len(arguments) != 1 or dotted(arguments[0]) not in pointers:
            raise BadValue(f"`{DISTINCT}` takes one pointer parameter of `{kernel.name}`")
    for part in pending:
        path = dotted(part) or ""
        head, _, rest = path.partition(".")
        if (operands := operands_of(part)) is not None:
            pending += operands
        elif head in pointers:
            raise BadValue(f"`{head}` is a pointer; of its elements only `{DISTINCT}({head})` can be assumed")
        elif called(part)[0] == DISTINCT:
            raise BadValue(f"`{DISTINCT}(...)` must stand alone, or be joined to the rest by `&&`")
        elif head in SHAPES and rest not in ("x", "y", "z"):
            raise BadValue(f"`{head}` needs an axis, as in `{head}.x`")
        elif head in numbers or head in SHAPES:
            continue
        elif path and path not in ("true", "false") and constant(path) is None:
            raise BadValue(f"an assumption can't use `{path}`; {_NAMES}")
        elif not path and not _is_whole_number(part, constant):
            raise BadValue(f"an assumption is a condition on whole numbers; {_NAMES}")


def _is_whole_number(tree: Any, constant: Callable[[str], int | float | None]) -> bool:
    try:
        return isinstance(Values(constant).of(tree), int)
    except BadValue:
        return False
