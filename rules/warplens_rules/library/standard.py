"""The built-ins that need no mode, so that constant expressions can use them too."""

from __future__ import annotations

from typing import Any

from warplens_rules.interpret import construction
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.library import tuples
from warplens_rules.library.accessors import accessor_method
from warplens_rules.library.math import call_math, is_math
from warplens_rules.library.tuples import Tie
from warplens_rules.model import ir
from warplens_rules.model.types import (
    CONST,
    CV,
    PACKED,
    ArrayType,
    OpaqueType,
    StructType,
    Type,
)
from warplens_rules.semantics.class_traits import (
    has_identity,
)
from warplens_rules.semantics.entities import (
    Foreign,
    Frame,
    qualified,
)
from warplens_rules.semantics.resolve import as_type
from warplens_rules.semantics.runtime_structs import ACCESSOR
from warplens_rules.semantics.traits import (
    EMPTY_TEMPLATES,
    numeric_limit,
)
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.value import (
    NOTHING,
    RVALUE,
    Ref,
    Value,
)

_PASS_THROUGH = frozenset({"move", "forward", "as_const", "__builtin_assume_aligned", "__builtin_expect"})


def _passed_on(function: Foreign, given: Value) -> Value:
    if not isinstance(given, Ref) or function.identifier.startswith("__"):
        return given
    as_lvalue = (
        function.identifier == "forward"
        and function.arguments
        and qualified(function.arguments[0]).reference == "&"
    )
    added = CONST if function.identifier == "as_const" else 0 if as_lvalue else RVALUE
    return given.seen_as(given.cv & (CV | PACKED) | added)


def foreign_call(m: Interpreter, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
    identifier = name.identifier
    if identifier in _PASS_THROUGH and given:
        return _passed_on(name, given[0])
    if identifier == "declval" and name.arguments:
        type_, cv, reference, *_ = qualified(name.arguments[0])
        return Ref(type_, None).seen_as(cv | RVALUE * (reference != "&"))
    if isinstance(name.owner, Foreign) and name.owner.identifier == "numeric_limits" and name.owner.arguments:
        return numeric_limit(name.owner.arguments[0], identifier)
    if identifier == "swap" and len(given) == 2 and isinstance(given[0], Ref) and isinstance(given[1], Ref):
        _swap(m, given[0], given[1], node, f)
        return NOTHING
    if is_math(identifier):
        values = [m.known(m.read(item, node)) for item in given]
        if name.arguments and isinstance(name.arguments[0], Type):
            values = [convert(item, name.arguments[0], node) for item in values]
        result = call_math(m, identifier, values, node)
        if result is not None:
            return result
    type_ = as_type(name, f.scope)
    if not isinstance(type_, OpaqueType):
        return m.make(type_, given, node, f)
    if type_.identifier in EMPTY_TEMPLATES:
        return Value(type_, None)
    return m.unknown_function(name, type_, given, node, f)


def _swap(m: Interpreter, one: Ref, other: Ref, node: ir.Node, f: Frame) -> None:
    if not isinstance(one.type, StructType) or one.type.size is None or not has_identity(one.type):
        first, second = m.load(one, node), m.load(other, node)
        m.store(one, second, node)
        m.store(other, first, node)
        return
    kept = m.coerce(one.seen_as(RVALUE), one.type, node, f)
    construction.assign(m, one, other.seen_as(RVALUE), node, f)
    construction.assign(m, other, kept, node, f)


def foreign_method(
    m: Interpreter,
    base: Value,
    name: str,
    explicit: tuple[Any, ...],
    given: list[Value],
    node: ir.Node,
    f: Frame,
) -> Value:
    if isinstance(base.type, ArrayType):
        first, count = m.elements(base, node)
        known = {"size": count, "data": first, "begin": first, "end": binary("+", first, count)}
        if name in known:
            return known[name]
    if base.type.name.startswith(ACCESSOR) and isinstance(base.type, StructType):
        found = accessor_method(m, base, name, given, node)
        if found is not None:
            return found
    return m.opaque_call(f"`{name}`", [*given, base], node)


def knows(name: str) -> bool:
    return is_math(name)


def operator(m: Interpreter, symbol: str, given: list[Value], node: ir.Node) -> Value | None:
    """Of a vector type such as `half2`."""
    return call_math(m, f"operator{symbol}", given, node) if len(given) == 2 else None


def assign_tuple(m: Interpreter, ref: Value, given: Value, node: ir.Node, f: Frame) -> bool:
    """False unless it holds references, which are assigned through."""
    fields = ref.type.own if isinstance(ref.type, StructType) else []
    tie = Tie([m.field_of(ref, x, node) for x in fields]) if any(x.reference for x in fields) else ref.data
    if isinstance(tie, Tie):
        tie.assign(m, given, node, f)
    return isinstance(tie, Tie)


construct_tuple = tuples.construct_tuple
