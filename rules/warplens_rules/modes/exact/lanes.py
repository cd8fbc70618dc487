"""Memory as the exact mode sees it: real bytes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from warplens_rules.interpret.machine import Machine
from warplens_rules.judge.batches import Batches
from warplens_rules.judge.wording import Where
from warplens_rules.model import ir
from warplens_rules.modes.exact.atomics import apply_atomic
from warplens_rules.modes.exact.data_memory import Unmodelled, gather, scatter
from warplens_rules.modes.exact.printf import printed
from warplens_rules.modes.exact.stops import Halt, Stops
from warplens_rules.modes.lanes import DeviceLanes
from warplens_rules.modes.launch import Launch
from warplens_rules.values.events import THREADS, Access, AccessKind, Agent
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import LOADED
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Ref, Value, unknown_from

_MOST_OUTPUT = 1 << 17
# Lanes run in lockstep, so one that waits for another's lock would wait for ever.
_MOST_FRUITLESS_SWAPS = 1000


@dataclass
class Device:
    """What lasts from one batch of blocks to the next. `deadline` is in `time.monotonic`'s terms."""

    where: Where
    deadline: float
    bytes: dict[Memory, Any] = field(default_factory=dict)
    variables: dict[ir.Variable, Memory] = field(default_factory=dict)
    batches: Batches = field(default_factory=Batches)
    output: str = ""
    unwritten_read: Halt | None = None


class ExactLanes(DeviceLanes):
    def __init__(self, m: Machine, launch: Launch, threads: Threads, device: Device) -> None:
        super().__init__(m, launch, threads)
        self.device = device
        self.stops = Stops(m, self.run, device.where)
        self._shared: dict[Memory, Any] = {}
        self._fruitless_swaps = 0

    def _place(self, ref: Value, node: ir.Node) -> tuple[Any, Any]:
        """The bytes, and each lane's offset in them."""
        memory = ref.memory
        self.stops.at_fault()
        if memory is not None and memory.size is None:
            self.stops.refuse(node, f"the type `{memory.type.name}`")
        if memory is None or ref.data is None or memory.size is None:
            self.stops.lacks(ref, node, "the address")
        if memory.space != "shared":
            return self.device.bytes[memory], ref.data
        if memory not in self._shared:
            # What nothing has written reads as NaN, or -1.
            self._shared[memory] = np.full(memory.size * len(self.threads.blocks), 0xFF, np.uint8)
        several = len(self.threads.blocks) > 1
        return self._shared[memory], ref.data + self.threads.block_of * memory.size if several else ref.data

    def access(
        self, ref: Ref, node: ir.Node, kind: AccessKind, *how: Any, agent: Agent = THREADS
    ) -> Access | None:
        # Whether an index wrapped around on its way matters less than where it ends up.
        ref.wrap = None
        if not self.m.quiet and self.m.mask is not False and ref.data is None:
            self.stops.lacks(ref, node, "the address")
        access = super().access(ref, node, kind, *how, agent=agent)
        if access and access.value is not None and access.value.data is not None:
            # Two stores race if their values differ, wherever those came from.
            access.value = access.value.retyped(access.value.type)
            access.value.taint = 0
        self.stops.at_fault()
        return access

    def contents(self, access: Access) -> Value:
        ref: Any = access.address
        node = access.site.node
        if ref.memory.space != "shared":
            self._among_batches(access, differs=False)
        elif self.device.unwritten_read is None:
            # Such a read is harmless when its value is dropped, so the run goes on.
            lanes, earlier = self.judge.freshness.unwritten(ref, access.guard)
            if lanes is not False and earlier is None:
                self.device.unwritten_read = self.stops.halt_for(self.unset(ref, node, lanes))
        return gather(*self._place(ref, node), ref.type, ref.taint | LOADED)

    def keep(self, access: Access, value: Value) -> None:
        ref: Any = access.address
        node = access.site.node
        try:
            differs = scatter(*self._place(ref, node), value, self.m.mask, self.threads.count)
        except Unmodelled as error:
            if error.value.memory is not None:
                self.stops.refuse(node, "a pointer that is stored in shared or global memory")
            self.stops.lacks(error.value, node, "the value stored")
        if ref.memory.space == "shared":
            undefined = (
                value.garbage
                and getattr(getattr(value.garbage.fact, "memory", None), "space", "") != "shared"
            )
            self.judge.freshness.write(ref, self.m.mask, value if undefined else None)
        else:
            self.stops.if_undefined(value)
            self._among_batches(access, differs)

    def _among_batches(self, access: Access, differs: bool) -> None:
        if race := self.device.batches.clash(access, differs, self.judge.order, self.run):
            raise Halt("race", access.site.node, race)

    def apply(self, atomic: Access, operands: list[Value]) -> Value:
        ref, node, operation = atomic.address, atomic.site.node, atomic.operation
        data, offsets = self._place(ref, node)
        assert ref.memory is not None
        for operand in operands:
            self.stops.if_undefined(operand)
        old = apply_atomic(
            operation, data, offsets, ref.type, operands, self.threads, self.m.mask, ref.memory.space
        )
        if old is None:
            self.stops.lacks(unknown_from(ref.type, *operands), node, "the operand")
        if operation in ("CAS", "Exch") and self.m.mask is not True and ref.type.size in (2, 4, 8):
            same = self.threads.spread(old.data == gather(data, offsets, ref.type, 0).data)[self.m.mask].all()
            self._fruitless_swaps = self._fruitless_swaps + 1 if same else 0
            if self._fruitless_swaps > _MOST_FRUITLESS_SWAPS:
                self.stops.refuse(node, "threads that wait for each other's lock")
        return old

    def approximate(self, node: ir.Node, what: str, only_computes: bool = False) -> None:
        self.stops.refuse(node, what)

    def grid_barrier(self, node: ir.Node) -> None:
        if len(self.threads.blocks) < np.prod(self.threads.grid):
            self.stops.refuse(node, "a grid-wide sync among this many threads")
        super().grid_barrier(node)

    def print(self, given: list[Value], node: ir.Node) -> None:
        if self.m.quiet:
            return
        if not given or not isinstance(form := given[0].origin, ir.String):
            self.stops.refuse(node, "a `printf` whose format is not a literal")
        for argument in given[1:]:
            self.stops.if_undefined(argument)
        lines, room = [], _MOST_OUTPUT - len(self.device.output)
        try:
            for lane in np.flatnonzero(self.threads.spread(self.m.mask)).tolist():
                if room > 0:
                    lines.append(printed(form.value, given[1:], lane))
                    room -= len(lines[-1])
        except Unmodelled as error:
            self.stops.lacks(error.value, node, "a value printed")
        except ValueError as error:
            self.stops.refuse(node, str(error))
        self.device.output += "".join(lines)
