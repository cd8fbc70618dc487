"""Bulk copies: of a stretch of bytes, or of a box of a tensor. They go through the async proxy."""

from __future__ import annotations

import re
from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.library.asynchronous.copies import announce, byte_places, copy_block
from warplens_rules.library.asynchronous.elements import from_bytes, to_bytes
from warplens_rules.library.asynchronous.mbarriers import copying_to, deliver
from warplens_rules.library.asynchronous.operands import (
    active,
    by_number,
    is_in,
    misuse,
    placed_instruction,
    swizzled,
)
from warplens_rules.library.instructions.table import Form, Op, Refused, Step, instruction
from warplens_rules.model import ir
from warplens_rules.model.formats.tensor_maps import ELEMENTS, STRIDES, SWIZZLE_SPANS, TENSOR_MAP, TensorMap
from warplens_rules.model.types import INT, LONG, UNSIGNED, UNSIGNED_LONG
from warplens_rules.values.arithmetic import displace
from warplens_rules.values.events import Reach
from warplens_rules.values.taint import CHOSEN, LOADED, SAMPLED, VARYING
from warplens_rules.values.threads import CLUSTER_SHIFT
from warplens_rules.values.transfers import BULK, Breach, Phase, ProxyFence, share
from warplens_rules.values.value import Ref, Value, both, bounds, lanes_value, number, ref_at

_GRAIN, _TILE_ALIGNMENT = 16, 128
_HINTS = "L2::cache_hint"
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "min": np.fmin,
    "max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
# What a load past the tensor's edge gives in each pair of bytes, if the map asks for NaN.
_NAN_FILL = 0x7FF7
_WHAT = "the bulk copy"


@instruction("fence.proxy.async")
def _proxy_fence(form: Form) -> Step:
    is_for_shared = form.space() != "global"
    return lambda op: is_for_shared and op.lanes.write(ProxyFence, op.node)


@instruction(
    "fence.proxy.alias fence.proxy.tensormap::generic fence.mbarrier_init "
    "cp.async.bulk.prefetch prefetch.tensormap"
)
def _no_effect(form: Form) -> Step:
    """The barrier that has to follow `fence.mbarrier_init` does all that is judged of it."""
    form.words(r"\S+")
    return lambda op: None


def _direction(form: Form) -> tuple[str, str]:
    """The spaces of the target and of the source."""
    target, source = form.words("global shared::cta shared::cluster")
    form.has(_HINTS)
    if not form.has("bulk_group" if target == "global" else "mbarrier::complete_tx::bytes"):
        raise Refused
    return target.removesuffix("::cta"), source.removesuffix("::cta")


def _reduction(form: Form) -> Callable[..., Any] | None:
    form.has("noftz")
    return form.pick(_REDUCTIONS) if "reduce" in form.name else None


def _combine(data: Any, places: Any, given: Any, reduce: Callable[..., Any] | None, element: str) -> None:
    """Each lane has its turn, as their boxes may overlap."""
    if reduce is None:
        data[places] = given
        return
    for where, what in zip(places, given, strict=True):
        data[where] = to_bytes(reduce(from_bytes(data[where], element), from_bytes(what, element)), element)


def _update(op: Op, ref: Ref, reduces: bool) -> None:
    if reduces:
        op.lanes.access(ref, op.node, "atomic", None, Reach.GRID, "relaxed", "Add")
    else:
        op.m.store(ref, Value(ref.type, {0: Value(INT, None, VARYING)} if op.m.guesses else {}), op.node)


def _is_own(address: Value) -> bool:
    """Whether it lies in the shared memory of the lanes' own block."""
    return address.data is None or bounds(address)[1] >> CLUSTER_SHIFT <= 0


@placed_instruction("cp.async.bulk cp.reduce.async.bulk")
def _stretch(form: Form) -> Step:
    (to, origin), reduce = _direction(form), _reduction(form)
    element = form.word("f16 bf16 f32 f64 [bus]32 [bus]64").replace("b32", "u32").replace("b64", "u64")
    loads = to != "global"
    if len(form.operands) < 3 + loads or (reduce and (loads or not element)):
        raise Refused

    def run(op: Op) -> None:
        m, lanes, node = op.m, op.lanes, op.node
        target, source, size = op.address(0, to), op.address(1, origin), op.value(2, UNSIGNED)
        barrier = op.address(3, to) if loads else None
        if loads and not _is_own(target):
            raise Refused
        spaces = zip((target, source), (to, origin), strict=True)
        if not all(is_in(lanes, node, address, space.partition(":")[0], _WHAT) for address, space in spaces):
            lanes.unknown_order(node, "a bulk copy has an address in the wrong memory", Reach.BLOCK)
            return
        if size.data is None:
            raise Refused
        deed = f"starts a bulk copy whose size is no multiple of {_GRAIN} bytes"
        misuse(lanes, node, size.data % _GRAIN != 0, size.taint, Breach("size", deed))
        for each in copying_to(lanes, node, barrier) if barrier else [None]:
            mask = m.mask
            for count, m.mask in by_number(mask, size.data):
                type_ = share(count, _GRAIN)
                if count and reduce:
                    _reduce_stretch(op, ref_at(target, type_), ref_at(source, type_), reduce, element)
                elif count:
                    copy_block(
                        lanes, node, ref_at(target, type_), ref_at(source, type_), BULK, each and each.phase
                    )
            m.mask = mask
            if each:
                deliver(lanes, node, each, size.data)

    return run


def _reduce_stretch(op: Op, target: Ref, source: Ref, reduce: Callable[..., Any], element: str) -> None:
    op.m.load(announce(op.lanes, op.node, source, BULK), op.node)
    _update(op, target, reduces=True)
    if (to := byte_places(op.lanes, target, op.node)) and (origin := byte_places(op.lanes, source, op.node)):
        _combine(*to, origin[0][origin[1]], reduce, element)


class _Tensor(NamedTuple):
    map: TensorMap
    start: Value
    taint: int

    @property
    def pitch(self) -> int:
        """The bytes from one row of the box to the next in shared memory."""
        return max(self.map.box[0] * self.map.width, SWIZZLE_SPANS[self.map.swizzle])

    @property
    def strides(self) -> tuple[int, ...]:
        return self.map.width, *self.map.strides

    @property
    def steps(self) -> tuple[int, ...]:
        return 1, *self.map.steps[1:]


def _is_plain_variable(node: ir.Node | None) -> bool:
    """The tree does not keep `__grid_constant__`, nor a macro for it from a header that was not read."""
    if not isinstance(node, ir.Variable):
        return False
    text, start = node.at.chunk.text, node.at.start
    before = max(text.rfind(mark, 0, start) for mark in ",(;{")
    return "grid_constant" not in text[before : node.at.end].lower()


def _tensor_at(op: Op, address: Value, axes: int) -> _Tensor | None:
    lanes, node, memory = op.lanes, op.node, address.memory
    if memory is not None and memory.space in ("local", "shared") and _is_plain_variable(memory.node):
        where = "a copy in the thread's own memory" if memory.space == "local" else "in shared memory"
        deed = f"gives the copy the address of `{memory.name}`, which is {where} and so out of its reach"
        misuse(lanes, node, True, 0, Breach("map-place", deed, memory.node, None, memory))
    held = op.m.load(ref_at(address, TENSOR_MAP), node).data
    parts = (
        [held.get(each.offset) for each in TENSOR_MAP.fields.values()] if held.__class__ is dict else [None]
    )
    if any(number(part) is None for part in parts[1:]) or parts[0] is None:
        return None
    described, taint = TensorMap.of([number(part) for part in parts[1:]]), getattr(parts[1], "taint", 0)
    if taint & CHOSEN and not op.m.guesses:
        # Its numbers were made up, for want of the host code.
        return None
    # A sampled size may give a stride that the driver refuses, and the copy can be followed all the same.
    mistakes = (each for each in described.mistakes() if not (taint & SAMPLED and each.argument == STRIDES))
    wrong = next((each.text for each in mistakes), None)
    if not wrong and len(described.sizes) != axes:
        wrong = f"it has {len(described.sizes)} axes, and the copy gives {axes} coordinates"
    if wrong:
        misuse(lanes, node, True, taint, Breach("map-contents", f"uses a tensor map that is wrong: {wrong}"))
    if wrong or not described.is_modelled:
        return None
    # In compiled code a pointer is a number.
    start = parts[0] if parts[0].memory else op.m.load(ref_at(address, UNSIGNED_LONG), node)
    return _Tensor(described, op.pointer(start, "global"), taint & ~LOADED)


def _touch_corners(op: Op, tensor: _Tensor, corner: list[Value], loads: bool, reduces: bool) -> None:
    """In global memory, the first and last of the box's elements in the tensor stand for all."""
    m, mask, taint = op.m, op.m.mask, tensor.taint
    first = last = 0
    axes = zip(corner, tensor.map.sizes, tensor.map.counts, tensor.steps, tensor.strides, strict=True)
    for start, size, count, step, stride in axes:
        low = np.maximum(-(start.data // step), 0)
        high = np.minimum((size - 1 - start.data) // step, count - 1)
        m.mask, taint = both(m.mask, low <= high if np.ndim(low) else bool(low <= high)), taint | start.taint
        first, last = first + (start.data + low * step) * stride, last + (start.data + high * step) * stride
    for offsets in (first, last) if m.mask is not False else ():
        ref = Ref(share(tensor.map.width, 1), None)
        displace(
            tensor.start, ref, lanes_value(LONG, offsets if np.ndim(offsets) else int(offsets), taint), 1
        )
        m.load(ref, op.node) if loads else _update(op, ref, reduces)
    m.mask = mask


def _move_box(op: Op, tensor: _Tensor, corner: list[Value], tile: Ref, loads: bool, reduce: Any) -> None:
    lanes, described = op.lanes, tensor.map
    near = lanes.bytes_at(tile, op.node)
    far = near and lanes.bytes_at(ref_at(tensor.start, share(1, 1)), op.node)
    if near is None or far is None:
        return
    running, spread, width = active(lanes), lanes.threads.spread, described.width
    # One row for each lane and one column for each element of the box, whose innermost axis comes last.
    indices = np.indices(described.counts[::-1]).reshape(len(corner), -1)[::-1]
    offsets = spread(far[1])[running, None]
    outside = np.zeros(offsets.shape, bool)
    for start, along, size, step, stride in zip(
        corner, indices, described.sizes, tensor.steps, tensor.strides, strict=True
    ):
        position = spread(start.data)[running, None] + along * step
        outside, offsets = outside | (position < 0) | (position >= size), offsets + position * stride
    inside = np.arange(indices.shape[1]) // described.box[0] * tensor.pitch + indices[0] * width
    starts = spread(tile.data)[running, None]
    places = (
        swizzled(starts + inside, SWIZZLE_SPANS[described.swizzle]) - starts + spread(near[1])[running, None]
    )
    shared, stored = (
        np.ndarray((data.size - width + 1,), f"<u{width}", data, 0, (1,)) for data in (near[0], far[0])
    )
    element = ELEMENTS[described.element]
    if loads:
        words = stored[np.where(outside, 0, offsets)]
        if element == "tf32":
            words = words + 0xFFF + (words >> 13 & 1) & 0xFFFFE000
        fill = int.from_bytes(_NAN_FILL.to_bytes(2) * (width // 2)) * described.fill
        shared[places] = np.where(outside, words.dtype.type(fill), words)
    elif reduce is None:
        stored[offsets[~outside]] = shared[places[~outside]]
    else:
        for kept, there, here in zip(~outside, offsets, places, strict=True):
            bytes_ = (there[kept, None] + np.arange(width)).reshape(1, -1)
            _combine(
                far[0], bytes_, shared[here[kept]].view(np.uint8)[None], reduce, element.replace("tf", "f")
            )


def _copy_box(
    op: Op,
    tensor: _Tensor | None,
    corner: list[Value],
    near: Value,
    loads: bool,
    phase: Phase | None,
    reduce: Any,
) -> None:
    m, lanes, node = op.m, op.lanes, op.node
    # Of an unknown box only the first bytes are certain.
    size = tensor.pitch * prod(tensor.map.counts[1:]) if tensor else _GRAIN
    tile = ref_at(near, share(size, _TILE_ALIGNMENT))
    if loads:
        _update(op, announce(lanes, node, tile, BULK, phase) if phase else tile, reduces=False)
    else:
        m.load(announce(lanes, node, tile, BULK), node)
    if tensor is None:
        m.unmodelled(node, "what a tensor map holds is not known")
        lanes.unknown_write(node)
    elif tensor.start.memory is None or any(each.data is None for each in corner):
        m.unmodelled(node, "the part of a tensor that is copied is not known")
        if not loads and tensor.start.memory is not None:
            m.forget(tensor.start.memory)
    else:
        _touch_corners(op, tensor, corner, loads, bool(reduce))
        _move_box(op, tensor, corner, tile, loads, reduce)


@placed_instruction("cp.async.bulk.tensor cp.reduce.async.bulk.tensor")
def _box(form: Form) -> Step:
    (to, _), reduce, axes = _direction(form), _reduction(form), int(re.sub(r"\D", "", form.word("[1-5]d")))
    form.words("tile cta_group::1")
    loads = to != "global"
    if len(form.operands) < 2 + loads or len(form.operands[loads].items[0].parts) != axes:
        raise Refused

    def run(op: Op) -> None:
        lanes, node = op.lanes, op.node
        near, described = op.address(not loads, to if loads else "shared"), op.address(loads)
        barrier = op.address(2, to) if loads else None
        corner = [op.read(part, INT) for part in op.operands[loads].items[0].parts]
        if not _is_own(near):
            raise Refused
        tensor = _tensor_at(op, described, axes)
        if not is_in(lanes, node, near, "shared", _WHAT):
            lanes.unknown_order(node, "a bulk copy has an address in the wrong memory", Reach.BLOCK)
            return
        if tensor and corner[0].data is not None:
            deed = f"copies a box whose first coordinate is no multiple of {_GRAIN} bytes"
            misuse(
                lanes,
                node,
                corner[0].data * tensor.map.width % _GRAIN != 0,
                corner[0].taint,
                Breach("size", deed),
            )
        for each in copying_to(lanes, node, barrier) if barrier else [None]:
            _copy_box(op, tensor, corner, near, loads, each and each.phase, reduce)
            if each:
                deliver(lanes, node, each, tensor and tensor.map.width * prod(tensor.map.counts))

    return run
