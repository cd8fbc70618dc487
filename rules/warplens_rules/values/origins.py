"""Where a value of the host came from, as far as a rule or a library model asks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from warplens_rules.model import ir
from warplens_rules.model.types import Type
from warplens_rules.values.value import Value

# The origin of a pointer variable that was never given a value.
UNSET = object()
# `user` is the command line, a file or a stream.
Source: TypeAlias = Literal["caller", "user", "tensor"]


@dataclass(eq=False)
class Symbol:
    """The origin of an unknown value, by which all its copies are known to be equal."""

    name: str
    # A size may be sampled whenever that helps; a flag or an enumerator never is.
    sampled: bool = True
    # Whether it is sampled for `<` and its kin too, as a status from an unseen function is not.
    ordered: bool = True
    usual: int | None = None
    # Who gives it. A caller may keep to relations that no code shows; a user or a tensor need not.
    source: Source = "caller"


class Truncation(NamedTuple):
    """The origin of a quotient that lost its remainder."""

    node: ir.Binary
    dividend: int
    divisor: int
    is_by_constant: bool = True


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


class PastAxis(NamedTuple):
    """The origin of an address whose index into `node` leaves that axis of a tensor, in some lanes."""

    subscript: Value
    extent: Value
    node: ir.Node


class Pitch(NamedTuple):
    """The rows of a pitched allocation, in bytes. Also the origin of the pitch that the program is given."""

    step: int
    requested: Value
    rows: int

    @property
    def width(self) -> int:
        return int(self.requested.data)
