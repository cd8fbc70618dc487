"""Picks the function that a call means, and deduces its template arguments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from warplens_rules.model import ir
from warplens_rules.model.types import (
    CONST,
    CV,
    DIM3,
    UNKNOWN,
    VOLATILE,
    ArrayType,
    FloatType,
    IntType,
    OpaqueType,
    StructType,
    Type,
    array_of,
    decayed,
)
from warplens_rules.semantics.class_traits import (
    constructors,
    conversion_functions,
    is_aggregate_class,
    takes_list,
)
from warplens_rules.semantics.deduction import (
    Deduction,
    is_narrower_function,
    lone_name,
    names_in,
    written_cv,
)
from warplens_rules.semantics.entities import (
    BRACES,
    DISABLED,
    Instance,
    Overloads,
    Pack,
    Qualified,
    Template,
    identity,
    simplest,
)
from warplens_rules.semantics.lookup import home_of
from warplens_rules.semantics.ranking import (
    Argument,
    Conversion,
    Rank,
    compare,
    is_alike,
    standard_conversion,
)
from warplens_rules.semantics.resolve import (
    as_type,
    bind_explicit,
    complete_arguments,
    flattened,
    instantiate,
    resolve_qualified,
)
from warplens_rules.semantics.runtime_structs import is_tuple
from warplens_rules.semantics.signatures import (
    default_argument,
    definition_of,
    expanded_parameters,
    is_method,
    parameter_type,
    parameter_types,
    result_type,
    signature_of,
)
from warplens_rules.semantics.world import Scope
from warplens_rules.values.value import RVALUE


class Choice(NamedTuple):
    """`declared` holds the default arguments. `worst` is the rank of the argument that fits least."""

    definition: Instance
    declared: Instance
    worst: Rank


class _Fit(NamedTuple):
    """`conversions` starts with that of the object, if there is one; None for a static method.

    It is `doubtful` if a constraint that we can't decide may rule it out.
    """

    instance: Instance
    owner: Scope
    conversions: list[Conversion | None]
    doubtful: bool = False

    @property
    def worst(self) -> Rank:
        return max((each.rank for each in self.conversions if each), default=Rank.EXACT)


# Conversions by the user's code


def convert_argument(given: Argument, wanted: Qualified, by_user: bool = True) -> Conversion | None:
    if given.type is BRACES and given.detail is not None:
        return _from_braces(given.detail, wanted)
    found = standard_conversion(given, wanted)
    if (found is not None and found.rank < Rank.UNSURE) or not by_user:
        return found
    via: Any = _converting_constructor(given, wanted.type) if found is None else None
    if via is None and isinstance(given.type, StructType):
        via = conversion_function(given, wanted.type)
    if via is None:
        return found
    if isinstance(via, Choice):
        return Conversion(Rank.USER, wanted, via.worst, via.declared.function)
    return Conversion(Rank.USER, wanted, via=via)


def _converting_constructor(given: Argument, type_: Type) -> Any:
    if type_ is DIM3:
        return type_ if isinstance(given.type, (IntType, FloatType)) or given.type.name == "uint3" else None
    if is_tuple(type_):
        return type_ if is_tuple(given.type) else None
    overloads = constructors(type_)
    fits = _fits(overloads, [given], None, by_user=False) if overloads else ()
    usable = (
        x for x in fits if "explicit" not in x.instance.function.specifiers and x.worst < Rank.LAST_RESORT
    )
    return next((fit.instance.function for fit in usable), None)


def _from_braces(items: Sequence[Argument], wanted: Qualified) -> Conversion | None:
    type_ = wanted.type
    if isinstance(type_, OpaqueType):
        is_list = type_.identifier == "initializer_list"
        return Conversion(Rank.EXACT if is_list else Rank.UNSURE, wanted)
    if len(items) == 1 and (not type_.is_aggregate or is_alike(items[0].type, type_)):
        return convert_argument(items[0], wanted)
    if not type_.is_aggregate:
        return None if items else Conversion(Rank.EXACT, wanted)
    if overloads := constructors(type_):
        fits = takes_list(type_) or any(_fits(overloads, items, None))
    else:
        room = _room(type_)
        fits = (is_aggregate_class(type_) or type_ is DIM3) and (room is None or len(items) <= room)
    return Conversion(Rank.USER, wanted, via=type_) if fits else None


def _room(type_: Type) -> int | None:
    """How many values braces can list for it."""
    if isinstance(type_, ArrayType):
        each = _room(type_.element)
        return None if each is None or type_.length is None else each * type_.length
    if not isinstance(type_, StructType) or constructors(type_):
        return 1
    inner = [_room(part) for part in (*(base for base, _ in type_.bases), *(x.type for x in type_.own))]
    return None if None in inner else sum(max(count or 1, 1) for count in inner)


def conversion_function(given: Argument, wanted: Type | None, explicit: bool = False) -> Choice | None:
    """The `operator T` that best gives `wanted`; with None, the only one that gives a number or a pointer.

    `worst` is the rank of the conversion that is still to follow.
    """
    assert isinstance(given.type, StructType)
    ranked: list[tuple[tuple[Rank, int, bool], _Fit]] = []
    for overloads in conversion_functions(given.type):
        if overloads.functions[0].template and wanted is not None:
            deduction = Deduction({x.name for x in overloads.functions[0].template}, overloads.owner)
            deduction.match(overloads.functions[0].result or overloads.functions[0], wanted)
            overloads = overloads._replace(arguments=tuple(deduction.bound.values()))
        for fit in _fits(overloads, [], given):
            result, function = result_type(fit.instance), fit.instance.function
            is_explicit = "explicit" in function.specifiers
            after = standard_conversion(Argument(result.type), Qualified(wanted or result.type))
            if (
                after is None
                or after.rank is Rank.LAST_RESORT
                or (wanted is None and result.type.is_aggregate)
            ):
                continue
            if not is_explicit or (explicit and after.rank is Rank.EXACT):
                ranked.append(((after.rank, after.distance, bool(function.template)), fit))
    lowest = min((order for order, _ in ranked), default=None)
    best = _best([fit for order, fit in ranked if order == lowest], [given])
    return (
        Choice(definition_of(best.instance, best.owner), best.instance, lowest[0])
        if best and lowest
        else None
    )


# Candidates


def _deduce_call(
    function: ir.Function, open_names: set[str], given: Sequence[Argument], home: Scope
) -> Deduction:
    deduction = Deduction(open_names, home)

    def pair(written: ir.TypeExpr, argument: Argument) -> tuple[ir.Node, Any]:
        if not isinstance(written, ir.ReferenceTo):
            return written, decayed(argument.type, argument.cv)
        forwards = (
            written.rvalue and lone_name(written.target) in open_names and not written_cv(written.target)
        )
        reference = "&" if forwards and not argument.cv & RVALUE else ""
        return written.target, simplest(Qualified(argument.type, argument.cv & CV, reference))

    for index, parameter in enumerate(function.parameters):
        if parameter.pack:
            deduction.match_each(parameter.type, [pair(parameter.type, each) for each in given[index:]])
        elif index < len(given) and given[index].type is not BRACES:
            deduction.match(*pair(parameter.type, given[index]))
        elif index < len(given) and (items := given[index].detail):
            listed = getattr(parameter.type, "target", None)
            if isinstance(listed, ir.ArrayOf):
                deduction.match(listed, array_of(items[0].type, len(items)))
    return deduction


def _instantiated(
    function: ir.Function, explicit: Sequence[Any], given: Sequence[Argument], home: Scope
) -> tuple[Instance, bool] | None:
    """The instance, and whether the arguments disagree about one of its template arguments."""
    template = function.template or ()
    bound = bind_explicit(template, explicit)
    if bound is None:
        return None
    # What is written may be only the start of a pack.
    started = {name: pack.items for name, pack in bound.items() if isinstance(pack, Pack)}
    deduction = _deduce_call(
        function, {each.name for each in template} - bound.keys() | started.keys(), given, home
    )
    for name, found in deduction.bound.items():
        first = started.get(name)
        bound[name] = found if first is None else Pack((*first, *getattr(found, "items", ())[len(first) :]))
    unread = (p for p, each in zip(function.parameters, given, strict=False) if _is_unread(each.type))
    for name in set[str]().union(*(names_in(parameter.type) for parameter in unread)) & deduction.names:
        bound.setdefault(name, UNKNOWN)
    bindings = complete_arguments(template, bound, home)
    if bindings is None:
        return None
    arguments = flattened(bindings)
    key = (function, tuple(map(identity, bindings.values())), tuple(map(_taint_and_type, arguments)))
    return Instance(
        function, home.cache.setdefault(key, home.child(bindings)), arguments
    ), deduction.conflicts


def _taint_and_type(argument: Any) -> tuple[int, Any]:
    return getattr(argument, "taint", 0), getattr(argument, "type", None)


def _is_unread(type_: Type) -> bool:
    type_ = getattr(type_, "target", type_)
    return isinstance(type_, OpaqueType) and type_ is not BRACES


def instance_for(function: ir.Function, given: Sequence[Argument], home: Scope) -> Instance:
    """The one function that a call can mean, as of a lambda. What can't be deduced is unknown."""
    found = _instantiated(function, (), given, home) if function.template else None
    unknown = {each.name: Pack(()) if each.pack else UNKNOWN for each in function.template or ()}
    return found[0] if found else Instance(function, home.child(unknown) if unknown else home)


def _object_conversion(function: ir.Function, this: Argument, struct: StructType) -> Conversion | None:
    words = function.specifiers
    cv = CONST * ("const" in words) | VOLATILE * ("volatile" in words)
    if "&" not in words and "&&" not in words:
        this = this._replace(cv=this.cv & ~RVALUE)
    return standard_conversion(
        this._replace(type=struct), Qualified(struct, cv, "&&" if "&&" in words else "&")
    )


def _is_doubtful(instance: Instance) -> bool:
    function = instance.function
    if "requires" in function.specifiers:
        return True
    guards = [x for x in function.template or () if x.default is not None and (x.type or not x.name)]
    types = [resolve_qualified(x.type, instance.scope).type for x in guards if x.type]
    types += [value for name, value in instance.scope.bindings.items() if name.startswith("#")]
    if function.result is not None and any(
        word in function.result.text for word in ("enable_if", "decltype")
    ):
        types += [] if "(auto)" in function.result.text else [result_type(instance).type]
    return any(type_ is UNKNOWN for type_ in types)


def _fit(
    function: ir.Function, overloads: Overloads, given: Sequence[Argument] | None, by_user: bool, alone: bool
) -> _Fit | None:
    parameters, owner = function.parameters, overloads.owner
    if given is not None and len(given) > len(parameters) and not function.variadic:
        if not any(parameter.pack for parameter in parameters):
            return None
    elif given is not None and any(
        not (p.pack or _default(function, overloads, i)) for i, p in enumerate(parameters) if i >= len(given)
    ):
        return None
    home = owner if owner.struct or owner.parent else owner.world.scope(home_of(function, owner.world))
    instance, conflicts = Instance(function, home), False
    if function.template:
        found = _instantiated(function, overloads.arguments or (), given or (), home)
        if found is None or (not alone and result_type(found[0]).type is DISABLED):
            return None
        instance, conflicts = found
    elif overloads.arguments is not None:
        return None
    wanted = [parameter_type(*each) for each in expanded_parameters(function, instance.scope)]
    if any(each.type is DISABLED for each in wanted):
        return None
    conversions = [convert_argument(x, type_, by_user) for x, type_ in zip(given or (), wanted, strict=False)]
    if None in conversions:
        return None
    conversions += [Conversion(Rank.ELLIPSIS, Qualified(UNKNOWN))] * (len(given or ()) - len(wanted))
    if conflicts:
        conversions = [each and each._replace(rank=Rank.LAST_RESORT) for each in conversions]
    return _Fit(
        instance, owner, conversions, not alone and bool(function.template) and _is_doubtful(instance)
    )


def _default(function: ir.Function, overloads: Overloads, index: int) -> bool:
    return default_argument(function, overloads.functions, index) is not None


def _fits(
    overloads: Overloads, given: Sequence[Argument] | None, this: Argument | None, by_user: bool = True
) -> Iterator[_Fit]:
    alone = len(overloads.functions) == 1 and not overloads.others
    for group in (overloads, *overloads.others):
        group = group._replace(arguments=overloads.arguments)
        for function in group.functions:
            is_absent = "delete" in function.specifiers and group.owner.struct is not None
            if function.specialises is not None or function.template == () or is_absent:
                continue
            fit = _fit(function, group, given, by_user, alone)
            if fit is not None and this is not None:
                struct = overloads.owner.struct
                is_bound = struct is not None and is_method(fit.instance)
                fit.conversions.insert(
                    0, _object_conversion(function, this, struct) if struct and is_bound else None
                )
            if fit is not None:
                yield fit


# The best of them


def _runs_here(instance: Instance) -> bool:
    return instance.function.runs_on_device if instance.scope.world.device else instance.function.runs_on_host


def _is_better(one: _Fit, other: _Fit, given: Sequence[Argument]) -> bool:
    orders = [
        compare(mine, theirs, argument) if mine and theirs else 0
        for mine, theirs, argument in zip(one.conversions, other.conversions, given, strict=False)
    ]
    if (one.worst is Rank.LAST_RESORT) != (other.worst is Rank.LAST_RESORT):
        return other.worst is Rank.LAST_RESORT
    if any(order is None or order > 0 for order in orders):
        return False
    mine, theirs = one.instance.function, other.instance.function
    if any(orders) or bool(mine.template) != bool(theirs.template):
        return any(orders) or not mine.template
    if mine.template:
        count = len(one.conversions) - is_method(one.instance)
        if is_narrower_function(mine, theirs, count) or is_narrower_function(theirs, mine, count):
            return is_narrower_function(mine, theirs, count)
    if one.owner is not other.owner and one.owner.struct and other.owner.struct:
        # A class's own function hides the one that it would take from a base.
        return standard_conversion(Argument(one.owner.struct), Qualified(other.owner.struct)) is not None
    if _runs_here(one.instance) != _runs_here(other.instance):
        return _runs_here(one.instance)
    # A prototype and its definition are one function.
    return theirs.lower_body is None and signature_of(one.instance) == signature_of(other.instance)


def _best(fits: Sequence[_Fit], given: Sequence[Argument]) -> _Fit | None:
    """None if no one is known to be the best."""
    if not fits:
        return None
    best = fits[0]
    for fit in fits[1:]:
        best = fit if _is_better(fit, best, given) else best
    rivals = [fit for fit in fits if fit is not best and fit.worst is not Rank.LAST_RESORT]
    is_deleted = "delete" in best.instance.function.specifiers
    if is_deleted or (best.doubtful and any(fit.instance.function.lower_body for fit in rivals)):
        return None
    return best if all(fit is best or _is_better(best, fit, given) for fit in fits) else None


def _choice(fits: Sequence[_Fit], given: Sequence[Argument]) -> Choice | None:
    best = _best(fits, given)
    return (
        None if best is None else Choice(definition_of(best.instance, best.owner), best.instance, best.worst)
    )


def choose(overloads: Overloads, given: Sequence[Argument], this: Argument | None = None) -> Choice | None:
    """`this` is the object of a method call. None if nothing fits, or if it can't be told what fits best."""
    return _choice([*_fits(overloads, given, this)], [this, *given] if this else given)


def choose_operator(
    own: Overloads | None, free: Overloads | None, given: Sequence[Argument]
) -> Choice | bool:
    """Among the first operand's methods and the free functions. Failing that, whether any of them may fit."""
    fits = [*(_fits(own, given[1:], given[0]) if own else ()), *(_fits(free, given, None) if free else ())]
    if not any(isinstance(each.type, StructType) for each in given):
        fits = [fit for fit in fits if any(_takes_enum(each) for each in fit.conversions)]
    fits = [fit for fit in fits if fit.worst is not Rank.LAST_RESORT or is_method(fit.instance)]
    return _choice(fits, given) or bool(fits)


def _takes_enum(conversion: Conversion | None) -> bool:
    return conversion is not None and conversion.rank is Rank.EXACT and conversion.wanted.type.takes_operators


def with_signature(overloads: Overloads, signature: Sequence[Type]) -> Overloads:
    """Those that a pointer to a function with these parameters can point to."""
    home = overloads.owner
    found = tuple(
        function
        for function in overloads.functions
        if not function.template
        if parameter_types(function, home if home.struct else home.world.scope(function.scope))
        == [*signature]
    )
    return overloads._replace(functions=found) if found else overloads


def is_one_function(overloads: Overloads) -> bool:
    written = {tuple(x.type.text for x in each.parameters) for each in overloads.functions}
    return len(written) == 1 or sum(each.lower_body is not None for each in overloads.functions) < 2


def deduced_class(template: Template, given: Sequence[Argument], scope: Scope) -> Type:
    """What a class template's bare name stands for, before the arguments of its constructor."""
    primary = template.declarations[0]
    if template.owner.primary is primary or not isinstance(primary, ir.Struct):
        return as_type(template, scope)
    names, found = [each.name for each in primary.template or ()], set[Any]()
    if (
        len(given) == 1
        and isinstance(own := given[0].type, StructType)
        and own.scope
        and own.scope.primary is primary
    ):
        return own
    for each in primary.members:
        if isinstance(each, ir.Function) and each.name == primary.name and len(each.parameters) == len(given):
            bound = _deduce_call(each, set(names), given, template.owner).bound
            if len(bound) == len(names):
                found.add(instantiate(template, flattened({name: bound[name] for name in names})))
    # A deduction guide is a function with the template's name.
    guided = any(isinstance(each, ir.Function) for each in scope.world.declarations(primary.name))
    return found.pop() if len(found) == 1 and not guided else UNKNOWN
