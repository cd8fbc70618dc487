"""The exact mode with PTX in place of the source. All that it adds is memory that has plain addresses."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from warplens_rules.judge import facts, wording
from warplens_rules.library.instructions.table import Op, Refused
from warplens_rules.library.instructions.threads import special_register
from warplens_rules.model import ir
from warplens_rules.model.types import INT, LONG, UNSIGNED, UNSIGNED_LONG, FloatType, extent
from warplens_rules.modes.compiled import runtime
from warplens_rules.modes.compiled.addresses import LOWEST, PRIVATE_START, SHARED_END, SHARED_SPAN, Windows
from warplens_rules.modes.compiled.launch_data import RESERVED, LaunchData
from warplens_rules.modes.compiled.registers import Registers, Scattered
from warplens_rules.modes.compiled.running import Activation, Driver, Unimplemented
from warplens_rules.modes.exact.data_memory import Unmodelled, gather, scatter
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.machine import ExactMachine
from warplens_rules.modes.exact.stops import Halt
from warplens_rules.modes.launch import Launch
from warplens_rules.ptx.control import Block
from warplens_rules.ptx.module import Function, source_name
from warplens_rules.values.conversions import convert
from warplens_rules.values.events import Site
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import SIGNALLED, THREAD
from warplens_rules.values.textures import Texture
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Array, Ref, Value, both, bounds, first_lane, lanes_value, unknown_from

_DEEPEST_CALL = 200
_CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")
# The simulated GPU has one multiprocessor.
_FIXED = {"%smid": 0, "%nsmid": 1, "%nwarpid": 64, "%gridid": 1, "%clock_hi": 0, "%globaltimer_hi": 0}


class CompiledMachine(ExactMachine, Driver):
    """With a `budget` of instructions it is for a check, which judges what it has when that is spent."""

    def __init__(
        self,
        launch: Launch,
        threads: Threads,
        device: Device,
        data: LaunchData,
        judges: bool,
        budget: int | None,
    ) -> None:
        super().__init__(launch, threads, device)
        self.data, self.loaded, self._most_ops = data, data.loaded, budget
        # Each lane's copy of local memory, one after another, and what all that was stored there depends on.
        self._local: dict[Memory, Any] = {}
        self._local_taints: dict[Memory, int] = {}
        self._local_changes = self._ticks = 0
        # For each loop: its rounds so far, and whether a signal has decided to go on with it.
        self._rounds: dict[Block, int] = {}
        self._is_waiting = False
        self.lanes.knows_cluster |= launch.site is None or launch.cluster_shape != (1, 1, 1)
        for memory in data.shared:
            self.lanes.run.shared.append(memory)
            if judges:
                self.lanes.judge.freshness.declare(memory)
        if not judges:
            self.lanes.judge.mind_only_bounds()

    def execute(self) -> None:
        self.lanes.execute(lambda: self._activate(self.data.entry, {}, Site(self.lanes.launch.kernel, ())))
        self._stops.at_fault()
        self.lanes.judge.finish_batch()

    def _activate(self, function: Function, bound: dict[str, Value], site: Site) -> None:
        try:
            code, frame = self.loaded.code(function.name), self.data.frame(function, self.depth)
        except Refused:
            self._stops.refuse(site.node, f"the PTX of `{source_name(function.name)}`")
        activation = Activation(self, self, code, frame | bound, site)
        try:
            activation.run()
        except Unimplemented as lack:
            self._stops.refuse(activation.op.node, lack.what)

    # Calls, branches and loops

    def call_function(
        self, op: Registers, callee: str | int, results: list[Value], given: list[Value]
    ) -> None:
        if isinstance(callee, int):
            owner = self.loaded.windows.owner(callee, callee)
            names = (name for name, memory in self.loaded.symbols.items() if owner == (memory, callee))
            callee = next(names, "a pointer to no function")
        if (function := self.loaded.module.functions.get(callee)) is None:
            if callee not in runtime.FUNCTIONS:
                raise Unimplemented(f"a call of `{source_name(callee)}`")
            runtime.FUNCTIONS[callee](self, op, results, given)
            return
        if self.depth >= _DEEPEST_CALL:
            raise Unimplemented(f"calls that nest more than {_DEEPEST_CALL} deep")
        declared = zip((*function.results, *function.parameters), (*results, *given), strict=False)
        self._mind_limits(op.node, "this call")
        self.depth += 1
        self._activate(
            function, {variable.name: address for variable, address in declared}, self.site(op.node)
        )
        self.depth -= 1

    def branching(self, condition: Value, op: Registers, may_end_loop: bool) -> None:
        if condition.data is None:
            self._stops.lacks(condition, op.node, "the condition")
        self.lanes.run.path |= condition.taint
        if condition.taint & SIGNALLED:
            self.lanes.heed_signal(op.node, may_end_loop)
            self._is_waiting |= may_end_loop

    def next_round(self, loop: Block, op: Registers, changing: Callable[[], list[Any]]) -> None:
        lanes, counts, self._is_waiting = self.lanes, not self._is_waiting, False
        rounds = self._rounds[loop] = self._rounds.get(loop, 0) + 1
        if lanes.strands.current.heard:
            lanes.next_round((loop, self.depth), op.node, lambda: [self._local_changes, *changing()], counts)
        self._mind_limits(op.node, f"{rounds} rounds of this loop")

    def _mind_limits(self, node: ir.Node, after: str) -> None:
        lanes, is_spent = self.lanes, self._most_ops is not None and self.ops > self._most_ops
        lanes.judge.find_races() if is_spent else lanes.judge.make_room()
        self._stops.at_fault()
        if is_spent or time.monotonic() > self._device.deadline:
            who = wording.thread(lanes.threads.thread(first_lane(self.mask)), lanes.run)
            raise Halt("limit", node, wording.sentence(f"{who} was still running, after {after}"))

    # Names

    def symbol(self, op: Op, name: str) -> Value:
        found = self.data.symbols.get(RESERVED if name.startswith(RESERVED) else name) or special_register(
            op, name
        )
        if found is not None:
            return found
        if name in self.loaded.symbols:
            return Value(UNSIGNED_LONG, self.loaded.address_of(name))
        if name == "%warpid":
            return lanes_value(UNSIGNED, self.lanes.threads.rank >> 5, THREAD)
        if name in _CLOCKS:
            # Time only has to pass, and fast enough for a delay to end.
            self._ticks += 100 + self._ticks // 64 % (1 << 20)
            return Value(UNSIGNED_LONG, self._ticks)
        if name in ("%envreg1", "%envreg2"):
            return Value(UNSIGNED, self.data.workspace >> 32 * (name == "%envreg1") & 0xFFFFFFFF)
        total = sum(memory.size or 0 for memory in self.data.shared)
        fixed = _FIXED | {"%dynamic_smem_size": self.data.shared_bytes, "%total_smem_size": total}
        fixed["%is_explicit_cluster"] = int(self.lanes.threads.cluster != (1, 1, 1))
        if name not in fixed:
            raise Unimplemented(f"`{name}` in PTX")
        return Value(UNSIGNED, fixed[name])

    def texture(self, handle: Value) -> Texture:
        handles = self.lanes.threads.spread(handle.data)
        first = int(handles[first_lane(self.mask)])
        if (alike := both(self.mask, handles == first)) is not self.mask:
            raise Scattered(alike)
        if first not in self.loaded.textures:
            raise Unimplemented("a texture object that nothing has made")
        return self.loaded.textures[first]

    # Addresses

    def _windows(self, address: int) -> Windows:
        if address < SHARED_END:
            return self.data.shared_windows
        return self.data.private if address >= PRIVATE_START else self.loaded.windows

    def _owner(self, low: int, high: int, space: str) -> tuple[Memory, int] | None:
        windows = self._windows(low)
        if windows is not self._windows(high):
            return None
        if windows is not self.data.shared_windows:
            return windows.owner(low, high)
        if not space.startswith("shared") and (low < LOWEST or space in ("global", "local", "const")):
            return None
        if self.lanes.threads.cluster != (1, 1, 1) and low // SHARED_SPAN == high // SHARED_SPAN > 0:
            low, high = low % SHARED_SPAN, high % SHARED_SPAN
        return windows.owner(low, high)

    def pointer(self, address: Value, offset: int, space: str, node: ir.Node) -> Value:
        if address.data is None:
            self._stops.lacks(address, node, "the address")
        data, (low, high) = address.data, bounds(address)
        if high >> 31 and (address.type.size == 4 or high >> 63):
            address = convert(address, INT if address.type.size == 4 else LONG)
            data, (low, high) = address.data, bounds(address)
        if (owner := self._owner(low + offset, high + offset, space)) is None:
            return self._scattered_pointer(address, offset, space, node)
        shift = offset - owner[1]
        pointer = Value(LONG, data + shift, address.taint)
        pointer.memory, pointer.low, pointer.high = owner[0], low + shift, high + shift
        return pointer

    def address(self, pointer: Value) -> Value:
        memory = pointer.memory
        assert memory is not None
        is_private = memory.space in ("local", "literal")
        windows = self._windows(
            0 if memory.space == "shared" else PRIVATE_START if is_private else SHARED_END
        )
        return lanes_value(UNSIGNED_LONG, pointer.data + windows.address_of(memory), pointer.taint)

    def _scattered_pointer(self, address: Value, offset: int, space: str, node: ir.Node) -> Value:
        """Lanes that take no part may point anywhere."""
        mask, addresses = self.mask, self.lanes.threads.spread(address.data) + offset
        first = int(addresses[first_lane(mask)])
        windows, owner = self._windows(first), self._owner(first, first, space)
        if owner is None:
            return self._wild(first, address.taint, space, node)
        is_clustered = windows is self.data.shared_windows and self.lanes.threads.cluster != (1, 1, 1)
        indices = windows.indices(addresses % SHARED_SPAN if is_clustered else addresses)
        alike = indices == indices[first_lane(mask)]
        if windows is self.data.shared_windows and not space.startswith("shared"):
            alike &= (addresses >= LOWEST) & (addresses < SHARED_END)
        if (lanes := both(mask, alike)) is not mask:
            raise Scattered(lanes)
        offsets = addresses if mask is True else np.where(mask, addresses, first)
        pointer = lanes_value(LONG, offsets - owner[1], address.taint)
        pointer.memory = owner[0]
        return pointer

    def _wild(self, address: int, taint: int, space: str, node: ir.Node) -> Value:
        if space == "any":
            return Value(LONG, 0)
        self._stops.at_fault()
        thread = self.lanes.threads.thread(first_lane(self.mask))
        fault = facts.NullAccess(self.site(node), thread, taint)
        if abs(address) < SHARED_END and not space.startswith("shared"):
            raise Halt(
                "access", node, wording.describe_fault(fault, self.lanes.run, self._device.where), fault
            )
        who = wording.thread(thread, self.lanes.run)
        message = f"{who} goes through the address {address % 2**64:#x}, which is in no allocation"
        raise Halt("access", node, wording.sentence(message))

    def bytes_from(self, address: int, lane: int) -> Any:
        memory, start = self._owner(address, address, "") or (None, 0)
        if memory is None or memory.space == "shared" or not 0 <= address - start < (memory.size or 0):
            return None
        if memory.space == "local":
            return self._own(memory).reshape(-1, memory.size)[lane, address - start :]
        given = self.data.parameters.get(memory)
        return (given.data if given else self.loaded.bytes[memory])[address - start :]

    # Memory

    def _own(self, memory: Memory) -> Any:
        if memory not in self._local:
            self._local[memory] = np.zeros((memory.size or 0) * self.lanes.threads.count, np.uint8)
        return self._local[memory]

    def _private(self, ref: Ref, memory: Memory, node: ir.Node, writes: bool) -> tuple[Any, Any]:
        low, high = bounds(ref)
        if low < 0 or high + extent(ref.type) > (memory.size or 0):
            self.lanes.judge.bounds.check(ref, node, writes)
            self._stops.at_fault()
        if memory.space == "literal":
            return self.data.parameters[memory].data, ref.data
        return self._own(memory), ref.data + self.lanes.threads.lanes * (memory.size or 0)

    def load(self, ref: Ref, node: ir.Node) -> Value:
        memory = ref.memory
        if memory is None or memory.space not in ("local", "literal"):
            return self.lanes.load(ref, node)
        taint = ref.taint | self._local_taints.get(memory, 0)
        for at, more in self.data.parameters[memory].taints.items() if memory.space == "literal" else ():
            taint |= more * (ref.data.__class__ is Array or 0 <= at - ref.data < extent(ref.type))
        return gather(*self._private(ref, memory, node, False), ref.type, taint)

    def store(self, ref: Ref, value: Value, node: ir.Node) -> None:
        memory = ref.memory
        if memory is None or memory.space not in ("local", "literal"):
            if self._most_ops is not None and memory is not None and memory.space != "shared":
                self._mind_unset_data(value)
            self.lanes.store(ref, value, node)
            return
        if memory.space == "literal":
            raise Unimplemented("a store to a kernel's parameter")
        self._local_taints[memory] = self._local_taints.get(memory, 0) | unknown_from(LONG, value).taint
        try:
            place = self._private(ref, memory, node, True)
            self._local_changes += scatter(*place, value, self.mask, self.lanes.threads.count)
        except Unmodelled:
            self._stops.lacks(value, node, "the value stored")

    def _mind_unset_data(self, value: Value) -> None:
        """Shared memory that nothing wrote reads as NaN or -1. What still shows that was not masked away."""
        for item in value.data.values() if value.data.__class__ is dict else (value,):
            if item.garbage is not None and item.data is not None:
                shows = item.data != item.data if isinstance(item.type, FloatType) else item.data == -1
                if both(both(self.mask, item.garbage.lanes), shows) is not False:
                    halt = self._stops.halt_for(item.garbage.fact)
                    halt.fault = item.garbage.fact
                    raise halt
