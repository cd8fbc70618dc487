"""Operators whose operands may be objects or enums."""

from __future__ import annotations

from warplens_rules.interpret import construction
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BFLOAT162,
    BOOL,
    HALF2,
    UNKNOWN,
    VOID,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    derives,
)
from warplens_rules.semantics.entities import Overloads
from warplens_rules.semantics.lookup import lookup, member, with_associated
from warplens_rules.semantics.overloads import Choice, choose_operator
from warplens_rules.semantics.ranking import argument_of
from warplens_rules.semantics.runtime_structs import ACCESSOR, is_tuple
from warplens_rules.semantics.signatures import is_method
from warplens_rules.values.arithmetic import COMPARISONS
from warplens_rules.values.conversions import convert
from warplens_rules.values.value import (
    Ref,
    Value,
    unknown_from,
)

_MEMBERS_ONLY = ("=", "[]", "->", "()")


def _constant_of(type_: Type) -> Value | None:
    """The value of a `std::integral_constant`, which lies in its type."""
    found = (
        type_.arguments[-1]
        if isinstance(type_, OpaqueType) and type_.identifier == "integral_constant" and type_.arguments
        else None
    )
    return found if isinstance(found, Value) else None


def operators(
    m: Interpreter, symbol: str, given: list[Value], node: ir.Node, f: Frame
) -> tuple[Overloads | None, Overloads | None]:
    """The first operand's own overloads of an operator, and the free ones."""
    name, types = f"operator{symbol}", [item.type for item in given]
    key = (name, node.at.chunk, *types)
    found: tuple[Overloads | None, Overloads | None] | None = f.scope.cache.get(key)
    if found is None:
        own = member(types[0], name) if isinstance(types[0], StructType) else None
        free = None
        if symbol not in _MEMBERS_ONLY:
            free = lookup(f.scope.outside_classes(), name, node.at.chunk)
            free = with_associated(
                free if isinstance(free, Overloads) else None, name, types, f.scope, node.at.chunk
            )
        found = f.scope.cache[key] = (own if isinstance(own, Overloads) else None, free)
    return found


def call_operator(m: Interpreter, symbol: str, given: list[Value], node: ir.Node, f: Frame) -> Value | None:
    """A user's overloaded operator; None if there is none."""
    own, free = m.operators(symbol, given, node, f)
    if own is None and free is None:
        return None
    key = (own, free, *map(argument_of, given))
    if (choice := f.scope.cache.get(key)) is None:
        choice = f.scope.cache[key] = choose_operator(own, free, key[2:])  # type: ignore[arg-type]
    if not isinstance(choice, Choice):
        return m.opaque_call(f"`operator{symbol}`", given, node) if choice else None
    if not is_method(choice.declared):
        return m.call_chosen(choice, given, node, f, None)
    this = given[0] if isinstance(given[0], Ref) else m.temporary(given[0], node)
    return m.call_chosen(choice, given[1:], node, f, this)


def operate(m: Interpreter, symbol: str, left: Value, right: Value, node: ir.Node, f: Frame) -> Value:
    """A binary operator that may be overloaded."""
    if left.type.takes_operators or right.type.takes_operators:
        result = m.call_operator(symbol, [left, right], node, f)
        if result is not None:
            return result
        if left.type is right.type and left.type in (HALF2, BFLOAT162):
            left, right = m.read(left, node), m.read(right, node)
            return f.scope.world.library.operator(m, symbol, [left, right], node, f) or unknown_from(
                left.type, left, right
            )
        left, right = (m.as_number(side, node, f) for side in (left, right))
        if left.wrap is not None or right.wrap is not None:
            m.wrapped_operand(symbol, left, right, node)
    return (
        m.compare(symbol, left, right, node)
        if symbol in COMPARISONS
        else m.arithmetic(symbol, left, right, node)
    )


def as_number(m: Interpreter, value: Value, node: ir.Node, f: Frame) -> Value:
    """An operand as a built-in operator takes it."""
    if not value.type.takes_operators:
        return m.read(value, node)
    if isinstance(value.type, StructType):
        value = m.converted(value, None, node, f) or unknown_from(UNKNOWN, m.read(value, node))
    enum = getattr(value.type, "enum", None)
    return convert(m.read(value, node), enum.promoted) if enum else value


def as_condition(m: Interpreter, value: Value, node: ir.Node, f: Frame) -> Value:
    if not isinstance(value.type, StructType):
        return _constant_of(value.type) or value
    return m.converted(value, BOOL, node, f, explicit=True) or unknown_from(BOOL, m.read(value, node))


def comparable(m: Interpreter, left: Value, right: Value, node: ir.Node, f: Frame) -> tuple[Value, Value]:
    """A pointer to an heir is compared as one to its base."""
    one, other = (getattr(side.type, "target", VOID) for side in (left, right))
    if one is not other and derives(other, one):
        return left, m.coerce(right, left.type, node, f)
    return (m.coerce(left, right.type, node, f) if one is not other and derives(one, other) else left), right


def update(
    m: Interpreter, ref: Value, symbol: str, given: Value, node: ir.Node, f: Frame
) -> tuple[Value, Value]:
    """`ref += given` and its kin: the old value and the new."""
    old = m.read(ref, node)
    if old.type.takes_operators or given.type.takes_operators:
        is_vector = old.type is given.type and old.type in (HALF2, BFLOAT162)
        pair = (old, given) if is_vector else (m.as_number(old, node, f), m.as_number(given, node, f))
        new = m.operate(symbol, *pair, node, f)
    else:
        new = m.arithmetic(symbol, old, given, node)
    if new.type is not ref.type:
        new = m.coerce(new, ref.type, node, f)
    if isinstance(ref, Ref):
        m.store(ref, new, node)
    return old, new


def assign_object(
    m: Interpreter, symbol: str, ref: Value, given: Value, node: ir.Node, f: Frame
) -> Value | None:
    """An assignment to or from what is no plain number; None where the built-in one applies."""
    if (ref.type is UNKNOWN or is_tuple(ref.type)) and f.scope.world.library.assign_tuple(
        m, ref, given, node, f
    ):
        return ref
    if symbol:
        overloadable = ref.type.takes_operators or given.type.takes_operators
        return m.call_operator(f"{symbol}=", [ref, given], node, f) if overloadable else None
    if not ref.type.is_aggregate:
        return None
    ref = ref if isinstance(ref, Ref) else m.temporary(ref, node)
    construction.assign(m, ref, given, node, f)
    return ref


def index_object(m: Interpreter, base: Value, index: Value, node: ir.Node, f: Frame) -> Value:
    if isinstance(base.type, StructType) and not base.type.name.startswith(ACCESSOR):
        found = m.call_operator("[]", [base, index], node, f)
        if found is not None:
            return found
        base = m.as_number(base, node, f)
    index = m.as_number(index, node, f)
    if isinstance(base.type, IntType) and isinstance(index.type, PointerType):
        base, index = index, m.read(base, node)
    if isinstance(base.type, PointerType):
        return m.element(base, index, node, f)
    return m.foreign_method(base, "operator[]", (), [index], node, f)
