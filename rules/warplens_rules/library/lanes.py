"""All that a primitive may ask of a mode that runs device code."""

from __future__ import annotations

from typing import Any, Literal, Protocol

from warplens_rules.model.ir import Node
from warplens_rules.model.run_request import Shape
from warplens_rules.values.events import MemoryOrder, Reach
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Mask, Ref, Value


class NoLanes(Exception):
    """Raised by `threads` in the symbolic mode, whose one thread has no neighbours to compute with."""


class Lanes(Protocol):
    """A primitive says what the running lanes do. What that orders, and what is a fault, is not its concern.

    Plain loads and stores, the mask and gaps (`unmodelled`) are the machine's own.
    """

    @property
    def threads(self) -> Threads: ...

    @property
    def diverged(self) -> Node | None:
        """The last condition at which the lanes of a warp may have parted."""

    def approximate(self, node: Node, what: str, only_computes: bool = False) -> None:
        """What follows has the accesses of `what`, but not its values. A mode with real data stops here.

        Any other notes a gap, unless an unknown result is all that there is to it.
        """

    def gap(self, node: Node, reason: str) -> None:
        """What the lanes do here can't be checked. `reason` is a whole clause."""

    # Meeting

    def block_barrier(self, node: Node) -> None: ...

    def warp_barrier(self, node: Node, named: Any = None) -> None:
        """The lanes meet, and their accesses are ordered. `named` is the mask, if there is a known one."""

    def warp_exchange(self, node: Node, named: Any = None) -> None:
        """The lanes meet to trade registers, as in a shuffle or a vote."""

    def tile_barrier(self, node: Node, size: int) -> None:
        """Each run of `size` threads meets, where that is more than a warp."""

    def grid_barrier(self, node: Node) -> None: ...

    def mask_fault(self, node: Node, lanes: Mask, taint: int, *details: Any) -> None:
        """Those lanes give a warp operation a wrong mask. `details` are the fields of `BadWarpMask`."""

    def absent_source(self, node: Node, lane: int, named: int, source: int) -> Any:
        """The fact to report if the value that `lane` has shuffled from an absent lane is ever used."""

    # Memory

    def access(self, ref: Ref, node: Node, kind: Literal["read"]) -> bool:
        """A read whose value is not wanted."""

    def atomic(
        self,
        operation: str,
        ref: Ref,
        operands: list[Value],
        node: Node,
        scope: Reach,
        order: MemoryOrder = "relaxed",
    ) -> Value:
        """Gives the old value. `operation` is a key of `atomics.OPERATIONS`, or `Load`."""

    def fence(self, node: Node, scope: Reach) -> None: ...

    def issue_copy(self, target: Ref, node: Node) -> None:
        """Starts an asynchronous write of unknown bytes."""

    def commit_copies(self, node: Node) -> None:
        """The copies issued since the last commit become a group."""

    def wait_for_copies(self, node: Node, newest_kept: int | None) -> None:
        """All groups but that many complete. None is a count that is not known."""

    def unknown_order(self, node: Node, what: str, among: Reach = Reach.GRID) -> None:
        """The lanes synchronise in a way that is not modelled: a gap. `what` is a whole clause."""

    def unknown_write(self, node: Node) -> None:
        """The lanes write to an address that is not known, perhaps in shared memory."""

    # The rest

    def clamped(self, value: Value, node: Node) -> None:
        """`value` is kept from falling below a constant, which is too late if it has wrapped around."""

    def require_block(self, shape: Shape) -> None:
        """The code is written for blocks of that shape, which settles one that would be guessed."""

    def print(self, given: list[Value], node: Node) -> None: ...

    def end_threads(self) -> None:
        """The running lanes leave the kernel, with no fault."""
