"""What the definitions of asynchronous and matrix instructions share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.library.instructions.table import Definition, Form, Op, Step, instruction
from warplens_rules.library.lanes import Lanes
from warplens_rules.model import ir
from warplens_rules.values.threads import ascending
from warplens_rules.values.transfers import Breach, Misuse
from warplens_rules.values.value import Array, Mask, Value, both

_MOST_STATEMENTS = 8


def _only_wraps(function: ir.Function) -> bool:
    """Whether it is short, and has no loop over elements or index of its own that could be at fault."""
    statements = [node for node in function.walk() if isinstance(node, ir.Statement)]
    counts = any(isinstance(node, ir.Loop) and node.step for node in statements)
    return len(statements) <= _MOST_STATEMENTS and not counts and "threadIdx" not in function.text


def placed_instruction(names: str) -> Callable[[Definition], Definition]:
    """As `instruction`. In a function that only wraps it, its events stand at the call of that function."""

    def enter(define: Definition) -> Definition:
        def placed(form: Form) -> Step | None:
            step = define(form)
            return step and (lambda op: _run_at_call(step, op))

        instruction(names)(placed)
        return define

    return enter


def _run_at_call(step: Step, op: Op) -> None:
    m, node, calls, function = op.m, op.node, op.m.calls, op.f.function
    if (
        calls
        and isinstance(node, ir.Asm)
        and function
        and kept_on(function, "_wraps", lambda: _only_wraps(function))
    ):
        op.node, m.calls = calls[-1], calls[:-1]
    try:
        step(op)
    finally:
        op.node, m.calls = node, calls


def misuse(lanes: Lanes, node: ir.Node, which: Any, taint: int, breach: Breach) -> bool:
    """Reports the running lanes among `which`, and says whether there are any."""
    bad = both(lanes.m.mask, which)
    if bad is not False:
        lanes.write(Misuse, node, bad, taint, breach)
    return bad is not False


def is_in(lanes: Lanes, node: ir.Node, address: Value, space: str, what: str) -> bool:
    """Whether an address may lie in `shared` or in `global` memory, as `what` needs it to."""
    memory = address.memory
    if memory is None or memory.space == "proxy":
        return True
    lies = memory.space if memory.space in ("shared", "local", "constant") else "global"
    if lies != space:
        name = f"`{memory.name}`" if memory.name else "a buffer"
        deed = (
            f"gives {what} an address in {name}, which is {lies} memory, where it needs one in {space} memory"
        )
        misuse(lanes, node, True, 0, Breach("space", deed))
    return lies == space


def by_number(mask: Mask, data: Any) -> Iterator[tuple[int, Mask]]:
    """Each number that the lanes hold, with those that hold it."""
    if data.__class__ is not Array:
        yield data, mask
        return
    for number in ascending(data if mask is True else data[mask]).tolist():
        yield number, both(mask, data == number)


def active(lanes: Lanes) -> Any:
    """The indices of the running lanes."""
    mask = lanes.m.mask
    return lanes.threads.lanes if mask is True else np.flatnonzero(lanes.threads.spread(mask))


def swizzled(addresses: Any, span: Any) -> Any:
    """Each piece of 16 bytes moves within `span` bytes, by the number of the 128 bytes that it lies in."""
    return addresses ^ addresses >> 3 & np.maximum(span - 16, 0)
