"""Name lookup in one reading (host or device) of a translation unit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warplens_rules.evaluate._entities import (
    FieldOfThis,
    Foreign,
    Namespace,
    Overloads,
    Scope,
    Static,
    Template,
)
from warplens_rules.model._ir import Alias, Declaration, Enum, Function, Struct, Variable
from warplens_rules.model._program import Program
from warplens_rules.model._types import BUILT_IN_TYPES, OpaqueType, StructType


class World:
    """Holds what was resolved: scopes, instantiated structs and the values of constants."""

    def __init__(self, program: Program, device: bool) -> None:
        self.program = program
        self.device = device
        self.resolved: dict[Any, Any] = {}
        # Set by whoever builds the world: evaluates constant expressions.
        self.constants: Any = None
        self._scopes: dict[tuple[str, ...], Scope] = {}

    def scope(self, namespace: tuple[str, ...] = ()) -> Scope:
        scope = self._scopes.get(namespace)
        if scope is None:
            scope = self._scopes[namespace] = Scope(self, namespace)
        return scope

    def declarations(self, name: str) -> Sequence[Declaration]:
        return self.program.declarations(name, self.device)

    def opaque(self, name: str, identifier: str, arguments: tuple[Any, ...] = ()) -> OpaqueType:
        found: OpaqueType | None = self.resolved.get(("opaque", name))
        if found is None:
            found = self.resolved["opaque", name] = OpaqueType(name, identifier, arguments)
        return found


def _is_out_of_line_member(declaration: Declaration, world: World) -> bool:
    return any(isinstance(other, Struct) for other in world.declarations(declaration.scope[-1]))


def _entity(found: Sequence[Declaration], owner: Scope) -> Any:
    """Groups declarations of one name. Types and constants come back as `(declaration, scope)` to resolve."""
    functions = tuple([d for d in found if isinstance(d, Function)])
    if functions:
        return Overloads(functions, owner)
    if any(d.template for d in found):
        return Template(tuple(found), owner)
    # `typedef struct A {...} A;` and `extern int n;` stand beside the definition.
    best = max(
        found,
        key=lambda d: (
            isinstance(d, (Struct, Enum)) or (isinstance(d, Variable) and "extern" not in d.specifiers)
        ),
    )
    scope = owner if owner.struct else owner.world.scope(best.scope)
    return Static(best, scope) if isinstance(best, Variable) else (best, scope)


def member(struct: StructType, name: str) -> Any:
    """The field, method, constant or type of that name in a struct or its bases; None if there is none."""
    if name in struct.fields:
        return FieldOfThis(struct.fields[name])
    scope: Scope | None = struct.scope
    if scope is not None and name in scope.members:
        return _entity(scope.members[name], scope)
    for base, _ in struct.bases:
        found = member(base, name) if isinstance(base, StructType) else None
        if found is not None:
            return found
    return None


def lookup(scope: Scope, name: str, qualifier: bool = False) -> Any:
    """An unqualified name. `using namespace` is taken for granted: the nearest namespace that has it wins."""
    current: Scope | None = scope
    while current is not None:
        if name in current.bindings:
            return current.bindings[name]
        if current.struct is not None:
            if current.struct.declaration and name == current.struct.declaration.name:
                if current.primary and current.parent:
                    return Template((current.primary,), current)
                return current.struct
            found = member(current.struct, name)
            if found is not None:
                return found
        current = current.parent
    built_in = BUILT_IN_TYPES.get(name)
    if built_in is not None and built_in.name == name:
        return built_in
    world, namespace = scope.world, scope.namespace
    if not (declared := world.declarations(name)):
        return built_in or (Namespace((name,)) if qualifier else Foreign(name))
    found = [d for d in declared if not (d.scope and _is_out_of_line_member(d, world))]
    if qualifier:
        found = [d for d in found if isinstance(d, (Struct, Alias, Enum))]
    if found and not all(isinstance(d, Function) for d in found):
        visible = [d for d in found if namespace[: len(d.scope)] == d.scope]
        nearest = max(visible, key=lambda d: len(d.scope)).scope if visible else found[0].scope
        found = [d for d in found if d.scope == nearest]
    elif len({d.scope for d in found}) > 1:
        found.sort(key=lambda d: -len(d.scope) if namespace[: len(d.scope)] == d.scope else 1)
    if found:
        return _entity(found, world.scope())
    return built_in or (Namespace((name,)) if qualifier else Foreign(name))


def lookup_in(scope: Scope, namespace: Namespace, name: str, qualifier: bool) -> Any:
    """`namespace::name`."""
    world, last = scope.world, namespace.path[-1]
    found = [d for d in world.declarations(name) if last in d.scope]
    if found:
        return _entity(found, world.scope())
    if qualifier:
        return Namespace((*namespace.path, name))
    owner = None
    for part in namespace.path:
        owner = Foreign(part, (), owner)
    return BUILT_IN_TYPES.get(name) or Foreign(name, (), owner)
