"""Memory as the sampled mode sees it: whatever the host is not known to have put there is unknown."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

from warplens_rules.judge.conflicts import LoadedAt
from warplens_rules.judge.facts import UNDECIDED
from warplens_rules.library.device.modelling import is_of_model
from warplens_rules.model.types import PointerType
from warplens_rules.modes.lanes import DeviceLanes
from warplens_rules.modes.sampled.pointees import Pointees
from warplens_rules.values.events import Access
from warplens_rules.values.memory import Buffer
from warplens_rules.values.taint import LOADED, SIGNALLED, VARYING
from warplens_rules.values.value import Value, both, unknown_from


class SampledLanes(DeviceLanes):
    # How many times a compare-and-swap has expected a value that an atomic gave.
    retries = 0

    def _loaded(self, ref: Value) -> Value:
        value = Value(ref.type, None, ref.taint | LOADED)
        value.sources = ref.sources if ref.data is None else (LoadedAt(ref.data),)
        if ref.memory is not None and ref.memory.space == "shared" and len(self.threads.blocks) > 1:
            value.taint |= self.threads.in_grid & ~self.threads.in_block
        return value

    @cached_property
    def _pointees(self) -> Pointees:
        return Pointees()

    def _free_pointer(self, access: Access) -> Value | None:
        """One that a whole block loads from one place, where the host has put it, is like an argument."""
        ref, memory = access.address, access.address.memory
        if memory is None or ref.data is None or memory.space == "shared" or memory.slots:
            return None
        if ref.data.__class__ is not int and ref.taint & self.threads.in_block:
            return None
        is_stored = any(each.kind != "read" for each in self.judge.log.accesses.get(memory, ()))
        return None if is_stored else self._pointees.pointer_at(ref, access.site.node)

    def contents(self, access: Access) -> Value:
        ref = access.address
        if ref.type.__class__ is PointerType and (pointer := self._free_pointer(access)):
            return pointer
        memory, value = ref.memory, self._loaded(ref)
        if not isinstance(memory, Buffer) or not memory.slots or self.run.use(memory).writes:
            return value
        if ref.data.__class__ is int:
            found = memory.get(ref.data, ref.type)
            if found is not None and ref.type.is_aggregate:
                found.fill = value
            return found.retyped(ref.type) if found else value
        targets = [item.memory for item in memory.slots.values() if item.type.name == ref.type.name]
        if targets and all(target is not None and target.space == "host" for target in targets):
            value.memory = targets[0]
        return value

    def keep(self, access: Access, value: Value) -> None:
        ref: Any = access.address
        if value.data.__class__ is dict:
            value = unknown_from(value.type, value)
        garbage = value.garbage
        if garbage is not None and both(access.guard, garbage.lanes) is False:
            value = Value(value.type, None)
        elif garbage is not None and access.doubts:
            self.gap(access.site.node, f"a value that nothing has set may be stored, {UNDECIDED}")
            value = Value(value.type, None)
        elif garbage is not None and ref.memory.space != "shared":
            # What a library leaves undefined is no mistake until it is kept.
            is_left_open = is_of_model(
                getattr(garbage.fact, "memory", None), self.launch.instance.scope.world
            )
            self.run.report(replace(garbage.fact, site=access.site) if is_left_open else garbage.fact)
        self.judge.freshness.write(ref, access.guard, value)

    def apply(self, atomic: Access, operands: list[Value]) -> Value:
        self.retries += atomic.operation == "CAS" and bool(operands[0].taint & SIGNALLED)
        return Value(atomic.address.type, None, atomic.address.taint | LOADED | VARYING)
