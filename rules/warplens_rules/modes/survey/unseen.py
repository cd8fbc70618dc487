"""What the survey makes of code that it can't follow.

Such code may wait for the GPU, write through its arguments, set globals, call lambdas and end the program.
"""

from __future__ import annotations

import re
from itertools import islice
from typing import Any

from warplens_rules.interpret.frames import Closure, Frame
from warplens_rules.interpret.machine import Machine
from warplens_rules.library.dispatch import modelled_method
from warplens_rules.library.host.api import member_at
from warplens_rules.library.host.containers import owned
from warplens_rules.library.host.host import Host
from warplens_rules.library.host.program import gives_status, lends, never_waits, read_all, require
from warplens_rules.library.host.runtime import DeviceProperties, device_property
from warplens_rules.library.host.torch import Tensor, is_tensor, tensors_in
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BOOL,
    DIM3,
    INT,
    NO_RANK,
    UNKNOWN,
    ArrayType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    extent,
    innermost,
    is_size_type,
)
from warplens_rules.modes.survey.calls import Calls
from warplens_rules.modes.survey.globals import Globals
from warplens_rules.semantics.entities import CALLABLE, Foreign, Instance
from warplens_rules.semantics.layout import scalars
from warplens_rules.syntax.text import words
from warplens_rules.values.host_records import DEFAULTED, Allocation
from warplens_rules.values.memory import Memory
from warplens_rules.values.origins import Source, Symbol
from warplens_rules.values.taint import CHOSEN, NOT_FROM_SOURCE, UNMODELLED
from warplens_rules.values.value import ZERO, Ref, Value, number

_READS_INPUT = re.compile(r"[fs]?scanf(_s)?|fread|read")
_MOST_RESULTS = 32
_NO_RETURN = re.compile(r"\b_*[Nn]oreturn_*\b")


class Unseen:
    def __init__(self, h: Host, calls: Calls, globals_: Globals) -> None:
        self.m, self.log, self.heap = h.m, h.log, h.heap
        self.calls, self.accesses, self.globals = calls, calls.accesses, globals_
        self.h = h
        self._objects: dict[Symbol, Value] = {}
        self._symbols: dict[tuple[object, ...], Symbol] = {}

    def unknown_function(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        if gives_status(name.identifier):
            for item in given:
                if isinstance(item.type, PointerType):
                    self.heap.check_alive(self.m.read(item, node), node)
            self._library_call(name.path, given, node)
            return ZERO
        if given and given[0] is ZERO and not lends(given):
            # It is handed nothing but the status of a call that has succeeded, so it is a check of that.
            return Value(UNKNOWN, None)
        if not name.owner:
            self.globals.ran_unseen()
            if _may_assert(given, node, f):
                require(self.m, given[0], node, f)
        return self._library_call(name.path, given, node)

    def foreign_method(
        self, base: Value, name: str, explicit: tuple[Any, ...], given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        found = modelled_method(self.m, base, Foreign(name, explicit), given, node, f)
        owner = base.type.name if isinstance(base.type, OpaqueType) else ""
        return found or self._library_call(f"{owner}::{name}", [*given, base], node)

    def _library_call(self, path: str, given: list[Value], node: ir.Node) -> Value:
        waits = not never_waits(path) or any(item.type is CALLABLE for item in given)
        return self._result(path.rpartition("::")[2], given, node, None, waits)

    def opaque_call(
        self, what: str, given: list[Value], node: ir.Node, callee: Instance | None = None
    ) -> Value:
        name = what.strip("`")
        if callee and _NO_RETURN.search(callee.function.text.partition("{")[0]):
            return self.m.abort(node)
        if name == "operator>>":
            return self._extract(given[0], node)
        only_read = read_all(self.m, given, node) if callee is None and name == "operator<<" else None
        return only_read or self._result(name, given, node, callee, True)

    def _result(
        self, name: str, given: list[Value], node: ir.Node, callee: Instance | None, waits: bool
    ) -> Value:
        if waits and self.m.calls and _may_refuse(given, node, self.calls.frame, self.log.path):
            return self.m.abort(node)
        if waits:
            self.log.gap(node, f"`{name}` is not followed")
        if callee is not None:
            self.globals.ran_unseen(callee)
        self._hand_over(given, node, callee)
        spared = {} if callee else self._other_fields(given)
        result = Machine.opaque_call(self.m, name, given, node, callee)
        for memory, slots in spared.items():
            memory.slots.update(slots)
        # What a loop reads is data, which would fail the program's checks if it were as large as the sizes.
        for item in () if self.calls.is_in_loop else given:
            self._free_results(item, "user" if _READS_INPUT.fullmatch(name) else "caller")
        if isinstance(result.type, PointerType) or is_tensor(result.type):
            return self.accesses.free_value(f"{name}(...)", result.type)
        if not isinstance(result.type, StructType):
            result.origin = self._symbol(node, given)
        elif result.type.declaration and not _are_sizes(given):
            symbol = self._symbol(node, given)
            if symbol not in self._objects:
                self._objects[symbol] = self.accesses.free_value(symbol.name, result.type)
            return self._objects[symbol]
        return result

    def _other_fields(self, given: list[Value]) -> dict[Memory, dict[int, Value]]:
        """A library that is handed `&object.count` or `object.name` leaves the rest of the object alone."""
        spared: dict[Memory, dict[int, Value]] = {}
        for item in given:
            for memory in Machine.writable(self.m, [item], None):
                start, end = _field_range(item, memory)
                slots = spared.get(memory, memory.slots) if end else {}
                spared[memory] = {at: value for at, value in slots.items() if not start <= at < end}
        return spared

    def _free_results(self, argument: Value, source: Source) -> None:
        """The sizes that a call may have stored in a variable are inputs."""
        memory = argument.memory
        if (
            memory is None
            or isinstance(memory, Allocation)
            or memory.slots
            or not isinstance(memory.node, ir.Variable)
        ):
            return
        is_forgotten = memory.fill is not None and memory.fill.data is None and memory.space == "host"
        if is_forgotten and not isinstance(memory.type, ArrayType) and memory.type is not DIM3:
            for at, type_ in islice(scalars(memory.type), _MOST_RESULTS):
                if is_size_type(type_):
                    size = Value(type_, None)
                    size.origin = Symbol(
                        memory.name + member_at(memory.type, at)[0], ordered=source == "user", source=source
                    )
                    memory.put(at, size, extent(type_))

    def _symbol(self, node: ir.Node, given: list[Value]) -> Symbol:
        """Asking an object the same thing again, as with `t.size(0)`, gives the same input."""
        text = " ".join(node.text.split())
        # What is computed from sizes is no input of its own.
        symbol = Symbol(text[:40], sampled=not _are_sizes(given), ordered=False)
        if not self.m.calls or not (given or isinstance(node, ir.Member)):
            return symbol
        held = (item.slots.get(0) if isinstance(item, Ref) and item.slots else item for item in given)
        return self._symbols.setdefault((self.calls.frame, text, *map(number, held)), symbol)

    def foreign_field(self, base: Value, name: str, node: ir.Node) -> Value:
        if base.type.size is None and isinstance(self.m.read(base, node).data, DeviceProperties):
            return device_property(self.h, name)
        field = Value(UNKNOWN, None, UNMODELLED)
        field.origin = self._symbol(node, [])
        return field

    def _extract(self, target: Value, node: ir.Node) -> Value:
        """`stream >> target`."""
        if isinstance(target, Ref):
            name = node.right.text if isinstance(node, ir.Binary) else node.text
            is_number = isinstance(target.type, IntType)
            value = self.accesses.free_value(name, target.type) if is_number else Value(target.type, None)
            if isinstance(value.origin, Symbol):
                value.origin.source = "user"
            self.m.store(target, value, node)
        return Value(UNKNOWN, None)

    def _hand_over(self, given: list[Value], node: ir.Node, callee: Instance | None) -> None:
        for item in given:
            if isinstance(item.data, Closure) and item.data.function.runs_on_host:
                self._maybe_call(item, item.data.frame, node)
            elif callee is None and isinstance(item, Ref) and item.slots and not item.const:
                held = item.slots.get(0)
                if held is not None and isinstance(item.type, IntType) and held.data == 0:
                    # It may be taken by reference, to be set.
                    self.m.store(item, held.retyped(held.type, CHOSEN), node)

    def _maybe_call(self, closure: Value, frame: Frame, node: ir.Node) -> None:
        self.m.fork_unknown(
            Value(INT, None), node, lambda m, f: self.m.call(closure, [], node, f), None, frame
        )

    def passes_by_value(self, argument: Ref) -> bool:
        type_, memory = argument.type, argument.memory
        if isinstance(type_, PointerType) and memory is not None and isinstance(argument.data, int):
            # A pointer to nothing is of use only to a function that sets it.
            held = memory.get(argument.data, type_)
            return held is not None and held.memory is not None and not getattr(held.memory, "freed", None)
        return not isinstance(type_, (OpaqueType, StructType)) or type_ in (UNKNOWN, DIM3)

    def writable(self, given: list[Value], callee: Instance | None) -> list[Memory]:
        found = Machine.writable(self.m, given, callee)
        for value in [item for memory in found for item in memory.slots.values()] + given if found else given:
            for tensor in tensors_in(value):
                tensor.written()
            inner = owned(value) or value.memory
            if isinstance(inner, Allocation) and not isinstance(value, Ref):
                inner.filled, inner.shared = None, True
                self.heap.short_copies.pop(inner, None)
                if inner.space == "host" and inner.fill in (None, DEFAULTED):
                    inner.fill = Value(inner.type, None)
        # A tensor's shape outlasts a call.
        return found and [m for m in found if Tensor not in [x.data.__class__ for x in m.slots.values()]]


def _field_range(argument: Value, memory: Memory) -> tuple[int, int]:
    """The bytes of the field of numbers that it names or points into; none if it leads to anything else."""
    offset, start, type_ = argument.data, 0, memory.type
    if argument.memory is not memory or not isinstance(offset, int) or not isinstance(type_, StructType):
        return 0, 0
    while isinstance(type_, StructType):
        inside = (x for x in type_.fields.values() if 0 <= offset - start - x.offset < extent(x.type))
        if (field := next(inside, None)) is None:
            return 0, 0
        start, type_ = start + field.offset, field.type
    handed = innermost(
        argument.type if isinstance(argument, Ref) else getattr(argument.type, "target", UNKNOWN)
    )
    return (start, start + extent(type_)) if handed is innermost(type_) and handed.rank != NO_RANK else (0, 0)


def _may_assert(given: list[Value], node: ir.Node, f: Frame) -> bool:
    """A statement that hands over a test of the inputs may be what keeps the others out."""
    if not given or given[0].type is not BOOL or isinstance(given[0], Ref) or f.function is None:
        return False
    is_open = given[0].data is None or given[0].taint & NOT_FROM_SOURCE
    return bool(is_open) and any(
        x.expression is node for x in f.function.walk() if isinstance(x, ir.Evaluate)
    )


def _may_refuse(given: list[Value], node: ir.Node, f: Frame, path: int) -> bool:
    """A test of an input or a pointer that ends in a message may not return: past it lies no witness."""
    buffers = (x for x in given if isinstance(x.type, ArrayType) and not isinstance(x.origin, ir.String))
    if f.function is None or not _is_message(node) or lends(given) or any(buffers):
        return False
    pointers = {d.name for d, x in f.locals.items() if isinstance(x, Ref) and isinstance(x.type, PointerType)}
    for test in (each for each in f.function.walk() if isinstance(each, ir.If)):
        sides = (_last(test.then), _last(test.otherwise))
        if node in sides and not all(map(_is_message, sides)):
            return bool(path or pointers.intersection(words(test.condition.text)))
    return False


def _is_message(node: ir.Node | None) -> bool:
    return (
        isinstance(node, ir.Call)
        and isinstance(node.callee, ir.Name)
        and any(isinstance(each, ir.String) for each in node.arguments)
    )


def _last(statement: ir.Statement | None) -> ir.Expr | None:
    while isinstance(statement, ir.Block) and statement.statements:
        statement = statement.statements[-1]
    return statement.expression if isinstance(statement, ir.Evaluate) else None


def _are_sizes(given: list[Value]) -> bool:
    return bool(given) and is_size_type(given[-1].type) and all(is_size_type(item.type) for item in given)
