"""Whether the launches in sight are all that a kernel has, each with a block that no caller can change."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from warplens_rules.analysis.launch_view import LaunchView
from warplens_rules.checks.changes import changes_of
from warplens_rules.checks.fixing.other_branches import may_differ, mentions, sources_of
from warplens_rules.checks.tree import Tree, called_name, contains, tree_of, typer_of
from warplens_rules.model import ir
from warplens_rules.semantics.typer import Typer

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

# These take a kernel without launching it.
_QUERIES = ("cudaFunc", "cudaOccupancy")


def _uses(analysis: Analysis, kernel: ir.Function) -> Iterator[tuple[Tree, ir.Name]]:
    """Names in the unit's functions that are spelled as the kernel's, those of locals too."""
    for function in analysis.program.functions(mentioning=kernel.name):
        tree = tree_of(function)
        yield from ((tree, each) for each in tree.all(ir.Name) if each.identifier == kernel.name)


def _is_query(tree: Tree, use: ir.Name) -> bool:
    call = tree.enclosing(use, ir.Call)
    return call is not None and called_name(call).startswith(_QUERIES)


def _launch_of(use: ir.Name, launches: Sequence[LaunchView]) -> ir.Node | None:
    nodes = (each.node for each in launches if each.node and each.node.at.chunk is use.at.chunk)
    return next((node for node in nodes if contains(node, use)), None)


def escapes(analysis: Analysis, kernel: ir.Function, launches: Sequence[LaunchView]) -> bool:
    """Whether its address is taken, as for a graph's node, so that it may run with any block."""
    return not all(
        tree.variable(use)
        or getattr(tree.parent[use], "callee", None) is use
        or _is_query(tree, use)
        or _launch_of(use, launches)
        for tree, use in _uses(analysis, kernel)
    )


def are_all_constant(analysis: Analysis, kernel: ir.Function, launches: Sequence[LaunchView]) -> bool:
    """Every mention of the kernel, in any branch of any file, has to be accounted for."""
    program, name = analysis.program, kernel.name
    if (
        analysis.path != program.root
        or 'extern "C"' in kernel.specifiers
        or _is_named_elsewhere(analysis, name)
    ):
        return False
    places: list[ir.Node | ir.Place] = [each.name_at for each in program.declarations(name)]
    is_launched = False
    for tree, use in _uses(analysis, kernel):
        variable = tree.variable(use)
        places += [use, variable.name_at] if variable else [use]
        if not (variable or _is_query(tree, use)):
            launch = _launch_of(use, launches)
            if not isinstance(launch, ir.KernelCall) or not _is_constant(
                analysis, tree, launch.configuration[1]
            ):
                return False
            is_launched = True
    known = {(span.path, span.start) for span in map(analysis.span, places)}
    sources = sources_of(analysis).items()
    return is_launched and all(
        (path, at) in known for path, each in sources for at in mentions(each.code, name)
    )


def _is_named_elsewhere(analysis: Analysis, name: str) -> bool:
    """A file that defines a kernel of this name means its own."""
    defines = re.compile(rf"__global__[^;{{}}]*\b{re.escape(name)}\s*\([^;{{}}]*\{{")
    workspace = analysis.workspace
    others = (path for path in workspace.mentioning(name) if path not in analysis.program.files)
    return not all(defines.search(workspace.reader.read(path) or "") for path in others)


def _is_constant(analysis: Analysis, tree: Tree, block: ir.Expr) -> bool:
    typer, changes = typer_of(analysis, tree.function), changes_of(tree)
    pending: list[ir.Node] = block.walk()
    seen: set[ir.Node] = set()
    while pending:
        node = pending.pop()
        if isinstance(node, ir.Name) and node.identifier != "dim3":
            meanings = typer.meanings(node)
            if len(meanings) != 1:
                return False
            (meaning,) = meanings
            if isinstance(meaning, ir.Variable) and isinstance(tree.parent.get(meaning), ir.Declare):
                is_passed = any(_may_write(typer, *each) for each in changes.calls[meaning])
                if changes.writes[meaning] or meaning in changes.aliased or is_passed:
                    return False
                pending += () if meaning in seen else meaning.walk()
                seen.add(meaning)
            elif not _is_global_constant(tree, meaning):
                return False
    return not may_differ(analysis, tree, [block])


def _may_write(typer: Typer, call: ir.Call, position: int) -> bool:
    parameters = (each.parameters[position : position + 1] for each in typer.functions(call.callee))
    return any(isinstance(each.type, ir.ReferenceTo) for some in parameters for each in some)


def _is_global_constant(tree: Tree, declaration: ir.Declaration) -> bool:
    if not isinstance(declaration, ir.Variable):
        return isinstance(declaration, ir.Enumerator)
    calls = any(isinstance(each, ir.Call) for each in declaration.walk())
    is_const = getattr(declaration.type, "const", False) and declaration.initial is not None and not calls
    return declaration not in tree.parent and ("constexpr" in declaration.specifiers or is_const)
