"""Takes the events of one launch, and hands each to the parts that listen for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from warplens_rules.interpret.flow import Flow, Target
from warplens_rules.judge.barriers import Barriers
from warplens_rules.judge.batches import Batches, Clash
from warplens_rules.judge.bounds import Bounds
from warplens_rules.judge.clusters import Clusters
from warplens_rules.judge.exact_races import ExactRaces
from warplens_rules.judge.facts import KernelRun
from warplens_rules.judge.freshness import Freshness
from warplens_rules.judge.guards import Guards
from warplens_rules.judge.log import Log
from warplens_rules.judge.order import NEVER, Order, hangs_on_signal, is_under_signal
from warplens_rules.judge.pipelines.transfers import Transfers
from warplens_rules.judge.races import Races
from warplens_rules.judge.reductions import is_half_used, left_out
from warplens_rules.judge.usage import Usage
from warplens_rules.values.events import (
    Access,
    Acquire,
    Arrive,
    Complete,
    Event,
    Fence,
    Gap,
    Issue,
    Release,
    Wait,
)
from warplens_rules.values.memory import Memory
from warplens_rules.values.threads import WARP, Threads
from warplens_rules.values.transfers import Misuse, ProxyFence

# An exact run has no end of accesses, so races are looked for among this many to one memory at a time.
_MOST_KEPT = 512


class Mark(NamedTuple):
    """How far the log had come at some time. The counts are the `Log`'s."""

    serial: int
    epochs: tuple[int, int, int]
    accesses: int
    stores: int
    located: int
    shared_reads: int
    shared_stores: int
    pipeline_steps: tuple[int, int]
    filled: int


class Judge:
    """Threads that have left wait at `exit_`. An exact log, which has real values and leaves nothing out,
    is that of one of the `batches`.
    """

    def __init__(self, flow: Flow, threads: Threads, exit_: Target, batches: Batches | None = None) -> None:
        exact, batches = batches is not None, batches or Batches()
        self.threads = threads
        self.run = run = KernelRun(threads.grid, threads.block)
        self.log = log = Log()
        self.order = order = Order(batches.start(threads), batches.purposes, log.accesses, exact)
        run.signals = order.signals
        order.search.flow = flow if exact else None
        self._batches, self._seeks_races = batches, True
        self._clashes: list[Clash] = []
        self.guards = Guards(flow, threads, run, log.accesses)
        self.bounds = Bounds(flow, threads, run, self.guards)
        self.barriers = Barriers(flow, threads, run, exit_)
        self.clusters = Clusters(order, run)
        self.freshness = Freshness(threads, exact)
        self.transfers = transfers = Transfers(order, run, log, self._follow_transfers)
        usage = Usage(flow, threads, run)
        self.listeners: dict[type[Event], list[Callable[[Any], None]]] = {
            Access: [self.bounds.access, log.access, order.access, self.guards.access, usage.access],
            Fence: [order.fence],
            Release: [order.release],
            Acquire: [order.acquire],
            Arrive: [self.barriers.arrive],
            Wait: [order.wait, self.freshness.wait],
            Issue: [transfers.issue],
            Complete: [transfers.complete],
            ProxyFence: [transfers.proxies.fence],
            Misuse: [transfers.misuse],
            Gap: [run.note, order.gap, self.freshness.gap, transfers.gap],
        }
        self._serial = batches.serial
        # For each memory, the last event after which rounds that were left out may have read any part of it.
        self._read_unseen: dict[Memory, int] = {}

    def _follow_transfers(self) -> None:
        self.listeners[Access].append(self.transfers.access)
        self.listeners[Wait].append(self.transfers.wait)

    def record(self, event: Event) -> None:
        self._serial = event.serial = self._serial + 1
        event.epochs = self.order.epochs
        for listener in self.listeners[event.__class__]:
            listener(event)
        if self.order.signals and (
            hangs_on_signal(event) if isinstance(event, Access) else is_under_signal(event)
        ):
            self.run.signalled.add(event.site.node)

    def mind_only_bounds(self) -> None:
        """For a launch that has been judged already, and runs again for its values."""
        self.listeners[Access], self._seeks_races = [self.bounds.access], False

    def among_batches(self, access: Access, differs: bool) -> None:
        """Takes an access to global memory, once it is known to be inside it."""
        if self._seeks_races:
            self._clashes += self._batches.clashes(access, differs, self.order.line)

    def finish_batch(self) -> None:
        self._batches.finish(self.order.line, self._serial)

    def mark(self) -> Mark:
        log = self.log
        counts = (log.count, log.stores, log.located, log.shared_reads, log.shared_stores)
        return Mark(
            self._serial, self.order.epochs, *counts, self.transfers.state.steps, len(self.freshness.filled)
        )

    def rounds_left_out(self, since: Mark) -> None:
        """Rounds of a loop are not run. They are taken to be like those since the mark."""
        if since.epochs == self.order.epochs:
            for memory, accesses in self.log.accesses.items():
                if accesses and accesses[-1].serial > since.serial:
                    self._read_unseen[memory] = self._serial
        self.transfers.rounds_left_out(since.pipeline_steps)
        self._serial += 1
        self.order.rounds_left_out(since.epochs, since.serial, self._serial)
        for memory in set(self.freshness.filled[since.filled :]):
            self.freshness.trust(memory)

    def make_room(self) -> None:
        """Judges what has piled up, and forgets it."""
        accesses = self.log.accesses
        if full := [memory for memory, held in accesses.items() if len(held) > _MOST_KEPT]:
            self.find_races()
            for memory in full:
                del accesses[memory]

    def find_races(self) -> None:
        threads, run, strays = self.threads, self.run, self.bounds.strays
        for clash in self._clashes:
            assert clash.second.address.memory is not None
            ExactRaces(run, self.order, clash.second.address.memory, ()).across(clash, self._batches)
        self._clashes.clear()
        run.wants_values = run.wants_values or self.order.lost_at != NEVER
        for memory, accesses in self.log.accesses.items():
            accesses = [each for each in accesses if each.address not in strays] if strays else accesses
            if not any(access.kind != "read" for access in accesses):
                continue
            (ExactRaces if self.order.exact else Races)(run, self.order, memory, accesses).judge()
            if memory.space == "shared":
                run.faults += left_out(threads, memory, accesses, self._read_unseen.get(memory, 0))
                if memory.node and threads.per_block <= 2 * WARP and is_half_used(memory, accesses):
                    run.half_used.add(memory.node)
