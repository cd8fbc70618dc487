"""Runs the code that sets a function's state up, and keeps what nothing can have changed since."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from warplens_rules.interpret.frames import Frame
from warplens_rules.library.host.containers import Vector, bare, owned
from warplens_rules.library.host.host import Host
from warplens_rules.model import ir
from warplens_rules.model.types import ArrayType, IntType, StructType, Type, extent, innermost, is_size_type
from warplens_rules.modes.survey.memory import Accesses
from warplens_rules.semantics.entities import Instance, Overloads
from warplens_rules.values.host_records import DEVICE, Allocated, Allocation
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import Ref, Value, number


class Place(NamedTuple):
    """The way to a value: the name and type of each member of an `owner`, or from a global variable on."""

    owner: StructType | None
    path: tuple[tuple[str, Type], ...]
    # Whether no other unit can name it.
    is_private: bool

    @staticmethod
    def of(variable: ir.Variable, type_: Type) -> Place:
        return Place(None, ((variable.name, type_),), "static" in variable.specifiers)

    def inside(self, name: str, type_: Type) -> Place:
        return self._replace(path=(*self.path, (name, type_)))

    def at(self, type_: Type, offset: int) -> Place:
        """That of the scalar at an offset in an object of `type_` that lies here."""
        if isinstance(type_, ArrayType):
            return self.at(type_.element, offset % extent(type_.element))
        for name, field in type_.fields.items() if isinstance(type_, StructType) else ():
            if field.offset <= offset < field.offset + extent(field.type):
                return self.inside(name, field.type).at(field.type, offset - field.offset)
        return self


class SetUp(NamedTuple):
    """`lasts` says whether only the given functions, constructors aside, may change a place."""

    steps: tuple[Overloads, ...]
    lasts: Callable[[Place, Collection[ir.Function]], bool]


class Preparation:
    def __init__(self, h: Host, accesses: Accesses, set_up: SetUp) -> None:
        self.h, self.m, self.accesses, self.set_up = h, h.m, accesses, set_up
        self.trace = accesses.paths.trace
        self._reached: set[Memory] = set()

    def run(self, root: Instance, this: Ref | None) -> None:
        m, trace = self.m, self.trace
        for step in self.set_up.steps:
            function = step.functions[0]
            # The constructor may have called it.
            if m.mask and all(function.name != each.name for each in trace.executed):
                given = self.accesses.free_arguments(Instance(function, step.owner), f"{function.name}'s ")
                m.call_overloads(
                    step, given, root.function, Frame(step.owner), this if step.owner.struct else None
                )
        if not m.mask:
            return
        self.h.log.wait(root.function, DEVICE)
        if this and this.memory and isinstance(this.type, StructType):
            self._keep_lasting(this.memory, Place(this.type, (), is_private=False))
        for memory in (ref.memory for ref in m.statics.values()):
            if memory and isinstance(memory.node, ir.Variable) and memory.space != "literal":
                self._keep_lasting(memory, Place.of(memory.node, memory.type))
        for memory in self.h.heap.allocations:
            if memory not in self._reached:
                m.forget(memory, 0)
        # These functions have traces of their own.
        trace.events[:] = trace.of(Allocated)
        trace.launches.clear()
        trace.executed.clear()
        m.cut_short.clear()

    def _keep_lasting(self, memory: Memory, place: Place) -> None:
        """What is dropped is a free input when it is next read."""
        self._reached.add(memory)
        type_ = innermost(memory.type)
        for at, value in list(memory.slots.items()):
            inner, target = place.at(type_, at % extent(type_)), owned(value) or value.memory
            if _is_blank(value) or not inner.path or not self.set_up.lasts(inner, self.trace.executed):
                del memory.slots[at]
            elif _is_one_object(target) and target and target not in self._reached:
                target.foreign = True
                self._keep_lasting(target, inner)
        memory.fill = None if memory.foreign else Value(memory.type, None)


def _is_blank(value: Value) -> bool:
    """Null and empty are what members start as, until code that is out of sight gives them their values."""
    if isinstance(value.type, IntType) and not is_size_type(value.type):
        # A flag or a mode goes with the pointers beside it.
        return value.data is None
    held = value.data.count if isinstance(value.data, Vector) else bare(value)
    return (
        number(held) == 0
        or (held.data is None and held.origin is None)
        or getattr(held.memory, "freed", None) is not None
        or getattr(held.memory, "size", None) == 0
    )


def _is_one_object(memory: Memory | None) -> bool:
    is_made = isinstance(memory, Allocation) and memory.space == "host" and "vector" not in memory.allocator
    return (
        is_made
        and memory is not None
        and isinstance(memory.type, StructType)
        and memory.size == memory.type.size
    )
