"""Turns names and written types into entities and types, instantiating templates on the way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warplens_rules.evaluate._conversions import convert
from warplens_rules.evaluate._entities import (
    CALLABLE,
    FieldOfThis,
    Foreign,
    Namespace,
    Overloads,
    Pack,
    Scope,
    Static,
    Template,
    identity,
    spelling,
)
from warplens_rules.evaluate._layout import lay_out
from warplens_rules.evaluate._traits import foreign_member, foreign_type
from warplens_rules.evaluate._values import Value, number
from warplens_rules.evaluate._world import lookup, lookup_in, member
from warplens_rules.model import _ir as ir
from warplens_rules.model._types import (
    BUILT_IN_TYPES,
    INT,
    KEYWORD_TYPES,
    UNKNOWN,
    ArrayType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    array_of,
    pointer_to,
)


def resolve_type(node: ir.TypeExpr, scope: Scope) -> Type:
    """References and const are dropped; `auto` and what can't be resolved are opaque."""
    found: Type | None = scope.cache.get(node)
    if found is None:
        found = scope.cache[node] = _type_of(node, scope)
    return found


def _type_of(node: ir.TypeExpr, scope: Scope) -> Type:
    match node:
        case ir.NamedType(parts=[(name, None)]) if name in KEYWORD_TYPES:
            return BUILT_IN_TYPES[name]
        case ir.NamedType():
            return as_type(resolve_name(node.parts, scope), scope)
        case ir.PointerTo():
            target = resolve_type(node.target, scope)
            return target if isinstance(node.target, ir.FunctionOf) else pointer_to(target)
        case ir.ReferenceTo():
            return resolve_type(node.target, scope)
        case ir.ArrayOf():
            length = number(constant(node.length, scope)) if node.length else None
            known = isinstance(length, int) and length >= 0
            return array_of(resolve_type(node.element, scope), length if known else None)
        case ir.TypeOf():
            found: Type = scope.world.constants.type_of(node.operand, scope)
            return found
    return CALLABLE


def as_type(entity: Any, scope: Scope) -> Type:
    if isinstance(entity, Type):
        return entity
    if isinstance(entity, Foreign):
        return foreign_type(entity, scope.world)
    if isinstance(entity, Template):
        found = entity.owner.struct if entity.owner.primary is entity.declarations[0] else None
        return found or UNKNOWN
    return UNKNOWN


def constant(expression: ir.Expr, scope: Scope) -> Value:
    value: Value = scope.world.constants.evaluate(expression, scope)
    return value


def resolve_name(parts: Sequence[ir.NamePart], scope: Scope) -> Any:
    entity: Any = None
    for index, part in enumerate(parts):
        qualifier = index < len(parts) - 1
        if index == 0:
            entity = lookup(scope, part.identifier, qualifier)
        else:
            entity = _inside(entity, part.identifier, qualifier, scope)
        entity = settle(entity, qualifier)
        if part.arguments is not None:
            entity = apply_arguments(entity, resolve_arguments(part.arguments, scope))
    return entity


def _inside(owner: Any, name: str, qualifier: bool, scope: Scope) -> Any:
    if isinstance(owner, Template):
        owner = as_type(owner, scope)
    if isinstance(owner, Namespace):
        return lookup_in(scope, owner, name, qualifier)
    if isinstance(owner, StructType):
        return member(owner, name) or Foreign(name, (), owner)
    if isinstance(owner, IntType):
        enumerators = scope.world.resolved.get(("enumerators", owner), {})
        found = enumerators.get(name)
        value = settle(found) if found and is_scoped_enum(owner, scope) else None
        return value.retyped(owner) if isinstance(value, Value) else found or Foreign(name, (), owner)
    if isinstance(owner, OpaqueType):
        owner = Foreign(owner.identifier, owner.arguments)
    return foreign_member(owner, name) if isinstance(owner, Foreign) else Foreign(name, (), owner)


def is_scoped_enum(type_: Type, scope: Scope) -> bool:
    first = next(iter(scope.world.resolved.get(("enumerators", type_), {}).values()), None)
    return first is not None and first[0].scope[-1:] == (type_.name.rpartition("::")[2],)


def settle(entity: Any, qualifier: bool = False) -> Any:
    """Resolves the `(declaration, scope)` that lookup gives for types and enumerators."""
    if entity.__class__ is not tuple:
        return entity
    declaration, scope = entity
    if isinstance(declaration, ir.Alias) and qualifier and isinstance(declaration.type, ir.NamedType):
        return _once(("qualifier", declaration), scope, lambda: _qualifier_alias(declaration.type, scope))
    return _once(declaration, scope, lambda: _declared(declaration, scope))


def _once(key: Any, scope: Scope, make: Any) -> Any:
    """Resolves something once. What refers to itself meanwhile sees an unknown type."""
    if key not in scope.cache:
        scope.cache[key] = UNKNOWN
        try:
            scope.cache[key] = make()
        except BaseException:
            del scope.cache[key]
            raise
    return scope.cache[key]


def _qualifier_alias(written: Any, scope: Scope) -> Any:
    entity = resolve_name(written.parts, scope)
    if isinstance(entity, Foreign) and not entity.arguments:
        return Namespace(tuple(part.identifier for part in written.parts))
    return entity


def _declared(declaration: ir.Declaration, scope: Scope) -> Any:
    match declaration:
        case ir.Struct():
            return _struct(declaration, scope, {}, None, (), declaration)
        case ir.Enum():
            underlying = resolve_type(declaration.underlying, scope) if declaration.underlying else INT
            base = underlying if isinstance(underlying, IntType) else INT
            enum = IntType(declaration.qualified_name, base.size, base.signed)
            scope.world.resolved["enumerators", enum] = {e.name: (e, scope) for e in declaration.enumerators}
            return enum
        case ir.Enumerator():
            start = constant(declaration.base, scope) if declaration.base else Value(INT, 0)
            known = number(start)
            value = Value(start.type if start.type.size == 8 else INT, known and int(known))
            if known is not None:
                value.data += declaration.offset
            value.origin = declaration.qualified_name
            return value
        case ir.Alias(type=ir.NamedType() as named):
            if len(named.parts) == 1 and named.parts[0].identifier == declaration.name:
                return Foreign(declaration.name)
            return resolve_name(named.parts, scope)
        case ir.Alias():
            return resolve_type(declaration.type, scope)
    return UNKNOWN


def _struct(
    declaration: ir.Struct,
    owner: Scope,
    bindings: dict[str, Any],
    primary: ir.Declaration | None,
    arguments: tuple[Any, ...],
    key: Any,
) -> StructType:
    outer = owner.enclosing_struct()
    name = f"{outer.name}::{declaration.name}" if outer else declaration.qualified_name
    if primary is not None:
        name += f"<{', '.join(spelling(argument) or '?' for argument in arguments)}>"
    # Registered before its fields are resolved, since they may point to it.
    struct = owner.cache[key] = StructType(name, declaration)
    namespace = owner.namespace if outer or not declaration.scope else declaration.scope
    scope = Scope(owner.world, namespace, owner, bindings, struct, {}, primary, arguments)
    struct.scope = scope
    for item in declaration.members:
        scope.members.setdefault(item.name, []).append(item)
        if isinstance(item, ir.Enum):
            for enumerator in item.enumerators:
                scope.members.setdefault(enumerator.name, []).append(enumerator)
    lay_out(struct, lambda node: resolve_type(node, scope), lambda node: number(constant(node, scope)))
    return struct


def resolve_arguments(nodes: Sequence[ir.TemplateArgument], scope: Scope) -> tuple[Any, ...]:
    arguments: list[Any] = []
    for node in nodes:
        if isinstance(node, ir.Expansion) and node.operator is None:
            for inner in pack_scopes(node.pattern, scope):
                arguments += resolve_arguments([node.pattern], inner)
        elif isinstance(node, (ir.NamedType, ir.Name)):
            arguments.append(_as_argument(resolve_name(node.parts, scope), scope))
        else:
            arguments.append(
                resolve_type(node, scope) if isinstance(node, ir.TypeExpr) else constant(node, scope)
            )
    return tuple(arguments)


def pack_scopes(pattern: ir.Node, scope: Scope) -> list[Scope]:
    """One scope for each element of the packs that `pattern` names."""
    names = {n.parts[0].identifier for n in pattern.walk() if isinstance(n, (ir.Name, ir.NamedType))}
    packs = {name: found for name in sorted(names) if isinstance(found := lookup(scope, name), Pack)}
    rows = zip(*(pack.items for pack in packs.values()), strict=False)
    return [scope.child(dict(zip(packs, row, strict=True))) for row in rows]


def _as_argument(entity: Any, scope: Scope) -> Any:
    if isinstance(entity, Static):
        return scope.world.constants.constant_value(entity)
    if isinstance(entity, Foreign):
        value = scope.world.constants.foreign_constant(entity)
        return foreign_type(entity, scope.world) if value is None else value
    if isinstance(entity, Template) and entity.owner.primary is entity.declarations[0]:
        return as_type(entity, scope)
    return UNKNOWN if isinstance(entity, (FieldOfThis, Namespace)) else entity


def apply_arguments(entity: Any, arguments: tuple[Any, ...]) -> Any:
    if isinstance(entity, (Overloads, Foreign)):
        return entity._replace(arguments=arguments)
    if isinstance(entity, Namespace):
        return Foreign(entity.path[-1], arguments)
    return instantiate(entity, arguments) if isinstance(entity, Template) else entity


def complete_arguments(
    parameters: Sequence[ir.TemplateParameter], bound: dict[str, Any], scope: Scope
) -> dict[str, Any] | None:
    """Adds the defaults and converts values to their parameters' types. None if one is still missing."""
    result: dict[str, Any] = {}
    for index, parameter in enumerate(parameters):
        name = parameter.name or f"#{index}"
        argument = bound.get(name)
        if argument is None and parameter.pack:
            argument = Pack(())
        if argument is None:
            if parameter.default is None:
                return None
            (argument,) = resolve_arguments([parameter.default], scope.child(dict(result)))
        if parameter.type is not None and isinstance(argument, (Value, OpaqueType)):
            wanted = resolve_type(parameter.type, scope.child(dict(result)))
            if isinstance(argument, OpaqueType):
                spelled, argument = argument.name, Value(wanted, None)
                argument.origin = spelled
            elif isinstance(wanted, IntType):
                named = argument.origin if isinstance(argument.origin, str) else None
                argument = Value(wanted, convert(argument, wanted).data, argument.taint)
                argument.origin = named if wanted is not INT or argument.data is None else None
        result[name] = argument
    return result


def bind_explicit(
    parameters: Sequence[ir.TemplateParameter], arguments: Sequence[Any]
) -> dict[str, Any] | None:
    bound: dict[str, Any] = {}
    for index, parameter in enumerate(parameters[: len(arguments)]):
        name = parameter.name or f"#{index}"
        if parameter.pack:
            return bound | {name: Pack(tuple(arguments[index:]))}
        if parameter.type is None and isinstance(arguments[index], Value):
            return None
        bound[name] = arguments[index]
    return bound if len(arguments) <= len(parameters) else None


def flattened(bindings: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(x for item in bindings.values() for x in (item.items if isinstance(item, Pack) else (item,)))


def instantiate(template: Template, arguments: tuple[Any, ...]) -> Any:
    declarations, owner = template
    if owner.primary is declarations[0] and owner.parent:
        # The injected name of a class template stands for the template with all its specialisations.
        found = lookup(owner.parent, declarations[0].name)
        declarations, owner = found if isinstance(found, Template) else (declarations, owner.parent)
    primary = next((d for d in declarations if d.specialises is None), declarations[0])
    if not owner.struct:
        owner = owner.world.scope(primary.scope)
    bound = bind_explicit(primary.template or (), arguments)
    bindings = None if bound is None else complete_arguments(primary.template or (), bound, owner)
    if bindings is None and primary.specialises is None:
        return UNKNOWN
    full = arguments if bindings is None or primary.specialises is not None else flattened(bindings)
    key = (primary, tuple(map(identity, full)))

    def make() -> Any:
        chosen, names = primary, bindings if primary.specialises is None else None
        for candidate in sorted(declarations, key=lambda d: len(d.template or ())):
            matched = None if candidate.specialises is None else match_specialisation(candidate, full, owner)
            if matched is not None:
                chosen, names = candidate, matched
                break
        if names is None:
            return UNKNOWN
        if isinstance(chosen, ir.Struct):
            return _struct(chosen, owner, names, primary, full, key)
        inner = owner.child(names)
        return Static(chosen, inner) if isinstance(chosen, ir.Variable) else _declared(chosen, inner)

    return _once(key, owner, make)


def match_specialisation(
    candidate: ir.Declaration, arguments: tuple[Any, ...], scope: Scope
) -> dict[str, Any] | None:
    parameters, patterns = candidate.template or (), candidate.specialises or ()
    bound: dict[str, Any] = {}
    deduce_all(patterns, arguments, {p.name for p in parameters}, bound)
    bindings = complete_arguments(parameters, bound, scope)
    if bindings is None:
        return None
    given = resolve_arguments(patterns, scope.child(bindings))
    agree = all(identity(a) == identity(b) for a, b in zip(given, arguments, strict=False))
    return bindings if agree and len(given) <= len(arguments) else None


def deduce_all(
    patterns: Sequence[ir.Node], actuals: Sequence[Any], names: set[str], bound: dict[str, Any]
) -> None:
    for index, pattern in enumerate(patterns):
        if isinstance(pattern, ir.Expansion) and isinstance(pattern.pattern, (ir.Name, ir.NamedType)):
            bound.setdefault(pattern.pattern.parts[0].identifier, Pack(tuple(actuals[index:])))
        elif index < len(actuals):
            deduce(pattern, actuals[index], names, bound)


def deduce(pattern: ir.Node, actual: Any, names: set[str], bound: dict[str, Any]) -> None:
    """Binds the template parameters in `names` that `pattern` mentions. It does not check the rest."""
    match pattern:
        case ir.NamedType() | ir.Name():
            identifier, written = pattern.parts[-1]
            if written is not None:
                inner = getattr(actual.scope if isinstance(actual, StructType) else actual, "arguments", ())
                deduce_all(written, inner, names, bound)
            elif (
                len(pattern.parts) == 1 and identifier in names and bound.get(identifier, UNKNOWN) is UNKNOWN
            ):
                bound[identifier] = actual
        case ir.ReferenceTo():
            deduce(pattern.target, actual, names, bound)
        case ir.PointerTo() if actual is UNKNOWN or isinstance(actual, (PointerType, ArrayType)):
            target = getattr(actual, "target", None) or getattr(actual, "element", UNKNOWN)
            deduce(pattern.target, target, names, bound)
        case ir.ArrayOf() if isinstance(actual, ArrayType):
            deduce(pattern.element, actual.element, names, bound)
            if pattern.length:
                deduce(pattern.length, Value(INT, actual.length), names, bound)
        case ir.ArrayOf() if isinstance(actual, PointerType):
            deduce(pattern.element, actual.target, names, bound)


def translate(entity: Any, scope: Scope) -> Any:
    """The same type or function in another reading of the program."""
    if isinstance(entity, PointerType):
        return pointer_to(translate(entity.target, scope))
    if isinstance(entity, Pack):
        return Pack(tuple(translate(item, scope) for item in entity.items))
    if isinstance(entity, Value) and isinstance(entity.data, Overloads):
        return translate(entity.data, scope)
    if isinstance(entity, Overloads) and not entity.owner.struct:
        found = lookup(scope, entity.functions[0].name)
        return found._replace(arguments=entity.arguments) if isinstance(found, Overloads) else entity
    if isinstance(entity, StructType) and entity.declaration and entity.scope.world is not scope.world:
        found = settle(lookup(scope.world.scope(entity.declaration.scope), entity.declaration.name))
        found = apply_arguments(found, tuple(translate(item, scope) for item in entity.scope.arguments))
        return found if isinstance(found, StructType) and found.name == entity.name else entity
    return entity
