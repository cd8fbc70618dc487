"""The parts of a status check that needs no helper of the project."""

from __future__ import annotations

import re
from collections.abc import Container
from itertools import chain, count
from typing import TYPE_CHECKING

from warplens_rules.checks.fixing.edits import Edits, add_include
from warplens_rules.checks.tree import Tree, remembered
from warplens_rules.model import ir

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_STDIO = ("cstdio", "stdio.h")


def may_be_c(analysis: Analysis) -> bool:
    return analysis.path.endswith((".c", ".h")) or analysis.program.root.endswith(".c")


def free_name(analysis: Analysis, taken: Container[str]) -> str:
    names = chain(("error", "status", "cuda_error"), (f"cuda_error{number}" for number in count(2)))
    return next(name for name in names if name not in taken and name not in analysis.program.macros)


def returns_status(function: ir.Function, status_type: str = "cudaError_t") -> bool:
    return function.result is not None and function.result.text in (
        status_type,
        status_type.removesuffix("_t"),
    )


def printing(analysis: Analysis, tree: Tree, node: ir.Node, what: str, name: str, status_type: str) -> str:
    """A statement for the place of `node`."""
    function, first = ("printf", "") if tree.on_device(node) else ("fprintf", "stderr, ")
    owners = (each for scope in tree.function.scope for each in analysis.program.declarations(scope))
    members = (member for owner in owners for member in getattr(owner, "members", ()))
    hidden = any(x.name == function and x.scope for x in (*members, *analysis.program.declarations(function)))
    printer = f"{'::' if hidden else ''}{function}({first}"
    if status_type == "CUresult":
        return f'{printer}"{what}: error %d\\n", (int){name});'
    return f'{printer}"{what}: %s\\n", cudaGetErrorString({name}));'


def stdio_include(analysis: Analysis, user: ir.Function) -> Edits:
    """None where the header is needed, but the file is itself included inside a namespace."""
    text, program = analysis.text(analysis.path), analysis.program
    if user.at.chunk.path == analysis.path != program.root and not all(name in text for name in user.scope):
        return () if any(each.name in _STDIO for each in program.includes) else None
    return _stdio_include(analysis)


@remembered
def _stdio_include(analysis: Analysis) -> Edits:
    return add_include(analysis, *(reversed(_STDIO) if may_be_c(analysis) else _STDIO))


@remembered
def is_in_every_build(analysis: Analysis) -> bool:
    """A project that also builds for HIP may map CUDA's names itself, and then only those that it uses."""
    workspace = analysis.workspace
    texts = [workspace.reader.read(path) or "" for path in workspace.mentioning("hipError_t")]
    mapped = {name for text in texts for name in re.findall(r"define\s+(cuda\w+)", text)}
    return "cudaError_t" not in mapped or {"cudaPeekAtLastError", "cudaGetErrorString"} <= mapped
