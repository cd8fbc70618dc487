"""What a name can stand for, besides a type or a value."""

from __future__ import annotations

from typing import Any, NamedTuple

from warplens_rules.model.ir import Declaration, Function, Variable
from warplens_rules.model.types import BOOL, Field, OpaqueType, StructType, Type, with_qualifiers
from warplens_rules.semantics.world import Scope
from warplens_rules.values.value import Value, number

# The type of functions and lambdas as values.
CALLABLE = OpaqueType("function", "function")
# What a substitution gives when it fails, as `enable_if` does for a false condition.
DISABLED = OpaqueType("disabled", "disabled")
# Braces that wait for the type that they initialise. The data is the items and their designators.
BRACES = OpaqueType("{...}", "{...}")


class Overloads(NamedTuple):
    """Functions of one name. `owner` is the scope of their class, or any scope for free functions.

    `others` are those that a base class or an argument's class adds. They `hide` a built-in of that name when
    they stand in a namespace.
    """

    functions: tuple[Function, ...]
    owner: Scope
    arguments: tuple[Any, ...] | None = None
    others: tuple[Overloads, ...] = ()
    hide: bool = False


class Qualified(NamedTuple):
    """A type with its `cv` and its `&` or `&&`. `signature` holds a function pointer's parameters."""

    type: Type
    cv: int = 0
    reference: str = ""
    signature: tuple[Type, ...] | None = None
    alignment: int | None = None


def qualified(argument: Any) -> Qualified:
    return argument if isinstance(argument, Qualified) else Qualified(argument)


def simplest(type_: Qualified) -> Type | Qualified:
    """As names and template arguments hold a type: bare wherever that says it all."""
    return type_ if any(type_[1:]) else type_.type


def unqualified(argument: Any) -> Any:
    return argument.type if isinstance(argument, Qualified) else argument


class Instance(NamedTuple):
    """One function with its template arguments bound in `scope`."""

    function: Function
    scope: Scope
    arguments: tuple[Any, ...] = ()


class Template(NamedTuple):
    """A class, alias or variable template, with its specialisations."""

    declarations: tuple[Declaration, ...]
    owner: Scope


class Static(NamedTuple):
    """A variable outside any function, or a static member."""

    variable: Variable
    scope: Scope


class FieldOfThis(NamedTuple):
    field: Field
    struct: StructType


class Namespace(NamedTuple):
    path: tuple[str, ...]


class Foreign(NamedTuple):
    """A name from a header that is not read. `owner` is the qualifier before it."""

    identifier: str
    arguments: tuple[Any, ...] = ()
    owner: Any = None

    @property
    def path(self) -> str:
        if isinstance(self.owner, Foreign):
            return f"{self.owner.path}::{self.identifier}"
        return self.identifier


class Pack(NamedTuple):
    items: tuple[Any, ...]


def spelling(argument: Any) -> str | None:
    """A template argument as C++ text, or None if it is not known."""
    if isinstance(argument, Type):
        return None if "?" in argument.name else argument.spelling
    if isinstance(argument, Qualified):
        type_ = argument.type
        return spelling(type_) and f"{with_qualifiers(type_, argument.cv)} {argument.reference}".rstrip()
    if isinstance(argument, Pack):
        items = [spelling(item) for item in argument.items]
        return None if None in items else ", ".join(filter(None, items))
    if isinstance(argument, Value):
        if isinstance(argument.data, (Overloads, Instance)):
            return spelling(argument.data)
        known = number(argument)
        if known is None:
            return argument.origin if isinstance(argument.origin, str) else None
        if isinstance(argument.origin, str):
            return argument.origin
        return ("true" if known else "false") if argument.type is BOOL else str(known)
    if isinstance(argument, (Overloads, Instance)):
        function = argument.functions[0] if isinstance(argument, Overloads) else argument.function
        inner = spelling(Pack(argument.arguments)) if argument.arguments else ""
        return None if inner is None else function.qualified_name + (f"<{inner}>" if inner else "")
    if isinstance(argument, Template):
        return argument.declarations[0].qualified_name
    return None


def identity(argument: Any) -> Any:
    """A hashable key that equal template arguments share."""
    if isinstance(argument, Value):
        known = number(argument)
        if known is not None:
            return known
        return identity(argument.data) if isinstance(argument.data, tuple) else spelling(argument)
    if isinstance(argument, Pack):
        return tuple(map(identity, argument.items))
    if isinstance(argument, Type) or argument is None:
        return argument
    if isinstance(argument, Qualified):
        return argument[:3] if argument.cv or argument.reference else argument.type
    return spelling(argument)
