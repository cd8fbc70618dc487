"""What one call of a library does with the program's buffers."""

from __future__ import annotations

from warplens_rules.library.host.api import ApiCall
from warplens_rules.library.host.containers import bare
from warplens_rules.library.host.copies import range_of
from warplens_rules.model import ir
from warplens_rules.model.types import LONG, PointerType, Type
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.host_records import Demand, Quantity, Range, Shortfall, Stream
from warplens_rules.values.origins import UNSET
from warplens_rules.values.taint import CHOSEN, SAMPLED
from warplens_rules.values.value import Value, number

ONE = Value(LONG, 1)


def count_at(call: ApiCall, index: int) -> Value:
    value = call.size(index)
    return convert(value, LONG) if number(value) is not None and not value.wrap else Value(LONG, None)


def pointer_at(call: ApiCall, index: int) -> Value:
    """A pointer, or the one inside an iterator of Thrust."""
    given = call.value(index)
    pointer = bare(given)
    return pointer.retyped(pointer.type, given.taint & CHOSEN)


def spanned(count: Value, step: Value, last: Value) -> Value:
    """The length of `count` pieces that start `step` apart. Unknown if any is empty or they run backwards."""
    is_plain = (number(count) or 0) > 0 and (number(last) or 0) > 0 and (number(step) or 0) >= 0
    return binary("+", binary("*", binary("-", count, ONE), step), last) if is_plain else Value(LONG, None)


class Job:
    """Arguments are named by their positions."""

    def __init__(self, call: ApiCall, *, on_device: bool = True, is_plan: bool = False) -> None:
        self.call, self.on_device, self.is_plan = call, on_device, is_plan
        self.site = call.m.site(call.node)
        # The argument that gives the length of all its buffers, where one does.
        self.count: ir.Node | None = None
        self._ranges: list[Range] = []

    def uses(
        self,
        index: int,
        count: Value,
        *,
        writes: bool,
        element: Type | None = None,
        unbroken: Value | None = None,
    ) -> None:
        """`count` elements, of which it may skip some past the first `unbroken`."""
        call, h, pointer = self.call, self.call.h, pointer_at(self.call, index)
        if not isinstance(pointer.type, PointerType):
            return
        element, memory = element or pointer.type.target, pointer.memory
        size, solid = (binary("*", x, Value(LONG, element.size)) for x in (count, unbroken or count))
        if (number(size) or 0) > 0:
            h.log.emit(Demand(self.site, call.name, pointer, size, element, writes, self.is_plan, self.count))
        if self.is_plan:
            return
        if pointer.origin is UNSET and number(size):
            call.reject("unset-pointer", index)
        if memory is None:
            return
        h.heap.check_alive(pointer, call.node)
        if self.on_device and memory.space == "host" and number(count) != 0 and not pointer.taint & CHOSEN:
            call.reject("host-pointer", index)
        if not (memory.foreign and (solid.taint | pointer.taint) & SAMPLED):
            self._ranges += range_of(pointer, solid, writes)
        if writes:
            call.m.forget(memory, 0)

    def may_write(self, index: int) -> None:
        """Whatever that argument leads to."""
        for memory in self.call.h.m.writable([self.call.value(index)], None):
            self.call.m.forget(memory, 0)

    def needs(self, index: int, kind: Quantity, given: Value, needed: Value) -> bool:
        """False if `given` is known to be less."""
        if number(given) is None or number(needed) is None or given.data >= needed.data:
            return True
        call = self.call
        call.h.log.emit(Shortfall(self.site, call.name, call.written(index), kind, given, needed))
        return False

    def start(self, stream: Stream | None) -> None:
        self.call.h.log.issue(self.call.node, stream, *self._ranges)
