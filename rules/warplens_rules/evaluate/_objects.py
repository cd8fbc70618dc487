"""Structs and arrays: their fields, and how they are initialised, converted and destroyed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from warplens_rules.evaluate._code import Code, T
from warplens_rules.evaluate._conversions import convert, from_bits
from warplens_rules.evaluate._entities import CALLABLE, Frame, Overloads
from warplens_rules.evaluate._expressions import BRACES, Arguments, is_list, standalone
from warplens_rules.evaluate._flow import Flow
from warplens_rules.evaluate._layout import parts, stored_type
from warplens_rules.evaluate._resolve import resolve_type
from warplens_rules.evaluate._values import ZERO, Array, Ref, Value, ref_at, unknown_from
from warplens_rules.model import _ir as ir
from warplens_rules.model._types import (
    DIM3,
    UNKNOWN,
    UNSIGNED,
    VOID,
    ArrayType,
    Field,
    FloatType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    array_of,
    extent,
    innermost,
    pointer_to,
)

_MOST_CONSTRUCTED_ELEMENTS = 16
_MOST_LISTED_ELEMENTS = 1024


def methods(type_: Type, name: str) -> Overloads | None:
    """The methods of that name that a struct itself declares."""
    if not isinstance(type_, StructType) or type_.scope is None:
        return None
    found = tuple(d for d in type_.scope.members.get(name, ()) if isinstance(d, ir.Function))
    found = tuple(d for d in found if "default" not in d.specifiers)
    return Overloads(found, type_.scope) if found else None


def constructors(type_: Type) -> Overloads | None:
    return (
        methods(type_, type_.declaration.name)
        if isinstance(type_, StructType) and type_.declaration
        else None
    )


def needs_construction(type_: Type) -> bool:
    type_ = innermost(type_)
    if isinstance(type_, OpaqueType) or type_ is DIM3:
        return True
    return isinstance(type_, StructType) and (
        constructors(type_) is not None
        or any(needs_construction(base) for base, _ in type_.bases if isinstance(base, StructType))
        or any(
            (f.declaration and f.declaration.initial) or needs_construction(f.type)
            for f in type_.fields.values()
        )
    )


def needs_destruction(type_: Type) -> bool:
    if isinstance(type_, OpaqueType):
        return type_.identifier in ("unique_ptr", "shared_ptr", "device_vector") or (
            type_.identifier == "vector" and len(type_.arguments) > 1
        )
    return (
        isinstance(type_, StructType)
        and type_.declaration is not None
        and (
            methods(type_, f"~{type_.declaration.name}") is not None
            or any(needs_destruction(f.type) for f in type_.fields.values() if not f.reference)
            or any(needs_destruction(base) for base, _ in type_.bases)
        )
    )


def shares_when_copied(type_: Type) -> bool:
    """Whether a struct has a destructor of its own, yet is copied field by field."""
    if (
        not isinstance(type_, StructType)
        or not type_.declaration
        or not methods(type_, f"~{type_.declaration.name}")
    ):
        return False
    name = type_.declaration.name
    own = (
        d for d in type_.scope.members.get(name, ()) if isinstance(d, ir.Function) and len(d.parameters) == 1
    )
    return not any(name in d.parameters[0].type.text and "default" not in d.specifiers for d in own)


class Objects(Flow, ABC):
    @abstractmethod
    def call_overloads(
        self, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame, this: Ref | None = None
    ) -> Value | None:
        """None when no overload fits."""

    @abstractmethod
    def call_method(
        self,
        base: Value,
        name: str,
        explicit: tuple[Any, ...] | None,
        given: list[Value],
        node: ir.Node,
        f: Frame,
    ) -> Value: ...

    @abstractmethod
    def run(self, code: Callable[[Any, Frame], T], f: Frame) -> T: ...

    def foreign_construct(self, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
        self.store(ref, unknown_from(ref.type, *(self.read(item, node) for item in given or ())), node)

    def part(self, whole: Value, offset: int, type_: Type) -> Ref:
        ref = ref_at(whole, type_)
        if offset and ref.data is not None:
            ref.data = ref.data + offset
            if ref.data.__class__ is Array:
                ref.low += offset
                ref.high += offset
            if ref.wrap is not None:
                ref.wrap = ref.wrap._replace(exact=ref.wrap.exact + offset)
        return ref

    def field_of(self, base: Value, field: Field, node: ir.Node) -> Value:
        if base.__class__ is not Ref:
            found: Value | None = base.data.get(field.offset) if base.data.__class__ is dict else None
            if found is not None and found.type is field.type:
                return found
            base = self.temporary(base, node)
        if not field.reference:
            return self.part(base, field.offset, field.type)
        return ref_at(self.load(self.part(base, field.offset, stored_type(field)), node), field.type)

    def coerce(self, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
        """`given` as a value of `type_`, by whatever conversion applies."""
        if given.__class__ is Ref and not (isinstance(type_, ArrayType) and given.type is type_):
            given = self.read(given, node)
        elif isinstance(given, Ref):
            given = self.load(given, node)
        source = given.type
        if source is type_ or type_ is UNKNOWN or type_ is VOID:
            return given
        if source is BRACES or (type_.is_aggregate and source.name != type_.name):
            ref = self.allocate("a temporary", type_, node)
            self.initialise(ref, given, node, f)
            result: Value = self.load(ref, node)
            return result
        if isinstance(source, StructType) and source.name != type_.name:
            return self._converted_struct(given, type_, node, f) or unknown_from(type_, given)
        if type_.is_aggregate or isinstance(type_, OpaqueType) or source is CALLABLE:
            return given.retyped(type_) if source is not CALLABLE else given
        return convert(given, type_, node)

    def copy_of(self, source: Value, node: ir.Node, f: Frame) -> Value:
        """What `auto x = source` gives."""
        is_object = source.type.__class__ in (StructType, OpaqueType)
        return self.coerce(source, source.type, node, f) if is_object else self.read(source, node)

    def _converted_struct(self, given: Value, type_: Type, node: ir.Node, f: Frame) -> Any:
        source = given.type
        assert isinstance(source, StructType)
        names = (
            [name for name in source.scope.members if name.startswith("operator ")] if source.scope else []
        )
        if not names:
            return None
        exact = [name for name in names if name.removeprefix("operator ") == type_.name]
        result = self.read(self.call_method(given, (exact or names)[0], None, [], node, f), node)
        return convert(result, type_, node) if not result.type.is_aggregate else None

    def declare_object(
        self, node: ir.Variable, type_: Type, initial: Code | None, given: Arguments | None, f: Frame
    ) -> Ref:
        ref: Ref = self.allocate(node.name, type_, node)
        f.locals[node] = ref
        first = self.run(initial, f) if initial else None
        # A length that is written but not known is not that of the list.
        is_open = isinstance(node.type, ir.ArrayOf) and node.type.length is None
        if first is not None and is_open and isinstance(type_, ArrayType) and is_list(first):
            ref = f.locals[node] = self.allocate(node.name, array_of(type_.element, len(first.data[0])), node)
        if first is not None:
            self.initialise(ref, first, node, f)
        else:
            self.construct(ref, self.run(given, f) if given else None, node, f)
        copied = isinstance(first, Ref) and first.type is type_ and not constructors(type_)
        if needs_destruction(type_) and (not copied or shares_when_copied(type_)):
            f.cleanups.append(ref)
        return ref

    def adopt(self, ref: Ref, value: Value, f: Frame, owns: bool) -> None:
        """Gives a new variable its value. It `owns` a temporary, which is no copy of anything."""
        assert ref.memory is not None
        ref.memory.put(0, value, extent(value.type))
        if needs_destruction(value.type) and (owns or shares_when_copied(value.type)):
            f.cleanups.append(ref)

    def initialise(self, ref: Ref, given: Value, node: ir.Node, f: Frame) -> None:
        """`T x = given`."""
        type_ = ref.type
        if is_list(given):
            self._initialise_from_braces(ref, given.data[0], given.data[1], node, f)
        elif given.type is BRACES:
            self.store(ref, unknown_from(type_, given), node)
        elif given.type.name == type_.name and not (isinstance(given, Ref) and constructors(type_)):
            self.store(
                ref, (self.load(given, node) if isinstance(given, Ref) else given).retyped(type_), node
            )
        elif type_.is_aggregate or (isinstance(type_, OpaqueType) and not isinstance(given.type, OpaqueType)):
            self.construct(ref, [given], node, f)
        else:
            self.store(ref, self.coerce(given, type_, node, f), node)

    def _initialise_from_braces(
        self, ref: Ref, items: list[Value], designators: Sequence[str | None], node: ir.Node, f: Frame
    ) -> None:
        type_ = ref.type
        if isinstance(type_, OpaqueType):
            listed = items and type_.identifier in ("vector", "?", "initializer_list")
            self.construct(ref, [Value(BRACES, (items, ()))] if listed else items, node, f)
        elif not type_.is_aggregate:
            self.store(ref, self.coerce(items[0], type_, node, f) if items else from_bits(0, type_), node)
        elif type_ is DIM3 or constructors(type_) or (len(items) == 1 and items[0].type is type_):
            self.construct(ref, items, node, f)
        else:
            self.zero(ref, node)
            if needs_construction(type_):
                self.construct(ref, None, node, f)
            if any(designators) and isinstance(type_, StructType):
                for name, item in zip(designators, items, strict=False):
                    if name in type_.fields:
                        field = type_.fields[name]
                        self.initialise(self.part(ref, field.offset, field.type), item, node, f)
            elif len(items) > _MOST_LISTED_ELEMENTS or (items and getattr(type_, "length", 0) is None):
                self.store(ref, Value(type_, None), node)
            else:
                self._fill_parts(ref, list(reversed(items)), node, f)

    def _fill_parts(self, ref: Ref, waiting: list[Value], node: ir.Node, f: Frame) -> None:
        references = {x.offset for x in getattr(ref.type, "fields", {}).values() if x.reference}
        for offset, type_ in parts(ref.type):
            if not waiting:
                return
            part, item = self.part(ref, offset, type_), waiting[-1]
            elided = (
                type_.is_aggregate and not item.type.is_aggregate and not isinstance(item.type, OpaqueType)
            )
            if offset in references and isinstance(item, Ref):
                self.store(part, waiting.pop().address(), node)  # type: ignore[attr-defined]
            elif (
                elided
                and type_ is not DIM3
                and not constructors(type_)
                and not isinstance(item.origin, ir.String)
            ):
                self._fill_parts(part, waiting, node, f)
            else:
                self.initialise(part, waiting.pop(), node, f)

    def zero(self, ref: Ref, node: ir.Node) -> None:
        zeros = Value(ref.type, {})
        zeros.fill = ZERO
        self.store(ref, zeros if ref.type.is_aggregate else from_bits(0, ref.type), node)

    def construct(self, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
        """`T x(given)`, or `T x` when `given` is None."""
        type_ = ref.type
        if isinstance(type_, OpaqueType):
            self.foreign_construct(ref, given, node, f)
            return
        overloads = constructors(type_)
        if overloads and self.call_overloads(overloads, given or [], node, f, ref) is not None:
            return
        if (
            given
            and len(given) == 1
            and (given[0].type.is_aggregate or isinstance(given[0].type, OpaqueType))
        ):
            source = self.load(given[0], node) if isinstance(given[0], Ref) else given[0]
            alike = type_.name in (source.type.name, *(b.name for b, _ in getattr(source.type, "bases", ())))
            alike = alike or (type_ is DIM3 and source.type.name == "uint3")
            self.store(ref, source.retyped(type_) if alike else unknown_from(type_, source), node)
        elif type_ is DIM3:
            for axis in range(3):
                size = given[axis] if given and axis < len(given) else Value(UNSIGNED, 1)
                self.store(self.part(ref, 4 * axis, UNSIGNED), self.coerce(size, UNSIGNED, node, f), node)
        elif overloads or (given and isinstance(type_, ArrayType) and len(given) == 1):
            self.store(ref, Value(type_, None), node)
        elif given is not None:
            self._initialise_from_braces(ref, given, (), node, f)
        elif isinstance(type_, StructType) and needs_construction(type_):
            self.construct_members(ref, {}, node, Frame(type_.scope, ref))
        elif isinstance(type_, ArrayType) and needs_construction(type_):
            if (type_.length or _MOST_CONSTRUCTED_ELEMENTS + 1) > _MOST_CONSTRUCTED_ELEMENTS:
                self.store(ref, Value(type_, None), node)
            for offset, element in islice(parts(type_), _MOST_CONSTRUCTED_ELEMENTS):
                self.construct(self.part(ref, offset, element), None, node, f)

    def construct_members(
        self, this: Ref, written: dict[str, tuple[ir.Call, Arguments]], node: ir.Node, f: Frame
    ) -> None:
        """What a constructor does before its body. `written` is its list of initialisers."""
        struct = this.type
        assert isinstance(struct, StructType)
        if struct.declaration is None:
            for field in struct.fields.values():
                self.construct(self.part(this, field.offset, field.type), None, node, f)
            return
        if struct.declaration.name in written:
            call, given = written[struct.declaration.name]
            self.construct(this, self.run(given, f), call, f)
            return
        for base, offset in struct.bases:
            name = base.declaration.name if isinstance(base, StructType) and base.declaration else ""
            listed = written.get(name)
            self.construct(self.part(this, offset, base), self.run(listed[1], f) if listed else None, node, f)
        for field in struct.fields.values():
            declaration = field.declaration
            if declaration not in struct.declaration.members and field.name not in written:
                continue
            part = self.part(this, field.offset, stored_type(field))
            if field.name in written:
                call, given = written[field.name]
                values = self.run(given, f)
                if field.reference and values and isinstance(values[0], Ref):
                    self.store(part, values[0].address(), call)
                elif len(values) == 1:
                    self.initialise(part, values[0], call, f)
                else:
                    self.construct(part, values, call, f)
            elif declaration is not None and declaration.initial is not None:
                inner = Frame(struct.scope, this)
                self.initialise(part, self.run(standalone(declaration.initial), inner), declaration, inner)
            elif needs_construction(field.type) and not field.reference:
                self.construct(part, None, node, f)

    def destroy(self, ref: Ref, node: ir.Node, f: Frame) -> None:
        struct = ref.type
        if not isinstance(struct, StructType) or struct.declaration is None:
            return
        destructor = methods(struct, f"~{struct.declaration.name}")
        if destructor:
            self.call_overloads(destructor, [], node, f, ref)
        own = [
            x
            for x in struct.fields.values()
            if x.declaration in struct.declaration.members and not x.reference
        ]
        for type_, offset in reversed([*struct.bases, *((x.type, x.offset) for x in own)]):
            if needs_destruction(type_):
                self.destroy(self.part(ref, offset, type_), node, f)

    def destroy_temporaries(self, f: Frame) -> None:
        dying, f.temporaries = f.temporaries, ()
        for ref in reversed(dying):
            if ref.memory is not None and ref.memory.node is not None:
                self.destroy(ref, ref.memory.node, f)

    def destroy_locals(self, f: Frame, keep: int) -> None:
        """Runs the destructors at the end of a block."""
        while len(f.cleanups) > keep:
            ref = f.cleanups.pop()
            if self.mask is not False and ref.memory is not None and ref.memory.node and not ref.memory.moved:
                self.destroy(ref, ref.memory.node, f)

    def bind(self, parameter: ir.Variable, given: Value, node: ir.Node, f: Frame) -> Ref:
        """The object that a parameter names during a call."""
        type_ = f.scope.cache.get(parameter.type) or resolve_type(parameter.type, f.scope)
        if isinstance(parameter.type, ir.ReferenceTo) and isinstance(given, Ref):
            loose = isinstance(type_, (OpaqueType, StructType, ArrayType)) or isinstance(
                given.type, OpaqueType
            )
            if given.type is type_ or (loose and type_ is not DIM3):
                return given
            if isinstance(type_, PointerType) and isinstance(given.type, PointerType):
                return given
        if isinstance(type_, ArrayType) and not isinstance(parameter.type, ir.ReferenceTo):
            type_ = pointer_to(type_.element)
        if given.type is type_ and isinstance(type_, (IntType, FloatType, PointerType)) and not given.wrap:
            value = self.read(given, node) if given.__class__ is Ref else given
            value = value if value.type is type_ else self.coerce(value, type_, node, f)
        else:
            is_ready = given.type is type_ and given.__class__ is Value
            value = given if is_ready else self.coerce(given, type_, node, f)
        ref: Ref = self.allocate(parameter.name, value.type, parameter)
        assert ref.memory is not None
        ref.memory.put(0, value, value.type.size or extent(value.type))
        return ref
