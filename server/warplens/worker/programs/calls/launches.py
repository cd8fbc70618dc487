"""Launches, what nvcc's code registers for them, and what a program may ask of a kernel."""

from __future__ import annotations

import struct
import time
from collections.abc import Sequence
from dataclasses import replace
from math import prod

from warplens.worker.channel import report_progress
from warplens.worker.compiling.job import Resources
from warplens.worker.compiling.occupancy import occupancy
from warplens.worker.programs.calls.device import MULTIPROCESSORS
from warplens.worker.programs.capture import Captured, captured
from warplens.worker.programs.errors import Code, Failed
from warplens.worker.programs.job import SLOWDOWN, Stopped
from warplens.worker.programs.process import Verb
from warplens.worker.programs.runtime import Int, Runtime, answers
from warplens.worker.running.cpu_run import STATUSES
from warplens.worker.running.job import Fault
from warplens_rules.analysis.programs.kernels import Kernel
from warplens_rules.analysis.programs.launching import Configuration, Failure, Launcher
from warplens_rules.analysis.programs.memory import Touch
from warplens_rules.syntax.lines import LineIndex

# No assembler has run, so every kernel is said to take this many.
_REGISTERS = 32
_MAX_DYNAMIC_SHARED = 8
_THREADS_A_SECOND = 1e10
_REPORT_SECONDS = 0.25


@answers("__cudaRegisterFatBinary", always=True)
def _register_unit(rt: Runtime) -> int:
    """Units register in the order in which they were linked."""
    rt.settings["units"] = rt.settings.get("units", 0) + 1
    return rt.settings["units"]


@answers("__cudaRegisterFatBinaryEnd __cudaUnregisterFatBinary __cudaInitModule", always=True)
def _acknowledge(rt: Runtime) -> int:
    return 1


@answers("__cudaRegisterFunction __cudaRegisterVar", always=True)
def _register(rt: Runtime, unit: int, address: int, _: int, name: int) -> None:
    rt.code.registered[address] = unit, name


@answers("__cudaRegisterManagedVar", always=True)
def _register_managed(rt: Runtime, unit: int, pointer: int, _: int, name: int) -> None:
    rt.code.registered[pointer] = unit, name
    block = rt.code.variable(pointer)
    rt.code.registered[block.address] = unit, name
    rt.memory.show_to_host(block)
    rt.give(pointer, block.address)


@answers("warplensMissingConfiguration")
def _missing_configuration(rt: Runtime) -> None:
    raise Failed(Code.MISSING_CONFIGURATION, "a kernel is called without `<<<...>>>`", "launch-error")


def _dynamic_limit(rt: Runtime, kernel: Kernel) -> int:
    return rt.settings.get(("shared", kernel), rt.architecture.shared_per_block - kernel.shared_bytes)


def _most_threads(rt: Runtime, kernel: Kernel) -> int:
    return prod(kernel.block_bound or [rt.architecture.max_threads_per_block])


def _resident_blocks(rt: Runtime, kernel: Kernel, threads: int, shared_bytes: int) -> int:
    return occupancy(
        rt.architecture, Resources(_REGISTERS, kernel.shared_bytes), threads, shared_bytes
    ).blocks


@answers("cudaFuncSetAttribute")
def _set_attribute(rt: Runtime, address: int, which: Int, value: Int) -> None:
    kernel = rt.code.kernel(address)
    if which == _MAX_DYNAMIC_SHARED:
        if not 0 <= value <= rt.architecture.shared_opt_in - kernel.shared_bytes:
            raise Failed(
                Code.INVALID_VALUE, f"a block can have {rt.architecture.shared_opt_in} bytes of shared memory"
            )
        rt.settings["shared", kernel] = value


@answers("cudaFuncGetAttributes")
def _get_attributes(
    rt: Runtime, address: int, shared: int, threads: int, dynamic: int, registers: int
) -> None:
    kernel = rt.code.kernel(address)
    rt.give(shared, kernel.shared_bytes)
    rt.give(threads, _most_threads(rt, kernel), 4)
    rt.give(dynamic, _dynamic_limit(rt, kernel), 4)
    rt.give(registers, _REGISTERS, 4)


@answers(
    "cudaOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags"
)
def _occupancy(rt: Runtime, result: int, address: int, threads: Int, shared_bytes: int) -> None:
    if threads <= 0:
        raise Failed(Code.INVALID_VALUE, "the block is empty")
    rt.give(result, _resident_blocks(rt, rt.code.kernel(address), threads, shared_bytes), 4)


def _mind_limits(rt: Runtime, kernel: Kernel, shape: Configuration, is_cooperative: bool) -> None:
    def refuse(code: Code, why: str) -> Failed:
        return Failed(code, f"`{kernel.name}` does not start, since {why}", "launch-error")

    target, threads = rt.architecture, prod(shape.block)
    names = [f"{what}.{axis}" for what in ("gridDim", "blockDim") for axis in "xyz"]
    sizes = zip(names, shape.grid + shape.block, target.max_grid + target.max_block, strict=True)
    for what, size, limit in (
        *sizes,
        ("the number of threads in a block", threads, target.max_threads_per_block),
    ):
        if not 1 <= size <= limit:
            raise refuse(Code.INVALID_CONFIGURATION, f"{what} is {size}, and must be 1 to {limit}")
    if threads > (most := _most_threads(rt, kernel)):
        raise refuse(
            Code.INVALID_VALUE, f"the block has {threads} threads, and its `__launch_bounds__` allow {most}"
        )
    if kernel.shared_bytes > target.static_shared:
        declares = f"`{kernel.name}` declares {kernel.shared_bytes} bytes of shared memory"
        raise rt.stop("compile-error", f"{declares}, and may have {target.static_shared}.")
    if shape.shared_bytes > (most := max(_dynamic_limit(rt, kernel), 0)):
        raise refuse(
            Code.INVALID_VALUE,
            f"it asks for {shape.shared_bytes} bytes of shared memory, and may have {most}",
        )
    if not all(shape.cluster) or any(
        size % part for size, part in zip(shape.grid, shape.cluster, strict=True)
    ):
        raise refuse(Code.INVALID_CLUSTER, "the grid is no whole number of clusters")
    if is_cooperative and prod(shape.grid) > (
        most := MULTIPROCESSORS * _resident_blocks(rt, kernel, threads, shape.shared_bytes)
    ):
        raise refuse(
            Code.COOPERATIVE_TOO_LARGE, f"only {most} of its {prod(shape.grid)} blocks fit on the GPU at once"
        )


@answers("__cudaLaunchKernel cudaLaunchKernel cudaLaunchCooperativeKernel")
def _launch(rt: Runtime) -> None:
    address, x, y, z, across, down, deep, arguments, shared_bytes, handle, is_cooperative, *cluster = (
        rt.call.values
    )
    kernel, stream = rt.code.kernel(address), rt.streams.of(handle)
    shape = Configuration((x, y, z), (across, down, deep), shared_bytes, (cluster[0], cluster[1], cluster[2]))
    _mind_limits(rt, kernel, shape, bool(is_cooperative))
    sizes, frames = kernel.sizes or [], rt.call.frames
    parameters = (
        rt.memory.read_all([*zip(rt.memory.read(arguments, f"{len(sizes)}P"), sizes, strict=True)])
        if sizes
        else []
    )
    runner = rt.objects[_Runner] = rt.objects.get(_Runner) or _Runner(rt)
    rt.issue(stream, f"`{kernel.name}`", lambda: runner.run(kernel, shape, parameters, frames))


class _Runner:
    def __init__(self, rt: Runtime) -> None:
        self._rt, self._doing, self._blocks, self._reported = rt, "", 0, 0.0
        self._launcher = Launcher(rt.gpu, rt.request.seconds, self._report, rt.code.named)
        self._counts: dict[str, int] = {}

    def _report(self, done: int) -> None:
        if time.monotonic() - self._reported > _REPORT_SECONDS:
            self._reported = time.monotonic()
            report_progress(self._doing + (f", block {done} of {self._blocks}" if done else ""))

    def run(
        self, kernel: Kernel, shape: Configuration, parameters: list[bytes], frames: Sequence[int]
    ) -> Sequence[Touch]:
        rt, memory = self._rt, self._rt.memory
        rt.print_pending()
        rt.process.flush()
        kernel.launches += 1
        number = self._counts[kernel.name] = self._counts.get(kernel.name, 0) + 1
        self._doing, self._blocks = f"Launch {number} of {kernel.name}", prod(shape.grid)
        words = {word for each in parameters for (word,) in struct.iter_unpack("P", each[: len(each) & -8])}
        mirrored = [
            block
            for block in memory.registered.values()
            if block.allocation.symbol
            or ("is mapped", block) in rt.settings
            or any(0 <= word - block.address < block.size for word in words)
        ]
        for block in mirrored:
            memory.mirror(Verb.FETCH, block)
        if rt.request.capture == (kernel.name, number) or (
            rt.request.capture == ("", number) and kernel.runnable_source
        ):
            raise Captured(captured(rt, kernel, shape, parameters))
        states = [block.allocation.state for block in mirrored]
        done = self._launcher.launch(kernel, shape, parameters, rt.streams.are_several, rt.process.deadline)
        rt.unprinted += done.output
        rt.streams.time += prod(shape.grid + shape.block) / _THREADS_A_SECOND
        for block, state in zip(mirrored, states, strict=True):
            if block.allocation.state != state:
                memory.mirror(Verb.DELIVER, block)
        if done.failure:
            fault = self._fault(done.failure, f"launch {number} of `{kernel.name}`", frames)
            rt.stopped_at = rt.stopped_at or (kernel.name, number)
            if done.failure.kind != "assert":
                raise Stopped(fault)
            # A program may test for this error, so it goes on as it would with a GPU.
            is_trap = fault.extent and "trap" in rt.files[fault.places[0][0]][slice(*fault.extent)]
            rt.sticky = Code.LAUNCH_FAILURE if is_trap else Code.ASSERT
            rt.faults.append(fault)
        return done.touches

    def _fault(self, failure: Failure, launch: str, frames: Sequence[int]) -> Fault:
        rt, message = self._rt, failure.message
        if failure.kind == "limit":
            seconds = rt.request.seconds
            message = (
                f"The simulation ran out of time: a batch of blocks may take {seconds:g} s, and the program "
                f"{seconds * SLOWDOWN:g} s. {message} Use smaller sizes, or raise the `run-timeout` setting."
            )
        message += f" This is {launch}, on {rt.binary.where(frames)}."
        if failure.allocation and not failure.allocation.symbol and failure.kind == "access":
            block = rt.block_of(failure.allocation)
            call = ("freed", block.freed) if block.freed else ("allocated", block.made)
            message += f" The memory was {call[0]} on {rt.binary.where(call[1])}."
        fault = Fault(STATUSES.get(failure.kind, failure.kind), message, rt.binary.places(frames))
        if (span := failure.span) is None or span.path not in rt.files:
            return fault
        line = LineIndex(rt.files[span.path]).position(span.start)[0] + 1
        return replace(fault, places=((span.path, line), *fault.places), extent=(span.start, span.end))
