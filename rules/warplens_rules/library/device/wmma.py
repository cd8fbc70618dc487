"""What WMMA reads, writes and synchronises. Its products are not computed."""

from __future__ import annotations

from typing import Any

from warplens_rules.library.table import DEVICE, Call, method, primitive
from warplens_rules.model.types import FLOAT, INT, LONG, OpaqueType, PointerType, Type, array_of
from warplens_rules.values.arithmetic import displace
from warplens_rules.values.taint import EXCHANGED, LOADED, THREAD
from warplens_rules.values.value import NOTHING, Ref, Value, both, lanes_value, number

_ELEMENTS = OpaqueType("fragment::x", "fragment::x")


@primitive("fill_fragment", where=DEVICE)
@primitive("mma_sync bmma_sync", where=DEVICE, exact=False)
def _changes_fragment(call: Call) -> Value:
    return NOTHING


@primitive("load_matrix_sync store_matrix_sync", where=DEVICE, takes=3, exact=False)
def _move_tile(call: Call) -> Value:
    """A warp moves a whole tile. Each lane is taken to move one row of it."""
    m, lanes, node, stores = call.m, call.lanes, call.node, call.name.identifier.startswith("store")
    fragment, pointer = call.given[stores], call.value(not stores)
    stride, described = call.value(2), list(getattr(fragment.type, "arguments", ()))
    sizes = [number(x) if isinstance(x, Value) else None for x in described[1:4]]
    layout = " ".join(map(_spelled, (*described[5:], *call.given[3:])))
    if len(sizes) < 3 or None in sizes or not isinstance(pointer.type, PointerType) or "_major" not in layout:
        return m.opaque_call("this use of WMMA", call.given, node)
    height, width, depth = sizes
    use = _spelled(described[0])
    rows, columns = (
        (height, depth) if "matrix_a" in use else (depth, width) if "matrix_b" in use else (height, width)
    )
    if "col_major" in layout:
        rows, columns = columns, rows
    element, mask = pointer.type.target, m.mask
    ref = Ref(array_of(element, columns), None)
    row = lanes_value(LONG, lanes.threads.lane_in_warp, THREAD)
    displace(pointer, ref, m.arithmetic("*", row, stride, node), element.size or 1)
    lanes.warp_barrier(node)
    m.mask = both(mask, lanes.threads.lane_in_warp < rows)
    if stores:
        m.store(ref, Value(ref.type, None, EXCHANGED), node)
    else:
        lanes.access(ref, node, "read")
    m.mask = mask
    lanes.warp_barrier(node)
    return NOTHING


def _spelled(item: Any) -> str:
    return item.name if isinstance(item, Type) else str(getattr(item, "origin", ""))


@method("fragment", ".x", where=DEVICE, gives=_ELEMENTS)
def _elements(call: Call) -> Value:
    return Value(_ELEMENTS, None)


@method("fragment", ".num_elements .num_storage_elements", where=DEVICE, gives=INT)
def _count(call: Call) -> Value:
    """It differs between architectures."""
    return Value(INT, None)


@method(_ELEMENTS.identifier, "operator[]", where=DEVICE, gives=FLOAT)
def _element(call: Call) -> Value:
    return Value(FLOAT, None, LOADED | THREAD)
