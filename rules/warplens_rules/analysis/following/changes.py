"""Which variables and members a function may change, going by its text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.model import ir
from warplens_rules.model.program import Program
from warplens_rules.model.types import ArrayType, PointerType, StructType, Type, innermost
from warplens_rules.semantics.entities import Overloads
from warplens_rules.semantics.lookup import defined_outside, member

# Of the standard library's containers and smart pointers. What they hand out may change the elements only.
_KEEP_SIZE = re.compile(r"c?begin|c?end|data|size|length|empty|get|at|front|back|c_str|capacity")
_SET_ARGUMENTS = ("swap", "tie", "exchange", "move")
_WRITABLE_REFERENCE = re.compile(r"[(,](?![^(,]*\bconst\b[^*(,]*&)[^(,]*&")


class Change(NamedTuple):
    """`way` is `=`, `[]=` for an element, `=0`, `.method`, or `(function` for an argument."""

    name: str
    way: str


def changes_in(function: ir.Function) -> frozenset[Change]:
    return kept_on(function, "_changed_names", lambda: frozenset(_changes(function)))


def _changes(function: ir.Function) -> Iterator[Change]:
    nodes = function.walk()
    locals_ = {x.name for x in nodes if isinstance(x, ir.Variable) and "static" not in x.specifiers}
    for node in nodes:
        for target, way in _targets(node):
            while isinstance(target, (ir.Cast, ir.Index)):
                way = "[]=" if isinstance(target, ir.Index) else way
                target = target.base if isinstance(target, ir.Index) else target.operand
            if isinstance(target, ir.Member):
                yield Change(target.member.identifier, way)
            elif isinstance(target, ir.Name) and target.identifier not in locals_:
                yield Change(target.identifier, way)


def _targets(node: ir.Node) -> Iterator[tuple[ir.Node, str]]:
    match node:
        case ir.Assign(operator="", value=ir.Null() | ir.Number(value=0)):
            yield node.target, "=0"
        case ir.Assign() | ir.Step():
            yield node.target, "="
        case ir.Unary(operator="&"):
            yield node.operand, "="
        case ir.Binary(operator=">>"):
            yield node.right, "="
        case ir.Variable(type=ir.ReferenceTo(), initial=ir.Expr() as bound) if "const" not in node.type.text:
            yield bound, "="
        case ir.Call(callee=ir.Member() as callee):
            yield callee.base, f".{callee.member.identifier}"
            yield from ((each, f"({callee.member.identifier}") for each in node.arguments)
        case ir.Call(callee=ir.Name() as callee):
            sets = callee.identifier in _SET_ARGUMENTS
            yield from ((each, "=") for each in node.arguments[: "ToSymbol" in callee.identifier])
            yield from ((each, "=" if sets else f"({callee.identifier}") for each in node.arguments)


def may_change(function: ir.Function, program: Program, name: str, type_: Type, part: str | None) -> bool:
    """Whether it may change what is called `name`; of an object, the `part` of that name."""
    for way in (change.way for change in changes_in(function) if change.name == name):
        if way[0] == ".":
            changes = _method_changes(type_, way[1:], part, set())
        elif way[0] == "(":
            # A function in sight that takes an object is asked about its parts in its turn.
            changes = part is None and any(map(_WRITABLE_REFERENCE.search, program.heads(way[1:])))
        elif way == "[]=":
            changes = isinstance(type_, ArrayType)
        else:
            # A pointer that is set to null has been released.
            changes = way == "=" or not isinstance(innermost(type_), PointerType)
        if changes:
            return True
    return False


def _method_changes(type_: Type, method: str, part: str | None, seen: set[str]) -> bool:
    struct = type_.target if isinstance(type_, PointerType) else innermost(type_)
    if not isinstance(struct, StructType):
        return not isinstance(type_, PointerType) and not _KEEP_SIZE.fullmatch(method)
    found = member(struct, method)
    if part is None or method in seen or not isinstance(found, Overloads):
        return False
    seen.add(method)
    declared = [each for each in found.functions if "const" not in each.specifiers]
    outside = (each for each in defined_outside(found.owner, method) if isinstance(each, ir.Function))
    bodies = [each for each in (*found.functions, *outside) if each.lower_body]
    if len(bodies) < len(declared):
        return True
    program, inner = found.owner.world.program, struct.fields[part].type
    for body in bodies if declared else ():
        called = (x.callee for x in body.walk() if isinstance(x, ir.Call))
        names = (x.identifier if isinstance(x, ir.Name) else getattr(x, "member", ("",))[0] for x in called)
        if may_change(body, program, part, inner, None) or any(
            _method_changes(struct, name, part, seen) for name in names
        ):
            return True
    return False
