"""What the search finds."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from warplens_rules.analysis.preconditions import named_values
from warplens_rules.judge.facts import Fault, Guard, KernelRun
from warplens_rules.modes.launch import Input, Launch
from warplens_rules.values.events import Site
from warplens_rules.values.taint import SAMPLED

Grade = Literal["error", "warning", "information"]
# An input that is named as the code names it: `n`, `shape.rows` or `x.size(0)`.
AS_IN_CODE = re.compile(r"\w+(?:\.\w+)*(?:\.(?:size|numel)\(-?\d*\))?")
# Stands for a launch's third value among the names of a `Need`.
SHARED_BYTES = "the size of the dynamic shared memory"


class Operand(NamedTuple):
    """A number of a launch: by its name in the kernel, as an input of the host, or both."""

    in_kernel: str | None
    input: Input | None = None

    def __str__(self) -> str:
        """The host's name, unless that is only a description."""
        name = self.input.name.rstrip("'") if self.input else ""
        is_clear = name and (AS_IN_CODE.fullmatch(name) or "Dim." in (self.in_kernel or ""))
        return name if is_clear else self.in_kernel or name


def operand_for(launch: Launch, item: Input) -> Operand:
    named = named_values(launch).items()
    names = (name for name, x in named if x.taint & SAMPLED == item.bit and x.data == item.value)
    return Operand(min(names, key=lambda name: "." in name and "Dim." not in name, default=None), item)


class Need(NamedTuple):
    """An assumption. `form` has a `{}` for each operand, and `{wide}` before a product."""

    form: str
    operands: tuple[Operand, ...]

    def __str__(self) -> str:
        return self.form.format(*self.operands, wide="")


@dataclass(eq=False)
class Shortfall:
    """No thread gets the indices from `first` on, which the guard admits."""

    guard: Guard
    axis: int
    first: int


@dataclass(eq=False)
class Excess:
    """A launch that the GPU refuses. `what` is a name in the kernel, a product of such, or the bytes."""

    what: str
    size: int
    limit: int


@dataclass(eq=False)
class HostWrap:
    """A size that the host computes at `site` wraps around."""

    site: Site
    bits: int


@dataclass(eq=False)
class Found:
    """A fault that a replay has shown. `when` gives the sizes and the data, as in "with `n = 1`"."""

    launch: Launch
    run: KernelRun | None
    fault: Fault | Shortfall | Excess | HostWrap
    grade: Grade
    when: str
    need: Need | None = None
