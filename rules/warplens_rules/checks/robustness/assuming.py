"""Writes an assumption down: as a comment on the kernel, or as an assertion before the launch."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from warplens_rules.analysis.witness.found import AS_IN_CODE, SHARED_BYTES, Need, Operand
from warplens_rules.checks.evidence import function_of
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import add_include, fixes, insert_before, source_text
from warplens_rules.checks.kernel_comments import comment_above
from warplens_rules.checks.tree import called_name, tree_of, typer_of
from warplens_rules.model import ir
from warplens_rules.model.types import DIM3, IntType
from warplens_rules.modes.launch import Launch

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_PYTORCH = re.compile(r"#\s*include\s*[<\"](?:torch|ATen|c10)/")


def as_comment(analysis: Analysis, launch: Launch, need: Need) -> tuple[Fix, ...]:
    """Not where a user or a tensor gives the values, as no comment holds those to anything."""
    names = [each.in_kernel for each in need.operands]
    is_given = any(each.input and each.input.source != "caller" for each in need.operands)
    if None in names or SHARED_BYTES in names or is_given:
        return ()
    condition = need.form.format(*names, wide="")
    edits = comment_above(analysis, launch.kernel, f"assume {condition}")
    return fixes(f"Assume `{condition}`", edits, safe=False)


def as_assertion(analysis: Analysis, launch: Launch, need: Need) -> tuple[Fix, ...]:
    node = launch.site and launch.site.node
    function = function_of(analysis, node) if node else None
    if node is None or function is None or need.form.startswith("distinct"):
        return ()
    texts = [_on_host(analysis, launch, function, each) for each in need.operands]
    statement = tree_of(function).enclosing(node, ir.Statement)
    if None in texts or statement is None:
        return ()
    condition = need.form.format(*texts, wide="(long long)")
    if any(_PYTORCH.search(analysis.text(path)) for path in analysis.program.files):
        words = f"{launch.kernel.name} needs {condition}".replace("\\", "\\\\").replace('"', '\\"')
        edits = insert_before(analysis, function, statement, f'TORCH_CHECK({condition}, "{words}");')
        return fixes(f"Check `{condition}`", edits, safe=False)
    # The commas of a template's arguments would part a macro's.
    whole = f"({condition})" if re.search(r"<.*,.*>", condition) else condition
    edits = insert_before(analysis, function, statement, f"assert({whole});")
    return fixes(f"Assert `{condition}`", edits, add_include(analysis, "cassert", "assert.h"), safe=False)


def _on_host(analysis: Analysis, launch: Launch, function: ir.Function, operand: Operand) -> str | None:
    """As the launch itself spells it, or else by its name in the function that was sampled."""
    assert launch.site is not None
    node, name = launch.site.node, operand.in_kernel
    if (
        name
        and isinstance(node, ir.KernelCall)
        and (text := _in_launch(analysis, launch, function, node, name))
    ):
        return text
    is_root = launch.site.calls[:1] == (function,)
    return (
        operand.input.name if operand.input and is_root and AS_IN_CODE.fullmatch(operand.input.name) else None
    )


def _in_launch(
    analysis: Analysis, launch: Launch, function: ir.Function, call: ir.KernelCall, name: str
) -> str | None:
    head, dot, rest = name.partition(".")
    if name == SHARED_BYTES:
        return _spelt(analysis, call.configuration[2])
    if head not in ("gridDim", "blockDim"):
        pairs = zip(launch.kernel.parameters, call.arguments, strict=False)
        text = next((_spelt(analysis, given) for each, given in pairs if each.name == head), None)
        return text and text + dot + rest
    shape, axis = call.configuration[head == "blockDim"], "xyz".index(rest)
    if isinstance(shape, ir.Call) and called_name(shape) == "dim3":
        return _spelt(analysis, shape.arguments[axis]) if axis < len(shape.arguments) else None
    type_, text = typer_of(analysis, function).of(shape), _spelt(analysis, shape)
    if type_ is DIM3:
        return text and f"{text}.{rest}"
    return text if axis == 0 and (isinstance(type_, IntType) or isinstance(shape, ir.Binary)) else None


def _spelt(analysis: Analysis, node: ir.Expr) -> str | None:
    text = source_text(analysis, node)
    if (
        text is None
        or "//" in text
        or any(isinstance(x, ir.Step | ir.Assign | ir.Braces) for x in node.walk())
    ):
        return None
    text = " ".join(text.split())
    return text if isinstance(node, ir.Name | ir.Member | ir.Call | ir.Index | ir.Number) else f"({text})"
