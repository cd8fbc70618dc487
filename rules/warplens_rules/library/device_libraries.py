"""Small summaries of WMMA, CUB, textures and cuRAND: what they read, write and synchronise."""

from __future__ import annotations

import re
from typing import Any

from warplens_rules.judge.facts import Party, Race
from warplens_rules.model.ir import Node
from warplens_rules.model.types import FLOAT, INT, LONG, UNKNOWN, PointerType, Type, array_of
from warplens_rules.modes.sampled.lane_machine import LaneMachine
from warplens_rules.semantics.entities import Foreign
from warplens_rules.values.arithmetic import displace
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import EXCHANGED, LOADED, THREAD, UNMODELLED, VARYING
from warplens_rules.values.threads import WARP
from warplens_rules.values.value import NOTHING, Ref, Value, both, lanes_value, number, unknown_from

_TEXTURE = re.compile(r"tex(1D|2D|3D|Cubemap)\w*|surf(1D|2D|3D|Cubemap)\w*")
_RANDOM = re.compile(r"curand(_\w+)?|skipahead\w*")
_CUB_COLLECTIVE = re.compile(r"(Block|Warp)[A-Z]\w+")
# What only changes its first argument, a fragment or a generator's state.
_FRAGMENT_OPERATIONS = ("fill_fragment", "mma_sync", "bmma_sync")


def library_function(
    m: LaneMachine, name: Foreign, type_: Type, given: list[Value], node: Node
) -> Value | None:
    identifier = name.identifier
    if identifier in _FRAGMENT_OPERATIONS:
        return NOTHING
    if identifier in ("load_matrix_sync", "store_matrix_sync") and len(given) >= 3:
        return _move_tile(m, identifier.startswith("store"), given, node)
    if _TEXTURE.fullmatch(identifier) or _RANDOM.fullmatch(identifier):
        values = [m.read(item, node) for item in given]
        for item in values:
            if item.memory is not None:
                m.forget(item.memory, LOADED | VARYING)
        wanted = name.arguments[0] if name.arguments and isinstance(name.arguments[0], Type) else FLOAT
        result = unknown_from(wanted, *values)
        result.taint = result.taint & ~UNMODELLED | LOADED | (VARYING if identifier[0] == "c" else 0)
        return result
    is_collective = _CUB_COLLECTIVE.fullmatch(identifier) and name.arguments and len(given) < 2
    is_functor = name.path.startswith(("cub::", "cg::", "cooperative_groups::")) and not given
    if is_collective or (is_functor and not identifier.isupper()):
        return with_storage(Value(type_, None), given)
    return None


def _move_tile(m: LaneMachine, stores: bool, given: list[Value], node: Node) -> Value:
    """A warp moves a whole tile. Each lane is taken to move one row of it."""
    fragment, pointer = given[stores], m.read(given[not stores], node)
    stride, described = m.read(given[2], node), list(getattr(fragment.type, "arguments", ()))
    sizes = [number(x) if isinstance(x, Value) else None for x in described[1:4]]
    layout = " ".join(map(_spelled, (*described[5:], *given[3:])))
    if len(sizes) < 3 or None in sizes or not isinstance(pointer.type, PointerType) or "_major" not in layout:
        return m.opaque_call("this use of WMMA", given, node)
    height, width, depth = sizes
    use = _spelled(described[0])
    rows, columns = (
        (height, depth) if "matrix_a" in use else (depth, width) if "matrix_b" in use else (height, width)
    )
    if "col_major" in layout:
        rows, columns = columns, rows
    element, mask = pointer.type.target, m.mask
    ref = Ref(array_of(element, columns), None)
    row = lanes_value(LONG, m.threads.lane_in_warp, THREAD)
    displace(pointer, ref, m.arithmetic("*", row, stride, node), element.size or 1)
    m.warp_barrier(node)
    m.mask = both(mask, m.threads.lane_in_warp < rows)
    if stores:
        m.store(ref, Value(ref.type, None, EXCHANGED), node)
    else:
        m.access(ref, node, "read")
    m.mask = mask
    m.warp_barrier(node)
    return NOTHING


def _spelled(item: Any) -> str:
    return item.name if isinstance(item, Type) else str(getattr(item, "origin", ""))


def with_storage(collective: Value, given: list[Value]) -> Value:
    """A CUB object remembers the shared memory that it was given."""
    if (
        len(given) == 1
        and given[0].data.__class__ is int
        and getattr(given[0].memory, "space", "") == "shared"
    ):
        collective.origin = given[0].memory
    return collective


def _block_collective(m: LaneMachine, storage: Any, node: Node) -> None:
    """The whole block has to call it, and a barrier has to come between two uses of its storage."""
    site, threads = m.site(node), m.threads
    m.barriers.block(site, m.mask, m.exit.mask, m.path, not m.doubts)
    if not isinstance(storage, Memory) or m.doubts or threads.per_block <= WARP:
        return
    earlier, barriers = m.collectives.get(storage, (site, -1))
    m.collectives[storage] = (site, m.barrier_count)
    if barriers == m.barrier_count and m.facts.stopped is None:
        first, second = Party(earlier, threads.thread(0), "read"), Party(site, threads.thread(WARP), "write")
        m.watcher.report(Race(site, second.thread, 0, storage, None, storage.type, first, second, "block"))


def library_method(m: LaneMachine, base: Value, name: str, given: list[Value], node: Node) -> Value | None:
    identifier = getattr(base.type, "identifier", "")
    if base.origin is _FRAGMENT_DATA:
        return Value(FLOAT, None, LOADED | THREAD)
    if not _CUB_COLLECTIVE.fullmatch(identifier):
        return None
    if identifier in ("BlockReduce", "BlockScan"):
        _block_collective(m, base.origin, node)
    m.watcher.cut("block" if identifier.startswith("Block") else "warp")
    taint = LOADED | EXCHANGED | THREAD
    reduces = identifier.endswith("Reduce")
    for memory in () if reduces else m.writable(given, None):
        m.forget(memory, taint)
    return Value(given[0].type if reduces and given and given[0].type.size else UNKNOWN, None, taint)


_FRAGMENT_DATA = object()


def library_field(base: Value, name: str) -> Value | None:
    if getattr(base.type, "identifier", "") != "fragment":
        return None
    if name == "x":
        data = Value(UNKNOWN, None)
        data.origin = _FRAGMENT_DATA
        return data
    # The count of its elements differs between architectures.
    return Value(INT, None)
