"""Checks each access against its allocation: its bounds, its alignment and its address's arithmetic."""

from __future__ import annotations

from typing import Any

from warplens_rules.interpret.flow import Flow
from warplens_rules.judge import facts
from warplens_rules.judge.guards import Guards
from warplens_rules.judge.wording import name_of
from warplens_rules.model import ir
from warplens_rules.model.types import PACKED, StructType, extent, innermost
from warplens_rules.values.arithmetic import displace
from warplens_rules.values.conversions import as_int64
from warplens_rules.values.events import Access, Reach, Site
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import UNMODELLED
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import NULL_OFFSET, Ref, Value, at_lane, both, bounds, first_lane


class Bounds:
    def __init__(self, flow: Flow, threads: Threads, run: facts.KernelRun, guards: Guards) -> None:
        self.flow, self.threads, self.run, self._guards = flow, threads, run, guards
        # Addresses that left shared memory or wrapped around. Whom they meet there is by chance.
        self.strays: set[Value] = set()

    def access(self, access: Access) -> None:
        ref: Any = access.address
        valid = self.check(ref, access.site.node, access.kind != "read")
        if not valid and (ref.memory.space == "shared" or ref.wrap is not None):
            self.strays.add(ref)
        elif access.kind == "atomic" and access.scope < Reach.GRID and ref.memory.space != "shared":
            self.run.leave_open(access.site, "the scope of an atomic is not checked")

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
            elif memory.space != "local":
                self._leave_open(ref, node, "the size of an element of {} is not known")
            return True
        if ref.subscript is not None:
            self._check_field(ref, node, writes)
        low, high = (offsets, offsets) if offsets.__class__ is int else (ref.low, ref.high)
        outside = memory.size is not None and (low < 0 or high + ref.type.size > memory.size)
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
        # A flag may also have decided how large the host made a buffer.
        unsure = bool(flow.doubts) if isinstance(memory, Buffer) and memory.size is not None else flow.unsure
        if not (outside or punned or ref.wrap or low < NULL_OFFSET // 2):
            return True
        if unsure:
            if both(flow.mask, self._suspect(ref, punned)) is not False:
                self._leave_open(ref, node, f"an access may miss {{}}, {facts.UNDECIDED}")
            return True
        if ref.wrap is not None and self._wrapped(ref, node):
            return False
        if low < NULL_OFFSET // 2:
            null = both(flow.mask, offsets < NULL_OFFSET // 2)
            if null is not False:
                self.run.report(
                    facts.NullAccess(flow.site(node), self.threads.thread(first_lane(null)), ref.taint)
                )
                return False
        if outside:
            assert memory.size is not None
            bad = both(flow.mask, (offsets < 0) | (offsets > memory.size - ref.type.size))
            if bad is not False:
                furthest = int(self.threads.spread(offsets)[self.threads.spread(bad)].max())
                details = self._access(ref, node, writes, first_lane(bad))
                self.run.report(facts.OutOfBounds(*details, furthest, tuple(self._guards.passed(ref))))
                return False
        if punned and memory.space != "local" and not ref.cv & PACKED:
            bad = both(flow.mask, offsets & (alignment - 1) != 0)
            if bad is not False:
                self.run.report(facts.Misaligned(*self._access(ref, node, writes, first_lane(bad))))
        return True

    @staticmethod
    def _suspect(ref: Ref, punned: bool) -> Any:
        """The lanes for which one of the checks would fail."""
        assert ref.memory is not None
        offsets, size = ref.data, ref.memory.size
        bad = (
            offsets < NULL_OFFSET // 2
            if size is None
            else (offsets < 0) | (offsets > size - extent(ref.type))
        )
        if ref.wrap is not None:
            bad = bad | (as_int64(ref.wrap.exact) != offsets)
        return bad | (offsets & (ref.type.alignment - 1) != 0) if punned else bad

    def _check_field(self, ref: Ref, node: ir.Node, writes: bool) -> None:
        """An index past the end of an array inside a struct lands in the next field."""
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
            displace(field.whole(), element, index, extent(ref.type))
            self.check(element, node, writes)

    def _wrapped(self, ref: Ref, node: ir.Node) -> bool:
        assert ref.wrap is not None
        bad = both(self.flow.mask, as_int64(ref.wrap.exact) != ref.data)
        if bad is False:
            return False
        lane, step, wrap = first_lane(bad), extent(ref.type), ref.wrap
        exact, actual = (at_lane(data, lane) // step for data in (wrap.exact, ref.data))
        site = Site(wrap.node, self.flow.calls)
        use = self.flow.site(node)
        self.run.report(
            facts.Wrapped(
                site,
                self.threads.thread(lane),
                ref.taint,
                wrap.type,
                exact,
                actual,
                use,
                "address",
                ref.memory,
            )
        )
        return True

    def _access(self, ref: Value, node: ir.Node, writes: bool, lane: int) -> facts.Witnessed:
        return facts.witnessed(self.threads, self.flow.site(node), ref, writes, lane)

    def _leave_open(self, ref: Ref, node: ir.Node, reason: str) -> None:
        if (node, False) not in self.run.gaps and ref.memory is not None:
            self.run.leave_open(self.flow.site(node), reason.format(name_of(ref.memory)))
