"""Barriers, the instructions among a warp's lanes, and the special registers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from warplens_rules.library.instructions.clusters import cluster_register
from warplens_rules.library.instructions.formats import of_integers
from warplens_rules.library.instructions.table import Form, Op, Refused, Step, instruction
from warplens_rules.model.types import BOOL, INT, UNSIGNED
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.taint import THREAD
from warplens_rules.values.threads import WARP
from warplens_rules.values.value import Value, lanes_value

_INDICES = {"%tid": "threadIdx", "%ntid": "blockDim", "%ctaid": "blockIdx", "%nctaid": "gridDim"}
# From the bit of the thread's own lane.
_LANE_MASKS: dict[str, Callable[[Any], Any]] = {
    "%lanemask_eq": lambda bit: bit,
    "%lanemask_lt": lambda bit: bit - 1,
    "%lanemask_le": lambda bit: 2 * bit - 1,
    "%lanemask_ge": lambda bit: -bit,
    "%lanemask_gt": lambda bit: -2 * bit,
}


def _lane(op: Op) -> Value:
    if op.lanes.is_alone:
        rank = Value(UNSIGNED, 0)
        for axis in (2, 1, 0):
            size, index = (op.m.built_in(name, axis, op.node) for name in ("blockDim", "threadIdx"))
            rank = binary("+", binary("*", rank, size), index)
        return binary("%", rank, Value(UNSIGNED, WARP))
    return lanes_value(UNSIGNED, op.lanes.threads.lane_in_warp, THREAD)


def special_register(op: Op, name: str) -> Value | None:
    """None for one that the launch does not settle, such as a clock."""
    index, _, axis = name.partition(".")
    if index in _INDICES and axis in ("x", "y", "z"):
        return op.m.built_in(_INDICES[index], "xyz".index(axis), op.node)
    if name == "WARP_SZ":
        return Value(UNSIGNED, WARP)
    if name in _LANE_MASKS:
        return of_integers(UNSIGNED, lambda lane: _LANE_MASKS[name](1 << lane), _lane(op))
    return _lane(op) if name == "%laneid" else cluster_register(op, name)


def _is_whole_block(form: Form, at: int, count: int) -> bool:
    """Whether it is the barrier of `__syncthreads`."""
    form.words("cta aligned")
    number = form.operands[at]
    return len(form.operands) == count and number.kind == "number" and not number.values[None].data


@instruction("bar barrier")
def _barrier(form: Form) -> Step | None:
    if form.has("sync") and _is_whole_block(form, 0, 1):
        return lambda op: op.lanes.block_barrier(op.node)
    if form.has("red") and _is_whole_block(form, 1, 3):
        name, type_ = form.pick({"popc": "count", "and": "and", "or": "or"}), form.type()
        return lambda op: op.give(0, convert(op.primitive(f"__syncthreads_{name}", op.value(2, BOOL)), type_))
    return None


@instruction("bar.warp.sync")
def _warp_barrier(form: Form) -> Step:
    form.takes(1)
    return lambda op: op.primitive("__syncwarp", op.value(0, UNSIGNED))


@instruction("shfl.sync")
def _shuffle(form: Form) -> Step:
    form.takes(5)
    type_, mode = form.type(), form.word("up down bfly idx")

    def source(lane: Any, step: Any, limits: Any) -> Any:
        """The lane to read, or -1 for the thread's own."""
        step, segment = step & 31, limits >> 8 & 31
        last = lane & segment | limits & 31 & ~segment
        if mode == "up":
            return np.where(lane - step >= last, lane - step, -1)
        wanted = (
            lane + step
            if mode == "down"
            else lane ^ step
            if mode == "bfly"
            else lane & segment | step & ~segment
        )
        return np.where(wanted <= last, wanted, -1)

    def run(op: Op) -> None:
        lane, value = _lane(op), op.value(1)
        wanted = of_integers(INT, source, lane, op.value(2, UNSIGNED), op.value(3, UNSIGNED))
        read = of_integers(INT, lambda own, other: np.where(other < 0, own, other), lane, wanted)
        value = value if value.type.size == type_.size and not value.type.is_aggregate else op.value(1, type_)
        op.give(
            0,
            op.primitive("__shfl_sync", op.value(4, UNSIGNED), value, read),
            binary(">=", wanted, Value(INT, 0)),
        )

    if not mode:
        raise Refused
    return run


@instruction("vote")
def _vote(form: Form) -> Step:
    form.takes(3)
    # CUB writes it after the mode.
    form.words("sync")
    type_, mode = form.type(), form.pick({word: word for word in ("all", "any", "uni", "ballot")})

    def run(op: Op) -> None:
        names = ("any", "all") if mode == "uni" else (mode,)
        votes = [op.primitive(f"__{name}_sync", op.value(2, UNSIGNED), op.value(1, BOOL)) for name in names]
        op.give(0, convert(binary("==", votes[0], votes[1]) if votes[1:] else votes[0], type_))

    return run


@instruction("match")
def _match(form: Form) -> Step:
    form.takes(3)
    form.words("sync")
    type_, of_all = form.type(), form.pick({"any": False, "all": True})

    def run(op: Op) -> None:
        mask = op.value(2, UNSIGNED)
        alike = op.primitive("__match_any_sync", mask, op.value(1, type_))
        if of_all:
            agree = binary("==", alike, op.primitive("__ballot_sync", mask, Value(INT, 1)))
            op.give(0, binary("*", alike, agree), agree)
        else:
            op.give(0, alike)

    return run


@instruction("redux.sync")
def _reduce(form: Form) -> Step | None:
    form.takes(3)
    type_, name = form.type(), f"__reduce_{form.word('add min max and or xor')}_sync"
    if type_ not in (INT, UNSIGNED):
        return None
    return lambda op: op.give(0, op.primitive(name, op.value(2, UNSIGNED), op.value(1, type_)))


@instruction("activemask")
def _active(form: Form) -> Step:
    form.type()
    return lambda op: op.give(0, op.primitive("__activemask"))


@instruction("elect.sync")
def _elect(form: Form) -> Step:
    """A GPU may elect any lane, and does elect the lowest."""
    form.takes(2)

    def run(op: Op) -> None:
        present = op.primitive("__ballot_sync", op.value(1, UNSIGNED), Value(INT, 1))
        leader = of_integers(UNSIGNED, lambda bits: np.bitwise_count((bits & -bits) - 1), present)
        op.give(0, leader, binary("==", leader, _lane(op)))

    return run


@instruction("trap brkpt")
def _trap(form: Form) -> Step:
    return lambda op: op.m.abort(op.node)


@instruction("exit")
def _exit(form: Form) -> Step:
    return lambda op: op.lanes.end_threads()
