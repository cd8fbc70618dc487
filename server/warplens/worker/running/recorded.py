"""A run's launch as the stepping mode takes it: for the debugger, and to find who wrote a wrong element."""

from __future__ import annotations

import time
from typing import NamedTuple

from warplens.worker.channel import report_progress
from warplens.worker.running.cpu_run import bound_to
from warplens.worker.running.elements import Bytes
from warplens.worker.running.job import RUNNING, CpuRun, Fault, Launch, Outcome
from warplens.worker.running.sent_sources import analyser_of, kernel_at
from warplens.worker.running.summaries import initial_contents
from warplens.worker.running.writer_query import Element, WriterQuery
from warplens_rules.analysis.debugging import recordings
from warplens_rules.analysis.debugging.recordings import CannotShow, Cell, Recording
from warplens_rules.analysis.debugging.source import Source
from warplens_rules.analysis.options import Options
from warplens_rules.analysis.simulation import launch_with


class Recorded(NamedTuple):
    source: Source
    recording: Recording
    # What each buffer starts with, by name.
    memory: dict[str, Bytes]

    def cell(self, element: Element) -> Cell:
        return recordings.cell_in(self.recording, self.memory[element.buffer], element.offset)


def recorded(run: CpuRun, launch: Launch) -> Recorded:
    analysis = analyser_of(run.files).analyse(run.path, run.build, Options(arch=run.arch))
    kernel, source = kernel_at(analysis, run.kernel_offset), Source(analysis)
    memory = {x.name: data for x, data in zip(launch.buffers, initial_contents(launch), strict=True)}
    shape = (launch.grid, launch.block, launch.shared_bytes)
    made = launch_with(analysis, kernel, run.template_arguments, *shape, *bound_to(launch, memory))
    blank = [memory[buffer.name] for buffer in launch.buffers if buffer.fill == "empty"]
    return Recorded(source, recordings.recording_of(source, *made, blank), memory)


def find_writer(query: WriterQuery) -> Outcome:
    """Its one fault is a sentence with the place. There is none if the source can't tell in time."""
    found = recorded(query.run, query.run.launch)
    report_progress(RUNNING)
    deadline = time.monotonic() + query.run.seconds

    def attend() -> None:
        if time.monotonic() > deadline:
            raise CannotShow

    try:
        moment = recordings.final_writer(found.recording, found.cell(query.element), attend)
    except CannotShow:
        return Outcome()
    if moment is None or moment.location is None:
        return Outcome(faults=(Fault("expectation", f"no thread wrote `{query.element.label}`."),))
    who, (path, line, _) = recordings.thread_name(found.recording, moment.thread), moment.location
    message = f"{who} wrote `{query.element.label}` last, on {found.source.where(moment.location)}."
    return Outcome(faults=(Fault("expectation", message, ((path, line + 1),)),))
