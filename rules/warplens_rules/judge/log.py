"""The accesses of a launch by memory, and counts of what has happened."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from warplens_rules.values.events import COPIES, Access, Complete, Issue, Wait
from warplens_rules.values.memory import Buffer, Memory


class Log:
    def __init__(self) -> None:
        self.accesses: dict[Memory, list[Access]] = defaultdict(list)
        # The accesses so far, how many of them were more than reads, and how many had a known address.
        self.count = self.stores = self.located = 0
        self.shared_reads = self.shared_stores = 0
        # Asynchronous copies that nothing has waited for, in their groups. The last is not yet closed.
        self.in_flight: list[list[Any]] = [[]]
        # How many of them were started, grouped or waited for.
        self.async_steps = 0

    def access(self, access: Access) -> None:
        memory = access.address.memory
        assert memory is not None
        self.accesses[memory].append(access)
        self.count += 1
        self.stores += access.kind != "read"
        self.located += access.offsets is not None
        if memory.__class__ is Buffer:
            return
        if access.kind == "read":
            self.shared_reads += 1
        else:
            self.shared_stores += 1

    def issue(self, issue: Issue) -> None:
        self.async_steps += 1
        self.in_flight[-1].append(issue.work)

    def complete(self, complete: Complete) -> None:
        self.async_steps += 1
        self.in_flight.append([])

    def wait(self, wait: Wait) -> None:
        """A copy may write at any time until its wait, so one that outlasts a barrier is entered again."""
        if wait.on is not COPIES:
            return
        self.async_steps += 1
        if wait.pending is None:
            self.in_flight = [[]]
            return
        landed = max(len(self.in_flight) - 1 - wait.pending, 0)
        for copy in (copy for group in self.in_flight[:landed] for copy in group):
            if copy.epochs[1] != wait.epochs[1]:
                later = replace(copy)
                later.serial, later.epochs = wait.serial, wait.epochs
                self.accesses[copy.address.memory].append(later)
        del self.in_flight[:landed]
