"""What a kernel does with its indices, whatever the launch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from warplens_rules.checks.indexing.polynomial import Atom, Polynomial
from warplens_rules.model import ir


@dataclass(frozen=True, eq=False)
class Formula:
    """An expression in which coordinates meet, or a loop's variable with `node` as its step."""

    node: ir.Expr
    value: Polynomial
    counter: Atom | None = None


class Buffer(NamedTuple):
    name: str
    shared: bool = False


class Value(NamedTuple):
    """An integer, or an offset in elements into `buffer`. `formulas` are those that it was computed from."""

    polynomial: Polynomial
    formulas: frozenset[Formula] = frozenset()
    buffer: Buffer | None = None
    # For a struct, the fields that are known.
    fields: tuple[tuple[str, Value], ...] = ()


class Access(NamedTuple):
    """A thread gets here when none of the `guards` is zero. An atomic update does not count as `writes`."""

    buffer: Buffer
    offset: Polynomial
    formulas: frozenset[Formula]
    guards: tuple[Polynomial, ...]
    writes: bool


class WarpCall(NamedTuple):
    name: str
    arguments: tuple[Polynomial, ...]


@dataclass(eq=False)
class Trace:
    """`values` are those of the expressions in the kernel and its helpers. A buffer is `untracked` when it
    may have accesses that are not listed, or are in other units."""

    formulas: list[Formula] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    untracked: set[Buffer] = field(default_factory=set)
    values: dict[ir.Expr, Polynomial] = field(default_factory=dict)
    warp_calls: list[WarpCall] = field(default_factory=list)
    shared_lengths: list[Polynomial] = field(default_factory=list)
    # The start and the step of each variable that a loop advances evenly, by the expression of the step.
    progressions: dict[ir.Expr, tuple[Polynomial, Polynomial]] = field(default_factory=dict)
