"""Reads a kernel's summary for its indices: in normal form, and in elements rather than bytes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from warplens_rules.checks.tree import remembered
from warplens_rules.model import ir
from warplens_rules.model.types import extent, innermost
from warplens_rules.modes.symbolic.summary import Counter, Operation, Summary
from warplens_rules.values import events
from warplens_rules.values.memory import Memory
from warplens_rules.values.sums import conjuncts, in_units, normal, upper_bound
from warplens_rules.values.terms import Term

_WARP_FUNCTIONS = (
    "__shfl",
    "__ballot",
    "__any",
    "__all",
    "__match",
    "__reduce",
    "__activemask",
    "__syncwarp",
)
_SUMS = ("+", "-")
_ARITHMETIC = (*_SUMS, "*", "<<", "__mul24", "__umul24")


class Formula(NamedTuple):
    """A whole sum of coordinates, or a loop's variable with `node` as its step and `round` as its own."""

    node: ir.Node
    value: Term
    round: Term | None = None


@dataclass(frozen=True)
class Access:
    """A thread gets here when none of the `guards` is zero. The index is made of the `formulas`."""

    node: ir.Node
    memory: Memory
    index: Term
    formulas: tuple[Formula, ...]
    guards: tuple[Term, ...]
    writes: bool


class Indices:
    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self._recast: set[Memory] = set()
        self._sources: dict[Term, tuple[Formula, ...]] = {}
        self._wholes = {raw: (node, unit) for node, raw, unit in reversed([*_whole_sums(summary.operations)])}
        self._counters = {each.value: each for each in summary.counters}
        self.accesses = [*self._accesses()]

    def _accesses(self) -> Iterator[Access]:
        for event in self.summary.events:
            if isinstance(event, events.Access) and (memory := event.address.memory):
                unit, offset = extent(innermost(memory.type)), normal(event.offsets)
                index = in_units(offset, unit)
                if index is None or event.size > unit:
                    self._recast.add(memory)
                guards = tuple(map(normal, conjuncts(event.guard)))
                yield Access(
                    event.site.node,
                    memory,
                    index or offset,
                    self._formulas(event.offsets),
                    guards,
                    event.stores,
                )

    def _formulas(self, raw: Term) -> tuple[Formula, ...]:
        """From the inside out. What is loaded or selected starts afresh."""
        if raw not in self._sources:
            inner = (
                raw.operands if raw.coordinates and raw.op not in ("load", "call", "?", "min", "max") else ()
            )
            found = dict.fromkeys(each for operand in inner for each in self._formulas(operand))
            if raw in self._counters and _is_bounded(counter := self._counters[raw]):
                found[Formula(step_of(counter), normal(raw), counter.round)] = None
            elif raw in self._wholes and raw.coordinates:
                node, unit = self._wholes[raw]
                if (value := in_units(normal(raw), unit)) and all(each.value is not value for each in found):
                    found[Formula(node, value)] = None
            self._sources[raw] = tuple(found)
        return self._sources[raw]

    def are_all_known(self, memory: Memory) -> bool:
        """Whether all its accesses are listed, each of one element."""
        return memory not in self._recast and self.summary.escaped.isdisjoint((memory, None))

    @cached_property
    def values(self) -> dict[ir.Node, Term]:
        """Of the binary operators that have an unknown operand, and of their operands."""
        found: dict[ir.Node, Term] = {}
        for node, _, operands, result, _ in self.summary.operations:
            if isinstance(node, ir.Binary) and result:
                found |= zip((node.left, node.right, node), map(normal, (*operands, result)), strict=True)
        return found

    @property
    def sums(self) -> Iterator[tuple[ir.Node, Term]]:
        """The whole ones, whether or not they are used as indices."""
        for node, raw, unit in _whole_sums(self.summary.operations):
            yield node, in_units(normal(raw), unit) or normal(raw)

    @cached_property
    def divisions(self) -> list[tuple[ir.Node, Term]]:
        """The quotients and remainders, however they are written."""
        found = (each for each in self.summary.operations if each.name in ("/", "%", ">>", "&"))
        values = ((each.node, normal(each.result)) for each in found if each.result)
        return [(node, value) for node, value in values if value.op in ("/", "%")]

    @cached_property
    def warp_calls(self) -> list[Operation]:
        return [each for each in self.summary.operations if each.name.startswith(_WARP_FUNCTIONS)]


indices_of = remembered(Indices)


def _whole_sums(operations: list[Operation]) -> Iterator[tuple[ir.Node, Term, int]]:
    """And the products that are part of no sum."""
    arithmetic = [each for each in operations if each.name in _ARITHMETIC]
    outer = {
        operand: each.name
        for each in arithmetic
        if not isinstance(each.node, ir.Assign)
        for operand in each.node.children()
    }
    for node, name, _, result, unit in arithmetic:
        is_whole = node not in outer or (name in _SUMS and outer[node] not in _SUMS)
        if result and is_whole and not isinstance(node, ir.Step):
            yield node, result, unit


def _is_bounded(counter: Counter) -> bool:
    bounds = map(upper_bound, conjuncts(normal(counter.test))) if counter.test else ()
    return any(bound and bound[0] is normal(counter.value) for bound in bounds)


def step_of(counter: Counter) -> ir.Node:
    match counter.node:
        case ir.Assign(operator="", value=ir.Binary(right=step)) | ir.Assign(value=step):
            return step
    return counter.node
