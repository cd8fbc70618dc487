"""The functions that the driver links to compiled code: `printf`, `assert`, `malloc` and `free`."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from warplens_rules.library.instructions.table import Op
from warplens_rules.model import ir
from warplens_rules.model.types import DOUBLE, INT, LONG, UNSIGNED_LONG, Type
from warplens_rules.modes.compiled.loaded import LoadedModule
from warplens_rules.modes.compiled.running import Unimplemented
from warplens_rules.modes.exact.printf import printed
from warplens_rules.values.value import Value, at_lane, lanes_value, ref_at

_FIELD = re.compile(r"%[-+ #0]*(\*|\d*)(?:\.\d*)?(h|ll|l|)([a-zA-Z%])")
_MOST_OUTPUT = 1 << 17
# A GPU's heap, unless the host asks for more.
_HEAP_BYTES = 8 << 20


class Host(Protocol):
    loaded: LoadedModule

    def bytes_from(self, address: int, lane: int) -> Any:
        """What that lane finds from the address to the end of its allocation; None if it is no address."""


def _argument(op: Op, address: Value, type_: Type = UNSIGNED_LONG) -> Any:
    return op.m.load(ref_at(op.pointer(address), type_), op.node).data


def _give(op: Op, results: list[Value], value: Value) -> None:
    for address in results:
        op.m.store(ref_at(op.pointer(address), value.type), value, op.node)


def _active(op: Op) -> list[int]:
    lanes: list[int] = np.flatnonzero(op.lanes.threads.spread(op.m.mask)).tolist()
    return lanes


def _text(host: Host, address: int, lane: int) -> str:
    data = host.bytes_from(address, lane)
    if data is None:
        raise Unimplemented("a `printf` of a string that is not there")
    text: str = data[:_MOST_OUTPUT].tobytes().partition(b"\0")[0].decode(errors="replace")
    return text


def _arguments(host: Host, op: Op, form: str, address: int, lane: int) -> list[Value]:
    """They lie one after another, each aligned to its size."""
    data, at, found = host.bytes_from(address, lane), 0, list[Value]()
    for width, length, kind in _FIELD.findall(form):
        code = "d" if kind in "fFeEgGaA" else "q" if kind in "sp" or "l" in length else "i"
        for each in "" if kind == "%" else "i" * (width == "*") + code:
            size = struct.calcsize(each)
            at = -(-at // size) * size + size
            if data is None or at > data.size:
                return found
            (number,) = struct.unpack_from(each, data, at - size)
            found.append(Value({"d": DOUBLE, "q": LONG, "i": INT}[each], number))
        if kind == "s":
            found[-1].origin = ir.String(op.node.at, _text(host, found[-1].data, lane))
    return found


def _print(host: Host, op: Op, results: list[Value], given: list[Value]) -> None:
    device, lines = op.m.lanes.device, []
    forms, lists, room = _argument(op, given[0]), _argument(op, given[1]), _MOST_OUTPUT - len(device.output)
    for lane in _active(op):
        if room > 0:
            form = _text(host, at_lane(forms, lane), lane)
            try:
                lines.append(printed(form, _arguments(host, op, form, at_lane(lists, lane), lane), lane))
            except ValueError as error:
                raise Unimplemented(str(error)) from None
            room -= len(lines[-1])
    device.output += "".join(lines)
    _give(op, results, Value(INT, 0))


def _allocate(host: Host, op: Op, results: list[Value], given: list[Value]) -> None:
    loaded, sizes, addresses = (
        host.loaded,
        _argument(op, given[0]),
        np.zeros(op.lanes.threads.count, np.int64),
    )
    room = _HEAP_BYTES - sum(memory.size or 0 for memory in loaded.heap)
    for lane in _active(op):
        if 0 <= (size := at_lane(sizes, lane)) <= room:
            memory = loaded.allocate("", np.full(size, 0xFF, np.uint8))
            loaded.heap.add(memory)
            addresses[lane], room = loaded.windows.address_of(memory), room - size
    _give(op, results, lanes_value(UNSIGNED_LONG, addresses, 0))


def _free(host: Host, op: Op, results: list[Value], given: list[Value]) -> None:
    loaded, addresses = host.loaded, _argument(op, given[0])
    starts = [address for lane in _active(op) if (address := at_lane(addresses, lane))]
    for start, owner in [(start, loaded.windows.owner(start, start)) for start in starts]:
        if owner is None or owner[1] != start or owner[0] not in loaded.heap:
            raise Unimplemented("a `free` of what `malloc` did not give, or of what is freed already")
        loaded.heap.remove(owner[0])
        loaded.free(owner[0])


FUNCTIONS: dict[str, Callable[[Host, Op, list[Value], list[Value]], object]] = {
    "vprintf": _print,
    "__assertfail": lambda host, op, results, given: op.m.abort(op.node),
    "malloc": _allocate,
    "free": _free,
}
