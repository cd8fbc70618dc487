"""What every mode writes down as it runs, and all that the judge is told. One event covers all lanes."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple, TypeAlias

from warplens_rules.model.ir import Node
from warplens_rules.values.value import Value


class Site(NamedTuple):
    """A node, and the calls through which it was reached."""

    node: Node
    calls: tuple[Node, ...]


@dataclass(eq=False, slots=True)
class Doubt:
    """An undecided condition in force. Variables born before `start` outlive it."""

    node: Node
    condition: Value
    start: int


class Reach(IntEnum):
    """The threads among which something holds: CUDA's thread scopes, and the warp."""

    THREAD = 0
    WARP = 1
    BLOCK = 2
    CLUSTER = 3
    GRID = 4
    SYSTEM = 5


MemoryOrder: TypeAlias = Literal["plain", "volatile", "relaxed", "acquire", "release", "acq_rel", "seq_cst"]
RELEASING, ACQUIRING = (frozenset((own, "acq_rel", "seq_cst")) for own in ("release", "acquire"))
# An `update` is a plain read and write of one place, as in `x += 1`.
AccessKind: TypeAlias = Literal["read", "write", "update", "atomic"]

# Whatever does things in an order of its own: one of these, or an object that stands for a stream.
Agent: TypeAlias = object
THREADS: Agent = "the threads"
COPIES: Agent = "each thread's asynchronous copies"
HOST: Agent = "the host"


@dataclass(eq=False, slots=True)
class Event:
    site: Site
    agent: Agent
    # The lanes that take part: a mask, or a term that holds for them.
    guard: Any
    # The undecided conditions that it also hangs on.
    doubts: tuple[Doubt, ...]
    # From the judge: its place in the log, and how many warp, block and grid barriers come before it.
    serial: int = field(default=0, init=False)
    epochs: tuple[int, int, int] = field(default=(0, 0, 0), init=False)


@dataclass(eq=False, slots=True)
class Access(Event):
    kind: AccessKind
    # The memory and the type, and as `data` each lane's byte offset.
    address: Value
    # `address.data`, or None where that or the type's size is unknown.
    offsets: Any
    size: int
    # What is stored.
    value: Value | None = None
    scope: Reach = Reach.THREAD
    order: MemoryOrder = "plain"
    # Of an atomic: `Add`, `CAS` and so on, or `Load` or `Store`.
    operation: str = ""
    # In a cluster: the block, as an index into `Threads.blocks`, whose shared memory each lane reaches.
    homes: Any = field(default=None, init=False)
    # The lanes whose atomic has changed what was there, where that is known.
    changed: Any = field(default=True, init=False)
    # From the judge: the last step of each lane's timeline before it.
    heads: Any = field(default=0, init=False)

    @property
    def stores(self) -> bool:
        return self.kind in ("write", "update")


@dataclass(eq=False, slots=True)
class Fence(Event):
    scope: Reach
    order: MemoryOrder = "seq_cst"


@dataclass(eq=False, slots=True)
class Release(Event):
    """What the lanes have done so far comes before each later `Acquire` with the same `key` and `which`."""

    key: object
    # One number, or one for each lane, that tells apart the objects and phases of that key.
    which: Any


@dataclass(eq=False, slots=True)
class Acquire(Event):
    key: object
    which: Any


@dataclass(eq=False, slots=True)
class Arrive(Event):
    """The agent reaches a barrier that all threads of its `scope` have to reach. A `Wait` may follow."""

    scope: Reach
    # Each lane's mask operand, where a warp's barrier has one that is known.
    named: Any = None
    # False where the lanes only meet to trade registers.
    orders: bool = True


@dataclass(eq=False, slots=True)
class Wait(Event):
    """The agent goes on only after `on`.

    That is an `Arrive` of its own, once the others have arrived too; another agent, once all but its
    `pending` newest groups are complete; a `Complete`'s signal; or `SEEN`.
    """

    on: object
    # None when the count is not known.
    pending: int | None = 0
    # For `SEEN`: whether the value was loaded again and again until it was the right one.
    repeats: bool = False


# What follows depends on a value that an atomic or a `volatile` load gave.
SEEN = "a value that another thread may have stored"


@dataclass(eq=False, slots=True)
class Issue(Event):
    """The agent hands `work` to another, which does it after all that the first has done so far."""

    to: Agent
    work: object = None


@dataclass(eq=False, slots=True)
class Complete(Event):
    """Closes a group of all that was issued to the agent. `signal` is raised once that is done."""

    signal: object = None


@dataclass(eq=False, slots=True)
class Gap(Event):
    """Something that is not modelled. It orders nothing, and a log that has one is not complete."""

    reason: str
    # The threads that it may have synchronised. Two accesses of theirs on either side of it are no witness.
    may_order: Reach = Reach.THREAD
    # Whether code was not followed, so that the log may lack accesses, and not only a verdict on them.
    unfollowed: bool = False
    # Whether a run with real values would close it.
    for_values: bool = False
