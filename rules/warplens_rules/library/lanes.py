"""All that a primitive may ask of a mode that runs device code, and the events that come of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model.ir import Node
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import Type
from warplens_rules.values import events
from warplens_rules.values.events import COPIES, THREADS, AccessKind, MemoryOrder, Reach
from warplens_rules.values.threads import WARP, Threads
from warplens_rules.values.value import Mask, Ref, Value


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

    def __init__(self, m: Interpreter, exit_: Target, record: Callable[[events.Event], None]) -> None:
        self.m, self.exit, self.record = m, exit_, record

    def write(self, kind: Any, node: Node, *details: Any, agent: events.Agent = THREADS) -> Any:
        """Records an event of the running lanes, if there are any."""
        m = self.m
        event = kind(m.site(node), agent, m.mask, m.doubts, *details)
        if not m.quiet and (m.mask is not False or kind is events.Gap):
            self.record(event)
        return event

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

    def warp_exchange(self, node: Node, named: Any = None) -> None:
        """The lanes meet to trade registers, as in a shuffle or a vote."""
        self._meet(node, Reach.WARP, named, orders=False)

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
        """Gives the old value. `name` is a key of `ordering.OPERATIONS`, or `Load`."""

    def fence(self, node: Node, scope: Reach) -> None:
        self.write(events.Fence, node, scope)

    @abstractmethod
    def issue_copy(self, target: Ref, node: Node) -> None:
        """Starts an asynchronous write of unknown bytes."""

    def commit_copies(self, node: Node) -> None:
        """The copies issued since the last commit become a group."""
        self.write(events.Complete, node, agent=COPIES)

    def wait_for_copies(self, node: Node, newest_kept: int | None) -> None:
        """All groups but that many complete. None is a count that is not known."""
        self.write(events.Wait, node, COPIES, newest_kept)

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
