"""Launches that are allowed to fail, as the program then tries another shape."""

from __future__ import annotations

import re

from warplens_rules.checks.tree import Tree, called_name, contains, tree_of
from warplens_rules.model import ir

_LAST_ERROR = re.compile(r"cuda(?:Get|PeekAt)LastError")
_SUCCEEDED = re.compile(r"==\s*cudaSuccess|cudaSuccess\s*==|^\s*!")


def is_retried(function: ir.Function, launch: ir.KernelCall) -> bool:
    """Whether a test of the launch's status leads to another launch of the kernel, with another shape."""
    if not _LAST_ERROR.search(function.text):
        return False
    tree = tree_of(function)
    shape = {each.identifier for part in launch.configuration[:2] for each in _names(tree, part)}
    loop = tree.enclosing(launch, ir.Loop)
    reshapes = loop is not None and _changes(loop, shape)
    if loop and reshapes and loop.condition and _is_status(tree, loop.condition):
        return True
    later = [each for each in tree.all(ir.KernelCall) if each.at.start > launch.at.start]
    again = [each for each in later if called_name(each) == called_name(launch)]
    tests: list[ir.If | ir.Loop] = [*tree.all(ir.If), *tree.all(ir.Loop)]
    for test in tests:
        condition = test.condition
        if condition is None or condition.at.start < launch.at.end or not _is_status(tree, condition):
            continue
        if any(contains(each, condition) or each.at.end <= condition.at.start for each in later):
            # It is the status of a later launch.
            continue
        in_loop = loop is not None and reshapes and contains(loop, test)
        leaves = any(isinstance(each, ir.Break | ir.Continue | ir.Return) for each in test.walk())
        goes_on = leaves and _SUCCEEDED.search(condition.text) and (in_loop or again)
        skips = in_loop and (_changes(test, shape) or any(isinstance(x, ir.Continue) for x in test.walk()))
        if goes_on or skips or any(contains(test, each) for each in again):
            return True
    return False


def _names(tree: Tree, expression: ir.Node) -> list[ir.Name]:
    """With those in the initial values of the variables that it names."""
    own = [each for each in expression.walk() if isinstance(each, ir.Name)]
    variables = filter(None, map(tree.variable, own))
    return own + [each for variable in variables for each in variable.walk() if isinstance(each, ir.Name)]


def _changes(node: ir.Node, names: set[str]) -> bool:
    targets = (each.target for each in node.walk() if isinstance(each, ir.Assign | ir.Step))
    return any(isinstance(x, ir.Name) and x.identifier in names for target in targets for x in target.walk())


def _is_status(tree: Tree, condition: ir.Node) -> bool:
    if _LAST_ERROR.search(condition.text):
        return True
    variables = {variable for each in condition.walk() if (variable := tree.variable(each))}
    assigned = (each for each in tree.all(ir.Assign) if tree.variable(each.target) in variables)
    return any(_LAST_ERROR.search(each.text) for each in (*variables, *assigned))
