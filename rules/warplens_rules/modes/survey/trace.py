"""What the host evaluator sees a program do with the GPU."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from warplens_rules.judge.streams import Context, Work
from warplens_rules.model import ir
from warplens_rules.model.types import UNKNOWN, Type, pointer_to
from warplens_rules.modes.launch import Input, Launch
from warplens_rules.values.events import Site
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import Value

# The origin of a pointer variable that was never given a value.
UNSET = object()
# What a vector holds that was only given its size.
DEFAULTED = Value(UNKNOWN, None)


class Truncation(NamedTuple):
    """The origin of a quotient that lost its remainder."""

    node: ir.Binary
    dividend: int
    divisor: int


@dataclass(frozen=True)
class Measure:
    """The origin of a size that is `count` times `sizeof(type)`, written at `node`."""

    type: Type
    node: ir.Node
    count: int = 1
    # The type of a second `sizeof` among its factors.
    again: Type | None = None


class Scaled(NamedTuple):
    """The origin of a product with a small literal, which may be the size of an element."""

    factor: int


class Pitch(NamedTuple):
    """The rows of a pitched allocation, in bytes. Also the origin of the pitch that the program is given."""

    step: int
    requested: Value
    rows: int

    @property
    def width(self) -> int:
        return int(self.requested.data)


class Allocation(Memory):
    """Memory from `allocator`, or a variable on the device."""

    allocator = ""
    site: Site | None = None
    freed: tuple[Site, Context] | None = None
    # How many bytes from its start hold data; None when that is all of them, or unknown.
    filled: int | None = None
    pitch: Pitch | None = None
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
class Event:
    site: Site
    # What the conditions on the way to it depend on.
    path: int = field(default=0, kw_only=True)
    context: Context = field(default=(), kw_only=True)


@dataclass(eq=False)
class Launched(Event):
    launch: Launch


@dataclass(eq=False)
class Refused(Event):
    """An assertion fails, with `taint` behind its condition."""

    taint: int


@dataclass(eq=False)
class Allocated(Event):
    allocation: Allocation
    size: Value


@dataclass(eq=False)
class Transfer(Event):
    """`nodes` holds the arguments as written, by role. `size` is the width of a 2D copy."""

    function: str
    target: Value
    source: Value
    size: Value
    kind: Value | None
    nodes: dict[str, ir.Node]
    # For a 2D copy: the target's pitch, the source's, and the height.
    rows: tuple[Value, Value, Value] | None = None
    # Whether nothing had been written to the source.
    source_is_blank: bool = False
    target_is_blank: bool = False


@dataclass(eq=False)
class Fill(Event):
    target: Value
    value: Value
    size: Value
    nodes: dict[str, ir.Node]
    # For a 2D fill: the pitch and the height.
    rows: tuple[Value, Value] | None = None


@dataclass(eq=False)
class Release(Event):
    function: str
    pointer: Value
    # An earlier release that certainly came before.
    earlier: Site | None


@dataclass(eq=False)
class UseAfterFree(Event):
    allocation: Allocation
    freed: Site
    # A launch only hands the memory on: its kernel may not touch it.
    launch: Launch | None


@dataclass(eq=False)
class DeadStream(Event):
    destroyed: Site


@dataclass(eq=False)
class DeviceMemoryOnHost(Event):
    memory: Memory
    writes: bool


@dataclass(eq=False)
class EarlyAccess(Event):
    """The host touches memory that `work` may be using."""

    memory: Memory
    offset: int | None
    writes: bool
    work: Work


@dataclass(eq=False)
class Unordered(Event):
    first: Work
    second: Work


@dataclass(eq=False)
class ReadPastCopy(Event):
    """The host reads up to byte `end` of what `copy` filled only the start of."""

    copy: Transfer
    end: int
    type: Type
    taint: int


@dataclass(eq=False)
class LostAllocation(Event):
    """An allocation into a by-value parameter that never left the function."""

    parameter: ir.Variable
    function: ir.Function


Mistake = Literal[
    "not-a-symbol",
    "symbol-string",
    "symbol-address",
    "symbol-part",
    "no-address",
    "unset-pointer",
    "null-pointer",
    "host-pointer",
]


@dataclass(eq=False)
class BadArgument(Event):
    function: str
    kind: Mistake
    argument: ir.Node


E = TypeVar("E", bound=Event)


@dataclass(eq=False)
class Trace:
    """One way through one root function, for one sample of its inputs."""

    root: ir.Function
    sample: Literal["round", "odd", "huge"] = "round"
    events: list[Event] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    executed: set[ir.Function] = field(default_factory=set)
    # The taint of the sampled conditions that ended the program.
    rejections: list[int] = field(default_factory=list)
    aborted: bool = False
    # Values that the code compares its inputs with, by the input's name.
    hints: dict[tuple[str, int], None] = field(default_factory=dict)
    divisors: set[tuple[int, int]] = field(default_factory=set)
    forced: bool = False
    ops: int = 0

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]
