"""`mma.sync`, and `ldmatrix`, `stmatrix` and `movmatrix`, which move its fragments."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from warplens_rules.library.asynchronous.elements import BITS
from warplens_rules.library.asynchronous.operands import is_in, placed_instruction
from warplens_rules.library.instructions.formats import unpacked, vector, vector_type
from warplens_rules.library.instructions.table import Form, Op, Refused, Step
from warplens_rules.library.tensor_cores.fragments import (
    all_take_part,
    bytes_of,
    fragments,
    lane_number,
    product,
    registers_of,
    unknown_registers,
)
from warplens_rules.model.types import UNSIGNED
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.threads import WARP
from warplens_rules.values.value import Garbage, Value, both, ref_at

_ROW = vector_type(UNSIGNED, 4)
# Each row of `a` has one or two tiles of 16 bytes; of doubles, up to four tiles of 32.
_DEPTHS = {128, 256}


def shape_of(form: Form) -> tuple[int, int, int]:
    m, n, k = map(int, re.findall(r"\d+", form.word(r"m\d+n\d+k\d+")))
    return m, n, k


def formats_of(form: Form) -> list[str]:
    return form.words(" ".join(BITS))


@placed_instruction("mma.sync")
def _multiply(form: Form) -> Step:
    (m, n, k), (d, a, b, c), saturates = shape_of(form), formats_of(form), form.has("satfinite")
    form.words("aligned rn")
    form.takes(4)
    shapes = fragments(m, n, k, a, b, c, d)
    fits = m in (8, 16) and n == 8 and (k in (4, 8, 16) if a == "f64" else k * BITS[a] in _DEPTHS)
    counts = [len(each.parts) for each in (*form.operands[1:], form.operands[0])]
    if not fits or form.words("row col") != ["row", "col"] or counts != [each.registers for each in shapes]:
        raise Refused

    def run(op: Op) -> None:
        given = [op.values(index, shape.register) for index, shape in enumerate(shapes[:3], 1)]
        op.give(0, *product(op.lanes, op.node, "`mma`", shapes, given, shapes[3].register, saturates))

    return run


def _turned(rows: Any) -> Any:
    """Each matrix of 8 rows of 16 bytes, with its pairs of bytes transposed."""
    return rows.reshape(-1, 8, 8, 2).swapaxes(1, 2).reshape(rows.shape)


def _by_rows(op: Op, count: int, action: Callable[[], object]) -> None:
    """Each of the first lanes of a warp has the address of a row. The lanes meet before and after."""
    m, mask = op.m, op.m.mask
    op.lanes.warp_barrier(op.node)
    has_row = binary("<", lane_number(op.lanes, op.node), Value(UNSIGNED, 8 * count)) if count < 4 else None
    if has_row is not None and has_row.data is None:
        m.fork(m.known(has_row), op.node, lambda m, f: action(), None, op.f)
    else:
        m.mask = mask if has_row is None else both(mask, has_row.data != 0)
        action()
        m.mask = mask
    op.lanes.warp_barrier(op.node)


def _matrices(form: Form, registers: int) -> tuple[int, bool, str]:
    """How many, whether they are transposed, and the space of the address."""
    count = int(form.word("x[124]")[1:])
    form.takes(2)
    form.words("sync aligned")
    if not (form.has("m8n8") and form.has("b16")) or len(form.operands[registers].parts) != count:
        raise Refused
    return count, form.has("trans"), form.space()


def _spoil(op: Op, results: list[Value], garbage: Garbage, transposed: bool) -> None:
    """A register holds part of one row, or if transposed an element of two."""
    threads = op.lanes.threads
    unset, lane = threads.ballot(garbage.lanes), threads.lane_in_warp
    for index, each in enumerate(results):
        rows = unset >> 8 * index
        lanes = both(
            op.m.mask, rows >> 2 * (lane & 3) & 3 == 3 if transposed else rows >> (lane >> 2) & 1 != 0
        )
        each.garbage = None if lanes is False else Garbage(lanes, garbage.fact)


@placed_instruction("ldmatrix")
def _load(form: Form) -> Step:
    count, transposed, space = _matrices(form, 0)

    def run(op: Op) -> None:
        lanes, address, rows = op.lanes, op.address(1, space), [Value(_ROW, None)]
        is_whole = all_take_part(lanes, op.node, "`ldmatrix`")
        if is_in(lanes, op.node, address, "shared", "`ldmatrix`"):
            _by_rows(op, count, lambda: rows.append(op.m.load(ref_at(address, _ROW), op.node)))
        row = rows[-1]
        data = bytes_of(lanes, unpacked(row, UNSIGNED)) if is_whole and row.data is not None else None
        if data is None:
            results = unknown_registers(lanes, UNSIGNED, count, [row])
        else:
            data = _turned(data) if transposed else data
            results = registers_of(lanes, data.reshape(-1, 4, WARP, 4)[:, :count].swapaxes(1, 2), UNSIGNED)
        if row.garbage is not None and is_whole:
            _spoil(op, results, row.garbage, transposed)
        op.give(0, *results)

    return run


@placed_instruction("stmatrix")
def _store(form: Form) -> Step:
    count, transposed, space = _matrices(form, 1)

    def run(op: Op) -> None:
        lanes, address, given = op.lanes, op.address(0, space), op.values(1, UNSIGNED)
        data = bytes_of(lanes, given) if all_take_part(lanes, op.node, "`stmatrix`") else None
        if data is None:
            (row,) = unknown_registers(lanes, _ROW, 1, given)
        else:
            rows = np.zeros((len(data), 4, WARP, 4), np.uint8)
            rows[:, :count] = data.reshape(-1, WARP, count, 4).swapaxes(1, 2)
            row = vector(registers_of(lanes, _turned(rows) if transposed else rows, UNSIGNED), _ROW)
        if is_in(lanes, op.node, address, "shared", "`stmatrix`"):
            _by_rows(op, count, lambda: op.m.store(ref_at(address, _ROW), row, op.node))
        else:
            lanes.unknown_write(op.node)

    return run


@placed_instruction("movmatrix")
def _transpose(form: Form) -> Step:
    form.takes(2)
    form.words("sync aligned m8n8 trans b16")

    def run(op: Op) -> None:
        lanes, given = op.lanes, op.values(1, UNSIGNED)
        lanes.warp_exchange(op.node)
        data = bytes_of(lanes, given) if all_take_part(lanes, op.node, "`movmatrix`") else None
        known = data is not None
        op.give(
            0,
            *(
                registers_of(lanes, _turned(data), UNSIGNED)
                if known
                else unknown_registers(lanes, UNSIGNED, 1, given)
            ),
        )

    return run
