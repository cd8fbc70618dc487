"""Finds waits between blocks that are built from a counter or a flag."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.model import ir


def arrivals(function: ir.Function) -> frozenset[ir.Node]:
    """The atomics before a loop that only waits for their counter, and the fences after one that polls."""
    return kept_on(function, "_arrivals", lambda: frozenset(_arrivals(function)))


def _arrivals(function: ir.Function) -> Iterator[ir.Node]:
    if "while" not in function.at.chunk.identifiers:
        return
    blocks = (node for node in function.walk() if isinstance(node, ir.Block))
    for pair in (pair for block in blocks for pair in pairwise(block.statements)):
        match pair:
            case (
                ir.Evaluate(expression=ir.Call(arguments=(counter, *_)) as call),
                ir.Loop(condition=ir.Expr() as condition, step=None) as loop,
            ) if _names(counter) & _names(condition) and _only_waits(loop):
                yield call
            case (ir.Loop(step=None) as loop, ir.Evaluate(expression=ir.Call() as call)) if (
                call.text.startswith("__threadfence") and polls(loop)
            ):
                yield call


def _names(node: ir.Node) -> set[str]:
    return {each.identifier for each in node.walk() if isinstance(each, ir.Name)}


def _only_waits(loop: ir.Loop) -> bool:
    return not any(isinstance(each, (ir.Assign, ir.Step)) for each in loop.body.walk())


def polls(loop: ir.Loop) -> bool:
    """Whether each round does no more than load a value, which it then tests."""
    changes = [each for each in loop.walk() if isinstance(each, (ir.Assign, ir.Step, ir.Call))]
    return all(
        isinstance(each, ir.Assign)
        and not each.operator
        and isinstance(each.target, ir.Name)
        and each.target.identifier not in _names(each.value)
        for each in changes
    )
