"""What the survey sees a program do with the GPU."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeVar

from warplens_rules.model import ir
from warplens_rules.modes.launch import Input, Launch
from warplens_rules.values.host_records import Record
from warplens_rules.values.terms import Term

E = TypeVar("E", bound=Record)


@dataclass(eq=False)
class Launched(Record):
    launch: Launch


@dataclass(eq=False)
class Trace:
    """One way through one root function, for one sample of its inputs."""

    root: ir.Function
    sample: Literal["round", "odd"] = "round"
    events: list[Record] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    executed: set[ir.Function] = field(default_factory=set)
    # The taint of the sampled conditions that ended the program.
    rejections: list[int] = field(default_factory=list)
    aborted: bool = False
    # Values that the code compares its inputs with, by the input's name.
    hints: dict[tuple[str, int], None] = field(default_factory=dict)
    divisors: set[tuple[int, int]] = field(default_factory=set)
    # With `Options.solves`: the tests that the inputs met, in order.
    conditions: list[Term] = field(default_factory=list)
    forced: bool = False
    ops: int = 0

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]
