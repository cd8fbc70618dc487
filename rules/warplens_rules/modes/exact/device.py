"""What lasts from one batch of blocks to the next in an exact run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from warplens_rules.judge.batches import Batches
from warplens_rules.judge.facts import Fault
from warplens_rules.judge.wording import Where
from warplens_rules.model import ir
from warplens_rules.modes.exact.stops import Halt
from warplens_rules.modes.exact.strands import Plan
from warplens_rules.modes.exact.tickets import Ticket
from warplens_rules.values.events import Access, Site
from warplens_rules.values.memory import Memory

ENDLESS = 1 << 62


class Watcher(Protocol):
    """Follows a launch from outside, for what outlasts it."""

    def access(self, access: Access, lanes: Any) -> None:
        """One that is inside its allocation. `lanes` are the `ExactLanes` that make it."""

    def begin_batch(self) -> None: ...

    def start_again(self) -> None: ...


@dataclass
class Device:
    """`deadline` is in `time.monotonic`'s terms, and `budget` is the operations that are left."""

    where: Where
    deadline: float
    bytes: dict[Memory, Any] = field(default_factory=dict)
    variables: dict[ir.Variable, Memory] = field(default_factory=dict)
    batches: Batches = field(default_factory=Batches)
    output: str = ""
    unwritten_read: Halt | None = None
    budget: int = ENDLESS
    cancelled: Callable[[], bool] | None = None
    plan: Plan = field(default_factory=Plan)
    # How many blocks are run in all; 0 for just those of one machine.
    block_count: int = 0
    # The faults that the run went past: the first of each kind.
    passed: dict[object, Fault] = field(default_factory=dict)
    goes_past_races: bool = False
    # The memory, and the names of the variables, that hold made-up data. What is loaded there is `CHOSEN`.
    made_up: set[object] = field(default_factory=set)
    # What the conditions that were decided depend on.
    path: int = 0
    # The tests of tickets, where they are wanted.
    tickets: dict[Site, Ticket] | None = None
    watcher: Watcher | None = None
    # What shared memory holds until it is written. By default it reads as NaN, or -1.
    unset_byte: int = 0xFF
    # What the launch started with, of the memory that it has changed.
    _before: dict[Memory, Any] = field(default_factory=dict)
    _output_before: str = ""

    def mark(self) -> None:
        """A launch starts."""
        self._before, self._output_before, self.batches = {}, self.output, Batches()

    def to_change(self, memory: Memory) -> Any:
        data = self.bytes[memory]
        if memory not in self._before:
            self._before[memory] = data.copy()
        return data

    def written(self) -> dict[Memory, Any]:
        """The memory that the launch has stored to, with what it held before."""
        return self._before

    def roll_back(self) -> None:
        if self.watcher:
            self.watcher.start_again()
        for memory, data in self._before.items():
            self.bytes[memory][:] = data
        self.output, self.unwritten_read, self.batches = self._output_before, None, Batches()
        self.tickets = self.tickets and {}
