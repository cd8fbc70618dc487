"""Assertions, traps, `printf`, the clock, and the hints that change no result."""

from __future__ import annotations

from warplens_rules.library.table import DEVICE, Call, primitive
from warplens_rules.model.types import INT, LONG_LONG
from warplens_rules.values.taint import VARYING
from warplens_rules.values.value import NOTHING, Value, number


@primitive(
    """static_assert __builtin_unreachable __nanosleep __prof_trigger free
    cudaGridDependencySynchronize cudaTriggerProgrammaticLaunchCompletion cudaGraphSetConditional""",
    where=DEVICE,
)
def _no_effect(call: Call) -> Value:
    return NOTHING


@primitive("assert CUDA_KERNEL_ASSERT __builtin_assume __assume", where=DEVICE, takes=1)
def _assert(call: Call) -> Value:
    """An assertion on loaded data is taken to hold."""
    node = call.node
    holds = call.m.as_condition(call.value(0), node, call.f)
    call.m.fork(holds, node, None, lambda m, f: None if m.doubts else m.abort(node), call.f)
    return NOTHING


@primitive("__trap trap abort __brkpt", where=DEVICE)
def _trap(call: Call) -> Value:
    return call.m.abort(call.node)


@primitive("__warplens_expect_block", where=DEVICE, takes=3)
def _expect_block(call: Call) -> Value:
    """For the model headers."""
    x, y, z, *_ = map(number, call.values())
    if x and y and z:
        call.lanes.expect_block((x, y, z))
    return NOTHING


@primitive("printf", where=DEVICE, gives=INT)
def _print(call: Call) -> Value:
    call.lanes.print(call.values(), call.node)
    return NOTHING


@primitive("clock clock64", where=DEVICE, gives=LONG_LONG)
def _clock(call: Call) -> Value:
    return Value(LONG_LONG, None, VARYING)
