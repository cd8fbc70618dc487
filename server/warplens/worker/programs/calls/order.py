"""Streams, events, callbacks, and graphs that are captured from streams."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

from warplens.worker.programs.errors import Code, Failed
from warplens.worker.programs.process import Verb
from warplens.worker.programs.runtime import Int, Runtime, answers
from warplens.worker.programs.streams import Operation, Stream
from warplens_rules.analysis.programs.memory import Touch

_DISABLE_TIMING = 2
_HIGHEST_PRIORITY = -5


@dataclass
class Event:
    flags: int
    clock: dict[Stream, int] = field(default_factory=dict)
    time: float | None = None
    captured: list[Operation] | None = None


@dataclass
class Graph:
    operations: list[Operation]


@answers("cudaDeviceSynchronize cudaThreadSynchronize")
def _wait_for_all(rt: Runtime) -> None:
    rt.wait()


@answers("cudaStreamCreate cudaStreamCreateWithFlags cudaStreamCreateWithPriority")
def _create_stream(rt: Runtime, result: int, flags: Int, priority: Int) -> None:
    rt.give(result, handle := next(rt.handles))
    priority = min(max(priority, _HIGHEST_PRIORITY), 0) if rt.call.name.endswith("Priority") else 0
    rt.streams.create(handle, flags if "With" in rt.call.name else 0, priority)


@answers("cudaStreamDestroy")
def _destroy_stream(rt: Runtime, stream: int) -> None:
    if rt.streams.of(stream) is rt.streams.of(0):
        raise Failed(Code.INVALID_HANDLE, "the default stream can't be destroyed")
    del rt.streams.by_handle[stream]


@answers("cudaStreamSynchronize cudaStreamQuery")
def _wait_for_stream(rt: Runtime, stream: int) -> None:
    rt.wait(rt.streams.of(stream))


@answers("cudaStreamGetFlags cudaStreamGetPriority")
def _about_stream(rt: Runtime, handle: int, result: int) -> None:
    stream = rt.streams.of(handle)
    rt.give(result, stream.flags if rt.call.name.endswith("Flags") else stream.priority, 4)


@answers("cudaDeviceGetStreamPriorityRange")
def _priorities(rt: Runtime, least: int, greatest: int) -> None:
    for result, priority in ((least, 0), (greatest, _HIGHEST_PRIORITY)):
        if result:
            rt.give(result, priority, 4)


@answers("cudaEventCreate cudaEventCreateWithFlags")
def _create_event(rt: Runtime, result: int, flags: Int) -> None:
    rt.give_handle(result, Event(flags if "With" in rt.call.name else 0))


@answers("cudaEventDestroy")
def _destroy_event(rt: Runtime, handle: int) -> None:
    rt.behind(handle, Event)
    del rt.objects[handle]


@answers("cudaEventRecord cudaEventRecordWithFlags")
def _record(rt: Runtime, handle: int, its_stream: int) -> None:
    event, stream = rt.behind(handle, Event), rt.streams.of(its_stream)
    event.captured = stream.captured
    if stream.captured is None:
        rt.streams.time += 1e-6
        event.clock, event.time = dict(rt.streams.before(stream)), rt.streams.time


@answers("cudaEventSynchronize cudaEventQuery")
def _wait_for_event(rt: Runtime, handle: int) -> None:
    rt.streams.wait(rt.behind(handle, Event).clock)
    rt.print_pending()


@answers("cudaStreamWaitEvent")
def _follow_event(rt: Runtime, its_stream: int, handle: int) -> None:
    event, stream = rt.behind(handle, Event), rt.streams.of(its_stream)
    if event.captured is not None:
        stream.captured = event.captured
    rt.streams.follow(stream, event.clock)


@answers("cudaEventElapsedTime")
def _elapsed(rt: Runtime, result: int, first: int, second: int) -> None:
    start, end = rt.behind(first, Event), rt.behind(second, Event)
    if start.time is None or end.time is None or (start.flags | end.flags) & _DISABLE_TIMING:
        raise Failed(Code.INVALID_HANDLE, "one of its events has no time")
    # A GPU gives a time only once the event has come about.
    rt.streams.wait(end.clock)
    rt.give(result, int.from_bytes(struct.pack("<f", (end.time - start.time) * 1000), "little"), 4)
    rt.notes[
        "The times between events are simulated: they count threads and bytes, and say nothing of a GPU."
    ] = None


@answers("cudaLaunchHostFunc cudaStreamAddCallback")
def _call_back(rt: Runtime, handle: int, function: int, data: int) -> None:
    stream, values = rt.streams.of(handle), (data,) if rt.call.name.endswith("Func") else (handle, 0, data)

    def run() -> Sequence[Touch]:
        # It may tell the host's threads by any means that the stream has come this far.
        rt.streams.wait(rt.streams.running)
        rt.streams.guard()
        rt.process.order(Verb.CALL, function, *values)
        return ()

    rt.issue(stream, "the callback", run)


@answers("cudaStreamBeginCapture")
def _begin_capture(rt: Runtime, handle: int) -> None:
    if (stream := rt.streams.of(handle)) is rt.streams.of(0):
        raise Failed(Code.CAPTURE_UNSUPPORTED, "the default stream can't be captured")
    stream.captured = []


@answers("cudaStreamIsCapturing")
def _is_capturing(rt: Runtime, handle: int, result: int) -> None:
    rt.give(result, rt.streams.of(handle).captured is not None, 4)


@answers("cudaStreamEndCapture")
def _end_capture(rt: Runtime, handle: int, result: int) -> None:
    if (operations := rt.streams.of(handle).captured) is None:
        raise Failed(Code.ILLEGAL_STATE, "its stream is not being captured")
    rt.streams.end_capture(operations)
    for event in rt.objects.values():
        if isinstance(event, Event) and event.captured is operations:
            event.captured = None
    rt.give_handle(result, Graph(operations))


@answers("cudaGraphInstantiate cudaGraphInstantiateWithFlags cudaGraphClone")
def _instantiate(rt: Runtime, result: int, graph: int) -> None:
    rt.give_handle(result, rt.behind(graph, Graph))


@answers("cudaGraphLaunch")
def _launch_graph(rt: Runtime, graph: int, stream: int) -> None:
    for operation in rt.behind(graph, Graph).operations:
        rt.streams.issue(rt.streams.of(stream), operation)


@answers("cudaGraphDestroy cudaGraphExecDestroy")
def _destroy_graph(rt: Runtime, graph: int) -> None:
    rt.behind(graph, Graph)
    del rt.objects[graph]
