"""A call of a host library's function, and how its model gets into the table of primitives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.library.host.host import Host
from warplens_rules.library.table import HOST, Call, Run, define, method
from warplens_rules.model import ir
from warplens_rules.model.types import (
    UNSIGNED_LONG,
    VOID,
    ArrayType,
    PointerType,
    StructType,
    Type,
    extent,
    innermost,
    pointer_to,
)
from warplens_rules.values.conversions import convert
from warplens_rules.values.host_records import (
    DEFAULT_STREAM,
    NAMED_STREAMS,
    PER_THREAD_STREAM,
    BadArgument,
    Mistake,
    Stream,
)
from warplens_rules.values.taint import CHOSEN
from warplens_rules.values.value import UNKNOWN_VALUE, ZERO, Ref, Value, number, ref_at


class ApiCall:
    """A `Call` on the host, whose arguments may be missing or wrapped."""

    def __init__(self, call: Call) -> None:
        self.h: Host = call.m.host
        self.m, self.operands, self.node, self.f = call.m, call.given, call.node, call.f
        self.foreign, self.name = call.name, call.name.identifier
        self.this, self.lvalue = call.this, call.lvalue

    def value(self, index: int, default: Value = UNKNOWN_VALUE) -> Value:
        if index >= len(self.operands):
            return default
        return unwrapped(self.m, self.operands[index], self.written(index), self.f)

    def pointer(self, index: int) -> Value:
        """The address of a pointer variable gets what the variable holds as its origin."""
        value = self.value(index)
        held = value.memory.slots.get(value.data) if value.memory and isinstance(value.data, int) else None
        if held is not None and held.memory is not None:
            value = value.retyped(value.type)
            value.origin = held
        return value

    def size(self, index: int) -> Value:
        value = self.m.known(self.value(index))
        return convert(value, UNSIGNED_LONG) if isinstance(value.data, float) else value

    def member(self, index: int, path: str) -> Value:
        """A field, such as `a.b`, of the struct that an argument is or points to."""
        value = self.value(index)
        if isinstance(value.type, PointerType):
            value = ref_at(value, value.type.target)
        for name in path.split("."):
            value = self.m.field(value, name, self.node, self.f)
        return self.m.known(self.m.read(value, self.node))

    def written(self, index: int) -> ir.Node:
        arguments = self.node.arguments if isinstance(self.node, ir.Call) else ()
        return arguments[index] if index < len(arguments) else self.node

    def nodes(self, **roles: int) -> dict[str, ir.Node]:
        return {role: self.written(index) for role, index in roles.items()}

    def give(self, index: int, value: Value) -> None:
        """Writes a result through the pointer at `index`."""
        pointer = self.value(index)
        if isinstance(pointer.type, PointerType):
            target = pointer.type.target
            self.m.store(ref_at(pointer, target), self.m.coerce(value, target, self.node, self.f), self.node)

    def pointer_variable(self, index: int) -> Ref:
        """The `p` behind a `(void **)&p`, with the type that it was declared with."""
        where = self.value(index)
        declared = pointee(where)
        return ref_at(where, declared if isinstance(declared, PointerType) else pointer_to(VOID))

    def stream(self, index: int) -> Stream | None:
        return stream_of(self.value(index, ZERO), self.f)

    def reject(self, kind: Mistake, index: int) -> None:
        self.h.log.emit(BadArgument(self.m.site(self.node), self.name, kind, self.written(index)))


Model = Callable[[ApiCall], Value | None]


def models(functions: Mapping[str, Model], **traits: Any) -> None:
    """Enters the host's functions in the table. A key may list several names."""
    runs = {name: _entry(run) for names, run in functions.items() for name in names.split()}
    define(runs, where=HOST, **traits)


def method_models(type_: str, methods: Mapping[str, Model]) -> None:
    for names, run in methods.items():
        method(type_, names, where=HOST)(_entry(run))


def _entry(run: Model) -> Run:
    return lambda call: run(ApiCall(call))


def unwrapped(m: Interpreter, operand: Value, node: ir.Node, f: Frame) -> Value:
    """The value of an argument; for a wrapper, the pointer or handle that it converts to."""
    struct = operand.type
    members = struct.scope.members if isinstance(struct, StructType) and struct.scope else ()
    name = next((x for x in members if x.startswith("operator ") and x.endswith(("*", "_t"))), None)
    return m.read(m.call_method(operand, name, None, [], node, f) if name else operand, node)


def stream_of(value: Value, f: Frame | None = None) -> Stream | None:
    """What a null stream means depends on how the code of `f` is built."""
    if value.taint & CHOSEN:
        return None
    if isinstance(value.data, Stream):
        return value.data
    if isinstance(value.origin, str):
        return NAMED_STREAMS.get(value.origin)
    if number(value) != 0:
        return None
    return PER_THREAD_STREAM if f and f.scope.world.program.streams_per_thread else DEFAULT_STREAM


def pointee(pointer: Value) -> Type:
    """The type of the scalar that a pointer points to, whatever the pointer has been cast to."""
    if pointer.memory is None or not isinstance(pointer.data, int) or pointer.memory.type is VOID:
        return pointer.type.target if isinstance(pointer.type, PointerType) else VOID
    element = innermost(pointer.memory.type)
    return member_at(element, pointer.data % extent(element))[1]


def member_at(type_: Type, offset: int) -> tuple[str, Type]:
    """The way to the innermost part of an object at that offset, as in `.a[2]`, and the part's type."""
    for field in type_.fields.values() if isinstance(type_, StructType) else ():
        if field.offset <= offset < field.offset + extent(field.type):
            way, part = member_at(field.type, offset - field.offset)
            return f".{field.name}{way}", part
    if not isinstance(type_, ArrayType):
        return "", type_
    index, inside = divmod(offset, extent(type_.element))
    way, part = member_at(type_.element, inside)
    return f"[{index}]{way}", part
