"""One launch of a program, checked.

The PTX gives the numbers. The source goes first, on a copy, for the faults that the optimiser hides, and it
stands in where the PTX can't be run.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.analysis.made_up import dimensions
from warplens_rules.analysis.programs.gpu import SimulatedGpu
from warplens_rules.analysis.programs.kernels import Kernel, Source, pointers_in, value_of
from warplens_rules.analysis.programs.memory import Allocation, Footprint, Touch
from warplens_rules.analysis.simulation import run_edges, run_within_budget, stop_at
from warplens_rules.judge import facts, wording
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import UNSIGNED_LONG, VOID
from warplens_rules.modes.compiled.kernel import Parameter, bare_launch, run_kernel
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.exact.grid import run_grid
from warplens_rules.modes.exact.stops import Halt, StopKind
from warplens_rules.modes.launch import Launch
from warplens_rules.syntax.span import Span
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import Value

# Until a kernel's source has made this many accesses times lanes, each launch is checked by it. After that,
# those whose number is a power of two are.
_SOURCE_WORK = 5_000_000
# As a float, a half or an integer this is large, but finite.
_OTHER_UNSET_BYTE = 0x4B
_LAUNCHES_KEPT = 64


class Configuration(NamedTuple):
    grid: Shape
    block: Shape
    shared_bytes: int
    cluster: Shape = (1, 1, 1)


class Failure(NamedTuple):
    """`span` is None in a library's code. `allocation` is the memory at fault."""

    kind: StopKind
    span: Span | None
    message: str
    allocation: Allocation | None = None


class Launched(NamedTuple):
    output: str = ""
    touches: tuple[Touch, ...] = ()
    failure: Failure | None = None


@dataclass
class _Try:
    device: Device
    footprint: Footprint
    halt: Halt | None = None
    is_whole: bool = True

    @property
    def is_refused(self) -> bool:
        return self.halt is not None and self.halt.kind == "unsupported"


class Launcher:
    """A batch of blocks may take `seconds`. `progress` is told how many blocks are done.

    `variable` gives the allocation of a device variable by its qualified name and its size.
    """

    def __init__(
        self,
        gpu: SimulatedGpu,
        seconds: float,
        progress: Callable[[int], None],
        variable: Callable[[str, int], Allocation],
    ) -> None:
        self._gpu, self._seconds, self._progress, self._variable = gpu, seconds, progress, variable
        self._deadline, self._tracks = 0.0, False
        # The launches that would change nothing if they ran again on memory in that state.
        self._settled: dict[object, tuple[dict[Allocation, int], tuple[Touch, ...]]] = {}
        # The shared memory of each kernel, with the names and types that its source gives it.
        self._shared: dict[Kernel, Sequence[Memory]] = {}

    def launch(
        self, kernel: Kernel, shape: Configuration, parameters: Sequence[bytes], tracks: bool, deadline: float
    ) -> Launched:
        """If it `tracks`, the touches are of all memory, and not just of what the host can reach."""
        key = (kernel, shape, tuple(parameters), tracks)
        states, touches = self._settled.get(key, (None, ()))
        if states is not None and all(memory.state == state for memory, state in states.items()):
            return Launched(touches=touches)
        self._deadline, self._tracks = deadline, tracks
        arrays = [np.frombuffer(each, np.uint8).copy() for each in parameters]
        with self._naming(kernel.runnable_source, arrays) as strays:
            done = self._by_both_routes(kernel, shape, arrays, strays)
            if done.halt:
                return Launched(done.device.output, failure=self._failure(done.halt, strays))
        footprint, changed = done.footprint, self._commit(done)
        touches = tuple(footprint.touches(changed))
        is_plain = not (footprint.uses_other_memory or done.device.output)
        if is_plain and footprint.reads.keys().isdisjoint(changed):
            states = {memory: memory.state for memory in (*footprint.reads, *footprint.writes, *changed)}
            self._settled[key] = states, tuple(touch for touch in touches if not touch.writes)
            if len(self._settled) > _LAUNCHES_KEPT:
                del self._settled[next(iter(self._settled))]
        return Launched(done.device.output, touches)

    @contextmanager
    def _naming(self, source: Source | None, parameters: list[Any]) -> Iterator[dict[int, Allocation]]:
        """Meanwhile allocations go by the parameters' names. Gives stand-ins for the addresses of none."""
        strays: dict[int, Allocation] = {}
        named = []
        for name, type_, address in pointers_in(source, parameters) if source else ():
            memory = self._gpu.owner(address)
            if memory is None and 0 < address < 1 << 48:
                memory = strays.setdefault(address, Allocation(address, np.zeros(0, np.uint8)))
            if memory is not None and not (memory.name or memory.symbol):
                is_start = address == memory.base or memory.freed
                memory.name, memory.type = name if is_start else "", type_.target
                named.append(memory)
        try:
            yield strays
        finally:
            for memory in named:
                memory.name, memory.type = "", VOID

    # The two routes

    def _by_both_routes(
        self, kernel: Kernel, shape: Configuration, parameters: list[Any], strays: dict[int, Allocation]
    ) -> _Try:
        source, launch = kernel.runnable_source, None
        if source:
            launch = self._source_launch(source, shape, parameters, strays)
        if kernel.module is None:
            assert launch
            return self._checked(partial(run_grid, launch))
        is_judged = False
        if launch and (kernel.source_work < _SOURCE_WORK or kernel.launches.bit_count() == 1):
            sample = self._sample(kernel, launch)
            if _is_at_fault(sample):
                return sample
            is_judged = sample.is_whole and sample.halt is None
            sample.device.roll_back()
        names = [each.name for each in source.function.parameters] if source else [""] * len(parameters)
        compiled = self._checked(
            partial(
                run_kernel,
                kernel.module,
                kernel.entry,
                [*map(Parameter, parameters, names)],
                bare_launch(self._gpu.main, *shape),
                like=self._shared.get(kernel, ()),
                judges=not is_judged,
            )
        )
        if not (compiled.is_refused and launch):
            return compiled
        compiled.device.roll_back()
        whole = self._checked(partial(run_grid, launch))
        return compiled if whole.is_refused else whole

    def _source_launch(
        self, source: Source, shape: Configuration, parameters: list[Any], strays: dict[int, Allocation]
    ) -> Launch:
        def owner(address: int) -> Allocation | None:
            return strays.get(address) or self._gpu.owner(address)

        values = [
            value_of(type_, data, owner) for type_, data in zip(source.types or (), parameters, strict=True)
        ]
        sizes = dimensions(shape.grid), dimensions(shape.block), Value(UNSIGNED_LONG, shape.shared_bytes)
        launch = Launch(source.instance, None, *sizes, values, [*self._gpu.variables])
        if shape.cluster != (1, 1, 1):
            launch.cluster_shape = shape.cluster
        return launch

    def _sample(self, kernel: Kernel, launch: Launch) -> _Try:
        """Of a long launch, the start and the last blocks. A fault there is held to the whole launch."""
        is_whole = False

        def run(device: Device) -> None:
            nonlocal is_whole
            if not (is_whole := run_within_budget(launch, device, None)):
                run_edges(launch, device)

        sample = self._try(run)
        kernel.source_work += sample.footprint.work
        self._shared[kernel] = sample.footprint.shared or self._shared.get(kernel, ())
        sample.is_whole = is_whole
        if _is_at_fault(sample) or (is_whole and sample.device.unwritten_read):
            sample.device.roll_back()
            return self._checked(partial(run_grid, launch))
        return sample

    def _try(self, run: Callable[[Device], None], unset_byte: int = 0xFF) -> _Try:
        def on_batch(begins: bool) -> None:
            # The estimate for the whole grid is held against the deadline that stands before the first batch.
            device.deadline = (
                min(self._deadline, time.monotonic() + self._seconds) if begins else self._deadline
            )
            self._progress(device.batches.blocks_done)

        gpu, footprint = self._gpu, Footprint(self._tracks, self._gpu.main, on_batch)
        device = Device(gpu.where, self._deadline, dict(gpu.bytes), watcher=footprint, unset_byte=unset_byte)
        try:
            run(device)
        except Halt as halt:
            return _Try(device, footprint, halt)
        return _Try(device, footprint)

    def _checked(self, run: Callable[[Device], None]) -> _Try:
        """A read of what nothing wrote is a fault if it matters: if other bytes there give other results."""
        first = self._try(run)
        footprint, device = first.footprint, first.device
        read = footprint.unset_read or device.unwritten_read
        if read is None or first.halt:
            return first
        written = [each for each in device.written() if isinstance(each, Allocation)]
        after = {memory: memory.data.copy() for memory in (*written, *footprint.reads)}
        kept = {memory: _set_after(memory, footprint) for memory in after}
        for memory, before in device.written().items():
            device.bytes[memory][:] = before
        for memory in footprint.reads:
            if memory.is_set is not None:
                memory.data[~memory.is_set] = _OTHER_UNSET_BYTE
        second = self._try(run, _OTHER_UNSET_BYTE)
        differs = second.halt is not None or second.device.output != device.output
        differs |= any(isinstance(x, Allocation) and x not in after for x in second.device.written())
        for memory, data in after.items():
            differs |= bool(
                ((memory.data != data) & (kept[memory] | _set_after(memory, second.footprint))).any()
            )
            memory.data[:] = data
        first.halt = read if differs else None
        return first

    # What comes of it

    def _commit(self, done: _Try) -> list[Allocation]:
        """Gives the allocations that the launch has changed."""
        for variable, memory in done.device.variables.items():
            home = self._variable(variable.qualified_name, memory.size or 0)
            home.data[:] = done.device.bytes[memory][: home.data.size]
            home.note_change()
        changed = []
        for memory, before in done.device.written().items():
            if not isinstance(memory, Allocation):
                continue
            was_set, memory.is_set = memory.is_set, _set_after(memory, done.footprint)
            if memory.is_set is True:
                memory.is_set = None
            if not (np.array_equal(was_set, memory.is_set) and np.array_equal(before, memory.data)):
                memory.note_change()
                changed.append(memory)
        return changed

    def _failure(self, halt: Halt, strays: dict[int, Allocation]) -> Failure:
        memory, message = getattr(halt.fault, "memory", None), halt.message
        is_stray = memory in strays.values()
        if (
            isinstance(halt.fault, facts.OutOfBounds)
            and halt.run
            and (is_stray or getattr(memory, "freed", False))
        ):
            fault, who = halt.fault, wording.thread(halt.fault.thread, halt.run)
            what = "points to host memory, which a kernel can't reach" if is_stray else "has been freed"
            verb, name = "writes" if fault.writes else "reads", wording.name_of(fault.memory)
            message = wording.sentence(f"{who} {verb} through {name}, but that {what}")
        elif halt.kind == "access" and halt.fault is None:
            message += " A kernel can't reach the host's own memory."
        if halt.lanes and self._gpu.analysis_of(halt.node) is None:
            halt.node = halt.lanes.m.site(self._gpu.main).node
        analysis = self._gpu.analysis_of(halt.node)
        allocation = memory if isinstance(memory, Allocation) and not is_stray else None
        return Failure(halt.kind, stop_at(analysis, halt).span if analysis else None, message, allocation)


def _is_at_fault(done: _Try) -> bool:
    """A time limit is for the PTX to meet, since that is faster."""
    return done.halt is not None and done.halt.kind not in ("unsupported", "limit")


def _set_after(memory: Allocation, footprint: Footprint) -> Any:
    """Which bytes hold data after the launch; True for all."""
    if memory.is_set is None:
        return True
    marks = footprint.writes.get(memory)
    return memory.is_set if marks is None else memory.is_set | marks
