"""WMMA, as C++ and as PTX. `models/nvcuda.h` has the types of its fragments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.library.asynchronous.elements import BITS
from warplens_rules.library.asynchronous.operands import is_in, misuse, placed_instruction
from warplens_rules.library.instructions.formats import vector
from warplens_rules.library.instructions.table import Form, Op, Refused, Step
from warplens_rules.library.lanes import Lanes
from warplens_rules.library.table import DEVICE, Call, primitive
from warplens_rules.library.tensor_cores.fragments import (
    Fragment,
    all_agree,
    all_take_part,
    bytes_of,
    fragments,
    lane_number,
    product,
    registers_of,
    unknown_registers,
)
from warplens_rules.library.tensor_cores.mma import formats_of, shape_of
from warplens_rules.model import ir
from warplens_rules.model.types import FLOAT, LONG, UNSIGNED, ArrayType, StructType, Type, extent
from warplens_rules.values.arithmetic import displace
from warplens_rules.values.conversions import convert, from_bits, spoiled_by, to_bits
from warplens_rules.values.threads import WARP
from warplens_rules.values.transfers import Breach, share
from warplens_rules.values.value import NOTHING, Ref, Value, bounds, number, unknown_from

_ALIGNMENT = 16
_USES = {"matrix_a": "a", "matrix_b": "b", "accumulator": "c"}
_ELEMENTS = {
    "__half": "f16",
    "__nv_bfloat16": "bf16",
    "float": "f32",
    "double": "f64",
    "signed char": "s8",
    "unsigned char": "u8",
    "int": "s32",
    "tf32": "tf32",
}


class _Tile(NamedTuple):
    """A fragment's matrix in memory: lines, rows or else columns, that are `stride` elements apart."""

    fragment: Fragment
    by_rows: bool
    start: Value
    stride: Value

    @property
    def lines(self) -> int:
        return self.fragment.rows if self.by_rows else self.fragment.columns

    @property
    def width(self) -> int:
        return BITS[self.fragment.element] // 8

    @property
    def order(self) -> Any:
        """The fragment's `places`, counted as memory has them."""
        rows, columns = np.divmod(self.fragment.places, self.fragment.columns)
        return self.fragment.places if self.by_rows else columns * self.fragment.rows + rows


def _is_one_tile(lanes: Lanes, node: ir.Node, tile: _Tile, what: str, is_whole: bool) -> bool:
    start, stride = tile.start, tile.stride
    if start.memory is not None and start.memory.space == "local":
        return is_in(lanes, node, start, "shared", what)
    if not is_whole:
        return True
    if not all_agree(lanes, node, start, f"{what} another pointer"):
        return False
    # The guide asks for 32 bytes, but NVIDIA's own samples step through 8-bit tiles by 16.
    grain = min(_ALIGNMENT, tile.fragment.bytes * WARP // tile.lines)
    if start.data is not None and start.memory is not None:
        deed = f"gives {what} a pointer that is no multiple of {grain} bytes into `{start.memory.name}`"
        misuse(lanes, node, start.data % grain != 0, start.taint, Breach("alignment", deed))
    if number(stride) is not None and stride.data * tile.width % grain:
        unit = grain // tile.width
        deed = f"gives {what} a leading dimension of {stride.data}, which is no multiple of {unit}"
        misuse(lanes, node, True, stride.taint, Breach("alignment", deed))
    return all_agree(lanes, node, stride, f"{what} another leading dimension")


def _share(lanes: Lanes, node: ir.Node, tile: _Tile) -> Ref:
    """The lanes take the tile's bytes in the order of memory."""
    m, lane, size = lanes.m, lane_number(lanes, node), tile.fragment.bytes
    in_line = Value(UNSIGNED, WARP // tile.lines)
    line, part = (convert(m.arithmetic(symbol, lane, in_line, node), LONG) for symbol in "/%")
    first, ref = Value(tile.start.type, None), Ref(share(size, 1, with_words=True), None)
    displace(tile.start, first, m.arithmetic("*", line, convert(tile.stride, LONG), node), tile.width)
    displace(first, ref, part, size)
    return ref


def _load(lanes: Lanes, node: ir.Node, tile: _Tile, what: str, type_: Type, count: int) -> list[Value]:
    is_whole, loaded = all_take_part(lanes, node, what), Value(type_, None)
    if _is_one_tile(lanes, node, tile, what, is_whole):
        lanes.warp_barrier(node)
        loaded = lanes.m.load(_share(lanes, node, tile), node)
        lanes.warp_barrier(node)
    data = bytes_of(lanes, list(loaded.data.values())) if is_whole and loaded.data.__class__ is dict else None
    if data is None:
        return unknown_registers(lanes, type_, count, [loaded])
    own = data.reshape(len(data), -1, tile.width)[:, tile.order].reshape(len(data), WARP, -1)
    registers = registers_of(lanes, own, type_)
    return registers * (count // len(registers))


def _store(lanes: Lanes, node: ir.Node, tile: _Tile, what: str, registers: Sequence[Value]) -> None:
    is_whole = all_take_part(lanes, node, what)
    if not _is_one_tile(lanes, node, tile, what, is_whole):
        if tile.start.memory is not None and lanes.m.guesses:
            lanes.m.forget(tile.start.memory)
        return
    ref, data = _share(lanes, node, tile), bytes_of(lanes, registers) if is_whole else None
    if data is None:
        (value,) = unknown_registers(lanes, ref.type, 1, registers)
    else:
        lines = np.empty((len(data), tile.order.size, tile.width), np.uint8)
        lines[:, tile.order] = data.reshape(len(data), WARP, -1, tile.width)
        value = vector(registers_of(lanes, lines, UNSIGNED), ref.type)
    lanes.warp_barrier(node)
    lanes.m.store(ref, value, node)
    lanes.warp_barrier(node)


# C++


class _Held(NamedTuple):
    """A variable of a `fragment` type, whose `x` is `array`. `by_rows` is None for an accumulator."""

    ref: Ref
    fragment: Fragment
    by_rows: bool | None
    array: ArrayType


def _word(argument: Any) -> str:
    return argument.name.rpartition("::")[2] if isinstance(argument, Type) else ""


def _held(call: Call, index: int) -> _Held | None:
    given = call.given[index]
    type_ = given.type
    if not isinstance(type_, StructType) or len(getattr(type_.scope, "arguments", ())) != 6:
        return None
    if (kind := type_.scope.cache.get(_Held) or _kind_of(type_)) is None:
        return None
    type_.scope.cache[_Held] = kind
    return _Held(given if isinstance(given, Ref) else call.m.temporary(given, call.node), *kind)


def _kind_of(type_: StructType) -> tuple[Fragment, bool | None, ArrayType] | None:
    if "x" not in type_.fields:
        return None
    use, *sizes, element, layout = type_.scope.arguments
    m, n, k = (number(each) if isinstance(each, Value) else None for each in sizes)
    array, kind = type_.fields["x"].type, _ELEMENTS.get(_word(element))
    if not (m and n and k and kind and _word(use) in _USES and isinstance(array, ArrayType) and array.size):
        return None
    fragment = fragments(m, n, k, kind, kind, kind, kind)["abc".index(_USES[_word(use)])]
    if (
        min(fragment.rows, fragment.columns) < 4
        or max(m, n, k) > WARP
        or not fragment.bytes
        or fragment.bytes % 4
    ):
        return None
    return fragment, {"row_major": True, "col_major": False}.get(_word(layout)), array


def _elements(call: Call, held: _Held, role: str) -> list[Value]:
    whole, element = call.m.load(held.ref, call.node), held.array.element
    parts = whole.data if whole.data.__class__ is dict else {}
    if sum(extent(each.type) for each in parts.values()) == held.array.size:
        return [parts[at] for at in sorted(parts)]
    if whole.data.__class__ is dict and whole.fill is None and not parts and (memory := held.ref.memory):
        deed = f"{role} `{memory.name}`, which nothing has filled or loaded"
        misuse(call.lanes, call.node, True, 0, Breach("unset-accumulator", deed, memory.node, None, memory))
    elif whole.fill is not None and whole.fill.data is not None:
        places = range(0, extent(held.array), extent(element))
        return [call.m.load(call.m.part(held.ref, at, element), call.node) for at in places]
    return [unknown_from(element, whole)]


def _assign(call: Call, held: _Held, elements: Sequence[Value]) -> Value:
    call.m.store(held.ref, vector(elements, held.ref.type), call.node)
    return NOTHING


def _check_rows(call: Call, tile: _Tile, index: int, what: str) -> None:
    """Where the pointer is written as an element of an array with rows, the lines have to be those."""
    written = (
        call.node.arguments[index]
        if isinstance(call.node, ir.Call) and len(call.node.arguments) > index
        else None
    )
    written = written.operand if isinstance(written, ir.Unary) and written.operator == "&" else written
    rows = tile.start.memory and tile.start.memory.type
    while (
        isinstance(rows, ArrayType) and isinstance(rows.element, ArrayType) and isinstance(written, ir.Index)
    ):
        rows, written = rows.element, written.base
    memory, stride = tile.start.memory, number(tile.stride)
    while isinstance(written, ir.Index):
        written = written.base
    if not (memory and isinstance(rows, ArrayType) and rows is not memory.type and rows.length and stride):
        return
    if (
        getattr(written, "identifier", None) != memory.name
        or extent(rows.element) != tile.width
        or tile.start.data is None
    ):
        return
    column = min(bounds(tile.start)) // tile.width % rows.length
    if stride % rows.length and column + (tile.lines - 1) * stride >= rows.length:
        apart = f"the rows of `{memory.name}` are {rows.length} elements apart"
        deed = f"gives {what} a leading dimension of {stride}, but {apart}"
        misuse(
            call.lanes,
            call.node,
            True,
            tile.stride.taint,
            Breach("stride", deed, memory.node, rows.length, memory),
        )


@primitive("load_matrix_sync store_matrix_sync", where=DEVICE, takes=3)
def _move_tile(call: Call) -> Value | None:
    stores, what = call.name.identifier.startswith("store"), f"`{call.name.identifier}`"
    held, layout = _held(call, stores), number(call.value(3)) if call.given[3:] else None
    if held is None or (held.by_rows is None and layout is None):
        return None
    by_rows = layout == 0 if held.by_rows is None else held.by_rows
    tile = _Tile(
        held.fragment, by_rows, call.value(not stores), convert(call.m.known(call.value(2)), UNSIGNED)
    )
    _check_rows(call, tile, not stores, what)
    if stores:
        _store(call.lanes, call.node, tile, what, _elements(call, held, "stores"))
        return NOTHING
    return _assign(
        call, held, _load(call.lanes, call.node, tile, what, held.array.element, held.array.length or 0)
    )


@primitive("fill_fragment", where=DEVICE, takes=2)
def _fill(call: Call) -> Value | None:
    if (held := _held(call, 0)) is None:
        return None
    value = call.m.coerce(call.given[1], held.array.element, call.node, call.f)
    return _assign(call, held, [value] * (held.array.length or 0))


@primitive("mma_sync", where=DEVICE, takes=4)
def _multiply(call: Call) -> Value | None:
    d, a, b, c = (_held(call, index) for index in range(4))
    if d is None or a is None or b is None or c is None:
        return None
    shapes = [each.fragment for each in (a, b, c, d)]
    if "".join(each.use for each in shapes) != "abcc" or not (
        (shapes[0].rows, shapes[1].columns) == shapes[2][1:3] == shapes[3][1:3]
        and shapes[0].columns == shapes[1].rows
    ):
        return None
    given = [
        _elements(call, each, role) for each, role in ((a, "multiplies"), (b, "multiplies"), (c, "adds to"))
    ]
    saturates = bool(call.given[4:] and number(call.value(4)))
    return _assign(
        call, d, product(call.lanes, call.node, "`mma_sync`", shapes, given, d.array.element, saturates)
    )


@primitive("__float_to_tf32", where=DEVICE, takes=1, gives=FLOAT, pure=True)
def _to_tf32(call: Call) -> Value:
    """Ties go away from zero."""
    value = convert(call.value(0), FLOAT)
    bits = to_bits(value)
    if bits is None:
        return unknown_from(FLOAT, value)
    is_finite = bits & 0x7F800000 != 0x7F800000
    return spoiled_by(from_bits(bits + 0x1000 * is_finite & 0xFFFFE000, FLOAT, value.taint), value)


# PTX


@placed_instruction("wmma.load wmma.store")
def _move_instruction(form: Form) -> Step:
    stores, (element,), by_rows, space = (
        form.name.endswith("store"),
        formats_of(form),
        form.word("row col") == "row",
        form.space(),
    )
    fragment = fragments(*shape_of(form), element, element, element, element)[
        "abcd".index(form.word("[abcd]") or "?")
    ]
    form.words("sync aligned")
    form.takes(2, 3)
    count, what = len(form.operands[stores].parts), f"`{form.name}`"
    if BITS[element] < 8 or not fragment.registers or count % fragment.registers:
        raise Refused

    def run(op: Op) -> None:
        length = Value(UNSIGNED, fragment.columns if by_rows else fragment.rows)
        tile = _Tile(
            fragment,
            by_rows,
            op.address(not stores, space),
            op.value(2, UNSIGNED) if op.operands[2:] else length,
        )
        if stores:
            _store(op.lanes, op.node, tile, what, op.values(1, fragment.register))
        else:
            op.give(0, *_load(op.lanes, op.node, tile, what, fragment.register, count))

    return run


@placed_instruction("wmma.mma")
def _multiply_instruction(form: Form) -> Step:
    named, saturates = formats_of(form), form.has("satfinite")
    d, a, b, c = named if len(named) == 4 else (named[0], "f16", "f16", named[1])
    shapes = fragments(*shape_of(form), a, b, c, d)
    form.words("sync aligned row col rn")
    form.takes(4)
    if BITS[a] < 8 or any(
        len(form.operands[at % 4].parts) < each.registers for at, each in enumerate(shapes, 1)
    ):
        raise Refused

    def run(op: Op) -> None:
        given = [op.values(index, shape.register) for index, shape in enumerate(shapes[:3], 1)]
        op.give(0, *product(op.lanes, op.node, "`wmma.mma`", shapes, given, shapes[3].register, saturates))

    return run
