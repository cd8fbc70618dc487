"""What a kernel does, whatever its launch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from warplens_rules.model.ir import Node
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import Type
from warplens_rules.values.events import Access, Event, Gap
from warplens_rules.values.memory import Memory
from warplens_rules.values.terms import Term, built_in, substitution, term

T = TypeVar("T")


def _rank() -> Term:
    rank = built_in("threadIdx", "z")
    for axis in "yx":
        rank = term("+", None, built_in("threadIdx", axis), term("*", None, built_in("blockDim", axis), rank))
    return rank


# A thread's place in its block, by which warps are cut.
RANK = _rank()
# The name under which a context gives the length of the dynamic shared memory.
DYNAMIC = "extern __shared__"


class Tile(NamedTuple):
    """As the `named` of an `Arrive`: each run of that many threads meets."""

    size: int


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


class Loop(NamedTuple):
    """`rounds` ends in its own. A round is followed by another if it `goes_on`.

    `admits` is the test, if every event of a round comes after it. `length` counts the rounds that go on.
    It `scales` if it halves or doubles a variable of its test.
    """

    node: Node
    rounds: tuple[Term, ...]
    entered: Term
    goes_on: Term
    admits: Term | None
    length: int | None
    events: range
    scales: bool


class Exit(NamedTuple):
    """The thread ends before the event at `position`. With a `node`, it fails an assertion there."""

    position: int
    guard: Term
    rounds: tuple[Term, ...]
    node: Node | None = None


@dataclass(eq=False)
class Summary:
    """Each event's guard is a term, and so are an access's `offsets`. It may hold more than can happen."""

    events: list[Event] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    shared: list[Memory] = field(default_factory=list)
    # The memories that may have accesses which are not listed; None stands for any.
    escaped: set[Memory | None] = field(default_factory=set)

    stored: set[Memory] = field(default_factory=set)
    # For each `carried` term: its closed form, and what it is in the next round.
    definitions: dict[Term, Term] = field(default_factory=dict)
    recurrences: dict[Term, Term] = field(default_factory=dict)
    # The memories that threads share, by their names, which differ.
    memories: dict[str, Memory] = field(default_factory=dict)
    operation_count: int = 0
    dynamic: Memory | None = None
    expected_block: Shape | None = None

    # Then terms are left in terms of `definitions`, and the rest is filled in too.
    is_for_proofs: bool = False
    loops: list[Loop] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    # The accesses to a thread's own arrays that may be out of bounds, each with the rounds that it is in.
    private: list[tuple[Access, tuple[Term, ...]]] = field(default_factory=list)
    # The built-in indices and sizes that the code itself names, such as `threadIdx.y`.
    named: set[str] = field(default_factory=set)
    # The labels of the `common` terms that the lanes of a warp or a tile agree on.
    traded: set[str] = field(default_factory=set)
    # What each atomic addition of whole numbers gives.
    tickets: dict[Term, Access] = field(default_factory=dict)
    # What loaded pointers point into, each with the memory that holds those pointers.
    pointees: dict[Memory, Memory] = field(default_factory=dict)
    _kept: dict[str, Any] = field(default_factory=dict)

    @property
    def logs(self) -> tuple[list[Any], ...]:
        return self.events, self.operations, self.counters, self.loops, self.exits, self.private

    def kept(self, name: str, make: Callable[[], T]) -> T:
        """What has been worked out from it lasts as long as it does."""
        if name not in self._kept:
            self._kept[name] = make()
        found: T = self._kept[name]
        return found

    def enter(self, memory: Memory) -> Memory:
        while memory.name in self.memories:
            memory.name += "'"
        self.memories[memory.name] = memory
        return memory

    def outside(self, name: str, type_: Type) -> Memory:
        """The memory behind a pointer that the kernel is handed."""
        memory = Memory(name, "global", None, type_, None)
        memory.foreign = memory.may_be_null = True
        return self.enter(memory)

    def define(self) -> None:
        replaced = substitution(self.definitions)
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
