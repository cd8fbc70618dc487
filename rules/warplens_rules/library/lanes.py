"""All that a primitive may ask of a mode that runs device code, and the events that come of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model.ir import Node
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import Type
from warplens_rules.values import events
from warplens_rules.values.events import THREADS, AccessKind, MemoryOrder, Reach
from warplens_rules.values.threads import CLUSTER_SHIFT, WARP, Threads
from warplens_rules.values.transfers import Pipelines
from warplens_rules.values.value import NOTHING, Mask, Ref, Value, both, bounds, without
from warplens_rules.values.window import Window

T = TypeVar("T")


class NoLanes(Exception):
    """Raised by `threads` in the symbolic mode, whose one thread has no neighbours to compute with."""


class Lanes(ABC):
    """A primitive says what the running lanes do. What that orders, and what is a fault, is not its concern.

    Plain loads and stores, the mask and code that can't be followed (`unmodelled`) are the machine's own.
    """

    threads: Threads
    # The last condition at which the lanes of a warp may have parted.
    diverged: Node | None = None
    # One thread stands for all. It has no `threads`, and gets the others' values from `traded`.
    is_alone = False
    # Whether `threads.cluster` is that of the real launch.
    knows_cluster = False

    def __init__(self, m: Interpreter, exit_: Target, record: Callable[[events.Event], None]) -> None:
        self.m, self.exit, self.record = m, exit_, record
        self._states: dict[object, Any] = {}
        self.pipelines, self.window = Pipelines(), Window()

    def write(self, kind: Any, node: Node, *details: Any, agent: events.Agent = THREADS) -> Any:
        """Records an event of the running lanes, if there are any."""
        m = self.m
        event = kind(m.site(node), agent, m.mask, m.doubts, *details)
        if not m.quiet and (m.mask is not False or kind is events.Gap):
            self.record(event)
        return event

    def state(self, make: Callable[[], T]) -> T:
        """What primitives keep while these lanes run: the one object that `make` has given for them."""
        if make not in self._states:
            self._states[make] = make()
        found: T = self._states[make]
        return found

    # What is not modelled. Each `reason` is a whole clause.

    def gap(self, node: Node, reason: str, may_order: Reach = Reach.THREAD, unfollowed: bool = False) -> None:
        self.write(events.Gap, node, reason, may_order, unfollowed)

    def approximate(self, node: Node, what: str, only_computes: bool = False) -> None:
        """What follows has the accesses of `what`, but not its values. A mode with real data stops here."""
        if not only_computes:
            self.gap(node, f"{what} is modelled only in part")

    def unknown_order(self, node: Node, reason: str, among: Reach = Reach.GRID) -> None:
        self.m.unmodelled(node, reason)
        self.gap(node, reason, among, unfollowed=True)

    def needs_values(self, node: Node, reason: str) -> None:
        """Threads may wait for each other from here on, as only a run with real values would show."""
        self.write(events.Gap, node, reason, Reach.GRID, False, True)

    @property
    def has_lost_order(self) -> bool:
        """Whether threads may have arrived or waited unseen, so that counts of that are stale."""
        return True

    def unknown_write(self, node: Node) -> None:
        self.gap(node, "the address of a write is not known")

    # Meeting

    def _meet(self, node: Node, scope: Reach, named: Any = None, orders: bool = True) -> None:
        self.write(events.Wait, node, self.write(events.Arrive, node, scope, named, orders))

    def block_barrier(self, node: Node) -> None:
        self._meet(node, Reach.BLOCK)

    def warp_barrier(self, node: Node, named: Any = None) -> None:
        """The lanes meet, and their accesses are ordered. `named` is the mask, if there is a known one."""
        self._meet(node, Reach.WARP, named)

    def warp_exchange(self, node: Node, named: Any = None, value: Value = NOTHING) -> tuple[Value, Mask]:
        """The lanes meet to trade registers, as in a shuffle or a vote.

        Gives `value` as all lanes that are there have it, and those lanes. Some may run apart from these.
        """
        self._meet(node, Reach.WARP, named, orders=False)
        return value, self.m.mask

    def block_exchange(self, node: Node, value: Value) -> tuple[Value, Mask]:
        """A barrier at which the block's threads vote."""
        self.block_barrier(node)
        return value, self.m.mask

    def await_other_side(self, node: Node) -> None:  # noqa: B027
        """The lanes have just met without those on the other side of a branch, which are yet to come."""

    def tile_barrier(self, node: Node, size: int) -> None:
        """Each run of `size` threads meets."""
        if size <= WARP:
            self.warp_barrier(node)
        elif size == self.threads.per_block:
            self.block_barrier(node)
        else:
            self.gap(node, "a barrier among some warps of a block is not modelled", Reach.BLOCK)

    def traded(self, node: Node, type_: Type, members: Value | int | Reach | None, *, agreed: bool) -> Value:
        """What a thread that `is_alone` gets from a shuffle, a vote or a reduction.

        `members` is a mask, the size of a tile, or `Reach.BLOCK`. With `agreed`, they all get the same.
        """
        raise NoLanes

    def grid_barrier(self, node: Node) -> None:
        self._meet(node, Reach.GRID)

    def cluster_barrier(self, node: Node) -> None:
        self._meet(node, Reach.CLUSTER)

    # Waiting

    def wait_until(
        self, node: Node, ready: Callable[[], Mask], why: Callable[[int], str], about: object = None
    ) -> bool:
        """The lanes wait until `ready` has them all. False, with a gap, if the mode can't tell that it will.

        Other lanes may run meanwhile, so `ready` must not look at the machine. `why` says what a lane waits
        for, as a noun phrase. That and `about` go into the report of a wait that never ends.
        """
        mask = self.m.mask
        if self.m.quiet or (not self.has_lost_order and both(mask, ready()) is mask):
            return True
        self.needs_values(node, "only real values would show whether a wait for other threads ends")
        return False

    def poll(self, node: Node, failed: Mask, why: Callable[[int], str], about: object = None) -> None:
        """A test that does not wait. A loop does, if the result that it is given is `SIGNALLED`."""
        self.wait_until(node, lambda: without(True, failed), why, about)

    def release(self, node: Node, key: object, which: Any) -> None:
        """What the lanes have done comes before each later `acquire` of that object and phase."""
        self.write(events.Release, node, key, which)

    def acquire(self, node: Node, key: object, which: Any) -> None:
        """`which` is a number, or one for each lane, that tells apart blocks, objects and phases of `key`."""
        self.write(events.Acquire, node, key, which)

    @abstractmethod
    def mask_fault(self, node: Node, lanes: Mask, taint: int, *details: Any) -> None:
        """Those lanes give a warp operation a wrong mask. `details` are the fields of `BadWarpMask`."""

    @abstractmethod
    def absent_source(self, node: Node, lane: int, named: int, source: int) -> Any:
        """The fact to report if the value that `lane` has shuffled from an absent lane is ever used."""

    # Memory

    @abstractmethod
    def access(self, ref: Ref, node: Node, kind: AccessKind, *how: Any, agent: events.Agent = THREADS) -> Any:
        """Records an `Access`, whose last fields are `how`."""

    @abstractmethod
    def atomic(
        self,
        name: str,
        ref: Ref,
        operands: list[Value],
        node: Node,
        scope: Reach,
        order: MemoryOrder = "relaxed",
    ) -> Value:
        """Gives the old value. `name` is a key of `ordering.OPERATIONS`, `Load` or `Store`."""

    def fence(self, node: Node, scope: Reach, order: MemoryOrder = "seq_cst") -> None:
        self.write(events.Fence, node, scope, order)

    def home_of(self, ref: Value) -> tuple[Any, Any]:
        """For an address in shared memory: each lane's block, as an index, and the offset there."""
        threads, rank = self.threads, (ref.data >> CLUSTER_SHIFT) - 1
        if threads.cluster == (1, 1, 1) or bounds(ref)[1] >> CLUSTER_SHIFT <= 0:
            return threads.block_of, ref.data
        homes = np.where(rank < 0, threads.block_of, threads.block_in_cluster(rank))
        return homes, ref.data - ((rank + 1) * (rank >= 0) << CLUSTER_SHIFT)

    def bytes_at(self, ref: Ref, node: Node) -> tuple[Any, Any] | None:
        """The real bytes and each lane's offset in them, to move many whose access is recorded."""
        return None

    # The rest

    def clamped(self, value: Value, node: Node) -> None:  # noqa: B027
        """`value` is kept from falling below a constant, which is too late if it has wrapped around."""

    def expect_block(self, shape: Shape) -> None:  # noqa: B027
        """The code is written for blocks of that shape, which settles one that would be guessed."""

    def print(self, given: list[Value], node: Node) -> None:  # noqa: B027
        """`printf`."""

    def end_threads(self) -> None:
        """The running lanes leave the kernel, with no fault."""
        self.m.leave(self.exit)
