"""Which faults of an exact run hold for the program too, and not only for what was made up to run it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from warplens_rules.analysis.settling.data import Data
from warplens_rules.judge import facts
from warplens_rules.model import ir
from warplens_rules.modes.exact.device import Device
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.survey.trace import Launched, Trace
from warplens_rules.values.host_records import Bulk
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import CHOSEN

# The other rules have these from the sampled run, where no data is made up.
_NOT_OF_ORDER = (
    *(facts.OutOfBounds, facts.Misaligned, facts.HostAccess, facts.NullAccess, facts.Uninitialised),
    *(facts.Wrapped, facts.LeftOut, facts.FailedAssertion, facts.BadWarpMask, facts.DivergentBarrier),
)


@dataclass
class Claims:
    """`seen` is the launch as its `trace` has it, and `data` as it was run."""

    seen: Launch
    trace: Trace | None
    data: Data
    # Whether it was run with fewer blocks than the host asks for.
    is_shrunk: bool

    def holds(self, fault: facts.Fault, path: int) -> bool:
        """`path` is what the run's conditions depended on."""
        if isinstance(fault, facts.Race):
            return fault.flaw is not None or not fault.taint & CHOSEN
        if isinstance(fault, facts.Deadlock):
            return self._never_ends(fault.waits[0], path)
        return not isinstance(fault, _NOT_OF_ORDER)

    def _never_ends(self, wait: facts.Waiting, path: int) -> bool:
        memory, launch = wait.memory, self.data.launch
        if wait.is_taken and wait.has_ended:
            return True
        if self.is_shrunk or launch.guessed_block:
            return False
        if memory is None:
            return wait.about is not None or not (path & CHOSEN or launch.guessed_grid)
        if path & CHOSEN or launch.guessed_grid or self._is_made_up(memory):
            return False
        return memory.space == "shared" or (memory.space == "global" and not self._may_run_beside_others())

    def _is_made_up(self, memory: Memory) -> bool:
        return memory in self.data.made_up or getattr(memory, "symbol", None) in self.data.made_up

    def _may_run_beside_others(self) -> bool:
        """Whether a copy or another kernel may end its wait."""
        launches = self.trace.launches if self.trace else []
        nodes = [each.site.node for each in launches if each.site]
        has_streams = any(not isinstance(x, ir.KernelCall) or len(x.configuration) > 3 for x in nodes)
        return has_streams or any("Async" in getattr(each, "function", "") for each in self._later())

    def _later(self) -> list[Any]:
        events = self.trace.events if self.trace else []
        own = (at for at, x in enumerate(events) if isinstance(x, Launched) and x.launch is self.seen)
        return events[next(own, len(events)) + 1 :]

    def missed_tickets(self, device: Device) -> Iterator[facts.MissedTicket]:
        """Of a run that came to its end. A ticket that is tested for the count of blocks picks the last."""
        blocks = prod(self.data.launch.grid_shape or (1,))
        for ticket in (device.tickets or {}).values() if blocks > 1 else ():
            fact = ticket.fact
            if (
                not ticket.is_met
                and fact.wanted == blocks == fact.highest + 1 == fact.highest - fact.lowest + 1
            ):
                yield replace(fact, taint=CHOSEN * self._is_made_up(fact.memory))
            elif ticket.is_met and fact.wanted == fact.highest == fact.lowest + blocks - 1:
                yield from self._left_over(replace(fact, left=ticket.left(device)), ticket.first)

    def _left_over(self, fact: facts.MissedTicket, first: int) -> Iterator[facts.MissedTicket]:
        memory = fact.memory
        if fact.left == first or not isinstance(memory, Buffer):
            return
        own = self.seen.allocations[memory.index : memory.index + 1] if not memory.symbol else []

        def is_counter(other: Any) -> bool:
            symbol = getattr(other, "symbol", None)
            return other in own or (symbol is not None and symbol.qualified_name == memory.symbol)

        for event in self._later():
            if isinstance(event, Bulk) and (event.target.memory is None or is_counter(event.target.memory)):
                return
            if isinstance(event, Launched):
                is_again = event.launch.kernel is self.seen.kernel
                if is_again and event.launch.allocations[memory.index : memory.index + len(own)] == own:
                    yield replace(fact, again=event.site)
                return
        is_called_once = self.trace is not None and self.trace.root.name == "main"
        if memory.symbol and not self._is_made_up(memory) and not is_called_once:
            yield fact
