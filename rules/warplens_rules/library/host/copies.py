"""The CUDA runtime's copies and fills."""

from __future__ import annotations

from collections.abc import Callable

from warplens_rules.interpret.compile.code import is_const
from warplens_rules.library.host.api import ApiCall
from warplens_rules.library.host.host import Host
from warplens_rules.model import ir
from warplens_rules.model.types import (
    INT,
    UNSIGNED_CHAR,
    UNSIGNED_LONG,
    VOID,
    ArrayType,
    OpaqueType,
    PointerType,
    array_of,
    innermost,
    pointer_to,
)
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.host_records import (
    DEFAULTED,
    Allocation,
    BadArgument,
    Bulk,
    Fill,
    Mistake,
    Range,
    Stream,
    Transfer,
)
from warplens_rules.values.memory import Memory
from warplens_rules.values.origins import UNSET
from warplens_rules.values.taint import NOT_FROM_SOURCE
from warplens_rules.values.value import UNKNOWN_VALUE, ZERO, Ref, Value, number

_MOST_COPIED_BYTES = 4096
_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE = (Value(INT, code) for code in (1, 2, 3))
_ON_DEVICE = frozenset({"global", "constant"})
_UNKNOWN_SIZE = Value(UNSIGNED_LONG, None)
_UNKNOWN_POINTER = Value(pointer_to(VOID), None)


def copy_contents(h: Host, target: Value, source: Value, size: Value) -> None:
    """Small copies carry their values along, above all the pointers inside a struct."""
    memory, count = target.memory, number(size)
    if memory is None or memory.space == "literal":
        return
    h.mode.remember(memory)
    h.m.written.add(memory)
    known = isinstance(source.data, int) and isinstance(target.data, int) and count is not None
    if known and h.data and h.data.copy(target, source, count):
        return
    small = known and 0 < count <= _MOST_COPIED_BYTES
    block = (
        source.memory.get(source.data, array_of(UNSIGNED_CHAR, count)) if small and source.memory else None
    )
    if block is None:
        memory.forget()
    else:
        block.fill = block.fill or UNKNOWN_VALUE
        memory.fill = UNKNOWN_VALUE if memory.fill is DEFAULTED else memory.fill
        memory.put(target.data, block, count)


def _note_filled(pointer: Value, size: Value) -> None:
    memory, count = pointer.memory, number(size)
    if isinstance(memory, Allocation) and memory.filled is not None:
        exact = isinstance(pointer.data, int) and count is not None and pointer.data <= memory.filled
        memory.filled = max(memory.filled, pointer.data + count) if exact else None
        if memory.filled is not None and memory.size is not None and memory.filled >= memory.size:
            memory.filled = None


def _is_blank(memory: Memory | None) -> bool:
    if memory is None or memory.foreign:
        return False
    if memory.space == "global":
        return isinstance(memory, Allocation) and memory.filled == 0
    is_buffer = isinstance(memory, Allocation) or isinstance(memory.type, ArrayType)
    return is_buffer and memory.space == "host" and memory.fill in (None, DEFAULTED) and not memory.slots


def range_of(pointer: Value, size: Value, writes: bool) -> list[Range]:
    """Pageable memory is staged before the call returns, so none of it is in flight."""
    memory, start, count = pointer.memory, pointer.data, number(size)
    if memory is None or memory.space == "host" or not isinstance(start, int) or count is None:
        return []
    return [Range(memory, start, start + count, writes)]


def _check_pointer(call: ApiCall, event: Bulk, role: str, pointer: Value) -> None:
    call.h.heap.check_alive(pointer, call.node)
    null = number(pointer) == 0 and not pointer.taint & NOT_FROM_SOURCE and number(event.size)
    if pointer.origin is UNSET or (null and isinstance(pointer.type, PointerType)):
        kind: Mistake = "null-pointer" if null else "unset-pointer"
        call.h.log.emit(BadArgument(event.site, call.name, kind, event.nodes[role]))


def _note_short_copy(h: Host, event: Transfer, size: Value) -> None:
    memory, source, count = event.target.memory, event.source.memory, number(size)
    if memory is None:
        return
    h.heap.short_copies.pop(memory, None)
    short = event.target.data == 0 and count is not None and count < (memory.size or 0)
    if short and source is not None and source.space == "global" and memory not in h.heap.copied_to:
        h.heap.short_copies[memory] = (event, set())
    h.heap.copied_to.add(memory)


def _transfer(
    call: ApiCall,
    ends: tuple[Value, Value],
    size: Value,
    kind: Value,
    nodes: dict[str, ir.Node],
    stream: Stream | None,
    rows: tuple[Value, ...] | None = None,
) -> None:
    h, (target, source) = call.h, ends
    event = Transfer(h.m.site(call.node), target, size, nodes, rows, call.name, source, kind)
    _check_pointer(call, event, "target", target)
    _check_pointer(call, event, "source", source)
    event.source_is_blank, event.target_is_blank = _is_blank(source.memory), _is_blank(target.memory)
    h.log.emit(event)
    size = event.size if event.rows is None else _UNKNOWN_SIZE
    copy_contents(h, target, source, size)
    _note_filled(target, size)
    _note_short_copy(h, event, size)
    spans = [event.size] * 2
    if event.rows is not None:
        # Rows with gaps between them are known by their first.
        whole = binary("*", event.size, event.rows[2])
        spans = [whole if number(step) == number(event.size) else event.size for step in event.rows[:2]]
    ranges = range_of(target, spans[0], True) + range_of(source, spans[1], False)
    to, from_ = (end.memory.space if end.memory else "unknown" for end in ends)
    blocks, is_upload = "Async" not in call.name, to in _ON_DEVICE and from_ == "host"
    if blocks and is_upload:
        # It waits for its stream, and returns once the bytes are staged rather than when they arrive.
        h.log.wait(call.node, stream)
    h.log.issue(call.node, stream, *ranges)
    if blocks and is_upload:
        h.log.mark(call.node, stream, h.device.staged)
    # A copy into pageable memory returns when it is done, and one within the device at once, under any name.
    if to in ("host", "unknown") or (blocks and not is_upload and not {to, from_} <= _ON_DEVICE):
        h.log.wait(call.node, stream)
    if (
        not blocks
        and number(kind) == _DEVICE_TO_HOST.data
        and isinstance(target.memory, Allocation)
        and target.memory.foreign
    ):
        # Nothing else may rest on the guess that it is pinned, so the copy alone runs on.
        target.memory.may_be_pinned = True
        h.log.issue(call.node, stream, *range_of(target, spans[0], True))


def _copy(call: ApiCall) -> None:
    nodes = call.nodes(target=0, source=1, size=2, kind=3)
    _transfer(call, (call.pointer(0), call.value(1)), call.size(2), call.value(3), nodes, call.stream(4))


def _copy_peer(call: ApiCall) -> None:
    nodes = call.nodes(target=0, source=2, size=4)
    _transfer(call, (call.pointer(0), call.value(2)), call.size(4), _DEVICE_TO_DEVICE, nodes, None)


def _copy_2d(call: ApiCall) -> None:
    nodes, rows = call.nodes(target=0, source=2, size=4, kind=6), (call.size(1), call.size(3), call.size(5))
    ends = call.pointer(0), call.value(2)
    _transfer(call, ends, call.size(4), call.value(6), nodes, call.stream(7), rows)


def _copy_3d(call: ApiCall) -> None:
    """A copy of whole slices counts as one of all their rows; of any other only the direction is known."""
    sides = ("dst", "src")
    height, depth = call.member(0, "extent.height"), call.member(0, "extent.depth")
    whole = all(
        number(call.member(0, f"{side}Array")) == 0
        and all(number(call.member(0, f"{side}Pos.{axis}")) == 0 for axis in "xyz")
        and (number(depth) == 1 or number(call.member(0, f"{side}Ptr.ysize")) == number(height))
        for side in sides
    )
    target, source = (
        pointer if pointer.memory else _UNKNOWN_POINTER
        for pointer in (call.member(0, f"{x}Ptr.ptr") for x in sides)
    )
    count = binary("*", height, depth) if whole else _UNKNOWN_SIZE
    rows = (call.member(0, "dstPtr.pitch"), call.member(0, "srcPtr.pitch"), count)
    nodes = dict.fromkeys(("target", "source", "size"), call.node)
    width, kind = call.member(0, "extent.width"), call.member(0, "kind")
    _transfer(call, (target, source), width, kind, nodes, call.stream(1), rows)


def _is_symbol(value: Value) -> bool:
    return isinstance(value.memory, Allocation) and value.memory.symbol is not None


def _is_handle(node: ir.Node) -> bool:
    """Only a `const void *` picks the C function; for any other pointer C++ looks up a temporary."""
    target = node.type.target if isinstance(node, ir.Cast) and isinstance(node.type, ir.PointerTo) else None
    return target is not None and is_const(target) and "void" in target.text


def _symbol(call: ApiCall, index: int) -> Value:
    """The address of the device variable that an argument names."""
    if index >= len(call.operands):
        return _UNKNOWN_POINTER
    operand, written = call.operands[index], call.written(index)
    if isinstance(operand, Ref) and _is_symbol(operand):
        if operand.data and not operand.taint & NOT_FROM_SOURCE:
            call.reject("symbol-part", index)
        return operand.address()
    held = call.value(index)
    if isinstance(held.origin, ir.String) or getattr(held.memory, "allocator", "") == "std::string":
        call.reject("symbol-string", index)
    elif _is_symbol(held):
        typed = isinstance(held.type, PointerType) and held.type.target is not VOID
        if typed or (isinstance(written, ir.Cast) and not _is_handle(written)):
            call.reject("symbol-part" if held.data else "symbol-address", index)
        return held
    else:
        plain = not isinstance(operand.type, (PointerType, OpaqueType)) and isinstance(operand, Ref)
        memory = operand.memory if plain else held.memory
        if memory is not None and not memory.foreign and memory.space not in ("unknown", "literal"):
            call.reject("not-a-symbol", index)
    return _UNKNOWN_POINTER


def _copy_symbol(call: ApiCall) -> None:
    inward = "ToSymbol" in call.name
    start = _symbol(call, int(not inward)).retyped(pointer_to(UNSIGNED_CHAR))
    symbol = binary("+", start, call.m.known(call.value(3, ZERO)))
    ends = (symbol, call.value(1)) if inward else (call.value(0), symbol)
    kind = call.value(4, _HOST_TO_DEVICE if inward else _DEVICE_TO_HOST)
    nodes = call.nodes(target=0, source=1, size=2, **({"kind": 4} if len(call.operands) > 4 else {}))
    _transfer(call, ends, call.size(2), kind, nodes, call.stream(5))


def _symbol_address(call: ApiCall) -> None:
    h, symbol = call.h, _symbol(call, 1).memory
    size = Value(UNSIGNED_LONG, symbol.size if symbol else None)
    alias = h.heap.allocation("", "global", size, innermost(symbol.type) if symbol else VOID, call.node)
    h.m.forget(alias, 0)
    if symbol is not None:
        h.m.forget(symbol, 0)
    h.m.store(call.pointer_variable(0), alias.start(), call.node)


def _fill(call: ApiCall, event: Fill, stream: Stream | None) -> None:
    h, target = call.h, event.target
    size = event.size if event.rows is None else _UNKNOWN_SIZE
    _check_pointer(call, event, "target", target)
    h.log.emit(event)
    exact = h.data and h.data.fill(target, convert(event.value, UNSIGNED_CHAR), number(size))
    if not exact and target.memory is not None and target.memory.space != "host":
        h.mode.remember(target.memory)
        target.memory.forget()
    _note_filled(target, size)
    h.log.issue(call.node, stream, *range_of(target, size, True))
    if "Async" not in call.name and (target.memory is None or target.memory.space != "global"):
        h.log.wait(call.node, stream)


def _set(call: ApiCall) -> None:
    site, nodes = call.m.site(call.node), call.nodes(target=0, value=1, size=2)
    _fill(call, Fill(site, call.pointer(0), call.size(2), nodes, None, call.value(1)), call.stream(3))


def _set_2d(call: ApiCall) -> None:
    site, nodes = call.m.site(call.node), call.nodes(target=0, value=2, size=3)
    rows = (call.size(1), call.size(4))
    _fill(call, Fill(site, call.pointer(0), call.size(3), nodes, rows, call.value(2)), call.stream(5))


def _set_3d(call: ApiCall) -> None:
    site, nodes = call.m.site(call.node), call.nodes(target=0, value=1) | {"size": call.node}
    rows = (call.member(0, "pitch"), binary("*", call.member(2, "height"), call.member(2, "depth")))
    event = Fill(site, call.member(0, "ptr"), call.member(2, "width"), nodes, rows, call.value(1))
    _fill(call, event, call.stream(3))


_BLOCKING = {
    "cudaMemcpy": _copy,
    "cudaMemcpyPeer": _copy_peer,
    "cudaMemcpy2D": _copy_2d,
    "cudaMemcpy3D": _copy_3d,
    "cudaMemcpyToSymbol": _copy_symbol,
    "cudaMemcpyFromSymbol": _copy_symbol,
    "cudaMemset": _set,
    "cudaMemset2D": _set_2d,
    "cudaMemset3D": _set_3d,
}
COPIES: dict[str, Callable[[ApiCall], None]] = {
    **{name + mode: model for name, model in _BLOCKING.items() for mode in ("", "Async")},
    "cudaGetSymbolAddress": _symbol_address,
}
