"""Checks each access against its allocation: its bounds, its alignment and its address's arithmetic."""

from __future__ import annotations

import re
from typing import Any

from warplens_rules.interpret.flow import Flow
from warplens_rules.judge import facts
from warplens_rules.judge.guards import Guards
from warplens_rules.judge.wording import name_of
from warplens_rules.model import ir
from warplens_rules.model.types import PACKED, StructType, extent, innermost
from warplens_rules.values.arithmetic import displace
from warplens_rules.values.conversions import as_int64
from warplens_rules.values.events import Access, Gap, Site
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.origins import PastAxis
from warplens_rules.values.taint import NOT_FROM_SOURCE, UNMODELLED
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import NULL_OFFSET, Ref, Value, at_lane, both, bounds, first_lane

_ABOUT_BOUNDS = re.compile(r"an (?:index into .* is not known|(?:access may miss|index may leave) .*decided)")


def is_about_bounds(gap: Gap) -> bool:
    """Whether all that it leaves open is if an access stays inside its memory."""
    return _ABOUT_BOUNDS.fullmatch(gap.reason) is not None


class Bounds:
    def __init__(self, flow: Flow, threads: Threads, run: facts.KernelRun, guards: Guards) -> None:
        self.flow, self.threads, self.run, self._guards = flow, threads, run, guards
        # Addresses that left shared memory or wrapped around. Whom they meet there is by chance.
        self.strays: set[Value] = set()
        # The accesses that were made at a known index.
        self.located: set[ir.Node] = set()

    def access(self, access: Access) -> None:
        ref: Any = access.address
        valid = self.check(ref, access.site.node, access.kind != "read")
        if not valid and (ref.memory.space == "shared" or ref.wrap is not None):
            self.strays.add(ref)

    def check(self, ref: Ref, node: ir.Node, writes: bool) -> bool:
        """Reports an access that is misaligned, or that leaves its allocation and so gives False."""
        memory, offsets, flow = ref.memory, ref.data, self.flow
        assert memory is not None
        if offsets is None or ref.type.size is None:
            if memory.size == 0 and memory.space == "shared":
                self.run.report(
                    facts.OutOfBounds(*self._access(ref, node, writes, first_lane(flow.mask)), 0, ())
                )
            elif offsets is None:
                self._leave_open(ref, node, "an index into {} is not known")
            elif memory.space != "local" and (writes or memory.node is None or memory.type is not ref.type):
                # Reading a whole variable, such as a texture, leaves nothing to check.
                self._leave_open(ref, node, "the size of an element of {} is not known")
            return True
        self.located.add(node)
        if ref.subscript is not None:
            self._check_field(ref, node, writes)
        low, high = (offsets, offsets) if offsets.__class__ is int else (ref.low, ref.high)
        outside = memory.size is not None and bool(low < 0 or high + ref.type.size > memory.size)
        if memory.space == "local" and not (outside or ref.wrap) and low >= 0:
            return True
        if ref.taint & UNMODELLED and memory.space != "local":
            # It has stepped over elements of unknown size.
            self._leave_open(ref, node, "an index into {} is not known")
            return True
        alignment = ref.type.alignment
        own = innermost(memory.type)
        punned = alignment > own.alignment or memory.type.size is None
        punned = punned or (ref.type is not own and alignment > 1 and not isinstance(own, StructType))
        if not (outside or punned or ref.wrap or low < NULL_OFFSET // 2):
            return True
        fault = self._fault(ref, node, writes, outside, punned)
        # A flag may also have decided how large the host made a buffer.
        unsure = bool(flow.doubts) if isinstance(memory, Buffer) and memory.size is not None else flow.unsure
        if fault and unsure:
            self._leave_open(ref, node, f"an access may miss {{}}, {facts.UNDECIDED}")
        elif fault:
            self.run.report(fault)
        return unsure or fault is None or isinstance(fault, facts.Misaligned)

    def _fault(
        self, ref: Any, node: ir.Node, writes: bool, outside: bool, punned: bool
    ) -> facts.Fault | None:
        memory, offsets, wrap, mask, threads = ref.memory, ref.data, ref.wrap, self.flow.mask, self.threads
        if wrap is not None and (bad := both(mask, as_int64(wrap.exact) != offsets)) is not False:
            lane, site = first_lane(bad), Site(wrap.node, self.flow.calls)
            exact, actual = (at_lane(data, lane) // extent(ref.type) for data in (wrap.exact, offsets))
            details = (wrap.type, exact, actual, self.flow.site(node))
            return facts.Wrapped(site, threads.thread(lane), ref.taint, *details, "address", memory)
        if bounds(ref)[0] < NULL_OFFSET // 2 and (bad := both(mask, offsets < NULL_OFFSET // 2)) is not False:
            return facts.NullAccess(self.flow.site(node), threads.thread(first_lane(bad)), ref.taint)
        bad = outside and both(mask, (offsets < 0) | (offsets > memory.size - ref.type.size))
        if bad is not False:
            furthest, guards = (
                int(threads.spread(offsets)[threads.spread(bad)].max()),
                self._guards.passed(ref),
            )
            return facts.OutOfBounds(
                *self._access(ref, node, writes, first_lane(bad)), furthest, tuple(guards)
            )
        may_be_off = punned and memory.space != "local" and not ref.cv & PACKED
        if may_be_off and (bad := both(mask, offsets & (ref.type.alignment - 1) != 0)) is not False:
            return facts.Misaligned(*self._access(ref, node, writes, first_lane(bad)))
        return None

    def _check_field(self, ref: Ref, node: ir.Node, writes: bool) -> None:
        """An index past the end of an array inside a struct lands in the next field, and one past a
        tensor's axis in the next row."""
        assert ref.subscript is not None and ref.memory is not None
        index, array, named = ref.subscript
        low, high = bounds(index)
        if low >= 0 and high * extent(ref.type) < extent(array):
            return
        if self.flow.doubts:
            self._leave_open(ref, node, f"an index may leave an array in {{}}, {facts.UNDECIDED}")
        else:
            element = Ref(ref.type, None)
            field = Memory(" ".join(named.text.split()), "local", array.size, array, None)
            if isinstance(ref.origin, PastAxis):
                field.size_taint = ref.origin.extent.taint & NOT_FROM_SOURCE
            displace(field.whole(), element, index, extent(ref.type))
            self.check(element, node, writes)

    def _access(self, ref: Value, node: ir.Node, writes: bool, lane: int) -> facts.Witnessed:
        return facts.witnessed(self.threads, self.flow.site(node), ref, writes, lane)

    def _leave_open(self, ref: Ref, node: ir.Node, reason: str) -> None:
        if (node, False) not in self.run.gaps and ref.memory is not None:
            self.run.leave_open(self.flow.site(node), reason.format(name_of(ref.memory)))
