"""What the rules for PyTorch extensions ask of a file's host code."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence, Set
from typing import TYPE_CHECKING

from warplens_rules.checks.tree import Tree, called_name, naming, remembered, trees_in_file
from warplens_rules.model import ir

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_HEADERS = ("torch/", "ATen/", "c10/")
POINTERS = frozenset(("data_ptr", "const_data_ptr", "mutable_data_ptr", "data"))
ACCESSORS = frozenset(
    ("packed_accessor", "packed_accessor32", "packed_accessor64", "generic_packed_accessor")
)
_TENSOR = re.compile(r"(?:const\s+)?(?:\w*::)*Tensor\b\s*(?:const\b)?\s*&?")
_MOST_NAMED = 4


@remembered
def uses_torch(analysis: Analysis) -> bool:
    return any(each.name.startswith(_HEADERS) for each in analysis.program.includes)


def is_extension(analysis: Analysis) -> bool:
    """A program with a `main` of its own chooses its streams, devices and tensors itself."""
    return uses_torch(analysis) and not analysis.program.declarations("main")


def host_trees(analysis: Analysis, mentioning: Set[str]) -> Iterator[Tree]:
    wanted = naming(mentioning)
    if uses_torch(analysis):
        yield from trees_in_file(analysis, lambda each: not each.runs_on_device and wanted(each))


def receiver(node: ir.Node | None, methods: Set[str]) -> ir.Expr | None:
    """The `x` of `x.method(...)`."""
    if not isinstance(node, ir.Call) or not isinstance(node.callee, ir.Member):
        return None
    name, arguments = node.callee.member
    # Containers have a `data` too, but theirs is no template.
    return node.callee.base if name in methods and (name != "data" or arguments) else None


def method_on(tree: Tree, node: ir.Node) -> ir.Call | None:
    """The call of a method of `node`."""
    access = tree.parent.get(node)
    call = tree.parent.get(access) if isinstance(access, ir.Member) and access.base is node else None
    return call if isinstance(call, ir.Call) and call.callee is access else None


def methods_called(tree: Tree, variable: ir.Variable) -> set[str]:
    return {called_name(call) for use in tree.uses(variable) if (call := method_on(tree, use))}


def is_tensor(variable: ir.Variable) -> bool:
    return _TENSOR.fullmatch(variable.type.text) is not None or (
        isinstance(variable.type, ir.ReferenceTo) and _TENSOR.fullmatch(variable.type.target.text) is not None
    )


def listed(names: Sequence[str]) -> str:
    shown = [f"`{name}`" for name in names[:_MOST_NAMED]]
    shown += [f"{len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else []
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if shown[1:] else shown[0]
