"""What a class declares, and what that means for making, copying and destroying its objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import wraps

from warplens_rules.model import ir
from warplens_rules.model.types import DIM3, ArrayType, OpaqueType, StructType, Type, innermost
from warplens_rules.semantics.entities import CALLABLE, Overloads
from warplens_rules.semantics.resolve import resolve_qualified

_OWNERS = ("unique_ptr", "shared_ptr", "device_vector")


def _kept(trait: Callable[[Type], bool]) -> Callable[[Type], bool]:
    @wraps(trait)
    def look_up(type_: Type) -> bool:
        found: bool | None = type_.derived.get(trait)
        if found is None:
            # A struct that holds itself is half typed.
            type_.derived[trait] = False
            found = type_.derived[trait] = trait(innermost(type_))
        return found

    return look_up


def _declared(type_: Type, name: str) -> list[ir.Function]:
    members = type_.scope.members.get(name, ()) if isinstance(type_, StructType) and type_.scope else ()
    return [d for d in members if isinstance(d, ir.Function) and "friend" not in d.specifiers]


def _name(type_: Type) -> str:
    return type_.declaration.name if isinstance(type_, StructType) and type_.declaration else ""


def _is_provided(function: ir.Function) -> bool:
    return not function.specifiers & {"default", "delete"}


def methods(type_: Type, name: str) -> Overloads | None:
    """The methods of that name that a struct itself provides."""
    found = tuple(filter(_is_provided, _declared(type_, name)))
    return Overloads(found, type_.scope) if found and isinstance(type_, StructType) else None


def destructor(type_: Type) -> Overloads | None:
    return methods(type_, f"~{_name(type_)}")


def _copying(type_: Type, name: str) -> Iterator[tuple[ir.Function, str]]:
    """The constructors or `operator=`s that take their own class, each with the `&` or `&&` that it has."""
    for function in _declared(type_, name):
        if function.parameters and not function.template and all(x.initial for x in function.parameters[1:]):
            assert isinstance(type_, StructType)
            taken = resolve_qualified(function.parameters[0].type, type_.scope)
            if taken.type is type_:
                yield function, taken.reference


def _implicit(struct: StructType, name: str) -> tuple[ir.Function, ...]:
    """The copy and move functions that the compiler declares, as if they were written `= default`."""
    own = _name(struct)
    declared = {(x, reference == "&&") for x in (own, "operator=") for _, reference in _copying(struct, x)}
    wanted = [] if (name, False) in declared else [False]
    wanted += [] if declared or _declared(struct, f"~{own}") else [True]
    assert struct.declaration is not None
    at = struct.declaration.name_at
    types = (ir.ReferenceTo(at, ir.NamedType(at, (ir.NamePart(own),), not moves), moves) for moves in wanted)
    specifiers = frozenset({"default", "__host__", "__device__"})
    return tuple(
        ir.Function(at, name, at, None, (ir.Variable(at, "", at, type_),), None, specifiers=specifiers)
        for type_ in types
    )


def _with_implicit(struct: StructType, name: str) -> Overloads:
    found: Overloads | None = struct.derived.get(name)
    if found is None:
        found = struct.derived[name] = Overloads(
            (*_declared(struct, name), *_implicit(struct, name)), struct.scope
        )
    return found


def _inherited_constructors(struct: StructType) -> Iterator[Overloads]:
    imported = (
        [x.type for x in struct.declaration.members if isinstance(x, ir.Alias) and x.imports]
        if struct.declaration
        else []
    )
    if any(
        isinstance(x, ir.NamedType) and len({part.identifier for part in x.parts[-2:]}) == 1 for x in imported
    ):
        for base, _ in struct.bases:
            if isinstance(base, StructType) and (found := constructors(base)):
                copying = {function for function, _ in _copying(base, _name(base))}
                own = tuple(x for x in _declared(base, _name(base)) if x.parameters and x not in copying)
                yield from (Overloads(own, base.scope), *found.others)


def constructors(type_: Type) -> Overloads | None:
    """None unless the class provides or inherits one. Then the compiler's own are among them."""
    if not has_constructors(type_) or not isinstance(type_, StructType):
        return None
    return _with_implicit(type_, _name(type_))._replace(others=tuple(_inherited_constructors(type_)))


@_kept
def has_constructors(type_: Type) -> bool:
    return methods(type_, _name(type_)) is not None or (
        isinstance(type_, StructType) and any(_inherited_constructors(type_))
    )


def assignments(type_: Type) -> Overloads | None:
    """None unless the class provides an `operator=`. Then the compiler's own are among them."""
    return (
        _with_implicit(type_, "operator=")
        if isinstance(type_, StructType) and methods(type_, "operator=")
        else None
    )


def _held(type_: Type) -> Iterator[Type]:
    """The types of the bases and fields that a class makes and destroys. A union leaves that to its user."""
    if isinstance(type_, StructType) and not (type_.declaration and type_.declaration.union):
        yield from (base for base, _ in type_.bases)
        yield from (field.type for field in type_.own if not field.reference)


@_kept
def needs_construction(type_: Type) -> bool:
    if not isinstance(type_, StructType) or type_ is DIM3:
        return type_ is DIM3 or (isinstance(type_, OpaqueType) and type_ is not CALLABLE)
    return (
        has_constructors(type_)
        or type_.is_polymorphic
        or bool(type_.declaration and type_.declaration.has_virtual_base)
        or any(field.declaration and field.declaration.initial for field in type_.own)
        or any(needs_construction(base) for base, _ in type_.bases if isinstance(base, StructType))
        or any(needs_construction(field.type) for field in type_.own if not field.reference)
    )


def _is_owner(type_: Type) -> bool:
    return isinstance(type_, OpaqueType) and (
        type_.identifier in _OWNERS or (type_.identifier == "vector" and len(type_.arguments) > 1)
    )


@_kept
def needs_destruction(type_: Type) -> bool:
    return _is_owner(type_) or destructor(type_) is not None or any(map(needs_destruction, _held(type_)))


def _may_take_own_class(constructor: ir.Function) -> bool:
    """`template <class T> S(T &&)` fits an `S` that is not const better than the copy constructor does."""
    taken = constructor.parameters[0].type if constructor.template and constructor.parameters else None
    return isinstance(taken, ir.ReferenceTo) and not getattr(taken.target, "const", False)


@_kept
def copies_itself(type_: Type) -> bool:
    """Whether a copy takes more than its bytes. A lambda's may have state of its own to copy."""
    return (
        type_ is CALLABLE
        or _is_owner(type_)
        or any(_is_provided(function) for function, _ in _copying(type_, _name(type_)))
        or any(map(_may_take_own_class, _declared(type_, _name(type_))))
        or (isinstance(type_, StructType) and type_.is_polymorphic)
        or any(map(copies_itself, _held(type_)))
    )


@_kept
def assigns_itself(type_: Type) -> bool:
    return (
        _is_owner(type_)
        or any(_is_provided(function) for function, _ in _copying(type_, "operator="))
        or any(map(assigns_itself, _held(type_)))
    )


@_kept
def has_identity(type_: Type) -> bool:
    """Whether code of its own sees an object come or go, so that it matters which object a value is."""
    return isinstance(type_, StructType) and (
        has_constructors(type_)
        or type_.is_polymorphic
        or needs_destruction(type_)
        or any(map(has_identity, _held(type_)))
    )


def shares_when_copied(type_: Type) -> bool:
    """Whether a struct has a destructor of its own, yet is copied field by field."""
    declared = _copying(type_, _name(type_))
    return destructor(type_) is not None and all("default" in function.specifiers for function, _ in declared)


def is_aggregate_class(type_: Type) -> bool:
    """Whether braces list its parts."""
    if not isinstance(type_, StructType):
        return isinstance(type_, ArrayType)
    return not (type_ is DIM3 or type_.is_polymorphic or has_constructors(type_))


def conversion_functions(struct: StructType) -> Iterator[Overloads]:
    for name in struct.scope.members if struct.scope else ():
        if name.startswith("operator ") and not name.startswith(("operator new", "operator delete")):
            yield from filter(None, [methods(struct, name)])
    for base, _ in struct.bases:
        for found in conversion_functions(base) if isinstance(base, StructType) else ():
            if found.functions[0].name not in struct.scope.members:
                yield found


def takes_list(type_: Type) -> bool:
    found = constructors(type_)
    return any(
        "initializer_list" in p.type.text
        for x in (found.functions if found else ())
        for p in x.parameters[:1]
    )
