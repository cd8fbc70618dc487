"""Asynchronous work in a kernel: who does it, the barriers that report it, and how it can be misused."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from warplens_rules.model.ir import Node
from warplens_rules.model.types import UNSIGNED, Field, StructType
from warplens_rules.values.events import Agent, Event, Site
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import Mask, Value

# Beside `COPIES`. Each counts its groups by itself, and reaches shared memory through the async proxy.
BULK: Agent = "each thread's bulk copies"
PRODUCTS: Agent = "each warpgroup's products"
# As a wait's `pending`: all groups but the oldest that nothing has waited for.
BUT_THE_OLDEST = -1
_MOST_STAGES = 8

MisuseKind: TypeAlias = Literal[
    "no-wait",
    "no-commit",
    "wait-count",
    "wait-parity",
    "unseen-wait",
    "unfinished-product",
    "proxy-fence",
    "unset-barrier",
    "arrivals",
    "bytes",
    "space",
    "size",
    "map-place",
    "map-contents",
    "absent-lanes",
    "disagreement",
    "alignment",
    "stride",
    "unset-accumulator",
    "product-fence",
]
TOO_EARLY = ("no-wait", "no-commit", "wait-count", "wait-parity", "unseen-wait", "unfinished-product")
MISCOUNTS = ("unset-barrier", "arrivals", "bytes")


class Breach(NamedTuple):
    """A rule of the PTX ISA is broken. `deed` follows a thread's name; its `{}` is the place of `cause`.

    `amount` is the number that would be right, where there is one.
    """

    kind: MisuseKind
    deed: str
    cause: Node | None = None
    amount: int | None = None
    memory: Memory | None = None


@dataclass(eq=False, slots=True)
class Misuse(Event):
    """The `lanes` use an instruction as its definition forbids. `taint` is that of the operands at fault."""

    lanes: Mask
    taint: int
    breach: Breach


@dataclass(eq=False, slots=True)
class ProxyFence(Event):
    """Earlier plain stores become visible to `BULK` and `PRODUCTS`."""


class Share(StructType):
    """The bytes of a tile that the model deals to one lane. The hardware deals them otherwise."""

    __slots__ = ()


@cache
def share(size: int, alignment: int, *, with_words: bool = False) -> Share:
    """Without words, a load or a store of it moves nothing, and only writes its event."""
    type_ = Share(f"block of {size} bytes")
    type_.size = type_.extent = size
    type_.alignment = alignment
    if with_words:
        type_.fields = {str(at): Field(str(at), UNSIGNED, at) for at in range(0, size, 4)}
    return type_


class MBarrier:
    """One mbarrier, with an entry for each block. `expected` is 0 until it is initialised."""

    def __init__(self, name: str, blocks: int) -> None:
        self.name = name
        self.expected, self.pending, self.dropped, self.phase = np.zeros((4, blocks), int)
        self.announced, self.delivered = np.zeros((2, blocks), int)
        # Where a copy of unknown size is to make up the bytes of this phase.
        self.vague = np.zeros(blocks, bool)
        self.initialised_at: Node | None = None
        self.announced_at: Node | None = None

    @property
    def is_due(self) -> Any:
        """Where nothing is missing from the phase. It ends as late as it may: when a thread looks."""
        return (self.expected > 0) & (self.pending == 0) & ((self.announced == self.delivered) | self.vague)

    def begin_next(self, blocks: Any) -> None:
        self._begin(blocks, self.expected - self.dropped, self.phase + 1)

    def reset(self, blocks: Any, counts: Any) -> None:
        """A barrier that is initialised again goes on counting, from an even phase."""
        self._begin(blocks, counts, self.phase + (self.phase & 1))

    def _begin(self, blocks: Any, counts: Any, phases: Any) -> None:
        self.phase = np.where(blocks, phases, self.phase)
        self.expected[blocks] = self.pending[blocks] = counts[blocks]
        self.announced[blocks] = self.delivered[blocks] = self.dropped[blocks] = self.vague[blocks] = 0


class Phase(NamedTuple):
    """A barrier's phase in each block. A thread that waits `on` it has seen all earlier ones end."""

    barrier: MBarrier
    index: Any


class Work(NamedTuple):
    """What an `Issue` hands over: the next access to `place`. Without a `phase` it joins a group."""

    place: Value
    phase: Phase | None = None


@dataclass(eq=False, slots=True)
class Product:
    """The origin of what `wgmma` gives, which is not in its registers until a wait covers it."""

    site: Site
    pending: Any = True


@dataclass(eq=False)
class Pipelines:
    """What the primitives and the judge share of one run."""

    barriers: dict[tuple[Memory, int], MBarrier] = field(default_factory=dict)
    # Counts of the operations on groups and on barriers, and the most groups that were open at once.
    group_steps: int = 0
    barrier_steps: int = 0
    depth: int = 0
    # Whether some operation on a barrier was not followed, so that no phase is known any more.
    adrift: bool = False
    # Whether that is because one was misused.
    has_failed: bool = False
    # The lanes that have run a `wgmma.fence`.
    fenced: Mask = False

    @property
    def steps(self) -> tuple[int, int]:
        return self.group_steps, self.barrier_steps

    @property
    def stages(self) -> int:
        """How many rounds of a loop may pass between a copy and its use."""
        return min(max(self.depth, len(self.barriers)), _MOST_STAGES)
