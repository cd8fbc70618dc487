"""What the judge finds out about one launch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from warplens_rules.model.ir import Function, Node
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import IntType, Type
from warplens_rules.values.events import THREADS, AccessKind, Gap, Reach, Site
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.threads import Thread, Threads
from warplens_rules.values.transfers import Breach
from warplens_rules.values.value import Value, at_lane

Level: TypeAlias = Literal["warp", "block", "grid"]
# Ends the reason of a gap.
UNDECIDED = "under a condition that can't be decided"


@dataclass(eq=False)
class Guard:
    """A comparison of an index that depends on the thread with a bound that does not."""

    site: Site
    bound: int
    # Whether the bound itself is on the side of the smaller indices, as with `<=` and `>`.
    inclusive: bool
    index_taint: int
    bound_taint: int
    lowest: int
    highest: int
    # Whether any thread was at or past the bound, on the far side.
    rejects: bool = False
    # The buffers accessed by threads that it admitted.
    covers: set[Memory] = field(default_factory=set)
    accesses: dict[Site, UnderGuard] = field(default_factory=dict)

    @property
    def limit(self) -> int:
        return self.bound + self.inclusive


@dataclass(eq=False)
class Fault:
    """Something that went wrong for `thread`. `taint` is what the failing value depends on."""

    site: Site
    thread: Thread
    taint: int


@dataclass(eq=False)
class Access(Fault):
    memory: Memory
    offset: int
    type: Type
    writes: bool


Witnessed: TypeAlias = tuple[Site, Thread, int, Any, int, Type, bool]


def witnessed(threads: Threads, site: Site, ref: Value, writes: bool, lane: int) -> Witnessed:
    """The fields of an `Access` fault, for one lane."""
    return site, threads.thread(lane), ref.taint, ref.memory, at_lane(ref.data, lane) or 0, ref.type, writes


@dataclass(eq=False)
class OutOfBounds(Access):
    # The furthest offset that any lane reached there, and the guards that the thread had passed on its index.
    furthest: int
    guards: tuple[Guard, ...]


@dataclass(eq=False)
class UnderGuard(Access):
    """An access by threads that an inclusive guard has admitted."""

    # Whether the guard's index is the element's, and whether it equals the bound for `thread`.
    direct: bool
    at_bound: bool
    # Whether it came first, and the guard only decides if its value is used.
    selected: bool = False
    # Whether the index is the element's within the first row that was accessed.
    in_row: bool = False
    # Whether the threads at the bound, and no others, read what nothing wrote.
    unwritten: bool = False


@dataclass(eq=False)
class Misaligned(Access):
    pass


@dataclass(eq=False)
class HostAccess(Access):
    """Device code touches pageable host memory."""


@dataclass(eq=False)
class RemoteAccess(Access):
    """The block whose shared memory it is may not be running, or the cluster has none of that `rank`."""

    kind: Literal["unstarted", "ended", "rank"]
    rank: int = 0


@dataclass(eq=False)
class NullAccess(Fault):
    pass


@dataclass(eq=False)
class Uninitialised(Access):
    """A read of what nothing wrote, whose value ends up in global memory."""

    accumulates: bool = False
    # Whether nothing at all had been written to that memory.
    untouched: bool = False


@dataclass(eq=False)
class Wrapped(Fault):
    """`site` is the arithmetic that wrapped, and `use` where the wrong value did harm."""

    type: IntType
    exact: int
    actual: int
    use: Site
    kind: Literal["address", "max", "sign", "bound", "float", "remainder"]
    memory: Memory | None = None


@dataclass(eq=False)
class Party:
    site: Site
    thread: Thread
    kind: AccessKind
    volatile: bool = False


class Flaw(NamedTuple):
    """A signal goes from one thread to the other, or they use atomics, but that lacks a fence or a scope.

    With `scope`, the accesses of `store` and `load` do not both reach as far as is `needed`.
    """

    kind: Literal["release", "acquire", "scope"]
    needed: Reach
    signal: Memory
    store: Party
    load: Party
    # The fence or the atomic that is too narrow, if there is one, and its scope.
    narrow: Site | None = None
    scope: Reach = Reach.THREAD
    # Whether it is an acquire that GPUs are not known to need.
    is_mild: bool = False


@dataclass(eq=False)
class Race(Fault):
    """`first` comes first in program order. `offset` is None where loaded data picks the element."""

    memory: Memory
    offset: int | None
    type: Type
    first: Party
    second: Party
    level: Level
    # A condition on loaded data that both threads have to pass.
    condition: Node | None = None
    # The nearest block barrier before it, if there is one.
    interval: Node | None = None
    # The atomic that tells other blocks of the first access, with no barrier between the two.
    hand_off: Node | None = None
    # Whether several threads read one element and each stores what it made of it.
    writes_back: bool = False
    # The store whose data the first access replaces, though a barrier has passed and nothing has read it.
    overwrites: Node | None = None
    flaw: Flaw | None = None


class Waiting(NamedTuple):
    """So many `threads`, of which `thread` is the first, wait at `site` for `what`."""

    site: Site
    thread: Thread
    threads: int
    what: str
    # What the primitive that waits has to add.
    about: object = None
    # The memory that a loop reads, and the last store to the place that it reads.
    memory: Memory | None = None
    stored: Party | None = None
    # Whether the thread that made that store has ended, and the branch at which it went.
    has_ended: bool = False
    way_out: Node | None = None
    # Whether that thread stored it by the very atomic that this one repeats, as the holder of a lock did.
    is_taken: bool = False


@dataclass(eq=False)
class Deadlock(Fault):
    """All threads that have not ended wait. The first of `waits` is the likeliest cause."""

    waits: tuple[Waiting, ...]


@dataclass(eq=False)
class MissedTicket(Fault):
    """Tickets from `lowest` to `highest`, `drawn` from a counter, are tested for `wanted`."""

    memory: Memory
    drawn: Site
    wanted: int
    lowest: int
    highest: int
    # If one block has that ticket: what the counter holds in the end, and the next launch that uses it.
    left: int | None = None
    again: Site | None = None


@dataclass(eq=False)
class DivergentBarrier(Fault):
    absent: Thread
    # The barrier that the absent thread reaches instead.
    other: Site | None


@dataclass(eq=False)
class BadWarpMask(Fault):
    """`lane` is the caller's own lane, the absent one or the one read; for `width` it is the width."""

    kind: Literal["caller", "absent", "source", "width", "active", "differs"]
    mask: int
    lane: int
    related: Node | None = None
    # For `differs`: the mask that `lane` gives.
    other_mask: int = 0


@dataclass(eq=False)
class LeftOut(Fault):
    """A slot that a halving tree never folds in."""

    memory: Memory
    slot: int
    slots: int
    strides: tuple[int, ...]
    # If the tree is sound but stops early: how many of its last round's results are used.
    used: int | None = None


@dataclass(eq=False)
class FailedAssertion(Fault):
    pass


@dataclass(eq=False)
class Misuse(Fault):
    """Of an asynchronous copy, of a barrier that reports one, or of a tensor core."""

    breach: Breach

    @property
    def kind(self) -> str:
        return self.breach.kind


@dataclass(eq=False)
class Use:
    """What a launch did with one buffer. Extents are byte ranges over the sampled blocks."""

    reads: bool = False
    writes: bool = False
    low: int | None = None
    high: int | None = None
    written_end: int = 0
    # Whether some offset was unknown.
    vague: bool = False
    taint: int = 0
    first_write: Site | None = None
    type: Type | None = None


@dataclass(eq=False)
class Pattern:
    """The byte offsets of one warp's active lanes at an access, by lane."""

    site: Site
    memory: Memory
    type: Type
    writes: bool
    offsets: dict[int, int]
    taint: int


F = TypeVar("F", bound=Fault)


@dataclass(eq=False)
class KernelRun:
    grid: Shape
    block: Shape
    faults: list[Fault] = field(default_factory=list)
    # By `Buffer.index`.
    uses: dict[int, Use] = field(default_factory=dict)
    guards: dict[Any, Guard] = field(default_factory=dict)
    patterns: dict[Any, Pattern] = field(default_factory=dict)
    shared: list[Memory] = field(default_factory=list)
    # The shared arrays whose second half a block of up to two warps did not touch.
    half_used: set[Node] = field(default_factory=set)
    # The taint bits of the built-in indices that were read, and where each first was.
    built_ins: dict[int, Site] = field(default_factory=dict)
    # What the conditions that were decided depend on.
    path: int = 0
    # The constants that sampled values were divided by or stepped in, by the taint of those values.
    divisors: set[tuple[int, int]] = field(default_factory=set)
    # The branches and loops at which threads of a block may part.
    divergent: set[Node] = field(default_factory=set)
    # The functions and block barriers that ran, and what each branch that ran was decided by.
    functions: dict[Function, None] = field(default_factory=dict)
    barriers: set[Node] = field(default_factory=set)
    branches: dict[Node, int] = field(default_factory=dict)
    # For each place that starts asynchronous copies, the last wait that ended one.
    copies: dict[Site, Site] = field(default_factory=dict)
    # What was not modelled: the first at each place.
    gaps: dict[tuple[Node, bool], Gap] = field(default_factory=dict)
    # Whether a run with real values would tell more, and the places whose gaps it would close.
    wants_values: bool = False
    signalled: set[Node] = field(default_factory=set)
    # Whether it gives a flag its first value, and has no second block that gets to set it.
    wants_blocks: bool = False
    # Whether an atomic on global memory holds for less than the device.
    has_narrow_atomics: bool = False
    # Whether blocks may wait for each other in some other way than by signals.
    spans_blocks: bool = False
    # The memory that atomics or `volatile` accesses reach.
    signals: dict[Memory, None] = field(default_factory=dict)
    # The shape that a library's collective was instantiated for.
    expected_block: Shape | None = None
    ops: int = 0
    _reported: set[Any] = field(default_factory=set)

    @property
    def stopped(self) -> tuple[Node, str] | None:
        """The first code that could not be followed. With one, `uses` and `patterns` may lack accesses."""
        return next(((gap.site.node, gap.reason) for gap in self.gaps.values() if gap.unfollowed), None)

    def report(self, fault: Fault) -> None:
        key = (type(fault), fault.site, getattr(fault, "kind", None))
        if key not in self._reported:
            self._reported.add(key)
            self.faults.append(fault)

    def note(self, gap: Gap) -> None:
        self.gaps.setdefault((gap.site.node, gap.unfollowed), gap)
        self.wants_values = self.wants_values or gap.for_values

    def leave_open(self, site: Site, reason: str, for_values: bool = False) -> None:
        """A check that can't be made there."""
        if for_values or (site.node, False) not in self.gaps:
            self.note(Gap(site, THREADS, True, (), reason, for_values=for_values))

    @property
    def lasting_gaps(self) -> dict[tuple[Node, bool], Gap]:
        """Those that a run with real values would not close."""
        return {
            key: gap
            for key, gap in self.gaps.items()
            if not gap.for_values and (gap.unfollowed or gap.site.node not in self.signalled)
        }

    def use(self, buffer: Buffer) -> Use:
        return self.uses.get(buffer.index) or self.uses.setdefault(buffer.index, Use())

    def of(self, kind: type[F]) -> list[F]:
        return [fault for fault in self.faults if isinstance(fault, kind)]
