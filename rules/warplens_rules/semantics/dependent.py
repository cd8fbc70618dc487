"""The scope around a declaration that is not instantiated: its template parameters stand for unknowns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from warplens_rules.model import ir
from warplens_rules.model.types import UNKNOWN, StructType
from warplens_rules.semantics.entities import Pack, Template
from warplens_rules.semantics.lookup import home_of, lookup
from warplens_rules.semantics.nesting import contains
from warplens_rules.semantics.resolve import (
    define_struct,
    flattened,
    instantiate,
    resolve_arguments,
    resolve_type,
    settle,
)
from warplens_rules.semantics.world import Scope, World
from warplens_rules.values.value import Value


def unknowns(parameters: Iterable[ir.TemplateParameter], scope: Scope) -> dict[str, Any]:
    bindings: dict[str, Any] = {}
    for each in parameters:
        unknown = Value(resolve_type(each.type, scope.child({**bindings})), None) if each.type else UNKNOWN
        bindings[each.name] = Pack((unknown,)) if each.pack else unknown
    return bindings


def dependent_scope(declaration: ir.Declaration, world: World) -> Scope:
    """It reads only the declaration's head, so a body stays unlowered."""
    key = ("dependent", declaration)
    if key not in world.resolved:
        path = home_of(declaration, world)
        length = next(n for n in range(len(path), -1, -1) if not n or path[:n] in world.namespaces)
        scope = world.scope(path[:length])
        own = unknowns(declaration.template or (), scope)
        for name in path[length:]:
            owner = _owner(lookup(scope, name, qualifier=True), declaration, scope.child(own))
            scope = owner.scope if isinstance(owner, StructType) and owner.scope else scope
        world.resolved[key] = (
            scope.child(unknowns(declaration.template, scope)) if declaration.template else scope
        )
    found: Scope = world.resolved[key]
    return found


def _owner(found: Any, member: ir.Declaration, scope: Scope) -> Any:
    """Of a template's specialisations, the one that `member` is written in or for."""
    if not isinstance(found, Template):
        return settle(found)
    structs = [each for each in found.declarations if isinstance(each, ir.Struct)]
    around = [each for each in structs if each.at.chunk is member.at.chunk and contains(each, member)]
    if not around and member.owner_arguments:
        named = instantiate(found, resolve_arguments(member.owner_arguments, scope))
        if isinstance(named, StructType):
            structs = [each for each in structs if each is named.declaration]
    struct, home = next(iter(around or structs), None), found.owner if found.owner.struct else None
    if struct is None:
        return None
    home, key = home or scope.world.scope(scope.namespace), ("dependent", struct)
    if key not in home.cache:
        bindings = unknowns(struct.template or (), home)
        define_struct(struct, home, bindings, found.declarations[0], flattened(bindings), key)
    return home.cache[key]
