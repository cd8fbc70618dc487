"""How a model header leaves out values, while it keeps a library's accesses."""

from __future__ import annotations

from warplens_rules.library.table import DEVICE, Call, primitive
from warplens_rules.model.types import BOOL, UNKNOWN, Type
from warplens_rules.semantics.world import World
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import LOADED, VARYING
from warplens_rules.values.value import NOTHING, Value, unknown_from


def uncomputed(call: Call, type_: Type, *operands: Value) -> Value:
    """It is no gap for the checks, and the CPU run refuses it by the name that the user has called."""
    if call.m.side == "device":
        called = getattr(call.node, "callee", call.node).text
        call.lanes.approximate(call.node, f"`{' '.join(called.split())[-60:]}`", only_computes=True)
    return unknown_from(type_, *operands)


def is_of_model(memory: Memory | None, world: World) -> bool:
    """Whether it is a model's own variable, which stays unset where the library defines no result."""
    node = memory.node if memory and memory.space == "local" else None
    return node is not None and node.at.chunk in world.modelled


@primitive("__warplens_unknown __warplens_varying")
def _unknown(call: Call) -> Value:
    """`__warplens_unknown<T>(operands...)`. The other differs between threads whatever its operands are."""
    result = uncomputed(call, call.explicit_type() or UNKNOWN, *call.values())
    result.taint |= VARYING * call.name.identifier.endswith("varying")
    return result


@primitive("__warplens_has_data")
def _has_data(call: Call) -> Value:
    """Whether this is the CPU run, for which alone long arithmetic is worth its time."""
    return Value(BOOL, int(call.m.side == "device" and not (call.m.guesses or call.lanes.is_alone)))


@primitive("__warplens_draw", takes=1)
def _draw(call: Call) -> Value:
    """Moves a generator's state on, and gives a random number of the explicit type."""
    m, state, type_ = call.m, call.target(0), call.explicit_type() or UNKNOWN
    if state.type.size is None:
        # Such as a Mersenne Twister, whose state a block shares.
        if m.side == "device":
            call.lanes.approximate(call.node, "a generator of that kind")
        return Value(type_, None, LOADED | VARYING)
    result = uncomputed(call, type_, m.load(state, call.node)).retyped(type_, LOADED | VARYING)
    m.store(state, result.retyped(state.type), call.node)
    return result


@primitive("curand_init", where=DEVICE, takes=3)
def _seed(call: Call) -> Value:
    """It is no function of `curand.h`, so that a summary has its arguments at the user's call."""
    state = call.target(len(call.given) - 1)
    call.m.store(state, uncomputed(call, state.type).retyped(state.type, LOADED | VARYING), call.node)
    return NOTHING
