"""Compiles the expressions that have no operands: literals and names."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from warplens_rules.interpret.compile.code import (
    Code,
    Locals,
    compile_scope,
    kept_on,
    mentioned,
)
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BUILT_IN_TYPES,
    CHAR,
    CONST,
    INT,
    UNKNOWN,
    FloatType,
    array_of,
    pointer_to,
)
from warplens_rules.semantics.lookup import is_global
from warplens_rules.semantics.resolve import resolve_name
from warplens_rules.semantics.world import DIRECTIVES
from warplens_rules.values.conversions import from_bits, rounded
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import WRITTEN_ZERO, Value

BUILT_IN_INDICES = ("threadIdx", "blockIdx", "blockDim", "gridDim")


def constant(result: Value) -> Code:
    return lambda m, f: result


def number(node: ir.Number, names: Locals) -> Code:
    if node.value and node.text.startswith(("0x", "0X", "0b")):
        # It was written as a pattern of bits.
        return _literal(node.value, node.type, node)
    is_zero = node.type == "int" and not node.value
    return constant(WRITTEN_ZERO) if is_zero else _plain_literal(node.value, node.type)


def _literal(amount: float, type_name: str, origin: ir.Number | None = None) -> Code:
    type_ = BUILT_IN_TYPES.get(type_name, INT)
    literal = Value(type_, rounded(amount, type_) if isinstance(type_, FloatType) else int(amount))
    literal.origin = origin
    return constant(literal)


_plain_literal = lru_cache(maxsize=1024)(_literal)


def string_bytes(node: ir.String) -> bytes | None:
    """With the closing zero. None for a wide string, and where an escape can't be told from a letter."""
    written = node.text
    if not written.startswith(('"', "R", "u8")) or not written.endswith('"'):
        return None
    has_high_escape = "\\" in written and not node.value.isascii()
    if has_high_escape and (not written.isascii() or re.search(r"\\[uU]", written)):
        return None
    return node.value.encode("latin-1" if has_high_escape else "utf-8", "replace") + b"\0"


def string(node: ir.String, names: Locals) -> Code:
    """The host's strings are many and mostly printed, so it keeps only where they were written."""
    pointer = Value(pointer_to(CHAR, CONST), None)
    pointer.origin = node

    def in_memory() -> Value:
        if (text := string_bytes(node)) is None:
            return pointer
        memory = Memory(node.text[:40], "literal", len(text), array_of(CHAR, len(text)), node)
        memory.slots, memory.grain = {at: from_bits(byte, CHAR) for at, byte in enumerate(text)}, 1
        ref = memory.whole().seen_as(CONST)
        ref.origin = node
        return ref

    return lambda m, f: kept_on(node, "_memory", in_memory) if f.scope.world.device else pointer


def local_named(node: ir.Name | ir.NamedType, names: Locals) -> ir.Declaration | None:
    parts = node.parts
    found = names.get(parts[0][0]) if len(parts) == 1 and parts[0][1] is None else None
    return None if found and is_global(node) else found


def entity(node: ir.Name | ir.NamedType, names: Locals) -> Callable[[Interpreter, Frame], Any]:
    """Code for what a name stands for: a local's `Ref`, a type, a function and so on."""
    if local := local_named(node, names):
        return lambda m, f: f.locals.get(local) or UNKNOWN
    return _outer_entity(node, names)


def _outer_entity(node: ir.Name | ir.NamedType, names: Locals) -> Callable[[Interpreter, Frame], Any]:
    is_plain = len(node.parts) == 1 and node.parts[0].arguments is None and DIRECTIVES not in names
    needed = None if is_plain else mentioned([node], names)
    scope_of = compile_scope(needed) if needed else None
    # A type's own entry in the cache holds what it resolves to as a type.
    key = node if isinstance(node, ir.Name) else (node,)

    def outer(m: Interpreter, f: Frame) -> Any:
        scope = scope_of(m, f) if scope_of else f.scope
        found = scope.cache.get(key)
        if found is None:
            found = scope.cache[key] = resolve_name(node, scope)
        return found

    return outer


def named_value(node: ir.Name, names: Locals) -> Code:
    if node.parts[-1][0] == "this":
        return lambda m, f: f.this.address() if f.this else Value(UNKNOWN, None)
    if local := local_named(node, names):

        def run_local(m: Interpreter, f: Frame) -> Value:
            found = f.locals.get(local)
            return found if isinstance(found, Value) else m.named(found or UNKNOWN, node, f)

        return run_local
    find = _outer_entity(node, names)

    def run(m: Interpreter, f: Frame) -> Value:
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
