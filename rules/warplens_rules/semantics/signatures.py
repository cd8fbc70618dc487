"""A function's parameters and result, and which of its declarations are one and the same function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from warplens_rules.model import ir
from warplens_rules.model.types import UNKNOWN, ArrayType, StructType, Type, decayed, derives
from warplens_rules.semantics.deduction import is_narrower_function, names_in
from warplens_rules.semantics.entities import Instance, Overloads, Qualified, identity
from warplens_rules.semantics.lookup import defined_outside, home_of, member
from warplens_rules.semantics.resolve import owner_bindings, pack_scopes, resolve_arguments, resolve_qualified
from warplens_rules.semantics.world import Scope
from warplens_rules.values.value import BY_REFERENCE, Ref


def is_method(instance: Instance) -> bool:
    function = instance.function
    return instance.scope.enclosing_struct() is not None and not function.specifiers & {"static", "friend"}


def parameter_type(parameter: ir.Variable, scope: Scope) -> Qualified:
    found: Qualified = scope.cache.get(parameter.type) or resolve_qualified(parameter.type, scope)
    is_array = found.type.__class__ is ArrayType and not found.reference
    return Qualified(decayed(found.type, found.cv)) if is_array else found


def parameter_types(function: ir.Function, scope: Scope) -> list[Type]:
    return [parameter_type(parameter, scope).type for parameter in function.parameters]


def expanded_parameters(function: ir.Function, scope: Scope) -> Iterator[tuple[ir.Variable, Scope]]:
    """A pack comes once for each of its elements, with the scope in which its type is that element's."""
    for parameter in function.parameters:
        for inner in pack_scopes(parameter.type, scope) if parameter.pack else (scope,):
            yield parameter, inner


def result_type(instance: Instance) -> Qualified:
    """UNKNOWN for `auto`."""
    function, scope, _ = instance
    if function.result is None:
        return Qualified(UNKNOWN)
    if "decltype" in function.result.text and (named := names_in(function.result)):
        key = ("result", function)
        if key not in scope.cache:
            used = (x for x in function.parameters if x.name in named and not x.pack)
            scope.cache[key] = scope.child({x.name: stand_in(parameter_type(x, scope)) for x in used})
        scope = scope.cache[key]
    return resolve_qualified(function.result, scope)


def stand_in(type_: Qualified) -> Ref:
    ref = Ref(type_.type, None)
    ref.cv = type_.cv | (BY_REFERENCE if type_.reference else 0)
    return ref


def default_argument(function: ir.Function, others: Sequence[ir.Declaration], index: int) -> ir.Expr | None:
    """It may stand in another declaration of the same function."""
    if function.parameters[index].initial is not None:
        return function.parameters[index].initial
    written = [x.type.text for x in function.parameters]
    twins = (x for x in others if isinstance(x, ir.Function) and x.scope == function.scope)
    defaults = (x.parameters[index].initial for x in twins if [p.type.text for p in x.parameters] == written)
    return next(filter(None, defaults), None)


def signature_of(instance: Instance) -> list[Any]:
    types = (parameter_type(*each) for each in expanded_parameters(instance.function, instance.scope))
    words = instance.function.specifiers & {"const", "volatile", "&", "&&"}
    return [words, *((x.type.spelling, x.reference and x.cv, x.reference) for x in types)]


def definition_of(instance: Instance, owner: Scope) -> Instance:
    """The explicit specialisation, or the body that goes with a prototype."""
    function, scope, arguments = instance
    world = scope.world
    is_member = owner.struct is not None and "friend" not in function.specifiers
    if function.lower_body and not function.template and not (is_member and owner.arguments):
        return instance
    if is_member:
        others = [*owner.members.get(function.name, ()), *defined_outside(owner, function.name)]
    else:
        others = [d for d in world.declarations(function.name) if home_of(d, world) == scope.namespace]
    bodies = [d for d in others if isinstance(d, ir.Function) and d.lower_body and d is not function]
    for other in sorted(bodies, key=lambda each: each.template != ()):
        of_class = owner_bindings(other, owner) if is_member else {}
        if of_class is None or (function.lower_body and other.template != ()):
            continue
        own = [each for each in other.template or () if each.name not in of_class]
        home = owner if is_member else world.scope(scope.namespace)
        if other.template == () and function.template:
            written = resolve_arguments(other.specialises or (), home)
            is_its = all(identity(a) == identity(b) for a, b in zip(written, arguments, strict=False))
            if not is_its or not world.is_before(_first_declared(function, others), other.at.chunk):
                continue
        elif len(own) != len(function.template or ()) or (own and _are_ordered(function, other)):
            continue
        names = (each.name or f"#{index}" for index, each in enumerate(own))
        bindings = of_class | dict(zip(names, scope.bindings.values(), strict=False))
        key = (other, scope)
        inner = home.cache.setdefault(key, home.child(bindings)) if bindings else home
        if signature_of(Instance(other, inner)) == signature_of(instance):
            return Instance(other, inner, arguments)
    return instance


def _are_ordered(one: ir.Function, other: ir.Function) -> bool:
    """Whether one template is more specialised than the other, and so is another function."""
    count = len(one.parameters)
    return is_narrower_function(one, other, count) or is_narrower_function(other, one, count)


def _first_declared(function: ir.Function, others: Sequence[ir.Declaration]) -> ir.Chunk:
    written = [x.type.text for x in function.parameters]
    twins = (x for x in others if isinstance(x, ir.Function) and x.template)
    return next((x for x in twins if [p.type.text for p in x.parameters] == written), function).at.chunk


def _same_method(struct: Type, method: Instance) -> Instance | None:
    """The one that the class itself declares with the same name and parameters."""
    found = member(struct, method.function.name) if isinstance(struct, StructType) else None
    if not isinstance(found, Overloads) or found.owner.struct is not struct:
        return None
    own = (Instance(each, found.owner) for each in found.functions if not each.template)
    return next((each for each in own if signature_of(each) == signature_of(method)), None)


def is_virtual(method: Instance) -> bool:
    """Also if it overrides without saying so."""

    def declares(struct: Type) -> bool:
        found = _same_method(struct, method)
        own = found is not None and "virtual" in found.function.specifiers
        return own or any(declares(base) for base, _ in getattr(struct, "bases", ()))

    key, cache = ("virtual", method.function), method.scope.cache
    if key not in cache:
        cache[key] = declares(method.scope.enclosing_struct() or UNKNOWN)
    return bool(cache[key])


def overrider(method: Instance, whole: Type) -> Instance | None:
    """What a virtual call runs on an object of the type `whole`."""
    if found := _same_method(whole, method):
        return definition_of(found, found.scope)
    owner = method.scope.enclosing_struct() or UNKNOWN
    bases = (base for base, _ in getattr(whole, "bases", ()) if derives(base, owner))
    return next((overrider(method, base) for base in bases), None)
