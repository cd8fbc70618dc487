"""A question for the solver, and the events of a summary with their places."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from warplens_rules.model.ir import Node
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.solve.algebra.atoms import Test
from warplens_rules.solve.views import View
from warplens_rules.values.events import Event, Reach
from warplens_rules.values.sums import conjuncts
from warplens_rules.values.terms import Term

E = TypeVar("E", bound=Event, covariant=True)


@dataclass(eq=False)
class Question:
    """Whether the tests can all hold. Of two events, the first is that of thread 0."""

    kind: Literal["race", "barrier", "shuffle", "overrun", "overflow", "reach"]
    events: tuple[Any, ...]
    views: tuple[View, ...]
    tests: list[Test]
    # What two threads share.
    reach: Reach = Reach.THREAD
    # More tests, which only matter to a few answers.
    refinements: Callable[[], list[Test]] = list
    # The operation that overflows.
    node: Node | None = None
    # How many of the first tests mostly decide it.
    core: int = 0


@dataclass(eq=False, frozen=True)
class Placed(Generic[E]):
    """`given` are the parts of its guard."""

    event: E
    position: int
    rounds: tuple[Term, ...]
    given: frozenset[Term]


def placed(summary: Summary) -> list[Placed[Event]]:
    rounds: list[tuple[Term, ...]] = [()] * len(summary.events)
    # An inner loop ends, and is listed, before the one around it.
    for loop in reversed(summary.loops):
        rounds[loop.events.start : loop.events.stop] = [loop.rounds] * len(loop.events)
    parts = {guard: frozenset(conjuncts(guard)) for guard in {each.guard for each in summary.events}}
    return [Placed(each, at, rounds[at], parts[each.guard]) for at, each in enumerate(summary.events)]


# Says whether a question may hold.
Judge = Callable[[Question], bool]
