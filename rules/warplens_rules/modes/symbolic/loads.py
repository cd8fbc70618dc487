"""What a load gives."""

from __future__ import annotations

from itertools import islice

from warplens_rules.model.ir import Node
from warplens_rules.model.types import LONG, IntType, PointerType, Type, extent, innermost
from warplens_rules.modes.symbolic.arguments import MOST_FIELDS, aggregate
from warplens_rules.modes.symbolic.log import Log
from warplens_rules.modes.symbolic.loops import Loops
from warplens_rules.modes.symbolic.pointers import Choice
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.semantics.layout import scalars
from warplens_rules.values.memory import Memory
from warplens_rules.values.sums import normal, products
from warplens_rules.values.terms import Term, applied, constant, term
from warplens_rules.values.value import Ref, Value, symbolic, term_of

_LONGEST_TABLE = 32


class Loads:
    def __init__(self, summary: Summary, loops: Loops, log: Log) -> None:
        self._summary, self._loops, self._log = summary, loops, log
        self._pointees: dict[tuple[Memory, int], Memory] = {}

    def of_shared(self, ref: Ref, *, is_volatile: bool) -> Value:
        """From memory that threads share."""

        def part(at: int, type_: Type) -> Value:
            start = term_of(ref)
            offset = constant(ref.data + at) if ref.data.__class__ is int else start
            if at and ref.data is None:
                offset = applied("+", LONG, start, constant(at))
            if offset is None or is_volatile:
                return symbolic(type_, self._loops.unknown(type_))
            if isinstance(type_, PointerType) and self._summary.is_for_proofs:
                return self._pointer(ref.memory, offset, type_)
            return symbolic(type_, self._number(ref.memory, offset, type_) or self._loops.unknown(type_))

        if not ref.type.is_aggregate:
            return part(0, ref.type)
        return aggregate(ref.type, {at: part(at, x) for at, x in islice(scalars(ref.type), MOST_FIELDS)})

    def _number(self, memory: Memory | None, offset: Term, type_: Type) -> Term | None:
        if isinstance(memory, Choice):
            one, other = (self._number(x, offset, type_) for x in (memory.one, memory.other))
            return (
                applied("?", None, memory.test, one, other) if memory.one and memory.other else one or other
            )
        if memory is not None and self._is_unchanged(memory):
            return applied("load", type_, offset, label=memory.name)
        if memory is None or not self._summary.is_for_proofs:
            return None
        return self._loops.common(type_, offset, self._log.version(memory))

    def _is_unchanged(self, memory: Memory) -> bool:
        if memory.space != "global" or memory in self._summary.stored:
            return False
        self._loops.trusted.append(memory)
        return True

    def _pointer(self, memory: Memory | None, offset: Term, type_: PointerType) -> Value:
        """The pointers in one field of an array's elements all point into one memory, wherever they like."""
        if memory is None or not self._is_unchanged(memory) or not innermost(memory.type).size:
            return Value(type_, None)
        unit, parts = extent(innermost(memory.type)), products(normal(offset))
        if any(coefficient % unit for product, coefficient in parts.items() if product):
            return Value(type_, None)
        at = parts.get((), 0) % unit
        if (memory, at) not in self._pointees:
            fields = getattr(innermost(memory.type), "fields", {}).values()
            names = (f"{memory.name}->{each.name}" for each in fields if each.offset == at)
            name = next(names, f"*{memory.name}" if isinstance(memory.type, PointerType) else memory.name)
            self._pointees[memory, at] = self._summary.outside(name, type_.target)
            self._summary.pointees[self._pointees[memory, at]] = memory
        pointer = symbolic(type_, applied("load", LONG, offset, label=memory.name))
        pointer.memory = self._pointees[memory, at]
        return pointer

    def of_pointer_table(self, memory: Memory, ref: Ref, node: Node) -> Value:
        """From a table of a caller's buffers. Taking it for one more is good for hints, not proofs."""
        assert isinstance(ref.type, PointerType)
        held = [each.memory for each in memory.slots.values() if each.memory]
        self._summary.escaped.add(None)
        if not held or not all(each.foreign for each in held):
            return symbolic(ref.type, self._loops.unknown(ref.type))
        pointer = Value(ref.type, 0)
        pointer.memory = self._summary.outside(" ".join(node.text.split()), ref.type.target)
        return pointer

    def of_table(self, memory: Memory, ref: Ref) -> Value:
        """From a thread's own array, or a constant one, at an index that is not known."""
        entries = [(at, term_of(x)) for at, x in memory.slots.items() if x.type is ref.type and not x.memory]
        found: Term | None = None
        if isinstance(ref.type, IntType) and ref.term and 0 < len(entries) <= _LONGEST_TABLE:
            is_whole = len(entries) * ref.type.size == memory.size
            found = entries.pop()[1] if is_whole else self._loops.unknown(ref.type)
            for at, entry in entries:
                found = applied("?", None, term("==", LONG, ref.term, constant(at)), entry, found)
        return symbolic(ref.type, found)
