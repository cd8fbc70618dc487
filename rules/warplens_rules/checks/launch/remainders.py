"""Whether other code takes the elements that a launch leaves out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from warplens_rules.checks.host_evidence import use_of
from warplens_rules.checks.launch.spelling import same_tokens
from warplens_rules.checks.tree import Tree, contains, tree_of
from warplens_rules.judge.facts import KernelRun
from warplens_rules.model import ir
from warplens_rules.modes.launch import Launch
from warplens_rules.values.origins import Truncation

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


def is_taken_over(analysis: Analysis, launch: Launch, run: KernelRun) -> bool:
    """Whether another launch starts in one of the buffers just where this one ends."""
    for index, use in run.uses.items():
        memory = launch.allocations[index] if index < len(launch.allocations) else None
        for other in analysis.all_launches:
            if memory is not None and other is not launch and memory in other.allocations:
                rest = use_of(analysis, other, memory)
                if rest and use.high and rest.low == use.high and rest.writes == use.writes:
                    return True
    return False


def is_computed(cut: Truncation) -> bool:
    """Whether the host works out the remainder, or where it starts, presumably to deal with it."""
    tree, dividend, divisor = _tree_around(cut.node), cut.node.left, cut.node.right
    if tree is None:
        return False

    def is_quotient(node: ir.Expr) -> bool:
        return same_tokens(tree.only_value(node) or node, cut.node)

    for node in tree.all(ir.Binary):
        left, right = node.left, node.right
        if node.operator == "%" and same_tokens(left, dividend) and same_tokens(right, divisor):
            return True
        if node.operator == "&" and same_tokens(left, dividend) and _is_mask(right, cut):
            return True
        factors = ((left, right), (right, left)) if node.operator == "*" else ()
        if any(is_quotient(a) and same_tokens(b, divisor) for a, b in factors) and _is_start(tree, node):
            return True
    return False


def _tree_around(node: ir.Node) -> Tree | None:
    """That of the function which holds the node, in whichever file."""
    pending = list(getattr(node.at.chunk, "declarations", ()))
    while pending:
        declaration = pending.pop()
        if isinstance(declaration, ir.Function) and contains(declaration, node):
            return tree_of(declaration) if node in tree_of(declaration).parent else None
        pending += getattr(declaration, "members", ())
    return None


def _is_mask(node: ir.Expr, cut: Truncation) -> bool:
    match node:
        case ir.Unary(operator="~", operand=operand):
            return _is_mask(operand, cut)
        case ir.Binary(operator="-", left=left, right=ir.Number(value=1)):
            return same_tokens(left, cut.node.right)
    return isinstance(node, ir.Number) and node.value == cut.divisor - 1


def _is_start(tree: Tree, node: ir.Node) -> bool:
    """Whether the value is added, subtracted or counted on from."""
    match outer := tree.parent[node]:
        case ir.Variable(initial=initial) if initial is node:
            starts_loop = isinstance(tree.parent.get(tree.parent[outer]), ir.Loop)
            uses = (use for use in tree.uses(outer) if use.at.start >= outer.at.end)
            return starts_loop or any(_is_start(tree, use) for use in uses)
        case ir.Binary(operator=symbol, right=right):
            return symbol == "+" or (symbol == "-" and right is node)
    return isinstance(outer, ir.Step | ir.Index)
