"""CUDA's atomic functions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from warplens_rules.library.device.barriers import scope_of
from warplens_rules.library.table import DEVICE, Call, Run, define
from warplens_rules.values.value import Value

# The new value, from the old one and the operands.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
    "Min": min,
    "Max": max,
    "Exch": lambda old, new: new,
    "CAS": lambda old, expected, new: new if old == expected else old,
    "Inc": lambda old, most: 0 if old >= most else old + 1,
    "Dec": lambda old, most: most if old == 0 or old > most else old - 1,
}


def _atomic(operation: str) -> Run:
    def run(call: Call) -> Value | None:
        if len(call.given) != (3 if operation == "CAS" else 2):
            return None
        ref = call.target(0)
        operands = [call.value(index) for index in range(1, len(call.given))]
        operands = [call.m.coerce(item, ref.type, call.node, call.f) for item in operands]
        return call.lanes.atomic(operation, ref, operands, call.node, scope_of(call))

    return run


define(
    {f"atomic{name}{scope}": _atomic(name) for name in OPERATIONS for scope in ("", "_block", "_system")},
    where=DEVICE,
    takes=2,
    gives=Call.target_type,
    overloads=True,
)
