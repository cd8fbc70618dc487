"""Watches the tests by which a thread finds that it has drawn a certain ticket from an atomic counter."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from warplens_rules.judge.facts import MissedTicket
from warplens_rules.modes.exact.data_memory import gather
from warplens_rules.values.events import Access, Site
from warplens_rules.values.taint import SIGNALLED
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Mask, Value, first_lane, number


@dataclass
class Ticket:
    """`fact` is what to report if the test fails its purpose. `first` is the lowest ticket that was drawn."""

    fact: MissedTicket
    counter: Value
    first: int
    is_met: bool = False

    def left(self, device: Any) -> int:
        """What the counter holds now."""
        return int(gather(device.bytes[self.counter.memory], self.counter.data, self.counter.type, 0).data)


def note_test(
    tickets: dict[Site, Ticket],
    site: Site,
    sides: tuple[Value, Value],
    drawn: tuple[Access, Value],
    threads: Threads,
    mask: Mask,
) -> None:
    """The lanes of `mask` test the two `sides` for equality, after they or their blocks have `drawn`."""
    (own, other), (atomic, old) = sorted(sides, key=lambda side: not side.taint & SIGNALLED), drawn
    wanted, memory = number(other), atomic.address.memory
    if (
        not isinstance(wanted, int)
        or other.taint & SIGNALLED
        or own.data is None
        or memory is None
        or mask is False
    ):
        return
    values, first = (
        threads.spread(own.data)[threads.spread(mask)],
        int(threads.spread(old.data)[threads.spread(atomic.guard)].min()),
    )
    low, high = int(values.min()), int(values.max())
    if site not in tickets:
        fact = MissedTicket(site, threads.thread(first_lane(mask)), 0, memory, atomic.site, wanted, low, high)
        tickets[site] = Ticket(fact, atomic.address, first)
    ticket = tickets[site]
    ticket.fact.lowest, ticket.fact.highest = min(low, ticket.fact.lowest), max(high, ticket.fact.highest)
    ticket.first, ticket.is_met = min(first, ticket.first), ticket.is_met or bool((values == wanted).any())
