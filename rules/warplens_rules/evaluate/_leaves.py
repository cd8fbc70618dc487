"""Compiles the expressions that have no operands: literals and names."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from warplens_rules.evaluate._code import (
    Code,
    Locals,
    compile_scope,
    mentioned,
)
from warplens_rules.evaluate._conversions import rounded
from warplens_rules.evaluate._entities import Frame, Scope
from warplens_rules.evaluate._resolve import resolve_name
from warplens_rules.evaluate._values import Value
from warplens_rules.model import _ir as ir
from warplens_rules.model._types import (
    BUILT_IN_TYPES,
    CHAR,
    INT,
    UNKNOWN,
    FloatType,
    pointer_to,
)

if TYPE_CHECKING:
    from warplens_rules.evaluate._machine import Machine

BUILT_IN_INDICES = ("threadIdx", "blockIdx", "blockDim", "gridDim")


def constant(result: Value) -> Code:
    return lambda m, f: result


def number(node: ir.Number, names: Locals) -> Code:
    if node.value and node.text.startswith(("0x", "0X", "0b")):
        # It was written as a pattern of bits.
        return _literal(node.value, node.type, node)
    return _plain_literal(node.value, node.type)


def _literal(amount: float, type_name: str, origin: ir.Number | None = None) -> Code:
    type_ = BUILT_IN_TYPES.get(type_name, INT)
    literal = Value(type_, rounded(amount, type_) if isinstance(type_, FloatType) else int(amount))
    literal.origin = origin
    return constant(literal)


_plain_literal = lru_cache(maxsize=1024)(_literal)


def string(node: ir.String, names: Locals) -> Code:
    text = Value(pointer_to(CHAR), None)
    text.origin = node
    return constant(text)


def local_named(node: ir.Name | ir.NamedType, names: Locals) -> ir.Declaration | None:
    parts = node.parts
    found = names.get(parts[0][0]) if len(parts) == 1 else None
    return None if found and isinstance(node, ir.Name) and node.is_global else found


def entity(node: ir.Name | ir.NamedType, names: Locals) -> Callable[[Machine, Frame], Any]:
    """Code for what a name stands for: a local's `Ref`, a type, a function and so on."""
    if local := local_named(node, names):
        return lambda m, f: f.locals.get(local) or UNKNOWN
    return _outer_entity(node, names)


def _outer_entity(node: ir.Name | ir.NamedType, names: Locals) -> Callable[[Machine, Frame], Any]:
    parts = node.parts
    if len(parts) > 1 or parts[0].arguments is not None:
        needed = mentioned([node], names)
        return _lookup(parts, compile_scope(needed) if needed else None)
    if isinstance(node, ir.Name) and node.is_global:
        return lambda m, f: resolve_name(parts, f.scope.world.scope())
    return _plain_lookup(parts)


def _lookup(
    parts: tuple[ir.NamePart, ...], scope_of: Callable[[Machine, Frame], Scope] | None = None
) -> Callable[[Machine, Frame], Any]:
    def outer(m: Machine, f: Frame) -> Any:
        scope = scope_of(m, f) if scope_of else f.scope
        found = scope.cache.get(parts)
        if found is None:
            found = scope.cache[parts] = resolve_name(parts, scope)
        return found

    return outer


# A few names, such as `printf`, make up most uses.
_plain_lookup = lru_cache(maxsize=1024)(_lookup)


def named_value(node: ir.Name, names: Locals) -> Code:
    if node.parts[-1][0] == "this":
        return lambda m, f: f.this.address() if f.this else Value(UNKNOWN, None)
    if local := local_named(node, names):

        def run_local(m: Machine, f: Frame) -> Value:
            found = f.locals.get(local)
            return found if isinstance(found, Value) else m.named(found or UNKNOWN, node, f)

        return run_local
    find = _outer_entity(node, names)

    def run(m: Machine, f: Frame) -> Value:
        found = find(m, f)
        return found if isinstance(found, Value) else m.named(found, node, f)

    return run


def built_in_index(node: ir.Expr, names: Locals) -> tuple[str, int] | None:
    """The variable and axis of `threadIdx.x` and its kin."""
    if isinstance(node, ir.Member) and isinstance(node.base, ir.Name):
        index, axis = node.base.identifier, node.member.identifier
        if index in BUILT_IN_INDICES and index not in names and axis in ("x", "y", "z"):
            return index, "xyz".index(axis)
    return None
