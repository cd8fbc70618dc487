"""Says for each kernel what is proved of it, and on what that rests."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from warplens_rules.judge.facts import DivergentBarrier, Fault, OutOfBounds, Race
from warplens_rules.model.ir import Node

Verdict: TypeAlias = Literal["proved", "sampled", "unknown"]
RACES, BARRIERS, BOUNDS = "data-race", "divergent-barrier", "out-of-bounds"
FAULTS: dict[str, type[Fault]] = {BARRIERS: DivergentBarrier, RACES: Race, BOUNDS: OutOfBounds}


@dataclass(frozen=True)
class Verdicts:
    """`sampled` is for a question that stayed open, and `unknown` for code that can't be followed."""

    by_rule: dict[str, Verdict]
    assumes: tuple[str, ...] = ()
    # For each rule that is proved: such as `for all n`, or `for the launches in sight`.
    holds_for: dict[str, str] = field(default_factory=dict)
    # The rules for which no question stayed open. Bounds are settled though a buffer's length is unknown.
    settled: frozenset[str] = frozenset()
    # What kept the solver from being asked.
    obstacle: tuple[Node, str] | None = None


def unproved(verdict: Verdict, obstacle: tuple[Node, str] | None = None) -> Verdicts:
    return Verdicts(dict.fromkeys((RACES, BARRIERS, BOUNDS), verdict), obstacle=obstacle)
