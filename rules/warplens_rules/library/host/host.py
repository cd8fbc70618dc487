"""All that a model of a host library may ask of the mode that runs it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from warplens_rules.interpret.machine import Machine
from warplens_rules.library.host.heap import Heap
from warplens_rules.library.host.log import Log
from warplens_rules.model import ir
from warplens_rules.model.architectures import Architecture
from warplens_rules.model.types import INT
from warplens_rules.values.host_records import Allocation, Marker
from warplens_rules.values.memory import Memory
from warplens_rules.values.origins import Symbol
from warplens_rules.values.value import Ref, Value


class Device:
    """The GPU as the host has come to know it, and to set it up."""

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self.is_one_of_several = False
        # The dynamic shared memory that each kernel has opted in to. None is an unknown kernel or size.
        self.opted_in: dict[str | None, int | None] = {}
        # Follows the last copy from pageable memory, which may outlast its call.
        self.staged = Marker()
        # What was freed, and comes from out of sight.
        self.freed_unknowns: list[Allocation] = []
        self._values: dict[str, Value] = {}

    def value(self, name: str, usual: int | None) -> Value:
        """What only the running program can find out. It is the same each time."""
        if name not in self._values:
            value = self._values[name] = Value(INT, None)
            value.origin = Symbol(name, sampled=usual is not None, usual=usual)
        return self._values[name]


class Mode(Protocol):
    def remember(self, memory: Memory) -> None:
        """The memory is about to change by other means than `store`."""

    def allocated_into(self, variable: Ref, memory: Allocation, node: ir.Node) -> None: ...


class Data(Protocol):
    """The contents of long arrays. Each method says whether it could do its work."""

    def copy(self, target: Value, source: Value, count: int) -> bool:
        """`count` is in bytes."""

    def fill(self, first: Value, value: Value, count: int | None, step: int = 0) -> bool:
        """With `count` times `value`, which goes up by one if `step` is set."""


@dataclass(slots=True)
class Host:
    m: Machine
    mode: Mode
    log: Log
    heap: Heap
    device: Device
    # Only the evaluation for a run keeps data.
    data: Data | None = None
