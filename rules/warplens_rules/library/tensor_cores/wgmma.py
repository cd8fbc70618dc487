"""`wgmma`: four warps multiply tiles that descriptors find in shared memory, while their threads go on."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warplens_rules.library.asynchronous.copies import announce, byte_places, commit, wait
from warplens_rules.library.asynchronous.elements import BITS, from_bytes
from warplens_rules.library.asynchronous.operands import is_in, misuse, placed_instruction, swizzled
from warplens_rules.library.instructions.table import Form, Op, Refused, Step
from warplens_rules.library.tensor_cores.fragments import (
    Fragment,
    all_agree,
    all_take_part,
    check_set,
    matrix_of,
    multiplied,
    spread_out,
    unknown_registers,
)
from warplens_rules.library.tensor_cores.mma import formats_of, shape_of
from warplens_rules.model.types import BOOL, INT, LONG, UNSIGNED, UNSIGNED_LONG
from warplens_rules.values.arithmetic import displace
from warplens_rules.values.conversions import as_int64, truth
from warplens_rules.values.events import Issue, Wait
from warplens_rules.values.taint import THREAD
from warplens_rules.values.transfers import PRODUCTS, Breach, Product, share
from warplens_rules.values.value import Ref, Value, both, either, lanes_value, number, without

_GROUP, _ROWS = 128, 64
# A tile's depth is two pieces of 16 bytes.
_PIECE = share(16, 16)
_DEPTH_BITS = 256
# By the two highest bits of a descriptor.
_SPANS = np.array([0, 128, 64, 32])
_WHAT = "`wgmma`"
_MEETING = "the warps of a warpgroup"


class _Operand(NamedTuple):
    """A tile of `lines` rows of `a`, or columns of `b`. If `transposed`, it is stored across them."""

    descriptor: Value
    lines: int
    element: str
    transposed: bool


def _offsets(operand: _Operand, piece: Any) -> tuple[Any, Any]:
    """The addresses of each lane's tile and of its piece. Pieces go by line, or else by depth."""
    bits = as_int64(operand.descriptor.data)
    start, leading, stride = ((bits >> shift & 0x3FFF) << 4 for shift in (0, 16, 32))
    span = _SPANS[bits >> 62 & 3]
    if operand.transposed:
        depth, along = np.divmod(piece, operand.lines // 8)
        atom, inside = np.divmod(along * 16, np.maximum(span, 16))
        outer = np.where(span, atom * leading + depth // 8 * stride, atom * stride + depth // 8 * leading)
        address = start + outer + depth % 8 * np.maximum(span, 16) + inside
    else:
        line, depth = np.divmod(piece, 2)
        address = (
            start + line // 8 * stride + line % 8 * np.maximum(span, 16) + depth * np.where(span, 16, leading)
        )
    return start, swizzled(address, span)


def _read_tile(op: Op, operand: _Operand) -> tuple[Any, Value]:
    """Each lane reads some pieces. Gives each warpgroup's matrix of lines, or None; and a stand-in."""
    m, lanes, node, descriptor = op.m, op.lanes, op.node, operand.descriptor
    stand_in = Value(UNSIGNED, None, descriptor.taint)
    if (
        descriptor.data is None
        or descriptor.memory is not None
        or np.any(as_int64(descriptor.data) >> 49 & 7)
    ):
        m.unmodelled(node, "the tile that a `wgmma` descriptor names is not known")
        return None, stand_in
    if not all_agree(lanes, node, descriptor, "`wgmma` another descriptor", 32):
        return None, stand_in
    stand_in.sources = (descriptor.data,)
    rank, pieces, found = lanes.threads.rank % _GROUP, 2 * operand.lines, []
    for first in range(0, pieces, _GROUP):
        start, addresses = _offsets(operand, np.minimum(first + rank, pieces - 1))
        base = op.pointer(lanes_value(UNSIGNED, start, descriptor.taint), "shared")
        if base.memory is None or not is_in(lanes, node, base, "shared", _WHAT):
            m.unmodelled(node, "the tile that a `wgmma` descriptor names is not known")
            return None, stand_in
        ref = Ref(_PIECE, None)
        displace(base, ref, lanes_value(LONG, addresses - start, THREAD), 1)
        m.load(announce(lanes, node, ref, PRODUCTS), node)
        if places := byte_places(lanes, ref, node):
            found.append(places[0][places[1]].reshape(-1, _GROUP, 16))
    if not found:
        return None, stand_in
    numbers = from_bytes(np.concatenate(found, axis=1)[:, :pieces], operand.element)
    if operand.transposed:
        return numbers.reshape(len(numbers), -1, operand.lines).swapaxes(1, 2), stand_in
    return numbers.reshape(len(numbers), operand.lines, -1), stand_in


@placed_instruction("wgmma.mma_async")
def _multiply(form: Form) -> Step:
    (m, n, k), (d, a, b), saturates = shape_of(form), formats_of(form), form.has("satfinite")
    form.words("sync aligned")
    result, left = Fragment("c", 16, n, d), Fragment("a", 16, k, a)
    in_registers = form.operands[1].kind == "list"
    # After the tiles come whether to add, the signs of floats, and which tiles of halves are transposed.
    form.takes(4 + 2 * (d != "s32") + (2 - in_registers) * (BITS[a] == 16))
    if m != _ROWS or n % 8 or k * BITS[a] != _DEPTH_BITS or len(form.operands[0].parts) != result.registers:
        raise Refused

    def run(op: Op) -> None:
        lanes, node, state = op.lanes, op.node, op.lanes.pipelines
        options = [number(op.value(index, INT)) for index in range(4, len(op.operands))]
        if None in options or lanes.is_alone:
            raise Refused
        turned = [*[0] * in_registers, *options[2:], 0, 0]
        adds, before = truth(op.value(3, BOOL)), op.values(0, result.register)
        if not all_take_part(lanes, node, _WHAT, _GROUP):
            op.give(0, *unknown_registers(lanes, result.register, result.registers))
            return
        if not state.adrift:
            deed = "starts its first `wgmma` with no `wgmma.fence` before it"
            misuse(lanes, node, without(op.m.mask, state.fenced), 0, Breach("product-fence", deed))
        lanes.warp_barrier(node)
        if in_registers:
            given = op.values(1, UNSIGNED)
            first = matrix_of(lanes, left, given)
        else:
            tile, stand_in = _read_tile(op, _Operand(op.value(1, UNSIGNED_LONG), m, a, bool(turned[0])))
            first, given = None if tile is None else tile.reshape(-1, 16, k), [stand_in]
        second, stand_in = _read_tile(op, _Operand(op.value(2, UNSIGNED_LONG), n, b, bool(turned[1])))
        sums = _accumulator(op, result, before, adds, is_wanted=first is not None and second is not None)
        if sums is None:
            results = unknown_registers(lanes, result.register, result.registers, given, [stand_in])
        else:
            sign = options[0] * options[1] if options else 1
            total = multiplied(sign * first, second.swapaxes(1, 2).repeat(4, axis=0), sums, saturates)
            results = spread_out(lanes, result, total, result.register)
        running = Product(op.m.site(node))
        lanes.write(Issue, node, PRODUCTS, running)
        for each in results:
            each.origin = running
        op.give(0, *results)

    return run


def _accumulator(op: Op, fragment: Fragment, before: list[Value], adds: Any, is_wanted: bool) -> Any:
    """What each warp adds its product to; None if that is not known."""
    m, lanes, mask = op.m, op.lanes, op.m.mask
    adding = None if adds is None else both(mask, adds)
    if adding is not None and adding is not False:
        m.mask = adding
        check_set(lanes, op.node, before, _WHAT)
        m.mask = mask
    if adding is None or not is_wanted:
        return None
    if adding is False:
        return 0
    sums = matrix_of(lanes, fragment, before)
    if sums is None or adding is mask:
        return sums
    return np.where(adding[lanes.threads.spread(mask)][::32, None, None], sums, 0)


@placed_instruction("wgmma.fence wgmma.commit_group wgmma.wait_group")
def _pace(form: Form) -> Step:
    form.words("sync aligned")
    waits = form.name.endswith("wait_group")
    form.takes(int(waits))

    def run(op: Op) -> None:
        lanes, node, state = op.lanes, op.node, op.lanes.pipelines
        if form.name.endswith("fence"):
            state.fenced = True if lanes.is_alone else either(state.fenced, op.m.mask)
        elif not waits:
            commit(lanes, node, PRODUCTS)
        else:
            wait(lanes, node, number(op.value(0)), PRODUCTS)
            # The four warps read their tiles together, so one thread may tell others that they are free.
            group = lanes.threads.block_of * _GROUP + lanes.threads.rank // _GROUP
            lanes.release(node, _MEETING, group)
            lanes.acquire(node, _MEETING, group)
            lanes.write(Wait, node, _MEETING)

    return run
