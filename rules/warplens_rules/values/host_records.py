"""The host's memory and streams, and the records of what it does with them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from warplens_rules.model import ir
from warplens_rules.model.types import UNKNOWN, Type, pointer_to
from warplens_rules.values.events import Doubt, Site
from warplens_rules.values.memory import Memory
from warplens_rules.values.origins import Pitch
from warplens_rules.values.terms import Term
from warplens_rules.values.value import Value

# The sides taken at the undecided branches around a statement.
Context = tuple[Doubt, ...]
# What a vector holds that was only given its size.
DEFAULTED = Value(UNKNOWN, None)


def is_within(inner: Context, outer: Context) -> bool:
    """Whether what happened in `outer` has certainly happened on the way to `inner`."""
    return inner[: len(outer)] == outer


@dataclass(eq=False)
class Stream:
    blocking: bool = True
    destroyed: tuple[Site, Context] | None = None


DEFAULT_STREAM = Stream()
PER_THREAD_STREAM = Stream()
NAMED_STREAMS = {"cudaStreamLegacy": DEFAULT_STREAM, "cudaStreamPerThread": PER_THREAD_STREAM}


class Range(NamedTuple):
    memory: Memory
    start: int
    end: int
    writes: bool


@dataclass(eq=False)
class Work:
    """A launch, a copy or a fill. `stream` is None when unknown."""

    site: Site
    stream: Stream | None
    context: Context
    # The `Launch`, where it is one.
    launch: Any = None
    # What a copy or a fill touches.
    ranges: list[Range] = field(default_factory=list)

    @property
    def memories(self) -> list[Memory]:
        return self.launch.allocations if self.launch else [each.memory for each in self.ranges]


class Marker:
    """A `cudaEvent_t`."""


# Stands for all streams at once.
DEVICE = "the device"


class Allocation(Memory):
    """Memory from `allocator`, or a variable on the device."""

    allocator = ""
    site: Site | None = None
    freed: tuple[Site, Context] | None = None
    # How many bytes from its start hold data; None when that is all of them, or unknown.
    filled: int | None = None
    # The launch that was the first to get it for writing, and the `fill` that any later write replaces.
    first_written: tuple[Site, Value | None] | None = None
    pitch: Pitch | None = None
    # For a caller's memory: whether an asynchronous copy has filled it, as is done with pinned memory.
    may_be_pinned = False
    # How `size` follows from the sampled inputs, where the survey keeps that.
    size_term: Term | None = None
    symbol: ir.Variable | None = None
    # Whether something that is not followed may hold it too, so that its owner's end is not its own.
    shared = False
    # For a vector: whether rounds of a loop that were left out may have appended to it.
    grows_unseen = False
    # For a vector: whether it may have more room than its elements take.
    reserved = False
    # The end of the host's furthest access past its size, with its type and place.
    overrun: tuple[int, Type, ir.Node] | None = None

    def start(self) -> Value:
        pointer = Value(pointer_to(self.type), 0)
        pointer.memory = self
        return pointer


@dataclass(eq=False)
class Record:
    site: Site
    # What the conditions on the way to it depend on.
    path: int = field(default=0, kw_only=True)
    context: Context = field(default=(), kw_only=True)


@dataclass(eq=False)
class Refused(Record):
    """An assertion fails, with `taint` behind its condition."""

    taint: int


@dataclass(eq=False)
class Allocated(Record):
    allocation: Allocation
    size: Value


@dataclass(eq=False)
class Bulk(Record):
    """A copy or a fill. `nodes` holds the arguments as written, by role. In 2D, `size` is the width."""

    target: Value
    size: Value
    nodes: dict[str, ir.Node]
    # In 2D: the target's pitch, a copy's source's, and the height.
    rows: tuple[Value, ...] | None


@dataclass(eq=False)
class Transfer(Bulk):
    function: str
    source: Value
    kind: Value
    # Whether nothing had been written to the source.
    source_is_blank: bool = False
    target_is_blank: bool = False


@dataclass(eq=False)
class Fill(Bulk):
    value: Value


@dataclass(eq=False)
class Release(Record):
    function: str
    pointer: Value
    # An earlier release that certainly came before.
    earlier: Site | None


@dataclass(eq=False)
class UseAfterFree(Record):
    allocation: Allocation
    freed: Site
    # The `Launch`, if any. It only hands the memory on: its kernel may not touch it.
    launch: Any


@dataclass(eq=False)
class DeadStream(Record):
    destroyed: Site


@dataclass(eq=False)
class DeviceMemoryOnHost(Record):
    memory: Memory
    writes: bool


@dataclass(eq=False)
class ReadPastCopy(Record):
    """The host reads up to byte `end` of what `copy` filled only the start of."""

    copy: Transfer
    end: int
    type: Type
    taint: int


@dataclass(eq=False)
class LostAllocation(Record):
    """An allocation into a by-value parameter that never left the function."""

    parameter: ir.Variable
    function: ir.Function


@dataclass(eq=False)
class Demand(Record):
    """A library goes through `size` bytes from `pointer` on, or is only told that it will."""

    function: str
    pointer: Value
    size: Value
    element: Type
    writes: bool
    is_plan: bool = False
    # The argument that gives the length, where one does.
    count: ir.Node | None = None


Quantity = Literal["leading dimension", "pitch", "row", "rows", "elements", "items"]


@dataclass(eq=False)
class Shortfall(Record):
    """Two numbers of a library's call, of which `given` must reach `needed` and does not."""

    function: str
    argument: ir.Node
    kind: Quantity
    given: Value
    needed: Value


@dataclass(eq=False)
class WrongType(Record):
    """A `void *` points to a `given`, and the constant `by` has the library take it for a `wanted`."""

    function: str
    argument: ir.Node
    given: Type
    wanted: Type
    by: str


@dataclass(eq=False)
class Phase(Record):
    """A call of CUB that only asks how much storage it needs, or one that `runs`."""

    function: str
    runs: bool
    # Equal for calls on the same data.
    job: tuple[object, ...]
    # Whether it runs, and is told that its storage has no bytes.
    lacks_storage: bool = False


Mistake = Literal[
    "not-a-symbol",
    "symbol-string",
    "symbol-address",
    "symbol-part",
    "no-address",
    "unset-pointer",
    "null-pointer",
    "host-pointer",
    "other-range",
]


@dataclass(eq=False)
class BadArgument(Record):
    function: str
    kind: Mistake
    argument: ir.Node
