"""Tells a bound that counts elements from one that is an index itself, by what the code does with it."""

from __future__ import annotations

from collections.abc import Iterator

from warplens_rules.checks.changes import built_in_read, changes_of
from warplens_rules.checks.indexing.spelling import same_tokens
from warplens_rules.checks.tree import Tree, called_name, contains, tree_of
from warplens_rules.model import ir

_ORDERS = ("<", "<=", ">", ">=")


def tree_around(node: ir.Node) -> Tree | None:
    """That of the function which holds the node, in whichever file."""
    pending = list(getattr(node.at.chunk, "declarations", ()))
    while pending:
        declaration = pending.pop()
        if isinstance(declaration, ir.Function) and contains(declaration, node):
            return tree_of(declaration) if node in tree_of(declaration).parent else None
        pending += getattr(declaration, "members", ())
    return None


def index_and_bound(test: ir.Binary) -> tuple[ir.Expr, ir.Expr]:
    return (test.left, test.right) if test.operator in ("<=", ">") else (test.right, test.left)


def value_of(tree: Tree, node: ir.Expr) -> ir.Expr:
    """The expression behind casts and locals that never change."""
    while behind := node.operand if isinstance(node, ir.Cast) else tree.only_value(node):
        node = behind
    return node


def uses_of(tree: Tree, value: ir.Expr) -> Iterator[tuple[ir.Node, ir.Node]]:
    """Each expression that is spelled like `value`, with its parent."""
    return ((each, tree.parent[each]) for each in tree.all(type(value)) if same_tokens(each, value))


def has_one_more(tree: Tree, value: ir.Expr) -> bool:
    """Whether `value + 1` stands in the function, as it does for an array of offsets."""
    return any(
        isinstance(outer, ir.Binary)
        and outer.operator == "+"
        and 1 in map(_number, (outer.left, outer.right))
        for _, outer in uses_of(tree, value)
    )


def _number(node: ir.Node) -> int | float | None:
    return node.value if isinstance(node, ir.Number) else None


def is_last_of_some(tree: Tree, value: ir.Expr) -> bool:
    """Whether it is computed as `n - 1` is, or is given one more."""
    ends = (each for each in value_of(tree, value).walk() if isinstance(each, ir.Binary))
    return has_one_more(tree, value) or any(
        each.operator == "-" and _number(each.right) == 1 and not _is_dividend(tree, each) for each in ends
    )


def _is_dividend(tree: Tree, node: ir.Node) -> bool:
    """`(n + size - 1) / size` is a count."""
    while isinstance(node := tree.parent[node], ir.Binary):
        if node.operator == "/":
            return True
    return False


def is_index(tree: Tree, test: ir.Binary) -> bool:
    """Whether the function shows that the test's bound is meant to be reached."""
    index, bound = index_and_bound(test)
    if is_last_of_some(tree, bound) or _has_free_start(tree, index, test):
        return True
    return any(
        _is_subscript(tree, use)
        or (isinstance(outer, ir.Unary) and outer.operator == "-")
        or (isinstance(outer, ir.Binary) and outer.operator == "==" and _has_operand(outer, index))
        for use, outer in uses_of(tree, bound)
    )


def _is_subscript(tree: Tree, node: ir.Node) -> bool:
    """Itself, or as the limit that `min` holds one to."""
    outer = tree.parent[node]
    if isinstance(outer, ir.Call) and called_name(outer) == "min":
        return _is_subscript(tree, outer)
    return isinstance(outer, ir.Index) and outer.index is node


def _has_operand(operation: ir.Binary, operand: ir.Expr) -> bool:
    return same_tokens(operation.left, operand) or same_tokens(operation.right, operand)


def _has_free_start(tree: Tree, index: ir.Expr, test: ir.Binary) -> bool:
    """A range from one parameter to another is given by its ends, and the second may be part of it."""

    def is_parameter(node: ir.Expr) -> bool:
        variable = tree.variable(value_of(tree, node))
        return variable is not None and tree.parent[variable] is tree.function

    for use, outer in uses_of(tree, index):
        if isinstance(outer, ir.Binary) and outer is not test and outer.operator in _ORDERS:
            # As in `i >= first`, or `if (i < first) return`.
            is_lower = (outer.operator in (">=", "<")) == (outer.left is use)
            other = outer.right if outer.left is use else outer.left
            is_alike = ("=" in outer.operator) == ("=" in test.operator)
            if is_lower and is_alike and tree.parent[outer] is tree.parent[test] and is_parameter(other):
                return True
    variable = tree.variable(index)
    start = variable.initial if variable and variable.initial else index
    terms = _terms(start)
    return len(terms) > 1 and any(map(is_parameter, terms))


def _terms(node: ir.Expr) -> list[ir.Expr]:
    if isinstance(node, ir.Binary) and node.operator == "+":
        return [*_terms(node.left), *_terms(node.right)]
    return [node]


def is_count(tree: Tree, bound: ir.Expr) -> bool:
    """Whether it is the distance of two offsets, or is used as only a count is."""
    value, changes = value_of(tree, bound), changes_of(tree)
    if isinstance(value, ir.Binary) and value.operator == "-":
        ends = [value_of(tree, each) for each in (value.left, value.right)]
        if all(isinstance(each, ir.Index) for each in ends):
            return True
    if any(built_in_read(each, changes) for each in _terms(value)):
        return False
    for use, outer in uses_of(tree, bound):
        if isinstance(outer, ir.Cast):
            use, outer = outer, tree.parent[outer]
        match outer:
            case ir.Binary(operator="/" | "%" | "<" | ">=", right=right) if right is use:
                return True
            case ir.Binary(operator="-", left=left, right=ir.Number(value=1)) if left is use:
                return True
    return False
