"""Turns names and written types into entities and types, instantiating templates on the way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warplens_rules.model import ir
from warplens_rules.model.types import (
    BUILT_IN_TYPES,
    INT,
    KEYWORD_TYPES,
    UNKNOWN,
    IntType,
    OpaqueType,
    StructType,
    Type,
    array_of,
    decayed,
    pointer_to,
)
from warplens_rules.semantics.deduction import Deduction, is_narrower_class, lone_name, names_in, written_cv
from warplens_rules.semantics.entities import (
    CALLABLE,
    DISABLED,
    FieldOfThis,
    Foreign,
    Namespace,
    Overloads,
    Pack,
    Qualified,
    Static,
    Template,
    identity,
    qualified,
    simplest,
    spelling,
    unqualified,
)
from warplens_rules.semantics.enums import define_enum
from warplens_rules.semantics.forward import forward_parameters
from warplens_rules.semantics.layout import lay_out
from warplens_rules.semantics.lookup import (
    defined_outside,
    foreign_name,
    home_of,
    is_global,
    is_out_of_reach,
    lookup,
    lookup_in,
    member,
    named_by,
)
from warplens_rules.semantics.traits import foreign_member, foreign_qualified, takes_qualifiers
from warplens_rules.semantics.world import Scope
from warplens_rules.values.conversions import convert
from warplens_rules.values.value import Ref, Value, number


def resolve_type(node: ir.TypeExpr, scope: Scope) -> Type:
    """References and const are dropped; `auto` and what can't be resolved are opaque."""
    found: Qualified = scope.cache.get(node) or resolve_qualified(node, scope)
    return found.type


def resolve_qualified(node: ir.TypeExpr, scope: Scope) -> Qualified:
    found: Qualified | None = scope.cache.get(node)
    if found is None:
        found = _type_of(node, scope)
        if (cv := written_cv(node)) and not found.reference:
            found = found._replace(cv=found.cv | cv)
        scope.cache[node] = found
    return found


def _type_of(node: ir.TypeExpr, scope: Scope) -> Qualified:
    match node:
        case ir.NamedType(parts=[(name, None)]) if name in KEYWORD_TYPES:
            return Qualified(BUILT_IN_TYPES[name])
        case ir.NamedType():
            return as_qualified(resolve_name(node, scope, types_only=True), scope)
        case ir.PointerTo():
            target = resolve_qualified(node.target, scope)
            if target.type is DISABLED or isinstance(node.target, ir.FunctionOf):
                return target
            return Qualified(pointer_to(target.type, target.cv))
        case ir.ReferenceTo():
            target = resolve_qualified(node.target, scope)
            return target._replace(reference="&&" if node.rvalue and target.reference != "&" else "&")
        case ir.ArrayOf():
            length = number(constant(node.length, scope)) if node.length else None
            known, element = isinstance(length, int) and length >= 0, resolve_qualified(node.element, scope)
            return Qualified(array_of(element.type, length if known else None), element.cv)
        case ir.TypeOf():
            found: Qualified = scope.world.constants.type_of(node, scope)
            return found
        case ir.FunctionOf():
            parameters = (resolve_qualified(each, scope) for each in node.parameters)
            return Qualified(CALLABLE, signature=tuple(decayed(x.type, x.cv) for x in parameters))
    return Qualified(UNKNOWN)


def as_qualified(entity: Any, scope: Scope) -> Qualified:
    if isinstance(entity, (Type, Qualified)):
        return qualified(entity)
    if isinstance(entity, Foreign):
        return foreign_qualified(entity, scope.world)
    is_injected = isinstance(entity, Template) and entity.owner.primary is entity.declarations[0]
    return Qualified(entity.owner.struct if is_injected else UNKNOWN)


def as_type(entity: Any, scope: Scope) -> Type:
    return as_qualified(entity, scope).type


def constant(expression: ir.Expr, scope: Scope) -> Value:
    value: Value = scope.world.constants.evaluate(expression, scope)
    return value


def resolve_name(
    node: ir.Name | ir.NamedType, scope: Scope, types_only: bool = False, part: int | None = None
) -> Any:
    """With `part`, what lookup gives for that part of the name: nothing of it is settled or instantiated."""
    parts, at = node.parts, node.at.chunk
    entity: Any = Namespace(()) if is_global(node) else None
    for index, (name, written) in enumerate(parts):
        qualifier = index < len(parts) - 1
        if name == "decltype" and written:
            entity = resolve_arguments(written, scope)[0]
            continue
        if entity is None:
            entity = lookup(scope, name, at, qualifier, types_only)
        elif isinstance(entity, Namespace):
            entity = lookup_in(scope, entity, name, at, qualifier, types_only)
        else:
            owner, entity = entity, inside(entity, name, scope, types_only or qualifier)
            if (
                index == 1
                and part is None
                and is_out_of_reach(entity, unqualified(owner), scope)
                and _is_bound(parts[0][0], scope)
            ):
                return DISABLED
        if index == part:
            break
        entity = settle(entity)
        if written is not None:
            entity = apply_arguments(entity, resolve_arguments(written, scope))
    return entity


def _is_bound(name: str, scope: Scope | None) -> bool:
    return scope is not None and (name in scope.bindings or _is_bound(name, scope.parent))


def is_all_in_sight(type_: Type) -> bool:
    """Whether a member that is not found is known not to exist."""
    if not isinstance(type_, StructType):
        return not isinstance(type_, OpaqueType) and not type_.is_aggregate and type_.name[:2] != "__"
    return type_.declaration is not None and all(is_all_in_sight(base) for base, _ in type_.bases)


def inside(owner: Any, name: str, scope: Scope, types_only: bool = False) -> Any:
    """`owner::name`, for an owner that is no namespace."""
    if isinstance(owner, (Template, Qualified)) or (
        isinstance(owner, Foreign) and owner.identifier.endswith(("_t", "_type", "_sequence"))
    ):
        owner = as_type(owner, scope)
    if isinstance(owner, StructType):
        found = member(owner, name, types_only) or _defined_type(owner, name) or _of_library_base(owner, name)
        if found is not None:
            return _with_definition(found) if isinstance(found, Static) else found
    elif isinstance(owner, IntType) and owner.enum:
        named = (each for each in owner.enum.declaration.enumerators if each.name == name)
        return next(((each, owner.enum.scope) for each in named), UNKNOWN)
    # The runtime's enums are plain integers to us.
    if owner is DISABLED or (
        isinstance(owner, Type) and is_all_in_sight(owner) and not name.lower().startswith(("cuda", "cu_"))
    ):
        return DISABLED
    if isinstance(owner, OpaqueType):
        owner = Foreign(owner.identifier, owner.arguments)
    return foreign_member(owner, name) if isinstance(owner, Foreign) else Foreign(name, (), owner)


def _defined_type(owner: StructType, name: str) -> Any:
    outside = defined_outside(owner.scope, name) if owner.scope else ()
    return next(((each, owner.scope) for each in outside if isinstance(each, ir.Struct)), None)


def _of_library_base(struct: StructType, name: str) -> Any:
    """Such as the `value` of `std::true_type`."""
    for base, _ in struct.bases:
        if isinstance(base, StructType):
            found = _of_library_base(base, name)
        else:
            owner = Foreign(getattr(base, "identifier", ""), getattr(base, "arguments", ()))
            found = foreign_member(owner, name)
        if isinstance(found, (Value, Type)):
            return found
    return None


def _with_definition(static: Static) -> Static:
    variable, owner = static
    if variable.initial is None and owner.struct is not None:
        for other in sorted(defined_outside(owner, variable.name), key=lambda d: d.template != ()):
            bindings = owner_bindings(other, owner)
            if isinstance(other, ir.Variable) and bindings is not None:
                return Static(other, owner.cache.setdefault(("outside", other), owner.child(bindings)))
    return static


def owner_bindings(definition: ir.Declaration, owner: Scope) -> dict[str, Any] | None:
    """The class's template arguments as a definition outside it names them; None if it is another's."""
    written = definition.owner_arguments
    if not written or owner.struct is None or owner.struct.declaration is None:
        return {}
    mentioned = set[str]().union(*map(names_in, written))
    parameters = [each for each in definition.template or () if each.name in mentioned]
    is_general = len(parameters) == len(written) and all(
        lone_name(getattr(each, "pattern", each)) for each in written
    )
    if parameters and is_general != (owner.struct.declaration.specialises is None):
        return None
    found = _match(parameters, written, owner.arguments, owner.world.scope(owner.namespace))
    return found if isinstance(found, dict) else None


def settle(entity: Any) -> Any:
    """Resolves the `(declaration, scope)` that lookup gives for types and enumerators."""
    if entity.__class__ is not tuple:
        return _with_definition(entity) if entity.__class__ is Static else entity
    declaration, scope = entity
    if isinstance(declaration, ir.Enumerator):
        around = scope.world.scope(declaration.enum.scope) if scope.parent is None else scope
        settle((declaration.enum, around))
        return around.cache.get(declaration, UNKNOWN)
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


def _declared(declaration: ir.Declaration, scope: Scope) -> Any:
    match declaration:
        case ir.Struct():
            return define_struct(declaration, scope, {}, None, (), declaration)
        case ir.Enum():
            fixed = resolve_type(declaration.underlying, scope) if declaration.underlying else None
            return define_enum(declaration, scope, fixed, constant)
        case ir.Alias(type=ir.NamedType() as named) if lone_name(named) == declaration.name:
            return Foreign(declaration.name)
        case ir.Alias(type=ir.NamedType() as named) if declaration.imports:
            return resolve_name(named, scope)
        case ir.Alias(type=ir.NamedType() as named) if declaration.text.startswith("namespace"):
            return named_by(named, scope, qualifier=True)
        case ir.Alias():
            found = resolve_qualified(declaration.type, scope)
            wanted = number(constant(declaration.alignment, scope)) if declaration.alignment else None
            return simplest(found._replace(alignment=wanted) if wanted else found)
    return UNKNOWN


def define_struct(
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
    scope = struct.scope = Scope(
        owner.world, owner.namespace, owner, bindings, struct, {}, primary, arguments
    )
    for item in declaration.members:
        scope.members.setdefault(item.name, []).append(item)
        for enumerator in item.enumerators if isinstance(item, ir.Enum) and not item.scoped else ():
            scope.members.setdefault(enumerator.name, []).append(enumerator)
    lay_out(struct, lambda node: resolve_qualified(node, scope), lambda node: number(constant(node, scope)))
    return struct


def resolve_arguments(nodes: Sequence[ir.TemplateArgument], scope: Scope) -> tuple[Any, ...]:
    arguments: list[Any] = []
    for node in nodes:
        if isinstance(node, ir.Expansion) and node.operator is None:
            for inner in pack_scopes(node.pattern, scope):
                arguments += resolve_arguments([node.pattern], inner)
        elif isinstance(node, (ir.NamedType, ir.Name)) and not written_cv(node):
            arguments.append(_as_argument(resolve_name(node, scope), scope))
        elif isinstance(node, ir.TypeExpr):
            arguments.append(simplest(resolve_qualified(node, scope)))
        else:
            arguments.append(constant(node, scope))
    return tuple(arguments)


def expanded_names(pattern: ir.Node) -> list[str]:
    """The names that an expansion of `pattern` may go through: not those that it counts or expands itself."""
    names, pending = set(), [pattern]
    for node in pending:
        if isinstance(node, (ir.Name, ir.NamedType)):
            names.add(node.parts[0].identifier)
        if not isinstance(node, ir.Expansion) and getattr(node, "operator", "") != "sizeof...":
            pending += node.children()
    return sorted(names)


def pack_scopes(pattern: ir.Node, scope: Scope) -> list[Scope]:
    """One scope for each element of the packs that `pattern` names."""
    found: list[Scope] | None = scope.cache.get(("expanded", pattern))
    if found is None:
        packs = {x: pack for x in expanded_names(pattern) if isinstance(pack := lookup(scope, x), Pack)}
        rows = zip(*(pack.items for pack in packs.values()), strict=False)
        found = scope.cache["expanded", pattern] = [
            scope.child(dict(zip(packs, x, strict=True))) for x in rows
        ]
    return found


def _as_argument(entity: Any, scope: Scope) -> Any:
    if isinstance(entity, Static):
        return scope.world.constants.constant_value(entity)
    if isinstance(entity, Ref):
        return (entity.slots or {}).get(0) or Value(entity.type, None)
    if isinstance(entity, Foreign):
        return scope.world.constants.foreign_constant(entity) or simplest(
            foreign_qualified(entity, scope.world)
        )
    if isinstance(entity, Template) and entity.owner.primary is entity.declarations[0]:
        return as_type(entity, scope)
    return UNKNOWN if isinstance(entity, (FieldOfThis, Namespace)) else entity


def apply_arguments(entity: Any, arguments: tuple[Any, ...]) -> Any:
    if any(unqualified(argument) is DISABLED for argument in arguments):
        return DISABLED
    if isinstance(entity, Namespace):
        entity = foreign_name(entity.path)
    if isinstance(entity, Foreign) and not takes_qualifiers(entity.identifier):
        arguments = tuple(map(unqualified, arguments))
    if isinstance(entity, (Overloads, Foreign)):
        return entity._replace(arguments=arguments)
    return instantiate(entity, arguments) if isinstance(entity, Template) else entity


def complete_arguments(
    parameters: Sequence[ir.TemplateParameter], bound: dict[str, Any], scope: Scope
) -> dict[str, Any] | None:
    """Adds the defaults and converts values to their parameters' types. None if one is missing or fails."""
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
        if parameter.type is not None and not parameter.pack:
            wanted = resolve_type(parameter.type, scope.child(dict(result)))
            argument = DISABLED if wanted is DISABLED else _as_value(argument, wanted)
        if argument is DISABLED:
            return None
        result[name] = argument
    return result


def _as_value(argument: Any, wanted: Type) -> Any:
    if isinstance(argument, OpaqueType) and argument is not DISABLED:
        value = Value(wanted, None)
        value.origin = argument.name
        return value
    if not isinstance(argument, Value) or not isinstance(wanted, IntType):
        return argument
    value = Value(wanted, convert(argument, wanted).data, argument.taint)
    named = argument.origin if isinstance(argument.origin, str) else None
    value.origin = named if wanted is not INT or value.data is None else None
    return value


def bind_explicit(
    parameters: Sequence[ir.TemplateParameter], arguments: Sequence[Any]
) -> dict[str, Any] | None:
    bound: dict[str, Any] = {}
    for index, parameter in enumerate(parameters[: len(arguments)]):
        name, argument = parameter.name or f"#{index}", arguments[index]
        if parameter.pack:
            return bound | {name: Pack(tuple(arguments[index:]))}
        is_type = isinstance(unqualified(argument), Type) and not isinstance(argument, OpaqueType)
        # A concept stands where the type of a value would.
        if isinstance(argument, Value) if parameter.type is None else is_type and _is_value(parameter):
            return None
        bound[name] = argument
    return bound if len(arguments) <= len(parameters) else None


def _is_value(parameter: ir.TemplateParameter) -> bool:
    return (
        not isinstance(parameter.type, ir.NamedType) or parameter.type.parts[-1].identifier in BUILT_IN_TYPES
    )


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
        owner = owner.world.scope(home_of(primary, owner.world))
    needed = primary.specialises or [x for x in primary.template or () if not (x.default or x.pack)]
    if len(arguments) < len(needed) and (forward := forward_parameters(primary, owner.world)):
        given = bind_explicit(forward, arguments)
        whole = None if given is None else complete_arguments(forward, given, owner)
        arguments = arguments if whole is None else flattened(whole)
    bindings = None
    if primary.specialises is None:
        bound = bind_explicit(primary.template or (), arguments)
        if bound is None or (bindings := complete_arguments(primary.template or (), bound, owner)) is None:
            return UNKNOWN
    full = arguments if bindings is None else flattened(bindings)
    # For an `auto` parameter, `1` and `1L` are two arguments.
    kinds = [each.type for each in full if isinstance(each, Value) and bindings]
    key = (primary, tuple(map(identity, full)), *kinds)

    def make() -> Any:
        chosen, names = _specialisation(declarations, primary, full, owner) or (primary, bindings)
        if not isinstance(names, dict):
            return UNKNOWN
        if isinstance(chosen, ir.Struct):
            return define_struct(chosen, owner, names, primary, full, key)
        inner = owner.child(names)
        return Static(chosen, inner) if isinstance(chosen, ir.Variable) else _declared(chosen, inner)

    return _once(key, owner, make)


def _specialisation(
    declarations: Sequence[ir.Declaration], primary: ir.Declaration, arguments: tuple[Any, ...], owner: Scope
) -> tuple[ir.Declaration, Any] | None:
    """The most specialised that fits, with its bindings; with UNKNOWN for those if that can't be told."""
    defaults = primary.template if primary.specialises is None else None
    fitting = {
        each: found
        for each in declarations
        if each.specialises is not None and each.template is not None
        if (found := _match(each.template, each.specialises, arguments, owner, defaults)) is not None
    }
    for each, found in fitting.items():
        if all(other is each or is_narrower_class(each, other) for other in fitting):
            return each, UNKNOWN if "requires" in each.specifiers else found
    return (primary, UNKNOWN) if fitting else None


def _match(
    parameters: Sequence[ir.TemplateParameter],
    patterns: Sequence[ir.TemplateArgument],
    arguments: tuple[Any, ...],
    scope: Scope,
    defaults: Sequence[ir.TemplateParameter] | None = None,
) -> dict[str, Any] | OpaqueType | None:
    """The bindings under which the patterns give the arguments; UNKNOWN if that can't be told."""
    deduction = Deduction({p.name for p in parameters}, scope)
    deduction.match_all(patterns, arguments)
    is_vague = any(unqualified(each) in (UNKNOWN, CALLABLE) for each in arguments)
    if is_vague and not deduction.conflicts and deduction.names - deduction.bound.keys():
        return UNKNOWN
    bindings = None if deduction.conflicts else complete_arguments(parameters, deduction.bound, scope)
    if bindings is None:
        return None
    given = resolve_arguments(patterns, scope.child(bindings))
    if defaults and (bound := bind_explicit(defaults, given)) is not None:
        given = flattened(complete_arguments(defaults, bound, scope) or bound)
    pairs = [pair for pair in zip(given, arguments, strict=False) if identity(pair[0]) != identity(pair[1])]
    if len(given) != len(arguments) or any(all(map(spelling, pair)) for pair in pairs):
        return None
    return UNKNOWN if pairs else bindings
