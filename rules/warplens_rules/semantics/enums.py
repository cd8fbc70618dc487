"""An enum's type and the values of its enumerators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warplens_rules.model import ir, types
from warplens_rules.model.types import INT, Enumeration, IntType, Type
from warplens_rules.semantics.world import Scope
from warplens_rules.values.value import Value, number

_WIDE = (types.INT, types.UNSIGNED, types.LONG, types.UNSIGNED_LONG)
_STORED = (types.UNSIGNED, types.INT, types.UNSIGNED_LONG, types.LONG)
_NARROW = (types.UNSIGNED_CHAR, types.SIGNED_CHAR, types.UNSIGNED_SHORT, types.SHORT)


def _holding(values: list[int], candidates: tuple[IntType, ...]) -> IntType:
    low, high = min(values, default=0), max(values, default=0)
    return next((x for x in candidates if x.lowest <= low and high <= x.highest), candidates[-1])


def define_enum(
    declaration: ir.Enum, scope: Scope, fixed: Type | None, constant: Callable[[ir.Expr, Scope], Value]
) -> IntType:
    """Leaves each enumerator's value in the scope's cache. `fixed` is a written underlying type."""
    inside, values = scope.child({}), dict[ir.Enumerator, Any]()
    start = Value(INT, 0)
    for enumerator in declaration.enumerators:
        if enumerator.base is not None and not enumerator.offset:
            start = constant(enumerator.base, inside)
        known = number(start)
        values[enumerator] = known = None if known is None else int(known) + enumerator.offset
        # Until the closing brace an enumerator is a plain number.
        plain = Value(_holding([known or 0], _WIDE) if fixed is None else fixed, known, start.taint)
        inside.bindings[enumerator.name] = scope.cache[enumerator] = plain
    numbers = [value for value in values.values() if value is not None]
    if isinstance(fixed, IntType) or declaration.scoped:
        underlying = fixed if isinstance(fixed, IntType) else INT
        promoted = underlying if underlying.size >= INT.size else INT
    else:
        promoted = _holding(numbers, _WIDE)
        underlying = _holding(numbers, (*(_NARROW if "packed" in declaration.specifiers else ()), *_STORED))
    enum = IntType(declaration.qualified_name, underlying.size, underlying.signed)
    enum.enum, enum.takes_operators = Enumeration(declaration, scope, underlying, promoted), True
    for enumerator, known in values.items():
        value = scope.cache[enumerator] = Value(enum, known, scope.cache[enumerator].taint)
        value.origin = enumerator.qualified_name
    return enum
