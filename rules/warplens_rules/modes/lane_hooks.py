"""The hooks that all modes with `DeviceLanes` share. A mode assigns them in its class body."""

from __future__ import annotations

from warplens_rules.interpret.compile.leaves import BUILT_IN_INDICES
from warplens_rules.interpret.flow import Flow
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.machine import Machine
from warplens_rules.judge import facts
from warplens_rules.model import ir
from warplens_rules.model.types import DIM3, FloatType, IntType
from warplens_rules.modes.lanes import DeviceLanes
from warplens_rules.semantics.entities import Foreign, Instance, Static
from warplens_rules.semantics.resolve import resolve_type
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import SAMPLED
from warplens_rules.values.value import Array, Garbage, Mask, Ref, Value, unknown_from, without


def may_call(m: Machine, function: ir.Function) -> bool:
    return function.runs_on_device or "constexpr" in function.specifiers or not function.name.isidentifier()


def built_in(m: Machine, name: str, axis: int, node: ir.Node) -> Value:
    lanes: DeviceLanes = m.lanes
    return lanes.built_in(name, axis, node)


def foreign_value(m: Machine, name: Foreign, node: ir.Node) -> Value:
    if name.identifier in BUILT_IN_INDICES:
        return Value(DIM3, {4 * axis: m.built_in(name.identifier, axis, node) for axis in range(3)})
    return Machine.foreign_value(m, name, node)


def static(m: Machine, static: Static) -> Ref:
    variable, scope = static
    return m.static_local(variable, resolve_type(variable.type, scope), None, Frame(scope))


def load(m: Machine, ref: Ref, node: ir.Node) -> Value:
    memory = ref.memory
    lanes: DeviceLanes = m.lanes
    if memory is None or memory.space not in ("local", "literal", "proxy"):
        # A loop's limit is looked up quietly, and may be a constant that the host has set.
        is_limit = m.quiet and memory and memory.space == "constant" and ref.data.__class__ is int
        return (is_limit and memory and memory.get(ref.data, ref.type)) or lanes.load(ref, node)
    if memory.space != "proxy":
        if ref.slots is None and not m.quiet and not lanes.judge.bounds.check(ref, node, False):
            return unknown_from(ref.type, ref)
        if ref.data.__class__ is Array and ref.type.__class__ is not IntType and m.guesses:
            return unknown_from(ref.type, ref, *list(memory.slots.values())[:1])
    return Flow.load(m, ref, node)


def store(m: Machine, ref: Ref, value: Value, node: ir.Node) -> None:
    memory = ref.memory
    lanes: DeviceLanes = m.lanes
    if memory is None or memory.space not in ("local", "literal", "proxy"):
        lanes.store(ref, value, node)
        return
    if ref.slots is None and memory.space != "proxy":
        if not m.quiet and not lanes.judge.bounds.check(ref, node, True):
            if ref.taint & SAMPLED and memory.space == "local":
                # With the real inputs it may set any element.
                m.forget(memory, 0)
            return
        lanes.table_entries += value.data is not None and value.type.__class__ is not FloatType
    if memory.space == "proxy" or (memory.space == "local" and not m.overwrites(ref, value)):
        Flow.store(m, ref, value, node)


def update(m: Machine, ref: Value, symbol: str, given: Value, node: ir.Node, f: Frame) -> tuple[Value, Value]:
    m.lanes.updating = True
    try:
        return Machine.update(m, ref, symbol, given, node, f)
    finally:
        m.lanes.updating = False


def uninitialised(m: Machine, ref: Ref, node: ir.Node) -> Value:
    value = Value(ref.type, None)
    if m.quiet or ref.type.size is None:
        return value
    if m.doubts:
        m.lanes.gap(node, f"a variable may be read before it is set, {facts.UNDECIDED}")
    else:
        value.garbage = Garbage(m.mask, m.lanes.unset(ref, node, m.mask))
    return value


def set_in_part(m: Machine, memory: Memory, offset: int, value: Value, lanes: Mask) -> Value:
    if memory.node is None or m.quiet or m.doubts or value.garbage or value.type.is_aggregate:
        return value
    unset, ref = without(memory.mask, lanes), memory.whole()
    if unset is False:
        return value
    ref.type, ref.data, ref.taint = value.type, offset, m.path
    marked, fact = value.retyped(value.type), m.lanes.unset(ref, memory.node, unset)
    fact.accumulates = fact.untouched = False
    marked.garbage = Garbage(unset, fact)
    return marked


def opaque_call(
    m: Machine, what: str, given: list[Value], node: ir.Node, callee: Instance | None = None
) -> Value:
    m.lanes.unknown_order(node, f"{what} can't be followed")
    return Machine.opaque_call(m, what, given, node, callee)


def abort(m: Machine, node: ir.Node) -> Value:
    # An assertion on loaded data is taken to hold.
    if not m.doubts:
        m.lanes.fault_here(facts.FailedAssertion, node, True, m.path | m.lanes.run.path)
    m.lanes.end_threads()
    return Machine.abort(m, node)
