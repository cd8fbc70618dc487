"""The accesses of a launch by memory, and counts of what has happened."""

from __future__ import annotations

from collections import defaultdict

from warplens_rules.values.events import Access
from warplens_rules.values.memory import Buffer, Memory


class Log:
    def __init__(self) -> None:
        self.accesses: dict[Memory, list[Access]] = defaultdict(list)
        # The accesses so far, how many of them were more than reads, and how many had a known address.
        self.count = self.stores = self.located = 0
        self.shared_reads = self.shared_stores = 0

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
