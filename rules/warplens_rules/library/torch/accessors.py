"""PyTorch's tensor accessors: a pointer and the sizes of a tensor that is taken to be contiguous.

They are primitives, since a subscript written in C++ would cost a kernel ten times the operations.
"""

from __future__ import annotations

from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.library.table import Call, method
from warplens_rules.model.types import LONG, PointerType, StructType, array_of, extent
from warplens_rules.semantics.layout import parts
from warplens_rules.semantics.runtime_structs import ACCESSOR, accessor_of
from warplens_rules.values.arithmetic import binary, displace
from warplens_rules.values.conversions import convert
from warplens_rules.values.origins import PastAxis
from warplens_rules.values.taint import BLOCK_AXES, MADE_UP, SAMPLED
from warplens_rules.values.value import Ref, Value, both, number, unknown_from

# Sampled sizes can multiply to more than any memory holds.
_LONGEST_STRIDE = 1 << 32


def accessor(type_: StructType, pointer: Value, sizes: list[Value]) -> Value:
    return Value(type_, {at: item for (at, _), item in zip(parts(type_), (pointer, *sizes), strict=True)})


@method(ACCESSOR, "data size stride operator[]")
def _access(call: Call) -> Value | None:
    """None for an accessor whose tensor is out of sight."""
    m, base, name, given, node = call.m, call.this, call.name.identifier, call.given, call.node
    assert isinstance(base.type, StructType)
    pointer, *sizes = (m.read(m.field_of(base, field, node), node) for field in base.type.fields.values())
    if pointer.memory is None or not isinstance(pointer.type, PointerType):
        return None
    if len(given) != 1:
        return pointer if name == "data" else None
    index = convert(m.read(given[0], node), LONG)
    if name in ("size", "stride") and (axis := number(index)) in range(len(sizes)):
        return sizes[axis] if name == "size" else _product(sizes[axis + 1 :])
    if name != "operator[]":
        return None
    return _subscript(call, pointer, sizes, index)


def _subscript(call: Call, pointer: Value, sizes: list[Value], index: Value) -> Value:
    """An index past its axis travels with the row, to be judged if a thread comes to use the element."""
    assert isinstance(pointer.type, PointerType)
    stride, element = _product(sizes[1:]), pointer.type.target
    past = pointer.origin if isinstance(pointer.origin, PastAxis) else None
    if _leaves(call.m, index, sizes[0]):
        if _is_tied(call, index, sizes[0]):
            past = past or PastAxis(index, sizes[0], getattr(call.node, "base", call.node))
        elif not index.taint & MADE_UP:
            # An index from a replay's data is judged as it would be with a pointer.
            index = unknown_from(LONG, index)
    if (number(stride) or 0) > _LONGEST_STRIDE:
        index = unknown_from(LONG, index)
    row = accessor_of(element, len(sizes) - 1)
    place = Value(pointer.type, None) if row else Ref(element, None)
    displace(pointer, place, binary("*", index, stride) if row else index, extent(element))
    place.origin = past
    if past and isinstance(place, Ref):
        place.subscript = (past.subscript, array_of(element, past.extent.data), past.node)
    return accessor(row, place, sizes[1:]) if row else place


def _product(sizes: list[Value]) -> Value:
    total = Value(LONG, 1)
    for size in sizes:
        total = binary("*", total, size)
    return total


def _leaves(m: Interpreter, index: Value, size: Value) -> bool:
    if index.data is None or number(size) is None:
        return False
    return both(m.mask, (index.data < 0) | (index.data >= size.data)) is not False


def _is_tied(call: Call, index: Value, size: Value) -> bool:
    """Whether the extent has a say in the index. If not, a caller may well have made the axis longer."""
    launch = getattr(call.lanes, "launch", None) if call.m.side == "device" else None
    if launch is None or launch.guessed_grid or launch.guessed_block:
        return False
    taint = index.taint
    for bit, blocks in zip(BLOCK_AXES, launch.grid, strict=True):
        taint |= blocks.taint if index.taint & bit else 0
    return not size.taint & SAMPLED & ~taint
