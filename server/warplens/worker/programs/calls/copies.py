"""Copies and fills, in one to three dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warplens.worker.programs.calls.allocations import array_at
from warplens.worker.programs.errors import Code, Failed
from warplens.worker.programs.memory import Block
from warplens.worker.programs.process import Verb
from warplens.worker.programs.runtime import Int, Runtime, answers
from warplens.worker.programs.streams import Stream
from warplens_rules.analysis.programs.memory import Touch

# By `cudaMemcpyKind`: whether the source and the target are said to be on the device.
_DIRECTIONS = {0: (False, False), 1: (False, True), 2: (True, False), 3: (True, True), 4: (False, False)}
_BYTES_A_SECOND = 1e10


class Extent(NamedTuple):
    """`width` is in bytes."""

    width: int
    height: int = 1
    depth: int = 1


class Side(NamedTuple):
    """`pitch` is the bytes from one row to the next, and `slice_pitch` those from one slice to the next."""

    address: int
    pitch: int = 0
    slice_pitch: int = 0

    def span(self, extent: Extent) -> int:
        return (extent.depth - 1) * self.slice_pitch + (extent.height - 1) * self.pitch + extent.width

    def view(self, data: Any, start: int, extent: Extent) -> Any:
        return np.ndarray(extent[::-1], data.dtype, data, start, (self.slice_pitch, self.pitch, 1))


def _block(rt: Runtime, side: Side, extent: Extent, role: str, must_be_on_device: bool) -> Block | None:
    """None for the host's own memory."""
    block, span = rt.memory.near(side.address), side.span(extent)
    if extent.height > 1 and side.pitch < extent.width:
        raise Failed(
            Code.INVALID_PITCH, f"a row has {extent.width} bytes, and the {role}'s pitch is {side.pitch}"
        )
    if block is None:
        if not side.address or (must_be_on_device and not rt.memory.registered_at(side.address)):
            raise Failed(
                Code.INVALID_VALUE,
                f"its {role} is {'no device memory' if side.address else 'a null pointer'}",
                "out-of-bounds",
            )
        return None
    start = side.address - block.address
    if block.freed:
        raise Failed(
            Code.INVALID_VALUE, f"its {role} was freed on {rt.binary.where(block.freed)}", "out-of-bounds"
        )
    if start < 0 or start + span > block.size:
        verb = "reads" if role == "source" else "writes"
        raise Failed(
            Code.INVALID_VALUE,
            f"it {verb} bytes {start} to {start + span - 1} of {rt.described(block)}",
            "out-of-bounds",
        )
    return block


def _touch(block: Block, side: Side, extent: Extent, writes: bool) -> Touch:
    start, span, marks = side.address - block.address, side.span(extent), None
    if span != extent.width * extent.height * extent.depth:
        marks = np.zeros(span, bool)
        side.view(marks, 0, extent)[:] = True
    return Touch(block.allocation, writes, start, start + span, marks)


def _written(rt: Runtime, block: Block, side: Side, extent: Extent, is_set: Any = True) -> Touch:
    memory = block.allocation
    if memory.is_set is None and is_set is not True and not memory.is_on_host and not memory.symbol:
        memory.is_set = np.ones(block.size, bool)
    if memory.is_set is not None:
        side.view(memory.is_set, side.address - block.address, extent)[:] = is_set
    memory.note_change()
    rt.streams.time += side.span(extent) / _BYTES_A_SECOND
    return _touch(block, side, extent, writes=True)


def _rows(host: Side, offset: int, ours: Side, extent: Extent) -> list[tuple[int, ...]]:
    width, height, depth = extent
    if host.pitch == ours.pitch == width:
        width, height = width * height, 1
    return [
        (
            host.address + z * host.slice_pitch,
            host.pitch,
            offset + z * ours.slice_pitch,
            ours.pitch,
            width,
            height,
        )
        for z in range(depth)
    ]


def _copy(rt: Runtime, target: Side, source: Side, extent: Extent, kind: int, handle: int) -> None:
    """`handle` is a stream only if the call is an asynchronous one."""
    name, frames, memory = rt.call.name, rt.call.frames, rt.memory
    stream = rt.streams.of(handle if name.endswith("Async") else 0)
    if kind not in _DIRECTIONS:
        raise Failed(Code.INVALID_DIRECTION, f"{kind} is no direction")
    if not all(extent):
        return
    from_, to = (
        _block(rt, side, extent, role, is_on_device)
        for side, role, is_on_device in zip(
            (source, target), ("source", "target"), _DIRECTIONS[kind], strict=True
        )
    )

    def run() -> Sequence[Touch]:
        if (from_ and from_.freed) or (to and to.freed):
            raise rt.stop(
                "out-of-bounds",
                f"`{name}` on {rt.binary.where(frames)} is given memory that has been freed since.",
            )
        is_set: Any = True
        if from_ and from_.allocation.is_set is not None:
            is_set = source.view(from_.allocation.is_set, source.address - from_.address, extent).copy()
            if (to is None or to.allocation.is_on_host) and not is_set.all():
                what = f"{is_set.size - np.count_nonzero(is_set)} of the {is_set.size} bytes"
                rt.hints = [(f"`{name}` copies {what} from memory that nothing had written.", frames)]
        if from_ and to:
            data = source.view(from_.allocation.data, source.address - from_.address, extent)
            target.view(to.allocation.data, target.address - to.address, extent)[:] = data
        elif to:
            memory.move(Verb.FETCH, _rows(source, to.offset + target.address - to.address, target, extent))
        elif from_:
            memory.move(
                Verb.DELIVER, _rows(target, from_.offset + source.address - from_.address, source, extent)
            )
            rt.streams.time += source.span(extent) / _BYTES_A_SECOND
        else:
            packed = Side(0, extent.width, extent.width * extent.height)
            memory.staging(packed.span(extent))
            memory.move(Verb.FETCH, _rows(source, 0, packed, extent))
            memory.move(Verb.DELIVER, _rows(target, 0, packed, extent))
        read = [_touch(from_, source, extent, writes=False)] if from_ else []
        return [*read, _written(rt, to, target, extent, is_set)] if to else read

    rt.issue(stream, f"`{name}`", run)
    # Even an asynchronous copy into the host's own memory returns only when it is done.
    _finish(
        rt, stream, not name.endswith("Async") or (to is None and not memory.registered_at(target.address))
    )


def _finish(rt: Runtime, stream: Stream, waits: bool) -> None:
    if waits and stream.captured is None:
        rt.wait(stream)


@answers("cudaMemcpy cudaMemcpyAsync")
def _linear(rt: Runtime, target: int, source: int, size: int, kind: Int, stream: int) -> None:
    _copy(rt, Side(target), Side(source), Extent(size), kind, stream)


@answers("cudaMemcpyPeer cudaMemcpyPeerAsync")
def _peer(rt: Runtime, target: int, to: Int, source: int, from_: Int, size: int, stream: int) -> None:
    if to or from_:
        raise Failed(Code.INVALID_DEVICE, "there is only device 0")
    _linear(rt, target, source, size, 3, stream)


@answers("cudaMemcpyToSymbol cudaMemcpyToSymbolAsync")
def _to_symbol(rt: Runtime, symbol: int, source: int, size: int, offset: int, kind: Int, stream: int) -> None:
    if kind in (0, 2):
        raise Failed(Code.INVALID_DIRECTION, "its target is on the device")
    _linear(rt, rt.code.variable(symbol).address + offset, source, size, kind, stream)


@answers("cudaMemcpyFromSymbol cudaMemcpyFromSymbolAsync")
def _from_symbol(
    rt: Runtime, target: int, symbol: int, size: int, offset: int, kind: Int, stream: int
) -> None:
    if kind in (0, 1):
        raise Failed(Code.INVALID_DIRECTION, "its source is on the device")
    _linear(rt, target, rt.code.variable(symbol).address + offset, size, kind, stream)


@answers("cudaMemcpy2D cudaMemcpy2DAsync")
def _planar(
    rt: Runtime,
    target: int,
    its_pitch: int,
    source: int,
    pitch: int,
    width: int,
    height: int,
    kind: Int,
    stream: int,
) -> None:
    _copy(rt, Side(target, its_pitch), Side(source, pitch), Extent(width, height), kind, stream)


def _in_array(rt: Runtime, array: int, x: int, y: int, z: int = 0) -> Side:
    """`x` is in bytes."""
    block, format_ = array_at(rt, array)
    width, height, *_ = (*block.extent, 1)
    pitch = width * format_.size
    return Side(block.address + x + (y + z * height) * pitch, pitch, pitch * height)


@answers("cudaMemcpyToArray cudaMemcpyToArrayAsync")
def _to_array(
    rt: Runtime, array: int, x: int, y: int, source: int, size: int, kind: Int, stream: int
) -> None:
    _copy(rt, _in_array(rt, array, x, y), Side(source), Extent(size), kind, stream)


@answers("cudaMemcpyFromArray cudaMemcpyFromArrayAsync")
def _from_array(
    rt: Runtime, target: int, array: int, x: int, y: int, size: int, kind: Int, stream: int
) -> None:
    _copy(rt, Side(target), _in_array(rt, array, x, y), Extent(size), kind, stream)


@answers("cudaMemcpy2DToArray cudaMemcpy2DToArrayAsync")
def _rows_to_array(
    rt: Runtime,
    array: int,
    x: int,
    y: int,
    source: int,
    pitch: int,
    width: int,
    height: int,
    kind: Int,
    stream: int,
) -> None:
    _copy(rt, _in_array(rt, array, x, y), Side(source, pitch), Extent(width, height), kind, stream)


@answers("cudaMemcpy2DFromArray cudaMemcpy2DFromArrayAsync")
def _rows_from_array(
    rt: Runtime,
    target: int,
    pitch: int,
    array: int,
    x: int,
    y: int,
    width: int,
    height: int,
    kind: Int,
    stream: int,
) -> None:
    _copy(rt, Side(target, pitch), _in_array(rt, array, x, y), Extent(width, height), kind, stream)


@answers("cudaMemcpy3D cudaMemcpy3DAsync")
def _spatial(rt: Runtime, described: int, stream: int) -> None:
    *numbers, width, height, depth, kind = rt.memory.read(described, "19Ni")
    sides, element = [], 1
    for array, x, y, z, address, pitch, _, rows in (numbers[8:], numbers[:8]):
        # An array is counted in its elements, and makes the extent count in those too.
        element = array_at(rt, array)[1].size if array else element
        sides.append(
            _in_array(rt, array, x * element, y, z)
            if array
            else Side(address + x + (y + z * rows) * pitch, pitch, pitch * rows)
        )
    _copy(rt, sides[0], sides[1], Extent(width * element, height, depth), kind, stream)


@answers("cudaMemset cudaMemsetAsync")
def _fill(rt: Runtime, target: int, value: Int, size: int, stream: int) -> None:
    _fill_spatial(rt, target, 0, 0, value, size, 1, 1, stream)


@answers("cudaMemset2D cudaMemset2DAsync")
def _fill_planar(
    rt: Runtime, target: int, pitch: int, value: Int, width: int, height: int, stream: int
) -> None:
    _fill_spatial(rt, target, pitch, 0, value, width, height, 1, stream)


@answers("cudaMemset3D cudaMemset3DAsync")
def _fill_spatial(
    rt: Runtime,
    target: int,
    pitch: int,
    rows: int,
    value: Int,
    width: int,
    height: int,
    depth: int,
    handle: int,
) -> None:
    side, extent, is_async = (
        Side(target, pitch, pitch * rows),
        Extent(width, height, depth),
        rt.call.name.endswith("Async"),
    )
    stream = rt.streams.of(handle if is_async else 0)
    if not all(extent):
        return
    block = _block(rt, side, extent, "target", must_be_on_device=True)

    def run() -> Sequence[Touch]:
        if block is None:
            rt.memory.staging(width)[:] = value & 0xFF
            rt.memory.move(Verb.DELIVER, _rows(side, 0, Side(0), extent))
            return ()
        if block.freed:
            raise rt.stop("out-of-bounds", "The graph fills memory that has been freed since.")
        side.view(block.allocation.data, target - block.address, extent)[:] = value & 0xFF
        return [_written(rt, block, side, extent)]

    rt.issue(stream, f"`{rt.call.name}`", run)
    _finish(rt, stream, not is_async and (block is None or block.allocation.is_on_host))
