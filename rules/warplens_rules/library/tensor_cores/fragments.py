"""A matrix that is spread over the registers of a warp, and the product of two."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.library.asynchronous.elements import BITS, from_bytes, to_bytes
from warplens_rules.library.asynchronous.operands import active, misuse
from warplens_rules.library.lanes import Lanes, NoLanes
from warplens_rules.model.ir import Node
from warplens_rules.model.types import DOUBLE, FLOAT, INT, UNSIGNED, Type, extent
from warplens_rules.values.conversions import as_int64, from_bits, to_bits
from warplens_rules.values.taint import LOADED, NOT_FROM_SOURCE, THREAD, UNMODELLED, VARYING
from warplens_rules.values.threads import FULL_WARP, WARP
from warplens_rules.values.transfers import Breach
from warplens_rules.values.value import Garbage, Mask, Value, both, first_lane, lanes_value


class Fragment(NamedTuple):
    """`use` is `a`, `b` or `c`. The rows of a `b` are the axis that the product sums over."""

    use: str
    rows: int
    columns: int
    element: str

    @property
    def bytes(self) -> int:
        """In each lane."""
        return self.rows * self.columns * BITS[self.element] // (8 * WARP)

    @property
    def register(self) -> Type:
        return {"f32": FLOAT, "f64": DOUBLE, "s32": INT}.get(self.element, UNSIGNED)

    @property
    def registers(self) -> int:
        return self.bytes // extent(self.register)

    @property
    def places(self) -> Any:
        """For each lane and each of its elements, the index in the matrix, row after row."""
        return _places(self)


def fragments(m: int, n: int, k: int, a: str, b: str, c: str, d: str) -> tuple[Fragment, ...]:
    return Fragment("a", m, k, a), Fragment("b", k, n, b), Fragment("c", m, n, c), Fragment("c", m, n, d)


@cache
def _places(fragment: Fragment) -> Any:
    """Four lanes share a line of a tile of 8 lines, and each holds a run of neighbours in it.

    The lines of `b` are its columns, and its tiles go along them first. The others' go across first.
    """
    use, rows, columns, element = fragment
    is_turned = use == "b" or (use == "c" and rows == 8 < columns)
    lines, length = (columns, rows) if is_turned else (rows, columns)
    run = 2 if use == "c" else max(32 // BITS[element], 1)
    lane, index = np.arange(WARP)[:, None], np.arange(lines * length // WARP)
    tile, across, along = index // run, lines // 8, length // (4 * run)
    down, right = (tile // along, tile % along) if use == "b" else (tile % across, tile // across)
    line, position = lane // 4 + 8 * down, (lane % 4 + 4 * right) * run + index % run
    return position * columns + line if is_turned else line * columns + position


def lane_number(lanes: Lanes, node: Node) -> Value:
    try:
        return lanes_value(UNSIGNED, lanes.threads.lane_in_warp, THREAD)
    except NoLanes:
        m = lanes.m
        rank = m.built_in("threadIdx", 2, node)
        for axis in (1, 0):
            rank = m.arithmetic("*", rank, m.built_in("blockDim", axis, node), node)
            rank = m.arithmetic("+", rank, m.built_in("threadIdx", axis, node), node)
        return m.arithmetic("%", rank, Value(UNSIGNED, WARP), node)


def all_take_part(lanes: Lanes, node: Node, what: str, size: int = WARP) -> bool:
    """Whether each run of `size` threads is here whole or not at all. The symbolic mode has none to count."""
    try:
        threads, mask = lanes.threads, lanes.m.mask
    except NoLanes:
        return False
    if mask is False or lanes.m.quiet:
        return False
    if mask is True and not threads.per_block % size:
        return True
    group = threads.block_of * threads.per_block + threads.rank // size
    present = np.bincount(group, threads.spread(mask)).astype(int)[group]
    short = both(mask, present < size)
    if short is not False:
        unit = "warp" if size == WARP else "warpgroup"
        deed = f"runs {what} with only {present[first_lane(short)]} of the {size} threads of its {unit}"
        misuse(lanes, node, short, lanes.m.path, Breach("absent-lanes", deed))
    return short is False


def all_agree(lanes: Lanes, node: Node, value: Value, what: str, size: int = WARP) -> bool:
    """For lanes that all take part."""
    if not isinstance(value.data, np.ndarray):
        return True
    running = active(lanes)
    given, differs = value.data[running].reshape(-1, size), np.zeros(lanes.threads.count, bool)
    differs[running] = (given != given[:, :1]).ravel()
    deed = f"gives {what} than the first thread of its {'warp' if size == WARP else 'warpgroup'} does"
    return not misuse(lanes, node, differs, value.taint, Breach("disagreement", deed))


def bytes_of(lanes: Lanes, registers: Sequence[Value]) -> Any:
    """By warp and lane, the registers' bytes; None if one is not known."""
    if any(each.data is None for each in registers):
        return None
    running, spread, columns = active(lanes), lanes.threads.spread, []
    for each in registers:
        if (bits := to_bits(each)) is None:
            return None
        words = spread(as_int64(bits))[running].astype(f"<u{extent(each.type)}")
        columns.append(words.view(np.uint8).reshape(len(running), -1))
    return np.concatenate(columns, axis=1).reshape(len(running) // WARP, WARP, -1)


def registers_of(lanes: Lanes, data: Any, type_: Type) -> list[Value]:
    """The reverse of `bytes_of`."""
    running = active(lanes)
    words = np.ascontiguousarray(data).reshape(len(running), -1).view(f"<u{extent(type_)}")
    bits = np.zeros((words.shape[1], lanes.threads.count), np.int64)
    bits[:, running] = words.T
    return [from_bits(row, type_, LOADED | THREAD) for row in bits]


def unknown_registers(lanes: Lanes, type_: Type, count: int, *operands: Sequence[Value]) -> list[Value]:
    """Two are equal if they have the same place in fragments that were made of the same."""
    taint, sources, garbage = LOADED | THREAD, list[Any](), None
    for registers in operands:
        taint |= registers[0].taint & (UNMODELLED | NOT_FROM_SOURCE)
        sources += registers[0].sources[-2:] if len(operands) == 1 else registers[0].sources[-1:]
        garbage = garbage or _wholly_unset(lanes, registers)
    try:
        lane = lanes.threads.lane_in_warp
    except NoLanes:
        return [Value(type_, None, taint) for _ in range(count)]
    results = [Value(type_, None, taint) for _ in range(count)]
    for index, each in enumerate(results):
        each.sources, each.garbage = (lane, index, *sources[:2]), garbage
    return results


def _wholly_unset(lanes: Lanes, registers: Sequence[Value]) -> Garbage | None:
    """Rows past a matrix's edge may hold anything, so only a fragment with no data spoils a product."""
    unset: Mask = True
    for each in registers:
        if each.garbage is None:
            return None
        unset, fact = both(unset, each.garbage.lanes), each.garbage.fact
    unset = both(lanes.m.mask, lanes.threads.ballot(unset) == FULL_WARP)
    return None if unset is False else Garbage(unset, fact)


def matrix_of(lanes: Lanes, fragment: Fragment, registers: Sequence[Value]) -> Any:
    """One for each running warp; None if it is not known. Some fragments repeat their elements."""
    data = bytes_of(lanes, registers)
    if data is None:
        return None
    numbers = from_bytes(data[:, :, : fragment.bytes], fragment.element)
    matrix = np.empty((len(data), fragment.rows * fragment.columns), numbers.dtype)
    matrix[:, fragment.places] = numbers
    return matrix.reshape(-1, fragment.rows, fragment.columns)


def spread_out(lanes: Lanes, fragment: Fragment, matrix: Any, type_: Type) -> list[Value]:
    numbers = matrix.reshape(len(matrix), -1)[:, fragment.places]
    return registers_of(lanes, to_bytes(numbers, fragment.element), type_)


def multiplied(a: Any, b: Any, c: Any, saturates: bool = False) -> Any:
    """The sum is rounded once. A GPU rounds along the way, and says nowhere how."""
    total = a.astype(np.float64) @ b.astype(np.float64) + c
    if a.dtype.kind == "f":
        return total
    whole = total.astype(np.int64)
    return whole.clip(INT.lowest, INT.highest) if saturates else whole


def check_set(lanes: Lanes, node: Node, accumulator: Sequence[Value], what: str) -> Sequence[Value]:
    """Reports an accumulator that has no value, and then gives one that is merely unknown."""
    for each in accumulator:
        memory = getattr(each.garbage and each.garbage.fact, "memory", None)
        if each.garbage and memory is not None and memory.space == "local":
            deed = f"adds the product of {what} to `{memory.name}`, which has no value yet"
            misuse(
                lanes,
                node,
                each.garbage.lanes,
                0,
                Breach("unset-accumulator", deed, memory.node, None, memory),
            )
            return [Value(each.type, None)]
        if each.data is None and each.taint == VARYING and not lanes.m.guesses:
            deed = (
                f"adds the product of {what} to a register that has no value, as an output with `=` has none"
            )
            misuse(lanes, node, True, 0, Breach("unset-accumulator", deed))
    return accumulator


def product(
    lanes: Lanes,
    node: Node,
    what: str,
    shapes: Sequence[Fragment],
    given: Sequence[Sequence[Value]],
    type_: Type,
    saturates: bool = False,
) -> list[Value]:
    """`a * b + c`, in registers of that type. `shapes` has the result last."""
    a, b, c = given
    lanes.warp_exchange(node)
    if all_take_part(lanes, node, what):
        c = check_set(lanes, node, c, what)
        if all(each.data is not None for each in (*a, *b, *c)):
            matrices = [matrix_of(lanes, *pair) for pair in zip(shapes, (a, b, c), strict=False)]
            if all(each is not None for each in matrices):
                return spread_out(
                    lanes, shapes[3], multiplied(matrices[0], matrices[1], matrices[2], saturates), type_
                )
    return unknown_registers(lanes, type_, shapes[3].bytes // extent(type_), a, b, c)
