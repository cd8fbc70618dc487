"""Pairs and tuples of the standard library and of Thrust, on the host and on the device."""

from __future__ import annotations

from dataclasses import dataclass

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.library.table import Call, primitive
from warplens_rules.model import ir
from warplens_rules.model.types import UNKNOWN, StructType, decayed, is_size_type
from warplens_rules.semantics.entities import Qualified
from warplens_rules.semantics.layout import stored_type
from warplens_rules.semantics.runtime_structs import is_tuple, tuple_of
from warplens_rules.values.origins import Symbol
from warplens_rules.values.value import Ref, Value, number


@dataclass(frozen=True, eq=False)
class Tie:
    """What `std::tie` gives."""

    targets: list[Value]

    def assign(self, m: Interpreter, given: Value, node: ir.Node, f: Frame) -> None:
        items = [m.read(item, node) for item in _items(m, given, node) or ()]
        for index, target in enumerate(self.targets):
            if isinstance(target, Ref):
                item = items[index] if index < len(items) else Value(target.type, None, given.taint)
                if m.side == "host" and item.data is None and not item.origin and is_size_type(target.type):
                    item = Value(target.type, None)
                    symbol = Symbol(target.memory.name if target.memory else "an item", ordered=False)
                    item.origin = f.scope.cache.setdefault((Tie, symbol.name, f.function), symbol)
                m.initialise(target, item, node, f)


@primitive("tie")
def _tie(call: Call) -> Value:
    return Value(UNKNOWN, Tie(call.given))


@primitive("make_pair make_tuple")
def _make(call: Call) -> Value | None:
    types = tuple(decayed(item.type, item.cv) for item in call.given)
    struct = tuple_of(call.f.scope.world, call.name.identifier.removeprefix("make_"), types)
    return call.m.make(struct, call.given, call.node, call.f) if struct else None


@primitive("get", takes=1)
def _get(call: Call) -> Value | None:
    explicit = call.name.arguments
    index = number(explicit[0]) if explicit and isinstance(explicit[0], Value) else None
    items = _items(call.m, call.given[0], call.node)
    return items[index] if items and index is not None and index < len(items) else None


def assign(m: Interpreter, ref: Value, given: Value, node: ir.Node, f: Frame) -> bool:
    """False unless it holds references, which are assigned through."""
    fields = ref.type.own if isinstance(ref.type, StructType) else []
    tie = Tie([m.field_of(ref, x, node) for x in fields]) if any(x.reference for x in fields) else ref.data
    if isinstance(tie, Tie):
        tie.assign(m, given, node, f)
    return isinstance(tie, Tie)


def construct(m: Interpreter, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
    assert isinstance(ref.type, StructType)
    items = given
    if given and len(given) == 1 and (is_tuple(given[0].type) or given[0].type.size is None):
        items = _items(m, given[0], node)
    for index, field in enumerate(ref.type.own):
        part = m.part(ref, field.offset, stored_type(field))
        item = items[index] if items and index < len(items) else None
        if not given:
            m.construct(part, [], node, f)
        elif item is not None and field.reference:
            m.store(
                part, m.reference_to(item, Qualified(field.type, field.cv, "&&"), node, f).address(), node
            )
        else:
            m.initialise(part, item or Value(part.type, None, given[0].taint), node, f)


def _items(m: Interpreter, whole: Value, node: ir.Node) -> list[Value] | None:
    if not is_tuple(whole.type) or not isinstance(whole.type, StructType):
        return None
    ref = whole if isinstance(whole, Ref) else m.temporary(whole, node)
    return [m.field_of(ref, field, node) for field in whole.type.own]
