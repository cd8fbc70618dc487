"""The question which thread wrote an element last, as it travels to a worker."""

from __future__ import annotations

from dataclasses import dataclass

from warplens.worker.protocol import Method
from warplens.worker.running.job import CpuRun, Outcome


@dataclass(frozen=True)
class Element:
    """One number in a buffer. `label` is as in `y[3].x`, and `offset` in bytes."""

    label: str
    buffer: str
    offset: int


@dataclass(frozen=True)
class WriterQuery:
    run: CpuRun
    element: Element


FIND_WRITER = Method("warplens.worker.running.recorded:find_writer", WriterQuery, Outcome)
