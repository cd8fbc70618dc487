"""Carries types and functions between the host's reading, the device's, and later versions of both."""

from __future__ import annotations

from typing import Any

from warplens_rules.model import ir
from warplens_rules.model.types import IntType, PointerType, StructType, pointer_to
from warplens_rules.semantics.entities import Overloads, Pack, Qualified
from warplens_rules.semantics.lookup import home_of, lookup
from warplens_rules.semantics.resolve import apply_arguments, inside, settle
from warplens_rules.semantics.world import Scope, World
from warplens_rules.values.value import Value


def translate(entity: Any, scope: Scope) -> Any:
    """The same type or function in another reading of the program."""
    if isinstance(entity, PointerType):
        target = translate(entity.target, scope)
        return entity if target is entity.target else pointer_to(target, entity.cv)
    if isinstance(entity, Qualified):
        return entity._replace(type=translate(entity.type, scope))
    if isinstance(entity, Pack):
        return Pack(tuple(translate(item, scope) for item in entity.items))
    if isinstance(entity, Value) and isinstance(entity.data, Overloads):
        return translate(entity.data, scope)
    if isinstance(entity, Value) and entity.type.takes_operators:
        return entity.retyped(translate(entity.type, scope))
    if isinstance(entity, Overloads) and not entity.owner.struct:
        found = _counterpart(entity.functions[0], scope)
        return found._replace(arguments=entity.arguments) if isinstance(found, Overloads) else entity
    if isinstance(entity, IntType) and entity.enum and entity.enum.scope.world is not scope.world:
        found = _counterpart(entity.enum.declaration, scope, entity.enum.scope.enclosing_struct())
        return found if isinstance(found, IntType) and found.name == entity.name else entity
    if isinstance(entity, StructType) and entity.declaration and entity.scope.world is not scope.world:
        found = _counterpart(entity.declaration, scope, entity.scope.parent.enclosing_struct())
        found = apply_arguments(found, tuple(translate(item, scope) for item in entity.scope.arguments))
        return found if isinstance(found, StructType) and found.name == entity.name else entity
    return entity


def translate_scope(scope: Scope, world: World) -> Scope:
    """The same namespace, class and template arguments in another reading."""
    if scope.parent is None:
        return world.scope(scope.namespace)
    if scope not in world.resolved:
        outer = translate_scope(scope.parent, world)
        bindings = {name: translate(each, outer) for name, each in scope.bindings.items()}
        world.resolved[scope] = (
            translate(scope.struct, outer).scope if scope.struct else outer.child(bindings)
        )
    found: Scope = world.resolved[scope]
    return found


def reads_otherwise(node: ir.Node, world: World) -> bool:
    """Whether the text of a part of the host's reading, such as a lambda, is another in the device's."""
    if (key := ("reads otherwise", node)) not in world.resolved:
        chunk, host = node.at.chunk, set(world.program.chunks())
        twins = [
            x for x in world.program.chunks(True) if x.path == chunk.path and (x is chunk or x not in host)
        ]
        world.resolved[key] = (
            bool(twins) and chunk not in twins and all(node.text not in x.text for x in twins)
        )
    return bool(world.resolved[key])


def _counterpart(declaration: ir.Declaration, scope: Scope, outer: StructType | None = None) -> Any:
    if outer is not None:
        return settle(inside(translate(outer, scope), declaration.name, scope, types_only=True))
    is_type = not isinstance(declaration, ir.Function)
    return settle(
        lookup(scope.world.scope(home_of(declaration, scope.world)), declaration.name, types_only=is_type)
    )
