"""Picks the function that a call means, and deduces its template arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from warplens_rules.evaluate._entities import DISABLED, Instance, Overloads, Pack, Scope, identity
from warplens_rules.evaluate._resolve import (
    bind_explicit,
    complete_arguments,
    deduce,
    flattened,
    is_scoped_enum,
    match_specialisation,
    resolve_arguments,
    resolve_type,
)
from warplens_rules.model import _ir as ir
from warplens_rules.model._types import (
    UNKNOWN,
    VOID,
    ArrayType,
    FloatType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    pointer_to,
)

_NO_MATCH = 100


def decayed(type_: Type) -> Type:
    return pointer_to(type_.element) if isinstance(type_, ArrayType) else type_


def derives(struct: Type, base: Type) -> bool:
    return struct is base or (
        isinstance(struct, StructType) and any(derives(b, base) for b, _ in struct.bases)
    )


def _distance(given: Type, wanted: Type, scope: Scope) -> int:
    """How far an argument is from its parameter; 0 is exact."""
    given, wanted = decayed(given), decayed(wanted)
    if given is wanted or given.name == wanted.name:
        return 0
    if given is UNKNOWN or wanted is UNKNOWN:
        return 3
    if isinstance(given, (IntType, FloatType)) and isinstance(wanted, (IntType, FloatType)):
        if is_scoped_enum(given, scope) or is_scoped_enum(wanted, scope):
            # C++ has no such conversion, but an expression may have lost its enum's type here.
            return 12
        return 2 if given.__class__ is wanted.__class__ and wanted.size >= given.size else 4
    if isinstance(given, PointerType) and isinstance(wanted, PointerType):
        loose = any(t is VOID or isinstance(t, OpaqueType) for t in (given.target, wanted.target))
        return 4 if loose or derives(given.target, wanted.target) else 40
    if derives(given, wanted):
        return 2
    if isinstance(given, OpaqueType) or isinstance(wanted, OpaqueType):
        return 8
    if isinstance(given, (IntType, PointerType)) and isinstance(wanted, (IntType, PointerType)):
        return 12
    converts = any(
        isinstance(t, StructType) and t.declaration and _has_conversions(t, t is wanted)
        for t in (given, wanted)
    )
    return 16 if converts or wanted.name == "dim3" else _NO_MATCH


def _has_conversions(struct: StructType, inward: bool) -> bool:
    assert struct.declaration is not None
    names = struct.scope.members
    return struct.declaration.name in names if inward else any(n.startswith("operator ") for n in names)


def _home(function: ir.Function, owner: Scope) -> Scope:
    return owner if owner.struct or owner.parent else owner.world.scope(function.scope)


def _bind(
    function: ir.Function, explicit: Sequence[Any], given: Sequence[Type], home: Scope
) -> dict[str, Any] | None:
    template = function.template or ()
    bound = bind_explicit(template, explicit)
    if bound is None:
        return None
    names = {parameter.name for parameter in template}
    for index, parameter in enumerate(function.parameters):
        by_reference = isinstance(parameter.type, ir.ReferenceTo)
        actuals = [t if by_reference else decayed(t) for t in given[index:]]
        if parameter.pack:
            packs = [p.name for p in template if p.pack]
            if packs:
                bound.setdefault(packs[-1], Pack(tuple(actuals)))
        elif actuals:
            deduce(parameter.type, actuals[0], names, bound)
    if any(isinstance(t, OpaqueType) for t in given):
        for unbound in template:
            if unbound.type is None and unbound.default is None and not unbound.pack:
                bound.setdefault(unbound.name, UNKNOWN)
    return complete_arguments(template, bound, home)


def _disabled(function: ir.Function, scope: Scope) -> bool:
    if "enable_if" not in function.at.chunk.text:
        return False
    written = [function.result, *(p.type for p in function.template or ())]
    found = [resolve_type(t, scope) for t in written if t] + list(scope.bindings.values())
    return any(item is DISABLED or getattr(item, "target", None) is DISABLED for item in found)


def _fit(
    function: ir.Function, overloads: Overloads, given: Sequence[Type] | None
) -> tuple[int, Instance] | None:
    parameters = function.parameters
    if given is not None:
        needed = sum(p.initial is None and not p.pack for p in parameters)
        open_ended = function.variadic or any(p.pack for p in parameters)
        if len(given) < needed or (len(given) > len(parameters) and not open_ended):
            return None
    scope = _home(function, overloads.owner)
    arguments: tuple[Any, ...] = ()
    if function.template:
        bindings = _bind(function, overloads.arguments or (), given or (), scope)
        if bindings is None:
            return None
        arguments = flattened(bindings)
        key = (function, tuple(map(identity, arguments)), tuple(getattr(a, "taint", 0) for a in arguments))
        scope = scope.cache.setdefault(key, scope.child(bindings))
        if _disabled(function, scope):
            return None
    elif overloads.arguments:
        return None
    distances = [
        _distance(actual, resolve_type(parameter.type, scope), scope)
        for actual, parameter in zip(given or (), parameters, strict=False)
        if not parameter.pack
    ]
    if _NO_MATCH in distances:
        return None
    generic = sum(isinstance(p.type, ir.NamedType) for p in parameters) + 1 if function.template else 0
    misplaced = not (function.runs_on_device if scope.world.device else function.runs_on_host)
    return 64 * sum(distances) + generic + 32 * misplaced, Instance(function, scope, arguments)


def _is_of_another_specialisation(method: ir.Function, owner: Scope) -> bool:
    """Whether it is `template <> void S<A>::f()`, and `owner` that of another `S<B>`."""
    if not method.owner_arguments or not re.match(r"template\s*<\s*>", method.text):
        return False
    own = resolve_arguments(method.owner_arguments, owner.world.scope(method.scope[:-1]))
    return any(identity(a) != identity(b) for a, b in zip(own, owner.arguments, strict=False))


def _definition(instance: Instance, overloads: Overloads) -> Instance:
    """The explicit specialisation, or the body that goes with a prototype."""
    function, scope, arguments = instance
    candidates = list(overloads.functions)
    struct = overloads.owner.struct
    if struct and struct.declaration:
        outside = scope.world.declarations(function.name)
        candidates += [
            d
            for d in outside
            if isinstance(d, ir.Function) and d.scope[-1:] == (struct.declaration.name,)
            if not _is_of_another_specialisation(d, overloads.owner)
        ]
    wanted = parameter_types(function, scope)
    for other in sorted(candidates, key=lambda f: f.template != ()):
        if other.lower_body is None or len(other.parameters) != len(wanted):
            continue
        home = _home(other, overloads.owner)
        if function.template and other.template == ():
            if match_specialisation(other, arguments, home) is None:
                continue
            inner = scope
        elif function.lower_body is not None or (function.template and not other.template):
            continue
        else:
            known = (*overloads.owner.arguments, *arguments) if struct else arguments
            names = [p.name for p in other.template or ()]
            if len(names) > len(known):
                continue
            inner = (
                home.child(dict(zip(names, known[len(known) - len(names) :], strict=True))) if names else home
            )
        if parameter_types(other, inner) == wanted:
            return Instance(other, inner, arguments)
    return instance


def parameter_types(function: ir.Function, scope: Scope) -> list[Type]:
    return [decayed(resolve_type(parameter.type, scope)) for parameter in function.parameters]


def choose(overloads: Overloads, given: Sequence[Type] | None) -> tuple[Instance, Instance, int] | None:
    """The definition, the declaration that holds the default arguments, and how poor the match is.

    With `given` None, as for `&kernel<T>`, the template arguments alone decide.
    """
    fits = [
        fit
        for function in overloads.functions
        if function.specialises is None and function.template != () and "delete" not in function.specifiers
        if (fit := _fit(function, overloads, given)) is not None
    ]
    if not fits:
        return None
    score, best = min(fits, key=lambda fit: (fit[0], fit[1].function.lower_body is None))
    return _definition(best, overloads), best, score // 64
