"""What a world asks of its library: each use of a name that no code in sight defines comes here."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from typing import Any

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.library import headers, tuples
from warplens_rules.library.lanes import NoLanes
from warplens_rules.library.table import (
    DEVICE,
    Call,
    LibraryObject,
    Primitive,
    entries,
    is_standard,
    methods,
    names_where,
    qualified_entries,
)
from warplens_rules.model import ir
from warplens_rules.model.types import UNKNOWN, ArrayType, OpaqueType, PointerType, Type
from warplens_rules.semantics.entities import Foreign
from warplens_rules.semantics.resolve import as_type
from warplens_rules.semantics.traits import EMPTY_TEMPLATES
from warplens_rules.values.taint import UNMODELLED
from warplens_rules.values.value import Ref, Value, unknown_from

# Importing a module enters its primitives.
for _module in walk_packages([str(Path(__file__).parent)], f"{__package__}."):
    import_module(_module.name)

models = headers
construct_tuple = tuples.construct
assign_tuple = tuples.assign


def _run(call: Call, candidates: Iterable[Primitive]) -> Value | None:
    side = call.m.side
    if call.m.library_call is not None:
        call.node = call.m.library_call.node
    for entry in candidates:
        if len(call.given) < entry.takes:
            continue
        if side in entry.where:
            if not entry.exact and side == "device":
                call.lanes.approximate(call.node, f"`{call.name.path}`")
            try:
                if (result := entry.run(call)) is not None:
                    return result
            except NoLanes:
                pointers = [x for x in call.given if isinstance(x.type, PointerType | ArrayType)]
                call.m.opaque_call(
                    f"`{call.name.path}`", [call.m.read(x, call.node) for x in pointers], call.node
                )
                return _unknown_result(call, entry)
        elif side == "constant" and entry.gives is not UNKNOWN:
            return _unknown_result(call, entry)
    return None


def _unknown_result(call: Call, entry: Primitive) -> Value:
    return Value(entry.gives if isinstance(entry.gives, Type) else entry.gives(call), None, UNMODELLED)


def knows(m: Interpreter, name: str) -> bool:
    """Whether a built-in competes with the project's own functions of that name."""
    return any(entry.overloads and m.side in entry.where for entry in entries(name))


def is_pure(name: str) -> bool:
    return any(entry.pure for entry in entries(name))


def is_generic(name: str) -> bool:
    return any(entry.generic for entry in entries(name))


# What every file has without a header: on the device, and there alone.
BUILT_IN = names_where(lambda entry: entry.overloads and entry.where >= DEVICE)
DEVICE_ONLY = names_where(lambda entry: entry.overloads and entry.where == DEVICE)


def foreign_call(m: Interpreter, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
    call = Call(m, name, given, node, f)
    if isinstance(name.owner, Foreign):
        if (result := _run(call, qualified_entries(name))) is not None:
            return result
        if m.side == "device" and not is_standard(name) and knows(m, name.identifier):
            # Another library's function only shares the built-in's name.
            call.lanes.approximate(node, f"`{name.path}`")
            if is_pure(name.identifier):
                return unknown_from(UNKNOWN, *call.values()).retyped(UNKNOWN, UNMODELLED)
    if (result := _run(call, entries(name.identifier))) is not None:
        return result
    type_ = as_type(name, f.scope)
    if not isinstance(type_, OpaqueType):
        return m.make(type_, given, node, f)
    if type_.identifier in EMPTY_TEMPLATES:
        return Value(type_, None)
    return m.unknown_function(name, given, node, f)


def operator(m: Interpreter, symbol: str, given: list[Value], node: ir.Node, f: Frame) -> Value | None:
    """Of a vector type such as `half2`."""
    name = f"operator{symbol}"
    return _run(Call(m, Foreign(name), given, node, f), entries(name))


def _is_local(value: Value) -> bool:
    return value.memory is None or value.memory.space == "local"


def _type_name(type_: Type) -> str:
    if isinstance(type_, ArrayType):
        return "array"
    return type_.identifier if isinstance(type_, OpaqueType) else type_.name.partition("<")[0]


def modelled_method(
    m: Interpreter, base: Value, name: Foreign, given: list[Value], node: ir.Node, f: Frame
) -> Value | None:
    is_read = isinstance(base.type, OpaqueType) and (m.side == "host" or _is_local(base))
    held = m.read(base, node) if is_read else base
    this, type_ = (
        (held, held.data.type_name) if isinstance(held.data, LibraryObject) else (base, _type_name(base.type))
    )
    return _run(Call(m, name, given, node, f, this, base), methods(type_, name.identifier))


def foreign_method(
    m: Interpreter,
    base: Value,
    name: str,
    explicit: tuple[Any, ...],
    given: list[Value],
    node: ir.Node,
    f: Frame,
) -> Value:
    result = modelled_method(m, base, Foreign(name, explicit), given, node, f)
    return result or m.opaque_call(f"`{name}`", [*given, base], node)


def field(m: Interpreter, base: Value, name: str, node: ir.Node, f: Frame) -> Value:
    found = methods(_type_name(base.type), f".{name}")
    return _run(Call(m, Foreign(name), [], node, f, base), found) or m.foreign_field(base, name, node)


def construct(m: Interpreter, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
    """An object of a type that is not in sight. On the device it may only refer to memory that is shared."""
    if m.side == "device" and given:
        given = [m.read(item, node) for item in given if _is_local(item)]
        if len(given) == 1 and isinstance(given[0].data, LibraryObject):
            m.store(ref, given[0].retyped(ref.type), node)
            return
    m.foreign_construct(ref, given, node, f)
