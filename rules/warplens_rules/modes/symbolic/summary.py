"""What a kernel does, whatever its launch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from warplens_rules.model.ir import Node
from warplens_rules.values.events import Access, Event, Gap
from warplens_rules.values.memory import Memory
from warplens_rules.values.terms import Term, substitution


class Operation(NamedTuple):
    """An operator on integers or pointers, a call of a built-in, or an `if` with its undecided test.

    A pointer's element has `unit` bytes.
    """

    node: Node
    name: str
    operands: tuple[Term, ...]
    result: Term | None
    unit: int = 1


class Counter(NamedTuple):
    """A variable to which `node` adds the same in each round. `test` ends the loop, if nothing else can."""

    node: Node
    value: Term
    round: Term
    test: Term | None


@dataclass(eq=False)
class Summary:
    """Each event's guard is a term, and so are an access's `offsets`. It may hold more than can happen."""

    events: list[Event] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    shared: list[Memory] = field(default_factory=list)
    # The memories that may have accesses which are not listed; None stands for any.
    escaped: set[Memory | None] = field(default_factory=set)

    def define(self, definitions: dict[Term, Term]) -> None:
        replaced = substitution(definitions)
        for event in self.events:
            event.guard = replaced(event.guard)
            if isinstance(event, Access):
                event.offsets = replaced(event.offsets)
        self.operations = [
            Operation(node, name, tuple(map(replaced, operands)), result and replaced(result), unit)
            for node, name, operands, result, unit in self.operations
        ]
        self.counters = [
            Counter(node, replaced(value), round_, test and replaced(test))
            for node, value, round_, test in self.counters
        ]

    def __str__(self) -> str:
        return "\n".join(f"{_action(event)} if {event.guard}" for event in self.events)


def _action(event: Event) -> str:
    if isinstance(event, Access) and event.address.memory:
        return f"{event.kind} {event.address.memory.name} + {event.offsets}"
    return event.reason if isinstance(event, Gap) else type(event).__name__.lower()
